//! What the gate makes of a profile with samples and no spans.

use serde_json::{Value, json};

use super::{check, item};
use crate::harness::{Api, assert_has, on_both};

fn profile(server: &Api, branch: &str, stacks: &[(&str, i64)]) -> String {
    let folded: String = stacks.iter().map(|(stack, samples)| format!("main;{stack} {samples}\n")).collect();
    Api::path_of(&server.send("POST", &format!("uploads?label=branch={branch}"), folded).expect(201))
}

fn judge(server: &Api, stacks: &[(&str, i64)]) -> Value {
    check(server, &profile(server, "topic", stacks), "")
}

#[test]
fn a_function_regresses_when_it_grows_beyond_the_sampling_error() {
    on_both(|server| {
        profile(server, "main", &[("load;parse", 2000), ("load", 100), ("render", 3000), ("log", 300)]);
        let slower = judge(server, &[("load;parse", 2500), ("load", 100), ("render", 3000), ("log", 300)]);
        let cause =
            json!({"name": "parse", "kind": "function", "base": 2000, "head": 2500, "added": 500, "count": 2500});
        assert_has(&slower, json!({"verdict": "regression", "cause": cause}));
        assert_eq!(item(&slower, "load")["verdict"], "regressed");

        let by_chance = judge(server, &[("load;parse", 2000), ("load", 100), ("render", 3000), ("log", 365)]);
        assert_eq!((&by_chance["verdict"], &item(&by_chance, "log")["verdict"]), (&json!("pass"), &json!("noisy")));
    });
}

#[test]
fn moving_cost_between_functions_is_no_regression_and_a_new_function_is() {
    let in_python = |line: u32| format!("render (app.py:{line})");
    on_both(|server| {
        profile(server, "main", &[("load;parse", 2000), ("load", 100), (&in_python(3), 3000)]);
        for same in [
            &[("load", 2100), (&in_python(3), 3000)][..],
            &[("read;lex", 2000), ("read", 100), (&in_python(9), 3000)],
            &[("load;parse", 2000), ("load", 100), (&in_python(3), 300)],
        ] {
            let gate = judge(server, same);
            assert_eq!(gate["verdict"], "pass", "{gate}");
        }
        let more = judge(server, &[("load;parse", 2000), ("load", 100), (&in_python(3), 3000), ("audit", 1000)]);
        assert_has(&more, json!({"verdict": "regression", "cause": {"name": "audit", "base": null}}));
    });
}

#[test]
fn the_rest_of_the_profile_tells_the_speed_of_a_loaded_machine() {
    let at = |percent: i64, [parse, render, solve]: [i64; 3]| {
        [("parse", parse), ("render", render), ("solve", solve)].map(|(name, samples)| (name, samples * percent / 100))
    };
    on_both(|server| {
        for percent in [100, 120, 140, 160, 180] {
            profile(server, "main", &at(percent, [3000, 2500, 3500]));
        }
        let slower = judge(server, &at(100, [3750, 2500, 3500]));
        assert_has(&slower, json!({"verdict": "regression", "cause": {"name": "parse", "base": 3000, "head": 3750}}));
        for (percent, costs) in [(200, [3000, 2500, 3500]), (160, [3000, 1000, 3500]), (130, [3000, 2500, 300])] {
            let gate = judge(server, &at(percent, costs));
            assert_eq!(gate["verdict"], "pass", "{gate}");
        }
        assert_eq!(judge(server, &at(500, [3000, 2500, 3500]))["verdict"], "regression");
    });
}

#[test]
fn a_faster_function_in_a_profile_of_fixed_length_does_not_fail_the_others() {
    let of = |[a, b, c, d]: [i64; 4]| [("a", a), ("b", b), ("c", c), ("d", d)];
    on_both(|server| {
        profile(server, "main", &of([3000; 4]));
        assert_eq!(judge(server, &of([1200, 3600, 3600, 3600]))["verdict"], "pass");
        assert_eq!(judge(server, &of([3900, 2700, 2700, 2700]))["cause"]["name"], "a");
    });
}

#[test]
fn small_functions_with_no_common_caller_add_up() {
    on_both(|server| {
        let upload = |branch: &str, samples: i64| {
            let folded: String = (0..150).map(|index| format!("f{index} {samples}\n")).collect();
            Api::path_of(
                &server.send("POST", &format!("uploads?label=branch={branch}"), folded + "big 1000\n").expect(201),
            )
        };
        upload("main", 100);
        let cause = json!({"name": "(all samples)", "base": 16_000, "head": 19_000});
        assert_has(&check(server, &upload("topic", 120), ""), json!({"verdict": "regression", "cause": cause}));
        assert_eq!(check(server, &upload("topic", 105), "")["verdict"], "pass");
    });
}

#[test]
fn a_baseline_needs_the_same_metric() {
    on_both(|server| {
        let heap = |branch: &str, bytes: i64| {
            let sample = json!({"stack": ["load"], "metric": "inuse_space", "unit": "bytes", "value": bytes});
            server.record(json!({"labels": {"branch": branch}}), json!({"samples": [sample]}))
        };
        profile(server, "main", &[("load", 100)]);
        let head = heap("topic", 2 << 20);
        assert!(check(server, &head, "")["reason"].as_str().unwrap().contains(r#"with samples of "inuse_space""#));
        heap("main", 1 << 20);
        assert_has(&check(server, &head, ""), json!({"cause": {"name": "load", "unit": "bytes", "change": 1.0}}));
    });
}

#[test]
fn a_java_recording_is_measured_by_its_samples_and_not_by_its_pauses() {
    on_both(|server| {
        let recording = std::fs::read(crate::harness::path("tests/fixtures/jfr/mill-two-chunks.jfr.gz")).unwrap();
        let upload = |branch| server.send("POST", &format!("uploads?label=branch={branch}"), recording.clone());
        let [base, head] = ["main", "topic"].map(|branch| upload(branch).expect(201));
        assert_ne!(head["counts"]["spans"], 0);
        let sides = format!("base={}&head={}", base["id"].as_str().unwrap(), head["id"].as_str().unwrap());
        for route in ["compare", "compare/flamegraph"] {
            assert_eq!(server.get(&format!("{route}?{sides}"))["metric"], "samples");
        }
        let gate = check(server, &Api::path_of(&head), "");
        assert_eq!(gate["verdict"], "pass");
        assert_eq!(item(&gate, "demo.mill.Mill.grind")["head"], 36);
        assert!(gate["items"].as_array().unwrap().iter().all(|item| item["kind"] == "function"), "{gate}");
    });
}
