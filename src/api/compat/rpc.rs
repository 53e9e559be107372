//! Unary Connect calls (<https://connectrpc.com/docs/protocol/>), and errors as Connect and OTLP clients expect them.

use axum::body::Body;
use axum::extract::{FromRequest, MatchedPath, Request};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prost::Message;
use serde_json::json;
use tracedock_model::limits::LimitExceeded;

use crate::api::App;
use crate::api::request::{has_type, read_batch};
use crate::error::{Code, Error, Result};

/// Connect and OTLP name protobuf's media type differently, and Connect's clients refuse OTLP's name.
const CONNECT_PROTOBUF: &str = "application/proto";
pub const OTLP_PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
const MAX_REQUEST_BYTES: u64 = 64 << 10;

/// The request or the response of a Connect call.
pub struct Proto<T>(pub T);

impl<T: Message + Default> FromRequest<App> for Proto<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        check_codec(request.headers())?;
        let too_large = LimitExceeded::fixed("a query", format!("{MAX_REQUEST_BYTES} bytes"));
        let (body, _reservation) = read_batch(&app.ingest, request.into_body(), MAX_REQUEST_BYTES, too_large).await?;
        let message = T::decode(tracedock_model::wire::inflate(&body, MAX_REQUEST_BYTES)?);
        message.map(Self).map_err(|error| Code::InvalidRequest.with(error.to_string()))
    }
}

impl<T: Message> IntoResponse for Proto<T> {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, CONNECT_PROTOBUF)], self.0.encode_to_vec()).into_response()
    }
}

pub fn is_json(headers: &HeaderMap) -> bool {
    has_type(headers, JSON)
}

pub fn check_codec(headers: &HeaderMap) -> Result<()> {
    if is_json(headers) || has_type(headers, "application/grpc") {
        let detail = format!("this call takes Connect's {CONNECT_PROTOBUF}, not JSON or gRPC");
        return Err(Code::InvalidRequest.with(detail));
    }
    Ok(())
}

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
    let is_json = is_json(request.headers());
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
