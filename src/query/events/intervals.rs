//! Frames, locks and sections.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;
use tracedock_analysis::Durations;
use tracedock_client::api::{FrameSetItem, IntervalItem, IntervalStats, LockItem, Page};
use tracedock_model::{Event, Interval, IntervalKind, Site, Times};
use utoipa::IntoParams;

use super::lock_holders::LockHolders;
use crate::error::{Code, Result};
use crate::query::engine::{ListScope, Order, Paging, View, Window, page, place};

const MAX_SLOWEST: usize = 1000;
/// The most open waits, or holds, that a lock lists. Its counts include the rest.
const MAX_LISTED_OPEN: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SlowestParams {
    /// Only the frame set or lock with exactly this name.
    pub name: Option<String>,
    /// How many of the slowest frames or longest waits to list for each.
    #[param(default = 10, maximum = 1000)]
    pub slowest: Option<usize>,
}

pub fn interval_item(view: &View, interval: Interval, holders: &LockHolders) -> Result<IntervalItem> {
    let held_by = holders.of(view, &interval);
    view.memory.keep(held_by.iter().flatten().map(|holder| size_of_val(holder) + holder.track.len()).sum())?;
    let elapsed_ns = view.elapsed_ns(&interval);
    let Interval { kind, site, track, start_ns, duration_ns, attributes } = interval;
    let name = view.copy(&view.catalog().site(site).name)?;
    let track = track.map(|track| view.copy(view.track_id(track))).transpose()?;
    Ok(IntervalItem { kind, name, track, start_ns, duration_ns, elapsed_ns, attributes, held_by })
}

fn interval_items(view: &View, intervals: Vec<Interval>, holders: &LockHolders) -> Result<Vec<IntervalItem>> {
    intervals.into_iter().map(|interval| interval_item(view, interval, holders)).collect()
}

#[derive(Default)]
struct IntervalTotals {
    durations: Durations,
    open: u64,
    /// Longest first.
    slowest: Vec<Interval>,
    /// The open intervals, earliest first.
    oldest_open: Vec<Interval>,
}

impl IntervalTotals {
    /// Returns the change in the memory that the totals hold.
    fn add(&mut self, interval: &Interval, keep: usize) -> isize {
        let Some(duration_ns) = interval.duration_ns else {
            self.open += 1;
            let rank = self.oldest_open.partition_point(|older| older.start_ns <= interval.start_ns);
            return insert_ranked(&mut self.oldest_open, rank, interval, MAX_LISTED_OPEN);
        };
        let histogram_bytes = self.durations.histogram.heap_bytes();
        self.durations.record(duration_ns);
        let growth = self.durations.histogram.heap_bytes() as isize - histogram_bytes as isize;
        let rank = self.slowest.partition_point(|slower| slower.duration_ns >= interval.duration_ns);
        growth + insert_ranked(&mut self.slowest, rank, interval, keep)
    }

    fn stats(&self) -> IntervalStats {
        IntervalStats { count: self.durations.count, open: self.open, times: Times::from(&self.durations) }
    }
}

/// Inserts into a list that keeps only its first `keep`, and gives the change in the memory that the list holds.
fn insert_ranked(list: &mut Vec<Interval>, rank: usize, interval: &Interval, keep: usize) -> isize {
    if rank >= keep {
        return 0;
    }
    let freed = Interval::weight(list.get(keep - 1..).unwrap_or_default());
    list.truncate(keep - 1);
    list.insert(rank, interval.clone());
    Interval::weight(std::slice::from_ref(interval)) as isize - freed as isize
}

