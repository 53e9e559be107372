use itertools::Itertools;
use proptest::prelude::*;
use tracedock_model::{IntervalKind, Level};

use super::*;

const OBTAIN: Item = Item::LockObtain { shared: false };
const RELEASE: Item = Item::LockRelease { shared: false };

/// Name, start, duration, self time and depth of each ended span, in order.
fn spans(loaded: &Loaded) -> Vec<(&str, i64, i64, i64, u16)> {
    let spans = loaded.events.spans.iter().filter(|span| !span.open).sorted_by_key(|span| span.order());
    let name = |span: &Span| loaded.catalog.site(span.site).name.as_str();
    let row = |span: &Span| Some((name(span), span.start_ns?, span.duration_ns?, span.self_ns?, span.depth?));
    spans.map(|span| row(span).unwrap()).collect()
}

fn intervals(loaded: &Loaded, kind: IntervalKind) -> Vec<(i64, Option<i64>)> {
    let of_kind = loaded.events.intervals.iter().filter(|interval| interval.kind == kind);
    of_kind.map(|interval| (interval.start_ns, interval.duration_ns)).collect()
}

#[test]
fn zones_nest_across_threads_and_batches() {
    for number in [64, 83] {
        let mut items = Items::new(number);
        items.thread(1).begin("outer", 100).begin("a", 10).end(5).thread(2).begin("other", 50).end(1);
        items.thread(1).begin("a", 120).begin("b", 1).end(2).end(3).end(74).begin("open", 1);
        let loaded = items.decode();
        let expected = [
            ("outer", 100, 100, 89, 0),
            ("a", 110, 5, 5, 1),
            ("a", 120, 6, 4, 1),
            ("b", 121, 2, 2, 2),
            ("other", 50, 1, 1, 0),
        ];
        assert_eq!(spans(&loaded), expected);
        assert_eq!(loaded.counts().open_spans, 1);
    }
}

#[test]
fn a_batch_is_in_span_order_without_sorting() {
    let mut items = Items::new(83);
    items.thread(1).begin("a", 10).thread(2).begin("b", 1).begin("c", 1).end(1).end(1);
    items.thread(1).begin("d", 20).end(1).end(1);
    let mut decoder = items.decoder(0, Limits::default());
    let mut loaded = Loaded::default();
    decoder.feed(&items.bytes, &mut loaded).unwrap();
    decoder.commit(&mut loaded).unwrap();
    assert_eq!(loaded.events.spans.len(), 4);
    assert!(loaded.events.spans.is_sorted_by_key(Span::order));
}

#[test]
fn each_width_of_delta_starts_where_the_narrower_one_ends() {
    let mut items = Items::new(82);
    items.begin("a", 0).item(Item::ZoneEnd(Delta::U32), fields![1u32]);
    items.begin("b", 0).item(Item::ZoneEnd(Delta::Wide), fields![1i64]);
    items.begin("c", 0).item(Item::ZoneEnd(Delta::Wide), fields![-1i64]);
    let loaded = items.decode();
    assert_eq!(spans(&loaded).iter().map(|span| span.2).collect::<Vec<_>>(), [65537, 65537 + (1 << 32), 0]);
    assert_eq!(loaded.reported("negative_duration"), 1);
}

#[test]
fn a_zone_ended_out_of_turn_keeps_its_own_duration() {
    let mut items = Items::new(76);
    items.item(Item::ZoneValidation, fields![1u32]).begin("first", 10);
    items.item(Item::ZoneValidation, fields![2u32]).begin("second", 10);
    for id in [9u32, 1, 2] {
        items.item(Item::ZoneValidation, fields![id]).end(100);
    }
    let loaded = items.decode();
    assert_eq!(spans(&loaded), [("first", 10, 210, 210, 0), ("second", 20, 300, 300, 1)]);
    assert_eq!((loaded.reported("misnested_zone"), loaded.reported("zone_not_open")), (1, 1));
    assert_eq!(loaded.state(), "complete");
}

#[test]
fn zones_past_the_depth_limit_are_a_counted_loss() {
    let mut items = Items::new(83);
    items.begin("kept", 1).begin("deep", 1).string("text").item(Item::ZoneText, &[]).end(1).end(1);
    let (loaded, _) = items.decode_with(0, Limits { max_depth: 1, ..Limits::default() });
    assert_eq!(spans(&loaded), [("kept", 1, 3, 3, 0)]);
    assert_eq!(loaded.events.spans[0].detail, None);
    assert_eq!((loaded.reported("zone_too_deep"), loaded.state()), (1, "partial"));
}

