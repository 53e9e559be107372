//! Statistics of spans.

use serde::{Deserialize, Serialize};
use tracedock_model::Times;
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StatsItem {
    pub name: String,
    /// Present with `by=site`. With `by=function` only the file is given.
    #[serde(flatten)]
    pub place: Option<Place>,
    /// Completed spans.
    pub count: u64,
    /// Null until the nesting pass has run, for a source that does not know its nesting.
    pub self_ns: Option<i64>,
    #[serde(flatten)]
    pub times: Times,
    /// The total, less the spans that lie inside another of this item. It counts recursion once, so use it for shares.
    /// It may be null while a session of over two million spans is live.
    pub inclusive_ns: Option<i64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}
