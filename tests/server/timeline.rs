//! Timeline tiles, downsampled counters and histograms.

use prost::Message;
use serde_json::{Value, json};

use crate::harness::{Database, Random, Server, assert_has, column, on_both, proto};
use crate::queries::live_and_ended;

fn span(name: &str, start_ns: i64, duration_ns: i64) -> Value {
    json!({"name": name, "track": "main", "start_ns": start_ns, "duration_ns": duration_ns})
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

/// A track's rows, each bar as its name, start, duration and count.
fn rows(tile: &Value, track: usize) -> Value {
    let bar = |bar: &Value| {
        json!([tile["names"][number(&bar["name"]) as usize], bar["start_ns"], bar["duration_ns"], bar["count"]])
    };
    let rows = tile["items"][track]["rows"].as_array().unwrap();
    rows.iter().map(|row| row.as_array().unwrap().iter().map(bar).collect::<Value>()).collect()
}

/// Every bar of a tile, after asserting that those of a row do not overlap.
fn bars(tile: &Value) -> Vec<&Value> {
    let tracks = tile["items"].as_array().unwrap().iter();
    let rows = tracks.flat_map(|track| track["rows"].as_array().unwrap()).map(|row| row.as_array().unwrap());
    let is_before = |a: &Value, b: &Value| number(&a["start_ns"]) + number(&a["duration_ns"]) <= number(&b["start_ns"]);
    rows.inspect(|row| assert!(row.is_sorted_by(is_before), "{row:?}")).flatten().collect()
}

fn sum(bars: &[&Value], field: &str) -> i64 {
    bars.iter().map(|bar| number(&bar[field])).sum()
}

#[test]
fn a_tile_holds_what_overlaps_it_in_rows_with_small_spans_merged() {
    let mut spans = vec![span("root", 0, 1000), span("left", 0, 300), span("across", 200, 300), span("late", 2000, 50)];
    spans.extend([span("tick", 600, 1), span("tock", 602, 3), span("tick", 606, 1), span("alone", 700, 2)]);
    spans
        .extend([json!({"name": "hang", "track": "worker", "start_ns": -5, "open": true}), json!({"name": "untimed"})]);
    live_and_ended(json!({"spans": spans}), |list, server, session| {
        let tile = |query: &str| server.get(&format!("{session}/timeline?{query}"));
        let zoomed = tile("from_ns=250&to_ns=1250&width=100&track=main&track=worker");
        assert_has(&zoomed, json!({"resolution_ns": 10, "items": [{"id": "main"}, {"rows": [[{"open": true}]]}]}));
        let second_row = json!([["left", 0, 300, 1], ["tock", 600, 7, 3], ["alone", 700, 2, 1]]);
        assert_eq!(rows(&zoomed, 0), json!([[["root", 0, 1000, 1]], second_row, [["across", 200, 300, 1]]]));
        assert_eq!(zoomed["items"][0]["rows"][1][1]["busy_ns"], 5);
        assert_eq!(rows(&zoomed, 1), json!([[["hang", -5, null, 1]]]));

        assert_eq!(rows(&tile("rows=1&track=main"), 0), json!([[["root", 0, 1000, 7], ["late", 2000, 50, 1]]]));
        assert_eq!(rows(&tile("from_ns=1000&to_ns=2000&track=main"), 0), json!([]));
        assert_has(&tile(""), json!({"from_ns": -5, "to_ns": 2051}));
        assert_eq!(sum(&bars(&tile(&format!("from_ns={}&to_ns={}&width=1", i64::MIN, i64::MAX))), "count"), 9);
        assert_eq!(column(&list("timeline?limit=1"), "id"), column(&list("tracks"), "id"));
        server.fetch(&format!("{session}/timeline?width=0")).expect_problem(400, "invalid_request", "width is 0");
        server.fetch(&format!("{session}/timeline?from_ns=2&to_ns=1")).expect_problem(400, "invalid_request", "after");
    });
}

#[test]
fn a_tile_loses_no_span_however_they_overlap_and_its_size_follows_its_width() {
    let mut random = Random(3);
    let shapes: Vec<_> = (0..3000).map(|_| (random.below(100_000) as i64, (1 << random.below(17)) - 1)).collect();
    let spans: Vec<_> = shapes.iter().map(|&(start_ns, duration_ns)| span("a", start_ns, duration_ns)).collect();
    live_and_ended(json!({"spans": spans}), |_, server, session| {
        for (from_ns, to_ns) in [(0, 200_000), (40_000, 41_000)] {
            let tile = server.get(&format!("{session}/timeline?from_ns={from_ns}&to_ns={to_ns}&width=20&rows=4"));
            let overlaps = |&&(start, ns): &&(i64, i64)| start < to_ns && (start + ns > from_ns || start >= from_ns);
            assert_eq!(sum(&bars(&tile), "count"), shapes.iter().filter(overlaps).count() as i64);
            assert_eq!(sum(&bars(&tile), "busy_ns"), shapes.iter().filter(overlaps).map(|(_, ns)| ns).sum::<i64>());
            assert!(bars(&tile).len() <= 4 * 2 * 22);
        }
    });
}

/// On SQLite only: it is slow, and nothing in it depends on the database.
#[test]
fn a_large_session_is_drawn_from_its_overview_and_a_zoomed_tile_from_few_blocks() {
    const BATCHES: usize = 6;
    const LEAVES: usize = 60_000;
    const BATCH_NS: i64 = LEAVES as i64 * 10;
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.create(json!({}));
    for number in 0..BATCHES {
        let end_ns = (number as i64 + 1) * BATCH_NS;
        let mut start_delta_ns = vec![10; LEAVES];
        start_delta_ns[0] = end_ns - BATCH_NS;
        let track = vec![0; LEAVES];
        let site = vec![0; LEAVES];
        let depth = vec![1; LEAVES];
        let duration_ns = vec![7; LEAVES];
        let self_ns = vec![7; LEAVES];
        let root = proto::Span { site: 1, start_ns: Some(0), depth: Some(0), ..Default::default() };
        let site_named = |id, name: &str| proto::Site { id, name: name.to_owned(), ..Default::default() };
        let mut batch = proto::Batch {
            sites: vec![site_named(0, "leaf"), site_named(1, "root")],
            spans: Some(proto::SpanColumns { track, site, start_delta_ns, duration_ns, depth, self_ns }),
            replaces_open_spans: true,
            ..Default::default()
        };
        if number + 1 < BATCHES {
            batch.open_spans.push(root);
        } else {
            let tile = server.get(&format!("{session}/timeline?width=100"));
            assert_eq!(rows(&tile, 0)[0], json!([["root", 0, null, 1]]));
            assert_eq!(sum(&bars(&tile), "count"), (number * LEAVES + 1) as i64);
            batch.span_rows.push(proto::Span { duration_ns: Some(end_ns), self_ns: Some(0), ..root });
        }
        server.put_batch(&session, number, batch.encode_to_vec());
        // Each finish makes a block.
        server.finish(&session, number + 1);
    }

    // Only the first block and the root's own stay readable.
    database.sql("UPDATE blocks SET checksum = 0 WHERE row_count > 1 AND first_position > 0 RETURNING seq");
    let leaves = (BATCHES * LEAVES) as i64;
    let root = json!([["root", 0, BATCHES as i64 * BATCH_NS, 1]]);
    let whole = server.get(&format!("{session}/timeline?width=100"));
    assert_eq!(rows(&whole, 0)[0], root);
    assert_eq!(sum(&bars(&whole), "count"), leaves + 1);
    assert_eq!(sum(&bars(&whole), "busy_ns"), leaves * 17);
    assert!((100..=102).contains(&bars(&whole).len()));

    let zoomed = server.get(&format!("{session}/timeline?from_ns=105&to_ns=120"));
    assert_eq!(rows(&zoomed, 0), json!([root, [["leaf", 100, 7, 1], ["leaf", 110, 7, 1]]]));
    let unreadable = format!("{session}/timeline?from_ns={BATCH_NS}&to_ns={}", BATCH_NS + 10);
    server.fetch(&unreadable).expect_problem(500, "damaged_data", "checksum");
}

#[test]
fn a_downsampled_counter_keeps_its_peaks_and_the_value_before_the_range() {
    let value = |time_ns| match time_ns {
        333 => 99,
        334 => -99,
        _ => time_ns % 7,
    };
    let point = |time_ns: i64| json!({"name": "queue", "unit": "bytes", "time_ns": time_ns, "value": value(time_ns)});
    let mut points: Vec<_> = (0..1000).rev().map(point).collect();
    points.push(json!({"name": "other", "time_ns": 350, "value": 1000}));
    live_and_ended(json!({"counters": points}), |_, server, session| {
        let series = server.get(&format!("{session}/counters/series?name=queue&from_ns=300&to_ns=500&width=2"));
        let items = json!([
            {"time_ns": 300, "count": 100, "min": -99.0, "max": 99.0, "last": 0.0},
            {"time_ns": 400, "count": 100, "min": 0.0, "max": 6.0, "last": 2.0},
        ]);
        assert_has(&series, json!({"unit": "bytes", "resolution_ns": 100, "before": 5.0, "items": items}));
        let whole = server.get(&format!("{session}/counters/series?name=queue&width=1"));
        assert_has(&whole, json!({"before": null, "items": [{"count": 1000}]}));
        server.fetch(&format!("{session}/counters/series?name=none")).expect_problem(404, "not_found", "no counter");
    });
}

#[test]
fn a_histogram_counts_each_duration_in_its_bucket_exactly() {
    on_both(|server| {
        let mut random = Random(11);
        let durations: Vec<_> = (0..2000).map(|_| (random.below(1 << 30) >> random.below(31)) as i64).collect();
        let mut spans: Vec<_> = (0..).zip(&durations).map(|(start_ns, &ns)| span("a", start_ns, ns)).collect();
        spans.push(span("b", 0, 5));
        let session = server.record(json!({}), json!({"spans": spans}));
        for (query, durations) in [("", &durations[..]), ("&to_ns=30", &durations[..30])] {
            let histogram = server.get(&format!("{session}/histogram?name=a&buckets=40{query}"));
            let items = histogram["items"].as_array().unwrap();
            assert!((20..=40).contains(&items.len()), "{histogram}");
            assert!(items.windows(2).all(|pair| pair[0]["to_ns"] == pair[1]["from_ns"]));
            assert_eq!(sum(&items.iter().collect::<Vec<_>>(), "count"), durations.len() as i64);
            for item in items {
                let range = number(&item["from_ns"])..number(&item["to_ns"]);
                assert_eq!(item["count"], durations.iter().filter(|ns| range.contains(ns)).count(), "{item}");
            }
        }
        let single = json!({"count": 1, "p50_ns": 5, "items": [{"from_ns": 5, "to_ns": 6, "count": 1}]});
        assert_has(&server.get(&format!("{session}/histogram?name=b")), single);
        server.fetch(&format!("{session}/histogram?name=c")).expect_problem(404, "not_found", "no span named");
    });
}
