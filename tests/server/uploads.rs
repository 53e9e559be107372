//! Files in and out.

use std::io::Write;
use std::net::TcpStream;

use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both, on_both_databases, path, wait_for};
use crate::streams::gzip;

pub fn events(numbers: std::ops::Range<usize>) -> String {
    numbers
        .map(|n| format!(r#"{{"ph":"X","name":"step {}","pid":1,"tid":1,"ts":{},"dur":2.5}},"#, n % 3, 1000 + n * 10))
        .collect()
}

pub fn trace(spans: usize) -> String {
    format!(r#"{{"traceEvents":[{}]}}"#, events(0..spans).trim_end_matches(','))
}

/// An upload from a pipe, which the test feeds by hand.
pub struct Pipe(TcpStream);

impl Pipe {
    pub fn open(server: &Api, headers: &str) -> Self {
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        write!(
            socket,
            "PUT /api/v1/uploads HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n{headers}\r\n"
        )
        .unwrap();
        Self(socket)
    }

    /// Empty text ends the body.
    pub fn send(&mut self, text: &str) {
        write!(self.0, "{:x}\r\n{text}\r\n", text.len()).unwrap();
    }
}

/// Waits until the newest session has this many spans.
pub fn wait_for_spans(server: &Api, spans: usize) -> String {
    wait_for("the spans", || {
        server.items("sessions").first().filter(|session| session["counts"]["spans"] == spans).map(Api::path_of)
    })
}

#[test]
fn a_file_is_recognised_under_compression_and_comes_back_byte_for_byte() {
    on_both(|server| {
        // Past one chunk of the stored original, with bytes after the last that the reader needs.
        let plain = (trace(20_000) + "\n\n").into_bytes();
        for bytes in [plain.clone(), gzip(&plain), zstd::encode_all(&plain[..], 1).unwrap()] {
            let reply = server.send("PUT", "uploads/my%20%22run%22.bin?label=a=b=c&label=d=", bytes.clone());
            let session = reply.expect(201);
            let expected = json!({"name": "my \"run\".bin", "format": "chrome-json", "state": "complete", "counts": {"spans": 20_000}});
            assert_has(&session, expected);
            assert_eq!(session["labels"], json!({"a": "b=c", "d": ""}));
            let download = server.fetch(&format!("{}/download", reply.headers["location"].to_str().unwrap()));
            assert!(download.body == bytes);
            assert_eq!(download.headers["content-disposition"], r#"attachment; filename="my__run_.bin""#);
        }
    });
}

#[test]
fn an_unreadable_file_is_refused_with_what_was_found_and_stores_nothing() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--max-upload-size", "8MiB"]);
        server.send("POST", "uploads", "").expect_problem(422, "unreadable", "empty");
        server.send("POST", "uploads", "Dear diary\n".repeat(500_000)).expect_problem(422, "unreadable", "Dear diary");
        server.send("POST", "uploads?format=nope", trace(1)).expect_problem(400, "invalid_request", "chrome-json");
        server.send("POST", "uploads", vec![0; 9 << 20]).expect_problem(413, "limit_exceeded", "--max-upload-size");
        assert_eq!(database.sql("SELECT (SELECT count(*) FROM sessions) + (SELECT count(*) FROM blobs)"), 0);
    });
}

#[test]
fn a_cut_file_keeps_what_was_readable_and_a_file_with_no_events_is_empty() {
    on_both(|server| {
        let cut = format!(r#"{{"traceEvents":[{}{{"ph":"X","na"#, events(0..5));
        assert_has(
            &server.get(&server.upload(cut)),
            json!({"state": "partial", "counts": {"spans": 5}, "diagnostics": [{"data_lost": true}]}),
        );
        assert_has(&server.get(&server.upload(trace(0))), json!({"state": "empty", "diagnostics": [{}]}));
    });
}

#[test]
fn a_pipe_is_queried_while_it_runs_and_a_dropped_connection_keeps_what_came() {
    on_both(|server| {
        let mut pipe = Pipe::open(server, "");
        pipe.send(&format!("[{}", events(0..4)));
        let session = wait_for_spans(server, 4);
        assert_eq!(server.get(&session)["state"], "live");
        assert_eq!(column(&server.items(&format!("{session}/spans")), "start_ns"), json!([0, 10_000, 20_000, 30_000]));

        pipe.send(&events(4..6));
        drop(pipe);
        assert_has(
            &server.wait_until_ended(&session),
            json!({"state": "partial", "end_reason": "truncated", "counts": {"spans": 6}}),
        );
        assert_eq!(column(&server.items(&format!("{session}/stats")), "self_ns"), json!([5000, 5000, 5000]));
        assert_eq!(server.fetch(&format!("{session}/download")).text(), format!("[{}", events(0..6)));
    });
}

#[test]
fn a_retry_with_an_idempotency_key_adds_nothing() {
    on_both(|server| {
        let mut broken = Pipe::open(server, "Idempotency-Key: one\r\n");
        broken.send(&format!("[{}", events(0..2)));
        drop(broken);
        let send = |path: &str, key: &str| {
            Reply::from(server.request("POST", path).header("Idempotency-Key", key).body(trace(3))).expect(201)
        };
        let first = send("uploads", "one");
        assert_has(&first, json!({"state": "complete", "counts": {"spans": 3}}));
        assert_has(&send("uploads", "one"), json!({"id": first["id"], "state": "complete", "counts": {"spans": 3}}));

        let files = format!("{}/files", server.create(json!({})));
        let spans: Vec<Value> = ["a", "a", "b"].map(|key| send(&files, key)["counts"]["spans"].clone()).into();
        assert_eq!(json!(spans), json!([3, 3, 6]));
        assert_eq!(server.items("sessions").len(), 2);
    });
}

#[test]
fn a_repeated_upload_does_not_restart_its_retention_age() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let send =
            |spans| Reply::from(server.request("POST", "uploads").header("Idempotency-Key", "k").body(trace(spans)));
        send(2).expect(201);
        let ended_ms = database.sql("SELECT idle_ms FROM sessions");
        wait_for("the clock to move", || (jiff::Timestamp::now().as_millisecond() > ended_ms).then_some(()));
        send(2).expect(201);
        send(3).expect(409);
        assert_eq!(database.sql("SELECT idle_ms FROM sessions"), ended_ms);
    });
}

