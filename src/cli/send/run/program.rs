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
use super::output::Output;
use super::output_relay::Pumps;
use super::supervisor::{FORWARDED, Supervisor};
use super::system::processes;
use crate::cli::admin::open_files;
use crate::cli::{print, signals};

pub struct Program {
    pub supervisor: Arc<Supervisor>,
    pub interrupts: Interrupts,
    name: String,
    pumps: Pumps,
}

pub struct Ended {
    pub status: ExitStatus,
    /// Why the status is not the program's own.
    pub trouble: Option<Diagnostic>,
}

impl Program {
    pub fn start(
        command: &[OsString],
        variables: &[(&str, String)],
        records_output: bool,
        runtime: &Runtime,
    ) -> io::Result<Self> {
        let (pumps, [output, error]) = Pumps::start(records_output, runtime)?;
        let supervisor = Supervisor::start(command, variables, [io::stdin().as_fd(), output.as_fd(), error.as_fd()])?;
        let supervisor = Arc::new(supervisor);
        let interrupts = Interrupts::default();
        // Each capture takes a few files. This comes after the start, so that the program keeps its own limit.
        open_files::raise_limit();

        // Catching a signal before the start would undo, for the program, that `nohup` or a shell had it ignored.
        let receiver = interrupts.clone();
        let forwarder = supervisor.clone();
        let caught = signals::catch(runtime, FORWARDED, move |signal| {
            if receiver.receive(signal) {
                forwarder.signal(signal, is_from_keyboard(signal));
            }
        });
        if let Err(error) = caught {
            print::note(format!("signals are not passed on: {error}"));
        }
        Ok(Self { supervisor, interrupts, name: command[0].to_string_lossy().into_owned(), pumps })
    }

    pub fn wait(&self) -> Ended {
        let outcome = self.supervisor.wait();
        self.interrupts.note_program_ended();
        match outcome {
            Ok(Ok(status)) => Ended { status, trouble: None },
            Ok(Err(error)) => {
                // These are the statuses that a shell gives.
                let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                let trouble =
                    Diagnostic::error(DiagnosticCode::ProgramNotStarted, format!("cannot run {}: {error}", self.name));
                Ended { status: ExitStatus::from_raw(code << 8), trouble: Some(trouble) }
            }
            Err(_) => {
                let message = "the process that supervises the program was killed, so the program's end was not seen";
                let trouble = Diagnostic::loss(DiagnosticCode::SupervisorKilled, message);
                Ended { status: ExitStatus::from_raw(Signal::KILL.as_raw()), trouble: Some(trouble) }
            }
        }
    }

    /// Gives what the program left in the background time to write its files and to be captured, and names the rest.
    pub fn linger(&self, time: Duration, is_capturing: impl Fn() -> bool) -> Option<Diagnostic> {
        let started = Instant::now();
        while self.supervisor.has_descendants() || is_capturing() {
            if started.elapsed() >= time || self.interrupts.has_waited_enough(started.elapsed()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let left =
            if self.supervisor.has_descendants() { processes::descendants(self.supervisor.pid()) } else { Vec::new() };
        let first = left.first()?;
        let others = if left.len() > 1 { format!(" and {} more", left.len() - 1) } else { String::new() };
        let message = format!(
            "the run ended while {} (process {first}){others} ran on, and nothing later is captured; --linger waits longer",
            processes::name(*first)
        );
        Some(Diagnostic::warning(DiagnosticCode::ProcessesLeftRunning, message))
    }

    /// Leaves the remaining processes to the supervisor.
    pub fn finish(self) -> Output {
        self.supervisor.hand_over();
        let started = Instant::now();
        self.pumps.finish(|| self.interrupts.has_waited_enough(started.elapsed()))
    }
}

impl Ended {
    /// The status that a shell would show, unless it is 0.
    pub fn failure(&self) -> Option<u8> {
        self.status
            .code()
            .or(self.status.signal().map(|signal| 128 + signal))
            .filter(|code| *code != 0)
            .map(|code| code as u8)
    }
}
