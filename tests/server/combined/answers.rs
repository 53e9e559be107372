//! The figures, the parameters and the limits of the combined answers.

use serde_json::{Value, json};

use super::{NOON, bars, csv_rows, downloaded, id, span, work};
use crate::harness::{Api, Database, Random, Server, assert_has, column, on_both};

#[test]
fn statistics_equal_those_of_one_session_that_holds_all_the_spans() {
    on_both(|server| {
        let mut random = Random(19);
        let mut all = Vec::new();
        for rank in 0..3 {
            let mut spans = Vec::new();
            for number in 0..200 {
                let track = ["main", "worker"][random.below(2)];
                let mut duration_ns = 10 + random.below(900) as i64;
                for depth in 0..1 + random.below(3) as i64 {
                    let name = ["draw", "load", "walk"][random.below(3)];
                    let (file, line) = [("a.c", 1), ("a.c", 2), ("b.c", 1)][random.below(3)];
                    let start_ns = number * 1000 + depth;
                    let mut span = span(name, start_ns, duration_ns);
                    span["file"] = json!(file);
                    span["line"] = json!(line);
                    span["track"] = json!(track);
                    spans.push(span.clone());
                    span["start_ns"] = json!(rank * 1_000_000 + start_ns);
                    all.push(span);
                    duration_ns /= 2;
                }
            }
            let create = json!({"started_at": format!("2026-03-01T12:00:00.00{rank}Z"), "labels": {"job": "7"}});
            server.record(create, json!({"spans": spans}));
        }
        let one = server.record(json!({"started_at": NOON}), json!({"spans": all}));
        for query in [
            "sort=total",
            "by=function&sort=self&limit=2",
            "by=site&sort=inclusive",
            "name=walk&track=worker",
            "sort=max&from_ns=150000&to_ns=2050000",
            "sort=count&from=2026-03-01T12:00:00.0001Z",
        ] {
            let expected = server.items(&format!("{one}/stats?{query}"));
            assert!(!expected.is_empty());
            assert_eq!(server.items(&format!("stats?selector={{job=\"7\"}}&{query}")), expected, "{query}");
        }
        let as_csv = |path: String| csv_rows(server, &format!("{path}format=csv&by=site"));
        assert_eq!(as_csv("stats?selector={job=\"7\"}&".to_owned()), as_csv(format!("{one}/stats?")));

        // A live session does not know its self times yet.
        let live = server.create(json!({"labels": {"job": "7"}}));
        server.put_batch(&live, 0, json!({"spans": [span("draw", 0, 5)]}).to_string());
        let known = |query: &str| {
            let items = server.items(&format!("stats?selector={{job=\"7\"}}&sort=name&{query}"));
            items.iter().map(|item| item["self_ns"].is_i64()).collect::<Vec<_>>()
        };
        assert_eq!(known(""), [false, true, true]);
        assert_eq!(known("state=complete"), [true; 3]);
    });
}

/// Two copies of one program, which have the same name, pid and thread ids. The second runs 10 µs later.
fn twins(server: &Api) -> [String; 2] {
    [0, 10].map(|ts| {
        let events = json!([
            {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "main"}},
            {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "io"}},
            {"ph": "X", "pid": 1, "tid": 1, "name": "step", "ts": ts, "dur": 50},
            {"ph": "X", "pid": 1, "tid": 2, "name": "read", "ts": ts + 1, "dur": 2},
            {"ph": "C", "pid": 1, "name": "loss", "ts": ts, "args": {"value": ts}},
            {"ph": "i", "s": "g", "name": "ready", "ts": ts},
        ]);
        let trace = json!({"baseTimeNanoseconds": 1_800_000_000_000_000_000i64, "traceEvents": events});
        Api::path_of(&server.send("POST", "uploads?name=train&label=job=7", trace.to_string()).expect(201))
    })
}

