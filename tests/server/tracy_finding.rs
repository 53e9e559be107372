//! Finding clients: the allow-list, standing targets and discovery. Every address and datagram here is on loopback.

use std::net::UdpSocket;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::tracy::{FRAGILE, Port, build};
use crate::harness::{Api, Database, Server, assert_has, on_both_databases, wait_for};

pub fn add_target(api: &Api, port: &Port) -> String {
    let request = json!({"address": port.address(), "labels": {"rig": "one"}});
    format!(
        "tracy/targets/{}",
        api.send("POST", "tracy/targets", request.to_string()).expect(201)["id"].as_str().unwrap()
    )
}

/// Waits for an item of a list to meet a condition.
#[track_caller]
fn wait_for_item(api: &Api, list: &str, condition: impl Fn(&Value) -> bool) -> Value {
    wait_for(list, || api.items(list).into_iter().find(&condition))
}

/// Waits until this many sessions have ended, and gives all sessions, newest first.
#[track_caller]
pub fn ended_sessions(api: &Api, count: usize) -> Value {
    let ended = |sessions: &Vec<Value>| sessions.iter().filter(|session| session["state"] != "live").count();
    wait_for("sessions to end", || Some(api.items("sessions")).filter(|sessions| ended(sessions) >= count)).into()
}

pub fn is_left_alone(target: &Value) -> bool {
    target["detail"].as_str().is_some_and(|detail| detail.contains("left alone"))
}

#[test]
fn only_allowed_addresses_are_dialled_whatever_they_are_called() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--tracy-allow", "127.0.0.2,127.0.3.0/24"]);
        let port = Port::reserve();
        for route in ["tracy/captures", "tracy/targets"] {
            let post = |host: &str| {
                server.send("POST", route, json!({"address": format!("{host}:{}", port.number)}).to_string())
            };
            for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"] {
                post(host).expect_problem(403, "forbidden", "--tracy-allow");
            }
            post("http://127.0.0.2").expect_problem(400, "invalid_request", "HOST:PORT");
        }
        assert!(server.items("sessions").is_empty() && server.items("tracy/targets").is_empty());
        let allowed = json!({"address": format!("127.0.3.1:{}", port.number), "wait_seconds": 0});
        server.send("POST", "tracy/captures", allowed.to_string()).expect(201);
    });
}

#[test]
fn a_target_captures_each_run_also_after_a_restart() {
    let binary = build("0.15.0", "endings", &[]);
    on_both_databases(|database| {
        let mut server = Server::start(database, &[]);
        let port = Port::reserve();
        let target = add_target(&server, &port);
        let again = json!({"address": port.address()}).to_string();
        server.send("POST", "tracy/targets", again).expect_problem(409, "conflict", "has a target");
        for runs in 1..=2 {
            assert!(port.run(&binary, &["return"]).wait().success());
            ended_sessions(&server, runs);
        }
        server.stop(Signal::KILL);

        let server = Server::start(database, &[]);
        assert!(port.run(&binary, &["return"]).wait().success());
        let run = json!({"name": "endings", "labels": {"rig": "one"}, "state": "complete", "counts": {"spans": 100}});
        assert_has(&ended_sessions(&server, 3), json!([run, run, run]));

        let _program = port.run(&binary, &["stuck"]);
        let live = wait_for_item(&server, "sessions", |session| session["state"] == "live");
        wait_for_item(&server, "tracy/targets", |target| {
            target["capturing"] == true && target["session"] == live["id"]
        });
        assert_eq!(server.send("DELETE", &target, "").status, 204);
        assert_eq!(ended_sessions(&server, 4)[0]["end_reason"], "stopped_by_request");
        server.send("DELETE", &target, "").expect_problem(404, "not_found", "no such target");
    });
}

#[test]
fn a_target_does_not_reconnect_to_a_run_that_this_could_hang() {
    let binary = build("0.13.1", "endings", FRAGILE);
    on_both_databases(|database| {
        let mut server = Server::start(database, &[]);
        let port = Port::reserve();
        add_target(&server, &port);
        let program = port.run(&binary, &["stuck"]);
        wait_for_item(&server, "sessions", |session| session["counts"]["open_spans"] == 1);
        server.stop(Signal::KILL);

        let server = Server::start(database, &[]);
        wait_for_item(&server, "tracy/targets", is_left_alone);
        drop(program);
        wait_for_item(&server, "tracy/targets", |target| !is_left_alone(target));
        assert!(port.run(&binary, &["return"]).wait().success());
        assert_has(&ended_sessions(&server, 2), json!([{"end_reason": "finished"}, {"end_reason": "server_stopped"}]));
    });
}

