//! JFR on `/ingest`, and the lenient parts of Pyroscope's pushes.

use jiff::Timestamp;
use prost::encoding::bytes;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Reply, Server, assert_has, on_both, path};

const NOON: i64 = 1_769_860_800;
const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(path("tests/fixtures/jfr").join(name)).unwrap()
}

/// Sends the parts and the parameters of a request of the Java SDK.
fn push_from_java(api: &Api, labels: Vec<u8>) -> Reply {
    let part = |name, bytes| Part::bytes(bytes).file_name(name);
    let form = Form::new().part("jfr", part("jfr", fixture("java-sdk.jfr.gz"))).part("labels", part("labels", labels));
    let target = format!(
        "/ingest?name=shop%7Benv%3Dci%7D&units=samples&aggregationType=sum&from={NOON}&until={}&spyName=javaspy\
         &sampleRate=100&format=jfr",
        NOON + 2
    );
    Reply::from(api.request("POST", &target).multipart(form))
}

fn total(api: &Api, profile_type: &str, selector: &str) -> i64 {
    api.merged_stacks(&Select::new(profile_type, selector, NOON * 1000, NOON * 1000)).values().sum()
}

/// The figures are those of the JDK's `jfr print`.
#[test]
fn the_java_sdks_recording_has_pyroscopes_types_and_labels() {
    on_both(|server| {
        for _ in 0..2 {
            assert_eq!(push_from_java(server, fixture("java-sdk-labels.pb.gz")).status, 200);
        }
        let labels = json!({"service_name": "shop", "env": "ci", "pyroscope_spy": "javaspy", "jfr_event": "itimer"});
        assert_has(&json!(server.items("sessions")), json!([{"labels": labels, "diagnostics": []}]));
        let expected = [
            ("block:contentions:count:block:count", 11),
            ("block:delay:nanoseconds:block:count", 52_624_442),
            ("memory:alloc_in_new_tlab_bytes:bytes:space:bytes", 94_371_840),
            ("memory:alloc_in_new_tlab_objects:count:space:bytes", 180),
            ("memory:live:count:objects:count", 53),
            ("mutex:contentions:count:mutex:count", 39),
            ("mutex:delay:nanoseconds:mutex:count", 427_814_404),
            (CPU, 100 * 10_000_000),
            ("wall:wall:nanoseconds:wall:nanoseconds", 2609 * 20_000_000),
        ];
        assert_eq!(server.profile_types(), expected.map(|(id, _)| id));
        assert_eq!(expected.map(|(id, _)| (id, total(server, id, ""))), expected);

        let span = r#"{span_id="00f067aa0ba902b7", span_name="POST /checkout"}"#;
        assert_eq!(total(server, CPU, span), 470_000_000);
        assert_eq!(total(server, CPU, r#"{trace_id="cbf92f3577b34da603ce929d0e0e4736"}"#), 470_000_000);
        assert_eq!(total(server, CPU, r#"{phase="browse"}"#), 440_000_000);
        let stacks = server.merged_stacks(&Select::new(CPU, span, 0, 0));
        let stack = "total;java.lang.Thread.run;Shop$$Lambda.run;Shop.lambda$main$1;Shop.serve;Shop.checkout;Shop.spin";
        assert_eq!(stacks[stack], 330_000_000);
    });
}

#[test]
fn a_raw_recording_of_the_jdk_is_weighted_by_the_sample_rate() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let target = format!("/ingest?name=mill.v2&format=jfr&sampleRate=50&from={NOON}");
    assert_eq!(server.send("POST", &target, fixture("mill-two-chunks.jfr.gz")).status, 200);
    assert_eq!(total(&server, CPU, r#"{service_name="mill.v2"}"#), 127 * 20_000_000);
    assert_eq!(total(&server, "memory:alloc_sample_bytes:bytes:space:bytes", ""), 828_233_816);
    assert_eq!(total(&server, "mutex:delay:nanoseconds:mutex:count", ""), 221_097_641);
}

#[test]
fn a_recording_is_recognised_without_its_format() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let recording = fixture("mill-two-chunks.jfr.gz");
    assert_eq!(server.send("POST", &format!("/ingest?name=raw&from={NOON}"), recording.clone()).status, 200);
    let form = Form::new().part("jfr", Part::bytes(recording));
    assert_eq!(
        Reply::from(server.request("POST", &format!("/ingest?name=part&from={NOON}")).multipart(form)).status,
        200
    );
    for selector in [r#"{service_name="raw"}"#, r#"{service_name="part"}"#] {
        assert_eq!(total(&server, CPU, selector), 127 * 10_000_000);
    }
}

#[test]
fn what_is_no_recording_or_no_labels_is_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.send("POST", "/ingest?name=app&format=jfr", "main 1").expect_problem(422, "unreadable", "no jfr file");
    push_from_java(&server, b"\x0a\x7f".to_vec()).expect_problem(422, "unreadable", "labels");
    assert!(server.items("sessions").is_empty());
}

#[test]
fn the_older_label_profile_id_is_a_span_id() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    // The sample type `cpu` in nanoseconds, and a sample of 7 with one label.
    let profile = b"\x0a\x04\x08\x01\x10\x02\x12\x08\x10\x07\x1a\x04\x08\x03\x10\x04\
        \x32\x00\x32\x03cpu\x32\x0bnanoseconds\x32\x0aprofile_id\x32\x1000f067aa0ba902b7";
    assert_eq!(server.send("POST", &format!("/ingest?name=app&format=pprof&from={NOON}"), &profile[..]).status, 200);
    for label in ["span_id", "profile_id"] {
        assert_eq!(total(&server, CPU, &format!(r#"{{{label}="00f067aa0ba902b7"}}"#)), 7);
    }
}

#[test]
fn from_may_be_a_date_or_count_from_now() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let started_at = |name: &str, from: &str| {
        assert_eq!(server.send("POST", &format!("/ingest?name={name}&from={from}&until=now"), "main 1").status, 200);
        let sessions = server.items("sessions");
        let session = sessions.iter().find(|session| session["name"] == name).unwrap();
        session["started_at"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second()
    };
    assert_eq!(started_at("date", "20260131"), NOON - 12 * 3600);
    for (name, from, age) in [("seconds", "now-10s", 10), ("hours", "now-2h", 7200), ("blank", "", 0)] {
        let before = Timestamp::now().as_second();
        let start = started_at(name, from);
        assert!((before..=Timestamp::now().as_second()).contains(&(start + age)), "{from}");
    }
    let refused = server.send("POST", "/ingest?name=app&from=yesterday", "main 1");
    assert!(refused.status == 400 && refused.text().contains("now-10s"), "{}", refused.text());
}

#[test]
fn an_empty_pprof_is_accepted_and_stores_nothing() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let empty_gzip = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0";
    let only_string_table = b"\x32\x00";
    for profile in [&b""[..], empty_gzip, only_string_table] {
        assert_eq!(server.send("POST", "/ingest?name=app&format=pprof", profile).status, 200);
        let form = Form::new().part("profile", Part::bytes(profile));
        assert_eq!(Reply::from(server.request("POST", "/ingest?name=app").multipart(form)).status, 200);

        // A profile is the first field of a sample, which is the second of a series, which is the first of a request.
        let body = [1, 2, 1].into_iter().fold(profile.to_vec(), |inner, field| {
            let mut outer = Vec::new();
            bytes::encode(field, &inner, &mut outer);
            outer
        });
        let request = server.request("POST", "/push.v1.PusherService/Push").header("content-type", "application/proto");
        assert_eq!(Reply::from(request.body(body)).status, 200);
    }
    assert!(server.items("sessions").is_empty() && server.items("rejections").is_empty());
    server.send("POST", "/ingest?name=app&format=pprof", "hi").expect_problem(422, "unreadable", "no sample types");
}
