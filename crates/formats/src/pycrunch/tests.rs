//! The expected values are from the package's own protobuf classes.

use serde_json::{Value, json};
use tracedock_model::limits::Limits;
use tracedock_model::{Step, wire};

use super::Pycrunch;
use crate::common::protobuf;
use crate::testing::{Loaded, fixture, read, read_growing, read_run, read_within};

const HEADER_BYTES: usize = 16_400;

fn short() -> Vec<u8> {
    fixture("pycrunch-trace/short.pycrunch-trace")
}

/// A recording of 1805 events: its header, four records of events, its sources and its metadata.
fn long() -> [Vec<u8>; 7] {
    let bytes = wire::inflate(&fixture("pycrunch-trace/long.pycrunch-trace.gz").into(), 1 << 20).unwrap();
    let borders = [0, HEADER_BYTES, 60_446, 105_600, 150_897, 178_643, 179_140, bytes.len()];
    std::array::from_fn(|index| bytes[borders[index]..borders[index + 1]].to_vec())
}

fn join(parts: &[&[u8]]) -> Loaded {
    read(parts.concat()).unwrap()
}

fn message<'a>(loaded: &'a Loaded, code: &str) -> &'a str {
    &loaded.diagnostics.iter().find(|diagnostic| diagnostic.code.as_str() == code).unwrap().message
}

fn assert_same_as_undamaged(loaded: &Loaded) {
    let clean = read(long().concat()).unwrap();
    assert_eq!((clean.counts().spans, clean.counts().steps, clean.diagnostics.len()), (301, 1203, 0));
    assert_eq!((loaded.state(), loaded.counts()), ("complete", clean.counts()));
    assert!(loaded.events.steps == clean.events.steps && loaded.events.spans == clean.events.spans);
}

#[test]
fn calls_become_spans_with_their_arguments_and_results() {
    let loaded = read(short()).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("pycrunch-trace", "complete"));
    let spans: Vec<_> = loaded.events.spans.iter().map(|s| (s.start_ns, s.duration_ns, s.self_ns, s.depth)).collect();
    let expected = [(182_322, 35_056, 35_056, 1), (245_390, 25_878, 25_878, 1), (128_481, 169_127, 108_193, 0)];
    assert_eq!(spans, expected.map(|(start, all, own, depth)| (Some(start), Some(all), Some(own), Some(depth))));
    let attributes = loaded.events.spans[1].detail.as_ref().unwrap().attributes.to_map();
    assert_eq!(Value::from(attributes), json!({"item": "café \"x\"", "qty": "1", "__return": "1.25"}));
    assert_eq!(loaded.about.started_at_unix_ns, 1_798_175_361_522_619_000);
}

