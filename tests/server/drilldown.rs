//! The requests of Grafana's Profiles Drilldown, spelt as its source spells them, and span profiles.

mod client;
mod labels;
mod spans;

use client::{
    CPU, HOUR_MS, NOON_MS, SHOP, Sample, ask, call, get, number, push, push_services, select, stacks, stacks_of,
    stacks_of_pprof, stacks_of_sides,
};
use prost::Message;
use serde_json::{Value, json};

use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both};

#[test]
fn the_first_page_gets_statistics_settings_and_services() {
    on_both(|server| {
        assert_eq!(ask(server, "GetProfileStats", json!({})), json!({}));
        push_services(server);
        let times = [NOON_MS, NOON_MS + 60_000].map(|time_ms| time_ms.to_string());
        let stats = json!({"dataIngested": true, "oldestProfileTime": times[0], "newestProfileTime": times[1]});
        assert_eq!(ask(server, "GetProfileStats", json!({})), stats);

        let settings = |method: &str, request: Value| {
            Reply::from(server.request("POST", &format!("/settings.v1.SettingsService/{method}")).json(&request))
        };
        let refusal = settings("Set", json!({"setting": {"name": "pluginSettings", "value": "{}"}})).expect(501);
        assert_has(&refusal, json!({"code": "unimplemented"}));
        assert_eq!(settings("Get", json!({})).expect(200), json!({}));

        let services = |start: i64| {
            let names = ["service_name", "__profile_type__"];
            ask(server, "Series", json!({"start": start, "end": start + HOUR_MS, "labelNames": names, "matchers": []}))
        };
        let set = |name| json!({"labels": [{"name": "__profile_type__", "value": CPU}, {"name": "service_name", "value": name}]});
        assert_eq!(services(NOON_MS), json!({"labelsSet": [set("mail"), set("shop")]}));
        assert_eq!(services(NOON_MS + 2000), json!({"labelsSet": [set("shop")]}));
        assert_eq!(services(NOON_MS + HOUR_MS), json!({}));
    });
}

#[test]
fn json_follows_protobufs_mapping() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    push_services(&server);
    let types = ask(&server, "ProfileTypes", json!({"start": "1000", "end": 4e3}));
    assert_has(&types, json!({"profileTypes": [{"ID": CPU, "sampleType": "cpu", "periodUnit": "nanoseconds"}]}));
    let series = json!({
        "profile_typeID": CPU, "label_selector": SHOP, "start": NOON_MS.to_string(), "end": NOON_MS + HOUR_MS, "step": "60",
        "aggregation": "TIME_SERIES_AGGREGATION_TYPE_SUM", "groupBy": null, "exemplarType": 2,
    });
    let point = |value: f64, time_ms: i64| json!({"value": value, "timestamp": time_ms.to_string()});
    let points = [point(1000.0, NOON_MS), point(74.0, NOON_MS + 60_000)];
    assert_eq!(ask(&server, "SelectSeries", series), json!({"series": [{"points": points}]}));

    let graph = &ask(&server, "SelectMergeStacktraces", select(SHOP, json!({})))["flamegraph"];
    assert_has(graph, json!({"total": "1074", "maxSelf": "570"}));
    assert_eq!(graph["levels"][0], json!({"values": ["0", "1074", "0", "0"]}));
    let as_protobuf = server.merged_stacks(&Select::new(CPU, SHOP, 0, 0));
    assert_eq!(as_protobuf, stacks_of(graph).into_iter().map(|(stack, own)| (format!("total;{stack}"), own)).collect());

    for request in [json!({"start": "soon"}), json!({"matchers": "{}"}), json!([])] {
        assert_eq!(call(&server, "Series", &request).expect(400)["code"], "invalid_argument");
    }
    let push = |request: Value| Reply::from(server.request("POST", "/push.v1.PusherService/Push").json(&request));
    assert_eq!(push(json!({"series": [{"samples": [{"raw_profile": "?"}]}]})).expect(400)["code"], "invalid_argument");
    assert!(push(json!({"series": vec![json!({}); 70_000]})).text().contains("the number of objects"));
}

#[test]
fn a_newer_feature_is_unimplemented_so_that_drilldown_does_without_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let side = select(SHOP, json!({}));
    let frame_filter = json!({"stackTraceSelector": {"frameFilter": {"excludeFunctionNames": ["gc"]}}});
    for (method, request, mention) in [
        ("SelectMergeStacktraces", select(SHOP, json!({"format": "PROFILE_FORMAT_FUNCTIONS"})), "FUNCTIONS"),
        ("Diff", json!({"left": side, "right": side, "format": "PROFILE_FORMAT_FUNCTIONS"}), "format"),
        ("SelectMergeProfile", select(SHOP, frame_filter), "frameFilter"),
    ] {
        let error = call(&server, method, &request).expect(501);
        assert!(error["code"] == "unimplemented" && error["message"].as_str().unwrap().contains(mention), "{error}");
    }
    let with_frame_filter = [&Select::new(CPU, SHOP, 0, 0).encode_to_vec()[..], b"\x32\x02\x1a\x00"].concat();
    assert!(server.call("SelectMergeProfile", with_frame_filter).expect(501).to_string().contains("field 3"));
    let by_profile_id = select(SHOP, json!({"profileIdSelector": ["1"]}));
    assert!(call(&server, "SelectMergeProfile", &by_profile_id).expect(400).to_string().contains("profile id"));
}

