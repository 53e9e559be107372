//! Downloads: each format, whole and sliced, gives back what the session holds.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Api, Database, Server, assert_has, on_both};

const TIMELINES: [&str; 3] = ["chrome-json", "perfetto", "tracy"];
const PROFILES: [&str; 3] = ["pprof", "folded", "speedscope"];

fn download(server: &Api, session: &str, query: &str) -> Vec<u8> {
    let reply = server.fetch(&format!("{session}/download?{query}"));
    assert_eq!(reply.status, 200, "{query}: {}", reply.text());
    reply.body
}

/// Downloads a session and uploads the file.
fn copy(server: &Api, session: &str, query: &str) -> String {
    let copy = server.upload(download(server, session, query));
    assert_has(&server.get(&copy), json!({"state": "complete"}));
    copy
}

/// Some fields of each item, by its name.
fn by_name(items: Vec<Value>, fields: &[&str]) -> BTreeMap<String, Vec<Value>> {
    let entry = |item: Value| (item["name"].to_string(), fields.iter().map(|field| item[field].clone()).collect());
    items.into_iter().map(entry).collect()
}

fn csv_rows(file: &[u8]) -> Vec<Value> {
    let mut reader = csv::Reader::from_reader(file);
    reader.deserialize::<BTreeMap<String, String>>().map(|row| json!(row.unwrap())).collect()
}

/// A range with some of the session's spans and not all.
fn middle(server: &Api, session: &str) -> String {
    let spans = server.items(&format!("{session}/spans?limit=10000&open=false"));
    format!("from_ns={}&to_ns={}", spans[spans.len() / 3]["start_ns"], spans[spans.len() - 1]["start_ns"])
}

#[test]
fn timelines_uploaded_again_have_the_same_counts_and_totals() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for fixture in [
        "chrome-json/node.json",
        "perfetto/builder.pftrace",
        "tracy-file/features.tracy",
        "rocprof/4100_results.json",
        "strace/threads.strace",
    ] {
        let session = server.upload_fixture(fixture);
        for range in [String::new(), middle(&server, &session)] {
            let stats = |session: &str, range: &str| {
                by_name(server.items(&format!("{session}/stats?{range}")), &["count", "total_ns"])
            };
            let expected = stats(&session, &range);
            assert!(!expected.is_empty(), "{fixture} {range}");
            for format in TIMELINES {
                let copy = copy(&server, &session, &format!("format={format}&range=starts&{range}"));
                assert_eq!(stats(&copy, ""), expected, "{fixture} as {format} {range}");
                for list in ["spans?open=true&", "messages?"] {
                    let count = |session: &str, range: &str| {
                        server.items(&format!("{session}/{list}range=starts&{range}")).len()
                    };
                    assert_eq!(count(&copy, ""), count(&session, &range), "{list} of {fixture} as {format} {range}");
                }
            }
        }
    }
}

/// The cost of each stack, whose frames are told apart by these fields.
fn stacks(server: &Server, session: &str, range: &str, fields: &[&str]) -> BTreeMap<Vec<String>, i64> {
    let mut stacks = BTreeMap::new();
    let mut stack = Vec::new();
    for node in server.items(&format!("{session}/flamegraph?max_nodes=50000&{range}")) {
        stack.truncate(node["depth"].as_u64().unwrap() as usize);
        stack.push(fields.iter().map(|field| node[field].to_string()).collect());
        *stacks.entry(stack.clone()).or_default() += node["self"].as_i64().unwrap();
    }
    stacks.retain(|_, cost| *cost != 0);
    stacks
}

#[test]
fn profiles_uploaded_again_have_the_same_totals() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (fixture, range) in [
        ("pprof/go-heap.pb.gz", ""),
        ("folded/py-spy.txt", ""),
        ("scalene/memory.json.gz", ""),
        ("cpuprofile/node.cpuprofile", ""),
        ("cpuprofile/node.cpuprofile", "from_ns=20000000"),
        ("chrome-json/viztracer.json", ""),
        ("chrome-json/viztracer.json", "from_ns=1"),
    ] {
        let session = server.upload_fixture(fixture);
        let total = |range: &str| server.get(&format!("{session}/top?{range}"))["total"].as_i64().unwrap();
        assert!(total(range) > 0 && (range.is_empty() || total(range) < total("")), "{fixture} {range}");
        for format in PROFILES {
            let copy = copy(&server, &session, &format!("format={format}&{range}"));
            // Folded stacks have no files.
            let fields = if format == "folded" { &["name"][..] } else { &["name", "file"] };
            assert_eq!(
                stacks(&server, &copy, "", fields),
                stacks(&server, &session, range, fields),
                "{fixture} as {format} {range}"
            );
        }
    }
}

