//! What a writer's commit holds, and the steps by which a writer finishes.

use tracedock_analysis::{FunctionCosts, Names, Rollup};
use tracedock_model::{DiagnosticCode, Ending, Sample, Session, for_each_kind};

use super::builder::BlockChanges;
use super::transaction::Edit;
use super::{Pending, Writer, merge, overview};
use crate::error::Result;
use crate::session::lifecycle;
use crate::store::{StoredRollup, Writes, encode_json};

/// The catalog's log is rewritten as one row when it has this many.
const MAX_CATALOG_ROWS: usize = 64;
/// The rollup of a session with more samples has no functions, so that ending it stays quick.
const MAX_ROLLUP_SAMPLES: i64 = 1 << 20;

impl Writer {
    /// Makes everything so far durable and visible, in one transaction with `edit`.
    pub fn commit_with(&mut self, edit: impl Edit) -> Result<()> {
        self.begin_commit_with(edit)?;
        self.lease.wait()
    }

    pub(super) fn encode_buffered(&mut self) -> Result<()> {
        self.lease.wait()?;
        overview::start_if_due(&mut self.contents.summary, &self.blocks, &mut self.lease);
        for_each_kind!(E => {
            merge::merge_small_blocks::<E>(&mut self.blocks, &self.lease);
            self.blocks.flush::<E>()?;
        });
        Ok(())
    }

    pub(super) fn begin_commit_with(&mut self, edit: impl Edit) -> Result<()> {
        self.encode_buffered()?;
        let has_changes = self.has_changes();
        let Pending { totals, metadata, compacted, compacted_through, lost, rollup, .. } =
            std::mem::take(&mut self.pending);
        let BlockChanges { unsent, staged, retired, added_bytes, .. } = std::mem::take(&mut self.blocks.changes);
        let mut writes =
            Writes { blocks: unsent, publish: staged, retire: retired, rollup, compacted_through, ..Writes::default() };
        let is_whole = self.catalog_rows >= MAX_CATALOG_ROWS;
        if let Some(changes) = self.contents.catalog.take_changes(is_whole) {
            writes.catalog = Some((encode_json(&changes)?, is_whole));
            self.catalog_rows = if is_whole { 1 } else { self.catalog_rows + 1 };
        }
        writes.summary = has_changes.then(|| encode_json(&self.contents)).transpose()?;

        let catalog_bytes = writes.catalog.as_ref().map(|(data, _)| data.len() as u64);
        let rollup_bytes = writes.rollup.as_ref().map_or(0, StoredRollup::bytes);
        let summary_bytes = writes.summary.as_ref().map(|data| (data.len() + rollup_bytes) as u64);
        let definitions = self.contents.catalog.largest_table_len() as u64;
        let name_bytes = self.contents.catalog.name_bytes() as u64;
        let awaits_nesting = self.contents.summary.spans_awaiting_nesting > 0;
        let has_original = !self.contents.originals.is_empty();
        let fingerprint = self.upload.key.clone().zip(self.upload.fingerprint.take());
        let upload_key = self.upload.key.take();
        let file_is_partway = self.upload.adds_to_stream;
        self.lease.begin(writes, self.blocks.next_seq, move |session| {
            session.totals.merge(&totals);
            session.totals.counts = session.totals.counts.zip(lost, u64::saturating_sub);
            session.add_metadata(&metadata);
            session.stream.tail.remove(&compacted);
            session.upload_keys.extend(upload_key.clone());
            session.upload_fingerprints.extend(fingerprint.clone());
            let storage = &mut session.storage;
            storage.file_is_partway = file_is_partway;
            storage.name_bytes = name_bytes;
            storage.block_bytes = storage.block_bytes.saturating_add_signed(added_bytes);
            if let Some(bytes) = catalog_bytes {
                storage.catalog_bytes = bytes + if is_whole { 0 } else { storage.catalog_bytes };
            }
            storage.summary_bytes = summary_bytes.unwrap_or(storage.summary_bytes);
            storage.definitions = definitions;
            storage.awaits_nesting = awaits_nesting;
            storage.has_original = has_original;
            edit(session);
        })
    }

    /// Commits and releases the lease. If the session has ended after `edit`, the commit includes its rollup.
    pub fn close(mut self, edit: impl Edit) -> Result<Session> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        self.lease.wait()?;
        let mut edited = self.session().clone();
        edit(&mut edited);
        if edited.ending.is_some() {
            self.pending.rollup = Some(StoredRollup::new(&self.rollup())?);
            self.pending.has_changes = true;
        }
        self.upload.adds_to_stream = false;
        let schedule = self.ingest().schedule;
        self.commit_with(move |session| {
            edit(session);
            session.storage.lease = None;
            session.storage.due = schedule.next_due(session);
        })?;
        Ok(self.lease.session)
    }

    fn rollup(&self) -> Rollup {
        let is_affordable = self.blocks.of_kind::<Sample>().map(|info| info.rows).sum::<i64>() <= MAX_ROLLUP_SAMPLES;
        let costs = FunctionCosts::new(&self.contents.catalog, Names::All).filter(|_| is_affordable);
        let costs = costs.and_then(|mut costs| {
            if let Err(error) = self.lease.read_all(&self.blocks, |samples| costs.add(samples)) {
                // A rollup only saves time, so trouble with it must not keep a session from ending.
                tracing::warn!(session = %self.session().id, %error, "the rollup is left without functions");
                return None;
            }
            costs.add(&self.blocks.buffer.samples);
            Some(costs)
        });
        Rollup::new(&self.contents, costs, Names::All)
    }

    /// Ends the session, after the nesting pass if it needs one.
    pub fn end(self, ending: Ending) -> Result<Session> {
        self.end_with(ending, |_| {})
    }

    /// Like [`Self::end`], with a last change to the record.
    pub fn end_with(mut self, ending: Ending, edit: impl Edit) -> Result<Session> {
        if let Some(shortage) = self.shortage.take() {
            self.report(DiagnosticCode::StorageFailed.loss(shortage.detail));
        }
        if self.lease.live.is_some() && self.failure.is_none() {
            // This stores the backlog, however long that takes, so that every block can be read back afterwards.
            self.commit_with(|_| {})?;
        }
        if let Some(live) = &mut self.lease.live {
            live.is_released = true;
        }
        if self.failure.is_none() {
            self.nest()?;
        }
        self.close(move |session| {
            edit(session);
            lifecycle::end(session, ending.clone());
        })
    }
}