#[test]
fn function_details_have_the_lines_of_one_call_site() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    push_services(&server);
    let details = |names: &[&str], max_nodes: i64| {
        let call_site: Value = names.iter().map(|name| json!({"name": name})).collect();
        let request = json!({
            "profile_typeID": CPU, "label_selector": SHOP, "start": NOON_MS, "end": NOON_MS + HOUR_MS,
            "stackTraceSelector": {"call_site": call_site}, "maxNodes": max_nodes,
        });
        let graph = ask(&server, "SelectMergeStacktraces", request.clone());
        let profile = ask(&server, "SelectMergeProfile", request);
        assert_eq!(profile["stringTable"][number(&profile["sampleType"][0]["unit"]) as usize], "nanoseconds");
        let stacks = stacks_of_pprof(&profile);
        assert_eq!(stacks.values().sum::<i64>(), number(&graph["flamegraph"]["total"]));
        stacks
    };
    assert_eq!(
        details(&[], 0).values().sum::<i64>(),
        get(&server, "flamegraph", &[("selector", SHOP)]).expect(200)["total"]
    );
    assert_eq!(details(&["main", "draw"], 500), stacks([("main main.go 4;draw ui.go 9", 200)]));
    assert_eq!(details(&["draw"], 500), stacks([]));

    // Two files have a `load`, so the flame graph gives each with its file, and Drilldown asks by that name.
    let expected = stacks([
        ("main main.go 3;load (db.go) db.go 20", 500),
        ("main main.go 3;load (db.go) db.go 21;parse json.go 7", 300),
        ("main main.go 5;load (db.go) db.go 20", 70),
    ]);
    assert_eq!(details(&["main", "load (db.go)"], 500), expected);

    // However few nodes are asked for, the lines of the call site keep the totals that the REST API gives.
    let session = Api::path_of(&get(&server, "sessions", &[("selector", SHOP)]).expect(200)["items"][0]);
    let lines = server.items(&format!("{session}/lines?file=main.go"));
    assert_eq!(column(&lines, "line"), json!([3, 4, 5]));
    let folded = details(&["main"], 1);
    assert!(folded.keys().any(|stack| stack.contains(";other")), "{folded:?}");
    for line in lines {
        let through_line =
            folded.iter().filter(|(stack, _)| stack.starts_with(&format!("main main.go {};", line["line"])));
        assert_eq!(through_line.map(|(_, value)| value).sum::<i64>(), line["total"]);
    }
}

#[test]
fn an_exported_profile_uploads_with_the_same_figures() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let spans = [("frame", 0, 1500), ("draw", 10, 333)]
        .map(|(name, start_ns, duration_ns)| json!({"name": name, "track": "main", "start_ns": start_ns, "duration_ns": duration_ns}));
    let run = server.record(json!({}), json!({"spans": spans}));
    let exported = server.call("SelectMergeProfile", Select::new("spans:time:µs::", "{}", 0, 0).encode_to_vec());
    let [before, after] =
        [run, server.upload(exported.body)].map(|session| server.get(&format!("{session}/top?metric=time")));
    assert_has(&after, json!({"unit": "ns", "total": 1500, "items": before["items"]}));
}

