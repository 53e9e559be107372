//! Detects the Tracy programs that ended before their thread could be seen.
//!
//! That thread may live for a millisecond, when the port is taken or the program leaves by `_exit` or `exec`. But on
//! x86 every release first sleeps for exactly 200 ms to calibrate its timer (`Profiler::CalibrateTimer`). A process
//! that has Tracy's code and was seen in that sleep was about to be a client.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::time::Duration;

use aho_corasick::AhoCorasick;
use tracedock_model::Diagnostic;

use super::client::{NEVER_LISTENED, THREAD_NAME, missed};
use crate::cli::send::run::system::processes::{self, FileId};

const CALIBRATION_SLEEP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct ShortLived {
    /// The executables of the processes that were seen in such a sleep, and have shown no Tracy thread since.
    executables: HashMap<FileId, Executable>,
    /// The processes that were found as clients. A later sleep of the same length does not make them missed.
    clients: HashSet<(u32, FileId)>,
}

struct Executable {
    name: String,
    /// It is searched for Tracy's code only if a process was missed, since it may be large.
    file: File,
    /// Each process, and whether it has loaded a library of Tracy's.
    processes: HashMap<u32, bool>,
}

impl ShortLived {
    /// Notes a process that has no Tracy thread, if it is in the calibration sleep.
    pub fn examine(&mut self, pid: u32) {
        if !processes::has_thread_sleeping_for(pid, CALIBRATION_SLEEP) {
            return;
        }
        let Some((id, file)) = processes::open_executable(pid) else { return };
        if self.clients.contains(&(pid, id)) {
            return;
        }
        let new = || Executable { name: processes::name(pid), file, processes: HashMap::new() };
        let executable = self.executables.entry(id).or_insert_with(new);
        executable.processes.entry(pid).or_insert_with(|| processes::has_library(pid, "tracyclient"));
    }

    pub fn note_client(&mut self, pid: u32) {
        let Some((id, _)) = processes::open_executable(pid) else {
            return self.executables.values_mut().for_each(|executable| _ = executable.processes.remove(&pid));
        };
        self.clients.insert((pid, id));
        if let Some(executable) = self.executables.get_mut(&id) {
            executable.processes.remove(&pid);
        }
        self.executables.retain(|_, executable| !executable.processes.is_empty());
    }

    pub fn missed(&self) -> Vec<Diagnostic> {
        let searcher = AhoCorasick::new([THREAD_NAME]).expect("one short pattern fits");
        let mut diagnostics = Vec::new();
        for Executable { name, file, processes } in self.executables.values() {
            let has_tracy = searcher.stream_find_iter(file).next().is_some_and(|found| found.is_ok());
            let programs = processes.iter().filter(|(_, has_library)| has_tracy || **has_library);
            diagnostics.extend(programs.map(|(pid, _)| missed(name, *pid, NEVER_LISTENED)));
        }
        diagnostics
    }
}
