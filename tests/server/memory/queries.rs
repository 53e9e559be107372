//! The memory that queries share.

use std::io::{Read, Write};
use std::net::TcpStream;

use prost::Message;
use serde_json::json;

use super::{at_once, id_of, long_stacks, record, site};
use crate::harness::pyroscope::Select;
use crate::harness::{Database, Server, assert_has, column, on_both_databases, proto, wait_for};

const NAMES: u32 = 20_000;

/// One span of each name, which lasts as many nanoseconds as the name's number.
fn many_names() -> proto::Batch {
    let spans = proto::SpanColumns {
        track: vec![0; NAMES as usize],
        site: (0..NAMES).collect(),
        start_delta_ns: vec![NAMES.into(); NAMES as usize],
        duration_ns: (0..NAMES.into()).collect(),
        ..Default::default()
    };
    let sites = (0..NAMES).map(|id| site(id, format!("function {id}"))).collect();
    proto::Batch { sites, spans: Some(spans), ..Default::default() }
}

#[test]
fn queries_that_fit_one_at_a_time_wait_their_turn_and_all_answer() {
    on_both_databases(|database| {
        // The session takes about 9 MiB to open, and up to 30 MiB to scan.
        let server = Server::start(database, &["--query-memory", "48MiB"]);
        let session = record(&server, &many_names());
        let id = id_of(&session);
        let top = json!(["function 19999", "function 19998"]);
        for answer in at_once(16, |_| server.get(&format!("{session}/stats?limit=2"))) {
            assert_eq!(column(answer["items"].as_array().unwrap(), "name"), top);
        }
        at_once(8, |index| match index % 4 {
            0 => assert_has(&server.get(&format!("{session}/top?limit=1")), json!({"items": [{"self": 19_999}]})),
            1 => assert_has(
                &server.get(&format!("{session}/stats?to_ns=60001&limit=1")),
                json!({"items": [{"max_ns": 2}]}),
            ),
            2 => {
                let comparison = server.get(&format!("compare?base={id}&head={id}&limit=1"));
                assert_has(&comparison, json!({"items": [{"name": "function 0", "status": "both"}]}));
            }
            _ => assert_eq!(server.fetch(&format!("{session}/download?format=csv")).text().lines().count(), 20_001),
        });
    });
}

#[test]
fn sessions_that_would_not_fit_together_are_combined_one_at_a_time() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-memory", "64MiB"]);
    let offsets: String = (0..8).map(|_| format!("&offset={}:0s", id_of(&record(&server, &many_names())))).collect();
    let query = format!("selector={{}}{offsets}");
    assert_has(&server.get(&format!("stats?{query}&limit=1")), json!({"items": [{"count": 8, "max_ns": 19_999}]}));
    assert_eq!(server.items(&format!("timeline?{query}")).len(), 8);
    assert_eq!(server.fetch(&format!("download?{query}&format=csv")).text().lines().count(), 8 * 20_000 + 1);
}

#[test]
fn every_query_of_a_session_that_cannot_fit_names_the_limit() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-memory", "4MiB"]);
    let session = record(&server, &many_names());
    let id = id_of(&session);

    // The routes come from the server's own list, so that a new one is tried too.
    let document = server.get("/api/openapi.json");
    let mut paths = Vec::new();
    for (route, item) in document["paths"].as_object().unwrap() {
        let Some(rest) = route.strip_prefix("/api/v1/sessions/{id}/") else { continue };
        if item["get"]["tags"][0] == "queries" || item["get"]["tags"][0] == "analysis" {
            let parameters = item["get"]["parameters"].as_array().unwrap().iter();
            let required = parameters.filter(|it| it["required"] == true && it["in"] == "query");
            let query: String = required.map(|it| format!("&{}=frame", it["name"].as_str().unwrap())).collect();
            paths.push(format!("{session}/{rest}?{query}{}", if rest == "events" { "messages=1" } else { "" }));
        }
    }
    assert!(paths.len() >= 26, "{paths:?}");
    paths.extend([
        "flamegraph?format=svg".to_owned(),
        format!("compare?base={id}&head={id}"),
        format!("compare/flamegraph?base={id}&head={id}"),
        format!("check?session={id}&baseline=suite=\"memory\""),
        // The rollup has only the largest names, so this one needs the session itself.
        "trend?name=function%200".to_owned(),
    ]);
    for path in paths {
        println!("{path}");
        server.fetch(&path).expect_problem(413, "limit_exceeded", "--query-memory");
    }
    let refusal = server.call("SelectMergeStacktraces", Select::new("spans:time:ns::", "{}", 0, 0).encode_to_vec());
    assert!(refusal.expect(429)["message"].as_str().unwrap().contains("--query-memory"));

    assert_has(&server.get(&session), json!({"state": "complete", "counts": {"spans": NAMES}}));
    drop(server);
    assert_eq!(Server::start(&database, &[]).items(&format!("{session}/stats?limit=10000")).len(), NAMES as usize);
}

