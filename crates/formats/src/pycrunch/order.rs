//! Puts chunks back in the order of the run. Several writer threads append them in the order that they finish.

use std::collections::BTreeMap;

use super::messages::Chunk;

/// A full chunk of 500 events uses more frame ids than this, so no chunk can be missing from a smaller jump.
pub const MAX_CONTIGUOUS_JUMP: i64 = 32;
const MAX_CHUNKS: usize = 512;
const MAX_BYTES: usize = 64 << 20;

/// Where a chunk starts: its first time, then its first id, since late times tie.
type Position = (i64, i32);

/// Holds a chunk back while an earlier one may still come.
#[derive(Default)]
pub struct Window {
    /// The key includes the chunk's offset in the file, which keeps chunks with equal positions apart.
    held: BTreeMap<(Position, u64), Chunk>,
    held_bytes: usize,
    released_ns: i64,
    last_id: i32,
}

pub struct Released {
    pub chunk: Chunk,
    /// How many frame ids were skipped before the chunk. Excluded code uses up ids, and so do lost events.
    pub skipped_ids: i64,
    /// Later chunks had already been released when this one arrived.
    pub is_late: bool,
}

impl Window {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn push(&mut self, chunk: Chunk) {
        let time_ns = chunk.events.first().map_or(0, |event| event.time_ns);
        let id = chunk.ids().map_or(self.last_id, |(first, _)| first);
        self.held_bytes += chunk.bytes;
        self.held.insert(((time_ns, id), chunk.offset), chunk);
    }

    /// The next chunk, if nothing can come before it or there is no room to wait.
    pub fn pop_ready(&mut self) -> Option<Released> {
        let (_, first) = self.held.first_key_value()?;
        let is_full = self.held.len() > MAX_CHUNKS || self.held_bytes > MAX_BYTES;
        let is_next = first.ids().is_some_and(|(id, _)| self.ids_before(id) <= MAX_CONTIGUOUS_JUMP);
        if is_full || is_next { self.pop() } else { None }
    }

    pub fn pop(&mut self) -> Option<Released> {
        let ((position, _), chunk) = self.held.pop_first()?;
        self.held_bytes -= chunk.bytes;
        let ids = chunk.ids();
        let is_late = ids.map_or(position.0 < self.released_ns, |(first, _)| first <= self.last_id);
        let skipped_ids = ids.map_or(0, |(first, _)| self.ids_before(first));
        if !is_late {
            self.released_ns = position.0;
            self.last_id = ids.map_or(self.last_id, |(_, last)| last);
        }
        Some(Released { chunk, skipped_ids, is_late })
    }

    /// Whether `chunk` repeats frame ids of the chunks so far, which shows that it is from another recording.
    pub fn has_ids_of(&self, chunk: &Chunk) -> bool {
        let Some((first, last)) = chunk.ids() else { return false };
        first <= self.last_id || self.held.values().filter_map(Chunk::ids).any(|held| first <= held.1 && held.0 <= last)
    }

    fn ids_before(&self, id: i32) -> i64 {
        i64::from(id) - i64::from(self.last_id) - 1
    }
}
