//! What is special about storing spans: their self time, and sorting more of them than fit in memory.
//!
//! Self time stored as it is would be as large as the duration. It nearly always equals the duration less the children
//! in the same block, so only the difference from that is stored. The difference is 0 but for the few spans with
//! children in another block or overlapping ones, and the round trip is exact whatever the spans are.

use bytes::{Buf, BufMut};

use crate::model::{SiteId, Span, TrackId};
use crate::spill::{Sorter, Spill};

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

impl Spill for Span {
    type Key = (TrackId, Option<i64>, i64, Option<u16>);

    fn key(&self) -> Self::Key {
        self.order()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let numbers = [self.start_ns, self.duration_ns, self.self_ns, self.depth.map(i64::from)];
        out.put_u32_le(self.track.0);
        out.put_u32_le(self.site.0);
        out.put_u8(
            numbers.iter().rev().fold(self.open.into(), |flags, number| flags << 1 | u8::from(number.is_some())),
        );
        numbers.into_iter().flatten().for_each(|number| out.put_i64_le(number));
        if let Some(detail) = &self.detail {
            serde_json::to_writer(out, detail).expect("a span's detail is plain data");
        }
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let (track, site) = (TrackId(bytes.try_get_u32_le().ok()?), SiteId(bytes.try_get_u32_le().ok()?));
        let flags = bytes.try_get_u8().ok()?;
        let mut numbers = [None; 4];
        for (_, number) in numbers.iter_mut().enumerate().filter(|(bit, _)| flags >> bit & 1 == 1) {
            *number = Some(bytes.try_get_i64_le().ok()?);
        }
        let [start_ns, duration_ns, self_ns, depth] = numbers;
        let detail = if bytes.is_empty() { None } else { Some(serde_json::from_slice(bytes).ok()?) };
        let depth = depth.map(|depth| depth as u16);
        Some(Self { track, site, start_ns, duration_ns, self_ns, depth, open: flags >> 4 == 1, detail })
    }
}
