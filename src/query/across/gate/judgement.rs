//! The verdict on one figure of one name.

use tracedock_client::api::{GateItem, NameVerdict, Subject};
use tracedock_model::Stat;

use super::series::Series;
use crate::query::across::fraction;

/// One figure of a name, and the verdict on it.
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