#[test]
fn render_gives_a_flame_graph_with_its_timeline_or_a_call_graph() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    push_services(&server);
    let query = format!(r#"{CPU}{{service_name="shop",}}"#);
    let render = |from: i64, more: &[(&str, &str)]| {
        let range = [("query", &*query), ("from", &from.to_string()), ("until", "1769860890000")];
        get(&server, "/pyroscope/render", &[&range, more].concat())
    };
    let rendered = render(NOON_MS, &[("format", "json"), ("max-nodes", "16384"), ("groupBy", "phase")]).expect(200);
    let expected = json!({
        "version": 1,
        "flamebearer": {"numTicks": 1074, "maxSelf": 570},
        "metadata": {"format": "single", "units": "samples", "sampleRate": 1_000_000_000, "name": "cpu"},
        "timeline": {"startTime": NOON_MS / 1000, "durationDelta": 15, "samples": [1000, 0, 0, 0, 74, 0, 0]},
        "groups": {"hot": {"samples": [300, 0, 0, 0, 70, 0, 0]}, "*": {"samples": [200, 0, 0, 0, 4, 0, 0]}},
    });
    assert_has(&rendered, expected);
    let graph = ask(&server, "SelectMergeStacktraces", select(SHOP, json!({})));
    assert_eq!(stacks_of(&rendered["flamebearer"]), stacks_of(&graph["flamegraph"]));
    for from in [NOON_MS / 1000 + 1, (NOON_MS + 1) * 1000, (NOON_MS + 1) * 1_000_000] {
        assert_eq!(render(from, &[]).expect(200)["flamebearer"]["numTicks"], 74);
    }
    let nothing = get(&server, "/pyroscope/render", &[("query", CPU), ("from", "-1h")]).expect(200);
    assert_eq!(
        nothing["flamebearer"],
        json!({"names": ["total"], "levels": [[0, 0, 0, 0]], "numTicks": 0, "maxSelf": 0})
    );

    let dot = render(NOON_MS, &[("format", "dot"), ("max-nodes", "2")]).text();
    assert!(dot.contains(r#"N1 [label="load\ndb.go\nself 570 (53.07%)\ntotal 870 (81.01%)"]"#), "{dot}");
    assert!(dot.contains(r#"N0 -> N1 [label="870"]"#) && !dot.contains("parse"), "{dot}");
    for (parameter, value) in [("spanSelector", "1"), ("aggregation", "avg"), ("format", "html")] {
        render(NOON_MS, &[(parameter, value)]).expect_problem(400, "invalid_request", parameter);
    }
}

#[test]
fn a_difference_has_the_sums_of_both_sides() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    push_services(&server);
    let expected = [
        stacks([("main;draw", 200), ("main;load (db.go)", 500), ("main;load (db.go);parse", 300)]),
        stacks([("main;load (cache.go)", 4), ("main;load (db.go)", 70)]),
    ];
    let query = format!("{CPU}{SHOP}");
    let [noon, middle, end] = [0, 30_000, HOUR_MS].map(|offset_ms| (NOON_MS + offset_ms).to_string());
    let render = |right_query: &str| {
        let left = [("leftQuery", &*query), ("leftFrom", &noon), ("leftUntil", &middle)];
        let right = [("rightQuery", right_query), ("rightFrom", &middle), ("rightUntil", &end)];
        get(&server, "/pyroscope/render-diff", &[&left[..], &right, &[("max-nodes", "16384")]].concat())
    };
    let rendered = render(&query).expect(200);
    let totals = json!({"leftTicks": 1000, "rightTicks": 74, "flamebearer": {"numTicks": 1074}, "metadata": {"format": "double"}});
    assert_has(&rendered, totals);
    assert_eq!(stacks_of_sides(&rendered["flamebearer"]), expected);
    render("spans:calls:count::{}").expect_problem(400, "invalid_request", "different profile types");

    let diff = |selector: &str| {
        let left = select(selector, json!({"end": middle, "maxNodes": 16384}));
        ask(&server, "Diff", json!({"left": left, "right": select(selector, json!({"start": middle}))}))["flamegraph"]
            .take()
    };
    assert_has(&diff(SHOP), json!({"leftTicks": "1000", "rightTicks": "74", "total": "1074"}));
    assert_eq!(stacks_of_sides(&diff(SHOP)), expected);
    assert_eq!(diff(r#"{env="none"}"#), json!({"names": ["total"], "levels": [{"values": vec!["0"; 7]}]}));
}

#[test]
fn every_answer_is_within_the_queries_memory() {
    let database = Database::sqlite();
    let names: Vec<_> = (0..20_000).map(|index| format!("main;function{index}")).collect();
    let labels: Vec<_> = names.iter().map(|name| [("request", &**name)]).collect();
    let samples: Vec<Sample> = names.iter().zip(&labels).map(|(name, labels)| (&**name, 1, &labels[..])).collect();
    push(&Server::start(&database, &[]), &[("service_name", "shop")], NOON_MS, &samples);

    let server = Server::start(&database, &["--query-memory", "4MiB"]);
    let all = select(SHOP, json!({}));
    for (method, request) in [
        ("SelectMergeProfile", all.clone()),
        ("SelectMergeSpanProfile", select(SHOP, json!({"spanSelector": ["00000000000000a1"]}))),
        ("Diff", json!({"left": all, "right": all})),
        ("Series", json!({})),
    ] {
        assert!(call(&server, method, &request).text().contains("--query-memory"), "{method}");
    }
    for format in ["json", "dot"] {
        let reply = get(&server, "/pyroscope/render", &[("query", CPU), ("from", "1"), ("format", format)]);
        reply.expect_problem(413, "limit_exceeded", "--query-memory");
    }
}