#[test]
fn the_files_of_a_run_join_a_live_session_on_one_clock() {
    on_both(|server| {
        let session = server.create(json!({}));
        let part = |name: &'static str, text: String| Part::text(text).file_name(name);
        let form = Form::new()
            .part("file", part("../a.json", trace(2)))
            .part("file", part("notes.txt", "Dear diary".to_owned()));
        let reply = Reply::from(server.request("POST", &format!("{session}/files")).multipart(form)).expect(201);
        assert_has(
            &reply,
            json!({"state": "live", "format": "chrome-json", "diagnostics": [{"code": "unknown_file"}]}),
        );
        server.send("POST", &format!("{session}/files?filename=b.json"), format!("[{}", events(7..8))).expect(201);
        assert_eq!(server.finish(&session, 0)["state"], "complete");
        assert_eq!(column(&server.items(&format!("{session}/spans")), "start_ns"), json!([0, 10_000, 70_000]));
        server.send("POST", &format!("{session}/files"), trace(1)).expect_problem(409, "conflict", "is finished");

        assert_eq!(server.fetch(&format!("{session}/download?file=notes.txt")).text(), "Dear diary");
        let archive = server.fetch(&format!("{session}/download")).body;
        let mut archive = tar::Archive::new(&archive[..]);
        let names: Vec<_> =
            archive.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().display().to_string()).collect();
        assert_eq!(names, ["a.json", "notes.txt", "b.json"]);
    });
}

#[test]
fn a_live_session_takes_files_as_curl_puts_them() {
    on_both(|server| {
        let session = server.create(json!({}));
        server.send("PUT", &format!("{session}/files/a.json"), trace(1)).expect(201);
        assert_eq!(server.send("PUT", &format!("{session}/files"), trace(2)).expect(201)["counts"]["spans"], 3);
        server.send("PUT", &format!("{session}/files?name=b"), trace(1)).expect_problem(400, "invalid_request", "name");
        assert_eq!(server.fetch(&format!("{session}/download?file=a.json")).text(), trace(1));
    });
}

#[test]
fn an_upload_takes_no_batches() {
    on_both(|server| {
        let session = server.upload(trace(1));
        server.send("PUT", &format!("{session}/batches/0"), "{}").expect_problem(
            409,
            "conflict",
            "one chrome-json source",
        );
        server.send("POST", &format!("{session}/finish"), "{}").expect_problem(
            409,
            "conflict",
            "one chrome-json source",
        );
    });
}

