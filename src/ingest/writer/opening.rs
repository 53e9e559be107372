//! Taking a session's lease, and picking up where its last writer left off.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tracedock_model::{DiagnosticCode, Projects, Session, SessionId, SourceIds};

use super::builder::BlockBuilder;
use super::transaction::LeasedSession;
use super::{Pending, UploadState, Writer};
use crate::error::Result;
use crate::ingest::background::lease::Claim;
use crate::ingest::{Ingest, NewSession};
use crate::store::{Purpose, Snapshot, TailBatch};

impl Ingest {
    /// Creates a session for a source that the server reads itself. If the writer is dropped, or the server dies, the
    /// session ends as partial.
    ///
    /// If a session has the id already, this waits for its writer and then takes over.
    pub async fn create_writer(self: &Arc<Self>, mut new: NewSession, wait: Duration) -> Result<Opening> {
        let deadline = Instant::now() + wait;
        let claim = self.claim(*new.id.get_or_insert_with(SessionId::random), true, deadline).await?;
        let projects = Projects::from(new.sender.project.clone());
        match self.create(new, Some(claim.lease)).await? {
            (session, true) => Ok(Opening { claim, snapshot: Snapshot::of_new(session), room: None }),
            (_, false) => self.open_claimed(&projects, claim, deadline).await,
        }
    }

    /// Like [`Self::create_writer`] with a fresh id, but without the database. The caller stores the opening's session
    /// through [`Writer::go_live`].
    pub async fn open_unstored(self: &Arc<Self>, new: NewSession) -> Result<Opening> {
        let mut session = new.into_session()?;
        let claim = self.claim(session.id, true, Instant::now()).await?;
        session.storage.lease = Some(claim.lease);
        Ok(Opening { claim, snapshot: Snapshot::of_new(session), room: None })
    }

    /// Takes the lease of an existing session, waiting for it up to `wait`.
    pub async fn open_writer(self: &Arc<Self>, projects: &Projects, id: SessionId, wait: Duration) -> Result<Opening> {
        let deadline = Instant::now() + wait;
        self.open_claimed(projects, self.claim(id, false, deadline).await?, deadline).await
    }

    async fn open_claimed(&self, projects: &Projects, claim: Claim, deadline: Instant) -> Result<Opening> {
        self.take_lease(projects, &claim, deadline).await?;
        let snapshot = self.store.snapshot(projects, claim.session).await?;
        Ok(Opening { room: self.budget.room_to_open(snapshot.weight()).await?, snapshot, claim })
    }
}

/// A held lease, and the snapshot that its writer will start from.
pub struct Opening {
    claim: Claim,
    snapshot: Snapshot,
    room: Option<OwnedSemaphorePermit>,
}

impl Opening {
    pub fn session(&self) -> &Session {
        &self.snapshot.session
    }

    /// Must run on a blocking thread of the runtime. The writer starts by turning the session's tail into blocks.
    pub fn into_writer(self) -> Result<Writer> {
        let Self { claim, snapshot, room } = self;
        let mut writer = Writer {
            contents: snapshot.decode_contents(Purpose::Rewrite)?,
            ids: SourceIds::default(),
            catalog_rows: snapshot.catalog.len(),
            blocks: BlockBuilder::new(snapshot.blocks, snapshot.session.storage.next_block),
            lease: LeasedSession::new(claim, snapshot.session),
            pending: Pending::default(),
            upload: UploadState::default(),
            failure: None,
            shortage: None,
            reservation: None,
            reserved_memory: room,
        };
        let mut is_intact = true;
        for stored in snapshot.tail {
            is_intact &= writer.compact(&stored)?;
        }
        if !is_intact {
            writer.count_lost_events()?;
        }
        Ok(writer)
    }
}

impl Writer {
    /// The session's record has counted the batch since it was acknowledged, so only its events move.
    ///
    /// Says whether the batch could be decoded.
    fn compact(&mut self, stored: &TailBatch) -> Result<bool> {
        let decoded = stored.decode();
        let is_intact = decoded.is_ok();
        match decoded {
            Ok(mut batch) => {
                self.ingest().metrics.compacted_events.inc_by(batch.len() as u64);
                self.contents.absorb_numbered(&mut batch, stored.number);
                self.buffer_events(&mut batch)?;
            }
            Err(error) => self.report(DiagnosticCode::DamagedBatch.loss(error.detail)),
        }
        let Pending { compacted, compacted_through, has_changes, .. } = &mut self.pending;
        compacted.batches += 1;
        compacted.bytes += stored.body.len() as u64;
        compacted.weight += stored.weight;
        *compacted_through = Some(stored.arrival);
        *has_changes = true;
        Ok(is_intact)
    }

    /// The contents of a damaged batch are unknown, so the loss is what the record counts minus the events that remain.
    fn count_lost_events(&mut self) -> Result<()> {
        let mut left = self.blocks.buffer.counts();
        for info in &self.blocks.index {
            left += self.lease.read_block(&self.blocks, info)?.decode_any()?.counts();
        }
        self.pending.lost = self.session().totals.counts.zip(left, u64::saturating_sub);
        Ok(())
    }
}
