//! What the gate answers.

use serde::{Deserialize, Serialize};
use tracedock_model::Stat;
use utoipa::ToSchema;

use super::Subject;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Gate {
    pub verdict: Verdict,
    /// The verdict's grounds, in a sentence.
    pub reason: String,
    /// What explains a regression against the baselines.
    pub cause: Option<Cause>,
    pub session: String,
    /// The ids of the baseline sessions, newest first.
    pub baselines: Vec<String>,
    /// In the order that they were given.
    pub budgets: Vec<BudgetItem>,
    /// The cause first. The rest are in the order that the verdicts are listed in, and then by the size of the change.
    pub items: Vec<GateItem>,
    /// Null unless the items are too many for one reply. The verdict always rests on all of them.
    pub next_cursor: Option<String>,
}

/// When the parts of a check disagree, the verdict that is listed later wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    #[default]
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
    /// The file of a function.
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
    /// The baselines' median for spans and frames, whatever `stat` is.
    pub base_p50_ns: Option<i64>,
    pub head_p50_ns: Option<i64>,
    /// The change of its fastest spans: of its second percentile, which for up to 50 spans is the fastest one.
    pub fastest_change: Option<f64>,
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

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetVerdict {
    Met,
    Broken,
    /// The session lacks the name.
    Missing,
    /// The name has no such figure, or the figure is not yet known.
    #[default]
    Unknown,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct BudgetItem {
    /// The budget as it was written.
    pub budget: String,
    /// The name that it is about.
    #[serde(default)]
    #[schema(required)]
    pub name: String,
    pub verdict: BudgetVerdict,
    /// Why it is `missing` or `unknown`.
    pub reason: Option<String>,
    /// The session's name that is most like a missing one.
    pub nearest: Option<String>,
    pub kind: Option<Subject>,
    pub metric: Option<String>,
    /// The file of a function. Where several files have one of the name, it is the one whose figure is largest.
    pub file: Option<String>,
    /// The unit of `value` and `limit`. It is `percent` for a share.
    pub unit: Option<String>,
    pub value: Option<f64>,
    pub limit: Option<f64>,
}
