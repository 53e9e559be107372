//! What a viewer draws. The size of each answer depends on the width in pixels, not on the session.

use utoipa_axum::routes;

use super::Target;
use crate::api::request::{Id, Query};
use crate::api::{List, Routes};
use crate::error::Result;
use crate::query::timeline::{
    DurationHistogram, HistogramParams, IntervalTile, IntervalTileParams, SampleTile, SampleTileParams, Series,
    SeriesParams, Tile, TileParams, Zoom,
};
use crate::query::{Paging, Scope, timeline};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_timeline))
        .routes(routes!(get_interval_tile))
        .routes(routes!(get_sample_tile))
        .routes(routes!(get_series))
        .routes(routes!(get_histogram))
}

/// A timeline tile: the spans that overlap a range, with those under a pixel merged.
///
/// `limit` and `cursor` page the tracks.
#[utoipa::path(get, path = "/sessions/{id}/timeline", tag = "queries", params(Id, Zoom, TileParams, Paging),
    responses((status = OK, body = Tile)))]
async fn get_timeline(
    target: Target,
    Query(zoom): Query<Zoom>,
    Query(params): Query<TileParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    let tile = target.run(move |view| timeline::tile(view, &zoom, params, &paging)).await?;
    Ok(List::new(tile, |tile| (&tile.items, tile.next_cursor.as_deref())))
}

/// The frames, lock waits, lock holds or sections that overlap a range, with the longest of each pixel.
///
/// `limit` and `cursor` page the lanes.
#[utoipa::path(get, path = "/sessions/{id}/timeline/intervals", tag = "queries",
    params(Id, Zoom, IntervalTileParams, Paging), responses((status = OK, body = IntervalTile)))]
async fn get_interval_tile(
    target: Target,
    Query(zoom): Query<Zoom>,
    Query(params): Query<IntervalTileParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    let tile = target.run(move |view| timeline::interval_tile(view, &zoom, params, &paging)).await?;
    Ok(List::new(tile, |tile| (&tile.items, tile.next_cursor.as_deref())))
}

/// Each thread's samples in a range, with the function that costs most in each pixel.
///
/// `limit` and `cursor` page the threads.
#[utoipa::path(get, path = "/sessions/{id}/timeline/samples", tag = "queries",
    params(Id, Zoom, SampleTileParams, Paging), responses((status = OK, body = SampleTile)))]
async fn get_sample_tile(
    target: Target,
    Query(zoom): Query<Zoom>,
    Query(params): Query<SampleTileParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    let tile = target.run(move |view| timeline::sample_tile(view, &zoom, params, &paging)).await?;
    Ok(List::new(tile, |tile| (&tile.items, tile.next_cursor.as_deref())))
}

/// A counter's least, greatest and last value in each pixel.
#[utoipa::path(get, path = "/sessions/{id}/counters/series", tag = "queries", params(Id, SeriesParams, Zoom),
    responses((status = OK, body = Series)))]
async fn get_series(target: Target, Query(params): Query<SeriesParams>, Query(zoom): Query<Zoom>) -> Result<List> {
    let series = target.run(move |view| timeline::series(view, params, &zoom)).await?;
    Ok(List::new(series, |series| (&series.items, None)))
}

/// A histogram of the durations of the spans with one name.
#[utoipa::path(get, path = "/sessions/{id}/histogram", tag = "queries", params(Id, HistogramParams, Scope),
    responses((status = OK, body = DurationHistogram)))]
async fn get_histogram(
    target: Target,
    Query(params): Query<HistogramParams>,
    Query(scope): Query<Scope>,
) -> Result<List> {
    let histogram = target.run(move |view| timeline::histogram(view, params, &scope)).await?;
    Ok(List::new(histogram, |histogram| (&histogram.items, None)))
}
