//! The figures that every answer gives for a set of durations.

use serde::Serialize;
use utoipa::ToSchema;

use super::Durations;

/// Quantiles are within 1% and the rest is exact. All are null where no duration is known.
#[derive(Serialize, ToSchema)]
pub struct Times {
    pub total_ns: Option<i64>,
    pub mean_ns: Option<i64>,
    pub min_ns: Option<i64>,
    pub max_ns: Option<i64>,
    pub p50_ns: Option<i64>,
    pub p90_ns: Option<i64>,
    pub p99_ns: Option<i64>,
}

impl From<&Durations> for Times {
    fn from(durations: &Durations) -> Self {
        let [p50_ns, p90_ns, p99_ns] = durations.quantiles_ns([0.5, 0.9, 0.99]);
        Self {
            total_ns: (durations.count > 0).then_some(durations.total_ns),
            mean_ns: durations.total_ns.checked_div(durations.count as i64),
            min_ns: durations.min_ns(),
            max_ns: durations.max_ns(),
            p50_ns,
            p90_ns,
            p99_ns,
        }
    }
}
