//! The frames, lock waits and samples of a timeline, and who held a lock during a wait.

use itertools::Itertools;
use prost::Message as _;
use serde_json::{Value, json};

use crate::harness::{Database, Random, Server, assert_has, column, proto};
use crate::queries::live_and_ended;

const FRAME: i32 = 0;
const WAIT: i32 = 1;
const HOLD: i32 = 2;
const TRACKS: [&str; 4] = ["a", "b", "c", "d"];

fn interval(kind: i32, track: u32, start_ns: i64, duration_ns: Option<i64>) -> proto::Interval {
    proto::Interval { kind, track: Some(track), start_ns, duration_ns, ..Default::default() }
}

fn shared(interval: proto::Interval) -> proto::Interval {
    proto::Interval { attributes_json: r#"{"shared":true}"#.into(), ..interval }
}

/// A session with the sites `first` and `second`.
fn record(server: &Server, intervals: Vec<proto::Interval>) -> String {
    let track = |(id, name): (u32, &str)| proto::Track { id, name: name.into(), ..Default::default() };
    let site = |(id, name): (u32, &str)| proto::Site { id, name: name.into(), ..Default::default() };
    let tracks = (0..).zip(TRACKS).map(track).collect();
    let sites = (0..).zip(["first", "second"]).map(site).collect();
    let session = server.create(json!({}));
    let batch = proto::Batch { self_contained: true, tracks, sites, intervals, ..Default::default() };
    server.put_batch(&session, 0, batch.encode_to_vec());
    server.finish(&session, 1);
    session
}

#[test]
fn a_pixel_of_frames_keeps_the_slowest() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let frame = |start_ns, duration_ns| proto::Interval { track: None, ..interval(FRAME, 0, start_ns, duration_ns) };
    let other_set = proto::Interval { site: 1, ..frame(0, Some(400)) };
    let frames = [(0, Some(10)), (10, Some(70)), (80, Some(30)), (110, Some(140)), (250, None)];
    let session =
        record(&server, frames.map(|(start, length)| frame(start, length)).into_iter().chain([other_set]).collect());
    let tile = |query: &str| server.get(&format!("{session}/timeline/intervals?kind=frame&{query}"));

    let columns = json!([
        {"start_ns": 0, "end_ns": 110, "count": 3, "total_ns": 110, "longest": {"start_ns": 10, "duration_ns": 70}},
        {"start_ns": 110, "end_ns": 250, "count": 1},
        {"start_ns": 250, "end_ns": 400, "total_ns": 150, "longest": {"duration_ns": null, "elapsed_ns": 150}},
    ]);
    let sets = json!([{"track": null, "name": "first", "columns": columns}, {"name": "second"}]);
    assert_has(&tile("to_ns=400&width=4"), json!({"resolution_ns": 100, "items": sets}));
    let inside = json!([{"columns": [{"start_ns": 110, "end_ns": 250, "count": 1}]}]);
    assert_has(&tile("name=first&from_ns=200&to_ns=210")["items"], inside);
    let paged = server.items(&format!("{session}/timeline/intervals?kind=frame&limit=1"));
    assert_eq!(column(&paged, "name"), json!(["first", "second"]));
}

#[test]
fn a_wait_names_the_threads_that_kept_it_out() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let intervals = vec![
        interval(WAIT, 0, 100, Some(100)),
        // A recursive hold counts once, and only within the wait.
        interval(HOLD, 1, 50, Some(80)),
        interval(HOLD, 1, 110, Some(10)),
        interval(HOLD, 2, 130, Some(70)),
        proto::Interval { site: 1, ..interval(HOLD, 3, 0, Some(1000)) },
        interval(HOLD, 0, 200, Some(50)),
        shared(interval(WAIT, 1, 300, Some(20))),
        shared(interval(HOLD, 2, 290, Some(100))),
        interval(WAIT, 2, 600, None),
        interval(HOLD, 3, 500, None),
    ];
    let session = record(&server, intervals);
    let blocked = json!({"held_by": [{"track": "c", "duration_ns": 70}, {"track": "b", "duration_ns": 30}]});
    let reader = json!({"held_by": []});
    let stuck = json!({"held_by": [{"track": "d", "duration_ns": 400}]});

    let lanes = server.items(&format!("{session}/timeline/intervals?kind=lock_wait"));
    assert_eq!(column(&lanes, "track"), json!(["a", "b", "c"]));
    let longest: Value = lanes.iter().map(|lane| lane["columns"][0]["longest"].clone()).collect();
    assert_has(&longest, json!([blocked, reader, stuck]));
    let lock = &server.items(&format!("{session}/locks?name=first"))[0];
    assert_has(lock, json!({"longest_waits": [blocked, reader], "open_waits": [stuck]}));
    let narrow = server.items(&format!("{session}/locks?name=first&track=a&from_ns=190&to_ns=191"));
    assert_has(&narrow[0], json!({"longest_waits": [{"held_by": [{"track": "c", "duration_ns": 1}]}]}));
    let tile = server.items(&format!("{session}/timeline/intervals?kind=lock_wait&from_ns=190&to_ns=191"));
    assert_has(&tile[0], json!({"columns": [{"longest": blocked}]}));
}

