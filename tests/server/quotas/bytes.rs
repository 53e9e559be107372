//! The quota of bytes, for all that is sent to the server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

use super::{Teams, delete, patch, stored_bytes};
use crate::faults::address_of;
use crate::flight_recorder::recording::{Recording, heavy};
use crate::harness::{Api, Database, Reply, Server, assert_has, on_both_databases, wait_for};
use crate::http2::Http2;
use crate::otlp::{TRACES, call, framed, traces};
use crate::retention::{noise, noisy_batch};
use crate::uploads::trace;

#[track_caller]
fn expect_full(reply: Reply) {
    reply.expect_problem(507, "quota_exceeded", "its quota is 1.0 MiB (quota_bytes); delete sessions");
}

fn put(api: &Api, session: &str, number: u64) -> Reply {
    api.send("PUT", &format!("{session}/batches/{number}"), noisy_batch(number, 100_000).to_string())
}

fn keyed(api: &Api, path: &str, key: &str, body: String) -> Reply {
    Reply::from(api.request("POST", path).header("idempotency-key", key).body(body))
}

fn push(api: &Api, second: u32) -> Reply {
    api.send("POST", &format!("/ingest?name=shop&from=17000000{second:02}&until=1700000099"), "main;work 1")
}

#[test]
fn a_full_project_is_refused_new_data_and_can_repeat_finish_read_and_delete() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let Teams { root, a, b, .. } = &teams;
        let [stream, foreign] = [a, b].map(|api| api.create(json!({})));
        let files = format!("{stream}/files");
        put(a, &stream, 1).expect(201);
        keyed(a, &files, "added", trace(2)).expect(201);
        keyed(a, "uploads", "first", trace(3)).expect(201);
        assert_eq!(push(a, 0).status, 200);
        let filler = teams.fill_a();
        let used_bytes = stored_bytes(a, "projects/a");

        assert_eq!(push(a, 0).status, 200);
        a.send("POST", "sessions", "").expect_problem(507, "quota_exceeded", "the project a holds 1.");
        for api in [a, root] {
            expect_full(put(api, &stream, 0));
            expect_full(put(api, &stream, 2));
            assert_has(&put(api, &stream, 1).expect(200), json!({"repeated": true}));
        }
        expect_full(a.send("POST", "uploads", trace(1)));
        expect_full(a.send("POST", &files, trace(1)));
        expect_full(keyed(a, "uploads", "second", trace(3)));
        expect_full(Reply::from(
            a.request("POST", "uploads").multipart(Form::new().part("file", Part::text(trace(1)))),
        ));
        (1..9).for_each(|second| expect_full(push(a, second)));
        keyed(a, &files, "added", trace(2)).expect(201);
        keyed(a, "uploads", "first", trace(3)).expect(201);
        a.create(json!({"id": a.get(&stream)["id"]}));
        assert_has(&a.get("projects/a"), json!({"sessions": 4, "stored_bytes": used_bytes}));
        assert!(a.items("rejections").iter().all(|rejection| rejection["code"] == "quota_exceeded"));

        put(root, &foreign, 0).expect(201);
        put(b, &foreign, 1).expect(201);
        b.upload(trace(1));
        assert_eq!(push(b, 1).status, 200);

        assert_has(&a.finish(&stream, 2), json!({"state": "partial", "counts": {"messages": 1, "spans": 2}}));
        assert_eq!(a.items(&format!("{filler}/messages")).len(), 1);
        delete(a, &filler);
        put(a, &stream, 0).expect(201);
        assert_has(&a.get(&stream), json!({"state": "complete"}));
        assert_eq!(push(a, 1).status, 200);
    });
}

/// A server with no token, whose one project is full.
fn start_full(database: &Database) -> Server {
    let server = Server::start(database, &[]);
    server.record(json!({}), noisy_batch(0, 2 << 20));
    patch(&server, "default", json!({"quota_bytes": 1 << 20})).expect(200);
    server
}

