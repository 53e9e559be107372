//! Knows of the Tracy programs that found their port taken and ended before their thread could be seen.
//!
//! Such a thread may live for a millisecond. Its process lives much longer, since Tracy spends 200 ms calibrating its
//! timer on x86, and it usually runs the same executable as the client that has the port: it is that client's twin.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::time::Instant;

use aho_corasick::AhoCorasick;

use super::client::{NEVER_LISTENED, THREAD_NAME, missed};
use crate::cli::run::system::processes::{self, FileId};
use crate::model::Diagnostic;

#[derive(Default)]
pub struct Twins {
    /// The command's processes that have started an executable.
    living: HashMap<u32, Process>,
    /// The executables that a client has run.
    executables: HashMap<FileId, Executable>,
}

struct Process {
    executable: FileId,
    found_at: Instant,
    is_client: bool,
    /// Its port was not the kernel's choice, so that others may have wanted it too.
    has_chosen_port: bool,
}

struct Executable {
    name: String,
    file: Option<File>,
    /// The lives of the clients that had chosen their port.
    port_holders: Vec<Range<Instant>>,
    /// The processes that ended without having shown a Tracy thread, with their lives.
    unseen: Vec<(u32, Range<Instant>)>,
}

impl Twins {
    /// Takes the command's present processes, and which of them have a Tracy thread.
    pub fn update(&mut self, pids: &[u32], clients: impl Iterator<Item = u32>) {
        for &pid in pids {
            let Some(executable) = processes::started_executable(pid) else { continue };
            let new = Process { executable, found_at: Instant::now(), is_client: false, has_chosen_port: false };
            self.living.entry(pid).or_insert(new).executable = executable;
        }
        for pid in clients {
            let Some(process) = self.living.get_mut(&pid).filter(|process| !process.is_client) else { continue };
            process.is_client = true;
            self.executables.entry(process.executable).or_insert_with(|| Executable {
                name: processes::name(pid),
                file: processes::open_executable(pid),
                port_holders: Vec::new(),
                unseen: Vec::new(),
            });
        }
        // A process that is passing from one parent to another can be missing from the list.
        let ended: Vec<_> = self.living.extract_if(|pid, _| !pids.contains(pid) && !processes::exists(*pid)).collect();
        ended.into_iter().for_each(|(pid, process)| self.note_ended(pid, &process));
    }

    pub fn note_chosen_port(&mut self, pid: u32) {
        self.living.entry(pid).and_modify(|process| process.has_chosen_port = true);
    }

    fn note_ended(&mut self, pid: u32, process: &Process) {
        let Some(executable) = self.executables.get_mut(&process.executable) else { return };
        let life = process.found_at..Instant::now();
        if process.has_chosen_port {
            executable.port_holders.push(life);
        } else if !process.is_client {
            executable.unseen.push((pid, life));
        }
    }

    pub fn missed(mut self) -> Vec<Diagnostic> {
        for (pid, process) in std::mem::take(&mut self.living).iter().filter(|(_, process)| process.is_client) {
            self.note_ended(*pid, process);
        }
        self.executables.values().flat_map(Executable::missed).collect()
    }
}

impl Executable {
    fn missed(&self) -> Vec<Diagnostic> {
        let found_port_taken =
            |life: &Range<Instant>| self.port_holders.iter().any(|held| held.start < life.end && life.start < held.end);
        let twins: Vec<_> = self.unseen.iter().filter(|(_, life)| found_port_taken(life)).collect();
        if twins.is_empty() || !self.has_tracy_built_in() {
            return Vec::new();
        }
        twins.iter().map(|(pid, _)| missed(&self.name, *pid, NEVER_LISTENED)).collect()
    }

    /// An interpreter that loaded Tracy from a library says nothing of the other processes that run it.
    fn has_tracy_built_in(&self) -> bool {
        let name = AhoCorasick::new([THREAD_NAME]).expect("one short pattern fits");
        self.file.as_ref().is_some_and(|file| name.stream_find_iter(file).next().is_some_and(|found| found.is_ok()))
    }
}
