//! Real Tracy programs under `tracedock run`.

use serde_json::{Value, json};

use super::{Work, bars, downloaded, work};
use crate::harness::commands::{Running, with_user};
use crate::harness::{assert_has, column, tracy};

#[track_caller]
fn assert_take_turns(zones: &[Work]) {
    assert_eq!(zones.len(), 400);
    let mut least_gaps_ns = [i64::MAX; 2];
    for (turn, pair) in zones.windows(2).enumerate() {
        let (start_ns, duration_ns, name) = &pair[0];
        assert_eq!(name, ["serve", "return"][turn % 2]);
        least_gaps_ns[turn % 2] = least_gaps_ns[turn % 2].min(pair[1].0 - start_ns - duration_ns.unwrap());
    }
    // An error in the alignment would add to the gaps in one direction and take from those in the other.
    assert!(least_gaps_ns.iter().all(|gap_ns| (0..5_000_000).contains(gap_ns)), "{least_gaps_ns:?}");
}

#[test]
fn two_programs_that_take_turns_never_seem_to_overlap() {
    // The two protocols give their greetings in different layouts.
    let [newer, older] = ["0.13.1", "0.11.1"].map(|release| tracy::build(release, "turns", &[]));
    with_user(|server, user| {
        let script = format!("mkfifo a b; {newer:?} serve a b & sleep 0.3; {older:?} return b a; wait");
        let printed = user.run(0, &["run", "--json", "--", "sh", "-c", &script]);
        let [first, second] = printed.sessions().try_into().unwrap();
        assert_eq!(first["labels"]["run_id"], second["labels"]["run_id"]);
        let selector = format!("{{run_id={}}}", first["labels"]["run_id"]);
        printed.says(&format!("`tracedock download -f perfetto --selector '{selector}'`"));

        let zones = downloaded(server, &format!("selector={selector}"));
        assert_take_turns(&zones);
        // A pixel is shorter than a zone here, however long the machine kept the programs waiting.
        let drawn = zones.iter().step_by(40).flat_map(|(start_ns, ..)| {
            let range = format!("from_ns={start_ns}&to_ns={}", start_ns + 50_000);
            bars(&server.get(&format!("timeline?selector={selector}&{range}")))
        });
        assert_eq!(drawn.collect::<Vec<_>>(), zones.iter().step_by(40).cloned().collect::<Vec<_>>());
        let tile = server.get(&format!("timeline?selector={selector}"));
        let mut sessions = tile["sessions"].as_array().unwrap().clone();
        sessions.sort_by_key(|session| session["error_ns"].as_i64());
        assert_eq!(column(&sessions, "alignment"), json!(["reference", "timer"]));
        assert_has(&sessions[1], json!({"aligned_to": tile["reference"], "error_ns": 50_000}));

        user.run(0, &["download", "--selector", &selector, "-o", "both.json"]).says("to within 50");
        let trace: Value = serde_json::from_slice(&std::fs::read(user.path("both.json")).unwrap()).unwrap();
        let ns = |micros: &Value| (micros.as_f64().unwrap() * 1000.0).round() as i64;
        let complete = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let mut in_file: Vec<_> =
            complete.map(|event| work(event["name"].as_str().unwrap(), ns(&event["ts"]), ns(&event["dur"]))).collect();
        in_file.sort();
        assert_take_turns(&in_file);

        let stats = user.run(0, &["stats", "--json", "--sort", "name", "--selector", &selector]).json();
        let mut alone: Vec<_> = [first, second]
            .iter()
            .flat_map(|session| server.items(&format!("sessions/{}/stats", session["id"].as_str().unwrap())))
            .collect();
        alone.sort_by_key(|item| item["name"].to_string());
        assert_eq!(stats["items"], json!(alone));
    });
}

