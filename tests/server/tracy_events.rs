//! What real clients of every protocol record. The figures are those in the header of each workload.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::tracy::{RELEASES, build};
use crate::harness::{Api, assert_has, column, on_both, path};

/// Captures one workload from all seven releases at once, and checks each session.
fn on_every_protocol(workload: &str, check: fn(&Api, &str, u32)) {
    let binaries = RELEASES.map(|(release, protocol)| (build(release, workload, &[]), protocol));
    on_both(|server| {
        let api: &Api = server;
        std::thread::scope(|scope| {
            for (binary, protocol) in &binaries {
                let thread = std::thread::Builder::new().name(format!("protocol {protocol}"));
                thread.spawn_scoped(scope, || check(api, &api.capture(binary, &[]), *protocol)).unwrap();
            }
        });
    });
}

/// The items as an object, keyed by one of their fields.
fn by(field: &str, items: Vec<Value>) -> Value {
    items.into_iter().map(|item| (item[field].as_str().unwrap().to_owned(), item)).collect()
}

fn number(item: &Value, field: &str) -> i64 {
    item[field].as_i64().unwrap()
}

#[test]
fn the_features_workload_is_exact_on_every_protocol() {
    on_every_protocol("features", |api, session, protocol| {
        let counts = json!({"spans": 1071, "open_spans": 0, "messages": 16, "counter_points": 30, "frames": 20,
            "allocations": 105, "lock_waits": 121, "lock_holds": 121});
        let metadata = json!({"program": "features", "tracy_protocol": protocol, "app_info": ["features workload v1"]});
        let record = api.get(session);
        assert_has(
            &record,
            json!({"name": "features", "format": "tracy", "state": "complete", "end_reason": "finished"}),
        );
        assert_has(&record, json!({"diagnostics": [], "counts": counts, "metadata": metadata}));
        assert!(record["metadata"]["host"]["OS"].is_string());

        check_zones(api, session);
        check_gpu(api, session);
        check_counters(api, session);
        check_frames_memory_and_locks(api, session);
        check_messages(api, session);
    });
}

fn check_zones(api: &Api, session: &str) {
    let spans = |name: &str| api.items(&format!("{session}/spans?limit=1000&name={name}"));
    let main = &["Main thread"][..];
    let workers = &["worker-0", "worker-1", "worker-2"][..];
    let expected = [
        ("run", 1, main, 0),
        ("frame", 10, main, 1),
        ("job-0", 3, main, 2),
        ("job-1", 3, main, 2),
        ("job-2", 2, main, 2),
        ("job-3", 2, main, 2),
        ("renamed", 10, main, 2),
        ("gpu_submit", 1, main, 1),
        ("memory", 1, main, 1),
        ("worker", 3, workers, 0),
        ("outer", 300, workers, 1),
        ("inner", 600, workers, 2),
        ("critical", 120, workers, 1),
    ];
    let stats = by("name", api.items(&format!("{session}/stats")));
    for (name, count, tracks, depth) in expected {
        assert_eq!(stats[name]["count"], count, "{name}");
        let spans = spans(name);
        for track in tracks {
            let on_track = spans.iter().filter(|span| span["track"] == *track && span["depth"] == depth);
            assert_eq!(on_track.count(), count / tracks.len(), "{name} on {track}");
        }
    }
    assert_eq!(
        number(&stats["outer"], "self_ns"),
        number(&stats["outer"], "total_ns") - number(&stats["inner"], "total_ns")
    );
    assert_eq!(column(&spans("renamed"), "name"), (0..10).map(|step| format!("step-{step}")).collect::<Value>());
    assert_has(&spans("run")[0], json!({"function": "main"}));

    let mut sum = 0;
    for span in spans("outer") {
        let value = number(&span["attributes"], "value");
        assert_eq!(span["attributes"]["text"], format!("item {value}"));
        sum += value;
    }
    assert_eq!(sum, 14850);
}

