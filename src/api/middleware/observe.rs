//! Counts, times and logs every request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;

use crate::error::Error;
use crate::metrics::Metrics;

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

pub async fn observe(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    // The label is the route's pattern, because paths are unbounded in number and may hold what a log should not.
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("other");
    let response = next.run(request).await;

    let status = response.status();
    let elapsed = started.elapsed();
    let ms = elapsed.as_millis() as u64;
    match response.extensions().get::<Error>() {
        None => tracing::debug!(method, route, status = status.as_u16(), ms, "request"),
        Some(Error { code, detail, .. }) => {
            let is_failure = status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED && !code.is_quota();
            let (code, _) = code.describe();
            metrics.refusals.get_or_create(&[("code", code.to_owned())]).inc();
            if is_failure {
                tracing::error!(method, route, code, ?detail, ms, "request failed");
            } else {
                tracing::info!(method, route, code, ?detail, ms, "request refused");
            }
        }
    }
    metrics.request_seconds.get_or_create(&[("route", route.clone())]).observe(elapsed.as_secs_f64());
    let labels = [("method", method.to_owned()), ("route", route), ("status", status.as_str().to_owned())];
    metrics.requests.get_or_create(&labels).inc();
    response
}
