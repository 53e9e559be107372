//! Merges small blocks. A live source commits every second, and would otherwise leave a block for every second.

use tracedock_blocks::{BlockInfo, Stored, TARGET_ROWS};

use super::builder::BlockBuilder;
use super::transaction::LeasedSession;
use crate::ingest::memory_budget::BLOCK_WEIGHT;

const SMALL_ROWS: i64 = TARGET_ROWS as i64 / 32;
const SMALL_BYTES: i64 = 16 << 10;
const MERGE_COUNT: usize = 16;
const MAX_MERGED_WEIGHT: usize = 4 * BLOCK_WEIGHT;

/// Moves the events of a run of small, committed blocks back to the front of the buffer, and retires those blocks.
///
/// Only the newest blocks of a kind are merged, so events that have no time keep their order.
pub fn merge_small_blocks<E: Stored>(blocks: &mut BlockBuilder, lease: &LeasedSession) {
    if E::of(&blocks.buffer).is_empty() {
        return;
    }
    let first_staged = blocks.changes.staged.as_ref().map_or(i64::MAX, |staged| staged.start);
    let committed = lease.session.storage.next_block.min(first_staged);
    let is_small = |info: &&BlockInfo| info.rows < SMALL_ROWS && info.bytes < SMALL_BYTES && info.seq < committed;
    let mut small: Vec<_> = blocks.of_kind::<E>().rev().take_while(is_small).take(MERGE_COUNT).cloned().collect();
    if small.len() < MERGE_COUNT {
        return;
    }
    small.reverse();
    let mut merged = Vec::new();
    let mut events = Vec::new();
    for info in &small {
        if let Err(error) = lease.read_block(blocks, info).and_then(|block| Ok(block.decode::<E>(&mut events)?)) {
            // Merging only saves space, so trouble with it must not end a capture.
            tracing::warn!(session = %lease.session.id, %error, "small blocks are left unmerged");
            return;
        }
        merged.append(&mut events);
        // A block that is small as stored may hold megabytes of one repeated text.
        if E::weight(&merged) > MAX_MERGED_WEIGHT {
            return;
        }
    }
    E::of_mut(&mut blocks.buffer).splice(..0, merged);
    blocks.retire(&small);
}
