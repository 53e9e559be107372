//! The choice of baselines, the noise in a median, and the exit status.

use serde_json::{Value, json};

use super::{MAIN, check};
use crate::across::{id, timed};
use crate::harness::{Server, assert_has, on_both};

/// One span of each name is interrupted for longer than all the others take together.
fn record(server: &Server, branch: &str, medians: &[(&str, i64)]) -> String {
    let durations: Vec<_> = medians.iter().map(|&(_, median)| [vec![median; 11], vec![1_000_000]].concat()).collect();
    let spans: Vec<_> = medians.iter().zip(&durations).map(|((name, _), durations)| (*name, &durations[..])).collect();
    server.record(json!({"labels": {"branch": branch}}), timed(&spans))
}

#[test]
fn the_gate_compares_medians_and_allows_for_the_spread_of_baselines() {
    on_both(|server| {
        for (steady, jumpy) in [(1000, 800), (5000, 900), (990, 1000), (1010, 1100), (1000, 1200)] {
            record(server, "main", &[("steady", steady), ("jumpy", jumpy), ("old", 1)]);
        }
        let slower = record(server, "topic", &[("steady", 1200), ("jumpy", 1200), ("new", 1)]);
        let items = json!([
            {"name": "steady", "verdict": "regressed", "base_p50_ns": 1000, "head_p50_ns": 1200, "change": 0.2, "allowed": 0.1},
            {"name": "jumpy", "verdict": "noisy", "count": 12, "baselines": 5},
            {"name": "new", "verdict": "appeared"},
            {"name": "old", "verdict": "vanished"},
        ]);
        assert_has(&check(server, &slower, ""), json!({"verdict": "regression", "items": items}));
        for query in ["max_regression=0.25", "ignore=steady", "name=jumpy"] {
            assert_eq!(check(server, &slower, query)["verdict"], "pass", "{query}");
        }
        for query in ["name=jumpy&name=misspelt", "min_count=13", "min_duration_ns=2000"] {
            assert_eq!(check(server, &slower, query)["verdict"], "cannot_tell", "{query}");
        }

        let newest = record(server, "main", &[("steady", 2000)]);
        let itself = check(server, &newest, "last=1");
        assert_has(&itself, json!({"verdict": "regression"}));
        assert_has(&itself["items"][0], json!({"baselines": 1, "base_p50_ns": 1000}));
    });
}

#[test]
fn one_lucky_span_does_not_hide_that_the_others_are_slower() {
    on_both(|server| {
        let run = |branch: &str, time_ns: i64| {
            let durations = [vec![500], vec![time_ns; 99]].concat();
            server.record(json!({"labels": {"branch": branch}}), timed(&[("query", &durations)]))
        };
        for time_ns in [960, 1000, 1040] {
            run("main", time_ns);
        }
        assert_has(&check(server, &run("topic", 1250), ""), json!({"verdict": "regression", "cause": {"stat": "p50"}}));
    });
}

#[test]
fn a_median_that_grows_without_the_fastest_span_needs_twice_the_spread() {
    on_both(|server| {
        let run = |name: &str, branch: &str, fastest_ns: i64, median_ns: i64| {
            let durations = [vec![fastest_ns], vec![median_ns; 11]].concat();
            server.record(json!({"name": name, "labels": {"branch": branch}}), timed(&[("mix", &durations)]))
        };
        // The spreads are none, 10% and 60%.
        for (name, medians) in [("steady", [1000; 3]), ("jumpy", [900, 1000, 1100]), ("wild", [400, 1000, 1600])] {
            for median_ns in medians {
                run(name, "main", 100, median_ns);
            }
        }
        for (name, fastest_ns, median_ns, verdict, of_name) in [
            ("steady", 100, 1150, "regression", "regressed"),
            ("jumpy", 160, 1600, "regression", "regressed"),
            ("jumpy", 100, 1600, "pass", "noisy"),
            ("jumpy", 100, 2000, "regression", "regressed"),
            ("wild", 100, 2000, "pass", "noisy"),
            ("wild", 200, 2000, "cannot_tell", "noisy"),
            ("wild", 100, 4000, "cannot_tell", "noisy"),
        ] {
            let item = json!({"verdict": of_name, "fastest_change": (fastest_ns - 100) as f64 / 100.0});
            let gate = check(server, &run(name, "topic", fastest_ns, median_ns), "");
            assert_has(&gate, json!({"verdict": verdict, "items": [item]}));
        }
    });
}

