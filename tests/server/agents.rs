//! Pyroscope pushes and OTLP traces, the rolling sessions that they join, and the list of refusals.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both, on_both_databases, path, wait_for};

const NOON: i64 = 1_769_860_800;

pub fn recorded_requests() -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(path("tests/fixtures/push/requests.json")).unwrap()).unwrap()
}

pub fn replay(api: &Api, recorded: &Value) -> Reply {
    let body = std::fs::read(path("tests/fixtures/push").join(recorded["file"].as_str().unwrap())).unwrap();
    let mut request = api.request("POST", recorded["target"].as_str().unwrap()).body(body);
    for (name, value) in recorded["headers"].as_object().unwrap() {
        request = request.header(name, value.as_str().unwrap());
    }
    Reply::from(request)
}

#[track_caller]
pub fn push_folded(api: &Api, name: &str, from_seconds: i64, text: &str) {
    let request = api.request("POST", "/ingest").query(&[("name", name), ("from", &from_seconds.to_string())]);
    let reply = Reply::from(request.body(text.to_owned()));
    assert_eq!(reply.status, 200, "{}", reply.text());
}

fn send_traces(api: &Api, instance: &str, spans: Value) -> Reply {
    let text = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
    let resource = json!({"attributes": [text("service.name", "shop"), text("service.instance.id", instance)]});
    let request =
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "web"}, "spans": spans}]}]});
    Reply::from(api.request("POST", "/v1/traces").json(&request))
}

fn span(trace: u8, id: u8, parent: u8, name: &str, start_ns: i64, end_ns: i64) -> Value {
    json!({
        "traceId": format!("{trace:032X}"), "spanId": format!("{id:016x}"), "name": name,
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "startTimeUnixNano": (NOON * 1_000_000_000 + start_ns).to_string(), "endTimeUnixNano": NOON * 1_000_000_000 + end_ns,
    })
}

#[track_caller]
fn only_session(api: &Api) -> String {
    let sessions = api.items("sessions");
    assert_eq!(sessions.len(), 1, "{sessions:#?}");
    Api::path_of(&sessions[0])
}

#[test]
fn recorded_requests_give_their_values_however_often_they_are_sent() {
    on_both(|server| {
        for recorded in recorded_requests() {
            println!("{}", recorded["file"]);
            for _ in 0..2 {
                let reply = replay(server, &recorded);
                assert_eq!(reply.status, 200, "{}", reply.text());
            }
            let session = only_session(server);
            assert_eq!(server.get(&session)["state"], "live");
            for (metric, expected) in recorded["profile"].as_object().into_iter().flatten() {
                let top = server.get(&format!("{session}/top?metric={metric}&limit=1000"));
                assert_has(&top, json!({"unit": expected["unit"], "total": expected["total"]}));
                let items = top["items"].as_array().unwrap().iter();
                let own = items.map(|item| (item["name"].as_str().unwrap().to_owned(), item["self"].clone()));
                assert_has(&Value::Object(own.collect()), expected["self"].clone());
            }
            for (name, expected) in recorded["spans"]["by_name"].as_object().into_iter().flatten() {
                assert_has(&server.items(&format!("{session}/stats?name={name}"))[0], expected.clone());
                assert_eq!(server.get(&session)["counts"]["messages"], recorded["messages"]["count"]);
            }
            assert_eq!(server.send("DELETE", &session, "").status, 204);
        }
    });
}

