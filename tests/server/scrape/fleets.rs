//! Gauges over several processes, which are scraped at different times.

use rustix::process::Signal;
use serde_json::json;

use super::service::{Answer, Service};
use super::{add, post, total, wait_for_target};
use crate::agents::push_folded;
use crate::harness::pprof::Profile;
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Database, Server, assert_has, wait_for};

const NOON: i64 = 1_769_860_800;
const GOROUTINES: &str = "goroutine:goroutine:count:goroutine:count";

fn goroutines(count: i64) -> Answer {
    Answer::profile(&Profile::new(("goroutine", "count"), 1, &[("main;serve", count)]))
}

fn at(second: i64) -> i64 {
    (NOON + second) * 1000
}

/// Stores one scrape of a target that is then deleted, and gives the id of its session.
fn scrape_once(server: &Server, instance: &str, interval_seconds: u32, count: i64) -> String {
    let service = Service::start();
    service.answer("goroutine", [goroutines(count), Answer::with_status(503, "")]);
    let new = json!({"url": service.url, "name": "shop", "labels": {"instance": instance},
        "interval_seconds": interval_seconds, "profiles": ["goroutine"]});
    let id = post(server, new).expect(201)["id"].clone();
    let target = wait_for_target(server, "a scrape", |target| target["id"] == id && target["session"].is_string());
    assert_eq!(server.send("DELETE", &format!("scrape/targets/{}", id.as_str().unwrap()), "").status, 204);
    target["session"].as_str().unwrap().to_owned()
}

/// Each scrape is an instance, its interval, the seconds after noon and the goroutines. It gets a session of its own,
/// which is then moved to that time.
fn server_with(database: &Database, scrapes: &[(&str, u32, i64, i64)]) -> Server {
    let mut server = Server::start(database, &[]);
    let mut moves = Vec::new();
    for &(instance, interval_seconds, second, count) in scrapes {
        let id = scrape_once(&server, instance, interval_seconds, count);
        server.send("POST", &format!("sessions/{id}/finish"), "{}").expect(200);
        let time_ms = at(second);
        moves.push(format!(
            "UPDATE sessions SET first_ms = {time_ms}, last_ms = {time_ms}, \
             record = json_set(record, '$.totals.started_at_unix_ns', {time_ms}000000) WHERE id = '{id}'"
        ));
    }
    assert!(server.stop(Signal::TERM).success());
    for statement in moves {
        database.sql(&statement);
    }
    Server::start(database, &[])
}

/// The totals of the REST API's flame graph and of Grafana's.
#[track_caller]
fn totals_between(api: &Api, from: i64, to: i64) -> [i64; 2] {
    let rest = api.get(&format!("flamegraph?metric=goroutine&from={}&to={}", at(from), at(to)));
    [rest["total"].as_i64().unwrap(), api.merged_stacks(&Select::new(GOROUTINES, "", at(from), at(to))).values().sum()]
}

fn in_seconds(points: &[(i64, i64)]) -> Vec<(i64, i64)> {
    points.iter().map(|(time_ms, value)| (time_ms / 1000 - NOON, *value)).collect()
}

#[test]
fn a_gauge_is_the_sum_over_the_instances() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let _services = [7, 8].map(|count| {
        let service = Service::start();
        service.answer("goroutine", [goroutines(count)]);
        add(&server, &service.url, &["goroutine"]);
        service
    });
    wait_for("both instances", || (total(&server, GOROUTINES) == 15).then_some(()));
    let whole = json!({"total": 15, "sessions": {"used": 2, "skipped": 0, "truncated": false}});
    assert_has(&server.get("flamegraph?metric=goroutine"), whole);
    let cut = json!({"sessions": {"used": 1, "truncated": true}});
    assert_has(&server.get("flamegraph?metric=goroutine&max_sessions=1"), cut);
}

#[test]
fn a_scrape_stands_for_its_interval_and_no_longer() {
    let database = Database::sqlite();
    let server = server_with(
        &database,
        &[
            ("gone", 15, -10, 1000),
            ("slow", 300, 0, 10),
            ("fast", 60, 20, 1),
            ("fast", 60, 200, 2),
            ("slow", 300, 300, 20),
            ("fast", 60, 700, 4),
        ],
    );
    assert_eq!(totals_between(&server, -100, 30), [1011; 2]);
    assert_eq!(totals_between(&server, -100, 250), [12; 2]);
    assert_eq!(totals_between(&server, 190, 250), [12; 2]);
    assert_eq!(totals_between(&server, 400, 410), [20; 2]);
    assert_eq!(totals_between(&server, 640, 650), [0; 2]);
    assert_eq!(totals_between(&server, -100, 800), [4; 2]);
    let newest = json!({"total": 4, "sessions": {"used": 1, "truncated": false}});
    assert_has(&server.get("flamegraph?metric=goroutine&max_sessions=1"), newest);

    let series = |from, to, group_by| server.series(&Select::new(GOROUTINES, "", at(from), at(to)), 50.0, group_by);
    let sums = [(0, 1010), (50, 1011), (100, 11), (150, 10), (200, 12), (250, 12), (300, 20), (350, 20)];
    assert_eq!(in_seconds(&series(0, 350, &[])[0].1), sums);
    assert_eq!(in_seconds(&series(550, 750, &[])[0].1), [(550, 20), (600, 20), (700, 4), (750, 4)]);
    let by_instance = series(150, 250, &["instance"]);
    let by_instance: Vec<_> = by_instance.iter().map(|(name, points)| (&**name, in_seconds(points))).collect();
    assert_eq!(by_instance, [("fast", vec![(200, 2), (250, 2)]), ("slow", vec![(150, 10), (200, 10), (250, 10)])]);
}

#[test]
fn a_target_that_comes_back_with_a_longer_interval_stands_for_that() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    assert_eq!(scrape_once(&server, "a", 1, 3), scrape_once(&server, "a", 3600, 5));
    let later_ms = jiff::Timestamp::now().as_millisecond() + 1_000_000;
    assert_eq!(server.get(&format!("flamegraph?metric=goroutine&from={later_ms}"))["total"], 5);
}

#[test]
fn pushed_gauges_add_up_too_and_are_compared_as_a_mean_per_process() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let pushes = [("gone", -600, 9000), ("a", 0, 100), ("b", 5, 10), ("a", 10, 200), ("b", 15, 20), ("a", 20, 300)];
    for (pod, second, bytes) in pushes {
        push_folded(&server, &format!("app.inuse_space{{pod={pod},v=1}}"), NOON + second, &format!("main {bytes}"));
    }
    // This process still sends its CPU profiles, and its last heap is long past.
    push_folded(&server, "app.cpu{pod=gone,v=1}", NOON + 20, "main 1");
    assert_has(&server.get("flamegraph?metric=inuse_space"), json!({"total": 320, "sessions": {"used": 2}}));
    let select = Select::new("memory:inuse_space:bytes:space:bytes", "", at(0), at(20));
    assert_eq!(server.merged_stacks(&select).values().sum::<i64>(), 320);
    let points = in_seconds(&server.series(&select, 5.0, &[])[0].1);
    assert_eq!(points[..4], [(0, 100), (5, 110), (10, 210), (15, 220)]);

    for (pod, bytes) in [("a", 500), ("b", 100)] {
        push_folded(&server, &format!("app.inuse_space{{pod={pod},v=2}}"), NOON + 30, &format!("main {bytes}"));
    }
    let compared = server.get(r#"compare?base={v="1"}&head={v="2"}&metric=inuse_space&state=live"#);
    assert_has(&compared["items"][0], json!({"name": "main", "base_total": 160, "head_total": 300}));
}
