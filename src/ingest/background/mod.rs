//! Work that no request waits for.

pub mod compaction;
mod expiry;
mod fair_share;
pub mod gauges;
pub mod lease;
pub mod offload;
mod project_retention;
pub mod quota_usage;
pub mod reclaim_space;
mod recording_size;
pub mod retention;
