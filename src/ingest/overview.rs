//! What a writer does so that timeline tiles read few blocks.

use super::Writer;
use crate::error::Result;
use crate::model::{Overview, Span};
use crate::store::block::{BlockInfo, Stored, TARGET_ROWS};

/// Fewer spans than this are read so quickly that a second block is not worth its space.
const MIN_SPLIT_ROWS: usize = TARGET_ROWS / 4;
const MAX_LONG_SPANS: usize = 1024;
/// How many spans are looked at to tell how much time the others cover.
const PROBES: usize = 64;

impl Writer {
    /// Gives the summary an overview once the session is large enough to need one, from the spans so far.
    pub(super) fn start_overview(&mut self) {
        let blocks = || self.blocks.iter().filter(|info| info.holds::<Span>());
        if self.contents.summary.overview.is_some()
            || blocks().map(|info| info.rows as u64).sum::<u64>() < Overview::MIN_SPANS
        {
            return;
        }
        let (mut overview, mut spans) = (Overview::for_session(), Vec::new());
        let read = |info: &BlockInfo| -> Result<()> {
            match self.pending.writes.blocks.iter().find(|block| block.info.seq == info.seq) {
                Some(block) => block.decode(&mut spans)?,
                None => self.read_block(info, &mut spans)?,
            }
            overview.add_spans(&spans);
            Ok(())
        };
        if let Err(error) = blocks().try_for_each(read) {
            // Tiles can do without it, so trouble here must not end a capture.
            tracing::warn!(session = %self.session().id, %error, "the session gets no overview");
            overview.give_up();
        }
        overview.add_spans(&self.buffer.spans);
        self.contents.summary.overview = Some(overview);
    }
}

/// Takes out the few spans that outlast all the others together, to be a small block of their own. Left in, one such
/// span would have its whole block read for every tile that it crosses.
pub(super) fn take_long_spans(spans: &mut Vec<Span>) -> Vec<Span> {
    if spans.len() < MIN_SPLIT_ROWS {
        return Vec::new();
    }
    let mut starts: Vec<_> = spans.iter().step_by(spans.len() / PROBES).filter_map(|span| span.start_ns).collect();
    starts.sort_unstable();
    // The earliest are left out, since the long spans may be among them.
    let Some((first_ns, last_ns)) = starts.get(PROBES / 8).zip(starts.last()) else { return Vec::new() };
    let long_ns = last_ns.saturating_sub(*first_ns).saturating_mul(2);
    let is_long = |span: &Span| Stored::end_ns(span).saturating_sub(span.position()) > long_ns;
    if !(1..=MAX_LONG_SPANS).contains(&spans.iter().filter(|span| is_long(span)).count()) {
        return Vec::new();
    }
    spans.extract_if(.., |span| is_long(span)).collect()
}
