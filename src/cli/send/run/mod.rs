//! `tracedock run`.

mod causes;
mod channel;
mod collect;
mod command_line;
mod context;
mod destination;
mod interrupts;
mod output;
mod output_relay;
mod profiler_paths;
mod program;
mod supervisor;
mod system;
mod tracy;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::builder::FalseyValueParser;
use clap::{Args, ValueHint};
use collect::Collector;
use destination::{Capture, Destination};
use jiff::Timestamp;
pub use output::KEPT_OUTPUT_BYTES;
use program::Program;
use rustix::process::Signal;
use serde_json::json;
pub use supervisor::supervise;
pub use system::OpenSocket;
use tracedock_client::{Client, Report};
use tracedock_model::{Diagnostic, DiagnosticCode};
use tracy::{Captures, Settings, existing_sockets};

use super::{Delivery, Naming, SpoolSize, Status, summarise};
use crate::cli::read::check::{CANNOT_TELL, Checker, GateFlags};
use crate::cli::remote::Remote;
use crate::cli::{print, signals};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    naming: Naming,

    /// Upload the files that match and that this run wrote; it may repeat [default: where known profilers write]
    #[arg(long, env = "TRACEDOCK_COLLECT", value_name = "GLOB", value_delimiter = '\n', value_parser = collect::parse_glob)]
    collect: Vec<String>,

    /// Record none of the program's output, and give it the terminal in place of a pipe
    #[arg(long, env = "TRACEDOCK_NO_OUTPUT", value_parser = FalseyValueParser::new())]
    no_output: bool,

    /// How long to go on capturing the processes that the program leaves in the background
    #[arg(long, env = "TRACEDOCK_LINGER", default_value = "2s", value_parser = humantime::parse_duration, value_name = "TIME")]
    linger: Duration,

    /// Put this port in TRACY_PORT and dial it, for a Tracy program in a container or behind a forwarded port
    /// [default: a port for each program]
    #[arg(long, env = "TRACEDOCK_TRACY_PORT", value_parser = clap::value_parser!(u16).range(1..), value_name = "PORT")]
    tracy_port: Option<u16>,

    #[command(flatten)]
    delivery: Delivery,

    #[command(flatten)]
    spool_size: SpoolSize,

    #[command(flatten)]
    remote: Remote,

    #[command(flatten)]
    gate: GateFlags,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        // Hearing of a bad budget after a long run is too late.
        let checker = match self.gate.are_given.then(|| Checker::new(&self.gate)).transpose() {
            Ok(checker) => checker,
            Err(error) => {
                print::note(print::plain(&format!("{error:#}")));
                return Ok(ExitCode::from(CANNOT_TELL));
            }
        };
        let runtime = signals::runtime()?;
        // Were this signal left ignored, as a parent may have it, no child's exit status could be had.
        signals::catch(&runtime, &[Signal::CHILD], drop)?;
        let client = self.remote.connect()?;
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let secrets = Arc::new(context::secrets(self.remote.token(), &words));
        let facts_of_run: Vec<_> = context::labels().collect();
        let mut session = self.naming.session(facts_of_run.clone())?;
        let is_given = |value: &&mut String| facts_of_run.iter().all(|(_, fact)| fact != *value);
        for text in session.name.iter_mut().chain(session.labels.values_mut().filter(is_given)) {
            *text = secrets.mask_label(text);
        }
        let outbox = self.delivery.open_outbox(&client, &self.spool_size);
        let collector = Collector::new(&self.collect, &words);
        let settings = Settings::new(self.tracy_port).context("cannot find a free port")?;

        let old_sockets = existing_sockets();
        let started_at = Timestamp::now();
        let program = Program::start(&self.command, &settings.environment(), !self.no_output, &runtime)
            .context("cannot start the process that supervises the program")?;
        let destination = Destination { client: client.clone(), outbox: outbox.clone(), session, secrets };
        let tracy = Captures::start(program.supervisor.clone(), &settings, old_sockets, destination.clone());
        let ended = program.wait();
        let left_running = program.linger(self.linger, || tracy.is_capturing());
        let (mut captures, findings) = tracy.finish();
        let interrupts = program.interrupts.clone();
        let output = program.finish();

        let mut notes: Vec<_> = findings.diagnostics.iter().cloned().chain(ended.trouble.clone()).collect();
        notes.extend(left_running);
        let mut collected = collector.collect(&destination.secrets);
        // A run that captured nothing at all has a diagnostic of its own.
        if !captures.is_empty() || !collected.files.is_empty() {
            collected.diagnostics.append(&mut collected.missing);
        }
        if captures.is_empty() || !collected.files.is_empty() {
            let mut causes = output.causes();
            causes.append(&mut collected.diagnostics);
            if collected.files.is_empty() && findings.diagnostics.is_empty() {
                causes.extend(causes::of_empty_run(&ended, &collected.absence, collector.remedy()));
            }
            captures.push(destination.add_files(&words[0], started_at, collected.files, causes));
        } else {
            notes.extend(collected.diagnostics);
            if !self.collect.is_empty() {
                notes.push(Diagnostic::warning(
                    DiagnosticCode::NothingCollected,
                    format!("the run wrote {}", collected.absence),
                ));
            }
        }

        let mut facts = output.metadata(&destination.secrets);
        facts.insert("command".to_owned(), context::quote(&destination.secrets.mask_arguments(&words)).into());
        for capture in &mut captures {
            destination.finish(capture, ended.status, &facts, &notes);
        }
        let report = outbox.close(self.delivery.wait, |idle| interrupts.is_out_of_time(idle));
        interrupts.note_sending_ended();
        if self.remote.json && (self.no_output || !output.is_empty()) {
            // The program may have left its last line open. The exit status matters more than a failure here.
            print::line("").ok();
        }
        let stored = self.report(&client, &captures, &report);
        let status = if findings.diagnostics.is_empty() { stored } else { Status::Partial };
        let is_our_doing = |failure: &u8| findings.has_killed && i32::from(*failure) == 128 + Signal::KILL.as_raw();
        let status = ended.failure().filter(|failure| !is_our_doing(failure)).unwrap_or(status as u8);
        let ids: Vec<_> = captures.iter().map(|capture| capture.id.to_string()).collect();
        Ok(ExitCode::from(match checker {
            Some(checker) if status == 0 => checker.check_run(&client, &ids, self.remote.json),
            Some(_) => {
                print::note("the run is not checked, since it failed or its capture is not whole on the server");
                status
            }
            None => status,
        }))
    }

    fn report(&self, client: &Client, captures: &[Capture], report: &Report) -> Status {
        let statuses: Vec<_> = captures.iter().map(|capture| self.report_capture(client, capture, report)).collect();
        self.delivery.explain(report);
        if statuses.iter().all(|status| *status == Status::Empty) {
            return Status::Empty;
        }
        if statuses.contains(&Status::Empty) {
            return Status::Partial;
        }
        [Status::Partial, Status::Spooled].into_iter().find(|worst| statuses.contains(worst)).unwrap_or(Status::Stored)
    }

    fn report_capture(&self, client: &Client, capture: &Capture, report: &Report) -> Status {
        let id = capture.id.to_string();
        let answer = report.sessions.iter().find(|session| session["id"] == id.as_str());
        if self.remote.json {
            let state = if report.held_up_by.is_some() { "spooled" } else { "deleted" };
            // The exit status matters more than a standard output that has failed.
            print::line(answer.unwrap_or(&json!({"id": id, "state": state}))).ok();
        }
        if let Some(Ok((status, page))) = answer.map(|answer| summarise(client, answer)) {
            print::note(page);
            return status;
        }
        for diagnostic in &capture.finish.diagnostics {
            print::note(print::plain(&diagnostic.message));
        }
        match capture.expected {
            _ if report.held_up_by.is_none() => Status::Empty,
            Status::Spooled if report.has_loss => Status::Partial,
            expected => expected,
        }
    }
}
