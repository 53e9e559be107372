//! Where to split events into blocks, so that a query for a short time range reads few of them.

use tracedock_blocks::{Stored, TARGET_ROWS};
use tracedock_model::Span;

/// Fewer spans than this are read so quickly that a block of their own is not worth its space.
pub const MIN_ROWS: usize = TARGET_ROWS / 16;
/// A block ends once the texts, attributes and stacks of its events take this much memory.
const MAX_HEAP_BYTES: usize = 16 << 20;
const MAX_LONG_SPANS: usize = 1024;
/// How many spans are looked at to tell how much time the others cover.
const PROBES: usize = 64;

/// Splits the events into pieces, none of them empty. Any split is correct; some are only slower to query.
pub fn into_blocks<E: Stored>(events: &mut [E]) -> Vec<&mut [E]> {
    let lengths = match E::as_spans(events) {
        Some(spans) => span_lengths(spans),
        None => vec![events.len()],
    };
    let mut rest = events;
    let mut blocks = Vec::new();
    for length in lengths.into_iter().filter(|length| *length > 0) {
        let piece = rest.split_off_mut(..length).expect("the lengths add up to the whole");
        blocks.extend(evenly(piece).flat_map(by_weight));
    }
    blocks
}

/// Splits the events, of which there must be some, into the fewest blocks that hold them.
pub fn evenly<E>(events: &mut [E]) -> impl Iterator<Item = &mut [E]> {
    events.chunks_mut(events.len().div_ceil(events.len().div_ceil(TARGET_ROWS * 5 / 4)))
}

/// Splits by memory, since a query holds a whole block and deep stacks or long texts make few events large.
fn by_weight<E: Stored>(mut events: &mut [E]) -> impl Iterator<Item = &mut [E]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let is_last = |event: &E| {
            bytes += event.heap_bytes();
            bytes >= MAX_HEAP_BYTES
        };
        let length = events.iter().position(is_last).map_or(events.len(), |last| last + 1);
        events.split_off_mut(..length).filter(|piece| !piece.is_empty())
    })
}

/// The lengths of pieces that give each busy track its own blocks. One thread's events can arrive seconds behind
/// another's, and a block of both would cover all the time between. Fast sources hand spans over by track, so a binary
/// search finds the boundaries.
fn span_lengths(mut spans: &mut [Span]) -> Vec<usize> {
    let mut lengths = Vec::new();
    while !spans.is_empty() {
        let track = spans[spans.len().min(MIN_ROWS) - 1].track;
        let end = spans.partition_point(|span| span.track <= track);
        // A quiet track that precedes a busy one is split off, so that it does not widen the busy track's block.
        let start = spans[..end].partition_point(|span| span.track < track);
        let length = match (start, end) {
            (1.., _) if end - start >= MIN_ROWS => start,
            (_, MIN_ROWS..) => end,
            _ => spans.len(),
        };
        let piece = spans.split_off_mut(..length).expect("it is within the spans");
        let long = put_long_spans_first(piece);
        lengths.extend([long, length - long]);
    }
    lengths
}

/// Moves the few spans that outlast all the others together to the front, and counts them. One such span among the rest
/// would have the whole block read for every tile that it crosses.
fn put_long_spans_first(spans: &mut [Span]) -> usize {
    if spans.len() < MIN_ROWS {
        return 0;
    }
    let mut starts: Vec<_> = spans.iter().step_by(spans.len() / PROBES).filter_map(|span| span.start_ns).collect();
    starts.sort_unstable();
    // The earliest starts are left out, since the long spans may be among them.
    let Some((first_ns, last_ns)) = starts.get(PROBES / 8).zip(starts.last()) else { return 0 };
    let long_ns = last_ns.saturating_sub(*first_ns).saturating_mul(2);
    let is_long = |span: &Span| span.open || span.duration_ns.is_some_and(|duration_ns| duration_ns > long_ns);
    let long = spans.iter().filter(|span| is_long(span)).count();
    if long > MAX_LONG_SPANS {
        return 0;
    }
    if !spans[..long].iter().all(is_long) {
        spans.sort_by_key(|span| !is_long(span));
    }
    long
}

#[cfg(test)]
mod tests {
    use tracedock_model::{SiteId, TrackId};

    use super::*;

    fn lengths(mut spans: Vec<Span>) -> Vec<usize> {
        into_blocks(&mut spans).iter().map(|block| block.len()).collect()
    }

    fn run(track: u32, count: i64) -> Vec<Span> {
        (0..count).map(|start_ns| Span::new(TrackId(track), SiteId(0), start_ns, 1)).collect()
    }

    #[test]
    fn busy_tracks_get_their_own_blocks_and_quiet_ones_share() {
        assert_eq!(
            lengths([run(0, 10), run(1, 10), run(2, 9000), run(3, 5000), run(4, 7)].concat()),
            [20, 9000, 5000, 7]
        );
        assert_eq!(lengths([run(0, 3000), run(1, 3000), run(2, 100)].concat()), [6000, 100]);
        assert_eq!(lengths(run(0, 100_000)), [50_000, 50_000]);
    }

    #[test]
    fn deep_stacks_make_smaller_blocks() {
        let mut spans = run(0, 150);
        spans.iter_mut().for_each(|span| span.detail_mut().stack = vec![SiteId(0); 1 << 16]);
        assert_eq!(lengths(spans), [64, 64, 22]);
    }

    #[test]
    fn a_span_that_outlasts_its_block_gets_another() {
        let mut spans = run(0, 9000);
        spans[4000].duration_ns = Some(1_000_000);
        assert_eq!(lengths(spans), [1, 8999]);
    }
}
