//! `tracedock compare`.

use clap::Args;
use tracedock_client::api::{Comparison, ComparisonItem, Presence, Subject};

use super::answer::{RowLimit, amount, note_truncation, quantity, signed_percent, text};
use super::resolve_side;
use crate::cli::print::{self, Table};
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Compare {
    /// Before: a session, or a selector such as '{branch="main"}'
    base: String,

    /// After: a session or a selector
    head: String,

    /// Compare functions in this metric [default: spans, if both sides have them]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    /// Of a selector's sessions, only those in this state
    #[arg(long, env = "TRACEDOCK_STATE", value_parser = ["live", "complete", "partial"])]
    state: Option<String>,

    /// The most sessions to take for a selector [default: 20]
    #[arg(long, env = "TRACEDOCK_MAX_SESSIONS", value_name = "N")]
    max_sessions: Option<String>,

    #[command(flatten)]
    rows: RowLimit,

    #[command(flatten)]
    remote: Remote,
}

impl Compare {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.connect()?;
        let filters = [
            ("base", &resolve_side(&client, &self.base)?),
            ("head", &resolve_side(&client, &self.head)?),
            ("metric", &self.metric),
            ("state", &self.state),
            ("max_sessions", &self.max_sessions),
        ];
        let answer = self.rows.fetch(&client, || client.request(reqwest::Method::GET, "compare").query(&filters))?;
        let Comparison { kind, metric, unit, base, head, items, .. } = answer.parse()?;
        if !self.remote.json {
            let means = match (base.coverage.used, head.coverage.used) {
                (1, 1) => String::new(),
                (base, head) => format!("; means per session, of {base} in base and {head} in head"),
            };
            print::line(print::plain(&format!("Metric: {metric}{means}")))?;
        }
        if base.other_services {
            print::note("no session in base has the head's service_name");
        }
        note_truncation(base.coverage.truncated || head.coverage.truncated);
        answer.print(&self.remote, &table(kind, &unit, items), "neither side has anything to compare")
    }
}

fn table(kind: Subject, unit: &str, items: Vec<ComparisonItem>) -> Table {
    let mut table = Table::new(if kind == Subject::Span {
        &[">BASE COUNT", ">COUNT", ">BASE TOTAL", ">TOTAL", ">CHANGE", ">BASE P50", ">P50", ">CHANGE", "NAME"][..]
    } else {
        &[">BASE TOTAL", ">TOTAL", ">CHANGE", ">BASE SELF", ">SELF", ">CHANGE", "FUNCTION", "FILE"]
    });
    for item in items {
        let cells = |base, head, change: Option<f64>| {
            let change = match item.status {
                Presence::Both => signed_percent(change),
                status if change.is_none() => text(status),
                status => format!("{}, {} so far", text(status), signed_percent(change)),
            };
            [amount(base, unit), amount(head, unit), change]
        };
        let totals = cells(item.base_total, item.head_total, item.total_change);
        if kind == Subject::Span {
            let counts = [item.base_count, item.head_count].map(|count| quantity(count, "count"));
            let medians = cells(item.base_p50, item.head_p50, item.p50_change);
            table.row(counts.into_iter().chain(totals).chain(medians).chain([item.name]));
        } else {
            let own = cells(item.base_self, item.head_self, item.self_change);
            table.row(totals.into_iter().chain(own).chain([item.name, item.file.unwrap_or_default()]));
        }
    }
    table
}
