//! A Tracy capture as a chain of parts. The program is `tests/workloads/soak.cpp`, which says what it emits.

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::commands::{Running, User, with_user};
use crate::harness::tracy::{Port, RELEASES, build};
use crate::harness::{Api, Database, Postgres, Random, Server, assert_has, column, on_both_databases, wait_for};

const ROUNDS: i64 = 300;

/// Gives the recording's id.
pub fn start_recording(api: &Api, port: &Port, mut request: Value) -> String {
    request["address"] = port.address().into();
    request["wait_seconds"] = 90.into();
    api.send("POST", "tracy/captures", request.to_string()).expect(201)["id"].as_str().unwrap().to_owned()
}

/// Oldest first.
pub fn parts(api: &Api, recording: &str) -> Vec<Value> {
    api.items(&format!("sessions?selector={{recording_id=\"{recording}\"}}")).into_iter().rev().collect()
}

fn wait_for_parts(api: &Api, recording: &str, count: usize) {
    wait_for("more parts", || (parts(api, recording).len() >= count).then_some(()));
}

/// A part exists before the one before it ends, so the recording is over once none is live.
pub fn ended_parts(api: &Api, recording: &str) -> Vec<Value> {
    let have_ended = |parts: &Vec<Value>| !parts.is_empty() && parts.iter().all(|part| part["state"] != "live");
    wait_for("the recording to end", || Some(parts(api, recording)).filter(have_ended))
}

fn items_of_all(api: &Api, parts: &[Value], list: &str) -> Vec<Value> {
    parts.iter().flat_map(|part| api.items(&format!("{}/{list}", Api::path_of(part)))).collect()
}

fn sum(items: &[Value], pointer: &str) -> i64 {
    items.iter().map(|item| item.pointer(pointer).unwrap().as_i64().unwrap_or(0)).sum()
}

fn sums_by_name(items: &[Value], pointer: &str) -> BTreeMap<String, i64> {
    let mut sums = BTreeMap::new();
    for item in items {
        *sums.entry(item["name"].as_str().unwrap().to_owned()).or_default() += sum(std::slice::from_ref(item), pointer);
    }
    sums
}

/// Checks that the parts add up to a whole run of [`ROUNDS`].
#[track_caller]
fn check_whole_run(api: &Api, parts: &[Value]) {
    for part in parts {
        assert_has(part, json!({"name": "soak", "state": "complete", "counts": {"open_spans": 0}}));
    }
    let stats = items_of_all(api, parts, "stats");
    let named = [("soak", 1), ("work", 1), ("round", ROUNDS), ("step", 20 * ROUNDS)].map(|(name, n)| (name.into(), n));
    let tasks = (0..ROUNDS).map(|round| (format!("task {round}"), 1));
    assert_eq!(sums_by_name(&stats, "/count"), tasks.chain(named).collect());
    let counts = ["frames", "messages", "counter_points", "lock_holds", "allocations"];
    let counts = counts.map(|kind| sum(parts, &format!("/counts/{kind}")));
    assert_eq!(counts, [ROUNDS, ROUNDS, ROUNDS, ROUNDS + 1, ROUNDS + 10]);

    // Self times add up to the outermost zones only if every zone has its true length.
    let totals = sums_by_name(&stats, "/total_ns");
    assert!(totals["soak"] > ROUNDS * 5_000_000);
    assert_eq!(sum(&stats, "/self_ns"), totals["soak"] + totals["work"]);
    let holds = items_of_all(api, parts, "locks");
    assert_eq!(sums_by_name(&holds, "/holds/count"), [("passing".into(), ROUNDS), ("world".into(), 1)].into());
    assert!((totals["round"]..totals["soak"]).contains(&sums_by_name(&holds, "/holds/total_ns")["world"]));

    let pools = items_of_all(api, parts, "memory");
    assert_eq!(sum(&pools, "/frees"), ROUNDS + 9);
    assert_has(pools.last().unwrap(), json!({"live_blocks": 1, "leaks": [{"blocks": 1, "bytes": 1000}]}));
}

#[test]
fn the_parts_of_a_program_that_is_cut_at_random_moments_add_up() {
    let mut random = Random(19);
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (release, _) in [RELEASES[0], RELEASES[4], RELEASES[6]] {
        let port = Port::reserve();
        let seconds = 0.1 + random.below(150) as f64 / 1000.0;
        let recording = start_recording(&server, &port, json!({"rotate_seconds": seconds}));
        assert!(port.run(&build(release, "soak", &[]), &[&ROUNDS.to_string()]).wait().success());
        let parts = ended_parts(&server, &recording);
        assert!(parts.len() > 1, "{release}");
        check_whole_run(&server, &parts);
    }
    database.expect_success(&["verify"]);
}

