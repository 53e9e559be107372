//! A function is its name and its file, in every answer.

use serde_json::{Value, json};

use crate::across::id;
use crate::harness::{Api, assert_has, column, on_both};

/// A speedscope file. Each stack is root first, and each frame is `name file line`.
fn profile(stacks: &[(&str, i64)]) -> String {
    let mut frames = Vec::new();
    let mut frame = |text: &str| {
        let [name, file, line] = text.split(' ').collect::<Vec<_>>()[..] else { panic!("{text}") };
        frames.push(json!({"name": name, "file": file, "line": line.parse::<u32>().unwrap()}));
        frames.len() - 1
    };
    let samples: Vec<Vec<_>> = stacks.iter().map(|(stack, _)| stack.split(';').map(&mut frame).collect()).collect();
    let weights: Vec<_> = stacks.iter().map(|(_, weight)| weight).collect();
    let profile =
        json!({"type": "sampled", "name": "main", "unit": "nanoseconds", "samples": samples, "weights": weights});
    json!({"shared": {"frames": frames}, "profiles": [profile]}).to_string()
}

fn compare(api: &Api, route: &str, base: &str, head: &str) -> Value {
    api.get(&format!("{route}?base={}&head={}", id(base), id(head)))["items"].clone()
}

#[test]
fn functions_of_one_name_in_two_files_stay_apart() {
    on_both(|server| {
        let run = |score| profile(&[("main app.py 1;run parse.py 4", 30), ("main app.py 2;run score.py 9", score)]);
        let base = server.upload(run(100));
        let head = server.upload(run(150));
        let both = |field: &str| json!([{"file": "score.py", field: 150}, {"file": "parse.py", field: 30}]);
        assert_has(&server.get(&format!("{head}/top?name=run"))["items"], both("self"));
        assert_has(&server.get(&format!("{head}/calls?name=main"))["items"], both("value"));
        assert_has(
            &server.get(&format!("compare?base={}&head={}&name=run", id(&base), id(&head)))["items"],
            both("head_total"),
        );

        let costliest = json!({"file": "score.py", "other_files": ["parse.py"]});
        assert_has(&server.get(&format!("{head}/calls?name=run")), costliest.clone());
        assert_eq!(server.get(&format!("{head}/calls?name=run&file=parse.py"))["total"], 30);
        server.fetch(&format!("{head}/calls?name=run&file=no.py")).expect_problem(404, "not_found", "no.py");
        assert_has(&server.get("trend?name=run"), costliest);
        assert_eq!(column(&server.items("trend?name=run"), "value"), json!([100, 150]));
        assert_eq!(column(&server.items("trend?name=run&file=parse.py"), "value"), json!([30, 30]));

        assert_eq!(column(&server.items(&format!("{head}/flamegraph?focus=run")), "total"), json!([180, 30, 150]));
        assert_eq!(server.get(&format!("{head}/flamegraph?focus=run&focus_file=parse.py"))["total"], 30);
        let svg = server.fetch(&format!("{head}/flamegraph?format=svg")).text();
        assert!(svg.contains("<title>run (score.py) (150 ns") && svg.contains("<title>main (180 ns"), "{svg}");
    });
}

#[test]
fn a_line_that_functions_share_is_listed_for_each() {
    on_both(|server| {
        let session =
            server.upload(profile(&[("(anonymous) app.js 1", 2), ("(anonymous) app.js 1;fib app.js 1", 146)]));
        let lines =
            json!([{"function": "fib", "line": 1, "self": 146}, {"function": "(anonymous)", "self": 2, "total": 148}]);
        assert_has(&server.get(&format!("{session}/lines"))["items"], lines);
    });
}

