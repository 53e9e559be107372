//! A profile type's values over time, with one series for each combination of some labels.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use tracedock_model::{Attributes, Labels, Metric, Sample};

use super::profile_types::{Source, divisor};
use super::running_totals::{Group, Process, RunningTotals, keep_one_kind, predecessors};
use super::snapshots::{Snapshots, Steps};
use super::{Match, Target, spelling};
use crate::error::{Code, Result};
use crate::query::across::flamegraph::SampleIds;
use crate::query::engine::{Held, REPLY_COPIES, Reader, Scope, View};
use crate::query::profile::weighted_stacks;

const MAX_SERIES: usize = 10_000;
const MAX_POINTS: usize = 1_000_000;
/// About what a point takes: in a table, in its series, and in the reply.
const POINT_BYTES: usize = 160;

#[derive(Clone)]
pub struct SeriesQuery {
    pub profile_type: String,
    pub group_by: Vec<String>,
    /// At least 1.
    pub step_ms: i64,
    /// The most series to return. Those with the largest totals are kept.
    pub limit: Option<usize>,
}

/// Each series' labels, and its values by time in milliseconds since 1970.
pub type Series = BTreeMap<Labels, BTreeMap<i64, f64>>;

/// As in Pyroscope, the point at `from + k * step` covers the step that ends there. A type with one point for each
/// session has it at the session's start whatever the step, since any merging would make it change with the zoom.
pub fn series(reader: &Reader, target: Target, query: &SeriesQuery) -> Result<Series> {
    let from_ms = target.from_ms;
    let wider = Target { from_ms: from_ms.saturating_sub(query.step_ms - 1), ..target };
    let step_end_ms = |time_ms: i64| {
        let steps = (time_ms.saturating_sub(from_ms).saturating_add(query.step_ms - 1)).div_euclid(query.step_ms);
        from_ms.saturating_add(steps.saturating_mul(query.step_ms))
    };
    let mut all = wider.choose(reader, &query.profile_type)?;
    // A type with one point for each session adds none of them up.
    if all.iter().all(|chosen| matches!(chosen.profile_type.source, Source::Steps(_))) {
        keep_one_kind(&mut all);
    }
    let earlier = predecessors(reader, &wider, &all)?;
    let mut points = Points::default();
    let mut taken = HashSet::default();
    let mut held = reader.memory.hold(0)?;
    for chosen in all.iter().chain(&earlier).rev() {
        held.raise_to(points.weight())?;
        let group = points.group(query, |name| chosen.label(name))?;
        if let Source::Steps(metric) = &chosen.profile_type.source {
            let Some(view) = reader.view_listed(&chosen.session)? else { continue };
            // The growth of a running total is measured from its last snapshot before the range.
            let scope = if metric.is_running_total() {
                Scope::default()
            } else {
                wider.scope_for(&view.session, &chosen.profile_type)
            };
            points.add_samples(query, (chosen, &view, metric), &scope, step_end_ms, &mut held)?;
            continue;
        }
        let (first_ms, last_ms) = chosen.session.wall_clock_ms();
        if last_ms < from_ms {
            continue;
        }
        // Runs that began in the same millisecond get consecutive milliseconds, so that each keeps its point.
        let mut point_ms = first_ms.max(from_ms);
        while !taken.insert((group, point_ms)) {
            point_ms += 1;
        }
        let value = match &chosen.profile_type.source {
            Source::Duration => chosen.session.duration_ns().unwrap_or(0),
            Source::SpanCalls => chosen.session.counts().spans as i64,
            _ => {
                let Some(view) = reader.view_listed(&chosen.session)? else { continue };
                if let Some(metric) = chosen.profile_type.metric() {
                    points.add_samples(query, (chosen, &view, metric), &Scope::default(), |_| point_ms, &mut held)?;
                    continue;
                }
                span_time_ns(chosen, &view)?
            }
        };
        points.sums.insert((group, point_ms), value);
    }
    for (group, time_ms, growth) in std::mem::take(&mut points.running).into_growth() {
        if (wider.from_ms..=wider.to_ms).contains(&time_ms) {
            let sum = points.sums.entry((group, step_end_ms(time_ms))).or_default();
            *sum = sum.saturating_add(growth);
        }
    }
    let until_ms = wider.to_ms.min(Timestamp::now().as_millisecond());
    points.add_up_snapshots(&Steps { from_ms, until_ms, step_ms: query.step_ms }, &mut held)?;
    Ok(points.into_series(query))
}

fn span_time_ns(chosen: &Match, view: &View) -> Result<i64> {
    // The summary leaves out the time that open spans have taken so far.
    if view.knows_nesting() && view.session.counts().open_spans == 0 {
        return Ok(view.summary().sites.iter().fold(0, |total, site| site.self_ns.saturating_add(total)));
    }
    let mut total = 0i64;
    weighted_stacks(view, &chosen.stacks(Scope::default(), &SampleIds::default()), &mut |_, value| {
        total = total.saturating_add(value);
        Ok(())
    })?;
    Ok(total)
}

