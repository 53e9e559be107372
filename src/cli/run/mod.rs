//! `tracedock run`.

mod causes;
mod collect;
mod context;
mod output;
mod outputs;
mod processes;
mod program;
mod tracy;
mod words;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Context;
use clap::builder::FalseyValueParser;
use clap::{Args, ValueHint};
use jiff::Timestamp;
use serde_json::json;

use self::collect::{Collected, Collector};
pub use self::output::KEPT_OUTPUT_BYTES;
use self::program::{Ended, Program};
use self::tracy::Listener;
use super::remote::Remote;
use super::sending::{Delivery, Naming, SpoolSize, Status, summarise};
use super::{print, signals};
use crate::client::{Client, Finish, NewSession, Report, Upload};
use crate::model::{Diagnostic, Metadata, SessionId};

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

    #[command(flatten)]
    delivery: Delivery,

    #[command(flatten)]
    spool_size: SpoolSize,

    #[command(flatten)]
    remote: Remote,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// A session of this run, before the server has had its say.
struct Capture {
    id: SessionId,
    finish: Finish,
    /// [`Status::Spooled`] unless it is known to be empty or partial.
    expected: Status,
}

impl Run {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (client, session) = (self.remote.connect()?, self.naming.session(context::labels())?);
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (runtime, outbox) = (signals::runtime()?, self.delivery.open_outbox(&client, &self.spool_size));
        let collector = Collector::new(&self.collect, &words);
        let listener =
            Listener::new(client.clone(), outbox.clone(), session.clone()).context("cannot find a free port")?;

        let started_at = Timestamp::now();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(listener.environment());
        let ended = match Program::start(command, !self.no_output, &runtime) {
            Ok(program) => {
                listener.start(program.pid());
                program.wait()?
            }
            Err(error) => Ended::never_started(&words[0], &error),
        };
        let (mut captures, mut notes) = listener.finish();
        let Collected { files, diagnostics, absence } = collector.collect();

        notes.extend(ended.trouble.clone());
        if captures.is_empty() || !files.is_empty() {
            let name = Path::new(&words[0]).file_name().map(|name| name.to_string_lossy().into_owned());
            let id = outbox.create(NewSession { name: session.name.or(name), ..session }, None, started_at);
            let mut finish = Finish { diagnostics: ended.output.causes(), ..Finish::default() };
            finish.metadata.insert("host".to_owned(), context::host().into());
            finish.diagnostics.extend(diagnostics);
            let expected = if files.is_empty() { Status::Empty } else { Status::Spooled };
            if files.is_empty() {
                finish.diagnostics.extend(causes::of_empty_run(&ended, &absence, collector.remedy()));
            } else {
                outbox.files(id, Upload::new(files, None));
            }
            captures.push(Capture { id, finish, expected });
        } else {
            notes.extend(diagnostics);
            if !self.collect.is_empty() {
                notes.push(Diagnostic::warning("nothing_collected", format!("the run wrote {absence}")));
            }
        }

        let facts = Metadata::from_iter(
            ended.output.metadata().into_iter().chain([("command".to_owned(), context::quote(&words).into())]),
        );
        for capture in &mut captures {
            let finish = &mut capture.finish;
            (finish.exit_status, finish.exit_signal) = (ended.status.code(), ended.status.signal());
            finish.metadata.extend(facts.clone());
            finish.diagnostics.extend(notes.iter().cloned());
            if capture.expected == Status::Spooled && finish.diagnostics.iter().any(|note| note.data_lost) {
                capture.expected = Status::Partial;
            }
            outbox.finish(capture.id, finish.clone());
        }
        let report = outbox.close(self.delivery.wait, || ended.is_interrupted());
        if self.remote.json && (self.no_output || !ended.output.is_empty()) {
            // The program may have left its last line open. The exit status matters more than a failure here.
            print::line("").ok();
        }
        let status = self.report(&client, &captures, &report);
        Ok(ExitCode::from(ended.failure().unwrap_or(status as u8)))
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
