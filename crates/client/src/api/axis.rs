//! The time axis of an answer about several sessions, and how each was placed on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_model::State;
use utoipa::ToSchema;

use super::StatsItem;

/// The header of a download of several sessions that has the largest `error_ns` among them, if all are known.
pub const ALIGNMENT_ERROR_HEADER: &str = "x-alignment-error-ns";
/// The header of such a download that says how many of them are `partial`, which a table has no room for.
pub const PARTIAL_SESSIONS_HEADER: &str = "x-partial-sessions";
/// The header of such a download that says how many [`Gap`]s its recordings have.
pub const GAPS_HEADER: &str = "x-recording-gaps";

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Axis {
    /// The session whose own offsets the axis has: of those with a clock, the one that started first. Null if none has.
    pub reference: Option<String>,
    /// The time of day of offset 0, if the reference knows it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    /// Every selected session, with the parts of a recording side by side.
    pub sessions: Vec<AlignedSession>,
    /// The ids of the sessions that no clock places. The parameter `offset` does.
    pub unaligned: Vec<String>,
    /// Where parts of a recording are missing between two that are selected.
    pub gaps: Vec<Gap>,
}

/// A stretch of the axis in which a process ran, and whose parts are deleted, have not arrived or are not selected.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub process_id: String,
    /// The end of the part before. Null if the recording has no place on the axis.
    pub from_ns: Option<i64>,
    /// The start of the part after. Null likewise.
    pub to_ns: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AlignedSession {
    pub id: String,
    pub name: String,
    pub state: State,
    /// The id of its recording, or else its own.
    pub process_id: String,
    /// Its number in its recording. Null if it is part of none.
    pub part: Option<u32>,
    /// Its name, with `#` and a number added where other processes have that name too.
    pub process: String,
    /// The machine that it names. The wall clocks of two machines may differ by more than `error_ns`.
    pub host: Option<String>,
    pub alignment: Alignment,
    /// The session that it was placed against.
    pub aligned_to: Option<String>,
    /// How far its place may be off, against that session. Null if that is not known.
    pub error_ns: Option<i64>,
    /// Where its own offset 0 lies on the axis. Null if it has no place.
    pub offset_ns: Option<i64>,
    /// How many nanoseconds of the axis one of its own takes. Only a timer makes this differ from 1.
    pub rate: Option<f64>,
}

/// What gave a session its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Alignment {
    /// The axis is its own.
    Reference,
    /// An earlier part of its recording.
    Recording,
    /// The timer that the Tracy programs of one machine share.
    Timer,
    /// A timer that agrees with that of equal hardware under another name, as in a container. It is as good as `timer`,
    /// unless two machines were started together.
    LikelyTimer,
    /// The time since its machine started, which another file of the same run and host has too.
    Uptime,
    /// The time of day.
    WallClock,
    /// The parameter `offset`.
    ByHand,
    /// Nothing.
    None,
}

/// The statistics of several sessions together.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct CombinedStats {
    #[serde(flatten)]
    pub axis: Axis,
    pub items: Vec<StatsItem>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}
