//! The routes to which Pyroscope's and OpenTelemetry's SDKs send. Those projects define the paths and the messages.

pub mod otlp;
mod pyroscope;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_ENCODING;
use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_model::limits::LimitExceeded;

use crate::api::Routes;
use crate::api::request::read_batch;
use crate::error::{Code, Result};
use crate::ingest::{Ingest, Sender};

pub fn routes() -> Routes {
    pyroscope::routes().merge(otlp::routes())
}

/// Reads a body, still compressed, and returns it with its reservation in the shared buffer.
async fn receive(
    ingest: &Ingest,
    sender: &Sender,
    headers: &HeaderMap,
    body: Body,
) -> Result<(Bytes, OwnedSemaphorePermit)> {
    if let Some(encoding) = headers.get(CONTENT_ENCODING)
        && !["gzip", "zstd", "identity", ""]
            .iter()
            .any(|known| encoding.as_bytes().eq_ignore_ascii_case(known.as_bytes()))
    {
        return Err(Code::InvalidRequest.with(format!("the Content-Encoding is {encoding:?}; send gzip, zstd or none")));
    }
    ingest.quotas.admit_push(&sender.project)?;
    let limit = ingest.limits.max_batch_size;
    let too_large = LimitExceeded::bytes("the request", limit, "max-batch-size");
    let (body, reservation) = read_batch(ingest, body, limit, too_large).await?;
    ingest.metrics.received_bytes.inc_by(body.len() as u64);
    Ok((body, reservation))
}
