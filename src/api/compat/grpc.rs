//! Unary gRPC calls (<https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md>).
//!
//! A call is turned into the Connect call with the same path, and its answer is turned back. So handlers, tokens, limits
//! and the list of rejections are the same for both.

use std::fmt::Write;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use prost::Message;

use super::errors::Status;
use crate::error::{Code, Result};

const GRPC: &str = "application/grpc";
const ENCODINGS: [&str; 3] = ["gzip", "zstd", "identity"];
/// A message starts with a byte that says whether it is compressed, and its length in four.
const PREFIX_BYTES: usize = 5;
/// Clients refuse headers beyond 8 KiB, and escaping can triple a text.
const MAX_DETAIL_BYTES: usize = 2048;

pub fn is_call(request: &Request) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let is_grpc = matches!(content_type, Some(b"application/grpc" | b"application/grpc+proto"));
    // The path of a call is `/package.Service/Method`.
    is_grpc && request.uri().path().rsplit('/').nth(1).is_some_and(|service| service.contains('.'))
}

/// Leaves the handler a body that is the call's one message, still compressed.
pub async fn unwrap_request(request: Request, next: Next) -> Result<Response> {
    if !is_call(&request) {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    if let Some(encoding) = parts.headers.remove("grpc-encoding") {
        if !ENCODINGS.iter().any(|known| encoding == known) {
            let detail = format!("the grpc-encoding is {encoding:?}; send gzip, zstd or none");
            return Err(Code::Unimplemented.with(detail));
        }
        parts.headers.insert(CONTENT_ENCODING, encoding);
    }
    parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/proto"));
    parts.headers.remove(CONTENT_LENGTH);
    let message = OneMessage { chunks: body.into_data_stream(), prefix: Vec::new(), bytes: 0 };
    let chunks = stream::try_unfold(message, async |mut message| {
        message.next_chunk().await.map(|chunk| chunk.map(|chunk| (chunk, message)))
    });
    Ok(next.run(Request::from_parts(parts, Body::from_stream(chunks.fuse()))).await)
}

/// Takes the prefix off a body as it arrives, and checks the length that it gives.
struct OneMessage {
    chunks: BodyDataStream,
    prefix: Vec<u8>,
    /// How many bytes have come after the prefix.
    bytes: u64,
}

impl OneMessage {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, axum::Error> {
        let Some(mut chunk) = self.chunks.next().await.transpose()? else {
            return match self.declared_bytes() {
                Some(declared) if declared == self.bytes => Ok(None),
                _ => Err(axum::Error::new("it is not exactly one gRPC message")),
            };
        };
        let missing = PREFIX_BYTES - self.prefix.len();
        self.prefix.extend(chunk.split_to(missing.min(chunk.len())));
        self.bytes += chunk.len() as u64;
        Ok(Some(chunk))
    }

    fn declared_bytes(&self) -> Option<u64> {
        let [0 | 1, length @ ..] = <[u8; PREFIX_BYTES]>::try_from(&*self.prefix).ok()? else { return None };
        Some(u32::from_be_bytes(length).into())
    }
}

/// Answers a call with HTTP's 200 and its outcome in `grpc-status`. This is the outermost layer, so that the log, the
/// metrics and the rejections show the HTTP status that the outcome stands for.
pub async fn wrap_response(request: Request, next: Next) -> Response {
    if !is_call(&request) {
        return next.run(request).await;
    }
    let (mut parts, body) = next.run(request).await.into_parts();
    let head = [(CONTENT_TYPE.as_str(), GRPC), ("grpc-accept-encoding", "gzip,zstd,identity")];
    match (parts.extensions.remove::<Status>(), body.size_hint().exact().and_then(|bytes| bytes.try_into().ok())) {
        (None, Some(length)) => (head, message_and_trailers(body, length)).into_response(),
        (failure, _) => {
            let message = "the answer does not fit in a gRPC message".to_owned();
            (head, outcome(&failure.unwrap_or(Status { code: 13, message, details: Vec::new() })), Body::empty())
                .into_response()
        }
    }
}

fn message_and_trailers(message: Body, length: u32) -> Body {
    let prefix = Bytes::from([&[0][..], &length.to_be_bytes()].concat());
    let body = Body::from_stream(stream::iter([Ok(prefix)]).chain(message.into_data_stream()));
    Body::new(body.with_trailers(async { Some(Ok(outcome(&Status::default()))) }))
}

fn outcome(status: &Status) -> HeaderMap {
    let Status { code, message, details } = status;
    let mut escaped = String::new();
    for byte in message[..message.floor_char_boundary(MAX_DETAIL_BYTES)].trim().bytes() {
        match byte {
            b' '..=b'~' if byte != b'%' => escaped.push(byte.into()),
            _ => write!(escaped, "%{byte:02X}").expect("a string takes any text"),
        }
    }
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", (*code).into());
    if !escaped.is_empty() {
        headers.insert("grpc-message", escaped.try_into().expect("it is printable ASCII"));
    }
    if !details.is_empty() {
        let encoded = BASE64_STANDARD_NO_PAD.encode(status.encode_to_vec());
        headers.insert("grpc-status-details-bin", encoded.try_into().expect("it is printable ASCII"));
    }
    headers
}
