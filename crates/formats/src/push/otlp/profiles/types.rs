//! The metrics that a profile's values become, with the ids under which Grafana lists them.

use foldhash::HashSet;
use jiff::Timestamp;
use opentelemetry_proto::tonic::profiles::v1development as proto;
use tracedock_model::{Batch, Contention, Definition, InputError, Metric, MetricKind};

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
    pub is_running_total: bool,
}

impl Measure {
    /// `None` if the profile has no sample type. `scope_types` names the sample types of all the profiles of its scope.
    pub fn of(
        head: &ProfileHead,
        dictionary: &Dictionary,
        scope_types: &HashSet<String>,
        shows_growth: bool,
    ) -> Result<Option<Self>, InputError> {
        let sample_type = resolve(head.sample_type, dictionary)?;
        let period_type = resolve(head.period_type, dictionary)?;
        if sample_type.name.is_empty() {
            return Ok(None);
        }
        let metrics = metrics(&sample_type, &period_type, head.period, scope_types);
        let mut measure = Self { metrics, time_ns: 0, is_running_total: false };
        // The Collector passes on what it scrapes from Go's runtime unchanged.
        measure.is_running_total = measure.accumulates_in_go() && head.duration_nano == 0 && !shows_growth;
        // A snapshot may start when its process did, and is taken at its end.
        let offset_ns = if measure.is_snapshot() { head.duration_nano } else { 0 };
        let own_ns = time_ns(head.time_unix_nano).and_then(|start_ns| start_ns.checked_add_unsigned(offset_ns));
        measure.time_ns = own_ns.unwrap_or_else(|| Timestamp::now().as_nanosecond() as i64);
        Ok(Some(measure))
    }

    pub fn is_snapshot(&self) -> bool {
        self.metrics.iter().any(|(metric, _)| metric.kind == MetricKind::Snapshot)
    }

    /// Whether the values say how one process stands, and so do not add up over time.
    pub fn is_state_of_process(&self) -> bool {
        self.is_snapshot() || self.is_running_total
    }

    /// Running totals are subtracted batch by batch, and [`name_waits`] looks at all the functions of a batch.
    pub fn can_share_batch(&self) -> bool {
        !self.is_snapshot() && !self.accumulates_in_go()
    }

    pub fn name_bytes(&self) -> usize {
        self.metrics.iter().map(|(metric, _)| metric.name_bytes()).sum()
    }

    fn accumulates_in_go(&self) -> bool {
        self.metrics.iter().any(|(metric, _)| metric.accumulates_in_go())
    }
}

pub fn resolve(value_type: Option<proto::ValueType>, dictionary: &Dictionary) -> Result<ValueType, InputError> {
    let proto::ValueType { type_strindex, unit_strindex } = value_type.unwrap_or_default();
    Ok(ValueType { name: dictionary.string(type_strindex)?, unit: dictionary.string(unit_strindex)? })
}

/// Go's mutex and block profiles have the same sample types, and the totals of one must not be subtracted from the other's.
pub fn name_waits(batch: &mut Batch) {
    for (_, metric) in batch.metrics.iter_mut().filter(|(_, metric)| Contention::is_shared_type(&metric.name)) {
        if let Some(contention) = Contention::of_functions(batch.sites.iter().map(|(_, site)| &site.name)) {
            contention.qualify(metric);
            if standard_id(metric).is_some() {
                metric.profile_type.clear();
            }
        }
    }
}

fn metrics(
    sample_type: &ValueType,
    period_type: &ValueType,
    period: i64,
    scope_types: &HashSet<String>,
) -> Vec<(Metric, i64)> {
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
    // A pprof profile that has both the count and the time arrives as two profiles of one scope.
    let is_sent = scope_types.contains(&period_type.name);
    if time.unit == "ns" && period > 0 && !is_sent { vec![(time, period), (own, 1)] } else { vec![(own, 1)] }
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
