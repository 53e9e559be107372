//! Uploaded running totals. Grafana shows their types as rates, so a point of their series is the growth in its step.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{Match, Target};
use crate::error::Result;
use crate::query::engine::Reader;

/// Where a label set has both running totals and profiles of time windows, keeps only one kind, since the totals
/// include the windows. As in the REST API, it keeps the kind of the newest session, which is first in `all`.
pub fn keep_one_kind(all: &mut Vec<Match>) {
    let Some(takes_totals) = all.first().map(|newest| newest.profile_type.is_running_total()) else { return };
    let is_taken = |chosen: &Match| chosen.profile_type.is_running_total() == takes_totals;
    let served: HashSet<_> = all.iter().filter(|chosen| is_taken(chosen)).map(|it| it.session.process()).collect();
    all.retain(|chosen| is_taken(chosen) || !served.contains(&chosen.session.process()));
}

/// For each label set that has running totals among `all`, its newest session from before the target's range.
pub fn predecessors(reader: &Reader, target: &Target, all: &[Match]) -> Result<Vec<Match>> {
    let is_rate = |chosen: &&Match| chosen.profile_type.is_rate_of_total();
    let mut wanted: HashSet<_> = all.iter().filter(is_rate).map(|chosen| chosen.process()).collect();
    let mut found = Vec::new();
    let Some(example) = all.iter().find(is_rate) else { return Ok(found) };
    let before = Target { from_ms: i64::MIN, to_ms: target.from_ms.saturating_sub(1), ..target.clone() };
    let visit = |chosen: Match| {
        if chosen.session.wall_clock_ms().1 < target.from_ms && wanted.remove(&chosen.process()) {
            found.push(chosen);
        }
        Ok(())
    };
    before.each(reader, |other| other.id == example.profile_type.id && other.is_rate_of_total(), visit)?;
    Ok(found)
}

/// The index of a series' labels.
pub type Group = usize;
/// The index of a [`Match::process`].
pub type Process = usize;
/// When a snapshot was taken, in nanoseconds since 1970, and the key of its session.
pub type Taken = (i128, i64);

#[derive(Default)]
pub struct RunningTotals {
    snapshots: BTreeMap<(Process, Taken), HashMap<Group, i64>>,
    pub value_count: usize,
}

impl RunningTotals {
    pub fn value_mut(&mut self, process: Process, taken: Taken, group: Group) -> &mut i64 {
        self.snapshots.entry((process, taken)).or_default().entry(group).or_insert_with(|| {
            self.value_count += 1;
            0
        })
    }

    /// Each group's growth with each snapshot, as the group, milliseconds since 1970 and the amount. A snapshot counts
    /// in full if it is the first of its process, or if a total has fallen, which means that the process has restarted.
    pub fn into_growth(self) -> Vec<(Group, i64, i64)> {
        let mut growth = Vec::new();
        let mut previous = None::<(Process, HashMap<Group, i64>)>;
        for ((process, (time_ns, _)), totals) in self.snapshots {
            let has_grown = |(group, before): (&Group, &i64)| totals.get(group).unwrap_or(&0) >= before;
            let baseline = previous.filter(|(owner, before)| *owner == process && before.iter().all(has_grown));
            let baseline = baseline.map(|(_, before)| before).unwrap_or_default();
            let time_ms = time_ns.div_euclid(1_000_000) as i64;
            for (group, total) in &totals {
                growth.push((*group, time_ms, total.saturating_sub(*baseline.get(group).unwrap_or(&0))));
            }
            previous = Some((process, totals));
        }
        growth
    }
}
