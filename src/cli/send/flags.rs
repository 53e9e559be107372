//! What `run`, `push` and `flush` share: their flags, their summary and their exit statuses.

pub mod flush;
mod follow;
pub mod push;
pub mod run;
mod writers;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use serde_json::Value;
use tracedock_client::{Client, NewSession, Outbox, Report, Session, Spool, State};
use tracedock_model::limits::parse_size;

use super::print;
use crate::ingest;

#[derive(Args)]
pub struct Naming {
    /// The session's name [default: the program's or the file's]
    #[arg(long, env = "TRACEDOCK_NAME")]
    name: Option<String>,

    /// A label; repeat the flag, or put one on each line of the variable
    #[arg(long, env = "TRACEDOCK_LABEL", value_name = "KEY=VALUE", value_delimiter = '\n', value_parser = parse_label)]
    label: Vec<(String, String)>,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as KEY=VALUE")
}

impl Naming {
    /// It is checked as the server would, since hearing of a bad label after a long run is too late.
    pub fn session(&self, defaults: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<NewSession> {
        let labels = defaults.into_iter().chain(self.label.iter().cloned()).collect();
        let new = ingest::NewSession { name: self.name.clone().unwrap_or_default(), labels, ..Default::default() };
        new.check()?;
        Ok(NewSession { name: self.name.clone().filter(|name| !name.is_empty()), labels: new.labels })
    }
}

#[derive(Args)]
pub struct Delivery {
    /// Where captures wait for the server [default: tracedock/spool in the user's data directory]
    #[arg(long, env = "TRACEDOCK_SPOOL", value_name = "FOLDER")]
    spool: Option<PathBuf>,

    /// How long to keep trying a server that takes nothing, once all is captured
    #[arg(long, env = "TRACEDOCK_WAIT", default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub wait: Duration,
}

impl Delivery {
    pub fn spool_root(&self) -> PathBuf {
        let data = || dirs::data_local_dir().unwrap_or_else(std::env::temp_dir).join("tracedock").join("spool");
        self.spool.clone().unwrap_or_else(data)
    }

    /// A spool that cannot be written is no reason not to go on.
    pub fn open_outbox(&self, client: &Client, size: &SpoolSize) -> Outbox {
        let root = self.spool_root();
        let room = size.room(self);
        let spool = Spool::create(&root, client.url()).inspect_err(|error| {
            let root = root.display();
            print::note(format!("cannot write the spool {root} ({error}), so an outage loses events; set --spool"));
        });
        Outbox::new(client.clone(), spool.ok(), room)
    }

    /// Says what an outbox could not send, and what became of it.
    pub fn explain(&self, report: &Report) {
        report.failures.iter().chain(&report.held_up_by).for_each(print::note);
        if report.has_loss {
            print::note("part of the capture is lost, since neither the server nor the spool took it");
        } else if report.held_up_by.is_some() {
            print::note(format!("the capture is spooled; {}", self.flush_advice()));
        }
    }

    /// How to send what is left.
    pub fn flush_advice(&self) -> String {
        match &self.spool {
            Some(folder) => format!("`tracedock flush --spool {}` sends it", folder.display()),
            None => "`tracedock flush` sends it".to_owned(),
        }
    }
}

#[derive(Args)]
pub struct SpoolSize {
    /// The most that the spool may hold, counting what earlier commands left
    #[arg(long, env = "TRACEDOCK_SPOOL_SIZE", default_value = "2GiB", value_parser = parse_size, value_name = "SIZE")]
    spool_size: u64,
}

impl SpoolSize {
    pub fn room(&self, delivery: &Delivery) -> u64 {
        self.spool_size.saturating_sub(Spool::bytes_in(&delivery.spool_root()))
    }
}

/// How a capture came out, as an exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Stored = 0,
    Empty = 3,
    Partial = 4,
    Spooled = 5,
}

/// Prints a stored session's summary on standard error, and gives its page.
pub fn summarise(client: &Client, answer: &Value) -> anyhow::Result<(Status, String)> {
    const MAX_DIAGNOSTICS: usize = 8;
    let session = Session::from_answer(answer)?;
    ensure!(session.state != State::Live, "the server did not end session {}", session.id);
    let time = session.duration_ns.filter(|_| session.state != State::Empty).map(print::duration);
    let time = time.map(|time| format!(" in {time}")).unwrap_or_default();
    print::note(format!("{} is {}: {}{time}", print::plain(&session.name), session.state, contents(&session)));
    let notable: Vec<_> = session.diagnostics.iter().filter(|diagnostic| diagnostic.severity != "info").collect();
    for diagnostic in notable.iter().take(MAX_DIAGNOSTICS) {
        print::note(print::plain(&format!("{}: {}", diagnostic.severity, diagnostic.message)));
    }
    if notable.len() > MAX_DIAGNOSTICS {
        print::note(format!("`tracedock show {}` has the other diagnostics", session.id));
    }
    let status = match session.state {
        State::Empty => Status::Empty,
        State::Partial => Status::Partial,
        State::Complete | State::Live => Status::Stored,
    };
    Ok((status, client.page_url(&session.id)))
}

/// `1,056 spans, 16 messages`.
pub fn contents(session: &Session) -> String {
    let mut counts: Vec<_> = session.counts.iter().filter(|(_, count)| **count > 0).collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let describe = |(kind, &count): (&String, &u64)| {
        let kind = match (count, kind.as_str()) {
            (1, "dispatches") => "dispatch",
            (1, kind) => kind.trim_end_matches('s'),
            (_, kind) => kind,
        };
        format!("{} {}", print::count(count), kind.replace('_', " "))
    };
    if counts.is_empty() {
        "no events".to_owned()
    } else {
        counts.into_iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}
