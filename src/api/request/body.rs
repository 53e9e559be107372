//! Reading the body of an upload within limits of size and time.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::StreamExt;
use humantime::format_duration;
use tokio::time::timeout;
use tracedock_model::limits::LimitExceeded;

use crate::error::Result;
use crate::ingest::Ingest;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// An upload's body, which ends with an error at the size limit, after a long silence, or when the server stops.
pub struct UploadStream {
    chunks: BodyDataStream,
    ingest: Arc<Ingest>,
    bytes: u64,
    last_chunk_at: Instant,
}

impl UploadStream {
    pub fn new(body: Body, ingest: Arc<Ingest>) -> Result<Self> {
        check_upload_size(&ingest, body.size_hint().lower())?;
        Ok(Self { chunks: body.into_data_stream(), ingest, bytes: 0, last_chunk_at: Instant::now() })
    }

    /// Returns the next chunk, or `None` at the end. Fails with [`io::ErrorKind::WouldBlock`] if nothing arrives within
    /// [`POLL_INTERVAL`], so that the caller can do other work.
    pub async fn poll(&mut self) -> io::Result<Option<Bytes>> {
        self.ingest.check_running()?;
        let Ok(chunk) = timeout(POLL_INTERVAL, self.chunks.next()).await else {
            let max_wait = self.ingest.limits.upload_idle_timeout;
            if self.last_chunk_at.elapsed() > max_wait {
                let silence = format!("nothing arrived for {} (--upload-idle-timeout)", format_duration(max_wait));
                return Err(io::Error::other(silence));
            }
            return Err(io::ErrorKind::WouldBlock.into());
        };
        let chunk = chunk.transpose().map_err(|_| io::Error::other("the connection was lost"))?;
        let bytes = chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.bytes += bytes;
        self.last_chunk_at = Instant::now();
        self.ingest.metrics.received_bytes.inc_by(bytes);
        check_upload_size(&self.ingest, self.bytes)?;
        Ok(chunk)
    }

    pub fn into_body(self) -> Body {
        Body::from_stream(futures_util::stream::try_unfold(self, async |mut stream| {
            loop {
                match stream.poll().await {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    chunk => return chunk.map(|chunk| chunk.map(|chunk| (chunk, stream))),
                }
            }
        }))
    }

    pub fn has_room_on_disk(&self) -> bool {
        self.ingest.space.check_for_files().is_ok()
    }
}

fn check_upload_size(ingest: &Ingest, bytes: u64) -> Result<()> {
    let limit = ingest.limits.max_upload_size;
    if bytes > limit { Err(LimitExceeded::bytes("the upload", limit, "max-upload-size").into()) } else { Ok(()) }
}
