//! The metrics that a profile's values become, with the ids under which Grafana lists them.

use jiff::Timestamp;
use opentelemetry_proto::tonic::profiles::v1development as proto;
use tracedock_model::{InputError, Metric, MetricKind};

use super::ProfileHead;
use super::dictionary::Dictionary;
use crate::pprof::{self, ValueType};
use crate::push::otlp::values::time_ns;
use crate::push::pyroscope::standard_id;

/// What the values of one profile measure, and when.
pub struct Measure {
    /// Each metric, with what a value of 1 is worth in its unit.
    pub metrics: Vec<(Metric, i64)>,
    /// The time of the samples that have none of their own, and of all those of a snapshot.
    pub time_ns: i64,
}

impl Measure {
    /// `None` if the profile has no sample type.
    pub fn of(head: &ProfileHead, dictionary: &Dictionary) -> Result<Option<Self>, InputError> {
        let resolve = |value_type: Option<proto::ValueType>| -> Result<ValueType, InputError> {
            let proto::ValueType { type_strindex, unit_strindex } = value_type.unwrap_or_default();
            Ok(ValueType { name: dictionary.string(type_strindex)?, unit: dictionary.string(unit_strindex)? })
        };
        let sample_type = resolve(head.sample_type)?;
        let period_type = resolve(head.period_type)?;
        if sample_type.name.is_empty() {
            return Ok(None);
        }
        let mut measure = Self { metrics: metrics(&sample_type, &period_type, head.period), time_ns: 0 };
        // A snapshot may start when its process did, and is taken at its end.
        let offset_ns = if measure.is_snapshot() { head.duration_nano } else { 0 };
        let own_ns = time_ns(head.time_unix_nano).and_then(|start_ns| start_ns.checked_add_unsigned(offset_ns));
        measure.time_ns = own_ns.unwrap_or_else(|| Timestamp::now().as_nanosecond() as i64);
        Ok(Some(measure))
    }

    pub fn is_snapshot(&self) -> bool {
        self.metrics.iter().any(|(metric, _)| metric.kind == MetricKind::Snapshot)
    }
}

fn metrics(sample_type: &ValueType, period_type: &ValueType, period: i64) -> Vec<(Metric, i64)> {
    let mut own = metric(sample_type, period_type);
    if own.name != "samples" || period_type.name.is_empty() {
        return vec![(own, 1)];
    }
    // The metric `samples` is a CPU profile's count, and one session takes all the profiles of a process.
    if period_type.name != "cpu" {
        own.name = format!("{}_samples", period_type.name);
        own.profile_type = type_id(&period_type.name, sample_type, period_type);
    }
    // Each sample that a clock takes stands for one period of its time.
    let time = metric(period_type, period_type);
    if time.unit == "ns" && period > 0 { vec![(time, period), (own, 1)] } else { vec![(own, 1)] }
}

fn metric(sample_type: &ValueType, period_type: &ValueType) -> Metric {
    let mut metric = pprof::metric(sample_type);
    // The default is fixed, so that it does not depend on which kind of profile arrived first.
    metric.is_default = matches!(&*metric.name, "cpu" | "wall");
    if standard_id(&metric).is_none() {
        metric.profile_type = type_id(&sample_type.name, sample_type, period_type);
    }
    metric
}

/// The id of a Pyroscope profile type, such as `off_cpu:off_cpu:nanoseconds::`.
fn type_id(family: &str, sample_type: &ValueType, period_type: &ValueType) -> String {
    let parts = [family, &sample_type.name, &sample_type.unit, &period_type.name, &period_type.unit];
    parts.map(|part| part.replace(':', "_")).join(":")
}
