//! Track descriptors. A trace may repeat one with different fields, so they are merged and used only at the end.

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use tracedock_model::{Counter, CounterId, Track, TrackId, TrackKind};

use super::schema::{UNITS, counter, descriptor, process, thread};
use crate::Recorder;
use crate::chrome::extras::BUILTIN_CATEGORY;
use crate::common::input::text::lossy;
use crate::common::protobuf::Value::{Bytes, Varint};
use crate::common::protobuf::{WireError, fields, varints};

/// The memory that one entry of a table takes beyond its own bytes.
pub const ENTRY_BYTES: usize = 96;
/// Bounds the walk up a track's parents, which may form a loop.
const MAX_ANCESTORS: usize = 32;

/// A Tracedock download carries a track's kind as its description, which Perfetto shows as help text.
pub const DESCRIPTIONS: [(TrackKind, &str); 4] = [
    (TrackKind::Thread, "A thread"),
    (TrackKind::Fiber, "A fiber"),
    (TrackKind::Gpu, "A GPU queue"),
    (TrackKind::Async, "Asynchronous work"),
];

/// Only a track with a uuid has a descriptor. Legacy events imply the other kinds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum TrackKey {
    Uuid(u64),
    Thread { pid: i64, tid: i64 },
    Async { pid: Option<i64>, scope: String, id: u64 },
    Counter { pid: Option<i64>, name: String },
}

/// A position in [`Tracks`].
pub type TrackIndex = u32;

#[derive(Default)]
pub struct Descriptor {
    pub name: String,
    pub parent: Option<TrackIndex>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub counter: CounterDescriptor,
    kind: Option<TrackKind>,
    is_process: bool,
    /// The name of the process or thread that the track stands for.
    owner_name: String,
    track_id: Option<TrackId>,
    counter_id: Option<CounterId>,
}

#[derive(Default)]
pub struct CounterDescriptor {
    pub multiplier: Option<i64>,
    pub is_incremental: bool,
    /// A thread's CPU time or instruction count, which the SDK adds to every event.
    pub is_thread_clock: bool,
    pub is_builtin: bool,
    unit: String,
}

pub struct Tracks<'a> {
    recorder: &'a Recorder,
    indexes: HashMap<TrackKey, TrackIndex>,
    descriptors: Vec<Descriptor>,
    processes: HashMap<i64, TrackIndex>,
    threads: HashMap<(i64, i64), TrackIndex>,
}

