//! One writer at a time for each session.
//!
//! The lease in the session's record keeps other servers out, and stops a writer that has lost it. [`LocalLeases`]
//! makes this server's own tasks take turns, and tells a lease that is in use from one that a failed task left behind.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracedock_model::{DiagnosticCode, Lease, Projects, Session, SessionId};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::ingest::Ingest;
use crate::session::lifecycle;

/// How often a lease that another server holds is asked for again.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct LocalLeases {
    held: Mutex<HashSet<SessionId>>,
    freed: Notify,
}

impl LocalLeases {
    pub fn len(&self) -> usize {
        self.held.lock().len()
    }
}

/// A task's exclusive hold on a session within this server. If it is dropped while its lease is still in the record,
/// [`Ingest::free_abandoned_leases`] clears that.
pub struct Claim {
    pub ingest: Arc<Ingest>,
    pub session: SessionId,
    pub lease: Lease,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.ingest.leases.held.lock().remove(&self.session);
        self.ingest.leases.freed.notify_waiters();
        self.ingest.metrics.writers.dec();
    }
}

impl Ingest {
    fn try_claim(self: &Arc<Self>, session: SessionId, is_source: bool) -> Option<Claim> {
        if !self.leases.held.lock().insert(session) {
            return None;
        }
        self.metrics.writers.inc();
        let lease = Lease { server: self.server, token: Uuid::new_v4(), is_source };
        Some(Claim { ingest: self.clone(), session, lease })
    }

    /// Waits for this server's other tasks to let go of the session. The record is not touched.
    pub async fn claim(self: &Arc<Self>, session: SessionId, is_source: bool, deadline: Instant) -> Result<Claim> {
        loop {
            let freed = self.leases.freed.notified();
            if let Some(claim) = self.try_claim(session, is_source) {
                return Ok(claim);
            }
            tokio::time::timeout_at(deadline, freed).await.map_err(|_| busy(session))?;
        }
    }

    /// Puts the claim's lease into the record, once no other server has one there.
    pub async fn take_lease(&self, projects: &Projects, claim: &Claim, deadline: Instant) -> Result<()> {
        let lease = claim.lease;
        loop {
            let taken = self.edit(projects, claim.session, move |session| match session.storage.lease {
                Some(held) if held.server != lease.server => Err(busy(session.id)),
                Some(held) if held == lease => Ok(false),
                _ => {
                    lifecycle::report_unfinished_file(session);
                    session.storage.lease = Some(lease);
                    Ok(true)
                }
            });
            match taken.await {
                Err(error) if error.code == Code::Overloaded && Instant::now() < deadline => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                other => return other.map(drop),
            }
        }
    }

    /// Frees the leases of dead servers and of this server's failed tasks. A session that lost its source ends.
    pub async fn free_abandoned_leases(self: &Arc<Self>) -> Result<()> {
        let leased = self.store.leased_sessions(self.server).await?;
        // A dead server's lease is freed without a claim, because the task that has the claim may be waiting for that.
        let abandoned = leased.into_iter().filter_map(|(id, holder)| {
            let claim = if holder == self.server { Some(self.try_claim(id, false)?) } else { None };
            Some((id, holder, claim))
        });
        let freed = abandoned.map(|(id, holder, claim)| self.free_lease(id, holder, claim));
        futures_util::future::join_all(freed).await.into_iter().collect()
    }

    async fn free_lease(&self, id: SessionId, holder: i64, _claim: Option<Claim>) -> Result<()> {
        let is_own = holder == self.server;
        let reason = if is_own { DiagnosticCode::StorageFailed } else { DiagnosticCode::ServerStopped };
        let schedule = self.schedule;
        let edit = move |session: &mut Session| {
            if session.storage.lease.is_none_or(|lease| lease.server != holder) {
                return Ok(false);
            }
            lifecycle::free_lease(session, reason.clone());
            // Work that failed on this server stays postponed, since it would fail again if it were retried at once.
            let postponed = session.storage.due.filter(|_| is_own);
            session.storage.due = schedule.next_due(session).map(|due| postponed.map_or(due, |later| due.max(later)));
            Ok(true)
        };
        self.edit_if_present(&Projects::all(), id, edit).await
    }
}

fn busy(session: SessionId) -> Error {
    Code::Overloaded.with(format!("something else is writing to session {session}; try again shortly"))
}
