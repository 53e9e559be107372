//! While Postgres is away, a program is captured and released as ever, and its capture is stored afterwards.
//!
//! Each test waits for the program to exit before it brings the database back, so a wait for the database is a failure.

use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Postgres, Proxy, Server, assert_has, wait_for};
use crate::tracy_finding::{Announcement, add_target, discovering, ended_sessions};

/// The commands that begin and end an outage: one that refuses connections, and one that leaves them unanswered.
const OUTAGES: [(&str, &str); 2] = [("stop", "start"), ("freeze", "thaw")];
/// Several times a writer's share of [`SMALL_BUFFER`] once they are encoded, and enough to need an overview.
const FLOOD_ZONES: u64 = 1_000_000;
const SMALL_BUFFER: [&str; 2] = ["--buffer-size", "1MiB"];

fn wait_until_ready(api: &Api) {
    wait_for("the database", || (api.fetch("/readyz").status == 200).then_some(()));
}

fn flood(port: &Port, binary: &Path) {
    assert!(port.run(binary, &[&FLOOD_ZONES.to_string(), "2"]).wait().success());
}

fn total_count(api: &Api, list: &str) -> u64 {
    api.items(list).iter().map(|item| item["count"].as_u64().unwrap()).sum()
}

fn whole_run() -> Value {
    json!({"name": "endings", "state": "complete", "counts": {"spans": 100}})
}

#[test]
fn a_program_exits_during_an_outage_and_its_capture_is_stored_after_it() {
    let binary = build("0.13.1", "endings", &[]);
    for (begin, end) in OUTAGES {
        let mut postgres = Postgres::start();
        let database = postgres.database();
        let server = Server::start(&database, &[]);
        let ports = [(); 2].map(|()| Port::reserve());
        let sessions = ports.each_ref().map(|port| server.start_capture(port));
        let mut connected_before = ports[0].run(&binary, &["signal"]);
        server.wait_until(&sessions[0], "the zones", |session| session["counts"]["spans"] == 100);

        postgres.control(begin);
        connected_before.signal(Signal::USR1);
        assert!(connected_before.wait().success());
        assert!(ports[1].run(&binary, &["return"]).wait().success());
        postgres.control(end);

        wait_until_ready(&server);
        for session in &sessions {
            assert_has(&server.wait_until_ended(session), whole_run());
        }
        database.expect_success(&["verify"]);
    }
}

#[test]
fn more_than_fits_in_memory_outlasts_a_long_outage() {
    let binary = build("0.15.0", "flood", &["-O2"]);
    let outlast = |(begin, end)| {
        let mut postgres = Postgres::start();
        let database = postgres.database();
        let server = Server::start(&database, &SMALL_BUFFER);
        let port = Port::reserve();
        let session = server.start_capture(&port);
        postgres.control(begin);
        flood(&port, &binary);
        // Each of these waits 10 s for a connection, so the outage is longer than any other writer would retry.
        for _ in 0..5 {
            assert_eq!(server.fetch("sessions").status, 503);
        }
        postgres.control(end);

        wait_until_ready(&server);
        let record = server.wait_until_ended(&session);
        assert_has(&record, json!({"name": "flood", "state": "complete", "counts": {"spans": FLOOD_ZONES}}));
        // A range is answered from the blocks and not from the summary.
        assert_eq!(total_count(&server, &format!("{session}/stats?from_ns=0")), FLOOD_ZONES);
        assert_eq!(database.sql("SELECT count(*) FROM blocks WHERE expires_ms IS NOT NULL"), 0);
        database.expect_success(&["verify"]);
    };
    std::thread::scope(|scope| {
        for outage in OUTAGES {
            scope.spawn(move || outlast(outage));
        }
    });
}

