use std::collections::BTreeSet;

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::json;
use tracedock_model::{
    Attributes, Interval, IntervalKind, Level, Message, Metric, Sample, Site, Span, Track, TrackId, TrackKind,
};

use super::{intervals, load, names, totals};
use crate::testing::Loaded;
use crate::tracy_file::EXPORT;
use crate::{Recorder, testing};

const HOUR_NS: i64 = 3_600_000_000_000;

/// A session of another format, with one track to start with.
fn session(record: impl FnOnce(&Recorder, TrackId)) -> Loaded {
    testing::recorded(|recorder| record(recorder, recorder.track(&Track::new("main", TrackKind::Thread))))
}

fn session_of(spans: &[(i64, i64)]) -> Loaded {
    session(|recorder, track| {
        let site = recorder.site(&Site::named("work"));
        spans.iter().for_each(|&(start_ns, duration_ns)| recorder.push(Span::new(track, site, start_ns, duration_ns)));
    })
}

fn round_trip(loaded: &Loaded) -> Loaded {
    let back = testing::read(EXPORT.to_bytes(loaded)).unwrap();
    assert_eq!((back.diagnostics.first_loss(), back.reported("trailing_data")), (None, 0));
    back
}

fn refusal(loaded: &Loaded) -> String {
    let mut file = Vec::new();
    let error = (EXPORT.write)(loaded, &Default::default(), &mut file).unwrap_err();
    assert!(file.is_empty());
    error.to_string()
}

/// The track, start, duration and depth of each span.
fn places(loaded: &Loaded) -> Vec<(&str, i64, Option<i64>, u16)> {
    let track = |span: &Span| &*loaded.catalog.track(span.track).name;
    let place = |span: &Span| (track(span), span.start_ns.unwrap(), span.duration_ns, span.depth.unwrap());
    loaded.events.spans.iter().map(place).sorted().collect()
}

/// Everything else about the events, in a form that does not depend on ids or order.
fn details(loaded: &Loaded) -> BTreeSet<String> {
    let events = &loaded.events;
    let catalog = &loaded.catalog;
    let track = |id: Option<TrackId>| id.map(|id| (&catalog.track(id).name, catalog.track(id).kind));
    let mut lines = BTreeSet::new();
    let mut add = |line: &dyn std::fmt::Debug| lines.insert(format!("{line:?}"));
    for it in &events.spans {
        let detail = it.detail.as_ref().map(|it| (&it.name, &it.attributes, names(loaded, &it.stack)));
        add(&(track(Some(it.track)), catalog.site(it.site), it.start_ns, detail));
    }
    for it in &events.intervals {
        add(&(it.kind, catalog.site(it.site), track(it.track), it.start_ns, it.duration_ns, &it.attributes));
    }
    for it in &events.messages {
        add(&(it.time_ns, track(it.track), &it.text, &it.attributes, names(loaded, &it.stack)));
    }
    for it in &events.points {
        add(&(catalog.counter(it.counter), it.time_ns, it.value, it.builtin));
    }
    for it in &events.allocations {
        add(&(catalog.counter(it.pool), it.time_ns, track(it.track), it.address, it.bytes, names(loaded, &it.stack)));
    }
    add(&events.sources);
    add(&["program", "pid", "host"].map(|key| loaded.about.metadata.get(key)));
    add(&loaded.about.metadata.get("crash").map(|crash| ["reason", "thread", "stack"].map(|key| &crash[key])));
    lines
}

#[test]
fn a_tracy_capture_comes_back_whole() {
    for name in ["features", "shop-0.14.0", "details"] {
        let mut original = load(name);
        // These were made up by a program whose sampling was off, and so have no weight.
        original.events.samples.clear();
        original.about.counts.samples = 0;
        let back = round_trip(&original);
        assert_eq!((back.counts(), totals(&back)), (original.counts(), totals(&original)));
        assert_eq!(places(&back), places(&original));
        assert_eq!(Vec::from_iter(details(&back).symmetric_difference(&details(&original))), [""; 0]);
        assert_eq!(back.about.metadata.get("app_info"), original.about.metadata.get("app_info"));
        assert_eq!(back.about.started_at_unix_ns, original.about.started_at_unix_ns);
    }
}

