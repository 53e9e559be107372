//! The limits on what comes in: the depth of stacks, a session's names, and the memory that uploads share.

use prost::Message;
use serde_json::{Value, json};

use super::{at_once, long_stacks, record, site};
use crate::harness::tracy::build;
use crate::harness::{Api, Database, Reply, Server, assert_has, on_both_databases, proto, wait_for};
use crate::uploads::Pipe;

#[track_caller]
fn assert_cut_at(session: &Value, flag: &str) {
    assert_eq!(session["state"], "partial", "{session}");
    let diagnostics = session["diagnostics"].as_array().unwrap();
    assert!(diagnostics.iter().any(|it| it["data_lost"] == true && it.to_string().contains(flag)), "{session}");
}

#[test]
fn a_stack_that_is_too_deep_is_refused_on_every_way_in() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.create(json!({}));
    let put = |body: Vec<u8>| server.send("PUT", &format!("{session}/batches/0"), body);
    let refused = |reply: Reply| reply.expect_problem(413, "limit_exceeded", "--max-depth");

    let sample = proto::Sample { stack: vec![0; 30_000_000], ..Default::default() };
    refused(put(proto::Batch { samples: vec![sample], ..Default::default() }.encode_to_vec()));
    let proto::Batch { messages, span_rows, allocations, .. } = long_stacks(1, 65_001, 1);
    for batch in [
        proto::Batch { messages, ..Default::default() },
        proto::Batch { allocations, ..Default::default() },
        proto::Batch { open_spans: span_rows.clone(), replaces_open_spans: true, ..Default::default() },
        proto::Batch { span_rows, ..Default::default() },
    ] {
        refused(put(batch.encode_to_vec()));
    }
    refused(put(json!({"samples": [{"stack": vec!["a"; 65_001]}]}).to_string().into()));

    let folded = "a;".repeat(65_001) + " 1\n";
    refused(server.send("POST", "uploads", folded.clone()));
    refused(server.send("POST", "/ingest?name=deep", folded));
    let profile = json!({"type": "sampled", "name": "main", "unit": "none", "startValue": 0, "endValue": 1,
        "samples": [vec![0; 65_001]], "weights": [1]});
    let speedscope = json!({"shared": {"frames": [{"name": "a"}]}, "profiles": [profile]});
    refused(server.send("POST", "uploads?format=speedscope", speedscope.to_string()));

    let deepest = record(&server, &long_stacks(1, 65_000, 1));
    assert_eq!(server.items(&format!("{deepest}/messages"))[0]["stack"].as_array().unwrap().len(), 65_000);
    assert_has(&server.get(&format!("{deepest}/top")), json!({"items": [{"name": "x", "total": 1}]}));
}

#[test]
fn spans_nested_60000_deep_still_work() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let span = |depth: i64| json!({"name": "recurse", "start_ns": depth, "duration_ns": 120_000 - 2 * depth});
    let session = server.record(json!({}), json!({"spans": (0..60_000).map(span).collect::<Vec<_>>()}));
    assert_has(&server.get(&session), json!({"state": "complete", "diagnostics": []}));
    assert_has(&server.get(&format!("{session}/stats")), json!({"items": [{"count": 60_000, "self_ns": 120_000}]}));
    assert_has(&server.get(&format!("{session}/spans?order=latest&limit=1")), json!({"items": [{"depth": 59_999}]}));
}

fn long_name(number: usize) -> String {
    format!("{number:060000}")
}

/// One span for each of these names of 60 KB.
fn named_spans(numbers: std::ops::Range<usize>, is_json: bool) -> Vec<u8> {
    if is_json {
        let spans: Vec<_> = numbers.map(|number| json!({"name": long_name(number)})).collect();
        return json!({"spans": spans}).to_string().into();
    }
    let sites = numbers.clone().map(|number| site(number as u32, long_name(number))).collect();
    let span_rows = numbers.map(|number| proto::Span { site: number as u32, ..Default::default() }).collect();
    proto::Batch { sites, span_rows, ..Default::default() }.encode_to_vec()
}

#[test]
fn a_stream_is_refused_more_names_and_keeps_all_that_was_acknowledged() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--max-session-names", "8MiB"]);
        for is_json in [false, true] {
            let session = server.create(json!({}));
            let put = |number: usize, body| server.send("PUT", &format!("{session}/batches/{number}"), body);
            put(0, named_spans(0..200, is_json)).expect_problem(413, "limit_exceeded", "--max-session-names");

            // The names are counted when the tail is compacted, and the tail holds at most five of these batches.
            let mut sent = 0;
            let refusal = loop {
                let reply = put(sent, named_spans(sent * 100..(sent + 1) * 100, is_json));
                if reply.status != 201 {
                    break reply;
                }
                sent += 1;
                assert!(sent <= 7);
            };
            refusal.expect_problem(413, "limit_exceeded", "--max-session-names");
            assert!(sent >= 2);
            put(sent, b"{}".to_vec()).expect(201);
            assert_has(
                &server.finish(&session, sent + 1),
                json!({"state": "complete", "counts": {"spans": sent * 100}}),
            );
            assert_eq!(server.get(&format!("{session}/stats?sort=name&limit=1"))["items"][0]["name"], long_name(0));
        }
    });
}

