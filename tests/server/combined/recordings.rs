//! The parts of a recording as one process.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{NOON, bars, csv_rows, downloaded, id, span, work};
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Server, assert_has, column, on_both};
use crate::rotation::{ended_parts, start_recording};

pub const RECORDING: &str = "00000000-0000-4000-8000-000000000001";

/// Each part lasts 1000 ns, and is cut unless it has no open span.
pub fn part(server: &Api, number: i64, spans: Value, open: &[(&str, i64)]) -> String {
    let started_at = format!("2026-03-01T12:00:00.{number:06}Z");
    let part = json!({"recording_id": RECORDING, "number": number});
    let session = server.create(json!({"name": "game", "started_at": started_at, "part": part}));
    let open_spans: Vec<_> = open.iter().map(|(name, start_ns)| json!({"name": name, "start_ns": start_ns})).collect();
    let metadata = json!({"recording_offset_ns": number * 1000});
    let end = json!({"name": "end", "time_ns": 1000, "value": 1});
    let batch = json!({"spans": spans, "open_spans": open_spans, "metadata": metadata, "counters": [end]});
    server.put_batch(&session, 0, batch.to_string());
    let finish = json!({"batches": 1, "cut": !open.is_empty()});
    server.send("POST", &format!("{session}/finish"), finish.to_string()).expect(200);
    session
}

/// A span within one that may still be open, as a Tracy program would report it.
pub fn inner(name: &str, start_ns: i64, duration_ns: i64) -> Value {
    json!({"name": name, "start_ns": start_ns, "duration_ns": duration_ns, "depth": 1, "self_ns": duration_ns})
}

#[test]
fn work_that_crosses_cuts_shows_once_and_counts_once() {
    on_both(|server| {
        // The parts are made out of order, as a spool may deliver them.
        let second = part(server, 1, json!([inner("load", -100, 300)]), &[("main", -1000), ("save", 900)]);
        let first = part(server, 0, json!([inner("tick", 100, 200)]), &[("main", 0), ("load", 900)]);
        let third = part(server, 2, json!([span("main", -2000, 2900), inner("save", -100, 400)]), &[]);
        let shown = |query: String| {
            let spans = downloaded(server, &query);
            assert_eq!(bars(&server.get(&format!("timeline?{query}"))), spans);
            spans
        };
        let [main, tick] = [work("main", 0, 2900), work("tick", 100, 200)];
        let [load, save] = [work("load", 900, 300), work("save", 1900, 400)];
        let whole = format!("selector={{recording_id=\"{RECORDING}\"}}");
        assert_eq!(shown(whole.clone()), [&main, &tick, &load, &save].map(Clone::clone));
        assert_eq!(shown(format!("{whole}&from_ns=950&to_ns=960")), [&main, &load].map(Clone::clone));
        let pair = |one: &str, other: &str| shown(format!("session={}&session={}", id(one), id(other)));
        assert_eq!(pair(&first, &second), [work("main", 0, None), tick.clone(), load, work("save", 1900, None)]);
        let early = shown(format!("session={}&session={}&to_ns=50", id(&first), id(&second)));
        assert_eq!(early, [work("main", 0, None)]);
        let alone = server.get(&format!("download?session={}", id(&second)));
        let begun = alone["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == "main").unwrap();
        assert_has(begun, json!({"ph": "B", "ts": 0.0}));
        let ends = format!("session={}&session={}", id(&first), id(&third));
        assert_eq!(downloaded(server, &ends), [main, tick, work("load", 900, None), save]);

        let later =
            |offset_ns| json!({"alignment": "recording", "offset_ns": offset_ns, "error_ns": 0, "process": "game"});
        let track = json!({"id": format!("{RECORDING}/main"), "process_id": RECORDING, "spans": 4, "last_ns": 2900});
        let expected =
            json!({"started_at": NOON, "sessions": [{"id": id(&first)}, later(1000), later(2000)], "items": [track]});
        assert_has(&server.get(&format!("timeline?{whole}")), expected);
        let total = |name, total_ns| json!({"name": name, "count": 1, "total_ns": total_ns, "inclusive_ns": total_ns});
        let totals = [total("main", 2900), total("save", 400), total("load", 300), total("tick", 200)];
        assert_has(&server.get(&format!("stats?{whole}")), json!({"items": totals}));

        let rows = csv_rows(server, &format!("download?format=csv&{whole}"));
        let origins: Vec<_> = rows.iter().map(|row| [&*row["session_id"], &*row["process_id"]]).collect();
        assert_eq!(origins, [&first, &second, &third, &third].map(|session| [id(session), RECORDING]));
        let trace = server.get(&format!("download?{whole}"));
        let threads = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "thread_name");
        assert_eq!(threads.count(), 1);

        let allocations = format!("download?{whole}&format=csv&table=allocations&from_ns=5");
        server.fetch(&allocations).expect_problem(400, "invalid_request", "range=starts");
        assert_eq!(server.fetch(&format!("{allocations}&range=starts")).status, 200);

        let moved = format!("{whole}&offset={}:0s", id(&second));
        assert_eq!(shown(moved.clone())[0], work("main", -1000, 2900));
        let twice = server.fetch(&format!("stats?{moved}&offset={}:0s", id(&third)));
        twice.expect_problem(400, "invalid_request", "with its recording");
    });
}

