//! `keep_seconds`.

use rustix::process::Signal;
use serde_json::json;

use super::recording::{Recording, frame, heavy, wait_until_judged};
use crate::harness::{Database, Server, on_both_databases, wait_for};

#[test]
fn the_window_follows_the_recording_and_stays_when_it_ends() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut recording = Recording::new(&server, json!({"keep_seconds": 3}));
        let mut endless = Recording::new(&server, json!({}));
        recording.add_frames(&[10; 6]);
        endless.add_frames(&[10; 6]);
        recording.assert_outline(database, "3 4 5 6");
        recording.end(json!({"exit_status": 0}));
        recording.assert_outline(database, "4 5 6");
        endless.assert_outline(database, "0 1 2 3 4 5 6");
        assert!(server.fetch("/metrics").text().contains("tracedock_parts_deleted_total{cause=\"keep_seconds\"} 4\n"));
        database.expect_success(&["verify"]);
    });
}

#[test]
fn a_part_waits_for_its_successor_however_short_the_window_is() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_seconds": 0.001, "keep_if": "max(Frame) > 50ms"}));
    recording.add_frames(&[10, 10]);
    recording.assert_outline(&database, "1 2");
    recording.add_frames(&[80, 10, 10]);
    recording.assert_outline(&database, "1:before_keep_if 2:keep_if 4 5");
}

#[test]
fn parts_that_arrive_in_any_order_end_up_the_same() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for order in [[7, 6, 5, 4, 3, 2, 1, 0], [3, 0, 7, 5, 1, 6, 2, 4]] {
        let mut recording = Recording::new(&server, json!({"keep_seconds": 3, "keep_if": "max(Frame) > 50ms"}));
        for number in order {
            recording.fill(number, &frame(if number == 2 { 80 } else { 10 }));
            recording.finish(number, if number == 7 { json!({"exit_signal": 11}) } else { json!({"cut": true}) });
            wait_until_judged(&database);
        }
        recording.assert_outline(&database, "1:before_keep_if 2:keep_if 5:crash 6:crash 7:crash");
    }
}

#[test]
fn another_server_goes_on_where_one_was_killed() {
    on_both_databases(|database| {
        let mut first = Server::start(database, &[]);
        let mut recording = Recording::new(&first, json!({"keep_seconds": 2, "keep_if": "max(Frame) > 50ms"}));
        recording.add_frames(&[10, 10, 80, 10, 10]);
        first.stop(Signal::KILL);

        let second = Server::start(database, &[]);
        let _third = database.sqlite_file().is_none().then(|| Server::start(database, &[]));
        recording.api = second.clone();
        recording.add_frames(&[10, 10, 10]);
        recording.assert_outline(database, "1:before_keep_if 2:keep_if 6 7 8");
    });
}

#[test]
fn a_sender_cannot_add_parts_to_the_recording_of_another() {
    on_both_databases(|database| {
        let tokens = ["game", "other"].map(|name| database.token(name, "ingest,read"));
        let server = Server::start(database, &[]);
        let mut recording = Recording::new(&server.with_token(&tokens[0]), json!({"keep_seconds": 100}));
        recording.add_frames(&[10; 3]);
        let rules = json!({"keep_seconds": 1, "keep_if": "max(Frame) > 50ms"});
        let mut other = Recording::new(&server.with_token(&tokens[1]), rules);
        other.id = recording.id;
        other.live = 2;
        other.add_frames(&[80, 10, 10, 10]);
        other.assert_outline(database, "2:keep_if 5 6");
        recording.assert_outline(database, "0 1 2 3");
    });
}

#[test]
fn a_bad_rule_is_refused_by_the_name_of_its_field() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (field, value) in [("keep_seconds", json!(0)), ("keep_seconds", json!(1e30)), ("keep_if", json!("Frame > 5"))] {
        let body = json!({"part": {"recording_id": uuid::Uuid::new_v4(), "number": 0, field: value}});
        server.send("POST", "sessions", body.to_string()).expect_problem(400, "invalid_request", field);
    }
    assert_eq!(server.items("sessions").len(), 0);
}

#[test]
fn later_parts_use_the_space_of_deleted_ones_which_is_given_back_at_the_end() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let file_bytes = || database.sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
    let mut recording = Recording::new(&server, json!({"keep_seconds": 1}));
    for _ in 0..8 {
        recording.add([heavy(10, 1 << 20)]);
        wait_until_judged(&database);
        let expired = || database.sql("SELECT count(*) FROM blocks WHERE expires_ms = 0");
        wait_for("the purge", || (expired() == 0).then_some(()));
        assert!(file_bytes() < 5 << 20, "{}", file_bytes());
    }
    recording.end(json!({}));
    wait_for("the space", || (file_bytes() < 1 << 20).then_some(()));
}
