//! Two teams that use the same names, labels, keys and ids.

use serde_json::json;

use super::{Teams, id_of, one_span};
use crate::harness::pprof::{ALLOCATIONS, Profile};
use crate::harness::pyroscope::Select;
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Reply, assert_has, column, on_both_databases, wait_for};
use crate::uploads::trace;

#[test]
fn the_same_push_goes_to_a_rolling_session_in_each_project() {
    on_both_databases(|database| {
        let Teams { root, red, blue, server: _server } = Teams::start(database);
        let labels = [("__name__", "memory"), ("__delta__", "false"), ("service_name", "shop")];
        let profile = |seconds: i64, bytes| Profile::new(ALLOCATIONS, 1_790_000_000 + seconds, &[("main", bytes)]);
        for team in [&root, &red, &blue, &blue] {
            team.push(&labels, &profile(0, 5));
        }
        red.push(&labels, &profile(10, 70));

        let select = Select::new("memory:alloc_space:bytes:space:bytes", "{}", 1_780_000_000_000, 1_800_000_000_000);
        assert_eq!([&red, &blue, &root].map(|team| team.merged_stacks(&select).values().sum::<i64>()), [75, 5, 85]);
        let sessions = root.items("sessions");
        assert_eq!(column(&sessions, "project"), json!(["blue", "red", "default"]));
        assert_eq!(column(&sessions, "sent_by"), json!(["ci", "ci", "admin"]));
    });
}

#[test]
fn an_idempotency_key_and_a_session_s_id_hold_within_one_project() {
    on_both_databases(|database| {
        let teams = Teams::start(database);
        let Teams { red, blue, .. } = &teams;
        let upload = |api: &Api, spans| {
            Reply::from(api.request("POST", "uploads").header("idempotency-key", "nightly").body(trace(spans)))
                .expect(201)
        };
        let first = upload(red, 3);
        assert_has(&upload(blue, 5), json!({"project": "blue", "counts": {"spans": 5}}));
        assert_eq!(upload(red, 3), first);

        let create = |id: &str| blue.send("POST", "sessions", json!({"id": id}).to_string());
        create(first["id"].as_str().unwrap()).expect_problem(400, "invalid_request", "version 8");
        create(id_of(&red.create(json!({})))).expect_problem(409, "conflict", "use another");

        // A sender that has been checked for an id must not reach the session that has the id next.
        let sender = teams.member("ci", "ingest", &["blue"]);
        let session = sender.create(json!({}));
        sender.put_batch(&session, 0, one_span(1).to_string());
        assert_eq!(blue.send("DELETE", &session, "").status, 204);
        red.create(json!({"id": id_of(&session)}));
        assert_eq!(sender.send("PUT", &format!("{session}/batches/1"), one_span(1).to_string()).status, 404);
        assert_eq!(red.get(&session)["batches"], 0);
    });
}

#[test]
fn baselines_and_trends_keep_projects_apart_for_a_caller_who_has_both() {
    on_both_databases(|database| {
        let Teams { root, red, blue, server: _server } = Teams::start(database);
        let run = |api: &Api, branch| api.record(json!({"name": "game", "labels": {"branch": branch}}), one_span(9));
        let baseline = run(&red, "main");
        run(&blue, "main");
        let head = run(&red, "topic");

        let expected = json!([id_of(&baseline)]);
        let gate = root.get(&format!(r#"check?session={}&baseline={{branch="main"}}"#, id_of(&head)));
        assert_eq!(gate["baselines"], expected);
        let comparison = root.get(&format!(r#"compare?head={}&base={{branch="main"}}"#, id_of(&head)));
        assert_eq!(comparison["base"]["sessions"], expected);

        let pooled = root.fetch(r#"compare?head={branch="main"}&base={branch="topic"}"#);
        pooled.expect_problem(400, "invalid_request", "projects blue,red");
        let groups = |query: &str| column(&root.items(&format!("trend?name=draw&{query}")), "group");
        assert_eq!(groups(""), json!(["red", "blue", "red"]));
        assert_eq!(groups("group_by=branch"), json!(["red/main", "blue/main", "red/topic"]));
        assert_eq!(groups("project=red"), json!([null, null]));
    });
}

#[test]
fn a_part_with_another_project_s_recording_id_does_not_join_that_recording() {
    on_both_databases(|database| {
        let Teams { red, blue, server: _server, .. } = Teams::start(database);
        let session = red.record(json!({"format": "tracy"}), one_span(1));
        let part = json!({"part": {"recording_id": id_of(&session), "number": 1, "keep_seconds": 1}});
        let intruder = blue.record(part, one_span(1));

        let kept = blue.send("POST", &format!("recordings/{}/keep", id_of(&session)), "").expect(200);
        assert_has(&kept, json!({"count": 1, "items": [{"id": id_of(&intruder)}]}));
        let untouched = red.get(&session);
        assert!(untouched["part"].is_null() && untouched["pinned"] == false, "{untouched}");
    });
}

#[test]
fn a_capture_and_a_target_send_to_the_project_that_asked_for_them() {
    on_both_databases(|database| {
        let Teams { root, red, blue, server: _server } = Teams::start(database);
        let program = build("0.15.0", "endings", &[]);
        let captured = red.capture(&program, &["return"]);
        assert_has(&red.get(&captured), json!({"project": "red", "sent_by": "ci", "state": "complete"}));

        let port = Port::reserve();
        let target = json!({"address": port.address(), "project": "blue"});
        assert_eq!(root.send("POST", "tracy/targets", target.to_string()).expect(201)["project"], "blue");
        assert!(port.run(&program, &["return"]).wait().success());
        let session = wait_for("its session", || blue.items("sessions?state=complete").pop());
        assert_has(&session, json!({"project": "blue", "sent_by": "admin"}));
        assert_eq!([&red, &blue].map(|team| team.items("tracy/targets").len()), [0, 1]);

        let same_program = json!({"address": port.address().replace("127.0.0.1", "localhost")}).to_string();
        for route in ["tracy/captures", "tracy/targets"] {
            red.send("POST", route, same_program.clone()).expect_problem(409, "conflict", "another project");
        }
    });
}

#[test]
fn a_damaged_tracy_target_is_named_and_only_an_admin_of_every_project_deletes_it() {
    on_both_databases(|database| {
        let Teams { root, red, blue, server: _server } = Teams::start(database);
        let ports = [Port::reserve(), Port::reserve()];
        let [damaged, whole] = ports.each_ref().map(|port| {
            let target = red.send("POST", "tracy/targets", json!({"address": port.address()}).to_string()).expect(201);
            target["id"].as_str().unwrap().to_owned()
        });
        database.sql(&format!("UPDATE tracy_targets SET record = '{{' WHERE id = '{damaged}'"));
        database.expect_failure(&["verify"], &format!("can DELETE /api/v1/tracy/targets/{damaged}"));

        let delete = |api: &Api, id: &str| api.send("DELETE", &format!("tracy/targets/{id}"), "").status;
        assert_eq!([&blue, &red].map(|team| delete(team, &whole)), [404, 204]);
        assert_eq!([&blue, &red, &root].map(|team| delete(team, &damaged)), [404, 404, 204]);
        assert!(red.items("tracy/targets").is_empty());
    });
}