#[test]
fn a_full_table_ends_the_capture_and_names_the_flag() {
    let mut items = Items::new(83);
    for index in 0..100u64 {
        items.begin(&index.to_string(), 1).end(1);
    }
    let (loaded, ending) = items.decode_with(0, Limits { max_sites: 10, ..Limits::default() });
    assert_eq!((loaded.counts().spans, &*ending.reason()), (10, "limit_exceeded"));
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("--max-sites"));

    let (loaded, _) = items.decode_with(0, Limits { max_reader_memory: 1000, ..Limits::default() });
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("--max-reader-memory"));
}

#[test]
fn dropped_items_still_move_their_clock() {
    let mut items = Items::new(76);
    items.item(Item::PlotDouble, fields![1u64, 100i64, f64::NAN]).begin("a", 1).end(1);
    items.item(Item::ThreadWakeup, fields![30i64]).item(Item::WaitSample(Delta::Plain), fields![10i64]);
    items.item(Item::Sample(Delta::Plain), fields![2i64, 1u32]);
    let loaded = items.decode();
    assert_eq!(spans(&loaded)[0].1, 101);
    assert_eq!(loaded.events.samples[0].time_ns, Some(42));
    assert_eq!((loaded.reported("plot_not_finite"), loaded.reported("not_stored")), (1, 2));
}

#[test]
fn the_profilers_own_log_is_not_a_message() {
    let mut items = Items::new(83);
    let [plain, literal] = [false, true].map(|literal| Item::Message { literal, color: false, stack: false });
    items.string("own").item(plain, fields![1i64, 0x21u8]).item(literal, fields![2i64, 0x7730u64]);
    items.with_tail(Item::StringAnswer, fields![0x77u64], b"careful").item(literal, fields![3i64, 0x8820u64]);
    let messages = items.decode().events.messages;
    let messages: Vec<_> = messages.iter().map(|message| (&*message.text, message.level)).collect();
    assert_eq!(messages, [("careful", Some(Level::Warning)), ("(text at 0x88)", Some(Level::Info))]);
}

#[test]
fn split_samples_are_joined_and_inlined_frames_unfold() {
    let mut items = Items::new(83);
    for address in [0x10u64, 0x20] {
        let delta = if address == 0x10 { 9u16 } else { 0 };
        items.with_tail(Item::StackPayload, &[], fields![address]).item(Item::Sample(Delta::U16), fields![1u32, delta]);
    }
    items.string("game").item(Item::AddressAnswer, fields![0x10u64, 2u8]);
    items.string("inlined").item(Item::AddressFrame, &[]).string("real + 24").item(Item::AddressFrame, &[]);
    let (loaded, _) = items.decode_with(8, Limits::default());
    assert_eq!(Vec::from_iter(loaded.folded("cpu")), [("0x20;real;inlined".to_owned(), 100)]);
}

#[test]
fn a_lua_stack_goes_on_top_of_the_native_one() {
    let mut items = Items::new(76);
    let frame = [fields![1u8, 3u32, 4u16], &b"tick"[..], fields![5u16], b"a.lua"].concat();
    items.with_tail(Item::StackPayload, &[], fields![0x10u64]).with_tail(Item::ScriptStackPayload, &[], &frame);
    items.item(Item::ThreadStack, &[]).location("z").item(Item::ZoneBeginInline { stack: true }, &[]).end(1);
    let loaded = items.decode();
    let stack = &loaded.events.spans[0].detail.as_ref().unwrap().stack;
    assert_eq!(stack.iter().map(|&id| &*loaded.catalog.site(id).name).collect::<Vec<_>>(), ["tick", "0x10"]);
}

#[test]
fn gpu_times_may_come_in_any_order_and_the_counter_may_wrap() {
    let mut items = Items::new(83);
    let top = (1i64 << 36) - 100;
    items.item(Item::GpuContext, fields![1000i64, top, 1u32, 2f32]);
    let begin = Item::GpuBegin { inline: true, stack: false, serial: true };
    items.location("pass").item(begin, fields![0i64, 1u32, 0u16]);
    items.location("draw").item(begin, fields![0i64, 1u32, 1u16]);
    for query in [2u16, 3] {
        items.item(Item::GpuEnd { serial: true }, fields![0i64, 0u32, query]);
    }
    let mut last = 0;
    for (query, ticks) in [(0u16, top + 10), (1, top + 20), (3, 50), (2, 30), (9, 60)] {
        items.item(Item::GpuTime, fields![ticks - std::mem::replace(&mut last, ticks), query]);
    }
    let loaded = items.decode();
    assert_eq!(spans(&loaded), [("pass", 1020, 280, 60, 0), ("draw", 1040, 220, 220, 1)]);
    assert_eq!(loaded.reported("unknown_gpu_query"), 1);
}