#[test]
fn rare_spans_are_judged_only_on_request_or_when_there_is_nothing_else() {
    on_both(|server| {
        let run =
            |branch: &str, spans: &[(&str, &[i64])]| server.record(json!({"labels": {"branch": branch}}), timed(spans));
        run("main", &[("load", &[100]), ("draw", &[10; 5])]);
        let both = run("topic", &[("load", &[300]), ("draw", &[10; 5])]);
        assert_has(&check(server, &both, ""), json!({"verdict": "pass", "items": [{}, {"verdict": "unjudged"}]}));
        assert_eq!(check(server, &both, "name=load")["verdict"], "regression");
        assert_eq!(check(server, &run("topic", &[("load", &[300])]), "")["verdict"], "regression");
    });
}

#[test]
fn the_gate_never_passes_by_default() {
    on_both(|server| {
        let cannot_tell = |session: &str, mention: &str| {
            let gate = check(server, session, "");
            assert!(gate["verdict"] == "cannot_tell" && gate["reason"].as_str().unwrap().contains(mention), "{gate}");
        };
        let unfinished = server.create(json!({"labels": {"branch": "main"}}));
        server.put_batch(&unfinished, 0, timed(&[("draw", &[1000; 12])]).to_string());
        let only = record(server, "main", &[("draw", 1000)]);
        cannot_tell(&unfinished, "is live");
        server.finish(&unfinished, 2);
        cannot_tell(&unfinished, "is partial");
        cannot_tell(&only, "no other complete session");
        cannot_tell(&record(server, "topic", &[("paint", 1000)]), "in common");

        server.fetch(&format!("check?session={}&baseline=", id(&only))).expect_problem(400, "invalid_request", "empty");
        let endless = format!("check?session={}&baseline={MAIN}&max_regression=NaN", id(&only));
        server.fetch(&endless).expect_problem(400, "invalid_request", "fraction");
    });
}

