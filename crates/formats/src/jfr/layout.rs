//! Finds where the parts of a chunk are, by stepping from each event to the next.
//!
//! The header also points to the metadata and the constants, but in a file that was cut or never finished it points
//! past the end, or to nothing.

use std::ops::Range;

use foldhash::HashMap;
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::cursor::{Cursor, Fault, Result};
use super::header::{HEADER_BYTES, Header};
use super::memory::Memory;

const METADATA: u64 = 0;
/// An event that holds constants.
const CHECKPOINT: u64 = 1;
/// The most that an entry of one of the lists takes, including the spare capacity of a growing list.
const ENTRY_BYTES: usize = 48;

/// The size and the type with which every event begins.
pub struct Envelope {
    pub type_id: u64,
    /// The rest of the event.
    pub body: Range<u64>,
}

impl Envelope {
    /// Reads the event at the start of `range`, which must hold all of it.
    pub fn read(cursor: &mut Cursor, range: Range<u64>) -> Result<Self> {
        cursor.enter(range.clone());
        let end = range.start.saturating_add(cursor.varint()?);
        let type_id = cursor.varint()?;
        if end < cursor.position() || end > range.end {
            return Err(Fault::Invalid("an event has an impossible size"));
        }
        Ok(Self { type_id, body: cursor.position()..end })
    }
}

#[derive(Default)]
pub struct Layout {
    /// The stretches that consist of whole events. There is one, unless the chunk is damaged.
    pub runs: Vec<Range<u64>>,
    /// The body of the last metadata event, which repeats all that the earlier ones say.
    pub metadata: Option<Range<u64>>,
    /// The bodies of the checkpoints.
    pub checkpoints: Vec<Range<u64>>,
    /// The number of other events, by the id of their type.
    pub counts: HashMap<u64, u64>,
    pub end: u64,
    pub losses: Vec<Diagnostic>,
}

impl Layout {
    pub fn scan(cursor: &mut Cursor, header: &Header, memory: &Memory) -> Result<Self> {
        let mut layout = Self::default();
        let file_bytes = cursor.source_bytes();
        let limit = header.end.unwrap_or(file_bytes).min(file_bytes);
        let mut reached = layout.scan_run(cursor, header.start + HEADER_BYTES..limit, memory)?;
        let is_whole = header.end == Some(limit) && !(reached < limit && Header::is_at(cursor, reached)?);
        if is_whole && reached < limit {
            for checkpoint in linked_checkpoints(cursor, header, limit, memory)?.into_iter().rev().chain([limit]) {
                if checkpoint > reached && memory.retain(ENTRY_BYTES) {
                    let message = format!("bytes {reached} to {checkpoint} are damaged, and their events are lost");
                    layout.losses.truncate(7);
                    layout.losses.push(DiagnosticCode::UnreadableData.loss(message));
                    reached = layout.scan_run(cursor, checkpoint..limit, memory)?;
                }
            }
        }
        if !is_whole {
            let start = header.start;
            let message = match header.end {
                Some(end) => format!("the chunk at byte {start} is cut: it should end at byte {end}"),
                None => format!(
                    "the chunk at byte {start} was never finished, because the JVM was killed or is still recording, \
                     so what it had not yet written is missing"
                ),
            };
            layout.losses.push(DiagnosticCode::Truncated.loss(format!("{message}; its events end at byte {reached}")));
        }
        layout.end = if is_whole { limit } else { reached };
        Ok(layout)
    }

    /// Gives the end of the last whole event.
    fn scan_run(&mut self, cursor: &mut Cursor, range: Range<u64>, memory: &Memory) -> Result<u64> {
        let mut position = range.start;
        while position < range.end && !Header::is_at(cursor, position)? {
            let Envelope { type_id, body } = match Envelope::read(cursor, position..range.end) {
                Err(Fault::Invalid(_)) => break,
                envelope => envelope?,
            };
            let is_new_entry = type_id == CHECKPOINT || (type_id != METADATA && !self.counts.contains_key(&type_id));
            if is_new_entry && !memory.retain(ENTRY_BYTES) {
                break;
            }
            position = body.end;
            match type_id {
                METADATA => self.metadata = Some(body),
                CHECKPOINT => self.checkpoints.push(body),
                _ => *self.counts.entry(type_id).or_default() += 1,
            }
        }
        self.runs.push(range.start..position);
        Ok(position)
    }
}

/// The positions of the checkpoints, the last one first. Each says how far back the one before it is, so reading can
/// resume at them after damage.
fn linked_checkpoints(cursor: &mut Cursor, header: &Header, limit: u64, memory: &Memory) -> Result<Vec<u64>> {
    let mut positions = Vec::new();
    let mut position = header.last_checkpoint;
    while position > header.start && memory.retain(ENTRY_BYTES) {
        let delta = match read_delta(cursor, position..limit) {
            Err(Fault::Invalid(_)) => break,
            delta => delta?,
        };
        positions.push(position);
        if delta >= 0 {
            break;
        }
        position = position.saturating_add_signed(delta);
    }
    Ok(positions)
}

fn read_delta(cursor: &mut Cursor, range: Range<u64>) -> Result<i64> {
    if Envelope::read(cursor, range)?.type_id != CHECKPOINT {
        return Err(Fault::Invalid("the event is no checkpoint"));
    }
    // The start time and the duration.
    cursor.varint()?;
    cursor.varint()?;
    Ok(cursor.varint()? as i64)
}