#[test]
fn pushes_of_one_label_set_share_a_session_and_keep_their_times() {
    on_both(|server| {
        push_folded(server, "app.cpu{env=ci,zone=a}", NOON + 10, "main;work 3");
        push_folded(server, "app{zone=a, env=ci}", NOON * 1000, "main;work 3");
        push_folded(server, "app.inuse_space{env=ci,zone=a}", NOON, "main;old 700");
        push_folded(server, "app.inuse_space{env=ci,zone=a}", NOON + 10, "main;new 40");
        let session = only_session(server);
        let labels = json!({"service_name": "app", "env": "ci", "zone": "a"});
        assert_has(
            &server.get(&session),
            json!({"name": "app", "format": "pyroscope", "labels": labels, "first_ns": -10_000_000_000i64}),
        );
        let total = |query: &str| server.get(&format!("{session}/top?{query}"))["total"].clone();
        assert_eq!([total(""), total("from_ns=0"), total("metric=inuse_space")], [60_000_000, 30_000_000, 40]);
        push_folded(server, "app.inuse_space{env=ci,zone=a}", NOON + 20, "");
        assert_eq!(total("metric=inuse_space"), 0);

        server.send("PUT", &format!("{session}/batches/9"), "{}").expect_problem(409, "conflict", "pyroscope");
        push_folded(server, "app{env=prod}", NOON, "main 1");
        assert_eq!(server.items("sessions").len(), 2);
    });
}

#[test]
fn a_merged_flame_graph_takes_the_pushes_in_its_range_whenever_their_session_began() {
    on_both(|server| {
        for (pod, second, count) in [("a", 0, 1), ("a", 10, 2), ("a", 20, 4), ("b", 15, 8), ("c", 30, 16)] {
            push_folded(server, &format!("app{{pod={pod}}}"), NOON + second, &format!("main {count}"));
        }
        let samples = json!({"samples": [{"metric": "cpu", "unit": "ns", "stack": ["main"], "value": 5}]});
        server.record(json!({"started_at": "2001-01-01T00:00:00Z"}), samples);
        let merged = |range: &str| server.get(&format!("flamegraph?{range}"));
        let range = format!("from={}&to={}", (NOON + 10) * 1000, (NOON + 20) * 1000);
        assert_has(&merged(&range), json!({"total": 100_000_000, "sessions": {"used": 2}}));
        assert_has(&merged("from=now-1h"), json!({"total": 5, "sessions": {"used": 1}}));
        assert_eq!(merged("")["total"], 310_000_005);
    });
}

#[test]
fn a_session_ends_by_silence_or_age_and_a_repeat_is_known_afterwards() {
    on_both_databases(|database| {
        for flag in ["--push-session-silence", "--push-session-age"] {
            let server = Server::start(database, &[flag, "300ms"]);
            // On a slow machine a session can end before its first push is stored, which then begins another.
            let filled =
                || server.items("sessions").into_iter().filter(|session| session["batches"] != 0).collect::<Vec<_>>();
            push_folded(&server, "app", NOON, "main 1");
            let first = Api::path_of(&filled()[0]);
            assert_has(&server.wait_until_ended(&first), json!({"state": "complete", "end_reason": "finished"}));
            let before = server.items("sessions").len();
            push_folded(&server, "app", NOON, "main 1");
            assert_eq!(server.items("sessions").len(), before);

            push_folded(&server, "app", NOON + 10, "main 2");
            push_folded(&server, "app", NOON, "main 1");
            assert_eq!(column(&filled(), "batches"), json!([1, 1]));
            for session in server.items("sessions") {
                assert_eq!(server.send("DELETE", &Api::path_of(&session), "").status, 204);
            }
        }
    });
}

#[test]
fn two_servers_store_each_push_once_while_sessions_roll_over() {
    let database = Database::postgres();
    let servers = [(); 2].map(|()| Server::start(&database, &[]));
    std::thread::scope(|scope| {
        for api in servers.iter().chain(&servers).map(|server| Api::clone(server)) {
            scope.spawn(move || (0..30).for_each(|second| push_folded(&api, "app", NOON + second, "main 1")));
        }
        for _ in 0..3 {
            let live = servers[0].items("sessions?state=live");
            assert!(live.len() <= 1);
            live.iter().for_each(|session| drop(servers[0].finish(&Api::path_of(session), 0)));
        }
    });
    let samples =
        servers[1].items("sessions").into_iter().map(|session| session["counts"]["samples"].as_u64().unwrap());
    assert_eq!(samples.sum::<u64>(), 30);
    assert!(servers[1].items("sessions?state=live").len() <= 1);
}

