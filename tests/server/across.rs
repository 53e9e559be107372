//! Comparisons and trends.

use serde_json::{Value, json};

use crate::flamegraphs::sample;
use crate::harness::{assert_has, column, on_both};

/// A batch with these spans, one after another on a track for each name.
pub fn timed(spans: &[(&str, &[i64])]) -> Value {
    let spans = spans.iter().flat_map(|(name, durations)| {
        (0i64..).zip(*durations).map(move |(index, duration_ns)| json!({"name": name, "track": name, "start_ns": index << 32, "duration_ns": duration_ns}))
    });
    json!({"spans": spans.collect::<Vec<_>>()})
}

pub fn id(session: &str) -> &str {
    session.trim_start_matches("sessions/")
}

#[test]
fn a_comparison_gives_both_sides_the_change_and_what_came_and_went() {
    on_both(|server| {
        let main = json!({"labels": {"branch": "main"}});
        server.record(main.clone(), timed(&[("draw", &[100, 100, 100]), ("old", &[8])]));
        server.record(main, timed(&[("draw", &[100, 400])]));
        let head = server.record(json!({}), timed(&[("draw", &[150, 150, 300]), ("new", &[50])]));
        let path = format!(r#"compare?base={{branch="main"}}&head={}"#, id(&head));
        let draw = json!({"name": "draw", "status": "both", "base_count": 2.5, "head_count": 3.0, "base_total": 400,
            "head_total": 600, "total_change": 0.5, "base_p50": 100, "head_p50": 150, "p50_change": 0.5, "base_p99": 400});
        let new =
            json!({"name": "new", "status": "appeared", "base_total": null, "head_self": 50, "total_change": null});
        let old = json!({"name": "old", "status": "vanished", "base_total": 4, "head_count": null});
        assert_has(&server.get(&path), json!({"kind": "span", "base": {"used": 2}, "items": [draw, new, old]}));
        assert_eq!(column(&server.items(&format!("{path}&limit=1")), "name"), json!(["draw", "new", "old"]));

        let [before, after] =
            [10, 30].map(|value| server.record(json!({}), json!({"samples": [sample("main;work", value)]})));
        let work = json!({"base_self": 10, "head_self": 30, "self_change": 2.0, "head_p50": null});
        assert_has(
            &server.get(&format!("compare?base={}&head={}&name=work", id(&before), id(&after))),
            json!({"kind": "function", "metric": "cpu", "items": [work]}),
        );

        let against = |base: &str| server.fetch(&format!("compare?base={base}&head={}", id(&head)));
        against(r#"{branch="none"}"#).expect_problem(404, "not_found", "matches base");
        against("").expect_problem(400, "invalid_request", "base must be");
        against(id(&before)).expect_problem(404, "not_found", "no metric named");
    });
}

#[test]
fn a_trend_is_the_same_from_rollups_and_from_live_sessions() {
    let batch = |run: i64| {
        let mut batch = timed(&[("draw", &[10 * run, 20 * run, 90 * run])]);
        let heap = |time_ns: i64, value: i64| json!({"metric": "heap", "unit": "bytes", "kind": "snapshot", "stack": ["fib"], "value": value, "time_ns": time_ns});
        batch["samples"] =
            json!([sample("main;fib;fib", 5 * run), sample("main;fib;log", 1), heap(2, run), heap(1, 99)]);
        batch["counters"] =
            json!([run, 3 * run].map(|value| json!({"name": "queue", "time_ns": value, "value": value})));
        batch.to_string()
    };
    on_both(|server| {
        let sessions = [(1, "a"), (2, "b")].map(|(run, host)| {
            let session = server.create(json!({"labels": {"host": host}}));
            server.put_batch(&session, 0, batch(run));
            session
        });
        server.record(json!({}), timed(&[("unrelated", &[1])]));
        let values = |query: &str| column(&server.items(&format!("trend?{query}")), "value");
        for _ in ["live", "ended"] {
            assert_has(
                &server.get("trend?name=draw&group_by=host"),
                json!({"kind": "span", "stat": "p50", "unit": "ns", "sessions": {"used": 2, "skipped": 1, "truncated": false},
                    "items": [{"session": id(&sessions[0]), "group": "a", "value": 20}, {"group": "b", "value": 40}]}),
            );
            for (query, expected) in [
                ("name=draw&stat=count", json!([3, 3])),
                ("name=draw&stat=p99", json!([90, 180])),
                (r#"name=draw&stat=total&selector={host="b"}"#, json!([240])),
                ("name=fib", json!([6, 11])),
                ("name=fib&stat=self", json!([5, 10])),
                ("name=fib&metric=heap", json!([1, 2])),
                ("name=queue", json!([2.0, 4.0])),
                ("name=queue&stat=max", json!([3.0, 6.0])),
                ("name=queue&kind=span", json!([])),
            ] {
                assert_eq!(values(query), expected, "{query}");
            }
            sessions.iter().for_each(|session| drop(server.finish(session, 1)));
        }
        assert_eq!(values("name=draw&stat=self"), json!([120, 240]));
        assert_has(&server.get("trend?name=draw&max_sessions=2")["sessions"], json!({"used": 1, "truncated": true}));
        server.fetch("trend?name=queue&stat=p50").expect_problem(400, "invalid_request", "counter");

        server.put_batch(&sessions[0], 1, batch(1));
        assert_eq!((values("name=draw&stat=count"), values("name=fib")), (json!([6, 3]), json!([12, 11])));
    });
}

#[test]
fn a_trend_finds_a_name_that_is_too_small_for_the_rollup() {
    let spans: Vec<_> = (1..1100).map(|size| json!({"name": format!("s{size}"), "duration_ns": size})).collect();
    let samples: Vec<_> = (1..1100).map(|size| sample(&format!("f{size}"), size)).collect();
    on_both(|server| {
        server.record(json!({}), json!({"spans": spans, "samples": samples}));
        for (name, value) in [("s1", 1), ("s1099", 1099), ("f2", 2), ("f1099", 1099)] {
            assert_eq!(column(&server.items(&format!("trend?name={name}")), "value"), json!([value]));
        }
    });
}
