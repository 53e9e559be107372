//! Functions, lines, steps, frames, locks, memory and kernels.

use prost::Message;
use serde_json::{Value, json};

use crate::harness::{Server, assert_has, column, on_both, proto};
use crate::queries::live_and_ended;

#[test]
fn top_counts_recursion_once_and_never_adds_snapshots() {
    let cpu = |stack: Value, value: i64, phase: &str| json!({"metric": "cpu", "unit": "ns", "stack": stack, "value": value, "time_ns": value, "labels": {"phase": phase}});
    let heap = |time_ns: i64, value: i64| json!({"metric": "heap", "kind": "snapshot", "stack": ["main"], "value": value, "time_ns": time_ns});
    let samples = [
        cpu(json!(["fib", "fib", "main"]), 5, "hot"),
        cpu(json!(["main"]), 2, "cold"),
        cpu(json!([]), 1, "hot"),
        heap(1, 100),
        heap(2, 40),
    ];
    let spans = json!([{"name": "outer", "start_ns": 0, "duration_ns": 10}, {"name": "inner", "start_ns": 2, "duration_ns": 3}]);
    live_and_ended(json!({"samples": samples, "spans": spans}), |list, server, session| {
        let top = |query: &str| server.get(&format!("{session}/top?{query}"));
        let items = json!([{"name": "fib", "self": 5, "total": 5}, {"name": "main", "self": 2, "total": 7}]);
        assert_has(&top(""), json!({"metric": "cpu", "unit": "ns", "total": 8, "items": items}));
        assert_has(
            &top(r#"sample_selector={phase="hot"}&name=main"#),
            json!({"total": 6, "items": [{"self": 0, "total": 5}]}),
        );
        assert_eq!(top("to_ns=3")["total"], 3);
        assert_eq!((&top("metric=heap")["total"], &top("metric=heap&to_ns=2")["total"]), (&json!(40), &json!(100)));
        assert_has(
            &top("metric=time"),
            json!({"total": 10, "items": [{"name": "outer", "self": 7, "total": 10}, {"self": 3}]}),
        );
        assert_eq!(column(&list("metrics"), "name"), json!(["cpu", "heap", "time", "calls"]));
        server.fetch(&format!("{session}/top?metric=wall")).expect_problem(404, "not_found", "cpu, heap");
    });
}

#[test]
fn steps_page_both_ways_and_file_names_are_labels() {
    let files = [r"C:\app\main.py", "<frozen importlib._bootstrap>"];
    let step = |index: usize| {
        let variables = if index == 4 { json!({"found": "yes", "i": "4"}) } else { json!({"i": index.to_string()}) };
        let function = ["main", "load"][index % 2];
        let file = files[index % 2];
        json!({"index": index, "function": function, "file": file, "line": index % 3 + 1, "depth": index % 2, "variables": variables})
    };
    let batch = json!({"steps": (0..8).map(step).collect::<Vec<_>>(), "sources": [{"file": files[0], "text": "a = 1\r\nb = 2\n"}]});
    live_and_ended(batch, |list, server, session| {
        let indexes = |query: &str| column(&list(&format!("steps?limit=3&{query}")), "index");
        assert_eq!(indexes("from_index=3"), json!([3, 4, 5, 6, 7]));
        assert_eq!(indexes("from_index=4&direction=backward"), json!([4, 3, 2, 1, 0]));
        assert_eq!(indexes("direction=backward&function=load&line=2"), json!([7, 1]));
        assert_eq!(indexes("file=%3Cfrozen%20importlib._bootstrap%3E"), json!([1, 3, 5, 7]));
        assert_eq!((indexes("variable=found"), indexes("variable=i=6&max_depth=0")), (json!([4]), json!([6])));

        let main = "file=C:%5Capp%5Cmain.py";
        let lines = json!([{"file": files[0], "line": 1, "self": 2, "text": "a = 1"}, {"text": "b = 2"}, {"line": 3, "text": null}]);
        assert_has(&json!(list(&format!("lines?{main}"))), lines);
        assert!(list(r#"lines?sample_selector={phase="hot"}"#).is_empty());
        assert_eq!(json!(list("sources")), json!([{"file": files[0], "lines": 2}]));
        assert_eq!(server.get(&format!("{session}/source?{main}"))["text"], "a = 1\r\nb = 2\n");
        server.fetch(&format!("{session}/source?file=/etc/passwd")).expect_problem(404, "not_found", "holds no source");
    });
}

/// Sites 0 and 1 are `a` and `b`, and counters 0 and 1 are `memory.arena` and `Waves`.
fn record(server: &Server, events: proto::Batch) -> impl Fn(&str) -> Value {
    let site = |(id, name): (u32, &str)| proto::Site { id, name: name.to_owned(), ..Default::default() };
    let counter = |(id, name): (u32, &str)| proto::Counter { id, name: name.to_owned(), ..Default::default() };
    let sites = (0..).zip(["a", "b"]).map(site).collect();
    let counters = (0..).zip(["memory.arena", "Waves"]).map(counter).collect();
    let session = server.create(json!({}));
    server.put_batch(&session, 0, proto::Batch { sites, counters, ..events }.encode_to_vec());
    server.finish(&session, 1);
    move |query| json!(server.items(&format!("{session}/{query}")))
}

#[test]
fn frames_and_locks_have_quantiles_and_their_slowest_and_stay_out_of_statistics() {
    use proto::interval::Kind::{Frame, LockHold, LockWait};
    let interval = |(kind, start_ns, duration_ns): (proto::interval::Kind, i64, Option<i64>)| proto::Interval {
        kind: kind.into(),
        site: (kind != Frame).into(),
        start_ns,
        duration_ns,
        ..Default::default()
    };
    let frames = [(Frame, 0, Some(16)), (Frame, 16, Some(50)), (Frame, 66, Some(17))];
    let locks = [(LockWait, 1, Some(4)), (LockHold, 5, Some(9)), (LockWait, 6, None)];
    on_both(|server| {
        let list = record(
            server,
            proto::Batch { intervals: frames.into_iter().chain(locks).map(interval).collect(), ..Default::default() },
        );
        let slowest = json!([{"start_ns": 16, "duration_ns": 50}, {"start_ns": 66}]);
        assert_has(
            &list("frames?slowest=2"),
            json!([{"name": "a", "count": 3, "p50_ns": 17, "max_ns": 50, "slowest": slowest}]),
        );
        assert_has(&list("frames?from_ns=20"), json!([{"count": 1, "total_ns": 17}]));
        let lock = json!({"name": "b", "waits": {"count": 1, "open": 1}, "holds": {"total_ns": 9}, "longest_waits": [{"duration_ns": 4}]});
        assert_has(&list("locks"), json!([lock]));
        assert_has(&list("intervals?kind=lock_wait"), json!([{"start_ns": 1}, {"start_ns": 6, "duration_ns": null}]));
        assert_eq!(list("stats"), json!([]));
    });
}

#[test]
fn memory_gives_what_was_never_freed_by_stack() {
    let event = |(bytes, is_free, stack): (i64, bool, &[u32])| proto::Allocation {
        bytes,
        is_free,
        stack: stack.into(),
        ..Default::default()
    };
    let events: [(i64, bool, &[u32]); 5] =
        [(10, false, &[0, 1]), (30, false, &[0, 1]), (5, false, &[1]), (5, true, &[1]), (7, false, &[])];
    let points =
        proto::PointColumns { counter: vec![0], time_delta_ns: vec![0], value: vec![47.0], ..Default::default() };
    on_both(|server| {
        let list = record(
            server,
            proto::Batch { allocations: events.map(event).into(), points: Some(points.clone()), ..Default::default() },
        );
        let leaks =
            json!([{"blocks": 2, "bytes": 40, "stack": [{"name": "a"}, {"name": "b"}]}, {"bytes": 7, "stack": []}]);
        let totals = json!({"name": "arena", "peak_bytes": 47, "allocations": 4, "freed_bytes": 5, "live_blocks": 3, "leaks": leaks});
        assert_has(&list("memory"), json!([totals]));
    });
}

#[test]
fn kernels_have_calls_time_shapes_and_counters_with_or_without_times() {
    let dispatch = |(site, duration_ns, grid, waves): (u32, Option<i64>, i64, f64)| proto::Dispatch {
        site,
        duration_ns,
        grid: vec![grid, 1, 1],
        workgroup: vec![64],
        counters: vec![1],
        values: vec![waves],
        ..Default::default()
    };
    let dispatches = [(0, None, 8, 1.0), (1, Some(5), 128, 2.0), (1, Some(7), 256, 4.0), (1, None, 256, 6.0)];
    on_both(|server| {
        let list = record(server, proto::Batch { dispatches: dispatches.map(dispatch).into(), ..Default::default() });
        let shapes = json!([{"grid": [256, 1, 1], "workgroup": [64], "calls": 2}, {"calls": 1}]);
        let busy = json!({"name": "b", "calls": 3, "total_ns": 12, "shapes": shapes, "counters": [{"name": "Waves", "mean": 4.0}]});
        assert_has(&list("kernels"), json!([busy, {"name": "a", "calls": 1, "total_ns": null}]));
        assert_has(&list("dispatches?name=a"), json!([{"counters": {"Waves": 1.0}}]));
        assert_has(&list("counters"), json!([{"name": "Waves", "count": 4, "min": 1.0, "max": 6.0, "hardware": true}]));
    });
}
