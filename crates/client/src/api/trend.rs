//! One figure in each of many sessions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use tracedock_model::{Labels, Stat, State};
use utoipa::ToSchema;

use super::{Coverage, Subject};

/// `kind`, `stat` and `unit` may be null if no session has the name.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Trend {
    pub name: String,
    pub kind: Option<Subject>,
    #[schema(value_type = Option<String>)]
    pub stat: Option<Stat>,
    /// `time` for a span, that of the samples for a function, and otherwise null.
    pub metric: Option<String>,
    /// The file of a function, or else the one that the request gave.
    pub file: Option<String>,
    /// The other files in which the newest session has a function of that name.
    pub other_files: Vec<String>,
    pub unit: Option<String>,
    pub sessions: Coverage,
    /// Oldest first.
    pub items: Vec<TrendItem>,
    /// Oldest first. They rest on the items that are `complete` and not `unfinished`.
    pub shifts: Vec<Shift>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TrendItem {
    /// When the session was created.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub session: String,
    pub session_name: String,
    pub state: State,
    pub labels: Labels,
    pub group: Option<String>,
    /// The value is a lower bound. Something of the name is open and counts with its time so far, or the value is a sum and
    /// the session was cut short.
    pub unfinished: bool,
    /// Null where it is not known, such as the self time of a session that awaits its nesting pass.
    #[schema(value_type = Option<f64>)]
    pub value: Option<Number>,
}

/// A lasting change of level.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Shift {
    /// The first session at the new level.
    pub session: String,
    /// When that session was created.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The last session at the old level.
    pub previous_session: String,
    pub group: Option<String>,
    /// The median since the shift before, or since the first item.
    pub before: f64,
    /// The median up to the next shift, or to the last item.
    pub after: f64,
    /// A fraction of `before`.
    pub change: Option<f64>,
}
