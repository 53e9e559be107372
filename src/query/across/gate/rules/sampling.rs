//! How far a function's cost moves by the chance of where the samples fell.

use tracedock_analysis::statistics::robust::{deviation, median};
use tracedock_model::Metric;

use crate::error::Result;
use crate::query::across::gate::series::{ENOUGH_BASELINES, Series};
use crate::query::engine::View;
use crate::query::profile::profile_width;

/// The metric in which most profilers count their samples.
const SAMPLES: &str = "samples";
/// The period that is assumed for a profile of times with no count of samples. Scalene and most others take 100 a
/// second.
const USUAL_PERIOD_NS: f64 = 10e6;
/// A profiler that times every call takes no samples, but interruptions fall into its functions much as samples do. They
/// scatter about as samples of this period would.
const TRACED_PERIOD_NS: f64 = 0.25e6;
/// A profile with no count of samples is assumed to have at least this many.
const MIN_SAMPLES: f64 = 100.0;
/// A bound on the chance that any unchanged function of a profile passes for a changed one. The true chance is well below it.
const MAX_FALSE_ALARM_RATE: f64 = 0.05;
/// Samples scatter more than independent ones where load bunches them, and less where a function runs for many periods on
/// end. The scatter that the baselines show is taken with a margin and a floor.
const SCATTER_MARGIN: f64 = 1.2;
const MIN_SCATTER: f64 = 0.5;
/// A function with fewer samples may run in short bursts, however regular the others are.
const REGULAR_SAMPLES: f64 = 30.0;
/// One stall can put this many samples into any function, so a lower count is taken to be as uncertain as this one.
const FEW_SAMPLES: f64 = 5.0;

/// How much of the metric one sample stands for. `None` if the profiler counted every event.
pub fn sample_weight(view: &View, metric: &Metric) -> Result<Option<f64>> {
    let whole = profile_width(view, &metric.name)? as f64;
    let period = view.session.metadata.get("period").filter(|period| period["unit"] == metric.unit);
    let period = period.and_then(|period| period["value"].as_f64());
    let is_traced = view.catalog().metrics().any(|(_, other)| !other.is_profile());
    let has_counts = view.catalog().metrics().any(|(_, other)| other.name == SAMPLES);
    let weight = match &*metric.unit {
        "bytes" => period.unwrap_or(1.0),
        _ if has_counts => whole / profile_width(view, SAMPLES)?.max(1) as f64,
        "ns" if is_traced => TRACED_PERIOD_NS,
        "ns" => period.unwrap_or(USUAL_PERIOD_NS.min(whole / MIN_SAMPLES)),
        _ if is_traced => return Ok(None),
        _ => 1.0,
    };
    Ok(Some(weight.max(1.0)))
}

pub struct Sampling {
    weight: f64,
    /// How many standard errors chance explains.
    errors: f64,
    /// How far costs stray among the baselines, as a multiple of the standard error of independent samples.
    scatter: f64,
}

impl Sampling {
    /// The margin grows with `judged`, since the more functions there are, the further the unluckiest strays. The base
    /// has an error of its own, which falls with the number of baselines.
    pub fn new<'a>(weight: f64, judged: usize, wholes: &Series, own_costs: impl Iterator<Item = &'a Series>) -> Self {
        let baselines = wholes.baselines.len();
        let of_unluckiest = (2.0 * (judged.max(1) as f64 / MAX_FALSE_ALARM_RATE).ln()).sqrt();
        let usual_whole = wholes.base().unwrap_or(0.0);
        let mut variance = 0.0;
        let mut expected_variance = 0.0;
        for costs in own_costs {
            let of_usual_whole = |(cost, whole): (&f64, &f64)| cost * usual_whole / whole.max(1.0) / weight;
            let samples: Vec<_> = costs.baselines.iter().zip(&wholes.baselines).map(of_usual_whole).collect();
            if let Some(usual) = median(samples.iter().copied()).filter(|usual| *usual >= FEW_SAMPLES) {
                variance += deviation(&samples).powi(2);
                expected_variance += usual;
            }
        }
        // Baselines with no variance are copies of one profile, and say nothing about the scatter.
        let scatter = (variance > 0.0 && baselines >= ENOUGH_BASELINES).then(|| (variance / expected_variance).sqrt());
        Self {
            weight,
            errors: of_unluckiest * (1.0 + 1.0 / baselines.max(1) as f64).sqrt(),
            scatter: scatter.map_or(1.0, |scatter| (SCATTER_MARGIN * scatter).max(MIN_SCATTER)),
        }
    }

    /// The growth that chance explains. The square root of a count of samples has a standard error of a half, which holds
    /// also for small counts.
    pub fn error(&self, cost: f64) -> f64 {
        let samples = (cost / self.weight).max(FEW_SAMPLES * self.scatter.max(1.0).powi(2));
        let scatter = if samples < REGULAR_SAMPLES { self.scatter.max(1.0) } else { self.scatter };
        ((samples.sqrt() + self.errors * scatter / 2.0).powi(2) - samples) * self.weight
    }
}
