use std::io::{Read, Write};

use serde_json::json;
use tracedock_model::limits::Limits;
use tracedock_model::{Allocation, Counter, IntervalKind, Level, Metric, Sample, Site, Span, Track, TrackKind};

use super::{fixture, intervals, load, names, totals};
use crate::testing::{self, Loaded};
use crate::tracy_file::EXPORT;
use crate::tracy_file::layout::{BLOCK_BYTES, STREAMS_MAGIC};

fn span<'a>(loaded: &'a Loaded, name: &str) -> &'a Span {
    loaded.events.spans.iter().find(|span| loaded.catalog.site(span.site).name == name).unwrap()
}

/// The payload of a file with one stream of zstd, or with one block.
fn inflate(file: &[u8]) -> Vec<u8> {
    let mut rest = &file[if file.starts_with(&STREAMS_MAGIC) { 6 } else { 4 }..];
    let mut stream = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk() {
        let (block, after) = after.split_at(u32::from_le_bytes(*length) as usize);
        stream.extend_from_slice(block);
        rest = after;
    }
    let mut payload = Vec::new();
    let end = zstd::Decoder::new(&*stream).unwrap().read_to_end(&mut payload);
    assert_eq!(end.unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof, "the frame is never ended");
    payload
}

fn pack<'a>(blocks: impl Iterator<Item = &'a [u8]>, codec: u8, streams: usize) -> Vec<u8> {
    let mut file = [&STREAMS_MAGIC[..], &[codec, streams as u8]].concat();
    let mut states: Vec<_> = (0..streams).map(|_| (&[][..], zstd::Encoder::new(Vec::new(), 1).unwrap())).collect();
    for (index, block) in blocks.enumerate() {
        let (previous, encoder) = &mut states[index % streams];
        let compressed = if codec == 0 {
            lz4_flex::block::compress_with_dict(block, std::mem::replace(previous, block))
        } else {
            encoder.write_all(block).and_then(|()| encoder.flush()).unwrap();
            std::mem::take(encoder.get_mut())
        };
        file.extend((compressed.len() as u32).to_le_bytes());
        file.extend(compressed);
    }
    file
}

fn repack(payload: &[u8]) -> Vec<u8> {
    pack(payload.chunks(BLOCK_BYTES), 0, 1)
}

fn refusal(file: &[u8]) -> String {
    testing::read(file).err().expect("it is refused").to_string()
}

#[test]
fn every_release_gives_the_totals_of_tracys_own_tools() {
    for (version, request, fib) in [
        ("0.10.0", (100, 4068972, 1469209), (25, 37367, 9327)),
        ("0.11.1", (100, 6488354, 54645), (25, 37811, 9468)),
        ("0.12.2", (100, 3574147, 43108), (25, 34636, 8636)),
        ("0.14.0", (100, 3944585, 1688685), (25, 33280, 8305)),
    ] {
        let loaded = load(&format!("shop-{version}"));
        let totals = totals(&loaded);
        let counts = loaded.counts();
        assert_eq!((loaded.format, loaded.state()), ("tracy-file", "complete"));
        assert_eq!((totals["request"], totals["fib"]), (request, fib));
        assert_eq!((counts.spans, counts.messages, counts.counter_points, counts.frames), (552, 6, 60, 40));
        assert_eq!((counts.lock_waits, counts.lock_holds, counts.allocations, counts.sources), (100, 100, 23, 1));
        assert_eq!(loaded.about.metadata["tracy_version"], version);
        assert_eq!(loaded.about.metadata["app_info"], json!(["commit=abc1234"]));
        assert_eq!(loaded.events.messages[0].level, (version == "0.14.0").then_some(Level::Info));
        assert_eq!(loaded.reported("trailing_data"), 0);
    }
}

#[test]
fn zones_keep_their_threads_depths_names_and_texts() {
    let loaded = load("features");
    assert_eq!((loaded.counts().spans, loaded.counts().open_spans), (1071, 0));
    let inner = span(&loaded, "inner");
    let site = loaded.catalog.site(inner.site);
    let track = loaded.catalog.track(inner.track);
    assert_eq!((inner.depth, &*site.function, &*site.file), (Some(2), "worker", "features.cpp"));
    assert!(track.name.starts_with("worker-") && track.process == "features");
    assert_eq!(json!(track.pid), loaded.about.metadata["pid"]);
    assert_eq!(span(&loaded, "renamed").detail.as_ref().unwrap().name.as_deref(), Some("step-0"));
    assert_eq!(span(&loaded, "outer").detail.as_ref().unwrap().attributes.to_map()["text"], "item 0\n0 [0x0]");
    assert_eq!(totals(&loaded)["job-1"].0, 3);
}

