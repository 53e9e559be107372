//! The ways in which one packet can be unreadable.

use std::io;

use crate::common::protobuf::WireError;

/// These limits are generous: a real packet has one payload, and its defaults or snapshot take some dozen bytes.
pub const MAX_PARTS: usize = 1024;
pub const MAX_SETTINGS_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("it expands to more than a record may hold; raise the limit with --max-record-size")]
    TooLarge,
    #[error("the trace inflates to more than the limit; raise it with --max-inflated-size")]
    TooMuchInflated,
    #[error("its compressed packets are damaged: {0}")]
    Compression(io::Error),
    #[error("it has more than {MAX_PARTS} parts, or {MAX_SETTINGS_BYTES} bytes of defaults or clocks")]
    Implausible,
    #[error("it is compressed twice")]
    CompressedTwice,
    #[error("its clock has no snapshot")]
    UnknownClock,
    /// A temporary file failed. Unlike the other faults, this ends the reading.
    #[error(transparent)]
    Scratch(#[from] io::Error),
}
