//! The tables say what the REST answers and the downloads say.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value, json};

use super::ask;
use crate::across::id;
use crate::harness::tracy::build;
use crate::harness::{Api, Database, Server, on_both, path, proto};

const EVENT_TABLES: [&str; 9] =
    ["spans", "messages", "counters", "samples", "intervals", "allocations", "dispatches", "flows", "steps"];

const FIXTURES: [&str; 9] = [
    "tracy-file/features.tracy",
    "tracy-file/details.tracy",
    "rocprof/4100_results.json",
    "pycrunch-trace/short.pycrunch-trace",
    "pprof/go-heap.pb.gz",
    "chrome-json/node.json",
    "perfetto/builder.pftrace",
    "strace/stacks.strace",
    "speedscope/pyinstrument.json",
];

/// The header, and the rows in order of their text.
fn csv(file: &[u8]) -> (Vec<String>, Vec<Vec<String>>) {
    let mut reader = csv::Reader::from_reader(file);
    let header = reader.headers().unwrap().iter().map(str::to_owned).collect();
    let mut rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
    rows.sort();
    (header, rows)
}

/// Gives the number of rows.
fn check_table(server: &Api, session: &str, table: &str) -> usize {
    let download = server.fetch(&format!("{session}/download?format=csv&table={table}"));
    let (header, rows) = csv(&download.body);
    let parameters = format!("format=csv&session={}", id(session));
    // Spans take another path when `parent` is read.
    let added = if table == "spans" { ", parent, frame" } else { "" };
    let plain = ask(server, &parameters, &format!("SELECT * EXCLUDE (session_id{added}) FROM {table}"));
    assert_eq!(csv(&plain.body), (header.clone(), rows.clone()), "{table} of {session}");
    let (_, mut whole) = csv(&ask(server, &parameters, &format!("SELECT * FROM {table}")).body);
    assert!(whole.iter().all(|row| row[0] == id(session)));
    whole = whole.into_iter().map(|row| row[1..=header.len()].to_vec()).collect();
    assert_eq!(whole, rows, "{table} of {session}");
    rows.len()
}

fn check_stats(server: &Api, session: &str) {
    let mut expected = server.items(&format!("{session}/stats?sort=name"));
    let ask = |columns: &str| {
        let statement = format!("SELECT * EXCLUDE ({columns}) FROM span_stats ORDER BY name");
        ask(server, &format!("session={}", id(session)), &statement).expect(200)["items"].clone()
    };
    assert_eq!(ask("session_id"), json!(expected), "{session}");
    expected.iter_mut().for_each(|item| drop(item.as_object_mut().unwrap().remove("inclusive_ns")));
    assert_eq!(ask("session_id, inclusive_ns"), json!(expected), "{session}");

    let fields = |item: &Value| json!([item["name"], item["count"], item["total_ns"], item["self_ns"], item["max_ns"]]);
    let sums = "SELECT coalesce(name, ''), count(*), sum(duration_ns), sum(self_ns), max(duration_ns) FROM spans";
    let sums = server.sql(&format!("{sums} WHERE session_id = '{}' AND NOT open GROUP BY 1 ORDER BY 1", id(session)));
    assert_eq!(sums, expected.iter().map(fields).collect::<Value>(), "{session}");
}

/// The number of completed spans of each name under each parent, by the flame graph and by SQL. Gives the number
/// of such pairs.
fn check_parents(server: &Api, session: &str) -> usize {
    let graph = server.get(&format!("{session}/flamegraph?metric=calls&max_nodes=50000"));
    let mut expected = BTreeMap::new();
    let mut stack = Vec::new();
    for item in &graph["items"].as_array().unwrap()[1..] {
        stack.truncate(item["depth"].as_u64().unwrap() as usize - 1);
        let key = (stack.last().copied(), item["name"].as_str().unwrap());
        *expected.entry(key).or_insert(0) += item["self"].as_i64().unwrap();
        stack.push(key.1);
    }
    expected.retain(|_, calls| *calls > 0);
    let counts = "SELECT parent, name, count(*) FROM spans WHERE NOT open AND session_id";
    let counts = server.sql(&format!("{counts} = '{}' GROUP BY 1, 2", id(session)));
    let rows = counts.as_array().unwrap().iter();
    let got = rows.map(|row| ((row[0].as_str(), row[1].as_str().unwrap()), row[2].as_i64().unwrap()));
    assert_eq!(got.collect::<BTreeMap<_, _>>(), expected, "{session}");
    expected.keys().filter(|(parent, _)| parent.is_some()).count()
}

