//! Committing a writer's blocks together with the summary that covers them.

use tracedock_model::{Diagnostic, DiagnosticCode, Ending, Session, for_each_kind};

use super::{Pending, Writer};
use crate::error::Result;
use crate::session::lifecycle;
use crate::store::{StoredRollup, Writes, seal};

/// The catalog's log is rewritten as one row when it has this many.
const MAX_CATALOG_ROWS: usize = 64;

impl Writer {
    /// Moves the encoded blocks to the database, where they stay out of the session until the next commit.
    pub fn stage(&mut self) -> Result<()> {
        self.ingest().space.check_database()?;
        let Writes { blocks, publish, .. } = &mut self.pending.writes;
        let Some(first) = blocks.first() else { return Ok(()) };
        *publish = Some(publish.as_ref().map_or(first.info.seq, |staged| staged.start)..self.next_block);
        let writes = Writes { blocks: std::mem::take(blocks), staged: true, ..Writes::default() };
        self.send(writes, |_| {})?;
        self.wait_for_commit()
    }

    /// Makes everything so far durable and visible, in one transaction with `edit`.
    pub fn commit_with(&mut self, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<()> {
        self.begin_commit_with(edit)?;
        self.wait_for_commit()
    }

    pub(super) fn begin_commit_with(&mut self, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<()> {
        self.wait_for_commit()?;
        self.start_overview();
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
        let rollup_bytes = writes.rollup.as_ref().map_or(0, StoredRollup::bytes);
        let summary_bytes = writes.summary.as_ref().map(|data| (data.len() + rollup_bytes) as u64);
        let definitions = self.contents.catalog.largest_table_len() as u64;
        let name_bytes = self.contents.catalog.name_bytes() as u64;
        let awaits_nesting = self.contents.summary.spans_awaiting_nesting > 0;
        let has_original = !self.contents.originals.is_empty();
        let fingerprint = self.upload_key.clone().zip(self.upload_fingerprint.take());
        let upload_key = self.upload_key.take();
        let file_is_partway = self.is_adding_file;
        self.send(writes, move |session| {
            session.totals.merge(&totals);
            session.totals.counts = session.totals.counts.zip(lost, u64::saturating_sub);
            session.add_metadata(&metadata);
            session.stream.tail.remove(&compacted);
            session.upload_keys.extend(upload_key.clone());
            session.upload_fingerprints.extend(fingerprint.clone());
            let storage = &mut session.storage;
            storage.file_is_partway = file_is_partway;
            storage.name_bytes = name_bytes;
            storage.block_bytes = storage.block_bytes.saturating_add_signed(block_bytes);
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

    /// Commits and gives up the lease.
    pub fn close(mut self, edit: impl Fn(&mut Session) + Send + Sync + 'static) -> Result<Session> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        self.wait_for_commit()?;
        let mut edited = self.session.clone();
        edit(&mut edited);
        if edited.ending.is_some() {
            self.pending.writes.rollup = Some(StoredRollup::new(&self.rollup())?);
            self.pending.has_news = true;
        }
        self.is_adding_file = false;
        let schedule = self.ingest().schedule;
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
            self.report(Diagnostic::loss(DiagnosticCode::StorageFailed, shortage.detail));
        }
        self.catch_up()?;
        if self.failure.is_none() {
            self.nest()?;
        }
        self.close(move |session| lifecycle::end(session, ending.clone()))
    }
}
