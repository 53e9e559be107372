//! Turns a session's events into blocks, and commits them together with the summary that covers them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use uuid::Uuid;

use super::cuts;
use super::lease::Claim;
use super::{Ingest, NewSession};
use crate::error::{Code, Error, Result};
use crate::model::{
    Batch, Contents, Counts, Diagnostic, Ending, Event, Kind, Metadata, PlainSpan, STORAGE_FAILED, Session, SessionId,
    Sink, SourceIds, Stopped, Tail, Totals, TrackId, for_each_kind,
};
use crate::store::block::{Block, BlockInfo, Stored};
use crate::store::{Change, SealedDigest, Snapshot, TailBatch, Writes, seal};

/// How long a commit is retried while the database is away. A profiled program may be waiting, so it is not long.
const RETRY_FOR: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// The catalog's log is rewritten as one row when it has this many.
const MAX_CATALOG_ROWS: usize = 64;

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
    /// While this is set nothing is published but by [`Self::commit_with`], so that an upload is stored whole or not at all.
    pub(super) upload_key: Option<String>,
    pub(super) upload_fingerprint: Option<String>,
    /// Why it stopped taking batches as a [`Sink`].
    failure: Option<Error>,
    /// It has asked its source to stop because a disk is nearly full. What it has can still be committed.
    shortage: Option<Error>,
    /// Its source is a file that is being added to a stream.
    pub(super) is_adding_file: bool,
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

impl Ingest {
    /// Creates a session for a source that the server reads itself. If the writer is dropped, or the server dies, the
    /// session ends as partial.
    ///
    /// If a session has the id already, this waits for its writer and then takes over.
    pub async fn create_writer(self: &Arc<Self>, mut new: NewSession, wait: Duration) -> Result<Opening> {
        let deadline = tokio::time::Instant::now() + wait;
        let claim = self.claim(*new.id.get_or_insert_with(SessionId::random), true, deadline).await?;
        match self.create(new, Some(claim.lease)).await? {
            (session, true) => Ok(Opening { claim, snapshot: Snapshot::of_new(session) }),
            (_, false) => self.open_claimed(claim, deadline).await,
        }
    }

    /// Takes the lease of an existing session, waiting for it up to `wait`.
    pub async fn open_writer(self: &Arc<Self>, id: SessionId, wait: Duration) -> Result<Opening> {
        let deadline = tokio::time::Instant::now() + wait;
        self.open_claimed(self.claim(id, false, deadline).await?, deadline).await
    }

    async fn open_claimed(&self, claim: Claim, deadline: tokio::time::Instant) -> Result<Opening> {
        self.take_lease(&claim, deadline).await?;
        Ok(Opening { snapshot: self.store.snapshot(claim.session).await?, claim })
    }
}

/// A lease, and what its writer will start from.
pub struct Opening {
    claim: Claim,
    snapshot: Snapshot,
}

impl Opening {
    pub fn session(&self) -> &Session {
        &self.snapshot.session
    }

