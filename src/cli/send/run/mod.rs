//! `tracedock run`: starts a program, captures its Tracy events and its profilers' files, and reports the result.

mod clock;
mod collect;
mod command_line;
mod context;
mod groups;
mod interrupts;
mod output;
mod program;
mod sessions;
mod supervisor;
mod system;
mod tracy;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use clap::builder::FalseyValueParser;
use clap::{Args, ValueHint};
use collect::{Collector, Observed, Watcher};
use groups::Group;
use jiff::Timestamp;
use program::Program;
use rustix::process::Signal;
use serde_json::json;
use sessions::{Capture, Sessions};
pub use supervisor::supervise;
pub use system::OpenSocket;
use tracedock_client::delivery::{Outbox, Report};
use tracedock_client::{Client, State};
use tracedock_model::{DiagnosticCode, Metadata};
use tracy::{Search, Settings, existing_sockets};

use super::convert::Converter;
use super::flags::{CaptureFlags, Naming};
use super::summary::{Status, summarise, summarise_cut_parts};
use super::{run_id, secrets};
use crate::cli::read::check::{CANNOT_TELL, Checker, GateFlags};
use crate::cli::recording_flags::RecordingFlags;
use crate::cli::remote::PROJECT_VARIABLE;
use crate::cli::{print, signals};
use crate::session::keeping::check_options;

/// This is about how long an on-demand program runs unrecorded, and how long a short one waits at exit.
const SEARCH_PAUSE: Duration = Duration::from_millis(5);

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    naming: Naming,

    /// Upload the files that match and that this run wrote; it may repeat [default: the profiles that it wrote]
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
    recording: RecordingFlags,

    #[command(flatten)]
    flags: CaptureFlags,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    // This comes last, since its heading in the help covers all that follows.
    #[command(flatten)]
    gate: GateFlags,
}

