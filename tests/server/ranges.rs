//! Which events a range of time selects, in lists and in downloads.

use prost::Message as _;
use serde_json::{Value, json};

use crate::harness::{Database, Random, Server, assert_has, column, proto};
use crate::queries::live_and_ended;

const WAIT: i32 = 1;
const HOLD: i32 = 2;

/// A batch with the tracks `a` and `b`, the site `lock` and the pool `memory.default`.
fn named_batch() -> proto::Batch {
    let track = |(id, name): (u32, &str)| proto::Track { id, name: name.into(), ..Default::default() };
    proto::Batch {
        self_contained: true,
        tracks: [(0, "a"), (1, "b")].map(track).into(),
        sites: vec![proto::Site { name: "lock".into(), ..Default::default() }],
        counters: vec![proto::Counter { name: "memory.default".into(), ..Default::default() }],
        ..Default::default()
    }
}

fn interval(kind: i32, track: u32, start_ns: i64, duration_ns: Option<i64>) -> proto::Interval {
    proto::Interval { kind, track: Some(track), start_ns, duration_ns, ..Default::default() }
}

fn span(track: u32, start_ns: i64, duration_ns: Option<i64>) -> proto::Span {
    proto::Span { track, start_ns: Some(start_ns), duration_ns, open: duration_ns.is_none(), ..Default::default() }
}

/// Gives each batch blocks of its own.
fn record(server: &Server, batches: &[proto::Batch]) -> String {
    let session = server.create(json!({}));
    for (number, batch) in batches.iter().enumerate() {
        server.put_batch(&session, number, batch.encode_to_vec());
        server.finish(&session, number + 1);
    }
    session
}

fn download(server: &Server, session: &str, query: &str) -> Vec<u8> {
    let reply = server.fetch(&format!("{session}/download?{query}"));
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.body
}

#[test]
fn pages_of_any_range_hold_what_overlaps_it_or_what_starts_in_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut random = Random(14);
    let mut sent = Vec::new();
    let mut batches = vec![named_batch(); 6];
    for (number, batch) in (0..).zip(&mut batches) {
        for _ in 0..40 {
            let start_ns = 100 * number + random.below(100) as i64;
            let duration_ns = Some((1 << random.below(9)) - 1).filter(|_| number % 2 == 1 || random.below(20) > 0);
            batch.span_rows.push(span(0, start_ns, duration_ns));
            batch.intervals.push(interval(HOLD, 0, start_ns, duration_ns));
            sent.push((start_ns, duration_ns));
        }
    }
    sent.sort_unstable();
    let session = record(&server, &batches);

    for _ in 0..20 {
        let from_ns = random.below(900) as i64;
        let to_ns = from_ns + random.below(80) as i64;
        for rule in ["", "&range=starts"] {
            let mut expected = sent.clone();
            expected.retain(|&(start_ns, duration_ns)| {
                let lasts_into = duration_ns.is_none_or(|duration_ns| start_ns + duration_ns > from_ns);
                start_ns.max(from_ns) < to_ns && (start_ns >= from_ns || (rule.is_empty() && lasts_into))
            });
            let range = format!("from_ns={from_ns}&to_ns={to_ns}{rule}");
            for list in ["spans?order=time", "spans?order=slowest", "intervals?order=latest"] {
                let times = |item: &Value| (item["start_ns"].as_i64().unwrap(), item["duration_ns"].as_i64());
                let mut listed: Vec<_> =
                    server.items(&format!("{session}/{list}&limit=7&{range}")).iter().map(times).collect();
                listed.sort_unstable();
                assert_eq!(listed, expected, "{list}&{range}");
            }
            let locks = server.items(&format!("{session}/locks?{range}"));
            let holds = |field: &str| locks.first().map_or(0, |lock| lock["holds"][field].as_u64().unwrap() as usize);
            assert_eq!(holds("count") + holds("open"), expected.len(), "{range}");
        }
    }
    server.fetch(&format!("{session}/stats?range=overlaps")).expect_problem(400, "invalid_request", "\"range\"");
    server.fetch(&format!("{session}/spans?range=ends")).expect_problem(400, "invalid_request", "overlaps");
}