/// Only Postgres has several servers.
#[test]
fn a_target_passes_to_another_server_when_its_own_stops() {
    let database = Database::postgres();
    let port = Port::reserve();
    let binary = build("0.10.0", "endings", FRAGILE);
    let mut first = Server::start(&database, &[]);
    add_target(&first, &port);
    let _program = port.run(&binary, &["stuck"]);
    wait_for_item(&first, "sessions", |session| session["counts"]["open_spans"] == 1);

    let second = Server::start(&database, &[]);
    assert!(first.stop(Signal::TERM).success());
    let live = wait_for_item(&second, "sessions", |session| session["state"] == "live");
    assert_has(&ended_sessions(&second, 1), json!([{"state": "live"}, {"end_reason": "server_stopped"}]));

    // This client would accept a third connection, but a stop holds for the rest of its run.
    second.send("POST", &format!("tracy/captures/{}/stop", live["id"].as_str().unwrap()), "").expect(200);
    wait_for_item(&second, "tracy/targets", is_left_alone);
    assert_eq!(second.items("sessions").len(), 2);
}

/// A server that discovers programs named `end*` on 127.0.0.1, and the address at which it listens for them.
pub fn discovering(database: &Database) -> (Server, String) {
    let flags =
        "--tracy-discover --tracy-discover-listen 127.0.0.1:0 --tracy-discover-name end* --tracy-allow 127.0.0.1";
    let server = Server::start(database, &flags.split(' ').collect::<Vec<_>>());
    let address = wait_for("the UDP address", || {
        Some(server.log().split_once("Tracy announcements address=")?.1.lines().next()?.to_owned())
    });
    (server, address)
}

pub struct Announcement<'a> {
    pub from: &'a str,
    pub port: &'a Port,
    pub protocol: u32,
    pub pid: u32,
    pub program: &'a str,
}

impl Announcement<'_> {
    /// Repeats it, as a client does, until the server lists the client in this state.
    #[track_caller]
    pub fn send_until(&self, (server, address): &(Server, String), state: &str) -> Value {
        let age_seconds = 3600i32;
        let datagram = [
            &3u16.to_le_bytes()[..],
            &self.port.number.to_le_bytes(),
            &self.protocol.to_le_bytes(),
            &u64::from(self.pid).to_le_bytes(),
            &age_seconds.to_le_bytes(),
            self.program.as_bytes(),
            b"\0",
        ];
        let socket = UdpSocket::bind((self.from, 0)).unwrap();
        wait_for(state, || {
            let listed = server.items("tracy/clients").into_iter().find(|client| client["pid"] == self.pid);
            // A connected client is silent. A repeat could arrive just after its capture, and have it dialled again.
            let is_connected = listed.as_ref().is_some_and(|client| client["state"] == "capturing");
            let found = listed.filter(|client| client["state"] == state);
            if found.is_none() && !is_connected {
                socket.send_to(&datagram.concat(), address).unwrap();
            }
            found
        })
    }
}

#[test]
fn discovery_captures_matching_programs_and_says_why_not_the_others() {
    let binary = build("0.13.1", "endings", FRAGILE);
    on_both_databases(|database| {
        let listening = discovering(database);
        let port = Port::reserve();
        let server = &listening.0;
        let program = port.run(&binary, &["stuck"]);
        let real =
            Announcement { from: "127.0.0.1", port: &port, protocol: 76, pid: program.pid(), program: "endings" };

        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"noise", &listening.1).unwrap();
        let outside = Announcement { from: "127.0.0.2", pid: 1, ..real }.send_until(&listening, "not_allowed");
        assert!(outside["detail"].as_str().unwrap().contains("--tracy-allow"));
        Announcement { program: "other", pid: 2, ..real }.send_until(&listening, "filtered_out");
        let unknown = Announcement { protocol: 70, pid: 3, ..real }.send_until(&listening, "unknown_protocol");
        let session = server.wait_until_ended(&format!("sessions/{}", unknown["session"].as_str().unwrap()));
        assert_has(&session, json!({"name": "endings", "state": "empty", "end_reason": "unknown_protocol"}));
        let message = session["diagnostics"][0]["message"].as_str().unwrap();
        assert!(message.contains("0.10.0 to 0.15.0") && message.contains("protocol 70"), "{message}");

        let live =
            wait_for("a capture", || real.send_until(&listening, "capturing")["session"].as_str().map(str::to_owned));
        wait_for_item(server, "sessions", |session| session["id"] == live && session["counts"]["spans"] == 100);
        server.send("POST", &format!("tracy/captures/{live}/stop"), "").expect(200);
        real.send_until(&listening, "left_alone");
        assert_eq!((server.items("sessions").len(), server.items("tracy/clients").len()), (2, 4));
    });
}