#[test]
fn gos_mutex_and_block_profiles_stay_apart() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    // One sample type, `delay` in nanoseconds, and one sample of 7.
    let profile = b"\x0a\x04\x08\x01\x10\x02\x12\x02\x10\x07\x32\x00\x32\x05delay\x32\x0bnanoseconds";
    for family in ["mutex", "block"] {
        let form = reqwest::blocking::multipart::Form::new()
            .part("profile", reqwest::blocking::multipart::Part::bytes(&profile[..]))
            .text("sample_type_config", json!({"delay": {"display-name": format!("{family}_duration")}}).to_string());
        let target = format!("/ingest?name=app&from={NOON}000000000");
        assert_eq!(Reply::from(server.request("POST", &target).multipart(form)).status, 200);
    }
    let types = ["block:delay:nanoseconds:contentions:count", "mutex:delay:nanoseconds:contentions:count"];
    assert_eq!(server.profile_types(), types);
    let select = Select::new(types[0], "", NOON * 1000, NOON * 1000);
    assert_eq!(server.merged_stacks(&select), [("total".to_owned(), 7)].into());
}

#[test]
fn traces_nest_by_parent_and_not_by_time() {
    on_both(|server| {
        // `row` lies within both `query` and `cache`, and `other` is another trace inside `request` that reuses an id.
        let children =
            json!([span(1, 4, 2, "row", 35, 45), span(1, 2, 1, "query", 10, 50), span(2, 1, 0, "other", 5, 95)]);
        let parents =
            json!([span(1, 3, 1, "cache", 30, 70), span(1, 5, 1, "mail", 90, 120), span(1, 1, 0, "request", 0, 100)]);
        for spans in [&children, &parents, &children] {
            assert_eq!(send_traces(server, "one", spans.clone()).expect(200), json!({}));
        }
        let session = only_session(server);
        let expected = [
            ("other", 90),
            ("request", 30),
            ("request;cache", 40),
            ("request;mail", 30),
            ("request;query", 30),
            ("request;query;row", 10),
        ];
        let expected = expected.map(|(stack, own)| (format!("total;{stack}"), own)).into();
        let select = Select::new("spans:time:ns::", r#"{"service.instance.id"="one"}"#, 0, 0);
        assert_eq!(server.merged_stacks(&select), expected);

        assert_has(&server.finish(&session, 0), json!({"state": "complete", "format": "otlp", "name": "shop"}));
        assert_eq!(server.merged_stacks(&select), expected);
        let spans = server.items(&format!("{session}/spans"));
        assert_eq!(column(&spans, "name"), json!(["request", "other", "query", "cache", "row", "mail"]));
        assert_eq!(column(&spans, "self_ns"), json!([30, 90, 30, 40, 10, 30]));
        assert_eq!(column(&spans, "depth"), json!([0, 0, 1, 1, 2, 1]));
        assert_eq!(spans[4]["parent_id"], spans[2]["id"]);

        send_traces(server, "two", children).expect(200);
        send_traces(server, "three", parents).expect(200);
        assert_eq!(server.items("sessions?state=live").len(), 2);
    });
}

#[test]
fn a_range_keeps_the_ancestors_that_lie_outside_it() {
    on_both(|server| {
        let job = span(1, 3, 2, "job", 20, 50);
        // The clock of the second trace's parent is ahead of its child's.
        let skewed = json!([span(2, 1, 0, "late", 60, 70), span(2, 2, 1, "early", 32, 35), job]);
        let queued =
            json!([span(1, 1, 0, "request", 0, 10), span(1, 2, 1, "send", 2, 8), span(1, 4, 1, "log", 8, 9), job]);
        for spans in [queued, skewed] {
            send_traces(server, "one", spans).expect(200);
        }
        let session = only_session(server);
        let check = || {
            let stacks = server.fetch(&format!("{session}/download?format=folded&from_ns=30&to_ns=40")).text();
            let mut stacks: Vec<_> = stacks.lines().collect();
            stacks.sort_unstable();
            assert_eq!(stacks, ["late;early 3", "request;send;job 10"]);
            assert_eq!(server.get(&format!("{session}/top?metric=calls&from_ns=30&to_ns=40"))["total"], 1);
            let top = server.items(&format!("{session}/top?sort=total&from_ns=30&to_ns=40"));
            assert_eq!(column(&top, "name"), json!(["job", "request", "send", "early", "late"]));
            assert_eq!(column(&top, "total"), json!([10, 10, 10, 3, 3]));
        };
        check();
        server.finish(&session, 0);
        check();
    });
}

#[test]
fn a_span_that_is_resent_in_another_request_counts_once() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let request = span(1, 1, 0, "request", 0, 100);
        let query = span(1, 2, 1, "query", 10, 50);
        // These have the times of `query`, and either another id or another trace.
        let twin = span(1, 3, 1, "query", 10, 50);
        let other = span(2, 2, 0, "query", 10, 50);
        for spans in [json!([query, twin]), json!([other, query, request]), json!([request])] {
            send_traces(&server, "one", spans).expect(200);
        }
        let session = only_session(&server);
        let calls = || server.get(&format!("{session}/top?metric=calls"))["total"].take();
        assert_eq!(calls(), 4);
        let diagnostics = json!([{"code": "repeated_span", "count": 2}]);
        let ended = json!({"state": "complete", "counts": {"spans": 4}, "diagnostics": diagnostics});
        assert_has(&server.finish(&session, 3), ended);
        assert_eq!(calls(), 4);
        let stats =
            json!([{"name": "query", "count": 3, "total_ns": 120}, {"name": "request", "count": 1, "self_ns": 60}]);
        assert_has(&server.items(&format!("{session}/stats")).into(), stats);
        database.expect_success(&["verify"]);
    });
}

