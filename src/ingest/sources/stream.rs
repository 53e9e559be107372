//! Numbered batches. One is acknowledged when its row in the tail is durable; turning it into blocks comes later.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_model::limits::Limits;
use tracedock_model::{Metadata, Projects, Session, SessionId, Totals, wire};

use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::ingest::background::compaction::INLINE_NESTING_SPANS;
use crate::ingest::memory_budget::BLOCK_WEIGHT;
use crate::session::lifecycle::{self, Finish};
use crate::session::naming::check_text;
use crate::store::{Change, Committed, NewBatch};

/// Every query decodes the tail, so a sender that outruns compaction waits for it at these sizes.
const MAX_TAIL_WEIGHT: u64 = 6 * BLOCK_WEIGHT as u64;
const MAX_TAIL_BATCHES: u64 = 4096;
/// The weight of each id that a batch uses. An id costs a few bytes to send, but becomes a whole entry of the catalog.
const ENTRY_WEIGHT: usize = 128;
/// Batch numbers stay within the integers that JavaScript holds exactly.
const MAX_BATCHES: u64 = 1 << 53;
/// An uncompressed batch of up to this size is decoded in less time than handing it to another thread takes.
const INLINE_BYTES: usize = 16 << 10;
pub const LEASE_WAIT: Duration = Duration::from_secs(30);

/// What the session's record needs to know of a batch.
pub struct Inspected {
    pub digest: Vec<u8>,
    /// Set if the batch was computed from the session's contents: how many batches the session had then. The batch is
    /// refused if another has arrived since.
    pub follows_batches: Option<u64>,
    totals: Totals,
    metadata: Metadata,
    events: u64,
    has_names: bool,
    weight: u64,
}

impl Inspected {
    pub fn new(plain: &[u8], limits: &Limits) -> Result<Self> {
        let mut batch = wire::decode(plain)?;
        let entries = wire::check_limits(&mut batch, limits)?;
        Ok(Self {
            // The digest is of the inflated bytes, since gzip stamps each attempt with the time.
            digest: digest(&SHA256, plain).as_ref()[..16].to_vec(),
            follows_batches: None,
            totals: Totals::of(&batch),
            events: batch.len() as u64,
            has_names: batch.name_bytes() > 0,
            weight: batch.weight().max(plain.len()).max(entries * ENTRY_WEIGHT) as u64,
            metadata: batch.metadata,
        })
    }
}

impl Ingest {
    /// Waits until there is room to hold a body of this size. The room is taken until the permit is dropped.
    pub async fn reserve_body(&self, bytes: usize) -> OwnedSemaphorePermit {
        self.budget.bodies.reserve(bytes).await
    }

    /// `None` if it would have to wait.
    pub fn try_reserve_body(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.budget.bodies.try_reserve(bytes)
    }

    /// Stores batch `number` durably. `applied` is false if it was there already.
    pub async fn put_batch(
        self: &Arc<Self>,
        projects: &Projects,
        id: SessionId,
        number: u64,
        body: Bytes,
    ) -> Result<Committed> {
        check_batch_count(number)?;
        self.metrics.received_bytes.inc_by(body.len() as u64);
        let batch = self.inspect(&body).await?;
        self.append(projects, id, Some(number), body, batch).await
    }

    /// Adds a batch to the tail. One with no number is a push.
    pub async fn append(
        self: &Arc<Self>,
        projects: &Projects,
        id: SessionId,
        number: Option<u64>,
        body: Bytes,
        batch: Inspected,
    ) -> Result<Committed> {
        let events = batch.events;
        let change = Arc::new(self.append_change(projects, id, number, body, batch));
        let committed = match self.committer.commit(change.clone()).await {
            Err(error) if error.code == Code::Overloaded => {
                self.compact(id, LEASE_WAIT).await?;
                self.committer.commit(change).await?
            }
            result => result?,
        };
        if !committed.applied {
            return Ok(committed);
        }
        self.metrics.events.inc_by(events);
        let session = &committed.session;
        if session.ending.is_some() && session.totals.counts.spans <= INLINE_NESTING_SPANS {
            // This nests a late batch before answering. The batch is durable anyway, and background work makes up for a
            // failure here.
            drop(self.compact(id, Duration::ZERO).await);
        } else if session.storage.due.is_some_and(|due| due <= session.stream.last_heard) {
            self.work_is_due.notify_one();
        }
        Ok(committed)
    }

