//! Statistics over a series of runs.

pub mod robust;
pub mod shifts;
