//! Lists and totals of each kind of event within one session.

pub mod arrivals;
mod condition;
pub mod counters;
pub mod intervals;
pub mod kernels;
pub mod lists;
pub mod lock_holders;
pub mod memory;
pub mod sources;
pub mod spans;
