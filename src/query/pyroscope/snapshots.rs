//! The points of a snapshot metric. Processes are pictured at different times, so a snapshot also counts in the points
//! that follow it, until its process has another or has gone.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::Session;

use super::running_totals::{Group, Process, Taken};
use crate::error::Result;
use crate::query::across::fleet::lifetime_ms;

/// The times of a series, in milliseconds since 1970.
pub struct Steps {
    pub from_ms: i64,
    /// Nothing is known of any later time.
    pub until_ms: i64,
    pub step_ms: i64,
}

#[derive(Default)]
pub struct Snapshots {
    /// The latest snapshot of each process, keyed by the session's group and the point's time.
    latest: HashMap<(Group, i64, Process), Snapshot>,
    pub value_count: usize,
}

struct Snapshot {
    taken: Taken,
    lifetime_ms: i64,
    origin: Origin,
    values: HashMap<Group, i64>,
}

#[derive(Clone, Copy)]
enum Origin {
    /// It counts in its own point alone.
    Upload,
    /// It also counts in the points that others make, if the process's next push shows that it was still running.
    Push,
    /// It counts in every step of its lifetime.
    Scrape,
}

impl Snapshot {
    fn new(session: &Session, taken: Taken) -> Self {
        let origin = match (&session.series, session.scrape_interval_seconds) {
            (None, _) => Origin::Upload,
            (_, None) => Origin::Push,
            (_, Some(_)) => Origin::Scrape,
        };
        Self { taken, lifetime_ms: lifetime_ms(session), origin, values: HashMap::default() }
    }

    fn taken_ms(&self) -> i64 {
        self.taken.0.div_euclid(1_000_000) as i64
    }

    fn stands_at(&self, time_ms: i64) -> bool {
        time_ms <= self.taken_ms().saturating_add(self.lifetime_ms)
    }
}

impl Snapshots {
    /// Notes a sample of a snapshot. `None` if it is in no group, or if the point has a later snapshot of its process.
    pub fn value_mut(
        &mut self,
        place: (Group, i64, Process),
        session: &Session,
        taken: Taken,
        group: Option<Group>,
    ) -> Option<&mut i64> {
        let snapshot = self.latest.entry(place).or_insert_with(|| {
            self.value_count += 1;
            Snapshot::new(session, taken)
        });
        if taken > snapshot.taken {
            self.value_count -= snapshot.values.len();
            *snapshot = Snapshot::new(session, taken);
        }
        let group = group.filter(|_| taken == snapshot.taken)?;
        Some(snapshot.values.entry(group).or_insert_with(|| {
            self.value_count += 1;
            0
        }))
    }

    /// Calls `add` with a group, a point's time and a part of that point's value.
    pub fn spread(self, steps: &Steps, mut add: impl FnMut(Group, i64, i64) -> Result<()>) -> Result<()> {
        let mut newest_in_group = HashMap::<(Group, i64), i64>::default();
        let mut newest = BTreeMap::<i64, i64>::new();
        for (&(group, point_ms, _), snapshot) in &self.latest {
            let of_group = newest_in_group.entry((group, point_ms)).or_insert(i64::MIN);
            for newest_ms in [of_group, newest.entry(point_ms).or_insert(i64::MIN)] {
                *newest_ms = snapshot.taken_ms().max(*newest_ms);
            }
        }
        // A point shows the moment of its newest snapshot, or else the end of its step.
        let moment_ms = |point_ms: i64| newest.get(&point_ms).copied().unwrap_or(point_ms.min(steps.until_ms));

        let mut in_order: Vec<_> = self.latest.into_iter().collect();
        in_order.sort_unstable_by_key(|((_, _, process), snapshot)| (*process, snapshot.taken));
        for (index, ((own_group, own_ms, process), snapshot)) in in_order.iter().enumerate() {
            let mut add_to =
                |point_ms| snapshot.values.iter().try_for_each(|(group, value)| add(*group, point_ms, *value));
            if *own_ms >= steps.from_ms && snapshot.stands_at(newest_in_group[&(*own_group, *own_ms)]) {
                add_to(*own_ms)?;
            }
            let next = in_order.get(index + 1).filter(|((_, _, owner), _)| owner == process);
            let first_ms = own_ms.saturating_add(steps.step_ms).max(steps.from_ms);
            match (snapshot.origin, next) {
                (Origin::Scrape, _) if !snapshot.values.is_empty() => {
                    let next_ms = next.map_or(i64::MAX, |((_, next_ms, _), _)| *next_ms);
                    let end_ms = next_ms.min(steps.until_ms.saturating_add(steps.step_ms));
                    let later = (first_ms..end_ms).step_by(steps.step_ms as usize);
                    later.take_while(|point_ms| snapshot.stands_at(moment_ms(*point_ms))).try_for_each(add_to)?;
                }
                (Origin::Push, Some(((_, next_ms, _), next))) if snapshot.stands_at(next.taken_ms()) => {
                    let later = newest.range(first_ms..).map(|(point_ms, _)| *point_ms);
                    later.take_while(|point_ms| point_ms < next_ms).try_for_each(add_to)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