#[test]
fn agents_are_told_in_their_own_protocol_to_try_again() {
    let database = Database::sqlite();
    let server = start_full(&database);
    let post =
        |path, kind, body: Vec<u8>| Reply::from(server.request("POST", path).header("content-type", kind).body(body));
    let otlp = post("/v1/traces", "application/x-protobuf", traces(&["shop"]));
    assert_eq!((otlp.status, &otlp.body[..2], otlp.headers["retry-after"].as_bytes()), (429, &[8, 8][..], &b"5"[..]));
    assert!(otlp.text().contains("quota_bytes"));

    // A request with no profile is refused only when it is not looked at, as most of a flood is not.
    let empty_push = || post("/push.v1.PusherService/Push", "application/proto", Vec::new());
    let connect = std::iter::repeat_with(empty_push).take(1000).find(|reply| reply.status == 429).unwrap();
    assert_has(&connect.expect(429), json!({"code": "resource_exhausted"}));

    let grpc = call(&Http2::connect(&server), TRACES, &[], framed(false, &traces(&["shop"])));
    assert_eq!(grpc.headers["grpc-status"], "8");
    assert!(grpc.headers["grpc-message"].to_str().unwrap().contains("quota_bytes"));
    let status = BASE64_STANDARD_NO_PAD.decode(&grpc.headers["grpc-status-details-bin"]).unwrap();
    assert!(status.ends_with(b"\x1a\x30\x0a\x28type.googleapis.com/google.rpc.RetryInfo\x12\x04\x0a\x02\x08\x05"));
    assert_eq!(server.items("sessions").len(), 1);
}

/// Sends the head of a request whose body is too long ever to end.
fn begin(server: &Api, method_and_path: &str, headers: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address_of(server)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    write!(socket, "{method_and_path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").unwrap();
    socket
}

fn status_of(mut socket: &TcpStream) -> String {
    let mut start = [0; 12];
    socket.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[test]
fn a_refusal_comes_before_the_body() {
    let database = Database::sqlite();
    let server = start_full(&database);
    patch(&server, "default", json!({"quota_bytes": null})).expect(200);
    let stream = server.create(json!({}));
    patch(&server, "default", json!({"quota_bytes": 1})).expect(200);
    for request in
        [format!("PUT /api/v1/{stream}/batches/0"), format!("PUT /api/v1/{stream}/files"), "PUT /api/v1/uploads".into()]
    {
        assert_eq!(status_of(&begin(&server, &request, "Content-Length: 1000000\r\n")), "507");
    }
    let log = wait_for("the log", || Some(server.log()).filter(|log| log.matches("quota_exceeded").count() >= 3));
    assert!(log.contains("request refused") && !log.contains("ERROR"), "{log}");
}

/// It takes about one and a half times `bytes` to store, with its original.
fn noisy_trace(bytes: usize) -> String {
    let event = |time| json!({"ph": "X", "name": "a", "ts": time, "dur": 1, "args": {"a": noise(time, 10_000)}});
    json!((0..bytes as u64 / 10_000).map(event).collect::<Vec<_>>()).to_string()
}

#[test]
fn of_parallel_uploads_that_each_fit_alone_one_is_stored() {
    const QUOTA: u64 = 1 << 20;
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        patch(&server, "default", json!({"quota_bytes": QUOTA})).expect(200);
        let api: &Api = &server;
        let statuses: Vec<_> = std::thread::scope(|scope| {
            let send = |key: u32| scope.spawn(move || keyed(api, "uploads", &key.to_string(), noisy_trace(500_000)));
            (0..20).map(send).collect::<Vec<_>>().into_iter().map(|sender| sender.join().unwrap().status).collect()
        });
        let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
        assert_eq!((count(201), count(507), server.items("sessions").len()), (1, 19, 1));
        assert!((QUOTA / 2..QUOTA).contains(&stored_bytes(&server, "projects/default")));
        // The refused ones hold no room.
        keyed(api, "uploads", "small", noisy_trace(100_000)).expect(201);
    });
}

#[test]
fn after_an_upload_has_crossed_the_quota_its_project_gets_one_at_a_time_until_there_is_more_room() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.send("POST", "projects", r#"{"name": "b"}"#).expect(201);
    patch(&server, "default", json!({"quota_bytes": 1 << 20})).expect(200);
    let live_sessions = || server.get("projects/default")["live_sessions"].as_u64().unwrap();
    let begin_upload = || {
        let mut socket = begin(&server, "PUT /api/v1/uploads", "Content-Length: 1000000\r\n");
        write!(socket, "[{}", crate::uploads::events(0..4)).unwrap();
        socket
    };
    let delete_it = |small: &str| delete(&server, small);
    let raise_the_quota = |_: &str| drop(patch(&server, "default", json!({"quota_bytes": 2 << 20})).expect(200));
    for make_room in [&delete_it as &dyn Fn(&str), &raise_the_quota] {
        keyed(&server, "uploads", "large", noisy_trace(1_000_000)).expect_problem(507, "quota_exceeded", "this upload");
        let small = server.upload(trace(1));
        let sockets = [begin_upload(), begin_upload()];
        wait_for("one upload", || (live_sessions() > 0).then_some(()));
        server.send("POST", "uploads?project=b", noisy_trace(1_000_000)).expect(201);
        assert_eq!(live_sessions(), 1);
        make_room(&small);
        wait_for("both uploads", || (live_sessions() == 2).then_some(()));
        drop(sockets);
        wait_for("their ends", || (live_sessions() == 0).then_some(()));
    }
}

