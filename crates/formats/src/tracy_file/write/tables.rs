//! The strings, source locations and threads that events refer to.

use std::collections::BTreeSet;
use std::io;

use foldhash::{HashMap, HashSet};
use tracedock_analysis::Recording;
use tracedock_model::{SiteId, Track, TrackId, TrackKind};

use super::out::Out;
use super::{Tables, refusal};
use crate::tracy_file::scratch::Tape;
use crate::tracy_file::{DEFAULT_FRAME_SET, REF_IS_POSITION, REF_IS_SET};

/// The highest number in 24 bits.
pub const MAX_INDEX: u32 = (1 << 24) - 1;
/// A cache that finds repeats starts again at this size. Writing something twice only costs room.
pub const CACHE_BYTES: usize = 16 << 20;
/// Ids go from -1 down to -32767, and then from 1 up to 32766. Tracy takes 32767 for a blank.
const DYNAMIC_LOCATIONS: usize = i16::MAX as usize;
const MAX_LOCATIONS: usize = 2 * DYNAMIC_LOCATIONS - 1;
const MAX_THREADS: usize = u16::MAX as usize;
/// Above the thread ids of real systems, and below those that hold a pid in their upper half.
const FIRST_MADE_UP_TID: u64 = 1 << 30;

/// A string's handle, and its key where it has one, is its position plus 1.
#[derive(Default)]
pub struct Strings {
    entries: Tape,
    pub count: u64,
    recent: HashMap<Box<str>, u64>,
    recent_bytes: usize,
    keys: BTreeSet<u64>,
}

impl Strings {
    pub fn position(&mut self, text: &str) -> io::Result<u64> {
        if let Some(&position) = self.recent.get(text) {
            return Ok(position);
        }
        if self.recent_bytes > CACHE_BYTES {
            self.recent.clear();
            self.recent_bytes = 0;
        }
        self.recent.insert(text.into(), self.count);
        self.recent_bytes += text.len() + 64;
        self.count += 1;
        self.entries.append([self.count, text.len() as u64].map(u64::to_le_bytes).as_flattened())?;
        self.entries.append(text.as_bytes())?;
        Ok(self.count - 1)
    }

    /// For the fields of 24 bits.
    pub fn index(&mut self, text: &str) -> io::Result<u32> {
        let index = u32::try_from(self.position(text)? + 1).ok().filter(|&index| index <= MAX_INDEX);
        index.ok_or_else(|| refusal(format!("a Tracy file holds at most {MAX_INDEX} names")))
    }

    /// For the fields that hold a string's address in the program.
    pub fn key(&mut self, text: &str) -> io::Result<u64> {
        let key = self.position(text)? + 1;
        self.keys.insert(key);
        Ok(key)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        let default_set = self.position(DEFAULT_FRAME_SET)? + 1;
        out.u64(self.count).tape(&mut self.entries)?;
        out.count(self.keys.len() + 1).u64(0).u64(default_set);
        self.keys.iter().try_for_each(|&key| out.u64(key).u64(key).send())
    }
}

impl Out<'_> {
    pub fn reference(&mut self, position: u64) -> &mut Self {
        self.u64(position).u8(REF_IS_SET | REF_IS_POSITION)
    }
}

