//! The nesting pass, which works out depth and self time for the spans whose source did not know them.
//!
//! It rewrites every block of spans. One commit publishes the new blocks and retires the old, so a query sees one set
//! or the other.

use tracedock_analysis::{Linked, Linker, MAX_PARENT_BYTES, Nester, Summary};
use tracedock_blocks::{BlockInfo, SpanMerge, span_sorter};
use tracedock_model::{DiagnosticCode, Event, Span, TrackKind};

use super::Writer;
use super::builder::BlockChanges;
use crate::error::{Code, Result};

impl Writer {
    /// Runs the nesting pass, if any spans await it. Its result is stored by the next commit.
    ///
    /// A pass that fails, or that a stopping server gives up, is undone. Background work then does it later.
    pub fn nest(&mut self) -> Result<()> {
        if self.contents.summary.spans_awaiting_nesting == 0 {
            return Ok(());
        }
        if self.blocks.of_kind::<Span>().next().is_none() {
            return self.rewrite_spans();
        }
        self.commit_with(|_| {})?;
        let index_before = self.blocks.index.clone();
        match self.rewrite_spans() {
            Err(error) if error.code != Code::NotFound => {
                tracing::warn!(session = %self.session().id, %error, "the nesting pass is put off");
                self.blocks.index = index_before;
                self.blocks.changes = BlockChanges::default();
                Ok(())
            }
            result => result,
        }
    }

    /// After an error the summary is unchanged, but the builder may hold some of the new blocks.
    fn rewrite_spans(&mut self) -> Result<()> {
        let old: Vec<_> = self.blocks.of_kind::<Span>().cloned().collect();
        let max_depth = self.ingest().limits.max_depth;
        let mut merge = SpanMerge::new(&old, self.blocks.take_buffered::<Span>());
        let mut spans = Vec::new();
        let mut summary = self.contents.summary.without_spans();
        let mut nester = Nester::new(max_depth);
        let mut linker = Linker::default();
        let mut weight = 0;
        let share = if old.is_empty() { usize::MAX } else { self.ingest().writer_share() };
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
                self.write_spans(&mut spans, &mut summary)?;
            }
        }
        drop((merge, spans));
        let (mut spans, too_deep) = nester.finish();

        // The linker gives traces in the order of their ids. They are sorted by time, so that each block covers little.
        let mut linked = span_sorter();
        let Linked { splits, repeats } = linker.finish(&mut |span, _| linked.push(&span))?;
        for span in linked.finish()? {
            let span = span?;
            let is_full = is_full_after(&span);
            spans.push(span);
            if is_full {
                self.write_spans(&mut spans, &mut summary)?;
            }
        }
        summary.add_spans(&spans);
        self.blocks.encode(&mut spans)?;
        self.blocks.retire(&old);
        self.contents.summary = summary;
        self.pending.lost.spans += repeats;

        let deep = format!(
            "spans nested deeper than {max_depth} (--max-depth), or within more than {} MiB of attributes and stacks, \
             are shown side by side, with inexact self time",
            MAX_PARENT_BYTES >> 20
        );
        let repeated = "spans that were sent again in another request count once, but their events are listed again";
        let split = "a very large or deep trace is linked in parts, so some of its spans may be shown as roots";
        let warnings = [
            DiagnosticCode::NestingTooDeep.warning(deep).times(too_deep),
            DiagnosticCode::RepeatedSpan.warning(repeated).times(repeats),
            DiagnosticCode::TraceTooLarge.warning(split).times(splits),
        ];
        warnings.into_iter().filter(|warning| warning.count > 0).for_each(|warning| self.report(warning));
        Ok(())
    }

    fn read_spans(&self, info: &BlockInfo) -> Result<Vec<Span>> {
        self.ingest().check_running()?;
        let mut spans = Vec::new();
        self.lease.read_block(&self.blocks, info)?.decode(&mut spans)?;
        Ok(spans)
    }

    fn write_spans(&mut self, spans: &mut Vec<Span>, summary: &mut Summary) -> Result<()> {
        self.ingest().check_running()?;
        summary.add_spans(spans);
        self.blocks.encode(spans)?;
        self.lease.stage_if_full(&mut self.blocks)
    }
}
