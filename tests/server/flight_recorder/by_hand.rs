//! `POST /recordings/{recording_id}/keep` and `tracedock keep`.

use serde_json::json;

use super::recording::{Recording, wait_until_judged};
use crate::harness::commands::with_user;
use crate::harness::{Api, Database, Server, assert_has, on_both_databases, wait_for};

#[test]
fn it_pins_what_the_recording_holds_now_and_unpinning_undoes_it() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut recording = Recording::new(&server, json!({"keep_seconds": 2}));
        let mut other = Recording::new(&server, json!({}));
        other.add_frames(&[10]);
        recording.add_frames(&[10; 4]);
        wait_until_judged(database);
        let kept = server.send("POST", &format!("recordings/{}/keep", recording.id), "").expect(200);
        let part =
            |number, state| json!({"part": {"number": number}, "state": state, "pinned": true, "kept": ["request"]});
        assert_has(&kept, json!({"count": 3, "items": [part(2, "complete"), part(3, "complete"), part(4, "live")]}));

        recording.add_frames(&[10; 4]);
        recording.assert_outline(database, "2:request 3:request 4:request 6 7 8");
        assert_has(&server.send("PATCH", &recording.path(3), r#"{"pinned": false}"#).expect(200), json!({"kept": []}));
        recording.add_frames(&[10]);
        recording.assert_outline(database, "2:request 4:request 7 8 9");
        other.assert_outline(database, "0 1");
    });
}

#[test]
fn every_part_in_the_answer_stays_while_the_window_moves() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut recording = Recording::new(&server, json!({"keep_seconds": 1}));
        // The parts wait behind the first, and so are all judged and deleted at once.
        recording.path(0);
        recording.live = 1;
        recording.add_frames(&[10; 20]);
        recording.finish(0, json!({"cut": true}));
        wait_for("the first deletion", || (recording.parts().len() < 22).then_some(()));
        let kept = server.send("POST", &format!("recordings/{}/keep", recording.id), "").expect(200);
        wait_until_judged(database);
        let paths = |parts: &[serde_json::Value]| parts.iter().map(Api::path_of).collect::<Vec<_>>();
        assert_eq!(paths(&recording.parts()), paths(kept["items"].as_array().unwrap()));
    });
}

#[test]
fn it_takes_an_uncut_capture_and_refuses_other_ids_and_callers() {
    let database = Database::sqlite();
    let sender = database.token("game", "ingest,read");
    let admin = database.token("admin", "admin");
    let server = Server::start(&database, &[]);
    let keep = |token: &str, session: &str| {
        server.with_token(token).send("POST", &format!("{}/keep", session.replace("sessions", "recordings")), "")
    };
    let capture = server.with_token(&sender).create(json!({"format": "tracy"}));
    keep(&sender, &capture).expect_problem(403, "forbidden", "needs the edit scope");
    assert_has(
        &keep(&admin, &capture).expect(200),
        json!({"count": 1, "items": [{"pinned": true, "kept": ["request"]}]}),
    );

    let stream = server.with_token(&sender).create(json!({}));
    for unknown in [stream, format!("sessions/{}", uuid::Uuid::new_v4()), "sessions/nothing".to_owned()] {
        keep(&admin, &unknown).expect_problem(404, "not_found", "there is no recording");
    }
}

#[test]
fn the_command_takes_any_part() {
    with_user(|server, user| {
        let mut recording = Recording::new(server, json!({}));
        recording.add_frames(&[10]);
        let id = recording.path(1).replace("sessions/", "");
        let printed = user.run(0, &["keep", &id[..8]]).stdout;
        assert_eq!(printed, format!("Kept {} (part 0)\nKept {id} (part 1)\n", recording.id));
        let shown = user.run(0, &["show", &id]).stdout;
        assert!(shown.contains(&format!("Part      1 of recording {}\nKept      request\n", recording.id)), "{shown}");
        user.run(1, &["keep", &uuid::Uuid::new_v4().to_string()]).says("there is no recording");
    });
}
