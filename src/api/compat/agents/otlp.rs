//! The routes to which OpenTelemetry's exporters send.

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use serde_json::json;
use tracedock_formats::push::otlp;
use tracedock_model::DiagnosticCode;
use utoipa_axum::routes;

use super::receive;
use crate::api::compat::errors::OTLP_PROTOBUF;
use crate::api::request::has_type;
use crate::api::{App, Routes};
use crate::error::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(export_traces))
}

/// OpenTelemetry traces over OTLP/HTTP. Success means that they are durable.
#[utoipa::path(post, path = "/v1/traces", tag = "agents",
    request_body(content(("application/x-protobuf"), (Object = "application/json"))), responses((status = OK)))]
async fn export_traces(State(App { ingest, .. }): State<App>, headers: HeaderMap, body: Body) -> Result<Response> {
    let (body, _reservation) = receive(&ingest, &headers, body).await?;
    let is_json = has_type(&headers, "application/json");
    let mut losses = ingest.push(move |pushes| Ok(otlp::read(pushes, &body, is_json)?)).await?;
    losses.retain(|loss| loss.code == DiagnosticCode::BadSpan);
    let partial_success = losses.first().map(|first| ExportTracePartialSuccess {
        rejected_spans: losses.iter().map(|loss| loss.count as i64).sum(),
        error_message: first.message.clone(),
    });
    if !is_json {
        let answer = ExportTraceServiceResponse { partial_success }.encode_to_vec();
        return Ok(([(CONTENT_TYPE, OTLP_PROTOBUF)], answer).into_response());
    }
    let answer = partial_success.map_or(json!({}), |ExportTracePartialSuccess { rejected_spans, error_message }| {
        json!({"partialSuccess": {"rejectedSpans": rejected_spans.to_string(), "errorMessage": error_message}})
    });
    Ok(axum::Json(answer).into_response())
}
