//! Live Tracy: captures, standing targets, and the clients that discovery has heard.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_client::api::{Page, SessionBody};
use tracedock_model::{Project, RecordingOptions};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::{Id, JsonBody, Path, Query};
use crate::api::v1::sessions::{Created, created};
use crate::api::{App, List, Routes};
use crate::error::{Code, Result};
use crate::ingest::sources::tracy::{ClientState, Plan, SeenClient};
use crate::query::Paging;
use crate::store::Target;

const DEFAULT_WAIT_SECONDS: f64 = 30.0;
const MAX_WAIT_SECONDS: f64 = 86_400.0;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_capture))
        .routes(routes!(stop_capture))
        .routes(routes!(create_target, list_targets))
        .routes(routes!(delete_target))
        .routes(routes!(list_clients))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewCapture {
    /// `HOST:PORT`, or `HOST` for port 8086. It must be inside `--tracy-allow`.
    address: String,
    /// The program's own name if not given.
    name: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// How long to keep dialling before the session ends as `empty`.
    #[schema(default = 30, minimum = 0, maximum = 86400)]
    wait_seconds: Option<f64>,
    /// Connect even to a run that was captured before and that a second connection may hang.
    #[serde(default)]
    force: bool,
    /// Go on in a new session this often. Without it a session is cut when it reaches `--max-part-size`.
    #[schema(minimum = 0.1)]
    rotate_seconds: Option<f64>,
    /// Delete the parts that are older than this as the capture goes on.
    keep_seconds: Option<f64>,
    /// Keep each part that meets this condition, such as `max(Frame) > 50ms`, and the part before.
    keep_if: Option<String>,
    /// The same as the parameter.
    project: Option<Project>,
}

/// Capture the Tracy program at an address.
///
/// The live session is returned at once. The program may start before or after this request. A run that a
/// second connection may hang gives 409 unless the request forces it.
#[utoipa::path(post, path = "/tracy/captures", tag = "tracy", request_body = NewCapture,
    responses((status = CREATED, body = SessionBody)))]
async fn start_capture(State(app): State<App>, permit: Permit, JsonBody(new): JsonBody<NewCapture>) -> Result<Created> {
    let NewCapture { address, name, labels, wait_seconds, force, rotate_seconds, keep_seconds, keep_if, project } = new;
    let sender = app.access.narrow(permit, project).await?.sender()?;
    let seconds = wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
    if !(0.0..=MAX_WAIT_SECONDS).contains(&seconds) {
        let detail = format!("wait_seconds must be from 0 to {MAX_WAIT_SECONDS}; a standing target waits for ever");
        return Err(Code::InvalidRequest.with(detail));
    }
    let plan = Plan { sender, name, labels, recording: RecordingOptions { rotate_seconds, keep_seconds, keep_if } };
    app.tracy.capture(&address, plan, Duration::from_secs_f64(seconds), force).await.map(created)
}

/// Stop a capture, and let its program run on. Doing it again is harmless.
///
/// A recording is stopped by its `recording_id` or the id of any part. The answer is its last part.
#[utoipa::path(post, path = "/tracy/captures/{id}/stop", tag = "tracy", params(Id),
    responses((status = OK, body = SessionBody)))]
