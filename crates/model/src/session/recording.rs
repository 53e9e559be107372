//! A recording: one capture that is stored as a chain of sessions, its parts.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::SessionId;

/// The label that the parts of a recording share.
pub const RECORDING_ID: &str = "recording_id";
/// The label that the sessions of one `tracedock run` share.
pub const RUN_ID: &str = "run_id";
/// The window of a recording that has `keep_if` and no `keep_seconds`.
pub const DEFAULT_KEEP_SECONDS: f64 = 60.0;
/// The key of a later part's metadata that gives its offset 0 in the program's own time.
pub const RECORDING_OFFSET: &str = "recording_offset_ns";

/// A session's place in its recording, and the recording's rules for which parts stay.
///
/// Its JSON form is stored in records and in the spool, so its names must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Part {
    /// The id of the first part.
    #[schema(value_type = String)]
    pub recording_id: SessionId,
    /// Counted from 0.
    pub number: u32,
    /// Parts that ended this long before the recording's latest moment are deleted, unless they are kept.
    pub keep_seconds: Option<f64>,
    /// A condition such as `max(Frame) > 50ms`. A part that meets it is kept, with the part before.
    pub keep_if: Option<String>,
}

impl Part {
    /// How far back the recording keeps every part. `None` if it keeps them all.
    pub fn window_seconds(&self) -> Option<f64> {
        self.keep_seconds.or(self.keep_if.as_ref().map(|_| DEFAULT_KEEP_SECONDS))
    }
}

/// What a user asks of a capture's parts. With nothing set it is cut only by size, and is no recording until then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordingOptions {
    pub rotate_seconds: Option<f64>,
    pub keep_seconds: Option<f64>,
    pub keep_if: Option<String>,
}

impl RecordingOptions {
    /// The time between cuts. Only whole parts are deleted, so a flight recorder is cut four times in its window.
    pub fn rotation(&self) -> Option<Duration> {
        let window_seconds = self.part(SessionId::default(), 0)?.window_seconds();
        let seconds = self.rotate_seconds.or(window_seconds.map(|seconds| (seconds / 4.0).clamp(1.0, 60.0)))?;
        Duration::try_from_secs_f64(seconds).ok()
    }

    /// The place of session `number` of a capture whose first session is `recording_id`.
    pub fn part(&self, recording_id: SessionId, number: u32) -> Option<Part> {
        let Self { keep_seconds, keep_if, .. } = self.clone();
        (number > 0 || *self != Self::default()).then_some(Part { recording_id, number, keep_seconds, keep_if })
    }
}