#[test]
fn a_span_keeps_its_attributes_events_and_links_and_a_bad_one_is_reported() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut good = span(1, 1, 0, "request", 0, 100);
    good["kind"] = json!(2);
    good["status"] = json!({"code": 2, "message": "no stock"});
    good["attributes"] = json!([
        {"key": "big", "value": {"intValue": "9007199254740993"}},
        {"key": "list", "value": {"arrayValue": {"values": [{"doubleValue": "NaN"}, {"boolValue": true}, {}]}}},
        {"key": "map", "value": {"kvlistValue": {"values": [{"key": "raw", "value": {"bytesValue": "AQI="}}]}}},
    ]);
    good["events"] = json!([{"name": "exception", "timeUnixNano": NOON * 1_000_000_000 + 7}]);
    good["links"] = json!([{"traceId": format!("{:032x}", 9), "spanId": format!("{:016x}", 8)}]);
    let answer = send_traces(&server, "one", json!([{"traceId": "xyz"}, good])).expect(200);
    assert_has(&answer, json!({"partialSuccess": {"rejectedSpans": "1"}}));

    let session = only_session(&server);
    let attributes = json!({
        "big": 9_007_199_254_740_993i64, "list": ["NaN", true, null], "map": {"raw": "AQI="}, "span.kind": "server",
        "otel.status_code": "ERROR", "otel.status_description": "no stock", "otel.links": [{"span_id": "0000000000000008"}],
    });
    assert_has(&server.items(&format!("{session}/spans"))[0], json!({"category": "web", "attributes": attributes}));
    let event =
        json!({"text": "exception", "time_ns": 7, "level": "error", "attributes": {"span_id": "0000000000000001"}});
    assert_has(&server.items(&format!("{session}/messages"))[0], event);
    assert_has(&server.finish(&session, 0), json!({"state": "partial", "end_reason": "bad_span"}));
}

