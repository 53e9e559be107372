//! The task that deletes old sessions, holds recordings to their sizes, and bounds the audit list.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use tracedock_model::limits::{parse_size, parse_size_with_unit};

use super::project_retention::{Round, Rounds};
use crate::ingest::Ingest;

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Adding up the sizes reads an index entry for every session, so the pause is this many times as long as a round took.
const PAUSE_FACTOR: u32 = 20;
/// Recordings are measured whatever the flags are, so that gets a far smaller part of the time.
const RECORDINGS_PAUSE_FACTOR: u32 = 200;
const AUDIT_AGE: SignedDuration = SignedDuration::from_hours(400 * 24);
const AUDIT_INTERVAL: Duration = Duration::from_secs(3600);
/// Two servers that each saw the same excess would delete it twice over, so only the holder of this lease deletes.
pub(super) const LEASE: &str = "retention";

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Retention (pinned and live sessions are always kept)")]
pub struct RetentionOptions {
    /// Delete a session this long after it ended, such as 30d, unless its project has an age for it [default: never]
    #[arg(long, env = "TRACEDOCK_RETENTION_AGE", value_parser = parse_age, value_name = "TIME")]
    pub(super) retention_age: Option<Duration>,

    /// Delete the oldest sessions of the largest projects while all together are larger than this, such as 100GiB
    /// [default: never]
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
        _ => parse_size_with_unit(text),
    }
}

fn parse_recording_size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        0 => Err("it cannot be 0; for no limit give a size that is never reached, such as 1000TiB".to_owned()),
        _ => parse_size_with_unit(text),
    }
}

pub async fn run(ingest: Arc<Ingest>) {
    let store = &ingest.store;
    let mut recordings_due = Instant::now();
    let mut audit_due = Instant::now();
    let mut sizes_when_low = None;
    let mut rounds = Rounds::default();
    while !ingest.stopping.is_cancelled() {
        if Instant::now() >= recordings_due || ingest.is_disk_low() {
            let trim = store.unless_link_is_lost(ingest.trim_recordings(&mut sizes_when_low));
            match ingest.stopping.run_until_cancelled(trim).await {
                Some(Ok(took)) => recordings_due = Instant::now() + (took * RECORDINGS_PAUSE_FACTOR).min(MAX_PAUSE),
                Some(Err(error)) => tracing::warn!(%error, "the limits on recordings wait for the database"),
                None => return,
            }
        }
        let round = store.unless_link_is_lost(async {
            let mut round = rounds.run(&ingest).await?;
            let started = Instant::now();
            if ingest.trim_for_quotas().await? == 0 {
                round.overhead += started.elapsed();
            }
            if Instant::now() >= audit_due && !store.drop_audit_entries(Timestamp::now() - AUDIT_AGE).await? {
                audit_due = Instant::now() + AUDIT_INTERVAL;
            }
            Ok(round)
        });
        let Round { has_more, overhead } = round.await.unwrap_or_else(|error| {
            tracing::warn!(%error, "retention waits for the database");
            Round::default()
        });
        if !has_more {
            let pause = (overhead * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
            ingest.stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }
}
