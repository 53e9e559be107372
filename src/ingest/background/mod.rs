//! Work that no request waits for.

pub mod gauges;
pub mod housekeeping;
pub mod janitor;
pub mod lease;
pub mod retention;
