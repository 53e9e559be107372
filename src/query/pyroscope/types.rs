//! The profile types that a session offers.
//!
//! Grafana divides a series by its step if the unit is `nanoseconds` or `bytes` and the type is not a snapshot that it
//! knows. So a value that is not a rate has another word for its unit, and one that Grafana can format.

use crate::model::{Metric, MetricKind, Session};

/// By a metric's name and unit, the ids under which Pyroscope files it.
const KNOWN: [(&str, &str, &str); 14] = [
    ("cpu", "ns", "process_cpu:cpu:nanoseconds:cpu:nanoseconds"),
    ("samples", "count", "process_cpu:samples:count:cpu:nanoseconds"),
    ("wall", "ns", "wall:wall:nanoseconds:wall:nanoseconds"),
    ("alloc_objects", "count", "memory:alloc_objects:count:space:bytes"),
    ("alloc_space", "bytes", "memory:alloc_space:bytes:space:bytes"),
    ("inuse_objects", "count", "memory:inuse_objects:count:space:bytes"),
    ("inuse_space", "bytes", "memory:inuse_space:bytes:space:bytes"),
    ("objects", "count", "memory:inuse_objects:count:space:bytes"),
    ("space", "bytes", "memory:inuse_space:bytes:space:bytes"),
    ("goroutine", "count", "goroutine:goroutine:count:goroutine:count"),
    ("mutex_contentions", "count", "mutex:contentions:count:contentions:count"),
    ("mutex_delay", "ns", "mutex:delay:nanoseconds:contentions:count"),
    ("block_contentions", "count", "block:contentions:count:contentions:count"),
    ("block_delay", "ns", "block:delay:nanoseconds:contentions:count"),
];

#[derive(Clone, Debug)]
pub struct Offer {
    /// `name:sample_type:sample_unit:period_type:period_unit`.
    pub id: String,
    pub source: Source,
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

pub fn offers(session: &Session) -> Vec<Offer> {
    let mut offers = Vec::new();
    let mut offer = |id: &str, source| offers.push(Offer { id: id.to_owned(), source });
    let (counts, is_run) = (session.counts(), session.series.is_none());
    if is_run && session.duration_ns().is_some() {
        offer("run:duration:ns::", Source::Duration);
    }
    if counts.spans > 0 {
        offer("spans:time:ns::", Source::SpanTime);
        offer("spans:calls:count::", Source::SpanCalls);
    }
    let metrics = if counts.samples > 0 { &session.totals.samples.metrics[..] } else { &[] };
    for metric in metrics {
        let (name, unit) = (metric.name.replace(':', "_"), metric.unit.replace(':', "_"));
        let plain_unit = match &*unit {
            "bytes" => "decbytes",
            "nanoseconds" => "ns",
            unit => unit,
        };
        let steps = Source::Steps(metric.clone());
        match KNOWN.iter().find(|known| (known.0, known.1) == (&*name, &*unit)) {
            Some(("samples", ..)) if metrics.iter().any(|other| other.name == "wall") => {
                offer("wall:samples:count:wall:nanoseconds", steps);
            }
            Some((_, _, id)) => offer(id, steps),
            None if is_run => {}
            None if metric.kind == MetricKind::Snapshot => offer(&format!("custom:{name}:{plain_unit}::"), steps),
            None => offer(&format!("custom:{name}:{}::", if unit == "ns" { "nanoseconds" } else { &unit }), steps),
        }
        if is_run {
            offer(&format!("run_total:{name}:{plain_unit}::"), Source::Run(metric.clone()));
        }
    }
    offers
}

impl Offer {
    /// The labels under which Pyroscope gives the parts of a type.
    pub fn label(&self, name: &str) -> Option<&str> {
        if name == "__profile_type__" {
            return Some(&self.id);
        }
        let names = ["__name__", "__type__", "__unit__", "__period_type__", "__period_unit__"];
        names.into_iter().zip(self.id.split(':')).find(|(known, _)| *known == name).map(|(_, part)| part)
    }

    pub fn metric(&self) -> Option<&Metric> {
        match &self.source {
            Source::Steps(metric) | Source::Run(metric) => Some(metric),
            _ => None,
        }
    }

    pub fn is_snapshot(&self) -> bool {
        self.metric().is_some_and(|metric| metric.kind == MetricKind::Snapshot)
    }
}
