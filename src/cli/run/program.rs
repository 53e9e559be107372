//! The profiled program, with its input, output and signals passed through.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpgrp, kill_process, waitid};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::{Handle, Runtime};
use tokio_util::sync::CancellationToken;

use super::output::Output;
use crate::cli::{print, signals};
use crate::model::Diagnostic;

const FORWARDED: &[Signal] = &[Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];
/// How long what the program left in the background has to write its files, or to be found by Tracy's port.
const LINGER: Duration = Duration::from_secs(1);

pub struct Program {
    child: Child,
    /// `None` once the number could be another process's.
    signal_target: Arc<Mutex<Option<Pid>>>,
    late_signals: Arc<AtomicU32>,
    exited: CancellationToken,
    pumps: Vec<JoinHandle<Option<Child>>>,
    output: Arc<Mutex<Output>>,
}

pub struct Ended {
    pub status: ExitStatus,
    pub output: Output,
    pub trouble: Option<Diagnostic>,
    /// How often we were asked to stop after the program had ended.
    late_signals: Arc<AtomicU32>,
}

impl Program {
    pub fn start(mut command: Command, records_output: bool, runtime: &Runtime) -> io::Result<Self> {
        let pipes = if records_output { redirect(&mut command)? } else { Vec::new() };
        let child = command.spawn()?;
        // It holds the pipes' other ends.
        drop(command);

        // Catching a signal before the start would undo, for the program, that `nohup` or a shell had it ignored.
        let signal_target = Arc::new(Mutex::new(Some(Pid::from_child(&child))));
        let late_signals = Arc::<AtomicU32>::default();
        let (target, late) = (signal_target.clone(), late_signals.clone());
        let caught = signals::catch(runtime, FORWARDED, move |signal| {
            match *target.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(_) if is_from_keyboard(signal) => {}
                // A program that has become another user's cannot be signalled.
                Some(pid) => drop(kill_process(pid, signal)),
                None if signal != Signal::INT && signal != Signal::TERM => {}
                None => {
                    if late.fetch_add(1, SeqCst) == 0 {
                        print::note("sending the capture; interrupt again to leave it in the spool");
                    }
                }
            }
        });
        if let Err(error) = caught {
            print::note(format!("signals are not passed on: {error}"));
        }

        let (exited, output) = (CancellationToken::new(), Arc::<Mutex<Output>>::default());
        let pumps = pipes.into_iter().map(|(source, target)| {
            let (mut pump, runtime, exited) =
                (Pump { target, output: output.clone() }, runtime.handle().clone(), exited.clone());
            // An error closes the pipe, and the program finds its output closed as it would have without us.
            std::thread::spawn(move || pump.run(source, &runtime, &exited).ok().flatten())
        });
        Ok(Self { pumps: pumps.collect(), child, signal_target, late_signals, exited, output })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn wait(mut self) -> io::Result<Ended> {
        let pid = Pid::from_child(&self.child);
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT))?;
        *self.signal_target.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let status = self.child.wait()?;

        self.exited.cancel();
        let mut heirs: Vec<_> = self.pumps.into_iter().filter_map(|pump| pump.join().ok().flatten()).collect();
        let exited_at = Instant::now();
        while heirs.iter_mut().any(|heir| matches!(heir.try_wait(), Ok(None))) && exited_at.elapsed() < LINGER {
            std::thread::sleep(Duration::from_millis(5));
        }
        let output = std::mem::take(&mut *self.output.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(Ended { status, output, trouble: None, late_signals: self.late_signals })
    }
}

impl Ended {
    /// With the status that a shell gives.
    pub fn never_started(program: &str, error: &io::Error) -> Self {
        let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        let trouble = Some(Diagnostic::error("program_not_started", format!("cannot run {program}: {error}")));
        Self {
            status: ExitStatus::from_raw(code << 8),
            output: Output::default(),
            trouble,
            late_signals: Arc::default(),
        }
    }

    /// The status that a shell would show, unless it is 0.
    pub fn failure(&self) -> Option<u8> {
        self.status
            .code()
            .or(self.status.signal().map(|signal| 128 + signal))
            .filter(|code| *code != 0)
            .map(|code| code as u8)
    }

    /// The first signal does not count. It may be the very Ctrl-C that ended the program, since that reaches us both.
    pub fn is_interrupted(&self) -> bool {
        self.late_signals.load(SeqCst) > 1
    }
}

/// A terminal sends these to its whole foreground group, so the program has had its own. Many treat a second as "die now".
fn is_from_keyboard(signal: Signal) -> bool {
    let is_foreground = |terminal: File| rustix::termios::tcgetpgrp(terminal).is_ok_and(|group| group == getpgrp());
    (signal == Signal::INT || signal == Signal::QUIT) && File::open("/dev/tty").is_ok_and(is_foreground)
}

/// Gives the program pipes, and pairs each with where it leads. Streams that go to one place share a pipe, which
/// keeps their order.
fn redirect(command: &mut Command) -> io::Result<Vec<(PipeReader, File)>> {
    let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let err = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
    let (out_reader, out_writer) = io::pipe()?;
    if identity(&out)? == identity(&err)? {
        command.stdout(out_writer.try_clone()?).stderr(out_writer);
        return Ok(vec![(out_reader, out)]);
    }
    let (err_reader, err_writer) = io::pipe()?;
    command.stdout(out_writer).stderr(err_writer);
    Ok(vec![(out_reader, out), (err_reader, err)])
}

struct Pump {
    target: File,
    output: Arc<Mutex<Output>>,
}

impl Pump {
    /// Copies all that the program wrote before it exited.
    ///
    /// A process that it left in the background may hold the pipe for ever, and closing it would kill that process at
    /// its next write. So a `cat` inherits the pipe, and is returned.
    fn run(&mut self, source: PipeReader, runtime: &Handle, exited: &CancellationToken) -> io::Result<Option<Child>> {
        let _context = runtime.enter();
        let (mut source, mut buffer) = (Receiver::from_owned_fd(source.into())?, vec![0; 64 << 10]);
        while !exited.is_cancelled() {
            match runtime.block_on(exited.run_until_cancelled(source.read(&mut buffer))).transpose()? {
                Some(0) => return Ok(None),
                Some(count) => self.write_all(&buffer[..count])?,
                None => {}
            }
        }
        let mut source = File::from(source.into_nonblocking_fd()?);
        io::copy(&mut (&source).take(rustix::io::ioctl_fionread(&source)?), self)?;
        match source.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Ok(count) => self.write_all(&buffer[..count])?,
            Err(_) => {}
        }
        rustix::io::ioctl_fionbio(&source, false)?;
        let mut cat = Command::new("cat");
        cat.stdin(OwnedFd::from(source)).stdout(self.target.try_clone()?).stderr(Stdio::null()).spawn().map(Some)
    }
}

impl Write for Pump {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = loop {
            match self.target.write(bytes) {
                Ok(count) => break count,
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                // A full disk or a lost terminal would not have killed the program either.
                Err(_) => break bytes.len(),
            }
        };
        self.output.lock().unwrap_or_else(PoisonError::into_inner).record(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
