//! The facts about the file that its reader and its writer share.
//!
//! The layout follows Tracy's `server/TracyWorker.cpp` (`Worker::Write` and the constructor that loads a file) and
//! `server/TracyFileRead.hpp`, as of 0.14.0. It is little-endian and packed. A list is a u64 count and its entries, and
//! most times are differences from the time before. No section has a length, so each must be walked.

use serde_json::Value;

/// The magic number from Tracy 0.11 on. A codec and a number of streams follow it.
pub const STREAMS_MAGIC: [u8; 4] = *b"tr\xfdP";
/// The magic numbers up to Tracy 0.10, whose files have one stream of LZ4 or of zstd.
pub const LZ4_MAGIC: [u8; 4] = *b"tlZ\x04";
pub const ZSTD_MAGIC: [u8; 4] = *b"tZst";
/// What every block but the last inflates to.
pub const BLOCK_BYTES: usize = 64 << 10;

/// Tracy keeps the times of zones in 48 bits, with a sign.
pub const TIME_LIMIT_NS: i64 = 1 << 47;
/// Every file has a list of context switches for each of this many CPUs.
pub const CPU_LISTS: usize = 256;
/// The colour of a message that has none.
pub const NO_COLOR: u32 = u32::MAX;

/// The flags of a reference to a string.
pub const REF_IS_POSITION: u8 = 1;
pub const REF_IS_SET: u8 = 2;

/// The types of plot.
pub const USER_PLOT: u8 = 0;
pub const CPU_PLOT: u8 = 2;
pub const POWER_PLOT: u8 = 3;

/// The types of lock event. For a shared hold, `LOCK_SHARED` is added to each.
pub const LOCK_WAIT: u8 = 0;
pub const LOCK_OBTAIN: u8 = 1;
pub const LOCK_RELEASE: u8 = 2;
pub const LOCK_SHARED: u8 = 3;

/// Formats a colour of the file, which has red in the low byte, as a `color` attribute.
pub fn color_text(color: u32) -> String {
    format!("#{:06x}", color.swap_bytes() >> 8)
}

/// The inverse of [`color_text`].
pub fn parse_color(value: &Value) -> Option<u32> {
    let digits = value.as_str()?.strip_prefix('#').filter(|digits| digits.len() == 6)?;
    u32::from_str_radix(digits, 16).ok().map(|rgb| rgb.swap_bytes() >> 8)
}