    async fn inspect(self: &Arc<Self>, body: &Bytes) -> Result<Inspected> {
        if body.len() <= INLINE_BYTES && !wire::is_compressed(body) {
            return Inspected::new(body, &self.limits);
        }
        let inflating = self.budget.inflating.clone().acquire_owned().await;
        let ingest = self.clone();
        let body = body.clone();
        let inspect = move || {
            let _inflating = inflating;
            let plain = wire::inflate(&body, ingest.limits.max_batch_size)?;
            let _decoding = Handle::current().block_on(ingest.budget.decoding.reserve(wire::decoded_bytes(&plain)?));
            Inspected::new(&plain, &ingest.limits)
        };
        tokio::task::spawn_blocking(inspect).await?
    }

    fn append_change(
        &self,
        projects: &Projects,
        id: SessionId,
        number: Option<u64>,
        body: Bytes,
        batch: Inspected,
    ) -> Change {
        let Inspected { digest, follows_batches, totals, metadata, has_names, weight, .. } = batch;
        let bytes = body.len() as u64;
        let schedule = self.schedule;
        let limits = self.limits.clone();
        let room = self.space.check_database();
        let quotas = self.quotas.clone();
        let mut change = Change::new(projects, id, move |session| {
            match number {
                Some(_) => lifecycle::check_takes_batches(session)?,
                None => lifecycle::check_takes_pushes(session)?,
            }
            if follows_batches.is_some_and(|batches| batches != session.stream.received) {
                return Err(Code::Conflict.with("another push came between this one and its baseline"));
            }
            let number = number.unwrap_or(session.stream.end);
            // A full disk or quota is reported only here, so that a repeat of a stored batch is still acknowledged.
            room.clone()?;
            quotas.check_session(session)?;
            limits.check_definitions(session.storage.definitions as usize)?;
            if has_names {
                limits.check_session_names(session.storage.name_bytes)?;
            }
            let now = Timestamp::now();
            let stream = &mut session.stream;
            if stream.tail.weight >= MAX_TAIL_WEIGHT || stream.tail.batches >= MAX_TAIL_BATCHES {
                return Err(Code::Overloaded.with("batches arrive faster than they are stored; try again shortly"));
            }
            stream.tail.batches += 1;
            stream.tail.bytes += bytes;
            stream.tail.weight += weight;
            stream.tail.since.get_or_insert(now);
            stream.last_heard = now;
            stream.some_missing.retain(|missing| *missing != number);

            let running_spans = session.totals.running_spans;
            session.totals.merge(&totals);
            match totals.running_spans {
                Some(_) if number < stream.snapshot_batch => session.totals.running_spans = running_spans,
                Some(_) => stream.snapshot_batch = number,
                None => {}
            }
            session.add_metadata(&metadata);
            // The due time only moves earlier here, so that most batches leave its index alone. Background work moves
            // it later.
            session.storage.due = session.storage.due.into_iter().chain(schedule.next_due(session)).min();
            Ok(true)
        });
        change.batch = Some(NewBatch { number, digest, weight, body });
        change
    }

    /// Ends a stream or a rolling session, after its tail is compacted and its spans are nested.
    pub async fn finish(self: &Arc<Self>, projects: &Projects, id: SessionId, finish: Finish) -> Result<Session> {
        check_batch_count(finish.batches.unwrap_or(0))?;
        check_text("end_reason", &finish.ending.reason, 64)?;
        let session = self.store.session(projects, id).await?;
        if session.series.is_none() {
            lifecycle::check_takes_batches(&session)?;
        }
        let some_missing = self.store.missing_batches(&session, finish.batches).await?;
        let opening = self.open_writer(projects, id, LEASE_WAIT).await?;
        self.run_blocking(move || {
            let mut writer = opening.into_writer()?;
            writer.nest()?;
            writer.close(move |session| lifecycle::finish(session, &finish, &some_missing))
        })
        .await
    }
}

fn check_batch_count(number: u64) -> Result<()> {
    if number >= MAX_BATCHES {
        return Err(Code::InvalidRequest.with(format!("batches are numbered from 0 and below {MAX_BATCHES}")));
    }
    Ok(())
}
