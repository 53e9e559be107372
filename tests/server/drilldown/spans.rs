//! From a span to the samples that were taken in it.

use serde_json::{Value, json};

use super::client::{NOON_MS, SHOP, Sample, ask, call, get, push, select, stacks, stacks_of, stacks_of_pprof};
use super::labels::label_sets;
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both};

const SLOW: &str = "00000000000000a1";
const CHILD: &str = "00000000000000a2";
const FAST: &str = "00000000000000b1";
const TRACE: &str = "0000000000000000000000000000000a";

/// The slow span lasts from 8 s to 13 s after noon, and so lies in two profiles. Gives the id of the spans' session.
fn send_spans(api: &Api) -> String {
    let text = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
    let span = |name: &str, trace: &str, id: &str, parent: &str, seconds: [i64; 2]| {
        let [start, end] = seconds.map(|second| ((NOON_MS + second * 1000) * 1_000_000).to_string());
        let attributes = Vec::from_iter(parent.is_empty().then(|| text("pyroscope.profile.id", id)));
        json!({"name": name, "traceId": trace, "spanId": id, "parentSpanId": parent, "startTimeUnixNano": start,
            "endTimeUnixNano": end, "attributes": attributes})
    };
    let spans = [
        span("checkout", TRACE, SLOW, "", [8, 13]),
        span("query", TRACE, CHILD, SLOW, [9, 10]),
        span("health", &"b".repeat(32), FAST, "", [9, 10]),
    ];
    let resource = json!({"attributes": [text("service.name", "shop")]});
    let request = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]});
    Reply::from(api.request("POST", "/v1/traces").json(&request)).expect(200);
    api.get("sessions?source_format=otlp")["items"][0]["id"].as_str().unwrap().to_owned()
}

fn push_samples(api: &Api, service: &str) {
    let first: &[Sample] = &[
        ("main;pay", 100, &[("span_id", SLOW), ("trace_id", TRACE), ("span_name", "checkout")]),
        ("main;ping", 5, &[("span_id", FAST), ("span_name", "health")]),
        ("main;idle", 7000, &[]),
    ];
    push(api, &[("service_name", service)], NOON_MS, first);
    push(api, &[("service_name", service)], NOON_MS + 10_000, &[("main;ship", 20, &[("profile_id", SLOW)])]);
}

fn self_by_name(graph: &Value) -> Value {
    let items = graph["items"].as_array().unwrap().iter().filter(|item| item["self"] != 0);
    items.map(|item| (item["name"].as_str().unwrap(), item["self"].clone())).collect()
}