fn check_gpu(api: &Api, session: &str) {
    let tracks = api.items(&format!("{session}/tracks"));
    assert_eq!(tracks.len(), 5);
    assert_has(&by("name", tracks)["fake-gpu"], json!({"kind": "gpu", "spans": 15}));
    let stats = by("name", api.items(&format!("{session}/stats")));
    assert_has(&stats["gpu_pass"], json!({"count": 5, "total_ns": 10000, "self_ns": 4000, "min_ns": 2000}));
    assert_has(&stats["gpu_kernel"], json!({"count": 10, "total_ns": 6000, "max_ns": 600}));

    // The context was made inside this zone, and pass p starts 20000 * (p + 1) ns after it.
    let submit = &api.items(&format!("{session}/spans?name=gpu_submit"))[0];
    let passes = api.items(&format!("{session}/spans?name=gpu_pass"));
    let context_ns = number(&passes[0], "start_ns") - 20000;
    assert!((0..=number(submit, "duration_ns")).contains(&(context_ns - number(submit, "start_ns"))));
    assert_eq!(column(&passes, "start_ns"), (1..=5).map(|pass| context_ns + 20000 * pass).collect::<Value>());
}

fn check_counters(api: &Api, session: &str) {
    let expected = json!({
        "queue_depth": {"count": 10, "min": 0.0, "max": 90.0, "sum": 450.0},
        "load": {"count": 10, "min": 0.0, "max": 2.25, "sum": 11.25},
        "ratio": {"count": 10, "min": -1.0, "max": 3.5, "sum": 12.5},
        "memory.default": {"unit": "bytes", "count": 190, "max": 323200.0},
        "memory.arena": {"unit": "bytes", "count": 9, "max": 5000.0},
    });
    assert_has(&by("name", api.items(&format!("{session}/counters"))), expected);
}

fn check_frames_memory_and_locks(api: &Api, session: &str) {
    let sets = by("name", api.items(&format!("{session}/frames")));
    assert_has(&sets, json!({"Frame": {"count": 10, "open": 0}, "physics": {"count": 10, "open": 0}}));

    let pools = json!({
        "default": {"allocations": 100, "allocated_bytes": 323200, "peak_bytes": 323200, "frees": 90,
            "live_blocks": 10, "live_bytes": 35200},
        "arena": {"allocations": 5, "allocated_bytes": 5000, "frees": 4, "live_blocks": 1, "live_bytes": 1000},
    });
    assert_has(&by("name", api.items(&format!("{session}/memory"))), pools);

    let lock = json!({"name": "shared-counter", "function": "std::mutex g_lock",
        "waits": {"count": 121, "open": 0}, "holds": {"count": 121, "open": 0}});
    assert_has(&api.items(&format!("{session}/locks")).into(), json!([lock]));
    let holds = api.items(&format!("{session}/intervals?kind=lock_hold"));
    for (track, count) in [("Main thread", 1), ("worker-0", 40), ("worker-1", 40), ("worker-2", 40)] {
        assert_eq!(holds.iter().filter(|hold| hold["track"] == track).count(), count, "{track}");
    }
    // The main thread sleeps for 50 ms while it holds the lock, by another clock than the profiler's.
    assert!(holds[0]["track"] == "Main thread" && number(&holds[0], "duration_ns") > 45_000_000, "{}", holds[0]);
    assert!(holds.is_sorted_by(|a, b| number(a, "start_ns") + number(a, "duration_ns") <= number(b, "start_ns")));
}

fn check_messages(api: &Api, session: &str) {
    let (main, workers): (Vec<_>, _) =
        api.items(&format!("{session}/messages")).into_iter().partition(|message| message["track"] == "Main thread");
    let mut expected = vec!["features start".to_owned()];
    expected.extend((0..10).map(|frame| format!("frame {frame}")));
    expected.extend(["x".repeat(300), "features end".to_owned()]);
    assert_eq!(column(&main, "text"), json!(expected));
    assert_eq!(main[12]["attributes"], json!({"color": "#112233"}));
    let workers = by("track", workers);
    (0..3).for_each(|id| assert_eq!(workers[format!("worker-{id}")]["text"], format!("worker {id} done")));
}