#[test]
fn an_endless_upload_is_stopped_near_the_quota() {
    const QUOTA: u64 = 1 << 20;
    on_both_databases(|database| {
        let server = Server::start(database, &["--buffer-size", "1MiB"]);
        patch(&server, "default", json!({"quota_bytes": QUOTA})).expect(200);
        for key in ["Idempotency-Key: k\r\n", ""] {
            let socket = begin(&server, "PUT /api/v1/uploads", &format!("{key}Content-Length: 999999999\r\n"));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let args = |time| json!({"a": noise(time, 20_000)});
                    let event = |time| json!({"ph": "X", "name": "a", "ts": time, "dur": 1, "args": args(time)});
                    let mut texts = ["[".to_owned()].into_iter().chain((0..).map(|time| format!("{},", event(time))));
                    texts.try_for_each(|text| (&socket).write_all(text.as_bytes())).unwrap_err();
                });
                let status = status_of(&socket);
                // This ends the writer, unless the server has reset the connection first.
                socket.shutdown(std::net::Shutdown::Both).ok();
                assert_eq!(status, "507");
            });
            assert_eq!(server.items("sessions").len(), usize::from(key.is_empty()));
        }
        let session = &server.items("sessions")[0];
        assert_has(session, json!({"state": "partial"}));
        assert!(session["diagnostics"].to_string().contains("its quota is 1.0 MiB"), "{session}");
        assert!((QUOTA..2 * QUOTA).contains(&session["stored_bytes"].as_u64().unwrap()), "{session}");
        database.expect_success(&["verify"]);
    });
}

/// Only Postgres has several servers.
#[test]
fn the_quota_holds_on_a_server_that_took_none_of_the_data() {
    let database = Database::postgres();
    let [first, second] = [(); 2].map(|()| Server::start(&database, &[]));
    patch(&first, "default", json!({"quota_bytes": 1 << 20})).expect(200);
    let stream = first.create(json!({}));
    let accepted = (0..).take_while(|number| put(&first, &stream, *number).status == 201).count();
    assert!((11..=15).contains(&accepted), "{accepted}");
    let create = || second.send("POST", "sessions", "");
    expect_full(wait_for("the refusal", || Some(create()).filter(|reply| reply.status != 201)));
    delete(&first, &stream);
    wait_for("room", || (create().status == 201).then_some(()));
}

#[test]
fn a_flight_recorder_shortens_its_window_and_goes_on() {
    const QUOTA: u64 = 2 << 20;
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let a = &teams.a;
        teams.set("a", json!({"quota_bytes": QUOTA}));
        let older = a.record(json!({}), noisy_batch(0, 2 << 20));
        let mut recording = Recording::new(a, json!({"keep_seconds": 3600}));
        for _ in 0..16 {
            recording.add([heavy(10, 150_000)]);
            wait_for("a shorter window", || (stored_bytes(a, "projects/a") <= QUOTA * 9 / 8).then_some(()));
        }
        wait_for("the warning", || recording.messages("parts_deleted").concat().contains("quota_bytes").then_some(()));
        assert_eq!(a.get(&older)["state"], "complete");
        assert!(a.items("audit?action=session_deleted").is_empty());
        a.send("POST", "sessions", "").expect_problem(507, "quota_exceeded", "quota_bytes");
    });
}

#[test]
fn one_project_leaves_uploads_and_streams_to_the_others() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-uploads", "2", "--max-streams", "4"]);
    server.send("POST", "projects", r#"{"name": "b"}"#).expect(201);
    let _uploads = [(); 3].map(|()| {
        let mut socket = begin(&server, "PUT /api/v1/uploads", "Content-Length: 1000000\r\n");
        write!(socket, "[{}", crate::uploads::events(0..4)).unwrap();
        socket
    });
    crate::uploads::wait_for_spans(&server, 4);
    server.send("POST", "uploads?project=b", trace(1)).expect(201);
    assert_has(&server.get("projects/default"), json!({"live_sessions": 1}));

    server.create(json!({}));
    server.create(json!({}));
    server.send("POST", "sessions", "").expect_problem(429, "overloaded", "its share of --max-streams");
    server.create(json!({"project": "b"}));
}