#[test]
fn processes_with_the_same_names_and_ids_stay_apart() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let [first, second] = twins(&server);
    let job = "selector={job=\"7\"}";
    let tracks = server.items(&format!("timeline?{job}&limit=1"));
    let ids = [(&first, "main"), (&first, "io"), (&second, "main"), (&second, "io")];
    assert_eq!(column(&tracks, "id"), json!(ids.map(|(session, name)| format!("{}/{name}", id(session)))));
    assert_eq!(column(&tracks, "pid"), json!([1, 1, 1, 1]));
    assert_eq!(tracks[0]["process"], tracks[1]["process"]);
    assert_ne!(tracks[0]["process"], tracks[2]["process"]);

    for (track, expected) in [
        ("io".to_owned(), vec![work("read", 1000, 2000), work("read", 11_000, 2000)]),
        (format!("{}/main", id(&second)), vec![work("step", 10_000, 50_000)]),
    ] {
        assert_eq!(bars(&server.get(&format!("timeline?{job}&track={track}"))), expected);
        assert_eq!(downloaded(&server, &format!("{job}&track={track}")), expected);
        assert_eq!(server.items(&format!("stats?{job}&track={track}"))[0]["count"], expected.len());
    }
    assert_eq!(downloaded(&server, &format!("{job}&from_ns=5000&range=starts")).len(), 2);
    let points = csv_rows(&server, &format!("download?{job}&format=csv&table=counters"));
    let points: Vec<_> = points.iter().map(|row| [&*row["session_id"], &*row["time_ns"]]).collect();
    assert_eq!(points, [[id(&first), "0"], [id(&second), "10000"]]);

    // Had the threads been merged, the two steps would overlap on one.
    for format in ["chrome-json", "perfetto"] {
        let file = server.fetch(&format!("download?{job}&format={format}"));
        assert_eq!(file.headers["x-alignment-error-ns"], "2000000");
        assert!(file.text().contains("\"alignment\":\"wall_clock\""));
        let again = server.upload(file.body);
        let counts = json!({"spans": 4, "messages": 2, "counter_points": 2});
        assert_has(&server.get(&again), json!({"state": "complete", "counts": counts, "diagnostics": []}));
        let steps = server.items(&format!("{again}/tracks")).into_iter().filter(|track| track["name"] == "main");
        let [one, other]: [Value; 2] = steps.collect::<Vec<_>>().try_into().unwrap();
        assert!(one["pid"] != other["pid"] && one["tid"] != other["tid"], "{format}");
        assert_eq!([&one["first_ns"], &other["first_ns"]], [0, 10_000]);
    }
}

#[test]
fn a_download_has_the_stacks_of_each_session_and_says_that_one_is_live() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let profile = server.upload_fixture("pprof/go-cpu.pb.gz");
    let live = server.create(json!({"started_at": NOON}));
    let batch = json!({"spans": [span("work", 0, 5)], "samples": [{"stack": ["leaf", "root"]}]});
    server.put_batch(&live, 0, batch.to_string());
    let stacks = |path: String| -> Vec<_> {
        let rows = csv_rows(&server, &format!("{path}format=csv&table=samples"));
        rows.iter().map(|row| ["stack", "metric", "value"].map(|name| row[name].clone())).collect()
    };
    let alone = [&profile, &live].map(|session| stacks(format!("{session}/download?")));
    assert_eq!(stacks("download?selector={}&".to_owned()), alone.concat());
    let note = server.get("download?selector={}")["tracedockLoss"].clone();
    assert!(note.as_str().unwrap().contains(id(&live)), "{note}");
}

#[test]
fn a_bad_parameter_is_named() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let [first, _] = twins(&server);
    let clockless = server.record(json!({}), json!({"spans": [span("work", 0, 1)]}));
    let job = "selector={job=\"7\"}";
    let stranger = uuid::Uuid::new_v4();
    for route in ["timeline", "stats", "download"] {
        for (query, status, mention) in [
            (String::new(), 400, "with selector or session"),
            ("selector=".to_owned(), 400, "selector must be"),
            ("selector={job".to_owned(), 400, "selector must be"),
            ("session=7".to_owned(), 400, "parameter session"),
            (format!("session={stranger}"), 404, "no session"),
            (format!("{job}&offset=1s"), 400, "parameter offset"),
            (format!("{job}&offset={}:5", id(&first)), 400, "parameter offset"),
            (format!("{job}&offset={}:300years", id(&first)), 400, "parameter offset"),
            (format!("{job}&offset={stranger}:1s"), 400, "offset names session"),
            (format!("{job}&from_ns=9&to_ns=1"), 400, "from_ns (9) is after to_ns (1)"),
            ("selector={job=\"8\"}&from=now-1h&to=now-2h".to_owned(), 400, "is after to"),
            (format!("{job}&track=gpu"), 404, "the track \"gpu\""),
            (format!("session={}&to=now", id(&clockless)), 400, "use from_ns and to_ns"),
        ] {
            let code = if status == 400 { "invalid_request" } else { "not_found" };
            server.fetch(&format!("{route}?{query}")).expect_problem(status, code, mention);
        }
        let extremes = format!("{job}&offset={}:-292years&from_ns={}&to_ns={}", id(&first), i64::MIN, i64::MAX);
        assert_eq!(server.fetch(&format!("{route}?{extremes}")).status, 200);
    }
    let refused = server.fetch(&format!("download?{job}&format=pprof"));
    refused.expect_problem(400, "invalid_request", "chrome-json, perfetto, parquet, csv");
    server.fetch(&format!("download?{job}&format=csv&table=x")).expect_problem(400, "invalid_request", "no table");
    server.fetch("download?selector={job=\"8\"}").expect_problem(404, "not_found", "no session matches");
    assert_has(&server.get("timeline?selector={job=\"8\"}"), json!({"sessions": [], "items": [], "reference": null}));
}

#[test]
fn too_many_sessions_are_refused_and_not_left_out() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| (0..50).for_each(|_| drop(server.create(json!({})))));
        }
    });
    assert_eq!(server.get("stats?selector={}")["sessions"].as_array().unwrap().len(), 1000);
    server.create(json!({}));
    server.fetch("stats?selector={}").expect_problem(413, "limit_exceeded", "more than 1000 sessions");
}
