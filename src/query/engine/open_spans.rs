//! The spans of a session that have not ended, and how long they are known to have lasted.

use foldhash::HashSet;
use tracedock_analysis::Extents;
use tracedock_blocks::BlockInfo;
use tracedock_model::{Span, TrackId};

use super::View;
use crate::error::Result;

/// The open spans without their details, sorted by track and start.
pub fn open_spans(view: &View) -> Result<Vec<Span>> {
    let count = view.session.counts().open_spans as usize;
    let mut spans = Vec::new();
    if count > 0 {
        view.memory.keep(2 * count * size_of::<Span>())?;
        for block in view.blocks::<Span>().filter(|block| block.end_ns == i64::MAX && block.seq != view.continued_seq())
        {
            view.each_span(block, |span| spans.extend(span.open.then_some(Span { detail: None, ..span })))?;
        }
    }
    spans.sort_unstable_by_key(|span| (span.track, span.start_ns));
    Ok(spans)
}

/// What decides how long each open span of the session has lasted. `open` is what [`open_spans`] returns.
pub fn extents(view: &View, open: &[Span]) -> Result<Extents> {
    let tracks = (0..).map(TrackId).zip(&view.summary().tracks);
    let inferred_tracks = tracks.filter(|(_, stats)| stats.nesting_is_inferred).map(|(track, _)| track).collect();
    let lost_ends = lost_ends(view, open, &inferred_tracks)?;
    let children_from_ns = if view.session.follows_cut() { 0 } else { i64::MIN };
    Ok(Extents { open_until_ns: view.end_ns(), children_from_ns, inferred_tracks, lost_ends, ..Extents::default() })
}

fn lost_ends(view: &View, open: &[Span], inferred_tracks: &HashSet<TrackId>) -> Result<HashSet<(TrackId, i64)>> {
    let mut starts: Vec<_> =
        open.iter().filter(|span| span.depth != Some(0)).filter_map(|span| span.start_ns).collect();
    starts.sort_unstable();
    let may_enclose_one = |block: &&BlockInfo| {
        let next = starts.partition_point(|start_ns| *start_ns <= block.first_position);
        starts.get(next).is_some_and(|start_ns| *start_ns < block.end_ns)
    };
    let mut lost = HashSet::default();
    for block in view.blocks::<Span>().filter(may_enclose_one) {
        view.each_span(block, |outer| {
            let Some((start_ns, duration_ns)) = outer.start_ns.zip(outer.duration_ns) else { return };
            let is_inferred = inferred_tracks.contains(&outer.track);
            // Where nesting is inferred, the outermost span encloses all that its children do, so they need no check.
            if is_inferred && outer.depth > Some(0) {
                return;
            }
            let first = open.partition_point(|span| (span.track, span.start_ns) <= (outer.track, Some(start_ns)));
            let end = (outer.track, Some(start_ns.saturating_add(duration_ns)));
            let within = open[first..].iter().take_while(|span| (span.track, span.start_ns) < end);
            let inner = within.filter(|span| is_inferred || span.depth > outer.depth);
            lost.extend(inner.filter_map(|span| Some((span.track, span.start_ns?))));
        })?;
    }
    Ok(lost)
}
