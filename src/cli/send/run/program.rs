//! The profiled program, with its input, output and signals passed through.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::runtime::Runtime;
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::interrupts::{Interrupts, is_from_keyboard};
use super::output::{Excerpt, OutputForwarder, perf_record};
use super::supervisor::{FORWARDED_SIGNALS, Supervisor};
use super::system::processes;
use crate::cli::admin::open_files;
use crate::cli::{print, signals};

pub struct Program {
    pub supervisor: Arc<Supervisor>,
    pub interrupts: Interrupts,
    name: String,
    output: OutputForwarder,
}

pub struct Ended {
    pub status: ExitStatus,
    /// Set if the program did not start or its end was not seen. The status is then made up.
    pub error: Option<Diagnostic>,
}

impl Program {
    pub fn start(
        command: &[OsString],
        variables: &[(&str, String)],
        records_output: bool,
        runtime: &Runtime,
    ) -> io::Result<Self> {
        let command = &if records_output { perf_record::name_output(command) } else { command.to_vec() };
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (output, [stdout, stderr]) =
            OutputForwarder::start(records_output, perf_record::stdout_for(&words), runtime)?;
        let supervisor = Supervisor::start(command, variables, [io::stdin().as_fd(), stdout.as_fd(), stderr.as_fd()])?;
        let supervisor = Arc::new(supervisor);
        let interrupts = Interrupts::default();
        // Each capture holds a few files open. The limit is raised after the start, so that the program keeps its own.
        open_files::raise_limit();

        // Signals are caught after the start, so that the program inherits those that `nohup` or a shell ignored.
        let receiver = interrupts.clone();
        let forwarder = supervisor.clone();
        let caught = signals::catch(runtime, FORWARDED_SIGNALS, move |signal| {
            if receiver.receive(signal) {
                forwarder.signal(signal, is_from_keyboard(signal));
            }
        });
        if let Err(error) = caught {
            print::note(format!("signals are not passed on: {error}"));
        }
        Ok(Self { supervisor, interrupts, name: command[0].to_string_lossy().into_owned(), output })
    }

    pub fn wait(&self) -> Ended {
        let outcome = self.supervisor.wait();
        self.interrupts.note_program_ended();
        match outcome {
            Ok(Ok(status)) => Ended { status, error: None },
            Ok(Err(error)) => {
                // These are the statuses that a shell gives.
                let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                let message = format!("cannot run {}: {error}", self.name);
                let error = Some(DiagnosticCode::ProgramNotStarted.error(message));
                Ended { status: ExitStatus::from_raw(code << 8), error }
            }
            Err(_) => {
                let message = "the process that supervises the program was killed, so the program's end was not seen";
                let error = Some(DiagnosticCode::SupervisorKilled.loss(message));
                Ended { status: ExitStatus::from_raw(Signal::KILL.as_raw()), error }
            }
        }
    }

    /// Gives background processes `time` to write their files and be captured. Returns a warning of those that run on.
    pub fn linger(&self, time: Duration, is_capturing: impl Fn() -> bool) -> Option<Diagnostic> {
        let started = Instant::now();
        while self.supervisor.has_descendants() || is_capturing() {
            if started.elapsed() >= time || self.interrupts.should_stop_waiting(started.elapsed()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let left =
            if self.supervisor.has_descendants() { processes::descendants(self.supervisor.pid) } else { Vec::new() };
        let first = left.first()?;
        let others = if left.len() > 1 { format!(" and {} more", left.len() - 1) } else { String::new() };
        let message = format!(
            "the run ended while {} (process {first}){others} ran on, and nothing later is captured; --linger waits longer",
            processes::name(*first)
        );
        Some(DiagnosticCode::ProcessesLeftRunning.warning(message))
    }

    /// Leaves the remaining processes to the supervisor.
    pub fn finish(self) -> Excerpt {
        self.supervisor.hand_over();
        let started = Instant::now();
        self.output.finish(|| self.interrupts.should_stop_waiting(started.elapsed()))
    }
}

impl Ended {
    /// The status that a shell would show, unless it is 0.
    pub fn failure(&self) -> Option<u8> {
        let code = self.status.code().or(self.status.signal().map(|signal| 128 + signal))?;
        (code != 0).then_some(code as u8)
    }

    /// Says why nothing was captured, unless [`Self::error`] does. `files` completes the phrase "the run wrote".
    pub fn explain_empty_run(&self, files: &str, remedy: &str) -> Option<Diagnostic> {
        let ending = match self.status.code() {
            _ if self.error.is_some() => return None,
            Some(127) => "exited with status 127, which means that a command or a shared library is missing".to_owned(),
            Some(126) => "exited with status 126, which means that a file is not executable".to_owned(),
            Some(code) => format!("exited with status {code}"),
            None => format!("was killed by signal {}", self.status.signal().unwrap_or_default()),
        };
        let message = format!(
            "nothing was captured: no Tracy client was reached and the run wrote {files}; the program {ending}; {remedy}"
        );
        Some(DiagnosticCode::NothingCaptured.error(message))
    }
}
