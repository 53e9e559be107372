//! Starting the overview that zoomed-out timeline tiles are made from.

use tracedock_analysis::Overview;
use tracedock_blocks::BlockInfo;
use tracedock_model::Span;

use crate::error::Result;
use crate::ingest::writer::Writer;

impl Writer {
    /// Gives the summary an overview once the session is large enough to need one, from the spans so far.
    ///
    /// It leaves that for later while a commit is under way, whose blocks cannot be read.
    pub fn start_overview(&mut self) {
        let holds_spans = |info: &&BlockInfo| info.holds::<Span>();
        if self.contents.summary.overview.is_some()
            || self.under_way.is_some()
            || self.is_overview_postponed()
            || self.blocks.iter().filter(holds_spans).map(|info| info.rows as u64).sum::<u64>() < Overview::MIN_SPANS
        {
            return;
        }
        let mut overview = Overview::for_session();
        let mut spans = Vec::new();
        let read = |info: &BlockInfo| -> Result<()> {
            match self.pending.writes.blocks.iter().find(|block| block.info.seq == info.seq) {
                Some(block) => block.decode(&mut spans)?,
                None => self.read_block(info, &mut spans)?,
            }
            overview.add_spans(&spans);
            Ok(())
        };
        if let Err(error) = self.blocks.iter().filter(holds_spans).try_for_each(read) {
            if self.postpone_overview() {
                return;
            }
            // Tiles can do without it, so trouble here must not end a capture.
            tracing::warn!(session = %self.session().id, %error, "the session gets no overview");
            overview.give_up();
        }
        overview.add_spans(&self.buffer.spans);
        self.contents.summary.overview = Some(overview.into());
    }
}
