//! `tracedock targets list`.

use std::time::Duration;

use clap::Args;
use itertools::Itertools;
use tracedock_client::api::Page;

use super::target::{Kind, Target};
use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::read::SHORT_ID_CHARS;
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    remote: Remote,
}

impl List {
    pub fn run(self) -> anyhow::Result<()> {
        let targets = Target::fetch_all(&self.remote.connect()?)?;
        if self.remote.json {
            let items = targets.into_iter().map(|target| target.json).collect();
            return Ok(print::json(&Page { items, next_cursor: None })?);
        }
        if targets.is_empty() {
            print::note("there are no targets; `tracedock targets add` makes one");
            return Ok(());
        }
        let mut table = Table::new(&["ID", "TARGET", "NAME", "LABELS", "SETTINGS", "STATE"]);
        for target in &targets {
            let id = target.id.chars().take(SHORT_ID_CHARS).collect();
            let name = target.name.clone().unwrap_or_default();
            let labels = target.labels.iter().map(|(name, value)| format!("{name}={value}")).join(",");
            let cells = [id, target.address.clone(), name, labels, settings(target), state(target)];
            table.row(cells.map(|cell| if cell.is_empty() { UNKNOWN.to_owned() } else { cell }));
        }
        Ok(print::line(table)?)
    }
}

fn settings(target: &Target) -> String {
    let time = |seconds: Option<f64>| Duration::try_from_secs_f64(seconds?).ok().map(humantime::format_duration);
    let parts = [
        target.profiles.as_ref().map(|profiles| profiles.join(",")),
        time(target.interval_seconds).map(|time| format!("every {time}")),
        time(target.rotate_seconds).map(|time| format!("rotate {time}")),
        time(target.keep_seconds).map(|time| format!("keep {time}")),
        target.keep_if.as_ref().map(|condition| format!("keep if {}", condition.lines().join(" or "))),
    ];
    parts.into_iter().flatten().join(" ")
}

fn state(target: &Target) -> String {
    let mut state = match (target.kind, target.is_active) {
        (Kind::Tracy, true) => "capturing",
        (Kind::Scrape, true) => "scraping",
        (Kind::Scrape, false) if target.detail.is_some() => "failing",
        _ => "waiting",
    }
    .to_owned();
    if let Some(time) = target.last_success_at {
        state += &format!(", last stored {time:.0}");
    }
    if let Some(detail) = &target.detail {
        state += &format!(" ({detail})");
    }
    state
}
