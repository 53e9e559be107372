//! What the calls of a profile cost, where the profiler knows callers and not stacks.

use tracedock_model::{Catalog, Metric, MetricId, Sample, SiteId};

/// A cost that belongs to a caller's total, and to nothing else.
#[derive(Clone, Copy)]
pub struct CalleeCost {
    pub caller: SiteId,
    /// `None` for a correction that makes recursion count once.
    pub callee: Option<SiteId>,
    pub value: i64,
}

impl CalleeCost {
    /// `None` unless the sample has a value in one of `metrics`, as `callee_metrics` gives them.
    pub fn of(sample: &Sample, metrics: &[MetricId]) -> Option<Self> {
        let (&caller, callees) = sample.stack.split_last()?;
        let &(_, value) = sample.values.iter().find(|(id, _)| metrics.contains(id))?;
        Some(Self { caller, callee: callees.first().copied(), value })
    }
}

/// The metrics that hold what callees cost in `metric`.
pub fn callee_metrics(catalog: &Catalog, metric: &Metric) -> Vec<MetricId> {
    let wanted = metric.of_callees();
    let of_callees = catalog.metrics().filter(|(_, known)| !known.is_profile() && known.name == wanted.name);
    of_callees.map(|(id, _)| id).collect()
}