#[test]
fn a_discard_frees_every_block_of_its_pool() {
    let mut items = Items::new(74);
    for address in 1..=20u64 {
        items.item(Item::PoolPayload, fields![7u64]);
        items.item(Item::Alloc { named: true, stack: false }, fields![1i64, 1u32, address, 1u64 << 40]);
    }
    items.item(Item::Discard, fields![1i64, 1u32, 7u64]).with_tail(Item::StringAnswer, fields![7u64], b"arena");
    let loaded = items.decode();
    let freed = loaded.events.allocations.iter().filter(|event| event.is_free);
    assert_eq!(freed.map(|event| event.bytes).sum::<i64>(), 20 << 40);
    let last = loaded.events.points.last().unwrap();
    assert_eq!((&*loaded.catalog.counter(last.counter).name, last.value), ("memory.arena", 0.0));
}

#[test]
fn a_release_that_the_next_owner_overtook_does_not_end_its_hold() {
    let mut items = Items::new(83);
    items.item(OBTAIN, fields![1u32, 5u32, 10i64]).item(OBTAIN, fields![2u32, 5u32, 10i64]);
    items.item(RELEASE, fields![5u32, 1i64]).item(RELEASE, fields![5u32, 99i64]).item(RELEASE, fields![5u32]);
    items.item(Item::LockWait { shared: false }, fields![1u32, 5u32, 1i64]);
    let loaded = items.decode();
    assert_eq!(intervals(&loaded, IntervalKind::LockHold), [(10, Some(10)), (20, Some(100))]);
    assert_eq!(intervals(&loaded, IntervalKind::LockWait), [(121, None)]);
    assert_eq!(loaded.reported("lock_not_held"), 1);
}

#[test]
fn an_owner_that_comes_back_before_an_overtaken_release_arrives_had_released() {
    let mut items = Items::new(83);
    items.item(OBTAIN, fields![1u32, 5u32, 10i64]).item(OBTAIN, fields![2u32, 5u32, 10i64]);
    for _ in 0..2 {
        items.item(RELEASE, fields![5u32, 3i64]).item(OBTAIN, fields![2u32, 5u32, 7i64]);
    }
    items.item(RELEASE, fields![5u32, 1i64]).item(RELEASE, fields![5u32, 2i64]);
    let loaded = items.decode();
    let holds = [(10, Some(10)), (20, Some(3)), (30, Some(3)), (40, Some(3))];
    assert_eq!((intervals(&loaded, IntervalKind::LockHold), loaded.reported("lock_not_held")), (holds.into(), 0));
}

#[test]
fn a_lock_that_is_known_to_be_recursive_stays_held_through_an_overtaken_release() {
    let mut items = Items::new(83);
    items.item(OBTAIN, fields![1u32, 5u32, 10i64]).item(OBTAIN, fields![1u32, 5u32, 1i64]);
    items.item(RELEASE, fields![5u32, 1i64]).item(OBTAIN, fields![2u32, 5u32, 8i64]);
    items.item(RELEASE, fields![5u32, 1i64]).item(OBTAIN, fields![2u32, 5u32, 1i64]);
    items.item(RELEASE, fields![5u32, 1i64]).item(RELEASE, fields![5u32, 7i64]);
    let mut holds = intervals(&items.decode(), IntervalKind::LockHold);
    holds.sort_unstable();
    assert_eq!(holds, [(10, Some(10)), (11, Some(1)), (20, Some(10)), (22, Some(1))]);
}

#[test]
fn frames_run_between_marks_and_a_section_may_be_left_first() {
    let mut items = Items::new(83);
    for (time, set) in [(20i64, 0u64), (30, 7), (50, 0), (70, 7)] {
        items.item(Item::FrameMark, fields![time, set]);
    }
    items.item(Item::SectionLeave, fields![90i64, 1u32]).string("load").item(Item::SectionEnter, fields![-30i64, 1u32]);
    let loaded = items.decode();
    assert_eq!(intervals(&loaded, IntervalKind::Frame), [(5, Some(15)), (20, Some(30)), (30, Some(40))]);
    assert_eq!(intervals(&loaded, IntervalKind::Section), [(60, Some(30))]);
}

