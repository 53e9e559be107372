//! The `.tracy` file that Tracy's viewer and `tracy-capture` save: their finished model, in compressed blocks.
//!
//! The layout follows Tracy's `server/TracyWorker.cpp` (`Worker::Write` and the constructor that loads a file) and
//! `server/TracyFileRead.hpp`, as of 0.14.0. It is little-endian and packed. A list is a u64 count and its entries, and
//! most times are differences from the time before. No section has a length, so each must be walked.

mod read;
mod scratch;
#[cfg(test)]
mod tests;
mod write;

use crate::{Export, Format, Head, Input, ReadError, Recorder};

pub struct TracyFile;

impl Format for TracyFile {
    fn name(&self) -> &'static str {
        "tracy-file"
    }

    fn recognises(&self, head: &Head) -> bool {
        [STREAMS_MAGIC, LZ4_MAGIC, ZSTD_MAGIC].iter().any(|magic| head.bytes.starts_with(magic))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read::read(input, recorder)
    }
}

pub const EXPORT: Export = Export {
    name: "tracy",
    content_type: "application/octet-stream",
    extension: "tracy",
    suits: |recording| recording.about().counts.spans + recording.about().counts.open_spans > 0,
    write: |recording, _, out| write::write(recording, out),
};

/// From 0.11. A codec and a number of streams follow.
const STREAMS_MAGIC: [u8; 4] = *b"tr\xfdP";
/// Up to 0.10: one stream of LZ4 or of zstd.
const LZ4_MAGIC: [u8; 4] = *b"tlZ\x04";
const ZSTD_MAGIC: [u8; 4] = *b"tZst";
/// What every block but the last inflates to.
const BLOCK_BYTES: usize = 64 << 10;

/// Tracy keeps the times of zones in 48 bits, with a sign.
const TIME_LIMIT_NS: i64 = 1 << 47;
/// Every file has a list of context switches for each of this many CPUs.
const CPU_LISTS: usize = 256;
/// The colour of a message that has none.
const NO_COLOR: u32 = u32::MAX;

/// The flags of a reference to a string.
const REF_IS_POSITION: u8 = 1;
const REF_IS_SET: u8 = 2;

/// The types of plot, and the units of their formats by number.
const USER_PLOT: u8 = 0;
const CPU_PLOT: u8 = 2;
const POWER_PLOT: u8 = 3;
const PLOT_UNITS: [&str; 4] = ["", "bytes", "percent", "watt"];

/// The steps of taking a lock. Those of a shared hold are higher by `LOCK_SHARED`.
const LOCK_WAIT: u8 = 0;
const LOCK_OBTAIN: u8 = 1;
const LOCK_RELEASE: u8 = 2;
const LOCK_SHARED: u8 = 3;

/// Our names for what Tracy leaves unnamed.
const DEFAULT_FRAME_SET: &str = "Frame";
const CPU_COUNTER: &str = "CPU usage";
const POOL_PREFIX: &str = "memory.";
const DEFAULT_POOL: &str = "default";
