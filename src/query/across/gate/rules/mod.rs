//! When a difference from the baseline counts as a regression.

pub mod functions;
pub mod pools;
mod sampling;
pub mod timing_rules;
pub mod timings;
