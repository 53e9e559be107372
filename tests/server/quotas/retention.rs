//! Retention by project and selector.

use serde_json::{Value, json};

use super::{Teams, names, patch, record, stored_bytes, wait_for_names};
use crate::flight_recorder::recording::{Recording, heavy, wait_until_judged};
use crate::harness::{Api, Database, Server, assert_has, column, on_both_databases, wait_for};
use crate::retention::noisy_batch;

const DAY: i64 = 86_400;

fn backdate(database: &Database, session: &str, days: i64) {
    let ms = days * DAY * 1000;
    database.sql(&format!("UPDATE sessions SET idle_ms = idle_ms - {ms} WHERE 'sessions/' || id = '{session}'"));
}

fn rules() -> Value {
    json!([
        {"selector": r#"{tag=~"v.+"}"#, "forever": true},
        {"selector": r#"{event="pr"}"#, "age_seconds": 7 * DAY},
        {"selector": r#"{branch="main"}"#, "age_seconds": 365 * DAY},
    ])
}

/// The name of each session that retention has deleted, with the rule, oldest first.
fn deletions(api: &Api) -> Vec<String> {
    let entries = api.items("audit?action=session_deleted");
    assert!(entries.iter().all(|entry| entry["actor"]["kind"] == "server"));
    let text = |entry: &Value, field: &str| entry["detail"][field].as_str().unwrap().to_owned();
    entries.iter().rev().map(|entry| format!("{}: {}", text(entry, "name"), text(entry, "rule"))).collect()
}

#[test]
fn the_first_rule_that_matches_comes_before_the_projects_age_and_the_servers() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &["--retention-age", "30d"]);
        let Teams { a, b, .. } = &teams;
        patch(a, "a", json!({"retention_rules": rules()})).expect(200);
        patch(b, "b", json!({"retention_age_seconds": 90 * DAY})).expect(200);
        for (api, name, labels, days) in [
            (b, "within its project's age", json!({"event": "pr"}), 89),
            (b, "past its project's age", json!({"branch": "main"}), 91),
            (a, "release", json!({"tag": "v1", "event": "pr"}), 5000),
            (a, "main", json!({"branch": "main"}), 364),
            (a, "new pr", json!({"event": "pr"}), 6),
            (a, "new other", json!({}), 29),
            (a, "old main", json!({"branch": "main"}), 366),
            (a, "old other", json!({}), 31),
            (a, "old pr", json!({"event": "pr", "branch": "main"}), 8),
        ] {
            backdate(database, &record(api, name, labels, 9), days);
        }
        wait_for_names(a, json!(["new other", "new pr", "main", "release"]));
        wait_for_names(b, json!(["within its project's age"]));
        assert_eq!(
            deletions(a),
            [r#"old main: {branch="main"}"#, "old other: --retention-age", r#"old pr: {event="pr"}"#]
        );
        assert_eq!(deletions(b), ["past its project's age: retention_age_seconds"]);

        let main = Api::path_of(&a.items(r#"sessions?selector={branch="main"}"#)[0]);
        a.send("PATCH", &main, r#"{"labels": {"event": "pr"}}"#).expect(200);
        backdate(database, &main, 8);
        wait_for_names(a, json!(["new other", "new pr", "release"]));
    });
}

#[test]
fn a_dry_run_stores_nothing_and_names_what_the_change_then_deletes() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let Teams { a, b, .. } = &teams;
        backdate(database, &record(b, "foreign", json!({"event": "pr"}), 9), 99);
        let main = ["main 1", "main 2", "main 3"].map(|name| record(a, name, json!({"branch": "main"}), 500_000));
        main.iter().for_each(|session| backdate(database, session, 100));
        let pinned = record(a, "pinned", json!({"event": "pr"}), 9);
        a.send("PATCH", &pinned, r#"{"pinned": true}"#).expect(200);
        a.create(json!({"name": "live", "labels": {"event": "pr"}}));
        // They are more than a page, and more than a dry run lists.
        std::thread::scope(|scope| {
            for _ in 0..10 {
                scope.spawn(|| (0..27).for_each(|_| drop(record(a, "pr", json!({"event": "pr"}), 3000))));
            }
        });
        database.sql(&format!("UPDATE sessions SET idle_ms = idle_ms - {} WHERE project = 'a'", 8 * DAY * 1000));

        let before = a.get("projects/a");
        let main_bytes = stored_bytes(a, &main[0]);
        let settings = json!({"retention_rules": rules(), "retention_bytes": main_bytes * 5 / 2});
        let answer = patch(a, "a?dry_run=true", settings.clone()).expect(200);
        assert_has(&answer, settings.clone());
        let dry_run = &answer["would_delete"];
        assert_eq!(column(dry_run["rules"].as_array().unwrap(), "sessions"), json!([0, 270, 0, 1]));
        assert_has(&dry_run["rules"][3], json!({"rule": "retention_bytes", "stored_bytes": main_bytes}));
        assert_eq!(a.get("projects/a"), before);
        assert!(a.items("audit?action=project_changed").is_empty());

        patch(a, "a", settings).expect(200);
        wait_for_names(a, json!(["live", "pinned", "main 3", "main 2"]));
        let freed_bytes = before["stored_bytes"].as_u64().unwrap() - stored_bytes(a, "projects/a");
        assert_has(dry_run, json!({"sessions": 271, "stored_bytes": freed_bytes}));
        let mut deleted = a.items("audit?action=session_deleted");
        deleted.reverse();
        assert_eq!(column(dry_run["first_sessions"].as_array().unwrap(), "id"), column(&deleted[..100], "subject"));
        assert_eq!(names(b), json!(["foreign"]));
    });
}

#[test]
fn stored_settings_that_cannot_be_read_delete_nothing() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &["--retention-age", "1d"]);
        let Teams { a, b, .. } = &teams;
        let kept = record(a, "kept", json!({}), 9);
        for damage in [
            "retention_rules = '[{'",
            r#"retention_rules = '[{"selector": "{}", "age_seconds": 1, "unless": "newer"}]'"#,
            r#"retention_rules = '[{"selector": "{a~~b}", "forever": true}]'"#,
            "retention_rules = NULL, retention_age_seconds = -5",
            "retention_age_seconds = NULL, retention_bytes = 0",
        ] {
            database.sql(&format!("UPDATE projects SET {damage} WHERE name = 'a'"));
            backdate(database, &kept, 2);
            // A round that deletes this has passed over the other project.
            backdate(database, &record(b, "witness", json!({}), 9), 2);
            wait_for_names(b, json!([]));
            assert_has(&a.get("projects/a"), json!({"sessions": 1}));
            assert!(a.get("projects/a")["retention_fault"].is_string(), "{damage}");
        }
        assert_has(&patch(a, "a", json!({"retention_bytes": null})).expect(200), json!({"retention_fault": null}));
        wait_for_names(a, json!([]));
    });
}

