//! Span profiles from the real SDKs, and Connect's two encodings as Buf's client reads them.

use serde_json::{Value, json};

use crate::harness::{Api, Database, Reply, Server, path, tool, wait_for};
use crate::programs::{Background, isolated};

const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";

fn call(api: &Api, method: &str, request: &Value) -> Value {
    Reply::from(api.request("POST", &format!("/querier.v1.QuerierService/{method}")).json(request)).expect(200)
}

#[test]
fn a_slow_span_of_the_python_sdks_leads_to_its_flame_graph() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut python = isolated(tool(&["python", "span-profiles"]).join("bin/python"));
    let _shop = Background(python.arg(path("tests/outside/drilldown/shop.py")).arg(&server.url).spawn().unwrap());
    wait_for("the samples from after the spans", || {
        server.fetch("flamegraph?metric=cpu").text().contains("clean_up").then_some(())
    });

    let session = server.get("sessions?source_format=otlp")["items"][0]["id"].as_str().unwrap().to_owned();
    let spans = server.items(&format!("sessions/{session}/spans?order=slowest"));
    let id_of = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap()["id"].as_str().unwrap();
    let of_span = |name: &str| server.fetch(&format!("flamegraph?span_session={session}&span_id={}", id_of(name)));
    let graph = of_span("checkout").expect(200);
    let text = graph.to_string();
    assert!(text.contains("price_basket") && !text.contains("check_health") && !text.contains("clean_up"), "{text}");
    of_span("pricing").expect_problem(404, "not_found", id_of("checkout"));

    let statement =
        format!("SELECT sum(value) FROM samples WHERE metric = 'cpu' AND labels LIKE '%{}%'", id_of("checkout"));
    assert_eq!(server.sql(&statement), json!([[graph["total"]]]));
    let trace_id = &spans[0]["attributes"]["trace_id"];
    for (method, selector, ids) in [
        ("SelectMergeSpanProfile", "spanSelector", json!([id_of("checkout")])),
        ("SelectMergeStacktraces", "traceIdSelector", json!([trace_id])),
    ] {
        let request = json!({"profileTypeID": CPU, "labelSelector": r#"{k8s_pod="a"}"#, selector: ids});
        assert_eq!(call(&server, method, &request)["flamegraph"]["total"], graph["total"].to_string(), "{method}");
    }
    let names = server.label_names("");
    assert!(names.contains(&"span_name".to_owned()) && !names.contains(&"span_id".to_owned()), "{names:?}");
}

/// Buf's client sends protobuf, and prints the answer as Go's protobuf library writes JSON.
#[test]
fn our_json_is_what_bufs_client_makes_of_our_protobuf() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.upload_fixture("pprof/go-cpu.pb.gz");
    let home = tempfile::tempdir().unwrap();
    let buf = tool(&["conda", "buf", "buf=1.66.0"]);

    let select = json!({"profileTypeID": CPU, "labelSelector": "{}"});
    let with = |name: &str, value: Value| {
        let mut request = select.clone();
        request[name] = value;
        request
    };
    for (method, request) in [
        ("GetProfileStats", json!({})),
        ("ProfileTypes", json!({})),
        ("LabelNames", json!({})),
        ("LabelValues", json!({"name": "service_name"})),
        ("Series", json!({})),
        ("SelectSeries", with("step", json!(15))),
        ("SelectMergeStacktraces", select.clone()),
        ("SelectMergeStacktraces", with("format", json!("PROFILE_FORMAT_DOT"))),
        ("SelectMergeProfile", select.clone()),
        ("Diff", json!({"left": select, "right": with("maxNodes", json!("9"))})),
    ] {
        let mut client = isolated(&buf);
        client.env("HOME", home.path()).args(["curl", "--schema"]).arg(path("src/api/compat/schema"));
        client.args(["--data", &request.to_string(), &format!("{}/querier.v1.QuerierService/{method}", server.url)]);
        let output = client.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();
        // Go writes a whole double with no fraction.
        let ours = call(&server, method, &request).to_string().replace(".0}", "}");
        assert!(theirs != json!({}) && theirs == ours.parse::<Value>().unwrap(), "{method}: {theirs}\n{ours}");
    }
    let total = server.get(&format!("{session}/top?metric=cpu"))["total"].to_string();
    assert_eq!(call(&server, "SelectMergeStacktraces", &select)["flamegraph"]["total"], total);
}
