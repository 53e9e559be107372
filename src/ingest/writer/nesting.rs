//! Replacing stored blocks: the nesting pass, and merging the small blocks that a slow source leaves.
//!
//! The new blocks are published and the old ones retired in one commit, so a query sees one set or the other.

use tracedock_analysis::{Linked, Linker, MAX_PARENT_BYTES, Nester, Summary};
use tracedock_blocks::{BlockInfo, SpanMerge, Stored, TARGET_ROWS, span_sorter};
use tracedock_model::{Diagnostic, DiagnosticCode, Event, Sink, Span, TrackKind};

use super::Pending;
use crate::error::{Code, Result};
use crate::ingest::memory_budget::BLOCK_WEIGHT;
use crate::ingest::writer::Writer;

const SMALL_ROWS: i64 = TARGET_ROWS as i64 / 32;
const SMALL_BYTES: i64 = 16 << 10;
const MERGE_COUNT: usize = 16;
const MAX_MERGED_WEIGHT: usize = 4 * BLOCK_WEIGHT;

impl Writer {
    /// Works out depth and self time for the spans whose source did not know them.
    ///
    /// A server that is stopping gives up on a long pass. The session then still awaits nesting, and the janitor of the
    /// next server does it.
    pub fn nest(&mut self) -> Result<()> {
        if self.contents.summary.spans_awaiting_nesting == 0 {
            return Ok(());
        }
        if !self.blocks.iter().any(BlockInfo::holds::<Span>) {
            return self.rewrite_spans(&[]);
        }
        self.commit_with(|_| {})?;
        let before = self.blocks.clone();
        let old: Vec<_> = before.iter().filter(|info| info.holds::<Span>()).cloned().collect();
        match self.rewrite_spans(&old) {
            Err(error) if error.code != Code::NotFound => {
                tracing::warn!(session = %self.session().id, %error, "the nesting pass is put off");
                self.blocks = before;
                self.pending = Pending::default();
                Ok(())
            }
            result => result,
        }
    }

    fn rewrite_spans(&mut self, old: &[BlockInfo]) -> Result<()> {
        let mut merge = SpanMerge::new(old, self.take_buffered::<Span>());
        let mut spans = Vec::new();
        let mut summary = self.contents.summary.without_spans();
        let mut nester = Nester::new(self.ingest().limits.max_depth);
        let mut linker = Linker::default();
        let mut weight = 0;
        let share = if old.is_empty() { usize::MAX } else { self.batch_bytes() };
        let mut is_full_after = |span: &Span| {
            weight += Span::weight(std::slice::from_ref(span));
            weight >= share && std::mem::take(&mut weight) > 0
        };
        while let Some(span) = merge.next(|info| self.read_spans(info))? {
            let is_full = is_full_after(&span);
            if !summary.tracks[span.track.0 as usize].nesting_is_inferred {
                nester.pass(span);
            } else if self.contents.catalog.track(span.track).kind == TrackKind::Linked {
                linker.push(Span { self_ns: None, ..span })?;
            } else {
                nester.push(span);
            }
            if is_full {
                nester.drain(&mut spans);
                self.write_nested(&mut spans, &mut summary)?;
            }
        }
        drop((merge, spans));
        let (mut spans, too_deep) = nester.finish();

        // Traces come in the order of their ids, and blocks must each cover little time.
        let mut linked = span_sorter();
        let Linked { cuts, repeats } = linker.finish(&mut |span, _| linked.push(&span))?;
        for span in linked.finish()? {
            let span = span?;
            let is_full = is_full_after(&span);
            spans.push(span);
            if is_full {
                self.write_nested(&mut spans, &mut summary)?;
            }
        }
        summary.add_spans(&spans);
        self.add_blocks(&mut spans)?;

        self.retire(old);
        self.contents.summary = summary;
        if too_deep > 0 {
            let limit = self.ingest().limits.max_depth;
            let message = format!(
                "spans nested deeper than {limit} (--max-depth), or within more than {} MiB of attributes and stacks, \
                 are shown side by side, with inexact self time",
                MAX_PARENT_BYTES >> 20
            );
            self.report(Diagnostic::warning(DiagnosticCode::NestingTooDeep, message).times(too_deep));
        }
        if repeats > 0 {
            self.pending.lost.spans += repeats;
            let message = "spans that were sent again in another request count once, but their events are listed again";
            self.report(Diagnostic::warning(DiagnosticCode::RepeatedSpan, message).times(repeats));
        }
        if cuts > 0 {
            let message = "a very large or deep trace is linked in parts, so some of its spans may be shown as roots";
            self.report(Diagnostic::warning(DiagnosticCode::TraceTooLarge, message).times(cuts));
        }
        Ok(())
    }

    fn read_spans(&self, info: &BlockInfo) -> Result<Vec<Span>> {
        self.ingest().check_running()?;
        let mut spans = Vec::new();
        self.read_block(info, &mut spans).map(|()| spans)
    }

    fn write_nested(&mut self, spans: &mut Vec<Span>, summary: &mut Summary) -> Result<()> {
        self.ingest().check_running()?;
        summary.add_spans(spans);
        self.add_blocks(spans)?;
        if self.is_heavy() { self.stage() } else { Ok(()) }
    }

    /// A live source commits every second. This keeps that from leaving a block for every second.
    ///
    /// Only the newest blocks of a kind are merged, so events that have no time keep their order.
    pub fn merge_small_blocks<E: Stored>(&mut self) -> Result<()> {
        if E::of(&self.buffer).is_empty() {
            return Ok(());
        }
        let stored = self
            .session()
            .storage
            .next_block
            .min(self.pending.writes.publish.as_ref().map_or(i64::MAX, |staged| staged.start));
        let is_small = |info: &&BlockInfo| info.rows < SMALL_ROWS && info.bytes < SMALL_BYTES && info.seq < stored;
        let newest = self.blocks.iter().rev().filter(|info| info.holds::<E>()).take_while(is_small).take(MERGE_COUNT);
        let mut small: Vec<_> = newest.cloned().collect();
        if small.len() < MERGE_COUNT {
            return Ok(());
        }
        small.reverse();
        let mut merged = Vec::new();
        let mut events = Vec::new();
        for info in &small {
            if let Err(error) = self.read_block::<E>(info, &mut events) {
                // Merging only saves space, so trouble with it must not end a capture.
                tracing::warn!(session = %self.session().id, %error, "small blocks are left unmerged");
                return Ok(());
            }
            merged.append(&mut events);
            // A block that is small as stored may hold megabytes of one repeated text.
            if E::weight(&merged) > MAX_MERGED_WEIGHT {
                return Ok(());
            }
        }
        E::of_mut(&mut self.buffer).splice(..0, merged);
        self.retire(&small);
        Ok(())
    }
}
