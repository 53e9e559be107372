//! The quota of live sessions.

use serde_json::json;

use super::{Teams, patch};
use crate::flight_recorder::recording::Recording;
use crate::harness::{Database, Reply, Server, assert_has, on_both_databases, wait_for};
use crate::uploads::trace;

#[track_caller]
fn expect_refusal(reply: Reply) {
    reply.expect_problem(429, "quota_exceeded", "project a number 3, and its quota is 3 (quota_live_sessions); finish");
}

#[test]
fn what_is_live_goes_on_and_nothing_new_begins() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let Teams { a, b, .. } = &teams;
        teams.set("a", json!({"quota_live_sessions": 3}));
        let push = |name, second| a.send("POST", &format!("/ingest?name={name}&from=170000000{second}"), "main 1");
        let stream = a.create(json!({}));
        assert_eq!(push("shop", 0).status, 200);
        let mut recording = Recording::new(a, json!({}));
        recording.path(0);

        expect_refusal(a.send("POST", "sessions", ""));
        expect_refusal(a.send("POST", "uploads", trace(1)));
        expect_refusal(push("other", 0));
        let stray_part = json!({"part": {"recording_id": uuid::Uuid::new_v4(), "number": 5}});
        expect_refusal(a.send("POST", "sessions", stray_part.to_string()));
        b.create(json!({}));
        assert_eq!(push("shop", 1).status, 200);
        a.create(json!({"id": a.get(&stream)["id"]}));
        a.send("POST", &format!("{stream}/files"), trace(1)).expect(201);
        recording.add_frames(&[10, 10]);
        assert_has(&a.get("projects/a"), json!({"sessions": 5, "live_sessions": 3}));

        // A recording overlaps two parts, and no more.
        recording.path(3);
        let third = json!({"part": {"recording_id": recording.id, "number": 4}});
        a.send("POST", "sessions", third.to_string()).expect_problem(429, "quota_exceeded", "number 4");
        recording.finish(2, json!({"cut": true}));
        a.finish(&stream, 0);
        a.create(json!({}));
    });
}

#[test]
fn it_is_exact_when_many_are_created_at_once() {
    let check = |database: &Database, count: usize| {
        let servers: Vec<_> = (0..count).map(|_| Server::start(database, &[])).collect();
        patch(&servers[0], "default", json!({"quota_live_sessions": 7})).expect(200);
        // A server that knows of this project has read the quota too.
        servers[0].send("POST", "projects", r#"{"name": "later"}"#).expect(201);
        for server in &servers {
            wait_for("the settings", || (server.fetch("projects/later").status == 200).then_some(()));
        }
        let statuses = std::thread::scope(|scope| {
            let senders = servers
                .iter()
                .cycle()
                .take(40)
                .map(|server| scope.spawn(|| server.send("POST", "sessions", "").status));
            senders.collect::<Vec<_>>().into_iter().map(|sender| sender.join().unwrap()).collect::<Vec<_>>()
        });
        let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
        assert_eq!((count(201), count(429), servers[0].items("sessions").len()), (7, 33, 7));
    };
    check(&Database::sqlite(), 1);
    check(&Database::postgres(), 2);
}
