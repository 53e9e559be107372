//! Projects, with their retention, quotas and usage.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use tracedock_client::api::{Page, ProjectBody, ProjectPatch, RetentionRule, UsageItem};
use tracedock_model::Project;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::access::{Permit, UsageKey};
use crate::api::request::{JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::Result;
use crate::query::Paging;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_project, list_projects))
        .routes(routes!(get_project, update_project))
        .routes(routes!(list_usage))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Name {
    /// The project's name.
    name: String,
}

/// The settings are those of `PATCH /projects/{name}`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewProject {
    name: Project,
    retention_rules: Option<Vec<RetentionRule>>,
    retention_age_seconds: Option<u64>,
    retention_bytes: Option<u64>,
    quota_bytes: Option<u64>,
    quota_live_sessions: Option<u64>,
}

/// Make a project. Only an admin of every project may.
#[utoipa::path(post, path = "/projects", tag = "access", request_body = NewProject,
    responses((status = CREATED, body = ProjectBody)))]
async fn create_project(
    State(app): State<App>,
    permit: Permit,
    JsonBody(new): JsonBody<NewProject>,
) -> Result<(StatusCode, Json<ProjectBody>)> {
    let settings = ProjectPatch {
        retention_rules: new.retention_rules.map(Some),
        retention_age_seconds: new.retention_age_seconds.map(Some),
        retention_bytes: new.retention_bytes.map(Some),
        quota_bytes: new.quota_bytes.map(Some),
        quota_live_sessions: new.quota_live_sessions.map(Some),
    };
    Ok((StatusCode::CREATED, Json(app.access.create_project(&permit, new.name, &settings).await?)))
}

/// List the caller's projects by name, with their retention, quotas and usage.
#[utoipa::path(get, path = "/projects", tag = "access", params(Paging), responses((status = OK, body = Page<ProjectBody>)))]
async fn list_projects(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    paging.slice(app.access.projects(&permit).await?).map(List::page)
}

/// A project's retention, quotas and usage.
#[utoipa::path(get, path = "/projects/{name}", tag = "access", params(Name), responses((status = OK, body = ProjectBody)))]
async fn get_project(
    State(App { access, .. }): State<App>,
    permit: Permit,
    Path(Name { name }): Path<Name>,
) -> Result<Json<ProjectBody>> {
    let permit = access.find_project(permit, &name).await?;
    let settings = access.settings_after(&permit, &ProjectPatch::default()).await?;
    access.describe_project(&permit, settings).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct UpdateParams {
    /// Store nothing, and say in `would_delete` what retention would delete now.
    #[serde(default)]
    #[param(required = false)]
    dry_run: bool,
}

/// Change a project's retention, or as an admin of every project its quotas.
#[utoipa::path(patch, path = "/projects/{name}", tag = "access", params(Name, UpdateParams), request_body = ProjectPatch,
    responses((status = OK, body = ProjectBody)))]
async fn update_project(
    State(App { access, ingest, .. }): State<App>,
    permit: Permit,
    Path(Name { name }): Path<Name>,
    Query(UpdateParams { dry_run }): Query<UpdateParams>,
    JsonBody(patch): JsonBody<ProjectPatch>,
) -> Result<Json<ProjectBody>> {
    let permit = access.find_project(permit, &name).await?;
    if dry_run {
        let settings = access.settings_after(&permit, &patch).await?;
        let would_delete = Some(ingest.try_retention(&permit.destination()?, settings.retention.clone()).await?);
        return Ok(Json(ProjectBody { would_delete, ..access.describe_project(&permit, settings).await? }));
    }
    let settings = access.change_project(&permit, &patch).await?;
    ingest.measure_for_quotas(&permit.projects).await?;
    access.describe_project(&permit, settings).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct UsageParams {
    /// `service` if not given.
    #[param(inline)]
    by: Option<UsageKey>,
}

/// List what takes a project's room, largest first: by the label `service_name`, or by who sent it.
#[utoipa::path(get, path = "/projects/{name}/usage", tag = "access", params(Name, UsageParams, Paging),
    responses((status = OK, body = Page<UsageItem>)))]
async fn list_usage(
    State(App { access, .. }): State<App>,
    permit: Permit,
    Path(Name { name }): Path<Name>,
    Query(UsageParams { by }): Query<UsageParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    let permit = access.find_project(permit, &name).await?;
    paging.slice(access.usage_by(&permit.projects, by.unwrap_or_default()).await?).map(List::page)
}
