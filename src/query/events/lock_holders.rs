//! Who held a lock while a thread waited for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use tracedock_client::api::LockHolder;
use tracedock_model::{Interval, IntervalKind, SiteId, TrackId};

use crate::error::Result;
use crate::query::engine::{RangeRule, Scope, View};

/// The holds that overlap some chosen waits, by lock and waiting thread. Each list is in order of start.
#[derive(Default)]
pub struct LockHolders(BTreeMap<SiteId, BTreeMap<Option<TrackId>, Vec<Wait>>>);

struct Wait {
    time: Range<i64>,
    /// The latest end of this wait and of those before it, at which a search backwards can stop.
    reach_ns: i64,
    is_shared: bool,
    /// The stretches of the wait in which another thread held the lock. Those of a recursive lock overlap.
    held: Vec<(TrackId, Range<i64>)>,
}

impl LockHolders {
    /// Reads the holds once for all the lock waits among `intervals`. Only the time between the two bounds counts.
    pub fn find<'a>(
        view: &View,
        intervals: impl IntoIterator<Item = &'a Interval>,
        (from_ns, to_ns): (i64, i64),
    ) -> Result<Self> {
        let waits = intervals.into_iter().filter(|interval| interval.kind == IntervalKind::LockWait);
        let waits = waits.sorted_by_key(|wait| wait.start_ns).collect_vec();
        view.memory.keep(2 * size_of::<Wait>() * waits.len())?;
        let mut holders = Self::default();
        for wait in &waits {
            let earlier = holders.0.entry(wait.site).or_default().entry(wait.track).or_default();
            let time = time_of(view, wait);
            let reach_ns = earlier.last().map_or(time.end, |last| last.reach_ns.max(time.end));
            earlier.push(Wait { time, reach_ns, is_shared: is_shared(wait), held: Vec::new() });
        }
        let Some(first) = waits.first() else { return Ok(holders) };
        let last_ns = waits.iter().map(|wait| time_of(view, wait).end).fold(i64::MIN, i64::max);
        let wanted = first.start_ns.max(from_ns)..last_ns.min(to_ns);
        if wanted.is_empty() {
            return Ok(holders);
        }
        let scope = Scope { from_ns: Some(wanted.start), to_ns: Some(wanted.end), ..Scope::default() };
        let window = scope.resolve_by(view, RangeRule::Overlaps)?;
        window.gather(view, |hold: &Interval| holders.add(view, hold, &wanted) as isize)?;
        Ok(holders)
    }

    /// Returns the memory that this takes.
    fn add(&mut self, view: &View, hold: &Interval, wanted: &Range<i64>) -> usize {
        let Some(holder) = hold.track.filter(|_| hold.kind == IntervalKind::LockHold) else { return 0 };
        let Some(waiters) = self.0.get_mut(&hold.site) else { return 0 };
        let time = intersection(&time_of(view, hold), wanted);
        let mut bytes = 0;
        for (_, waits) in waiters.iter_mut().filter(|(waiter, _)| **waiter != Some(holder)) {
            let begun = waits.partition_point(|wait| wait.time.start < time.end);
            for wait in waits[..begun].iter_mut().rev().take_while(|wait| wait.reach_ns > time.start) {
                let overlap = intersection(&wait.time, &time);
                // One reader does not keep out another.
                if overlap.is_empty() || (wait.is_shared && is_shared(hold)) {
                    continue;
                }
                bytes += 2 * size_of::<(TrackId, Range<i64>)>();
                wait.held.push((holder, overlap));
            }
        }
        bytes
    }

    /// The threads that held the lock during one of the chosen waits, longest first. `None` for any other interval.
    pub fn of(&self, view: &View, interval: &Interval) -> Option<Vec<LockHolder>> {
        let waits =
            self.0.get(&interval.site)?.get(&interval.track).filter(|_| interval.kind == IntervalKind::LockWait)?;
        let time = time_of(view, interval);
        let wait =
            waits[waits.partition_point(|wait| wait.time.start < time.start)..].iter().find(|it| it.time == time)?;
        let stretches = wait.held.iter().sorted_by_key(|(holder, time)| (*holder, time.start));
        let by_holder = stretches.chunk_by(|(holder, _)| *holder);
        let holders = by_holder.into_iter().map(|(holder, stretches)| LockHolder {
            track: view.track_id(holder).to_owned(),
            duration_ns: covered_ns(stretches.map(|(_, time)| time)),
        });
        Some(holders.sorted_by_key(|holder| Reverse(holder.duration_ns)).collect())
    }
}

/// An open interval lasts to the end of the session.
pub fn time_of(view: &View, interval: &Interval) -> Range<i64> {
    let length_ns = interval.duration_ns.or(view.elapsed_ns(interval)).unwrap_or(0).max(0);
    interval.start_ns..interval.start_ns.saturating_add(length_ns)
}

fn intersection(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn is_shared(interval: &Interval) -> bool {
    interval.attributes.to_map().get("shared").is_some_and(|shared| *shared == true)
}

/// The time that is in any of the stretches, which are in order of start.
fn covered_ns<'a>(stretches: impl Iterator<Item = &'a Range<i64>>) -> i64 {
    let mut covered_ns = 0;
    let mut reach_ns = i64::MIN;
    for stretch in stretches {
        covered_ns += stretch.end.max(reach_ns) - stretch.start.max(reach_ns);
        reach_ns = reach_ns.max(stretch.end);
    }
    covered_ns
}
