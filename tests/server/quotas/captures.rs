//! Quotas and real Tracy programs.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Teams, delete, patch};
use crate::full_disk::{assert_released, start_capture};
use crate::harness::tracy::{FRAGILE, Port, build};
use crate::harness::{Api, Database, assert_has, on_both_databases, wait_for};
use crate::retention::noisy_batch;
use crate::rotation::start_recording;
use crate::tracy_finding::{Announcement, add_target, discovering, ended_sessions};

#[track_caller]
fn wait_for_target(api: &Api, mention: &str) {
    wait_for(mention, || api.items("tracy/targets")[0]["detail"].as_str()?.contains(mention).then_some(()));
}

#[test]
fn a_capture_releases_its_program_at_the_quota_and_another_projects_goes_on() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let Teams { a, b, .. } = &teams;
        let ports = [Port::reserve(), Port::reserve()];
        let capture = start_capture(a, &ports[0]);
        let (mut other_program, other) = start_capture(b, &ports[1]);
        teams.fill_a();
        let diagnostics = assert_released(a, capture)["diagnostics"].to_string();
        assert!(
            diagnostics.contains("the project a holds") && diagnostics.contains("quota is 1.0 MiB"),
            "{diagnostics}"
        );
        assert!(other_program.is_running() && b.get(&other)["state"] == "live");
        let request = json!({"address": ports[0].address()}).to_string();
        a.send("POST", "tracy/captures", request).expect_problem(507, "quota_exceeded", "quota_bytes");
    });
}

#[test]
fn a_target_lets_runs_go_until_its_project_has_room() {
    let binary = build("0.15.0", "endings", &[]);
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let a = &teams.a;
        let stream = a.create(json!({}));
        let filler = teams.fill_a();
        teams.set("a", json!({"quota_live_sessions": 1}));
        let port = Port::reserve();
        add_target(a, &port);
        for (quota, obstacle) in [("quota_bytes", filler), ("quota_live_sessions", stream)] {
            let usage = a.get("projects/a");
            assert!(port.run(&binary, &["steady"]).wait().success());
            wait_for_target(a, "; now no Tracy client could be reached");
            wait_for_target(a, "a run was let go");
            wait_for_target(a, quota);
            assert_eq!(a.get("projects/a"), usage);
            delete(a, &obstacle);
        }
        // The session of one run does not cost the next its place.
        (0..2).for_each(|_| assert!(port.run(&binary, &["return"]).wait().success()));
        let run = json!({"state": "complete", "counts": {"spans": 100}});
        assert_has(&ended_sessions(a, 2), json!([run, run]));
        assert!(!a.items("tracy/targets")[0]["detail"].to_string().contains("let go"));
    });
}

#[test]
fn an_on_demand_program_exits_whether_its_project_was_full_or_became_so() {
    for release in ["0.10.0", "0.13.1"] {
        let binary = build(release, "endings", FRAGILE);
        let database = Database::sqlite();
        let teams = Teams::start(&database, &[]);
        let a = &teams.a;
        let port = Port::reserve();
        let mut program = port.run(&binary, &["signal"]);
        add_target(a, &port);
        let first = wait_for("the capture", || a.items("sessions").pop().filter(|it| it["counts"]["spans"] == 100));
        teams.fill_a();
        assert_has(&a.wait_until_ended(&Api::path_of(&first)), json!({"state": "partial"}));
        wait_for_target(a, "a run was let go");
        program.signal(Signal::USR1);
        assert!(program.wait().success());
        assert!(port.run(&binary, &["return"]).wait().success());
        assert_eq!(a.items("sessions").len(), 2);
    }
}

#[test]
fn a_target_captures_the_same_run_again_once_there_is_room() {
    let database = Database::sqlite();
    let teams = Teams::start(&database, &[]);
    let a = &teams.a;
    let port = Port::reserve();
    let _program = port.run(&build("0.10.0", "endings", FRAGILE), &["stuck"]);
    add_target(a, &port);
    let first = wait_for("the capture", || a.items("sessions").pop().filter(|it| it["counts"]["open_spans"] == 1));
    let filler = teams.fill_a();
    assert_has(&a.wait_until_ended(&Api::path_of(&first)), json!({"state": "partial"}));
    wait_for_target(a, "quota_bytes");
    delete(a, &filler);
    wait_for("another capture", || a.items("sessions").into_iter().find(|session| session["state"] == "live"));
}

#[test]
fn a_flight_recorder_goes_on_while_its_project_is_just_over_both_quotas() {
    let database = Database::sqlite();
    let teams = Teams::start(&database, &[]);
    let a = &teams.a;
    let filler = a.record(json!({}), noisy_batch(0, 4 << 20));
    teams.set("a", json!({"quota_bytes": a.get(&filler)["stored_bytes"], "quota_live_sessions": 1}));
    let port = Port::reserve();
    let _program = port.run(&build("0.15.0", "endings", &[]), &["steady"]);
    start_recording(a, &port, json!({"rotate_seconds": 0.2, "keep_seconds": 0.6}));
    let is_late = |session: &Value| session["part"]["number"].as_u64() > Some(8);
    wait_for("later parts", || a.items("sessions").into_iter().find(is_late));
    assert!(a.items("sessions").iter().all(|session| session["state"] != "partial"));
}

#[test]
fn discovery_lets_a_program_go_for_a_full_project() {
    let database = Database::sqlite();
    let discovery = discovering(&database);
    let server = &discovery.0;
    server.record(json!({}), noisy_batch(0, 9));
    patch(server, "default", json!({"quota_bytes": 1})).expect(200);
    let port = Port::reserve();
    let mut program = port.run(&build("0.15.0", "endings", &[]), &["steady"]);
    wait_for("the program to listen", || std::net::TcpStream::connect(port.address()).ok());
    let announcement = Announcement { from: "127.0.0.1", port: &port, protocol: 83, pid: 7, program: "endings" };
    let detail = announcement.send_until(&discovery, "failed")["detail"].to_string();
    assert!(detail.contains("a run was let go") && detail.contains("quota_bytes"), "{detail}");
    assert!(program.wait().success());
    assert_eq!(server.items("sessions").len(), 1);
}
