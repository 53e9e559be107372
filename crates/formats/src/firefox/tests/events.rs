//! Samples, markers and counters.

use serde_json::{Value, json};

use super::{load, processed, sites};
use crate::testing::Loaded;

const MS: i64 = 1_000_000;

/// A Gecko profile whose only frames are at these locations, each called by the one before.
fn gecko(locations: &[&str], markers: Value) -> Value {
    let rows = |row: fn(usize) -> Value| (0..locations.len()).map(row).collect::<Vec<_>>();
    let marker_schema = json!({"name": 0, "startTime": 1, "endTime": 2, "phase": 3, "category": 4, "data": 5});
    let thread = json!({
        "name": "GeckoMain", "pid": 7, "tid": 7, "stringTable": locations,
        "frameTable": {"schema": {"location": 0, "line": 4}, "data": rows(|row| json!([row]))},
        "stackTable": {"schema": {"frame": 0, "prefix": 1}, "data": rows(|row| json!([row, row.checked_sub(1)]))},
        "samples": {"schema": {"stack": 0, "time": 1}, "data": [[0, 0]]},
        "markers": {"schema": marker_schema, "data": markers},
    });
    let text = json!({"name": "Text", "data": [{"key": "name", "format": "unique-string"}]});
    json!({"meta": {"version": 36, "startTime": 0, "markerSchema": [text]}, "libs": [], "threads": [thread]})
}

fn spans(loaded: &Loaded) -> Value {
    let name = |site| &loaded.catalog.site(site).name;
    let ms = |ns: Option<i64>| ns.map(|ns| ns / MS);
    loaded.events.spans.iter().map(|span| json!([name(span.site), ms(span.start_ns), ms(span.duration_ns)])).collect()
}

#[test]
fn samples_have_their_thread_their_time_and_their_cpu_use() {
    let mut profile = processed();
    profile["meta"]["sampleUnits"] = json!({"time": "ms", "threadCPUDelta": "µs"});
    profile["threads"][0]["samples"] =
        json!({"stack": [0, 1, 1], "timeDeltas": [5, 0.000001, 2], "threadCPUDelta": [900, 3, null]});
    let loaded = load(&profile);
    let times: Vec<_> = loaded.events.samples.iter().filter_map(|sample| sample.time_ns).collect();
    assert_eq!((times, json!(loaded.folded("cpu"))), (vec![0, 1, 2 * MS + 1], json!({"main;work": 3000})));
    let track = loaded.catalog.track(loaded.events.samples[0].track.unwrap());
    assert_eq!((&*track.name, &*track.process, track.pid, track.tid), ("app", "shop", Some(7), Some(8)));
}

#[test]
fn each_type_of_weight_is_a_metric_of_its_own() {
    for (weight_type, metric, main, work) in
        [("samples", "samples", 2, 7), ("tracing-ms", "time", 1_500_000, 7 * MS), ("bytes", "bytes", 2, 7)]
    {
        let mut profile = processed();
        profile["threads"][0]["samples"]["weight"] = json!([1.5, 3, 4]);
        profile["threads"][0]["samples"]["weightType"] = weight_type.into();
        assert_eq!(json!(load(&profile).folded(metric)), json!({"main": main, "main;work": work}));
        profile["threads"][0]["samples"]["weightType"] = "joules".into();
        assert_eq!(load(&profile).reported("bad_sample"), 3);
    }
}

#[test]
fn geckos_locations_are_split_into_function_file_and_line() {
    let locations = [
        "(root)",
        "draw(int) (in libxul.so) + 12",
        "get size (https://a.test:8080/app.js:7:20)[3]",
        "load (loader.js -> lib.js:2)",
        "https://a.test/top.js:1:1",
    ];
    let expected = [
        "(root scope) https://a.test/top.js https://a.test/top.js:1",
        "(root) :0",
        "draw(int) libxul.so:0",
        "get size https://a.test:8080/app.js:7",
        "load lib.js:2",
    ];
    assert_eq!(sites(&load(&gecko(&locations, json!([])))), expected);
}

