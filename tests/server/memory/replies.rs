//! Pages that end early.

use serde_json::{Value, json};

use super::{id_of, long_stacks, record, site};
use crate::harness::{Database, Reply, Server, column, on_both_databases, proto};

#[test]
fn a_tiny_batch_of_long_stacks_gives_a_page_of_one_message() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = record(&server, &long_stacks(100, 1000, 64_000));
    let page = server.get(&format!("{session}/messages"));
    assert_eq!(column(page["items"].as_array().unwrap(), "text"), json!(["0"]));
    assert_eq!(page["items"][0]["stack"].as_array().unwrap().len(), 1000);
    assert!(page["next_cursor"].is_string());
}

#[test]
fn short_pages_and_the_live_tail_give_every_message_once() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--max-reply-size", "100KB"]);
        // Each message is over 20 KB, so four fit in a page.
        let session = record(&server, &long_stacks(100, 20, 1000));
        let texts: Vec<_> = (0..100).map(|number: u32| number.to_string()).collect();
        let path = format!("{session}/messages");
        assert_eq!(server.get(&path)["items"].as_array().unwrap().len(), 4);
        assert_eq!(column(&server.items(&path), "text"), json!(texts));
        let backward = server.items(&format!("{path}?order=latest"));
        assert_eq!(column(&backward, "text"), json!(texts.iter().rev().collect::<Vec<_>>()));

        let rows = server.fetch(&format!("{path}?format=rows"));
        let rest = server.request("GET", &path).query(&[("cursor", rows.headers["x-next-cursor"].to_str().unwrap())]);
        assert_eq!(rows.expect(200)[3]["text"], "3");
        assert_eq!(Reply::from(rest).expect(200)["items"][0]["text"], "4");

        let events = server.fetch(&format!("{session}/events")).text();
        let data = events.split("event: message\ndata: ").skip(1).map(|rest| rest.lines().next().unwrap());
        assert_eq!(column(&data.map(|data| data.parse().unwrap()).collect::<Vec<Value>>(), "text"), json!(texts));
    });
}

/// Twelve of everything, each with a name of 1,000 bytes.
fn long_names() -> proto::Batch {
    let mut batch = proto::Batch::default();
    let mut points = proto::PointColumns::default();
    for id in 0..12 {
        let name = format!("{id:01000}");
        let time_ns = i64::from(id);
        let end = Some(proto::flow::End { track: id, time_ns, span_id: None });
        batch.sites.push(proto::Site { file: name.clone(), line: 1, ..site(id, name.clone()) });
        batch.tracks.push(proto::Track { id, name: name.clone(), ..Default::default() });
        batch.counters.push(proto::Counter { id, name: name.clone(), ..Default::default() });
        batch.metrics.push(proto::Metric { id, name: name.clone(), ..Default::default() });
        batch.sources.push(proto::Source { file: name, text: "line".to_owned() });
        let times = proto::Span { start_ns: Some(time_ns), duration_ns: Some(time_ns + 1), ..Default::default() };
        batch.span_rows.push(proto::Span { track: id, site: id, ..times });
        batch.samples.push(proto::Sample {
            stack: vec![id, 12],
            metrics: vec![0],
            values: vec![1],
            ..Default::default()
        });
        batch.intervals.extend([0, 1].map(|kind| proto::Interval { kind, site: id, ..Default::default() }));
        batch.allocations.push(proto::Allocation { pool: id, bytes: 8, ..Default::default() });
        batch.flows.push(proto::Flow { from: end, to: end, ..Default::default() });
        batch.steps.push(proto::Step { index: time_ns, site: id, ..Default::default() });
        batch.dispatches.push(proto::Dispatch { site: id, ..Default::default() });
        points.counter.push(id);
        points.time_delta_ns.push(1);
        points.value.push(1.0);
    }
    batch.sites.push(site(12, "main".to_owned()));
    proto::Batch { points: Some(points), ..batch }
}

#[test]
fn every_list_gives_the_same_items_in_shorter_pages() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let sessions = [(); 12].map(|()| record(&server, &long_names()));
    let session = &sessions[0];
    let id = id_of(session);
    let lists = "stats spans tracks counters counters/points flows metrics top lines sources steps calls?name=main \
                 frames locks intervals memory kernels dispatches timeline";
    let mut paths: Vec<_> = lists.split(' ').map(|list| format!("{session}/{list}")).collect();
    paths.push(format!("compare?base={id}&head={id}"));
    paths.push(format!("check?session={id}&baseline=suite=\"memory\""));
    paths.push("sessions".to_owned());
    // A tile numbers its names afresh on each page.
    let without_bars = |items: Vec<Value>| {
        let strip = |mut item: Value| item.as_object_mut().map(|fields| fields.remove("rows")).map(|_| item);
        items.into_iter().map(strip).collect::<Vec<_>>()
    };
    let whole: Vec<_> = paths.iter().map(|path| server.get(path)).collect();
    drop(server);

    let server = Server::start(&database, &["--max-reply-size", "5KB"]);
    for (path, whole) in paths.iter().zip(whole) {
        let items = whole["items"].as_array().unwrap();
        assert!(items.len() >= 12 && whole["next_cursor"].is_null(), "{path}");
        assert!(server.get(path)["items"].as_array().unwrap().len() <= 5, "{path}");
        assert!(without_bars(server.items(path)) == without_bars(items.clone()), "{path}");
    }
}

#[test]
fn rows_that_would_repeat_long_column_names_are_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut messages = vec![json!({"text": ""}); 10_000];
    messages[0]["attributes"] = json!({"k".repeat(500_000): 1});
    let path = server.record(json!({}), json!({"messages": messages})) + "/messages?limit=10000";
    server.fetch(&format!("{path}&format=rows")).expect_problem(413, "limit_exceeded", "--query-memory");
    assert_eq!(server.fetch(&format!("{path}&format=csv")).text().lines().count(), 10_001);
}