#[test]
fn gpu_zones_nest_on_their_contexts_track() {
    let loaded = load("features");
    let totals = totals(&loaded);
    assert_eq!((totals["gpu_pass"], totals["gpu_kernel"]), ((5, 10000, 4000), (10, 6000, 6000)));
    let track = loaded.catalog.track(span(&loaded, "gpu_kernel").track);
    assert!(track.kind == TrackKind::Gpu && track.name.starts_with("fake-gpu"));
}

#[test]
fn messages_plots_frames_locks_and_memory_are_kept() {
    let loaded = load("features");
    let events = &loaded.events;
    let counts = loaded.counts();
    assert_eq!((counts.messages, counts.counter_points, counts.allocations), (16, 30, 105));
    let last = events.messages.iter().find(|message| message.text == "features end").unwrap();
    assert_eq!(loaded.catalog.track(last.track.unwrap()).name, "Main thread");
    assert_eq!(last.attributes.as_json(), r##"{"color":"#112233"}"##);

    let values = |name: &str| -> Vec<f64> {
        let points = events.points.iter().filter(|point| loaded.catalog.counter(point.counter).name == name);
        points.map(|point| point.value).collect()
    };
    assert_eq!(values("ratio").iter().sum::<f64>(), 12.5);
    assert_eq!((values("memory.default")[99], values("memory.default")[189]), (323200.0, 35200.0));
    assert_eq!(values("memory.arena").last(), Some(&1000.0));

    let count = |kind, name| intervals(&loaded, kind).iter().filter(|it| it.0 == name && it.2.is_some()).count();
    assert_eq!((count(IntervalKind::Frame, "Frame"), count(IntervalKind::Frame, "physics")), (10, 10));
    assert_eq!(count(IntervalKind::LockWait, "shared-counter"), 121);
    assert_eq!(count(IntervalKind::LockHold, "shared-counter"), 121);
    assert!(events.sources[0].text.contains("features workload v1"));
}

#[test]
fn stacks_samples_fibers_and_shared_locks_are_kept() {
    let loaded = load("details");
    let events = &loaded.events;
    let stacked = span(&loaded, "stacked").detail.as_ref().unwrap();
    assert_eq!(stacked.attributes.to_map()["color"], "#abcdef");
    assert_eq!(events.allocations.len(), 2);
    for stack in [&stacked.stack, &events.messages[0].stack, &events.allocations[0].stack, &events.allocations[1].stack]
    {
        assert!(names(&loaded, stack).contains(&"main"), "{:?}", names(&loaded, stack));
    }
    assert_eq!(Vec::from_iter(loaded.folded("samples")), [("0x1234;sample".to_owned(), 3)]);
    assert!(
        loaded.diagnostics.iter().any(|it| it.code.as_str() == "not_stored" && it.message.contains("waiting threads"))
    );

    let fiber = loaded.catalog.track(span(&loaded, "in fiber").track);
    assert_eq!((&*fiber.name, fiber.kind), ("job fiber", TrackKind::Fiber));
    let holds = events.intervals.iter().filter(|interval| interval.kind == IntervalKind::LockHold);
    let holds: Vec<_> = holds.map(|hold| (hold.attributes.as_json(), hold.duration_ns.is_some())).collect();
    assert_eq!(holds, [(r#"{"shared":true}"#, true), ("", false)]);
}

#[test]
fn a_crash_is_a_warning_in_a_complete_file() {
    let loaded = load("details");
    assert_eq!((loaded.state(), loaded.reported("client_crashed")), ("complete", 1));
    assert!(span(&loaded, "crashing").open);
    let crash = &loaded.about.metadata["crash"];
    assert_eq!((&crash["thread"], &crash["time_ns"]), (&loaded.about.metadata["pid"], &json!(null)));
    assert!(crash["reason"].as_str().unwrap().starts_with("Invalid memory reference."));
    assert!(crash["stack"].as_array().unwrap().iter().any(|frame| frame["name"] == "main"));
}

#[test]
fn a_merged_file_has_each_threads_process() {
    let loaded = load("merged");
    assert_eq!(totals(&loaded)["order"], (200, 4533623, 27002));
    assert!(loaded.catalog.tracks().any(|(_, track)| (track.pid, track.tid) == (Some(12402), Some(12408))));
}

#[test]
fn sections_are_named_by_text_and_category() {
    let mut payload = inflate(&fixture("shop-0.14.0"));
    // The two empty lists follow the last frame, which has no image.
    let empty = [&[0xff; 4][..], &[0; 16]].concat();
    let at = 4 + memchr::memmem::find(&payload, &empty).unwrap();
    let section = |start: i64, end: i64| [&start.to_le_bytes()[..6], &end.to_le_bytes()[..6], &[1, 0, 0]].concat();
    let one = &1_u64.to_le_bytes()[..];
    let two = &2_u64.to_le_bytes()[..];
    let lists = [one, &[7, 0], two, &section(5, 25), &section(30, -2), one, &[7, 0, 2, 0, 0]].concat();
    payload.splice(at..at + 16, lists);
    let loaded = testing::read(repack(&payload)).unwrap();
    let sections = intervals(&loaded, IntervalKind::Section);
    assert_eq!(Vec::from_iter(sections.iter().map(|it| (it.1, it.2))), [(5, Some(20)), (30, None)]);
    let site = loaded.catalog.site(loaded.events.intervals.last().unwrap().site);
    assert!(!site.name.is_empty() && !site.category.is_empty() && site.name != site.category);
}

#[test]
fn every_codec_and_number_of_streams_gives_the_same_zones() {
    let original = load("lz4-blocks");
    assert_eq!(totals(&original)["order"], (2000, 94432823, 543576));
    let payload = inflate(&EXPORT.to_bytes(&original));
    assert!(payload.len() > 3 * BLOCK_BYTES);
    for (codec, streams) in [(0, 1), (0, 3), (1, 1), (1, 2), (1, 9)] {
        let loaded = testing::read(pack(payload.chunks(BLOCK_BYTES), codec, streams)).unwrap();
        assert_eq!((loaded.state(), totals(&loaded)), ("complete", totals(&original)));
    }
}

#[test]
fn a_cut_file_keeps_its_whole_blocks_and_says_what_is_missing() {
    let file = fixture("lz4-blocks");
    let loaded = testing::read(&file[..file.len() / 2]).unwrap();
    let counts = loaded.counts();
    let loss = loaded.diagnostics.first_loss().unwrap();
    assert_eq!((loaded.state(), loss.code.as_str()), ("partial", "truncated"));
    assert!(counts.spans > 2000 && totals(&loaded).contains_key("db.store"));
    let missing = 8000 - counts.spans - counts.open_spans;
    assert!(loss.message.ends_with(&format!("; {missing} of its 8000 zones are missing")), "{}", loss.message);
    assert!(refusal(&file[..100]).contains("cut short in its header"));
}

#[test]
fn events_that_waited_for_their_stacks_survive_a_cut() {
    let payload = inflate(&fixture("details"));
    let mut seen_without_stack = false;
    for length in (0..payload.len()).rev().step_by(61) {
        let Ok(loaded) = testing::read(repack(&payload[..length])) else { continue };
        assert_eq!(loaded.state(), "partial");
        if loaded.counts().allocations == 1 {
            assert_eq!((loaded.counts().spans, loaded.counts().messages, loaded.counts().samples), (2, 1, 3));
            seen_without_stack |= loaded.events.messages[0].stack.is_empty();
        }
    }
    assert!(seen_without_stack);
}

#[test]
fn a_short_block_in_the_middle_is_damage() {
    let payload = inflate(&EXPORT.to_bytes(&load("lz4-blocks")));
    let loaded = testing::read(pack(payload.chunks(60_000), 1, 1)).unwrap();
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("inflates to 60000 bytes"));
}

#[test]
fn a_newer_version_must_end_on_its_last_byte_and_an_old_one_is_refused() {
    let mut payload = inflate(&fixture("shop-0.14.0"));
    payload[6] = 15;
    assert_eq!(testing::read(repack(&payload)).unwrap().state(), "complete");
    payload.push(0);
    let loaded = testing::read(repack(&payload)).unwrap();
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("version 0.15.0"));
    payload[6] = 8;
    assert!(refusal(&repack(&payload)).contains("version 0.8.0 is older than 0.9.0"));
}

#[test]
fn limits_end_the_reading_and_name_their_flags() {
    let limits = Limits { max_depth: 1, ..Limits::default() };
    let loaded = testing::read_within(limits, fixture("features")).unwrap();
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("--max-depth"));
    let limits = Limits { max_inflated_size: 150_000, ..Limits::default() };
    let loaded = testing::read_within(limits, fixture("lz4-blocks")).unwrap();
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("--max-inflated-size"));
}

