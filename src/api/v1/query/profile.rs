//! Queries about the program's code: functions, lines, sources and steps.

use axum::Json;
use tracedock_client::api::{Calls, FunctionItem, Page, Profile};
use utoipa_axum::routes;

use super::{EventList, Target, list_events};
use crate::api::request::{Id, Query};
use crate::api::{List, Routes};
use crate::error::Result;
use crate::query::{
    self, CallsParams, LineItem, LineParams, MetricItem, Paging, ProfileParams, RangeParam, Scope, SourceItem,
    SourceParams, SourceText, StackFilter, StepFilter, StepItem, TopParams,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_metrics))
        .routes(routes!(list_functions))
        .routes(routes!(list_lines))
        .routes(routes!(get_calls))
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
async fn list_functions(target: Target, params: Query<TopParams>, filter: StackFilter, paging: Paging) -> Result<List> {
    let profile = target.run(move |view| query::top(view, &filter, &params.0, &paging)).await?;
    Ok(List::new(profile, |profile| (&profile.items, profile.next_cursor.as_deref())))
}

/// The cost of each source line, with its text where the session holds that.
#[utoipa::path(get, path = "/sessions/{id}/lines", tag = "queries", params(Id, ProfileParams, LineParams, Scope, Paging),
    responses((status = OK, body = Profile<LineItem>)))]
async fn list_lines(target: Target, params: Query<LineParams>, filter: StackFilter, paging: Paging) -> Result<List> {
    let profile = target.run(move |view| query::lines(view, &filter, &params.0, &paging)).await?;
    Ok(List::new(profile, |profile| (&profile.items, profile.next_cursor.as_deref())))
}

/// The direct callers and callees of one function.
#[utoipa::path(get, path = "/sessions/{id}/calls", tag = "analysis", params(Id, CallsParams, ProfileParams, Scope, Paging),
    responses((status = OK, body = Calls)))]
async fn get_calls(target: Target, params: Query<CallsParams>, filter: StackFilter, paging: Paging) -> Result<List> {
    let calls = target.run(move |view| query::calls(view, &filter, params.0, &paging)).await?;
    Ok(List::new(calls, |calls| (&calls.items, calls.next_cursor.as_deref())))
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
    list_events(request, query::steps).await
}
