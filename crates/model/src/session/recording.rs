//! A recording: one capture that is stored as a chain of sessions, its parts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::SessionId;

/// The label that the parts of a recording share.
pub const RECORDING_ID: &str = "recording_id";
/// The label that the sessions of one `tracedock run` share.
pub const RUN_ID: &str = "run_id";
/// The window of a recording that has `keep_if` and no `keep_seconds`.
pub const DEFAULT_KEEP_SECONDS: f64 = 60.0;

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
