//! Queries about the program's code: functions, lines, sources and steps.

use axum::Json;
use tracedock_client::api::{FunctionItem, Page, Profile};
use utoipa_axum::routes;

use super::{EventList, Target};
use crate::api::Routes;
use crate::api::middleware::rows::List;
use crate::api::request::extract::{Id, Query};
use crate::error::Result;
use crate::query;
use crate::query::{
    LineItem, LineParams, MetricItem, Paging, ProfileParams, RangeParam, Scope, SourceItem, SourceParams, SourceText,
    StepFilter, StepItem, TopParams,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_metrics))
        .routes(routes!(list_functions))
        .routes(routes!(list_lines))
        .routes(routes!(list_sources))
        .routes(routes!(get_source))
        .routes(routes!(list_steps))
}

/// List the metrics that `top`, `lines` and `flamegraph` can show.
#[utoipa::path(get, path = "/sessions/{id}/metrics", tag = "queries", params(Id, Paging),
    responses((status = OK, body = Page<MetricItem>)))]
async fn list_metrics(target: Target, paging: Paging) -> Result<List> {
    target.list(move |view| query::metrics(view, &paging)).await
}

/// The cost of each function, by name.
#[utoipa::path(get, path = "/sessions/{id}/top", tag = "queries", params(Id, ProfileParams, TopParams, Scope, Paging),
    responses((status = OK, body = Profile<FunctionItem>)))]
async fn list_functions(
    target: Target,
    Query(profile): Query<ProfileParams>,
    Query(params): Query<TopParams>,
    Query(scope): Query<Scope>,
    paging: Paging,
) -> Result<List> {
    let profile = target.run(move |view| query::top(view, &profile, &params, &scope, &paging)).await?;
    Ok(List::new(profile, |profile| (&profile.items, profile.next_cursor.as_deref())))
}

/// The cost of each source line, with its text where the session holds that.
#[utoipa::path(get, path = "/sessions/{id}/lines", tag = "queries", params(Id, ProfileParams, LineParams, Scope, Paging),
    responses((status = OK, body = Profile<LineItem>)))]
async fn list_lines(
    target: Target,
    Query(profile): Query<ProfileParams>,
    Query(params): Query<LineParams>,
    Query(scope): Query<Scope>,
    paging: Paging,
) -> Result<List> {
    let profile = target.run(move |view| query::lines(view, &profile, &params, &scope, &paging)).await?;
    Ok(List::new(profile, |profile| (&profile.items, profile.next_cursor.as_deref())))
}

/// List the source files that the session holds.
#[utoipa::path(get, path = "/sessions/{id}/sources", tag = "queries", params(Id, Paging),
    responses((status = OK, body = Page<SourceItem>)))]
async fn list_sources(target: Target, paging: Paging) -> Result<List> {
    target.list(move |view| query::sources(view, &paging)).await
}

/// Get the text of one source file.
#[utoipa::path(get, path = "/sessions/{id}/source", tag = "queries", params(Id, SourceParams),
    responses((status = OK, body = SourceText)))]
async fn get_source(target: Target, Query(params): Query<SourceParams>) -> Result<Json<SourceText>> {
    target.run(move |view| query::source(view, params)).await.map(Json)
}

/// List the lines that ran, with their variables, forward or backward from any of them.
#[utoipa::path(get, path = "/sessions/{id}/steps", tag = "queries", params(Id, StepFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<StepItem>)))]
async fn list_steps(request: EventList<StepFilter>) -> Result<List> {
    request.run(query::steps).await
}