#[test]
fn each_part_stands_alone_and_shows_the_work_that_crosses_its_cuts() {
    let binary = build("0.13.1", "soak", &[]);
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let port = Port::reserve();
        let recording = start_recording(&server, &port, json!({"rotate_seconds": 0.3, "labels": {"team": "core"}}));
        let mut program = port.run(&binary, &["0"]);
        wait_for_parts(&server, &recording, 5);
        let last = server.send("POST", &format!("tracy/captures/{recording}/stop"), "").expect(200);
        assert!(program.is_running());
        let parts = ended_parts(&server, &recording);
        assert_has(parts.last().unwrap(), json!({"id": last["id"], "end_reason": "stopped_by_request"}));

        let path = Api::path_of(&parts[2]);
        let part = server.get(&path);
        let facts = json!({"program": "soak", "pid": program.pid(), "app_info": ["soak test"]});
        assert_has(&part, json!({"state": "complete", "cut": true, "labels": {"team": "core"}, "metadata": facts}));
        let offset_ns = |part: &Value| server.get(&Api::path_of(part))["metadata"]["recording_offset_ns"].as_i64();
        let started_ns =
            |part: &Value| part["started_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_nanosecond();
        assert_eq!(Some((started_ns(&part) - started_ns(&parts[0])) as i64), offset_ns(&part));
        assert_eq!(part["duration_ns"], offset_ns(&parts[3]).unwrap() - offset_ns(&part).unwrap());

        let names = server.get(&format!("{path}/timeline"))["names"].clone();
        assert!(["soak", "work"].iter().all(|name| names.as_array().unwrap().contains(&json!(name))), "{names}");
        assert!(
            column(&server.items(&format!("{path}/tracks")), "name").as_array().unwrap().contains(&json!("worker"))
        );
        let [crossing] = server.items(&format!("{path}/spans?name=soak&from_ns=0")).try_into().unwrap();
        assert!(crossing["open"] == true && crossing["start_ns"].as_i64().unwrap() < 0, "{crossing}");
        assert!(server.items(&format!("{path}/spans?open=true")).contains(&crossing));
        let in_range = server.items(&format!("{path}/top?metric=time&from_ns=1000&to_ns=5001000"));
        let totals = sums_by_name(&in_range, "/total");
        assert_eq!([totals["soak"], totals["work"]], [5_000_000; 2]);
        let [world] = server.items(&format!("{path}/locks?name=world")).try_into().unwrap();
        assert_has(&world, json!({"holds": {"count": 0, "open": 1}}));
        let trace = server.get(&format!("{path}/download?format=chrome-json"));
        let work = trace["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == "work").unwrap();
        assert!(work["ph"] == "B" && work["ts"].as_f64() >= Some(0.0), "{work}");
        let pool = &server.items(&format!("{path}/memory"))[0];
        assert_has(&pool["leaks"][0], json!({"blocks": 10, "bytes": 10_000}));
        assert!(pool["leaks"][0]["stack"].to_string().contains("main"), "{pool}");

        // Whatever counts leaves it to the part in which it ends.
        assert_eq!(server.items(&format!("{path}/spans?name=soak")), [] as [Value; 0]);
        assert!(!server.fetch(&format!("{path}/download?format=csv")).text().contains("\nwork,"));
        assert_eq!(server.sql("SELECT count(*) FROM spans WHERE name = 'soak'"), json!([[1]]));
        assert_eq!(server.sql("SELECT DISTINCT parent FROM spans WHERE name = 'step'"), json!([["work"]]));
        let folded = server.fetch(&format!("{path}/download?format=folded")).text();
        assert!(folded.lines().all(|line| line.contains("soak;round") || line.contains("work;step ")), "{folded}");
        let values = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap());
        assert_eq!(values.sum::<i64>(), sum(&server.items(&format!("{path}/stats")), "/self_ns"));

        let again = server.upload(server.fetch(&format!("{path}/download?format=tracy")).body);
        assert_eq!(
            server.items(&format!("{again}/stats?name=step"))[0]["count"],
            server.items(&format!("{path}/stats?name=step"))[0]["count"]
        );
        database.expect_success(&["verify"]);
    });
}

