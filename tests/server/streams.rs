//! Numbered batches.

use std::io::Write;

use prost::Message;
use serde_json::json;

use crate::harness::{Server, assert_has, column, on_both, on_both_databases, proto, wait_for};

fn span(name: &str, start_ns: i64, duration_ns: i64) -> String {
    json!({"spans": [{"name": name, "track": "main", "start_ns": start_ns, "duration_ns": duration_ns}]}).to_string()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn batches_come_in_any_order_and_encoding_and_repeats_change_nothing() {
    on_both(|server| {
        let session = server.create(json!({"name": "mixed"}));
        server.put_batch(&session, 2, gzip(span("child", 10, 30).as_bytes()));
        server.put_batch(&session, 0, span("child", 50, 20));
        server.put_batch(&session, 1, zstd::encode_all(span("parent", 0, 100).as_bytes(), 1).unwrap());
        let stats = || json!(server.items(&format!("{session}/stats")));
        assert_has(
            &stats(),
            json!([{"name": "parent", "self_ns": null}, {"name": "child", "count": 2, "total_ns": 50}]),
        );

        // Before and after compaction.
        for _ in 0..2 {
            let repeat = server.send("PUT", &format!("{session}/batches/2"), span("child", 10, 30));
            assert_eq!(repeat.expect(200), json!({"batch": 2, "repeated": true}));
            server.send("PUT", &format!("{session}/batches/0"), span("x", 1, 1)).expect_problem(
                409,
                "conflict",
                "other bytes",
            );
            assert_has(
                &server.finish(&session, 3),
                json!({"state": "complete", "end_reason": "finished", "counts": {"spans": 3}}),
            );
        }
        let child = json!({"count": 2, "self_ns": 50, "min_ns": 20, "max_ns": 30, "p50_ns": 20, "p99_ns": 30});
        assert_has(&stats(), json!([{"name": "parent", "self_ns": 50}, child]));
    });
}

#[test]
fn creating_a_session_again_is_harmless() {
    on_both(|server| {
        let body = json!({"id": uuid::Uuid::new_v4(), "name": "offline", "format": "tracy", "started_at": "2020-01-02T03:04:05.000000006Z"});
        let session = server.create(body.clone());
        server.put_batch(&session, 0, span("a", 0, 1));
        assert_eq!(server.create(body.clone()), session);
        assert_has(&server.get(&session), body);
        assert_eq!(column(&server.items("sessions"), "batches"), json!([1]));
    });
}

#[test]
fn a_missing_batch_makes_it_partial_until_it_comes() {
    on_both(|server| {
        let session = server.create(json!({}));
        server.put_batch(&session, 1, span("child", 10, 30));
        let ended = server.finish(&session, 3);
        assert_has(&ended, json!({"state": "partial", "end_reason": "batches_missing", "diagnostics": [{"count": 2}]}));
        assert!(ended["diagnostics"][0]["message"].as_str().unwrap().contains("[0, 2]"), "{ended}");

        server.put_batch(&session, 0, span("parent", 0, 100));
        assert_eq!(server.get(&session)["state"], "partial");
        server.put_batch(&session, 2, span("child", 50, 20));
        assert_has(&server.get(&session), json!({"state": "complete", "diagnostics": []}));
        server.finish(&session, 3);
        assert_eq!(column(&server.items(&format!("{session}/stats")), "self_ns"), json!([50, 50]));
    });
}

#[test]
fn a_quiet_stream_ends_as_partial_and_still_takes_a_late_batch() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--stream-timeout", "300ms"]);
        let session = server.create(json!({}));
        server.put_batch(&session, 0, span("child", 10, 30));
        let timed_out = json!({"state": "partial", "end_reason": "stream_timed_out", "diagnostics": [{"code": "stream_timed_out"}]});
        assert_has(&server.wait_until_ended(&session), timed_out);

        server.put_batch(&session, 1, span("parent", 0, 100));
        let self_times = || column(&server.items(&format!("{session}/stats")), "self_ns");
        wait_for("the nesting pass", || (self_times() == json!([70, 30])).then_some(()));
        assert_has(&server.finish(&session, 2), json!({"state": "complete", "diagnostics": []}));
    });
}

