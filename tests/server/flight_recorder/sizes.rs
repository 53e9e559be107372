//! The limits on what a recording holds. `full_disk` has the test of a disk that runs low.

use serde_json::json;

use super::recording::{Recording, heavy, wait_until_judged};
use crate::harness::{Database, Server, on_both_databases, proto, wait_for};
use crate::retention::noisy_batch;

/// Each takes between 75 kB and 80 kB.
fn parts<const N: usize>(frame_milliseconds: [i64; N]) -> [proto::Batch; N] {
    frame_milliseconds.map(|milliseconds| heavy(milliseconds, 100_000))
}

/// The limits are set only once the parts are there, so that the outcome does not depend on when they are applied.
fn restart(server: Server, database: &Database, flags: &[&str], recordings: &mut [&mut Recording]) -> Server {
    wait_until_judged(database);
    drop(server);
    let server = Server::start(database, flags);
    for recording in recordings {
        recording.api = server.clone();
    }
    server
}

fn wait_for_warning(recording: &Recording, text: &str) {
    wait_for(text, || recording.messages("parts_deleted").iter().any(|message| message.contains(text)).then_some(()));
}

#[test]
fn past_its_allowance_a_recording_loses_ordinary_parts_then_kept_ones_and_never_pinned_ones() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut recording = Recording::new(&server, json!({"keep_if": "max(Frame) > 50ms"}));
        recording.add(parts([10, 10, 80, 10, 10, 10, 10]));
        server.send("PATCH", &recording.path(0), r#"{"pinned": true}"#).expect(200);

        let server = restart(server, database, &["--max-recording-size", "340kB"], &mut [&mut recording]);
        recording.wait_for_outline("0 1:before_keep_if 2:keep_if 5 6 7");
        wait_for_warning(&recording, &format!("parts from 3 to 4 of recording {}", recording.id));
        wait_for_warning(&recording, "(--max-recording-size)");
        assert!(server.fetch("/metrics").text().contains("parts_deleted_total{cause=\"max_recording_size\"} 2\n"));

        let _server = restart(server, database, &["--max-recording-size", "180kB"], &mut [&mut recording]);
        recording.wait_for_outline("0 2:keep_if 6 7");
        wait_for_warning(&recording, "kept part 1 of recording");
    });
}

#[test]
fn a_program_that_keeps_crashing_loses_its_oldest_recordings() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let [mut other, mut first, mut second, mut third] = ["other", "game", "game", "game"].map(|name| {
            let mut recording = Recording::new(&server, json!({"keep_seconds": 9}));
            recording.name = name.to_owned();
            recording.fill(0, &heavy(10, 100_000));
            recording.finish(0, json!({"end_reason": "client_crashed"}));
            recording
        });
        let recordings = &mut [&mut other, &mut first, &mut second, &mut third];
        let _server = restart(server, database, &["--max-recording-size", "90kB"], recordings);
        wait_for_warning(&third, &format!("kept part 0 of recording {}", first.id));
        assert_eq!([other, first, second, third].map(|one| one.outline()), ["0:crash", "", "0:crash", "0:crash"]);
    });
}

#[test]
fn under_retention_size_a_recording_over_its_share_pushes_out_only_itself() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let older = server.record(json!({"name": "older"}), noisy_batch(1, 400_000));
        let mut recording = Recording::new(&server, json!({}));
        recording.add(parts([10; 6]));
        let server = restart(server, database, &["--retention-size", "560kB"], &mut [&mut recording]);
        recording.wait_for_outline("3 4 5 6");
        wait_for_warning(&recording, "(--retention-size)");

        // The live part cannot be deleted, and alone takes the total over the limit.
        recording.fill(6, &heavy(10, 600_000));
        recording.wait_for_outline("5 6");
        recording.path(7);
        recording.finish(6, json!({"cut": true}));
        recording.wait_for_outline("6 7");
        recording.live = 7;
        recording.add_frames(&[10]);
        recording.wait_for_outline("7 8");
        assert_eq!(server.get(&older)["state"], "complete");
    });
}

#[test]
fn a_size_of_zero_or_without_a_unit_is_refused() {
    let database = Database::sqlite();
    database.expect_failure(&["serve", "--max-recording-size", "0"], "it cannot be 0");
    database.expect_failure(&["serve", "--max-part-size", "100"], "give a unit");
}