#[test]
fn what_a_query_gathers_counts_too() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--query-memory", "64MiB"]);
    // Each stack is spelt out as 64 MB.
    let mut batch = long_stacks(1, 1000, 64_000);
    let frame = |start_ns| proto::Interval { start_ns, duration_ns: Some(1), ..Default::default() };
    batch.intervals = (0..1000).map(frame).collect();
    batch.counters = vec![proto::Counter { id: 1, name: "c".repeat(64_000), ..Default::default() }];
    batch.dispatches = vec![proto::Dispatch { counters: vec![1; 1000], values: vec![1.0; 1000], ..Default::default() }];
    let session = record(&server, &batch);
    for query in [
        "messages",
        "spans",
        "memory",
        "frames?slowest=1000",
        "dispatches",
        "download?format=csv&table=samples",
        "download?format=parquet&table=dispatches",
    ] {
        server.fetch(&format!("{session}/{query}")).expect_problem(413, "limit_exceeded", "--query-memory");
    }
    let events = server.fetch(&format!("{session}/events")).text();
    assert!(events.contains("event: error") && events.contains("--query-memory"), "{events}");

    // These never hold a stack's names all at once.
    assert_eq!(server.get(&format!("{session}/flamegraph"))["items"].as_array().unwrap().len(), 1001);
    assert_eq!(server.get(&format!("{session}/frames?slowest=3"))["items"][0]["count"], 1000);
    assert_eq!(server.fetch(&format!("{session}/download?format=folded")).body.len(), 1000 * 64_001 + "1\n".len());
}

#[test]
fn an_unread_reply_keeps_large_queries_waiting_and_small_ones_pass() {
    let database = Database::sqlite();
    let server =
        Server::start(&database, &["--query-memory", "128MiB", "--query-timeout", "3s", "--write-timeout", "1h"]);
    // The reply is 25 MB, which is more than the kernel's buffers take. Making it takes four times that.
    let large = record(&server, &long_stacks(1, 400, 64_000));
    let small = server.record(json!({}), json!({"spans": [{"name": "a", "start_ns": 0, "duration_ns": 5}]}));

    let mut stalled = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    write!(stalled, "GET /api/v1/{large}/messages HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut status = [0; 12];
    stalled.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| server.fetch(&format!("{large}/messages")));
        while !waiting.is_finished() {
            assert_has(&server.get(&format!("{small}/stats")), json!({"items": [{"total_ns": 5}]}));
        }
        let refusal = waiting.join().unwrap();
        refusal.expect_problem(429, "overloaded", "--query-memory");
        assert_eq!(refusal.headers["retry-after"], "1");
    });
    drop(stalled);
    wait_for("the memory to come back", || (server.fetch(&format!("{large}/messages")).status == 200).then_some(()));
}

#[test]
fn a_stack_that_inlining_makes_too_deep_is_refused_by_name() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut batch = long_stacks(0, 60_000, 1);
    batch.sites[0].inlined_into = Some(0);
    let session = record(&server, &batch);
    for query in ["flamegraph", "top", "download?format=pprof"] {
        server.fetch(&format!("{session}/{query}")).expect_problem(413, "limit_exceeded", "its inlined calls");
    }
}

#[test]
fn a_slow_download_of_an_original_leaves_the_memory_to_queries() {
    let database = Database::sqlite();
    // There is room to open the session once, and not twice.
    let server = Server::start(&database, &["--query-memory", "40MiB", "--query-timeout", "20s"]);
    let names: String = (0..50_000).map(|number| format!("function {number} 1\n")).collect();
    let session = server.upload(names + &format!("# {}\n", "-".repeat(1000)).repeat(20_000));
    let mut download = TcpStream::connect(server.url.replace("http://", "")).unwrap();
    write!(download, "GET /api/v1/{session}/download HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut status = [0; 12];
    download.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    assert_eq!(column(&server.items(&format!("{session}/metrics")), "name"), json!(["samples"]));
}