/// Only on Postgres can a test hold up a deletion while other writes go on.
#[test]
fn a_change_between_the_decision_and_the_deletion_saves_the_session() {
    let database = Database::postgres();
    let teams = Teams::start(&database, &[]);
    let Teams { a, .. } = &teams;
    patch(a, "a", json!({"retention_rules": rules()})).expect(200);
    let pr = |name| record(a, name, json!({"event": "pr"}), 9);
    let [relabelled, pinned, _] = ["relabelled", "pinned", "witness"].map(pr);
    let backdate_all = || database.sql(&format!("UPDATE sessions SET idle_ms = idle_ms - {}", 8 * DAY * 1000));
    database.holding("BEGIN; LOCK TABLE projects IN ROW EXCLUSIVE MODE", || {
        backdate_all();
        database.wait_for_backend("wait_event_type = 'Lock' AND query LIKE 'LOCK TABLE projects IN SHARE%'");
        a.send("PATCH", &relabelled, r#"{"labels": {"tag": "v2"}}"#).expect(200);
        a.send("PATCH", &pinned, r#"{"pinned": true}"#).expect(200);
        // An edit writes the true time of its end again, which alone would save it.
        backdate(&database, &relabelled, 8);
    });
    wait_for_names(a, json!(["pinned", "relabelled"]));

    // The new rules are committed once a deletion by the old ones waits for them.
    pr("saved by new rules");
    let rules = json!([{"selector": r#"{service_name="witness"}"#, "age_seconds": 1}]);
    pr("witness");
    let change = format!("UPDATE projects SET retention_rules = '{rules}' WHERE name = 'a'");
    let is_waiting = "EXISTS (SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'projects'::regclass)";
    let wait = format!("FOR turn IN 1..9000 LOOP EXIT WHEN {is_waiting}; PERFORM pg_sleep(0.01); END LOOP");
    std::thread::scope(|scope| {
        scope.spawn(|| database.sql(&format!("DO $$ BEGIN {change}; {wait}; END $$")));
        database.wait_for_backend("query LIKE 'DO $$%' AND backend_xid IS NOT NULL");
        backdate_all();
    });
    wait_for_names(a, json!(["saved by new rules", "pinned", "relabelled"]));
}

#[test]
fn a_flood_over_the_servers_size_evicts_nothing_of_another_project() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &["--retention-size", "1MB"]);
        let Teams { a, b, .. } = &teams;
        record(b, "baseline", json!({}), 50_000);
        let mut recording = Recording::new(b, json!({}));
        recording.add((0..5).map(|_| heavy(10, 50_000)));
        let baselines = names(b);

        for name in ["1", "2", "3", "4", "5"] {
            record(a, name, json!({}), 400_000);
        }
        wait_for_names(a, json!(["5", "4"]));
        // Nor does a flood that cannot be deleted.
        a.put_batch(&a.create(json!({"name": "live"})), 0, noisy_batch(0, 2 << 20).to_string());
        wait_for_names(a, json!(["live"]));
        record(a, "6", json!({}), 9);
        wait_for_names(a, json!(["live"]));
        assert_eq!(names(b), baselines);
        assert_eq!(deletions(a), ["1", "2", "3", "4", "5", "6"].map(|name| format!("{name}: --retention-size")));
    });
}

#[test]
fn a_recording_over_the_projects_size_loses_its_own_parts_as_the_dry_run_says() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let a = &teams.a;
        let baselines = ["1", "2", "3"].map(|name| record(a, name, json!({"branch": "main"}), 20_000));
        let mut recording = Recording::new(a, json!({}));
        recording.add((0..12).map(|_| heavy(10, 200_000)));
        wait_until_judged(database);
        backdate(database, &recording.path(0), 2);

        let held_bytes = stored_bytes(a, "projects/a");
        let settings = json!({"retention_bytes": 1 << 20, "retention_age_seconds": DAY});
        let dry_run = &patch(a, "a?dry_run=true", settings.clone()).expect(200)["would_delete"];
        assert_eq!(column(dry_run["rules"].as_array().unwrap(), "sessions"), json!([1, 5]));
        patch(a, "a", settings).expect(200);
        recording.wait_for_outline("6 7 8 9 10 11 12");
        wait_for("the warning", || {
            recording.messages("parts_deleted").concat().contains("(retention_bytes)").then_some(())
        });
        let mut deleted = a.items("audit?action=session_deleted");
        deleted.reverse();
        assert_eq!(column(dry_run["first_sessions"].as_array().unwrap(), "id"), column(&deleted, "subject"));
        assert_eq!(deleted[5]["detail"]["rule"], "retention_bytes");
        assert_has(dry_run, json!({"sessions": 6, "stored_bytes": held_bytes - stored_bytes(a, "projects/a")}));
        assert!(baselines.iter().all(|baseline| a.fetch(baseline).status == 200));
    });
}

