//! Holds each stream of an HTTP/2 connection to the limits that an HTTP/1.1 connection has.
//!
//! The socket's timeouts cannot: a client that stops reading one answer only withholds that stream's window, and an
//! idle client may go on sending pings.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::HOST;
use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

/// The least that RFC 9113 recommends, and what clients assume until they are told.
pub const MAX_STREAMS: u32 = 100;
/// How much of a request's body may be unread, outside `--buffer-size`. It is what hyper buffers of an HTTP/1.1
/// connection, which takes the same share of `--max-connections`. An upload moves at most this much in a round trip.
pub const STREAM_WINDOW_BYTES: u32 = 400 << 10;
/// Every stream can fill its window, so those that wait never hold up another. `h2` also closes a connection whose
/// unread small frames outgrow a share of this, which a pipe that is written line by line must not reach.
pub const CONNECTION_WINDOW_BYTES: u32 = MAX_STREAMS * STREAM_WINDOW_BYTES;
/// An answer is handed to the connection in pieces of this size, and about two of them wait there.
pub const PIECE_BYTES: usize = 64 << 10;

tokio::task_local! {
    /// When the stream's answer handed over a piece, if the connection has not asked for another since.
    static WAITING_SINCE: Cell<Option<Instant>>;
}

/// Runs each stream as a task, and resets a stream whose client takes nothing of its answer.
#[derive(Clone)]
pub struct Executor {
    pub write_timeout: Duration,
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        let stalled = until_stalled(self.write_timeout);
        tokio::spawn(WAITING_SINCE.scope(Cell::new(None), async {
            tokio::select! {
                biased;
                () = stream => {}
                () = stalled => tracing::info!("cut off a client that stopped reading (--write-timeout)"),
            }
        }));
    }
}

async fn until_stalled(write_timeout: Duration) {
    loop {
        let waited = WAITING_SINCE.with(Cell::get).map_or(Duration::ZERO, |since| since.elapsed());
        let Some(left) = write_timeout.checked_sub(waited) else { return };
        sleep(left).await;
    }
}

/// The streams of one connection.
pub struct Streams {
    /// The connection's own place among `--max-connections`, which is enough for one stream at a time.
    own_place: Arc<Semaphore>,
    other_places: Arc<Semaphore>,
    open: watch::Sender<usize>,
}

impl Streams {
    pub fn new(places: Arc<Semaphore>) -> Self {
        Self { own_place: Arc::new(Semaphore::new(1)), other_places: places, open: watch::Sender::new(0) }
    }

    /// Each further stream counts as a connection, so HTTP/2 allows no more requests at once than HTTP/1.1 does.
    pub fn open(&self) -> Stream {
        let places = [&self.own_place, &self.other_places];
        let place = places.into_iter().find_map(|places| places.clone().try_acquire_owned().ok());
        self.open.send_modify(|open| *open += 1);
        Stream { place, open: self.open.clone() }
    }

    /// Returns once no stream has been open for this long.
    pub async fn until_idle_for(&self, time: Duration) {
        let mut open = self.open.subscribe();
        while open.wait_for(|open| *open == 0).await.is_ok() && timeout(time, open.changed()).await.is_ok() {}
    }
}

/// A stream counts as open until this is dropped.
pub struct Stream {
    place: Option<OwnedSemaphorePermit>,
    open: watch::Sender<usize>,
}

impl Stream {
    pub fn is_admitted(&self) -> bool {
        self.place.is_some()
    }

    /// The body to answer with, which keeps the stream open until it has been sent.
    pub fn answer(self, body: Body) -> Body {
        Body::new(Pieces { body, rest: Bytes::new(), _stream: self })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.open.send_modify(|open| *open -= 1);
    }
}

/// Cuts a body into pieces. The connection would take a chunk of any size at once, and keep it for as long as the client
/// liked.
struct Pieces {
    body: Body,
    rest: Bytes,
    _stream: Stream,
}

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        WAITING_SINCE.with(|since| since.set(None));
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)?).map(Frame::into_data) {
                Some(Ok(chunk)) => self.rest = chunk,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let length = self.rest.len().min(PIECE_BYTES);
        // A slice would keep the whole chunk, and its share of `--query-memory`, while the last piece waits.
        let piece = Bytes::copy_from_slice(&self.rest[..length]);
        self.rest = self.rest.slice(length..);
        WAITING_SINCE.with(|since| since.set(Some(Instant::now())));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map_or_else(SizeHint::new, |bytes| SizeHint::with_exact(bytes + self.rest.len() as u64))
    }
}

/// HTTP/2 names the host in `:authority`, which overrides any `Host`. The access checks read `Host`.
pub fn copy_authority_to_host(request: &mut Request<Incoming>) {
    if let Some(host) = request.uri().authority().and_then(|authority| HeaderValue::from_str(authority.as_str()).ok()) {
        request.headers_mut().insert(HOST, host);
    }
}
