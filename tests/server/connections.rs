//! Limits on connections and bodies, TLS, and the path prefix. None of it depends on the database.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Api, Database, Server, assert_has, on_both_databases, wait_for};
use crate::uploads::{Pipe, events, trace, wait_for_spans};

pub fn start(flags: &[&str]) -> (Server, Database) {
    let database = Database::sqlite();
    (Server::start(&database, flags), database)
}

fn connect(server: &Api, first_bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.url.split_once("://").unwrap().1).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    socket.write_all(first_bytes.as_bytes()).unwrap();
    socket
}

fn read_until_closed(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn head(request: &str, headers: &str) -> String {
    format!("{request} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n")
}

/// A batch of one span, padded to this size.
fn padded_batch(bytes: usize) -> String {
    let batch = r#"{"spans": [{"name": "a", "track": "main", "start_ns": 0, "duration_ns": 5}]}"#;
    batch.to_owned() + &" ".repeat(bytes - batch.len())
}

#[test]
fn a_connection_that_sends_no_whole_request_is_closed_and_a_working_one_is_not() {
    let (server, _database) = start(&["--header-timeout", "2s", "--idle-timeout", "1h"]);
    let mut pipe = Pipe::open(&server, "");
    for socket in ["", "GET /healthz HTTP/1.1\r\nHost: loc"].map(|start| connect(&server, start)) {
        assert_eq!(read_until_closed(socket), "");
    }
    pipe.send(&trace(3));
    pipe.send("");
    assert_eq!(server.wait_until_ended(&wait_for_spans(&server, 3))["state"], "complete");
}

#[test]
fn an_idle_connection_is_closed_after_its_answer() {
    let (server, _database) = start(&["--header-timeout", "1h", "--idle-timeout", "2s"]);
    assert!(read_until_closed(connect(&server, &head("GET /healthz", ""))).ends_with("ok\n"));
}

#[test]
fn connections_past_the_limit_are_told_so_until_there_is_room() {
    let (server, _database) = start(&["--max-connections", "2", "--header-timeout", "1h"]);
    let held = [(); 2].map(|()| connect(&server, ""));
    server.fetch("sessions").expect_problem(429, "overloaded", "2 connections are open (--max-connections)");
    drop(held);
    wait_for("room", || (server.fetch("sessions").status == 200).then_some(()));
}

#[test]
fn a_client_that_stops_reading_is_cut_off_and_frees_its_slot() {
    let (server, _database) = start(&["--write-timeout", "2s", "--max-scans", "1"]);
    // More than the kernel's buffers take.
    let file = trace(1) + &" ".repeat(24 << 20);
    let session = server.upload(file.clone());
    let stalled = connect(&server, &head(&format!("GET /api/v1/{session}/download"), ""));
    wait_for("the cut", || server.log().contains("--write-timeout").then_some(()));
    assert_eq!(server.fetch(&format!("{session}/download?format=chrome-json")).status, 200);
    assert!(read_until_closed(stalled).len() < file.len());
}

#[test]
fn slow_batches_leave_room_for_the_others_and_still_arrive_whole() {
    // Each slow body alone is as large as the part of the buffer that is for bodies.
    let (server, _database) = start(&["--buffer-size", "4MiB", "--body-timeout", "1h"]);
    let session = server.create(json!({}));
    let batch = padded_batch(1 << 20);
    let (first, rest) = batch.split_at(200_000);
    let headers = format!("Content-Length: {}\r\nConnection: close\r\n", batch.len());
    let slow =
        [0, 1, 2].map(|n| connect(&server, &(head(&format!("PUT /api/v1/{session}/batches/{n}"), &headers) + first)));
    server.put_batch(&session, 3, padded_batch(100));
    server.put_batch(&session, 4, batch.clone());
    for mut socket in slow {
        socket.write_all(rest.as_bytes()).unwrap();
        assert!(read_until_closed(socket).starts_with("HTTP/1.1 201"));
    }
    // Other bytes would be a conflict.
    assert_eq!(server.send("PUT", &format!("{session}/batches/0"), batch).expect(200)["repeated"], true);
    assert_has(&server.finish(&session, 5), json!({"state": "complete", "counts": {"spans": 5}}));
}

#[test]
fn a_body_that_stops_arriving_is_given_up_and_an_upload_keeps_what_came() {
    let (server, _database) = start(&["--body-timeout", "1s", "--upload-idle-timeout", "2s"]);
    let mut pipe = Pipe::open(&server, "");
    pipe.send(&format!("[{}", events(0..3)));
    let mut socket = connect(&server, &(head("POST /api/v1/sessions", "Content-Length: 10\r\n") + "{"));
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 503");
    wait_for("the log", || server.log().contains("--body-timeout").then_some(()));

    let session = server.wait_until_ended(&wait_for_spans(&server, 3));
    assert_eq!(session["state"], "partial");
    assert!(session["diagnostics"].to_string().contains("--upload-idle-timeout"), "{session}");
}

#[test]
fn a_stream_past_the_limit_is_refused_until_another_ends() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--max-streams", "2"]);
        let [first, _] = [(); 2].map(|()| server.create(json!({})));
        server.send("POST", "sessions", "").expect_problem(429, "overloaded", "--max-streams");
        assert_eq!(server.create(json!({"id": first.strip_prefix("sessions/")})), first);
        server.finish(&first, 0);
        server.create(json!({}));
    });
}