#[test]
fn a_full_backlog_releases_the_program_and_keeps_what_it_holds() {
    let binary = build("0.15.0", "flood", &["-O2"]);
    let mut postgres = Postgres::start();
    let database = postgres.database();
    let server = Server::start(&database, &[SMALL_BUFFER, ["--tracy-backlog-size", "1MiB"]].concat());
    let port = Port::reserve();
    let session = server.start_capture(&port);
    postgres.control("stop");
    flood(&port, &binary);
    postgres.control("start");

    let record = server.wait_until_ended(&session);
    assert_has(&record, json!({"state": "partial", "end_reason": "storage_failed"}));
    assert!(record["diagnostics"].to_string().contains("--tracy-backlog-size"), "{record}");
    let kept = record["counts"]["spans"].as_u64().unwrap();
    assert!((100_000..FLOOD_ZONES).contains(&kept), "{kept}");
    assert_eq!(total_count(&server, &format!("{session}/stats?from_ns=0")), kept);
    database.expect_success(&["verify"]);
}

#[test]
fn a_target_captures_run_after_run_during_an_outage() {
    let binary = build("0.13.1", "endings", &[]);
    for (begin, end) in OUTAGES {
        let mut postgres = Postgres::start();
        let server = Server::start(&postgres.database(), &[]);
        let port = Port::reserve();
        add_target(&server, &port);
        wait_for("the target to dial", || server.items("tracy/targets")[0]["detail"].as_str().map(drop));
        postgres.control(begin);
        for _ in 0..3 {
            assert!(port.run(&binary, &["return"]).wait().success());
        }
        postgres.control(end);
        wait_until_ready(&server);
        assert_has(&ended_sessions(&server, 3), json!([whole_run(), whole_run(), whole_run()]));
    }
}

#[test]
fn discovery_captures_during_an_outage() {
    let binary = build("0.13.1", "endings", &[]);
    for (begin, end) in OUTAGES {
        let mut postgres = Postgres::start();
        let listening = discovering(&postgres.database());
        let port = Port::reserve();
        postgres.control(begin);
        for _ in 0..2 {
            let mut program = port.run(&binary, &["return"]);
            Announcement { from: "127.0.0.1", port: &port, protocol: 76, pid: program.pid(), program: "endings" }
                .send_until(&listening, "captured");
            assert!(program.wait().success());
        }
        postgres.control(end);
        wait_until_ready(&listening.0);
        assert_has(&ended_sessions(&listening.0, 2), json!([whole_run(), whole_run()]));
    }
}

#[test]
fn a_server_that_was_cut_off_and_taken_for_dead_still_stores_its_capture() {
    let binary = build("0.13.1", "endings", &[]);
    let postgres = Postgres::start();
    let database = postgres.database();
    let proxy = Proxy::start(&[postgres.address()]);
    let cut_off = Server::start(&database.at(&proxy.address), &[]);
    let other = Server::start(&database, &[]);
    let port = Port::reserve();
    let session = cut_off.start_capture(&port);

    proxy.route_to(&[]);
    assert!(port.run(&binary, &["return"]).wait().success());
    assert_has(&other.wait_until_ended(&session), json!({"state": "empty", "end_reason": "server_stopped"}));
    proxy.route_to(&[postgres.address()]);
    assert_has(&other.wait_until(&session, "the capture", |session| session["end_reason"] == "finished"), whole_run());
    database.expect_success(&["verify"]);
}

/// The record is put back by a commit, as a promoted standby that was behind would have it.
#[test]
fn a_capture_is_not_complete_if_the_database_has_lost_some_of_its_commits() {
    let database = Database::postgres();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let session = server.start_capture(&port);
    database.sql("CREATE TABLE before AS SELECT record FROM sessions");
    let mut program = port.run(&build("0.13.1", "endings", &[]), &["signal"]);
    server.wait_until(&session, "the zones", |session| session["counts"]["spans"] == 100);
    database.sql("UPDATE sessions SET record = (SELECT record FROM before)");
    program.signal(Signal::USR1);
    assert!(program.wait().success());
    assert_eq!(server.wait_until_ended(&session)["end_reason"], "storage_failed");
    wait_for("the cause", || server.log().contains("has lost commits").then_some(()));
}