#[test]
fn files_and_pushes_stop_at_the_limit_on_names_and_stored_sessions_outlive_a_lower_one() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-session-names", "1MiB"]);
    let folded = |numbers: std::ops::Range<usize>| numbers.map(|n| long_name(n) + " 1\n").collect::<String>();
    let upload = server.send("POST", "uploads?format=folded", folded(0..30)).expect(201);
    assert_cut_at(&upload, "--max-session-names");
    assert_eq!(upload["counts"]["samples"], 17);
    let push = server.send("POST", "/ingest?name=long", folded(0..30));
    push.expect_problem(413, "limit_exceeded", "--max-session-names");

    // Each file is within the limit, and the session is not.
    let stream = server.create(json!({}));
    for numbers in [0..10, 10..20] {
        server.send("POST", &format!("{stream}/files?format=folded"), folded(numbers)).expect(201);
    }
    let more = server.send("PUT", &format!("{stream}/batches/0"), named_spans(0..1, true));
    more.expect_problem(413, "limit_exceeded", "--max-session-names");
    drop(server);
    let server = Server::start(&database, &["--max-session-names", "100", "--max-depth", "1"]);
    assert_eq!(server.items(&format!("{}/top", Api::path_of(&upload))).len(), 17);
}

#[test]
fn a_rolling_session_makes_way_for_another_before_its_names_are_too_many() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-session-names", "8MiB"]);
    for push in 0..3 {
        // Each push is over half of the limit, and enough to be compacted at once.
        let folded: String = (push * 100..(push + 1) * 100).map(|number| long_name(number) + " 1\n").collect();
        assert_eq!(server.send("POST", "/ingest?name=rolling", folded).status, 200);
        let session = server.wait_until_ended(&Api::path_of(&server.items("sessions")[0]));
        assert_has(&session, json!({"state": "complete", "counts": {"samples": 100}}));
    }
}

#[test]
fn a_tracy_capture_ends_at_the_limit_on_names_and_its_program_exits() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-session-names", "100"]);
    let session = server.capture(&build("0.13.1", "features", &[]), &[]);
    assert_cut_at(&server.get(&session), "--max-session-names");
}

#[test]
fn uploads_of_huge_lines_take_turns() {
    let database = Database::sqlite();
    // There is room for one such line at a time.
    let server = Server::start(&database, &["--max-reader-memory", "16MiB"]);
    let long_stack = format!("{};", "f".repeat(1000)).repeat(4000) + " 3\n";
    for session in at_once(8, |_| server.send("POST", "uploads?format=folded", long_stack.clone()).expect(201)) {
        assert_has(&session, json!({"state": "complete", "counts": {"samples": 1}}));
    }
    for (line, flag) in [("f;".repeat(2 << 20), "--max-depth"), ("f".repeat(4 << 20), "--max-name-length")] {
        for reply in at_once(8, |_| server.send("POST", "uploads?format=folded", format!("{line} 1\n"))) {
            reply.expect_problem(413, "limit_exceeded", flag);
        }
    }
}

#[test]
fn an_upload_that_gets_no_turn_is_told_to_retry_and_small_ones_pass() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-reader-memory", "64MiB", "--upload-idle-timeout", "5s"]);
    let large = format!("{};", "f".repeat(1000)).repeat(8000) + " 3\n";
    let upload = |text: &str| server.send("POST", "uploads?format=folded", text.to_owned());

    // The pipe keeps the buffer that its long line needed.
    let mut pipe = Pipe::open(&server, "");
    pipe.send(&("a;b 1\n".repeat(300) + &large));
    wait_for("the pipe's session", || server.items("sessions").into_iter().find(|it| it["counts"]["samples"] == 301));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| upload(&large));
        while !waiting.is_finished() {
            pipe.send("a;b 1\n");
            assert_eq!(upload("a;b 1\n").expect(201)["state"], "complete");
        }
        waiting.join().unwrap().expect_problem(429, "overloaded", "--max-reader-memory");
    });
    drop(pipe);
    assert_eq!(upload(&large).expect(201)["state"], "complete");
}

#[test]
fn a_pipe_whose_reader_waits_for_memory_does_not_hold_up_its_sender() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-reader-memory", "64MiB"]);
    let start = "a;b 1\n".repeat(300);
    let large = format!("{};", "f".repeat(1000)).repeat(8000) + " 3\n";
    let has_samples = |samples: u64| server.items("sessions").into_iter().find(|it| it["counts"]["samples"] == samples);
    let mut holder = Pipe::open(&server, "");
    holder.send(&(start.clone() + &large));
    wait_for("the first pipe's session", || has_samples(301));

    let mut waiting = Pipe::open(&server, "");
    waiting.send(&(start + "a;c 1\n"));
    let session = wait_for("the second pipe's session", || {
        server.items("sessions").first().cloned().filter(|_| server.items("sessions").len() == 2)
    });
    // This is far more than the sockets hold.
    let sender = std::thread::spawn(move || {
        (0..4).for_each(|_| waiting.send(&large));
        waiting
    });
    wait_for("the sender", || sender.is_finished().then_some(()));
    assert_eq!(server.get(&Api::path_of(&session))["counts"]["samples"], 301);
    drop(holder);
    wait_for("what was kept on disk", || has_samples(305));
}
