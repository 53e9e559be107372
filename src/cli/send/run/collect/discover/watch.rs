//! Watches the run's processes from a thread of its own. It only reads `/proc`, so they never wait for it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use super::clues::Clues;
use super::writes::Writes;
use crate::cli::send::run::system::files::{self, Written};
use crate::cli::send::run::system::{ProcessTree, processes};

/// Every profiler lives longer than this, so its command line is seen.
const MIN_PAUSE: Duration = Duration::from_millis(10);
/// Open files and counts of bytes cost more to read. They get at most this share of the time, and at least this pause.
const TIME_SHARE: u32 = 40;
const MIN_SLOW_PAUSE: Duration = Duration::from_millis(40);
const MAX_SLOW_PAUSE: Duration = Duration::from_millis(500);
/// The variables that can hold a profiler's options.
const OPTION_VARIABLES: [&str; 3] = ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"];

pub struct Observed {
    pub(super) started_at: SystemTime,
    pub(super) clues: Clues,
    pub(super) writes: Writes,
}

impl Observed {
    /// What is known before the command starts. Without `/proc` this is all that ever is.
    pub fn before(command: &[String], started_at: SystemTime) -> Self {
        let mut clues = Clues::default();
        let folder = std::env::current_dir().unwrap_or_default();
        clues.add_command(command, &folder, &std::env::var_os("PATH").unwrap_or_default());
        Self { started_at, clues, writes: Writes::starting_at(started_at) }
    }

    pub fn programs(&self) -> Vec<PathBuf> {
        self.clues.programs.clone()
    }
}

pub struct Watcher {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Observed>,
}

impl Watcher {
    /// Watches the descendants of `root`.
    pub fn start(root: u32, observed: Observed) -> Self {
        let (stop, stopped) = mpsc::channel();
        let mut watch = Watch { root, observed, commands: HashMap::new(), hasher: RandomState::new() };
        let thread = std::thread::spawn(move || {
            watch.run(&stopped);
            watch.observed
        });
        Self { stop, thread }
    }

    /// `total` is what the processes wrote in all, if they have ended and that is known.
    pub fn finish(self, total: Option<Written>) -> Observed {
        drop(self.stop);
        let mut observed = self.thread.join().expect("watching does not panic");
        observed.writes.finish(total);
        observed.clues.resolve();
        observed
    }
}

struct Watch {
    root: u32,
    observed: Observed,
    /// A hash of each process's command line and folder, as they were last seen.
    commands: HashMap<u32, u64>,
    hasher: RandomState,
}

impl Watch {
    fn run(&mut self, stopped: &mpsc::Receiver<()>) {
        let mut tree = ProcessTree::new(self.root);
        let mut slow_look_at = Instant::now();
        loop {
            tree.poll().into_iter().for_each(|pid| self.read_command(pid));
            let now = Instant::now();
            if now >= slow_look_at {
                self.read_files();
                slow_look_at =
                    now + (now.elapsed() * TIME_SHARE).clamp(MIN_SLOW_PAUSE, MAX_SLOW_PAUSE).max(now.elapsed() * 4);
            }
            if stopped.recv_timeout(tree.pause(MIN_PAUSE)) != Err(RecvTimeoutError::Timeout) {
                return self.read_files();
            }
        }
    }

    fn read_command(&mut self, pid: u32) {
        let clues = &mut self.observed.clues;
        clues.pids.insert(pid);
        let mut command = files::command(pid);
        let Some(folder) = files::working_folder(pid) else { return };
        let hash = self.hasher.hash_one((&command, &folder));
        if self.commands.insert(pid, hash) == Some(hash) {
            return;
        }
        for options in OPTION_VARIABLES.iter().filter_map(|name| processes::variable(pid, name)) {
            command.extend(options.split_whitespace().map(str::to_owned));
        }
        clues.add_command(&command, &folder, processes::variable(pid, "PATH").unwrap_or_default().as_ref());
    }

    fn read_files(&mut self) {
        let before = SystemTime::now();
        let pids = processes::descendants(self.root);
        // A process's count moves to its parent when it is reaped. Parents are read first, so none is counted twice.
        let total: Option<Written> = [self.root].iter().chain(&pids).map(|pid| files::written(*pid)).sum();
        if let Some(total) = total {
            self.observed.writes.add(before..SystemTime::now(), total);
        }
        for path in pids.iter().flat_map(|pid| files::open_for_writing(*pid)) {
            self.observed.clues.add_opened(path);
        }
        self.commands.retain(|pid, _| processes::exists(*pid));
    }
}
