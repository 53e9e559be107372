use std::io::Write;

use proptest::prelude::*;
use tracedock_model::limits::Limits;
use tracedock_model::{Attributes, Counter, Flow, FlowEnd, Level, Message, Point, Site, Span, Track, TrackKind};

use super::schema::*;
use super::*;
use crate::chrome::tests::spans;
use crate::common::protobuf::Encoder;
use crate::testing::{Loaded, fixture, read, read_within, recorded};

/// Made with the `perfetto` Python package. The values below are what Perfetto's trace processor gives for it.
const BUILDER: &str = "perfetto/builder.pftrace";

#[derive(Default)]
struct Trace(Encoder);

impl Trace {
    fn packet(&mut self, fill: impl FnOnce(&mut Encoder) -> &mut Encoder) -> &mut Self {
        self.0.message(TRACE_PACKET, |out| fill(out.uint(packet::SEQUENCE_ID, 1)));
        self
    }

    fn event(&mut self, time_ns: u64, fill: impl FnOnce(&mut Encoder) -> &mut Encoder) -> &mut Self {
        self.packet(|out| out.uint(packet::TIMESTAMP, time_ns).message(packet::TRACK_EVENT, fill))
    }

    fn track(&mut self, uuid: u64, fill: impl FnOnce(&mut Encoder) -> &mut Encoder) -> &mut Self {
        self.packet(|out| out.message(packet::TRACK_DESCRIPTOR, |out| fill(out.uint(descriptor::UUID, uuid))))
    }

    fn end(&mut self, time_ns: u64) -> &mut Self {
        self.event(time_ns, |out| out.uint(track_event::TYPE, event_type::END))
    }

    fn slice(&mut self, name: &str, start_ns: u64, end_ns: u64) -> &mut Self {
        self.event(start_ns, |out| begin(out, name)).end(end_ns)
    }

    fn legacy(&mut self, time_ns: u64, name: &str, phase: u8, fields: &[(u32, u64)]) -> &mut Self {
        self.event(time_ns, |out| {
            out.bytes(track_event::NAME, name).message(track_event::LEGACY_EVENT, |out| {
                fields.iter().fold(out.uint(legacy::PHASE, phase.into()), |out, field| out.uint(field.0, field.1))
            })
        })
    }

    fn bytes(&self) -> Vec<u8> {
        self.0.as_bytes().to_vec()
    }
}

fn begin<'a>(out: &'a mut Encoder, name: &str) -> &'a mut Encoder {
    out.uint(track_event::TYPE, event_type::BEGIN).bytes(track_event::NAME, name)
}

#[test]
fn sequences_keep_their_own_names_and_clocks() {
    let loaded = read(fixture(BUILDER)).unwrap();
    assert_eq!((loaded.format, loaded.state(), loaded.diagnostics.len()), ("perfetto", "complete", 0));
    let expected = [
        ("blur", 10_000, Some(70_000)),
        ("frame", 0, Some(40_000)),
        ("frame", 50_000, None),
        ("submit", 5000, Some(20_000)),
    ];
    assert_eq!(spans(&loaded), expected);
    assert_eq!(loaded.about.started_at_unix_ns, 1_700_000_000_000_110_000);
}

