//! One Tracy client among the command's processes: which socket is its own, and why it was missed.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tracedock_model::{Diagnostic, DiagnosticCode};
use tracedock_tracy::{Connection, DialError, Stop};

use super::settings::ANY_PORT;
use crate::cli::send::run::system::processes::Thread;
use crate::cli::send::run::system::{self, Listener, Network, processes};

/// Every release gives its network thread this name.
pub const THREAD_NAME: &str = "Tracy Profiler";
/// Every release listens with this backlog, and few other servers do. It tells Tracy's socket from the program's own.
const BACKLOG: u32 = 4;
/// Without `TRACY_PORT` a client takes the first of these that is free.
const DEFAULT_PORTS: RangeInclusive<u16> = 8086..=8105;
/// A client listens within milliseconds of naming its thread. After this long, any port of its process is tried.
const MAX_START_TIME: Duration = Duration::from_millis(250);
/// After this long, a new socket that cannot be traced to the client is surely another program's.
const MAX_GUESSING_TIME: Duration = Duration::from_secs(10);
const MAX_SEARCH_PAUSE: Duration = Duration::from_secs(1);
/// An unconnected client sleeps 10 ms at a time. After this many sleeps the user is warned, who can still stop a long
/// run. Sleeps are counted in place of time, so that a client which is stopped or slow to start is not blamed.
const SLEEPS_BEFORE_WARNING: u32 = 100;
/// A client that cannot be reached is killed when it has waited at exit for this many sleeps.
const MAX_SLEEPS_AT_EXIT: u32 = 200;
/// Linux hands out ports from here up, unless it is configured otherwise.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

pub const NEVER_LISTENED: &str = "it was not found listening; it may have ended too soon, or its port was taken, as when \
    programs that run at the same time set the same TRACY_PORT";

/// A client lasts as long as its Tracy thread, which also ends when the process runs another program or unloads Tracy.
pub struct TracyClient {
    thread: Thread,
    name: String,
    /// The process's number in its own PID namespace, which is the one in its welcome message.
    inner_pid: u32,
    pub stop: Stop,
    /// Whether it is waiting for a connection.
    pub is_waiting: bool,
    was_captured: bool,
    /// How many connections to it are being made.
    pub dials: usize,
    /// Why it could not be captured, if that is known.
    failure: Option<String>,
    has_warned: bool,
    found_at: Instant,
    search_at: Instant,
    /// How often its thread had slept when the program was first seen waiting at exit.
    sleeps_at_exit: Option<u32>,
}

/// A socket that may be a client's.
pub struct Candidate {
    pub network: Network,
    pub listener: Listener,
    /// The process does not show its sockets, so only a welcome can tell whose this one is.
    pub is_guess: bool,
}

impl TracyClient {
    pub fn new(thread: Thread) -> Self {
        Self {
            thread,
            name: processes::name(thread.pid),
            inner_pid: processes::inner_pid(thread.pid),
            stop: Stop::default(),
            is_waiting: true,
            was_captured: false,
            dials: 0,
            failure: None,
            has_warned: false,
            found_at: Instant::now(),
            search_at: Instant::now(),
            sleeps_at_exit: None,
        }
    }

    fn age(&self) -> Duration {
        self.found_at.elapsed()
    }

    /// Whether the welcome on this connection is from the client's process.
    pub fn is_peer_of(&self, connection: &Connection) -> bool {
        u64::from(self.inner_pid) == connection.welcome.pid
    }

    /// Says whether it is time to look for its socket. The pauses grow with the client's age.
    pub fn is_search_due(&mut self) -> bool {
        let is_due = self.is_waiting && Instant::now() >= self.search_at;
        if is_due {
            self.search_at = Instant::now() + (self.age() / 4).min(MAX_SEARCH_PAUSE);
        }
        is_due
    }

    /// The sockets that may be this client's. They include inherited ones, which may be dead or another client's.
    pub fn candidates(&mut self) -> Vec<Candidate> {
        self.list_candidates().unwrap_or_else(|error| {
            if self.thread.is_alive() {
                self.failure = Some(error.to_string());
            }
            Vec::new()
        })
    }

