//! Allocations and frees of memory.

use serde::{Deserialize, Serialize};
use tracedock_sort::Spill;

use crate::*;

/// A block of memory being allocated or freed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// The counter that follows the pool's size. Its name is the pool's.
    pub pool: CounterId,
    pub time_ns: i64,
    pub track: Option<TrackId>,
    pub address: u64,
    pub bytes: i64,
    pub is_free: bool,
    /// Where the block was allocated. A free repeats it, so that a sum by stack gives what was never freed.
    pub stack: Vec<SiteId>,
}

impl Event for Allocation {
    in_batch!(Allocation, allocations);
    const TABLE: Option<Table> = Some(Table { name: "allocations", rank: 6 });
    accessors! { allocation:
        time_ns -> Option<i64> = Some(allocation.time_ns);
        track_id -> Option<TrackId> = allocation.track;
        stack -> &[SiteId] = &allocation.stack;
        heap_bytes -> usize = size_of_val(&*allocation.stack);
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(self.track.as_mut(), Some(&mut self.time_ns));
        visitor.counter(&mut self.pool);
        visitor.stack(&mut self.stack);
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            required pool by Split;
            required time_ns by Delta;
            optional track by Split;
            required address by Split;
            required bytes by Split;
            flag is_free;
            list stack;
        }
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("pool", &catalog.counter(self.pool).name);
        row.integer("time_ns", self.time_ns);
        row.integer("bytes", self.bytes);
        row.flag("is_free", self.is_free);
        row.hexadecimal("address", Some(self.address));
        row.track(catalog, self.track);
        row.stack(catalog, &self.stack);
    }
}

/// The blocks of one pool and one stack that were allocated before a session began, and were live then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EarlierBlocks {
    pub pool: CounterId,
    pub stack: Vec<SiteId>,
    pub blocks: i64,
    pub bytes: i64,
}

impl EarlierBlocks {
    /// The most that a session has. Each commit stores them again with the summary.
    pub const MAX: usize = 10_000;

    pub fn weight(all: &[Self]) -> usize {
        size_of_val(all) + all.iter().map(|blocks| size_of_val(&*blocks.stack)).sum::<usize>()
    }
}

/// This order puts each free right after its allocation.
impl Spill for Allocation {
    type Key = (CounterId, u64, i64);

    fn key(&self) -> Self::Key {
        (self.pool, self.address, self.time_ns)
    }
}
