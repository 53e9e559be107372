//! The figures that every answer gives for a set of durations.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Quantiles are within 1% and the rest is exact. All are null where no duration is known.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Times {
    pub total_ns: Option<i64>,
    pub mean_ns: Option<i64>,
    pub min_ns: Option<i64>,
    pub max_ns: Option<i64>,
    pub p50_ns: Option<i64>,
    pub p90_ns: Option<i64>,
    pub p99_ns: Option<i64>,
}