#[test]
fn a_run_takes_its_id_from_the_user_or_else_from_the_run_around_it() {
    with_user(|_, user| {
        let ids = |arguments: &[&str]| -> Vec<Value> {
            let sessions = user.run(3, &[&["run", "--json"], arguments].concat()).sessions();
            sessions.iter().map(|session| session["labels"]["run_id"].clone()).collect()
        };
        let nested = ["--", env!("CARGO_BIN_EXE_tracedock"), "run", "--json", "--", "true"];
        let [inner, outer] = ids(&nested).try_into().unwrap();
        assert_eq!(inner, outer);
        assert_ne!(ids(&["--", "true"]), [outer]);
        assert_eq!(ids(&[&["--label", "run_id=job-7"], &nested[..]].concat()), ["job-7", "job-7"]);
    });
}

#[test]
fn a_push_within_a_run_takes_its_id() {
    with_user(|server, user| {
        user.write("trace.json", r#"[{"ph":"X","pid":1,"tid":1,"name":"step","ts":1,"dur":1}]"#);
        let mut push = user.command(&["push", "trace.json"]);
        Running::start(push.env("TRACEDOCK_RUN_ID", "job-7")).expect(0);
        user.run(0, &["push", "trace.json"]);
        let ids: Value = server.items("sessions").iter().map(|session| session["labels"]["run_id"].clone()).collect();
        assert_eq!(ids, json!([null, "job-7"]));
    });
}

#[test]
fn a_file_on_the_monotonic_clock_is_placed_by_its_run() {
    const PROGRAM: &str = "import json, time
step = dict(ph='X', pid=1, tid=1, name='step', ts=time.monotonic_ns() // 1000, dur=1, args=dict(at=time.time_ns()))
json.dump([step], open('trace.json', 'w'))";
    with_user(|server, user| {
        user.run(0, &["run", "--collect", "trace.json", "--", "python3", "-c", PROGRAM]);
        server.record(json!({"started_at": "2020-01-01T00:00:00Z"}), json!({"spans": [super::span("work", 0, 1)]}));
        let axis = server.get("stats?selector={}");
        assert_has(&axis, json!({"sessions": [{"alignment": "wall_clock"}, {"alignment": "reference"}]}));
        let trace: Value = serde_json::from_slice(&std::fs::read(user.path("trace.json")).unwrap()).unwrap();
        let true_offset_ns = trace[0]["args"]["at"].as_i64().unwrap() - 1_577_836_800_000_000_000;
        let number = |name: &str| axis["sessions"][0][name].as_i64().unwrap();
        assert!((number("offset_ns") - true_offset_ns).abs() <= number("error_ns"), "{axis}");
    });
}

#[test]
fn the_commands_place_a_session_by_hand_and_name_a_bad_flag() {
    with_user(|server, user| {
        let sessions = [(); 2].map(|()| server.record(json!({}), json!({"spans": [super::span("work", 5, 10)]})));
        let [early, late] = sessions.each_ref().map(|session| &super::id(session)[..8]);
        let download = ["download", "-f", "csv", "-o", "-", "--selector", "{}"];
        user.run(1, &download).says("no clock places").says(early).says(late);
        let offsets = ["--offset", &format!("{early}:-1us"), "--offset", &format!("{late}:2ms")];
        let table = user.run(0, &[&download[..], &offsets].concat()).stdout;
        assert!(table.contains("\"work\",-995,10,") && table.contains("\"work\",2000005,10,"), "{table}");

        let cut_short = server.create(json!({"started_at": super::NOON, "labels": {"job": "7"}}));
        server.put_batch(&cut_short, 0, json!({"spans": [super::span("work", 0, 1)]}).to_string());
        server.finish(&cut_short, 2);
        user.run(0, &["download", "-f", "csv", "-s", "{job=\"7\"}"]).says("data is missing in 1 of the sessions");
        user.run(0, &["stats", "{job=\"7\"}"]).says("is partial");

        user.run(1, &[&download[..], &["--offset", "soon"]].concat()).says("--offset is \"soon\"");
        user.run(1, &[&download[..], &["--offset", &format!("{early}:abc")]].concat()).says("bad --offset: ");
        for flag in ["--from", "--to", "--from-ns"] {
            user.run(1, &["stats", "-s", "{}", flag, "yesterday"]).says(&format!("bad {flag}: "));
        }
        user.run(1, &["stats", early, "--offset", "a:1s"]).says("--selector");
        user.run(1, &["stats", "--selector", "{a=\"b\"}"]).says("no session matches");
    });
}
