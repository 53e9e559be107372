//! Deleting old sessions, by age and by total size. The same task holds recordings to their sizes.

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
/// Recordings are measured whatever the flags are, so that gets a far smaller part of the time.
const RECORDINGS_PAUSE_FACTOR: u32 = 200;
const SESSIONS_PER_ROUND: usize = 256;
/// Two servers that each saw the same excess would delete it twice over, so only the holder of this lease deletes.
pub(super) const LEASE: &str = "retention";

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Retention (pinned and live sessions are always kept)")]
pub struct RetentionOptions {
    /// Delete a session this long after it ended, such as 30d [default: never]
    #[arg(long, env = "TRACEDOCK_RETENTION_AGE", value_parser = parse_age, value_name = "TIME")]
    retention_age: Option<Duration>,

    /// Delete the oldest sessions while all together are larger than this, such as 100GiB [default: never]
    #[arg(long, env = "TRACEDOCK_RETENTION_SIZE", value_parser = parse_total, value_name = "SIZE")]
    pub(super) retention_size: Option<u64>,

    /// A Tracy capture goes on in a new session at this size, or sooner if the other limits or the disk are small
    #[arg(long, env = "TRACEDOCK_MAX_PART_SIZE", default_value = "4GiB", value_parser = parse_recording_size, value_name = "SIZE")]
    pub(super) max_part_size: u64,

    /// Delete the oldest parts of a recording that is larger than this [default: a quarter of SQLite's disk; 64GiB on
    /// Postgres or with a blob store]
    #[arg(long, env = "TRACEDOCK_MAX_RECORDING_SIZE", value_parser = parse_recording_size, value_name = "SIZE")]
    pub(super) max_recording_size: Option<u64>,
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

fn parse_recording_size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        0 => Err("it cannot be 0; for no limit give a size that is never reached, such as 1000TiB".to_owned()),
        _ => parse_total(text),
    }
}

pub async fn run(ingest: Arc<Ingest>) {
    let RetentionOptions { retention_age, retention_size, .. } = ingest.options.retention;
    let mut recordings_due = Instant::now();
    while !ingest.stopping.is_cancelled() {
        if Instant::now() >= recordings_due || ingest.is_disk_low() {
            let trim = ingest.store.unless_link_is_lost(ingest.trim_recordings());
            match ingest.stopping.run_until_cancelled(trim).await {
                Some(Ok(took)) => recordings_due = Instant::now() + (took * RECORDINGS_PAUSE_FACTOR).min(MAX_PAUSE),
                Some(Err(error)) => tracing::warn!(%error, "the limits on recordings wait for the database"),
                None => return,
            }
        }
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
    pub(super) async fn excess_over(&self, max_bytes: u64) -> Result<u64> {
        Ok((self.store.total_stored_bytes().await? as u64).saturating_sub(max_bytes))
    }

    /// Says whether there may be more to delete.
    async fn delete_oldest(&self, max_age: Option<Duration>, max_bytes: Option<u64>) -> Result<bool> {
        if (max_age.is_none() && max_bytes.is_none()) || !self.store.hold_lease(LEASE, self.server).await? {
            return Ok(false);
        }
        let mut excess_bytes = 0;
        if let Some(max_bytes) = max_bytes {
            excess_bytes = self.excess_over(max_bytes).await?;
            if excess_bytes > 0 {
                excess_bytes = self.trim_to_shares(max_bytes, excess_bytes).await?;
            }
        }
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
