//! The routes to which Pyroscope's and OpenTelemetry's SDKs send. Those projects define the paths and the messages.

use axum::body::Body;
use axum::extract::{FromRequest, Multipart, Request, State};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_formats::push::pyroscope::{IngestBody, IngestParams};
use tracedock_formats::push::{otlp, pyroscope};
use tracedock_model::DiagnosticCode;
use tracedock_model::limits::LimitExceeded;
use utoipa_axum::routes;

use super::rpc::{OTLP_PROTOBUF, Proto, check_codec, is_json};
use crate::api::request::{Query, has_type, read_batch};
use crate::api::{App, Routes};
use crate::error::{Code, Result};
use crate::ingest::Ingest;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(push_profiles))
        .routes(routes!(ingest_profile))
        .routes(routes!(export_traces))
        .route("/pyroscope/ingest", post(ingest_profile))
}

/// Reads a body, still compressed, and returns it with its reservation in the shared buffer.
async fn receive(ingest: &Ingest, headers: &HeaderMap, body: Body) -> Result<(Bytes, OwnedSemaphorePermit)> {
    if let Some(encoding) = headers.get(CONTENT_ENCODING)
        && !["gzip", "zstd", "identity", ""]
            .iter()
            .any(|known| encoding.as_bytes().eq_ignore_ascii_case(known.as_bytes()))
    {
        return Err(Code::InvalidRequest.with(format!("the Content-Encoding is {encoding:?}; send gzip, zstd or none")));
    }
    let limit = ingest.limits.max_batch_size;
    let too_large = LimitExceeded::bytes("the request", limit, "max-batch-size");
    let (body, reservation) = read_batch(ingest, body, limit, too_large).await?;
    ingest.metrics.received_bytes.inc_by(body.len() as u64);
    Ok((body, reservation))
}

/// Pyroscope's `Push` call. Success means that the profiles are durable.
#[utoipa::path(post, path = "/push.v1.PusherService/Push", tag = "agents",
    request_body(content(("application/proto"))), responses((status = OK, content_type = "application/proto")))]
async fn push_profiles(State(App { ingest, .. }): State<App>, headers: HeaderMap, body: Body) -> Result<Proto<()>> {
    check_codec(&headers)?;
    let (body, _reservation) = receive(&ingest, &headers, body).await?;
    ingest.push(move |pushes| Ok(pyroscope::read_push(pushes, &body)?)).await.map(|_| Proto(()))
}

/// Pyroscope's `/ingest`: one pprof profile or folded stacks. Success means that it is durable.
#[utoipa::path(post, path = "/ingest", tag = "agents", params(IngestParams),
    request_body(content(("application/octet-stream"), ("multipart/form-data"))), responses((status = OK)))]
async fn ingest_profile(
    State(App { ingest, .. }): State<App>,
    Query(params): Query<IngestParams>,
    request: Request,
) -> Result<()> {
    let (parts, body) = request.into_parts();
    let (bytes, _reservation) = receive(&ingest, &parts.headers, body).await?;
    let body = if has_type(&parts.headers, "multipart/form-data") {
        let limit = ingest.limits.max_batch_size;
        let plain = tokio::task::spawn_blocking(move || tracedock_model::wire::inflate(&bytes, limit)).await??;
        read_parts(Request::from_parts(parts, plain.into())).await?
    } else {
        IngestBody { profile: bytes, ..IngestBody::default() }
    };
    ingest.push(move |pushes| Ok(pyroscope::read_ingest(pushes, &params, &body)?)).await.map(drop)
}

async fn read_parts(request: Request) -> Result<IngestBody> {
    let invalid = |reason: String| Code::InvalidRequest.with(format!("bad multipart body: {reason}"));
    let mut parts = Multipart::from_request(request, &()).await.map_err(|error| invalid(error.body_text()))?;
    let mut profile = None;
    let mut body = IngestBody { is_multipart: true, ..IngestBody::default() };
    while let Some(part) = parts.next_field().await.map_err(|error| invalid(error.body_text()))? {
        let name = part.name().unwrap_or_default().to_owned();
        let bytes = part.bytes().await.map_err(|error| invalid(error.body_text()))?;
        match &*name {
            "profile" | "jfr" => profile = Some(bytes),
            "sample_type_config" => body.sample_type_config = bytes,
            "prev_profile" => body.prev_profile = bytes,
            _ => {}
        }
    }
    let profile = profile.ok_or_else(|| invalid("it has no part named profile".to_owned()))?;
    Ok(IngestBody { profile, ..body })
}

/// OpenTelemetry traces over OTLP/HTTP. Success means that they are durable.
#[utoipa::path(post, path = "/v1/traces", tag = "agents",
    request_body(content(("application/x-protobuf"), (Object = "application/json"))), responses((status = OK)))]
async fn export_traces(State(App { ingest, .. }): State<App>, headers: HeaderMap, body: Body) -> Result<Response> {
    let (body, _reservation) = receive(&ingest, &headers, body).await?;
    let is_json = is_json(&headers);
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
