//! Pyroscope's profile types, and the metrics that they are kept as.
//!
//! An id is `name:sample_type:sample_unit:period_type:period_unit`, where `name` is the label `__name__`.

use tracedock_model::Metric;

use crate::pprof::{self, ValueType};

/// A metric's name and unit, and the id that Pyroscope has for it.
const STANDARD: [(&str, &str, &str); 19] = [
    ("cpu", "ns", "process_cpu:cpu:nanoseconds:cpu:nanoseconds"),
    ("samples", "count", "process_cpu:samples:count:cpu:nanoseconds"),
    ("wall", "ns", "wall:wall:nanoseconds:wall:nanoseconds"),
    ("alloc_objects", "count", "memory:alloc_objects:count:space:bytes"),
    ("alloc_space", "bytes", "memory:alloc_space:bytes:space:bytes"),
    ("inuse_objects", "count", "memory:inuse_objects:count:space:bytes"),
    ("inuse_space", "bytes", "memory:inuse_space:bytes:space:bytes"),
    ("objects", "count", "memory:inuse_objects:count:space:bytes"),
    ("space", "bytes", "memory:inuse_space:bytes:space:bytes"),
    ("alloc_in_new_tlab_objects", "count", "memory:alloc_in_new_tlab_objects:count::"),
    ("alloc_in_new_tlab_bytes", "bytes", "memory:alloc_in_new_tlab_bytes:bytes::"),
    ("alloc_outside_tlab_objects", "count", "memory:alloc_outside_tlab_objects:count::"),
    ("alloc_outside_tlab_bytes", "bytes", "memory:alloc_outside_tlab_bytes:bytes::"),
    ("goroutine", "count", "goroutine:goroutine:count:goroutine:count"),
    ("goroutines", "count", "goroutine:goroutines:count::"),
    ("mutex_contentions", "count", "mutex:contentions:count:contentions:count"),
    ("mutex_delay", "ns", "mutex:delay:nanoseconds:contentions:count"),
    ("block_contentions", "count", "block:contentions:count:contentions:count"),
    ("block_delay", "ns", "block:delay:nanoseconds:contentions:count"),
];

/// The id that a metric has unless it was pushed under another.
pub fn standard_id(metric: &Metric) -> Option<&'static str> {
    STANDARD.iter().find(|(name, unit, _)| *name == metric.name && *unit == metric.unit).map(|(_, _, id)| *id)
}

/// The metric for one sample type of a profile whose `__name__` is `family`, which may be empty.
///
/// One session takes all the profiles of a process, so a name that another of them may have gets the family in front.
pub fn pushed_metric(family: &str, sample_type: &ValueType, period_type: Option<&ValueType>) -> Metric {
    let mut metric = pprof::metric(sample_type);
    // Pyroscope too files the CPU column of a wall profile with the CPU profiles.
    let family = if family == "wall" && metric.name == "cpu" { "process_cpu" } else { family };
    let standard_family = |metric: &Metric| standard_id(metric).and_then(|id| id.split(':').next());
    let is_own_name = match standard_family(&metric) {
        // Go's SDK says `goroutines` where Alloy says `goroutine`.
        Some(owner) => family == owner || family.strip_suffix('s') == Some(owner),
        None => matches!(family, "process_cpu" | "memory" | "goroutine_leak") || family == metric.name,
    };
    if !family.is_empty() && !is_own_name {
        metric.name = format!("{family}_{}", metric.name);
    }
    if !family.is_empty() && standard_family(&metric) != Some(family) {
        let period_type = period_type.cloned().unwrap_or_default();
        let parts = [family, &sample_type.name, &sample_type.unit, &period_type.name, &period_type.unit];
        metric.profile_type = parts.map(|part| part.replace(':', "_")).join(":");
    }
    // The default is fixed, so that it does not depend on which kind of profile arrived first.
    metric.is_default = matches!(&*metric.name, "cpu" | "wall");
    metric
}

/// The metric of a profile type whose id is known.
pub fn metric_of_id(id: &str) -> Metric {
    let mut parts = id.split(':').map(str::to_owned);
    let mut part = || parts.next().unwrap_or_default();
    let family = part();
    let mut metric = pushed_metric(&family, &ValueType { name: part(), unit: part() }, None);
    metric.profile_type = if standard_id(&metric) == Some(id) { String::new() } else { id.to_owned() };
    metric
}

/// The metric of folded stacks whose application's name ends in `.suffix`, and what one count is worth in its unit.
/// `None` if the suffix is not a type, and so is a part of the name.
pub fn folded_metric(suffix: &str, units: &str, period_ns: i64) -> Option<(Metric, i64)> {
    let clock = match suffix {
        "cpu" | "itimer" => Some("cpu"),
        "wall" | "seconds" | "milliseconds" | "microseconds" | "nanoseconds" => Some("wall"),
        _ => None,
    };
    let (family, name, unit) = match (clock, units) {
        (Some(clock), "samples" | "nanoseconds") => ("", clock, "nanoseconds"),
        (Some(_), "bytes") => ("", "bytes", "bytes"),
        (Some(_), units) => ("", units, "count"),
        (None, _) => match suffix {
            "alloc_space" | "inuse_space" | "alloc_in_new_tlab_bytes" | "alloc_outside_tlab_bytes" | "bytes" => {
                ("memory", suffix, "bytes")
            }
            "alloc_objects" | "inuse_objects" | "alloc_in_new_tlab_objects" | "alloc_outside_tlab_objects" | "live" => {
                ("memory", suffix, "count")
            }
            "goroutines" => ("goroutine", suffix, "count"),
            "exceptions" => ("exceptions", suffix, "count"),
            "mutex_count" => ("mutex", "contentions", "count"),
            "mutex_duration" => ("mutex", "delay", "nanoseconds"),
            "block_count" | "lock_count" => ("block", "contentions", "count"),
            "block_duration" | "lock_duration" => ("block", "delay", "nanoseconds"),
            _ => return None,
        },
    };
    let mut metric = pushed_metric(family, &ValueType { name: name.to_owned(), unit: unit.to_owned() }, None);
    // Pyroscope calls the values of these two `samples`, which here is the name of a CPU profile's count.
    if matches!(suffix, "exceptions" | "bytes") {
        metric.profile_type = format!("{family}:samples:{unit}::");
    }
    Some((metric, if clock.is_some() && units == "samples" { period_ns } else { 1 }))
}
