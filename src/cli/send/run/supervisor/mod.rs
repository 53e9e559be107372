//! The supervisor: a second process, which is the command's parent and stays until the last descendant has ended.
//!
//! Every descendant inherits `TRACY_NO_EXIT`, and one may start a Tracy program long after the run has ended or was
//! killed. The supervisor adopts all orphans, so it can find such a program and release it. It holds no stream of the
//! run's, and captures nothing.
//!
//! This file is the run's side, and `process` is the supervisor's.

mod process;

use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::{Mutex, PoisonError};

pub use process::supervise;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tracedock_tracy::Connection;

use super::channel::Channel;

/// The signals that are passed on to the command.
pub const FORWARDED: &[Signal] = &[Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];

/// The first message to the supervisor. It carries the command's standard input, output and error.
#[derive(Serialize, Deserialize)]
struct Start {
    command: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Signal {
        number: i32,
        is_from_keyboard: bool,
    },
    /// It carries a socket, and a pipe that closes when the run has done with the socket.
    KeepConnected {
        protocol: u32,
    },
}

/// The only message from the supervisor.
#[derive(Serialize, Deserialize)]
enum Outcome {
    NotStarted { errno: i32 },
    Exited { wait_status: i32 },
}

pub struct Supervisor {
    channel: Channel,
    process: Mutex<Child>,
    pid: u32,
}

impl Supervisor {
    /// The command gets our environment with `variables` added, and `streams` as its input, output and error.
    pub fn start(command: &[OsString], variables: &[(&str, String)], streams: [BorrowedFd; 3]) -> io::Result<Self> {
        let (channel, mut helper) = Channel::to_helper("supervise")?;
        let process = helper.envs(variables.iter().cloned()).spawn()?;
        drop(helper);
        channel.send(&Start { command: command.to_vec() }, &streams)?;
        Ok(Self { channel, pid: process.id(), process: Mutex::new(process) })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Does nothing once the command has ended.
    pub fn signal(&self, signal: Signal, is_from_keyboard: bool) {
        self.channel.send(&Order::Signal { number: signal.as_raw(), is_from_keyboard }, &[]).ok();
    }

    /// Has the supervisor take an on-demand program's connection over when the result is dropped, or we are killed.
    ///
    /// If that fails the program is dialled again, which all but a few builds bear.
    pub fn keep_connected(&self, connection: &mut Connection) -> io::Result<PipeWriter> {
        let (lease_end, lease) = io::pipe()?;
        let order = Order::KeepConnected { protocol: connection.welcome.protocol.number() };
        self.channel.send(&order, &[connection.share()?.as_fd(), lease_end.as_fd()])?;
        Ok(lease)
    }

    /// Waits for the command. The inner error is why it could not be started, and the outer one a dead supervisor.
    pub fn wait(&self) -> io::Result<io::Result<ExitStatus>> {
        Ok(match self.channel.receive()?.0 {
            Outcome::NotStarted { errno } => Err(io::Error::from_raw_os_error(errno)),
            Outcome::Exited { wait_status } => Ok(ExitStatus::from_raw(wait_status)),
        })
    }

    /// Whether any process that the command started still runs.
    pub fn has_descendants(&self) -> bool {
        matches!(self.process.lock().unwrap_or_else(PoisonError::into_inner).try_wait(), Ok(None))
    }

    /// From now on the supervisor releases the Tracy programs that it finds.
    pub fn hand_over(&self) {
        self.channel.hang_up();
    }
}
