//! Kills, restarts and dropped connections under load.

use std::io::Write;
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::tracy::Port;
use crate::harness::{Api, Database, Postgres, Proxy, Random, Server, assert_has, on_both_databases};
use crate::load::Load;
use crate::uploads::{events, wait_for_spans};

/// Small enough that an upload is stored in several transactions.
const SMALL_BUFFER: [&str; 2] = ["--buffer-size", "1MiB"];

/// scripts/crash-test sets these.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn address_of(api: &Api) -> String {
    api.url.trim_start_matches("http://").to_owned()
}

#[test]
fn kill_9_at_random_moments_loses_and_doubles_nothing() {
    let kills = setting("CRASH_TEST_KILLS", 4);
    let seed = setting("CRASH_TEST_SEED", 1);
    on_both_databases(|database| {
        let port = Port::reserve();
        let start = || Server::start(database, &[&["--listen", &*port.address()], &SMALL_BUFFER[..]].concat());
        let mut server = start();
        let mut random = Random(seed);
        let notes = Load::during(&Api::clone(&server), seed, |load| {
            for _ in 0..kills {
                load.wait_for_a_moment(&mut random);
                server.stop(Signal::KILL);
                server = start();
            }
        });
        notes.audit(&server);
        println!("{kills} kills with seed {seed}. {}", database.expect_success(&["verify"]));
    });
}

#[test]
fn postgres_crashing_under_load_loses_and_doubles_nothing() {
    let mut postgres = Postgres::start();
    let database = postgres.database();
    let server = Server::start(&database, &SMALL_BUFFER);
    let mut random = Random(2);
    let notes = Load::during(&server, 2, |load| {
        for _ in 0..2 {
            load.wait_for_a_moment(&mut random);
            postgres.control("stop");
            assert_eq!(server.fetch("/healthz").status, 200);
            postgres.control("start");
        }
    });
    notes.audit(&server);
    database.expect_success(&["verify"]);
}

/// A commit may then be durable though the server never hears so.
#[test]
fn dropped_connections_to_postgres_lose_and_double_nothing() {
    let mut database = Database::postgres();
    let postgres = [database.url.split(['@', '/']).nth(3).unwrap().to_owned()];
    let proxy = Proxy::start(&postgres);
    database.url = database.url.replace(&postgres[0], &proxy.address);
    let server = Server::start(&database, &SMALL_BUFFER);
    let mut random = Random(3);
    let notes = Load::during(&server, 3, |load| {
        for _ in 0..6 {
            load.wait_for_a_moment(&mut random);
            proxy.route_to(&postgres);
        }
    });
    notes.audit(&server);
    database.expect_success(&["verify"]);
}

#[test]
fn dropped_connections_from_senders_lose_and_double_nothing() {
    on_both_databases(|database| {
        let server = Server::start(database, &SMALL_BUFFER);
        let mut random = Random(4);
        let backends = [address_of(&server)];
        let proxy = Proxy::start(&backends);
        let notes = Load::during(&Api::new(&format!("http://{}", proxy.address)), 4, |load| {
            for _ in 0..4 {
                load.wait_for_a_moment(&mut random);
                proxy.route_to(&backends);
            }
        });
        notes.audit(&server);
        database.expect_success(&["verify"]);
    });
}

#[test]
fn a_stream_is_not_complete_with_half_a_file_that_a_dying_server_added() {
    for signal in [Signal::KILL, Signal::TERM] {
        on_both_databases(|database| {
            let mut server = Server::start(database, &[]);
            let session = server.create(json!({}));
            let mut socket = TcpStream::connect(address_of(&server)).unwrap();
            let head = format!("POST /api/v1/{session}/files HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n");
            write!(socket, "{head}\r\n[{}", events(0..4)).unwrap();
            wait_for_spans(&server, 4);
            server.stop(signal);

            let server = Server::start(database, &[]);
            assert_has(&server.finish(&session, 0), json!({"state": "partial", "counts": {"spans": 4}}));
        });
    }
}
