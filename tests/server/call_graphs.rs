//! A profile that knows callers and not stacks keeps its exact figures, and marks the stacks that are estimated.

use serde_json::json;

use crate::across::id;
use crate::harness::{assert_has, column, on_both};

/// `left` has `shared` sort, and `right` has it hash, which the calls alone do not tell. `fib` calls itself.
fn profile(hash: i64) -> String {
    format!(
        "events: Ir\nfl=a.c\n\
         fn=main\n1 5\ncfn=left\ncalls=1 0\n2 300\ncfn=right\ncalls=1 0\n3 {hash}\ncfn=fib\ncalls=1 0\n4 50\n\
         fn=left\ncfn=shared\ncalls=3 0\n10 300\n\
         fn=right\ncfn=shared\ncalls=2 0\n20 {hash}\n\
         fn=shared\ncfn=sort\ncalls=3 0\n30 300\ncfn=hash\ncalls=2 0\n31 {hash}\n\
         fn=sort\n40 300\nfn=hash\n50 {hash}\n\
         fn=fib\n60 10\n61 40\ncfn=fib\ncalls=14 0\n61 120\n"
    )
}

#[test]
fn tables_have_the_measured_figures() {
    on_both(|server| {
        let base = server.upload(profile(100));
        assert_eq!(column(&server.items(&format!("{base}/metrics")), "name"), json!(["Ir", "calls"]));
        let top = server.get(&format!("{base}/top?sort=total&limit=2"));
        let items = json!([{"name": "main", "self": 5, "total": 455}, {"name": "shared", "self": 0, "total": 400}]);
        assert_has(&top, json!({"total": 455, "items": items}));
        assert_has(&server.get(&format!("{base}/top?name=fib"))["items"], json!([{"self": 50, "total": 50}]));

        let calls = server.items(&format!("{base}/calls?name=shared"));
        assert_eq!(column(&calls, "name"), json!(["left", "sort", "right", "hash"]));
        assert_eq!(column(&calls, "value"), json!([300, 300, 100, 100]));
        let counts = server.get(&format!("{base}/calls?name=fib&metric=calls"));
        assert_has(&counts, json!({"self": 15, "total": 15, "items": [{"value": 14}, {"value": 14}, {"value": 1}]}));
        let lines = server.items(&format!("{base}/lines?file=a.c"));
        assert_eq!(column(&lines, "line"), json!([1, 2, 3, 4, 10, 20, 30, 31, 40, 50, 60, 61]));
        assert_eq!(column(&lines, "total"), json!([5, 300, 100, 50, 300, 100, 300, 100, 300, 100, 10, 50]));

        let head = server.upload(profile(900));
        let compared = server.items(&format!("compare?base={}&head={}&name=right", id(&base), id(&head)));
        assert_has(&compared[0], json!({"base_total": 100, "head_total": 900}));
        assert_eq!(column(&server.items("trend?name=shared&stat=total"), "value"), json!([400, 1200]));
        let sums = "SELECT sum(value) AS sum FROM samples WHERE metric = 'Ir' GROUP BY session_id ORDER BY 1";
        assert_eq!(server.sql(sums), json!([[455], [1255]]));
    });
}

#[test]
fn every_drawing_says_that_its_stacks_are_estimated() {
    on_both(|server| {
        let session = server.upload(profile(100));
        let graph = server.get(&format!("{session}/flamegraph"));
        assert_has(&graph, json!({"total": 455, "estimated": true}));
        assert_has(&graph["items"][1], json!({"name": "(estimated from callers)", "total": 455}));
        let id = id(&session);
        for path in [format!("{session}/flamegraph?"), format!("compare/flamegraph?base={id}&head={id}&")] {
            assert_eq!(server.get(&format!("{path}focus=shared"))["estimated"], true);
            assert!(server.fetch(&format!("{path}focus=shared&format=svg")).text().contains("estimated from callers"));
        }
        for format in ["pprof", "folded", "speedscope"] {
            let again = server.upload(server.fetch(&format!("{session}/download?format={format}")).body);
            let graph = server.get(&format!("{again}/flamegraph?focus=shared"));
            assert_has(&graph, json!({"total": 400, "estimated": true}));
        }
        let measured = server.upload("main;work 3\n");
        assert_eq!(server.get(&format!("{measured}/flamegraph"))["estimated"], false);
    });
}

#[test]
fn the_gate_allows_no_sampling_error_in_exact_counts() {
    on_both(|server| {
        server.send("POST", "uploads?label=branch=main", profile(100)).expect(201);
        let verdict = |hash| {
            let session = server.upload(profile(hash));
            server.get(&format!("check?session={}&baseline={{branch=\"main\"}}", id(&session)))["verdict"].take()
        };
        assert_eq!([verdict(100), verdict(130)], ["pass", "regression"]);
    });
}