#[test]
fn lines_become_steps_that_point_into_the_source() {
    let loaded = read(short()).unwrap();
    assert!(loaded.events.steps.iter().map(|step| step.index).eq(0..11));
    let step = &loaded.events.steps[4];
    let site = loaded.catalog.site(step.site);
    assert_eq!((&*site.name, &*site.file, site.line), ("price", "/srv/demo/py/shop.py", 9));
    assert_eq!((step.time_ns, step.depth), (Some(202_510), 2));
    assert_eq!(step.variables.as_json(), r#"{"item":"café \"x\"","qty":"0","unit":"1.25"}"#);
    let [source] = &loaded.events.sources[..] else { panic!("the two files that were unreadable have no source") };
    assert_eq!((&source.file, source.text.lines().nth(8)), (&site.file, Some("    return unit * qty")));
}

#[test]
fn sources_are_decoded_as_they_declare() {
    assert_eq!(super::run::decode_source(b"#!python\n# coding: latin-1\n'\xe9'"), "#!python\n# coding: latin-1\n'é'");
    assert_eq!(super::run::decode_source("\u{feff}'é'".as_bytes()), "'é'");
}

/// The damage behind the viewer's "Invalid wire type: 6".
#[test]
fn a_header_without_its_payload_costs_only_that_chunk() {
    let [header, a, b, c, d, sources, metadata] = long();
    let loaded = join(&[&header, &a, &b[..8], &c, &d, &sources, &metadata]);
    assert_eq!((loaded.state(), loaded.counts().steps, loaded.counts().sources), ("partial", 1203 - 334, 1));
    assert!(message(&loaded, "broken_framing").starts_with("the 8 bytes at byte 60446 "));
    let lost = "500 of the 1805 events that were traced are not in the file, most likely before step 333 and the record \
                at byte 60454;";
    assert!(message(&loaded, "events_lost").starts_with(lost));
    assert_eq!(loaded.stats()["checkout"].count, 1);
}

#[test]
fn a_torn_chunk_keeps_its_whole_events_and_so_does_all_that_follows() {
    let [header, a, b, c, d, sources, metadata] = long();
    let clean = read(long().concat()).unwrap();
    // More than the length of an event, so that the cut falls on every part of one.
    for cut in 3000..3090 {
        let loaded = join(&[&header, &a[..cut], &d]);
        let (kept, rest) = loaded.events.steps.split_at(loaded.events.steps.len() - 203);
        let whole = protobuf::fields(&a[8..cut]).flatten();
        let lines = whole.filter(|field| matches!(field, (1, protobuf::Value::Bytes([0x0a, 4, ..]))));
        assert_eq!(kept.len(), lines.count(), "cut at {cut}");
        let same = |(a, b): (&Step, &Step)| (a.time_ns, &a.variables) == (b.time_ns, &b.variables);
        assert!(
            kept.iter().zip(&clean.events.steps).all(same) && rest.iter().zip(&clean.events.steps[1000..]).all(same)
        );
        assert_eq!(loaded.catalog.site(kept[0].site).file, "/srv/demo/py/shop.py");
        assert_eq!(loaded.stats()["checkout"].durations, clean.stats()["checkout"].durations);
    }
    let loaded = join(&[&header, &a, &b[..3000], &c, &d, &sources, &metadata]);
    assert_eq!(loaded.state(), "partial");
    assert!(message(&loaded, "torn_record").starts_with("the record at byte 60446 breaks off"));
}

#[test]
fn interleaved_writers_lose_nothing() {
    let [header, a, b, c, d, sources, metadata] = long();
    let tags_first = join(&[&header, &a, &b[..4], &c[..4], &c[4..], &b[4..], &d, &sources, &metadata]);
    assert_same_as_undamaged(&tags_first);
    assert!(tags_first.reported("broken_framing") > 0);
    assert_same_as_undamaged(&join(&[&header, &a[..8], &b[..8], &a[8..], &b[8..], &c, &d, &sources, &metadata]));
    assert_same_as_undamaged(&join(&[&header, &a, &b, &c, &sources[..8], &d, &sources[8..], &metadata[8..]]));
}

#[test]
fn chunks_are_put_back_in_order_even_after_the_metadata() {
    let [header, a, b, c, d, sources, metadata] = long();
    assert_same_as_undamaged(&join(&[&header, &c, &a, &d, &sources, &metadata, &b]));
    assert_same_as_undamaged(&join(&[&header, &sources, &metadata, &d, &c, &b, &a]));
}

#[test]
fn a_dropped_chunk_never_joins_two_different_calls() {
    let loaded = read(fixture("pycrunch-trace/lost-chunk.pycrunch-trace.gz")).unwrap();
    let counts = loaded.counts();
    assert_eq!((loaded.state(), counts.steps, counts.spans, counts.open_spans), ("partial", 451, 150, 1));
    assert_eq!((loaded.stats()["work"].count, loaded.reported("unpaired_exits")), (1, 1));
    assert!(message(&loaded, "events_lost").starts_with("500 of the 1253 events"));
}

#[test]
fn a_killed_program_leaves_its_calls_open() {
    let [header, a, ..] = long();
    let loaded = join(&[&header, &a]);
    assert_eq!((loaded.state(), loaded.counts().spans, loaded.counts().open_spans), ("partial", 83, 1));
    assert!(message(&loaded, "truncated").starts_with("the file ends at byte 60446, after 500 events"));
    assert_eq!(join(&[&header]).state(), "empty");
}

#[test]
fn a_growing_file_shows_each_chunk_and_the_calls_in_progress() {
    let [header, a, b, c, d, sources, metadata] = long();
    let (seen, loaded) = read_growing(&Pycrunch, &[&header, &a, &c, &b, &[d, sources, metadata].concat()]);
    let seen: Vec<_> = seen.iter().map(|counts| (counts.steps, counts.open_spans)).collect();
    assert_eq!(seen, [(0, 0), (333, 1), (333, 1), (1000, 2), (1203, 0)]);
    assert_same_as_undamaged(&loaded);
}

#[test]
fn a_second_recording_in_the_file_gets_a_track_of_its_own() {
    let loaded = join(&[&short(), &short()[HEADER_BYTES..]]);
    assert_eq!((loaded.counts().spans, loaded.catalog.tracks().len(), loaded.counts().sources), (6, 2, 1));
    assert!(loaded.events.steps.iter().map(|step| step.index).eq(0..22));
    assert_eq!(loaded.reported("several_recordings"), 1);
}

#[test]
fn the_side_file_is_refused_alone_and_harmless_beside_its_recording() {
    let side = fixture("pycrunch-trace/short.meta.json");
    assert!(read(&side).err().unwrap().to_string().contains("send session.chunked.pycrunch-trace"));
    let loaded = read_run(&[("pycrunch-trace.meta.json", &side), ("session", &short())]).unwrap();
    assert_eq!((loaded.state(), loaded.counts().steps, loaded.diagnostics.len()), ("complete", 11, 0));
}

#[test]
fn memory_is_needed_for_one_chunk_and_not_for_the_file() {
    let within = |max_reader_memory| read_within(Limits { max_reader_memory, ..Limits::default() }, long().concat());
    assert_same_as_undamaged(&within(80_000).unwrap());
    assert!(within(20_000).err().unwrap().to_string().contains("--max-reader-memory"));
}

#[test]
fn an_outer_recording_whose_start_was_deleted_is_partial() {
    let [.., d, sources, metadata] = long();
    let loaded = join(&[&short(), &d, &sources, &metadata]);
    assert_eq!((loaded.reported("several_recordings"), loaded.reported("start_overwritten")), (1, 2));
}

#[test]
fn a_chunk_that_comes_after_the_wait_for_it_is_marked_late() {
    let chunk = |id: u64| {
        let mut event = protobuf::Encoder::default();
        event.bytes(1, "line").bytes(2, "").uint(3, id);
        let mut chunk = super::messages::Chunk::default();
        chunk.add(1, event.as_bytes()).unwrap();
        chunk
    };
    let mut window = super::order::Window::default();
    window.push(chunk(900));
    assert!(window.pop_ready().is_none());
    assert!(window.pop().is_some_and(|released| !released.is_late && released.skipped_ids == 899));
    window.push(chunk(400));
    assert!(window.pop_ready().unwrap().is_late);
}
