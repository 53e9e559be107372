//! Flame graphs, callers and callees.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Database, Random, Server, assert_has, column, on_both, tracy};
use crate::queries::live_and_ended;

/// `stack` is root first, as in a folded file.
pub fn sample(stack: &str, value: i64) -> Value {
    json!({"metric": "cpu", "unit": "ns", "stack": stack.rsplit_terminator(';').collect::<Vec<_>>(), "value": value})
}

/// Each node as `name=total`, with a dot for each level.
fn outline(graph: &Value) -> String {
    let node = |item: &Value| {
        format!(
            "{}{}={}",
            ".".repeat(item["depth"].as_u64().unwrap() as usize),
            item["name"].as_str().unwrap(),
            item["total"]
        )
    };
    graph["items"].as_array().unwrap().iter().map(node).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_flame_graph_is_filtered_folded_focused_and_inverted() {
    let mut hot = sample("main;fib;fib", 50);
    hot["labels"] = json!({"phase": "hot"});
    hot["track"] = json!("worker");
    hot["time_ns"] = json!(7);
    let samples = [hot, sample("main;load;fib", 20), sample("main;log", 3), sample("main", 6), sample("", 1)];
    live_and_ended(json!({"samples": samples}), |list, server, session| {
        let get = |query: &str| server.get(&format!("{session}/flamegraph?{query}"));
        assert_has(&get(""), json!({"metric": "cpu", "unit": "ns", "total": 80, "sessions": {"used": 1}}));
        assert_eq!(outline(&get("")), "all=80 .main=79 ..fib=50 ...fib=50 ..load=20 ...fib=20 ..log=3");
        for filter in [r#"sample_selector={phase="hot"}"#, "track=worker", "from_ns=7&to_ns=8"] {
            assert_eq!(outline(&get(filter)), "all=50 .main=50 ..fib=50 ...fib=50");
        }
        assert_eq!(outline(&get("max_nodes=5")), "all=80 .main=79 ..fib=50 ...fib=50 ..other=23");
        assert_has(&get("max_nodes=5")["items"][4], json!({"parent": 1, "self": 23, "folded": true}));
        assert_eq!(outline(&get("focus=fib")), "all=70 .fib=70 ..fib=50");
        assert_eq!(outline(&get("focus=fib&invert=true")), "all=70 .fib=70 ..fib=50 ...main=50 ..load=20 ...main=20");

        let calls = json!([
            {"relation": "caller", "name": "fib", "value": 50},
            {"relation": "caller", "name": "main", "value": 50},
            {"relation": "callee", "name": "fib", "value": 50},
            {"relation": "caller", "name": "load", "value": 20},
        ]);
        assert_has(&json!(list("calls?name=fib&limit=3")), calls);
        assert_has(&server.get(&format!("{session}/calls?name=main")), json!({"self": 6, "total": 79}));
        server.fetch(&format!("{session}/calls?name=nobody")).expect_problem(404, "not_found", "nobody");
        server.fetch(&format!("{session}/flamegraph?metric=wall")).expect_problem(404, "not_found", "cpu");
        server.fetch(&format!("{session}/flamegraph?max_nodes=1")).expect_problem(400, "invalid_request", "from 2");
    });
}

#[test]
fn nested_spans_make_a_flame_graph_that_a_late_batch_changes() {
    let span = |name: &str, track: usize, start_ns: usize, duration_ns: usize| json!({"name": name, "track": track.to_string(), "start_ns": start_ns, "duration_ns": duration_ns});
    let mut spans = vec![span("main", 0, 0, 1000), span("main", 1, 0, 1000)];
    for (track, start_ns) in (0..20).map(|frame| (frame % 2, frame * 50)) {
        spans.extend([span("frame", track, start_ns, 40), span("draw", track, start_ns, 30)]);
    }
    Random(6).shuffle(&mut spans);
    let late = json!({"spans": [span("exit", 0, 990, 5)]});
    on_both(|server| {
        let session = server.record(json!({}), json!({"spans": spans}));
        let graph = |query: &str| outline(&server.get(&format!("{session}/flamegraph?{query}")));
        for _ in ["read", "remembered"] {
            assert_eq!(graph(""), "all=2000 .main=2000 ..frame=800 ...draw=600");
            assert_eq!(graph("metric=calls"), "all=42 .main=42 ..frame=40 ...draw=20");
        }
        assert_eq!(graph("track=1"), "all=1000 .main=1000 ..frame=400 ...draw=300");
        server.put_batch(&session, 1, late.to_string());
        assert_eq!(graph(""), "all=2000 .main=2000 ..exit=5 ..frame=800 ...draw=600");
    });
}

#[test]
fn a_track_that_mixes_given_and_inferred_nesting_counts_no_time_twice() {
    let spans = json!([
        {"name": "frame", "start_ns": 0, "duration_ns": 100, "depth": 0, "self_ns": 100},
        {"name": "draw", "start_ns": 10, "duration_ns": 60},
        {"name": "paint", "start_ns": 20, "duration_ns": 10, "depth": 0, "self_ns": 10},
        {"name": "kernel", "track": "gpu", "start_ns": 0, "duration_ns": 9, "depth": 0, "self_ns": 9},
        {"name": "kernel", "track": "gpu", "start_ns": 1, "duration_ns": 2, "depth": 0, "self_ns": 2},
    ]);
    live_and_ended(json!({"spans": spans}), |_, server, session| {
        let graph = server.get(&format!("{session}/flamegraph"));
        assert_eq!(outline(&graph), "all=111 .frame=100 ..draw=60 ...paint=10 .kernel=11");
        assert_eq!(server.get(&format!("{session}/top"))["total"], 111);
    });
}

#[test]
fn a_deep_stack_stays_a_flat_list() {
    let spans: Vec<_> =
        (0..1500).map(|level| json!({"name": "recurse", "start_ns": level, "duration_ns": 3000 - 2 * level})).collect();
    on_both(|server| {
        let session = server.record(json!({}), json!({"spans": spans}));
        let graph = server.get(&format!("{session}/flamegraph"));
        assert_has(&graph["items"][1500], json!({"depth": 1500, "parent": 1499, "total": 2}));
        assert_eq!(graph["total"], 3000);
    });
}

#[test]
fn names_stay_text_in_svg() {
    let names = ["</title><script>alert(1)</script>", "[u8; 8]", "thread 12", "# note", "bell\u{7}\n", "a", "a1"];
    let mut samples: Vec<_> =
        names.iter().map(|name| json!({"metric": "c<pu", "stack": [name], "value": 10})).collect();
    samples.push(json!({"metric": "c<pu", "stack": ["b", "a"], "value": 30}));
    samples.push(json!({"metric": "huge", "stack": ["a"], "value": i64::MAX}));
    samples.push(json!({"metric": "negative", "stack": ["a"], "value": -1}));
    on_both(|server| {
        let session = server.record(json!({}), json!({"samples": samples}));
        let draw = |metric: &str| server.fetch(&format!("{session}/flamegraph?format=svg&metric={metric}"));
        let reply = draw("c%3Cpu");
        assert_eq!(reply.headers["content-type"], "image/svg+xml");
        let svg = reply.text();
        let escaped = "&lt;/title&gt;&lt;script&gt;alert(1)&lt;/script&gt;";
        for name in [escaped, "[u8; 8]", "thread 12", "# note", "bell\u{fffd} ", "a1"] {
            assert!(svg.contains(&format!("<title>{name} (10 ")), "{name}");
        }
        assert!(svg.contains("<title>a (40 ") && svg.contains("<title>all (100 "));
        assert!(!svg.contains("c<pu") && !svg.contains(|c: char| c.is_control() && !c.is_whitespace()));
        assert!(draw("huge").text().contains("<title>a (9,223,"));
        assert!(draw("negative").text().contains("<title>(decrease) (1 "));
    });
}

#[test]
fn merging_adds_sums_takes_the_newest_snapshot_and_says_what_it_left_out() {
    on_both(|server| {
        for (run, heap) in [(1, 100), (2, 300), (3, 70)] {
            let heap = json!({"metric": "heap", "kind": "snapshot", "stack": ["main"], "value": heap});
            let samples = [sample("main;work", 10 * run), sample(&format!("main;run{run}"), 6), heap];
            server
                .record(json!({"name": "app", "labels": {"new": (run == 3).to_string()}}), json!({"samples": samples}));
        }
        server.record(json!({"name": "elsewhere"}), json!({"samples": [sample("main", 1000)]}));
        server.create(json!({"name": "app"}));

        let merged = |query: &str| server.get(&format!(r#"flamegraph?selector={{service_name="app"}}&{query}"#));
        assert_eq!(outline(&merged("")), "all=78 .main=78 ..run1=6 ..run2=6 ..run3=6 ..work=60");
        assert_eq!(merged("")["sessions"], json!({"used": 3, "skipped": 1, "truncated": false}));
        assert_has(&merged("max_sessions=2"), json!({"total": 36, "sessions": {"used": 1, "truncated": true}}));
        assert_has(&merged("metric=heap"), json!({"kind": "snapshot", "total": 70, "sessions": {"used": 1}}));
        assert_has(&merged("to=now-1h"), json!({"total": 0, "sessions": {"used": 0}}));

        let diff = r#"compare/flamegraph?base={new="false"}&head={new="true"}"#;
        let items = server.items(diff);
        assert_eq!(column(&items, "name"), json!(["all", "main", "run1", "run2", "run3", "work"]));
        assert_eq!(column(&items, "base_total"), json!([21, 21, 3, 3, 0, 15]));
        assert_eq!(column(&items, "head_total"), json!([36, 36, 0, 0, 6, 30]));
        assert!(server.fetch(&format!("{diff}&format=svg")).text().contains("<title>work (30 ns, 83.33%; +41.67%)"));
    });
}

#[test]
fn zones_find_their_parents_in_later_blocks() {
    let binary = tracy::build("0.15.0", "flood", &[]);
    on_both(|server| {
        let session = server.capture(&binary, &["150000", "2"]);
        let graph = server.get(&format!("{session}/flamegraph?metric=calls&max_nodes=50000"));
        assert_eq!(graph["total"], 150_000);
        // The program nests 25 names at each depth.
        for node in graph["items"].as_array().unwrap() {
            if let Some(number) = node["name"].as_str().unwrap().strip_prefix("zone_") {
                assert_eq!(node["depth"], number.parse::<u64>().unwrap() / 25 + 1, "{node}");
            }
        }
        let by_name = |route: &str, field: &str| -> BTreeMap<_, _> {
            let items = server.items(&format!("{session}/{route}?limit=1000"));
            items.iter().map(|item| (item["name"].to_string(), item[field].clone())).collect()
        };
        assert_eq!(by_name("top", "total"), by_name("stats", "total_ns"));
    });
}

#[test]
fn only_the_first_level_of_an_inverted_graph_has_a_self() {
    live_and_ended(
        json!({"samples": [sample("main;load", 5), sample("main;load;parse", 20)]}),
        |_, server, session| {
            let own = |query: &str| column(&server.items(&format!("{session}/flamegraph?invert=true&{query}")), "self");
            assert_eq!(own(""), json!([0, 5, 0, 20, 0, 0]));
            assert_eq!(own("focus=load"), json!([0, 5, 0]));
        },
    );
}

#[test]
fn a_decrease_has_a_width_and_does_not_turn_growth_negative() {
    live_and_ended(json!({"samples": [sample("main;grow", 30), sample("main;free", -110)]}), |_, server, session| {
        let items = server.items(&format!("{session}/flamegraph"));
        assert_eq!(column(&items, "total"), json!([-80, -80, -110, 30]));
        assert_eq!(column(&items, "width"), json!([140, 140, 110, 30]));
        assert_has(&server.get(&format!("{session}/top")), json!({"total": -80, "width": 140}));
        let svg = server.fetch(&format!("{session}/flamegraph?format=svg")).text();
        for title in ["all (140 ns, 100%)", "grow (30 ns, 21.43%)", "(decrease) (110 ns", "free (110 ns"] {
            assert!(svg.contains(&format!("<title>{title}")), "{title}");
        }
    });
}

/// Each session has more calls than a tree holds in memory, and `steady` is smaller than most of them in either.
#[test]
fn a_merged_graph_of_very_many_calls_is_exact() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for session in 0..2 {
        let tail = ";x".repeat(999);
        let lines = (0..300).map(|line| format!("noise{session}_{line}{tail} 30\n"));
        server.upload(lines.chain([format!("steady 29\nonce{session} 40\n")]).collect::<String>());
    }
    assert_eq!(outline(&server.get("flamegraph?max_nodes=5")), "all=18138 .once0=40 .once1=40 .steady=58 .other=18000");
}
