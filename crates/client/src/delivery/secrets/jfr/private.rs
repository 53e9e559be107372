//! Finds the private strings of a recording, by stepping from each event to the next.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;

use super::cursor::{Cursor, Text, damage, unless_damaged};
use super::types::{Field, MAX_METADATA_BYTES, Types};

const HEADER_BYTES: u64 = 68;
const METADATA: u64 = 0;
/// An event that holds constants.
const CHECKPOINT: u64 = 1;
/// A chunk has a few hundred private strings.
const MAX_RANGES: usize = 4_000_000;

struct Search {
    cursor: Cursor,
    end: u64,
    /// A chunk that was cut before its metadata is read with that of the one before.
    types: Types,
    found: Vec<Range<u64>>,
    /// The private strings that are constants.
    pooled: HashSet<u64>,
}

/// `bytes` is the part of the file that is the recording. After damage, the search goes on at the next chunk.
pub fn find(file: File, bytes: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    let cursor = Cursor::new(file);
    let mut search =
        Search { cursor, end: bytes.end, types: Types::default(), found: Vec::new(), pooled: HashSet::new() };
    let mut position = bytes.start;
    while position < bytes.end {
        position = if search.is_chunk_at(position)? { search.read_chunk(position)? } else { position + 1 };
    }
    Ok(search.found)
}

impl Search {
    fn is_chunk_at(&mut self, position: u64) -> io::Result<bool> {
        self.cursor.enter(position..self.end)?;
        Ok(unless_damaged(self.cursor.bytes())? == Some([b'F'])
            && matches!(unless_damaged(self.cursor.bytes())?, Some([b'L', b'R', 0, 0, 1 | 2, 0])))
    }

    /// Gives the position at which its events end.
    fn read_chunk(&mut self, start: u64) -> io::Result<u64> {
        // The last metadata repeats all that the earlier ones say. The header may not point to it yet.
        let mut metadata = None;
        let end = self.each_event(start, |_, type_id, body| {
            if type_id == METADATA {
                metadata = Some(body);
            }
            Ok(())
        })?;
        if let Some(body) = metadata {
            self.cursor.enter(body.start..body.end.min(body.start + MAX_METADATA_BYTES))?;
            if let Some(types) = unless_damaged(Types::read(&mut self.cursor))? {
                self.types = types;
            }
        }
        self.pooled.clear();
        self.each_event(start, |search, type_id, _| search.read_event(type_id))?;
        if !self.pooled.is_empty() {
            self.each_event(start, |search, type_id, _| match type_id {
                CHECKPOINT => search.read_strings(),
                _ => Ok(()),
            })?;
        }
        Ok(end)
    }

    /// Calls `visit` with the cursor at the body of each event of a chunk, and gives the end of the last.
    fn each_event(
        &mut self,
        chunk_start: u64,
        mut visit: impl FnMut(&mut Self, u64, Range<u64>) -> io::Result<()>,
    ) -> io::Result<u64> {
        let mut position = chunk_start + HEADER_BYTES;
        while !self.is_chunk_at(position)?
            && let Some((type_id, body)) = unless_damaged(self.read_envelope(position))?
        {
            position = body.end;
            self.cursor.enter(body.clone())?;
            unless_damaged(visit(self, type_id, body))?;
            if self.found.len() + self.pooled.len() > MAX_RANGES {
                return Err(io::Error::other(format!("it has more than {MAX_RANGES} values to mask")));
            }
        }
        Ok(position)
    }

    fn read_envelope(&mut self, start: u64) -> io::Result<(u64, Range<u64>)> {
        self.cursor.enter(start..self.end)?;
        let end = start.saturating_add(self.cursor.varint()?);
        let type_id = self.cursor.varint()?;
        let body = self.cursor.position..end;
        if body.start <= end && end <= self.end { Ok((type_id, body)) } else { Err(damage()) }
    }

    fn read_event(&mut self, type_id: u64) -> io::Result<()> {
        for field in self.types.events.get(&type_id).into_iter().flatten() {
            match field {
                Field::Varint => self.cursor.skip_varints(1)?,
                Field::Text => drop(self.cursor.text()?),
                Field::PrivateText => match self.cursor.text()? {
                    Text::Inline(ranges) => self.found.extend(ranges),
                    Text::Pooled(id) => self.pooled.extend([id]),
                },
            }
        }
        Ok(())
    }

    /// The JDK writes its strings in checkpoints that have no other pool.
    fn read_strings(&mut self) -> io::Result<()> {
        // The start time, the duration, the distance to the previous checkpoint, a byte of flags, and the number of pools.
        self.cursor.skip_varints(5)?;
        if Some(self.cursor.varint()?) != self.types.text_id {
            return Ok(());
        }
        for _ in 0..self.cursor.varint()? {
            let is_private = self.pooled.contains(&self.cursor.varint()?);
            if let Text::Inline(ranges) = self.cursor.text()?
                && is_private
            {
                self.found.extend(ranges);
            }
        }
        Ok(())
    }
}