impl<'a> Tracks<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            indexes: HashMap::new(),
            descriptors: Vec::new(),
            processes: HashMap::new(),
            threads: HashMap::new(),
        }
    }

    pub fn index(&mut self, key: TrackKey) -> TrackIndex {
        if let TrackKey::Thread { pid, tid } = key
            && let Some(&described) = self.threads.get(&(pid, tid))
        {
            return *self.indexes.entry(key).or_insert(described);
        }
        *self.indexes.entry(key).or_insert_with_key(|key| {
            let (name, pid, tid) = match key {
                TrackKey::Uuid(_) => ("", None, None),
                TrackKey::Thread { pid, tid } => ("", Some(*pid), Some(*tid)),
                TrackKey::Async { pid, scope, .. } => (scope.as_str(), *pid, None),
                TrackKey::Counter { pid, name } => (name.as_str(), *pid, None),
            };
            self.recorder.retain(2 * (size_of::<Descriptor>() + ENTRY_BYTES + name.len()));
            self.descriptors.push(Descriptor { name: name.to_owned(), pid, tid, ..Descriptor::default() });
            self.descriptors.len() as TrackIndex - 1
        })
    }

    pub fn get(&self, index: TrackIndex) -> &Descriptor {
        &self.descriptors[index as usize]
    }

    pub fn read_descriptor(&mut self, message: &[u8]) -> Result<(), WireError> {
        let [uuid, parent] = varints(message, [descriptor::UUID, descriptor::PARENT_UUID])?;
        let index = self.index(TrackKey::Uuid(uuid));
        if parent != 0 {
            self.descriptors[index as usize].parent = Some(self.index(TrackKey::Uuid(parent)));
        }
        for field in fields(message) {
            let track = &mut self.descriptors[index as usize];
            match field? {
                (descriptor::NAME | descriptor::STATIC_NAME | descriptor::ATRACE_NAME, Bytes(name)) => {
                    replace(&mut track.name, name, self.recorder);
                }
                (descriptor::DESCRIPTION, Bytes(text)) => {
                    track.kind = DESCRIPTIONS.iter().find(|(_, known)| known.as_bytes() == text).map(|known| known.0);
                }
                (descriptor::PROCESS, Bytes(message)) => self.read_process(index, message)?,
                (descriptor::THREAD, Bytes(message)) => self.read_thread(index, message)?,
                (descriptor::COUNTER, Bytes(message)) => track.counter.read(message, self.recorder)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn read_process(&mut self, index: TrackIndex, message: &[u8]) -> Result<(), WireError> {
        let track = &mut self.descriptors[index as usize];
        track.is_process = true;
        for field in fields(message) {
            match field? {
                (process::PID, Varint(pid)) if track.pid.is_none() => {
                    track.pid = Some(pid as i64);
                    self.processes.insert(pid as i64, index);
                }
                (process::NAME, Bytes(name)) => replace(&mut track.owner_name, name, self.recorder),
                (process::CMDLINE, Bytes(program)) if track.owner_name.is_empty() => {
                    replace(&mut track.owner_name, program, self.recorder);
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn read_thread(&mut self, index: TrackIndex, message: &[u8]) -> Result<(), WireError> {
        let track = &mut self.descriptors[index as usize];
        if track.tid.is_none() {
            let [pid, tid] = varints(message, [thread::PID, thread::TID])?.map(|id| id as i64);
            track.pid = Some(pid);
            track.tid = Some(tid);
            self.threads.insert((pid, tid), index);
        }
        for field in fields(message) {
            if let (thread::NAME, Bytes(name)) = field? {
                replace(&mut track.owner_name, name, self.recorder);
            }
        }
        Ok(())
    }

    /// Notes that the track runs kernels, whatever its name.
    pub fn mark_as_gpu(&mut self, index: TrackIndex) {
        self.descriptors[index as usize].kind = Some(TrackKind::Gpu);
    }

    /// Yields the track itself, and then its ancestors.
    pub fn lineage(&self, index: TrackIndex) -> impl Iterator<Item = &Descriptor> {
        let parent = |track: &&Descriptor| track.parent.map(|parent| self.get(parent));
        std::iter::successors(Some(self.get(index)), parent).take(MAX_ANCESTORS)
    }

    /// Defines the track when it is first used, since many descriptors only group others.
    pub fn track_id(&mut self, index: TrackIndex) -> TrackId {
        if let Some(id) = self.get(index).track_id {
            return id;
        }
        let id = self.recorder.new_track();
        self.recorder.define_track(id, self.describe(index));
        *self.descriptors[index as usize].track_id.insert(id)
    }

    pub fn counter_id(&mut self, index: TrackIndex) -> CounterId {
        if let Some(id) = self.get(index).counter_id {
            return id;
        }
        let counter = Counter::new(self.name(index), &self.get(index).counter.unit);
        let id = self.recorder.counter_of(&self.owner(index), &counter);
        *self.descriptors[index as usize].counter_id.insert(id)
    }

    /// The thread, process or group that a track is part of.
    fn owner(&self, index: TrackIndex) -> String {
        let id = |track: &Descriptor| match (track.tid, track.pid) {
            (Some(tid), _) => Some(format!("tid {tid}")),
            (None, pid) => pid.map(|pid| format!("pid {pid}")),
        };
        let group = self.lineage(index).nth(1).filter(|group| id(group).is_none()).map(|group| group.name.clone());
        self.lineage(index).find_map(id).into_iter().chain(group.filter(|name| !name.is_empty())).join(", ")
    }

    fn name(&self, index: TrackIndex) -> String {
        let name = |track: &Descriptor| match (&*track.name, &*track.owner_name, track.tid, track.pid) {
            ("", "", Some(tid), _) => Some(format!("Thread {tid}")),
            ("", "", None, pid) => pid.map(|pid| format!("Process {pid}")),
            ("", name, ..) | (name, ..) => Some(name.to_owned()),
        };
        self.lineage(index).find_map(name).unwrap_or_else(|| "Global".to_owned())
    }

    fn describe(&self, index: TrackIndex) -> Track {
        let own = self.get(index);
        let name = self.name(index);
        let pid = self.lineage(index).find_map(|track| track.pid);
        let process = match pid {
            Some(pid) => self.processes.get(&pid).map(|&process| self.get(process)),
            None => self.lineage(index).skip(1).last(),
        };
        let process =
            process.and_then(|track| [&track.owner_name, &track.name].into_iter().find(|name| !name.is_empty()));
        let tid = own.tid.or_else(|| rocprof_thread(&name));
        let mut groups = self.lineage(index).take_while(|track| !track.is_process && track.tid.is_none());
        let kind = own.kind.unwrap_or_else(|| match tid {
            Some(_) => TrackKind::Thread,
            None if groups.any(|track| names_a_gpu(&track.name)) => TrackKind::Gpu,
            None => TrackKind::Async,
        });
        Track { name, kind, process: process.cloned().unwrap_or_default(), pid, tid }
    }
}

impl CounterDescriptor {
    fn read(&mut self, message: &[u8], recorder: &Recorder) -> Result<(), WireError> {
        for field in fields(message) {
            match field? {
                (counter::TYPE, Varint(builtin_type)) => self.is_thread_clock = builtin_type != 0,
                (counter::CATEGORIES, Bytes(category)) => self.is_builtin |= category == BUILTIN_CATEGORY.as_bytes(),
                (counter::UNIT, Varint(unit)) => {
                    let known = UNITS.iter().find(|(number, _)| *number == unit);
                    replace(&mut self.unit, known.map_or("", |(_, name)| name).as_bytes(), recorder);
                }
                (counter::UNIT_NAME, Bytes(name)) => replace(&mut self.unit, name, recorder),
                (counter::MULTIPLIER, Varint(multiplier @ 1..)) => self.multiplier = Some(multiplier as i64),
                (counter::IS_INCREMENTAL, Varint(flag)) => self.is_incremental = flag != 0,
                _ => {}
            }
        }
        Ok(())
    }
}

fn replace(known: &mut String, new: &[u8], recorder: &Recorder) {
    if !new.is_empty() && known.as_bytes() != new && recorder.retain(new.len().saturating_sub(known.len())) {
        *known = lossy(new, recorder).into_owned();
    }
}

/// rocprofv3 gives every thread but the main one a plain track, named like `THREAD 1 (11801)`.
fn rocprof_thread(name: &str) -> Option<i64> {
    name.strip_prefix("THREAD ")?.strip_suffix(')')?.split_once(" (")?.1.parse().ok()
}

/// No field marks a GPU's track. rocprofv3 names them like `COPY to AGENT [0] THREAD [0] (CPU)`.
fn names_a_gpu(name: &str) -> bool {
    ["COMPUTE AGENT [", "COPY to AGENT [", "STREAM ["].iter().any(|start| name.starts_with(start))
        || name.split(|letter: char| !letter.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("gpu"))
}
