//! What the flight recorder has found out about a part of a recording, and why it keeps the part.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::Diagnostic;

/// The label of a kept part. Its value is the first of the part's reasons.
pub const KEPT: &str = "kept";

/// Why a part outlasts its recording's `keep_seconds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum KeepReason {
    /// It meets `keep_if`.
    KeepIf,
    /// It is in the last window of a recording that did not end cleanly.
    Crash,
    /// The program stopped making progress in it, or it is the first part without any.
    Stall,
    /// `keep_if` could not be judged. A diagnostic says why.
    KeepIfFailed,
    /// The next part is kept because of `keep_if`.
    BeforeKeepIf,
    /// A stall begins in the next part.
    BeforeStall,
    /// It was pinned by a request to keep its recording.
    Request,
}

/// What shows that a program makes no progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StallSign {
    NothingEnded,
    NoFrameEnded,
    LockWaitThroughout,
}

/// Stored in the session's record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Keeping {
    pub marks: Vec<Mark>,
    pub is_requested: bool,
    /// What the part held when it was judged. A late batch or another ending has it judged again.
    pub judged: Option<Stamp>,
    pub verdict: Option<Verdict>,
    /// Until then the next part may yet ask for this one to be kept.
    pub is_successor_judged: bool,
    /// Until then the part before may yet arrive, and need this one in order to be judged.
    pub is_predecessor_judged: bool,
    /// It left the window while it could not be deleted, as under a download.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_left_window: bool,
}

impl Keeping {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The most telling comes first.
    pub fn reasons(&self) -> Vec<KeepReason> {
        let automatic = self.marks.iter().map(|mark| mark.reason);
        let reasons: BTreeSet<_> = automatic.chain(self.is_requested.then_some(KeepReason::Request)).collect();
        reasons.into_iter().collect()
    }
}

/// A reason to keep a part, with its origin, by which it can be taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub reason: KeepReason,
    /// The number of the part whose judging set the mark.
    pub set_by: u32,
    pub sign: Option<StallSign>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub batches: u64,
    pub ended_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub has_crashed: bool,
    pub warnings: Vec<Diagnostic>,
    pub history: History,
}

/// What each part hands on to the next, since the earlier parts may be gone by then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The positions in `keep_if` of the conditions whose name has occurred.
    pub seen_conditions: BTreeSet<usize>,
    pub stalls: BTreeMap<StallSign, StallHistory>,
    /// The latest start of any span that was running at a cut, in nanoseconds since 1970.
    pub latest_running_start_ns: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StallHistory {
    /// The sign shows in this part.
    pub is_present: bool,
    /// The wall-clock time at which the quota of stalls that are kept for good is full again.
    pub quota_full_ms: Option<i64>,
    /// The part that showed the latest stall, if that is kept only until the next one.
    pub provisional: Option<u32>,
}
