//! The line by which a download says that its session was not complete, so that uploading it again cannot hide that.
//!
//! It goes wherever the format has room for free text, where people see it in other viewers too.

use tracedock_analysis::Recording;
use tracedock_model::DiagnosticCode;

use crate::Recorder;
use crate::common::json::{self, Json};

/// The key of the note, in the formats where text needs one.
pub const KEY: &str = "tracedockLoss";
const START: &str = "Tracedock export: the session was not complete (";
const AFTER_CODE: &str = "): ";

/// The note for this session, or `None` if it is complete.
pub fn of(recording: &dyn Recording) -> Option<String> {
    let loss = recording.about().loss.as_ref()?;
    Some(format!("{START}{}{AFTER_CODE}{}", loss.code, loss.message))
}

/// The note as a member of a JSON object with the comma after it, or nothing.
pub fn as_json_member(recording: &dyn Recording) -> String {
    of(recording).map(|note| format!(r#""{KEY}":{},"#, serde_json::Value::from(note))).unwrap_or_default()
}

/// Reads the value of the member [`KEY`].
pub fn read_json(json: &mut Json, recorder: &Recorder) -> json::Result<()> {
    const MAX_BYTES: usize = 16 << 10;
    if let Some(serde_json::Value::String(note)) = json.small_value(MAX_BYTES)? {
        read(&note, recorder);
    }
    Ok(())
}

/// Reports the loss if this text is such a line, and says whether it is.
pub fn read(text: &str, recorder: &Recorder) -> bool {
    let Some((code, message)) = text.strip_prefix(START).and_then(|rest| rest.split_once(AFTER_CODE)) else {
        return false;
    };
    let message = format!("the file was downloaded from a session that was not complete ({code}): {message}");
    recorder.report(DiagnosticCode::IncompleteSource.loss(message));
    true
}