#[test]
fn addresses_wait_for_names_are_windowed_and_stop_once_the_client_cannot_resolve() {
    let mut items = Items::new(64);
    items.item(Item::PlotInt, fields![7u64]);
    for address in 1..=9000u64 {
        items.with_tail(Item::StackPayload, &[], fields![address]);
    }
    let mut decoder = items.decoder(0, Limits::default());
    let mut loaded = Loaded::default();
    let mut queries = Vec::new();
    decoder.feed(&items.bytes, &mut loaded).unwrap();
    decoder.encode_queries(&mut queries);
    assert_eq!(std::mem::take(&mut queries), *fields![4u8, 7u64, 0u32]);

    decoder.feed(&Items::new(64).item(Item::PlotNameAnswer, fields![7u64]).bytes, &mut loaded).unwrap();
    decoder.encode_queries(&mut queries);
    assert_eq!((queries.len(), queries[0]), (2000 * 13, 9));

    let refusals = Items::new(64).item(Item::NoAnswer, &[]).bytes.repeat(2000);
    decoder.feed(&refusals, &mut loaded).unwrap();
    assert_eq!(decoder.open_queries(), 0);
}

/// Well-formed items with arbitrary fields. Small values make ids meet, and extreme ones find overflows.
fn arbitrary_items() -> impl Strategy<Value = Items> {
    const BYTES: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0x7f, 0x80, 0xff];
    let bytes =
        any::<u128>().prop_map(|bits| Vec::from_iter((0..32).map(|at| BYTES[(bits >> (4 * at)) as usize & 15])));
    let item = (any::<prop::sample::Index>(), bytes);
    (prop::sample::select(&[64, 76, 83]), prop::collection::vec(item, 0..300)).prop_map(|(number, picks)| {
        let mut items = Items::new(number);
        items.item(Item::GpuContext, fields![0i64, 0i64, 0u32, 1f32]);
        for (index, bytes) in picks {
            let shape = *index.get(&items.shapes);
            match shape.tail {
                _ if shape.item == Item::Ignored => &mut items,
                Tail::None => items.item(shape.item, &bytes),
                _ => items.with_tail(shape.item, &bytes, &bytes[8..]),
            };
        }
        items
    })
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(48))]

    #[test]
    fn zones_in_runs_equal_zones_taken_one_at_a_time(
        number in prop::sample::select(&[76, 83]),
        max_depth in prop::sample::select(&[6, 65_000]),
        begins_in_32 in 14..28u8,
        picks in prop::collection::vec(any::<(u8, u16)>(), 0..900),
    ) {
        let widths: &[_] = if number == 76 { &[Delta::Plain] } else { &[Delta::U16, Delta::U32, Delta::Wide] };
        let mut items = Items::new(number);
        let mut ends = Vec::new();
        for (kind, value) in picks {
            let width = widths[usize::from(value) % widths.len()];
            let delta = if value < 200 { -9 } else { i64::from(value) }.to_le_bytes();
            let delta = &delta[..match width { Delta::U16 => 2, Delta::U32 => 4, _ => 8 }];
            // The second and third pointers share a cache slot.
            let pointer = [0, 0x40, 0x20040].get(usize::from(value >> 8)).unwrap_or(&0x60u64);
            match kind {
                0 if value % 2 == 0 => items.item(Item::ZoneValue, fields![value]),
                _ if kind % 32 < begins_in_32 => items.item(Item::ZoneBegin(width), &[delta, fields![pointer]].concat()),
                _ => items.item(Item::ZoneEnd(width), delta),
            };
            ends.push(items.bytes.len());
        }
        let [in_runs, singly] = [&[items.bytes.len()][..], &ends].map(|ends| {
            let mut decoder = items.decoder(0, Limits { max_depth, ..Limits::default() });
            let mut loaded = Loaded::default();
            let mut start = 0;
            for &end in ends {
                decoder.feed(&items.bytes[std::mem::replace(&mut start, end)..end], &mut loaded).unwrap();
            }
            decoder.finish(Ending::Finished, &mut loaded);
            (loaded.events, loaded.diagnostics)
        });
        prop_assert_eq!(in_runs, singly);
    }

    #[test]
    fn any_well_formed_items_are_taken(items in arbitrary_items()) {
        let (_, ending) = items.decode_with(8, Limits::default());
        prop_assert!(matches!(ending, Ending::Finished | Ending::Crashed(_)), "{ending:?}");
    }

    #[test]
    fn a_cut_or_corrupt_frame_keeps_the_zones_before_the_damage(
        rest in arbitrary_items(),
        at: prop::sample::Index,
        corruption: Option<u8>,
    ) {
        let mut items = Items::new(rest.protocol.number());
        items.begin("intact", 1).end(1);
        let at = items.bytes.len() + at.index(rest.bytes.len());
        items.bytes.extend(&rest.bytes);
        match corruption {
            Some(byte) => items.bytes[at] = byte,
            None => items.bytes.truncate(at),
        }
        let (loaded, ending) = items.decode_with(0, Limits::default());
        prop_assert!(loaded.stats().contains_key("intact"));
        prop_assert_eq!(loaded.state() == "complete", matches!(ending, Ending::Finished));
    }
}

