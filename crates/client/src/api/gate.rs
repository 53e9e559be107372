//! What the gate answers.

use serde::{Deserialize, Serialize};
use tracedock_model::Stat;
use utoipa::ToSchema;

use super::BudgetItem;
use super::rules::series::Series;
use crate::query::across::compare::fraction;
use crate::query::across::figure::subject::Subject;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Gate {
    pub verdict: Verdict,
    /// The verdict's grounds, in a sentence.
    pub reason: String,
    /// Of a regression against the baselines.
    pub cause: Option<Cause>,
    pub session: String,
    /// Their ids, newest first.
    pub baselines: Vec<String>,
    /// In the order that they were given.
    pub budgets: Vec<BudgetItem>,
    /// The cause first. The rest are in the order that the verdicts are listed in, and then by the size of the change.
    pub items: Vec<GateItem>,
    /// Null unless the items are too many for one reply. The verdict always rests on all of them.
    pub next_cursor: Option<String>,
}

/// A later one outweighs an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    CannotTell,
    Regression,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NameVerdict {
    /// A span of it never ended, where the baselines' did.
    Unfinished,
    Regressed,
    /// It grew by more than `max_regression`, and by no more than noise explains.
    Noisy,
    Improved,
    Appeared,
    Vanished,
    /// It grew by more than `max_regression`, but adds less than `min_share`.
    Minor,
    Unchanged,
    /// It is below `min_count` or `min_duration_ns`.
    Unjudged,
}

impl NameVerdict {
    pub fn fails(self) -> bool {
        matches!(self, Self::Unfinished | Self::Regressed)
    }

    pub fn is_judged(self) -> bool {
        !matches!(self, Self::Appeared | Self::Vanished | Self::Unjudged)
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct GateItem {
    /// Growth that is spread over many names has `(all spans)` or `(all samples)`, and the kind `session`.
    pub name: String,
    pub kind: Subject,
    /// Of a function.
    pub file: Option<String>,
    pub verdict: NameVerdict,
    /// The figure that the verdict rests on: `p50`, a higher percentile, `total`, `self`, `peak` or `leak`. The `total` of
    /// spans counts the slowest tenth as no longer than the rest, unless stalls are what has regressed.
    #[schema(value_type = String)]
    pub stat: Stat,
    pub unit: String,
    /// The median of the baselines. A total is scaled to the session's number of frames if it has more, and a function's
    /// cost to the speed of the session's machine if that varies.
    pub base: Option<i64>,
    pub head: Option<i64>,
    /// A fraction of the base, as is `allowed`. Both are null if the base is 0.
    pub change: Option<f64>,
    pub allowed: Option<f64>,
    /// Its spans, frames or samples in the session.
    pub count: u64,
    /// How many baselines have it.
    pub baselines: usize,
    /// Of spans and frames, whatever `stat` is.
    pub base_p50_ns: Option<i64>,
    pub head_p50_ns: Option<i64>,
    /// The change of its fastest spans: of its second percentile, which for up to 50 spans is the fastest one.
    pub fastest_change: Option<f64>,
}

/// One figure of a name, and what became of it.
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

/// The deepest name whose own cost explains a regression.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cause {
    #[serde(flatten)]
    pub item: GateItem,
    /// About what it adds, in its `unit`.
    pub added: i64,
    /// Whether `added` is for each frame. If not, it is for the run.
    pub is_per_frame: bool,
    /// Whether its own cost grew. If not, the growth is spread over many names within it. A frame's own cost is the time
    /// outside every span.
    pub is_own: bool,
}
