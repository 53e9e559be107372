//! How a request chooses among its caller's projects: with the parameter `project`, or with Pyroscope's header.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;
use tracedock_model::Project;
use utoipa::IntoParams;

use crate::access::Access;
use crate::api::request::Query;
use crate::error::{Code, Result};

const TENANT_HEADER: &str = "x-scope-orgid";
/// What Pyroscope calls the tenant of a server that has only one.
const NO_TENANT: &str = "anonymous";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ProjectParam {
    /// Only this project of the caller's. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    project: Vec<String>,
}

/// Empty if the request makes no choice. The parameter comes before the header.
pub async fn chosen_projects(access: &Access, parts: &mut Parts) -> Result<Vec<Project>> {
    let Query(ProjectParam { project: names }) = Query::from_request_parts(parts, &()).await?;
    let chosen = parse("project", names.iter().map(String::as_str))?;
    if !chosen.is_empty() || !parts.headers.contains_key(TENANT_HEADER) {
        return Ok(chosen);
    }
    let headers =
        Vec::from_iter(parts.headers.get_all(TENANT_HEADER).iter().map(|it| String::from_utf8_lossy(it.as_bytes())));
    // Agents that were set up for another server send a tenant that means nothing here.
    if (headers == [NO_TENANT] && !access.has_project(NO_TENANT)) || access.has_only_default_project().await? {
        return Ok(chosen);
    }
    parse("X-Scope-OrgID", headers.iter().flat_map(|header| header.split('|')))
}

fn parse<'a>(source: &str, names: impl Iterator<Item = &'a str>) -> Result<Vec<Project>> {
    let invalid = |fault| Code::InvalidRequest.with(format!("bad {source}: {fault}"));
    names.filter(|name| !name.trim().is_empty()).map(|name| name.parse().map_err(invalid)).collect()
}
