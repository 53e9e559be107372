//! Counts replies against the queries' memory until they are sent, so that slow clients cannot pile them up.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use crate::query::{Budget, Reservation};

/// A chunk up to this size is not counted, since the connection's own buffer holds as much.
const SMALL_BYTES: usize = 128 << 10;

pub async fn count_until_sent(State(budget): State<Arc<Budget>>, request: Request, next: Next) -> Response {
    next.run(request).await.map(|body| Body::new(CountedBody { body, budget }))
}

/// Bytes that are charged to the budget until the last clone of them is dropped.
struct CountedBytes {
    bytes: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Passes on the body's size, which `http_body_util`'s `map_frame` would lose.
struct CountedBody {
    body: Body,
    budget: Arc<Budget>,
}

impl HttpBody for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        let count = |bytes: Bytes| match bytes.len() {
            ..=SMALL_BYTES => bytes,
            length => Bytes::from_owner(CountedBytes { bytes, _reservation: self.budget.count_reply(length) }),
        };
        polled.map_ok(|frame| frame.map_data(count))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
