use proptest::prelude::*;
use tracedock_model::{Event, SiteId, Span, TrackId, for_each_kind, testing};

use super::*;

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(64))]

    #[test]
    fn a_block_gives_back_exactly_its_events(batch in testing::batch()) {
        for_each_kind!(E => if !E::of(&batch).is_empty() {
            let mut expected = E::of(&batch).clone();
            let block = Block::encode(0, &mut expected.clone()).unwrap();
            let mut decoded: Vec<E> = Vec::new();
            block.decode(&mut decoded).unwrap();
            E::sort(&mut expected);
            prop_assert_eq!(&decoded, &expected);
            let positions = block.info.first_position..=block.info.last_position;
            prop_assert!(decoded.iter().all(|event| positions.contains(&event.position())));
        });
    }

    #[test]
    fn plain_spans_are_the_same_by_the_short_way_and_the_general_one(
        batches in prop::collection::vec(testing::batch(), 1..12),
    ) {
        let is_plain = |span: &Span| span.start_ns.is_some() && span.self_ns.is_some() && span.detail.is_none();
        let mut spans: Vec<_> = batches.into_iter().flat_map(|batch| batch.spans).filter(is_plain).collect();
        // Past a whole block of deltas, and with every width of them.
        spans.extend((0..1100).map(|n| Span::new(TrackId(3), SiteId(n), 1 << (n / 18), n.into()).flat()));
        Span::sort(&mut spans);
        let (columns, info) = plain_spans::gather_spans(0, &spans).unwrap();
        prop_assert_eq!(&info, &BlockInfo::describe(0, &spans));
        let quick = Block::new(info.clone(), file::write(Span::NAME, columns).unwrap());
        let mut packed = spans.clone();
        spans::subtract_predicted_self(&mut packed);
        let general = Block::new(info, file::write(Span::NAME, columns::gather(&packed)).unwrap());
        for block in [quick, general] {
            let mut short = Vec::<Span>::new();
            let mut long = Vec::<Span>::new();
            block.decode(&mut short).unwrap();
            block.decode_rows(&block.open::<Span, Error>(|_| Ok(())).unwrap(), &mut long).unwrap();
            prop_assert!(short == spans && long == spans);
        }
    }

    #[test]
    fn plain_spans_in_any_order_give_the_block_that_full_ones_do(
        shapes in prop::collection::vec((0..50i64, 0..9i64, 0..9i64, 0..5u32, 0..3u16), 1..200),
    ) {
        let plain = |(start_ns, self_ns, children_ns, site, depth)| {
            PlainSpan { start_ns, duration_ns: self_ns + children_ns, self_ns, site: SiteId(site), depth }
        };
        let mut plain: Vec<_> = shapes.into_iter().map(plain).collect();
        let full = Block::encode(0, &mut plain.iter().map(|span| span.on(TrackId(2))).collect::<Vec<_>>()).unwrap();
        let short = Block::encode_plain(0, TrackId(2), &mut plain).unwrap();
        prop_assert_eq!((short.info, short.data), (full.info, full.data));
    }

    #[test]
    fn a_damaged_block_is_a_named_error(batch in testing::batch(), at: prop::sample::Index, flip in 1..=255u8) {
        prop_assume!(!batch.spans.is_empty());
        let block = Block::encode(7, &mut batch.spans.clone()).unwrap();
        let mut flipped = block.data.to_vec();
        let at = at.index(block.data.len());
        flipped[at] ^= flip;
        for data in [flipped.into(), block.data.slice(..at)] {
            let error = Block { data, ..block.clone() }.decode::<Span>(&mut Vec::new()).unwrap_err();
            prop_assert!(matches!(error, Error::Damaged { seq: 7, .. }), "{error}");
            prop_assert!(error.to_string().starts_with("block 7 (spans) is damaged"));
        }
    }

    #[test]
    fn sorting_spans_is_stable_however_wide_their_times(
        shapes in prop::collection::vec((0..3u32, -4..4i64, 0..3i64), 0..80),
        shift in 0..61u32,
    ) {
        let span = |(site, (track, start, duration_ns))| Span::new(TrackId(track), SiteId(site), start << shift, duration_ns);
        let mut spans: Vec<_> = (0..).zip(shapes).map(span).collect();
        let mut expected = spans.clone();
        expected.sort_by_key(Span::order);
        Span::sort(&mut spans);
        prop_assert_eq!(spans, expected);
    }

    #[test]
    fn merged_blocks_are_a_stable_sort_whatever_the_memory(
        shapes in prop::collection::vec(prop::collection::vec((0..2u32, prop::option::of(0..12i64), 0..2i64), 1..9), 1..9),
        max_open_bytes in 0..2000usize,
    ) {
        let mut sites = (0..).map(SiteId);
        let mut span = |(track, start_ns, duration_ns)| {
            Span { start_ns, ..Span::new(TrackId(track), sites.next().unwrap(), 0, duration_ns) }
        };
        let mut groups: Vec<Vec<_>> = shapes.into_iter().map(|group| group.into_iter().map(&mut span).collect()).collect();
        let mut expected = groups.concat();
        expected.sort_by_key(Span::order);

        let loose = groups.pop().unwrap();
        groups.iter_mut().for_each(|spans| Span::sort(spans));
        let blocks: Vec<_> = (0..).zip(&groups).map(|(seq, spans)| BlockInfo::describe(seq, spans)).collect();
        let mut merge = SpanMerge::within(max_open_bytes, &blocks, loose);
        let mut read = |info: &BlockInfo| Ok::<_, std::io::Error>(std::mem::take(&mut groups[info.seq as usize]));
        prop_assert_eq!(std::iter::from_fn(|| merge.next(&mut read).unwrap()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_sorter_keeps_spans_whole(batch in testing::batch()) {
        let mut sorter = span_sorter();
        batch.spans.iter().for_each(|span| sorter.push(span).unwrap());
        let mut expected = batch.spans;
        expected.sort_by_key(Span::order);
        prop_assert_eq!(sorter.finish().unwrap().map(Result::unwrap).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_full_block_of_small_numbers_comes_back() {
    // Its columns end in more zeros than one zstd block holds.
    let spans: Vec<_> =
        (0..TARGET_ROWS as i64).map(|n| Span::new(TrackId(0), SiteId(0), 9 * n, n % 7).flat()).collect();
    let mut decoded = Vec::<Span>::new();
    Block::encode(0, &mut spans.clone()).unwrap().decode(&mut decoded).unwrap();
    assert!(decoded == spans);
}

#[test]
fn self_time_of_nested_spans_is_stored_as_zeros() {
    let span = |start_ns, duration_ns, depth, self_ns| {
        Span::new(TrackId(0), SiteId(0), start_ns, duration_ns).nested(depth, self_ns)
    };
    let mut spans = [span(10, 5, 1, 3), span(11, 2, 2, 2), span(20, 7, 1, 7), span(0, 100, 0, 80)];
    Span::sort(&mut spans);
    spans::subtract_predicted_self(&mut spans);
    // The root has 8 ns of children in some other block.
    assert_eq!(spans.map(|span| span.self_ns.unwrap()), [-8, 0, 0, 0]);
}
