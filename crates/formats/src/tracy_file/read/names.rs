//! Strings, threads and source locations, and the tracks and sites that they become when an event first uses them.

use foldhash::HashMap;
use tracedock_model::{Site, SiteId, Track, TrackId, TrackKind};

use super::payload::Result;
use super::state::{ENTRY_BYTES, Location, Reader, Reference};
use crate::tracy_file::layout::{REF_IS_POSITION, REF_IS_SET};
use crate::tracy_file::scratch::ScratchBuffer;

/// What Tracy shows for a name that it never received.
const UNKNOWN: &str = "???";

impl Reader<'_> {
    /// Reads the strings, each of which has a handle, and then the tables that refer to them by their handles.
    pub(super) fn read_strings(&mut self) -> Result {
        let mut handles = ScratchBuffer::default();
        let count = self.payload.u64()?;
        for _ in 0..count {
            handles.append(&self.payload.array::<8>()?)?;
            let length = self.payload.u64()?;
            self.names.strings.push(&self.payload.bytes(length)?)?;
        }
        let by_key = self.read_handles(0)?;
        let local_threads = self.read_handles(0)?;
        // Threads that the system traced have their process's name first. The program's own name for a thread wins.
        let mut by_tid = self.read_handles(8)?;
        by_tid.extend(local_threads);

        let mut positions: HashMap<_, _> = by_key.iter().chain(&by_tid).map(|&(_, handle)| (handle, None)).collect();
        for position in 0..count {
            let handle = handles.entry(position)?.map(u64::from_le_bytes);
            if let Some(wanted) = handle.and_then(|handle| positions.get_mut(&handle)) {
                wanted.get_or_insert(position);
            }
        }
        let resolve = |(id, handle): (u64, u64)| Some((id, positions[&handle]?));
        self.names.by_key = by_key.into_iter().filter_map(resolve).collect();
        self.names.by_tid = by_tid.into_iter().filter_map(resolve).collect();
        Ok(())
    }

    fn read_handles(&mut self, gap_bytes: u64) -> Result<Vec<(u64, u64)>> {
        let mut pairs = Vec::new();
        for _ in 0..self.payload.u64()? {
            self.payload.retain(2 * ENTRY_BYTES)?;
            let id = self.payload.u64()?;
            self.payload.skip(gap_bytes)?;
            pairs.push((id, self.payload.u64()?));
        }
        Ok(pairs)
    }

    pub(super) fn read_thread_tables(&mut self) -> Result {
        self.names.tids = self.read_ids()?;
        // The second table is of other processes' threads.
        self.payload.skip_list(8).map(drop)
    }

    /// Reads a list of ids. Only the first 65,536 are kept, since the file refers to them with 16 bits.
    pub(super) fn read_ids(&mut self) -> Result<Vec<u64>> {
        let count = self.payload.u64()?;
        let ids = (0..count.min(1 << 16)).map(|_| self.payload.u64()).collect::<Result<Vec<_>>>()?;
        self.payload.skip((count - ids.len() as u64).saturating_mul(8))?;
        Ok(ids)
    }

    /// Locations compiled into the program have ids from 1 up, and those made at run time from -1 down.
    pub(super) fn read_locations(&mut self) -> Result {
        let mut by_address = HashMap::default();
        for _ in 0..self.payload.u64()? {
            self.payload.retain(2 * ENTRY_BYTES)?;
            by_address.insert(self.payload.u64()?, self.read_location()?);
        }
        for (id, address) in (0..i16::MAX).zip(self.read_ids()?).skip(1) {
            self.names.locations.extend(by_address.get(&address).map(|&location| (id, location)));
        }
        for position in 0..self.payload.u64()? {
            let location = self.read_location()?;
            self.names.locations.extend(i16::try_from(position).ok().map(|position| (-1 - position, location)));
        }
        self.names.sites = vec![None; 1 << 16];
        // How many CPU zones and GPU zones each location has.
        self.payload.skip_list(10)?;
        self.payload.skip_list(10).map(drop)
    }

    fn read_location(&mut self) -> Result<Location> {
        let name = self.read_reference()?;
        let function = self.read_reference()?;
        let file = self.read_reference()?;
        let line = self.payload.u32()?;
        let _color = self.payload.u32()?;
        Ok(Location { name, function, file, line })
    }

    pub(super) fn read_reference(&mut self) -> Result<Reference> {
        Ok(Reference { value: self.payload.u64()?, flags: self.payload.u8()? })
    }

    pub(super) fn read_text(&mut self, length: u64) -> Result<String> {
        let bytes = self.payload.bytes(length)?;
        Ok(self.decode(bytes))
    }

    fn decode(&mut self, bytes: Vec<u8>) -> String {
        String::from_utf8(bytes).unwrap_or_else(|error| {
            self.warnings.invalid_text += 1;
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        })
    }

    fn text_at(&mut self, position: Option<u64>) -> Result<String> {
        let Some(bytes) = position.map(|position| self.names.strings.get(position)).transpose()?.flatten() else {
            self.warnings.unknown_names += 1;
            return Ok(UNKNOWN.to_owned());
        };
        self.payload.count_inflated(bytes.len())?;
        Ok(self.decode(bytes))
    }

    pub(super) fn text_by_key(&mut self, key: u64) -> Result<String> {
        self.text_at(self.names.by_key.get(&key).copied())
    }

    /// Looks up a string by its index, which counts from 1. Index 0 means no text.
    pub(super) fn text_by_index(&mut self, index: u32) -> Result<Option<String>> {
        index.checked_sub(1).map(|position| self.text_at(Some(position.into()))).transpose()
    }

    pub(super) fn text_by_reference(&mut self, Reference { value, flags }: Reference) -> Result<String> {
        match (flags & REF_IS_SET != 0, flags & REF_IS_POSITION != 0) {
            (false, _) => Ok(String::new()),
            (true, true) => self.text_at(Some(value)),
            (true, false) => self.text_by_key(value),
        }
    }

    #[inline]
    pub(super) fn site(&mut self, location: i16) -> Result<SiteId> {
        match self.names.sites[usize::from(location as u16)] {
            Some(site) => Ok(site),
            None => self.first_use_of_location(location),
        }
    }

    #[cold]
    fn first_use_of_location(&mut self, location: i16) -> Result<SiteId> {
        let site = self.recorder.site(&self.describe_location(location, None)?);
        self.names.sites[usize::from(location as u16)] = Some(site);
        Ok(site)
    }

    /// The site is called `name`, or else by the location's name, or else by its function.
    pub(super) fn describe_location(&mut self, location: i16, name: Option<String>) -> Result<Site> {
        let location = self.names.locations.get(&location).copied().unwrap_or_default();
        let function = self.text_by_reference(location.function)?;
        let name = match name.map_or_else(|| self.text_by_reference(location.name), Ok)? {
            name if !name.is_empty() => name,
            _ if location.function.flags & REF_IS_SET != 0 => function.clone(),
            _ => self.text_at(None)?,
        };
        Ok(Site { function, ..Site::at(name, self.text_by_reference(location.file)?, location.line) })
    }

    pub(super) fn thread_name(&mut self, tid: u64) -> Result<String> {
        self.names.by_tid.get(&tid).copied().map_or_else(|| Ok(tid.to_string()), |name| self.text_at(Some(name)))
    }

    pub(super) fn mark_as_fiber(&mut self, tid: u64) -> Result {
        self.names.fibers.insert(tid);
        self.payload.retain(ENTRY_BYTES)?;
        // Locks come earlier in the file, so one may already have defined this fiber's track as a thread.
        if let Some(&id) = self.names.tracks.get(&tid) {
            self.recorder.define_track(id, self.describe_thread(tid)?);
        }
        Ok(())
    }

    pub(super) fn track(&mut self, tid: u64) -> Result<TrackId> {
        if let Some(&id) = self.names.tracks.get(&tid) {
            return Ok(id);
        }
        self.payload.retain(ENTRY_BYTES)?;
        let id = self.recorder.new_track();
        self.recorder.define_track(id, self.describe_thread(tid)?);
        self.names.tracks.insert(tid, id);
        Ok(id)
    }

    fn describe_thread(&mut self, tid: u64) -> Result<Track> {
        let name = self.thread_name(tid)?;
        if self.names.fibers.contains(&tid) {
            return Ok(self.in_program(name, TrackKind::Fiber));
        }
        let track = self.in_program(name, TrackKind::Thread);
        Ok(match (track.pid, tid >> 32) {
            // Tracy's importers and tracy-merge put each thread's pid in the upper half of its id.
            (None, pid @ 1..) => Track { pid: Some(pid as i64), tid: Some(i64::from(tid as u32)), ..track },
            _ => Track { tid: Some(tid as i64), ..track },
        })
    }

    pub(super) fn in_program(&self, name: String, kind: TrackKind) -> Track {
        let pid = (self.header.pid != 0).then_some(self.header.pid as i64);
        Track { name, kind, process: self.header.program.clone(), pid, tid: None }
    }
}
