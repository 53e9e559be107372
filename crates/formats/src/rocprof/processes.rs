//! The processes of a run, with their tracks and devices.
//!
//! Kernel and copy tables have no pid column, so their process is told from a thread id or from the file's name.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use tracedock_model::{DiagnosticCode, Track, TrackId, TrackKind};

use super::record::{Kind, Record, agent_name};
use crate::Recorder;

/// The parts of file names that say what a file holds. The rest of the name, its stem, is the same for all the files of
/// a process.
const FILE_KINDS: &[&str] = &[
    "kernel_trace",
    "counter_collection",
    "hip_api_trace",
    "hsa_api_trace",
    "marker_api_trace",
    "rccl_api_trace",
    "rocdecode_api_trace",
    "rocjpeg_api_trace",
    "memory_copy_trace",
    "memory_allocation_trace",
    "scratch_memory_trace",
    "hcc_ops_trace",
    "async_copy_trace",
    "roctx_trace",
    "results",
];
const EXTENSIONS: &[&str] = &[".gz", ".zst", ".csv", ".json", ".db", ".pftrace"];
const MAX_DEVICES: usize = 1024;
const ENTRY_BYTES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessId(u32);

struct Process {
    pid: Option<i64>,
    name: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Lane {
    Thread(Option<i64>),
    /// Ranges that were started and stopped by id, which may overlap.
    Ranges,
    Device {
        device: String,
        name: String,
    },
}

/// A device, as the session's metadata lists it.
#[derive(Serialize)]
pub struct Agent {
    /// The logical node id.
    pub node: i64,
    /// `GPU` or `CPU`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub name: String,
    pub product: String,
    pub compute_units: Option<i64>,
}

#[derive(Default)]
pub struct Processes {
    list: Vec<Process>,
    /// An index for each folder. Hosts and counter passes each get a folder, and may use the same pids.
    folders: HashMap<String, usize>,
    folder: usize,
    stem: String,
    /// The current file's name holds one of [`FILE_KINDS`].
    has_usual_name: bool,
    by_pid: HashMap<(usize, i64), ProcessId>,
    by_stem: HashMap<(usize, String), ProcessId>,
    /// Each thread's process, both under the thread's folder and under `None`, for files in other folders.
    by_thread: HashMap<(Option<usize>, i64), ProcessId>,
    /// The last pid and tid that were looked up, and their process, since rows come in long runs of one thread.
    last: Option<(Option<i64>, Option<i64>, ProcessId)>,
    tracks: HashMap<(ProcessId, Lane), TrackId>,
    agents: BTreeMap<i64, Agent>,
    host: Option<String>,
}

impl Processes {
    pub fn begin_file(&mut self, name: &str) {
        let (folder, name) = name.rsplit_once(['/', '\\']).unwrap_or(("", name));
        let name = EXTENSIONS.iter().fold(name, |name, extension| name.strip_suffix(extension).unwrap_or(name));
        let parts = FILE_KINDS.iter().find_map(|kind| name.rsplit_once(kind));
        self.has_usual_name = parts.is_some();
        self.stem = parts.map_or(name.to_owned(), |(head, tail)| format!("{head}{tail}").trim_matches('_').to_owned());
        self.enter_folder(folder);
    }

    pub fn enter_folder(&mut self, folder: &str) {
        let next = self.folders.len();
        self.folder = *self.folders.entry(folder.to_owned()).or_insert(next);
        self.last = None;
    }

    /// The process of a record of the current file, which is added if it is new.
    pub fn identify(&mut self, pid: Option<i64>, tid: Option<i64>, recorder: &Recorder) -> ProcessId {
        if let Some((_, _, process)) = self.last.filter(|last| (last.0, last.1) == (pid, tid)) {
            return process;
        }
        let process = match pid {
            Some(pid) => self.with_pid(pid, recorder),
            None => self.without_pid(tid, recorder),
        };
        if let Some(tid) = tid.filter(|_| pid.is_some())
            && self.by_thread.insert((Some(self.folder), tid), process).is_none()
        {
            self.by_thread.insert((None, tid), process);
            recorder.retain(ENTRY_BYTES);
        }
        self.by_stem.entry((self.folder, self.stem.clone())).or_insert(process);
        self.last = Some((pid, tid, process));
        process
    }

    fn with_pid(&mut self, pid: i64, recorder: &Recorder) -> ProcessId {
        if let Some(&process) = self.by_pid.get(&(self.folder, pid)) {
            return process;
        }
        let unnamed = self.of_stem().filter(|&process| self.pid(process).is_none());
        let process = unnamed.unwrap_or_else(|| self.add(recorder));
        self.list[process.0 as usize] = Process { pid: Some(pid), name: format!("process {pid}") };
        self.by_pid.insert((self.folder, pid), process);
        process
    }

