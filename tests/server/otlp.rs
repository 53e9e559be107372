//! OTLP over gRPC, its profiles, its partial successes, and the signals that are not taken.

mod from_pprof;

use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use serde_json::{Value, json};

use crate::connections::start;
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both, path};
use crate::http2::Http2;
use crate::streams::gzip;

pub const TRACES: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const PROFILES: &str = "/v1development/profiles";

/// Two spans for each service.
pub fn traces(services: &[&str]) -> Vec<u8> {
    let resource_spans = |service: &&str| {
        let value = Some(AnyValue { value: Some(StringValue((*service).to_owned())) });
        let attributes = vec![KeyValue { key: "service.name".to_owned(), value, ..KeyValue::default() }];
        let span =
            |id| Span { span_id: vec![id; 8], start_time_unix_nano: 5, end_time_unix_nano: 9, ..Span::default() };
        ResourceSpans {
            resource: Some(Resource { attributes, ..Resource::default() }),
            scope_spans: vec![ScopeSpans { spans: vec![span(1), span(2)], ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        }
    };
    ExportTraceServiceRequest { resource_spans: services.iter().map(resource_spans).collect() }.encode_to_vec()
}

pub fn framed(is_compressed: bool, message: &[u8]) -> Vec<u8> {
    [&[is_compressed.into()][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

#[track_caller]
pub fn call(client: &Http2, method: &str, metadata: &[(&str, &str)], body: Vec<u8>) -> Reply {
    let request = client.request("POST", method).header("content-type", "application/grpc").header("te", "trailers");
    let reply =
        client.send(metadata.iter().fold(request, |request, (name, value)| request.header(*name, *value)), body);
    assert_eq!((reply.status, reply.headers["content-type"].as_bytes()), (200, &b"application/grpc"[..]));
    reply
}

#[track_caller]
fn expect_failure(reply: Reply, code: &str, mention: &str) {
    let message = reply.headers["grpc-message"].to_str().unwrap();
    assert_eq!((reply.headers["grpc-status"].to_str().unwrap(), reply.body.len()), (code, 0), "{message}");
    assert!(message.contains(mention), "{message}");
}

pub fn rejections_counted(api: &Api) -> u64 {
    let metrics = api.fetch("/metrics").text();
    metrics.lines().find_map(|line| line.strip_prefix("tracedock_rejections_total ")).unwrap().parse().unwrap()
}

fn profiles() -> Value {
    serde_json::from_slice(&std::fs::read(path("fuzz/seeds/push/otlp-profiles.json")).unwrap()).unwrap()
}

#[test]
fn a_call_is_stored_once_whatever_its_compression() {
    let (server, _database) = start(&[]);
    let client = Http2::connect(&server);
    let plain = traces(&["shop"]);
    for (encoding, body) in [
        ("identity", framed(false, &plain)),
        ("gzip", framed(true, &gzip(&traces(&["shop", "mail"])))),
        ("zstd", framed(true, &zstd::encode_all(&traces(&["bank"])[..], 1).unwrap())),
        ("gzip", framed(false, &plain)),
        ("identity", framed(false, &[])),
    ] {
        let reply = call(&client, TRACES, &[("grpc-encoding", encoding)], body);
        assert_eq!((reply.headers["grpc-status"].to_str().unwrap(), reply.body), ("0", framed(false, &[])));
    }
    assert_has(&server.items("sessions").into(), json!(vec![json!({"counts": {"spans": 2}}); 3]));
}

#[test]
fn a_refused_call_has_a_code_that_is_not_retried_and_is_listed() {
    let database = Database::sqlite();
    let [admin, reader] = ["admin", "read"].map(|scope| database.token(scope, scope));
    let server = Server::start(&database, &["--max-batch-size", "64KiB"]);
    let client = Http2::connect(&server);
    let good = framed(false, &traces(&["shop"]));
    expect_failure(call(&client, TRACES, &[], good.clone()), "16", "needs a token");
    expect_failure(
        call(&client, TRACES, &[("authorization", &format!("Bearer {reader}"))], good.clone()),
        "7",
        "ingest",
    );

    let bearer = format!("Bearer {admin}");
    let send = |method, encoding, body| {
        call(&client, method, &[("authorization", &bearer), ("grpc-encoding", encoding)], body)
    };
    expect_failure(send(TRACES, "snappy", good.clone()), "12", "send gzip, zstd or none");
    expect_failure(send(TRACES, "identity", framed(false, &[0; 100_000])), "8", "--max-batch-size");
    expect_failure(send(TRACES, "gzip", framed(true, &gzip(&[0; 100_000]))), "8", "inflated");
    expect_failure(send(TRACES, "identity", framed(false, b"\x0a\xff")), "3", "not valid");
    for body in [Vec::new(), good[..good.len() - 1].to_vec(), good.repeat(2)] {
        expect_failure(send(TRACES, "identity", body), "3", "one gRPC message");
    }
    expect_failure(
        send("/other.Collector%20/Post", "identity", good.clone()),
        "12",
        "no route /other.Collector%2520/Post",
    );

    let api = server.with_token(&admin);
    let rejections = api.items("rejections");
    assert_eq!(column(&rejections, "status"), json!([501, 400, 400, 413, 413, 501, 403, 401]));
    assert_eq!((rejections_counted(&api), api.items("sessions").len()), (9, 0));
    assert_eq!(send(TRACES, "identity", good).headers["grpc-status"], "0");
}

#[test]
fn a_call_that_could_succeed_later_is_unavailable() {
    let mut postgres = crate::harness::Postgres::start();
    let database = postgres.database();
    let server = Server::start(&database, &[]);
    postgres.control("stop");
    let reply = call(&Http2::connect(&server), TRACES, &[], framed(false, &traces(&["shop", "bad\0"])));
    expect_failure(reply, "14", "database");
}

#[test]
fn a_bad_resource_is_a_partial_success_unless_it_is_all_there_is() {
    let (server, _database) = start(&[]);
    let long = "x".repeat(2000);
    let reply = call(&Http2::connect(&server), TRACES, &[], framed(false, &traces(&[&long, "shop", "bad\0"])));
    assert_eq!(reply.headers["grpc-status"], "0");
    assert_eq!(
        ExportTraceServiceResponse::decode(&reply.body[5..]).unwrap().partial_success.unwrap().rejected_spans,
        4
    );

    let scopes = json!([{"spans": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}]);
    let bad = json!({"resource": {"attributes": 7}, "scopeSpans": scopes});
    let send = |resources| Reply::from(server.request("POST", "/v1/traces").json(&json!({"resourceSpans": resources})));
    let answer = send(json!([bad, {"scopeSpans": scopes}])).expect(200);
    assert_has(&answer, json!({"partialSuccess": {"rejectedSpans": "3"}}));
    assert_eq!(column(&server.items("sessions"), "name"), json!(["unknown_service", "shop"]));
    assert_has(&send(json!([bad])).expect(400), json!({"code": 3}));
    assert_eq!(column(&server.items("rejections"), "status"), json!([400, 200, 200]));
}

#[test]
fn metrics_and_logs_are_refused_for_good_and_listed_but_raise_no_alert() {
    let (server, _database) = start(&[]);
    let client = Http2::connect(&server);
    for (signal, service) in [("metrics", "MetricsService"), ("logs", "LogsService")] {
        let advice = format!("OTEL_{}_EXPORTER=none", signal.to_uppercase());
        let refusal = Reply::from(server.request("POST", &format!("/v1/{signal}")).json(&json!({}))).expect(404);
        assert!(refusal["message"].as_str().unwrap().contains(&advice), "{refusal}");
        let method = format!("/opentelemetry.proto.collector.{signal}.v1.{service}/Export");
        expect_failure(call(&client, &method, &[], framed(false, &[])), "12", &advice);
    }
    assert_eq!((server.items("rejections").len(), rejections_counted(&server)), (4, 0));
}

#[test]
fn a_call_that_sends_no_data_is_unimplemented_and_raises_no_alert() {
    let (server, _database) = start(&[]);
    let client = Http2::connect(&server);
    for (method, message, mention) in [
        ("/grpc.health.v1.Health/Check", &b""[..], "no route"),
        ("/vcs.v1.VCSService/GithubApp", b"", "no route"),
        ("/querier.v1.QuerierService/SelectHeatmap", b"", "no route"),
        ("/querier.v1.QuerierService/Series", b"\x78\x01", "unrecognized field 15"),
        ("/settings.v1.SettingsService/Set", b"", "does not store settings"),
    ] {
        expect_failure(call(&client, method, &[], framed(false, message)), "12", mention);
    }
    assert_eq!(server.send("POST", "/settings.v1.RecordingRulesService/ListRecordingRules", "").status, 501);
    assert_eq!(rejections_counted(&server), 0);
    for wrong_path in ["/tools/push.v1.PusherService/Push", "/tools/ingest", "/api/v2/spans"] {
        server.send("POST", wrong_path, "");
    }
    assert_eq!(rejections_counted(&server), 3);
}

#[test]
fn profiles_have_pyroscopes_types_and_are_found_by_service_and_span() {
    on_both(|server| {
        for _ in 0..2 {
            assert_eq!(Reply::from(server.request("POST", PROFILES).json(&profiles())).expect(200), json!({}));
        }
        let cpu = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
        let off_cpu = "off_cpu:off_cpu:nanoseconds::";
        assert_eq!(server.profile_types(), [off_cpu, cpu, "process_cpu:samples:count:cpu:nanoseconds"]);
        let stacks = |id, selector| json!(server.merged_stacks(&Select::new(id, selector, 0, 0)));
        assert_eq!(stacks(cpu, r#"{service_name="shop"}"#), json!({"total;[libc.so.6];main;work": 150_000_000}));
        assert_eq!(stacks(cpu, r#"{span_id="00000000000000ab"}"#), json!({"total;[libc.so.6];main;work": 100_000_000}));
        assert_eq!(stacks(cpu, r#"{service_name="mail"}"#), json!({"total;[libc.so.6]": 200_000_000}));
        assert_eq!(stacks(off_cpu, ""), json!({"total;[libc.so.6]": 12}));
    });
}

#[test]
fn a_process_keeps_its_traces_and_profiles_in_one_session() {
    let (server, _database) = start(&[]);
    Reply::from(server.request("POST", PROFILES).json(&profiles())).expect(200);
    assert_eq!(server.send("POST", "/v1/traces", traces(&["shop"])).status, 200);
    let sessions = server.items(r#"sessions?selector={service_name="shop"}"#);
    assert_has(&json!(sessions), json!([{"counts": {"spans": 2, "samples": 5}}]));
    assert_eq!(server.finish(&Api::path_of(&sessions[0]), 0)["state"], "complete");
    let total = |id| server.merged_stacks(&Select::new(id, r#"{service_name="shop"}"#, 0, 0)).values().sum::<i64>();
    assert_eq!(["spans:time:ns::", "process_cpu:cpu:nanoseconds:cpu:nanoseconds"].map(total), [8, 150_000_000]);
}

#[test]
fn a_bad_profile_is_counted_and_other_versions_are_refused_by_name() {
    let (server, _database) = start(&[]);
    let mut request = profiles();
    request["resourceProfiles"][0]["scopeProfiles"][0]["profiles"][1]["sampleType"]["typeStrindex"] = json!(99);
    let answer = Reply::from(server.request("POST", PROFILES).json(&request)).expect(200);
    let expected = json!({"rejectedProfiles": "1", "errorMessage": "the stringTable has no entry 99"});
    assert_eq!(answer["partialSuccess"], expected);

    let refusal = Reply::from(server.request("POST", "/v1experimental/profiles").json(&request)).expect(404);
    assert!(refusal["message"].as_str().unwrap().contains("v1experimental are not taken"), "{refusal}");
    let method = "/opentelemetry.proto.collector.profiles.v1.ProfilesService/Export";
    expect_failure(call(&Http2::connect(&server), method, &[], framed(false, &[])), "12", "profiles v1 are not taken");
    assert_eq!(rejections_counted(&server), 3);
}

#[test]
fn pyroscopes_calls_answer_grpc_and_a_push_that_is_too_large_is_invalid() {
    let (server, _database) = start(&["--max-batch-size", "64KiB"]);
    let client = Http2::connect(&server);
    let push = "/push.v1.PusherService/Push";
    assert_eq!(server.send("POST", push, vec![0; 100_000]).expect(400)["code"], "invalid_argument");
    expect_failure(call(&client, push, &[], framed(false, &[0; 100_000])), "3", "--max-batch-size");

    // A series with a sample whose profile has one sample type, `delay` in nanoseconds, and one value of 7.
    let profile = b"\x0a\x04\x08\x01\x10\x02\x12\x02\x10\x07\x32\x00\x32\x05delay\x32\x0bnanoseconds";
    let request = [&b"\x0a\x24\x12\x22\x0a\x20"[..], profile].concat();
    assert_eq!(call(&client, push, &[], framed(false, &request)).headers["grpc-status"], "0");
    let types = call(&client, "/querier.v1.QuerierService/ProfileTypes", &[], framed(false, &[]));
    assert!(types.text().contains("delay"));
    assert_eq!(types.body, framed(false, &server.call("ProfileTypes", Vec::new()).body));
}