#[test]
fn real_files_give_the_rows_of_their_downloads_and_the_figures_of_their_statistics() {
    on_both(|server| {
        let mut rows = [0; EVENT_TABLES.len()];
        for fixture in FIXTURES {
            let session = server.upload_fixture(fixture);
            rows.iter_mut().zip(EVENT_TABLES).for_each(|(rows, table)| *rows += check_table(server, &session, table));
            check_stats(server, &session);
        }
        assert!(!rows.contains(&0), "{rows:?}");

        let fields = ["id", "name", "format", "state", "duration_ns"];
        let listed = server.items("sessions").into_iter().rev();
        let listed: Value = listed.map(|session| json!(fields.map(|field| &session[field]))).collect();
        assert_eq!(server.sql(&format!("SELECT {} FROM sessions ORDER BY created_at", fields.join(", "))), listed);
    });
}

#[test]
fn a_capture_of_many_blocks_agrees_too() {
    let flood = build("0.15.0", "flood", &[]);
    on_both(|server| {
        let session = server.capture(&flood, &["150000", "2"]);
        check_stats(server, &session);
        let middle = server.sql("SELECT (min(start_ns) + max(start_ns)) / 2 FROM spans")[0][0].clone();
        let stats = server.items(&format!("{session}/stats?sort=name&track=flood-1&from_ns={middle}"));
        let expected: Value = stats.iter().map(|item| json!([item["name"], item["count"], item["self_ns"]])).collect();
        let late = format!("FROM spans WHERE track = 'flood-1' AND start_ns >= {middle}");
        assert_eq!(server.sql(&format!("SELECT name, count(*), sum(self_ns) {late} GROUP BY 1 ORDER BY 1")), expected);
        // A span's children take the time that is not its own, also those that lie in another block.
        let own = "SELECT name, sum(duration_ns - self_ns) FROM spans GROUP BY 1 HAVING sum(duration_ns - self_ns) > 0";
        let children = "SELECT parent, sum(duration_ns) FROM spans WHERE parent IS NOT NULL GROUP BY 1";
        assert_eq!(server.sql(&format!("{children} ORDER BY 1")), server.sql(&format!("{own} ORDER BY 1")));
        // Their parents may lie in blocks that the condition rules out.
        assert_eq!(server.sql(&format!("SELECT count(*) {late} AND (parent IS NULL) <> (depth = 0)")), json!([[0]]));
    });
}

#[test]
fn parents_are_those_of_the_flame_graph_in_files_and_in_traces() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let fixtures = [
        "chrome-json/node.json",
        "chrome-json/viztracer.json",
        "perfetto/builder.pftrace",
        "tracy-file/shop-0.14.0.tracy",
        "pycrunch-trace/short.pycrunch-trace",
    ];
    assert!(fixtures.map(|fixture| check_parents(&server, &server.upload_fixture(fixture))).iter().sum::<usize>() > 5);
    let traces = std::fs::read(path("tests/fixtures/push/otlp-traces.bin")).unwrap();
    let push = server.request("POST", "/v1/traces").header("content-type", "application/x-protobuf").body(traces);
    assert_eq!(push.send().unwrap().status(), 200);
    assert!(check_parents(&server, &Api::path_of(&server.items("sessions")[0])) > 0);
}

