//! What became of an outbox's requests.

use std::collections::BTreeMap;

use tracedock_model::RECORDING_ID;

use super::request::StoredSession;
use crate::State;

#[derive(Default)]
pub struct Report {
    /// The sessions that have ended, other than at a cut.
    pub sessions: Vec<StoredSession>,
    /// The parts that ended at a cut, by the id of their recording. They are only counted, since there is no end to them.
    pub cut_parts: BTreeMap<String, CutParts>,
    /// What was given up, and why.
    pub failures: Vec<String>,
    /// Why the rest is still in the spool.
    pub held_up_by: Option<String>,
    /// The rest is held up by the server as a whole, and not by a refusal of this token or project.
    pub(super) is_server_away: bool,
    /// Something was neither sent nor spooled.
    pub has_loss: bool,
}

#[derive(Clone, Copy, Default)]
pub struct CutParts {
    pub count: u64,
    /// How many of them are not `complete`.
    pub incomplete: u64,
}

impl Report {
    pub(super) fn count_cut_part(&mut self, part: &StoredSession) {
        let recording = part.json["labels"][RECORDING_ID].as_str().unwrap_or(&part.session.id);
        let parts = self.cut_parts.entry(recording.to_owned()).or_default();
        parts.count += 1;
        parts.incomplete += u64::from(part.session.state != State::Complete);
    }
}
