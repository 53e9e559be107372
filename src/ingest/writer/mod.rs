//! Turns a session's events into blocks.

mod backlog;
mod commit;
mod live;
mod nesting;
mod opening;
mod overview;
mod partition;
mod rollup;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;

pub use backlog::BacklogSpace;
pub use opening::Opening;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use tracedock_analysis::Contents;
use tracedock_blocks::{Block, BlockInfo, Stored};
use tracedock_model::{
    Batch, Counts, Diagnostic, Event, Kind, Metadata, PlainSpan, Session, Sink, SourceIds, Stopped, Tail, Totals,
    TrackId, for_each_kind,
};

use super::Ingest;
use super::background::lease::Claim;
use crate::error::{Error, Result};
use crate::store::Writes;

/// The holder of a session's lease. Every method blocks, so it lives on a blocking thread.
pub struct Writer {
    claim: Claim,
    runtime: Handle,
    /// As of the last commit.
    session: Session,
    pub(super) contents: Contents,
    ids: SourceIds,
    catalog_rows: usize,
    /// The session's blocks of events, as they will be after the next commit.
    pub(super) blocks: Vec<BlockInfo>,
    next_block: i64,
    /// Events that are in the summary and not yet in a block, and what each kind of them weighs.
    pub(super) buffer: Batch,
    buffer_weights: HashMap<Kind, usize>,
    pub(super) pending: Pending,
    /// A commit that has begun and has not been waited for.
    pub(super) under_way: Option<JoinHandle<Result<Session>>>,
    /// While this is set nothing is published but by [`Self::commit_with`], so that an upload is stored whole or not at all.
    pub(super) upload_key: Option<String>,
    pub(super) upload_fingerprint: Option<String>,
    /// Why it stopped taking batches as a [`Sink`].
    failure: Option<Error>,
    /// It has asked its source to stop because a disk is nearly full. What it has can still be committed.
    shortage: Option<Error>,
    /// Its source is a file that is being added to a stream.
    pub(super) is_adding_file: bool,
    /// Its source is a running program.
    live: Option<live::Live>,
    /// Its part of the memory for opening large sessions.
    pub(super) room: Option<OwnedSemaphorePermit>,
}

/// What the next commit will do.
#[derive(Default)]
pub(super) struct Pending {
    pub writes: Writes,
    pub totals: Totals,
    metadata: Metadata,
    compacted: Tail,
    /// Events that the record counts and that are gone.
    pub lost: Counts,
    block_bytes: i64,
    has_news: bool,
}

impl Writer {
    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn ingest(&self) -> &Arc<Ingest> {
        &self.claim.ingest
    }

    /// Takes a source's batch, and leaves it empty.
    pub fn add(&mut self, batch: &mut Batch) -> Result<()> {
        batch.repair();
        self.ingest().metrics.events.inc_by(batch.len() as u64);
        self.pending.has_news |= !batch.is_empty();
        self.pending.totals.merge(&Totals::of(batch));
        self.pending.metadata.append(&mut batch.metadata);
        self.contents.absorb(batch, &mut self.ids);
        self.buffer_events(batch)?;
        batch.clear();
        if !self.is_heavy() {
            Ok(())
        } else if self.upload_key.is_some() {
            self.stage()
        } else {
            self.unload()
        }
    }

    /// Nothing is committed here, so the spans become durable together with the batch that names them.
    fn add_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<()> {
        self.ingest().metrics.events.inc_by(spans.len() as u64);
        let track = self.contents.catalog.adopt_plain(track, spans, &mut self.ids);
        self.contents.summary.add_plain(track, spans);
        for chunk in partition::evenly(spans) {
            let block = Block::encode_plain(self.next_block, track, chunk)?;
            let totals = &mut self.pending.totals;
            totals.has_content = true;
            totals.counts.spans += chunk.len() as u64;
            totals.range.cover(block.info.first_position, block.info.end_ns);
            self.blocks.push(block.info.clone());
            self.add_block(block);
        }
        Ok(())
    }

    pub fn report(&mut self, diagnostic: Diagnostic) {
        self.pending.totals.diagnostics.push(diagnostic);
        self.pending.has_news = true;
    }

    fn buffer_events(&mut self, batch: &mut Batch) -> Result<()> {
        let share = self.batch_bytes();
        for_each_kind!(E => self.buffer_kind::<E>(E::of_mut(batch), share)?);
        self.start_overview();
        Ok(())
    }

