//! `tracedock flamegraph`, `calls` and `compare`.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::FalseyValueParser;
use reqwest::Method;
use serde_json::Value;
use tracedock_client::Client;

use super::range::Range;
use super::{Rows, Target, items, print_page, resolve_for_events, text};
use crate::cli::print;
use crate::cli::print::{Table, UNKNOWN};
use crate::cli::remote::Remote;

fn is_selector(side: &str) -> bool {
    side.starts_with('{') || side.contains('"')
}

/// A selector as it is, or a session's whole id.
fn resolve_side(client: &Client, side: &str) -> anyhow::Result<Option<String>> {
    Ok(Some(if is_selector(side) { side.to_owned() } else { resolve_for_events(client, side)? }))
}

pub fn quantity(value: &Value, unit: &str) -> String {
    value.as_f64().map_or(UNKNOWN.to_owned(), |value| print::quantity(value, unit))
}

/// A fraction as `+12.5%`.
pub fn signed_percent(fraction: &Value) -> String {
    fraction.as_f64().map_or(UNKNOWN.to_owned(), |fraction| format!("{:+.1}%", 100.0 * fraction))
}

pub fn note_truncation(sessions: &Value) {
    if sessions["truncated"] == true {
        print::note("older sessions match too and are left out; raise --max-sessions to take them");
    }
}

/// A function's file, or nothing.
pub fn file(item: &Value) -> String {
    item["file"].as_str().unwrap_or_default().to_owned()
}

pub fn note_other_files(answer: &Value) {
    if let Some(others) = answer["other_files"].as_array().filter(|others| !others.is_empty()) {
        let others: Vec<_> = others.iter().map(Value::to_string).collect();
        print::note(print::plain(&format!(
            "this is the function in {:?}; --file chooses that in {}",
            file(answer),
            others.join(", ")
        )));
    }
}

#[derive(Args)]
pub struct Period {
    /// Of a selector's sessions, only those created since this time: RFC 3339, or such as now-7d
    #[arg(long, env = "TRACEDOCK_FROM", value_name = "TIME")]
    pub from: Option<String>,

    /// Likewise, only those created before this time
    #[arg(long, env = "TRACEDOCK_TO", value_name = "TIME")]
    pub to: Option<String>,
}

#[derive(Args)]
pub struct Flamegraph {
    /// A session, or a selector such as '{branch="main"}' whose sessions are merged
    sessions: String,

    /// Colour by the change since this session or selector
    #[arg(long, env = "TRACEDOCK_BASE", conflicts_with_all = ["from", "to"])]
    base: Option<String>,

    /// What to add up [default: the session's main metric]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    /// Only this thread or queue
    #[arg(long, env = "TRACEDOCK_TRACK")]
    track: Option<String>,

    #[command(flatten)]
    range: Range,

    /// Only the samples whose own labels match
    #[arg(long, env = "TRACEDOCK_SAMPLE_SELECTOR", value_name = "SELECTOR")]
    sample_selector: Option<String>,

    /// Only this function and what it calls
    #[arg(long, env = "TRACEDOCK_FOCUS", value_name = "NAME")]
    focus: Option<String>,

    /// With --focus, only the function in this file
    #[arg(long, env = "TRACEDOCK_FOCUS_FILE", value_name = "FILE", requires = "focus")]
    focus_file: Option<String>,

    /// Put leaves first; with --focus, show the function's callers
    #[arg(long, env = "TRACEDOCK_INVERT", value_parser = FalseyValueParser::new())]
    invert: bool,

    /// Fold the smallest calls into "other" until so many are left [default: 2048]
    #[arg(long, env = "TRACEDOCK_MAX_NODES", value_name = "N")]
    max_nodes: Option<String>,

    #[command(flatten)]
    period: Period,

    /// The most sessions to take for a selector [default: 100, or 20 with --base]
    #[arg(long, env = "TRACEDOCK_MAX_SESSIONS", value_name = "N")]
    max_sessions: Option<String>,

    /// Where to write; - is standard output [default: flamegraph.svg, or standard output for --json]
    #[arg(short, long, env = "TRACEDOCK_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    remote: Remote,
}

