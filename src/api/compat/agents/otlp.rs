//! The routes to which OpenTelemetry's exporters send, over HTTP and gRPC.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use serde_json::json;
use tracedock_formats::push::{Pushes, otlp};
use tracedock_model::InputError;
use utoipa_axum::routes;

use super::receive;
use crate::access::Permit;
use crate::api::compat::errors::OTLP_PROTOBUF;
use crate::api::request::has_type;
use crate::api::v1::ingest::rejections::PartlyRefused;
use crate::api::{App, Routes};
use crate::error::{Code, Error, Result};
use crate::ingest::sources::push::LeftOut;
use crate::ingest::{Ingest, Sender};

const PROFILES_PACKAGE: &str = "v1development";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(export_traces))
        .routes(routes!(export_profiles))
        .route("/v1/logs", post(refuse_signal))
        .route("/v1/metrics", post(refuse_signal))
        .route("/opentelemetry.proto.collector.trace.v1.TraceService/Export", post(export_traces))
        .route("/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export", post(export_profiles))
        .route("/opentelemetry.proto.collector.logs.v1.LogsService/Export", post(refuse_signal))
        .route("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", post(refuse_signal))
}

/// The kind of data that a path of OTLP is for, whether or not it is a route.
pub struct Signal<'a> {
    name: &'a str,
    version: &'a str,
}

impl<'a> Signal<'a> {
    /// A path ends in `/VERSION/NAME` for HTTP, and in `/opentelemetry.proto.collector.NAME.VERSION.Service/Export` for
    /// gRPC.
    pub fn of(path: &'a str) -> Option<Self> {
        let mut segments = path.rsplit('/');
        let last = segments.next()?;
        let before = segments.next()?;
        if let Some(service) = before.strip_prefix("opentelemetry.proto.collector.") {
            let mut words = service.split('.');
            return Some(Self { name: words.next()?, version: words.next()? });
        }
        let is_version = before.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let is_signal = matches!(last, "traces" | "profiles" | "metrics" | "logs");
        (is_version && is_signal).then_some(Self { name: last, version: before })
    }

    /// SDKs send metrics and logs to the same endpoint as traces unless they are told not to.
    pub fn is_unwanted(&self) -> bool {
        matches!(self.name, "metrics" | "logs")
    }

    /// The refusal for profiles of a version that has no route.
    pub fn version_refusal(&self) -> Option<Error> {
        let Self { name, version } = *self;
        (name == "profiles" && version != PROFILES_PACKAGE).then(|| {
            Code::NotFound.with(format!(
                "OTLP profiles {version} are not taken; send {PROFILES_PACKAGE}, as of opentelemetry-proto {}",
                otlp::PROFILES_VERSION
            ))
        })
    }
}

/// OpenTelemetry traces over OTLP/HTTP. Success means that they are durable, but for what `partial_success` counts.
#[utoipa::path(post, path = "/v1/traces", tag = "agents",
    request_body(content(("application/x-protobuf"), (Object = "application/json"))), responses((status = OK)))]
async fn export_traces(State(app): State<App>, permit: Permit, request: Request) -> Result<Response> {
    export(&app.ingest, permit.sender()?, request, otlp::read, "rejectedSpans").await
}

/// OpenTelemetry profiles over OTLP/HTTP, as of opentelemetry-proto 1.10.0. Success means that they are durable, but for
/// what `partial_success` counts.
#[utoipa::path(post, path = "/v1development/profiles", tag = "agents",
    request_body(content(("application/x-protobuf"), (Object = "application/json"))), responses((status = OK)))]
async fn export_profiles(State(app): State<App>, permit: Permit, request: Request) -> Result<Response> {
    export(&app.ingest, permit.sender()?, request, otlp::read_profiles, "rejectedProfiles").await
}

async fn refuse_signal(uri: Uri) -> Error {
    let name = Signal::of(uri.path()).expect("its routes are those of signals").name;
    let variable = format!("OTEL_{}_EXPORTER", name.to_uppercase());
    Code::NotFound.with(format!("Tracedock takes OTLP traces and profiles, not {name}; set {variable}=none"))
}

type Reader = fn(&mut Pushes, &Bytes, bool) -> Result<(), InputError>;

/// `count_key` is the JSON name of the count of what was rejected.
async fn export(
    ingest: &Arc<Ingest>,
    sender: Sender,
    request: Request,
    read: Reader,
    count_key: &str,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let (body, _reservation) = receive(ingest, &sender, &parts.headers, body).await?;
    let is_json = has_type(&parts.headers, "application/json");
    let left_out = ingest.push_what_is_valid(sender, move |pushes| Ok(read(pushes, &body, is_json)?)).await?;
    let answer = if is_json {
        Json(left_out.as_ref().map_or(json!({}), |LeftOut { count, cause }| {
            json!({"partialSuccess": {count_key: count.to_string(), "errorMessage": cause.detail}})
        }))
        .into_response()
    } else {
        // The answer for profiles has the same field numbers.
        let partial_success = left_out.as_ref().map(|LeftOut { count, cause }| ExportTracePartialSuccess {
            rejected_spans: *count as i64,
            error_message: cause.detail.clone(),
        });
        ([(CONTENT_TYPE, OTLP_PROTOBUF)], ExportTraceServiceResponse { partial_success }.encode_to_vec())
            .into_response()
    };
    Ok((left_out.map(|left_out| Extension(PartlyRefused(left_out.cause))), answer).into_response())
}
