//! Turns a session's events into blocks, and commits them together with the summary that covers them.
//!
//! A [`Writer`] joins a [`BlockBuilder`], which encodes, to a [`LeasedSession`], which talks to the database. This file
//! takes events in, `opening` makes a writer, and `commit` says what each commit holds.

mod backlog;
mod builder;
mod commit;
mod live;
mod merge;
mod nesting;
mod opening;
mod overview;
mod partition;
mod transaction;

use std::sync::Arc;

pub use backlog::BacklogSpace;
use builder::BlockBuilder;
use futures_util::future::BoxFuture;
pub use opening::Opening;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_analysis::{Contents, OriginalFile};
use tracedock_blocks::Block;
use tracedock_model::{
    Batch, Counts, Diagnostic, Event, Metadata, PlainSpan, Session, Sink, SourceIds, Stopped, Tail, Totals, TrackId,
    for_each_kind,
};
use transaction::{LeasedSession, Waited};

use super::Ingest;
use super::quotas::Reservation;
use crate::error::{Error, Result};
use crate::store::StoredRollup;

/// The holder of a session's lease. Every method blocks, so it lives on a blocking thread.
pub struct Writer {
    lease: LeasedSession,
    blocks: BlockBuilder,
    pub contents: Contents,
    ids: SourceIds,
    catalog_rows: usize,
    pending: Pending,
    pub upload: UploadState,
    /// The error after which the writer's state is ahead of the database's, so that it can commit nothing more.
    failure: Option<Error>,
    /// The lack of room for which the source was told to stop. What the writer has can still be committed.
    shortage: Option<Error>,
    reservation: Option<Reservation>,
    /// The writer's part of the memory for opening large sessions.
    pub reserved_memory: Option<OwnedSemaphorePermit>,
}

/// What the next commit will change, other than blocks.
#[derive(Default)]
struct Pending {
    /// Whether there is anything to commit.
    has_changes: bool,
    totals: Totals,
    metadata: Metadata,
    /// The part of the tail that has become blocks, and the arrival number of its last batch.
    compacted: Tail,
    compacted_through: Option<i64>,
    /// Events that the record counts and that no longer exist.
    lost: Counts,
    rollup: Option<StoredRollup>,
}

/// What a writer needs to know if its source is an upload.
#[derive(Default)]
pub struct UploadState {
    /// The idempotency key, until it is committed. While it is set the writer never commits of its own accord, so that
    /// the upload is stored whole or not at all.
    pub key: Option<String>,
    pub fingerprint: Option<String>,
    /// The upload adds to an existing stream, which must learn of the loss if the writer stops halfway.
    pub adds_to_stream: bool,
}

impl Writer {
    pub fn session(&self) -> &Session {
        &self.lease.session
    }

    pub fn ingest(&self) -> &Arc<Ingest> {
        self.lease.ingest()
    }

    /// Makes this a live writer. Its [`Sink::commit`] then leaves the work to [`Self::end`], so that the program can be
    /// released before its capture is stored.
    ///
    /// `first_change` to the session's record runs in the background, ahead of the writer's first commit.
    pub fn go_live(&mut self, space: BacklogSpace, first_change: Option<BoxFuture<'static, Result<Session>>>) {
        assert!(self.lease.under_way.is_none(), "the writer has begun a commit already");
        self.lease.live = Some(live::Live::new(space));
        self.lease.under_way = first_change.map(tokio::spawn);
    }

    /// Takes a source's batch, and leaves it empty.
    fn add(&mut self, batch: &mut Batch) -> Result<()> {
        batch.repair();
        self.ingest().metrics.events.inc_by(batch.len() as u64);
        self.pending.has_changes |= !batch.is_empty();
        self.pending.totals.merge(&Totals::of(batch));
        self.pending.metadata.append(&mut batch.metadata);
        self.contents.absorb(batch, &mut self.ids);
        self.buffer_events(batch)?;
        batch.clear();
        self.free_memory()
    }

    fn buffer_events(&mut self, batch: &mut Batch) -> Result<()> {
        let share = self.batch_bytes();
        for_each_kind!(E => self.blocks.add(E::of_mut(batch), share)?);
        overview::start_if_due(&mut self.contents.summary, &self.blocks, &mut self.lease);
        Ok(())
    }

    /// Gets the encoded blocks out of memory once they outgrow the writer's share.
    fn free_memory(&mut self) -> Result<()> {
        if self.upload.key.is_some() {
            return self.lease.stage_if_full(&mut self.blocks);
        }
        if self.blocks.unsent_bytes() < self.batch_bytes() {
            return Ok(());
        }
        if self.lease.live.is_none() {
            return self.commit_with(|_| {});
        }
        match self.lease.wait_or_spill(&mut self.blocks.changes.unsent)? {
            Waited::ReadyToCommit => self.begin_commit_with(|_| {})?,
            Waited::Spilled => {}
            Waited::NoRoom(error) => self.shortage = Some(error),
        }
        Ok(())
    }

