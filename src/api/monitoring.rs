//! The routes for health checks and for Prometheus.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::{App, Routes};
use crate::error::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_health)).routes(routes!(get_readiness)).routes(routes!(get_metrics))
}

/// Whether the process is up.
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = OK, body = String)))]
async fn get_health() -> &'static str {
    "ok\n"
}

/// Whether the database takes writes and the server is not stopping.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses((status = OK, body = String)))]
async fn get_readiness(State(app): State<App>) -> Result<&'static str> {
    app.ingest.check_ready().await?;
    Ok("ok\n")
}

/// Metrics for Prometheus. They count all projects together, so the caller must be able to read them all.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = OK, body = String)))]
async fn get_metrics(State(app): State<App>) -> impl IntoResponse {
    app.ingest.measure_store().await;
    ([(CONTENT_TYPE, prometheus_client::encoding::prometheus_text::CONTENT_TYPE)], app.ingest.metrics.render())
}