async fn stop_capture(State(app): State<App>, permit: Permit, Id(id): Id) -> Result<Json<SessionBody>> {
    Ok(Json(app.tracy.stop_capture(&permit.projects, id).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewTarget {
    /// `HOST:PORT`, or `HOST` for port 8086. It must be inside `--tracy-allow`.
    address: String,
    /// For its sessions. The program's own name if not given.
    name: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// Go on in a new session this often. Without it a session is cut when it reaches `--max-part-size`.
    #[schema(minimum = 0.1)]
    rotate_seconds: Option<f64>,
    /// Delete the parts that are older than this as the capture goes on.
    keep_seconds: Option<f64>,
    /// Keep each part that meets this condition, such as `max(Frame) > 50ms`, and the part before.
    keep_if: Option<String>,
    /// The same as the parameter.
    project: Option<Project>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = TracyTarget)]
struct TargetBody {
    id: String,
    project: Project,
    address: String,
    name: Option<String>,
    labels: BTreeMap<String, String>,
    rotate_seconds: Option<f64>,
    keep_seconds: Option<f64>,
    keep_if: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    capturing: bool,
    /// Why it is not capturing.
    detail: Option<String>,
    /// The id of the latest session that it made.
    session: Option<String>,
}

impl From<Target> for TargetBody {
    fn from(Target { id, project, address, name, labels, recording, created_at, status, .. }: Target) -> Self {
        let session = status.last_session.map(|id| id.to_string());
        let RecordingOptions { rotate_seconds, keep_seconds, keep_if } = recording;
        Self {
            id,
            project,
            address,
            name,
            labels,
            rotate_seconds,
            keep_seconds,
            keep_if,
            created_at,
            capturing: status.is_capturing,
            detail: status.detail,
            session,
        }
    }
}

/// Capture every new run of a program at an address, also after a restart of the server.
#[utoipa::path(post, path = "/tracy/targets", tag = "tracy", request_body = NewTarget,
    responses((status = CREATED, body = TargetBody)))]
async fn create_target(
    State(app): State<App>,
    permit: Permit,
    JsonBody(new): JsonBody<NewTarget>,
) -> Result<(StatusCode, Json<TargetBody>)> {
    let NewTarget { address, name, labels, rotate_seconds, keep_seconds, keep_if, project } = new;
    let actor = permit.caller.actor();
    let sender = app.access.narrow(permit, project).await?.sender()?;
    let plan = Plan { sender, name, labels, recording: RecordingOptions { rotate_seconds, keep_seconds, keep_if } };
    Ok((StatusCode::CREATED, Json(app.tracy.add_target(&address, plan, &actor).await?.into())))
}

/// List the standing targets, oldest first.
#[utoipa::path(get, path = "/tracy/targets", tag = "tracy", params(Paging), responses((status = OK, body = Page<TargetBody>)))]
async fn list_targets(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    Ok(List::page(paging.slice(app.tracy.targets(&permit.projects).await?)?.map(TargetBody::from)))
}

/// Delete a target. The capture that it is making stops, and its sessions stay.
#[utoipa::path(delete, path = "/tracy/targets/{id}", tag = "tracy", params(("id" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn delete_target(State(app): State<App>, permit: Permit, Path(id): Path<String>) -> Result<StatusCode> {
    app.tracy.delete_target(&permit.projects, &id, &permit.caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[schema(as = TracyClient)]
struct ClientBody {
    address: String,
    program: String,
    pid: Option<u64>,
    protocol: u32,
    #[schema(value_type = String, format = DateTime)]
    last_seen_at: Timestamp,
    #[schema(inline)]
    state: ClientState,
    /// Why it was not captured.
    detail: Option<String>,
    /// The id of the latest session that was made for it.
    session: Option<String>,
}

impl From<SeenClient> for ClientBody {
    fn from(client: SeenClient) -> Self {
        Self {
            address: client.address.to_string(),
            program: client.announcement.program,
            pid: client.announcement.pid,
            protocol: client.announcement.protocol,
            last_seen_at: client.last_seen,
            state: client.state,
            detail: client.detail,
            session: client.session.map(|id| id.to_string()),
        }
    }
}

/// List the programs whose announcements this server has heard, most recent first.
///
/// It is empty without `--tracy-discover`. Discovered programs belong to the project `default`.
#[utoipa::path(get, path = "/tracy/clients", tag = "tracy", params(Paging), responses((status = OK, body = Page<ClientBody>)))]
async fn list_clients(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    Ok(List::page(paging.slice(app.tracy.seen_clients(&permit.projects))?.map(ClientBody::from)))
}
