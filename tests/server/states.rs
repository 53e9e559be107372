//! A session that lacks something is never `complete`, however it came to be.

use reqwest::blocking::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::harness::{Api, Reply, Server, assert_has, column, on_both, on_both_databases, path};
use crate::upgrade::restore;
use crate::uploads::trace;

fn upload_beside_a_trace(server: &Api, query: &str, name: &'static str, bytes: &[u8]) -> Value {
    let form = Form::new()
        .part("file", Part::text(trace(2)).file_name("good.json"))
        .part("file", Part::bytes(bytes.to_vec()).file_name(name));
    Reply::from(server.request("POST", &format!("uploads{query}")).multipart(form)).expect(201)
}

#[test]
fn a_result_that_is_empty_zeroed_unread_or_cut_makes_its_run_partial_and_is_named() {
    on_both(|server| {
        let files: [(_, _, &[u8], _); 9] = [
            ("", "perf.stdout", b"", "empty_file"),
            ("", "strace-build.log", b"", "empty_file"),
            ("", "rank1.json", b"", "empty_file"),
            ("?format=chrome-json", "rank1.json", b"\n", "empty_file"),
            ("", "rank1.json", &[0; 5000], "empty_file"),
            ("", "notes.txt", &[0; 5000], "empty_file"),
            ("", "perf.data", b"PERFILE2h\0\0\0", "unknown_file"),
            ("", "rank1.txt", b"Segmentation fault", "unknown_file"),
            ("", "rank1.json", &trace(2).into_bytes()[..100], "truncated"),
        ];
        for (query, name, bytes, reason) in files {
            let session = upload_beside_a_trace(server, query, name, bytes);
            assert_has(&session, json!({"state": "partial", "end_reason": reason}));
            assert_eq!(session["diagnostics"][0]["file"], name);
            assert!(session["diagnostics"][0]["message"].as_str().unwrap().starts_with(name), "{session}");
        }
        let with_log = upload_beside_a_trace(server, "", "build.log", b"compiled objects 12\nelapsed 4000\n");
        assert_has(
            &with_log,
            json!({"state": "complete", "counts": {"samples": 0}, "diagnostics": [{"file": "build.log"}]}),
        );
        let with_notes = upload_beside_a_trace(server, "", "README.md", b"Run it twice.");
        assert_has(&with_notes, json!({"state": "complete", "diagnostics": [{"code": "unknown_file"}]}));
    });
}

#[test]
fn a_download_of_a_partial_session_is_partial_when_it_is_uploaded_again() {
    on_both(|server| {
        let batch = json!({"spans": [{"name": "work", "start_ns": 0, "duration_ns": 50}]});
        let whole = server.record(json!({}), batch.clone());
        let [live, cut] = [(); 2].map(|()| server.create(json!({})));
        server.put_batch(&live, 0, batch.to_string());
        server.put_batch(&cut, 0, batch.to_string());
        server.finish(&cut, 2);

        for format in ["tracy", "chrome-json", "perfetto", "pprof", "speedscope", "folded"] {
            let again =
                |session: &str| server.upload(server.fetch(&format!("{session}/download?format={format}")).body);
            assert_has(&server.get(&again(&whole)), json!({"state": "complete", "diagnostics": []}));
            let of_live = if format == "folded" { "complete" } else { "partial" };
            assert_eq!(server.get(&again(&live))["state"], of_live, "{format}");
            for session in [again(&cut), again(&again(&cut))] {
                let session = server.get(&session);
                let loss = json!({"code": "incomplete_source", "count": 1});
                assert_has(&session, json!({"state": "partial", "diagnostics": [loss]}));
                assert!(session["diagnostics"][0]["message"].as_str().unwrap().contains("1 of 2 batches"), "{session}");
            }
        }
    });
}

#[test]
fn files_that_are_added_one_after_another_are_placed_by_their_clocks() {
    on_both(|server| {
        let session = server.create(json!({}));
        for (name, text) in [
            ("a.txt", "w 5 500.000000: 10 cycles:\n\t1a leaf (/a)\n"),
            ("b.log", "1798000000.000000 getpid() = 5 <0.000010>\n"),
            ("c.json", r#"[{"ph":"X","name":"uptime","pid":1,"ts":501000000,"dur":5}]"#),
            ("d.json", r#"[{"ph":"X","name":"wall","pid":2,"ts":1798000002000000,"dur":5}]"#),
        ] {
            server.send("PUT", &format!("{session}/files/{name}"), text).expect(201);
        }
        let finished = server.finish(&session, 0);
        let diagnostics = json!([{"code": "unaligned_clock"}]);
        assert_has(&finished, json!({"state": "complete", "duration_ns": 2_000_005_000, "diagnostics": diagnostics}));
        assert!(finished["diagnostics"][0]["message"].as_str().unwrap().starts_with("b.log: "));
        let starts = column(&server.items(&format!("{session}/spans")), "start_ns");
        assert_eq!(starts, json!([0, 1_000_000_000, 2_000_000_000]));
    });
}

#[test]
fn a_session_lasts_from_its_earliest_file_to_the_end_of_its_latest() {
    on_both(|server| {
        let session = server.create(json!({}));
        let scalene = json!({"elapsed_time_sec": 2.0, "start_time_absolute": 1_798_000_010.0, "files": {}});
        server.send("PUT", &format!("{session}/files"), scalene.to_string()).expect(201);
        server.send("PUT", &format!("{session}/files"), "1798000000.000000 getpid() = 5 <0.000010>\n").expect(201);
        assert_eq!(server.finish(&session, 0)["duration_ns"], 12_000_000_000i64);
    });
}

#[test]
fn the_losses_that_storage_version_1_held_as_warnings_make_its_sessions_partial() {
    let warnings = [
        ("chrome-json", "empty_file", "the run left \"b\0\".txt empty"),
        ("tracy-file", "unknown_file", r#"README: the file starts with "Run", which is none of the formats"#),
        ("tracy-file", "empty_file", "the run left stderr.log empty; its profiler may have ended"),
        ("tracy-file", "empty_file", "the run left app/__init__.py empty; its profiler may have ended"),
        ("rocprof", "unknown_file", r#"b.txt: the file starts with "\x00\x00", which is none of the formats"#),
        ("pprof", "producer_lost_data", "perf could not keep up while recording"),
    ];
    on_both_databases(|database| {
        restore(&path("tests/fixtures/storage/1"), database);
        for (format, code, message) in &warnings {
            let entry = |code, message: &str| {
                format!(
                    r#"{{"severity":"warning","code":"{code}","message":{},"count":1,"data_lost":false}}"#,
                    json!(message)
                )
            };
            let entries = format!("{},{}", entry("other", "kept"), entry(code, message));
            database.sql(&format!(
                r#"UPDATE sessions SET record = replace(replace(record, '"diagnostics":[', '"diagnostics":[{entries},'), ',]', ']')
                   WHERE record LIKE '%"format":"{format}"%'"#
            ));
        }
        let server = Server::start(database, &[]);
        let partial = server.items(r#"sessions?state=partial&selector={fixture="yes"}"#);
        assert_eq!(column(&partial, "end_reason"), json!(["producer_lost_data", "unknown_file", "empty_file"]));
        assert_has(&partial[2]["diagnostics"][0], json!({"message": "kept", "data_lost": false}));
        assert_has(&partial[2]["diagnostics"][1], json!({"message": warnings[0].2, "data_lost": true}));
        assert_eq!(column(&server.items("sessions?state=complete"), "format"), json!(["tracy-file"]));
    });
}
