//! The gate's flags on `check` and on `run`.

use serde_json::json;

use super::MAIN;
use super::game::{GAME, Game};
use crate::across::id;
use crate::harness::assert_has;
use crate::harness::commands::{Running, with_user};
use crate::harness::tracy::build;

#[test]
fn the_report_leads_with_the_cause_and_a_link_to_the_comparison() {
    with_user(|server, user| {
        GAME.record(server, "main");
        let slower = Game { physics_us: 250, ..GAME }.record(server, "topic");
        user.write("budgets.txt", "# Frames\np99(Frame) < 16ms  # 60 Hz\ncount(draw) <= 1000\n");
        let flags = ["--baseline", MAIN, "--budgets", "budgets.txt", "--summary", "summary.md"];
        let printed = user.run(1, &[&["check", id(&slower)], &flags[..]].concat()).stdout;
        let lines: Vec<_> = printed.lines().collect();
        assert_eq!(
            lines[0],
            "Cause: physics typically takes 250 µs, up from 200 µs. That adds about 50.0 µs to each frame."
        );
        let query = lines[1].strip_prefix(&format!("Compare: {}/compare?", server.url)).unwrap();
        assert_eq!(server.get(&format!("compare?{query}&name=physics"))["items"][0]["p50_change"], 0.25);
        assert!(printed.contains("broken     2,000  count(draw) <= 1000"), "{printed}");
        assert!(
            printed.ends_with("Regression: 2 of 9 figures regressed against 1 baseline; 1 of 2 budgets is broken\n")
        );

        let summary = std::fs::read_to_string(user.path("summary.md")).unwrap();
        assert!(
            summary.starts_with("**Cause:** `physics` typically") && summary.contains("[The comparison]"),
            "{summary}"
        );

        user.write("budgets.txt", "\ncount(draw) = 5\n");
        user.run(2, &["check", id(&slower), "--budgets", "budgets.txt"]).says("budgets.txt: line 2, column 13");
        user.run(2, &["check", id(&slower), "--budgets", "absent.txt"]).says("cannot open absent.txt");
        user.run(2, &["check", id(&slower)]).says("nothing to check against");
    });
}

#[test]
fn run_judges_a_real_program_only_when_a_flag_asks_for_it() {
    let game = build("0.13.1", "game", &[]);
    let game = game.to_str().unwrap();
    with_user(|_, user| {
        let run = |status, flags: &[&str], variables: &[(&str, &str)]| {
            let mut command = user.command(&[&["run"], flags, &["--", game]].concat());
            Running::start(command.env("FRAMES", "60").envs(variables.iter().copied())).expect(status)
        };
        run(0, &["--label", "branch=main"], &[("TRACEDOCK_BASELINE", MAIN), ("TRACEDOCK_BUDGET", "count(draw) < 1")]);

        // Frames 0 and 50 leak.
        let budgets = ["--budget", "count(draw) <= 1200", "--budget", "leak(memory.default) <= 2050", "--json"];
        let printed = run(0, &budgets, &[("TRACEDOCK_BASELINE", ""), ("TRACEDOCK_SUMMARY", "")]).sessions();
        assert_has(
            &printed[1],
            json!({"session": printed[0]["id"], "budgets": [{"value": 1200.0}, {"value": 2050.0}]}),
        );
        assert_eq!(run(1, &budgets, &[("DRAWS", "21")]).sessions()[1]["verdict"], "regression");
        assert!(run(2, &["--budget", "p99(Frames) < 1s"], &[]).stdout.contains(r#"the nearest name is "Frame""#));

        let leaky = run(1, &["--span", "memory.default"], &[("TRACEDOCK_BASELINE", MAIN), ("LEAK_EVERY", "2")]);
        assert!(leaky.stdout.contains("Cause: memory.default"), "{}", leaky.stdout);

        assert_eq!(run(2, &["--budget", "p99(Frame)"], &[]).says("column 11").stdout, "");
        user.run(7, &["run", "--budget", "count(draw) < 1", "--", "sh", "-c", "exit 7"]).says("not checked");
    });
}

#[test]
fn each_session_of_a_run_is_held_to_the_budgets_whose_names_it_has() {
    let game = build("0.13.1", "game", &[]);
    with_user(|_, user| {
        let script = format!("FRAMES=5 {} && echo 'main;parse 30' > profile.txt", game.display());
        let run = |status, budget: &str| {
            let flags = ["--collect", "profile.txt", "--budget", "count(draw) <= 100", "--budget", budget];
            user.run(status, &[&["run"], &flags[..], &["--", "sh", "-c", &script]].concat())
        };
        run(0, "self(parse) <= 30");
        run(1, "self(parse) < 30");
        run(2, "self(prase) < 30");
    });
}

#[test]
fn each_session_of_a_run_is_asked_about_the_names_and_the_metric_that_it_has() {
    with_user(|_, user| {
        let span = r#"'[{"ph": "X", "name": "hot", "ts": %s, "dur": %s}]'"#;
        user.write_script("bench", &format!("printf {span} $$ $1 > a.json; echo \"main;parse $2\" > b.folded"));
        let run = |status, flags: &[&str], figures: [&str; 2]| {
            user.run(status, &[&["run"], flags, &["--", "./bench"], &figures].concat()).stdout
        };
        run(0, &["--label", "branch=main"], ["1000", "1000"]);
        let printed = run(0, &["--baseline", MAIN, "--span", "hot"], ["1000", "9000"]);
        assert!(printed.starts_with("Session: bench (chrome-json)") && !printed.contains("folded"), "{printed}");
        run(1, &["--baseline", MAIN, "--span", "hot"], ["9000", "1000"]);
        run(1, &["--baseline", MAIN, "--span", "hot", "--budget", "self(parse) < 5"], ["1000", "1000"]);
        run(0, &["--baseline", MAIN, "--span", "hot", "--span", "parse"], ["1000", "1000"]);
        run(2, &["--baseline", MAIN, "--span", "hot", "--span", "absent"], ["1000", "1000"]);

        let printed = run(1, &["--baseline", MAIN, "--metric", "samples"], ["9000", "1000"]);
        assert!(printed.contains("Session: bench (folded)"), "{printed}");
        run(2, &["--baseline", MAIN, "--metric", "absent"], ["1000", "1000"]);
    });
}
