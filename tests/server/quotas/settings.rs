//! Making and changing projects, and their usage.

use serde_json::{Value, json};

use super::{Teams, member, names, patch, record, stored_bytes};
use crate::harness::commands::with_user;
use crate::harness::{Api, assert_has, column, on_both_databases};
use crate::retention::noisy_batch;

#[test]
fn only_an_admin_of_every_project_makes_projects_and_sets_quotas() {
    on_both_databases(|database| {
        let Teams { root, a, server: _server, .. } = Teams::start(database, &[]);
        let new = json!({"name": "C", "quota_bytes": 5000, "retention_age_seconds": 60}).to_string();
        a.send("POST", "projects", new.clone()).expect_problem(403, "forbidden", "every project");
        let created = root.send("POST", "projects", new.clone()).expect(201);
        assert_has(&created, json!({"name": "c", "quota_bytes": 5000, "retention_age_seconds": 60, "sessions": 0}));
        assert_has(&root.send("POST", "sessions?project=c", "").expect(201), json!({"project": "c"}));
        root.send("POST", "projects", new).expect_problem(409, "conflict", "exists");
        root.send("POST", "projects", r#"{"name": "default"}"#).expect_problem(409, "conflict", "exists");
        assert_eq!(column(&root.items("projects"), "name"), json!(["a", "b", "c", "default"]));
        assert_eq!(column(&a.items("projects"), "name"), json!(["a"]));

        for (method, rest) in [("GET", ""), ("GET", "/usage"), ("PATCH", ""), ("PATCH", "?dry_run=true")] {
            let [foreign, missing] = ["b", "z"].map(|name| a.send(method, &format!("projects/{name}{rest}"), ""));
            assert_eq!((foreign.status, foreign.text().replace("project b", "project z")), (404, missing.text()));
            root.send(method, &format!("projects/z{rest}"), "").expect_problem(404, "not_found", "no project z");
        }
        for quota in [json!({"quota_bytes": 9}), json!({"quota_bytes": null}), json!({"quota_live_sessions": 9})] {
            patch(&a, "a", quota).expect_problem(403, "forbidden", "every project");
        }
        patch(&member(&root, "editor", "edit", "a"), "a", json!({})).expect_problem(403, "forbidden", "admin");
        patch(&a, "a", json!({"retention_age_seconds": 60, "retention_bytes": 70})).expect(200);
        let cleared = patch(&a, "a", json!({"retention_bytes": null})).expect(200);
        assert_has(&cleared, json!({"retention_age_seconds": 60, "retention_bytes": null}));
        let change = |detail| json!({"action": "project_changed", "actor": {"name": "team-a"}, "detail": detail});
        let changes = [change(json!({"retention_bytes": null})), change(json!({"retention_bytes": 70}))];
        assert_has(&a.items("audit?action=project_changed").into(), json!(changes));
        assert_eq!(column(&root.items("audit?subject=c"), "action"), json!(["project_changed", "project_created"]));
    });
}

#[test]
fn changes_of_different_settings_at_once_all_hold() {
    on_both_databases(|database| {
        let teams = Teams::start(database, &[]);
        let fields = ["retention_age_seconds", "retention_bytes", "quota_bytes", "quota_live_sessions"];
        for value in 1..=5 {
            // `default` has no row before the first round.
            std::thread::scope(|scope| {
                for field in fields {
                    let root = &teams.root;
                    scope.spawn(move || patch(root, "default", json!({field: value})).expect(200));
                }
            });
            let project = teams.root.get("projects/default");
            assert!(fields.iter().all(|field| project[field] == value), "{project}");
        }
    });
}

#[test]
fn a_setting_that_is_zero_or_misspelt_is_refused_and_nothing_is_stored() {
    with_user(|server, _| {
        let rule = |rule: Value| json!({"retention_rules": [rule]});
        for (settings, mention) in [
            (json!({"retention_age_seconds": 0}), "above 0"),
            (json!({"retention_bytes": 0}), "above 0"),
            (json!({"quota_bytes": 0}), "above 0"),
            (json!({"quota_live_sessions": 0}), "above 0"),
            (json!({"quota_bytes": -1}), "quota_bytes"),
            (json!({"quota_bytes": u64::MAX}), "below"),
            (json!({"retention_age": 5}), "unknown field"),
            (rule(json!({"selector": "{}"})), "either"),
            (rule(json!({"selector": "{}", "age_seconds": 0})), "above 0"),
            (rule(json!({"selector": "{}", "age_seconds": 5, "forever": true})), "either"),
            (rule(json!({"selector": "{}", "age": 5})), "unknown field"),
            (rule(json!({"selector": " ", "age_seconds": 5})), "empty"),
            (rule(json!({"selector": "{a=b}", "age_seconds": 5})), "in rule 1, the selector needs"),
            (json!({"retention_rules": vec![json!({"selector": "{}", "forever": true}); 2]}), "two rules"),
            (json!({"retention_rules": vec![json!({"selector": "{}", "forever": true}); 33]}), "limit is 32"),
        ] {
            patch(server, "default", settings.clone()).expect_problem(400, "invalid_request", mention);
            let mut new = settings;
            new["name"] = json!("new");
            server.send("POST", "projects", new.to_string()).expect_problem(400, "invalid_request", mention);
        }
        assert_has(&server.items("projects").into(), json!([{"name": "default", "retention_rules": []}]));
        assert!(server.items("audit").is_empty());
    });
}

/// The four figures of usage, added up over the list of sessions.
fn add_up(api: &Api, is_counted: impl Fn(&Value) -> bool) -> Value {
    let sessions: Vec<_> = api.items("sessions").into_iter().filter(is_counted).collect();
    let bytes = |session: &Value| session["stored_bytes"].as_u64().unwrap();
    json!({
        "sessions": sessions.len(),
        "live_sessions": sessions.iter().filter(|session| session["state"] == "live").count(),
        "stored_bytes": sessions.iter().map(bytes).sum::<u64>(),
        "pinned_bytes": sessions.iter().filter(|session| session["pinned"] == true).map(bytes).sum::<u64>(),
    })
}

#[test]
fn usage_is_the_sum_over_the_sessions() {
    on_both_databases(|database| {
        let Teams { root, a, b, server: _server } = Teams::start(database, &[]);
        let agent = member(&root, "agent", "ingest", "a");
        record(&b, "other", json!({}), 9000);
        record(&agent, "run", json!({"service_name": "shop"}), 90_000);
        let pinned = record(&a, "shop", json!({}), 5000);
        let live = [json!({}), json!({"pinned": "true", "note": r#""pinned":true"#})].map(|labels| {
            let session = a.create(json!({"name": "game", "labels": labels}));
            a.put_batch(&session, 0, noisy_batch(2, 2000).to_string());
            session
        });
        for session in [&pinned, &live[0]] {
            a.send("PATCH", session, r#"{"pinned": true}"#).expect(200);
        }

        let project = a.get("projects/a");
        let pinned_bytes = stored_bytes(&a, &pinned) + stored_bytes(&a, &live[0]);
        assert_has(&project, json!({"sessions": 4, "live_sessions": 2, "pinned_bytes": pinned_bytes}));
        assert_has(&project, add_up(&a, |_| true));
        assert_has(&root.items("projects").into(), json!([project, add_up(&b, |_| true), {"sessions": 0}]));
        assert_eq!(a.sql("SELECT count(*), count(*) FILTER (WHERE state = 'live') FROM sessions"), json!([[4, 2]]));
        let sum = "SELECT CAST(sum(stored_bytes) AS BIGINT) FROM sessions WHERE project = 'a'";
        assert_eq!(project["stored_bytes"], database.sql(sum));

        let by_service = a.items("projects/a/usage");
        assert_eq!(column(&by_service, "name"), json!(["shop", "game"]));
        assert_has(
            &by_service.into(),
            json!([add_up(&a, |it| it["name"] != "game"), add_up(&a, |it| it["name"] == "game")]),
        );
        let by_sender = root.items("projects/a/usage?by=sender");
        assert_eq!(column(&by_sender, "name"), json!(["agent", "team-a"]));
        assert_has(&by_sender.into(), json!(["agent", "team-a"].map(|name| add_up(&a, |it| it["sent_by"] == name))));
        let csv = root.fetch("projects?format=csv").text();
        assert!(csv.starts_with(r#""name","sessions","live_sessions","#) && csv.lines().count() == 4, "{csv}");
    });
}

#[test]
fn the_commands_take_sizes_and_times_as_people_type_them() {
    with_user(|server, user| {
        let rules = ["--retention-rule", "7d", r#"event="pr""#, "--retention-rule", "forever", r#"branch="main""#];
        let create = ["project", "create", "game", "--quota-size", "100GiB", "--retention-age", "30d"];
        let printed = user.run(0, &[&create[..], &rules].concat()).stdout;
        assert!(printed.contains(r#"100.0 GiB  7d event="pr", forever branch="main", 30d"#), "{printed}");
        let rules = json!([{"selector": r#"event="pr""#, "age_seconds": 604_800}, {"forever": true}]);
        let expected =
            json!({"quota_bytes": 100_u64 << 30, "retention_age_seconds": 2_592_000, "retention_rules": rules});
        assert_has(
            &user.run(0, &["project", "list", "--json"]).json(),
            json!({"items": [{"name": "default"}, expected]}),
        );
        user.run(0, &["project", "set", "game", "--quota-size", "none", "--no-retention-rules"]);
        let expected = json!({"quota_bytes": null, "retention_age_seconds": 2_592_000, "retention_rules": []});
        assert_has(&server.get("projects/game"), expected);

        user.run(2, &["project", "set", "game", "--quota-size", "100"]).says("give a unit");
        user.run(2, &["project", "set", "game", "--retention-age", "0d"]).says("`none` clears");
        user.run(1, &["project", "set", "game", "--retention-rule", "a='b'", "7d"]).says("takes a time");
        user.run(1, &["project", "set", "game"]).says("give a setting");
        user.run(1, &["project", "set", "gone", "--retention-age", "1d"]).says("no project gone");

        record(server, "nightly", json!({}), 5000);
        let printed = user.run(0, &["project", "set", "default", "--retention-size", "1KiB", "--dry-run"]).stdout;
        assert!(printed.contains("nightly  retention_bytes") && printed.contains("would delete 1 of"), "{printed}");
        assert!(user.run(0, &["project", "usage", "default"]).stdout.ends_with("0 B  nightly\n"));
        assert_eq!(names(server), json!(["nightly"]));
    });
}
