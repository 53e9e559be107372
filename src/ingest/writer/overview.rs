//! Starting the overview that zoomed-out timeline tiles are made from.

use tracedock_analysis::{Overview, Summary};
use tracedock_model::Span;

use super::builder::BlockBuilder;
use super::transaction::LeasedSession;

/// Gives the summary an overview once the session is large enough to need one, from the spans so far.
///
/// It does nothing while a commit is under way, since the blocks of that commit cannot be read.
pub fn start_if_due(summary: &mut Summary, blocks: &BlockBuilder, lease: &mut LeasedSession) {
    if summary.overview.is_some()
        || lease.under_way.is_some()
        || lease.live.as_ref().is_some_and(|live| live.postpones_overview && !live.is_released)
        || blocks.of_kind::<Span>().map(|info| info.rows as u64).sum::<u64>() < Overview::MIN_SPANS
    {
        return;
    }
    let mut overview = Overview::for_session();
    if let Err(error) = lease.read_all(blocks, |spans| overview.add_spans(spans)) {
        if let Some(live) = lease.live.as_mut().filter(|live| !live.is_released) {
            live.postpones_overview = true;
            return;
        }
        // Tiles can do without an overview, so trouble here must not end a capture.
        tracing::warn!(session = %lease.session.id, %error, "the session gets no overview");
        overview.give_up();
    }
    overview.add_spans(&blocks.buffer.spans);
    summary.overview = Some(overview.into());
}
