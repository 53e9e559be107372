//! Several sessions on one time axis.

mod alignment;
mod answers;
mod flight_recorder;
mod gaps;
mod programs;
mod recordings;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::Api;

const NOON: &str = "2026-03-01T12:00:00Z";

fn id(session: &str) -> &str {
    session.strip_prefix("sessions/").unwrap()
}

fn span(name: &str, start_ns: i64, duration_ns: i64) -> Value {
    json!({"name": name, "start_ns": start_ns, "duration_ns": duration_ns})
}

/// A span as its start, its duration unless it is open, and its name.
type Work = (i64, Option<i64>, String);

fn work(name: &str, start_ns: i64, duration_ns: impl Into<Option<i64>>) -> Work {
    (start_ns, duration_ns.into(), name.to_owned())
}

/// Every bar of a tile, in order of time.
fn bars(tile: &Value) -> Vec<Work> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let rows = list(&tile["items"]).into_iter().flat_map(|track| list(&track["rows"]));
    let read = |bar: Value| {
        let name = tile["names"][bar["name"].as_u64().unwrap() as usize].as_str().unwrap();
        work(name, bar["start_ns"].as_i64().unwrap(), bar["duration_ns"].as_i64())
    };
    let mut bars: Vec<_> = rows.flat_map(|row| list(&row)).map(read).collect();
    bars.sort();
    bars
}

fn csv_rows(server: &Api, path: &str) -> Vec<BTreeMap<String, String>> {
    let reply = server.fetch(path);
    assert_eq!(reply.status, 200, "{}", reply.text());
    csv::Reader::from_reader(&*reply.body).deserialize().map(Result::unwrap).collect()
}

/// Every span of a combined download, in order of time.
fn downloaded(server: &Api, query: &str) -> Vec<Work> {
    let rows = csv_rows(server, &format!("download?format=csv&{query}"));
    let read = |row: &BTreeMap<String, String>| {
        work(&row["name"], row["start_ns"].parse().unwrap(), row["duration_ns"].parse::<i64>().ok())
    };
    let mut spans: Vec<_> = rows.iter().map(read).collect();
    spans.sort();
    spans
}
