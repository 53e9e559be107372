//! Work that no request waits for.

pub mod compaction;
pub mod gauges;
pub mod lease;
pub mod offload;
pub mod reclaim_space;
mod recording_size;
pub mod retention;