#[test]
fn a_killed_server_leaves_parts_that_are_whole_or_say_what_is_missing() {
    let binary = build("0.15.0", "soak", &[]);
    on_both_databases(|database| {
        let mut random = Random(7);
        let mut server = Server::start(database, &[]);
        for _ in 0..4 {
            let port = Port::reserve();
            let recording = start_recording(&server, &port, json!({"rotate_seconds": 0.1}));
            let _program = port.run(&binary, &["0"]);
            wait_for_parts(&server, &recording, 4);
            std::thread::sleep(Duration::from_millis(random.below(200) as u64));
            server.stop(Signal::KILL);
            server = Server::start(database, &[]);

            let parts = ended_parts(&server, &recording);
            let whole = parts.iter().take_while(|part| part["state"] == "complete").count();
            assert!(whole >= 2 && (1..=2).contains(&(parts.len() - whole)), "{parts:#?}");
            for part in &parts[whole..] {
                assert_has(part, json!({"end_reason": "server_stopped", "diagnostics": [{"data_lost": true}]}));
            }
            let rounds = items_of_all(&server, &parts[..whole], "spans?name=round");
            let numbers = rounds.iter().map(|round| round["attributes"]["value"].as_u64().unwrap());
            assert!(numbers.eq(0..rounds.len() as u64), "{rounds:?}");
            let tasks = items_of_all(&server, &parts[..whole], "spans?search=task");
            assert!((0..).zip(&tasks).all(|(round, task)| task["name"] == format!("task {round}")));
            assert!(tasks.len() >= rounds.len());
        }
        database.expect_success(&["verify"]);
    });
}

#[test]
fn a_recording_outlasts_an_outage_of_the_database() {
    let mut postgres = Postgres::start();
    let database = postgres.database();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let recording = start_recording(&server, &port, json!({"rotate_seconds": 0.1}));
    let mut program = port.run(&build("0.13.1", "soak", &[]), &[&ROUNDS.to_string()]);
    wait_for_parts(&server, &recording, 2);
    postgres.control("stop");
    assert!(program.wait().success());
    postgres.control("start");
    wait_for("the database", || (server.fetch("/readyz").status == 200).then_some(()));
    check_whole_run(&server, &ended_parts(&server, &recording));
}

#[test]
fn a_target_records_each_run_and_names_its_latest_part() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let user = User::new(&server.url);
    user.run(
        0,
        &[
            "targets",
            "add",
            &port.address(),
            "--rotate",
            "200ms",
            "--keep",
            "1h",
            "--keep-if",
            "count(x) > 0",
            "--keep-if",
            "max(y) > 1s",
        ],
    );
    assert!(
        user.run(0, &["targets", "list"]).stdout.contains("rotate 200ms keep 1h keep if count(x) > 0 or max(y) > 1s")
    );
    let mut recordings = Vec::new();
    for _ in 0..2 {
        assert!(port.run(&build("0.13.1", "soak", &[]), &[&ROUNDS.to_string()]).wait().success());
        let recording = wait_for("the recording", || {
            let newest = server.items("sessions").first()?["labels"]["recording_id"].as_str()?.to_owned();
            Some(newest).filter(|id| !recordings.contains(id))
        });
        let parts = ended_parts(&server, &recording);
        check_whole_run(&server, &parts);
        let last = &parts.last().unwrap()["id"];
        wait_for("the target's status", || (server.items("tracy/targets")[0]["session"] == *last).then_some(()));
        recordings.push(recording);
    }
}

#[test]
fn run_rotates_and_its_parts_wait_in_the_spool_for_a_server() {
    let binary = build("0.13.1", "soak", &[]);
    let arguments = ["run", "--json", "--rotate", "200ms", "--", binary.to_str().unwrap(), &ROUNDS.to_string()];
    with_user(|server, user| {
        let printed = user.run(0, &arguments);
        let recording = printed.session()["labels"]["recording_id"].as_str().unwrap().to_owned();
        let parts = parts(server, &recording);
        check_whole_run(server, &parts);
        printed.says(&format!("recording_id={recording}: {} sent, all complete", parts.len() - 1));
        assert_has(&server.get(&Api::path_of(&parts[0])), json!({"metadata": {"command": arguments[5..].join(" ")}}));

        let port = Port::reserve();
        let away = User::new(&format!("http://{}", port.address()));
        let mut command = away.command(&arguments);
        Running::start(command.env("TRACEDOCK_WAIT", "0s")).expect(5);
        let database = Database::sqlite();
        let server = Server::start(&database, &["--listen", &port.address()]);
        let flushed = away.run(0, &["flush", "--json"]).json();
        let parts = self::parts(&server, flushed["items"][0]["labels"]["recording_id"].as_str().unwrap());
        assert!(parts.len() > 1);
        check_whole_run(&server, &parts);
    });
}

