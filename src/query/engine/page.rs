//! Pages of a list. A page of events reads only the blocks that can hold it, and keeps only itself in memory.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracedock_blocks::{BlockInfo, Stored};
use tracedock_client::api::Page;
use utoipa::{IntoParams, ToSchema};

use super::View;
use super::reply::{Draft, Rank, WholeList};
use super::scope::within;
use crate::error::{Code, Result};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to return. A page of large items has fewer, and its `next_cursor` leads on.
    #[param(default = 100, minimum = 1, maximum = 10000)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// A list that can pass all its items to this in one run does so. Any other returns its largest page.
    #[serde(skip)]
    pub whole_list: Option<WholeList>,
}

impl Paging {
    pub fn limit(&self) -> Result<usize> {
        let default = if self.whole_list.is_some() { MAX_LIMIT } else { DEFAULT_LIMIT };
        within("limit", self.limit.unwrap_or(default), 1..=MAX_LIMIT)
    }

    /// Parses the request's cursor into the numbers that [`cursor`] made it from.
    pub fn after<const N: usize>(&self) -> Result<Option<[i64; N]>> {
        let Some(text) = &self.cursor else { return Ok(None) };
        let numbers = text.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<i64>>>();
        let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
        numbers.map(Some).ok_or_else(|| Code::InvalidRequest.with("the cursor is not a next_cursor of this list"))
    }

    /// A page of a sorted list in memory. It ignores `--max-reply-size`, so use it only for items of bounded size.
    pub fn slice<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Page<T>> {
        let (items, skipped, has_more) = self.after_cursor(all, self.limit()?)?;
        Ok(Page { next_cursor: has_more.then(|| cursor([(skipped + items.len()) as i64])), items })
    }

    /// Chooses a page's items from a sorted list in memory.
    pub fn draft<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Draft<T>> {
        let mut draft = self.draft_up_to(all, if self.whole_list.is_some() { usize::MAX } else { self.limit()? })?;
        draft.whole_list = self.whole_list.clone();
        Ok(draft)
    }

    pub fn draft_up_to<T>(&self, all: impl IntoIterator<Item = T>, limit: usize) -> Result<Draft<T>> {
        let (items, skipped, has_more) = self.after_cursor(all, limit)?;
        Ok(Draft::new(items, has_more, move |taken| cursor([(skipped + taken) as i64])))
    }

    /// Up to `limit` items after the cursor, how many came before them, and whether more follow.
    fn after_cursor<T>(&self, all: impl IntoIterator<Item = T>, limit: usize) -> Result<(Vec<T>, usize, bool)> {
        let skipped = self.after()?.map_or(0, |[skipped]| skipped as usize);
        let mut rest = all.into_iter().skip(skipped);
        let items = rest.by_ref().take(limit).collect();
        Ok((items, skipped, rest.next().is_some()))
    }
}

