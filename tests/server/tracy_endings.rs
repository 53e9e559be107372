//! However a capture ends, what was recorded is kept and the program is free to exit.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::tracy::{FRAGILE, Port, Program, RELEASES, build};
use crate::harness::{Api, Database, Server, assert_has, column, on_both, on_both_databases};

/// Asserts the state and reason, the 100 named zones, and the names of the open ones.
#[track_caller]
fn assert_ending(api: &Api, session: &str, (state, reason): (&str, &str), open: &[&str]) -> Value {
    let record = api.wait_until_ended(session);
    assert_has(
        &record,
        json!({"state": state, "end_reason": reason, "counts": {"spans": 100, "open_spans": open.len()}}),
    );
    assert_has(&api.items(&format!("{session}/stats")).into(), json!([{"name": "plain", "count": 100}]));
    assert_eq!(column(&api.items(&format!("{session}/spans?open=true")), "name"), json!(open));
    record
}

/// A program that sits in the zone "stuck", and its live session.
fn stuck(api: &Api, port: &Port) -> (Program, String) {
    let program = port.run(&build("0.15.0", "endings", &[]), &["stuck"]);
    let session = api.start_capture(port);
    api.wait_until(&session, "the open zone", |session| {
        let open = || column(&api.items(&format!("{}/spans?open=true", Api::path_of(session))), "name");
        session["state"] == "live" && open() == json!(["stuck"]) && session["counts"]["spans"] == 100
    });
    (program, session)
}

fn stop(api: &Api, session: &str) -> Value {
    api.send("POST", &format!("{}/stop", session.replace("sessions", "tracy/captures")), "").expect(200)
}

#[test]
fn every_way_of_exiting_is_complete_on_every_protocol() {
    let mut binaries = RELEASES.map(|(release, _)| build(release, "endings", &[])).to_vec();
    binaries.extend(["0.10.0", "0.13.1"].map(|release| build(release, "endings", FRAGILE)));
    let modes: [(_, &[_]); 4] = [("return", &[]), ("sample", &[]), ("open", &["never_ends"]), ("exit", &["exiting"])];
    on_both(|server| {
        let api: &Api = server;
        std::thread::scope(|scope| {
            for binary in &binaries {
                scope.spawn(|| {
                    for (mode, open) in modes {
                        let record = assert_ending(api, &api.capture(binary, &[mode]), ("complete", "finished"), open);
                        assert_eq!(record["counts"]["samples"], u8::from(mode == "sample"));
                    }
                });
            }
        });
    });
}

#[test]
fn a_crash_is_partial_with_its_reason_and_stack_on_every_protocol() {
    let binaries = RELEASES.map(|(release, _)| build(release, "endings", &[]));
    on_both(|server| {
        let ports = binaries.each_ref().map(|_| Port::reserve());
        let start =
            |(binary, port): (&std::path::PathBuf, &Port)| (server.start_capture(port), port.run(binary, &["crash"]));
        for (session, mut program) in binaries.iter().zip(&ports).map(start).collect::<Vec<_>>() {
            assert_eq!(program.wait().signal(), Some(Signal::ABORT.as_raw()));
            let record = assert_ending(server, &session, ("partial", "client_crashed"), &["crashing"]);
            let crash = &record["metadata"]["crash"];
            assert!(crash["reason"].as_str().unwrap().contains("Fault address: 0x0"), "{crash}");
            assert!(crash["stack"].as_array().unwrap().iter().any(|frame| frame["name"] == "main"), "{crash}");
        }
    });
}

#[test]
fn a_killed_program_has_vanished_and_a_suspended_one_has_stalled() {
    on_both_databases(|database| {
        for (signal, timeout, reason) in
            [(Signal::KILL, "1h", "client_vanished"), (Signal::STOP, "10s", "client_stalled")]
        {
            let server = Server::start(database, &["--tracy-stall-timeout", timeout]);
            let port = Port::reserve();
            let (program, session) = stuck(&server, &port);
            program.signal(signal);
            assert_ending(&server, &session, ("partial", reason), &["stuck"]);
        }
    });
}

