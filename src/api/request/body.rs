//! Reading request bodies within limits of size and time.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;
use humantime::format_duration;
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tracedock_model::limits::LimitExceeded;

use crate::error::{Code, Result};
use crate::ingest::Ingest;

/// Any connection may gather this much of a body before it has room in the buffer.
const SMALL_BODY_BYTES: usize = 64 << 10;
/// The room that is asked for a body of unknown size.
const USUAL_BODY_BYTES: u64 = 4 << 20;
/// How long a body may take up room while it is still arriving.
const ARRIVAL_GRACE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The whole body and its room in the shared buffer, or `too_large` as soon as it is known to pass `max_bytes`.
///
/// A body that is slow, or finds no room, waits in a temporary file, so that a few slow senders cannot starve the rest.
pub async fn read_batch(
    ingest: &Ingest,
    body: Body,
    max_bytes: u64,
    too_large: LimitExceeded,
) -> Result<(Bytes, OwnedSemaphorePermit)> {
    if body.size_hint().lower() > max_bytes {
        return Err(too_large.into());
    }
    let expected = body.size_hint().upper().unwrap_or(USUAL_BODY_BYTES) as usize;
    let chunks = body.into_data_stream();
    let max_wait = ingest.limits.body_timeout;
    let mut body =
        Arriving { chunks, held: Vec::new(), bytes: 0, max_bytes, too_large, started: Instant::now(), max_wait };
    if body.gather(SMALL_BODY_BYTES).await? {
        let room = ingest.reserve_body(body.held.len()).await;
        return Ok((body.held.into(), room));
    }
    let room = ingest.try_reserve_body(expected);
    let has_ended = room.is_some() && timeout(ARRIVAL_GRACE, body.gather(expected)).await.unwrap_or(Ok(false))?;
    let room = match room {
        Some(room) if has_ended => return Ok((body.held.into(), room)),
        room => room,
    };

    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    file.write_all(&std::mem::take(&mut body.held)).await?;
    drop(room);
    loop {
        let has_ended = body.gather(SMALL_BODY_BYTES).await?;
        file.write_all(&std::mem::take(&mut body.held)).await?;
        if has_ended {
            break;
        }
    }
    file.flush().await?;
    file.rewind().await?;
    let room = ingest.reserve_body(body.bytes).await;
    let mut bytes = vec![0; body.bytes];
    file.read_exact(&mut bytes).await?;
    Ok((bytes.into(), room))
}

struct Arriving {
    chunks: BodyDataStream,
    held: Vec<u8>,
    /// With those that have moved to disk.
    bytes: usize,
    max_bytes: u64,
    too_large: LimitExceeded,
    started: Instant,
    max_wait: Duration,
}

impl Arriving {
    /// Reads until more than `most` bytes are held. Says whether the body ended first. Cancelling it loses nothing.
    async fn gather(&mut self, most: usize) -> Result<bool> {
        let late = |_| {
            let max_wait = format_duration(self.max_wait);
            Code::Unavailable.with(format!("the body took more than {max_wait} to arrive (--body-timeout)"))
        };
        while self.held.len() <= most {
            let left = self.max_wait.saturating_sub(self.started.elapsed());
            let Some(chunk) = timeout(left, self.chunks.next()).await.map_err(late)? else { return Ok(true) };
            let chunk = chunk.map_err(|error| Code::InvalidRequest.with(format!("the body broke off: {error}")))?;
            self.bytes += chunk.len();
            if self.bytes as u64 > self.max_bytes {
                return Err(self.too_large.clone().into());
            }
            self.held.extend_from_slice(&chunk);
        }
        Ok(false)
    }
}

/// An upload's body, which ends with an error at the size limit, after a long silence, or when the server stops.
pub struct UploadStream {
    chunks: BodyDataStream,
    ingest: Arc<Ingest>,
    bytes: u64,
    last_heard: Instant,
}

impl UploadStream {
    pub fn new(body: Body, ingest: Arc<Ingest>) -> Result<Self> {
        check_upload_size(&ingest, body.size_hint().lower())?;
        Ok(Self { chunks: body.into_data_stream(), ingest, bytes: 0, last_heard: Instant::now() })
    }

    /// Returns [`io::ErrorKind::WouldBlock`] after a short wait with nothing.
    pub async fn poll(&mut self) -> io::Result<Option<Bytes>> {
        self.ingest.check_running()?;
        let Ok(chunk) = timeout(POLL_INTERVAL, self.chunks.next()).await else {
            let max_wait = self.ingest.limits.upload_idle_timeout;
            if self.last_heard.elapsed() > max_wait {
                let silence = format!("nothing arrived for {} (--upload-idle-timeout)", format_duration(max_wait));
                return Err(io::Error::other(silence));
            }
            return Err(io::ErrorKind::WouldBlock.into());
        };
        let chunk = chunk.transpose().map_err(|_| io::Error::other("the connection was lost"))?;
        let bytes = chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.bytes += bytes;
        self.last_heard = Instant::now();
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

/// Closing a connection that has unread bytes resets it, and many clients then report a broken pipe in place of the
/// refusal that was sent to them. So what a handler leaves unread is read and thrown away, for a while.
pub async fn drain_unread_body(request: Request, next: Next) -> Response {
    next.run(request.map(|body| Body::new(Draining(Some(body))))).await
}

/// It lets go of the body once that has ended.
struct Draining(Option<Body>);

impl HttpBody for Draining {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some(body) = &mut self.0 else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for Draining {
    fn drop(&mut self) {
        if let (Some(body), Ok(runtime)) = (self.0.take().filter(|body| !body.is_end_stream()), Handle::try_current()) {
            let mut chunks = body.into_data_stream();
            runtime.spawn(async move {
                timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = chunks.next().await {} }).await
            });
        }
    }
}
