//! Profiles whose values only grow, such as the allocations of a Go program since it started.

pub mod growth;
pub mod mixed_pushes;
