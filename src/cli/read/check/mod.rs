//! `tracedock check`, the regression gate. `tracedock run` takes the same flags.

mod flags;
mod question;
mod report;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use flags::Format;
pub use flags::{GateFlags, has_gate_flags};
use question::Question;
use report::Report;
use tracedock_analysis::Budget;
use tracedock_client::Client;
use tracedock_client::api::Verdict;
use tracedock_model::Selector;

use super::Target;
use crate::cli::print;

/// The exit status for trouble of any kind, so that 1 always means a regression.
pub const CANNOT_TELL: u8 = 2;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    gate: GateFlags,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let ask = || {
            let checker = Checker::new(&self.gate)?;
            let (client, id) = self.target.open()?;
            checker.judge(&client, &[id])
        };
        let format = if self.target.remote.json { Format::Json } else { self.gate.format };
        Ok(ExitCode::from(publish(ask(), &self.gate, format)))
    }
}

/// The gate's flags and budgets, parsed and validated.
pub struct Checker<'a> {
    flags: &'a GateFlags,
    budgets: Vec<Budget>,
}

impl<'a> Checker<'a> {
    pub fn new(flags: &'a GateFlags) -> anyhow::Result<Self> {
        let mut budgets = Vec::new();
        for path in &flags.budgets {
            let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
            budgets.extend(Budget::read_all(file).with_context(|| format!("bad budgets in {}", path.display()))?);
        }
        for text in &flags.budget {
            budgets.extend(Budget::read_all(text.as_bytes()).context("bad --budget")?);
        }
        match &flags.baseline {
            Some(selector) => {
                ensure!(!selector.trim().is_empty(), "--baseline is empty");
                selector.parse::<Selector>().map_err(anyhow::Error::msg).context("bad --baseline")?;
            }
            None => ensure!(
                !budgets.is_empty(),
                "there is nothing to check against; give --baseline, --budget or --budgets"
            ),
        }
        Ok(Self { flags, budgets })
    }

    /// Judges the sessions of one run, prints the result and returns the exit status.
    pub fn check_run(&self, client: &Client, ids: &[String], as_json: bool) -> u8 {
        publish(self.judge(client, ids), self.flags, if as_json { Format::JsonLine } else { self.flags.format })
    }

    fn judge(&self, client: &Client, ids: &[String]) -> anyhow::Result<Vec<Report>> {
        let whole = Question {
            flags: self.flags,
            budgets: self.budgets.iter().collect(),
            names: self.flags.span.iter().collect(),
            metric: self.flags.metric.as_ref(),
            baseline: self.flags.baseline.as_ref(),
        };
        if let [id] = ids {
            return Ok(vec![Report::new(whole.ask(client, id)?, client, &whole)]);
        }
        let mut reports = Vec::new();
        for (id, question) in ids.iter().zip(whole.share_out(client, ids)?) {
            if question.baseline.is_some() || !question.budgets.is_empty() {
                let mut report = Report::new(question.ask(client, id)?, client, &question);
                report.session_name = Some(client.session(id)?.name);
                reports.push(report);
            }
        }
        Ok(reports)
    }
}

/// Prints the reports, or why there are none, and gives the exit status.
fn publish(reports: anyhow::Result<Vec<Report>>, flags: &GateFlags, format: Format) -> u8 {
    let reports = reports.unwrap_or_else(|error| {
        // Standard output often goes to a file, and the job's log should say what went wrong.
        if !io::stdout().is_terminal() {
            print::note(print::plain(&format!("{error:#}")));
        }
        vec![Report::of_error(format!("{error:#}"))]
    });
    if let Err(error) = reports.iter().try_for_each(|report| write(report, flags, format)) {
        print::note(format!("cannot write the result: {error:#}"));
        return CANNOT_TELL;
    }
    match reports.iter().map(|report| report.gate.verdict).max() {
        Some(Verdict::Pass) => 0,
        Some(Verdict::Regression) => 1,
        Some(Verdict::CannotTell) | None => CANNOT_TELL,
    }
}

fn write(report: &Report, flags: &GateFlags, format: Format) -> anyhow::Result<()> {
    match format {
        Format::Json => print::json(&report.gate),
        Format::JsonLine => print::line(serde_json::to_string(&report.gate)?),
        Format::Table => print::line(report.table()),
        Format::Markdown => print::line(report.markdown()),
    }?;
    if let Some(path) = &flags.summary {
        let append = || writeln!(File::options().create(true).append(true).open(path)?, "{}\n", report.markdown());
        append().with_context(|| path.display().to_string())?;
    }
    Ok(())
}
