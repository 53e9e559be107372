//! `tracedock ls`, `show`, `stats`, `top` and `rm`.

pub mod analysis;
pub mod check;
pub mod download;
pub mod locks;
mod range;
pub mod trend;

use std::process::ExitCode;

use analysis::file;
use clap::Args;
use clap::builder::FalseyValueParser;
use jiff::Timestamp;
use range::Range;
use serde_json::{Value, json};
use tracedock_client::{Client, Session, State};

use super::print;
use super::print::{Table, UNKNOWN};
use super::remote::Remote;
use super::send::contents;

/// Short enough to type, and long enough to be unique among thousands.
pub const SHORT_ID: usize = 8;

#[derive(Args)]
pub struct Target {
    /// The session: its id, the start of it, or the URL of its page
    session: String,

    #[command(flatten)]
    pub remote: Remote,
}

impl Target {
    /// Also gives the session's whole id.
    pub fn open(&self) -> anyhow::Result<(Client, String)> {
        let client = self.remote.connect()?;
        let id = client.resolve(&self.session)?;
        Ok((client, id))
    }

    pub fn open_for_events(&self) -> anyhow::Result<(Client, String)> {
        let client = self.remote.connect()?;
        let id = resolve_for_events(&client, &self.session)?;
        Ok((client, id))
    }
}

/// A session's whole id. It warns of a loss, which the events themselves would not show.
pub fn resolve_for_events(client: &Client, prefix: &str) -> anyhow::Result<String> {
    let Session { id, state, name, .. } = client.session(prefix)?;
    if matches!(state, State::Partial | State::Empty) {
        print::note(format!("{} is {state}; `tracedock show {id}` says what is missing", print::plain(&name)));
    }
    Ok(id)
}

#[derive(Args)]
pub struct Rows {
    /// The most rows to print
    #[arg(short = 'n', long, env = "TRACEDOCK_LIMIT", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..), value_name = "N")]
    limit: u64,
}

impl Rows {
    /// One page of up to `limit` items, made of as many of the server's as that takes.
    pub fn fetch(&self, client: &Client, path: &str, filters: &[(&str, &Option<String>)]) -> anyhow::Result<Value> {
        const MAX_PAGE: u64 = 10_000;
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let limit = Some((self.limit - items.len() as u64).min(MAX_PAGE).to_string());
            let all = filters.iter().copied().chain([("limit", &limit), ("cursor", &cursor)]);
            let query: Vec<_> = all.filter_map(|(name, value)| Some((name, value.as_deref()?))).collect();
            let mut page: serde_json::Map<String, Value> = client.get(path, &query)?;
            items.extend(page.remove("items").and_then(|items| items.as_array().cloned()).unwrap_or_default());
            cursor = page.get("next_cursor").and_then(Value::as_str).map(str::to_owned);
            if cursor.is_none() || items.len() as u64 >= self.limit {
                page.insert("items".to_owned(), items.into());
                return Ok(page.into());
            }
        }
    }
}