    pub fn note_connected(&mut self) {
        self.is_waiting = false;
        self.was_captured = true;
    }

    fn list_candidates(&self) -> io::Result<Vec<Candidate>> {
        let tid = self.thread.tid;
        let network = processes::network(tid);
        let mut listeners = system::listeners(network)?;
        listeners.retain(|listener| listener.backlog == BACKLOG);
        let is_guess = match processes::sockets(tid) {
            Ok(held) => {
                listeners.retain(|listener| held.contains(&listener.inode));
                false
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let uid = processes::uid(tid).filter(|_| self.age() < MAX_GUESSING_TIME);
                listeners.retain(|listener| Some(listener.uid) == uid);
                true
            }
            Err(error) => return Err(error),
        };
        // This reads the process's environment for each socket, so it comes last, when few are left.
        listeners.retain(|listener| self.may_use(listener.address.port()));
        Ok(listeners.into_iter().map(|listener| Candidate { network, listener, is_guess }).collect())
    }

    /// A program may set `TRACY_PORT` itself, which cannot be seen from outside. But the port that its environment
    /// asks for is tried first, so that a socket of the program's own with Tracy's backlog is left alone.
    fn may_use(&self, port: u16) -> bool {
        if self.age() >= MAX_START_TIME {
            return true;
        }
        match processes::variable(self.thread.tid, "TRACY_PORT") {
            Some(chosen) if chosen != ANY_PORT => chosen == port.to_string(),
            None if processes::sockets(self.thread.tid).is_ok() => DEFAULT_PORTS.contains(&port),
            _ => port >= FIRST_EPHEMERAL_PORT,
        }
    }

    /// Kills a program that has finished and waits for a connection which we cannot make, since nothing else ends
    /// that wait. Says whether it was killed.
    pub fn kill_if_stuck(&mut self) -> bool {
        if self.dials > 0 || self.age() < MAX_START_TIME || !self.thread.is_being_joined() {
            return false;
        }
        let Some(sleeps) = self.thread.sleeps() else { return false };
        let is_stuck = sleeps.saturating_sub(*self.sleeps_at_exit.get_or_insert(sleeps)) >= MAX_SLEEPS_AT_EXIT;
        let pid = Pid::from_raw(self.thread.pid as i32);
        if !(is_stuck && pid.is_some_and(|pid| kill_process(pid, Signal::KILL).is_ok())) {
            return false;
        }
        self.failure = Some(format!("{}; it waited at exit for a profiler, and was killed", self.cause()));
        self.is_waiting = false;
        true
    }

    pub fn note_failure(&mut self, error: &DialError, is_guess: bool) {
        self.failure = Some(match error {
            _ if is_guess => return,
            DialError::NotTracy => return,
            DialError::Unreachable(cause) => format!("it could not be reached: {cause}"),
            DialError::Stopped(_) => "it had not answered when the run ended".to_owned(),
            DialError::AlreadyCaptured => "another profiler had connected to it".to_owned(),
            other => other.to_string(),
        });
    }

    /// Returns a warning, once, if the client has gone uncaptured for a while.
    pub fn take_warning(&mut self) -> Option<String> {
        let is_due = !self.was_captured && !self.has_warned && self.dials == 0;
        let is_due = is_due && self.thread.sleeps().is_some_and(|sleeps| sleeps >= SLEEPS_BEFORE_WARNING);
        self.has_warned |= is_due;
        is_due.then(|| {
            format!("{} (process {}) is not being captured so far: {}", self.name, self.thread.pid, self.cause())
        })
    }

    /// The diagnostic for a client that was never captured. It is asked for when the client or the run has ended.
    pub fn missed(&self) -> Option<Diagnostic> {
        (!self.was_captured).then(|| missed(&self.name, self.thread.pid, self.cause()))
    }

    fn cause(&self) -> &str {
        self.failure.as_deref().unwrap_or(NEVER_LISTENED)
    }
}

pub fn missed(name: &str, pid: u32, cause: &str) -> Diagnostic {
    let message = format!("the Tracy program {name} (process {pid}) was not captured: {cause}");
    DiagnosticCode::TracyProgramMissed.loss(message)
}
