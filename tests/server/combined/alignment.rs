//! Which clock places a session, and what the answer says of it.

use serde_json::{Value, json};

use super::{NOON, bars, downloaded, id, span, work};
use crate::harness::{Api, Database, Server, assert_has, column, on_both};

const SECOND_NS: i64 = 1_000_000_000;
const DAY_NS: i64 = 86_400 * SECOND_NS;
/// More than a float holds exactly.
const TICKS: i64 = (1 << 60) + 1;

/// The metadata of a Tracy program.
fn tracy(host: &str, zero_ticks: i64, ns_per_tick: f64) -> Value {
    let host = json!({"User": format!("me@{host}"), "CPU": "Z80", "OS": "Linux 6.1", "RAM": "64 MB"});
    json!({"host": host, "timer": {"zero_ticks": zero_ticks.to_string(), "ns_per_tick": ns_per_tick}})
}

fn program(server: &Api, started_at: &str, metadata: Value, spans: Value) -> String {
    server.record(json!({"started_at": started_at}), json!({"metadata": metadata, "spans": spans}))
}

#[test]
fn a_shared_timer_aligns_programs_whose_rates_differ_for_days() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    // One takes a tick for 1/4 ns and the other for 1/4096 more, which adds up to over a minute in three days.
    let first = program(&server, NOON, tracy("rig", TICKS, 0.25), json!([span("ask", 3 * DAY_NS + 100, 4096)]));
    let start_ns = 3 * DAY_NS / 4096 * 4097;
    let spans = json!([span("answer", start_ns, 8194), span("inner", start_ns + 4097, 4097)]);
    let second = program(&server, NOON, tracy("rig", TICKS + 4 * 4196, 0.25 + 0.25 / 4096.0), spans);

    let tile = server.get(&format!("timeline?selector={{}}&from_ns={}", 3 * DAY_NS));
    let placed = json!({"alignment": "timer", "aligned_to": id(&first), "offset_ns": 4196, "error_ns": 50_000});
    assert_has(&tile, json!({"reference": id(&first), "started_at": NOON, "sessions": [{"offset_ns": 0}, placed]}));
    let spans = downloaded(&server, "selector={}");
    assert_eq!(bars(&tile), spans);
    for ((start_ns, duration_ns, _), (after_ns, length_ns)) in
        spans.iter().zip([(100, 4096), (4196, 8192), (8292, 4096)])
    {
        assert!(
            (start_ns - 3 * DAY_NS - after_ns).abs() <= 1 && (duration_ns.unwrap() - length_ns).abs() <= 1,
            "{spans:?}"
        );
    }

    let (answer_ns, ..) = spans[1];
    let totals = |range: String| column(&server.items(&format!("stats?selector={{}}&sort=name&{range}")), "total_ns");
    assert_eq!(totals(format!("from_ns={answer_ns}")), json!([8194, 4097]));
    assert_eq!(totals(format!("from_ns={}", answer_ns + 1)), json!([4097]));
    assert_eq!(server.get(&format!("stats?session={}", id(&second)))["sessions"][0]["rate"], 1.0);
}

#[test]
fn a_timer_counts_only_with_evidence_of_one_machine() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let spans = || json!([span("work", 0, 10)]);
    let first = json!({"started_at": NOON, "labels": {"host": "rack-1"}});
    let first = server.record(first, json!({"metadata": tracy("rig", TICKS, 1.0), "spans": spans()}));
    let later = TICKS + 10_300_000_000;
    let other = |key: &str, mut metadata: Value| {
        metadata["host"][key] = json!("other");
        metadata
    };
    for (case, host, metadata, alignment) in [
        ("the same name", "", tracy("rig", later, 1.0), "timer"),
        ("the user's full name", "", tracy("rig (Ann <ann@example.org>)", later, 1.0), "timer"),
        ("a container under the same run", "rack-1", tracy("box", later, 1.0), "timer"),
        ("a container, or a twin", "", tracy("box", later, 1.0), "likely_timer"),
        ("a restart", "", tracy("rig", 5 * SECOND_NS, 1.0), "wall_clock"),
        ("a clone that started later", "", tracy("rig", later - 3 * SECOND_NS, 1.0), "wall_clock"),
        ("another rate", "", tracy("rig", later, 1.02), "wall_clock"),
        ("another processor", "rack-1", other("CPU", tracy("rig", later, 1.0)), "wall_clock"),
        ("another name and kernel", "", other("OS", tracy("box", later, 1.0)), "wall_clock"),
        ("the ends of the ticks", "", tracy("rig", i64::MIN, 1e300), "wall_clock"),
    ] {
        let create = json!({"started_at": "2026-03-01T12:00:10Z", "labels": {"host": host}});
        let second = server.record(create, json!({"metadata": metadata, "spans": spans()}));
        let placed = &server.get(&format!("timeline?session={}&session={}", id(&first), id(&second)))["sessions"][1];
        let (offset_ns, error_ns) = match alignment {
            "timer" => (10_300_000_000i64, 50_000),
            "likely_timer" => (10_300_000_000, 2_300_000_000),
            _ => (10 * SECOND_NS, 2 * SECOND_NS),
        };
        let found = json!([placed["alignment"], placed["offset_ns"], placed["error_ns"]]);
        assert_eq!(found, json!([alignment, offset_ns, error_ns]), "{case}");
    }
}

