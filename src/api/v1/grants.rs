//! Grants. An admin manages those of the admin's own projects.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use tracedock_client::api::Page;
use tracedock_model::Project;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::{Grant, JobRule, Permit, Role, Scope, Terms};
use crate::api::request::{JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::Result;
use crate::query::Paging;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_grant, list_grants)).routes(routes!(remove_grant))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewGrant)]
struct GrantRequest {
    /// Give this, `email` or `job`.
    group: Option<String>,
    email: Option<String>,
    job: Option<JobRule>,
    /// For a group or an address.
    role: Option<Role>,
    /// For a job.
    #[serde(default)]
    #[schema(value_type = Vec<Scope>)]
    scopes: BTreeSet<Scope>,
    /// It must exist. Without it, an admin of every project grants all, and an admin of one grants that one.
    project: Option<Project>,
}

/// Give a role to a group or an e-mail address, or scopes to CI jobs.
#[utoipa::path(post, path = "/grants", tag = "access", request_body = GrantRequest,
    responses((status = CREATED, body = Grant), (status = OK, description = "It exists already", body = Grant)))]
async fn create_grant(
    State(app): State<App>,
    permit: Permit,
    JsonBody(GrantRequest { group, email, job, role, scopes, project }): JsonBody<GrantRequest>,
) -> Result<(StatusCode, Json<Grant>)> {
    let terms = Terms::new(group, email, job, role, scopes)?;
    let (grant, is_new) = app.access.create_grant(&permit, project, terms).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(grant)))
}

/// List the grants, oldest first.
#[utoipa::path(get, path = "/grants", tag = "access", params(Paging), responses((status = OK, body = Page<Grant>)))]
async fn list_grants(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    paging.slice(app.access.grants(&permit).await?).map(List::page)
}

/// Remove a grant. Within a second it counts on no server.
#[utoipa::path(delete, path = "/grants/{id}", tag = "access",
    params(("id" = String, Path, description = "The grant's id")), responses((status = NO_CONTENT)))]
async fn remove_grant(State(app): State<App>, permit: Permit, Path(id): Path<String>) -> Result<StatusCode> {
    app.access.remove_grant(&permit, &id).await.map(|()| StatusCode::NO_CONTENT)
}
