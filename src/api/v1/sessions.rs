//! Listing, reading, relabelling and deleting sessions.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{HeaderName, LOCATION};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_model::{Counts, Diagnostic, Labels, Metadata, Selector, Session};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::api::request::extract::{Id, JsonBody, Query};
use crate::api::request::time::TimeOfDay;
use crate::api::{App, Routes};
use crate::error::{Code, Result};
use crate::ingest::SessionPatch;
use crate::query::{Audience, Page, Paging};
use crate::store::SessionFilter;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_sessions)).routes(routes!(get_session, update_session, delete_session))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Session)]
pub struct SessionBody {
    id: String,
    name: String,
    #[schema(value_type = BTreeMap<String, String>)]
    labels: Labels,
    /// `tracy`, `stream`, `pyroscope`, `otlp`, or the format of the uploaded file.
    format: String,
    state: tracedock_model::State,
    /// `finished` for a source that ended properly. Null while live.
    end_reason: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// The time of day of offset 0. Where the source has no clock, it is `created_at`.
    #[schema(value_type = String, format = DateTime)]
    started_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    ended_at: Option<Timestamp>,
    duration_ns: Option<i64>,
    /// The start of the earliest event, which may be negative.
    first_ns: Option<i64>,
    /// The end of the latest event.
    last_ns: Option<i64>,
    stored_bytes: u64,
    counts: Counts,
    diagnostics: Vec<Diagnostic>,
    /// How many numbered batches have arrived.
    batches: u64,
    /// Retention never deletes it, and a request only with `force`.
    pinned: bool,
    /// The uploaded bytes can be downloaded.
    has_original: bool,
    exit_status: Option<i32>,
    exit_signal: Option<i32>,
    /// Facts about the run: the program, the host, its output. Lists leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    metadata: Option<Metadata>,
}

impl From<Session> for SessionBody {
    fn from(session: Session) -> Self {
        let (first_ns, last_ns) = session.totals.range.bounds().unzip();
        let ending = session.ending.as_ref();
        Self {
            id: session.id.to_string(),
            state: session.state(),
            end_reason: session.end_reason().map(str::to_owned),
            created_at: session.created_at,
            started_at: session.started_at(),
            ended_at: ending.map(|ending| ending.at),
            duration_ns: session.duration_ns(),
            first_ns,
            last_ns,
            stored_bytes: session.stored_bytes(),
            counts: session.counts(),
            diagnostics: session.diagnostics(),
            batches: session.stream.received,
            pinned: session.pinned,
            has_original: session.storage.has_original,
            exit_status: ending.and_then(|ending| ending.exit_status),
            exit_signal: ending.and_then(|ending| ending.exit_signal),
            name: session.name,
            labels: session.labels,
            format: session.format,
            metadata: Some(session.metadata),
        }
    }
}

impl SessionBody {
    pub fn without_metadata(session: Session) -> Self {
        Self { metadata: None, ..session.into() }
    }
}

pub type Created = (StatusCode, [(HeaderName, String); 1], Json<SessionBody>);

pub fn created(session: Session) -> Created {
    (StatusCode::CREATED, [(LOCATION, format!("/api/v1/sessions/{}", session.id))], Json(session.into()))
}

/// Which sessions a route is about.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionParams {
    /// Prometheus syntax over labels: `{branch="main",host=~"ci-.*"}`. `service_name` defaults to the session's name.
    selector: Option<String>,
    #[param(inline)]
    state: Option<tracedock_model::State>,
    /// Created at or after this: RFC 3339, milliseconds since 1970, or `now-6h`.
    #[param(value_type = Option<String>)]
    from: Option<TimeOfDay>,
    /// Created before this.
    #[param(value_type = Option<String>)]
    to: Option<TimeOfDay>,
}

impl SessionParams {
    pub fn into_filter(self) -> Result<SessionFilter> {
        Ok(SessionFilter {
            selector: parse_selector(self.selector.as_deref().unwrap_or_default())?,
            state: self.state,
            created_from: self.from.map(|time| time.0),
            created_to: self.to.map(|time| time.0),
            ..SessionFilter::default()
        })
    }
}

pub fn parse_selector(text: &str) -> Result<Selector> {
    text.parse().map_err(|reason: String| Code::InvalidRequest.with(reason))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListParams {
    /// Only sessions whose name, or one of whose labels, contains this text in any case.
    search: Option<String>,
    /// Only sessions of this `format`.
    source_format: Option<String>,
    /// Only sessions whose id starts like this.
    id_prefix: Option<String>,
}

/// List sessions, newest first.
#[utoipa::path(get, path = "/sessions", tag = "sessions", params(SessionParams, ListParams, Paging),
    responses((status = OK, body = Page<SessionBody>)))]
async fn list_sessions(
    State(app): State<App>,
    Query(params): Query<SessionParams>,
    Query(ListParams { search, source_format, id_prefix }): Query<ListParams>,
    paging: Paging,
) -> Result<Json<Page<SessionBody>>> {
    let id_prefix = id_prefix.map(|prefix| prefix.to_ascii_lowercase().replace('\0', "?"));
    let filter = SessionFilter { search, format: source_format, id_prefix, ..params.into_filter()? };
    Ok(Json(app.queries.sessions(&filter, &paging).await?.map(SessionBody::without_metadata)))
}

/// Get a session.
#[utoipa::path(get, path = "/sessions/{id}", tag = "sessions", params(Id), responses((status = OK, body = SessionBody)))]
async fn get_session(State(app): State<App>, Id(id): Id, audience: Audience) -> Result<Json<SessionBody>> {
    Ok(Json(audience.filter_session(app.queries.store.session(id).await?).into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    name: Option<String>,
    /// Merged into the session's labels. Null removes one.
    #[serde(default)]
    labels: BTreeMap<String, Option<String>>,
    pinned: Option<bool>,
}

/// Rename, relabel or pin a session.
#[utoipa::path(patch, path = "/sessions/{id}", tag = "sessions", params(Id), request_body = Update,
    responses((status = OK, body = SessionBody)))]
async fn update_session(
    State(app): State<App>,
    Id(id): Id,
    JsonBody(update): JsonBody<Update>,
) -> Result<Json<SessionBody>> {
    let Update { name, labels, pinned } = update;
    Ok(Json(app.ingest.update(id, SessionPatch { name, labels, pinned }).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DeleteParams {
    /// Delete it even if it is pinned.
    force: Option<bool>,
}

/// Delete a session. A capture that is still running stops. A pinned session gives 409 unless the request forces it.
#[utoipa::path(delete, path = "/sessions/{id}", tag = "sessions", params(Id, DeleteParams),
    responses((status = NO_CONTENT)))]
async fn delete_session(State(app): State<App>, Id(id): Id, Query(params): Query<DeleteParams>) -> Result<StatusCode> {
    if params.force == Some(true) {
        app.ingest.delete(id).await?;
    } else {
        app.ingest.delete_unless_pinned(id).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
