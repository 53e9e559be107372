//! Trends of frames, locks, memory and length, and their shifts.

use serde_json::json;

use super::game::{GAME, Game};
use crate::across::{id, timed};
use crate::harness::commands::User;
use crate::harness::{assert_has, column, on_both};

#[test]
fn frames_locks_pools_and_the_duration_have_trends() {
    on_both(|server| {
        GAME.record(server, "main");
        Game { frames: 50, sleep_us: 2558, leaked_bytes: 0, hangs: true, ..GAME }.record(server, "main");
        server.record(json!({}), json!({"samples": [{"stack": ["main"]}]}));
        for (query, kind, stat, values, unfinished) in [
            ("name=Frame", "frame", "p50", [2_000_000, 3_000_000], false),
            ("name=Frame&stat=p99.9", "frame", "p99.9", [2_000_000, 3_000_000], false),
            ("name=Frame&stat=count", "frame", "count", [100, 50], false),
            ("name=assets", "lock", "total", [1000, 100_000_500], true),
            ("name=memory.default&kind=pool", "pool", "peak", [1_058_576, 1_048_576], false),
            ("name=memory.default&stat=leak", "pool", "leak", [10_000, 0], false),
            ("name=duration", "session", "total", [200_000_000, 250_000_002], true),
        ] {
            let trend = server.get(&format!("trend?{query}"));
            assert_has(&trend, json!({"kind": kind, "stat": stat, "sessions": {"used": 2, "skipped": 1}}));
            assert_eq!(column(trend["items"].as_array().unwrap(), "value"), json!(values), "{query}");
            assert_eq!(trend["items"][1]["unfinished"], unfinished || stat == "count", "{query}");
        }
        server.fetch("trend?name=Frame&stat=p200").expect_problem(400, "invalid_request", "no statistic");
    });
}

#[test]
fn a_shift_names_the_first_session_at_the_new_level_in_its_own_group() {
    on_both(|server| {
        let mut on_small = Vec::new();
        for run in 0..20 {
            let jitter = [0, 7, -4, 2, -9][run % 5];
            let record = |host: &str, time_ns: i64| {
                let labels = json!({"host": host, "commit": format!("c0ffee{run:02}")});
                server.record(json!({"labels": labels}), timed(&[("draw", &[time_ns + jitter])]))
            };
            on_small.push(record("small", if run < 12 { 2000 } else { 2200 }));
            record("large", 1000);
        }
        let trend = server.get("trend?name=draw&group_by=host");
        let shift = json!({"session": id(&on_small[12]), "previous_session": id(&on_small[11]), "group": "small",
            "before": 2000.0, "after": 2198.0, "change": 0.099});
        assert_has(&trend["shifts"], json!([shift]));
        assert_eq!(server.get(r#"trend?name=draw&selector=host="large""#)["shifts"], json!([]));

        let printed = User::new(&server.url).run(0, &["trend", "draw", "--group-by", "host"]).stdout;
        let line = printed.lines().find(|line| line.contains("shift")).unwrap();
        assert!(line.contains("c0ffee12") && line.ends_with("from 2.00 µs to 2.20 µs (+9.9%)"), "{printed}");
    });
}