#[test]
fn a_stopped_capture_keeps_its_zones_and_lets_the_program_run_on() {
    on_both(|server| {
        let port = Port::reserve();
        let (mut program, session) = stuck(server, &port);
        assert_eq!(stop(server, &session)["state"], "partial");
        assert_eq!(
            assert_ending(server, &session, ("partial", "stopped_by_request"), &["stuck"]),
            stop(server, &session)
        );
        assert!(program.is_running());

        let again = json!({"address": port.address(), "wait_seconds": 1}).to_string();
        let again = server.wait_until_ended(&Api::path_of(&server.send("POST", "tracy/captures", again).expect(201)));
        assert_has(&again, json!({"state": "empty", "end_reason": "client_already_captured"}));

        let stream = server.create(json!({"format": "tracy"})).replace("sessions", "tracy/captures");
        server.send("POST", &format!("{stream}/stop"), "").expect_problem(409, "conflict", "not a Tracy capture");
    });
}

#[test]
fn a_program_exits_while_the_database_holds_up_its_commit() {
    let database = Database::postgres();
    let port = Port::reserve();
    let server = Server::start(&database, &[]);
    let session = server.start_capture(&port);
    let binary = build("0.13.1", "endings", &[]);
    database.holding("BEGIN; LOCK TABLE blocks IN EXCLUSIVE MODE", || {
        let mut program = port.run(&binary, &["signal"]);
        database.wait_for_backend("wait_event = 'relation' AND query LIKE 'INSERT INTO blocks%'");
        program.signal(Signal::USR1);
        assert!(program.wait().success());
        assert_has(&server.get(&session), json!({"state": "live", "counts": {"spans": 0}}));
    });
    assert_ending(&server, &session, ("complete", "finished"), &[]);
}

/// Only Postgres has several servers.
#[test]
fn any_server_can_stop_a_capture() {
    let database = Database::postgres();
    let [first, second] = [(); 2].map(|()| Server::start(&database, &[]));
    let port = Port::reserve();
    let (_program, session) = stuck(&first, &port);
    stop(&second, &session);
    assert_ending(&second, &session, ("partial", "stopped_by_request"), &["stuck"]);
}

#[test]
fn a_server_that_is_stopped_or_killed_leaves_a_partial_session() {
    on_both_databases(|database| {
        for signal in [Signal::TERM, Signal::KILL] {
            let mut server = Server::start(database, &[]);
            let ports = [Port::reserve(), Port::reserve()];
            let (mut program, session) = stuck(&server, &ports[0]);
            let dialling = server.start_capture(&ports[1]);
            assert_eq!(server.stop(signal).success(), signal == Signal::TERM);
            assert!(program.is_running());

            let server = Server::start(database, &[]);
            assert_ending(&server, &session, ("partial", "server_stopped"), &["stuck"]);
            assert_has(&server.wait_until_ended(&dialling), json!({"state": "empty", "end_reason": "server_stopped"}));
        }
    });
}

#[test]
fn a_capture_that_finds_no_client_is_empty_and_says_why() {
    on_both(|server| {
        let capture = |address: String, wait_seconds: u8| {
            let request =
                json!({"address": address, "name": "mine", "labels": {"k": "v"}, "wait_seconds": wait_seconds});
            let session = server.send("POST", "tracy/captures", request.to_string()).expect(201);
            assert_has(&session, json!({"state": "live", "format": "tracy", "name": "mine", "labels": {"k": "v"}}));
            Api::path_of(&session)
        };
        let assert_empty = |session: &str, reason: &str, mention: &str| {
            let record = server.wait_until_ended(session);
            assert_has(&record, json!({"state": "empty", "end_reason": reason, "diagnostics": [{"code": reason}]}));
            assert!(record["diagnostics"][0]["message"].as_str().unwrap().contains(mention), "{record}");
        };
        assert_empty(&capture(Port::reserve().address(), 0), "client_not_found", "TRACY_ENABLE");

        let replies = [(2, 7, "unknown_protocol", "0.10.0 to 0.15.0"), (b'H', 1, "not_a_tracy_client", "not a Tracy")];
        for (reply, connections, reason, mention) in replies {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let session = capture(listener.local_addr().unwrap().to_string(), 90);
            let accepted = listener.incoming().take(connections).map(Result::unwrap);
            let _open: Vec<_> = accepted.inspect(|mut socket| socket.write_all(&[reply]).unwrap()).collect();
            assert_empty(&session, reason, mention);
        }
    });
}

#[test]
fn captures_are_limited_and_deleting_one_frees_its_place() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--tracy-max-captures", "1"]);
        let port = Port::reserve();
        let session = server.start_capture(&port);
        let start = || server.send("POST", "tracy/captures", json!({"address": port.address()}).to_string());
        start().expect_problem(429, "overloaded", "--tracy-max-captures");
        assert_eq!(server.send("DELETE", &session, "").status, 204);
        crate::harness::wait_for("a free place", || (start().status == 201).then_some(()));
    });
}