#[test]
fn overlapping_spans_go_on_extra_threads() {
    let back = round_trip(&session_of(&[(0, 10), (2, 3), (5, 10), (11, 2), (20, 5)]));
    let expected = [
        ("main", 0, Some(10), 0),
        ("main", 2, Some(3), 1),
        ("main", 11, Some(2), 0),
        ("main", 20, Some(5), 0),
        ("main (overlap 1)", 5, Some(10), 0),
    ];
    assert_eq!(places(&back), expected);
}

#[test]
fn a_span_inside_another_of_its_depth_takes_no_self_time_from_it() {
    let original = session(|recorder, track| {
        let site = recorder.site(&Site::named("kernel"));
        recorder.push(Span::new(track, site, 0, 10).flat());
        recorder.push(Span::new(track, site, 2, 3).flat());
    });
    assert_eq!(totals(&round_trip(&original))["kernel"], (2, 13, 13));
}

#[test]
fn extra_threads_are_used_again_once_idle() {
    let spans: Vec<_> = (0..1000).map(|index| (index, 50)).collect();
    assert_eq!(round_trip(&session_of(&spans)).catalog.tracks().len(), 50);
}

#[test]
fn times_that_the_format_cannot_hold_are_moved_or_refused() {
    let back = round_trip(&session_of(&[(-7, 6), (3, 1)]));
    assert_eq!(places(&back), [("main", 0, Some(6), 0), ("main", 10, Some(1), 0)]);
    assert_eq!(back.about.metadata["app_info"], json!(["Tracedock export: every time was moved by 7 ns"]));
    assert_eq!(places(&round_trip(&session_of(&[(50 * HOUR_NS, 4)]))), [("main", 0, Some(4), 0)]);
    assert_eq!(places(&round_trip(&session_of(&[(i64::MIN, 4)]))), [("main", 0, Some(4), 0)]);
    assert!(refusal(&session_of(&[(0, 1), (40 * HOUR_NS, 1)])).starts_with("the events cover 40 hours"));
}

#[test]
fn spans_without_a_start_are_laid_end_to_end_on_a_thread_of_their_own() {
    let back = round_trip(&session(|recorder, track| {
        let site = recorder.site(&Site::named("read"));
        for (start_ns, duration_ns) in [(None, Some(3000)), (None, None), (None, Some(7)), (Some(5), None)] {
            recorder.push(Span { track, site, start_ns, duration_ns, ..Span::default() });
        }
        recorder.push(Span::open(track, site, Some(9)));
    }));
    let expected = [
        ("main", 5, Some(0), 0),
        ("main", 9, None, 0),
        ("main (untimed)", 5, Some(3000), 0),
        ("main (untimed)", 3005, Some(0), 0),
        ("main (untimed)", 4005, Some(7), 0),
    ];
    assert_eq!(places(&back), expected);
    assert_eq!(back.about.metadata["app_info"][1], "Tracedock export: spans with no start laid end to end: 3");
}

#[test]
fn a_slice_with_nothing_in_it_is_an_empty_file() {
    assert_eq!(round_trip(&session_of(&[])).state(), "empty");
}

#[test]
fn sites_beyond_the_table_of_locations_keep_their_names_on_the_zones() {
    let back = round_trip(&session(|recorder, track| {
        for index in 0..65_540 {
            recorder.push(Span::new(track, recorder.site(&Site::named(index.to_string())), index, 1));
        }
    }));
    let name = |span: &Span| {
        span.detail.as_ref().map_or(Some(back.catalog.site(span.site).name.clone()), |it| it.name.clone())
    };
    assert!(back.events.spans.iter().all(|span| name(span) == span.start_ns.map(|start| start.to_string())));
    assert_eq!((back.counts().spans, totals(&back)["(other)"].0), (65_540, 8));
}

