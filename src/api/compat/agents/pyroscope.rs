//! The routes to which Pyroscope's SDKs send.

use axum::body::Body;
use axum::extract::{FromRequest, Multipart, Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::post;
use bytes::Bytes;
use tracedock_formats::push::pyroscope::{self, IngestBody, IngestParams};
use tracedock_model::limits::LimitExceeded;
use utoipa_axum::routes;

use super::receive;
use crate::access::Permit;
use crate::api::compat::connect::{Codec, json_to_protobuf};
use crate::api::compat::schema::PushRequest;
use crate::api::request::{Query, has_type};
use crate::api::{App, Routes};
use crate::error::{Code, Result};

/// The most series, labels and profiles in a `Push` as JSON. Each takes most of a kilobyte while it is converted.
const MAX_JSON_OBJECTS: usize = 65_536;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(push_profiles))
        .routes(routes!(ingest_profile))
        .route("/pyroscope/ingest", post(ingest_profile))
}

/// Pyroscope's `Push` call. Success means that the profiles are durable.
#[utoipa::path(post, path = "/push.v1.PusherService/Push", tag = "agents",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn push_profiles(
    State(App { ingest, .. }): State<App>,
    permit: Permit,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let sender = permit.sender()?;
    let codec = Codec::of(&headers)?;
    let (body, _reservation) = receive(&ingest, &sender, &headers, body).await?;
    let limit = ingest.limits.max_batch_size;
    let stored = ingest.push(sender, move |pushes| {
        let body = if codec == Codec::Json { push_as_protobuf(&body, limit)? } else { body };
        Ok(pyroscope::read_push(pushes, &body)?)
    });
    stored.await.map(|_| codec.empty_reply())
}

fn push_as_protobuf(body: &Bytes, max_bytes: u64) -> Result<Bytes> {
    let json = tracedock_model::wire::inflate(body, max_bytes)?;
    if json.iter().filter(|byte| **byte == b'{').count() > MAX_JSON_OBJECTS {
        return Err(LimitExceeded::fixed("the number of objects in a Push as JSON", MAX_JSON_OBJECTS).into());
    }
    json_to_protobuf::<PushRequest>(&json)
}

/// Pyroscope's `/ingest`: one pprof profile, a JFR recording or folded stacks. Success means that it is durable.
#[utoipa::path(post, path = "/ingest", tag = "agents", params(IngestParams),
    request_body(content(("application/octet-stream"), ("multipart/form-data"))), responses((status = OK)))]
async fn ingest_profile(
    State(App { ingest, .. }): State<App>,
    permit: Permit,
    Query(params): Query<IngestParams>,
    request: Request,
) -> Result<()> {
    let sender = permit.sender()?;
    let (parts, body) = request.into_parts();
    let (bytes, _reservation) = receive(&ingest, &sender, &parts.headers, body).await?;
    let body = if has_type(&parts.headers, "multipart/form-data") {
        let limit = ingest.limits.max_batch_size;
        let plain = tokio::task::spawn_blocking(move || tracedock_model::wire::inflate(&bytes, limit)).await??;
        read_parts(Request::from_parts(parts, plain.into())).await?
    } else {
        IngestBody { profile: bytes, ..IngestBody::default() }
    };
    ingest.push(sender, move |pushes| Ok(pyroscope::read_ingest(pushes, &params, &body)?)).await.map(drop)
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
            "labels" => body.labels = bytes,
            "prev_profile" => body.prev_profile = bytes,
            _ => {}
        }
    }
    let profile = profile.ok_or_else(|| invalid("it has no part named profile or jfr".to_owned()))?;
    Ok(IngestBody { profile, ..body })
}
