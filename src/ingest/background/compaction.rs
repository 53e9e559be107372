//! Does the work that sessions come due for: compaction, timeouts and postponed nesting passes.
//!
//! All of it is found in the database, so any server does it for any session and a restart forgets nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use jiff::Timestamp;
use tracedock_model::{Projects, Session, SessionId};

use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::session::lifecycle;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SESSIONS_PER_ROUND: usize = 256;
const SESSIONS_AT_ONCE: usize = 3;
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// A nesting pass over this many spans is quick enough for a sender to wait for.
pub const INLINE_NESTING_SPANS: u64 = 50_000;

pub async fn run(ingest: Arc<Ingest>) {
    while !ingest.stopping.is_cancelled() {
        match ingest.store.unless_link_is_lost(ingest.compact_due_sessions()).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "background work waits for the database"),
        }
        let woken = tokio::time::timeout(POLL_INTERVAL, ingest.work_is_due.notified());
        ingest.stopping.run_until_cancelled(woken).await;
    }
}

impl Ingest {
    /// Turns a session's tail into blocks, ends the session if it has timed out, and nests it if it has ended.
    pub async fn compact(self: &Arc<Self>, id: SessionId, lease_wait: Duration) -> Result<Session> {
        let opening = self.open_writer(&Projects::all(), id, lease_wait).await?;
        let schedule = self.schedule;
        let has_timed_out = schedule.has_timed_out(opening.session());
        let missing = if has_timed_out { self.store.missing_batches(opening.session(), None).await? } else { vec![] };
        let end = move |session: &mut Session| {
            if has_timed_out {
                lifecycle::time_out(session, &schedule, &missing);
            }
        };
        self.run_blocking(move || {
            let mut writer = opening.into_writer()?;
            let session = writer.session();
            if has_timed_out && session.series.is_some() && session.totals.counts.spans > INLINE_NESTING_SPANS {
                // Ending it first sends new pushes to the next session. They would pile up here during a long pass.
                writer.commit_with(end.clone())?;
            }
            if has_timed_out || writer.session().ending.is_some() {
                writer.nest()?;
            }
            writer.close(end)
        })
        .await
    }

    /// A session that turns out not to be due, or whose work fails, gets a later time.
    async fn compact_if_due(self: &Arc<Self>, id: SessionId) -> Result<()> {
        let schedule = self.schedule;
        let mut wait = Duration::ZERO;
        if schedule.is_due(&self.store.session(&Projects::all(), id).await?) {
            match self.compact(id, Duration::ZERO).await {
                // The nesting pass was postponed, and would be again if it were retried at once.
                Ok(Session { ending: Some(_), storage, stream, .. })
                    if storage.awaits_nesting && stream.tail.batches == 0 => {}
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
        self.edit(&Projects::all(), id, postpone).await.map(drop)
    }

    /// Says whether more sessions may be due than one round takes.
    async fn compact_due_sessions(self: &Arc<Self>) -> Result<bool> {
        self.free_abandoned_leases().await?;
        let due = self.store.due_sessions(SESSIONS_PER_ROUND).await?;
        // A session that fails here is busy or deleted, or else it stays due for the next round.
        let compact = |id| async move { !self.stopping.is_cancelled() && self.compact_if_due(id).await.is_ok() };
        let done: Vec<bool> =
            futures_util::stream::iter(due).map(compact).buffer_unordered(SESSIONS_AT_ONCE).collect().await;
        Ok(done.len() == SESSIONS_PER_ROUND && done.contains(&true))
    }
}
