//! How often to look through the command's processes.
//!
//! Linux tells an unprivileged process of no new thread or socket, so they have to be looked for. Nothing is lost by
//! looking late, since a Tracy program waits at exit. But an on-demand program records only from its connection on,
//! and one that found its port taken may be gone in 10 ms. So the pace is fast while processes start, and else slow.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::cli::run::system::processes;

/// How long after a new process or thread the pace stays fast.
const BUSY_TIME: Duration = Duration::from_millis(500);
const SLOW_PAUSE: Duration = Duration::from_millis(250);
/// A pause is this many times the CPU time of the look before it, which bounds what a large process tree costs.
const PAUSE_PER_COST: u32 = 30;
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub struct Pace {
    fast_pause: Duration,
    newest_pid: Option<u32>,
    busy_until: Instant,
    cpu_time: Duration,
}

impl Pace {
    pub fn new(fast_pause: Duration) -> Self {
        Self { fast_pause, newest_pid: None, busy_until: Instant::now(), cpu_time: thread_cpu_time() }
    }

    /// Waits until the next look is due.
    pub fn wait(&mut self) {
        let cost = thread_cpu_time().saturating_sub(self.cpu_time);
        let started = Instant::now();
        sleep((cost * PAUSE_PER_COST).clamp(self.fast_pause, MAX_PAUSE));
        while !self.is_busy() && started.elapsed() < SLOW_PAUSE {
            sleep(2 * self.fast_pause);
        }
        self.cpu_time = thread_cpu_time();
    }

    fn is_busy(&mut self) -> bool {
        let newest_pid = processes::newest_pid();
        if newest_pid != self.newest_pid {
            self.newest_pid = newest_pid;
            self.busy_until = Instant::now() + BUSY_TIME;
        }
        Instant::now() < self.busy_until
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
