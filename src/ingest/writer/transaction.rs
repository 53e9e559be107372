//! A writer's access to the database. Its transactions run one at a time in the background, each is checked against
//! the lease, and each is retried so that it takes effect exactly once.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tracedock_blocks::{Block, BlockInfo, Stored};
use tracedock_model::{Lease, Projects, Session, SessionId};
use uuid::Uuid;

use super::backlog::Backlog;
use super::builder::BlockBuilder;
use super::live::{Live, MAX_PROGRAM_WAIT, NO_PROGRESS_TIMEOUT};
use crate::error::{Code, Error, Result};
use crate::ingest::Ingest;
use crate::ingest::background::lease::Claim;
use crate::session::lifecycle;
use crate::store::{Change, Writes};

/// How long a commit is retried while the database is unavailable, if its source can send the data again.
const RETRY_FOR: Duration = Duration::from_secs(30);

/// A change to the session's record. It runs again if its transaction is retried.
pub trait Edit: Fn(&mut Session) + Send + Sync + 'static {}
impl<F: Fn(&mut Session) + Send + Sync + 'static> Edit for F {}

/// A session whose lease is held.
pub struct LeasedSession {
    claim: Claim,
    runtime: Handle,
    /// The record as the last finished commit left it.
    pub session: Session,
    /// A commit that has begun and has not been waited for.
    pub under_way: Option<JoinHandle<Result<Session>>>,
    /// Set if the source is a running program.
    pub live: Option<Live>,
}

/// The outcome of [`LeasedSession::wait_or_spill`].
pub enum Waited {
    ReadyToCommit,
    Spilled,
    /// The database is stuck and the backlog has no room.
    NoRoom(Error),
}

impl LeasedSession {
    pub fn new(claim: Claim, session: Session) -> Self {
        Self { claim, runtime: Handle::current(), session, under_way: None, live: None }
    }

    pub fn ingest(&self) -> &Arc<Ingest> {
        &self.claim.ingest
    }

    /// Starts a transaction, after the one before it. A backlog is staged first, and published by that transaction.
    pub fn begin(&mut self, mut writes: Writes, next_block: i64, edit: impl Edit) -> Result<()> {
        self.wait()?;
        let ingest = self.ingest().clone();
        let revision = self.session.storage.revision;
        let fence = Fence { lease: self.claim.lease, revision, is_live: self.live.is_some() };
        let mut transaction = Transaction { ingest, session: self.session.id, next_block, fence };
        let backlog = self.live.as_mut().and_then(|live| Some((live.begin_commit()?, live.progress.clone())));
        self.under_way = Some(self.runtime.spawn(async move {
            if let Some((backlog, progress)) = backlog {
                writes.publish = backlog.seqs();
                transaction.stage(backlog, &progress).await?;
            }
            transaction.commit(writes, edit).await
        }));
        Ok(())
    }

    /// Until this has returned, the blocks of the last commit may be neither in memory nor stored.
    pub fn wait(&mut self) -> Result<()> {
        if let Some(commit) = self.under_way.take() {
            self.session = self.runtime.block_on(commit)??;
        }
        Ok(())
    }

    /// Says whether the commit under way finished in time.
    fn wait_until(&mut self, deadline: Instant) -> Result<bool> {
        let Some(commit) = &mut self.under_way else { return Ok(true) };
        let Ok(result) = self.runtime.block_on(async { timeout_at(deadline, commit).await }) else { return Ok(false) };
        self.under_way = None;
        self.session = result??;
        Ok(true)
    }

    /// Waits briefly for a live writer's commit, and moves `blocks` to the backlog if that is not enough.
    pub fn wait_or_spill(&mut self, blocks: &mut Vec<Block>) -> Result<Waited> {
        if self.wait_until(self.live.as_ref().expect("only a live writer spills").commit_began + MAX_PROGRAM_WAIT)? {
            return Ok(Waited::ReadyToCommit);
        }
        let live = self.live.as_mut().expect("only a live writer spills");
        let spilled = self.claim.ingest.space.check_for_files().and_then(|()| live.spill(blocks));
        let Err(error) = spilled else { return Ok(Waited::Spilled) };
        let progress = live.progress.subscribe();
        loop {
            let last_progress = *progress.borrow();
            if self.wait_until(last_progress + NO_PROGRESS_TIMEOUT)? {
                return Ok(Waited::ReadyToCommit);
            }
            if *progress.borrow() == last_progress {
                return Ok(Waited::NoRoom(error.code.with(format!("the database does not answer, and {error}"))));
            }
        }
    }

    /// Moves the unsent blocks to the database once they outgrow the writer's share of memory. They stay out of the
    /// session until the next commit.
    pub fn stage_if_full(&mut self, blocks: &mut BlockBuilder) -> Result<()> {
        if blocks.unsent_bytes() < self.ingest().writer_share() {
            return Ok(());
        }
        self.ingest().space.check_database()?;
        let changes = &mut blocks.changes;
        let start = changes.staged.as_ref().map_or(changes.unsent[0].info.seq, |staged| staged.start);
        changes.staged = Some(start..blocks.next_seq);
        self.begin(Writes::staging(std::mem::take(&mut changes.unsent)), blocks.next_seq, |_| {})?;
        self.wait()
    }

    /// Finds the block among the builder's unsent ones, or else in the store.
    pub fn read_block(&self, blocks: &BlockBuilder, info: &BlockInfo) -> Result<Block> {
        if let Some(unsent) = blocks.changes.unsent.iter().find(|block| block.info.seq == info.seq) {
            return Ok(unsent.clone());
        }
        let read = self.ingest().store.read_block(self.session.key, info);
        match &self.live {
            Some(live) => self.runtime.block_on(live.limit_read(read)),
            None => self.runtime.block_on(read),
        }
    }

    /// Calls `visit` with the events of each block of one kind, oldest first.
    pub fn read_all<E: Stored>(&self, blocks: &BlockBuilder, mut visit: impl FnMut(&[E])) -> Result<()> {
        let mut events = Vec::new();
        for info in blocks.of_kind::<E>() {
            self.read_block(blocks, info)?.decode(&mut events)?;
            visit(&events);
        }
        Ok(())
    }
}

struct Transaction {
    ingest: Arc<Ingest>,
    session: SessionId,
    next_block: i64,
    fence: Fence,
}

impl Transaction {
    async fn stage(&mut self, mut backlog: Backlog, progress: &watch::Sender<Instant>) -> Result<()> {
        let chunk_bytes = self.ingest.writer_share();
        while backlog.seqs().is_some() {
            let blocks;
            (blocks, backlog) = tokio::task::spawn_blocking(move || (backlog.take(chunk_bytes), backlog)).await?;
            self.commit(Writes::staging(blocks?), |_| {}).await?;
            progress.send_replace(Instant::now());
        }
        Ok(())
    }

    async fn commit(&mut self, writes: Writes, edit: impl Edit) -> Result<Session> {
        let Self { fence, next_block, .. } = *self;
        let commit = Uuid::new_v4();
        let mut change = Change::new(&Projects::all(), self.session, move |session| {
            // An earlier attempt went through, and only its answer was lost.
            if session.storage.last_commit == commit {
                return Ok(false);
            }
            fence.check(session)?;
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

/// What a writer must find in the session's record in order to commit. Otherwise its summary would not describe the
/// stored blocks.
#[derive(Clone, Copy)]
struct Fence {
    lease: Lease,
    revision: u64,
    is_live: bool,
}

impl Fence {
    fn check(self, session: &mut Session) -> Result<()> {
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
