//! What the gate makes of a frame loop by default.

use serde_json::json;

use super::game::{GAME, Game, US};
use super::{check, item};
use crate::across::timed;
use crate::harness::{assert_has, on_both};

#[test]
fn what_a_person_would_call_slower_fails_and_the_cause_comes_first() {
    let cause =
        |name: &str, stat: &str, added: i64| json!({"name": name, "stat": stat, "added": added, "is_own": true});
    let changes = [
        (Game { physics_us: 250, ..GAME }, cause("physics", "p50", 50 * US)),
        (Game { sleep_us: 3558, ..GAME }, cause("Frame", "p50", 2000 * US)),
        (Game { stray_draws: 20, ..GAME }, cause("draw", "total", 200 * US)),
        (Game { extra: Some(("telemetry", 3000)), sleep_us: 4558, ..GAME }, cause("telemetry", "total", 3000 * US)),
        (Game { hitch_every: 10, ..GAME }, json!({"name": "ai", "stat": "p95", "head": 20_000 * US, "base": 40 * US})),
        (Game { leaked_bytes: 150, ..GAME }, cause("memory.default", "leak", 5000)),
        (Game { scratch_bytes: 2 << 20, ..GAME }, cause("memory.default", "peak", 1 << 20)),
        (Game { hangs: true, ..GAME }, json!({"name": "physics", "verdict": "unfinished"})),
    ];
    on_both(|server| {
        GAME.record(server, "main");
        for (game, cause) in &changes {
            let gate = check(server, &game.record(server, "topic"), "");
            assert_has(&gate, json!({"verdict": "regression", "cause": cause}));
            assert_eq!(gate["items"][0]["name"], cause["name"]);
        }
    });
}

#[test]
fn what_is_not_slower_passes() {
    let changes = [
        ("the same", GAME),
        ("more frames", Game { frames: 250, ..GAME }),
        ("fewer frames", Game { frames: 40, ..GAME }),
        ("a renamed zone", Game { physics_name: "simulate", ..GAME }),
        ("a zone around the sleep", Game { extra: Some(("sleep", 1500)), ..GAME }),
        ("five interruptions", Game { hitch_every: 20, ..GAME }),
        ("a few more bytes", Game { scratch_bytes: (1 << 20) + 500, ..GAME }),
        ("less work", Game { physics_us: 100, leaked_bytes: 0, ..GAME }),
    ];
    on_both(|server| {
        GAME.record(server, "main");
        for (change, game) in changes {
            let gate = check(server, &game.record(server, "topic"), "");
            assert!(gate["verdict"] == "pass" && gate["cause"].is_null(), "{change}: {gate}");
        }
    });
}

#[test]
fn a_tiny_zone_is_judged_only_when_it_is_named_or_adds_to_the_frame() {
    on_both(|server| {
        GAME.record(server, "main");
        let tripled = Game { poll_us: 6, ..GAME }.record(server, "topic");
        let gate = check(server, &tripled, "");
        assert_eq!(gate["verdict"], "pass");
        assert_has(item(&gate, "poll"), json!({"verdict": "minor", "change": 2.0}));
        for query in ["name=poll", "min_share=0.001"] {
            assert_has(&check(server, &tripled, query), json!({"verdict": "regression", "cause": {"name": "poll"}}));
        }
        let heavy = Game { poll_us: 24, ..GAME }.record(server, "topic");
        assert_has(&check(server, &heavy, ""), json!({"verdict": "regression", "cause": {"name": "poll"}}));
    });
}

#[test]
fn five_interrupted_spans_in_500_pass_and_so_does_the_span_around_them() {
    let run = |interrupted: i64| {
        let mut now_ns = 0;
        let mut spans = Vec::new();
        for index in 0..500 {
            let duration_ns = if index % 50 == 0 && index / 50 < interrupted { 40_000 * US } else { 100 * US };
            spans.push(json!({"name": "step", "start_ns": now_ns, "duration_ns": duration_ns}));
            now_ns += duration_ns;
        }
        spans.push(json!({"name": "main", "start_ns": 0, "duration_ns": now_ns}));
        json!({"spans": spans})
    };
    on_both(|server| {
        for _ in 0..5 {
            server.record(json!({"labels": {"branch": "main"}}), run(0));
        }
        assert_eq!(check(server, &server.record(json!({}), run(5)), "")["verdict"], "pass");
        assert_has(
            &check(server, &server.record(json!({}), run(10)), ""),
            json!({"cause": {"name": "step", "stat": "p98.6"}}),
        );
    });
}

#[test]
fn delays_that_the_baselines_share_are_neither_a_tail_nor_a_slower_median() {
    let delayed = |count: usize| timed(&[("step", &[vec![1000; 100 - count], vec![4000; count]].concat())]);
    on_both(|server| {
        for count in [28, 30, 33, 35, 40] {
            server.record(json!({"labels": {"branch": "main"}}), delayed(count));
        }
        assert_eq!(check(server, &server.record(json!({}), delayed(55)), "")["verdict"], "pass");
    });
}

#[test]
fn a_part_of_the_spans_that_is_a_little_slower_shows_in_the_total() {
    let slower = |count: usize| timed(&[("step", &[vec![1000; 60 - count], vec![1400; count]].concat())]);
    on_both(|server| {
        server.record(json!({"labels": {"branch": "main"}}), slower(0));
        let cause = json!({"stat": "total", "base": 60_000, "head": 70_000, "is_per_frame": false});
        assert_has(&check(server, &server.record(json!({}), slower(25)), ""), json!({"cause": cause}));
    });
}

#[test]
fn an_open_span_fails_unless_the_baselines_too_are_stopped_in_the_middle_of_one() {
    let stopped_in = |name: Option<&str>| {
        let mut batch = timed(&[("update", &[1000; 12]), ("render", &[1000; 12])]);
        batch["open_spans"] =
            Vec::from_iter(name.map(|name| json!({"name": name, "start_ns": (11i64 << 32) + 900}))).into();
        batch
    };
    on_both(|server| {
        let main = json!({"labels": {"branch": "main"}});
        for _ in 0..2 {
            server.record(main.clone(), stopped_in(None));
        }
        let head = server.record(json!({}), stopped_in(Some("update")));
        assert_has(&check(server, &head, ""), json!({"verdict": "regression", "cause": {"verdict": "unfinished"}}));
        server.record(main, stopped_in(Some("render")));
        assert_eq!(check(server, &head, "")["verdict"], "pass");
    });
}
