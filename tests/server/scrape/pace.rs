//! Keeping up with a service while storing is slow, and saying so when time is lost.

use std::time::{Duration, Instant};

use super::service::{Answer, Service};
use super::{ALLOCATED, add, heap, total, wait_for_snapshot, wait_for_target};
use crate::harness::pprof::Profile;
use crate::harness::{Database, Server, wait_for};

fn cpu(time_ns: i64) -> Answer {
    Answer::profile(&Profile::new(("cpu", "nanoseconds"), 1, &[("main", time_ns)]))
}

#[test]
fn cpu_profiles_go_on_while_those_before_wait_to_be_stored() {
    let service = Service::start();
    service.answer("profile", [cpu(0)]);
    let database = Database::postgres();
    let server = Server::start(&database, &[]);
    add(&server, &service.url, &["cpu"]);
    wait_for_target(&server, "a scrape", |target| target["scraping"] == true);
    database.holding("BEGIN; SELECT 1 FROM sessions FOR UPDATE", || {
        service.answer("profile", [1, 2, 4, 8, 0].map(cpu));
        service.wait_for_more_requests(4);
    });
    wait_for_snapshot(&server, "cpu", 15);
}

#[test]
fn the_time_between_cpu_profiles_is_counted_even_if_each_pause_is_short() {
    let service = Service::start();
    // Each profile covers 1 s and takes 1.6 s.
    let slow = vec![cpu(1).after(Duration::from_millis(1600)); 4];
    service.answer("profile", [slow, vec![cpu(1), Answer::raw("").then_hang()]].concat());
    let database = Database::sqlite();
    let server = Server::start(&database, &["--scrape-timeout", "1h"]);
    let started = Instant::now();
    add(&server, &service.url, &["cpu"]);
    let session = wait_for_snapshot(&server, "cpu", 5);
    let diagnostics = session["diagnostics"].as_array().unwrap();
    let is_of_time = |it: &&serde_json::Value| it["message"].as_str().unwrap().contains("no CPU profile covers");
    let warning = diagnostics.iter().find(is_of_time).unwrap();
    assert_eq!(warning["code"], "scrape_missed");
    assert!((2..=started.elapsed().as_secs() - 4).contains(&warning["count"].as_u64().unwrap()), "{warning}");
}

/// A heap profile starts again if another profile enters its session while it reads its baseline. A large one reads for
/// longer than an interval, and would never be stored. Here a lock makes it read for that long.
#[test]
fn no_other_profile_overtakes_a_heap_profile_that_is_slow_to_store() {
    let service = Service::start();
    service.answer("heap", [heap(1, 0), heap(3, 0)]);
    service.answer("profile", [cpu(1)]);
    let database = Database::postgres();
    let server = Server::start(&database, &[]);
    let cpu_requests = || service.paths().iter().filter(|path| path.contains("seconds")).count();
    database.holding("BEGIN; LOCK TABLE blocks", || {
        add(&server, &service.url, &["cpu", "heap"]);
        wait_for("a session", || server.items("sessions").pop());
        database.wait_for_backend("wait_event_type = 'Lock' AND query LIKE '%FROM blocks WHERE session%'");
        let stored = database.sql("SELECT count(*) FROM batches");
        let asked = cpu_requests();
        // One waits for its turn, and the queue holds eight more.
        wait_for("more CPU profiles", || (cpu_requests() >= (asked + 3).min(9)).then_some(()));
        assert_eq!(database.sql("SELECT count(*) FROM batches"), stored);
    });
    wait_for_snapshot(&server, "alloc_space_total", 3);
    assert_eq!(total(&server, ALLOCATED), 2);
}
