//! One figure in the session and in each of its baselines, and the verdict on it.

use itertools::Itertools;
use tracedock_analysis::statistics::robust::{deviation, median};
use tracedock_client::api::{GateItem, NameVerdict, Subject};
use tracedock_model::Stat;

use super::params::Rules;
use crate::query::across::fraction;

/// A change must exceed this many standard deviations. Four that are estimated from ten baselines are exceeded by
/// chance about as seldom as three true ones.
pub const DEVIATIONS: f64 = 4.0;
/// With at least this many baselines, their deviation is trusted without other evidence of noise.
pub const ENOUGH_BASELINES: usize = 5;

#[derive(Clone, Default)]
pub struct Series {
    pub head: Option<f64>,
    pub baselines: Vec<f64>,
}

impl Series {
    pub fn new(head: f64, baselines: impl IntoIterator<Item = f64>) -> Self {
        Self { head: Some(head), baselines: baselines.into_iter().collect() }
    }

    pub fn base(&self) -> Option<f64> {
        median(self.baselines.iter().copied())
    }

    /// The highest baseline. Of more than two it is the second highest, since one may be an outlier.
    pub fn ceiling(&self) -> f64 {
        let outliers = usize::from(self.baselines.len() > 2);
        self.baselines.iter().copied().sorted_unstable_by(f64::total_cmp).nth_back(outliers).unwrap_or(0.0)
    }

    /// The head less the base. A side that lacks the figure counts as 0.
    pub fn added(&self) -> f64 {
        self.head.unwrap_or(0.0) - self.base().unwrap_or(0.0)
    }

    /// An amount as a fraction of the base. A base of zero counts as 1, so that it can be judged.
    pub fn fraction(&self, amount: f64) -> f64 {
        amount / self.base().unwrap_or(0.0).abs().max(1.0)
    }

    pub fn growth(&self) -> f64 {
        self.fraction(self.added())
    }

    /// The growth that this many standard deviations of the baselines explain.
    pub fn noise(&self, deviations: f64) -> f64 {
        self.fraction(deviations * deviation(&self.baselines))
    }

    pub fn allowed(&self, rules: &Rules, deviations: f64) -> f64 {
        rules.max_regression.max(self.noise(deviations))
    }

    pub fn has_grown(&self, rules: &Rules, deviations: f64) -> bool {
        self.growth() > self.allowed(rules, deviations)
    }

    /// `noise` is the growth that chance explains, and `negligible` the growth that adds too little to matter.
    pub fn judge(&self, stat: Stat, rules: &Rules, noise: f64, negligible: f64) -> Judgement {
        let allowed = noise.max(negligible);
        let verdict = match (self.head, self.baselines.len(), self.growth()) {
            (_, 0, _) => return Judgement::of(stat, self, NameVerdict::Appeared, None),
            (None, ..) => return Judgement::of(stat, self, NameVerdict::Vanished, None),
            (.., growth) if growth > allowed => NameVerdict::Regressed,
            (.., growth) if growth > rules.max_regression.max(negligible) => NameVerdict::Noisy,
            (.., growth) if growth > rules.max_regression => NameVerdict::Minor,
            (.., growth) if growth < -allowed => NameVerdict::Improved,
            _ => NameVerdict::Unchanged,
        };
        Judgement::of(stat, self, verdict, Some(allowed))
    }
}

pub struct Judgement {
    pub verdict: NameVerdict,
    pub stat: Stat,
    pub base: Option<f64>,
    pub head: Option<f64>,
    pub allowed: Option<f64>,
}

impl Judgement {
    pub fn of(stat: Stat, series: &Series, verdict: NameVerdict, allowed: Option<f64>) -> Self {
        Self { verdict, stat, base: series.base(), head: series.head, allowed }
    }

    pub fn has_regressed(&self) -> bool {
        self.verdict == NameVerdict::Regressed
    }

    pub fn added(&self) -> f64 {
        self.head.unwrap_or(0.0) - self.base.unwrap_or(0.0)
    }

    pub fn into_item(self, name: &str, kind: Subject, unit: &str) -> GateItem {
        GateItem {
            name: name.to_owned(),
            kind,
            file: None,
            verdict: self.verdict,
            stat: self.stat,
            unit: unit.to_owned(),
            base: self.base.map(|base| base as i64),
            head: self.head.map(|head| head as i64),
            change: self.base.zip(self.head).and_then(|(base, head)| fraction(base, head)),
            allowed: self.allowed.filter(|_| self.base != Some(0.0)),
            count: 0,
            baselines: 0,
            base_p50_ns: None,
            head_p50_ns: None,
            fastest_change: None,
        }
    }
}
