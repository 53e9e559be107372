//! Numbers and units as files write them.

pub mod amd_counters;
pub mod decimal;
pub mod locale;
pub mod weights;