#[test]
fn a_compression_bomb_stops_at_the_limit_in_bounded_memory() {
    let (server, _database) = start(&["--max-inflated-size", "8MiB"]);
    // Frames may follow each other, so this is 64 GiB in about 3 MB.
    let spaces = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap().repeat(64 << 10);
    let bomb = |start: &str| [&zstd::encode_all(start.as_bytes(), 1).unwrap()[..], &spaces].concat();

    let refusal = server.send("POST", "uploads", bomb(r#"{"traceEvents": ["#));
    refusal.expect_problem(413, "limit_exceeded", "--max-inflated-size");
    let kept = server.send("POST", "uploads", bomb(&format!("[{}", events(0..3)))).expect(201);
    assert_has(&kept, json!({"state": "partial", "counts": {"spans": 3}}));
    assert!(kept["diagnostics"].to_string().contains("--max-inflated-size"), "{kept}");
    assert!(server.peak_memory_bytes() < 256 << 20);
}

#[test]
fn under_a_prefix_it_answers_whether_or_not_the_proxy_strips_it() {
    let database = Database::sqlite();
    let flags = ["--listen", "127.0.0.1:0", "--database", &database.url, "--path-prefix", "/tools/tracedock/"];
    let (server, printed) = Server::spawn(Server::command().arg("serve").args(flags));
    let prefixed = Api::new(&format!("{}/tools/tracedock", server.url));
    assert!(printed.starts_with(&format!("Tracedock is listening on {}\n", prefixed.url)), "{printed}");
    for api in [&prefixed, &server] {
        let location = api.send("POST", "uploads?name=a", trace(1)).headers["location"].to_str().unwrap().to_owned();
        assert!(location.starts_with("/tools/tracedock/api/v1/sessions/"), "{location}");
        assert_eq!(server.get(&location)["name"], "a");
    }
    assert_eq!(server.fetch("/tools/tracedocks/healthz").status, 404);
    let redirect = read_until_closed(connect(&server, &head("GET /tools/tracedock?a=b", "Connection: close\r\n")));
    assert!(redirect.contains("location: /tools/tracedock/?a=b\r\n"), "{redirect}");
    assert!(Server::command().args(["health", "--url", &prefixed.url]).output().unwrap().status.success());
}

/// Writes `key.pem` and `certificate.pem`, and gives a copy of the certificate under this name.
pub fn make_certificate(folder: &Path, name: &str) -> std::path::PathBuf {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test \
                     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
                     -keyout key.pem -out certificate.pem";
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::copy(folder.join("certificate.pem"), folder.join(name)).unwrap();
    folder.join(name)
}

#[test]
fn it_serves_https_and_picks_up_a_renewed_certificate() {
    crate::harness::tool(&["apt", "openssl"]);
    let database = Database::sqlite();
    let folder = database.folder.path();
    let old = make_certificate(folder, "old.pem");
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| folder.join(name).display().to_string());
    let server = Server::start(&database, &["--tls-cert", &certificate, "--tls-key", &key]);
    assert!(server.url.starts_with("https://"));
    let is_ready_trusting = |root: &Path| {
        let mut health = Server::command();
        health.args(["health", "--url", &server.url]).env("SSL_CERT_FILE", root).env_remove("SSL_CERT_DIR");
        health.output().unwrap().status.success()
    };
    // A handshake that never starts holds up no other.
    let _silent = connect(&server, "");
    assert!(is_ready_trusting(&old));
    std::fs::write(&key, "half written").unwrap();
    assert!(is_ready_trusting(&old));
    let new = make_certificate(folder, "new.pem");
    assert_eq!([is_ready_trusting(&old), is_ready_trusting(&new)], [false, true]);

    let mut mismatched = Server::command();
    mismatched.args(["serve", "--database", &database.url, "--listen", "127.0.0.1:0", "--tls-key", &key, "--tls-cert"]);
    let refusal = String::from_utf8(mismatched.arg(&old).output().unwrap().stderr).unwrap();
    assert!(refusal.contains("cannot use --tls-key with --tls-cert"), "{refusal}");
}
