//! The memory of a statement's joins, sorts and groupings, which comes out of the server's budget for queries.

use std::fmt;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

use crate::source::{Memory, Source};

/// The budget is asked in steps of this size, since all queries share its lock.
const STEP_BYTES: usize = 256 << 10;

/// An operator that is refused memory moves its rows to disk if it can.
///
/// To do that it sorts them, which takes up to three times as much again. DataFusion's own pools leave no room for
/// that, so here such operators are refused long before the pool is full.
pub struct StatementPool {
    max_bytes: usize,
    state: Mutex<State>,
}

struct State {
    bytes: usize,
    /// How many operators can move their rows to disk, and their part of `bytes`.
    spillers: usize,
    spillable_bytes: usize,
    /// The memory that covers `bytes`, and its size.
    memory: Box<dyn Memory>,
    covered_bytes: usize,
}

impl StatementPool {
    /// A quarter of the statement's memory is left for its scans.
    pub fn new(source: &dyn Source) -> Self {
        let state = State { bytes: 0, spillers: 0, spillable_bytes: 0, memory: source.memory(), covered_bytes: 0 };
        Self { max_bytes: source.max_bytes() / 4 * 3, state: Mutex::new(state) }
    }
}

impl State {
    fn cover(&mut self, bytes: usize) -> std::io::Result<()> {
        let bytes = bytes.next_multiple_of(STEP_BYTES);
        if bytes != self.covered_bytes {
            self.memory.resize(bytes)?;
            self.covered_bytes = bytes;
        }
        Ok(())
    }

    fn add(&mut self, reservation: &MemoryReservation, bytes: usize) {
        self.bytes += bytes;
        self.spillable_bytes += if reservation.consumer().can_spill() { bytes } else { 0 };
    }
}

impl MemoryPool for StatementPool {
    fn name(&self) -> &str {
        "statement"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.state.lock().spillers += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.state.lock().spillers -= usize::from(consumer.can_spill());
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        let state = &mut *self.state.lock();
        state.add(reservation, additional);
        // The memory is in use already. If the budget has no room for it, the next `try_grow` fails.
        state.cover(state.bytes).ok();
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        let state = &mut *self.state.lock();
        state.bytes -= shrink;
        state.spillable_bytes -= if reservation.consumer().can_spill() { shrink } else { 0 };
        // This fails only while an earlier `grow` is not covered.
        state.cover(state.bytes).ok();
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let state = &mut *self.state.lock();
        let most_spillable = self.max_bytes / 4;
        // An operator may have its equal share even if the others have taken more than theirs.
        let should_spill = reservation.consumer().can_spill()
            && state.spillable_bytes + additional > most_spillable
            && reservation.size() + additional > most_spillable / state.spillers.max(1);
        let bytes = state.bytes.saturating_add(additional);
        if should_spill || bytes > self.max_bytes || state.cover(bytes).is_err() {
            return resources_err!("{} cannot have {additional} more bytes", reservation.consumer().name());
        }
        state.add(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.state.lock().bytes
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.max_bytes)
    }
}

impl fmt::Display for StatementPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.max_bytes)
    }
}

impl fmt::Debug for StatementPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
