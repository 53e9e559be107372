//! The label that ties the sessions of one run together.

use tracedock_model::{Labels, RUN_ID};

use crate::cli::print;

/// Hands the id down to the runs that this one's program starts, as `mpirun` does for each rank.
pub const VARIABLE: &str = "TRACEDOCK_RUN_ID";

/// The label with the id of the enclosing run, if there is one.
pub fn inherited() -> Option<(String, String)> {
    std::env::var(VARIABLE).ok().filter(|id| !id.is_empty()).map(|id| (RUN_ID.to_owned(), id))
}

/// The label with the id of the enclosing run, or else with a new one.
pub fn label() -> (String, String) {
    inherited().unwrap_or_else(|| (RUN_ID.to_owned(), uuid::Uuid::new_v4().to_string()))
}

/// The id among a run's labels, where the user's own has replaced that of [`label`].
pub fn among(labels: &Labels) -> String {
    labels.get(RUN_ID).cloned().unwrap_or_default()
}

/// Says how to see the run's sessions together. A Tracy capture always has a clock, but a file may have none.
pub fn note_selector(id: &str, has_files: bool) {
    let selector = format!("{{{RUN_ID}={}}}", serde_json::Value::from(id)).replace('\'', r"'\''");
    let command = format!("tracedock download -f perfetto --selector '{selector}'");
    let unless = if has_files { ", or names those whose files have no clock" } else { "" };
    print::note(print::plain(&format!("`{command}` puts the run's sessions on one timeline{unless}")));
}
