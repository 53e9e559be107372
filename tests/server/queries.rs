//! The lists within a session, both from the tail of a live one and from the blocks of an ended one.

use serde_json::{Value, json};

use crate::harness::{Random, Server, assert_has, column, on_both};

/// Runs `check` on a session of this batch while it is live, and again when it has ended.
pub fn live_and_ended(batch: Value, check: impl Fn(&dyn Fn(&str) -> Vec<Value>, &Server, &str)) {
    on_both(|server| {
        let session = server.create(json!({}));
        server.put_batch(&session, 0, batch.to_string());
        for _ in ["live", "ended"] {
            check(&|query| server.items(&format!("{session}/{query}")), server, &session);
            server.finish(&session, 1);
        }
    });
}

#[test]
fn spans_and_statistics_are_narrowed_by_name_track_time_and_duration() {
    let batch = json!({"spans": [
        {"name": "load", "track": "io", "start_ns": -10, "duration_ns": 50, "file": "a.rs", "line": 1},
        {"name": "load", "track": "main", "start_ns": 0, "duration_ns": 30, "file": "b.rs", "line": 2},
        {"name": "parse", "track": "main", "start_ns": 40, "duration_ns": 5, "attributes": {"errno": "ENOENT", "fd": 3}},
        {"name": "hang", "track": "main", "start_ns": 60, "open": true},
        {"name": "untimed", "track": "main"},
    ]});
    live_and_ended(batch, |list, server, session| {
        let starts = |query: &str| column(&list(&format!("spans?limit=1&{query}")), "start_ns");
        assert_eq!(starts(""), json!([null, -10, 0, 40, 60]));
        for text in ["PARS", "noent", "fd=3"] {
            assert_eq!(starts(&format!("text={text}")), json!([40]), "{text}");
        }
        for query in ["text=errno", "text=errno=3", "search=noent"] {
            assert_eq!(starts(query), json!([]), "{query}");
        }
        assert_eq!(starts("order=latest"), json!([60, 40, 0, -10, null]));
        assert_eq!(starts("order=slowest&min_duration_ns=5"), json!([-10, 0, 40]));
        assert_eq!(starts("name=load&track=main"), json!([0]));
        assert_eq!(starts("from_ns=0&to_ns=60"), json!([-10, 0, 40]));
        assert_eq!(starts("from_ns=0&to_ns=60&range=starts"), json!([0, 40]));
        assert_eq!(starts("attribute=fd>2&attribute=errno!=EPERM"), json!([40]));
        server.fetch(&format!("{session}/spans?attribute=fd>x")).expect_problem(400, "invalid_request", "not a number");
        for (condition, cause) in
            [("fd 3", "no operator"), ("fd=3ms", "are numbers"), ("fd=3ms&format=csv", "are numbers")]
        {
            server.fetch(&format!("{session}/spans?attribute={condition}")).expect_problem(
                400,
                "invalid_request",
                cause,
            );
        }
        assert_eq!(starts("open=true"), json!([60]));
        assert_eq!(starts("search=ARS&attribute=errno=ENOENT&attribute=fd=3"), json!([40]));
        assert_eq!(starts("attribute=errno=EPERM"), json!([]));

        let whole = json!([{"name": "load", "total_ns": 80}, {"name": "parse"}, {"name": "untimed", "count": 1, "total_ns": null}]);
        assert_has(&json!(list("stats?limit=2")), whole);
        assert_has(
            &json!(list("stats?by=site&name=load")),
            json!([{"file": "a.rs", "line": 1}, {"file": "b.rs", "total_ns": 30}]),
        );
        assert_eq!(column(&list("stats?track=io"), "total_ns"), json!([50]));
        assert_eq!(column(&list("stats?from_ns=0&to_ns=1"), "total_ns"), json!([30]));
        assert_has(&json!(list("tracks")), json!([{"id": "io", "name": "io", "spans": 1}, {"id": "main", "spans": 3}]));
        server.fetch(&format!("{session}/spans?track=gpu")).expect_problem(404, "not_found", "no track \"gpu\"");
    });
}

#[test]
fn messages_counters_and_flows_come_back() {
    let batch = json!({
        "messages": [{"text": "Late", "time_ns": 9, "level": "error", "track": "main"}, {"text": "early", "time_ns": 1}],
        "counters": [
            {"name": "queue", "unit": "bytes", "time_ns": 5, "value": 2.5},
            {"name": "queue", "unit": "bytes", "time_ns": 1, "value": -1},
            {"name": "load", "time_ns": 2, "value": 0.1},
        ],
        "flows": [{"name": "launch", "from": {"track": "main", "time_ns": 1}, "to": {"track": "gpu", "time_ns": 8, "span_id": 255}}],
    });
    live_and_ended(batch, |list, _, _| {
        assert_eq!(column(&list("messages"), "text"), json!(["early", "Late"]));
        assert_has(&json!(list("messages?level=warning&search=late")), json!([{"track": "main", "time_ns": 9}]));
        let queue = json!({"name": "queue", "unit": "bytes", "count": 2, "min": -1.0, "max": 2.5});
        assert_has(&json!(list("counters")), json!([{"name": "load", "min": 0.1}, queue]));
        assert_eq!(column(&list("counters/points?name=queue"), "value"), json!([-1.0, 2.5]));
        assert_eq!(column(&list("counters/points?from_ns=2"), "name"), json!(["load", "queue"]));
        let flow =
            json!([{"name": "launch", "from": {"track": "main"}, "to": {"time_ns": 8, "span_id": "00000000000000ff"}}]);
        assert_has(&json!(list("flows?track=gpu&from_ns=8")), flow);
        assert!(list("flows?track=gpu&to_ns=8").is_empty());
    });
}