#[test]
fn an_added_line_makes_no_function_vanish() {
    on_both(|server| {
        let base =
            server.upload("main (app.py:9);fib (app.py:3);fib (app.py:2) 10\nmain (app.py:9);fib (app.py:2) 10\n");
        let head = server.upload("main (app.py:10);fib (app.py:4);fib (app.py:3) 30\n");
        let fib = json!({"name": "fib", "file": "app.py", "status": "both", "base_total": 20, "total_change": 0.5});
        assert_has(&compare(server, "compare", &base, &head), json!([fib, {"name": "main", "status": "both"}]));
        let graph = compare(server, "compare/flamegraph", &base, &head);
        assert_eq!(column(graph.as_array().unwrap(), "base_total"), json!([20, 20, 20, 10]));
        assert_eq!(column(graph.as_array().unwrap(), "head_total"), json!([30, 30, 30, 30]));
        for name in ["fib", "fib (app.py:3)"] {
            assert_eq!(column(&server.items(&format!("trend?name={name}")), "value"), json!([20, 30]));
        }

        let [base, head] = [3, 4].map(|line| {
            let names = [format!("fib (app.py:{line})"), "<lambda> (app.py:1)".into(), "<lambda> (app.py:2)".into()];
            server.record(json!({}), json!({"spans": names.map(|name| json!({"name": name, "duration_ns": line}))}))
        });
        let spans = compare(server, "compare", &base, &head);
        assert_eq!(column(spans.as_array().unwrap(), "status"), json!(["both", "both", "both"]));
        assert_eq!(spans[2]["name"], "fib (app.py:4)");
        assert_eq!(column(&server.items("trend?name=fib (app.py:4)"), "value"), json!([3, 4]));
        let gate = server.get(&format!("check?baseline={{}}&session={}&name=fib (app.py:3)", id(&head)));
        assert_has(&gate["items"], json!([{"name": "fib (app.py:4)", "verdict": "regressed"}]));
    });
}

#[test]
fn a_checkout_in_another_folder_has_the_same_functions() {
    on_both(|server| {
        let [base, head] = [(1, 10), (2, 20)].map(|(job, cost)| {
            let [first, second] = ["a", "b"].map(|package| format!("load /ci/{job}/{package}/__init__.py 1"));
            server.upload(profile(&[(&first, cost), (&second, 5)]))
        });
        let changes = json!([{"file": "/ci/2/a/__init__.py", "total_change": 1.0}, {"total_change": 0.0}]);
        assert_has(&compare(server, "compare", &base, &head), changes);
        assert_eq!(column(&server.items("trend?name=load"), "value"), json!([10, 20]));
        assert_eq!(column(&server.items("flamegraph"), "total"), json!([40, 30, 10]));
    });
}

#[test]
fn recursion_counts_once_in_the_inclusive_time_and_in_what_is_compared() {
    let nested = |levels: i64| {
        let span = |level: i64| json!({"name": "fib", "start_ns": level, "duration_ns": 100 - 2 * level});
        json!({"spans": (0..levels).map(span).collect::<Vec<_>>()})
    };
    on_both(|server| {
        let [base, head] = [2, 5].map(|levels| server.record(json!({}), nested(levels)));
        for _ in ["read", "remembered"] {
            let stats = json!([{"count": 5, "total_ns": 480, "inclusive_ns": 100, "self_ns": 100}]);
            assert_has(&server.get(&format!("{head}/stats"))["items"], stats);
        }
        assert_has(&compare(server, "compare", &base, &head), json!([{"head_total": 100, "total_change": 0.0}]));
        assert_eq!(column(&server.items("trend?name=fib&stat=total"), "value"), json!([100, 100]));
    });
}

#[test]
fn files_that_only_share_a_name_hold_different_functions() {
    on_both(|server| {
        let run = |file: &str, cost| profile(&[(&format!("main /app/main.js 1;parse /app/{file}/index.js 1"), cost)]);
        let [base, head] = [run("lodash", 90), run("src", 10)].map(|file| server.upload(file));
        let statuses = json!([{"status": "vanished"}, {"name": "main"}, {"status": "appeared"}]);
        assert_has(&compare(server, "compare", &base, &head), statuses);
        assert_eq!(column(&server.items("trend?name=parse"), "value"), json!([10]));
    });
}

