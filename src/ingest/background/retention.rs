//! Deleting old sessions, by age and by total size.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::Timestamp;
use tracedock_model::limits::parse_size;

use crate::error::Result;
use crate::ingest::Ingest;

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Adding up the sizes reads every session's row, so the pause is this many times as long as a round took.
const PAUSE_FACTOR: u32 = 20;
const SESSIONS_PER_ROUND: usize = 256;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Retention (pinned and live sessions are always kept)")]
pub struct RetentionOptions {
    /// Delete a session this long after it ended, such as 30d [default: never]
    #[arg(long, env = "TRACEDOCK_RETENTION_AGE", value_parser = parse_age, value_name = "TIME")]
    retention_age: Option<Duration>,

    /// Delete the oldest sessions while all together are larger than this, such as 100GiB [default: never]
    #[arg(long, env = "TRACEDOCK_RETENTION_SIZE", value_parser = parse_total, value_name = "SIZE")]
    retention_size: Option<u64>,
}

/// Zero is refused, because other programs often take it to mean "no limit".
const NOT_ZERO: &str = "0 would delete every session; leave the setting out to keep them all";

fn parse_age(text: &str) -> Result<Duration, String> {
    let age = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if age.is_zero() { Err(NOT_ZERO.to_owned()) } else { Ok(age) }
}

fn parse_total(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        0 => Err(NOT_ZERO.to_owned()),
        _ if text.trim().parse::<f64>().is_ok() => Err("give a unit, as in 100GiB".to_owned()),
        bytes => Ok(bytes),
    }
}

pub async fn run(ingest: Arc<Ingest>) {
    let RetentionOptions { retention_age, retention_size } = ingest.options.retention;
    if retention_age.is_none() && retention_size.is_none() {
        return;
    }
    while !ingest.stopping.is_cancelled() {
        let started = Instant::now();
        match ingest.store.unless_link_is_lost(ingest.delete_oldest(retention_age, retention_size)).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "retention waits for the database"),
        }
        let pause = (started.elapsed() * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        ingest.stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}

impl Ingest {
    /// Says whether there may be more to delete.
    async fn delete_oldest(&self, max_age: Option<Duration>, max_bytes: Option<u64>) -> Result<bool> {
        // Two servers that each saw the same excess would delete it twice over.
        if !self.store.hold_lease("retention", self.server).await? {
            return Ok(false);
        }
        let mut excess_bytes = match max_bytes {
            Some(max_bytes) => (self.store.total_stored_bytes().await? as u64).saturating_sub(max_bytes),
            None => 0,
        };
        let cutoff = max_age.and_then(|age| Timestamp::now().checked_sub(age).ok());
        let oldest = self.store.idle_sessions(SESSIONS_PER_ROUND).await?;
        for session in &oldest {
            let is_old = cutoff.is_some_and(|cutoff| session.since_ms < cutoff.as_millisecond());
            if !is_old && excess_bytes == 0 || self.stopping.is_cancelled() {
                return Ok(false);
            }
            if !self.store.delete_if_still_idle(session).await? {
                // The session changed since it was listed, so the excess may be out of date too.
                return Ok(false);
            }
            self.has_deleted.store(true, Ordering::Relaxed);
            excess_bytes = excess_bytes.saturating_sub(session.stored_bytes);
            let limit = if is_old { "--retention-age" } else { "--retention-size" };
            tracing::info!(session = %session.id, bytes = session.stored_bytes, limit, "session deleted by retention");
        }
        Ok(oldest.len() == SESSIONS_PER_ROUND)
    }
}
