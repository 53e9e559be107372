//! The calls of Grafana's Pyroscope data source, and flat rows for other data sources.

use prost::Message;
use serde_json::json;

use crate::agents::{push_folded, recorded_requests, replay};
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Server, assert_has, on_both};

const NOON: i64 = 1_769_860_800;
const NOON_MS: i64 = NOON * 1000;
const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
const IN_USE: &str = "memory:inuse_space:bytes:space:bytes";

/// A run of a `frame` of `frame_ns`, with a `draw` of 30 ns in it and another a second later.
fn record_run(api: &Api, second: u8, branch: &str, frame_ns: i64) -> String {
    let create =
        json!({"name": "game", "labels": {"branch": branch}, "started_at": format!("2026-01-31T12:00:{second:02}Z")});
    let span = |name, start_ns, duration_ns| json!({"name": name, "track": "main", "start_ns": start_ns, "duration_ns": duration_ns});
    api.record(
        create,
        json!({"spans": [span("frame", 0, frame_ns), span("draw", 10, 30), span("draw", 1_000_000_000, 30)]}),
    )
}

fn stacks<const N: usize>(stacks: [(&str, i64); N]) -> std::collections::BTreeMap<String, i64> {
    stacks.map(|(stack, value)| (format!("total;{stack}"), value)).into()
}

