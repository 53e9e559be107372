//! Sessions and blocks that cannot match are never read, and no row is lost by that.

use serde_json::{Value, json};

use super::ask;
use crate::across::id;
use crate::damage::{corrupt, of_kind};
use crate::harness::tracy::build;
use crate::harness::{Api, Database, Random, Server, on_both, on_both_databases};

fn record(server: &Api, labels: Value, name: &str) -> String {
    let spans = [json!({"name": name, "track": name, "start_ns": 100, "duration_ns": 5})];
    server.record(json!({"name": name, "labels": labels}), json!({"spans": spans}))
}

/// One of the counts of the scans, by `EXPLAIN ANALYZE`.
fn counted(server: &Api, statement: &str, count: &str) -> u64 {
    let plan = server.sql(&format!("EXPLAIN ANALYZE {statement}"))[0][1].as_str().unwrap().to_owned();
    let number = |rest: &str| rest.split([',', ']']).next().unwrap().parse::<u64>().unwrap();
    plan.split(&format!("{count}=")).skip(1).map(number).sum()
}

#[test]
fn a_damaged_block_fails_only_the_statements_that_may_need_it() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let sound = record(&server, json!({"branch": "main"}), "sound");
        server.record(json!({}), json!({"spans": [{"name": "x", "track": "other", "start_ns": 0, "duration_ns": 1}]}));
        corrupt(database, "blobs", "data", &of_kind("spans"));

        ask(&server, "", "SELECT name FROM spans").expect_problem(500, "damaged_data", "(spans) is damaged");
        for condition in [
            &format!("session_id = '{}'", id(&sound)),
            &format!("session_id LIKE '{}%'", &id(&sound)[..8]),
            "session_id IN (SELECT id FROM sessions WHERE labels['branch'] = 'main')",
            "session_id = (SELECT id FROM sessions WHERE name = 'sound')",
            "start_ns BETWEEN 50 AND 200",
            "start_ns > 5e1",
            "duration_ns > 1",
            "track = 'sound'",
            "track LIKE 's%' OR tid = 4",
        ] {
            assert_eq!(
                server.sql(&format!("SELECT name FROM spans WHERE {condition}")),
                json!([["sound"]]),
                "{condition}"
            );
        }
        let joined = "SELECT name FROM spans JOIN sessions s ON s.id = session_id WHERE s.labels['branch'] = 'main'";
        assert_eq!(server.sql(joined), json!([["sound"]]));
        assert_eq!(server.sql("SELECT count(*), sum(inclusive_ns) FROM span_stats"), json!([[2, 6]]));
    });
}

#[test]
fn parameters_narrow_every_table() {
    on_both(|server| {
        let [first, second, third] = [("a", "main"), ("b", "main"), ("c", "topic")]
            .map(|(name, branch)| record(server, json!({"branch": branch}), name));
        let names = |parameters: &str, condition: &str| {
            let [sessions, others @ ..] = [("sessions", "id"), ("spans", "session_id"), ("span_stats", "session_id")]
                .map(|(table, column)| {
                    format!("SELECT name FROM {table} WHERE {} ORDER BY 1", condition.replace("ID", column))
                })
                .map(|statement| ask(server, &format!("format=csv&{parameters}"), &statement).text());
            assert!(others.iter().all(|other| *other == sessions), "{parameters}: {sessions} {others:?}");
            sessions.replace(['"', '\r', '\n'], "").replacen("name", "", 1)
        };
        let main = r#"selector={branch="main"}"#;
        assert_eq!(names("", "true"), "abc");
        assert_eq!(names(main, "true"), "ab");
        assert_eq!(names(&format!("session={}&session={}&session={0}", id(&first), id(&third)), "true"), "ac");
        assert_eq!(names(&format!("{main}&session={}", id(&third)), "true"), "");
        assert_eq!(names("state=live", "true"), "");
        // A statement cannot reach past them by naming a session.
        let named = format!("ID IN ('{}', '{}', 'none')", id(&second), id(&third));
        assert_eq!(names("", &named), "bc");
        assert_eq!(names(main, &named), "b");
        assert_eq!(names(&format!("session={}", id(&first)), &named), "");

        let missing = "session=00000000-0000-4000-8000-000000000000";
        ask(server, missing, "SELECT 1").expect_problem(404, "not_found", "00000000");
    });
}

