//! Memory pools: their peaks, their totals and what was never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::view::StackFrame;
use super::{Page, Paging, View};
use crate::error::Result;
use crate::limits::LimitExceeded;
use crate::model::{Allocation, SiteId};

/// A pool's counter is named with this before the pool's name.
const COUNTER_PREFIX: &str = "memory.";
const MAX_LIVE_STACKS: usize = 500_000;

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
    /// Not freed so far. In an ended session, never freed.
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
        self.blocks += blocks;
        self.bytes = self.bytes.saturating_add(bytes_each.saturating_mul(blocks));
    }
}

#[derive(Default)]
struct Pool {
    allocated: Amount,
    freed: Amount,
    /// A free carries its allocation's stack, so this needs no table of addresses.
    live: HashMap<Vec<SiteId>, Amount>,
}

impl Pool {
    fn add(&mut self, Allocation { bytes, is_free, stack, .. }: Allocation) -> Result<()> {
        if is_free { &mut self.freed } else { &mut self.allocated }.add(1, bytes);
        self.live.entry(stack).or_default().add(if is_free { -1 } else { 1 }, bytes);
        if self.live.len() > 2 * MAX_LIVE_STACKS {
            self.live.retain(|_, amount| *amount != Amount::default());
            if self.live.len() > MAX_LIVE_STACKS {
                return Err(LimitExceeded::fixed("the number of call stacks with live memory", MAX_LIVE_STACKS).into());
            }
        }
        Ok(())
    }
}

pub fn memory(view: &View, params: &MemoryParams, paging: &Paging) -> Result<Page<PoolItem>> {
    let catalog = view.catalog();
    let mut pools = BTreeMap::<&str, Pool>::new();
    let add = |allocations: &mut Vec<Allocation>| {
        allocations
            .drain(..)
            .try_for_each(|event| pools.entry(&catalog.counter(event.pool).name).or_default().add(event))
    };
    view.scan(|_| true, add)?;

    Ok(paging.slice(pools)?.map(|(counter, Pool { allocated, freed, live })| {
        let sizes = view.summary().counters.iter().filter(|(id, _)| catalog.counter(**id).name == counter);
        let mut leaks: Vec<_> = live.into_iter().filter(|(_, amount)| amount.blocks > 0).collect();
        leaks.sort_by(|a, b| (Reverse(a.1.bytes), &a.0).cmp(&(Reverse(b.1.bytes), &b.0)));
        leaks.truncate(params.stacks.unwrap_or(100).into());
        let leak =
            |(stack, Amount { blocks, bytes }): (Vec<_>, _)| LeakItem { blocks, bytes, stack: view.stack(&stack) };
        PoolItem {
            name: counter.strip_prefix(COUNTER_PREFIX).unwrap_or(counter).to_owned(),
            counter: counter.to_owned(),
            peak_bytes: sizes.map(|(_, stats)| stats.max as i64).max(),
            allocations: allocated.blocks,
            allocated_bytes: allocated.bytes,
            frees: freed.blocks,
            freed_bytes: freed.bytes,
            live_blocks: allocated.blocks - freed.blocks,
            live_bytes: allocated.bytes.saturating_sub(freed.bytes),
            leaks: leaks.into_iter().map(leak).collect(),
        }
    }))
}