    /// Call it on a blocking thread of the runtime. The writer starts by turning the session's tail into blocks.
    pub fn into_writer(self) -> Result<Writer> {
        let Self { claim, snapshot } = self;
        let mut writer = Writer {
            claim,
            runtime: Handle::current(),
            contents: snapshot.contents()?,
            ids: SourceIds::default(),
            catalog_rows: snapshot.catalog_rows(),
            blocks: snapshot.blocks,
            next_block: snapshot.session.storage.next_block,
            session: snapshot.session,
            buffer: Batch::default(),
            buffer_weights: HashMap::new(),
            pending: Pending::default(),
            upload_key: None,
            upload_fingerprint: None,
            failure: None,
            shortage: None,
            is_adding_file: false,
        };
        let mut is_intact = true;
        for stored in snapshot.tail {
            is_intact &= writer.compact(&stored)?;
        }
        if !is_intact {
            writer.recount()?;
        }
        Ok(writer)
    }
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
            self.commit_with(|_| {})
        }
    }

    /// Nothing is committed here, so the spans become durable together with the batch that names them.
    fn add_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<()> {
        self.ingest().metrics.events.inc_by(spans.len() as u64);
        let track = self.contents.catalog.adopt_plain(track, spans, &mut self.ids);
        self.contents.summary.add_plain(track, spans);
        for chunk in cuts::evenly(spans) {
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

    /// The session's record has counted the batch since it was acknowledged, so only its events move.
    ///
    /// Says whether it could be read.
    fn compact(&mut self, stored: &TailBatch) -> Result<bool> {
        let decoded = stored.decode();
        let is_intact = decoded.is_ok();
        match decoded {
            Ok(mut batch) => {
                self.ingest().metrics.compacted_events.inc_by(batch.len() as u64);
                self.contents.absorb_numbered(&mut batch, stored.number);
                self.buffer_events(&mut batch)?;
            }
            Err(error) => self.report(Diagnostic::loss("damaged_batch", error.detail)),
        }
        let Pending { compacted, writes, has_news, .. } = &mut self.pending;
        compacted.batches += 1;
        compacted.bytes += stored.stored_bytes();
        compacted.weight += stored.weight;
        writes.compacted_through = Some(stored.arrival);
        *has_news = true;
        Ok(is_intact)
    }

    /// Nobody knows what a damaged batch held, so it is found as what the record counts beyond all that is left.
    fn recount(&mut self) -> Result<()> {
        let mut left = self.buffer.counts();
        for info in &self.blocks {
            let block = match self.pending.writes.blocks.iter().find(|block| block.info.seq == info.seq) {
                Some(block) => block.clone(),
                None => self.runtime.block_on(self.ingest().store.read_block(self.session.key, info))?,
            };
            left += block.decode_any()?.counts();
        }
        self.pending.lost = self.session.totals.counts.zip(left, u64::saturating_sub);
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
        for chunk in cuts::into_blocks(events) {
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
        self.runtime.block_on(self.ingest().store.read_block(self.session.key, info))?.decode(events)
    }

    /// Whether the encoded blocks have used up this writer's share of memory.
    pub(super) fn is_heavy(&self) -> bool {
        self.pending.writes.bytes() >= self.batch_bytes()
    }

    /// Moves the encoded blocks to the database, where they stay out of the session until the next commit.
    pub(super) fn stage(&mut self) -> Result<()> {
        self.ingest().space.check_database()?;
        let Writes { blocks, publish, .. } = &mut self.pending.writes;
        let Some(first) = blocks.first() else { return Ok(()) };
        *publish = Some(publish.as_ref().map_or(first.info.seq, |staged| staged.start)..self.next_block);
        let writes = Writes { blocks: std::mem::take(blocks), staged: true, ..Writes::default() };
        self.send(writes, |_| {})
    }

    /// Makes everything so far durable and visible, in one transaction with `edit`.
    pub fn commit_with(&mut self, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<()> {
        for_each_kind!(E => {
            self.merge_small_blocks::<E>()?;
            self.flush_kind::<E>()?;
        });
        let Pending { mut writes, totals, metadata, compacted, lost, block_bytes, has_news } =
            std::mem::take(&mut self.pending);
        let is_whole = self.catalog_rows >= MAX_CATALOG_ROWS;
        if let Some(changes) = self.contents.catalog.take_changes(is_whole) {
            writes.catalog = Some((seal(&changes)?, is_whole));
            self.catalog_rows = if is_whole { 1 } else { self.catalog_rows + 1 };
        }
        writes.summary = has_news.then(|| seal(&self.contents)).transpose()?;

        let catalog_bytes = writes.catalog.as_ref().map(|(data, _)| data.len() as u64);
        let digest_bytes = writes.digest.as_ref().map_or(0, SealedDigest::bytes);
        let summary_bytes = writes.summary.as_ref().map(|data| (data.len() + digest_bytes) as u64);
        let definitions = self.contents.catalog.len() as u64;
        let awaits_nesting = self.contents.summary.spans_awaiting_nesting > 0;
        let has_original = !self.contents.originals.is_empty();
        let fingerprint = self.upload_key.clone().zip(self.upload_fingerprint.take());
        let (upload_key, file_is_partway) = (self.upload_key.take(), self.is_adding_file);
        self.send(writes, move |session| {
            session.totals.merge(&totals);
            session.totals.counts = session.totals.counts.zip(lost, u64::saturating_sub);
            session.add_metadata(&metadata);
            session.stream.tail.remove(&compacted);
            session.upload_keys.extend(upload_key.clone());
            session.upload_fingerprints.extend(fingerprint.clone());
            let storage = &mut session.storage;
            storage.file_is_partway = file_is_partway;
            storage.block_bytes = storage.block_bytes.saturating_add_signed(block_bytes);
            if let Some(bytes) = catalog_bytes {
                storage.catalog_bytes = bytes + if is_whole { 0 } else { storage.catalog_bytes };
            }
            storage.summary_bytes = summary_bytes.unwrap_or(storage.summary_bytes);
            (storage.definitions, storage.awaits_nesting, storage.has_original) =
                (definitions, awaits_nesting, has_original);
            edit(session);
        })
    }

    /// Commits and gives up the lease.
    pub fn close(mut self, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<Session> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let mut edited = self.session.clone();
        edit(&mut edited);
        if edited.ending.is_some() {
            self.pending.writes.digest = Some(SealedDigest::new(&self.digest())?);
            self.pending.has_news = true;
        }
        self.is_adding_file = false;
        let schedule = self.ingest().schedule();
        self.commit_with(move |session| {
            edit(session);
            session.storage.lease = None;
            session.storage.due = schedule.next_due(session);
        })?;
        Ok(self.session)
    }

    /// Ends the session, after the nesting pass if it needs one.
    pub fn end(mut self, ending: Ending) -> Result<Session> {
        if let Some(shortage) = self.shortage.take() {
            self.report(Diagnostic::loss(STORAGE_FAILED, shortage.detail));
        }
        if self.failure.is_none() {
            self.nest()?;
        }
        self.close(move |session| session.ending = Some(ending.clone()))
    }

    fn send(&mut self, writes: Writes, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<()> {
        let (lease, commit, next_block) = (self.claim.lease, Uuid::new_v4(), self.next_block);
        let mut change = Change::new(self.session.id, move |session| {
            if session.storage.last_commit == commit {
                return Ok(false);
            }
            if session.storage.lease != Some(lease) {
                return Err(Code::Overloaded.with("another server took this one for dead and took the session over"));
            }
            session.storage.revision += 1;
            (session.storage.last_commit, session.storage.next_block) = (commit, next_block);
            edit(session);
            Ok(true)
        });
        change.writes = writes;
        let (change, started) = (Arc::new(change), Instant::now());
        self.session = loop {
            match self.runtime.block_on(self.ingest().committer.commit(change.clone())) {
                Err(error) if error.code == Code::Unavailable && started.elapsed() < RETRY_FOR => {
                    self.ingest().check_running()?;
                    std::thread::sleep(RETRY_INTERVAL);
                }
                result => break result?.session,
            }
        };
        Ok(())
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
        Ok(self.ingest().limits.check_definitions(self.contents.catalog.len())?)
    }

    fn take_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        if spans.len() < cuts::MIN_ROWS {
            return Ok(false);
        }
        self.attempt(|writer| writer.add_plain(track, spans)).map(|()| true)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        let is_due = self.pending.has_news && self.upload_key.is_none();
        self.attempt(|writer| if is_due { writer.commit_with(|_| {}) } else { Ok(()) })
    }

    fn batch_bytes(&self) -> usize {
        self.ingest().budget.share(self.ingest().leases.len())
    }
}