#[test]
fn grafanas_calls_select_samples_by_span_and_by_trace() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    push_samples(&server, "shop");
    for method in ["SelectMergeSpanProfile", "SelectMergeStacktraces"] {
        let of = |selector: &str, ids: &[&str]| {
            stacks_of(&ask(&server, method, select(selector, json!({"spanSelector": ids})))["flamegraph"])
        };
        assert_eq!(of(SHOP, &[&SLOW.to_uppercase()]), stacks([("main;pay", 100), ("main;ship", 20)]));
        assert_eq!(of(r#"{span_name=~".+"}"#, &[SLOW, FAST]), stacks([("main;pay", 100), ("main;ping", 5)]));
        assert_eq!(of(SHOP, &[CHILD]), stacks([]));
        let refusal = call(&server, method, &select(SHOP, json!({"spanSelector": ["a1"]}))).expect(400);
        assert!(refusal.to_string().contains("16 hexadecimal digits"), "{refusal}");
    }
    let by_trace = select(SHOP, json!({"traceIdSelector": [TRACE], "format": "PROFILE_FORMAT_PPROF"}));
    let profile = &ask(&server, "SelectMergeStacktraces", by_trace)["pprof"]["profile"];
    assert_eq!(stacks_of_pprof(profile), stacks([("main main.go 0;pay main.go 0", 100)]));
}

#[test]
fn the_slowest_span_leads_to_its_flame_graph() {
    on_both(|server| {
        push_samples(server, "shop");
        let session = send_spans(server);
        // The stacks of a whole ended session are remembered, and must not stand in for those of a span.
        let profiles = Api::path_of(&server.get("sessions?source_format=pyroscope")["items"][0]);
        server.finish(&profiles, 0);
        assert_eq!(server.get(&format!("{profiles}/flamegraph"))["total"], 7125);

        let slowest = server.get(&format!("sessions/{session}/spans?order=slowest&limit=1"));
        assert_eq!(column(slowest["items"].as_array().unwrap(), "id"), json!([SLOW]));
        assert_eq!(
            server.sql("SELECT session_id, id FROM spans ORDER BY duration_ns DESC LIMIT 1"),
            json!([[session, SLOW]])
        );
        for query in [format!("span_session={session}&span_id={SLOW}"), format!("span_id={SLOW}&from=2026-01-31")] {
            let graph = server.get(&format!("flamegraph?{query}"));
            assert_has(&graph, json!({"metric": "cpu", "total": 120, "sessions": {"used": 1, "truncated": false}}));
            assert_eq!(self_by_name(&graph), json!({"pay": 100, "ship": 20}));
        }
        assert_eq!(self_by_name(&server.get(&format!("flamegraph?trace_id={TRACE}"))), json!({"pay": 100}));

        let fetch = |query: &str| server.fetch(&format!("flamegraph?span_session={session}&{query}"));
        fetch(&format!("span_id={CHILD}")).expect_problem(404, "not_found", &format!("ask for span_id={SLOW}"));
        fetch("span_id=00000000000000ff").expect_problem(404, "not_found", "has no span");
        fetch("span_id=").expect_problem(400, "invalid_request", "16 hexadecimal digits");
        fetch("").expect_problem(400, "invalid_request", "needs span_id");
    });
}

#[test]
fn the_search_keeps_to_the_spans_time_and_tries_its_own_service_first() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = send_spans(&server);
    let of_span = || get(&server, "flamegraph", &[("span_session", &session), ("span_id", SLOW)]);
    // A real id never comes again, so these show what is read.
    push(
        &server,
        &[("service_name", "shop"), ("pod", "old")],
        NOON_MS - 600_000,
        &[("main;old", 1, &[("span_id", SLOW)])],
    );
    of_span().expect_problem(404, "not_found", "in 0 sessions");
    push_samples(&server, "shop.cpu");
    assert_eq!(self_by_name(&of_span().expect(200)), json!({"pay": 100, "ship": 20}));

    // A profiler that labels a sample with its innermost span.
    push(
        &server,
        &[("service_name", "shop")],
        NOON_MS,
        &[("main;pay", 3, &[("span_id", SLOW)]), ("main;sql", 4, &[("span_id", CHILD)])],
    );
    push(&server, &[("service_name", "shop")], NOON_MS + 600_000, &[("main;late", 1, &[("span_id", SLOW)])]);
    assert_eq!(self_by_name(&of_span().expect(200)), json!({"pay": 3, "sql": 4}));
}

#[test]
fn span_ids_stay_out_of_the_lists_of_labels() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let ids: Vec<_> = (1..=1000).map(|index| (format!("{index:016x}"), format!("{index:032x}"))).collect();
    let labels: Vec<_> =
        ids.iter().map(|(span, trace)| [("span_id", &**span), ("trace_id", trace), ("span_name", "usual")]).collect();
    let mut samples: Vec<Sample> = labels.iter().map(|labels| ("main", 1, &labels[..])).collect();
    samples.push(("main", 1, &[("profile_id", FAST), ("span_name", "rare"), ("retry", "yes")]));
    push(&server, &[("service_name", "shop")], NOON_MS, &samples);

    assert_eq!(server.label_names(SHOP), ["retry", "service_name", "session_id", "span_name"]);
    assert_eq!(server.label_values("span_name", SHOP), ["rare", "usual"]);
    assert_eq!(label_sets(&server, json!({})).len(), 2);
    assert_eq!(server.label_values("span_id", SHOP).len(), 1000);
    assert_eq!(server.label_values("span_name", &format!(r#"{{span_id="{:016x}"}}"#, 999)), ["usual"]);
}
