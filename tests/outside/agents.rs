//! The real Pyroscope and OpenTelemetry SDKs, sending with a token.

use std::process::Command;

use serde_json::json;

use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Server, assert_has, column, path, tool, wait_for};
use crate::programs::{Background, isolated};

fn python() -> Command {
    isolated(tool(&["python", "agents"]).join("bin/python"))
}

/// Gives `test` an API that may do anything, and a token that may only send. What it returns lives until the
/// rejections are checked, since killing an agent in the middle of a request makes one.
fn with_server<T>(test: impl FnOnce(&Api, &str) -> T) {
    let database = Database::sqlite();
    let admin = database.token("admin", "admin");
    let agent = database.token("agent", "ingest");
    let server = Server::start(&database, &[]);
    let api = server.with_token(&admin);
    let _agent = test(&api, &agent);
    assert_eq!(api.get("rejections")["items"], json!([]));
}

fn check_profiler(mut command: Command, service: &str) {
    with_server(|api, token| {
        let program = Background(command.args([&api.url, token]).spawn().unwrap());
        let selector = format!(r#"{{service_name="{service}", env="ci", phase="hot"}}"#);
        let cpu = Select::new("process_cpu:cpu:nanoseconds:cpu:nanoseconds", &selector, 0, 0);
        wait_for("two CPU profiles and a heap profile", || {
            let has_heap = api.profile_types().contains(&"memory:inuse_space:bytes:space:bytes".to_owned());
            api.series(&cpu, 0.001, &[]).pop().filter(|(_, points)| has_heap && points.len() >= 2)
        });
        let stacks = api.merged_stacks(&cpu);
        assert!(stacks.keys().any(|stack| stack.contains("burn")), "{stacks:?}");
        assert_has(&api.get("sessions")["items"], json!([{"name": service, "format": "pyroscope", "state": "live"}]));
        program
    });
}

#[test]
fn pyroscopes_python_sdk_sends_labelled_profiles() {
    let mut python = python();
    python.arg(path("tests/outside/agents/profiled.py"));
    check_profiler(python, "python-app");
}

#[test]
fn pyroscopes_node_sdk_sends_labelled_profiles() {
    let mut node = isolated("node");
    node.env("NODE_PATH", tool(&["node", "agents"]).join("node_modules"));
    node.arg(path("tests/outside/agents/profiled.cjs"));
    check_profiler(node, "node-app");
}

#[test]
fn opentelemetrys_python_sdk_sends_traces() {
    with_server(|api, token| {
        let mut python = python();
        python.arg(path("tests/outside/agents/traced.py")).envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*api.url),
            ("OTEL_EXPORTER_OTLP_HEADERS", &format!("authorization=Bearer%20{token}")),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_SERVICE_NAME", "shop"),
            ("OTEL_RESOURCE_ATTRIBUTES", "env=ci"),
        ]);
        assert!(python.status().unwrap().success());
        let sessions = api.items("sessions");
        assert_has(
            &json!(sessions),
            json!([{"name": "shop", "labels": {"env": "ci"}, "counts": {"spans": 6, "messages": 3}}]),
        );
        let session = Api::path_of(&sessions[0]);
        assert_eq!(api.finish(&session, 0)["state"], "complete");

        let [requests, queries] = ["request", "query"].map(|name| api.items(&format!("{session}/spans?name={name}")));
        assert_eq!(column(&queries, "parent_id"), column(&requests, "id"));
        for (order, (request, query)) in requests.iter().zip(&queries).enumerate() {
            let self_ns = request["duration_ns"].as_i64().unwrap() - query["duration_ns"].as_i64().unwrap();
            assert_has(request, json!({"self_ns": self_ns, "attributes": {"order": order}}));
        }
    });
}
