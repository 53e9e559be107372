//! Errors as Connect, gRPC and OTLP clients expect them. The code decides whether a client sends its data again.

use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use prost::Message;
use serde_json::json;

use super::agents::otlp::Signal;
use super::grpc;
use crate::api::problem::QUOTA_RETRY_SECONDS;
use crate::api::request::has_type;
use crate::error::Error;

pub const OTLP_PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// `google.rpc.Status`.
#[derive(Clone, Message)]
pub struct Status {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<PackedRetryInfo>,
}

/// A `google.protobuf.Any` that holds a `google.rpc.RetryInfo`.
#[derive(Clone, PartialEq, Message)]
pub struct PackedRetryInfo {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(message, required, tag = "2")]
    value: RetryInfo,
}

#[derive(Clone, PartialEq, Message)]
struct RetryInfo {
    #[prost(message, required, tag = "1")]
    retry_delay: Seconds,
}

/// `google.protobuf.Duration`.
#[derive(Clone, PartialEq, Message)]
struct Seconds {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

/// On Connect and OTLP routes, rewrites a problem document in that protocol's form, so that the client shows the cause.
/// For gRPC it leaves a [`Status`] among the extensions.
pub async fn translate_errors(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let service = path.rsplit('/').nth(1).unwrap_or_default();
    let is_grpc = grpc::is_call(&request);
    let is_otlp = Signal::of(path).is_some();
    let is_connect = !is_otlp && service.contains(".v1.") && service.ends_with("Service");
    let is_push = service == "push.v1.PusherService";
    let is_json = has_type(request.headers(), JSON);
    let is_routed = request.extensions().get::<MatchedPath>().is_some();
    let mut response = next.run(request).await;
    let error = response.extensions().get::<Error>();
    let Some(error) = error.filter(|_| is_grpc || is_connect || is_otlp) else { return response };

    let (name, code, status) = match response.status().as_u16() {
        _ if error.code.is_quota() => ("resource_exhausted", 8, 429),
        // Some OTLP exporters send again after any status from 500 up.
        404 if is_otlp => ("unimplemented", 12, 404),
        404 | 405 if !is_routed && !is_otlp => ("unimplemented", 12, 501),
        401 => ("unauthenticated", 16, 401),
        403 => ("permission_denied", 7, 403),
        404 => ("not_found", 5, 404),
        405 => ("unimplemented", 12, 405),
        // Alloy sends again after `resource_exhausted`, and Pyroscope too calls a profile that is too large invalid.
        413 if is_push => ("invalid_argument", 3, 400),
        // OTLP prescribes this code, which is final unless it comes with a `RetryInfo`.
        413 => ("resource_exhausted", 8, if is_otlp { 413 } else { 429 }),
        429 if is_grpc => ("unavailable", 14, 429),
        429 => ("resource_exhausted", 8, 429),
        400..=499 => ("invalid_argument", 3, 400),
        501 => ("unimplemented", 12, 501),
        503 | 507 => ("unavailable", 14, 503),
        504 => ("deadline_exceeded", 4, 504),
        _ => ("internal", 13, 500),
    };
    let message = error.detail.clone();
    let details = Vec::from_iter(error.code.is_quota().then(|| PackedRetryInfo {
        type_url: "type.googleapis.com/google.rpc.RetryInfo".to_owned(),
        value: RetryInfo { retry_delay: Seconds { seconds: QUOTA_RETRY_SECONDS } },
    }));
    *response.status_mut() = StatusCode::from_u16(status).expect("these are real statuses");
    if is_grpc {
        response.extensions_mut().insert(Status { code, message, details });
        return response;
    }
    let (content_type, body) = match (is_connect, is_json) {
        (true, _) => (JSON, Body::from(json!({"code": name, "message": message}).to_string())),
        (false, true) => (JSON, json!({"code": code, "message": message}).to_string().into()),
        (false, false) => (OTLP_PROTOBUF, Status { code, message, details }.encode_to_vec().into()),
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().remove(CONTENT_LENGTH);
    response.map(|_| body)
}
