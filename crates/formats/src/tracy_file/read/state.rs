//! What the reader remembers from one section of the file to the next. The modules beside this one read the sections.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tracedock_model::{SiteId, TrackId};
use tracedock_sort::{Sorter, Spill};

use super::payload::Payload;
use crate::Recorder;
use crate::tracy_file::scratch::{Blobs, Rows, ScratchBuffer};

/// About how much memory one entry of the reader's tables takes.
pub const ENTRY_BYTES: usize = 64;

/// The kinds of row in [`Pending::samples`]. The first two mark the sample at their time as a wait, so they sort first.
pub const WAITING: i64 = 0;
pub const SWITCHED_TO: i64 = 1;
pub const SAMPLED: i64 = 2;

/// Major, minor and patch. Builds between releases write versions of their own, which is where the layout changes.
pub type Version = [u8; 3];

pub struct Reader<'a> {
    pub payload: Payload<'a>,
    pub recorder: &'a Recorder,
    pub header: Header,
    pub names: Names,
    /// The call stack, text, name and colour of each zone that has any.
    pub extras: ScratchBuffer,
    /// The zones that wait for their call stacks.
    pub zones_with_stacks: Sorter<Zone>,
    pub stacks: Stacks,
    pub switches: Switches,
    pub pending: Pending,
    pub warnings: Warnings,
}

/// Counts of faults, each of which is reported once at the end.
#[derive(Default)]
pub struct Warnings {
    pub invalid_text: u64,
    pub unknown_names: u64,
    pub reversed_zones: u64,
    pub unmatched_releases: u64,
}

#[derive(Default)]
pub struct Header {
    pub version: Version,
    pub program: String,
    /// The pid is 0 in a file that Tracy imported or merged.
    pub pid: u64,
    pub sampling_period_ns: i64,
    pub is_on_demand: bool,
    pub is_from_windows: bool,
    /// How many CPU zones the file says it has, and how many of those are still to come.
    pub zones: u64,
    pub unread_zones: u64,
    pub crash: Option<Crash>,
}

pub struct Crash {
    pub tid: u64,
    pub time_ns: Option<i64>,
    pub reason_key: u64,
    pub stack: u32,
}

#[derive(Default)]
pub struct Names {
    pub strings: Blobs,
    /// Positions in `strings`: by the address that a string had in the program, and by the thread that it names.
    pub by_key: HashMap<u64, u64>,
    pub by_tid: HashMap<u64, u64>,
    /// The thread ids that 16-bit thread numbers stand for.
    pub tids: Vec<u64>,
    pub fibers: HashSet<u64>,
    pub tracks: HashMap<u64, TrackId>,
    pub locations: HashMap<i16, Location>,
    /// The site of each location that has been used, indexed by the location's id as an unsigned number.
    pub sites: Vec<Option<SiteId>>,
}

#[derive(Clone, Copy, Default)]
pub struct Reference {
    pub value: u64,
    pub flags: u8,
}

#[derive(Clone, Copy, Default)]
pub struct Location {
    pub name: Reference,
    pub function: Reference,
    pub file: Reference,
    pub line: u32,
}

#[derive(Default)]
pub struct Stacks {
    /// Each call stack as the ids of its frames, leaf first.
    pub lists: Blobs,
    /// The functions at a frame, inlined ones first.
    pub functions: HashMap<u64, Vec<Function>>,
    pub sites: HashMap<u64, SiteId>,
}

#[derive(Clone, Copy, Default)]
pub struct Function {
    pub name: u32,
    pub file: u32,
    pub line: u32,
    /// The executable or library, which only the first function of a frame has.
    pub image: u32,
}

#[derive(Default)]
pub struct Switches {
    /// The threads whose samples may be waits that the file does not list as such.
    pub threads_with_waits: HashSet<u64>,
    pub has_allocations: bool,
    /// The fibers that each thread ran, in order of start.
    pub fiber_runs: HashMap<u64, Vec<FiberRun>>,
}

/// A time during which one thread ran one fiber.
pub struct FiberRun {
    pub start_ns: i64,
    /// Negative if the thread never left the fiber.
    pub end_ns: i64,
    pub fiber: u64,
}

#[derive(Default)]
pub struct Pending {
    /// A row is the key of the frame set's name, the start and the end.
    pub frames: Rows<3>,
    /// A row is the category and the index of the text in one number, the start and the end.
    pub sections: Rows<3>,
    /// The index of each category's description.
    pub categories: HashMap<u16, u32>,
    /// A row is the handle, time, the text's reference and its flags, colour, stack and severity.
    pub messages: Rows<7>,
    /// A row is a message's handle and its thread.
    pub message_threads: Rows<2>,
    /// A row is the thread, time, kind ([`WAITING`], [`SWITCHED_TO`] or [`SAMPLED`]) and stack.
    pub samples: Rows<4>,
    /// A row is the key of the pool's name, time, the block's number, 1 for a free, address, size, stack and thread.
    pub memory: Rows<8>,
}

/// A zone as the file has it. A negative time is one that was never recorded. Zones sort in the order of these fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Zone {
    pub track: TrackId,
    pub start_ns: i64,
    pub depth: u16,
    pub site: SiteId,
    pub end_ns: i64,
    pub children_ns: i64,
    /// A position in [`Reader::extras`], or 0.
    pub extra: u32,
    /// The number of a call stack, or 0.
    pub stack: u32,
}

impl Spill for Zone {
    type Key = Self;

    fn key(&self) -> Self {
        *self
    }
}