#[test]
fn a_broad_selector_prefers_the_sessions_own_service_and_passes_over_profiles_without_spans() {
    on_both(|server| {
        let of = |name: &str, branch: &str| json!({"name": name, "labels": {"branch": branch}});
        let run = |name, branch, median_ns| server.record(of(name, branch), timed(&[("frame", &[median_ns; 12])]));
        let own = run("game", "main", 1000);
        let editor = run("editor", "main", 9000);
        server.record(of("game", "main"), json!({"samples": [{"stack": ["main"]}]}));
        let slower = run("game", "topic", 2000);
        assert_has(&check(server, &slower, "last=1"), json!({"verdict": "regression", "baselines": [id(&own)]}));

        let chosen = format!(r#"check?session={}&baseline={{service_name="editor"}}"#, id(&slower));
        assert_has(&server.get(&chosen), json!({"verdict": "pass", "baselines": [id(&editor)]}));
        let stranger = check(server, &run("tool", "topic", 1000), "");
        assert_eq!(stranger["baselines"], json!([id(&editor), id(&own)]));
        assert!(stranger["reason"].as_str().unwrap().ends_with("no baseline has the session's service_name"));
    });
}

/// Gives the exit status and the standard output.
fn run(url: &str, arguments: &[&str]) -> (i32, String) {
    let output = Server::command().args(arguments).env("TRACEDOCK_URL", url).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn check_exits_by_its_verdict_and_keeps_names_as_text() {
    let hostile = "a|b `c` <img src=x>\n[d](e)";
    on_both(|server| {
        record(server, "main", &[("draw", 1000), (hostile, 1000)]);
        let slower = record(server, "topic", &[("draw", 1200), (hostile, 1000)]);
        let check = |flags: &[&str]| run(&server.url, &[&["check", id(&slower), "--baseline", MAIN], flags].concat());

        let (status, table) = check(&[]);
        assert!(status == 1 && table.contains("+20.0%") && table.contains("Regression: 1 of 2 figures"), "{table}");
        let (status, json) = check(&["--max-regression", "25%", "--json"]);
        assert_eq!((status, &serde_json::from_str::<Value>(&json).unwrap()["verdict"]), (0, &json!("pass")));
        let (_, markdown) = check(&["--format", "markdown"]);
        assert!(
            markdown.contains("| **regressed** | p50 | 1.00 µs | 1.20 µs | +20.0% | +10.0% | 12 | `draw` |\n"),
            "{markdown}"
        );
        let as_text = "| <code>a&#124;b &#96;c&#96; &#60;img src=x&#62;&#92;n&#91;d&#93;(e)</code> |\n";
        assert!(markdown.contains(as_text), "{markdown}");

        assert_eq!(check(&["--span", "misspelt"]).0, 2);
        assert_eq!(check(&["--max-regression", "10"]).0, 2);
        let (status, printed) = run(&server.url, &["check", "nonesuch", "--baseline", MAIN]);
        assert!(status == 2 && printed.starts_with("Cannot tell: no session"), "{printed}");
    });
}

#[test]
fn the_other_commands_show_what_changed() {
    on_both(|server| {
        record(server, "main", &[("draw", 1000)]);
        let slower = record(server, "topic", &[("draw", 1200), ("new", 1)]);
        let nested = json!([{"name": "frame", "start_ns": 0, "duration_ns": 9}, {"name": "paint", "start_ns": 1, "duration_ns": 5}]);
        let nested = server.record(json!({}), json!({"spans": nested}));
        let expect = |arguments: &[&str], parts: &[&str]| {
            let (status, printed) = run(&server.url, arguments);
            assert!(status == 0 && parts.iter().all(|part| printed.contains(part)), "{arguments:?}: {printed}");
        };
        expect(&["compare", MAIN, &id(&slower)[..8]], &["1.20 µs", "+20.0%", "appeared"]);
        expect(&["trend", "draw", "--group-by", "branch"], &["BRANCH", "P50", "topic", "1.00 µs", "1.20 µs"]);
        expect(&["calls", id(&nested), "paint"], &["caller", "5 ns", "frame"]);
        expect(&["flamegraph", MAIN, "--json"], &[r#""total":1011000"#]);
        expect(&["flamegraph", id(&slower), "--base", MAIN, "-o", "-"], &["<title>draw (1,013,200 ns", "Red grew"]);

        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("nested.svg");
        expect(&["flamegraph", id(&nested), "--focus", "paint", "-o", file.to_str().unwrap()], &[]);
        assert!(std::fs::read_to_string(file).unwrap().contains("<title>all (5 ns"));
    });
}

#[test]
fn neither_few_spans_nor_wild_baselines_let_a_large_regression_pass() {
    on_both(|server| {
        let run = |branch: &str, load_ns: i64, wild_us: i64| {
            let spans = timed(&[("load", &[load_ns]), ("wild", &[wild_us * 1000; 12])]);
            server.record(json!({"labels": {"branch": branch}}), spans)
        };
        run("main", 1_000_000_000, 1000);
        run("main", 1_000_000_000, 2000);
        assert_eq!(check(server, &run("topic", 1_500_000_000, 1500), "")["verdict"], "pass");
        assert_eq!(check(server, &run("topic", 10_000_000_000, 1500), "")["verdict"], "regression");
        assert_eq!(check(server, &run("topic", 1_000_000_000, 3600), "")["verdict"], "cannot_tell");
        for _ in 0..3 {
            run("main", 1_000_000_000, 1500);
        }
        assert_has(&check(server, &run("topic", 1_500_000_000, 1500), ""), json!({"cause": {"name": "load"}}));
    });
}

#[test]
fn a_comparison_leaves_partial_sessions_out_of_a_selector() {
    on_both(|server| {
        let [_, whole] =
            [(); 2].map(|()| server.record(json!({"labels": {"branch": "main"}}), timed(&[("work", &[10; 8])])));
        let cut = server.create(json!({"labels": {"branch": "main"}}));
        server.put_batch(&cut, 0, timed(&[("work", &[10])]).to_string());
        server.finish(&cut, 2);
        let compared = server.get(&format!("compare?base={MAIN}&head={}", id(&whole)));
        assert_has(&compared, json!({"base": {"used": 1}, "items": [{"total_change": 0.0}]}));
    });
}