#[test]
fn a_frame_with_no_name_keeps_its_own_value() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.record(json!({}), json!({"samples": [{"stack": ["", "main"], "value": 3}]}));
    for format in ["pprof", "folded"] {
        let top = server.get(&format!("{}/top", copy(&server, &session, &format!("format={format}"))));
        assert_has(&top["items"], json!([{"name": "[unnamed]", "self": 3}, {"name": "main", "self": 0}]));
    }
}

#[test]
fn csv_keeps_every_digit_and_no_cell_can_run_as_a_formula() {
    let names = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", " =1", "a,\"b\"\n;=1"];
    let span = |(start_ns, name)| json!({"name": name, "track": "=t", "start_ns": start_ns, "duration_ns": 1});
    let mut spans: Vec<_> = (-1..).zip(names).map(span).collect();
    spans.push(
        json!({"name": "hang", "track": "=t", "start_ns": (1i64 << 60) + 1, "open": true, "attributes": {"k": 1}}),
    );
    on_both(|server| {
        let session =
            server.record(json!({}), json!({"spans": spans, "messages": [{"text": "=hi", "level": "error"}]}));
        let rows = csv_rows(&download(server, &session, "format=csv"));
        for (row, name) in rows.iter().zip(&names[..6]) {
            assert_has(row, json!({"name": format!("'{name}"), "track": "'=t", "duration_ns": "1"}));
        }
        assert_eq!((&rows[0]["start_ns"], &rows[6]["name"]), (&json!("-1"), &json!(names[6])));
        let open =
            json!({"start_ns": "1152921504606846977", "duration_ns": "", "open": "true", "attributes": r#"{"k":1}"#});
        assert_has(&rows[7], open);

        assert_eq!(csv_rows(&download(server, &session, "format=csv&from_ns=0&to_ns=2")).len(), 2);
        let messages = csv_rows(&download(server, &session, "format=csv&table=messages"));
        assert_has(&json!(messages), json!([{"text": "'=hi", "level": "error", "time_ns": ""}]));
        assert_eq!(download(server, &session, "format=csv&table=counters"), b"name,time_ns,value,unit,builtin\r\n");
    });
}

#[test]
fn a_conversion_that_makes_no_sense_is_refused_with_those_that_do() {
    on_both(|server| {
        let profile = server.upload_fixture("folded/py-spy.txt");
        let refusal = |session: &str, query: &str| server.fetch(&format!("{session}/download?{query}"));
        let choices = "choose from: original, pprof, folded, speedscope, parquet, csv";
        for format in TIMELINES {
            refusal(&profile, &format!("format={format}")).expect_problem(422, "unreadable", choices);
        }
        refusal(&profile, "format=xml").expect_problem(400, "invalid_request", choices);
        refusal(&profile, "format=csv&table=zones").expect_problem(
            400,
            "invalid_request",
            "choose from: spans, dispatches",
        );
        for format in PROFILES {
            refusal(&profile, &format!("format={format}&metric=cpu")).expect_problem(
                400,
                "invalid_request",
                "it has samples",
            );
        }
        assert!(csv_rows(&download(server, &profile, "format=csv"))[0]["stack"].as_str().unwrap().starts_with('['));

        let log = server.record(json!({}), json!({"messages": [{"text": "hello", "time_ns": 0}]}));
        for format in ["original", "pprof", "tracy"] {
            let choices = "choose from: chrome-json, perfetto, parquet, csv";
            refusal(&log, &format!("format={format}")).expect_problem(422, "unreadable", choices);
        }
        refusal(&server.create(json!({})), "format=parquet").expect_problem(422, "unreadable", "nothing to download");
    });
}