#[test]
fn the_wall_clock_places_the_others_and_a_session_with_none_is_named() {
    on_both(|server| {
        let batch = |name| json!({"spans": [span(name, 5, 10)]});
        let late = server.record(json!({"started_at": "2026-03-09T12:00:00.25Z"}), batch("late"));
        let early = server.record(json!({"started_at": NOON}), batch("early"));
        let lost = server.record(json!({"name": "lost"}), batch("lost"));
        let late_ns = 8 * DAY_NS + 250_000_000;

        let tile = server.get("timeline?selector={}");
        let sessions = json!([
            {"id": id(&late), "alignment": "wall_clock", "offset_ns": late_ns, "error_ns": 2_000_000},
            {"id": id(&early), "alignment": "reference", "offset_ns": 0},
            {"id": id(&lost), "alignment": "none", "offset_ns": null},
        ]);
        assert_has(&tile, json!({"started_at": NOON, "unaligned": [id(&lost)], "sessions": sessions}));
        assert_eq!(bars(&tile), [work("early", 5, 10), work("late", late_ns + 5, 10)]);
        assert_eq!(server.items("stats?selector={}").len(), 3);
        for path in ["download?selector={}", "stats?selector={}&from_ns=0"] {
            server.fetch(path).expect_problem(422, "unreadable", &format!("{} (lost)", id(&lost)));
        }

        // Moving the reference leaves the axis, and so the others, where they were.
        let by_hand = format!("selector={{}}&offset={}:-1.5s&offset={}:+20ns", id(&lost), id(&early));
        let expected = [work("lost", -1_499_999_995, 10), work("early", 25, 10), work("late", late_ns + 5, 10)];
        assert_eq!(downloaded(server, &by_hand), expected);
        let tile = server.get(&format!("timeline?{by_hand}"));
        assert_eq!(bars(&tile), expected);
        assert_has(&tile, json!({"unaligned": [], "sessions": [{}, {}, {"alignment": "by_hand", "error_ns": null}]}));
        assert!(!server.fetch(&format!("download?{by_hand}")).headers.contains_key("x-alignment-error-ns"));

        let that_day = "selector={}&from=2026-03-09T12:00:00Z&to=2026-03-09T12:00:01Z";
        let sessions = json!([{"id": id(&late)}, {"id": id(&lost)}]);
        assert_has(
            &server.get(&format!("timeline?{that_day}")),
            json!({"sessions": sessions, "unaligned": [id(&lost)]}),
        );
        for route in ["stats", "download"] {
            server.fetch(&format!("{route}?{that_day}")).expect_problem(422, "unreadable", id(&lost));
        }
        let placed = server.get(&format!("stats?{that_day}&offset={}:-1s", id(&lost)));
        assert_has(&placed, json!({"items": [{"name": "late"}]}));
        server.fetch("timeline?selector={}&to=2020-01-01T00:00:00Z").expect_problem(400, "invalid_request", id(&lost));
    });
}

