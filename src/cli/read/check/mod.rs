//! `tracedock check`, the regression gate. `tracedock run` takes the same flags.

mod flags;
mod report;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
pub use flags::GateFlags;
use flags::{Format, Settings};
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
        let settings = &self.gate.settings;
        let ask = || {
            let checker = Checker::new(&self.gate)?;
            let (client, id) = self.target.open()?;
            checker.judge(&client, &[id])
        };
        let format = if self.target.remote.json { Format::Json } else { settings.format };
        Ok(ExitCode::from(publish(ask(), settings, format)))
    }
}

/// The gate's settings and budgets, parsed and validated.
pub struct Checker<'a> {
    settings: &'a Settings,
    budgets: Vec<Budget>,
}

impl<'a> Checker<'a> {
    pub fn new(GateFlags { settings, .. }: &'a GateFlags) -> anyhow::Result<Self> {
        let mut budgets = Vec::new();
        for path in &settings.budgets {
            let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
            budgets.extend(Budget::read_all(file).with_context(|| format!("bad budgets in {}", path.display()))?);
        }
        for text in &settings.budget {
            budgets.extend(Budget::read_all(text.as_bytes()).context("bad --budget")?);
        }
        match &settings.baseline {
            Some(selector) => {
                ensure!(!selector.trim().is_empty(), "--baseline is empty");
                selector.parse::<Selector>().map_err(anyhow::Error::msg).context("bad --baseline")?;
            }
            None => ensure!(
                !budgets.is_empty(),
                "there is nothing to check against; give --baseline, --budget or --budgets"
            ),
        }
        Ok(Self { settings, budgets })
    }

    /// Judges the sessions of one run, prints the result and returns the exit status.
    pub fn check_run(&self, client: &Client, ids: &[String], as_json: bool) -> u8 {
        publish(self.judge(client, ids), self.settings, if as_json { Format::JsonLine } else { self.settings.format })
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
            if own.is_empty() && self.settings.baseline.is_none() {
                continue;
            }
            let gate = if own.len() == all.len() { gate } else { self.ask(client, &gate.session, &own)? };
            reports.push(Report::new(gate, client, self.settings));
        }
        Ok(reports)
    }

    fn ask(&self, client: &Client, id: &str, budgets: &[&Budget]) -> anyhow::Result<Gate> {
        let request = match budgets {
            [] => client.request(Method::GET, "check"),
            _ => client
                .request(Method::POST, "check")
                .body(budgets.iter().flat_map(|budget| [&*budget.text, "\n"]).collect::<String>()),
        };
        Ok(client.json(request.query(&[("session", id)]).query(&self.settings.query()))?)
    }
}

/// Prints the reports, or why there are none, and gives the exit status.
fn publish(reports: anyhow::Result<Vec<Report>>, settings: &Settings, format: Format) -> u8 {
    let reports = reports.unwrap_or_else(|error| {
        // Standard output often goes to a file, and the job's log should say what went wrong.
        if !io::stdout().is_terminal() {
            print::note(print::plain(&format!("{error:#}")));
        }
        vec![Report::of_error(format!("{error:#}"))]
    });
    if let Err(error) = reports.iter().try_for_each(|report| write(report, settings, format)) {
        print::note(format!("cannot write the result: {error:#}"));
        return CANNOT_TELL;
    }
    match reports.iter().map(|report| report.gate.verdict).max() {
        Some(Verdict::Pass) => 0,
        Some(Verdict::Regression) => 1,
        Some(Verdict::CannotTell) | None => CANNOT_TELL,
    }
}

fn write(report: &Report, settings: &Settings, format: Format) -> anyhow::Result<()> {
    match format {
        Format::Json => print::json(&report.gate),
        Format::JsonLine => print::line(serde_json::to_string(&report.gate)?),
        Format::Table => print::line(report.table()),
        Format::Markdown => print::line(report.markdown()),
    }?;
    if let Some(path) = &settings.summary {
        let append = || writeln!(File::options().create(true).append(true).open(path)?, "{}\n", report.markdown());
        append().with_context(|| path.display().to_string())?;
    }
    Ok(())
}