#[test]
fn recursion_across_a_cut_is_not_counted_twice_in_the_inclusive_time() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let spans = json!([span("frame", 0, 400), span("walk", 700, 100)]);
    part(&server, 0, spans, &[("frame", 500), ("walk", 600)]);
    part(&server, 1, json!([span("frame", -500, 900), span("walk", -400, 600)]), &[]);
    let items = json!([{"total_ns": 1300, "inclusive_ns": 1300}, {"total_ns": 700, "inclusive_ns": null}]);
    assert_has(&server.get("stats?selector={}"), json!({"items": items}));
}

#[test]
fn the_parts_of_a_real_program_read_as_one_uncut_capture() {
    const ROUNDS: usize = 150;
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let recording = start_recording(&server, &port, json!({"rotate_seconds": 0.1}));
    assert!(port.run(&build("0.13.1", "soak", &[]), &[&ROUNDS.to_string()]).wait().success());
    assert!(ended_parts(&server, &recording).len() > 1);
    let whole = format!("selector={{recording_id=\"{recording}\"}}");

    let spans = downloaded(&server, &whole);
    assert_eq!(spans.len(), 2 + 22 * ROUNDS);
    let named = |name: &str| -> Vec<_> {
        let spans = spans.iter().filter(|span| span.2 == name);
        spans.map(|(start_ns, duration_ns, _)| (*start_ns, start_ns + duration_ns.unwrap())).collect()
    };
    let [(start_ns, end_ns)] = named("soak").try_into().unwrap();
    let rounds = named("round");
    assert!(
        rounds.is_sorted_by(|one, next| one.1 <= next.0) && start_ns < rounds[0].0 && rounds[ROUNDS - 1].1 < end_ns
    );
    let total_ns: i64 = rounds.iter().map(|(start_ns, end_ns)| end_ns - start_ns).sum();
    let expected = json!({"count": ROUNDS, "total_ns": total_ns, "inclusive_ns": total_ns});
    assert_has(&server.get(&format!("stats?{whole}&name=round")), json!({"items": [expected]}));

    let tracks = server.items(&format!("timeline?{whole}"));
    let threads: Vec<_> = tracks.into_iter().filter(|track| track["spans"] != 0).collect();
    assert_eq!(column(&threads, "spans"), json!([1 + 2 * ROUNDS, 1 + 20 * ROUNDS]));
    assert_has(&threads[0]["rows"][0], json!([{"start_ns": start_ns, "duration_ns": end_ns - start_ns, "count": 1}]));
    let trace = server.get(&format!("download?{whole}"));
    let zones = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    assert_eq!(zones.map(|zone| zone["tid"].as_i64()).collect::<BTreeSet<_>>().len(), 2);
    let intervals = csv_rows(&server, &format!("download?{whole}&format=csv&table=intervals"));
    assert_eq!(intervals.iter().filter(|row| row["kind"] == "lock_hold").count(), ROUNDS + 1);

    let saved = server.upload(server.fetch(&format!("download?{whole}&format=tracy")).body);
    let counts = json!({"spans": spans.len(), "open_spans": 0, "frames": ROUNDS, "lock_holds": ROUNDS + 1});
    assert_has(&server.get(&saved), json!({"counts": counts, "metadata": {"program": "soak"}}));
    assert_eq!(server.items(&format!("{saved}/stats?name=round"))[0]["total_ns"], total_ns);
    assert_eq!(server.items(&format!("{saved}/memory"))[0]["live_bytes"], 1000);
    server.fetch("download?selector={}&format=tracy").expect_problem(400, "invalid_request", "one process");
}
