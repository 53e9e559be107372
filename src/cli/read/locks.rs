//! `tracedock locks`.

use clap::Args;
use tracedock_client::api::{IntervalStats, LockItem, Page};

use super::Listing;
use super::answer::duration;
use super::range::ListRange;
use crate::cli::print::{self, Table, UNKNOWN};

#[derive(Args)]
pub struct Locks {
    /// Only the lock with exactly this name
    #[arg(long, env = "TRACEDOCK_LOCK", value_name = "NAME")]
    lock: Option<String>,

    #[command(flatten)]
    list: Listing<ListRange>,
}

impl Locks {
    pub fn run(self) -> anyhow::Result<()> {
        let answer = self.list.fetch("locks", &[("name", &self.lock)])?;
        let locks = answer.parse::<Page<LockItem>>()?.items;
        let mut table = Table::new(&[
            ">WAITS", ">WAITED", ">LONGEST", ">WAITING", ">HOLDS", ">HELD", ">LONGEST", ">HOLDING", "LOCK",
        ]);
        for lock in &locks {
            table.row(figures(&lock.waits).into_iter().chain(figures(&lock.holds)).chain([lock.name.clone()]));
        }
        answer.print(&self.list.target.remote, &table, "no lock was waited for or held")?;
        let open = open_waits_and_holds(locks);
        if !self.list.target.remote.json && !open.is_empty() {
            print::line(format!("\n{open}"))?;
        }
        Ok(())
    }
}

fn figures(IntervalStats { count, open, times }: &IntervalStats) -> [String; 4] {
    [print::count(*count), duration(times.total_ns), duration(times.max_ns), print::count(*open)]
}

fn open_waits_and_holds(locks: Vec<LockItem>) -> Table {
    let mut table = Table::new(&[">SO FAR", "THREAD", "STATE", "LOCK"]);
    for lock in locks {
        for (intervals, state) in [(lock.open_holds, "holds"), (lock.open_waits, "waits for")] {
            for open in intervals {
                let thread = open.track.unwrap_or(UNKNOWN.to_owned());
                table.row([duration(open.elapsed_ns), thread, state.to_owned(), lock.name.clone()]);
            }
        }
    }
    table
}
