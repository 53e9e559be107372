//! The streaming protocol: create a session, send numbered batches, finish.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_client::api::SessionBody;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Diagnostic, Ending, FINISHED, Labels, Metadata, Part, Project, SessionId};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Version;

use crate::access::Permit;
use crate::api::request::{Id, JsonBody, Path, read_batch};
use crate::api::v1::sessions::{Created, created};
use crate::api::{App, Routes};
use crate::error::{Code, Result};
use crate::ingest::{Finish, NewSession};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_session)).routes(routes!(put_batch)).routes(routes!(finish_session))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    name: Option<String>,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    labels: Labels,
    /// A UUID of the sender's choosing. Creating it again is harmless.
    #[schema(value_type = Option<String>)]
    id: Option<SessionId>,
    /// What the events were made from. `stream` if not given.
    format: Option<String>,
    /// The time of day of offset 0. Now if not given.
    #[schema(value_type = Option<String>, format = DateTime)]
    started_at: Option<Timestamp>,
    /// Makes it a part of a recording.
    part: Option<Part>,
    /// The same as the parameter.
    project: Option<Project>,
}

/// Create a live session to send batches and files to.
#[utoipa::path(post, path = "/sessions", tag = "streams", request_body = Create, responses((status = CREATED, body = SessionBody)))]
async fn create_session(
    State(app): State<App>,
    permit: Permit,
    JsonBody(Create { name, labels, id, format, started_at, part, project }): JsonBody<Create>,
) -> Result<Created> {
    let permit = app.access.narrow(permit, project).await?;
    // Otherwise one project could take the id that another's next idempotency key stands for.
    if id.is_some_and(|id| id.0.get_version() == Some(Version::Custom))
        && !app.access.has_only_default_project().await?
    {
        return Err(Code::InvalidRequest.with("UUIDs of version 8 are kept for uploads; use a random one"));
    }
    let format = format.unwrap_or_else(|| "stream".to_owned());
    let name = name.unwrap_or_else(|| format.clone());
    let new = NewSession { id, name, labels, format, started_at, sender: permit.sender()?, part };
    let session = app.ingest.create_stream(new).await?;
    permit.caller.check_may_send_to(&session).map(|()| created(session))
}

#[derive(Deserialize)]
struct BatchNumber {
    n: u64,
}

#[derive(Serialize, ToSchema)]
struct Acknowledgement {
    batch: u64,
    /// The batch was there already.
    repeated: bool,
    /// The session has reached `--max-part-size` or nears `--max-session-names`, so an endless sender should go on in a new part.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    full: bool,
}

/// Store batch `n`, counted from 0 and sent in any order.
///
/// Success means that it is durable. The same bytes again change nothing, and other bytes give 409.
#[utoipa::path(put, path = "/sessions/{id}/batches/{n}", tag = "streams", params(Id, ("n" = u64, Path)),
    request_body(description = "A `tracedock.v1.Batch` or a JSON batch: plain, gzip or zstd",
        content(("application/x-protobuf"), (Object = "application/json"))),
    responses((status = CREATED, body = Acknowledgement), (status = OK, body = Acknowledgement)))]
async fn put_batch(
    State(App { ingest, .. }): State<App>,
    permit: Permit,
    Id(id): Id,
    Path(BatchNumber { n }): Path<BatchNumber>,
    body: Body,
) -> Result<(StatusCode, Json<Acknowledgement>)> {
    ingest.admit_batch(&permit.projects, id, n).await?;
    let limit = ingest.limits.max_batch_size;
    let too_large = LimitExceeded::bytes("the batch", limit, "max-batch-size");
    let (body, _room) = read_batch(&ingest, body, limit, too_large).await?;
    let committed = ingest.put_batch(&permit.projects, id, n, body).await?;
    let repeated = !committed.applied;
    let full = ingest.is_full(&committed.session);
    Ok((
        if repeated { StatusCode::OK } else { StatusCode::CREATED },
        Json(Acknowledgement { batch: n, repeated, full }),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FinishBody {
    /// How many batches were sent. The session is `partial` while one of them is missing.
    batches: Option<u64>,
    /// Anything but `finished` makes the session `partial`.
    end_reason: Option<String>,
    #[serde(default)]
    diagnostics: Vec<Diagnostic>,
    /// The exit status of the profiled program.
    exit_status: Option<i32>,
    exit_signal: Option<i32>,
    #[serde(default)]
    #[schema(value_type = Object)]
    metadata: Metadata,
    /// The source goes on in the next part of its recording, which counts the spans and intervals that are open.
    #[serde(default)]
    cut: bool,
}

/// End a session. Doing it again is harmless.
#[utoipa::path(post, path = "/sessions/{id}/finish", tag = "streams", params(Id), request_body = FinishBody,
    responses((status = OK, body = SessionBody)))]
async fn finish_session(
    State(app): State<App>,
    permit: Permit,
    Id(id): Id,
    JsonBody(body): JsonBody<FinishBody>,
) -> Result<Json<SessionBody>> {
    let FinishBody { batches, end_reason, diagnostics, exit_status, exit_signal, metadata, cut } = body;
    let reason = end_reason.as_deref().filter(|reason| !reason.is_empty()).unwrap_or(FINISHED);
    let ending = Ending { exit_status, exit_signal, is_cut: cut, ..Ending::now(reason) };
    Ok(Json(app.ingest.finish(&permit.projects, id, Finish { batches, ending, diagnostics, metadata }).await?.into()))
}