#[test]
fn the_audit_list_forgets_after_400_days() {
    on_both_databases(|database| {
        for (name, days) in [("forgotten", 401), ("remembered", 399)] {
            let newest = "key = (SELECT max(key) FROM audit)";
            database.token(name, "read");
            database.sql(&format!("UPDATE audit SET time_ms = time_ms - {} WHERE {newest}", days * DAY * 1000));
        }
        let _server = Server::start(database, &[]);
        wait_for("one entry", || (database.sql("SELECT count(*) FROM audit") == 1).then_some(()));
        assert_eq!(database.sql("SELECT count(*) FROM audit WHERE record LIKE '%remembered%'"), 1);
    });
}

#[test]
fn a_recording_is_trimmed_however_many_larger_ones_other_projects_have() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let a = &teams.a;
        let baseline = record(a, "baseline", json!({}), 20_000);
        let mut recording = Recording::new(a, json!({}));
        recording.add((0..12).map(|_| heavy(10, 200_000)));
        wait_until_judged(database);
        database.sql(
            "WITH RECURSIVE numbers (n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2100) \
             INSERT INTO sessions (id, state, created_ms, first_ms, last_ms, stored_bytes, exported, record, metadata, \
                                   project, chain, program, part_number, standing) \
             SELECT '00000000-0000-4000-8000-00000000' || n, 'complete', 0, 0, 0, 5000000, 1, '', '', 'b', \
                    '00000000-0000-4000-8000-00000000' || n || '/b/', 'b/0//' || n, 0, 'ordinary' FROM numbers",
        );

        patch(a, "a", json!({"retention_bytes": 1 << 20})).expect(200);
        recording.wait_for_outline("6 7 8 9 10 11 12");
        assert_eq!(a.fetch(&baseline).status, 200);
    });
}