impl Flamegraph {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.remote.connect()?;
        let Period { from, to } = self.period;
        let (path, mut query) = if let Some(base) = &self.base {
            let base = resolve_side(&client, base)?;
            let head = resolve_side(&client, &self.sessions)?;
            ("compare/flamegraph".to_owned(), vec![("base", base), ("head", head), ("max_sessions", self.max_sessions)])
        } else if is_selector(&self.sessions) {
            let query =
                [("selector", Some(self.sessions)), ("from", from), ("to", to), ("max_sessions", self.max_sessions)];
            ("flamegraph".to_owned(), query.into())
        } else {
            ensure!(from.or(to).is_none(), "--from and --to choose sessions; within one, use --from-ns and --to-ns");
            (format!("sessions/{}/flamegraph", resolve_for_events(&client, &self.sessions)?), Vec::new())
        };
        query.extend([
            ("format", Some(if self.remote.json { "json" } else { "svg" }.to_owned())),
            ("metric", self.metric),
            ("track", self.track),
            ("sample_selector", self.sample_selector),
            ("focus", self.focus),
            ("focus_file", self.focus_file),
            ("invert", Some(self.invert.to_string())),
            ("max_nodes", self.max_nodes),
        ]);
        let request = client.request(Method::GET, &path).query(&query).query(&self.range.query());
        let drawing = client.send(request)?.bytes()?;

        let output = self.output.unwrap_or_else(|| if self.remote.json { "-" } else { "flamegraph.svg" }.into());
        if output == Path::new("-") {
            return match io::stdout().write_all(&drawing) {
                Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(ExitCode::SUCCESS),
            };
        }
        std::fs::write(&output, &drawing).with_context(|| format!("cannot write {}", output.display()))?;
        print::note(format!("wrote {} ({})", output.display(), print::size(drawing.len() as u64)));
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct Calls {
    #[command(flatten)]
    target: Target,

    /// The function, as `tracedock top` names it
    function: String,

    /// Its file, where several have a function of that name [default: the one in which it costs most]
    #[arg(long, env = "TRACEDOCK_FUNCTION_FILE")]
    file: Option<String>,

    /// What to add up [default: the session's main metric]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    #[command(flatten)]
    range: Range,

    #[command(flatten)]
    rows: Rows,
}

impl Calls {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, id) = self.target.open_for_events()?;
        let filters = [("name", &Some(self.function)), ("file", &self.file), ("metric", &self.metric)];
        let filters = [&filters[..], &self.range.query()].concat();
        let page = self.rows.fetch(&client, &format!("sessions/{id}/calls"), &filters)?;
        let mut table = Table::new(&["RELATION", ">VALUE", "FUNCTION", "FILE"]);
        for relation in ["caller", "callee"] {
            for item in items(&page).iter().filter(|item| item["relation"] == relation) {
                let value = quantity(&item["value"], &text(&page["unit"]));
                table.row([relation.to_owned(), value, text(&item["name"]), file(item)]);
            }
        }
        note_other_files(&page);
        print_page(&self.target.remote, &page, &table, "it has neither callers nor callees in this metric")
    }
}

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
    rows: Rows,

    #[command(flatten)]
    remote: Remote,
}

impl Compare {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.remote.connect()?;
        let filters = [
            ("base", &resolve_side(&client, &self.base)?),
            ("head", &resolve_side(&client, &self.head)?),
            ("metric", &self.metric),
            ("state", &self.state),
            ("max_sessions", &self.max_sessions),
        ];
        let page = self.rows.fetch(&client, "compare", &filters)?;
        let unit = text(&page["unit"]);
        let is_spans = page["kind"] == "span";
        let mut table = Table::new(if is_spans {
            &[">BASE COUNT", ">COUNT", ">BASE TOTAL", ">TOTAL", ">CHANGE", ">BASE P50", ">P50", ">CHANGE", "NAME"][..]
        } else {
            &[">BASE TOTAL", ">TOTAL", ">CHANGE", ">BASE SELF", ">SELF", ">CHANGE", "FUNCTION", "FILE"]
        });
        for item in items(&page) {
            let sides =
                |field: &str, unit| ["base", "head"].map(|side| quantity(&item[format!("{side}_{field}")], unit));
            let mut row = if is_spans { sides("count", "count").into() } else { Vec::new() };
            for field in ["total", if is_spans { "p50" } else { "self" }] {
                row.extend(sides(field, &unit));
                let change = &item[format!("{field}_change")];
                row.push(match text(&item["status"]) {
                    status if status == "both" => signed_percent(change),
                    status if change.is_null() => status,
                    status => format!("{status}, {} so far", signed_percent(change)),
                });
            }
            table.row(row.into_iter().chain([text(&item["name"])]).chain((!is_spans).then(|| file(item))));
        }
        let base = &page["base"];
        let head = &page["head"];
        if !self.remote.json {
            let means = format!("; means per session, of {} in base and {} in head", base["used"], head["used"]);
            let means = if base["used"] == 1 && head["used"] == 1 { "" } else { &means };
            print::line(print::plain(&format!("Metric: {}{means}", text(&page["metric"]))))?;
        }
        if base["other_services"] == true {
            print::note("no session in base has the head's service_name");
        }
        note_truncation(if base["truncated"] == true { base } else { head });
        print_page(&self.remote, &page, &table, "neither side has anything to compare")
    }
}
