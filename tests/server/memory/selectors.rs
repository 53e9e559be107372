//! Selectors that are large for the database or for memory.

use prost::Message;
use serde_json::json;

use super::{at_once, id_of};
use crate::harness::pyroscope::Select;
use crate::harness::{Database, Reply, Server, assert_has, column, on_both};

#[test]
fn many_patterns_that_each_match_a_thousand_values_get_an_answer() {
    on_both(|server| {
        let labels = |number: usize| json!({"name": format!("run-{number}"), "labels": {"n": number.to_string()}});
        at_once(20, |thread| (2..1000).skip(thread).step_by(20).for_each(|number| drop(server.create(labels(number)))));
        let [base, head] = [0, 1]
            .map(|n| server.record(labels(n), json!({"spans": [{"name": "a", "start_ns": 0, "duration_ns": 5}]})));

        // The database cannot be asked about all these patterns, and the last one still rules out run 1.
        let selector = r#"service_name=~"run-.+","#.repeat(34) + r#"n=~"[^1].*|1.+""#;
        let get = |path: &str, parameter: &str| {
            Reply::from(server.request("GET", path).query(&[(parameter, &selector)])).expect(200)
        };
        let sessions = get("sessions?limit=10000", "selector");
        let names = column(sessions["items"].as_array().unwrap(), "name");
        assert_eq!(names.as_array().unwrap().len(), 999);
        assert_eq!(names[0], "run-0");
        assert_has(&get("flamegraph", "selector"), json!({"total": 5}));
        assert_has(&get("trend?name=a", "selector"), json!({"items": [{"session": id_of(&base)}]}));
        for route in ["compare", "compare/flamegraph"] {
            assert_has(&get(&format!("{route}?head={}", id_of(&head)), "base"), json!({"base": {"used": 1}}));
        }
        assert_has(&get(&format!("check?session={}", id_of(&head)), "baseline"), json!({"baselines": [id_of(&base)]}));
        assert_eq!(server.label_values("n", &selector), ["0"]);
        let stacks = server.merged_stacks(&Select::new("spans:time:ns::", &selector, 0, 0));
        assert_eq!(stacks, [("total;a".to_owned(), 5)].into());

        // Grafana's calls take several selectors, and these have a thousand matchers in all.
        let selector = Select::new(&r#"service_name="run-7","#.repeat(64), "", 0, 0).encode_to_vec();
        assert_eq!(server.call("LabelNames", selector.repeat(16)).status, 200);
    });
}

#[test]
fn patterns_that_compile_to_too_much_are_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let list = |selector: String| Reply::from(server.request("GET", "sessions").query(&[("selector", selector)]));
    list(r"a=~`\w+`,".repeat(64)).expect(200);
    list(r"a=~`\w{10}`,".repeat(8)).expect(200);
    list(r"a=~`\w{10}`,".repeat(9)).expect_problem(400, "invalid_request", "fewer or simpler regular expressions");
}
