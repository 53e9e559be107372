//! `tracedock trend`.

use std::collections::HashMap;
use std::process::ExitCode;

use clap::Args;
use reqwest::Method;
use serde_json::Value;
use tracedock_model::Stat;

use super::analysis::{Period, note_other_files, note_truncation, quantity, signed_percent};
use super::{SHORT_ID, items, print_page, text};
use crate::cli::print;
use crate::cli::print::{Table, UNKNOWN};
use crate::cli::remote::Remote;

const BAR_WIDTH: f64 = 30.0;

#[derive(Args)]
pub struct Trend {
    /// A span, a sampled function, a counter, a frame set, a lock, a memory pool's counter, or duration
    name: String,

    /// Only sessions whose labels match, such as '{branch="main"}'
    #[arg(short, long, env = "TRACEDOCK_SELECTOR")]
    selector: Option<String>,

    /// count, total, self, mean, min, max, a percentile such as p99, peak or leak [default: p50 of a span or a frame set,
    /// mean of a counter, and else total]
    #[arg(long, env = "TRACEDOCK_STAT", value_parser = |text: &str| text.parse::<Stat>().map(String::from))]
    stat: Option<String>,

    /// What the name is, if it is several of these
    #[arg(long, env = "TRACEDOCK_KIND", value_parser = ["span", "function", "counter", "frame", "lock", "pool", "session"])]
    kind: Option<String>,

    /// The metric of a function [default: the first in which it has a cost]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    /// The file of a function, where several have one of that name [default: the one in which it costs most]
    #[arg(long, env = "TRACEDOCK_FUNCTION_FILE")]
    file: Option<String>,

    /// Keep sessions apart by the value of this label
    #[arg(long, env = "TRACEDOCK_GROUP_BY", value_name = "LABEL")]
    group_by: Option<String>,

    #[command(flatten)]
    period: Period,

    /// The most sessions to look at, newest first [default: 1000]
    #[arg(long, env = "TRACEDOCK_MAX_SESSIONS", value_name = "N")]
    max_sessions: Option<String>,

    #[command(flatten)]
    remote: Remote,
}

impl Trend {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.remote.connect()?;
        let query = [
            ("name", Some(self.name)),
            ("selector", self.selector),
            ("stat", self.stat),
            ("kind", self.kind),
            ("metric", self.metric),
            ("file", self.file),
            ("group_by", self.group_by.clone()),
            ("from", self.period.from),
            ("to", self.period.to),
            ("max_sessions", self.max_sessions),
        ];
        let trend: Value = client.json(client.request(Method::GET, "trend").query(&query))?;
        if !self.remote.json && trend["kind"] == "function" {
            print::line(print::plain(&format!("Metric: {}", text(&trend["metric"]))))?;
        }
        note_other_files(&trend);
        note_truncation(&trend["sessions"]);
        print_page(&self.remote, &trend, &table(&trend, self.group_by), "no session that matches has this name")
    }
}

fn table(trend: &Value, group_by: Option<String>) -> Table {
    let unit = text(&trend["unit"]);
    let mut points: Vec<_> = items(trend).iter().collect();
    points.sort_by_key(|point| point["group"].as_str());
    let largest = points.iter().filter_map(|point| point["value"].as_f64()).fold(f64::MIN_POSITIVE, f64::max);
    let has_commits = points.iter().any(|point| point["labels"]["commit"].is_string());
    let describe = |shift: &Value| {
        let [before, after] = [&shift["before"], &shift["after"]].map(|level| quantity(level, &unit));
        (text(&shift["session"]), format!("  ← shift from {before} to {after} ({})", signed_percent(&shift["change"])))
    };
    let shifts: HashMap<_, _> = trend["shifts"].as_array().into_iter().flatten().map(describe).collect();

    let stat = format!(">{}", text(&trend["stat"]).to_uppercase());
    let group = group_by.map(|label| label.to_uppercase());
    let headings = group.as_deref().into_iter().chain(["CREATED", "ID"]).chain(has_commits.then_some("COMMIT"));
    let mut table = Table::new(&headings.chain(["STATE", &stat, ""]).collect::<Vec<_>>());
    for point in points {
        let short = |id: &Value| id.as_str().unwrap_or(UNKNOWN).chars().take(SHORT_ID).collect::<String>();
        let bar = "█".repeat((point["value"].as_f64().unwrap_or(0.0) / largest * BAR_WIDTH).round() as usize);
        let mut cells = Vec::from_iter(group.as_ref().map(|_| point["group"].as_str().unwrap_or(UNKNOWN).to_owned()));
        cells.push(text(&point["time"]).chars().take("2026-01-31T12:00:00".len()).chain(['Z']).collect());
        cells.push(short(&point["session"]));
        cells.extend(has_commits.then(|| short(&point["labels"]["commit"])));
        cells.push(if point["unfinished"] == true { "unfinished".to_owned() } else { text(&point["state"]) });
        cells.push(quantity(&point["value"], &unit));
        cells.push(bar + shifts.get(&text(&point["session"])).map_or("", String::as_str));
        table.row(cells);
    }
    table
}
