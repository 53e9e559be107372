//! The 68 bytes that begin a chunk, and the clock that they define.

use super::cursor::{Cursor, Fault, Result};

pub const MAGIC: &[u8; 4] = b"FLR\0";
pub const HEADER_BYTES: u64 = 68;
const SECOND_NS: i64 = 1_000_000_000;

pub struct Header {
    /// Where the chunk begins. Like this one, the other positions count from the start of the file.
    pub start: u64,
    /// `None` if the recorder never finished the chunk, so that the header says nothing of its last events.
    pub end: Option<u64>,
    pub last_checkpoint: u64,
    pub clock: Clock,
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub start_unix_ns: i64,
    pub duration_ns: i64,
    start_ticks: i64,
    ticks_per_second: i64,
}

impl Header {
    /// Whether a chunk of version 1 (JDK 9 and 10) or 2 begins here.
    pub fn is_at(cursor: &mut Cursor, position: u64) -> Result<bool> {
        cursor.enter(position..u64::MAX);
        Ok(cursor.remaining() >= 7
            && cursor.byte()? == MAGIC[0]
            && matches!(cursor.bytes()?, [b'L', b'R', 0, 0, 1 | 2, 0]))
    }

    /// The position of the first chunk at or after `from`.
    pub fn find(cursor: &mut Cursor, from: u64) -> Result<Option<u64>> {
        for position in from..cursor.source_bytes() {
            if Self::is_at(cursor, position)? {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    pub fn read(cursor: &mut Cursor, start: u64) -> Result<Self> {
        cursor.enter(start..start + HEADER_BYTES);
        if cursor.remaining() < HEADER_BYTES {
            return Err(Fault::Invalid("the file ends inside its header"));
        }
        // The magic number and the version.
        cursor.skip(8)?;
        let mut numbers = [0; 7];
        for number in &mut numbers {
            *number = i64::from_be_bytes(cursor.bytes()?);
        }
        let [size, last_checkpoint, metadata, start_unix_ns, duration_ns, start_ticks, ticks_per_second] = numbers;
        if ticks_per_second <= 0 {
            return Err(Fault::Invalid("its clock has no frequency"));
        }
        // The JDK counts its flushes in this byte, and clears it at the end. async-profiler leaves `metadata` 0 until then.
        let is_finished = cursor.byte()? == 0 && metadata != 0 && size >= HEADER_BYTES as i64;
        Ok(Self {
            start,
            end: is_finished.then(|| start + size as u64),
            last_checkpoint: start.saturating_add(last_checkpoint as u64),
            clock: Clock { start_unix_ns, duration_ns, start_ticks, ticks_per_second },
        })
    }
}

impl Clock {
    pub fn end_unix_ns(self) -> i64 {
        self.start_unix_ns.saturating_add(self.duration_ns)
    }

    pub fn unix_ns(self, ticks: i64) -> i64 {
        self.start_unix_ns.saturating_add(self.span_ns(ticks.saturating_sub(self.start_ticks)))
    }

    pub fn span_ns(self, ticks: i64) -> i64 {
        let span_ns = i128::from(ticks) * i128::from(SECOND_NS) / i128::from(self.ticks_per_second);
        span_ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}
