//! `tracedock stats`, `top` and `calls`: where one session spent its time.

use clap::Args;
use reqwest::Method;
use tracedock_client::api::{self, Axis, Cost, FunctionItem, Page, Profile, StatsItem};
use tracedock_model::Times;

use super::Listing;
use super::answer::{RowLimit, duration, note_other_files, text};
use super::range::Range;
use super::subject::{Route, Subject, note_losses};
use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Stats {
    /// Only the spans with exactly this name
    #[arg(long, env = "TRACEDOCK_SPAN", value_name = "NAME")]
    span: Option<String>,

    /// Only the spans on this thread or queue
    #[arg(long, env = "TRACEDOCK_TRACK")]
    track: Option<String>,

    /// The order [default: total]
    #[arg(long, env = "TRACEDOCK_STATS_SORT", value_parser = ["total", "inclusive", "self", "count", "max", "name"])]
    sort: Option<String>,

    #[command(flatten)]
    subject: Subject,

    #[command(flatten)]
    remote: Remote,

    #[command(flatten)]
    range: Range,

    #[command(flatten)]
    rows: RowLimit,
}

impl Stats {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.connect()?;
        let Route { path, query } = self.subject.resolve(&client, "stats")?;
        let filters = [("name", &self.span), ("track", &self.track), ("sort", &self.sort)];
        let request = || client.request(Method::GET, &path).query(&query).query(&filters).query(&self.range);
        let answer = self.rows.fetch(&client, request)?;
        // Only the answer about several sessions has an axis.
        if let Ok(axis) = answer.parse::<Axis>() {
            anyhow::ensure!(!axis.sessions.is_empty(), "no session matches; `tracedock ls` lists them");
            note_losses(&axis);
        }
        let headings = [">TOTAL", ">INCLUSIVE", ">SELF", ">MEAN", ">MIN", ">P50", ">P90", ">P99", ">MAX"];
        let mut table = Table::new(&[&[">COUNT"], &headings[..], &["NAME"]].concat());
        for StatsItem { name, count, self_ns, times, inclusive_ns, .. } in answer.parse::<Page<_>>()?.items {
            let Times { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns } = times;
            let times = [total_ns, inclusive_ns, self_ns, mean_ns, min_ns, p50_ns, p90_ns, p99_ns, max_ns];
            table.row([print::count(count)].into_iter().chain(times.map(duration)).chain([name]));
        }
        let if_empty = "there are no such spans; for a sampled profile use `tracedock top`";
        answer.print(&self.remote, &table, if_empty)
    }
}

#[derive(Args)]
pub struct Top {
    /// What to add up [default: the session's main metric]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    /// The order [default: self]
    #[arg(long, env = "TRACEDOCK_TOP_SORT", value_parser = ["self", "total"])]
    sort: Option<String>,

    #[command(flatten)]
    list: Listing<Range>,
}

impl Top {
    pub fn run(self) -> anyhow::Result<()> {
        let answer = self.list.fetch("top", &[("metric", &self.metric), ("sort", &self.sort)])?;
        let Profile { metric, unit, total, width, items, .. } = answer.parse()?;
        let amount = |value: i64| print::quantity(value as f64, &unit);
        let share = |value: i64| match width {
            0 => UNKNOWN.to_owned(),
            _ => format!("{:.1}%", 100.0 * value as f64 / width as f64),
        };
        let mut table = Table::new(&[">SELF", ">SELF%", ">TOTAL", ">TOTAL%", "FUNCTION", "FILE"]);
        for FunctionItem { name, file, cost: Cost { own, total } } in items {
            table.row([amount(own), share(own), amount(total), share(total), name, file.unwrap_or_default()]);
        }
        if !self.list.target.remote.json && !table.is_empty() {
            print::line(print::plain(&format!("{metric}: {} in all", amount(total))))?;
        }
        answer.print(&self.list.target.remote, &table, "no function has a cost in this metric")
    }
}

#[derive(Args)]
pub struct Calls {
    /// Its file, where several have a function of that name [default: the one in which it costs most]
    #[arg(long, env = "TRACEDOCK_FUNCTION_FILE")]
    file: Option<String>,

    /// What to add up [default: the session's main metric]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    #[command(flatten)]
    list: Listing<Range>,

    /// The function, as `tracedock top` names it
    function: String,
}

impl Calls {
    pub fn run(self) -> anyhow::Result<()> {
        let filters = [("name", &Some(self.function)), ("file", &self.file), ("metric", &self.metric)];
        let answer = self.list.fetch("calls", &filters)?;
        let api::Calls { unit, file, other_files, mut items, .. } = answer.parse()?;
        items.sort_by_key(|item| item.relation);
        let mut table = Table::new(&["RELATION", ">VALUE", "FUNCTION", "FILE"]);
        for api::CallItem { relation, name, file, value } in items {
            table.row([text(relation), print::quantity(value as f64, &unit), name, file.unwrap_or_default()]);
        }
        note_other_files(file.as_deref(), &other_files);
        answer.print(&self.list.target.remote, &table, "it has neither callers nor callees in this metric")
    }
}
