//! Unary Connect calls (<https://connectrpc.com/docs/protocol/>).

use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prost::Message;
use tracedock_model::limits::LimitExceeded;

use crate::api::App;
use crate::api::request::{has_type, read_batch};
use crate::error::{Code, Error, Result};

/// Connect and OTLP name protobuf's media type differently, and Connect's clients refuse OTLP's name.
const CONNECT_PROTOBUF: &str = "application/proto";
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

fn is_json(headers: &HeaderMap) -> bool {
    has_type(headers, JSON)
}

pub fn check_codec(headers: &HeaderMap) -> Result<()> {
    if is_json(headers) || has_type(headers, "application/grpc") {
        let detail = format!("this call takes Connect's {CONNECT_PROTOBUF}, not JSON or gRPC");
        return Err(Code::InvalidRequest.with(detail));
    }
    Ok(())
}
