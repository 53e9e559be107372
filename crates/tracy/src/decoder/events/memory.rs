//! Allocations and frees. A free gives only an address, so every live block is remembered.

use std::cmp::Reverse;
use std::collections::hash_map::{self, Entry};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use tracedock_model::{Allocation, Counter, CounterId, EarlierBlocks, Point, SiteId, TrackId};

use crate::decoder::names::{Names, Unnamed};
use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Limited, Output};
use crate::decoder::queries::Query;
use crate::naming::{DEFAULT_POOL, POOL_PREFIX};

/// Where and when a pool changed.
#[derive(Clone, Copy)]
pub struct Change {
    /// The pointer to the pool's name, or 0 for the default pool.
    pub pool: u64,
    pub time_ns: i64,
    pub track: TrackId,
}

struct Block {
    bytes: i64,
    stack: Rc<[SiteId]>,
}

struct Pool {
    counter: CounterId,
    bytes: i64,
    blocks: HashMap<u64, Block>,
}

impl Pool {
    fn record_size(&mut self, difference: i64, time_ns: i64, out: &mut Output) {
        self.bytes = self.bytes.saturating_add(difference);
        out.push(Point { builtin: true, ..Point::new(self.counter, time_ns, self.bytes as f64) });
    }
}

/// The blocks of a pool that was emptied at once. There may be more of them than one batch holds.
pub struct Discarded {
    counter: CounterId,
    change: Change,
    blocks: hash_map::IntoIter<u64, Block>,
}

impl Discarded {
    /// Records the free of one block. Returns `false` if none was left.
    pub fn free_next(&mut self, out: &mut Output) -> bool {
        let Some((address, block)) = self.blocks.next() else { return false };
        record(self.counter, self.change, address, &block, true, out);
        true
    }
}

pub struct Memory {
    pools: HashMap<u64, Pool>,
    stacks: HashSet<Rc<[SiteId]>>,
    unknown_free: Notice,
}

impl Memory {
    pub fn new(misses_allocations: bool) -> Self {
        let unknown_free = if misses_allocations { Notice::FreeOfEarlierBlock } else { Notice::UnknownFree };
        Self { pools: HashMap::default(), stacks: HashSet::default(), unknown_free }
    }

    pub fn allocate(
        &mut self,
        change: Change,
        (address, bytes): (u64, i64),
        stack: &[SiteId],
        names: &mut Names,
        out: &mut Output,
    ) -> Limited {
        // A null pointer is an allocation that failed.
        if address == 0 {
            return Ok(());
        }
        let block = Block { bytes, stack: self.intern(stack, out) };
        let pool = match self.pools.entry(change.pool) {
            Entry::Occupied(pool) => pool.into_mut(),
            Entry::Vacant(place) => {
                let counter = out.new_counter()?;
                let prefix = [POOL_PREFIX, if change.pool == 0 { DEFAULT_POOL } else { "" }].concat();
                let unnamed = Unnamed::Counter(counter, Counter::new(prefix, "bytes"));
                names.name_later((Query::String, change.pool), unnamed, out);
                place.insert(Pool { counter, bytes: 0, blocks: HashMap::default() })
            }
        };
        let mut difference = bytes;
        if let Some(old) = pool.blocks.remove(&address) {
            out.count(Notice::DoubleAllocation);
            record(pool.counter, change, address, &old, true, out);
            difference -= old.bytes;
        }
        record(pool.counter, change, address, &block, false, out);
        pool.blocks.insert(address, block);
        pool.record_size(difference, change.time_ns, out);
        Ok(())
    }

    fn intern(&mut self, stack: &[SiteId], out: &mut Output) -> Rc<[SiteId]> {
        self.stacks.get(stack).cloned().unwrap_or_else(|| {
            out.retain(ENTRY_BYTES + size_of_val(stack));
            let stack = Rc::<[SiteId]>::from(stack);
            self.stacks.insert(stack.clone());
            stack
        })
    }

    pub fn free(&mut self, change: Change, address: u64, out: &mut Output) {
        if let Some(pool) = self.pools.get_mut(&change.pool)
            && let Some(block) = pool.blocks.remove(&address)
        {
            record(pool.counter, change, address, &block, true, out);
            pool.record_size(-block.bytes, change.time_ns, out);
        } else if address != 0 {
            out.count(self.unknown_free);
        }
    }

    /// Tells the part that begins at `time_ns` how large each pool is, and where its live blocks were allocated.
    pub fn carry_over(&mut self, time_ns: i64, out: &mut Output) {
        for stack in self.stacks.extract_if(|stack| Rc::strong_count(stack) == 1) {
            out.release(ENTRY_BYTES + size_of_val(&*stack));
        }
        let mut sums = HashMap::default();
        for pool in self.pools.values_mut().filter(|pool| !pool.blocks.is_empty()) {
            pool.record_size(0, time_ns, out);
            for Block { bytes, stack } in pool.blocks.values() {
                let sum = sums.entry((pool.counter, stack.as_ptr())).or_insert_with(|| EarlierBlocks {
                    pool: pool.counter,
                    stack: stack.to_vec(),
                    ..EarlierBlocks::default()
                });
                sum.blocks += 1;
                sum.bytes = sum.bytes.saturating_add(*bytes);
            }
        }
        out.batch.earlier_blocks = keep_largest(sums.into_values().collect(), out);
    }

    pub fn discard(&mut self, change: Change, out: &mut Output) -> Option<Discarded> {
        let pool = self.pools.get_mut(&change.pool)?;
        pool.record_size(pool.bytes.saturating_neg(), change.time_ns, out);
        Some(Discarded { counter: pool.counter, change, blocks: std::mem::take(&mut pool.blocks).into_iter() })
    }
}

/// Fits the sums into [`EarlierBlocks::MAX`] rows. The smallest lose their stacks, and become one row for each pool.
fn keep_largest(mut sums: Vec<EarlierBlocks>, out: &mut Output) -> Vec<EarlierBlocks> {
    sums.sort_by(|a, b| (Reverse(a.bytes), a.pool, &a.stack).cmp(&(Reverse(b.bytes), b.pool, &b.stack)));
    let mut rest = HashMap::<CounterId, EarlierBlocks>::default();
    while sums.len() + rest.len() > EarlierBlocks::MAX
        && let Some(EarlierBlocks { pool, blocks, bytes, .. }) = sums.pop()
    {
        out.count(Notice::TooManyLiveStacks);
        let sum = rest.entry(pool).or_insert_with(|| EarlierBlocks { pool, ..EarlierBlocks::default() });
        sum.blocks += blocks;
        sum.bytes = sum.bytes.saturating_add(bytes);
    }
    sums.extend(rest.into_values().take(EarlierBlocks::MAX));
    sums
}

fn record(pool: CounterId, change: Change, address: u64, block: &Block, is_free: bool, out: &mut Output) {
    if is_free {
        out.release(ENTRY_BYTES);
    } else {
        out.retain(ENTRY_BYTES);
    }
    let Change { time_ns, track, .. } = change;
    let stack = block.stack.to_vec();
    out.push(Allocation { pool, time_ns, track: Some(track), address, bytes: block.bytes, is_free, stack });
}
