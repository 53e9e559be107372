//! Lists of labels, and names with dots.

use serde_json::{Value, json};

use super::client::{CPU, HOUR_MS, NOON_MS, SHOP, ask, list, number, push, push_services, select};
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Reply, Server, on_both};

/// Each set as `name=value,name=value`.
pub fn label_sets(api: &Api, request: Value) -> Vec<String> {
    let pair = |pair: &Value| format!("{}={}", pair["name"].as_str().unwrap(), pair["value"].as_str().unwrap());
    let set = |set: &Value| list(&set["labels"]).iter().map(pair).collect::<Vec<_>>().join(",");
    list(&ask(api, "Series", request)["labelsSet"]).iter().map(set).collect()
}

#[test]
fn lists_keep_to_a_selector_of_the_samples_labels() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    push_services(&server);
    let matchers = [format!(r#"{{__profile_type__="{CPU}", service_name="shop"}}"#)];
    let names = ask(&server, "LabelNames", json!({"matchers": matchers, "start": NOON_MS, "end": NOON_MS + HOUR_MS}));
    assert_eq!(names, json!({"names": ["env", "phase", "service_name", "session_id"]}));

    assert_eq!(server.label_values("service_name", r#"{env="prod"}"#), ["shop"]);
    assert_eq!(server.label_values("service_name", r#"{phase="idle"}"#), ["mail"]);
    assert_eq!(server.label_values("phase", r#"{phase=~"h.*|i.*"}"#), ["hot", "idle"]);
    assert_eq!(server.label_names(r#"{phase="idle"}"#), ["phase", "service_name", "session_id"]);
    let sets = label_sets(&server, json!({"labelNames": ["phase", "env"], "matchers": [r#"{phase!="cold"}"#]}));
    assert_eq!(sets, ["env=prod", "env=prod,phase=hot", "phase=idle"]);

    let whole = label_sets(&server, json!({"matchers": [r#"{service_name="mail"}"#]}));
    let type_labels =
        format!("__name__=process_cpu,__period_type__=cpu,__period_unit__=nanoseconds,__profile_type__={CPU}");
    assert!(matches!(&whole[..], [set] if set.starts_with(&type_labels) && set.contains("phase=idle")), "{whole:?}");
}

#[test]
fn a_name_with_dots_answers_in_quotes_without_them_and_with_underscores() {
    on_both(|server| {
        for (pod, value) in [("a", 1), ("b", 20)] {
            let labels = [("service_name", "shop"), ("k8s.pod.name", pod)];
            push(server, &labels, NOON_MS, &[("main", value, &[("http.route", "/cart")]), ("main", 300, &[])]);
        }
        let names = |accept: &str| {
            let request = server.request("POST", "/querier.v1.QuerierService/LabelNames").header("accept", accept);
            Reply::from(request.json(&json!({}))).expect(200)["names"].take()
        };
        let exact = json!(["http.route", "k8s.pod.name", "service_name", "session_id"]);
        assert_eq!(names("application/json; allow-utf8-labelnames=true"), exact);
        assert_eq!(names("*/*"), json!(["http_route", "k8s_pod_name", "service_name", "session_id"]));

        for (pod, route) in [("k8s.pod.name", "http.route"), ("k8s_pod_name", "http_route")] {
            for selector in [format!(r#"{{{pod}="b",{route}="/cart"}}"#), format!(r#"{{"{pod}"="b","{route}"!=""}}"#)] {
                let graph = ask(server, "SelectMergeStacktraces", select(&selector, json!({})));
                assert_eq!(number(&graph["flamegraph"]["total"]), 20, "{selector}");
            }
            assert_eq!(server.label_values(pod, SHOP), ["a", "b"]);
            assert_eq!(server.label_values(route, SHOP), ["/cart"]);
            let series =
                server.series(&Select::new(CPU, &format!(r#"{{{route}=~".+"}}"#), NOON_MS, 0), 15.0, &[pod, route]);
            assert_eq!(
                series,
                [("/cart,a".to_owned(), vec![(NOON_MS, 1)]), ("/cart,b".to_owned(), vec![(NOON_MS, 20)])]
            );
            assert_eq!(label_sets(server, json!({"labelNames": [route]})), [format!("{route}=/cart")]);
        }
    });
}

#[test]
fn a_label_of_exactly_that_name_wins_over_one_with_dots() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let labels = [("service_name", "shop"), ("service.name", "other"), ("a.b", "of the session")];
    push(&server, &labels, NOON_MS, &[("main", 1, &[("a_b", "of the sample")])]);
    assert_eq!(server.label_values("service_name", ""), ["shop"]);
    assert_eq!(server.label_values("a_b", ""), ["of the sample"]);
    assert_eq!(server.label_values("a.b", ""), ["of the session"]);
}