/// What both the fixture and its export must hold.
fn assert_details_of_builder(loaded: &Loaded) {
    let Loaded { catalog, events, .. } = loaded;
    let [submit, frame, blur, _open] = &events.spans[..] else { panic!("{:?}", events.spans) };
    let process = Track { process: "render".into(), pid: Some(40), ..Track::default() };
    assert_eq!(catalog.track(frame.track), &Track { name: "main".into(), tid: Some(41), ..process.clone() });
    assert_eq!(catalog.track(blur.track), &Track { name: "GPU queue 0".into(), kind: TrackKind::Gpu, ..process });
    let site = Site { function: "Draw".into(), category: "gfx".into(), ..Site::at("frame", "render.cc", 12) };
    assert_eq!(catalog.site(frame.site), &site);
    let attributes = [frame, submit].map(|span| span.detail.as_ref().unwrap().attributes.as_json());
    assert_eq!(attributes, [r#"{"size":{"tags":["hdr"],"w":640}}"#, r#"{"ok":true}"#]);

    let from = FlowEnd::at(submit.track, 5000);
    let to = FlowEnd::at(blur.track, 10_000);
    assert_eq!(events.flows, [Flow { name: "submit".into(), from, to }]);
    assert_eq!(catalog.counter(events.points[0].counter), &Counter::new("heap", "bytes"));
    assert_eq!(events.points.iter().map(|point| point.value).collect::<Vec<_>>(), [3072.0, 2048.0]);
    assert_eq!((&*events.messages[0].text, events.messages[0].time_ns), ("late frame", Some(26_000)));
}

#[test]
fn tracks_attributes_flows_counters_and_logs_are_kept() {
    let loaded = read(fixture(BUILDER)).unwrap();
    assert_details_of_builder(&loaded);
    assert_eq!(loaded.events.messages[0].level, Some(Level::Warning));
}

#[test]
fn compressed_packets_are_read_up_to_the_limit() {
    let plain = fixture(BUILDER);
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(&plain).unwrap();
    let zlib = zlib.finish().unwrap();
    let zstd = zstd::encode_all(&plain[..], 1).unwrap();
    for (field, bytes) in [(packet::COMPRESSED_PACKETS, zlib), (packet::ZSTD_COMPRESSED_PACKETS, zstd)] {
        let trace = Trace::default().packet(|out| out.bytes(field, &bytes)).bytes();
        assert_details_of_builder(&read(&trace).unwrap());
        let cut = read_within(Limits { max_record_size: plain.len() as u64 - 2, ..Limits::default() }, &trace).unwrap();
        assert_eq!((cut.state(), cut.counts().spans), ("partial", 2));
        assert!(cut.diagnostics[0].message.contains("--max-record-size"));
    }
}

#[test]
fn of_two_slices_with_the_same_times_the_first_is_the_outer_one() {
    let trace = Trace::default().event(1, |out| begin(out, "outer")).slice("inner", 1, 5).end(5).bytes();
    let Loaded { mut events, catalog, .. } = read(trace).unwrap();
    events.spans.sort_by_key(Span::order);
    assert_eq!(events.spans.iter().map(|span| &catalog.site(span.site).name).collect::<Vec<_>>(), ["outer", "inner"]);
}

#[test]
fn a_cut_keeps_every_whole_packet() {
    let trace = Trace::default().slice("a", 1, 2).slice("b", 3, 4).bytes();
    let loaded = read(&trace[..trace.len() - 1]).unwrap();
    assert_eq!(spans(&loaded), [("a", 0, Some(1)), ("b", 2, None)]);
    assert_eq!((loaded.state(), loaded.reported("truncated")), ("partial", 1));
}

#[test]
fn reading_resumes_at_a_marker_after_broken_framing() {
    let before = Trace::default().slice("a", 1, 2).bytes();
    let mut after = Trace::default();
    after.packet(|out| out.bytes(packet::SYNCHRONIZATION_MARKER, SYNCHRONIZATION_MARKER)).slice("b", 3, 4);
    for damage in [&b"\0\0\0"[..], b"\x0a\xff\xff\x7f", b"\x0a\xff\xff\xff\xff\x7f"] {
        let loaded = read([&before, damage, &after.bytes()].concat()).unwrap();
        assert_eq!((spans(&loaded), loaded.state()), (vec![("a", 0, Some(1)), ("b", 2, Some(1))], "partial"));
        assert!(loaded.diagnostics[0].message.starts_with(&format!("bytes {} to ", before.len())));
    }
}

#[test]
fn events_that_build_on_dropped_packets_are_skipped_until_the_state_is_cleared() {
    let mut trace = Trace::default();
    for (name, flags, dropped) in [("first", 3, 1), ("stale", 2, 1), ("stale too", 2, 0), ("fresh", 3, 0)] {
        trace.packet(|out| {
            out.uint(packet::SEQUENCE_FLAGS, flags).uint(packet::PREVIOUS_PACKET_DROPPED, dropped);
            out.uint(packet::TIMESTAMP, 1).message(packet::TRACK_EVENT, |out| begin(out, name))
        });
    }
    let loaded = read(trace.bytes()).unwrap();
    assert_eq!(spans(&loaded), [("first", 0, None), ("fresh", 0, None)]);
    assert_eq!((loaded.reported("producer_lost_data"), loaded.reported("skipped_event")), (1, 2));
}

#[test]
fn events_of_the_old_style_follow_chromes_phases() {
    let mut trace = Trace::default();
    trace.legacy(0, "whole", b'X', &[(legacy::DURATION_US, 2)]).legacy(1, "mark", b'R', &[]);
    for (time_ns, name, phase, id) in [(2, "a", b'b', 1), (3, "b", b'b', 2), (5, "", b'e', 1), (9, "", b'e', 2)] {
        trace.legacy(time_ns, name, phase, &[(legacy::LOCAL_ID, id)]);
    }
    for phase in *b"stff" {
        trace.legacy(4, "link", phase, &[(legacy::GLOBAL_ID, 1)]);
    }
    let loaded = read(trace.legacy(9, "", b'E', &[]).bytes()).unwrap();
    assert_eq!(spans(&loaded), [("a", 2, Some(3)), ("b", 3, Some(6)), ("whole", 0, Some(2000))]);
    assert_eq!((loaded.counts().messages, loaded.counts().flows, loaded.reported("unmatched_end")), (1, 3, 1));
}

#[test]
fn an_end_finds_its_own_begin_by_its_place_in_the_file_or_by_its_name() {
    let children_first = read(Trace::default().slice("child", 0, 4).slice("parent", 0, 9).bytes()).unwrap();
    assert_eq!(spans(&children_first), [("child", 0, Some(4)), ("parent", 0, Some(9))]);
    let mut trace = Trace::default();
    trace.legacy(0, "main", b'B', &[]).legacy(1, "lost", b'B', &[]).legacy(9, "main", b'E', &[]);
    assert_eq!(spans(&read(trace.bytes()).unwrap()), [("lost", 1, None), ("main", 0, Some(9))]);
}

#[test]
fn counters_of_one_name_in_two_processes_stay_apart() {
    let mut trace = Trace::default();
    for pid in [1, 2] {
        let heap = 10 + pid;
        trace.track(pid, |out| out.message(descriptor::PROCESS, |out| out.uint(process::PID, pid)));
        trace.track(heap, |out| out.uint(descriptor::PARENT_UUID, pid).bytes(descriptor::NAME, "heap"));
        trace.event(pid, |out| out.uint(track_event::TYPE, event_type::COUNTER).uint(track_event::TRACK_UUID, heap));
    }
    let loaded = read(trace.bytes()).unwrap();
    let names: Vec<_> = loaded.catalog.counters().map(|(_, counter)| &counter.name).collect();
    assert_eq!(names, ["heap (pid 1)", "heap (pid 2)"]);
}

#[test]
fn overlapping_rocprofv3_kernels_keep_their_own_ends_and_are_dispatches() {
    let mut trace = Trace::default();
    for (name, start_ns, end_ns) in [("a", 0, 10), ("b", 5, 18)] {
        let facts = [("begin_ns", start_ns), ("end_ns", end_ns), ("delta_ns", end_ns - start_ns), ("grid_size", 4096)];
        trace.event(start_ns, |out| {
            facts.iter().fold(begin(out, name).bytes(track_event::CATEGORIES, "kernel_dispatch"), |out, fact| {
                out.message(track_event::DEBUG_ANNOTATIONS, |out| {
                    out.bytes(annotation::NAME, fact.0).uint(annotation::UINT, fact.1)
                })
            })
        });
        trace.end(end_ns);
    }
    let loaded = read(trace.bytes()).unwrap();
    assert_eq!(spans(&loaded), [("a", 0, Some(10)), ("b", 5, Some(13))]);
    assert_eq!(loaded.catalog.track(loaded.events.spans[0].track).kind, TrackKind::Gpu);
    let dispatches: Vec<_> = loaded.events.dispatches.iter().map(|one| (one.duration_ns, &one.grid[..])).collect();
    assert_eq!(dispatches, [(Some(13), &[4096][..]), (Some(10), &[4096])]);
}

#[test]
fn what_interned_strings_expand_to_is_limited() {
    let mut trace = Trace::default();
    trace.packet(|out| {
        out.message(packet::INTERNED_DATA, |out| {
            out.message(interned::EVENT_NAMES, |out| out.uint(entry::IID, 1).bytes(entry::TEXT, [b'a'; 1000]))
        })
    });
    for time_ns in 0..10 {
        trace.event(time_ns, |out| out.uint(track_event::TYPE, event_type::INSTANT).uint(track_event::NAME_IID, 1));
    }
    let loaded = read_within(Limits { max_inflated_size: 3500, ..Limits::default() }, trace.bytes()).unwrap();
    assert_eq!((loaded.state(), loaded.counts().messages), ("partial", 4));
    assert!(loaded.diagnostics[0].message.contains("--max-inflated-size"));
}

#[test]
fn data_that_is_not_read_is_named() {
    let mut trace = Trace::default();
    trace.packet(|out| out.message(packet::FTRACE_EVENTS, |bundle| bundle.uint(1, 0)));
    assert!(read(trace.bytes()).err().unwrap().to_string().contains("ftrace events (1 packets)"));
    let loaded = read(trace.slice("a", 1, 2).bytes()).unwrap();
    assert_eq!((loaded.state(), loaded.reported("unread_data")), ("complete", 1));
}

#[test]
fn an_export_reads_back_with_its_details() {
    let loaded = read(fixture(BUILDER)).unwrap();
    let again = read(EXPORT.to_bytes(&loaded)).unwrap();
    assert_details_of_builder(&again);
    assert_eq!((again.counts(), again.about.started_at_unix_ns), (loaded.counts(), loaded.about.started_at_unix_ns));
}

#[test]
fn a_flow_is_exported_on_the_lane_of_its_span() {
    let loaded = recorded(|recorder| {
        let [host, gpu] = [TrackKind::Fiber, TrackKind::Gpu].map(|kind| recorder.track(&Track::new("queue", kind)));
        for (name, start_ns) in [("first", 0), ("second", 5)] {
            recorder.push(Span::new(gpu, recorder.site(&Site::named(name)), start_ns, 10).flat());
        }
        recorder.push(Flow { name: "launch".into(), from: FlowEnd::at(host, 1), to: FlowEnd::at(gpu, 5) });
    });
    let Loaded { events, catalog, .. } = read(EXPORT.to_bytes(&loaded)).unwrap();
    let Flow { from, to, .. } = events.flows[0];
    assert_eq!([from, to].map(|end| catalog.track(end.track).kind), [TrackKind::Fiber, TrackKind::Gpu]);
    assert_eq!(events.spans.iter().map(|span| span.track == to.track).collect::<Vec<_>>(), [false, true]);
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(48))]

    #[test]
    fn an_export_has_the_same_counts_and_totals(
        spans in prop::collection::vec((0..2usize, prop::option::weighted(0.9, -20..20i64), prop::option::weighted(0.9, 0..40i64), any::<bool>()), 1..200),
        flows in prop::collection::vec([(0..2usize, -20..20i64), (0..2usize, -20..20i64)], 0..8),
    ) {
        let loaded = recorded(|recorder| {
            let same_thread = |name| Track { pid: Some(1), tid: Some(1), ..Track::new(name, TrackKind::Thread) };
            let tracks = ["a", "b"].map(|name| recorder.track(&same_thread(name)));
            for (index, (track, start_ns, duration_ns, is_flat)) in spans.into_iter().enumerate() {
                let site = recorder.site(&Site::named(index.to_string()));
                let span = Span { duration_ns, open: duration_ns.is_none(), ..Span::open(tracks[track], site, start_ns) };
                recorder.push(if is_flat { span.flat() } else { span });
            }
            for ends in flows {
                let [from, to] = ends.map(|(track, time_ns)| FlowEnd::at(tracks[track], time_ns));
                recorder.push(Flow { name: String::new(), from, to });
            }
            let point = Point::new(recorder.counter(&Counter::new("load", "percent")), 3, 0.5);
            recorder.push(Point { builtin: true, ..point });
            recorder.push(point);
            recorder.push(Message { attributes: Attributes::new().with("nothing", ()), ..Message::default() });
        });
        let again = read(EXPORT.to_bytes(&loaded)).unwrap();
        prop_assert_eq!(&*again.diagnostics, &[]);
        prop_assert_eq!(again.counts(), loaded.counts());
        let durations = |loaded: &Loaded| loaded.stats().into_iter().map(|(name, stats)| (name.to_owned(), stats.durations)).collect::<Vec<_>>();
        prop_assert_eq!(durations(&again), durations(&loaded));
    }
}
