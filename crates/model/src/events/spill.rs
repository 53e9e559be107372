//! The order of events in a sort that may spill to disk.

use tracedock_sort::Spill;

use crate::{Allocation, CounterId, Span, TrackId};

impl Spill for Span {
    type Key = (TrackId, Option<i64>, i64, Option<u16>);

    fn key(&self) -> Self::Key {
        self.order()
    }
}

/// In this order a free follows its allocation.
impl Spill for Allocation {
    type Key = (CounterId, u64, i64);

    fn key(&self) -> Self::Key {
        (self.pool, self.address, self.time_ns)
    }
}
