//! Delivers a list's items within the query's memory: as a page of up to `--max-reply-size`, or all in one run.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use tracedock_client::api::Page;

use super::FlatRow;
use super::memory_budget::Account;
use crate::error::{Code, Result};

/// An item is held as itself, as JSON, and as the room that the JSON's buffer grows into.
pub const REPLY_COPIES: usize = 3;

/// The items chosen for a page, before their ids are replaced by names. Their size as JSON is not yet known.
pub struct Draft<T> {
    pub items: Vec<T>,
    /// Whether the list goes on after `items`.
    has_more: bool,
    /// Makes the next cursor of a page that holds this many of the items.
    cursor_after: Box<dyn Fn(usize) -> String>,
    /// If this is set, filling passes every item to it, and returns an empty last page.
    pub whole_list: Option<WholeList>,
}

impl<T> Draft<T> {
    pub fn new(items: Vec<T>, has_more: bool, cursor_after: impl Fn(usize) -> String + 'static) -> Self {
        Self { items, has_more, cursor_after: Box::new(cursor_after), whole_list: None }
    }

    /// Replaces the items. `convert` must return one for each.
    pub fn with_items<U>(self, convert: impl FnOnce(Vec<T>) -> Result<Vec<U>>) -> Result<Draft<U>> {
        let Self { items, has_more, cursor_after, whole_list } = self;
        Ok(Draft { items: convert(items)?, has_more, cursor_after, whole_list })
    }

    /// Converts items until the page is full. It always takes the first, so that paging makes progress.
    pub fn fill<U: Serialize>(self, memory: &Account, mut convert: impl FnMut(T) -> U) -> Result<Page<U>> {
        self.try_fill(memory, |item| Ok(convert(item)))
    }

    /// Like [`Self::fill`], for a conversion that charges memory and so can fail.
    pub fn try_fill<U: Serialize>(self, memory: &Account, mut convert: impl FnMut(T) -> Result<U>) -> Result<Page<U>> {
        if let Some(list) = self.whole_list {
            memory.keep(size_of_val(&*self.items))?;
            list.0.clear();
            self.items.into_iter().try_for_each(|item| list.add(memory, Rank::default(), || convert(item)))?;
            return Ok(Page::empty());
        }
        let drafted = self.items.len();
        let mut items = Vec::new();
        let mut page_bytes = 0;
        for item in self.items {
            let taken = convert(item).and_then(|item| {
                let bytes = json_bytes(&item)? + 1;
                page_bytes += bytes;
                if page_bytes > memory.max_reply_bytes() && !items.is_empty() {
                    return Ok(None);
                }
                memory.keep(REPLY_COPIES * bytes).map(|()| Some(item))
            });
            match taken {
                Ok(Some(item)) => items.push(item),
                Ok(None) => break,
                // The item may fit at the start of the next page, and is refused there if it does not.
                Err(error) if error.code == Code::LimitExceeded && !items.is_empty() => break,
                Err(error) => return Err(error),
            }
            if page_bytes >= memory.max_reply_bytes() {
                break;
            }
        }
        let has_more = self.has_more || items.len() < drafted;
        Ok(Page { next_cursor: has_more.then(|| (self.cursor_after)(items.len())), items })
    }
}

/// The length of a value's JSON, measured without storing it.
pub fn json_bytes(value: &impl Serialize) -> Result<usize> {
    struct Length(usize);

    impl io::Write for Length {
        #[inline]
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut length = Length(0);
    serde_json::to_writer(&mut length, value).map_err(io::Error::other)?;
    Ok(length.0)
}

/// An item's position in its list. Items of equal rank stay in the order that they were added in.
pub type Rank = [i64; 3];

/// Takes the items of a list, in any order and however many there are.
pub trait ItemSink: Send + Sync {
    /// Forgets the items so far, since a query that runs short of memory starts again.
    fn clear(&self);

    fn add(&self, rank: Rank, row: FlatRow) -> Result<()>;
}

/// The place that all of a list's items go to instead of a page. Following the cursors would run the query again for
/// each page, and on a live session each page would see other events.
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