    fn without_pid(&mut self, tid: Option<i64>, recorder: &Recorder) -> ProcessId {
        let of_thread = |folder| self.by_thread.get(&(folder, tid?)).copied();
        if let Some(process) = of_thread(Some(self.folder)).or_else(|| self.of_stem()) {
            return process;
        }
        let elsewhere = of_thread(None);
        if let Some(pid) = self.stem.parse().ok().filter(|_| self.has_usual_name) {
            return self.with_pid(pid, recorder);
        }
        let only = (!self.has_usual_name && self.list.len() == 1).then_some(ProcessId(0));
        elsewhere.or(only).unwrap_or_else(|| self.add(recorder))
    }

    fn of_stem(&self) -> Option<ProcessId> {
        self.by_stem.get(&(self.folder, self.stem.clone())).copied()
    }

    fn add(&mut self, recorder: &Recorder) -> ProcessId {
        recorder.retain(ENTRY_BYTES + self.stem.len());
        self.list.push(Process { pid: None, name: self.stem.clone() });
        ProcessId(self.list.len() as u32 - 1)
    }

    pub fn pid(&self, process: ProcessId) -> Option<i64> {
        self.list[process.0 as usize].pid
    }

    pub fn set_command(&mut self, pid: i64, command: &str, recorder: &Recorder) {
        let process = self.identify(Some(pid), None, recorder);
        if let Some(program) = command.split_whitespace().next() {
            self.list[process.0 as usize].name = program.chars().take(256).collect();
            recorder.set_metadata("command", command);
        }
    }

    pub fn set_host(&mut self, host: &str, recorder: &Recorder) {
        if host.is_empty() {
            return;
        }
        let first = self.host.get_or_insert_with(|| host.to_owned());
        recorder.set_metadata("host", first.as_str());
        if first != host {
            let message = format!("the files come from {first} and {host}, whose clocks are unrelated");
            recorder.report(DiagnosticCode::SeveralHosts.warning(message));
        }
    }

    pub fn add_agent(&mut self, agent: Agent, recorder: &Recorder) {
        if self.agents.len() < MAX_DEVICES && recorder.retain(agent.name.len() + agent.product.len()) {
            self.agents.entry(agent.node).or_insert(agent);
        }
    }

    pub fn has_agents(&self) -> bool {
        !self.agents.is_empty()
    }

    pub fn track(&mut self, process: ProcessId, record: &Record, recorder: &Recorder) -> TrackId {
        let on_device = |name: &str| Lane::Device { device: record.device.clone(), name: name.to_owned() };
        let lane = match record.kind {
            Kind::Marker if record.tid.is_none() => Lane::Ranges,
            Kind::Call | Kind::Marker => Lane::Thread(record.tid),
            Kind::Kernel | Kind::Barrier if record.queue.is_empty() => on_device("kernels"),
            Kind::Kernel | Kind::Barrier => on_device(&format!("queue {}", record.queue)),
            Kind::Copy => on_device("copies"),
            Kind::Memory => on_device("allocations"),
        };
        let key = (process, lane);
        if let Some(&id) = self.tracks.get(&key) {
            return id;
        }
        let id = recorder.new_track();
        recorder.define_track(id, self.describe(process, &key.1));
        self.tracks.insert(key, id);
        id
    }

    /// Describes every track again, now that all is known about its process and its device.
    pub fn finish(&self, recorder: &Recorder) {
        for ((process, lane), &id) in self.tracks.iter().sorted_by_key(|(_, id)| **id) {
            recorder.define_track(id, self.describe(*process, lane));
        }
        if self.has_agents() {
            recorder.set_metadata("devices", json!(self.agents.values().collect_vec()));
        }
    }

    fn describe(&self, process: ProcessId, lane: &Lane) -> Track {
        let Process { pid, name } = &self.list[process.0 as usize];
        let track = |title: &str, kind| Track { pid: *pid, process: name.clone(), ..Track::new(title, kind) };
        match lane {
            Lane::Thread(Some(tid)) => Track { tid: Some(*tid), ..track(&format!("thread {tid}"), TrackKind::Thread) },
            Lane::Thread(None) => track("calls", TrackKind::Thread),
            Lane::Ranges => track("markers", TrackKind::Async),
            Lane::Device { device, name } if device.is_empty() => track(name, TrackKind::Gpu),
            Lane::Device { device, name } => {
                let process = self.model_of(device).map_or(device.clone(), |model| format!("{device} ({model})"));
                Track { process, ..track(&format!("{device} {name}"), TrackKind::Gpu) }
            }
        }
    }

    /// The model of a device that is named like `Agent 2`, by its node, or like `GPU 0`, by its index within its type.
    fn model_of(&self, device: &str) -> Option<&str> {
        let (kind, index) = device.split_once(' ')?;
        let index: usize = index.parse().ok()?;
        let agent = if agent_name(index as i64) == device {
            self.agents.get(&(index as i64))
        } else {
            self.agents.values().filter(|agent| agent.kind == kind).nth(index)
        };
        Some(&agent?.name)
    }
}