#[test]
fn span_names_keep_their_partners_when_lines_and_checkouts_move() {
    let cases: [(&[&str], &[&str], &str); 4] = [
        (&["f (a.py:3)"], &["f (a.py:3)", "f (a.py:9)"], "both appeared"),
        (&["f (a.py:3)", "f (a.py:9)"], &["f (a.py:9)", "f (a.py:15)"], "both both"),
        (&["f (/ci/1/a.py:3)"], &["f (/ci/2/a.py:4)"], "both"),
        (&["connect (db:5432)"], &["connect (db:6379)"], "vanished appeared"),
    ];
    on_both(|server| {
        for (before, after, expected) in cases {
            let [base, head] = [before, after].map(|names| {
                let spans = (1..).zip(names).map(|(size, name)| json!({"name": name, "duration_ns": size}));
                server.record(json!({}), json!({"spans": spans.collect::<Vec<_>>()}))
            });
            let mut items = compare(server, "compare", &base, &head).as_array().unwrap().clone();
            items.sort_by_key(|item| item["head_total"].as_i64());
            assert_eq!(column(&items, "status"), json!(expected.split(' ').collect::<Vec<_>>()), "{after:?}");
            let named = server.items(&format!("compare?base={}&head={}&name={}", id(&base), id(&head), after[0]));
            assert!(named.contains(items.iter().find(|item| item["name"] == after[0]).unwrap()), "{after:?}");
        }
    });
}

#[test]
fn spans_of_one_name_can_be_told_apart_by_their_file() {
    on_both(|server| {
        let span = |file: &str, duration_ns: i64| json!({"name": "run", "file": file, "duration_ns": duration_ns});
        let session = server.record(json!({}), json!({"spans": [span("parse.cpp", 100), span("score.cpp", 900)]}));
        assert_eq!(
            column(&server.items(&format!("{session}/stats?by=function")), "file"),
            json!(["score.cpp", "parse.cpp"])
        );
        assert_eq!(column(&server.items("trend?name=run&file=parse.cpp"), "value"), json!([100]));
        assert_eq!(column(&server.items("trend?name=run&metric=calls"), "value"), json!([2]));
    });
}

#[test]
fn a_span_that_has_just_begun_is_not_the_minimum_with_or_without_a_file() {
    on_both(|server| {
        let ended = json!({"name": "run", "file": "a.cpp", "start_ns": 0, "duration_ns": 100});
        let open = json!({"name": "run", "file": "a.cpp", "track": "other", "start_ns": 95, "open": true});
        server.record(json!({}), json!({"spans": [ended, open]}));
        for path in ["trend?name=run&stat=min", "trend?name=run&stat=min&file=a.cpp"] {
            assert_eq!(column(&server.items(path), "value"), json!([100]), "{path}");
        }
    });
}

#[test]
fn a_function_of_the_node_sdk_has_a_trend_and_a_comparison_under_the_name_that_top_gives() {
    on_both(|server| {
        let [base, head] = [(); 2].map(|()| server.upload_fixture("push/node-0.6.4-wall.bin"));
        let top = &server.items(&format!("{head}/top?metric=samples"))[0];
        assert_has(top, json!({"name": "./app.js:hot:5", "self": 112}));
        for name in ["hot", "./app.js:hot:5", &format!("./app.js:hot:5&file={}", top["file"].as_str().unwrap())] {
            let points = server.items(&format!("trend?metric=samples&stat=self&name={name}"));
            assert_eq!(column(&points, "value"), json!([112, 112]), "{name}");
        }
        let compared = server.items(&format!("compare?base={}&head={}&name=./app.js:hot:5", id(&base), id(&head)));
        assert_has(&json!(compared), json!([{"name": "hot", "file": top["file"], "status": "both"}]));
    });
}
