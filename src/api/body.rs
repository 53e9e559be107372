//! Reading request bodies within limits of size and time.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::error::{Code, Error, Result};
use crate::ingest::Ingest;
use crate::limits::LimitExceeded;

/// How long a body that is held in memory may take to arrive.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long an upload may send nothing. A pipe from an idle program is quiet for a long time.
const UPLOAD_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The whole body, or `too_large` as soon as it is known to pass `max_bytes`.
pub async fn read_body(body: Body, max_bytes: u64, too_large: LimitExceeded) -> Result<Bytes> {
    if body.size_hint().lower() > max_bytes {
        return Err(too_large.into());
    }
    let read = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            bytes.extend_from_slice(
                &chunk.map_err(|error| Code::InvalidRequest.with(format!("the body broke off: {error}")))?,
            );
            if bytes.len() as u64 > max_bytes {
                return Err(Error::from(too_large));
            }
        }
        Ok(bytes.into())
    };
    timeout(BODY_TIMEOUT, read).await.map_err(|_| Code::Unavailable.with("the body took too long to arrive"))?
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
    async fn poll(&mut self) -> io::Result<Option<Bytes>> {
        self.ingest.check_running()?;
        let Ok(chunk) = timeout(POLL_INTERVAL, self.chunks.next()).await else {
            if self.last_heard.elapsed() > UPLOAD_IDLE_TIMEOUT {
                return Err(io::Error::other(format!("nothing arrived for {} s", UPLOAD_IDLE_TIMEOUT.as_secs())));
            }
            return Err(io::ErrorKind::WouldBlock.into());
        };
        let chunk = chunk.transpose().map_err(|_| io::Error::other("the connection was lost"))?;
        let bytes = chunk.as_ref().map_or(0, Bytes::len) as u64;
        (self.bytes, self.last_heard) = (self.bytes + bytes, Instant::now());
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

    /// For a blocking thread.
    pub fn into_reader(self) -> impl Read + Send {
        BlockingReader { stream: self, chunk: Bytes::new(), runtime: Handle::current() }
    }
}

fn check_upload_size(ingest: &Ingest, bytes: u64) -> Result<()> {
    let limit = ingest.limits.max_upload_size;
    if bytes > limit { Err(LimitExceeded::bytes("the upload", limit, "max-upload-size").into()) } else { Ok(()) }
}

struct BlockingReader {
    stream: UploadStream,
    chunk: Bytes,
    runtime: Handle,
}

impl Read for BlockingReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.stream.poll())? else { return Ok(0) };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(out)
    }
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
