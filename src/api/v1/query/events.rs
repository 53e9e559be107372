//! The lists within one session. All of them work while it is live.

use tracedock_client::api::{MessageItem, Page, StatsItem};
use utoipa_axum::routes;

use super::{EventList, Target};
use crate::api::Routes;
use crate::api::middleware::rows::List;
use crate::api::request::extract::{Id, Query};
use crate::api::request::time::TimesOfDay;
use crate::error::Result;
use crate::query;
use crate::query::{
    CounterFilter, CounterItem, FlowItem, ListScope, MessageFilter, Paging, PointItem, RangeParam, Scope, SpanFilter,
    SpanItem, StatsParams, TrackItem,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_stats))
        .routes(routes!(list_spans))
        .routes(routes!(list_tracks))
        .routes(routes!(list_messages))
        .routes(routes!(list_counters))
        .routes(routes!(list_points))
        .routes(routes!(list_flows))
}

/// Statistics of the completed spans, one item for each name or site.
#[utoipa::path(get, path = "/sessions/{id}/stats", tag = "queries", params(Id, StatsParams, Scope, TimesOfDay, Paging),
    responses((status = OK, body = Page<StatsItem>)))]
async fn get_stats(
    target: Target,
    Query(params): Query<StatsParams>,
    Query(scope): Query<Scope>,
    Query(times): Query<TimesOfDay>,
    paging: Paging,
) -> Result<List> {
    target.list(move |view| query::stats(view, &params, &times.narrow(scope, &view.session), &paging)).await
}

/// List spans, open ones included.
#[utoipa::path(get, path = "/sessions/{id}/spans", tag = "queries", params(Id, SpanFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<SpanItem>)))]
async fn list_spans(request: EventList<SpanFilter>) -> Result<List> {
    request.run(query::spans).await
}

/// List threads, fibers and GPU queues.
#[utoipa::path(get, path = "/sessions/{id}/tracks", tag = "queries", params(Id, Paging),
    responses((status = OK, body = Page<TrackItem>)))]
async fn list_tracks(target: Target, paging: Paging) -> Result<List> {
    target.list(move |view| query::tracks(view, &paging)).await
}

/// List messages and instants.
#[utoipa::path(get, path = "/sessions/{id}/messages", tag = "queries", params(Id, MessageFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<MessageItem>)))]
async fn list_messages(request: EventList<MessageFilter>) -> Result<List> {
    request.run(query::messages).await
}

/// List counters by name, hardware counters included.
#[utoipa::path(get, path = "/sessions/{id}/counters", tag = "queries", params(Id, CounterFilter, Paging),
    responses((status = OK, body = Page<CounterItem>)))]
async fn list_counters(target: Target, Query(filter): Query<CounterFilter>, paging: Paging) -> Result<List> {
    target.list(move |view| query::counters(view, &filter, &paging)).await
}

/// List the points of one counter, or of all.
#[utoipa::path(get, path = "/sessions/{id}/counters/points", tag = "queries", params(Id, CounterFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<PointItem>)))]
async fn list_points(request: EventList<CounterFilter>) -> Result<List> {
    request.run(query::points).await
}

/// List flows. With `track`, those that have an end on it within the range.
#[utoipa::path(get, path = "/sessions/{id}/flows", tag = "queries", params(Id, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<FlowItem>)))]
async fn list_flows(target: Target, scope: ListScope, paging: Paging) -> Result<List> {
    target.list(move |view| query::flows(view, &scope, &paging)).await
}