#[test]
fn a_capture_becomes_a_recording_only_when_it_is_full() {
    let binary = build("0.15.0", "flood", &["-O2"]);
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-part-size", "1MiB"]);
    let small = server.get(&server.capture(&binary, &["1000", "2"]));
    assert_eq!((&small["labels"], &small["state"]), (&json!({}), &json!("complete")));

    let captured = server.capture(&binary, &["3000000", "2"]).replace("sessions/", "");
    let user = User::new(&server.url);
    let relayed = user.run(0, &["run", "--json", "--", binary.to_str().unwrap(), "3000000", "2"]).session();
    for recording in [&captured, relayed["labels"]["recording_id"].as_str().unwrap()] {
        let parts = ended_parts(&server, recording);
        assert!(parts.len() > 1 && parts[0]["id"] == recording);
        assert!(parts.iter().all(|part| part["state"] == "complete"));
        assert_eq!(sum(&parts, "/counts/spans"), 3_000_000);
    }
}

#[test]
fn a_part_is_neither_checked_as_a_whole_run_nor_the_baseline_of_one() {
    let binary = build("0.13.1", "soak", &[]);
    with_user(|server, user| {
        let port = Port::reserve();
        let recording = start_recording(server, &port, json!({"rotate_seconds": 0.1}));
        assert!(port.run(&binary, &[&ROUNDS.to_string()]).wait().success());
        let parts = ended_parts(server, &recording);
        for part in [&parts[0], parts.last().unwrap()] {
            let printed = user.run(2, &["check", part["id"].as_str().unwrap(), "--budget", "count(Frame) < 300"]);
            assert!(printed.stdout.contains(&format!("of recording {recording}, not a whole run")));
        }
        let [first, second] = [(); 2].map(|()| server.capture(&binary, &["20"]));
        let baselines =
            &server.get(&format!("check?baseline={{}}&session={}", second.replace("sessions/", "")))["baselines"];
        assert_eq!(*baselines, json!([first.replace("sessions/", "")]));
    });
}

#[test]
fn deleting_a_live_part_stops_the_capture_however_near_a_cut() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for _ in 0..5 {
        let port = Port::reserve();
        let recording = start_recording(&server, &port, json!({"rotate_seconds": 0.1}));
        let mut program = port.run(&build("0.13.1", "soak", &[]), &["0"]);
        wait_for_parts(&server, &recording, 3);
        // The part may have ended by the time that it is deleted. The capture then goes on, and says nothing of it.
        let was_live = |id: &str| server.log().lines().any(|line| line.contains(id) && line.contains("to its end"));
        wait_for("a part to be deleted while it is live", || {
            let latest = parts(&server, &recording).pop().unwrap();
            let id = latest["id"].as_str().unwrap();
            assert_eq!(server.send("DELETE", &format!("sessions/{id}"), "").status, 204);
            std::thread::sleep(Duration::from_millis(300));
            (was_live(id) || latest["state"] != "live").then_some(())
        });
        wait_for("the capture to stop", || server.fetch("/metrics").text().contains("tracy_captures 0").then_some(()));
        assert!(program.is_running());
    }
}

#[test]
fn a_bad_value_is_named() {
    with_user(|server, user| {
        let port = Port::reserve();
        for route in ["tracy/captures", "tracy/targets"] {
            let bad = [
                ("rotate_seconds", json!(0)),
                ("rotate_seconds", json!(1e300)),
                ("keep_seconds", json!(-1)),
                ("keep_if", json!("max(Frame")),
            ];
            for (field, value) in bad {
                let request = json!({"address": port.address(), field: value});
                server.send("POST", route, request.to_string()).expect_problem(400, "invalid_request", field);
            }
        }
        assert_eq!(server.items("sessions").len() + server.items("tracy/targets").len(), 0);
        for (flag, value) in [("--rotate", "60"), ("--rotate", "0s"), ("--keep", "soon"), ("--keep-if", "Frame")] {
            user.run(2, &["run", flag, value, "--", "true"]).says(flag);
        }
        let budget = ["run", "--rotate", "1s", "--budget", "max(Frame) < 1s", "--", "true"];
        user.run(2, &budget).says("--rotate");
    });
}