pub fn cursor<const N: usize>(numbers: [i64; N]) -> String {
    numbers.iter().join(".")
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

/// An event's position in an [`Order`]. Events with equal keys stay in the order that they are read in.
///
/// A cursor is a key and the number of events with that key on earlier pages. A block and a row cannot serve as one,
/// since they change as the tail grows and as blocks are rewritten.
type Key = Rank;

impl Order {
    #[inline]
    fn key<E: Stored>(self, event: &E) -> Key {
        let position = event.position();
        let duration_ns = event.length_ns().unwrap_or(-1);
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

/// The next page of the events that pass `keep`, from the blocks that pass `may_hold`, each as `convert` makes it.
pub fn page<E: Stored, T: Serialize>(
    view: &View,
    paging: &Paging,
    order: Order,
    may_hold: impl Fn(&BlockInfo) -> bool,
    keep: impl Fn(&E) -> bool,
    mut convert: impl FnMut(E) -> Result<T>,
) -> Result<Page<T>> {
    let mut rest = Remaining::new(view, paging, order)?;
    let blocks = rest.blocks::<E>(may_hold);
    let Some(list) = &paging.whole_list else {
        return rest.draft(blocks, keep, paging.limit()?)?.try_fill(&view.memory, convert);
    };
    list.0.clear();
    let mut events = Vec::new();
    for block in blocks {
        for (key, event) in rest.read(block, &mut events)? {
            if rest.takes(key, || keep(&event)) {
                list.add(&view.memory, key, || convert(event))?;
            }
        }
    }
    Ok(Page::empty())
}

/// The events of a list that lie after a cursor.
struct Remaining<'a> {
    view: &'a View,
    order: Order,
    after: Option<Key>,
    /// How many events with the key `after` were on earlier pages, and how many of those have yet to be skipped.
    given: i64,
    to_skip: i64,
}

impl<'a> Remaining<'a> {
    fn new(view: &'a View, paging: &Paging, order: Order) -> Result<Self> {
        let (after, given) = match paging.after()? {
            None => (None, 0),
            Some([of_order, a, b, c, given]) if of_order == order as i64 => (Some([a, b, c]), given),
            Some(_) => return Err(Code::InvalidRequest.with("the cursor is from a list in another order")),
        };
        Ok(Self { view, order, after, given, to_skip: given })
    }

    /// The blocks that may hold remaining events, in the order that they must be read in.
    fn blocks<E: Stored>(&self, may_hold: impl Fn(&BlockInfo) -> bool) -> Vec<&'a BlockInfo> {
        let order = self.order;
        let is_ahead = |block: &BlockInfo| self.after.is_none_or(|after| order.bounds(block).1 >= after[0]);
        let arrival = |block: &BlockInfo| if order == Order::Latest { !block.seq } else { block.seq };
        let blocks = self.view.blocks::<E>().filter(|block| may_hold(block) && is_ahead(block));
        blocks.sorted_by_key(|block| (order.bounds(block).0, arrival(block))).collect()
    }

    /// All of a block's events with their keys. `events` is a buffer to reuse.
    fn read<'e, E: Stored>(
        &self,
        block: &BlockInfo,
        events: &'e mut Vec<E>,
    ) -> Result<impl Iterator<Item = (Key, E)> + use<'e, E>> {
        let order = self.order;
        self.view.read(block, events)?;
        if order == Order::Latest {
            events.reverse();
        }
        Ok(events.drain(..).map(move |event| (order.key(&event), event)))
    }

    /// Whether an event that was just read belongs to the list and lies after the cursor.
    #[inline]
    fn takes(&mut self, key: Key, is_listed: impl FnOnce() -> bool) -> bool {
        if Some(key) < self.after || !is_listed() {
            return false;
        }
        let was_given = Some(key) == self.after && self.to_skip > 0;
        self.to_skip -= i64::from(was_given);
        !was_given
    }

    /// Chooses the first `limit` remaining events.
    fn draft<E: Stored>(
        mut self,
        blocks: Vec<&BlockInfo>,
        keep: impl Fn(&E) -> bool,
        limit: usize,
    ) -> Result<Draft<E>> {
        let Self { view, order, after, given, .. } = self;
        let mut best = BTreeMap::<(Key, u64), E>::new();
        let mut bytes = 0;
        let mut taken = 0;
        // The key of the first event that is known to belong to a later page.
        let mut cutoff: Option<Key> = None;
        let mut events = Vec::new();
        let max_bytes = view.memory.max_reply_bytes();
        let mut held = view.memory.hold(0)?;
        for block in blocks {
            if cutoff.is_some_and(|cutoff| order.bounds(block).0 > cutoff[0]) {
                break;
            }
            for (key, event) in self.read(block, &mut events)? {
                if cutoff.is_some_and(|cutoff| key >= cutoff) || !self.takes(key, || keep(&event)) {
                    continue;
                }
                bytes += event.heap_bytes();
                taken += 1;
                best.insert((key, taken), event);
                while (best.len() > limit || (bytes > max_bytes && best.len() > 1))
                    && let Some(((key, _), event)) = best.pop_last()
                {
                    bytes -= event.heap_bytes();
                    cutoff = Some(key);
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
        Ok(Draft::new(best.into_values().collect(), cutoff.is_some(), cursor_after))
    }
}