#[test]
fn a_start_is_paired_with_the_next_end_of_its_name() {
    let markers = json!([
        [1, 0, 9, 3, 0, {"bytes": 5}],
        [0, 0, 1, 3, 0],
        [1, 2, 0, 2, 0, {"id": 18446744073709551615u64}],
        [1, 3, 0, 2, 0],
        [1, 0, 4, 3, 0],
        [0, 5, 7, 1, 0],
        [0, 8, null, 2, 0],
        [0, null, null, 1, 0],
    ]);
    let loaded = load(&gecko(&["paint", "load"], markers));
    assert_eq!(spans(&loaded), json!([["load", 3, 1], ["paint", 5, 2], ["load", 2, 7], ["paint", 8, null]]));
    let attributes = &loaded.events.spans[2].detail.as_ref().unwrap().attributes;
    assert_eq!(attributes.as_json(), r#"{"bytes":5,"id":18446744073709551615}"#);
    assert_eq!(
        (loaded.counts().messages, loaded.reported("unmatched_end"), loaded.reported("invalid_event")),
        (1, 1, 1)
    );
}

#[test]
fn a_markers_strings_and_stack_are_looked_up_in_both_formats() {
    let stack = json!({"samples": {"schema": {"time": 0, "stack": 1}, "data": [[0.5, 1]]}});
    let from_gecko = gecko(&["main", "work"], json!([[0, 1, null, 0, 0, {"type": "Text", "name": 1, "stack": stack}]]));
    let mut profile = processed();
    profile["meta"]["markerSchema"] = json!([{"name": "Text", "fields": [{"key": "name", "format": "unique-string"}]}]);
    let data = json!({"type": "Text", "name": 1, "cause": {"stack": 1}});
    profile["threads"][0]["markers"] = json!({"name": [0], "startTime": [1], "phase": [0], "data": [data]});
    for loaded in [load(&from_gecko), load(&profile)] {
        let message = &loaded.events.messages[0];
        assert_eq!((&*message.text, message.stack.len()), ("main", 2));
        assert_eq!(message.attributes.as_json(), r#"{"name":"work","type":"Text"}"#);
    }
}

#[test]
fn the_two_halves_of_a_request_are_one_span_beside_the_thread() {
    let half = |id: i64, start: i64, end: i64, status: &str| json!([0, start, end, 1, 0, {"type": "Network", "id": id, "status": status}]);
    let markers = json!([half(1, 1, 2, "STATUS_START"), half(2, 3, 4, "STATUS_START"), half(1, 2, 9, "STATUS_STOP")]);
    let loaded = load(&gecko(&["Load 1: https://a.test/"], markers));
    assert_eq!(spans(&loaded), json!([["Network request", 1, 8], ["Network request", 3, null]]));
    assert_eq!(loaded.catalog.track(loaded.events.spans[0].track).name, "GeckoMain network");
}

#[test]
fn allocations_are_samples_in_both_formats() {
    let stack = json!({"samples": {"schema": {"stack": 0}, "data": [[0]]}});
    let marker = |size: i64| json!([0, 1, null, 0, 0, {"type": "Native allocation", "size": size, "stack": stack}]);
    let mut profile = processed();
    profile["threads"][0]["nativeAllocations"] = json!({"time": [1, 1], "stack": [0, 0], "weight": [64, -16]});
    for loaded in [load(&gecko(&["main"], json!([marker(64), marker(-16)]))), load(&profile)] {
        assert_eq!((loaded.folded("alloc_space")["main"], loaded.folded("freed_space")["main"]), (64, 16));
    }
}

#[test]
fn memory_is_added_up_and_other_counters_are_not() {
    let samples = json!({"time": [1, 2, 3], "count": [100, -40, 5]});
    let mut profile = processed();
    profile["counters"] = json!([
        {"name": "malloc", "category": "Memory", "pid": "7", "sampleGroups": [{"id": 0, "samples": samples}]},
        {"name": "jobs", "category": "Other", "pid": "7", "samples": samples},
    ]);
    let values: Vec<_> = load(&profile).events.points.iter().map(|point| point.value).collect();
    assert_eq!(values, [100.0, 60.0, 65.0, 100.0, -40.0, 5.0]);
}
