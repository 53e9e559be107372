//! A comparison of two sides, each of one session or several.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Subject;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub kind: Subject,
    pub metric: String,
    pub unit: String,
    pub base: Side,
    pub head: Side,
    /// The largest change of total first.
    pub items: Vec<ComparisonItem>,
    pub next_cursor: Option<String>,
}

/// What one side of a comparison rests on.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Side {
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The ids of those used, newest first.
    pub sessions: Vec<String>,
    /// How many of them have spans that have not ended. Those count with their time so far.
    pub unfinished: usize,
    /// How many of them are not `complete`, and so may lack events.
    pub incomplete: usize,
    /// A base selector matched no session of the head's service, and so took those of others.
    pub other_services: bool,
}

/// How many sessions went into an answer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub used: usize,
    /// The sessions that match but lack the name, metric or track that was asked for.
    pub skipped: usize,
    /// More than `max_sessions` match, and the older ones are left out.
    pub truncated: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    Appeared,
    Vanished,
    /// A span of it has not ended, or the head was cut short before it had run as often. The side's figures
    /// are lower bounds, so a change is given only where it is growth.
    Unfinished,
}

/// Count, total and self are means per session, and quantiles are of all the side's spans. A function has neither
/// count nor quantiles. A total counts recursion once. Changes are fractions of base.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ComparisonItem {
    pub name: String,
    /// The file of a function.
    pub file: Option<String>,
    pub status: Presence,
    pub base_count: Option<f64>,
    pub head_count: Option<f64>,
    pub base_total: Option<i64>,
    pub head_total: Option<i64>,
    pub total_change: Option<f64>,
    pub base_self: Option<i64>,
    pub head_self: Option<i64>,
    pub self_change: Option<f64>,
    pub base_p50: Option<i64>,
    pub head_p50: Option<i64>,
    pub p50_change: Option<f64>,
    pub base_p90: Option<i64>,
    pub head_p90: Option<i64>,
    pub base_p99: Option<i64>,
    pub head_p99: Option<i64>,
}
