use serde_json::json;
use tracedock_model::limits::Limits;
use tracedock_model::{Metric, Site};

use super::*;
use crate::common::protobuf::Encoder;
use crate::testing::{self, fixture, read, read_run, read_within};

/// A profile of `goroutine` counts. Location 70 is in function `work`, and 80 has only an address in `libc.so`.
fn profile(samples: &[(&[u64], &[i64])]) -> Encoder {
    let mut profile = Encoder::default();
    for string in ["", "goroutine", "count", "work", "/lib/libc.so", "size"] {
        profile.bytes(6, string);
    }
    profile.message(1, |sample_type| sample_type.uint(1, 1).uint(2, 2));
    profile.message(3, |mapping| mapping.uint(1, 9).uint(5, 4));
    profile.message(5, |function| function.uint(1, 50).uint(3, 3));
    profile.message(4, |location| location.uint(1, 70).message(4, |line| line.uint(1, 50)));
    profile.message(4, |location| location.uint(1, 80).uint(2, 9).uint(3, 0x1234));
    for (stack, values) in samples {
        let values = values.iter().map(|&value| value as u64);
        profile.message(2, |sample| sample.packed(1, stack.iter().copied()).packed(2, values));
    }
    profile
}

#[test]
fn a_go_cpu_profile_matches_go_tool_pprof() {
    let loaded = read(fixture("pprof/go-cpu.pb.gz")).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("pprof", "complete"));
    let expected = json!({
        "runtime.main;main.main;main.price;main.mix": 50_000_000,
        "runtime.main;main.main;runtime/pprof.Do;main.main.func1;main.price": 10_000_000,
        "runtime.main;main.main;runtime/pprof.Do;main.main.func1;main.price;main.mix": 100_000_000,
    });
    assert_eq!(json!(loaded.folded("cpu")), expected);
    let metrics: Vec<_> = loaded.catalog.metrics().map(|(_, metric)| metric.clone()).collect();
    assert_eq!(metrics, [Metric::sum("samples", "count"), Metric::sum("cpu", "ns").shown_by_default()]);
    let first = &loaded.events.samples[0];
    assert_eq!(first.labels.as_json(), r#"{"route":"/price"}"#);
    assert_eq!(loaded.catalog.site(first.stack[0]), &Site::at("main.mix", "shop/main.go", 13));
    assert_eq!(loaded.about.started_at_unix_ns, 1_798_174_958_174_234_463);
}

#[test]
fn a_heap_profile_is_a_snapshot_and_the_profile_chooses_its_default() {
    let loaded = read(fixture("pprof/go-heap.pb.gz")).unwrap();
    let metrics: Vec<_> = loaded.catalog.metrics().map(|(_, metric)| metric.clone()).collect();
    assert_eq!(metrics[1], Metric::snapshot("alloc_space", "bytes").shown_by_default());
    assert_eq!(metrics[3], Metric::snapshot("inuse_space", "bytes"));
    assert_eq!(loaded.folded("inuse_space")["runtime.main;main.main;main.retain"], 8_388_800);
    assert_eq!(loaded.folded("inuse_space").values().sum::<i64>(), 8_390_784);
}

#[test]
fn frames_without_symbols_empty_stacks_and_negative_values_are_kept() {
    let loaded = read(profile(&[(&[80, 70], &[-3]), (&[], &[2]), (&[99], &[1])]).as_bytes()).unwrap();
    assert_eq!(json!(loaded.folded("goroutine")), json!({"work;[libc.so]": -3, "": 2, "[unknown]": 1}));
    assert_eq!((loaded.state(), loaded.reported("unknown_frame")), ("complete", 1));
}

