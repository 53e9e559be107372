//! Frames, locks and sections.

use serde::{Deserialize, Serialize};
use tracedock_model::{Attributes, IntervalKind, Times};
use utoipa::ToSchema;

use super::Place;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct IntervalItem {
    pub kind: IntervalKind,
    /// The name of the frame set, the lock or the section.
    pub name: String,
    /// The thread that waited for or held a lock.
    pub track: Option<String>,
    pub start_ns: i64,
    /// Null if it has not ended.
    pub duration_ns: Option<i64>,
    /// How long it has lasted so far. Null if it has ended.
    pub elapsed_ns: Option<i64>,
    #[schema(value_type = Object)]
    pub attributes: Attributes,
    /// The threads that held the lock during this wait, longest first. `timeline/intervals` gives it for the whole
    /// wait, `locks` for the part within the range, and `intervals` not at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<Vec<LockHolder>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LockHolder {
    pub track: String,
    /// For how much of the wait it held the lock.
    pub duration_ns: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct IntervalStats {
    /// How many have ended.
    pub count: u64,
    /// How many have not ended, such as the waits of a deadlock.
    pub open: u64,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FrameSetItem {
    pub name: String,
    #[serde(flatten)]
    pub stats: IntervalStats,
    pub slowest: Vec<IntervalItem>,
}

/// Locks that share a name and a declaration are one item.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct LockItem {
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    /// Every blocking lock is a wait, contended or not.
    pub waits: IntervalStats,
    pub holds: IntervalStats,
    /// The longest of the waits that have ended.
    pub longest_waits: Vec<IntervalItem>,
    pub longest_holds: Vec<IntervalItem>,
    /// Who waits for it now, or did when the session ended. Longest first, and at most 1000.
    pub open_waits: Vec<IntervalItem>,
    /// Who holds it now, or did when the session ended. Longest first, and at most 1000.
    pub open_holds: Vec<IntervalItem>,
}