#[test]
fn a_windows_sample_at_a_switch_to_its_thread_is_a_wait() {
    for number in [64, 76] {
        let mut items = Items::new(number);
        let sample = |items: &mut Items, thread: u32, delta: i64, address: u64| {
            items.with_tail(Item::StackPayload, &[], fields![address]);
            items.item(Item::Sample(Delta::Plain), fields![delta, thread]);
        };
        // A wait in two halves, and another thread's sample at the same time.
        items.item(Item::ContextSwitch, fields![100i64, 9u32, 1u32]);
        sample(&mut items, 1, 0, 0xa);
        sample(&mut items, 1, 0, 0xb);
        sample(&mut items, 2, 0, 0xc);
        // A sample at the time of a switch away from its thread.
        sample(&mut items, 1, 50, 0xd);
        items.item(Item::ContextSwitch, fields![0i64, 1u32, 0u32]);
        // A wait that comes ahead of its switch, and of a later sample.
        sample(&mut items, 1, 50, 0xe);
        sample(&mut items, 1, 50, 0xf);
        items.item(Item::ContextSwitch, fields![-50i64, 0u32, 1u32]);
        items.item(Item::ContextSwitch, fields![5_000_000_000i64, 1u32, 0u32]);

        let (loaded, _) = items.decode_with(8 | 16, Limits::default());
        assert_eq!(Vec::from_iter(loaded.folded("cpu")), ["0xc", "0xd", "0xf"].map(|name| (name.to_owned(), 100)));
        let waits = loaded.diagnostics.iter().find(|diagnostic| diagnostic.message.contains("waiting threads"));
        assert_eq!(waits.unwrap().count, 2);
        assert_eq!(items.decode_with(8, Limits::default()).0.counts().samples, 5);
    }
}

#[test]
fn a_zone_keeps_every_value() {
    let mut items = Items::new(83);
    items.begin("one", 1).item(Item::ZoneValue, fields![3u64]).end(1);
    items.begin("two", 1).item(Item::ZoneValue, fields![3u64]).item(Item::ZoneValue, fields![u64::MAX]).end(1);
    let loaded = items.decode();
    let attributes = loaded.events.spans.iter().map(|span| span.detail.as_ref().unwrap().attributes.as_json());
    assert_eq!(Vec::from_iter(attributes), [r#"{"value":3}"#, r#"{"value":[3,18446744073709551615]}"#]);
}

#[test]
fn memory_events_inside_a_fiber_are_on_its_track() {
    let mut items = Items::new(83);
    let allocate = Item::Alloc { named: false, stack: false };
    items.item(allocate, fields![1i64, 7u32, 0x10u64, 8u32]).item(Item::FiberEnter, fields![1i64, 0x99u64, 7u32]);
    items.item(allocate, fields![1i64, 7u32, 0x20u64, 8u32]).item(allocate, fields![1i64, 8u32, 0x30u64, 8u32]);
    items.item(Item::Free { named: false }, fields![1i64, 7u32, 0x10u64]).item(Item::FiberLeave, fields![1i64, 7u32]);
    items.item(Item::Free { named: false }, fields![1i64, 7u32, 0x20u64]);
    let loaded = items.decode();
    let threads = loaded.events.allocations.iter().map(|event| loaded.catalog.track(event.track.unwrap()).tid);
    assert_eq!(Vec::from_iter(threads), [Some(7), None, Some(8), None, Some(7)]);
}
