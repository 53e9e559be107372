//! What the supervisor's process does.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::Arc;
use std::thread::spawn;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nix::unistd::{getpgid, getpgrp};
use parking_lot::Mutex;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, setsid, wait};
use tracedock_tracy::{Protocol, hold_until_exit};

use super::messages::{FORWARDED_SIGNALS, Order, Outcome};
use crate::cli::send::run::system::channel::Channel;
use crate::cli::send::run::system::{self, processes};
use crate::cli::send::run::tracy::{Finder, Search, THREAD_NAME, existing_sockets};
use crate::cli::signals;

/// The supervisor only releases programs, so it can search less often than the run does.
const SEARCH_PAUSE: Duration = Duration::from_millis(100);

struct Supervision {
    channel: Channel,
    /// The process group of the run, in which the command starts.
    run_group: nix::unistd::Pid,
    state: Mutex<State>,
}

struct State {
    /// The command's process, until it has ended.
    command: Option<Pid>,
    has_run_ended: bool,
}

/// The hidden command `tracedock supervise`.
pub fn supervise() -> anyhow::Result<()> {
    let inherited = processes::open_files();
    let channel = Channel::to_parent()?;
    let (command, streams) = channel.receive::<Vec<OsString>>().context("only `tracedock run` starts this command")?;
    let [input, output, error]: [OwnedFd; 3] = streams.try_into().map_err(|_| anyhow!("a stream is missing"))?;
    processes::mark_as_supervisor();
    // Where orphans cannot be adopted they cannot be found either, and the run uses a fixed port.
    system::adopt_orphans().ok();
    let old_sockets = existing_sockets();
    let state = Mutex::new(State { command: None, has_run_ended: false });
    let supervision = Arc::new(Supervision { channel, run_group: getpgrp(), state });

    // A signal that comes before the command has started waits for this lock.
    let mut state = supervision.state.lock();
    let runtime = signals::runtime()?;
    let signalled = supervision.clone();
    let handle = move |signal| signalled.handle_signal(signal);
    // A signal that `nohup` or a shell ignored is caught only after the start, so that the command ignores it too.
    let (ignored, fatal): (Vec<_>, Vec<_>) =
        FORWARDED_SIGNALS.iter().partition(|signal| processes::may_ignore(**signal));
    signals::catch(&runtime, &fatal, handle.clone())?;
    match Command::new(&command[0]).args(&command[1..]).stdin(input).stdout(output).stderr(error).spawn() {
        Ok(child) => state.command = Some(Pid::from_child(&child)),
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
            return Ok(supervision.channel.send(&Outcome::NotStarted { errno }, &[])?);
        }
    };
    detach(&inherited);
    drop(state);
    signals::catch(&runtime, &ignored, handle)?;

    let ordered = supervision.clone();
    spawn(move || ordered.follow_orders(old_sockets));
    Ok(supervision.reap()?)
}

/// Closes inherited files, on which someone may wait, and leaves the run's session, whose signals are not for us.
fn detach(inherited: &[u32]) {
    // None of this is needed to supervise, so a failure is no reason to stop.
    setsid().ok();
    std::env::set_current_dir("/").ok();
    for &file in inherited.iter().filter(|file| **file > 2) {
        nix::unistd::close(file as i32).ok();
    }
}

impl Supervision {
    /// Returns when no descendant is left.
    fn reap(&self) -> io::Result<()> {
        loop {
            let (pid, status) = match retry_on_intr(|| wait(WaitOptions::empty())) {
                Err(Errno::CHILD) | Ok(None) => return Ok(()),
                Ok(Some(ended)) => ended,
                Err(error) => return Err(error.into()),
            };
            if self.state.lock().command.take_if(|command| *command == pid).is_some() {
                // A run that was killed cannot be told.
                self.channel.send(&Outcome::Exited { wait_status: status.as_raw() }, &[]).ok();
            }
        }
    }

    fn handle_signal(&self, signal: Signal) {
        let state = self.state.lock();
        if state.command.is_none() && state.has_run_ended && matches!(signal, Signal::TERM | Signal::INT) {
            std::process::exit(0);
        }
        state.signal_command(signal);
    }

    /// A terminal signals its whole foreground group, so a command that is still in the run's group has had its own.
    /// It is not sent a second, which many programs take as an order to exit at once.
    fn forward(&self, number: i32, is_from_keyboard: bool) {
        let state = self.state.lock();
        let group_of = |command: Pid| getpgid(Some(nix::unistd::Pid::from_raw(command.as_raw_pid()))).ok();
        let has_had_it = is_from_keyboard && state.command.and_then(group_of) == Some(self.run_group);
        if let Some(signal) = Signal::from_named_raw(number).filter(|_| !has_had_it) {
            state.signal_command(signal);
        }
    }

    fn follow_orders(&self, old_sockets: HashSet<u32>) {
        while let Ok((order, files)) = self.channel.receive() {
            match order {
                Order::Signal { number, is_from_keyboard } => self.forward(number, is_from_keyboard),
                Order::KeepConnected { protocol } => drop(spawn(move || take_over(protocol, files))),
            }
        }
        self.state.lock().has_run_ended = true;
        let search = Search { root: std::process::id(), fixed_port: None, old_sockets, pause: SEARCH_PAUSE };
        // An on-demand client must stay connected until it exits. Any other is released when its connection ends.
        Finder::start(search, |mut connection, _| {
            if connection.welcome.on_demand {
                let protocol = connection.welcome.protocol;
                // An error means that the connection has ended.
                connection.share().and_then(|socket| hold_until_exit(socket, protocol, is_a_client_stopped)).ok();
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

/// Waits until the run is done with an on-demand client's socket, and then keeps the client connected until it exits.
fn take_over(protocol: u32, files: Vec<OwnedFd>) -> io::Result<()> {
    let protocol = Protocol::from_number(protocol).ok_or(ErrorKind::InvalidData)?;
    let [socket, lease]: [OwnedFd; 2] = files.try_into().map_err(|_| ErrorKind::InvalidData)?;
    io::copy(&mut File::from(lease), &mut io::sink())?;
    hold_until_exit(socket.into(), protocol, is_a_client_stopped)
}

fn is_a_client_stopped() -> bool {
    let pids = processes::descendants(std::process::id());
    pids.into_iter().flat_map(|pid| processes::threads_named(pid, THREAD_NAME)).any(|thread| thread.is_stopped())
}