#[test]
fn a_run_is_one_point_at_every_zoom_level() {
    on_both(|server| {
        let first = record_run(server, 1, "main", 100);
        record_run(server, 5, "main", 200);
        record_run(server, 9, "dev", 400);
        assert_eq!(server.profile_types(), ["run:duration:µs::", "spans:calls:count::", "spans:time:µs::"]);
        assert_eq!(server.label_names("{}"), ["branch", "service_name", "session_id"]);
        assert_eq!(server.label_values("branch", r#"{service_name="game"}"#), ["dev", "main"]);

        assert_eq!(server.label_values("branch", r#"spans:time:ns::{branch!="dev"}"#), ["main"]);
        assert!(server.label_names(&format!("{CPU}{{}}")).is_empty());

        let select = |id, selector| Select::new(id, selector, NOON_MS, NOON_MS + 60_000);
        for step in [0.001, 15.0, 86_400.0] {
            let main = vec![(NOON_MS + 1000, 130), (NOON_MS + 5000, 230)];
            let expected = [("dev".to_owned(), vec![(NOON_MS + 9000, 430)]), ("main".to_owned(), main)];
            assert_eq!(server.series(&select("spans:time:ns::", ""), step, &["branch"]), expected);
            let durations = server.series(&select("run:duration:ns::", r#"{branch!~"m.*"}"#), step, &[]);
            assert_eq!(durations, [(String::new(), vec![(NOON_MS + 9000, 1_000_000_030)])]);
        }

        let of_main = server.merged_stacks(&select("spans:time:ns::", r#"{branch="main"}"#));
        assert_eq!(of_main, stacks([("frame", 240), ("frame;draw", 60), ("draw", 60)]));
        let by_id = format!("{{session_id=\"{}\"}}", first.trim_start_matches("sessions/"));
        let zoomed = Select::new("spans:calls:count::", &by_id, NOON_MS + 1500, NOON_MS + 60_000);
        assert_eq!(server.merged_stacks(&zoomed), stacks([("draw", 1)]));
        assert_eq!(server.merged_stacks(&Select::new("spans:time:ns::", "", 1000, 4000)), stacks([]));
    });
}

#[test]
fn a_value_that_is_not_a_rate_has_a_unit_that_grafana_does_not_divide() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    record_run(&server, 0, "main", 6_000_000_000);
    let sample = |metric, unit| json!({"metric": metric, "unit": unit, "stack": ["main"], "value": 2_000_000});
    server.record(json!({}), json!({"samples": [sample("gpu", "ns"), sample("copied", "bytes")]}));
    let expected = [
        ("run:duration:µs::", 6_000_000),
        ("run_total:copied:decbytes::", 2_000_000),
        ("run_total:gpu:µs::", 2000),
        ("spans:time:µs::", 6_000_000),
    ];
    for (id, value) in expected {
        let select = Select::new(id, "", 1, 0);
        assert_eq!(server.series(&select, 60.0, &[])[0].1[0].1, value, "{id}");
        assert_eq!(server.merged_stacks(&select).values().sum::<i64>(), value, "{id}");
    }
    for id in server.profile_types() {
        assert!(!matches!(id.split(':').nth(2), Some("ns" | "nanoseconds" | "bytes")), "{id}");
    }
}

#[test]
fn a_run_that_hangs_has_its_time_so_far_in_series_and_flame_graph() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let open_spans = json!([{"name": "stuck", "track": "main", "start_ns": 1000}]);
    let batch = json!({"open_spans": open_spans, "messages": [{"text": "still here", "time_ns": 6000}]});
    server.put_batch(&server.create(json!({})), 0, batch.to_string());
    let select = Select::new("spans:time:µs::", "", 1, 0);
    assert_eq!(server.series(&select, 60.0, &[])[0].1[0].1, 5);
    assert_eq!(server.merged_stacks(&select), stacks([("stuck", 5)]));
}

#[test]
fn label_lists_are_whole() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let sample = |index| json!({"stack": ["main"], "labels": {"request": index, format!("name{}", index % 20): "x"}});
    server.record(json!({}), json!({"samples": (0..10_050).map(sample).collect::<Vec<_>>()}));
    assert_eq!(server.label_values("request", "").len(), 10_050);
    assert_eq!(server.label_values("name19", ""), ["x"]);
    assert_eq!(server.label_names("").len(), 23);
}

#[test]
fn samples_add_up_in_steps_and_snapshots_do_not() {
    on_both(|server| {
        for (second, bytes) in [(0, 100), (5, 300), (10, 200), (15, 70)] {
            push_folded(server, "app{pod=a}", NOON + second, "main 1");
            push_folded(server, "app.inuse_space{pod=a}", NOON + second, &format!("main;a {bytes}"));
            if second == 5 {
                server.finish(&Api::path_of(&server.items("sessions")[0]), 0);
            }
        }
        push_folded(server, "app.inuse_space{pod=b}", NOON + 12, "main;b 4");
        push_folded(server, "app.inuse_space{pod=gone}", NOON - 600, "main;gone 9000");

        let select = |id| Select::new(id, "{}", NOON_MS, NOON_MS + 20_000);
        let points = |select: &Select, step| server.series(select, step, &[]).remove(0).1;
        let cpu = [(NOON_MS, 10_000_000), (NOON_MS + 10_000, 20_000_000), (NOON_MS + 20_000, 10_000_000)];
        assert_eq!(points(&select(CPU), 10.0), cpu);
        assert_eq!(points(&select(IN_USE), 10.0), [(NOON_MS, 100), (NOON_MS + 10_000, 200), (NOON_MS + 20_000, 74)]);
        assert_eq!(server.merged_stacks(&select(CPU)), stacks([("main", 40_000_000)]));

        let wide = Select::new(IN_USE, "{}", NOON_MS - 1_000_000, NOON_MS + 1_000_000);
        assert_eq!(points(&wide, 2000.0), [(NOON_MS + 1_000_000, 74)]);
        assert_eq!(server.merged_stacks(&wide), stacks([("main;a", 70), ("main;b", 4)]));
        let early = Select::new(IN_USE, "{}", NOON_MS, NOON_MS + 6000);
        assert_eq!(server.merged_stacks(&early), stacks([("main;a", 300)]));
    });
}

#[test]
fn sample_labels_select_and_group_like_a_sessions_own() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    assert_eq!(replay(&server, &recorded_requests()[0]).status, 200);
    assert!(server.label_names("").contains(&"phase".to_owned()));
    assert_eq!(server.label_values("phase", ""), ["hot"]);
    let select = |selector| Select::new(CPU, selector, 0, 0);
    let total = |selector| server.merged_stacks(&select(selector)).values().sum::<i64>();
    let hot = total(r#"{env="ci",phase="hot"}"#);
    let rest = total(r#"{__name__="process_cpu",phase!="hot"}"#);
    assert_eq!((hot, rest, total(r#"{env="prod"}"#)), (1_090_000_000, 490_000_000, 0));
    let series = server.series(&select("{}"), 15.0, &["phase"]);
    let values: Vec<_> = series.iter().map(|(phase, points)| (&**phase, points[0].1)).collect();
    assert_eq!(values, [("", rest), ("hot", hot)]);
}

#[test]
fn an_uploaded_profile_with_no_times_appears_at_its_upload() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.upload("main;a 5\nmain;b 2\n");
    for id in ["run_total:samples:count::", "process_cpu:samples:count:cpu:nanoseconds"] {
        assert!(server.profile_types().contains(&id.to_owned()));
        assert_eq!(server.merged_stacks(&Select::new(id, "", 1, 0)), stacks([("main;a", 5), ("main;b", 2)]));
        assert_eq!(server.series(&Select::new(id, "", 1, 0), 15.0, &[])[0].1[0].1, 7);
    }
}

#[test]
fn what_is_not_supported_is_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let select = Select::new(CPU, "{}", 0, 1).encode_to_vec();
    let with = |field: &[u8]| [&select[..], field].concat();
    for (method, request, mention) in [
        ("SelectMergeStacktraces", with(b"\x42\x01x"), "profile id"),
        ("SelectMergeStacktraces", with(b"\x52\x01x"), "trace id"),
        ("SelectMergeStacktraces", with(b"\x5a\x01x"), "span id"),
        ("SelectMergeStacktraces", with(b"\x30\x02"), "format"),
        ("SelectMergeStacktraces", with(b"\x12\x03{a="), "the selector needs"),
        ("SelectMergeStacktraces", with(b"\x0a\x03cpu"), "profile type"),
        ("SelectSeries", with(b"\x42\x05\x0a\x03\x0a\x01f"), "call site"),
        ("SelectSeries", with(b"\x38\x01"), "aggregation"),
        ("SelectSeries", with(b""), "step"),
    ] {
        let error = server.call(method, request).expect(400);
        assert_eq!(error["code"], "invalid_argument");
        assert!(error["message"].as_str().unwrap().contains(mention), "{error}");
    }
    assert_eq!(server.call("SelectHeatmap", Vec::new()).expect(501)["code"], "unimplemented");
}

#[test]
fn statistics_take_times_of_day() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let run = record_run(&server, 0, "main", 100);
    let draws = |range: &str| server.get(&format!("{run}/stats?name=draw&{range}"))["items"][0]["count"].as_u64();
    assert_eq!(draws(&format!("from={}&to=now", NOON_MS + 1)), Some(1));
    assert_eq!(draws(&format!("from=2026-01-31&to={}", NOON_MS + 1001)), Some(2));
    assert_eq!(draws("from=now-6h"), None);
}

#[test]
fn any_list_comes_as_csv_or_flat_rows() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let span = |name, duration_ns| json!({"name": name, "track": "main", "start_ns": 0, "duration_ns": duration_ns});
    let spans = json!({"spans": [span("=cmd(\"a,b\")", 9_007_199_254_740_993i64), span("plain", 1)]});
    let run = server.record(json!({"name": "first", "labels": {"branch": "main"}}), spans);
    server.create(json!({"name": "second"}));

    let csv = server.fetch(&format!("{run}/stats?format=csv&limit=1"));
    assert_eq!(csv.headers["content-type"], "text/csv; charset=utf-8");
    let records: Vec<_> = csv::ReaderBuilder::new().has_headers(false).from_reader(&*csv.body).into_records().collect();
    let cells: Vec<Vec<_>> = records.iter().map(|record| record.as_ref().unwrap().iter().take(4).collect()).collect();
    let row = ["'=cmd(\"a,b\")", "1", "9007199254740992", "9007199254740993"];
    assert_eq!(cells, [["name", "count", "self_ns", "total_ns"], row]);
    let cursor = csv.headers["x-next-cursor"].to_str().unwrap();
    assert_has(&server.get(&format!("{run}/stats?format=rows&cursor={cursor}")), json!([{"name": "plain"}]));

    let rows = json!([
        {"name": "second", "labels.branch": null, "counts.spans": 0, "diagnostics": "[]"},
        {"name": "first", "labels.branch": "main", "counts.spans": 2},
    ]);
    assert_has(&server.get("sessions?format=rows&from=now-6h"), rows);
    assert_eq!(server.get("sessions?format=rows&to=1000"), json!([]));
    assert_has(&server.get(&format!("{run}/top?format=rows&name=plain")), json!([{"self": 1}]));
    let trend = server.fetch("trend?name=plain&stat=total&from=now-6h&format=csv").text();
    assert!(trend.starts_with("\"time\",") && trend.ends_with(",1\r\n"), "{trend}");
    server.fetch("sessions?format=xml").expect_problem(400, "invalid_request", "csv");
}