#[test]
fn damaged_requests_are_refused_or_stored_and_never_break_the_server() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut random = crate::harness::Random(7);
    for recorded in recorded_requests() {
        let mut body = std::fs::read(path("tests/fixtures/push").join(recorded["file"].as_str().unwrap())).unwrap();
        if body.starts_with(&[0x1f, 0x8b]) {
            let packed = std::mem::take(&mut body);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut body).unwrap();
        }
        for round in 0..12 {
            let mut damaged = body.clone();
            let at = random.below(body.len());
            if round % 3 == 0 {
                damaged.truncate(at)
            } else {
                damaged[at] = random.below(256) as u8
            }
            let request = server.request("POST", recorded["target"].as_str().unwrap()).body(damaged);
            let reply =
                Reply::from(request.header("content-type", recorded["headers"]["content-type"].as_str().unwrap()));
            assert!(matches!(reply.status, 200 | 400 | 422), "{} {}", reply.status, reply.text());
        }
    }
    for session in server.items("sessions") {
        assert_ne!(server.finish(&Api::path_of(&session), 0)["end_reason"], "damaged_batch");
    }
}

#[test]
fn refusals_have_their_protocols_shape_and_are_listed() {
    let database = Database::sqlite();
    let admin = database.token("admin", "admin");
    let reader = database.token("reader", "read");
    let server = Server::start(&database, &["--max-batch-size", "64KiB"]);
    let admin = server.with_token(&admin);
    let push = "/push.v1.PusherService/Push";
    assert_eq!(server.send("POST", push, "").expect(401)["code"], "unauthenticated");
    assert_eq!(server.with_token(&reader).send("POST", push, "").expect(403)["code"], "permission_denied");
    assert_eq!(admin.send("POST", push, &b"\x0a\xff"[..]).expect(400)["code"], "invalid_argument");
    assert_eq!(server.call("ProfileTypes", Vec::new()).expect(401)["code"], "unauthenticated");
    assert_has(&Reply::from(admin.request("POST", "/v1/traces").json(&7)).expect(400), json!({"code": 3}));

    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&[0; 1 << 20]).unwrap();
    let reply = admin.send("POST", "/v1/traces", bomb.finish().unwrap());
    assert_eq!((reply.status, &reply.body[..2]), (413, &[8, 8][..]), "a google.rpc.Status");
    assert!(reply.text().contains("--max-batch-size"));
    admin.send("POST", "/ingest?name=app{env", "main 1").expect_problem(400, "invalid_request", "app{env=ci");
    for _ in 0..3 {
        let request = admin.request("POST", "/ingest?name=app&format=jfr").header("user-agent", "agent/1");
        Reply::from(request).expect_problem(422, "unreadable", "jfr");
    }

    let rejections = admin.items("rejections");
    assert_eq!(column(&rejections, "status"), json!([422, 400, 413, 400, 400, 403, 401]));
    let expected = json!({"count": 3, "sender": "127.0.0.1", "user_agent": "agent/1", "name": "app", "path": "/ingest", "code": "unreadable"});
    assert_has(&rejections[0], expected);
    assert_eq!(admin.items("sessions"), [] as [Value; 0]);

    (0..1001).for_each(|index| drop(admin.send("POST", &format!("/wrong/{index}"), "")));
    assert_eq!(admin.items("rejections?limit=10000").len(), 1000);
}

#[test]
fn metrics_count_live_sessions_and_stored_bytes() {
    on_both(|server| {
        push_folded(server, "app", NOON, "main 1");
        let session = only_session(server);
        wait_for("the gauges", || {
            let bytes = format!("tracedock_stored_bytes {}", server.get(&session)["stored_bytes"]);
            let metrics = server.fetch("/metrics").text();
            let lines =
                [&*bytes, "tracedock_live_sessions 1", "tracedock_database_up 1", "tracedock_ingested_events_total 1"];
            lines.iter().all(|wanted| metrics.lines().any(|line| line == *wanted)).then_some(())
        });
    });
}
