//! What events of all kinds refer to while they are gathered: source locations, threads and the range of times.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use foldhash::{HashMap, HashSet};
use tracedock_analysis::Recording;
use tracedock_model::{Catalog, SiteId, Track, TrackId, TrackKind};

use super::out::{NEVER, Out, refusal};
use super::stacks::Stacks;
use super::strings::Strings;
use crate::tracy_file::layout::TIME_LIMIT_NS;

/// Ids go from -1 down to -32767, and then from 1 up to 32766. Tracy takes 32767 for a blank.
const DYNAMIC_LOCATIONS: usize = i16::MAX as usize;
const MAX_LOCATIONS: usize = 2 * DYNAMIC_LOCATIONS - 1;
const MAX_THREADS: usize = u16::MAX as usize;
/// Above the thread ids of real systems, and below those that hold a pid in their upper half.
const FIRST_MADE_UP_TID: u64 = 1 << 30;

#[derive(Default)]
pub struct Locations {
    list: Vec<Location>,
    positions: HashMap<Location, usize>,
    /// Each site's location id, or `None` if the table was full by then.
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
    /// The index of the thread's name, which is also that string's handle.
    pub name: u32,
    pub is_fiber: bool,
    /// The track is written as a GPU context and not as a thread.
    pub is_gpu: bool,
    pub zones: u64,
    pub roots: u32,
    pub parents: u64,
    pub messages: u64,
    pub samples: u64,
}

impl Threads {
    fn new(recording: &dyn Recording) -> Self {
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

    /// Writes the threads' names, and the table that numbers them from 1. The lists for other processes are empty.
    pub fn write(&self, out: &mut Out) -> io::Result<()> {
        out.count(self.list.len());
        self.list.iter().try_for_each(|thread| out.u64(thread.tid).u64(thread.name.into()).send())?;
        out.empty_lists(1).count(self.list.len() + 1).u64(0);
        self.list.iter().try_for_each(|thread| out.u64(thread.tid).send())?;
        out.empty_lists(1).send()
    }
}

pub struct Tables<'a> {
    pub catalog: &'a Catalog,
    pub strings: Strings,
    pub locations: Locations,
    pub threads: Threads,
    pub stacks: Stacks,
    pub range: Option<(i64, i64)>,
    pub has_open_end: bool,
    /// How often each kind of thing was changed or left out. The viewer shows these notes as app info.
    pub notes: BTreeMap<&'static str, u64>,
}

impl<'a> Tables<'a> {
    pub fn new(recording: &'a dyn Recording) -> Self {
        Self {
            catalog: recording.catalog(),
            strings: Strings::default(),
            locations: Locations::default(),
            threads: Threads::new(recording),
            stacks: Stacks::default(),
            range: None,
            has_open_end: false,
            notes: BTreeMap::new(),
        }
    }

    /// Widens the file's range to include a time, and returns it. Every time that is written must pass through here.
    #[inline]
    pub fn include_time(&mut self, time_ns: i64) -> i64 {
        let time_ns = time_ns.min(NEVER - 1);
        let (first_ns, last_ns) = self.range.unwrap_or((time_ns, time_ns));
        self.range = Some((first_ns.min(time_ns), last_ns.max(time_ns)));
        time_ns
    }

    pub fn include_interval(&mut self, start_ns: i64, duration_ns: Option<i64>) -> (i64, i64) {
        self.has_open_end |= duration_ns.is_none();
        let end_ns = duration_ns.map(|duration_ns| start_ns.saturating_add(duration_ns.max(0)));
        (self.include_time(start_ns), end_ns.map_or(NEVER, |end_ns| self.include_time(end_ns)))
    }

    pub fn note(&mut self, what: &'static str) {
        *self.notes.entry(what).or_default() += 1;
    }

    /// What to add to every time. Offsets are kept as they are wherever the format can hold them.
    pub fn shift_ns(&self) -> io::Result<i64> {
        let (first_ns, last_ns) = self.range.unwrap_or_default();
        let length_ns = last_ns.abs_diff(first_ns);
        if length_ns >= TIME_LIMIT_NS as u64 {
            let hours = length_ns / 3_600_000_000_000;
            return Err(refusal(format!("the events cover {hours} hours and a Tracy file holds at most 39")));
        }
        Ok(if first_ns < 0 || last_ns >= TIME_LIMIT_NS { first_ns.wrapping_neg() } else { 0 })
    }

    /// The stack's number, or 0 for none.
    pub fn stack(&mut self, sites: &[SiteId]) -> io::Result<u32> {
        if sites.is_empty() { Ok(0) } else { self.stacks.number(sites, self.catalog, &mut self.strings) }
    }

    /// Returns a site's location id, or `None` if the table is full.
    pub fn location(&mut self, id: SiteId) -> io::Result<Option<i16>> {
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
    pub fn overflow_location(&mut self) -> io::Result<i16> {
        if self.locations.list.len() < MAX_LOCATIONS {
            let function = self.strings.position("(other)")?;
            let file = self.strings.position("")?;
            self.locations.list.push(Location { name: None, function, file, line: 0 });
        }
        Ok(Locations::id(MAX_LOCATIONS - 1))
    }

    /// The thread for an event that is not a zone, as a position in the list.
    pub fn thread(&mut self, track: Option<TrackId>) -> io::Result<usize> {
        match self.first_thread(track)? {
            thread if self.threads.list[thread].is_gpu => self.first_thread(None),
            thread => Ok(thread),
        }
    }

    pub fn first_thread(&mut self, track: Option<TrackId>) -> io::Result<usize> {
        if let Some(&thread) = self.threads.by_track.get(&track) {
            return Ok(thread);
        }
        let thread = self.add_thread(track, None)?;
        self.threads.by_track.insert(track, thread);
        Ok(thread)
    }

    /// Adds a thread for a track. Any but the track's first has a `purpose`, which is appended to its name.
    pub fn add_thread(&mut self, track: Option<TrackId>, purpose: Option<&str>) -> io::Result<usize> {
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
