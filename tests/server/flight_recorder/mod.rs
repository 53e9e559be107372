//! Which parts of a recording stay. The recordings here are streams, with parts of one second by their own clock.

mod by_hand;
mod conditions;
pub mod recording;
mod sizes;
mod stalls_and_crashes;
mod tracy;
mod window;