#[derive(Default)]
struct Points {
    groups: HashMap<Labels, Group>,
    sums: HashMap<(Group, i64), i64>,
    processes: HashMap<Labels, Process>,
    snapshots: Snapshots,
    running: RunningTotals,
    label_bytes: usize,
}

impl Points {
    fn len(&self) -> usize {
        self.sums.len() + self.snapshots.value_count + self.running.value_count
    }

    /// About how much memory the points take, including the reply.
    fn weight(&self) -> usize {
        self.len() * POINT_BYTES + REPLY_COPIES * self.label_bytes
    }

    fn group<'b>(&mut self, query: &SeriesQuery, label: impl Fn(&str) -> Option<&'b str>) -> Result<Group> {
        let labels = query.group_by.iter().filter_map(|name| Some((name.clone(), label(name)?.to_owned())));
        let next = self.groups.len();
        if next > MAX_SERIES {
            return Err(Code::LimitExceeded.with(format!("there are more than {MAX_SERIES} series; group by less")));
        }
        let group = self.groups.entry(labels.filter(|(_, value)| !value.is_empty()).collect());
        Ok(*group.or_insert_with_key(|labels| {
            self.label_bytes += labels.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
            next
        }))
    }

    fn add_samples(
        &mut self,
        query: &SeriesQuery,
        (chosen, view, metric): (&Match, &View, &Metric),
        scope: &Scope,
        point_ms: impl Fn(i64) -> i64,
        held: &mut Held,
    ) -> Result<()> {
        let is_wanted: Vec<bool> = view.catalog().metrics().map(|(_, known)| known.name == metric.name).collect();
        let next_process = self.processes.len();
        let process = *self.processes.entry(chosen.process()).or_insert(next_process);
        let window = scope.resolve(view)?;
        let started_ns = view.session.started_at().as_nanosecond();
        let own_group = self.group(query, |name| chosen.label(name))?;
        let mut last: Option<(Attributes, Option<Group>)> = None;
        let add = |samples: &mut Vec<Sample>| {
            for sample in samples.iter().filter(|sample| window.admits(*sample)) {
                let values = sample.values.iter().filter(|(id, _)| is_wanted.get(id.0 as usize) == Some(&true));
                let Some(value) = values.map(|(_, value)| *value).reduce(i64::saturating_add) else { continue };
                // Labels repeat from one sample to the next.
                let group = match &last {
                    Some((labels, group)) if *labels == sample.labels => *group,
                    _ => {
                        let labels = sample.labels.to_labels();
                        let label = |name: &str| chosen.label(name).or_else(|| spelling::find(&labels, name));
                        let group = chosen.samples.matches(label).then(|| self.group(query, label)).transpose()?;
                        last.insert((sample.labels.clone(), group)).1
                    }
                };
                let time_ns = started_ns + i128::from(sample.time_ns.unwrap_or(0));
                let point_ms = point_ms(time_ns.div_euclid(1_000_000) as i64);
                let taken = (time_ns, chosen.session.key);
                let sum = if chosen.profile_type.is_rate_of_total() {
                    let Some(group) = group else { continue };
                    self.running.value_mut(process, taken, group)
                } else if chosen.profile_type.is_snapshot() {
                    let place = (own_group, point_ms, process);
                    let Some(sum) = self.snapshots.value_mut(place, &view.session, taken, group) else { continue };
                    sum
                } else {
                    let Some(group) = group else { continue };
                    self.sums.entry((group, point_ms)).or_default()
                };
                *sum = sum.saturating_add(value);
            }
            self.check_size(held)
        };
        view.scan(|block| window.touches::<Sample>(block), add)
    }

    fn check_size(&self, held: &mut Held) -> Result<()> {
        if self.len() > MAX_POINTS {
            return Err(Code::LimitExceeded.with(format!("there are more than {MAX_POINTS} points; raise the step")));
        }
        held.raise_to(self.weight())
    }

    fn add_up_snapshots(&mut self, steps: &Steps, held: &mut Held) -> Result<()> {
        std::mem::take(&mut self.snapshots).spread(steps, |group, point_ms, value| {
            let sum = self.sums.entry((group, point_ms)).or_default();
            *sum = sum.saturating_add(value);
            self.check_size(held)
        })
    }

    fn into_series(self, query: &SeriesQuery) -> Series {
        let mut by_group = vec![BTreeMap::<i64, i64>::new(); self.groups.len()];
        for ((group, point_ms), value) in self.sums {
            by_group[group].insert(point_ms, value);
        }
        let labelled = self.groups.into_iter().map(|(labels, group)| (labels, std::mem::take(&mut by_group[group])));
        let mut all: Vec<_> = labelled.filter(|(_, points)| !points.is_empty()).collect();
        all.sort_by_cached_key(|(labels, points)| {
            (-points.values().map(|value| i128::from(*value)).sum::<i128>(), labels.clone())
        });
        let divisor = divisor(&query.profile_type) as f64;
        let in_unit = |(point_ms, value): (i64, i64)| (point_ms, value as f64 / divisor);
        let largest = all.into_iter().take(query.limit.unwrap_or(usize::MAX));
        largest.map(|(labels, points)| (labels, points.into_iter().map(in_unit).collect())).collect()
    }
}