#[test]
fn any_session_or_slice_downloads_as_chrome_json() {
    on_both(|server| {
        let spans = json!([
            {"name": "outer \"q\"", "start_ns": 0, "duration_ns": 1001},
            {"name": "inner", "start_ns": 500, "duration_ns": 3},
            {"name": "hang", "start_ns": 2000, "open": true},
        ]);
        let session = server.record(json!({}), json!({"spans": spans, "messages": [{"text": "hi", "time_ns": 1}]}));
        let again =
            |query: &str| server.upload(server.fetch(&format!("{session}/download?format=chrome-json{query}")).body);
        let copy = again("");
        assert_eq!(server.get(&copy)["counts"], server.get(&session)["counts"]);
        assert_eq!(server.items(&format!("{copy}/stats")), server.items(&format!("{session}/stats")));
        assert_has(
            &server.get(&again("&from_ns=400&to_ns=600&range=starts")),
            json!({"counts": {"spans": 1, "open_spans": 0, "messages": 0}}),
        );
        assert_has(&server.get(&again("&from_ns=400&to_ns=600")), json!({"counts": {"spans": 2, "open_spans": 0}}));
        server.fetch(&format!("{session}/download?format=original")).expect_problem(
            422,
            "unreadable",
            "choose from: chrome-json",
        );
    });
}

#[test]
fn other_bytes_under_a_used_idempotency_key_are_a_conflict() {
    on_both(|server| {
        for path in ["uploads".to_owned(), format!("{}/files", server.create(json!({})))] {
            let send =
                |spans| Reply::from(server.request("POST", &path).header("Idempotency-Key", "k").body(trace(spans)));
            send(2).expect(201);
            send(3).expect_problem(409, "conflict", "a key of its own");
            assert_eq!(send(2).expect(201)["counts"]["spans"], 2);
        }
    });
}

#[test]
fn mistakes_in_naming_an_upload_are_never_silent() {
    on_both(|server| {
        for (method, path) in [("PUT", "uploads"), ("PUT", "uploads/"), ("POST", "uploads/")] {
            server.send(method, &format!("{path}?labels=a=b"), trace(1)).expect_problem(
                400,
                "invalid_request",
                "labels",
            );
        }
        server.send("POST", "uploads?label=a=1&label=a=2", trace(1)).expect_problem(
            400,
            "invalid_request",
            "two values",
        );
        let twice = Form::new().text("a.json", trace(1)).text("b.json", trace(1));
        let session = Reply::from(server.request("POST", "uploads").multipart(twice)).expect(201);
        assert_has(&session, json!({"diagnostics": [{"code": "duplicate_file"}]}));
    });
}

#[test]
fn the_files_of_a_rocprof_run_name_it_together_and_are_listed() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let table = |name: &str| std::fs::read(path(&format!("tests/fixtures/rocprof/4100_{name}"))).unwrap();
    let upload = |starts: &[&str]| {
        let names = starts.iter().zip(["agent_info.csv", "kernel_trace.csv"]);
        let parts = names.map(|(start, name)| Part::bytes(table(name)).file_name(format!("{start}{name}")));
        let form = parts.fold(Form::new(), |form, part| form.part("file", part));
        Reply::from(server.request("POST", "uploads").multipart(form)).expect(201)
    };
    let session = upload(&["4100_", "4100_"]);
    assert_eq!(session["name"], "rocprof 4100");
    let files = ["agent_info.csv", "kernel_trace.csv"]
        .map(|name| json!({"name": format!("4100_{name}"), "bytes": table(name).len()}));
    assert_eq!(server.items(&format!("{}/files?limit=1", Api::path_of(&session))), files);
    assert_eq!(upload(&["a/my_gemm_", "b/my_gemm_"])["name"], "rocprof my_gemm");
    assert_eq!(upload(&["41_", "410_"])["name"], "rocprof run");
}

#[test]
fn an_error_keeps_the_helpful_route_out_of_its_sentence() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let problem = server.fetch("sessions/00000000-0000-4000-8000-000000000000/files").expect(404);
    assert_eq!(problem["hint"], "GET /api/v1/sessions lists them");
    assert!(problem["detail"].as_str().unwrap().ends_with("it may have been deleted"), "{problem}");
}
