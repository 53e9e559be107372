//! Reads and discards the part of a request's body that its handler left unread.
//!
//! Closing a connection that has unread bytes resets it, and many clients then report a broken pipe in place of the
//! refusal that was sent to them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use tokio::runtime::Handle;
use tokio::time::timeout;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn drain_unread_body(request: Request, next: Next) -> Response {
    next.run(request.map(|body| Body::new(DrainOnDrop(Some(body))))).await
}

/// Holds `None` once the body has ended or failed, since there is then nothing to drain.
struct DrainOnDrop(Option<Body>);

impl HttpBody for DrainOnDrop {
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

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        if let (Some(body), Ok(runtime)) = (self.0.take().filter(|body| !body.is_end_stream()), Handle::try_current()) {
            let mut chunks = body.into_data_stream();
            runtime.spawn(async move {
                timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = chunks.next().await {} }).await
            });
        }
    }
}
