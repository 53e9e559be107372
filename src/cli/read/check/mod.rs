//! `tracedock check`, the regression gate. `tracedock run` takes the same flags.

mod flags;
mod report;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use flags::Format;
pub use flags::{GateFlags, has_gate_flags};
use report::Report;
use reqwest::Method;
use tracedock_analysis::Budget;
use tracedock_client::Client;
use tracedock_client::api::{BudgetVerdict, Gate, Verdict};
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

    /// A run may have a session for each of several programs. Each session is held to the budgets whose names it has,
    /// and to those whose names no session has.
    fn judge(&self, client: &Client, ids: &[String]) -> anyhow::Result<Vec<Report>> {
        let all: Vec<_> = self.budgets.iter().collect();
        let first = ids.iter().map(|id| self.ask(client, id, &all)).collect::<anyhow::Result<Vec<_>>>()?;
        let lacks = |gate: &Gate, index: usize| {
            gate.budgets.get(index).is_none_or(|item| item.verdict == BudgetVerdict::Missing)
        };
        let is_nowhere: Vec<_> = (0..all.len()).map(|index| first.iter().all(|gate| lacks(gate, index))).collect();
        let mut reports = Vec::new();
        for gate in first {
            let own: Vec<_> = (0..all.len())
                .filter(|&index| is_nowhere[index] || !lacks(&gate, index))
                .map(|index| all[index])
                .collect();
            if own.is_empty() && self.flags.baseline.is_none() {
                continue;
            }
            let gate = if own.len() == all.len() { gate } else { self.ask(client, &gate.session, &own)? };
            reports.push(Report::new(gate, client, self.flags));
        }
        Ok(reports)
    }

    fn ask(&self, client: &Client, id: &str, budgets: &[&Budget]) -> anyhow::Result<Gate> {
        let body: String = budgets.iter().flat_map(|budget| [&*budget.text, "\n"]).collect();
        let request = match budgets {
            [] => client.request(Method::GET, "check"),
            _ => client.request(Method::POST, "check").body(body),
        };
        Ok(client.json(request.query(&[("session", id)]).query(&self.flags.query()))?)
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
