//! The decoder's state for each kind of event.

pub mod gpu;
pub mod intervals;
pub mod locks;
pub mod memory;
pub mod messages;
pub mod plain_zones;
pub mod plots;
pub mod stacks;
mod waits;
pub mod zones;
