//! What the supervisor's process does.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::spawn;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, setsid, wait};

use super::{FORWARDED, Order, Outcome, Start};
use crate::cli::run::channel::Channel;
use crate::cli::run::system::{self, processes};
use crate::cli::run::tracy::{Finder, Search, existing_sockets};
use crate::cli::signals;
use crate::tracy::{Protocol, hold_until_exit};

/// Nothing is captured any more, so there is no hurry.
const SEARCH_PAUSE: Duration = Duration::from_millis(100);

struct Supervision {
    channel: Channel,
    state: Mutex<State>,
}

struct State {
    /// `None` once it has ended.
    command: Option<Pid>,
    has_run_ended: bool,
}

/// The hidden command `tracedock supervise`.
pub fn supervise() -> anyhow::Result<ExitCode> {
    let inherited = processes::open_files();
    let channel = Channel::to_parent()?;
    let (Start { command }, streams) = channel.receive().context("only `tracedock run` starts this command")?;
    let [input, output, error]: [OwnedFd; 3] = streams.try_into().map_err(|_| anyhow!("a stream is missing"))?;
    processes::call_self_supervisor();
    // Where orphans cannot be adopted they cannot be found either, and the run uses a fixed port.
    system::adopt_orphans().ok();
    let old_sockets = existing_sockets();
    let runtime = signals::runtime()?;

    let started = Command::new(&command[0]).args(&command[1..]).stdin(input).stdout(output).stderr(error).spawn();
    let command = match started {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
            channel.send(&Outcome::NotStarted { errno }, &[])?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    detach(&inherited);

    let state = Mutex::new(State { command: Some(command), has_run_ended: false });
    let supervision = Arc::new(Supervision { channel, state });
    let signalled = supervision.clone();
    // Catching a signal before the start would undo, for the command, that `nohup` or a shell had it ignored.
    signals::catch(&runtime, FORWARDED, move |signal| signalled.handle_signal(signal))?;
    let ordered = supervision.clone();
    spawn(move || ordered.follow_orders(old_sockets));
    supervision.reap()?;
    Ok(ExitCode::SUCCESS)
}

/// Gives up all that could keep someone else waiting, or bring us the signals that are meant for the run.
fn detach(inherited: &[u32]) {
    // None of this is needed to supervise, so a failure is no reason to stop.
    setsid().ok();
    std::env::set_current_dir("/").ok();
    for &file in inherited.iter().filter(|file| **file > 2) {
        nix::unistd::close(file as i32).ok();
    }
}

impl Supervision {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns when no descendant is left.
    fn reap(&self) -> io::Result<()> {
        loop {
            let (pid, status) = match retry_on_intr(|| wait(WaitOptions::empty())) {
                Err(Errno::CHILD) | Ok(None) => return Ok(()),
                Ok(Some(ended)) => ended,
                Err(error) => return Err(error.into()),
            };
            if self.state().command.take_if(|command| *command == pid).is_some() {
                // A run that was killed cannot be told.
                self.channel.send(&Outcome::Exited { wait_status: status.as_raw() }, &[]).ok();
            }
        }
    }

    fn handle_signal(&self, signal: Signal) {
        let state = self.state();
        if state.command.is_none() && state.has_run_ended && matches!(signal, Signal::TERM | Signal::INT) {
            std::process::exit(0);
        }
        state.signal_command(signal);
    }

    fn follow_orders(&self, old_sockets: HashSet<u32>) {
        while let Ok((order, files)) = self.channel.receive() {
            match order {
                Order::Signal(number) => {
                    FORWARDED
                        .iter()
                        .filter(|signal| signal.as_raw() == number)
                        .for_each(|signal| self.state().signal_command(*signal));
                }
                Order::KeepConnected { protocol } => drop(spawn(move || take_over(protocol, files))),
            }
        }
        self.state().has_run_ended = true;
        let search = Search { root: std::process::id(), fixed_port: None, old_sockets, pause: SEARCH_PAUSE };
        // Any other client is released by the end of its one connection.
        Finder::start(search, |mut connection, _| {
            if connection.welcome.on_demand {
                // An error means that the connection has ended.
                connection.share().and_then(|socket| hold_until_exit(socket, connection.welcome.protocol)).ok();
            }
        });
    }
}

impl State {
    fn signal_command(&self, signal: Signal) {
        if let Some(command) = self.command {
            // A command that has become another user's cannot be signalled.
            kill_process(command, signal).ok();
        }
    }
}

fn take_over(protocol: u32, files: Vec<OwnedFd>) -> io::Result<()> {
    let (Some(protocol), Ok([socket, lease])) = (Protocol::from_number(protocol), <[OwnedFd; 2]>::try_from(files))
    else {
        return Err(ErrorKind::InvalidData.into());
    };
    io::copy(&mut File::from(lease), &mut io::sink())?;
    hold_until_exit(socket.into(), protocol)
}
