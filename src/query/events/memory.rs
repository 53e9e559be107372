//! Memory pools: their peaks, their totals and what was never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{LiveBytes, PoolRow};
use tracedock_client::api::{Page, StackFrame};
use tracedock_model::{Allocation, EarlierBlocks, SiteId};
use utoipa::{IntoParams, ToSchema};

use crate::error::Result;
use crate::query::engine::{Paging, Scope, View};

/// A pool's counter is named with this before the pool's name.
const COUNTER_PREFIX: &str = "memory.";
/// About what a stack takes in a table beside its frames.
const STACK_BYTES: usize = 128;
/// Stacks with nothing live are dropped whenever a table has doubled, from this size on.
const MIN_SWEEP_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MemoryParams {
    /// How many call stacks of what was never freed to list for each pool.
    #[param(default = 100)]
    pub stacks: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct PoolItem {
    /// `default`, or the name that the program gave it.
    pub name: String,
    /// The counter whose points follow its size.
    pub counter: String,
    /// Null if that counter has no points.
    pub peak_bytes: Option<i64>,
    pub allocations: i64,
    pub allocated_bytes: i64,
    pub frees: i64,
    pub freed_bytes: i64,
    /// Not freed so far. In an ended session, never freed. In a part of a recording, all that was live at its end.
    pub live_blocks: i64,
    pub live_bytes: i64,
    /// The live blocks by where they were allocated, most bytes first.
    pub leaks: Vec<LeakItem>,
}

#[derive(Serialize, ToSchema)]
pub struct LeakItem {
    pub blocks: i64,
    pub bytes: i64,
    /// Leaf first. Empty for allocations that were recorded without one.
    pub stack: Vec<StackFrame>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Amount {
    blocks: i64,
    bytes: i64,
}

impl Amount {
    fn add(&mut self, blocks: i64, bytes_each: i64) {
        self.merge(Self { blocks, bytes: bytes_each.saturating_mul(blocks) });
    }

    fn merge(&mut self, other: Self) {
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

#[derive(Default)]
struct Pool {
    /// What was live when the session began.
    earlier: Amount,
    allocated: Amount,
    freed: Amount,
    /// The live blocks by stack. A free carries its allocation's stack, so no table of addresses is needed.
    live: HashMap<Vec<SiteId>, Amount>,
    /// About how much memory `live` takes.
    table_bytes: usize,
    /// What `table_bytes` was after the last sweep.
    swept_bytes: usize,
}

impl Pool {
    fn add_earlier(&mut self, &EarlierBlocks { ref stack, blocks, bytes, .. }: &EarlierBlocks) {
        self.earlier.merge(Amount { blocks, bytes });
        self.live.entry(stack.clone()).or_default().merge(Amount { blocks, bytes });
    }

    /// Earlier blocks that were listed without their stacks are freed under them, so those frees move to the same entry.
    fn settle_earlier(&mut self) {
        let mut unplaced = Amount::default();
        self.live.extract_if(|_, amount| amount.blocks < 0).for_each(|(_, amount)| unplaced.merge(amount));
        self.live.entry(Vec::new()).or_default().merge(unplaced);
    }

    fn add(&mut self, Allocation { bytes, is_free, stack, .. }: &Allocation) {
        if *is_free { &mut self.freed } else { &mut self.allocated }.add(1, *bytes);
        let blocks = if *is_free { -1 } else { 1 };
        if let Some(amount) = self.live.get_mut(stack) {
            return amount.add(blocks, *bytes);
        }
        self.live.entry(stack.clone()).or_default().add(blocks, *bytes);
        self.table_bytes += stack_bytes(stack);
        if self.table_bytes > MIN_SWEEP_BYTES.max(2 * self.swept_bytes) {
            self.live.retain(|_, amount| *amount != Amount::default());
            self.table_bytes = self.live.keys().map(|stack| stack_bytes(stack)).sum();
            self.swept_bytes = self.table_bytes;
        }
    }
}

fn stack_bytes(stack: &[SiteId]) -> usize {
    STACK_BYTES + size_of_val(stack)
}

/// The peak and the leak of each pool. The allocations are read only if the summary lacks the live bytes.
pub fn pool_sizes(view: &View) -> Result<Vec<PoolRow>> {
    if let Some(live_bytes) = &view.summary().live_bytes {
        return Ok(PoolRow::all(&view.contents, live_bytes));
    }
    let mut live_bytes = LiveBytes::default();
    let add = |events: &mut Vec<Allocation>| {
        live_bytes.add(events);
        Ok(())
    };
    view.scan(|_| true, add)?;
    Ok(PoolRow::all(&view.contents, &live_bytes))
}

pub fn memory(view: &View, params: &MemoryParams, paging: &Paging) -> Result<Page<PoolItem>> {
    let catalog = view.catalog();
    let mut pools = BTreeMap::<&str, Pool>::new();
    view.memory.keep(2 * EarlierBlocks::weight(&view.contents.earlier_blocks))?;
    for blocks in &view.contents.earlier_blocks {
        pools.entry(&catalog.counter(blocks.pool).name).or_default().add_earlier(blocks);
    }
    Scope::default().resolve(view)?.gather(view, |event: &Allocation| {
        let mut bytes = 0;
        let pool = pools.entry(&catalog.counter(event.pool).name).or_insert_with(|| {
            bytes = 4 * size_of::<Pool>() as isize;
            Pool::default()
        });
        bytes -= pool.table_bytes as isize;
        pool.add(event);
        bytes + pool.table_bytes as isize
    })?;

    paging.draft(pools)?.try_fill(&view.memory, |(counter, mut pool)| {
        if pool.earlier.blocks > 0 {
            pool.settle_earlier();
        }
        let Pool { earlier: mut at_end, allocated, freed, live, .. } = pool;
        at_end.merge(allocated);
        let sizes = view.summary().counters.iter().filter(|(id, _)| catalog.counter(**id).name == counter);
        let mut leaks: Vec<_> = live.into_iter().filter(|(_, amount)| amount.blocks > 0).collect();
        leaks.sort_by(|a, b| (Reverse(a.1.bytes), &a.0).cmp(&(Reverse(b.1.bytes), &b.0)));
        leaks.truncate(params.stacks.unwrap_or(100).into());
        let leak =
            |(stack, Amount { blocks, bytes }): (Vec<_>, _)| Ok(LeakItem { blocks, bytes, stack: view.stack(&stack)? });
        Ok(PoolItem {
            name: counter.strip_prefix(COUNTER_PREFIX).unwrap_or(counter).to_owned(),
            counter: counter.to_owned(),
            peak_bytes: sizes.map(|(_, stats)| stats.max as i64).max(),
            allocations: allocated.blocks,
            allocated_bytes: allocated.bytes,
            frees: freed.blocks,
            freed_bytes: freed.bytes,
            live_blocks: at_end.blocks.saturating_sub(freed.blocks),
            live_bytes: at_end.bytes.saturating_sub(freed.bytes),
            leaks: leaks.into_iter().map(leak).collect::<Result<_>>()?,
        })
    })
}
