//! Frames, locks and sections.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::{Order, page};
use super::stats::Place;
use super::{Page, Paging, Scope, View};
use crate::error::{Code, Result};
use crate::model::{Attributes, Durations, Event, Interval, IntervalKind, Site, Times};

const MAX_SLOWEST: usize = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SlowestParams {
    /// Only the frame set or lock with exactly this name.
    pub name: Option<String>,
    /// How many of the slowest frames or longest waits to list for each.
    #[param(default = 10, maximum = 1000)]
    pub slowest: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct IntervalItem {
    pub kind: IntervalKind,
    /// Of the frame set, the lock or the section.
    pub name: String,
    /// The thread that waited for or held a lock.
    pub track: Option<String>,
    pub start_ns: i64,
    /// Null if it never ended.
    pub duration_ns: Option<i64>,
    #[schema(value_type = Object)]
    pub attributes: Attributes,
}

impl IntervalItem {
    fn new(view: &View, Interval { kind, site, track, start_ns, duration_ns, attributes }: Interval) -> Result<Self> {
        let name = view.copy(&view.catalog().site(site).name)?;
        let track = track.map(|track| view.copy(view.track_id(track))).transpose()?;
        Ok(Self { kind, name, track, start_ns, duration_ns, attributes })
    }
}

#[derive(Serialize, ToSchema)]
pub struct IntervalStats {
    /// Those that ended.
    pub count: u64,
    /// Those that never did, such as the waits of a deadlock.
    pub open: u64,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Default)]
struct Gathered {
    durations: Durations,
    open: u64,
    /// Longest first.
    slowest: Vec<Interval>,
}

impl Gathered {
    /// Gives the change in the memory that it holds.
    fn add(&mut self, interval: &Interval, keep: usize) -> isize {
        let Some(duration_ns) = interval.duration_ns else {
            self.open += 1;
            return 0;
        };
        let mut freed = self.durations.histogram.heap_bytes();
        self.durations.record(duration_ns);
        let mut taken = self.durations.histogram.heap_bytes();
        let rank = self.slowest.partition_point(|slower| slower.duration_ns >= interval.duration_ns);
        if rank < keep {
            freed += Interval::weight(self.slowest.get(keep - 1..).unwrap_or_default());
            taken += Interval::weight(std::slice::from_ref(interval));
            self.slowest.truncate(keep - 1);
            self.slowest.insert(rank, interval.clone());
        }
        taken as isize - freed as isize
    }

    fn finish(self, view: &View) -> Result<(IntervalStats, Vec<IntervalItem>)> {
        let stats = IntervalStats { count: self.durations.count, open: self.open, times: Times::from(&self.durations) };
        let slowest = self.slowest.into_iter().map(|interval| IntervalItem::new(view, interval));
        Ok((stats, slowest.collect::<Result<_>>()?))
    }
}

/// The intervals of each of `kinds`, for each distinct site.
fn gather<'a, const N: usize>(
    view: &'a View,
    params: &SlowestParams,
    scope: &Scope,
    kinds: [IntervalKind; N],
) -> Result<Vec<(&'a Site, [Gathered; N])>> {
    let keep = params.slowest.unwrap_or(10);
    if keep > MAX_SLOWEST {
        return Err(Code::InvalidRequest.with(format!("slowest is {keep}, and must be at most {MAX_SLOWEST}")));
    }
    let mut groups = BTreeMap::new();
    scope.resolve(view)?.gather(view, |interval: &Interval| {
        let site = view.catalog().site(interval.site);
        let Some(index) = kinds.iter().position(|kind| *kind == interval.kind) else { return 0 };
        if params.name.as_ref().is_some_and(|name| *name != site.name) {
            return 0;
        }
        let mut bytes = 0;
        let (_, group) = groups.entry((&site.name, &site.file, site.line)).or_insert_with(|| {
            // A group is in a half-full tree, and then in a list.
            bytes = 3 * size_of::<[Gathered; N]>() as isize;
            (site, kinds.map(|_| Gathered::default()))
        });
        bytes + group[index].add(interval, keep)
    })?;
    Ok(groups.into_values().collect())
}

#[derive(Serialize, ToSchema)]
pub struct FrameSetItem {
    pub name: String,
    #[serde(flatten)]
    pub stats: IntervalStats,
    pub slowest: Vec<IntervalItem>,
}

pub fn frames(view: &View, params: &SlowestParams, scope: &Scope, paging: &Paging) -> Result<Page<FrameSetItem>> {
    let sets = gather(view, params, scope, [IntervalKind::Frame])?;
    paging.draft(sets)?.try_fill(&view.memory, |(site, [frames])| {
        let (stats, slowest) = frames.finish(view)?;
        Ok(FrameSetItem { name: site.name.clone(), stats, slowest })
    })
}

/// Locks that share a name and a declaration are one item.
#[derive(Serialize, ToSchema)]
pub struct LockItem {
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    /// Every blocking lock is a wait, contended or not.
    pub waits: IntervalStats,
    pub holds: IntervalStats,
    pub longest_waits: Vec<IntervalItem>,
    pub longest_holds: Vec<IntervalItem>,
}

pub fn locks(view: &View, params: &SlowestParams, scope: &Scope, paging: &Paging) -> Result<Page<LockItem>> {
    let mut locks = gather(view, params, scope, [IntervalKind::LockWait, IntervalKind::LockHold])?;
    locks.sort_by_key(|(_, [waits, _])| Reverse((waits.open, waits.durations.total_ns)));
    paging.draft(locks)?.try_fill(&view.memory, |(site, [waits, holds])| {
        let (waits, longest_waits) = waits.finish(view)?;
        let (holds, longest_holds) = holds.finish(view)?;
        let place = Place::new(&site.function, &site.file, site.line);
        Ok(LockItem { name: site.name.clone(), place, waits, holds, longest_waits, longest_holds })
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

pub fn intervals(view: &View, filter: &IntervalFilter, scope: &Scope, paging: &Paging) -> Result<Page<IntervalItem>> {
    let window = scope.resolve(view)?;
    let keep = |interval: &Interval| {
        window.admits(interval)
            && filter.kind.is_none_or(|kind| kind == interval.kind)
            && filter.name.as_ref().is_none_or(|name| *name == view.catalog().site(interval.site).name)
    };
    let found = page(view, paging, filter.order.unwrap_or_default(), |block| window.touches::<Interval>(block), keep)?;
    found.try_fill(&view.memory, |interval| IntervalItem::new(view, interval))
}