#[test]
fn a_file_takes_its_time_of_day_from_its_run_if_it_lies_within_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let first = server.record(json!({"started_at": NOON}), json!({"spans": [span("work", 0, 10)]}));
    let unix_ns = NOON.parse::<jiff::Timestamp>().unwrap().as_nanosecond() + i128::from(SECOND_NS);
    let none = json!(["none", null, null]);
    // Each run lasts 10 s. The error is the 7 s that the file leaves of it, and a millisecond for each wall clock.
    for (run_s, file_s, expected) in [
        (500, 503, json!(["wall_clock", 4 * SECOND_NS, 7 * SECOND_NS - 1000 + 2_000_000])),
        (500, 499, none.clone()),
        (500, 511, none.clone()),
        (2, 5, none),
    ] {
        let session = server.create(json!({}));
        let trace = json!([{"ph": "X", "pid": 1, "tid": 1, "name": "step", "ts": file_s * 1_000_000, "dur": 1}]);
        assert!(server.send("POST", &format!("{session}/files"), trace.to_string()).status < 300);
        let monotonic_ns = (run_s * SECOND_NS).to_string();
        let clock = json!({"monotonic_ns": monotonic_ns, "unix_ns": unix_ns.to_string(), "length_ns": 10 * SECOND_NS});
        let finish = json!({"batches": 0, "metadata": {"run_clock": clock}});
        server.send("POST", &format!("{session}/finish"), finish.to_string()).expect(200);
        let placed = &server.get(&format!("timeline?session={}&session={}", id(&first), id(&session)))["sessions"][1];
        assert_eq!(json!([placed["alignment"], placed["offset_ns"], placed["error_ns"]]), expected, "{file_s}");
    }
}

#[test]
fn a_range_has_only_the_processes_that_reach_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let record =
        |started_at: &str, span: Value| server.record(json!({"started_at": started_at}), json!({"spans": [span]}));
    record(NOON, span("before", 0, 10));
    let within = record("2026-03-01T12:00:01Z", span("within", 0, 10));
    record("2026-03-01T12:00:02Z", span("after", 0, 10));
    let range = format!("selector={{}}&from_ns={SECOND_NS}&to_ns={}", SECOND_NS + 1);
    let tile = server.get(&format!("timeline?{range}"));
    assert_has(&tile, json!({"sessions": [{}, {}, {}], "items": [{"process_id": id(&within)}]}));
    assert_eq!(bars(&tile), [work("within", SECOND_NS, 10)]);
    assert_eq!(server.items(&format!("timeline?{range}&track=main")).len(), 3);
    assert_eq!(column(&server.items(&format!("stats?{range}")), "name"), json!(["within"]));
}

#[test]
fn files_go_by_their_own_clocks_and_never_by_when_they_were_sent() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let trace = |ts: i64| json!([{"ph": "X", "pid": 1, "tid": 1, "name": "step", "ts": ts, "dur": 1}]).to_string();
    let upload = |run: &str, host: &str, ts: i64| {
        let path = format!("uploads?label=run_id={run}&label=host={host}");
        Api::path_of(&server.send("POST", &path, trace(ts)).expect(201))
    };
    // This is how `run` and `push` send a file.
    let add = |run: &str, ts: i64| {
        let session = server.create(json!({"started_at": NOON, "labels": {"run_id": run, "host": "a"}}));
        assert!(server.send("POST", &format!("{session}/files"), trace(ts)).status < 300);
        server.finish(&session, 0);
        session
    };
    let placed = |query: String| {
        let sessions = server.get(&format!("timeline?{query}"))["sessions"].as_array().unwrap().clone();
        sessions.iter().map(|it| json!([it["alignment"], it["offset_ns"]])).collect::<Value>()
    };
    let run = |run: &str| format!("selector={{run_id=~\"{run}\"}}");

    let uptime_us = 5_000_000_000;
    upload("ranks", "a", uptime_us + 7);
    add("ranks", uptime_us);
    let elsewhere = upload("ranks", "b", uptime_us + 1);
    upload("ranks", "b", uptime_us + 3);
    upload("next", "a", uptime_us + 9);
    let none = json!(["none", null]);
    assert_eq!(placed(run("ranks|next")), json!([["uptime", 7000], ["reference", 0], none, none, none]));
    let by_hand = placed(format!("{}&offset={}:1ms", run("ranks"), id(&elsewhere)));
    assert_eq!(by_hand, json!([["uptime", 7000], ["reference", 0], ["by_hand", 1_000_000], ["uptime", 1_002_000]]));

    // Each of these counts from the start of its own program.
    add("short", 2_000_000);
    add("short", 2_000_100);
    assert_eq!(placed(run("short")), json!([none, none]));

    let unix_us = 1_800_000_000_000_000;
    add("dated", unix_us + 40);
    upload("dated", "b", unix_us);
    assert_eq!(placed(run("dated")), json!([["wall_clock", 40_000], ["reference", 0]]));

    let [one, other] = [(); 2].map(|()| server.upload_fixture("tracy-file/features.tracy"));
    let saved = server.get(&format!("stats?session={}&session={}", id(&one), id(&other)));
    assert_has(&saved["sessions"][1], json!({"alignment": "wall_clock", "error_ns": 2 * SECOND_NS}));
}
