//! Keeping a recording by hand.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tracedock_client::api::{KeptRecording, SessionBody};
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::Path;
use crate::api::{App, Routes};
use crate::error::{Code, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(keep_recording))
}

#[derive(Deserialize)]
struct RecordingId {
    recording_id: String,
}

/// Keep what a recording holds now.
///
/// It pins every part, the live one included. Later parts are not pinned. Unpinning a part undoes it.
#[utoipa::path(post, path = "/recordings/{recording_id}/keep", tag = "sessions",
    params(("recording_id" = String, Path, description = "The id of a recording, of one of its parts, or of a Tracy capture.")),
    responses((status = OK, body = KeptRecording)))]
async fn keep_recording(
    State(app): State<App>,
    permit: Permit,
    Path(RecordingId { recording_id }): Path<RecordingId>,
) -> Result<Json<KeptRecording>> {
    let unknown = |_| Code::NotFound.with(format!("there is no recording {recording_id:?}; an id is a UUID"));
    let kept = app.ingest.keep_recording(&permit.projects, recording_id.parse().map_err(unknown)?).await?;
    let items = kept.newest.into_iter().map(SessionBody::without_metadata).collect();
    Ok(Json(KeptRecording { count: kept.count, items }))
}
