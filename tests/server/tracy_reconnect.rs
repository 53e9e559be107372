//! A second connection hangs some builds of Tracy 0.13 for good, so only a request that forces it makes one.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::tracy::{FRAGILE, Port, Program, build};
use crate::harness::{Api, Database, Proxy, Reply, Server, assert_has, on_both, on_both_databases, wait_for};
use crate::tracy_finding::{add_target, is_left_alone};

fn request(api: &Api, address: &str, force: bool) -> Reply {
    api.send("POST", "tracy/captures", json!({"address": address, "force": force, "wait_seconds": 20}).to_string())
}

#[track_caller]
fn assert_refused(api: &Api, port: &Port) {
    for host in ["127.0.0.1", "localhost"] {
        request(api, &format!("{host}:{}", port.number), false).expect_problem(409, "conflict", r#""force": true"#);
    }
}

fn fragile_program(port: &Port) -> Program {
    port.run(&build("0.13.1", "endings", FRAGILE), &["signal"])
}

fn wait_for_zones(api: &Api, session: &str) {
    api.wait_until(session, "the zones", |session| session["counts"]["spans"] == 100);
}

fn stop(api: &Api, session: &str) -> Value {
    api.send("POST", &format!("{}/stop", session.replace("sessions", "tracy/captures")), "").expect(200)
}

#[track_caller]
fn assert_exits(mut program: Program) {
    program.signal(Signal::USR1);
    assert!(program.wait().success());
}

#[test]
fn a_second_request_is_refused_on_any_server_until_the_next_run() {
    on_both_databases(|database| {
        let mut server = Server::start(database, &[]);
        let port = Port::reserve();
        let program = fragile_program(&port);
        let session = server.start_capture(&port);
        wait_for_zones(&server, &session);
        assert_refused(&server, &port);
        stop(&server, &session);
        assert_refused(&server, &port);
        if database.sqlite_file().is_none() {
            assert_refused(&Server::start(database, &[]), &port);
        }
        server.stop(Signal::KILL);
        let mut server = Server::start(database, &[]);
        assert_refused(&server, &port);
        assert_eq!(server.items("sessions").len(), 1);

        // No server sees the port closed between the two runs.
        server.stop(Signal::KILL);
        drop(program);
        let next = fragile_program(&port);
        wait_for("the next run", || std::net::TcpStream::connect(port.address()).ok());
        let server = Server::start(database, &[]);
        let session = server.start_capture(&port);
        wait_for_zones(&server, &session);
        assert_exits(next);
        assert_eq!(server.wait_until_ended(&session)["state"], "complete");
        wait_for("the note to go", || (database.sql("SELECT count(*) FROM tracy_left_alone") == 0).then_some(()));
    });
}

/// For a program on another machine, this is how the next run is told from the one before.
#[test]
fn the_note_on_a_run_goes_when_its_port_closes() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let program = fragile_program(&port);
    let session = server.start_capture(&port);
    wait_for_zones(&server, &session);
    stop(&server, &session);
    let wait_for_notes = |count| {
        wait_for("the notes", || (database.sql("SELECT count(*) FROM tracy_left_alone") == count).then_some(()))
    };
    wait_for_notes(1);
    drop(program);
    wait_for_notes(0);
}

#[test]
fn requests_and_targets_heed_each_other_s_captures() {
    on_both(|server| {
        let port = Port::reserve();
        let program = fragile_program(&port);
        let session = server.start_capture(&port);
        wait_for_zones(server, &session);
        stop(server, &session);
        let target = add_target(server, &port);
        wait_for("the target", || is_left_alone(&server.items("tracy/targets")[0]).then_some(()));

        drop(program);
        let _next = fragile_program(&port);
        let session = wait_for("its capture", || server.items("sessions?state=live").first().map(Api::path_of));
        wait_for_zones(server, &session);
        assert_eq!(server.send("DELETE", &target, "").status, 204);
        server.wait_until_ended(&session);
        assert_refused(server, &port);
        assert_eq!(server.items("sessions").len(), 2);
    });
}

#[test]
fn of_two_requests_that_wait_for_a_program_only_one_connects() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let binary = build("0.13.1", "endings", FRAGILE);
    let sessions = [(); 2].map(|()| Api::path_of(&request(&server, &port.address(), false).expect(201)));
    let _program = port.run(&binary, &["signal"]);
    let first =
        wait_for("a capture", || sessions.iter().position(|session| server.get(session)["counts"]["spans"] == 100));
    stop(&server, &sessions[first]);
    let second = server.wait_until_ended(&sessions[1 - first]);
    assert_has(&second, json!({"state": "empty", "end_reason": "client_already_captured"}));
    assert!(second["diagnostics"][0]["message"].as_str().unwrap().contains("force"), "{second}");
}

/// This build survives a second connection, and nothing that it sends shows that.
#[test]
fn force_connects_again() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let program = port.run(&build("0.13.1", "endings", &["-DTRACY_ON_DEMAND", "-DTRACY_NO_SAMPLING"]), &["signal"]);
    let session = server.start_capture(&port);
    wait_for_zones(&server, &session);
    stop(&server, &session);
    assert_refused(&server, &port);

    let forced = Api::path_of(&request(&server, &port.address(), true).expect(201));
    server.wait_until(&forced, "the connection", |session| session["name"] == "endings");
    assert_exits(program);
    assert_has(
        &server.wait_until_ended(&forced),
        json!({"end_reason": "finished", "metadata": {"tracy_protocol": 76}}),
    );
}

#[test]
fn another_release_is_captured_again_without_force() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let program = port.run(&build("0.10.0", "endings", FRAGILE), &["signal"]);
    let session = server.start_capture(&port);
    wait_for_zones(&server, &session);
    stop(&server, &session);
    let again = server.start_capture(&port);
    server.wait_until(&again, "the connection", |session| session["name"] == "endings");
    assert_exits(program);
    assert_eq!(server.wait_until_ended(&again)["end_reason"], "finished");
}

#[test]
fn the_next_run_behind_a_forwarded_port_is_captured() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let forwarder = Proxy::start(&[port.address()]);
    for _ in 0..2 {
        let program = fragile_program(&port);
        let session = Api::path_of(&request(&server, &forwarder.address, false).expect(201));
        wait_for_zones(&server, &session);
        stop(&server, &session);
        request(&server, &forwarder.address, false).expect_problem(409, "conflict", r#""force": true"#);
        drop(program);
        wait_for("the note to go", || (database.sql("SELECT count(*) FROM tracy_left_alone") == 0).then_some(()));
    }
}
