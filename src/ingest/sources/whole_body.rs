//! Reading the body of a batch, a push or a scrape within limits of size, time and shared memory.

use std::fmt::Display;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::BodyDataStream;
use humantime::format_duration;
use hyper::body::Body;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tracedock_model::limits::LimitExceeded;

use crate::error::{Code, Result};
use crate::ingest::Ingest;

/// Any connection may read this much of a body before it reserves memory in the shared buffer (`--buffer-size`).
const SMALL_BODY_BYTES: usize = 64 << 10;
/// The memory that is reserved for a body that does not declare its size.
const DEFAULT_RESERVATION_BYTES: u64 = 4 << 20;
/// How long a body may hold its reservation while it is still arriving. After that it moves to a temporary file.
const IN_MEMORY_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads a whole body, and returns it with its reservation in the shared buffer. Fails with `too_large` as soon as the
/// body is known to exceed `max_bytes`.
///
/// A body that is slow, or finds the buffer full, waits in a temporary file, so that a few slow senders cannot starve
/// the rest.
pub async fn read_batch(
    ingest: &Ingest,
    body: impl Body<Data = Bytes, Error: Display> + Unpin,
    max_bytes: u64,
    too_large: LimitExceeded,
) -> Result<(Bytes, OwnedSemaphorePermit)> {
    if body.size_hint().lower() > max_bytes {
        return Err(too_large.into());
    }
    let expected = body.size_hint().upper().unwrap_or(DEFAULT_RESERVATION_BYTES) as usize;
    let chunks = BodyDataStream::new(body);
    let max_wait = ingest.limits.body_timeout;
    let started = Instant::now();
    let mut body = BodyReader { chunks, buffer: Vec::new(), total_bytes: 0, max_bytes, too_large, started, max_wait };
    if body.read_past(SMALL_BODY_BYTES).await? {
        let reservation = ingest.reserve_body(body.buffer.len()).await;
        return Ok((body.buffer.into(), reservation));
    }
    let reservation = ingest.try_reserve_body(expected);
    let has_ended =
        reservation.is_some() && timeout(IN_MEMORY_TIMEOUT, body.read_past(expected)).await.unwrap_or(Ok(false))?;
    if has_ended && let Some(reservation) = reservation {
        return Ok((body.buffer.into(), reservation));
    }

    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    file.write_all(&std::mem::take(&mut body.buffer)).await?;
    drop(reservation);
    while !body.read_past(SMALL_BODY_BYTES).await? {
        file.write_all(&std::mem::take(&mut body.buffer)).await?;
    }
    file.write_all(&std::mem::take(&mut body.buffer)).await?;
    file.flush().await?;
    file.rewind().await?;
    let reservation = ingest.reserve_body(body.total_bytes).await;
    let mut bytes = vec![0; body.total_bytes];
    file.read_exact(&mut bytes).await?;
    Ok((bytes.into(), reservation))
}

struct BodyReader<B> {
    chunks: BodyDataStream<B>,
    buffer: Vec<u8>,
    /// All the bytes read so far, including those that the caller has taken out of `buffer`.
    total_bytes: usize,
    max_bytes: u64,
    too_large: LimitExceeded,
    started: Instant,
    max_wait: Duration,
}

impl<B: Body<Data = Bytes, Error: Display> + Unpin> BodyReader<B> {
    /// Reads until `buffer` exceeds `target_bytes`, and returns whether the body ended first. It is safe to cancel.
    async fn read_past(&mut self, target_bytes: usize) -> Result<bool> {
        let timed_out = |_| {
            let max_wait = format_duration(self.max_wait);
            Code::Unavailable.with(format!("the body took more than {max_wait} to arrive (--body-timeout)"))
        };
        while self.buffer.len() <= target_bytes {
            let left = self.max_wait.saturating_sub(self.started.elapsed());
            let Some(chunk) = timeout(left, self.chunks.next()).await.map_err(timed_out)? else { return Ok(true) };
            let chunk = chunk.map_err(|error| Code::InvalidRequest.with(format!("the body broke off: {error}")))?;
            self.total_bytes += chunk.len();
            if self.total_bytes as u64 > self.max_bytes {
                return Err(self.too_large.clone().into());
            }
            self.buffer.extend_from_slice(&chunk);
        }
        Ok(false)
    }
}