impl Run {
    pub fn run(self, has_gate_flags: bool) -> anyhow::Result<ExitCode> {
        // Files are stamped by a clock that lags a little, so this is read well before the program can write one.
        let began = SystemTime::now();
        let recording = self.recording.options();
        // Each flag has been checked alone, but there is a limit on all the conditions together.
        check_options(&recording).context("--keep-if")?;
        // The gate's flags are checked first, since hearing of a bad budget after a long run is too late.
        let new_checker = || {
            ensure!(
                recording.rotation().is_none(),
                "a check judges whole runs, so it cannot go with --rotate, --keep or --keep-if"
            );
            Checker::new(&self.gate)
        };
        let checker = match has_gate_flags.then(new_checker).transpose() {
            Ok(checker) => checker,
            Err(error) => {
                print::note(print::plain(&format!("{error:#}")));
                return Ok(ExitCode::from(CANNOT_TELL));
            }
        };
        let runtime = signals::runtime()?;
        // Our parent may have left this signal ignored, and the kernel would then discard our children's exit statuses.
        signals::catch(&runtime, &[Signal::CHILD], drop)?;
        let delivery = self.flags.connect()?;
        let remote = &self.flags.delivery.remote;
        let arguments: Vec<_> = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let secrets = Arc::new(secrets::known(remote.token()?.as_deref(), &command_line::flatten(&arguments)));
        let own_labels = [context::labels(), vec![run_id::label()]].concat();
        let mut template = self.naming.session(own_labels.clone())?;
        // The labels that we found are not masked, since a commit's hash looks random and a variable may hold it too.
        let is_from_user = |value: &&mut String| own_labels.iter().all(|(_, own)| own != *value);
        for text in template.name.iter_mut().chain(template.labels.values_mut().filter(is_from_user)) {
            *text = secrets.mask_label(text);
        }
        let command = command_line::quote(&secrets.mask_arguments(&arguments));
        let metadata = Metadata::from([("command".to_owned(), command.into())]);
        let outbox = Outbox::open(&delivery);
        let sessions = Sessions { client: delivery.client.clone(), outbox, template, secrets, recording, metadata };
        let collector = Collector::new(&self.collect, &arguments);
        let settings = Settings::new(self.tracy_port).context("cannot find a free port")?;

        let old_sockets = existing_sockets();
        let started_at = Timestamp::now();
        let run_clock = clock::start();
        let run_id = run_id::among(&sessions.template.labels);
        let mut environment = [&settings.environment()[..], &[(run_id::VARIABLE, run_id.clone())]].concat();
        // The runs that the program starts send to the same project.
        environment.extend(remote.project.as_ref().map(|choice| (PROJECT_VARIABLE, choice.name().to_owned())));
        let program = Program::start(&self.command, &environment, !self.no_output, &runtime)
            .context("cannot start the process that supervises the program")?;
        let root = program.supervisor.pid;
        let watcher = Watcher::start(root, Observed::before(&arguments, began));
        let search = Search { root, fixed_port: settings.fixed_port, old_sockets, pause: SEARCH_PAUSE };
        let (finder, captured) = sessions.capture_tracy(program.supervisor.clone(), search);
        let ended = program.wait();
        let left_running = program.linger(self.linger, || finder.is_serving());
        let run_clock = run_clock.and_then(clock::end);
        let observed = watcher.finish(program.supervisor.written());
        let findings = finder.finish();
        let mut captures: Vec<_> = captured.try_iter().collect();
        let interrupts = program.interrupts.clone();
        let output = program.finish();

        // Every session of the run gets these diagnostics.
        let mut shared: Vec<_> = findings.diagnostics.iter().cloned().chain(ended.error.clone()).collect();
        shared.extend(left_running);
        let mut collected = collector.collect(&observed, &delivery.spool_root, &sessions.secrets);
        let is_interrupted = || interrupts.should_stop_sending(Duration::ZERO);
        let mut converter = Converter::new(observed.programs(), &sessions.secrets, &is_interrupted);
        let mut groups = groups::convert(&mut collected, &mut converter);
        // A run that captured nothing at all has a diagnostic of its own, so missing files are not listed too.
        if !captures.is_empty() || !groups.is_empty() {
            collected.diagnostics.append(&mut collected.missing);
        }
        if let Some(first) = groups.first_mut() {
            first.diagnostics.splice(..0, output.known_errors().into_iter().chain(collected.diagnostics));
        } else if captures.is_empty() {
            let mut diagnostics = [output.known_errors(), collected.diagnostics, collected.passed_over].concat();
            if findings.diagnostics.is_empty() {
                diagnostics.extend(ended.explain_empty_run(&collected.absence, collector.remedy()));
            }
            groups.push(Group { diagnostics, ..Group::default() });
        } else {
            shared.extend(collected.diagnostics);
            if !self.collect.is_empty() {
                let message = format!("the run wrote {}", collected.absence);
                shared.push(DiagnosticCode::NothingCollected.warning(message));
            }
        }
        let has_files = !groups.is_empty();
        captures
            .extend(groups.into_iter().map(|group| sessions.add_files(&arguments[0], started_at, run_clock, group)));

        let metadata = output.metadata(&sessions.secrets);
        for capture in &mut captures {
            sessions.finish(capture, ended.status, &metadata, &shared);
        }
        let report = sessions.outbox.close(delivery.max_wait, |idle| interrupts.should_stop_sending(idle));
        if report.held_up_by.is_some() && captures.iter().any(|capture| capture.needs_files) {
            converter.keep_results();
        }
        interrupts.note_sending_ended();
        if remote.json && (self.no_output || !output.is_empty()) {
            // The program may have left its last line open. The exit status matters more than a failure here.
            print::line("").ok();
        }
        let stored = self.report(&delivery.client, &captures, &report);
        if captures.len() > 1 || !report.cut_parts.is_empty() {
            run_id::note_selector(&run_id, has_files);
        }
        let status = if findings.diagnostics.is_empty() { stored } else { Status::Partial };
        let is_our_kill = |failure: &u8| findings.has_killed && i32::from(*failure) == 128 + Signal::KILL.as_raw();
        let status = ended.failure().filter(|failure| !is_our_kill(failure)).unwrap_or(status as u8);
        let judged = captures.iter().filter(|capture| !is_blank(capture, &report));
        let ids: Vec<_> = judged.map(|capture| capture.id.to_string()).collect();
        Ok(ExitCode::from(match checker {
            Some(checker) if status == 0 => checker.check_run(&delivery.client, &ids, remote.json),
            Some(_) => {
                print::note("the run is not checked, since it failed or its capture is not whole on the server");
                status
            }
            None => status,
        }))
    }

    fn report(&self, client: &Client, captures: &[Capture], report: &Report) -> Status {
        let mut statuses = Vec::new();
        for capture in captures {
            let status = self.report_capture(client, capture, report);
            statuses.extend((!is_blank(capture, report)).then_some(status));
        }
        statuses.extend(report.cut_parts.iter().map(|(recording_id, parts)| summarise_cut_parts(recording_id, *parts)));
        self.flags.delivery.explain(report);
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
        let stored = report.sessions.iter().find(|stored| stored.session.id == id);
        if self.flags.delivery.remote.json {
            let state = if report.held_up_by.is_some() { "spooled" } else { "deleted" };
            // The exit status matters more than a standard output that has failed.
            print::line(stored.map_or(&json!({"id": id, "state": state}), |stored| &stored.json)).ok();
        }
        if let Some(Ok(status)) = stored.map(|stored| summarise(&stored.session)) {
            print::note(client.page_url(&id));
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

/// Whether the capture is a discovered profile that is whole and has no events, as the heap profile of a short script may be.
/// That fails a run only if it has no other capture.
fn is_blank(capture: &Capture, report: &Report) -> bool {
    let id = capture.id.to_string();
    let Some(stored) = report.sessions.iter().find(|stored| stored.session.id == id) else { return false };
    let has_loss = stored.json["diagnostics"].as_array().into_iter().flatten().any(|found| found["data_lost"] == true);
    capture.is_discovered && stored.session.state == State::Empty && !has_loss
}