    /// A source that fills a block by itself has it encoded where it lies.
    fn buffer_kind<E: Stored>(&mut self, events: &mut Vec<E>, share: usize) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        if E::of(&self.buffer).is_empty() && size_of_val(&events[..]) >= share / 2 {
            return self.add_blocks(events);
        }
        let weight = self.buffer_weights.entry(E::KIND).or_default();
        *weight += E::weight(events);
        E::of_mut(&mut self.buffer).append(events);
        if *weight >= share * 3 / 4 { self.flush_kind::<E>() } else { Ok(()) }
    }

    fn flush_kind<E: Stored>(&mut self) -> Result<()> {
        let mut events = self.take_buffered::<E>();
        self.add_blocks(&mut events)
    }

    pub(super) fn take_buffered<E: Stored>(&mut self) -> Vec<E> {
        self.buffer_weights.remove(&E::KIND);
        std::mem::take(E::of_mut(&mut self.buffer))
    }

    /// Encodes the events and leaves the vector empty.
    pub(super) fn add_blocks<E: Stored>(&mut self, events: &mut Vec<E>) -> Result<()> {
        for chunk in partition::into_blocks(events) {
            let block = Block::encode(self.next_block, chunk)?;
            self.blocks.push(block.info.clone());
            self.add_block(block);
        }
        events.clear();
        Ok(())
    }

    pub(super) fn next_block(&self) -> i64 {
        self.next_block
    }

    /// The block must be numbered [`Self::next_block`].
    pub(super) fn add_block(&mut self, block: Block) {
        self.next_block += 1;
        self.pending.block_bytes += block.info.bytes;
        self.pending.writes.blocks.push(block);
        self.pending.has_news = true;
    }

    /// Takes blocks out of the session at the next commit.
    pub(super) fn retire(&mut self, old: &[BlockInfo]) {
        self.blocks.retain(|info| old.binary_search_by_key(&info.seq, |old| old.seq).is_err());
        self.pending.block_bytes -= old.iter().map(|info| info.bytes).sum::<i64>();
        self.pending.writes.retire.extend(old.iter().map(|info| info.seq));
    }

    pub(super) fn read_block<E: Stored>(&self, info: &BlockInfo, events: &mut Vec<E>) -> Result<()> {
        Ok(self.read_block_in_time(info)?.decode(events)?)
    }

    /// Whether the encoded blocks have used up this writer's share of memory.
    pub(super) fn is_heavy(&self) -> bool {
        self.pending.writes.bytes() >= self.batch_bytes()
    }

    /// After one failure the writer's state is ahead of the database's, so it does nothing more.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<(), Stopped> {
        if self.failure.is_none() {
            self.failure = step(self).err();
        }
        self.failure.as_ref().map_or(Ok(()), |failure| Err(Stopped::Sink(failure.detail.clone())))
    }

    /// Why it stopped taking batches, if the database is the reason.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().or(self.shortage.as_ref())
    }

    /// Stops the source for good once `room` is an error.
    pub(super) fn require(&mut self, room: Result<()>) -> Result<(), Stopped> {
        self.shortage = self.shortage.take().or(room.err());
        self.shortage.as_ref().map_or(Ok(()), |shortage| Err(Stopped::Sink(shortage.detail.clone())))
    }
}

impl Sink for Writer {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.attempt(|writer| writer.add(batch))?;
        self.require(self.ingest().space.check_database())?;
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
        if self.live.is_some() {
            return self.is_committing().map(drop);
        }
        self.begin_commit()?;
        self.attempt(Self::wait_for_commit)
    }

    fn begin_commit(&mut self) -> Result<(), Stopped> {
        let is_due = self.pending.has_news && self.upload_key.is_none();
        self.attempt(|writer| if is_due { writer.begin_commit_with(|_| {}) } else { Ok(()) })
    }

    fn is_committing(&mut self) -> Result<bool, Stopped> {
        if self.under_way.as_ref().is_some_and(|commit| !commit.is_finished()) {
            return Ok(true);
        }
        self.attempt(Self::wait_for_commit).map(|()| false)
    }

    fn batch_bytes(&self) -> usize {
        self.ingest().budget.share(self.ingest().leases.len())
    }
}
