//! The memory of a statement's joins, sorts and groupings, which comes out of the server's budget for queries.

use std::fmt;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

use crate::source::{Memory, Source};

/// The budget is asked in steps of this size, since all queries share its lock.
const STEP_BYTES: usize = 256 << 10;

/// An operator that is refused memory moves its rows to disk if it can.
pub struct StatementPool {
    shares: FairSpillPool,
    /// The memory that covers `shares`, and its size.
    held: Mutex<(Box<dyn Memory>, usize)>,
}

impl StatementPool {
    /// Operators get half of the statement's memory. The rest is for scans, and for what DataFusion does not count.
    pub fn new(source: &dyn Source) -> Self {
        Self { shares: FairSpillPool::new(source.max_bytes() / 2), held: Mutex::new((source.memory(), 0)) }
    }

    fn cover_shares(&self) -> std::io::Result<()> {
        let (memory, held_bytes) = &mut *self.held.lock();
        let bytes = self.shares.reserved().next_multiple_of(STEP_BYTES);
        if bytes != *held_bytes {
            memory.resize(bytes)?;
            *held_bytes = bytes;
        }
        Ok(())
    }
}

impl MemoryPool for StatementPool {
    fn name(&self) -> &str {
        "statement"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shares.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shares.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.shares.grow(reservation, additional);
        // The memory is in use already. If the budget has no room for it, the next `try_grow` fails.
        self.cover_shares().ok();
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.shares.shrink(reservation, shrink);
        // This fails only while an earlier `grow` is not covered.
        self.cover_shares().ok();
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.shares.try_grow(reservation, additional)?;
        self.cover_shares().map_err(|error| {
            self.shares.shrink(reservation, additional);
            DataFusionError::ResourcesExhausted(error.to_string())
        })
    }

    fn reserved(&self) -> usize {
        self.shares.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.shares.memory_limit()
    }
}

impl fmt::Display for StatementPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shares.fmt(f)
    }
}

impl fmt::Debug for StatementPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.shares, f)
    }
}
