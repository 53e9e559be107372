//! Listing, reading, relabelling and deleting sessions.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{HeaderName, LOCATION};
use serde::Deserialize;
use tracedock_client::api::{Page, SessionBody};
use tracedock_model::{Selector, Session};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::{Id, JsonBody, Query, TimeOfDay};
use crate::api::{App, List, Routes};
use crate::error::{Code, Result};
use crate::ingest::SessionPatch;
use crate::query::{Audience, Paging, Queries};
use crate::store::SessionFilter;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_sessions)).routes(routes!(get_session, update_session, delete_session))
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
    /// Words, in any case. Each must be in the name or a label's value, or be a label such as `branch=main`, the format,
    /// or the first four or more characters of the id. Double quotes make several words one.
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
    queries: Queries,
    Query(params): Query<SessionParams>,
    Query(ListParams { search, source_format, id_prefix }): Query<ListParams>,
    paging: Paging,
) -> Result<List> {
    let id_prefix = id_prefix.map(|prefix| prefix.to_ascii_lowercase().replace('\0', "?"));
    let filter = SessionFilter { search, format: source_format, id_prefix, ..params.into_filter()? };
    Ok(List::page(queries.sessions(&filter, &paging).await?.map(SessionBody::without_metadata)))
}

/// Get a session.
#[utoipa::path(get, path = "/sessions/{id}", tag = "sessions", params(Id), responses((status = OK, body = SessionBody)))]
async fn get_session(queries: Queries, Id(id): Id, audience: Audience) -> Result<Json<SessionBody>> {
    Ok(Json(audience.filter_session(queries.session(id).await?).into()))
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
    permit: Permit,
    Id(id): Id,
    JsonBody(Update { name, labels, pinned }): JsonBody<Update>,
) -> Result<Json<SessionBody>> {
    Ok(Json(app.ingest.update(&permit.projects, id, SessionPatch { name, labels, pinned }).await?.into()))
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
async fn delete_session(
    State(app): State<App>,
    permit: Permit,
    Id(id): Id,
    Query(params): Query<DeleteParams>,
) -> Result<StatusCode> {
    app.ingest.delete(&permit.projects, id, params.force == Some(true), Some(&permit.caller.actor())).await?;
    Ok(StatusCode::NO_CONTENT)
}