#[test]
fn a_sample_has_the_profiles_time_and_every_value_of_a_label() {
    let mut bytes = profile(&[]);
    bytes.message(2, |sample| {
        sample.uint(1, 70).uint(2, 4);
        sample.message(3, |label| label.uint(1, 5).uint(3, 16)).message(3, |label| label.uint(1, 5).uint(3, 32))
    });
    bytes.message(11, |period_type| period_type.uint(1, 1).uint(2, 2)).uint(9, 5000);
    let loaded = testing::recorded(|recorder| {
        let take = |sample| recorder.push(sample);
        let summary =
            read_samples(bytes.as_bytes(), recorder, |_, sample_type| metric(sample_type), |_| true, take).unwrap();
        let goroutines = ValueType { name: "goroutine".into(), unit: "count".into() };
        assert_eq!((summary.sample_types, summary.period_type), (vec![goroutines.clone()], Some(goroutines)));
    });
    let sample = &loaded.events.samples[0];
    assert_eq!((sample.time_ns, sample.labels.as_json()), (Some(5000), r#"{"size":[16,32]}"#));
}

#[test]
fn profiles_of_one_run_keep_their_own_times() {
    let [early, late] = [1000, 4000].map(|time_ns| profile(&[(&[70], &[1])]).uint(9, time_ns).clone());
    let loaded = read_run(&[("a", early.as_bytes()), ("b", late.as_bytes())]).unwrap();
    assert_eq!(loaded.events.samples.iter().map(|sample| sample.time_ns).collect::<Vec<_>>(), [Some(0), Some(3000)]);
}

#[test]
fn damage_loses_only_the_samples_that_it_touches() {
    let whole = profile(&[(&[70], &[5]), (&[70], &[1, 1]), (&[80], &[7])]);
    let loaded = read(&whole.as_bytes()[..whole.as_bytes().len() - 1]).unwrap();
    assert_eq!(json!(loaded.folded("goroutine")), json!({"work": 5}));
    assert_eq!((loaded.state(), loaded.reported("truncated"), loaded.reported("bad_sample")), ("partial", 1, 1));
}

#[test]
fn what_cannot_be_named_is_refused_with_the_reason() {
    let mut cut = Encoder::default();
    cut.message(1, |sample_type| sample_type.uint(1, 1).uint(2, 2));
    let error = read([cut.as_bytes(), b"\x12\x09\x08"].concat()).err().unwrap().to_string();
    assert!(error.contains("from byte 6 of 9") && error.contains("string table"), "{error}");

    let error = read("heap profile: 1: 8 [1: 8] @ heap/1048576\n").err().unwrap().to_string();
    assert!(error.contains("go tool pprof -proto"), "{error}");
}

#[test]
fn profiles_that_are_appended_to_one_another_are_refused() {
    let plain = profile(&[(&[70], &[1])]).as_bytes().to_vec();
    let [cpu, heap] = ["pprof/go-cpu.pb.gz", "pprof/go-heap.pb.gz"].map(fixture);
    for (first, second) in [(&plain, &plain), (&cpu, &cpu), (&cpu, &heap), (&heap, &cpu)] {
        let error = read([&first[..], second].concat()).err().unwrap().to_string();
        assert!(error.contains("several profiles"), "{error}");
    }
    let with_two_empty_strings = read(profile(&[(&[70], &[1])]).bytes(6, "").as_bytes()).unwrap();
    assert_eq!(with_two_empty_strings.state(), "complete");
}

#[test]
fn a_profile_without_samples_is_empty() {
    let loaded = read(profile(&[]).as_bytes()).unwrap();
    assert_eq!((loaded.state(), loaded.reported("no_samples")), ("empty", 1));
}

#[test]
fn limits_name_their_flags() {
    let deep = profile(&[(&[70; 4], &[1])]);
    let refusal = |limits| read_within(limits, deep.as_bytes()).err().unwrap().to_string();
    assert!(refusal(Limits { max_depth: 3, ..Limits::default() }).contains("--max-depth"));
    assert!(refusal(Limits { max_reader_memory: 20, ..Limits::default() }).contains("--max-reader-memory"));
}

#[test]
fn what_stacks_expand_to_counts_as_inflated() {
    let mut bytes = profile(&[(&[60u64][..], &[1i64][..]); 10]);
    bytes.message(4, |location| {
        (0..100).fold(location.uint(1, 60), |location, _| location.message(4, |line| line.uint(1, 50)))
    });
    let stack_bytes = 100 * size_of::<tracedock_model::SiteId>();
    let max_inflated_size = (bytes.as_bytes().len() + 3 * stack_bytes) as u64;
    let loaded = read_within(Limits { max_inflated_size, ..Limits::default() }, bytes.as_bytes()).unwrap();
    assert_eq!((loaded.state(), loaded.counts().samples), ("partial", 3));
    assert!(loaded.diagnostics[0].message.contains("--max-inflated-size"));
}

#[test]
fn a_profile_of_another_binary_or_in_another_folder_is_of_another_process() {
    let at = |time_ns| profile(&[(&[70], &[1])]).uint(9, time_ns).as_bytes().to_vec();
    let mut elsewhere = Encoder::default();
    elsewhere.message(3, |mapping| mapping.uint(1, 8).uint(2, 0x7000).uint(5, 4));
    for (name, late, first_ns, code) in [
        ("a/late", at(4000), -3000, "ambiguous_process"),
        ("b/late", at(4000), 0, "several_processes"),
        ("a/late", [elsewhere.as_bytes(), &at(4000)].concat(), 0, "several_processes"),
    ] {
        let loaded = read_run(&[(name, &late), ("a/early", &at(1000))]).unwrap();
        let times: Vec<_> = loaded.events.samples.iter().filter_map(|sample| sample.time_ns).collect();
        assert_eq!((times, loaded.reported(code)), (vec![0, first_ns], 1), "{name}");
    }
}
