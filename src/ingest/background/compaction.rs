//! Background work: compaction, timeouts, put-off nesting passes and abandoned leases.
//!
//! All of it is found in the database, so any server does it for any session and a restart forgets nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tracedock_model::{DiagnosticCode, Ending, FINISHED, Session, SessionId};

use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::ingest::memory_budget::BLOCK_WEIGHT;
use crate::ingest::sources::stream::INLINE_NESTING_SPANS;
use crate::store::Membership;

const ROUND: Duration = Duration::from_millis(500);
const HEARTBEAT: Duration = Duration::from_secs(1);
const SESSIONS_PER_ROUND: usize = 256;
const SESSIONS_AT_ONCE: usize = 3;
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// A tail becomes blocks when it would fill one, has this many rows, or is between once and twice this old.
const COMPACT_BATCHES: u64 = 256;
const COMPACT_AGE: Duration = Duration::from_secs(40);

/// When sessions need the janitor.
#[derive(Clone, Copy)]
pub struct Schedule {
    stream_timeout: Duration,
    push_session_age: Duration,
    push_session_silence: Duration,
    max_sites: u64,
    max_session_names: u64,
    /// A sender cannot be blamed for the time when there was no server to hear it.
    listening_since: Timestamp,
}

impl Schedule {
    pub fn next_due(&self, session: &Session) -> Option<Timestamp> {
        self.compacts_at(session).into_iter().chain(self.times_out_at(session)).min()
    }

    fn compacts_at(&self, session: &Session) -> Option<Timestamp> {
        let tail = &session.stream.tail;
        if session.ending.is_some() {
            return tail.since.or(session.storage.awaits_nesting.then(Timestamp::now));
        }
        if tail.weight >= BLOCK_WEIGHT as u64 || tail.batches >= COMPACT_BATCHES {
            return tail.since;
        }
        // Streams that began together do not all come due together.
        let spread = COMPACT_AGE * u32::from(session.id.0.as_bytes()[15]) / 256;
        Some(tail.since? + COMPACT_AGE + spread)
    }

    fn times_out_at(&self, session: &Session) -> Option<Timestamp> {
        let quiet_since = session.stream.last_heard.max(self.listening_since);
        if session.ending.is_some() {
            return None;
        }
        if session.series.is_none() {
            return quiet_since.checked_add(self.stream_timeout).ok().filter(|_| session.is_stream);
        }
        // A rolling session makes way for a new one well before it would have to refuse a push for its names.
        let storage = &session.storage;
        let is_half_full = storage.definitions > self.max_sites / 2 || storage.name_bytes > self.max_session_names / 2;
        let age = if is_half_full { Duration::ZERO } else { self.push_session_age };
        let ends = [session.created_at.checked_add(age), quiet_since.checked_add(self.push_session_silence)];
        ends.into_iter().flatten().min()
    }

    fn has_timed_out(&self, session: &Session) -> bool {
        self.times_out_at(session).is_some_and(|time| time <= Timestamp::now())
    }
}

impl Ingest {
    pub fn schedule(&self) -> Schedule {
        Schedule {
            stream_timeout: self.options.stream_timeout,
            push_session_age: self.options.push_session_age,
            push_session_silence: self.options.push_session_silence,
            max_sites: self.limits.max_sites.into(),
            max_session_names: self.limits.max_session_names,
            listening_since: self.started_at,
        }
    }

    /// Turns a session's tail into blocks, ends it if it has timed out, and nests it if it has ended.
    pub async fn settle(self: &Arc<Self>, id: SessionId, wait: Duration) -> Result<Session> {
        let opening = self.open_writer(id, wait).await?;
        let schedule = self.schedule();
        let has_timed_out = schedule.has_timed_out(opening.session());
        let some_missing = if has_timed_out { self.some_missing(opening.session(), None).await? } else { Vec::new() };
        let end = move |session: &mut Session| {
            if has_timed_out && schedule.has_timed_out(session) {
                // Agents never say goodbye, so silence is how they end properly.
                session.ending = Some(Ending::now(if session.series.is_some() {
                    FINISHED
                } else {
                    DiagnosticCode::StreamTimedOut.as_str()
                }));
                session.stream.some_missing.clone_from(&some_missing);
            }
        };
        self.run_blocking(move || {
            let mut writer = opening.into_writer()?;
            let session = writer.session();
            if has_timed_out && session.series.is_some() && session.totals.counts.spans > INLINE_NESTING_SPANS {
                // Pushes would pile up in the tail during a long pass. Once it has ended they go to the next session.
                writer.commit_with(end.clone())?;
            }
            if has_timed_out || writer.session().ending.is_some() {
                writer.nest()?;
            }
            writer.close(end)
        })
        .await
    }

    async fn tend(self: &Arc<Self>, id: SessionId) -> Result<()> {
        let schedule = self.schedule();
        let is_due = |session: &Session| schedule.next_due(session).is_some_and(|due| due <= Timestamp::now());
        let mut wait = Duration::ZERO;
        if is_due(&self.store.session(id).await?) {
            match self.settle(id, Duration::ZERO).await {
                // The nesting pass was put off, and would be again if it were retried at once.
                Ok(session)
                    if session.ending.is_some()
                        && session.storage.awaits_nesting
                        && session.stream.tail.batches == 0 => {}
                Ok(_) => return Ok(()),
                Err(error) if matches!(error.code, Code::Overloaded | Code::NotFound) => return Err(error),
                Err(error) => tracing::error!(session = %id, %error, "cannot compact a session"),
            }
            wait = RETRY_AFTER;
        }
        let postpone = move |session: &mut Session| {
            session.storage.due = schedule.next_due(session).map(|due| due.max(Timestamp::now() + wait));
            Ok(true)
        };
        self.edit(id, postpone).await.map(drop)
    }

    /// Says whether more sessions may be due than one round takes.
    async fn tend_due_sessions(self: &Arc<Self>) -> Result<bool> {
        self.free_abandoned_leases().await?;
        let due = self.store.due_sessions(SESSIONS_PER_ROUND).await?;
        // One that fails is busy or gone, or stays due for the next round.
        let tend = |id| async move { !self.stopping.is_cancelled() && self.tend(id).await.is_ok() };
        let tended: Vec<bool> =
            futures_util::stream::iter(due).map(tend).buffer_unordered(SESSIONS_AT_ONCE).collect().await;
        Ok(tended.len() == SESSIONS_PER_ROUND && tended.contains(&true))
    }
}

pub async fn tend_sessions(ingest: Arc<Ingest>) {
    while !ingest.stopping.is_cancelled() {
        match ingest.store.unless_link_is_lost(ingest.tend_due_sessions()).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "background work waits for the database"),
        }
        let woken = tokio::time::timeout(ROUND, ingest.work_is_due.notified());
        ingest.stopping.run_until_cancelled(woken).await;
    }
}

pub async fn heartbeat(mut membership: Membership, stop: CancellationToken) -> Membership {
    while stop.run_until_cancelled(tokio::time::sleep(HEARTBEAT)).await.is_some() {
        if let Some(Err(error)) = stop.run_until_cancelled(membership.heartbeat()).await {
            tracing::warn!(%error, "the heartbeat failed");
        }
    }
    membership
}