#[test]
fn stacks_samples_calibration_and_bad_instrumentation_work_on_every_protocol() {
    on_every_protocol("extras", |api, session, protocol| {
        let record = api.get(session);
        let counts = json!({"spans": 5, "open_spans": 1, "samples": 5, "lock_waits": 3, "lock_holds": 3,
            "sections": u8::from(protocol >= 82)});
        assert_has(&record, json!({"state": "complete", "counts": counts}));
        let warnings = ["misnested_zone", "unknown_free", "double_allocation", "plot_not_finite"];
        let diagnostics = record["diagnostics"].as_array().unwrap();
        assert_eq!(diagnostics.len(), warnings.len(), "{record}");
        let diagnostics = by("code", diagnostics.clone());
        warnings.iter().for_each(|code| assert_has(&diagnostics[code], json!({"severity": "warning", "count": 1})));

        let spans = by("name", api.items(&format!("{session}/spans")));
        let expected = json!({
            "gpu_scaled": {"track": "calibrated", "duration_ns": 2000},
            "gpu_untimed": {"open": true, "start_ns": null},
            "early": {"track": "named-late"},
        });
        assert_has(&spans, expected);
        assert_has(&api.items(&format!("{session}/counters?name=heap"))[0], json!({"unit": "bytes", "count": 1}));

        let holds = api.items(&format!("{session}/intervals?kind=lock_hold&name=table"));
        assert_eq!(column(&holds, "attributes"), json!([{"shared": true}, {"shared": true}, {}]));
        let sections = api.items(&format!("{session}/intervals?kind=section"));
        assert!(sections.iter().all(|section| section["name"] == "loading" && section["duration_ns"].is_i64()));

        let functions = json!({"sampled_leaf": {"self": 5, "total": 5}, "sampled_root": {"self": 0, "total": 5}});
        assert_has(&by("name", api.items(&format!("{session}/top?metric=samples"))), functions);
        let leaks = &by("name", api.items(&format!("{session}/memory")))["leaky"]["leaks"];
        assert_has(leaks, json!([{"blocks": 3, "bytes": 300}]));
        for event in [&spans["with_stack"], &api.items(&format!("{session}/messages"))[0], &leaks[0]] {
            let frames = by("name", event["stack"].as_array().unwrap().clone());
            assert!(frames["record_stacks"]["file"].as_str().unwrap().ends_with("extras.cpp"), "{event}");
        }
    });
}

#[test]
fn a_zone_on_a_fiber_may_end_on_another_thread() {
    // `FiberEnter` has one layout up to 0.11.0 and another after.
    let binaries = ["0.10.0", "0.15.0"].map(|release| build(release, "extras", &["-DTRACY_FIBERS"]));
    on_both(|server| {
        for binary in &binaries {
            let session = server.capture(binary, &[]);
            assert_has(
                &server.items(&format!("{session}/spans?name=on_fiber")).into(),
                json!([{"track": "job", "open": false}]),
            );
            assert_eq!(by("name", server.items(&format!("{session}/tracks")))["job"]["kind"], "fiber");
        }
    });
}

#[test]
fn a_flood_of_zones_is_stored_whole() {
    let binary = build("0.15.0", "flood", &[]);
    on_both(|server| {
        let session = server.capture(&binary, &["200000", "2"]);
        assert_has(
            &server.get(&session),
            json!({"state": "complete", "counts": {"spans": 200_000}, "diagnostics": []}),
        );
        // Self times add up to the time in the outermost zones, which are the first 25.
        let stats = server.items(&format!("{session}/stats"));
        let outermost = stats.iter().filter(|item| item["name"].as_str() < Some("zone_025"));
        let outermost_ns: i64 = outermost.map(|item| number(item, "total_ns")).sum();
        assert_eq!(stats.iter().map(|item| number(item, "self_ns")).sum::<i64>(), outermost_ns);
    });
}

#[test]
fn a_rust_program_that_uses_tracing_tracy_is_captured() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("traced");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--locked", "--manifest-path"]).arg(path("tests/workloads/rust/Cargo.toml"));
    assert!(cargo.arg("--target-dir").arg(&target).status().unwrap().success());
    on_both(|server| {
        let session = server.capture(&target.join("debug/traced"), &[]);
        assert_has(&server.get(&session), json!({"name": "traced", "state": "complete", "diagnostics": []}));
        let spans = server.items(&format!("{session}/spans"));
        let [users, orders] = ["users", "orders"].map(|table| format!("query{{table=\"{table}\"}}"));
        assert_eq!(
            (column(&spans, "name"), column(&spans, "depth")),
            (json!(["request", users, users, orders]), json!([0, 1, 1, 1]))
        );
        let messages = server.items(&format!("{session}/messages"));
        assert!(
            messages.len() == 3 && messages[2]["text"].as_str().unwrap().ends_with("reading orders"),
            "{messages:?}"
        );
        assert_has(&server.items(&format!("{session}/counters?name=rows")).into(), json!([{"count": 1, "max": 3.0}]));
    });
}
