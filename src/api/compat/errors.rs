//! Errors as Connect and OTLP clients expect them.

use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use prost::Message;
use serde_json::json;

use crate::api::request::has_type;
use crate::error::Error;

pub const OTLP_PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

/// On Connect and OTLP routes, rewrites a problem document in that protocol's form, so that the client shows the cause.
pub async fn translate_errors(request: Request, next: Next) -> Response {
    let mut segments = request.uri().path().rsplit('/');
    let method = segments.next().unwrap_or_default();
    let service = segments.next().unwrap_or_default();
    let is_connect = service.contains(".v1.") && service.ends_with("Service");
    let is_otlp = (service, method) == ("v1", "traces");
    let is_json = has_type(request.headers(), JSON);
    let is_routed = request.extensions().get::<MatchedPath>().is_some();
    let mut response = next.run(request).await;
    let Some(error) = response.extensions().get::<Error>().filter(|_| is_connect || is_otlp) else { return response };

    let (name, code, status) = match response.status().as_u16() {
        404 | 405 if !is_routed => ("unimplemented", 12, 501),
        401 => ("unauthenticated", 16, 401),
        403 => ("permission_denied", 7, 403),
        404 => ("not_found", 5, 404),
        405 => ("unimplemented", 12, 405),
        // An OTLP exporter would take 429 as a reason to send the same again.
        413 => ("resource_exhausted", 8, if is_otlp { 413 } else { 429 }),
        429 => ("resource_exhausted", 8, 429),
        400..500 => ("invalid_argument", 3, 400),
        503 | 507 => ("unavailable", 14, 503),
        504 => ("deadline_exceeded", 4, 504),
        _ => ("internal", 13, 500),
    };
    let message = error.detail.clone();
    let (content_type, body) = match (is_connect, is_json) {
        (true, _) => (JSON, Body::from(json!({"code": name, "message": message}).to_string())),
        (false, true) => (JSON, json!({"code": code, "message": message}).to_string().into()),
        (false, false) => (OTLP_PROTOBUF, Status { code, message }.encode_to_vec().into()),
    };
    *response.status_mut() = StatusCode::from_u16(status).expect("these are real statuses");
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().remove(CONTENT_LENGTH);
    response.map(|_| body)
}
