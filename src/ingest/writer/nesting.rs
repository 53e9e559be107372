//! The nesting pass, which works out depth and self time for the spans whose source did not know them.
//!
//! It rewrites every block of spans. One commit publishes the new blocks and retires the old, so a query sees one set
//! or the other.

use tracedock_analysis::{Contents, Linked, Linker, MAX_PARENT_BYTES, Nester, Summary};
use tracedock_blocks::{BlockInfo, SpanMerge, span_sorter};
use tracedock_model::{Diagnostic, DiagnosticCode, Event, Span, TrackKind};

use super::builder::BlockBuilder;
use super::transaction::LeasedSession;
use crate::error::Result;

pub struct Nested {
    pub warnings: Vec<Diagnostic>,
    /// How many spans were left out because they had been sent twice.
    pub dropped_repeats: u64,
}

/// After an error `contents` is unchanged, but `blocks` may hold some of the new blocks.
pub fn rewrite_spans(contents: &mut Contents, blocks: &mut BlockBuilder, lease: &mut LeasedSession) -> Result<Nested> {
    let old: Vec<_> = blocks.of_kind::<Span>().cloned().collect();
    let max_depth = lease.ingest().limits.max_depth;
    let mut merge = SpanMerge::new(&old, blocks.take_buffered::<Span>());
    let mut spans = Vec::new();
    let mut summary = contents.summary.without_spans();
    let mut nester = Nester::new(max_depth);
    let mut linker = Linker::default();
    let mut weight = 0;
    let share = if old.is_empty() { usize::MAX } else { lease.ingest().writer_share() };
    let mut is_full_after = |span: &Span| {
        weight += Span::weight(std::slice::from_ref(span));
        weight >= share && std::mem::take(&mut weight) > 0
    };
    while let Some(span) = merge.next(|info| read_spans(info, blocks, lease))? {
        let is_full = is_full_after(&span);
        if !summary.tracks[span.track.0 as usize].nesting_is_inferred {
            nester.pass(span);
        } else if contents.catalog.track(span.track).kind == TrackKind::Linked {
            linker.push(Span { self_ns: None, ..span })?;
        } else {
            nester.push(span);
        }
        if is_full {
            nester.drain(&mut spans);
            write_spans(&mut spans, &mut summary, blocks, lease)?;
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
            write_spans(&mut spans, &mut summary, blocks, lease)?;
        }
    }
    summary.add_spans(&spans);
    blocks.encode(&mut spans)?;
    blocks.retire(&old);
    contents.summary = summary;

    let depth_message = format!(
        "spans nested deeper than {max_depth} (--max-depth), or within more than {} MiB of attributes and stacks, \
         are shown side by side, with inexact self time",
        MAX_PARENT_BYTES >> 20
    );
    let repeat_message = "spans that were sent again in another request count once, but their events are listed again";
    let split_message = "a very large or deep trace is linked in parts, so some of its spans may be shown as roots";
    let mut warnings = vec![
        DiagnosticCode::NestingTooDeep.warning(depth_message).times(too_deep),
        DiagnosticCode::RepeatedSpan.warning(repeat_message).times(repeats),
        DiagnosticCode::TraceTooLarge.warning(split_message).times(splits),
    ];
    warnings.retain(|warning| warning.count > 0);
    Ok(Nested { warnings, dropped_repeats: repeats })
}

fn read_spans(info: &BlockInfo, blocks: &BlockBuilder, lease: &LeasedSession) -> Result<Vec<Span>> {
    lease.ingest().check_running()?;
    let mut spans = Vec::new();
    lease.read_block(blocks, info)?.decode(&mut spans)?;
    Ok(spans)
}

fn write_spans(
    spans: &mut Vec<Span>,
    summary: &mut Summary,
    blocks: &mut BlockBuilder,
    lease: &mut LeasedSession,
) -> Result<()> {
    lease.ingest().check_running()?;
    summary.add_spans(spans);
    blocks.encode(spans)?;
    lease.stage_if_full(blocks)
}
