//! Pages of a list. A page of events reads only the blocks that can hold it, and keeps only itself in memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reply::Draft;
use super::{View, within};
use crate::error::{Code, Result};
use crate::store::block::{BlockInfo, Stored};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to return. A page of large items has fewer, and its `next_cursor` leads on.
    #[param(default = 100, minimum = 1, maximum = 10000)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next_cursor: self.next_cursor }
    }
}

impl Paging {
    pub fn limit(&self) -> Result<usize> {
        within("limit", self.limit.unwrap_or(DEFAULT_LIMIT), 1..=MAX_LIMIT)
    }

    /// The numbers that [`cursor`] was given.
    pub fn after<const N: usize>(&self) -> Result<Option<[i64; N]>> {
        let Some(text) = &self.cursor else { return Ok(None) };
        let numbers = text.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<i64>>>();
        let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
        numbers.map(Some).ok_or_else(|| Code::InvalidRequest.with("the cursor is not a next_cursor of this list"))
    }

    /// A page of a list that is in memory and in order, and whose items are small whatever was sent to the server.
    pub fn slice<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Page<T>> {
        let (items, skipped, has_more) = self.cut(all, self.limit()?)?;
        Ok(Page { next_cursor: has_more.then(|| cursor([(skipped + items.len()) as i64])), items })
    }

    /// The draft of a page of a list that is in memory and in order.
    pub(super) fn draft<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Draft<T>> {
        self.draft_up_to(all, self.limit()?)
    }

    pub(super) fn draft_up_to<T>(&self, all: impl IntoIterator<Item = T>, limit: usize) -> Result<Draft<T>> {
        let (items, skipped, has_more) = self.cut(all, limit)?;
        Ok(Draft::new(items, has_more, move |taken| cursor([(skipped + taken) as i64])))
    }

    /// The items after the cursor, how many came before them, and whether more follow.
    fn cut<T>(&self, all: impl IntoIterator<Item = T>, limit: usize) -> Result<(Vec<T>, usize, bool)> {
        let skipped = self.after()?.map_or(0, |[skipped]| skipped as usize);
        let mut rest = all.into_iter().skip(skipped);
        let items = rest.by_ref().take(limit).collect();
        Ok((items, skipped, rest.next().is_some()))
    }
}

pub fn cursor<const N: usize>(numbers: [i64; N]) -> String {
    numbers.map(|number| number.to_string()).join(".")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Earliest first.
    #[default]
    Time,
    /// Latest first.
    Latest,
    /// Longest first.
    Slowest,
}

/// Where an event stands in an order. Events that tie stay in the order that they are read in.
///
/// A cursor is a key and how many events with that key have been given out. A block and a row would not do, since they
/// change as a tail grows and as blocks are rewritten.
type Key = [i64; 3];

impl Order {
    #[inline]
    fn key<E: Stored>(self, event: &E) -> Key {
        let (position, duration_ns) = (event.position(), event.length_ns().unwrap_or(-1));
        let track = event.track_id().map_or(-1, |track| track.0.into());
        // A parent comes before a child that starts with it. Events with no time stay in the order that they came in.
        let nesting = event.time_ns().map_or(0, |time_ns| time_ns.saturating_sub(event.end_ns()));
        match self {
            Self::Time => [position, nesting, track],
            Self::Latest => [position, nesting, track].map(|part| !part),
            Self::Slowest => [!duration_ns, position, track],
        }
    }

    /// The least and the greatest first part of a key in this block.
    fn bounds(self, block: &BlockInfo) -> (i64, i64) {
        match self {
            Self::Time => (block.first_position, block.last_position),
            Self::Latest => (!block.last_position, !block.first_position),
            Self::Slowest => (!block.max_duration_ns, i64::MAX),
        }
    }
}

/// The draft of the next page of the events that pass `keep`, from the blocks that pass `may_hold`.
pub fn page<E: Stored>(
    view: &View,
    paging: &Paging,
    order: Order,
    may_hold: impl Fn(&BlockInfo) -> bool,
    keep: impl Fn(&E) -> bool,
) -> Result<Draft<E>> {
    let (after, given) = match paging.after()? {
        None => (None, 0),
        Some([of_order, a, b, c, given]) if of_order == order as i64 => (Some([a, b, c]), given),
        Some(_) => return Err(Code::InvalidRequest.with("the cursor is from a list in another order")),
    };
    let (limit, is_backward) = (paging.limit()?, order == Order::Latest);
    let is_ahead = |block: &BlockInfo| after.is_none_or(|after| order.bounds(block).1 >= after[0]);
    let mut blocks: Vec<_> = view.blocks::<E>().filter(|block| may_hold(block) && is_ahead(block)).collect();
    blocks.sort_by_key(|block| (order.bounds(block).0, if is_backward { !block.seq } else { block.seq }));

    let mut best = BTreeMap::<(Key, u64), E>::new();
    let (mut bytes, mut read, mut to_skip) = (0, 0, given);
    // The key of the first event that is known to belong to a later page.
    let mut cut: Option<Key> = None;
    let mut events = Vec::new();
    let max_bytes = view.memory.max_reply_bytes();
    let mut held = view.memory.hold(0)?;
    for block in blocks {
        if cut.is_some_and(|cut| order.bounds(block).0 > cut[0]) {
            break;
        }
        view.read(block, &mut events)?;
        if is_backward {
            events.reverse();
        }
        for event in events.drain(..) {
            let key = order.key(&event);
            if Some(key) < after || cut.is_some_and(|cut| key >= cut) || !keep(&event) {
                continue;
            }
            if Some(key) == after && to_skip > 0 {
                to_skip -= 1;
                continue;
            }
            (bytes, read) = (bytes + event.heap_bytes(), read + 1);
            best.insert((key, read), event);
            while (best.len() > limit || (bytes > max_bytes && best.len() > 1))
                && let Some(((key, _), event)) = best.pop_last()
            {
                bytes -= event.heap_bytes();
                cut = Some(key);
            }
        }
        held.raise_to(bytes)?;
    }
    let keys: Vec<Key> = best.keys().map(|(key, _)| *key).collect();
    let cursor_after = move |taken: usize| {
        let last @ [a, b, c] = keys[taken - 1];
        let ties = keys[..taken].iter().rev().take_while(|key| **key == last).count() as i64;
        cursor([order as i64, a, b, c, ties.saturating_add(if after == Some(last) { given } else { 0 })])
    };
    Ok(Draft::new(best.into_values().collect(), cut.is_some(), cursor_after))
}