#[test]
fn attributes_levels_samples_and_frames_of_other_sources_are_kept() {
    let back = round_trip(&session(|recorder, track| {
        let site = recorder.site(&Site::named("query"));
        let frame = recorder.site(&Site::named("Frame"));
        let attributes = Attributes::new().with("rows", 3).with("text", "select").with("value", 17);
        recorder.push(Span::new(track, site, 0, 9).with_attributes(attributes));
        let level = Some(Level::Error);
        recorder.push(Message { time_ns: Some(4), text: "slow".into(), level, ..Message::default() });
        let values = vec![(recorder.metric(&Metric::sum("cpu", "ns")), 250)];
        let sample = Sample { track: Some(track), stack: vec![site, frame], values, ..Sample::default() };
        for start_ns in [6, 1] {
            recorder.push(Sample { time_ns: Some(start_ns), ..sample.clone() });
            recorder.push(Interval { site: frame, start_ns, duration_ns: Some(2), ..Interval::default() });
        }
    }));
    assert_eq!(back.events.spans[0].detail.as_ref().unwrap().attributes.to_map()["text"], "select\n17 [0x11]\nrows: 3");
    let message = &back.events.messages[0];
    assert_eq!((&*message.text, message.attributes.as_json()), ("slow", r##"{"color":"#ff4444"}"##));
    assert_eq!(back.catalog.track(message.track.unwrap()).name, "(no thread)");
    assert_eq!(Vec::from_iter(back.folded("cpu")), [("Frame;query".to_owned(), 500)]);
    assert_eq!(intervals(&back, IntervalKind::Frame), [("Frame", 1, Some(2)), ("Frame", 6, Some(2))]);
}

#[test]
fn a_lock_of_many_threads_is_split_and_a_late_release_ends_the_earlier_hold() {
    let original = session(|recorder, _| {
        let site = recorder.site(&Site::named("mutex"));
        for index in 0..70 {
            let track = Some(recorder.track(&Track::new(index.to_string(), TrackKind::Thread)));
            let hold = Interval { site, track, start_ns: 10 * index, duration_ns: Some(12), ..Interval::default() };
            recorder.push(Interval { kind: IntervalKind::LockHold, ..hold });
        }
    });
    let back = round_trip(&original);
    assert_eq!(intervals(&back, IntervalKind::LockHold), intervals(&original, IntervalKind::LockHold));
    assert_eq!(back.catalog.sites().len(), 2);
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(64))]

    #[test]
    fn any_spans_come_back_and_nest(spans in prop::collection::vec((0..60_i64, 0..40_i64), 1..400)) {
        let back = round_trip(&session_of(&spans));
        let mut found = Vec::new();
        // Zones come back children first, so each one's parent is the next that is less deep.
        for (index, span) in back.events.spans.iter().enumerate() {
            let ends = |span: &Span| (span.start_ns.unwrap(), span.start_ns.unwrap() + span.duration_ns.unwrap());
            let mut later = back.events.spans[index + 1..].iter();
            let next = later.find(|next| next.track == span.track && next.depth <= span.depth);
            match next {
                Some(parent) if parent.depth < span.depth => {
                    prop_assert!(ends(parent).0 <= ends(span).0 && ends(span).1 <= ends(parent).1);
                }
                Some(sibling) => prop_assert!(ends(span).1 <= ends(sibling).0),
                None => prop_assert_eq!(span.depth, Some(0)),
            }
            found.push((span.start_ns.unwrap(), span.duration_ns.unwrap()));
        }
        prop_assert_eq!(found.iter().counts(), spans.iter().counts());
    }
}

#[test]
fn a_zone_keeps_every_value() {
    let loaded = session(|recorder, track| {
        let span = Span::new(track, recorder.site(&Site::named("work")), 0, 10);
        recorder.push(span.with_attributes(Attributes::new().with("value", json!([3, u64::MAX]))));
    });
    let text = &round_trip(&loaded).events.spans[0].detail.as_ref().unwrap().attributes.to_map()["text"];
    assert_eq!(text, "3 [0x3]\n18446744073709551615 [0xffffffffffffffff]");
}
