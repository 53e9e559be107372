//! The lists and totals of each kind of event within one session. All of them work while it is live.

use tracedock_client::api::{FrameSetItem, IntervalItem, LockItem, MessageItem, Page, StatsItem};
use utoipa_axum::routes;

use super::{EventList, Target, list_events};
use crate::api::request::{Id, Query, TimesOfDay};
use crate::api::{List, Routes};
use crate::error::Result;
use crate::query::{
    self, CounterFilter, CounterItem, DispatchItem, FileItem, FlowItem, IntervalFilter, KernelFilter, KernelItem,
    ListScope, MemoryParams, MessageFilter, Paging, PointItem, PoolItem, RangeParam, Scope, SlowestParams, SpanFilter,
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
        .routes(routes!(list_frame_sets))
        .routes(routes!(list_locks))
        .routes(routes!(list_intervals))
        .routes(routes!(list_pools))
        .routes(routes!(list_kernels))
        .routes(routes!(list_dispatches))
        .routes(routes!(list_files))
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
    list_events(request, query::spans).await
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
    list_events(request, query::messages).await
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
    list_events(request, query::points).await
}

/// List flows. With `track`, those that have an end on it within the range.
#[utoipa::path(get, path = "/sessions/{id}/flows", tag = "queries", params(Id, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<FlowItem>)))]
async fn list_flows(target: Target, scope: ListScope, paging: Paging) -> Result<List> {
    target.list(move |view| query::flows(view, &scope, &paging)).await
}

/// The count, the quantiles and the slowest frames of each frame set.
#[utoipa::path(get, path = "/sessions/{id}/frames", tag = "queries", params(Id, SlowestParams, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<FrameSetItem>)))]
async fn list_frame_sets(request: EventList<SlowestParams>) -> Result<List> {
    list_events(request, query::frames).await
}

/// The waits and holds of each lock, the most waited for first.
#[utoipa::path(get, path = "/sessions/{id}/locks", tag = "queries", params(Id, SlowestParams, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<LockItem>)))]
async fn list_locks(request: EventList<SlowestParams>) -> Result<List> {
    list_events(request, query::locks).await
}

/// List single frames, lock waits, lock holds and sections.
#[utoipa::path(get, path = "/sessions/{id}/intervals", tag = "queries", params(Id, IntervalFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<IntervalItem>)))]
async fn list_intervals(request: EventList<IntervalFilter>) -> Result<List> {
    list_events(request, query::intervals).await
}

/// The peak and the totals of each memory pool, and what was never freed.
#[utoipa::path(get, path = "/sessions/{id}/memory", tag = "queries", params(Id, MemoryParams, Paging),
    responses((status = OK, body = Page<PoolItem>)))]
async fn list_pools(target: Target, Query(params): Query<MemoryParams>, paging: Paging) -> Result<List> {
    target.list(move |view| query::memory(view, &params, &paging)).await
}

/// The calls, time, launch shapes and hardware counters of each GPU kernel, by total time.
#[utoipa::path(get, path = "/sessions/{id}/kernels", tag = "queries", params(Id, KernelFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<KernelItem>)))]
async fn list_kernels(request: EventList<KernelFilter>) -> Result<List> {
    list_events(request, query::kernels).await
}

/// List single launches of GPU kernels, with their hardware counters.
#[utoipa::path(get, path = "/sessions/{id}/dispatches", tag = "queries", params(Id, KernelFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<DispatchItem>)))]
async fn list_dispatches(request: EventList<KernelFilter>) -> Result<List> {
    list_events(request, query::dispatches).await
}

/// List the uploaded files that can be downloaded as the original.
#[utoipa::path(get, path = "/sessions/{id}/files", tag = "queries", params(Id, Paging),
    responses((status = OK, body = Page<FileItem>)))]
async fn list_files(target: Target, paging: Paging) -> Result<List> {
    target.list(move |view| query::files(view, &paging)).await
}
