//! What is kept without being asked for.

use serde_json::json;

use super::recording::{MS, Recording, frame, quiet};
use crate::harness::{Database, Server, on_both_databases, proto};

#[test]
fn the_last_window_is_kept_unless_the_end_is_clean() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        for (ending, expected) in [
            (json!({"end_reason": "client_crashed"}), "2:crash 3:crash 4:crash"),
            (json!({"exit_status": 1}), "2:crash 3:crash 4:crash"),
            (json!({"end_reason": "stopped_by_request"}), "2 3 4"),
        ] {
            let mut recording = Recording::new(&server, json!({"keep_seconds": 3}));
            recording.add_frames(&[10; 4]);
            recording.end(ending);
            recording.assert_outline(database, expected);
        }
    });
}

#[test]
fn a_sender_that_comes_back_after_a_timeout_has_not_crashed() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_seconds": 3}));
    recording.add_frames(&[10; 4]);
    recording.fill(4, &frame(10));
    drop(server);

    database.sql("UPDATE sessions SET due_ms = 0 WHERE state = 'live'");
    let impatient = Server::start(&database, &["--stream-timeout", "1ms"]);
    recording.api = impatient.clone();
    impatient.wait_until_ended(&recording.path(4));
    recording.assert_outline(&database, "2:crash 3:crash 4:crash");
    drop(impatient);

    let server = Server::start(&database, &[]);
    recording.api = server.clone();
    recording.path(5);
    recording.finish(4, json!({"cut": true}));
    recording.live = 5;
    recording.add_frames(&[10]);
    recording.assert_outline(&database, "3 4 5 6");
}

#[test]
fn the_onset_of_a_hang_outlasts_the_window() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let without_frames = proto::Batch { intervals: Vec::new(), ..frame(10) };
    let kind = proto::interval::Kind::LockWait.into();
    let wait = proto::Interval { kind, site: 2, track: Some(0), start_ns: -5 * MS, ..Default::default() };
    let waiting = proto::Batch { replaces_open_spans: true, open_intervals: vec![wait], ..frame(10) };
    for hung in [quiet(), without_frames, waiting] {
        let mut recording = Recording::new(&server, json!({"keep_seconds": 2}));
        recording.add_frames(&[10; 4]);
        recording.add(vec![hung; 5]);
        recording.assert_outline(&database, "2:before_stall 3:stall 4:stall 7 8 9");
    }
}

#[test]
fn a_program_that_is_often_idle_keeps_its_first_pauses_and_its_latest() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut recording = Recording::new(&server, json!({"keep_seconds": 1}));
        for _ in 0..8 {
            recording.add([frame(10), quiet(), quiet()]);
        }
        recording.add([quiet()]);
        let first = "0:stall 1:stall 3:stall 4:stall 6:stall 7:stall 9:stall 10:stall";
        recording.assert_outline(database, &format!("{first} 21:stall 22:stall 24 25"));
    });
}
