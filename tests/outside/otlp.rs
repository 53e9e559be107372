//! OpenTelemetry's real exporters, with their default settings.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Server, assert_has, column, path, tool};
use crate::programs::isolated;

fn python(script: &str) -> Command {
    let mut python = isolated(tool(&["python", "otlp"]).join("bin/python"));
    python.arg(path("tests/outside/otlp").join(script));
    python
}

/// The number that the command prints, and its standard error.
#[track_caller]
fn run(command: &mut Command) -> (i64, String) {
    let output = command.output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{errors}");
    (String::from_utf8(output.stdout).unwrap().trim().parse().unwrap(), errors)
}

/// Checks what `traced.py` sent, which ran for `total_ns` and printed `errors`.
fn check_traces(api: &Api, (total_ns, errors): (i64, String)) {
    let sessions = api.items("sessions");
    assert_has(&json!(sessions), json!([{"format": "otlp", "counts": {"spans": 2000}}]));
    let stats = api.items(&format!("{}/stats?name=request", Api::path_of(&sessions[0])));
    assert_has(&stats[0], json!({"count": 1000, "total_ns": total_ns}));
    // The metric was sent once, and the program's user was told why it failed.
    assert!(errors.contains("OTEL_METRICS_EXPORTER=none"), "{errors}");
    assert_has(&api.items("rejections").into(), json!([{"count": 1, "status": 404}]));
}

#[test]
fn pythons_grpc_exporter_sends_traces_with_a_token_and_gzip() {
    let database = Database::sqlite();
    let [admin, agent] = ["admin", "ingest"].map(|scope| database.token(scope, scope));
    let server = Server::start(&database, &[]);
    let sent = run(python("traced.py").envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*server.url),
        ("OTEL_EXPORTER_OTLP_HEADERS", &format!("authorization=Bearer%20{agent}")),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
    ]));
    check_traces(&server.with_token(&admin), sent);
}

#[test]
fn pythons_grpc_exporter_sends_traces_over_tls() {
    tool(&["apt", "openssl"]);
    let database = Database::sqlite();
    let folder = database.folder.path();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test \
                     -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem";
    assert!(Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output().unwrap().status.success());
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| folder.join(name).display().to_string());
    let server = Server::start(&database, &["--tls-cert", &certificate, "--tls-key", &key]);
    let settings = [("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url), ("OTEL_EXPORTER_OTLP_CERTIFICATE", &certificate)];
    let (total_ns, _) = run(python("traced.py").envs(settings));

    // The tests' own client trusts no certificate, so another server reads the database.
    drop(server);
    let server = Server::start(&database, &[]);
    let totals = server.sql("SELECT count(*), sum(duration_ns) FROM spans WHERE name = 'request'");
    assert_eq!(totals, json!([[1000, total_ns]]));
}

#[test]
fn an_exporter_that_expects_tls_of_a_server_without_it_is_listed() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let endpoint = server.url.trim_start_matches("http://");
    run(python("traced.py").envs([("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint), ("OTEL_EXPORTER_OTLP_TIMEOUT", "0.5")]));
    let rejections = server.items("rejections");
    assert!(rejections[0]["detail"].as_str().unwrap().contains("give it an http:// address"), "{rejections:?}");
}

#[test]
fn pythons_generated_client_sends_profiles() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let (rejected_profiles, _) = run(python("profiled.py").arg(server.url.trim_start_matches("http://")));
    assert_eq!(rejected_profiles, 1);
    let cpu = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
    let stacks = |selector| json!(server.merged_stacks(&Select::new(cpu, selector, 0, 0)));
    assert_eq!(stacks(""), json!({"total;main;work": 7000}));
    assert_eq!(stacks(r#"{span_id="abababababababab"}"#), json!({"total;main;work": 3000}));
}

#[test]
fn nodes_exporters_send_json_and_grpc() {
    for transport in ["http", "grpc"] {
        let database = Database::sqlite();
        let server = Server::start(&database, &[]);
        let mut node = isolated("node");
        node.env("NODE_PATH", tool(&["node", "otlp"]).join("node_modules"));
        node.env("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url).arg(path("tests/outside/otlp/traced.cjs")).arg(transport);
        assert!(node.status().unwrap().success());
        let spans = server.items(&format!("{}/spans", Api::path_of(&server.items("sessions")[0])));
        let attributes: Vec<Value> = serde_json::from_value(column(&spans, "attributes")).unwrap();
        assert_eq!(column(&attributes, "tags"), json!(vec![json!(["a", null]); 3]));
        let mut amounts: Vec<_> = attributes.iter().map(|it| it["amount"].as_f64().unwrap()).collect();
        amounts.sort_by(f64::total_cmp);
        assert_eq!(amounts, [1.5e-7, 7.0, 1e15]);
        assert_eq!(server.get("rejections")["items"], json!([]));
    }
}
