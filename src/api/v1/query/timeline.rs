//! What a viewer draws. The size of each answer depends on the picture, not on the session.

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use crate::api::request::extract::{Id, Query};
use crate::api::{App, Routes};
use crate::error::Result;
use crate::query::timeline::{DurationHistogram, HistogramParams, Series, SeriesParams, Tile, TileParams, Zoom};
use crate::query::{Audience, Paging, Scope, timeline};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_timeline)).routes(routes!(get_series)).routes(routes!(get_histogram))
}

/// A timeline tile: the spans that overlap a range, with those under a pixel merged.
///
/// `limit` and `cursor` page the tracks.
#[utoipa::path(get, path = "/sessions/{id}/timeline", tag = "queries", params(Id, Zoom, TileParams, Paging),
    responses((status = OK, body = Tile)))]
async fn get_timeline(
    State(app): State<App>,
    Id(id): Id,
    audience: Audience,
    Query(zoom): Query<Zoom>,
    Query(params): Query<TileParams>,
    Query(paging): Query<Paging>,
) -> Result<Json<Tile>> {
    app.queries.run(audience, id, move |view| timeline::tile(view, &zoom, params, &paging)).await.map(Json)
}

/// A counter's least, greatest and last value in each pixel.
#[utoipa::path(get, path = "/sessions/{id}/counters/series", tag = "queries", params(Id, SeriesParams, Zoom),
    responses((status = OK, body = Series)))]
async fn get_series(
    State(app): State<App>,
    Id(id): Id,
    audience: Audience,
    Query(params): Query<SeriesParams>,
    Query(zoom): Query<Zoom>,
) -> Result<Json<Series>> {
    app.queries.run(audience, id, move |view| timeline::series(view, params, &zoom)).await.map(Json)
}

/// A histogram of the durations of the spans with one name.
#[utoipa::path(get, path = "/sessions/{id}/histogram", tag = "queries", params(Id, HistogramParams, Scope),
    responses((status = OK, body = DurationHistogram)))]
async fn get_histogram(
    State(app): State<App>,
    Id(id): Id,
    audience: Audience,
    Query(params): Query<HistogramParams>,
    Query(scope): Query<Scope>,
) -> Result<Json<DurationHistogram>> {
    app.queries.run(audience, id, move |view| timeline::histogram(view, params, &scope)).await.map(Json)
}