proptest::proptest! {
    #![proptest_config(tracedock_model::testing::seeded(200))]

    /// Damage to a compressed file seldom gets past the decoder, so this damages what is inside.
    #[test]
    fn a_damaged_payload_is_read_and_exported_without_a_panic(
        changes in proptest::collection::vec((0.0..1.0, 0..=255_u8), 1..6),
    ) {
        let mut payload = inflate(&fixture("details"));
        for (place, byte) in changes {
            let place = (place * payload.len() as f64) as usize;
            payload[place] = byte;
        }
        if let Ok(loaded) = testing::read(repack(&payload)) {
            let mut file = Vec::new();
            match (EXPORT.write)(&loaded, &Default::default(), &mut file) {
                Ok(()) => assert_eq!(testing::read(file).unwrap().diagnostics.first_loss(), None),
                Err(_) => assert!(file.is_empty()),
            }
        }
    }
}

/// Reads a download of `loaded` with these context switches put in: a thread or fiber, its start, its end and its host.
fn with_switches(loaded: &Loaded, switches: &[(u64, i64, i64, u64)]) -> Loaded {
    let mut payload = inflate(&EXPORT.to_bytes(loaded));
    // The list is the first of 260 empty ones, which the number of symbols follows.
    let empty_lists = [0; 260 * 8];
    let is_the_place = |bytes: &[u8]| bytes.starts_with(&empty_lists) && bytes[empty_lists.len()] != 0;
    let place = payload.windows(empty_lists.len() + 1).position(is_the_place).unwrap();
    let mut list = (switches.len() as u64).to_le_bytes().to_vec();
    for &(tid, start_ns, end_ns, host) in switches {
        list.extend([tid as i64, 1, start_ns, 0, end_ns - start_ns].map(i64::to_le_bytes).concat());
        list.extend([&[0; 3][..], &host.to_le_bytes()].concat());
    }
    payload.splice(place..place + 8, list);
    testing::read(repack(&payload)).unwrap()
}

