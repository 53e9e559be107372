//! How far a function's cost moves by the chance of where the samples fell.

use crate::error::Result;
use crate::model::Metric;
use crate::query::View;
use crate::query::profile::profile_width;

/// The metric in which most profilers count their samples.
const SAMPLES: &str = "samples";
/// For a profile of times that does not say how many samples it has. Scalene and most others take 100 a second.
const USUAL_PERIOD_NS: f64 = 10e6;
/// Such a profile is taken to have at least this many.
const MIN_SAMPLES: f64 = 100.0;
/// A bound on the chance that any unchanged function of a profile passes for a changed one. The true chance is well below it.
const FALSE_ALARMS: f64 = 0.05;

/// What one sample stands for, in a profile whose samples add up to `whole`.
pub fn sample_weight(view: &View, metric: &Metric, whole: f64) -> Result<f64> {
    let period = view.session.metadata.get("period").filter(|period| period["unit"] == metric.unit);
    let has_counts = view.catalog().metrics().any(|(_, other)| other.name == SAMPLES);
    let weight = match &*metric.unit {
        "bytes" => period.and_then(|period| period["value"].as_f64()).unwrap_or(1.0),
        _ if has_counts => whole / profile_width(view, SAMPLES)?.max(1) as f64,
        "ns" => USUAL_PERIOD_NS.min(whole / MIN_SAMPLES),
        _ => 1.0,
    };
    Ok(weight.max(1.0))
}

pub struct Sampling {
    weight: f64,
    /// How many standard errors chance explains.
    errors: f64,
}

impl Sampling {
    /// The more functions are judged, the further the unluckiest of them strays. The base has an error of its own, which falls
    /// with the number of baselines.
    pub fn new(weight: f64, functions: usize, baselines: usize) -> Self {
        let of_unluckiest = (2.0 * (functions.max(1) as f64 / FALSE_ALARMS).ln()).sqrt();
        Self { weight, errors: of_unluckiest * (1.0 + 1.0 / baselines.max(1) as f64).sqrt() }
    }

    /// The growth that chance explains. The square root of a count of samples has a standard error of a half, which holds
    /// also for small counts.
    pub fn error(&self, cost: f64) -> f64 {
        let samples = (cost / self.weight).max(1.0);
        ((samples.sqrt() + self.errors / 2.0).powi(2) - samples) * self.weight
    }
}
