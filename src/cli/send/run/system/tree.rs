//! Follows the descendants of a process, at a cost that depends on how many have just started.
//!
//! Linux tells an unprivileged process of no new process or thread. But it numbers them in order and shows the newest
//! number, so only the new numbers need a look. A walk through the whole tree now and then finds what that misses.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::processes;

/// For this long after it has started, or has started a thread, a process is recent and is checked at every poll.
const RECENT_TIME: Duration = Duration::from_secs(1);
/// With more new numbers than this, a walk is cheaper.
const MAX_NEW_NUMBERS: u32 = 1000;
const MIN_WALK_PAUSE: Duration = Duration::from_millis(250);
/// A thread takes some tens of microseconds to look at. These keep the walks and the polls to a few percent of a core.
const WALK_PAUSE_PER_THREAD: Duration = Duration::from_millis(4);
const PAUSE_PER_RECENT_THREAD: Duration = Duration::from_micros(500);
/// Tracy calibrates its timer for twice as long, so a program is seen before it records anything.
const MAX_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ProcessTree {
    root: u32,
    known: HashSet<u32>,
    /// The recent processes, each with the time when it stops being recent.
    recent: HashMap<u32, Instant>,
    newest_pid: u32,
    /// When the next walk is due, unless that is at once.
    walk_at: Option<Instant>,
}

impl ProcessTree {
    pub fn new(root: u32) -> Self {
        Self { root, ..Self::default() }
    }

    /// Makes the next poll go through the whole tree.
    pub fn walk_next(&mut self) {
        self.walk_at = None;
    }

    /// Gives the processes that may have a new thread.
    pub fn poll(&mut self) -> Vec<u32> {
        let now = Instant::now();
        self.recent.retain(|pid, until| now < *until && processes::exists(*pid));
        let newest_pid = processes::newest_pid().unwrap_or(self.newest_pid);
        let previous = std::mem::replace(&mut self.newest_pid, newest_pid);
        if self.walk_at.is_none_or(|at| now >= at) || newest_pid.wrapping_sub(previous) > MAX_NEW_NUMBERS {
            return self.walk();
        }
        for (pid, parent) in (previous + 1..=newest_pid).filter_map(processes::process_and_parent) {
            let is_ours = |pid| self.known.contains(&pid) && !processes::is_supervisor(pid);
            if parent == self.root || is_ours(pid) || is_ours(parent) {
                self.known.insert(pid);
                self.recent.insert(pid, now + RECENT_TIME);
            }
        }
        self.recent.keys().copied().collect()
    }

    fn walk(&mut self) -> Vec<u32> {
        let pids = processes::descendants(self.root);
        let now = Instant::now();
        self.recent.extend(pids.iter().filter(|pid| !self.known.contains(pid)).map(|pid| (*pid, now + RECENT_TIME)));
        self.known = pids.iter().copied().collect();
        self.walk_at = Some(now + MIN_WALK_PAUSE.max(WALK_PAUSE_PER_THREAD * count_threads(pids.iter())));
        pids
    }

    /// How long to wait before the next poll.
    pub fn pause(&self, shortest: Duration) -> Duration {
        if self.recent.is_empty() {
            return 2 * shortest;
        }
        (PAUSE_PER_RECENT_THREAD * count_threads(self.recent.keys())).min(MAX_PAUSE).max(shortest)
    }
}

fn count_threads<'a>(pids: impl Iterator<Item = &'a u32>) -> u32 {
    pids.map(|pid| processes::thread_ids(*pid).count() as u32).sum()
}
