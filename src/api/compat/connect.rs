//! Unary Connect calls (<https://connectrpc.com/docs/protocol/>), as protobuf or as JSON.

use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use prost::{Message, Name};
use prost_reflect::{DeserializeOptions, DynamicMessage, ReflectMessage};
use serde::Serialize;
use tracedock_model::limits::LimitExceeded;

use super::schema::descriptor;
use crate::api::App;
use crate::api::request::{has_type, read_batch};
use crate::error::{Code, Error, Result};
use crate::query::{Queries, Reader, json_bytes};

/// Connect and OTLP name protobuf's media type differently, and Connect's clients refuse OTLP's name.
const CONNECT_PROTOBUF: &str = "application/proto";
const JSON: &str = "application/json";
const MAX_REQUEST_BYTES: u64 = 128 << 10;

/// The encoding of a request, and so of its response.
#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    Protobuf,
    Json,
}

impl Codec {
    pub fn of(headers: &HeaderMap) -> Result<Self> {
        if has_type(headers, "application/grpc") {
            let detail = format!("this call takes Connect's {CONNECT_PROTOBUF} or {JSON}, not gRPC");
            return Err(Code::InvalidRequest.with(detail));
        }
        Ok(if has_type(headers, JSON) { Self::Json } else { Self::Protobuf })
    }

    /// Runs a query and encodes its answer, both within the query's memory and on its thread.
    pub async fn answer<T: Message + Serialize>(
        self,
        queries: &Queries,
        query: impl FnOnce(&Reader) -> Result<T> + Clone + Send + 'static,
    ) -> Result<Response> {
        let encode = move |reader: &Reader| {
            let message = query(reader)?;
            match self {
                Self::Json => json_reply(reader, &message),
                Self::Protobuf => {
                    reader.memory.keep(message.encoded_len())?;
                    Ok(([(CONTENT_TYPE, CONNECT_PROTOBUF)], message.encode_to_vec()).into_response())
                }
            }
        };
        queries.across(encode).await
    }

    /// A message with no field set.
    pub fn empty_reply(self) -> Response {
        match self {
            Self::Protobuf => ([(CONTENT_TYPE, CONNECT_PROTOBUF)], "").into_response(),
            Self::Json => ([(CONTENT_TYPE, JSON)], "{}").into_response(),
        }
    }
}

/// A response whose text is charged to the query before it is written.
pub fn json_reply(reader: &Reader, answer: &impl Serialize) -> Result<Response> {
    let length = json_bytes(answer)?;
    reader.memory.keep(length)?;
    let mut body = Vec::with_capacity(length);
    serde_json::to_writer(&mut body, answer).map_err(std::io::Error::from)?;
    Ok(([(CONTENT_TYPE, JSON)], body).into_response())
}

/// The request of a query. One with an unknown field is refused, since the field may be a selector.
pub struct Call<T>(pub Codec, pub T);

impl<T: Name + Default> FromRequest<App> for Call<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let codec = Codec::of(request.headers())?;
        let too_large = LimitExceeded::fixed("a query", format!("{MAX_REQUEST_BYTES} bytes"));
        let (body, _reservation) = read_batch(&app.ingest, request.into_body(), MAX_REQUEST_BYTES, too_large).await?;
        let body = tracedock_model::wire::inflate(&body, MAX_REQUEST_BYTES)?;
        // Profiles Drilldown does without a newer feature when it gets this code, and fails on any other.
        let unsupported = |what| Code::Unimplemented.with(format!("Tracedock does not support this request: {what}"));
        let message = match codec {
            Codec::Protobuf => DynamicMessage::decode(descriptor::<T>(), body).map_err(invalid)?,
            Codec::Json => {
                // What is left to fail in the second reading is an unknown field or an unknown name of a value.
                from_json::<T>(&body, false).map_err(invalid)?;
                from_json::<T>(&body, true).map_err(|error| unsupported(error.to_string()))?
            }
        };
        if let Some(field) = unknown_field(&message) {
            return Err(unsupported(field));
        }
        Ok(Self(codec, message.transcode_to().map_err(invalid)?))
    }
}

/// Converts a message, and drops the fields that the schema lacks.
pub fn json_to_protobuf<T: Name>(json: &[u8]) -> Result<Bytes> {
    Ok(from_json::<T>(json, false).map_err(invalid)?.encode_to_vec().into())
}

fn from_json<T: Name>(json: &[u8], refuses_unknown: bool) -> serde_json::Result<DynamicMessage> {
    let options = DeserializeOptions::new().deny_unknown_fields(refuses_unknown);
    let mut json = serde_json::Deserializer::from_slice(json);
    let message = DynamicMessage::deserialize_with_options(descriptor::<T>(), &mut json, &options)?;
    json.end().map(|()| message)
}

/// The schema bounds the depth of this recursion, since no message of it contains itself.
fn unknown_field(message: &DynamicMessage) -> Option<String> {
    if let Some(field) = message.unknown_fields().next() {
        return Some(format!("unrecognized field {} of {}", field.number(), message.descriptor().name()));
    }
    let values = message.fields().flat_map(|(_, value)| value.as_list().unwrap_or(std::slice::from_ref(value)));
    values.filter_map(|value| value.as_message()).find_map(unknown_field)
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Code::InvalidRequest.with(format!("bad request body: {error:.300}", error = error.to_string()))
}
