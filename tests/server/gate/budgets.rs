//! Fixed bounds, which need no baseline.

use serde_json::{Value, json};

use super::game::{GAME, Game};
use crate::across::id;
use crate::flamegraphs::sample;
use crate::harness::{Api, assert_has, column, on_both};

fn judge(server: &Api, session: &str, budgets: &str) -> Value {
    server.send("POST", &format!("check?session={}", id(session)), budgets.to_owned()).expect(200)
}

#[test]
fn a_budget_bounds_any_figure_of_a_trend() {
    on_both(|server| {
        let session = Game { hitch_every: 25, ..GAME }.record(server, "main");
        for (budget, verdict, kind, value) in [
            ("p95(Frame) <= 2ms", "met", "frame", 2e6),
            ("p50(physics) < 200us", "broken", "span", 200e3),
            ("p50(update) >= 242us", "met", "span", 242e3),
            ("p97(Frame) < 21.9ms", "broken", "frame", 21.96e6),
            ("max(Frame) < 16ms", "broken", "frame", 21.96e6),
            ("count(Frame) >= 100", "met", "frame", 100.0),
            ("count(draw) <= 2000", "met", "span", 2000.0),
            ("count(draw) < 2,000", "broken", "span", 2000.0),
            ("total(physics) <= 20ms", "met", "span", 20e6),
            ("self(update) > 0", "broken", "span", 0.0),
            ("total(assets) < 2us", "met", "lock", 1000.0),
            ("max(memory.default) < 1MiB", "broken", "counter", 1_058_576.0),
            ("leak(memory.default) <= 10kB", "met", "pool", 10_000.0),
            ("total(duration) < 0.25s", "broken", "session", 279.84e6),
            ("total(physics) < 20%", "met", "span", 100.0 * 20e6 / 124.04e6),
        ] {
            let gate = server.get(&format!("check?session={}&budget={}", id(&session), budget.replace('%', "%25")));
            let item = json!({"budget": budget, "verdict": verdict, "kind": kind, "value": value});
            assert_has(
                &gate,
                json!({"verdict": if verdict == "met" { "pass" } else { "regression" }, "budgets": [item]}),
            );
        }
    });
}

#[test]
fn a_function_has_a_share_and_a_counter_keeps_its_own_unit() {
    on_both(|server| {
        let heap = json!({"stack": ["main.parse"], "metric": "heap", "unit": "bytes", "value": 4096});
        let samples = [sample("main;main.parse", 250), sample("main;main.parse;lex", 250), sample("main", 500), heap];
        let counters =
            json!([{"name": "lag", "unit": "ms", "value": 20}, {"name": "load", "unit": "percent", "value": 70}]);
        let session = server.record(json!({}), json!({"samples": samples, "counters": counters}));
        let file = r#"self(main.parse) < 20%
            total(main.parse) <= 50%
            self(main.parse){metric="heap"} < 5KiB
            max(lag) < 0.03s
            mean(load) < 60%"#;
        let gate = judge(server, &session, file);
        let items = gate["budgets"].as_array().unwrap();
        assert_eq!(column(items, "verdict"), json!(["broken", "met", "met", "met", "broken"]));
        assert_eq!(column(items, "value"), json!([25.0, 50.0, 4096.0, 20.0, 70.0]));
        assert_eq!((&gate["reason"], &items[3]["limit"]), (&json!("2 of 5 budgets are broken"), &json!(30.0)));
    });
}

#[test]
fn a_budget_takes_the_file_with_the_largest_figure_and_the_fastest_span_that_ended() {
    on_both(|server| {
        let folded = "parse (a.py:1);lex (a.py:9) 60\nparse (a.py:1) 10\nparse (b.py:1) 30\n";
        let profile = Api::path_of(&server.send("POST", "uploads", folded).expect(201));
        let items = json!([{"name": "parse", "verdict": "broken", "file": "b.py", "value": 30.0}, {"file": "a.py", "value": 70.0}]);
        assert_has(&judge(server, &profile, "self(parse) < 20%\ntotal(parse) < 80%"), json!({"budgets": items}));

        let spans =
            json!([{"name": "a", "start_ns": 0, "duration_ns": 1000}, {"name": "a", "start_ns": 1000, "open": true}]);
        let stopped = server.record(json!({}), json!({"spans": spans}));
        assert_eq!(judge(server, &stopped, "min(a) > 500ns")["verdict"], "pass");
    });
}

#[test]
fn a_budget_that_cannot_be_judged_never_passes() {
    on_both(|server| {
        let session = GAME.record(server, "main");
        for (budget, why) in [
            ("p99(frame) < 16ms", r#"the nearest name is "Frame""#),
            ("count(phisycs) < 1", r#"the nearest name is "physics""#),
            ("leak(default) < 1MB", r#"the nearest name is "memory.default""#),
            ("p99(Frame) < 16", "a time needs a unit"),
            ("p99(Frame) < 16MiB", r#"the figure is in "ns""#),
            ("p99(Frame) < 16%", "only self and total"),
            ("self(Frame) < 1s", "a frame set's"),
            (r#"max(draw){kind="zone"} < 1s"#, "unknown variant"),
        ] {
            let gate = judge(server, &session, &format!("count(draw) > 0\n{budget}"));
            assert!(gate["verdict"] == "cannot_tell" && gate["reason"].as_str().unwrap().contains(why), "{gate}");
        }
        assert_eq!(judge(server, &session, "count(lost) > 0\ncount(draw) < 1")["verdict"], "regression");

        let hung = Game { hangs: true, ..GAME }.record(server, "main");
        let gate = judge(server, &hung, "max(physics) < 1s\nmax(physics) < 1ms\ntotal(assets) < 1s\nmax(draw) < 1s");
        assert_eq!(
            column(gate["budgets"].as_array().unwrap(), "verdict"),
            json!(["unknown", "broken", "unknown", "met"])
        );

        let cut = server.create(json!({}));
        server.put_batch(&cut, 0, json!({"spans": [{"name": "draw", "duration_ns": 1}]}).to_string());
        server.finish(&cut, 2);
        assert_eq!(judge(server, &cut, "count(draw) < 5")["verdict"], "cannot_tell");

        let path = format!("check?session={}", id(&session));
        server.fetch(&path).expect_problem(400, "invalid_request", "nothing to check");
        server.fetch(&format!("{path}&budget=p99(Frame) 16ms")).expect_problem(400, "invalid_request", "column 12");
        server.send("POST", &path, "# Frames\nmax(Frame < 1s").expect_problem(400, "invalid_request", "line 2");
    });
}
