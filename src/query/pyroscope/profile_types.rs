//! The profile types that a session offers.
//!
//! Grafana divides a series by its step if the unit is `nanoseconds`, `ns` or `bytes` and the type is not a snapshot that
//! it knows. So a value that is not a rate has another unit, and one that Grafana can format.

use tracedock_formats::push::pyroscope::standard_id;
use tracedock_model::{Metric, MetricKind, Session};

use crate::query::across::fleet::is_gauge;
use crate::query::across::has_spans;

/// Grafana's name for microseconds, which is the finest unit of time that it formats and does not divide.
const MICROSECONDS: &str = "µs";
/// The labels under which Pyroscope gives a type's id, and the parts of it.
pub const TYPE_LABEL: &str = "__profile_type__";
pub const PART_LABELS: [&str; 5] = ["__name__", "__type__", "__unit__", "__period_type__", "__period_unit__"];

#[derive(Clone, Debug)]
pub struct ProfileType {
    /// `name:sample_type:sample_unit:period_type:period_unit`.
    pub id: String,
    pub source: Source,
    /// The same data is listed under a better id. This one still answers, since dashboards have saved it.
    pub is_alias: bool,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// Samples, added up in each step.
    Steps(Metric),
    /// Samples, added up over the session. This and the rest give one point for each session.
    Run(Metric),
    Duration,
    SpanTime,
    SpanCalls,
}

pub fn profile_types(session: &Session, metrics: &[Metric]) -> Vec<ProfileType> {
    let mut profile_types = ProfileTypes::default();
    let is_run = session.series.is_none();
    if is_run && session.duration_ns().is_some() {
        profile_types.add_plain("run:duration", "ns", "::", &Source::Duration);
    }
    if has_spans(session) {
        profile_types.add_plain("spans:time", "ns", "::", &Source::SpanTime);
        profile_types.add_plain("spans:calls", "count", "::", &Source::SpanCalls);
    }
    let has_wall_time = metrics.iter().any(|metric| metric.name == "wall");
    for metric in metrics {
        let steps = Source::Steps(metric.clone());
        // A metric may have several ids with the source `Steps`. The first is listed, and the rest are aliases.
        let mut is_listed = !metric.profile_type.is_empty();
        if is_listed {
            profile_types.add_pushed(metric, &steps);
        }
        if let Some(id) = standard_id(metric) {
            let id = if metric.name == "samples" && has_wall_time { "wall:samples:count:wall:nanoseconds" } else { id };
            profile_types.add(id.to_owned(), &steps, is_listed);
            is_listed = true;
        }
        let name = metric.name.replace(':', "_");
        if is_run {
            profile_types.add_plain(&format!("run_total:{name}"), &metric.unit, "::", &Source::Run(metric.clone()));
        } else {
            let first = profile_types.0.len();
            profile_types.add_by_kind(&format!("custom:{name}"), metric, "::", &steps);
            profile_types.0[first..].iter_mut().for_each(|profile_type| profile_type.is_alias |= is_listed);
        }
    }
    profile_types.0
}

#[derive(Default)]
struct ProfileTypes(Vec<ProfileType>);

impl ProfileTypes {
    fn add(&mut self, id: String, source: &Source, is_alias: bool) {
        if self.0.last().is_none_or(|last| last.id != id) {
            self.0.push(ProfileType { id, source: source.clone(), is_alias });
        }
    }

    /// Adds a type that is not a rate. `prefix` and `suffix` are the parts of its id around the unit.
    fn add_plain(&mut self, prefix: &str, unit: &str, suffix: &str, source: &Source) {
        let is_time = matches!(unit, "ns" | "nanoseconds");
        let plain_unit = match unit {
            _ if is_time => MICROSECONDS.to_owned(),
            "bytes" => "decbytes".to_owned(),
            unit => rate_unit(unit),
        };
        self.add(format!("{prefix}:{plain_unit}{suffix}"), source, false);
        if is_time {
            self.add(format!("{prefix}:ns{suffix}"), source, true);
        }
    }

    /// Adds the type that a metric was pushed as.
    fn add_pushed(&mut self, metric: &Metric, source: &Source) {
        // The id is rebuilt with five parts, since a batch may bring any text and Grafana indexes the parts unchecked.
        let mut parts = metric.profile_type.split(':');
        let [name, sample_type, _, period_type, period_unit] =
            std::array::from_fn(|_| parts.next().unwrap_or_default());
        self.add_by_kind(&format!("{name}:{sample_type}"), metric, &format!(":{period_type}:{period_unit}"), source);
    }

    /// A sum is a rate, and a snapshot is not.
    fn add_by_kind(&mut self, prefix: &str, metric: &Metric, suffix: &str, source: &Source) {
        match metric.kind {
            MetricKind::Sum => self.add(format!("{prefix}:{}{suffix}", rate_unit(&metric.unit)), source, false),
            MetricKind::Snapshot => self.add_plain(prefix, &metric.unit, suffix, source),
            MetricKind::Callees => {}
        }
    }
}

/// A metric's unit as a part of an id, for values that go out as they are.
fn rate_unit(unit: &str) -> String {
    match unit {
        "ns" => "nanoseconds".to_owned(),
        MICROSECONDS => "microseconds".to_owned(),
        unit => unit.replace(':', "_"),
    }
}

/// How many of the stored unit make one of a profile type's.
pub fn divisor(id: &str) -> i64 {
    if id.split(':').nth(2) == Some(MICROSECONDS) { 1000 } else { 1 }
}

/// The unit in which a profile type's values are stored, as pprof names it.
pub fn stored_unit(id: &str) -> &str {
    match id.split(':').nth(2).unwrap_or_default() {
        MICROSECONDS | "ns" => "nanoseconds",
        "decbytes" => "bytes",
        unit => unit,
    }
}

impl ProfileType {
    pub fn label(&self, name: &str) -> Option<&str> {
        if name == TYPE_LABEL {
            return Some(&self.id);
        }
        PART_LABELS.into_iter().zip(self.id.split(':')).find(|(known, _)| *known == name).map(|(_, part)| part)
    }

    pub fn metric(&self) -> Option<&Metric> {
        match &self.source {
            Source::Steps(metric) | Source::Run(metric) => Some(metric),
            _ => None,
        }
    }

    pub fn is_running_total(&self) -> bool {
        self.metric().is_some_and(Metric::is_running_total)
    }

    /// Whether its series has a point for each step, and so needs the growth between snapshots of a running total.
    pub fn is_rate_of_total(&self) -> bool {
        self.is_running_total() && matches!(self.source, Source::Steps(_))
    }

    pub fn is_gauge(&self) -> bool {
        self.metric().is_some_and(is_gauge)
    }

    pub fn is_snapshot(&self) -> bool {
        self.metric().is_some_and(|metric| metric.kind == MetricKind::Snapshot)
    }
}
