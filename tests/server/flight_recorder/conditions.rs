//! `keep_if`.

use prost::Message;
use serde_json::json;

use super::recording::{MS, Recording, frame, wait_until_judged};
use crate::harness::{Database, Server, assert_has, on_both_databases, proto};

#[test]
fn a_part_that_meets_a_condition_is_kept_with_the_one_before_and_can_be_selected() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let rules = json!({"keep_seconds": 2, "keep_if": "max(Frame) > 50ms\nmin(update) < 2ms"});
        let mut recording = Recording::new(&server, rules);
        recording.add_frames(&[10, 50, 10, 51, 10, 10, 1, 10, 10, 10]);
        recording.assert_outline(database, "2:before_keep_if 3:keep_if 5:before_keep_if 6:keep_if 8 9 10");
        let hitch =
            |number| json!({"part": {"number": number}, "kept": ["keep_if"], "pinned": false, "diagnostics": []});
        assert_has(&server.items("sessions?selector={kept=\"keep_if\"}").into(), json!([hitch(6), hitch(3)]));
    });
}

#[test]
fn without_keep_seconds_the_window_is_a_minute() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_if": "max(Frame) > 50ms"}));
    recording.add_frames(&[10, 10]);
    recording.add([proto::Batch { duration_ns: Some(59_000 * MS), ..frame(10) }]);
    recording.assert_outline(&database, "1 2 3");
}

#[test]
fn a_name_that_never_occurs_keeps_nothing_and_is_a_warning() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_seconds": 1, "keep_if": "max(updat) > 1ms"}));
    recording.add_frames(&[10; 3]);
    recording.assert_outline(&database, "2 3");
    let expected = r#"the name in keep_if "max(updat) > 1ms" has not occurred in the recording so far; the nearest name is "update""#;
    assert_eq!(recording.messages("keep_if_name_unseen"), [expected]);
    assert_eq!(recording.parts()[0]["state"], "complete");
}

#[test]
fn a_condition_that_cannot_be_judged_keeps_the_part_and_says_why() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut without_unit = Recording::new(&server, json!({"keep_seconds": 1, "keep_if": "max(Frame) > 50"}));
    without_unit.add_frames(&[10; 3]);
    without_unit.assert_outline(&database, "0:keep_if_failed 1:keep_if_failed 2:keep_if_failed 3");
    assert!(without_unit.messages("keep_if_failed")[0].contains("a time needs a unit"));

    // Part 1 is damaged while it waits for part 0 to end.
    let mut damaged = Recording::new(&server, json!({"keep_seconds": 1, "keep_if": "max(Frame) > 50ms"}));
    damaged.fill(0, &frame(10));
    damaged.live = 1;
    damaged.add_frames(&[10; 4]);
    let path = damaged.path(1);
    let key = format!("(SELECT key FROM sessions WHERE 'sessions/' || id = '{path}')");
    database.sql(&format!("UPDATE summaries SET data = x'00', digest = x'00' WHERE session = {key}"));
    damaged.finish(0, json!({"cut": true}));
    damaged.assert_outline(&database, "0:before_keep_if 1:keep_if_failed 4 5");
    assert!(damaged.messages("keep_if_failed")[0].contains("damaged"));
}

#[test]
fn work_that_is_open_at_a_cut_is_no_failure_and_a_late_batch_is_judged_too() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_seconds": 9, "keep_if": "max(update) > 50ms"}));
    let open = proto::Span { site: 1, start_ns: Some(980 * MS), open: true, ..Default::default() };
    recording.add([frame(10), proto::Batch { replaces_open_spans: true, open_spans: vec![open], ..frame(10) }]);
    recording.add_frames(&[10, 10]);
    recording.assert_outline(&database, "0 1 2 3 4");
    server.put_batch(&recording.path(2), 1, frame(80).encode_to_vec());
    wait_until_judged(&database);
    assert_eq!(recording.outline(), "0 1:before_keep_if 2:keep_if 3 4");
}
