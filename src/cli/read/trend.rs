//! `tracedock trend`.

use std::collections::HashMap;

use clap::Args;
use serde::Serialize;
use tracedock_client::api::{self, Shift, Subject, TrendItem};
use tracedock_model::Stat;

use super::answer::{Answer, note_other_files, note_truncation, quantity, signed_percent, text};
use super::{Period, SHORT_ID_CHARS};
use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::remote::Remote;

const BAR_WIDTH: f64 = 30.0;

/// The flags serialize as the route's query.
#[derive(Args, Serialize)]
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
    #[serde(flatten)]
    period: Period,

    /// The most sessions to look at, newest first [default: 1000]
    #[arg(long, env = "TRACEDOCK_MAX_SESSIONS", value_name = "N")]
    max_sessions: Option<String>,

    #[command(flatten)]
    #[serde(skip)]
    remote: Remote,
}

impl Trend {
    pub fn run(self) -> anyhow::Result<()> {
        let answer = Answer::get(&self.remote.connect()?, "trend", &self)?;
        let trend: api::Trend = answer.parse()?;
        if !self.remote.json && trend.kind == Some(Subject::Function) {
            print::line(print::plain(&format!("Metric: {}", text(&trend.metric))))?;
        }
        note_other_files(trend.file.as_deref(), &trend.other_files);
        note_truncation(trend.sessions.truncated);
        answer.print(&self.remote, &table(trend, self.group_by), "no session that matches has this name")
    }
}

fn table(api::Trend { stat, unit, mut items, shifts, .. }: api::Trend, group_by: Option<String>) -> Table {
    let unit = unit.unwrap_or_default();
    items.sort_by(|left, right| left.group.cmp(&right.group));
    let value = |item: &TrendItem| item.value.as_ref()?.as_f64();
    let largest = items.iter().filter_map(value).fold(f64::MIN_POSITIVE, f64::max);
    let has_commits = items.iter().any(|item| item.labels.contains_key("commit"));
    let describe = |Shift { session, before, after, change, .. }| {
        let [before, after] = [before, after].map(|level| print::quantity(level, &unit));
        (session, format!("  ← shift from {before} to {after} ({})", signed_percent(change)))
    };
    let shifts: HashMap<_, _> = shifts.into_iter().map(describe).collect();

    let stat = format!(">{}", text(stat).to_uppercase());
    let by_project = || items.iter().any(|item| item.group.is_some()).then(|| "PROJECT".to_owned());
    let group = group_by.map(|label| label.to_uppercase()).or_else(by_project);
    let headings = group.as_deref().into_iter().chain(["CREATED", "ID"]).chain(has_commits.then_some("COMMIT"));
    let mut table = Table::new(&headings.chain(["STATE", &stat, ""]).collect::<Vec<_>>());
    for item in &items {
        let short = |id: &str| id.chars().take(SHORT_ID_CHARS).collect::<String>();
        let bar = "█".repeat((value(item).unwrap_or(0.0) / largest * BAR_WIDTH).round() as usize);
        let mut cells = Vec::from_iter(group.as_ref().map(|_| item.group.as_deref().unwrap_or(UNKNOWN).to_owned()));
        cells.push(format!("{:.0}", item.time));
        cells.push(short(&item.session));
        cells.extend(has_commits.then(|| short(item.labels.get("commit").map_or(UNKNOWN, String::as_str))));
        cells.push(if item.unfinished { "unfinished" } else { item.state.as_str() }.to_owned());
        cells.push(quantity(value(item), &unit));
        cells.push(bar + shifts.get(&item.session).map_or("", String::as_str));
        table.row(cells);
    }
    table
}
