//! Passing on every item of a list from one run of its query.
//!
//! Following the cursors would run the query again for each page, and on a live session each page would see other events.

use std::sync::Arc;

use serde::Serialize;

use super::reply::REPLY_COPIES;
use crate::error::Result;
use crate::query::{Account, FlatRow};

/// An item's position in its list. Items of equal rank stay in the order that they were added in.
pub type Rank = [i64; 3];

/// Takes the items of a list, in any order and however many there are.
pub trait ItemSink: Send + Sync {
    /// Forgets the items so far, since a query that runs short of memory starts again.
    fn clear(&self);

    fn add(&self, rank: Rank, row: FlatRow) -> Result<()>;
}

/// The place that a list's items go to instead of a page.
#[derive(Clone)]
pub struct WholeList(pub Arc<dyn ItemSink>);

impl WholeList {
    /// Makes an item and adds it to the sink. The memory that `make` charged to the query is then released.
    pub fn add<T: Serialize>(&self, memory: &Account, rank: Rank, make: impl FnOnce() -> Result<T>) -> Result<()> {
        memory.temporarily(|| {
            let row = FlatRow::of(&make()?)?;
            memory.keep(REPLY_COPIES * row.text_bytes())?;
            self.0.add(rank, row)
        })
    }
}