pub fn items(page: &Value) -> &[Value] {
    page["items"].as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A field in nanoseconds, which may be null.
pub fn duration(ns: &Value) -> String {
    ns.as_i64().map_or(UNKNOWN.to_owned(), print::duration)
}

pub fn print_page(remote: &Remote, page: &Value, table: &Table, if_empty: &str) -> anyhow::Result<ExitCode> {
    if remote.json {
        print::json(page)?;
    } else if items(page).is_empty() {
        print::note(if_empty);
    } else {
        print::line(table)?;
        if !page["next_cursor"].is_null() {
            print::note("there are more; raise --limit to see them");
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Args)]
pub struct Ls {
    /// Only sessions whose labels match, such as '{branch="main"}'
    #[arg(short, long, env = "TRACEDOCK_SELECTOR")]
    selector: Option<String>,

    /// Only sessions in this state
    #[arg(long, env = "TRACEDOCK_STATE", value_parser = ["live", "complete", "partial", "empty"])]
    state: Option<String>,

    /// Only sessions with this text in their name or a label
    #[arg(long, env = "TRACEDOCK_SEARCH", value_name = "TEXT")]
    search: Option<String>,

    #[command(flatten)]
    rows: Rows,

    #[command(flatten)]
    remote: Remote,
}

impl Ls {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let filters = [("selector", &self.selector), ("state", &self.state), ("search", &self.search)];
        let page = self.rows.fetch(&self.remote.connect()?, "sessions", &filters)?;
        let mut table =
            Table::new(&["ID", ">AGE", "STATE", "FORMAT", ">EVENTS", ">DURATION", ">SIZE", "NAME", "LABELS"]);
        for item in items(&page) {
            let session = Session::from_answer(item)?;
            table.row([
                session.id.chars().take(SHORT_ID).collect(),
                age(&session.created_at),
                session.state.to_string(),
                session.format.clone(),
                print::count(session.counts.values().sum()),
                session.duration_ns.map_or(UNKNOWN.to_owned(), print::duration),
                print::size(session.stored_bytes),
                session.name.clone(),
                labels(&session),
            ]);
        }
        print_page(
            &self.remote,
            &page,
            &table,
            "there is no such session; `tracedock run` and `tracedock push` make them",
        )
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
    session.labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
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
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, id) = self.target.open()?;
        let answer: Value = client.get(&format!("sessions/{id}"), &[])?;
        if self.target.remote.json {
            print::json(&answer)?;
            return Ok(ExitCode::SUCCESS);
        }
        let session = Session::from_answer(&answer)?;
        let metadata = &answer["metadata"];
        let known = |value: &Value| (!value.is_null()).then(|| text(value));
        let reason = session.end_reason.as_ref().filter(|reason| *reason != "finished");
        let facts = [
            ("Name", Some(session.name.clone())),
            ("Page", Some(client.page_url(&id))),
            ("State", Some(reason.map_or(session.state.to_string(), |reason| format!("{} ({reason})", session.state)))),
            ("Format", Some(session.format.clone())),
            ("Labels", Some(labels(&session)).filter(|labels| !labels.is_empty())),
            ("Created", Some(format!("{} ({} ago)", session.created_at, age(&session.created_at)))),
            ("Duration", session.duration_ns.map(print::duration)),
            ("Events", Some(contents(&session))),
            ("Size", Some(print::size(session.stored_bytes))),
            ("Command", known(&metadata["command"])),
            ("Status", known(&answer["exit_status"])),
            ("Signal", known(&answer["exit_signal"])),
        ];
        for (name, value) in facts.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            print::line(format!("{name:<10}{}", print::plain(&value)))?;
        }
        for diagnostic in &session.diagnostics {
            let times = if diagnostic.count > 1 {
                format!(" ({} times)", print::count(diagnostic.count))
            } else {
                String::new()
            };
            print::line(print::plain(&format!(
                "{:<10}{}: {}{times}",
                diagnostic.severity, diagnostic.code, diagnostic.message
            )))?;
        }
        if let Some(output) = recorded_output(metadata).filter(|_| self.output) {
            print::line("\nOutput")?;
            output.lines().try_for_each(|line| print::line(print::plain(&line.replace('\t', "    "))))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn recorded_output(metadata: &Value) -> Option<String> {
    let head = metadata["output_head"].as_str();
    let tail = metadata["output_tail"].as_str();
    let is_whole = metadata["output_bytes"].as_u64().is_some_and(|bytes| bytes <= super::send::run::KEPT_OUTPUT_BYTES);
    let ends: Vec<_> = head.into_iter().chain(tail).collect();
    (!ends.is_empty()).then(|| ends.join(if is_whole { "" } else { "\n[...]\n" }))
}

#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    target: Target,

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
    range: Range,

    #[command(flatten)]
    rows: Rows,
}

impl Stats {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, id) = self.target.open_for_events()?;
        let filters = [("name", &self.span), ("track", &self.track), ("sort", &self.sort)];
        let filters = [&filters[..], &self.range.query()].concat();
        let page = self.rows.fetch(&client, &format!("sessions/{id}/stats"), &filters)?;
        let mut table = Table::new(&[
            ">COUNT",
            ">TOTAL",
            ">INCLUSIVE",
            ">SELF",
            ">MEAN",
            ">MIN",
            ">P50",
            ">P90",
            ">P99",
            ">MAX",
            "NAME",
        ]);
        for item in items(&page) {
            let times =
                ["total_ns", "inclusive_ns", "self_ns", "mean_ns", "min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"]
                    .map(|field| duration(&item[field]));
            let count = print::count(item["count"].as_u64().unwrap_or(0));
            table.row([count].into_iter().chain(times).chain([text(&item["name"])]));
        }
        print_page(
            &self.target.remote,
            &page,
            &table,
            "there are no such spans; for a sampled profile use `tracedock top`",
        )
    }
}

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    target: Target,

    /// What to add up [default: the session's main metric]
    #[arg(long, env = "TRACEDOCK_METRIC")]
    metric: Option<String>,

    /// The order [default: self]
    #[arg(long, env = "TRACEDOCK_TOP_SORT", value_parser = ["self", "total"])]
    sort: Option<String>,

    #[command(flatten)]
    range: Range,

    #[command(flatten)]
    rows: Rows,
}

impl Top {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, id) = self.target.open_for_events()?;
        let filters = [[("metric", &self.metric), ("sort", &self.sort)], self.range.query()].concat();
        let page = self.rows.fetch(&client, &format!("sessions/{id}/top"), &filters)?;
        let unit = text(&page["unit"]);
        let [whole, width] = ["total", "width"].map(|field| page[field].as_f64().unwrap_or(0.0));
        let cost = |value: &Value| {
            let value = value.as_f64().unwrap_or(0.0);
            let share = if width == 0.0 { UNKNOWN.to_owned() } else { format!("{:.1}%", 100.0 * value / width) };
            [print::quantity(value, &unit), share]
        };
        let mut table = Table::new(&[">SELF", ">SELF%", ">TOTAL", ">TOTAL%", "FUNCTION", "FILE"]);
        for item in items(&page) {
            table.row(
                cost(&item["self"]).into_iter().chain(cost(&item["total"])).chain([text(&item["name"]), file(item)]),
            );
        }
        if !self.target.remote.json && !items(&page).is_empty() {
            print::line(print::plain(&format!("{}: {} in all", text(&page["metric"]), print::quantity(whole, &unit))))?;
        }
        print_page(&self.target.remote, &page, &table, "no function has a cost in this metric")
    }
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
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.remote.connect()?;
        // One that is mistyped or pinned stops the command before any is deleted.
        let mut ids = std::collections::BTreeSet::new();
        for prefix in &self.sessions {
            let id = client.resolve(prefix)?;
            let session: Value = client.get(&format!("sessions/{id}"), &[])?;
            anyhow::ensure!(self.force || session["pinned"] != true, "session {id} is pinned; --force deletes it");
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
        Ok(ExitCode::SUCCESS)
    }
}