#[test]
fn a_range_reads_no_block_that_ends_before_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    // Blocks as large as these are not merged.
    let holds = (0..70_000).map(|start_ns| interval(HOLD, 0, start_ns, Some(1))).collect();
    let early = proto::Batch { intervals: holds, ..named_batch() };
    let late = proto::Batch { intervals: vec![interval(WAIT, 1, 5, None)], ..named_batch() };
    let session = record(&server, &[early, late]);
    database.sql("UPDATE blocks SET checksum = 0 WHERE checksum IN (SELECT checksum FROM blocks WHERE end_ns > 60000)");

    assert_eq!(server.fetch(&format!("{session}/intervals?from_ns=69000")).status, 500);
    assert_eq!(column(&server.items(&format!("{session}/intervals?from_ns=80000")), "start_ns"), json!([5]));
    let lock = json!([{"waits": {"open": 1}, "open_waits": [{"track": "b", "elapsed_ns": 69_995}]}]);
    assert_has(&json!(server.items(&format!("{session}/locks?from_ns=80000"))), lock);
}

#[test]
fn a_flow_overlaps_the_time_between_its_ends_and_starts_at_the_earlier() {
    let flow = json!({"from": {"track": "main", "time_ns": 10}, "to": {"track": "gpu", "time_ns": 20}});
    live_and_ended(json!({"flows": [flow]}), |list, server, session| {
        let cases = [
            ("from_ns=12&to_ns=14", 1),
            ("from_ns=20", 1),
            ("from_ns=21", 0),
            ("to_ns=10", 0),
            ("from_ns=11&range=starts", 0),
            ("to_ns=11&range=starts&track=gpu", 1),
            ("track=gpu", 1),
        ];
        for (query, count) in cases {
            assert_eq!(list(&format!("flows?{query}")).len(), count, "{query}");
            let table = download(server, session, &format!("format=csv&table=flows&{query}"));
            assert_eq!(csv::Reader::from_reader(&*table).records().count(), count, "{query}");
        }
    });
}

#[test]
fn statistics_of_frames_and_kernels_go_by_start_unless_asked() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let dispatch = proto::Dispatch { start_ns: Some(0), duration_ns: Some(50), ..Default::default() };
    let batch =
        proto::Batch { intervals: vec![interval(0, 0, 0, Some(50))], dispatches: vec![dispatch], ..named_batch() };
    let session = record(&server, &[batch]);
    let lists = [
        ("frames?", 0),
        ("kernels?", 0),
        ("frames?range=overlaps", 1),
        ("kernels?range=overlaps", 1),
        ("dispatches?", 1),
    ];
    for (list, count) in lists {
        assert_eq!(server.items(&format!("{session}/{list}&from_ns=10")).len(), count, "{list}");
    }
}

#[test]
fn a_download_has_whole_waits_and_the_memory_that_was_in_use() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let event = |(address, time_ns, is_free, bytes)| proto::Allocation {
        address,
        time_ns,
        is_free,
        bytes,
        ..Default::default()
    };
    let frees = [(1, 20, true, 1), (1, 300, true, 2), (3, 400, true, 8)];
    let allocations = [(1, 10, false, 1), (1, 30, false, 2), (2, 40, false, 4), (3, 200, false, 8)];
    let batch = proto::Batch {
        span_rows: vec![span(0, 0, None), span(1, 5, Some(10))],
        intervals: vec![
            interval(HOLD, 0, 50, Some(200)),
            interval(WAIT, 1, 60, Some(190)),
            interval(HOLD, 1, 250, Some(7)),
        ],
        allocations: frees.into_iter().chain(allocations).map(event).collect(),
        ..named_batch()
    };
    let session = record(&server, &[batch]);
    let slice =
        |format: &str| server.upload(download(&server, &session, &format!("from_ns=100&to_ns=200&format={format}")));

    for format in ["chrome-json", "perfetto", "tracy"] {
        assert_has(&json!(server.items(&format!("{}/spans", slice(format)))), json!([{"track": "a", "open": true}]));
    }
    let tracy = slice("tracy");
    let lock = json!([{"waits": {"count": 1, "open": 0, "total_ns": 190}, "holds": {"count": 2, "total_ns": 207}}]);
    assert_has(&json!(server.items(&format!("{tracy}/locks"))), lock);
    let pool = json!([{"allocated_bytes": 6, "freed_bytes": 2, "live_bytes": 4}]);
    assert_has(&json!(server.items(&format!("{tracy}/memory"))), pool);

    let rows = |query: &str| {
        let table = download(&server, &session, &format!("from_ns=100&to_ns=200&format=csv&{query}"));
        csv::Reader::from_reader(&*table).records().count()
    };
    assert_eq!(["table=allocations", "table=intervals", "table=allocations&range=starts"].map(rows), [3, 2, 0]);
}
