//! Growth that no name's median shows: that of many small names, and rare stalls.

use serde_json::{Value, json};

use super::check;
use super::game::US;
use crate::harness::{Api, assert_has, on_both};

/// The spans follow one another, `rounds` times over. One with no name is a gap.
fn run(rounds: i64, round: impl Fn(i64) -> Vec<(String, i64)>) -> Value {
    let mut now_ns = 0;
    let mut spans = Vec::new();
    for (name, time_us) in (1..=rounds).flat_map(round) {
        spans
            .extend((!name.is_empty()).then(|| json!({"name": name, "start_ns": now_ns, "duration_ns": time_us * US})));
        now_ns += time_us * US;
    }
    json!({"spans": spans})
}

fn names(prefix: &str, count: usize, time_us: i64) -> Vec<(String, i64)> {
    (0..count).map(|index| (format!("{prefix}{index}"), time_us)).collect()
}

fn judge(server: &Api, base: &Value, head: &Value) -> Value {
    server.record(json!({"labels": {"branch": "main"}}), base.clone());
    check(server, &server.record(json!({}), head.clone()), "last=1")
}

#[test]
fn many_small_changes_add_up() {
    let suite = |time_us| run(6, |_| names("case", 150, time_us));
    let with = |more: Vec<(String, i64)>| run(6, |_| [more.clone(), names("work", 1, 10_000)].concat());
    on_both(|server| {
        let all = json!({"name": "(all spans)", "kind": "session", "base": 900_000 * US, "added": 450_000 * US});
        assert_has(&judge(server, &suite(1000), &suite(1500)), json!({"verdict": "regression", "cause": all}));
        assert_eq!(judge(server, &suite(1000), &suite(100_000))["items"][149]["verdict"], "regressed");
        assert_eq!(judge(server, &suite(1000), &suite(1050))["verdict"], "pass");

        let new = with(names("new", 10, 1000));
        assert_eq!(judge(server, &with(Vec::new()), &new)["cause"]["name"], "(all spans)");
        assert_eq!(judge(server, &with(vec![(String::new(), 10_000)]), &new)["verdict"], "pass");
        let renamed = judge(server, &with(names("old", 1, 20_000)), &with(names("new", 1, 30_000)));
        assert_has(&renamed, json!({"verdict": "regression", "cause": {"name": "new0", "added": 180_000 * US}}));
    });
}

#[test]
fn one_interrupted_rare_span_is_not_growth_of_the_whole() {
    let loading =
        |load_us| run(10, |round| [names("load", usize::from(round == 1), load_us), names("tick", 1, 10)].concat());
    on_both(|server| assert_eq!(judge(server, &loading(5000), &loading(40_000))["verdict"], "pass"));
}

#[test]
fn long_stalls_count_when_they_are_rare_and_when_the_baselines_have_some() {
    let stalling =
        |every: i64, stall_us| run(1200, |round| names("step", 1, if round % every == 0 { stall_us } else { 5000 }));
    on_both(|server| {
        let clean = stalling(i64::MAX, 0);
        let cause = json!({"name": "step0", "stat": "total", "base": 6_000_000 * US, "head": 22_915_000 * US});
        assert_has(&judge(server, &clean, &stalling(70, 1_000_000)), json!({"verdict": "regression", "cause": cause}));
        assert_eq!(judge(server, &clean, &stalling(240, 1_000_000))["verdict"], "pass");
        assert_eq!(judge(server, &stalling(30, 60_000), &stalling(10, 60_000))["verdict"], "regression");
        assert_eq!(judge(server, &stalling(30, 60_000), &stalling(25, 60_000))["verdict"], "pass");
    });
}

#[test]
fn a_new_span_that_outlasts_every_baseline_is_a_hang() {
    let usual = run(50, |_| names("step", 1, 1000));
    let open_for = |time_us: i64| {
        let mut batch = usual.clone();
        batch["open_spans"] = json!([{"name": "upload", "start_ns": 50_000 * US}]);
        batch["messages"] = json!([{"text": "waiting", "time_ns": (50_000 + time_us) * US}]);
        batch
    };
    on_both(|server| {
        assert_has(
            &judge(server, &usual, &open_for(60_000_000)),
            json!({"cause": {"name": "upload", "verdict": "unfinished"}}),
        );
        assert_eq!(judge(server, &usual, &open_for(10))["verdict"], "pass");
    });
}
