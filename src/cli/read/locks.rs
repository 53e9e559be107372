//! `tracedock locks`.

use std::process::ExitCode;

use clap::Args;
use serde_json::Value;

use super::range::ListRange;
use super::{Rows, Target, duration, items, print_page, text};
use crate::cli::print;
use crate::cli::print::{Table, UNKNOWN};

#[derive(Args)]
pub struct Locks {
    #[command(flatten)]
    target: Target,

    /// Only the lock with exactly this name
    #[arg(long, env = "TRACEDOCK_LOCK", value_name = "NAME")]
    lock: Option<String>,

    #[command(flatten)]
    range: ListRange,

    #[command(flatten)]
    rows: Rows,
}

impl Locks {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, id) = self.target.open_for_events()?;
        let filters = [&[("name", &self.lock)][..], &self.range.query()].concat();
        let page = self.rows.fetch(&client, &format!("sessions/{id}/locks"), &filters)?;
        let mut table = Table::new(&[
            ">WAITS", ">WAITED", ">LONGEST", ">WAITING", ">HOLDS", ">HELD", ">LONGEST", ">HOLDING", "LOCK",
        ]);
        for lock in items(&page) {
            table.row(figures(&lock["waits"]).into_iter().chain(figures(&lock["holds"])).chain([text(&lock["name"])]));
        }
        let status = print_page(&self.target.remote, &page, &table, "no lock was waited for or held")?;
        if let Some(table) = under_way(items(&page)).filter(|_| !self.target.remote.json) {
            print::line(format!("\n{table}"))?;
        }
        Ok(status)
    }
}

fn figures(stats: &Value) -> [String; 4] {
    let count = |field: &str| print::count(stats[field].as_u64().unwrap_or(0));
    [count("count"), duration(&stats["total_ns"]), duration(&stats["max_ns"]), count("open")]
}

/// The waits and holds that have not ended, if there are any.
fn under_way(locks: &[Value]) -> Option<Table> {
    let mut table = None;
    for lock in locks {
        for (field, state) in [("open_holds", "holds"), ("open_waits", "waits for")] {
            for open in lock[field].as_array().into_iter().flatten() {
                let thread = open["track"].as_str().unwrap_or(UNKNOWN).to_owned();
                let row = [duration(&open["elapsed_ns"]), thread, state.to_owned(), text(&lock["name"])];
                table.get_or_insert_with(|| Table::new(&[">SO FAR", "THREAD", "STATE", "LOCK"])).row(row);
            }
        }
    }
    table
}
