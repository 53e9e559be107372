//! Flame graphs as JSON.

use serde::{Deserialize, Serialize};
use tracedock_model::MetricKind;
use utoipa::ToSchema;

use super::{Coverage, Side};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FlameGraph {
    /// Empty, as is `unit`, if no session matches.
    pub metric: String,
    pub unit: String,
    /// Of a `snapshot` metric only the latest snapshot is shown: that of the newest session, or for a running total that of
    /// the newest session of each set of labels.
    pub kind: MetricKind,
    pub total: i64,
    /// Some stacks were not measured, but estimated from callers. `.../top` and `.../calls` have the measured figures.
    pub estimated: bool,
    pub sessions: Coverage,
    pub items: Vec<FlameItem>,
}

/// A place in the tree. The list is depth first and starts with the root; siblings go by name.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Position {
    pub depth: usize,
    /// An index into the list.
    pub parent: Option<usize>,
    pub name: String,
    pub file: Option<String>,
    /// It is `other`: the calls that were too small to keep.
    pub folded: bool,
    /// Its total with negative values counted as positive, and in a comparison the sum of that on both sides. Draw by this,
    /// and take a share as a fraction of the root's.
    pub width: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FlameItem {
    #[serde(flatten)]
    pub position: Position,
    #[serde(rename = "self")]
    pub own: i64,
    pub total: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FlameDiff {
    pub metric: String,
    pub unit: String,
    pub kind: MetricKind,
    /// Some stacks were not measured, but estimated from callers.
    pub estimated: bool,
    pub base: Side,
    pub head: Side,
    pub items: Vec<FlameDiffItem>,
}

/// Its values are means per session.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct FlameDiffItem {
    #[serde(flatten)]
    pub position: Position,
    pub base_self: i64,
    pub base_total: i64,
    pub head_self: i64,
    pub head_total: i64,
    /// It has an open span, or it shrank in a head that was cut short. Its values are then lower bounds.
    pub unfinished: bool,
}