/// Adds up the intervals of each distinct site, with separate totals for each of `kinds`.
fn gather<'a, const N: usize>(
    view: &'a View,
    params: &SlowestParams,
    window: &Window,
    kinds: [IntervalKind; N],
) -> Result<Vec<(&'a Site, [IntervalTotals; N])>> {
    let keep = params.slowest.unwrap_or(10);
    if keep > MAX_SLOWEST {
        return Err(Code::InvalidRequest.with(format!("slowest is {keep}, and must be at most {MAX_SLOWEST}")));
    }
    let mut groups = BTreeMap::new();
    window.gather(view, |interval: &Interval| {
        let site = view.catalog().site(interval.site);
        let Some(index) = kinds.iter().position(|kind| *kind == interval.kind) else { return 0 };
        if params.name.as_ref().is_some_and(|name| *name != site.name) {
            return 0;
        }
        let mut bytes = 0;
        let (_, group) = groups.entry((&site.name, &site.file, site.line)).or_insert_with(|| {
            // A group takes three times its size: it is in a half-full B-tree, and is then copied to a list.
            bytes = 3 * size_of::<[IntervalTotals; N]>() as isize;
            (site, kinds.map(|_| IntervalTotals::default()))
        });
        bytes + group[index].add(interval, keep)
    })?;
    Ok(groups.into_values().collect())
}

/// How long each open interval of this kind and name has lasted.
pub fn open_intervals_ns(view: &View, kind: IntervalKind, name: &str) -> Result<Vec<i64>> {
    let blocks = view.blocks_with_open_intervals()?;
    let mut elapsed = Vec::new();
    let add = |intervals: &mut Vec<Interval>| {
        intervals.retain(|interval| interval.kind == kind && view.catalog().site(interval.site).name == name);
        elapsed.extend(intervals.iter().filter_map(|interval| view.elapsed_ns(interval)).map(|ns| ns.max(0)));
        view.make_room(2 * size_of_val(&elapsed[..]))
    };
    view.scan(|info| info.seq != view.continued_seq() && blocks.binary_search(&info.seq).is_ok(), add)?;
    Ok(elapsed)
}

pub fn frames(view: &View, params: &SlowestParams, scope: &ListScope, paging: &Paging) -> Result<Page<FrameSetItem>> {
    let sets = gather(view, params, &scope.resolve_for_statistics(view)?, [IntervalKind::Frame])?;
    paging.draft(sets)?.try_fill(&view.memory, |(site, [frames])| {
        let stats = frames.stats();
        Ok(FrameSetItem {
            name: site.name.clone(),
            stats,
            slowest: interval_items(view, frames.slowest, &LockHolders::default())?,
        })
    })
}

pub fn locks(view: &View, params: &SlowestParams, scope: &ListScope, paging: &Paging) -> Result<Page<LockItem>> {
    let mut window = scope.resolve(view)?;
    // A deadlock lasts through every later part of a recording. Open waits are listed apart, so none is counted twice.
    window.show_continued();
    let mut locks = gather(view, params, &window, [IntervalKind::LockWait, IntervalKind::LockHold])?;
    locks.sort_by_key(|(_, [waits, _])| Reverse((waits.open, waits.durations.total_ns)));
    let listed = locks.iter().flat_map(|(_, [waits, _])| waits.slowest.iter().chain(&waits.oldest_open));
    let holders = LockHolders::find(view, listed, window.bounds())?;
    paging.draft(locks)?.try_fill(&view.memory, |(site, [waits, holds])| {
        Ok(LockItem {
            name: site.name.clone(),
            place: place(site),
            waits: waits.stats(),
            holds: holds.stats(),
            longest_waits: interval_items(view, waits.slowest, &holders)?,
            longest_holds: interval_items(view, holds.slowest, &holders)?,
            open_waits: interval_items(view, waits.oldest_open, &holders)?,
            open_holds: interval_items(view, holds.oldest_open, &holders)?,
        })
    })
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct IntervalFilter {
    #[param(inline)]
    pub kind: Option<IntervalKind>,
    /// Only the frame set, lock or section with exactly this name.
    pub name: Option<String>,
    #[param(inline)]
    pub order: Option<Order>,
}

pub fn intervals(
    view: &View,
    filter: &IntervalFilter,
    scope: &ListScope,
    paging: &Paging,
) -> Result<Page<IntervalItem>> {
    let window = scope.resolve(view)?;
    let keep = |interval: &Interval| {
        window.admits(interval)
            && filter.kind.is_none_or(|kind| kind == interval.kind)
            && filter.name.as_ref().is_none_or(|name| *name == view.catalog().site(interval.site).name)
    };
    let may_hold = window.may_hold::<Interval>(view)?;
    page(view, paging, filter.order.unwrap_or_default(), may_hold, keep, |interval| {
        interval_item(view, interval, &LockHolders::default())
    })
}
