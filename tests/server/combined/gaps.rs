//! Recordings of which some parts are missing.

use serde_json::{Value, json};

use super::recordings::{RECORDING, inner, part};
use super::{NOON, bars, csv_rows, downloaded, id, span, work};
use crate::harness::commands::with_user;
use crate::harness::{Api, Database, Server, assert_has};

/// Parts 0 and 3. `load` ends between them, `save` begins there, and `main` lasts through.
fn two_parts(server: &Api) -> [String; 2] {
    let first = part(server, 0, json!([inner("tick", 100, 200)]), &[("main", 0), ("load", 900)]);
    [first, part(server, 3, json!([span("main", -3000, 3900), inner("save", -100, 400)]), &[])]
}

fn events_named(trace: &Value, name: &str) -> Value {
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name).cloned().collect()
}

#[test]
fn work_that_ended_in_a_gap_is_cut_off_where_its_part_ends() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    two_parts(&server);
    let main = work("main", 0, 3900);
    let tick = work("tick", 100, 200);
    let save = work("save", 2900, 400);

    let tile = server.get("timeline?selector={}");
    assert_eq!(bars(&tile), [main.clone(), tick.clone(), work("load", 900, 100), save.clone()]);
    let inner_row = json!([{"start_ns": 100}, {"cut_off": true, "open": false, "busy_ns": 0}, {"start_ns": 2900}]);
    assert_has(&tile["items"][0]["rows"], json!([[{"start_ns": 0}], inner_row]));
    assert_eq!(tile.to_string().matches("cut_off").count(), 1);
    assert_eq!(downloaded(&server, "selector={}"), [main.clone(), tick, work("load", 900, None), save.clone()]);
    let rows = csv_rows(&server, "download?selector={}&format=csv");
    let load = rows.iter().find(|row| row["name"] == "load").unwrap();
    assert_eq!([&load["open"], &load["attributes"]], ["false", r#"{"cut_off":true}"#]);
    let clipped = json!([{"ph": "X", "ts": 0.9, "dur": 0.1, "args": {"cut_off": true}}]);
    assert_has(&events_named(&server.get("download?selector={}"), "load"), clipped);

    let later = "selector={}&from_ns=1000";
    assert_eq!(bars(&server.get(&format!("timeline?{later}"))), [main.clone(), save.clone()]);
    assert_eq!(downloaded(&server, later), [main, save]);
}

#[test]
fn every_answer_says_where_parts_are_missing() {
    with_user(|server, user| {
        let [first, _] = two_parts(server);
        let gap = json!({"process_id": RECORDING, "from_ns": 1000, "to_ns": 3000});
        let axis = json!({"gaps": [gap], "sessions": [{"part": 0}, {"part": 3}]});
        assert_has(&server.get("timeline?selector={}"), axis.clone());
        assert_has(&server.get("stats?selector={}"), axis.clone());
        assert_has(&server.get("download?selector={}")["otherData"]["axis"], axis);
        assert_eq!(server.fetch("download?selector={}&format=csv").headers["x-recording-gaps"], "1");
        assert_eq!(server.fetch(&format!("download?session={}", id(&first))).headers["x-recording-gaps"], "0");
        user.run(0, &["download", "-f", "csv", "-s", "{}"]).says("parts of a recording are missing in 1 place");
        user.run(0, &["stats", "-s", "{}"]).says("parts of the recording game are missing");
    });
}

#[test]
fn missing_parts_are_neither_idle_time_nor_self_time_in_a_viewer() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let parts = two_parts(&server);
    let [first, last] = parts.each_ref().map(|part| format!("session={}", id(part)));
    for format in ["chrome-json", "perfetto", "tracy"] {
        let again = |query: &str| server.upload(server.fetch(&format!("download?{query}&format={format}")).body);
        let stats = |session: &str, name: &str| server.items(&format!("{session}/stats?{name}")).remove(0);
        let both = again(&format!("{first}&{last}"));
        assert_eq!(server.get(&both)["counts"]["open_spans"], 0, "{format}");
        assert_has(&stats(&both, "name=main"), json!({"total_ns": 3900, "self_ns": 700 + 600}));
        assert_has(&stats(&both, "name=save"), json!({"total_ns": 400, "self_ns": 300}));
        let gaps = stats(&both, "track=(parts missing)");
        assert_has(&gaps, json!({"name": "(parts missing)", "count": 1, "total_ns": 2000}));
        assert_has(&stats(&again(&last), "name=main"), json!({"total_ns": 3900, "self_ns": 600}));
    }
}

#[test]
fn the_last_part_is_cut_off_if_another_process_goes_on() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    part(&server, 0, json!([span("tick", 100, 200)]), &[("load", 900)]);
    assert_eq!(bars(&server.get("timeline?selector={}"))[1], work("load", 900, None));

    server.record(json!({"started_at": NOON}), json!({"spans": [span("serve", 5000, 10)]}));
    assert_eq!(bars(&server.get("timeline?selector={}"))[1], work("load", 900, 100));
    assert_eq!(bars(&server.get("timeline?selector={}&from_ns=2000")), [work("serve", 5000, 10)]);
    let clipped = json!([{"ph": "X", "dur": 0.1, "args": {"cut_off": true}}]);
    assert_has(&events_named(&server.get("download?selector={}"), "load"), clipped);
    let rows = csv_rows(&server, "download?selector={}&format=csv");
    let load = rows.iter().find(|row| row["name"] == "load").unwrap();
    assert_eq!([&load["open"], &load["duration_ns"]], ["true", ""]);
}
