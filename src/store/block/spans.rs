//! What is special about storing spans: their self time, and sorting more of them than fit in memory.
//!
//! Self time stored as it is would be as large as the duration. It nearly always equals the duration less the children
//! in the same block, so only the difference from that is stored. The difference is 0 but for the few spans with
//! children in another block or overlapping ones, and the round trip is exact whatever the spans are.

use crate::model::{Span, TrackId};
use crate::spill::Sorter;

const SORT_BYTES: usize = 24 << 20;

/// Finds the parent that the prediction assumes for each span of a block, from fields that it does not change.
#[derive(Default)]
pub struct Parents {
    /// One more than each depth holds the latest span there: its row, its track and when it ends.
    latest: Vec<(usize, Option<TrackId>, i64)>,
}

impl Parents {
    /// Takes the spans that have a self time in order, and gives the row of each one's parent.
    #[inline]
    pub fn add(&mut self, row: usize, track: TrackId, depth: u16, end_ns: i64) -> Option<usize> {
        let depth = usize::from(depth);
        if depth + 2 > self.latest.len() {
            self.latest.resize(depth + 2, (0, None, 0));
        }
        let (parent, parent_track, parent_end_ns) = self.latest[depth];
        self.latest[depth + 1] = (row, Some(track), end_ns);
        ((parent_track == Some(track)) & (end_ns <= parent_end_ns)).then_some(parent)
    }
}

/// Adds `sign` times the predicted self time to each known one.
pub fn add_predicted_self(spans: &mut [Span], sign: i64) {
    let mut parents = Parents::default();
    for row in 0..spans.len() {
        let Span {
            track, start_ns, duration_ns: Some(duration_ns), self_ns: Some(self_ns), depth: Some(depth), ..
        } = &mut spans[row]
        else {
            continue;
        };
        let (change, end_ns) = (duration_ns.wrapping_mul(sign), start_ns.unwrap_or(0).saturating_add(*duration_ns));
        *self_ns = self_ns.wrapping_add(change);
        if let Some(parent) = parents.add(row, *track, *depth, end_ns)
            && let Some(parent_self_ns) = &mut spans[parent].self_ns
        {
            *parent_self_ns = parent_self_ns.wrapping_sub(change);
        }
    }
}

/// Sorts any number of spans into [`Span::order`].
pub fn sorter() -> Sorter<Span> {
    Sorter::new(SORT_BYTES)
}