#[test]
fn the_holders_of_random_waits_agree_with_a_count_of_each_nanosecond() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut random = Random(21);
    let mut any =
        |kind| interval(kind, random.below(4) as u32, random.below(2000) as i64, Some(random.below(150) as i64));
    let intervals: Vec<_> = (0..200).map(|number| any([WAIT, HOLD][number % 2])).collect();
    let session = record(&server, intervals.clone());
    let lock = &server.items(&format!("{session}/locks?slowest=1000"))[0];
    assert_eq!(lock["longest_waits"].as_array().unwrap().len(), 100);
    for wait in lock["longest_waits"].as_array().unwrap() {
        let start_ns = wait["start_ns"].as_i64().unwrap();
        let holds_at = |track, time_ns| {
            let holds = intervals.iter().filter(|hold| hold.kind == HOLD && hold.track == Some(track));
            holds.into_iter().any(|hold| (hold.start_ns..hold.start_ns + hold.duration_ns.unwrap()).contains(&time_ns))
        };
        let times = start_ns..start_ns + wait["duration_ns"].as_i64().unwrap();
        let others = (0..).zip(TRACKS).filter(|(_, name)| wait["track"] != *name);
        let counted = others.map(|(track, name)| (name, times.clone().filter(|time| holds_at(track, *time)).count()));
        let holders = counted.filter(|(_, ns)| *ns > 0).sorted_by_key(|(_, ns)| std::cmp::Reverse(*ns));
        let expected: Value = holders.map(|(track, ns)| json!({"track": track, "duration_ns": ns})).collect();
        assert_eq!(wait["held_by"], expected, "{wait}");
    }
}

#[test]
fn a_pixel_of_samples_names_the_function_that_costs_most() {
    let sample = |track: &str, time_ns: i64, leaf: &str, value: i64| json!({"track": track, "time_ns": time_ns, "stack": [leaf, "main"], "metric": "cpu", "unit": "ns", "value": value});
    let samples = json!([
        sample("main", 0, "read", 2), sample("main", 3, "read", 2), sample("main", 9, "parse", 5),
        sample("main", 10, "read", 1), sample("io", 15, "poll", 7),
        {"stack": ["untimed"], "track": "main", "metric": "cpu", "unit": "ns", "value": 100},
        {"stack": ["alloc"], "time_ns": 4, "metric": "space", "unit": "bytes", "value": 64},
    ]);
    live_and_ended(json!({"samples": samples}), |list, server, session| {
        let first = json!({"start_ns": 0, "end_ns": 9, "count": 3, "value": 9, "name": "parse"});
        let main = json!({"track": "main", "columns": [first, {"start_ns": 10, "name": "read"}]});
        let io = json!({"track": "io", "columns": [{"value": 7, "name": "poll"}]});
        assert_has(&json!(list("timeline/samples?metric=cpu&to_ns=20&width=2&limit=1")), json!([main, io]));
        assert_has(&json!(list("timeline/samples?metric=cpu&from_ns=11")), json!([io]));
        let space = json!({"unit": "bytes", "items": [{"track": null, "columns": [{"value": 64}]}]});
        assert_has(&server.get(&format!("{session}/timeline/samples?metric=space")), space);
        server.fetch(&format!("{session}/timeline/samples?metric=heat")).expect_problem(404, "not_found", "heat");
    });
}