#[test]
fn conditions_on_sessions_lose_none_over_several_pages() {
    on_both(|server| {
        for number in 0..520 {
            server.create(json!({"name": format!("run {number}"), "labels": {"parity": (number % 2).to_string()}}));
        }
        let count =
            |condition: &str| server.sql(&format!("SELECT count(*) FROM sessions WHERE {condition}"))[0][0].clone();
        assert_eq!(count("true"), 520);
        assert_eq!(count("labels['parity'] = '1'"), 260);
        assert_eq!(count("labels['service_name'] = 'run 7'"), 1);
        assert_eq!(count("labels['missing'] = ''"), 0);
        assert_eq!(count("labels['missing'] IS NULL"), 520);
        // Each of the two tables looks up the one session.
        let joined = "SELECT count FROM span_stats JOIN sessions s ON s.id = session_id WHERE s.labels['service_name'] = 'run 7'";
        assert_eq!(counted(server, joined, "sessions_listed"), 2);
        let time = server.sql("SELECT created_at FROM sessions WHERE name = 'run 99'")[0][0].clone();
        for (operator, expected) in [("<", 99), ("<=", 100), (">=", 421), (">", 420)] {
            assert_eq!(count(&format!("created_at {operator} '{}'", time.as_str().unwrap())), expected, "{operator}");
        }
    });
}

#[test]
fn only_the_blocks_that_can_match_are_read() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.capture(&build("0.15.0", "flood", &[]), &["600000", "2"]);
    let all = counted(&server, "SELECT max(name) FROM spans", "blocks_read");
    let last_ns = server.sql("SELECT max(start_ns) FROM spans")[0][0].clone();
    assert!(all >= 10, "{all}");
    for statement in [
        "SELECT max(name) FROM spans WHERE track = 'flood-0'",
        &format!("SELECT name FROM spans WHERE start_ns >= {last_ns}"),
        &format!("SELECT parent FROM spans WHERE start_ns >= {last_ns}"),
        "SELECT name FROM spans ORDER BY start_ns LIMIT 3",
    ] {
        let read = counted(&server, statement, "blocks_read");
        assert!((1..all).contains(&read), "{read} of {all}: {statement}");
    }
    assert_eq!(counted(&server, "SELECT * FROM steps", "sessions_opened"), 0);
}

/// A condition in `FILTER` never reaches the scan.
#[test]
fn random_conditions_give_what_they_give_without_pushdown() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let random = &mut Random(17);
    let mut maybe = |bound: usize| Some(random.below(bound + 1) as i64).filter(|number| *number < bound as i64);
    for _ in 0..12 {
        let mut batch = json!({"spans": [], "messages": [], "steps": [], "flows": []});
        for index in 0..2 {
            let track = maybe(3).map(|track| format!("t{track}"));
            let named = track.clone().unwrap_or("main".to_owned());
            let end = |time_ns: Option<i64>| json!({"track": named, "time_ns": time_ns.unwrap_or(0)});
            let events = [
                ("spans", json!({"name": "a", "track": named, "start_ns": maybe(9), "duration_ns": maybe(9)})),
                ("messages", json!({"text": "m", "track": track, "time_ns": maybe(9)})),
                (
                    "steps",
                    json!({"index": index + maybe(9).unwrap_or(0), "function": "f", "file": "a", "line": 1, "time_ns": maybe(9)}),
                ),
                ("flows", json!({"from": end(maybe(9)), "to": end(maybe(9))})),
            ];
            events.into_iter().for_each(|(list, event)| batch[list].as_array_mut().unwrap().push(event));
        }
        server.record(json!({}), batch);
    }
    let columns = [
        ("spans", "start_ns"),
        ("spans", "duration_ns"),
        ("messages", "time_ns"),
        ("steps", "time_ns"),
        ("steps", "index"),
        ("flows", "from_ns"),
        ("flows", "to_ns"),
    ];
    let mut conditions = Vec::new();
    for (table, column) in columns {
        conditions
            .extend(["<", "=", ">=", "<>"].map(|operator| (table, format!("{column} {operator} {}", random.below(9)))));
        conditions.push((table, format!("{column} IS NULL OR {column} > 7")));
    }
    for test in ["track IS NULL", "track = 't1'", "track <> 't1'", "coalesce(track, 't2') = 't2'", "pid IS NULL"] {
        conditions.extend(["spans", "messages"].map(|table| (table, test.to_owned())));
    }
    for (table, condition) in conditions {
        let unpushed = format!("SELECT count(*) FILTER (WHERE {condition}) FROM {table}");
        assert_eq!(
            server.sql(&format!("SELECT count(*) FROM {table} WHERE {condition}")),
            server.sql(&unpushed),
            "{unpushed}"
        );
    }
}
