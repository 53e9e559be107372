//! A writer's transactions: each is fenced by the lease, and retried so that it takes effect once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tracedock_model::{Lease, Session, SessionId, Sink};
use uuid::Uuid;

use super::Writer;
use super::backlog::Backlog;
use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::session::lifecycle;
use crate::store::{Change, Writes};

/// How long a commit is retried while the database is away, if its source can send the data again.
const RETRY_FOR: Duration = Duration::from_secs(30);

impl Writer {
    /// Starts a transaction, after the one before it. A backlog is staged first, and published by that transaction.
    pub(super) fn send(
        &mut self,
        mut writes: Writes,
        edit: impl Fn(&mut Session) + Send + Sync + 'static,
    ) -> Result<()> {
        self.wait_for_commit()?;
        let mut sender = Sender {
            ingest: self.ingest().clone(),
            session: self.session.id,
            next_block: self.next_block,
            fence: Fence {
                lease: self.claim.lease,
                revision: self.session.storage.revision,
                is_live: self.live.is_some(),
            },
        };
        let chunk_bytes = self.batch_bytes();
        let backlog = self.live.as_mut().and_then(|live| {
            live.note_new_commit();
            Some((live.backlog.take()?, live.progress.clone()))
        });
        self.under_way = Some(self.runtime.spawn(async move {
            if let Some((backlog, progress)) = backlog {
                writes.publish = backlog.seqs();
                sender.stage(backlog, chunk_bytes, &progress).await?;
            }
            sender.commit(writes, edit).await
        }));
        Ok(())
    }

    /// Until this has returned, the blocks of the last commit may be neither pending nor stored.
    pub(super) fn wait_for_commit(&mut self) -> Result<()> {
        if let Some(commit) = self.under_way.take() {
            self.session = self.runtime.block_on(commit)??;
        }
        Ok(())
    }
}

struct Sender {
    ingest: Arc<Ingest>,
    session: SessionId,
    next_block: i64,
    fence: Fence,
}

impl Sender {
    async fn stage(
        &mut self,
        mut backlog: Backlog,
        chunk_bytes: usize,
        progress: &watch::Sender<Instant>,
    ) -> Result<()> {
        while backlog.seqs().is_some() {
            let blocks;
            (blocks, backlog) = tokio::task::spawn_blocking(move || (backlog.take(chunk_bytes), backlog)).await?;
            self.commit(Writes { blocks: blocks?, staged: true, ..Writes::default() }, |_| {}).await?;
            progress.send_replace(Instant::now());
        }
        Ok(())
    }

    async fn commit(&mut self, writes: Writes, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<Session> {
        let Self { fence, next_block, .. } = *self;
        let commit = Uuid::new_v4();
        let mut change = Change::new(self.session, move |session| {
            if session.storage.last_commit == commit {
                return Ok(false);
            }
            fence.pass(session)?;
            session.storage.revision += 1;
            session.storage.last_commit = commit;
            session.storage.next_block = next_block;
            edit(session);
            Ok(true)
        });
        change.writes = writes;
        let change = Arc::new(change);
        let limit = if fence.is_live { Duration::MAX } else { RETRY_FOR };
        let session = self.ingest.retry(limit, || self.ingest.committer.commit(change.clone())).await?.session;
        self.fence.revision = session.storage.revision;
        Ok(session)
    }
}

/// What a writer must find in the session's record, or else its summary does not describe the stored blocks.
#[derive(Clone, Copy)]
struct Fence {
    lease: Lease,
    revision: u64,
    is_live: bool,
}

impl Fence {
    fn pass(self, session: &mut Session) -> Result<()> {
        if session.storage.revision < self.revision {
            let detail = "the database has lost commits that it acknowledged, as a standby that was behind does";
            return Err(Code::Conflict.with(detail));
        }
        if self.is_live {
            lifecycle::resume(session, self.lease, self.revision);
        }
        if session.storage.lease != Some(self.lease) {
            return Err(Code::Overloaded.with("another server took this one for dead and took the session over"));
        }
        Ok(())
    }
}
