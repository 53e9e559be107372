//! The processes and threads of one file. Their names may come before, among or after their events.

use foldhash::HashMap;
use tracedock_model::{Track, TrackId, TrackKind};

use super::event::{Event, text};
use crate::Recorder;

/// The memory that a process or thread takes in the tables, apart from its id and name.
const ENTRY_BYTES: usize = 192;

pub struct Threads<'a> {
    recorder: &'a Recorder,
    processes: Vec<Process>,
    process_by_pid: HashMap<Vec<u8>, usize>,
    threads: Vec<Thread>,
    /// The thread of the last event, which is most often that of the next.
    last: usize,
    retained_bytes: usize,
}

#[derive(Default)]
struct Process {
    pid: Vec<u8>,
    name: String,
    labels: String,
    thread_by_tid: HashMap<Vec<u8>, usize>,
}

#[derive(Default)]
struct Thread {
    process: usize,
    tid: Vec<u8>,
    name: String,
    kind: TrackKind,
    /// Created by the thread's first event, so a thread that only has a name gets no track.
    track: Option<TrackId>,
}

impl<'a> Threads<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        let process_by_pid = HashMap::default();
        Self { recorder, processes: Vec::new(), process_by_pid, threads: Vec::new(), last: 0, retained_bytes: 0 }
    }

    #[inline]
    pub fn track(&mut self, event: &Event) -> TrackId {
        let index = self.thread(event);
        self.threads[index].track.unwrap_or_else(|| {
            let thread = &mut self.threads[index];
            // PyTorch's categories for what runs on a device.
            if let b"kernel" | b"gpu_memcpy" | b"gpu_memset" | b"gpu_user_annotation" | b"cuda_sync" =
                event.category.as_slice()
            {
                thread.kind = TrackKind::Gpu;
            }
            let track = *thread.track.insert(self.recorder.new_track());
            self.define(index);
            track
        })
    }

    pub fn process(&mut self, event: &Event) -> u32 {
        let index = self.process_by_pid.get(&event.pid).copied().unwrap_or_else(|| {
            self.retain(ENTRY_BYTES + 2 * event.pid.len());
            self.process_by_pid.insert(event.pid.clone(), self.processes.len());
            self.processes.push(Process { pid: event.pid.clone(), ..Process::default() });
            self.processes.len() - 1
        });
        index as u32
    }

    /// Applies a metadata event (`M`), which names a thread or a process.
    pub fn describe(&mut self, event: &Event) {
        let args = event.args.to_map();
        let arg = |key| args.get(key).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        match (event.name.as_slice(), arg("name").or_else(|| arg("labels"))) {
            (b"thread_name", Some(name)) => {
                let index = self.thread(event);
                if self.threads[index].name != name {
                    self.retain(name.len());
                    self.threads[index].name = name;
                    let kind = args.get("kind").and_then(|kind| serde_json::from_value(kind.clone()).ok());
                    self.threads[index].kind = kind.unwrap_or(self.threads[index].kind);
                    self.define(index);
                }
            }
            (key @ (b"process_name" | b"process_labels"), Some(name)) => {
                let index = self.process(event) as usize;
                self.retain(name.len());
                let process = &mut self.processes[index];
                *(if key == b"process_name" { &mut process.name } else { &mut process.labels }) = name;
            }
            _ => {}
        }
    }

    /// A track of the process that belongs to none of its threads.
    pub fn async_track(&self, process: u32, name: String) -> Track {
        self.processes[process as usize].track(name, TrackKind::Async)
    }

    /// Defines every track again, now that its process's name is known.
    pub fn finish(self) {
        (0..self.threads.len()).for_each(|index| self.define(index));
        self.recorder.release(self.retained_bytes);
    }

    #[inline]
    fn thread(&mut self, event: &Event) -> usize {
        let is_same = |thread: &Thread| thread.tid == event.tid && self.processes[thread.process].pid == event.pid;
        if !self.threads.get(self.last).is_some_and(is_same) {
            let process = self.process(event) as usize;
            self.last = self.processes[process].thread_by_tid.get(&event.tid).copied().unwrap_or_else(|| {
                self.retain(ENTRY_BYTES + 2 * event.tid.len());
                self.processes[process].thread_by_tid.insert(event.tid.clone(), self.threads.len());
                self.threads.push(Thread { process, tid: event.tid.clone(), ..Thread::default() });
                self.threads.len() - 1
            });
        }
        self.last
    }

    fn define(&self, index: usize) {
        let thread = &self.threads[index];
        let Some(id) = thread.track else { return };
        let tid = text(&thread.tid);
        let name = match (thread.name.trim(), tid.parse::<i64>()) {
            ("", Ok(number)) => format!("thread {number}"),
            ("", Err(_)) if tid.is_empty() => "thread".to_owned(),
            ("", Err(_)) => tid.clone(),
            (name, _) => name.to_owned(),
        };
        let track = Track { tid: tid.parse().ok(), ..self.processes[thread.process].track(name, thread.kind) };
        self.recorder.define_track(id, track);
    }

    fn retain(&mut self, bytes: usize) {
        self.retained_bytes += bytes;
        self.recorder.retain(bytes);
    }
}

impl Process {
    fn track(&self, name: String, kind: TrackKind) -> Track {
        let pid = text(&self.pid).parse().ok();
        let own_name = if self.name.is_empty() && pid.is_none() { text(&self.pid) } else { self.name.clone() };
        let process = match (own_name.as_str(), self.labels.as_str()) {
            (only, "") | ("", only) => only.to_owned(),
            (own_name, labels) => format!("{own_name} ({labels})"),
        };
        Track { name, kind, process, pid, tid: None }
    }
}
