use serde_json::{Value, json};

use crate::testing::{fixture, read, read_run};

/// Keys come out sorted, so the unit follows the numbers and the frames follow the profiles.
fn file(profiles: Value) -> String {
    json!({"profiles": profiles, "shared": {"frames": [{"name": "a", "line": null}, {"name": "b"}]}}).to_string()
}

fn evented(unit: &str, events: &[(&str, u32, f64)]) -> Value {
    let events: Vec<_> =
        events.iter().map(|(kind, frame, at)| json!({"type": kind, "frame": frame, "at": at})).collect();
    json!({"type": "evented", "unit": unit, "events": events})
}

#[test]
fn py_spy_gives_samples_and_time() {
    let loaded = read(fixture("speedscope/py-spy.json")).unwrap();
    assert_eq!((loaded.format, loaded.state(), loaded.counts().spans), ("speedscope", "complete", 0));
    assert_eq!(loaded.folded("samples").values().sum::<i64>(), 12);
    assert_eq!(loaded.folded("time").values().sum::<i64>(), 120_000_000);
    assert!(loaded.folded("time").keys().all(|stack| stack.starts_with("<module>;") && stack.ends_with(";fib")));
}

#[test]
fn pyinstrument_gives_spans_and_their_own_time() {
    let loaded = read(fixture("speedscope/pyinstrument.json")).unwrap();
    assert_eq!((loaded.state(), loaded.counts().spans), ("complete", 122));
    assert_eq!(loaded.folded("time").values().sum::<i64>(), 610_382_858);
    assert_eq!(loaded.events.spans.iter().filter_map(|span| span.self_ns).sum::<i64>(), 610_382_858);
}

#[test]
fn each_profile_has_its_own_unit() {
    let loaded = read(file(json!([
        {"unit": "milliseconds", "samples": [[0, 1], []], "weights": [0.0000015, 2]},
        {"unit": "bytes", "samples": [[1]], "weights": [64]},
        evented("none", &[("O", 0, 0.0), ("O", 1, 2.0), ("C", 1, 5.0), ("C", 0, 6.0)]),
    ])))
    .unwrap();
    assert_eq!(json!(loaded.folded("time")), json!({"": 2_000_000, "a;b": 2}));
    assert_eq!(json!(loaded.folded("bytes")), json!({"b": 64}));
    assert_eq!(json!(loaded.folded("weight")), json!({"a": 3, "a;b": 3}));
    assert_eq!((loaded.state(), loaded.counts().spans), ("complete", 0));
}

#[test]
fn a_frame_that_never_closes_is_an_open_span() {
    let loaded = read(file(json!([evented("seconds", &[("O", 0, 0.0), ("O", 1, 1.0), ("C", 1, 1.5)])]))).unwrap();
    assert_eq!((loaded.counts().spans, loaded.counts().open_spans), (1, 1));
}

#[test]
fn events_that_do_not_nest_cost_their_profile() {
    let bad = evented("seconds", &[("O", 0, 0.0), ("C", 0, 1.0), ("O", 0, 2.0), ("O", 1, 3.0), ("C", 0, 4.0)]);
    let refusal = read(file(json!([bad]))).err().unwrap().to_string();
    assert_eq!(refusal, "in \"profile 1\", event 4 closes frame 0, which is not the innermost open one");

    let loaded = read(file(json!([bad, evented("seconds", &[("O", 0, 0.0), ("C", 0, 1.0)])]))).unwrap();
    assert_eq!((loaded.state(), loaded.counts().spans), ("partial", 1));
}

#[test]
fn a_cut_keeps_the_stacks_before_it() {
    let loaded = read(r#"{"shared": {"frames": [{"name": "a"}]}, "profiles": [{"samples": [[0], [0, 7], [0,"#).unwrap();
    assert_eq!(json!(loaded.folded("samples")), json!({"a": 1, "a;(frame 7)": 1}));
    assert_eq!((loaded.state(), loaded.reported("truncated")), ("partial", 1));
}

#[test]
fn missing_or_spare_weights_are_a_loss() {
    for (weights, loss) in [(&[1][..], "1 samples have no readable weight"), (&[1, 2, 3], "2 samples have 3 weights")] {
        let loaded = read(file(json!([{"unit": "seconds", "samples": [[0], [1]], "weights": weights}]))).unwrap();
        assert!(loaded.diagnostics.first_loss().unwrap().message.contains(loss));
    }
}

#[test]
fn fractions_with_no_unit_keep_their_proportions() {
    let loaded = read(file(json!([
        {"unit": "none", "samples": [[0], [1]], "weights": [2, 0.25]},
        evented("none", &[("O", 0, 0.0), ("O", 1, 0.1), ("C", 1, 0.4), ("C", 0, 0.4)]),
    ])))
    .unwrap();
    assert_eq!(json!(loaded.folded("weight_millionths")), json!({"a": 2_100_000, "b": 250_000, "a;b": 300_000}));
}

#[test]
fn a_close_may_come_anywhere_among_the_events_of_its_instant() {
    for (events, expected) in [
        ([("O", 0, 0.0), ("O", 1, 1.0), ("C", 0, 4.0), ("C", 1, 4.0)], json!({"a": 1, "a;b": 3})),
        ([("O", 0, 0.0), ("O", 1, 1.0), ("C", 0, 1.0), ("C", 1, 4.0)], json!({"a": 1, "b": 3})),
    ] {
        let loaded = read(file(json!([evented("nanoseconds", &events)]))).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans), ("complete", 2));
        assert_eq!(json!(loaded.folded("time")), expected);
    }
}

#[test]
fn the_files_of_a_run_share_one_resolution() {
    let [whole, fraction] =
        [100.0, 1.5].map(|weight| file(json!([{"unit": "none", "samples": [[0]], "weights": [weight]}])));
    let loaded = read_run(&[("a", whole.as_bytes()), ("b", fraction.as_bytes())]).unwrap();
    assert_eq!(loaded.folded("weight_millionths")["a"], 101_500_000);
}

#[test]
fn fractions_of_a_byte_are_rounded_with_a_warning() {
    let loaded = read(file(json!([{"unit": "bytes", "samples": [[0], [0], [0]], "weights": [0.4, 0.4, 3]}]))).unwrap();
    assert_eq!((loaded.folded("bytes")["a"], loaded.reported("rounded_counts")), (3, 2));
}