#[test]
fn finishing_records_how_it_ended_once() {
    on_both(|server| {
        let session = server.create(json!({}));
        let diagnostic =
            json!({"severity": "error", "code": "no_output", "message": "nothing was written", "count": 1});
        let finish = json!({"batches": 0, "exit_status": 127, "diagnostics": [diagnostic], "metadata": {"output": "not\u{0} found"}});
        for _ in 0..2 {
            let ended = server.send("POST", &format!("{session}/finish"), finish.to_string()).expect(200);
            assert_has(
                &ended,
                json!({"state": "empty", "exit_status": 127, "diagnostics": [diagnostic], "metadata": finish["metadata"]}),
            );
        }

        let crashed = server.create(json!({}));
        server.put_batch(&crashed, 0, span("a", 0, 1));
        server
            .send("POST", &format!("{crashed}/finish"), r#"{"batches": 1, "end_reason": "client_crashed"}"#)
            .expect(200);
        assert_has(&server.finish(&crashed, 1), json!({"state": "partial", "end_reason": "client_crashed"}));
    });
}

#[test]
fn protobuf_names_may_follow_their_events_and_the_highest_snapshot_wins() {
    on_both(|server| {
        let session = server.create(json!({}));
        let running =
            |start_ns| proto::Span { track: 9, site: 4_000_000_000, start_ns: Some(start_ns), ..Default::default() };
        let events = proto::Batch {
            spans: Some(proto::SpanColumns {
                track: vec![9, 9],
                site: vec![4_000_000_000, 7],
                start_delta_ns: vec![(1 << 60) + 1, 10],
                duration_ns: vec![100, 25],
                depth: vec![0, 1],
                self_ns: vec![75, 25],
            }),
            replaces_open_spans: true,
            open_spans: vec![running(2)],
            ..Default::default()
        };
        let site = |id, name: &str| proto::Site { id, name: name.to_owned(), ..Default::default() };
        let names = proto::Batch {
            tracks: vec![proto::Track { id: 9, name: "worker".to_owned(), ..Default::default() }],
            sites: vec![site(4_000_000_000, "outer"), site(7, "inner")],
            replaces_open_spans: true,
            open_spans: vec![running(0), running(1)],
            ..Default::default()
        };
        server.put_batch(&session, 1, events.encode_to_vec());
        server.put_batch(&session, 0, names.encode_to_vec());

        let expected = json!([
            {"name": "outer", "track": "worker", "start_ns": 2, "duration_ns": null, "open": true},
            {"name": "outer", "start_ns": (1i64 << 60) + 1, "self_ns": 75, "open": false},
            {"name": "inner", "start_ns": (1i64 << 60) + 11, "depth": 1},
        ]);
        for _ in ["live", "ended"] {
            assert_has(&json!(server.items(&format!("{session}/spans"))), expected.clone());
            assert_has(&server.get(&session), json!({"counts": {"spans": 2, "open_spans": 1}}));
            server.finish(&session, 2);
        }
    });
}

#[test]
fn a_bad_batch_is_refused_with_the_cause_and_stores_nothing() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--max-batch-size", "64KiB", "--max-name-length", "100"]);
        let session = server.create(json!({}));
        let put = |body: Vec<u8>| server.send("PUT", &format!("{session}/batches/0"), body);
        let uneven = proto::SpanColumns { track: vec![0, 0], site: vec![0], ..Default::default() };
        put(br#"{"spans": [{"name": "a", "dur": 1}]}"#.into()).expect_problem(422, "unreadable", "unknown field `dur`");
        put(span("a", 0, -5).into()).expect_problem(422, "unreadable", "duration_ns of -5");
        put(b"hello".into()).expect_problem(422, "unreadable", "neither a JSON object nor");
        put(proto::Batch { spans: Some(uneven), ..Default::default() }.encode_to_vec()).expect_problem(
            422,
            "unreadable",
            "spans.site has 1 entries, not 2",
        );
        put(gzip(span("a", 0, 1).as_bytes())[..30].into()).expect_problem(422, "unreadable", "compression is damaged");
        put(vec![b' '; 4 << 20]).expect_problem(413, "limit_exceeded", "--max-batch-size");
        put(gzip(&vec![b' '; 4 << 20])).expect_problem(413, "limit_exceeded", "--max-batch-size");
        put(span(&"n".repeat(101), 0, 1).into()).expect_problem(413, "limit_exceeded", "--max-name-length");
        assert_has(&server.get(&session), json!({"batches": 0, "stored_bytes": 0}));
    });
}

#[test]
fn a_long_stream_is_compacted_while_live_and_nested_across_blocks() {
    const BATCHES: usize = 6;
    const SPANS: usize = 30_000;
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let session = server.create(json!({}));
        for number in 0..BATCHES {
            let mut start_delta_ns = vec![10; SPANS];
            start_delta_ns[0] = (number * SPANS * 10) as i64;
            let track = vec![0; SPANS];
            let site = vec![0; SPANS];
            let duration_ns = vec![7; SPANS];
            let spans = proto::SpanColumns { track, site, start_delta_ns, duration_ns, ..Default::default() };
            server.put_batch(
                &session,
                number,
                proto::Batch { spans: Some(spans), ..Default::default() }.encode_to_vec(),
            );
        }
        wait_for("compaction", || (database.sql("SELECT count(*) FROM blocks") > 0).then_some(()));
        let leaves = (BATCHES * SPANS) as i64;
        assert_has(&server.items(&format!("{session}/stats"))[0], json!({"count": leaves, "total_ns": leaves * 7}));

        let root = proto::Span { site: 1, start_ns: Some(0), duration_ns: Some(leaves * 10), ..Default::default() };
        server.put_batch(
            &session,
            BATCHES,
            proto::Batch { span_rows: vec![root], ..Default::default() }.encode_to_vec(),
        );
        server.finish(&session, BATCHES + 1);
        assert_eq!(column(&server.items(&format!("{session}/stats")), "self_ns"), json!([leaves * 3, leaves * 7]));
        // Only the root and the first leaf start here, and the root's children are in every block.
        assert_eq!(column(&server.items(&format!("{session}/stats?to_ns=5")), "self_ns"), json!([leaves * 3, 7]));
        assert_eq!(database.sql("SELECT count(*) FROM tail"), 0);
    });
}

#[test]
fn a_second_finish_that_tells_of_a_loss_counts() {
    on_both(|server| {
        let session = server.record(json!({}), span("a", 0, 1).parse().unwrap());
        let again = server.send("POST", &format!("{session}/finish"), r#"{"end_reason": "client_crashed"}"#);
        assert_has(&again.expect(200), json!({"state": "partial", "end_reason": "client_crashed"}));
    });
}
