//! `tracedock flamegraph`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::FalseyValueParser;
use reqwest::Method;

use super::range::Range;
use super::{Period, is_selector, resolve_for_events, resolve_side};
use crate::cli::print;
use crate::cli::remote::Remote;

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
    pub fn run(self) -> anyhow::Result<()> {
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
        let request = client.request(Method::GET, &path).query(&query).query(&self.range);
        let drawing = client.send(request)?.bytes()?;

        let output = self.output.unwrap_or_else(|| if self.remote.json { "-" } else { "flamegraph.svg" }.into());
        if output == Path::new("-") {
            return Ok(print::ignore_closed_pipe(io::stdout().write_all(&drawing))?);
        }
        std::fs::write(&output, &drawing).with_context(|| format!("cannot write {}", output.display()))?;
        print::note(format!("wrote {} ({})", output.display(), print::size(drawing.len() as u64)));
        Ok(())
    }
}
