//! The supervisor: a second process, which is the command's parent and stays until the last descendant has ended.
//!
//! Every descendant inherits `TRACY_NO_EXIT`, and one may start a Tracy program long after the run has ended or was
//! killed. The supervisor adopts all orphans, so it can find such a program and release it. It holds no stream of the
//! run's, and captures nothing.
//!
//! This file is the run's side, and `process` is the supervisor's.

mod messages;
mod process;

use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::OnceLock;

pub use messages::FORWARDED_SIGNALS;
use messages::{Order, Outcome};
use parking_lot::Mutex;
pub use process::supervise;
use rustix::process::Signal;
use tracedock_tracy::Connection;

use super::system::channel::Channel;
use super::system::files::{self, Written};

pub struct Supervisor {
    channel: Channel,
    process: Mutex<Child>,
    written: OnceLock<Option<Written>>,
    pub pid: u32,
}

impl Supervisor {
    /// The command gets our environment with `variables` added, and `streams` as its input, output and error.
    pub fn start(command: &[OsString], variables: &[(&str, String)], streams: [BorrowedFd; 3]) -> io::Result<Self> {
        let (channel, mut helper) = Channel::to_helper("supervise")?;
        let process = helper.envs(variables.iter().cloned()).spawn()?;
        drop(helper);
        channel.send(&command, &streams)?;
        Ok(Self { channel, pid: process.id(), process: Mutex::new(process), written: OnceLock::new() })
    }

    /// Does nothing once the command has ended.
    pub fn signal(&self, signal: Signal, is_from_keyboard: bool) {
        self.channel.send(&Order::Signal { number: signal.as_raw(), is_from_keyboard }, &[]).ok();
    }

    /// Has the supervisor take an on-demand program's connection over when the result is dropped, or we are killed.
    ///
    /// If that fails the program is dialled again, which hangs a few builds of Tracy.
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
        let before = files::written(std::process::id());
        if matches!(self.process.lock().try_wait(), Ok(None)) {
            return true;
        }
        // Reaping the supervisor has added its counts, and with them those of all its descendants, to ours.
        self.written.get_or_init(|| Some(files::written(std::process::id())?.since(before?)));
        false
    }

    /// All that the command's processes wrote, once [`Self::has_descendants`] has found them gone.
    pub fn written(&self) -> Option<Written> {
        *self.written.get()?
    }

    /// From now on the supervisor releases the Tracy programs that it finds.
    pub fn hand_over(&self) {
        self.channel.hang_up();
    }
}
