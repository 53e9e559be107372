//! What is special about storing spans: their self time, and sorting them.
//!
//! Self time stored as it is would be as large as the duration. It nearly always equals the duration less the children
//! in the same block, so only the difference from that is stored. The difference is 0 but for the few spans with
//! children in another block or overlapping ones, and the round trip is exact whatever the spans are.

use tracedock_model::{Span, TrackId};
use tracedock_sort::Sorter;

const SORT_BYTES: usize = 24 << 20;

/// Finds each span's parent for the prediction. It reads no self times, so the writer and the reader find the same ones.
#[derive(Default)]
pub struct Parents {
    /// At `depth + 1`, the row, track and end of the latest span of that depth.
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

/// Turns each known self time into the correction that is stored. The spans must be in order.
pub fn subtract_predicted_self(spans: &mut [Span]) {
    apply_prediction(spans, -1);
}

/// Turns each stored correction back into a self time.
pub fn add_predicted_self(spans: &mut [Span]) {
    apply_prediction(spans, 1);
}

fn apply_prediction(spans: &mut [Span], sign: i64) {
    let mut parents = Parents::default();
    for row in 0..spans.len() {
        let Span {
            track, start_ns, duration_ns: Some(duration_ns), self_ns: Some(self_ns), depth: Some(depth), ..
        } = &mut spans[row]
        else {
            continue;
        };
        let change = duration_ns.wrapping_mul(sign);
        let end_ns = start_ns.unwrap_or(0).saturating_add(*duration_ns);
        *self_ns = self_ns.wrapping_add(change);
        if let Some(parent) = parents.add(row, *track, *depth, end_ns)
            && let Some(parent_self_ns) = &mut spans[parent].self_ns
        {
            *parent_self_ns = parent_self_ns.wrapping_sub(change);
        }
    }
}

/// A stable sort into [`Span::order`].
///
/// Where track, start and row fit in 64 bits, as in nearly every block, it sorts those words, which is three times as fast.
pub fn sort(spans: &mut [Span]) {
    // Fast sources hand their spans over in order, and this check allocates nothing.
    if spans.is_sorted_by_key(Span::order) {
        return;
    }
    let mut first_ns = i64::MAX;
    let mut last_ns = i64::MIN;
    let mut tracks = 0;
    let mut all_start = true;
    for span in &*spans {
        let start_ns = span.start_ns.unwrap_or(0);
        first_ns = first_ns.min(start_ns);
        last_ns = last_ns.max(start_ns);
        tracks |= span.track.0;
        all_start &= span.start_ns.is_some();
    }
    let bits = |number: u64| u64::BITS - number.leading_zeros();
    let row_bits = bits(spans.len() as u64);
    let time_bits = bits(last_ns.abs_diff(first_ns));
    if !all_start || row_bits + time_bits + bits(tracks.into()) >= u64::BITS {
        return spans.sort_by_cached_key(Span::order);
    }
    let word = |(row, span): (u64, &Span)| {
        (u64::from(span.track.0) << time_bits | span.start_ns.unwrap_or(0).abs_diff(first_ns)) << row_bits | row
    };
    let mut words: Vec<_> = (0..).zip(&*spans).map(word).collect();
    words.sort_unstable();
    let row_of = |word: u64| (word & ((1 << row_bits) - 1)) as usize;
    for tied in words.chunk_by_mut(|a, b| a >> row_bits == b >> row_bits).filter(|tied| tied.len() > 1) {
        tied.sort_by_key(|&word| spans[row_of(word)].order());
    }
    // The permutation is applied in place, a cycle at a time. A word is set to its own index once its span is in place.
    for first in 0..words.len() {
        let mut place = first;
        loop {
            let source = row_of(std::mem::replace(&mut words[place], place as u64));
            if source == first {
                break;
            }
            spans.swap(place, source);
            place = source;
        }
    }
}

/// Sorts any number of spans into [`Span::order`].
pub fn sorter() -> Sorter<Span> {
    Sorter::new(SORT_BYTES)
}
