//! The blocks of memory that are in use during a range of time.

use tracedock_model::{Allocation, Event};
use tracedock_sort::Sorter;

use super::View;
use crate::error::Result;
use crate::query::engine::scope::Window;

const SORT_BYTES: usize = 16 << 20;
const BATCH_BYTES: usize = 1 << 20;

/// Visits the allocation and the free of each block of memory whose life overlaps the window's range. Without its free,
/// a block that outlives the range would look like a leak.
///
/// An allocation does not say when it is freed, so all of the session's are read and paired by address.
pub fn scan(view: &View, window: &Window, mut visit: impl FnMut(Vec<Allocation>) -> Result<()>) -> Result<()> {
    let _held = view.memory.hold(SORT_BYTES.min(view.events().saturating_mul(2 * size_of::<Allocation>())))?;
    let mut sorter = Sorter::<Allocation>::new(SORT_BYTES);
    view.scan(|_| true, |events| Ok(events.iter().try_for_each(|event| sorter.push(event))?))?;

    let (from_ns, to_ns) = window.bounds();
    let mut events = sorter.finish()?.peekable();
    let mut batch = Vec::new();
    let mut batch_bytes = 0;
    while let Some(first) = events.next().transpose()? {
        let is_its_free = |next: &Allocation| {
            !first.is_free && next.is_free && (next.pool, next.address) == (first.pool, first.address)
        };
        let free = events.next_if(|next| next.as_ref().is_ok_and(is_its_free)).transpose()?;
        let last = free.as_ref().unwrap_or(&first);
        if first.time_ns >= to_ns || (last.is_free && last.time_ns < from_ns) {
            continue;
        }
        if !window.admits_track(first.track) && !window.admits_track(last.track) {
            continue;
        }
        for event in std::iter::once(first).chain(free) {
            batch_bytes += size_of::<Allocation>() + event.heap_bytes();
            batch.push(event);
        }
        if batch_bytes >= BATCH_BYTES {
            visit(std::mem::take(&mut batch))?;
            batch_bytes = 0;
        }
    }
    visit(batch)
}
