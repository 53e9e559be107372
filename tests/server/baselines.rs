//! What a comparison or a trend rests on: its sessions, its metric, and work that never finished.

use serde_json::{Value, json};

use crate::across::{id, timed};
use crate::flamegraphs::sample;
use crate::harness::{assert_has, column, on_both};

#[test]
fn a_base_selector_takes_neither_the_head_nor_other_services() {
    on_both(|server| {
        let record = |service: &str, duration_ns| {
            server.record(json!({"name": service, "labels": {"branch": "main"}}), timed(&[("frame", &[duration_ns])]))
        };
        let [older, newer] = [record("game", 90), record("game", 110)];
        let editor = record("editor", 1000);
        let head = record("game", 186);
        let sides = format!(r#"base={{branch="main"}}&head={}"#, id(&head));
        let used = json!({"base": {"sessions": [id(&newer), id(&older)], "other_services": false}, "head": {"sessions": [id(&head)]}});
        for route in ["compare", "compare/flamegraph"] {
            assert_has(&server.get(&format!("{route}?{sides}")), used.clone());
        }
        assert_eq!(server.get(&format!("compare?{sides}"))["items"][0]["total_change"], 0.86);
        let gate = server.get(&format!(r#"check?baseline={{branch="main"}}&session={}"#, id(&head)));
        assert_eq!(gate["baselines"], used["base"]["sessions"]);

        let one = json!({"used": 1, "truncated": true, "sessions": [id(&newer)]});
        assert_has(&server.get(&format!("compare?{sides}&max_sessions=1"))["base"], one);
        let alone = server.get(&format!(r#"compare?base={{branch="main"}}&head={}"#, id(&editor)));
        assert_has(&alone["base"], json!({"used": 3, "other_services": true}));
        let same = server.fetch(r#"compare?base={branch="main"}&head={branch="main"}"#);
        same.expect_problem(404, "not_found", "apart from those in head");
    });
}

#[test]
fn a_side_may_be_several_ids_and_a_base_selector_may_end_at_a_time() {
    on_both(|server| {
        let record = |duration_ns| server.record(json!({"name": "game"}), timed(&[("frame", &[duration_ns])]));
        let runs = [90, 110, 140, 160].map(record);
        let [a, b, c, d] = runs.each_ref().map(|run| id(run));
        let listed = server.get(&format!("compare?base={a},{b},{a}&head={c},{d}"));
        assert_has(&listed, json!({"base": {"sessions": [b, a]}, "items": [{"base_total": 100, "head_total": 150}]}));
        let too_many = server.fetch(&format!("compare?base={a},{b}&head={c}&max_sessions=1"));
        too_many.expect_problem(400, "invalid_request", "base has 2 ids");

        let created = server.get(&runs[2])["created_at"].clone();
        let earlier = server.get(&format!("compare?base={{}}&head={c}&base_to={}", created.as_str().unwrap()));
        let sessions = earlier["base"]["sessions"].as_array().unwrap();
        assert!(sessions.contains(&json!(a)) && !sessions.contains(&json!(d)), "{earlier}");
    });
}

#[test]
fn a_change_is_of_the_means_before_they_are_rounded() {
    on_both(|server| {
        let [_, _, head] = [1, 2, 3].map(|value| server.record(json!({}), json!({"samples": [sample("f", value)]})));
        assert_eq!(server.get(&format!("compare?base={{}}&head={}", id(&head)))["items"][0]["total_change"], 1.0);
    });
}

#[test]
fn the_table_the_flame_graph_and_the_trend_choose_one_metric_that_the_name_has() {
    let batch = |span_ns: i64, cpu_ns: i64| {
        let mut batch = timed(&[("draw", &[span_ns])]);
        let heap = json!({"metric": "heap", "unit": "bytes", "stack": ["load"], "value": 64});
        batch["samples"] = json!([heap, sample("draw;fib", cpu_ns)]);
        batch
    };
    on_both(|server| {
        let [base, head] = [batch(100, 50), batch(200, 20)].map(|batch| server.record(json!({}), batch));
        let get =
            |route: &str, query: &str| server.get(&format!("{route}?base={}&head={}&{query}", id(&base), id(&head)));
        assert_has(&get("compare", ""), json!({"metric": "time", "items": [{"total_change": 1.0}]}));
        assert_has(&get("compare/flamegraph", ""), json!({"metric": "time", "items": [{"head_total": 200}, {}]}));
        assert_has(&server.get("trend?name=draw&metric=time"), json!({"metric": "time", "kind": "span"}));

        assert_has(&get("compare", "name=fib"), json!({"metric": "cpu", "items": [{"total_change": -0.6}]}));
        assert_eq!(get("compare/flamegraph", "focus=fib")["metric"], "cpu");
        let trend = json!({"metric": "cpu", "unit": "ns", "items": [{"value": 50}, {"value": 20}]});
        assert_has(&server.get("trend?name=fib"), trend);
        assert_eq!(server.get("trend?name=load")["metric"], "heap");
    });
}

#[test]
fn a_run_that_hangs_is_unfinished_and_never_an_improvement() {
    let span = |name: &str, start_ns: i64, duration_ns: i64| json!({"name": name, "start_ns": start_ns, "duration_ns": duration_ns});
    let item = |answer: &Value, name: &str| {
        answer["items"].as_array().unwrap().iter().find(|item| item["name"] == name).cloned().unwrap()
    };
    on_both(|server| {
        let steps = (0..50).map(|step| span("step", 10 * step, 10));
        let spans: Vec<_> = steps.chain([span("load", 500, 100), span("save", 600, 10)]).collect();
        let base = server.record(json!({}), json!({"spans": spans}));
        let hung_until = |now_ns: i64| {
            let open = json!([{"name": "load", "start_ns": 10}]);
            json!({"spans": [span("step", 0, 10)], "open_spans": open, "counters": [{"name": "tick", "value": 1, "time_ns": now_ns}]})
        };
        for (now_ns, change) in [(12, Value::Null), (1010, json!(9.0))] {
            let head = server.create(json!({}));
            server.put_batch(&head, 0, hung_until(now_ns).to_string());
            let answer = server.get(&format!("compare?base={}&head={}", id(&base), id(&head)));
            assert_eq!(answer["head"]["unfinished"], 1);
            let load =
                json!({"status": "unfinished", "head_total": now_ns - 10, "head_count": 0.0, "total_change": change});
            assert_has(&item(&answer, "load"), load);
            for cut_short in ["step", "save"] {
                assert_has(&item(&answer, cut_short), json!({"status": "unfinished", "total_change": null}));
            }
            assert_eq!(server.get(&format!("{head}/flamegraph"))["total"], now_ns);
            let graph = server.items(&format!("compare/flamegraph?base={}&head={}", id(&base), id(&head)));
            assert_eq!(column(&graph, "unfinished"), json!([true, true, true, true]));
        }
        let trend = server.items("trend?name=load");
        assert_eq!(
            (column(&trend, "value"), column(&trend, "unfinished")),
            (json!([100, 2, 1000]), json!([false, true, true]))
        );

        let finished = server.record(json!({}), hung_until(1010));
        let gate = server.get(&format!("check?baseline={{}}&session={}", id(&finished)));
        assert_eq!((&gate["verdict"], &item(&gate, "load")["verdict"]), (&json!("regression"), &json!("unfinished")));
    });
}

#[test]
fn a_span_whose_end_was_lost_is_not_taken_for_a_hang() {
    let spans = json!([
        {"name": "main", "start_ns": 0, "duration_ns": 10},
        {"name": "lost", "start_ns": 1, "open": true},
        {"name": "step", "start_ns": 2, "duration_ns": 1},
        {"name": "later", "start_ns": 90, "duration_ns": 10},
    ]);
    on_both(|server| {
        let session = server.record(json!({}), json!({"spans": spans}));
        assert_eq!(column(&server.items(&format!("{session}/flamegraph")), "total"), json!([20, 10, 10, 1]));
        assert_eq!(server.get(&format!("{session}/flamegraph?from_ns=20&to_ns=95"))["total"], 5);
        assert_has(&server.get("trend?name=lost")["items"], json!([{"value": null, "unfinished": true}]));
    });
}

/// A Chrome trace of `frames` frames that each draw, and then of a `save` unless the program hangs in the next frame.
fn frames_then(frames: i64, hangs: bool) -> String {
    let event =
        |phase: &str, name: &str, time_us: i64| json!({"ph": phase, "name": name, "ts": time_us, "pid": 1, "tid": 1});
    let frame = |at: i64| {
        [event("B", "frame", at), event("B", "draw", at + 1), event("E", "draw", at + 6), event("E", "frame", at + 9)]
    };
    let end_us = 10 * frames;
    let last = if hangs {
        [event("B", "frame", end_us), event("B", "load", end_us + 1)]
    } else {
        [event("B", "save", end_us), event("E", "save", end_us + 5)]
    };
    json!({"traceEvents": (0..frames).flat_map(|index| frame(10 * index)).chain(last).collect::<Vec<_>>()}).to_string()
}

#[test]
fn the_whole_file_of_a_hung_run_is_neither_an_improvement_nor_a_baseline() {
    on_both(|server| {
        let [good, hung, next] =
            [(100, false), (2, true), (100, false)].map(|(frames, hangs)| server.upload(frames_then(frames, hangs)));
        assert_eq!(server.get(&hung)["state"], "complete");
        let sides = format!("base={}&head={}", id(&good), id(&hung));
        let items = server.items(&format!("compare?{sides}"));
        assert_eq!(column(&items, "status"), json!(vec!["unfinished"; 4]));
        assert!(items.iter().all(|item| item["total_change"].is_null()));
        let early = server.items(&format!("compare?{sides}&metric=time&to_ns=15000"));
        assert_eq!(column(&early, "status"), json!(["both", "both"]));
        assert_eq!(column(&server.items("trend?name=draw&stat=total"), "unfinished"), json!([false, true, false]));
        assert_eq!(server.get(&format!("check?baseline={{}}&session={}", id(&hung)))["verdict"], "regression");

        let later = server.get(&format!("compare?base={{}}&head={}&name=draw", id(&next)));
        assert_has(&later, json!({"base": {"sessions": [id(&good)]}, "items": [{"total_change": 0.0}]}));
    });
}

#[test]
fn a_head_of_several_services_is_compared_with_the_same_mix_of_them() {
    on_both(|server| {
        for (branch, service) in
            [("main", "a"), ("main", "a"), ("main", "a"), ("main", "b"), ("pr", "c"), ("pr", "a"), ("pr", "b")]
        {
            server.record(json!({"name": service, "labels": {"branch": branch}}), timed(&[(service, &[100])]));
        }
        let answer = server.get(r#"compare?base={}&head={branch="pr"}"#);
        let same = json!({"total_change": 0.0});
        assert_has(
            &answer,
            json!({"base": {"used": 2}, "head": {"used": 2, "truncated": true}, "items": [same, same]}),
        );
    });
}

#[test]
fn a_name_is_compared_in_a_metric_that_the_base_has_too() {
    on_both(|server| {
        let wall = json!({"metric": "wall", "unit": "ns", "stack": ["f"], "value": 64});
        let [base, head] = [json!([sample("f", 10)]), json!([wall, sample("f", 20)])]
            .map(|samples| server.record(json!({}), json!({"samples": samples})));
        let answer = server.get(&format!("compare?base={}&head={}&name=f", id(&base), id(&head)));
        assert_has(&answer, json!({"metric": "cpu", "items": [{"total_change": 1.0}]}));
    });
}