#[test]
fn a_live_session_shows_its_tail_and_its_running_spans() {
    on_both(|server| {
        let session = server.create(json!({"name": "live"}));
        let span =
            |name, start_ns, duration_ns| json!({"name": name, "start_ns": start_ns, "duration_ns": duration_ns});
        let running = [json!({"name": "hang", "start_ns": 20})];
        let spans = [span("a", 0, 10), span("a", 2, 3), span("b", 25, 1)];
        server.put_batch(&session, 0, json!({"spans": spans, "open_spans": running}).to_string());
        let statement = "SELECT name, duration_ns, self_ns, open, parent FROM spans ORDER BY start_ns";
        let rows = |own: [Option<i64>; 3]| {
            let hang = json!(["hang", null, null, true, null]);
            json!([["a", 10, own[0], false, null], ["a", 3, own[1], false, "a"], hang, ["b", 1, own[2], false, "hang"]])
        };
        assert_eq!(server.sql(statement), rows([None; 3]));
        check_table(server, &session, "spans");
        check_stats(server, &session);

        server.finish(&session, 1);
        assert_eq!(server.sql(statement), rows([7, 3, 1].map(Some)));
        check_stats(server, &session);
        assert_eq!(server.sql("SELECT total_ns, inclusive_ns FROM span_stats WHERE name = 'a'"), json!([[13, 10]]));
    });
}

#[test]
fn a_statement_sees_a_growing_session_at_one_moment() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.create(json!({}));
    let send = |number: usize| {
        server.put_batch(&session, number, json!({"spans": [{"name": "a", "duration_ns": number}]}).to_string());
    };
    send(0);
    let counts = "SELECT count(*) FROM spans UNION ALL SELECT sum(count) FROM span_stats";
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| (1..300).for_each(send));
        while !sender.is_finished() {
            let different = server.sql(&format!("SELECT DISTINCT * FROM ({counts} UNION ALL {counts})"));
            assert_eq!(different.as_array().unwrap().len(), 1, "{different}");
        }
    });
}

#[test]
fn span_stats_has_every_name_of_a_session_with_more_than_its_rollup_keeps() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let span = |n: i64| json!({"name": format!("span {n}"), "start_ns": 2000 * n, "duration_ns": n});
    check_stats(&server, &server.record(json!({}), json!({"spans": (0..1500).map(span).collect::<Vec<_>>()})));
}

#[test]
fn spans_are_numbered_by_the_frames_of_the_main_set() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let frame = |site, start_ns, duration_ns| proto::Interval { site, start_ns, duration_ns, ..Default::default() };
    for (name, expected) in [("Frame", json!([null, 0, 0, 1, null, 2])), ("tick", json!([null, 0, 0, 0, 0, null]))] {
        let sites = [name, "longer"].into_iter().zip(0..);
        let sites = sites.map(|(name, id)| proto::Site { id, name: name.to_owned(), ..Default::default() }).collect();
        let intervals = vec![frame(0, 10, Some(5)), frame(0, 0, Some(10)), frame(0, 40, None), frame(1, 0, Some(30))];
        let frames = proto::Batch { self_contained: true, sites, intervals, ..Default::default() };
        let spans = [-1, 0, 9, 10, 15, 99].map(|start_ns| json!({"name": "a", "start_ns": start_ns, "duration_ns": 1}));
        let session = server.create(json!({}));
        server.put_batch(&session, 0, frames.encode_to_vec());
        server.put_batch(&session, 1, json!({"spans": spans}).to_string());
        let numbers =
            format!("SELECT array_agg(frame ORDER BY start_ns) FROM spans WHERE session_id = '{}'", id(&session));
        assert_eq!(server.sql(&numbers)[0][0], expected);
        server.finish(&session, 2);
        assert_eq!(server.sql(&numbers)[0][0], expected);
    }
    let frames = server.sql("SELECT name, frame, start_ns, duration_ns FROM frames ORDER BY 1, 2");
    assert_eq!(frames, json!([["Frame", 0, 0, 10], ["Frame", 1, 10, 5], ["Frame", 2, 40, null], ["longer", 0, 0, 30]]));
}