/// Thread 7 has a sample and an allocation at 100, 200 and 300 ns. A fiber has a zone.
fn sampled_on(os: &str) -> Loaded {
    testing::recorded(|recorder| {
        recorder.set_metadata("host", json!({"OS": os}));
        let fiber = recorder.track(&Track::new("job", TrackKind::Fiber));
        let track = Some(recorder.track(&Track { tid: Some(7), ..Track::new("main", TrackKind::Thread) }));
        let site = recorder.site(&Site::named("work"));
        let cpu = recorder.metric(&Metric::sum("cpu", "ns"));
        let pool = recorder.counter(&Counter::new("memory.default", "bytes"));
        recorder.push(Span::new(fiber, site, 150, 100));
        for time_ns in [100, 200, 300] {
            let values = vec![(cpu, 10)];
            recorder.push(Sample { time_ns: Some(time_ns), track, stack: vec![site], values, ..Sample::default() });
            let address = time_ns as u64;
            recorder.push(Allocation { pool, time_ns, track, address, bytes: 8, is_free: false, stack: Vec::new() });
        }
    })
}

#[test]
fn a_windows_sample_at_a_switch_to_its_thread_is_a_wait() {
    let times = |os| {
        let loaded = with_switches(&sampled_on(os), &[(7, 200, 300, 0)]);
        Vec::from_iter(loaded.events.samples.iter().filter_map(|sample| sample.time_ns))
    };
    assert_eq!(times("Windows 10.0.22631"), [100, 300]);
    assert_eq!(times("Linux 6.1"), [100, 200, 300]);
}

#[test]
fn an_allocation_is_on_the_fiber_that_its_thread_was_running() {
    // The writer makes up the ids of fibers from this one on.
    let fiber = 1 << 30;
    let loaded = with_switches(&sampled_on("Linux 6.1"), &[(fiber, 150, 250, 7)]);
    let tracks = loaded.events.allocations.iter().map(|event| &*loaded.catalog.track(event.track.unwrap()).name);
    assert_eq!(Vec::from_iter(tracks), ["main", "job", "main"]);
}