#[derive(Default)]
pub struct Locations {
    list: Vec<Location>,
    positions: HashMap<Location, usize>,
    /// `None` for a site that came when the table was full.
    by_site: HashMap<SiteId, Option<i16>>,
    /// The ids that CPU zones use, and those that GPU zones use.
    pub used: [HashSet<i16>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Location {
    name: Option<u64>,
    function: u64,
    file: u64,
    line: u32,
}

impl Locations {
    fn id(position: usize) -> i16 {
        match position.checked_sub(DYNAMIC_LOCATIONS) {
            None => -1 - position as i16,
            Some(position) => 1 + position as i16,
        }
    }

    fn intern(&mut self, location: Location) -> i16 {
        Self::id(*self.positions.entry(location).or_insert_with(|| {
            self.list.push(location);
            self.list.len() - 1
        }))
    }

    pub fn write(&self, out: &mut Out) -> io::Result<()> {
        let write = |out: &mut Out, location: &Location| {
            match location.name {
                Some(name) => out.reference(name),
                None => out.u64(0).u8(0),
            };
            out.reference(location.function).reference(location.file).u32(location.line).u32(0).send()
        };
        // A static location's made-up address is its id.
        let (dynamic, fixed) = self.list.split_at(self.list.len().min(DYNAMIC_LOCATIONS));
        out.count(fixed.len());
        (1..).zip(fixed).try_for_each(|(address, location)| write(out.u64(address), location))?;
        out.count(fixed.len() + 1);
        (0..=fixed.len()).try_for_each(|address| out.count(address).send())?;
        out.count(dynamic.len());
        dynamic.iter().try_for_each(|location| write(out, location))?;
        // Tracy crashes on an id that is missing here. The number of zones beside it is only a hint.
        for ids in &self.used {
            out.count(ids.len());
            BTreeSet::from_iter(ids).into_iter().try_for_each(|&id| out.i16(id).u64(0).send())?;
        }
        Ok(())
    }
}

pub struct Threads {
    pub list: Vec<Thread>,
    /// Each track's first thread. The one under `None` takes what has no track.
    by_track: HashMap<Option<TrackId>, usize>,
    tids: HashSet<u64>,
    next_tid: u64,
    has_many_processes: bool,
    /// Tracy's GPU zones carry no text, so the GPU tracks of other sources are better off as threads.
    has_gpu_contexts: bool,
}

#[derive(Default)]
pub struct Thread {
    pub tid: u64,
    /// An index, which is also the handle.
    pub name: u32,
    pub is_fiber: bool,
    /// It is written as a GPU context.
    pub is_gpu: bool,
    pub zones: u64,
    pub roots: u32,
    pub parents: u64,
    pub messages: u64,
    pub samples: u64,
}

impl Threads {
    pub fn new(recording: &dyn Recording) -> Self {
        let processes: HashSet<_> = recording.catalog().tracks().map(|(_, track)| &track.process).collect();
        let is_from_tracy = |key| recording.about().metadata.contains_key(key);
        Self {
            list: Vec::new(),
            by_track: HashMap::default(),
            tids: HashSet::from_iter([0]),
            next_tid: FIRST_MADE_UP_TID,
            has_many_processes: processes.len() > 1,
            has_gpu_contexts: is_from_tracy("tracy_version") || is_from_tracy("tracy_protocol"),
        }
    }

    fn unique_tid(&mut self, wanted: Option<i64>) -> u64 {
        let mut tid = wanted.and_then(|tid| u32::try_from(tid).ok()).map_or(0, u64::from);
        while !self.tids.insert(tid) {
            tid = self.next_tid;
            self.next_tid += 1;
        }
        tid
    }

    /// Their names, and the table in which a thread's number is its position plus 1. No other process has threads.
    pub fn write(&self, out: &mut Out) -> io::Result<()> {
        out.count(self.list.len());
        self.list.iter().try_for_each(|thread| out.u64(thread.tid).u64(thread.name.into()).send())?;
        out.empty_lists(1).count(self.list.len() + 1).u64(0);
        self.list.iter().try_for_each(|thread| out.u64(thread.tid).send())?;
        out.empty_lists(1).send()
    }
}

impl Tables<'_> {
    /// `None` when the table is full.
    pub(super) fn location(&mut self, id: SiteId) -> io::Result<Option<i16>> {
        if let Some(&location) = self.locations.by_site.get(&id) {
            return Ok(location);
        }
        let site = self.catalog.site(id);
        let function = if site.function.is_empty() { &site.name } else { &site.function };
        let location = Location {
            name: (*function != site.name).then(|| self.strings.position(&site.name)).transpose()?,
            function: self.strings.position(function)?,
            file: self.strings.position(&site.file)?,
            line: site.line,
        };
        let fits = self.locations.list.len() < MAX_LOCATIONS - 1 || self.locations.positions.contains_key(&location);
        let location = fits.then(|| self.locations.intern(location));
        self.locations.by_site.insert(id, location);
        Ok(location)
    }

    /// The last place in the table, which the sites that found it full share.
    pub(super) fn overflow_location(&mut self) -> io::Result<i16> {
        if self.locations.list.len() < MAX_LOCATIONS {
            let function = self.strings.position("(other)")?;
            let file = self.strings.position("")?;
            self.locations.list.push(Location { name: None, function, file, line: 0 });
        }
        Ok(Locations::id(MAX_LOCATIONS - 1))
    }

    /// The thread for an event that is not a zone, as a position in the list.
    pub(super) fn thread(&mut self, track: Option<TrackId>) -> io::Result<usize> {
        match self.first_thread(track)? {
            thread if self.threads.list[thread].is_gpu => self.first_thread(None),
            thread => Ok(thread),
        }
    }

    pub(super) fn first_thread(&mut self, track: Option<TrackId>) -> io::Result<usize> {
        if let Some(&thread) = self.threads.by_track.get(&track) {
            return Ok(thread);
        }
        let thread = self.add_thread(track, None)?;
        self.threads.by_track.insert(track, thread);
        Ok(thread)
    }

    /// A track's further threads say in `purpose` what they are for.
    pub(super) fn add_thread(&mut self, track: Option<TrackId>, purpose: Option<&str>) -> io::Result<usize> {
        if self.threads.list.len() == MAX_THREADS {
            let why = format!("the tracks and overlapping spans need more than Tracy's limit of {MAX_THREADS} threads");
            return Err(refusal(why));
        }
        let no_track = Track::new("(no thread)", TrackKind::Thread);
        let track = track.map_or(&no_track, |id| self.catalog.track(id));
        let mut name = track.name.clone();
        if self.threads.has_many_processes && !track.process.is_empty() {
            name = format!("{}/{name}", track.process);
        }
        if let Some(purpose) = purpose {
            name = format!("{name} ({purpose})");
        }
        let thread = Thread {
            tid: self.threads.unique_tid(track.tid.filter(|_| purpose.is_none() && track.kind == TrackKind::Thread)),
            name: self.strings.index(&name)?,
            is_fiber: track.kind == TrackKind::Fiber,
            is_gpu: track.kind == TrackKind::Gpu && self.threads.has_gpu_contexts,
            ..Thread::default()
        };
        self.threads.list.push(thread);
        Ok(self.threads.list.len() - 1)
    }
}