#[test]
fn pages_over_many_blocks_hold_every_span_once_and_quantiles_are_within_one_percent() {
    on_both(|server| {
        let session = server.create(json!({}));
        let mut random = Random(7);
        let mut sent = Vec::new();
        for number in 0..5 {
            let shapes: Vec<_> =
                (0..200).map(|_| (random.below(50) as i64, 1 << random.below(30) | random.below(9) as i64)).collect();
            let span = |&(start, ns): &(i64, i64)| json!({"name": "a", "start_ns": start, "duration_ns": ns, "depth": 0, "self_ns": ns});
            server.put_batch(
                &session,
                number,
                json!({"spans": shapes.iter().map(span).collect::<Vec<_>>()}).to_string(),
            );
            sent.extend(shapes);
            // Each finish makes a block.
            server.finish(&session, number + 1);
        }
        let listed = |order: &str| -> Vec<(i64, i64)> {
            let spans = server.items(&format!("{session}/spans?limit=37&order={order}"));
            spans
                .iter()
                .map(|span| (span["start_ns"].as_i64().unwrap(), span["duration_ns"].as_i64().unwrap()))
                .collect()
        };
        sent.sort_by_key(|&(start, ns)| (start, -ns));
        assert_eq!(listed("time"), sent);
        sent.sort_by_key(|&(start, ns)| (-ns, start));
        assert_eq!(listed("slowest"), sent);

        let stats = &server.items(&format!("{session}/stats"))[0];
        assert_eq!(stats, &server.items(&format!("{session}/stats?from_ns=0"))[0]);
        for (field, rank) in [("p50_ns", 500), ("p90_ns", 900), ("p99_ns", 990)] {
            let exact = sent[1000 - rank].1;
            assert!((stats[field].as_i64().unwrap() - exact).abs() <= exact / 100, "{field} of {stats} is not {exact}");
        }
    });
}

#[test]
fn a_cursor_outlives_new_batches_and_the_nesting_pass() {
    on_both(|server| {
        let session = server.create(json!({}));
        let span = |(name, start_ns): (&str, i64)| json!({"name": name, "start_ns": start_ns, "duration_ns": 1});
        server.put_batch(&session, 0, json!({"spans": ([("a", 10), ("b", 20), ("c", 30)].map(span))}).to_string());
        let cursor = server.get(&format!("{session}/spans?limit=2"))["next_cursor"].clone();
        let next = format!("{session}/spans?cursor={}", cursor.as_str().unwrap());
        server.put_batch(&session, 1, json!({"spans": [span(("early", 0))]}).to_string());
        for _ in ["live", "ended"] {
            assert_eq!(column(&server.items(&next), "name"), json!(["c"]));
            server.finish(&session, 2);
        }
        server.fetch(&format!("{next}&order=slowest")).expect_problem(400, "invalid_request", "another order");
    });
}

#[test]
fn events_that_all_tie_page_in_their_order_both_ways() {
    let texts: Vec<_> = (0..7).map(|number| json!({"text": number.to_string()})).collect();
    live_and_ended(json!({"messages": texts}), |list, _, _| {
        assert_eq!(column(&list("messages?limit=2"), "text"), json!(["0", "1", "2", "3", "4", "5", "6"]));
        assert_eq!(column(&list("messages?limit=3&order=latest"), "text"), json!(["6", "5", "4", "3", "2", "1", "0"]));
    });
}

#[test]
fn values_of_one_name_in_different_units_are_never_added() {
    let sample = |unit: &str, value: i64| json!({"stack": ["a"], "metric": "m", "unit": unit, "value": value});
    let point = |unit: &str, value: i64| json!({"name": "c", "unit": unit, "value": value});
    let batch = json!({"samples": [sample("ms", 1), sample("ns", 5)], "counters": [point("kB", 1), point("B", 1000)]});
    live_and_ended(batch, |list, _, _| {
        assert_has(&json!(list("counters")), json!([{"name": "c", "max": 1.0}, {"name": "c (B)", "max": 1000.0}]));
        assert_eq!(column(&list("metrics"), "name"), json!(["m", "m (ns)"]));
        assert_eq!(column(&list("top?metric=m"), "self"), json!([1]));
    });
}

#[test]
fn an_open_span_with_no_start_is_listed_as_open() {
    let spans = json!([{"name": "done", "start_ns": 0, "duration_ns": 5}, {"name": "hang", "open": true}]);
    live_and_ended(json!({"spans": spans}), |list, _, _| {
        assert_eq!(column(&list("spans?open=true"), "name"), json!(["hang"]));
    });
}
