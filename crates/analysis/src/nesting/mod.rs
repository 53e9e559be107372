//! Which span lies inside which, and the depth and self time that follow from that.

pub mod by_parent_id;
pub mod by_time;
pub mod extents;
pub mod parents;
pub mod recursion;
pub mod track_order;
