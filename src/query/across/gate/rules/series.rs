//! One figure in the session and in each of its baselines.

use tracedock_analysis::statistics::robust::{deviation, median};
use tracedock_client::api::NameVerdict;

use crate::query::across::gate::params::Rules;

/// A change must exceed this many standard deviations. Estimated from ten baselines, they are passed about as seldom as three
/// known ones.
pub const DEVIATIONS: f64 = 4.0;
/// From so many baselines on, their deviation can stand in for other evidence of noise.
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

    /// The most that the baselines reach, but for one that may be bad.
    pub fn ceiling(&self) -> f64 {
        let mut values = self.baselines.clone();
        values.sort_unstable_by(f64::total_cmp);
        values.truncate(values.len() - usize::from(values.len() > 2));
        values.pop().unwrap_or(0.0)
    }

    /// A side that lacks the figure counts as 0.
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

    /// The growth that so many deviations explain.
    pub fn noise(&self, deviations: f64) -> f64 {
        self.fraction(deviations * deviation(&self.baselines))
    }

    pub fn allowed(&self, rules: &Rules, deviations: f64) -> f64 {
        rules.max_regression.max(self.noise(deviations))
    }

    pub fn has_grown(&self, rules: &Rules, deviations: f64) -> bool {
        self.growth() > self.allowed(rules, deviations)
    }

    /// `noise` is the growth that chance explains, and `negligible` the growth that adds too little to matter. It also gives the
    /// growth that is allowed.
    pub fn verdict(&self, rules: &Rules, noise: f64, negligible: f64) -> (NameVerdict, Option<f64>) {
        let allowed = noise.max(negligible);
        let verdict = match (self.head, self.baselines.len(), self.growth()) {
            (_, 0, _) => return (NameVerdict::Appeared, None),
            (None, ..) => return (NameVerdict::Vanished, None),
            (.., growth) if growth > allowed => NameVerdict::Regressed,
            (.., growth) if growth > rules.max_regression.max(negligible) => NameVerdict::Noisy,
            (.., growth) if growth > rules.max_regression => NameVerdict::Minor,
            (.., growth) if growth < -allowed => NameVerdict::Improved,
            _ => NameVerdict::Unchanged,
        };
        (verdict, Some(allowed))
    }
}
