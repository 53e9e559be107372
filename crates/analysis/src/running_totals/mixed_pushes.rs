//! Keeps pushed windows apart from the growth of pushed running totals. From one process both count the same events.

use tracedock_model::{Batch, DiagnosticCode, Metric, MetricKind};

/// The new names for the metrics of one push. The kind that came first to a session keeps the plain name.
pub struct MixedPush(Vec<(usize, String)>);

impl MixedPush {
    /// `None` unless the session, which has the metrics `stored`, counts one of the batch's from the other kind.
    pub fn of(batch: &Batch, stored: &[Metric]) -> Option<Self> {
        let is_stored = |name: &str| stored.iter().any(|metric| metric.name == name);
        let mut names = Vec::new();
        for (index, (_, metric)) in batch.metrics.iter().enumerate() {
            if metric.kind != MetricKind::Sum || !is_stored(&metric.name) {
                continue;
            }
            let total_name = metric.total_name();
            let growth_name = format!("{}_growth", metric.name);
            let is_total = |other: &Metric| other.kind == MetricKind::Snapshot && other.name == total_name;
            let is_growth = batch.metrics.iter().any(|(_, other)| is_total(other));
            let came_as_totals = stored.iter().any(is_total) && !is_stored(&growth_name);
            if is_growth != came_as_totals {
                names.push((index, if is_growth { growth_name } else { format!("{}_window", metric.name) }));
            }
        }
        (!names.is_empty()).then_some(Self(names))
    }

    pub fn rename(self, batch: &mut Batch) {
        for (index, name) in self.0 {
            let (_, metric) = &mut batch.metrics[index];
            let message = format!(
                "these labels get both running totals and windows of {}, which would count the same events twice, so the \
                 kind that came second is the metric {name}; send one kind, or give each a label of its own",
                metric.name
            );
            batch.diagnostics.push(DiagnosticCode::MixedProfiles.warning(message));
            *metric = Metric::sum(name, &metric.unit);
        }
    }
}