    /// Nothing is committed here, so the spans become durable together with the batch that names them.
    fn add_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<()> {
        self.ingest().metrics.events.inc_by(spans.len() as u64);
        let track = self.contents.catalog.adopt_plain(track, spans, &mut self.ids);
        self.contents.summary.add_plain(track, spans);
        for chunk in partition::evenly(spans) {
            let block = Block::encode_plain(self.blocks.next_seq, track, chunk)?;
            let totals = &mut self.pending.totals;
            totals.has_content = true;
            totals.counts.spans += chunk.len() as u64;
            totals.range.cover(block.info.first_position, block.info.end_ns);
            self.blocks.push(block);
        }
        Ok(())
    }

    /// Adds an uploaded file's own bytes to the next commit. Each chunk is a zstd frame and the length of its content.
    pub fn add_original(
        &mut self,
        name: Option<String>,
        chunks: impl Iterator<Item = Result<(Vec<u8>, usize)>>,
    ) -> Result<()> {
        let first = self.blocks.next_seq;
        let mut bytes = 0;
        for chunk in chunks {
            let (packed, plain_bytes) = chunk?;
            bytes += plain_bytes as u64;
            self.blocks.push_unindexed(Block::original(self.blocks.next_seq, packed, plain_bytes));
            if self.blocks.unsent_bytes() >= self.batch_bytes() {
                self.check_quota()?;
            }
            self.lease.stage_if_full(&mut self.blocks)?;
        }
        self.contents.originals.push(OriginalFile { name, bytes, blocks: first..self.blocks.next_seq });
        Ok(())
    }

    pub fn report(&mut self, diagnostic: Diagnostic) {
        self.pending.totals.diagnostics.push(diagnostic);
        self.pending.has_changes = true;
    }

    fn has_changes(&self) -> bool {
        self.pending.has_changes || self.blocks.changes.has_new_blocks
    }

    /// Runs `step` unless an earlier one has failed, and remembers its failure.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<(), Stopped> {
        if self.failure.is_none() {
            self.failure = step(self).err();
        }
        self.failure.as_ref().map_or(Ok(()), |failure| Err(Stopped::Sink(failure.detail.clone())))
    }

    /// Why the writer stopped taking batches, if the database, a disk or a quota is the reason.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().or(self.shortage.as_ref())
    }

    pub fn is_at_quota(&self) -> bool {
        self.failure().is_some_and(|failure| failure.code.is_quota())
    }

    /// A capture commits about every second. An upload may hold back its blocks until its end, so those count too.
    fn check_quota(&mut self) -> Result<()> {
        let quotas = &self.lease.ingest().quotas;
        if self.lease.live.is_some() {
            return quotas.check_session(&self.lease.session);
        }
        quotas.reserve(&self.lease.session, &mut self.reservation, self.blocks.changes.added_bytes.max(0) as u64)
    }

    /// Claims room in the quota for all that an upload's last commit will hold.
    pub fn reserve_the_rest(&mut self) -> Result<()> {
        if self.ingest().quotas.byte_quota(&self.session().project).is_some() {
            self.encode_buffered()?;
        }
        self.check_quota()
    }

    /// Stops the source for good once a check for room has failed.
    pub fn require_space(&mut self, check: Result<()>) -> Result<(), Stopped> {
        self.shortage = self.shortage.take().or(check.err());
        self.shortage.as_ref().map_or(Ok(()), |shortage| Err(Stopped::Sink(shortage.detail.clone())))
    }
}

impl Sink for Writer {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.attempt(|writer| writer.add(batch))?;
        let room = self.ingest().space.check_database().and_then(|()| self.check_quota());
        self.require_space(room)?;
        self.ingest().limits.check_session_names(self.contents.catalog.name_bytes() as u64)?;
        Ok(self.ingest().limits.check_definitions(self.contents.catalog.largest_table_len())?)
    }

    fn take_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        if spans.len() < partition::MIN_ROWS {
            return Ok(false);
        }
        self.attempt(|writer| writer.add_plain(track, spans)).map(|()| true)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        if self.lease.live.is_some() {
            return self.is_committing().map(drop);
        }
        self.begin_commit()?;
        self.attempt(|writer| writer.lease.wait())
    }

    fn begin_commit(&mut self) -> Result<(), Stopped> {
        let is_due = self.has_changes() && self.upload.key.is_none();
        if is_due {
            self.reservation = None;
        }
        self.attempt(|writer| if is_due { writer.begin_commit_with(|_| {}) } else { Ok(()) })
    }

    fn is_committing(&mut self) -> Result<bool, Stopped> {
        if self.lease.under_way.as_ref().is_some_and(|commit| !commit.is_finished()) {
            return Ok(true);
        }
        self.attempt(|writer| writer.lease.wait()).map(|()| false)
    }

    fn batch_bytes(&self) -> usize {
        self.ingest().writer_share()
    }
}
