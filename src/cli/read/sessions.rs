//! `tracedock ls`, `show` and `rm`.

use clap::Args;
use clap::builder::FalseyValueParser;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tracedock_client::api::{Page, SessionBody};
use tracedock_client::{Diagnostic, Session};
use tracedock_model::Metadata;

use super::answer::{Answer, RowLimit, duration, text};
use super::{SHORT_ID_CHARS, Target};
use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::remote::Remote;

#[derive(Args)]
pub struct Ls {
    /// Only sessions whose labels match, such as '{branch="main"}'
    #[arg(short, long, env = "TRACEDOCK_SELECTOR")]
    selector: Option<String>,

    /// Only sessions in this state
    #[arg(long, env = "TRACEDOCK_STATE", value_parser = ["live", "complete", "partial", "empty"])]
    state: Option<String>,

    /// Only sessions that have each of these words in their name, labels, format or id
    #[arg(long, env = "TRACEDOCK_SEARCH", value_name = "TEXT")]
    search: Option<String>,

    #[command(flatten)]
    rows: RowLimit,

    #[command(flatten)]
    remote: Remote,
}

impl Ls {
    pub fn run(self) -> anyhow::Result<()> {
        let filters = [("selector", &self.selector), ("state", &self.state), ("search", &self.search)];
        let client = self.remote.connect()?;
        let answer = self.rows.fetch(&client, || client.request(reqwest::Method::GET, "sessions").query(&filters))?;
        let sessions = answer.parse::<Page<Session>>()?.items;
        let shows_project = !sessions.iter().map(|session| &session.project).all_equal();
        let mut headings = vec!["ID"];
        headings.extend(shows_project.then_some("PROJECT"));
        headings.extend([">AGE", "STATE", "FORMAT", ">EVENTS", ">DURATION", ">SIZE", "NAME", "LABELS"]);
        let mut table = Table::new(&headings);
        for session in sessions {
            let mut cells = vec![session.id.chars().take(SHORT_ID_CHARS).collect()];
            cells.extend(shows_project.then(|| session.project.to_string()));
            cells.extend([
                age(&session.created_at),
                session.state.to_string(),
                session.format.clone(),
                print::count(session.counts.values().sum()),
                duration(session.duration_ns),
                print::size(session.stored_bytes),
                session.name.clone(),
                labels(&session),
            ]);
            table.row(cells);
        }
        answer.print(&self.remote, &table, "there is no such session; `tracedock run` and `tracedock push` make them")
    }
}

fn age(time: &str) -> String {
    match time.parse().map(|time: Timestamp| Timestamp::now().duration_since(time).as_secs().max(0)) {
        Ok(seconds @ ..60) => format!("{seconds}s"),
        Ok(seconds @ ..3600) => format!("{}m", seconds / 60),
        Ok(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Ok(seconds) => format!("{}d", seconds / 86_400),
        Err(_) => UNKNOWN.to_owned(),
    }
}

fn labels(session: &Session) -> String {
    session.labels.iter().map(|(name, value)| format!("{name}={value}")).join(" ")
}

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    target: Target,

    /// Also print the output that `tracedock run` recorded
    #[arg(long, env = "TRACEDOCK_SHOW_OUTPUT", value_parser = FalseyValueParser::new())]
    output: bool,
}

impl Show {
    pub fn run(self) -> anyhow::Result<()> {
        let (client, id) = self.target.open()?;
        let answer = Answer::get(&client, &format!("sessions/{id}"), &())?;
        if self.target.remote.json {
            return Ok(print::json(&answer.json)?);
        }
        // `Session` has the counts by name, and so also those of the kinds that only a newer server knows.
        let session: Session = answer.parse()?;
        let SessionBody { exit_status, exit_signal, metadata, part, cut, kept, sent_by, .. } = answer.parse()?;
        let metadata = metadata.unwrap_or_default();
        let reason = session.end_reason.as_ref().filter(|reason| *reason != "finished");
        let sequel = if cut { ", which goes on in the next" } else { "" };
        let facts = [
            ("Name", Some(session.name.clone())),
            ("Page", Some(client.page_url(&id))),
            ("Project", (!session.project.is_default()).then(|| session.project.to_string())),
            ("Sent by", sent_by),
            ("State", Some(reason.map_or(session.state.to_string(), |reason| format!("{} ({reason})", session.state)))),
            ("Format", Some(session.format.clone())),
            ("Labels", Some(labels(&session)).filter(|labels| !labels.is_empty())),
            ("Part", part.map(|part| format!("{} of recording {}{sequel}", part.number, part.recording_id))),
            ("Kept", Some(kept.iter().join(", ")).filter(|reasons| !reasons.is_empty())),
            ("Created", Some(format!("{} ({} ago)", session.created_at, age(&session.created_at)))),
            ("Duration", session.duration_ns.map(print::duration)),
            ("Events", Some(print::contents(&session))),
            ("Size", Some(print::size(session.stored_bytes))),
            ("Command", metadata.get("command").filter(|command| !command.is_null()).map(text)),
            ("Status", exit_status.map(text)),
            ("Signal", exit_signal.map(text)),
        ];
        for (name, value) in facts.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            print::line(format!("{name:<10}{}", print::plain(&value)))?;
        }
        for Diagnostic { severity, code, message, count, .. } in session.diagnostics {
            let times = if count > 1 { format!(" ({} times)", print::count(count)) } else { String::new() };
            print::line(print::plain(&format!("{severity:<10}{code}: {message}{times}")))?;
        }
        if let Some(output) = recorded_output(&metadata).filter(|_| self.output) {
            print::line("\nOutput")?;
            output.lines().try_for_each(|line| print::line(print::plain(&line.replace('\t', "    "))))?;
        }
        Ok(())
    }
}

/// What `tracedock run` recorded of the output. Another sender may put a value of any type under these keys.
fn recorded_output(metadata: &Metadata) -> Option<String> {
    let bytes = metadata.get("output_bytes").and_then(Value::as_u64);
    let is_whole = bytes.is_some_and(|bytes| bytes <= print::KEPT_OUTPUT_BYTES as u64);
    let ends: Vec<_> = ["output_head", "output_tail"].iter().filter_map(|key| metadata.get(*key)?.as_str()).collect();
    (!ends.is_empty()).then(|| ends.join(if is_whole { "" } else { "\n[...]\n" }))
}

#[derive(Args)]
pub struct Rm {
    /// The sessions: their ids, or the starts of them
    #[arg(required = true, value_name = "SESSION")]
    sessions: Vec<String>,

    /// Delete pinned sessions too
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Rm {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.connect()?;
        // All are checked first, so that a mistyped or pinned session stops the command before any is deleted.
        let mut ids = std::collections::BTreeSet::new();
        for prefix in &self.sessions {
            let id = client.resolve(prefix)?;
            let session: SessionBody = client.get(&format!("sessions/{id}"), &[])?;
            anyhow::ensure!(self.force || !session.pinned, "session {id} is pinned; --force deletes it");
            ids.insert(id);
        }
        let query = if self.force { "?force=true" } else { "" };
        for id in &ids {
            client.send(client.request(reqwest::Method::DELETE, &format!("sessions/{id}{query}")))?;
            if !self.remote.json {
                print::line(format!("Deleted {id}"))?;
            }
        }
        if self.remote.json {
            print::json(&json!({"deleted": ids}))?;
        }
        Ok(())
    }
}
