//! Queries about what the program used: frames, locks, memory and GPU kernels.

use tracedock_client::api::{FrameSetItem, IntervalItem, LockItem, Page};
use utoipa_axum::routes;

use super::{EventList, Target};
use crate::api::Routes;
use crate::api::middleware::rows::List;
use crate::api::request::extract::{Id, Query};
use crate::error::Result;
use crate::query;
use crate::query::{
    DispatchItem, IntervalFilter, KernelFilter, KernelItem, MemoryParams, Paging, PoolItem, RangeParam, Scope,
    SlowestParams,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_frame_sets))
        .routes(routes!(list_locks))
        .routes(routes!(list_intervals))
        .routes(routes!(list_pools))
        .routes(routes!(list_kernels))
        .routes(routes!(list_dispatches))
}

/// The count, the quantiles and the slowest frames of each frame set.
#[utoipa::path(get, path = "/sessions/{id}/frames", tag = "queries", params(Id, SlowestParams, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<FrameSetItem>)))]
async fn list_frame_sets(request: EventList<SlowestParams>) -> Result<List> {
    request.run(query::frames).await
}

/// The waits and holds of each lock, the most waited for first.
#[utoipa::path(get, path = "/sessions/{id}/locks", tag = "queries", params(Id, SlowestParams, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<LockItem>)))]
async fn list_locks(request: EventList<SlowestParams>) -> Result<List> {
    request.run(query::locks).await
}

/// List single frames, lock waits, lock holds and sections.
#[utoipa::path(get, path = "/sessions/{id}/intervals", tag = "queries", params(Id, IntervalFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<IntervalItem>)))]
async fn list_intervals(request: EventList<IntervalFilter>) -> Result<List> {
    request.run(query::intervals).await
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
    request.run(query::kernels).await
}

/// List single launches of GPU kernels, with their hardware counters.
#[utoipa::path(get, path = "/sessions/{id}/dispatches", tag = "queries", params(Id, KernelFilter, Scope, RangeParam, Paging),
    responses((status = OK, body = Page<DispatchItem>)))]
async fn list_dispatches(request: EventList<KernelFilter>) -> Result<List> {
    request.run(query::dispatches).await
}
