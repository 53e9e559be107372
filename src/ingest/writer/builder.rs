//! Gathers a writer's events into blocks. Nothing here touches the database.

use std::collections::HashMap;
use std::ops::Range;

use tracedock_blocks::{Block, BlockInfo, Stored};
use tracedock_model::{Batch, Kind};

use super::partition;
use crate::error::Result;

#[derive(Default)]
pub struct BlockBuilder {
    /// The session's blocks of events, as they will be after the next commit.
    pub index: Vec<BlockInfo>,
    /// The number that the next block must have.
    pub next_seq: i64,
    /// Events that are in the summary and not yet in a block.
    pub buffer: Batch,
    buffer_weights: HashMap<Kind, usize>,
    pub changes: BlockChanges,
}

/// What has happened to the blocks since the last commit.
#[derive(Default)]
pub struct BlockChanges {
    pub has_new_blocks: bool,
    /// The new blocks that are still in memory.
    pub unsent: Vec<Block>,
    /// The new blocks that are in the database, hidden until the commit publishes them.
    pub staged: Option<Range<i64>>,
    pub retired: Vec<i64>,
    pub added_bytes: i64,
}

impl BlockBuilder {
    pub fn new(index: Vec<BlockInfo>, next_seq: i64) -> Self {
        Self { index, next_seq, ..Self::default() }
    }

    /// Takes the events, and encodes those of their kind once they nearly fill `share` bytes.
    pub fn add<E: Stored>(&mut self, events: &mut Vec<E>, share: usize) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        // Events that fill a block by themselves are encoded in place, which saves copying them to the buffer.
        if E::of(&self.buffer).is_empty() && size_of_val(&events[..]) >= share / 2 {
            return self.encode(events);
        }
        let weight = self.buffer_weights.entry(E::KIND).or_default();
        *weight += E::weight(events);
        E::of_mut(&mut self.buffer).append(events);
        if *weight >= share * 3 / 4 { self.flush::<E>() } else { Ok(()) }
    }

    pub fn flush<E: Stored>(&mut self) -> Result<()> {
        let mut events = self.take_buffered::<E>();
        self.encode(&mut events)
    }

    pub fn take_buffered<E: Stored>(&mut self) -> Vec<E> {
        self.buffer_weights.remove(&E::KIND);
        std::mem::take(E::of_mut(&mut self.buffer))
    }

    /// Makes blocks of the events at once, and leaves the vector empty.
    pub fn encode<E: Stored>(&mut self, events: &mut Vec<E>) -> Result<()> {
        for chunk in partition::into_blocks(events) {
            self.push(Block::encode(self.next_seq, chunk)?);
        }
        events.clear();
        Ok(())
    }

    pub fn push(&mut self, block: Block) {
        self.index.push(block.info.clone());
        self.push_unindexed(block);
    }

    /// Adds a block that holds no events, such as a piece of an uploaded file.
    pub fn push_unindexed(&mut self, block: Block) {
        self.next_seq += 1;
        self.changes.has_new_blocks = true;
        self.changes.added_bytes += block.info.bytes;
        self.changes.unsent.push(block);
    }

    /// Takes blocks out of the session at the next commit. `old` must be sorted by `seq`.
    pub fn retire(&mut self, old: &[BlockInfo]) {
        self.index.retain(|info| old.binary_search_by_key(&info.seq, |old| old.seq).is_err());
        self.changes.added_bytes -= old.iter().map(|info| info.bytes).sum::<i64>();
        self.changes.retired.extend(old.iter().map(|info| info.seq));
    }

    /// The index entries of one kind of event, oldest first.
    pub fn of_kind<E: Stored>(&self) -> impl DoubleEndedIterator<Item = &BlockInfo> {
        self.index.iter().filter(|info| info.holds::<E>())
    }

    pub fn unsent_bytes(&self) -> usize {
        self.changes.unsent.iter().map(|block| block.data.len()).sum()
    }
}
