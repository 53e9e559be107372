//! What the scraped profiles add up to.

use rustix::process::Signal;
use serde_json::json;

use super::service::{Answer, Service};
use super::{ALLOCATED, add, has_diagnostic, heap, last_hour, total, wait_for_snapshot, wait_for_target};
use crate::harness::pprof::{Profile, WAITS};
use crate::harness::{Api, Database, Postgres, Proxy, Server, assert_has, on_both_databases, wait_for};

#[test]
fn totals_count_from_the_first_scrape_through_restarts_of_the_service_and_the_server() {
    on_both_databases(|database| {
        let service = Service::start();
        service.answer("heap", [heap(1_000_000, 500), heap(1_000_030, 500)]);
        let mut server = Server::start(database, &[]);
        add(&server, &service.url, &["heap"]);
        let first = wait_for_snapshot(&server, "alloc_space_total", 1_000_530);
        assert_eq!(total(&server, ALLOCATED), 30);
        let labels = json!({"service_name": "shop", "instance": service.address.to_string()});
        assert_has(&first, json!({"name": "shop", "format": "scrape", "labels": labels}));
        assert!(has_diagnostic(&first, "running_total_start"));
        wait_for_target(&server, "its session", |target| target["session"] == first["id"]);

        server.stop(Signal::KILL);
        service.answer("heap", [heap(1_000_030, 512)]);
        let server = Server::start(database, &[]);
        wait_for_snapshot(&server, "alloc_space_total", 1_000_542);
        server.send("POST", &format!("{}/finish", Api::path_of(&first)), "{}").expect(200);
        service.answer("heap", [heap(5, 600), heap(8, 600)]);
        wait_for_snapshot(&server, "alloc_space_total", 608);

        let stacks = [("total;main;load".to_owned(), 38), ("total;main;parse".to_owned(), 612)];
        assert_eq!(server.merged_stacks(&last_hour(ALLOCATED)), stacks.into());
        assert_eq!(server.get("flamegraph?metric=alloc_space")["total"], 650);
        let points = server.series(&last_hour(ALLOCATED), 1.0, &[]).remove(0).1;
        assert!(points.iter().all(|(_, growth)| *growth >= 0), "{points:?}");
        assert_eq!(points.iter().map(|(_, growth)| growth).sum::<i64>(), 650);
        assert!(server.items("sessions").iter().any(|session| has_diagnostic(session, "running_total_reset")));
    });
}

#[test]
fn windows_add_up_and_gauges_do_not_and_each_has_the_usual_profile_type() {
    let service = Service::start();
    let profile = |sample_type, value| Answer::profile(&Profile::new(sample_type, 1, &[("main;serve", value)]));
    let cpu = |time_ns| profile(("cpu", "nanoseconds"), time_ns);
    // Two windows with the same bytes are still two windows.
    service.answer("profile", [cpu(70), cpu(70), cpu(0)]);
    service.answer("heap", [900, 400].map(|bytes| profile(("inuse_space", "bytes"), bytes)));
    service.answer("goroutine", [9, 4].map(|count| profile(("goroutine", "count"), count)));
    service.answer("block", [100, 103].map(|delay_ns| profile(WAITS, delay_ns)));
    service.answer("mutex", [Answer::profile(&Profile::new(WAITS, 1, &[])), profile(WAITS, 11)]);
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    add(&server, &service.url, &["cpu", "heap", "goroutine", "block", "mutex"]);

    let expected = [
        ("process_cpu:cpu:nanoseconds:cpu:nanoseconds", 140),
        ("memory:inuse_space:bytes:space:bytes", 400),
        ("goroutine:goroutine:count:goroutine:count", 4),
        ("block:delay:nanoseconds:contentions:count", 3),
        ("mutex:delay:nanoseconds:contentions:count", 11),
    ];
    let totals = || expected.map(|(profile_type, _)| (profile_type, total(&server, profile_type)));
    wait_for("the totals", || (totals() == expected).then_some(()));
    service.wait_for_more_requests(10);
    assert_eq!(totals(), expected);
    let listed = server.profile_types();
    assert!(expected.iter().all(|(id, _)| listed.iter().any(|listed| listed == id)), "{listed:?}");
    assert_eq!(server.items("sessions").len(), 1);
    assert!(service.paths().contains(&"/debug/pprof/profile?seconds=1".to_owned()));
}

#[test]
fn two_processes_with_the_same_name_and_labels_keep_their_totals_apart() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let services = [(1000, 1007), (10, 30)].map(|(first, second)| {
        let service = Service::start();
        service.answer("heap", [heap(first, 0), heap(second, 0)]);
        add(&server, &service.url, &["heap"]);
        service
    });
    services.iter().for_each(|service| service.wait_for_more_requests(1));
    wait_for("the growth", || (total(&server, ALLOCATED) >= 27).then_some(()));
    let by_instance = server.series(&last_hour(ALLOCATED), 10.0, &["instance"]);
    for (service, growth) in services.iter().zip([7, 20]) {
        let (_, points) = by_instance.iter().find(|(instance, _)| *instance == service.address.to_string()).unwrap();
        assert_eq!(points.iter().map(|(_, value)| value).sum::<i64>(), growth);
    }
}

#[test]
fn the_growth_of_a_long_outage_is_not_put_into_one_interval() {
    let service = Service::start();
    // Each scrape begins in another second, so five make a longer gap than the silence and two intervals.
    let outage = vec![Answer::with_status(503, ""); 5];
    service.answer("heap", [vec![heap(10, 0)], outage, vec![heap(1_000_000, 0)]].concat());
    let database = Database::sqlite();
    let server = Server::start(&database, &["--push-session-silence", "1s"]);
    add(&server, &service.url, &["heap"]);
    wait_for_snapshot(&server, "alloc_space_total", 1_000_000);
    assert_eq!(total(&server, ALLOCATED), 0);
    let says_why = |session| has_diagnostic(session, "running_total_gap") && has_diagnostic(session, "scrape_missed");
    assert!(server.items("sessions").iter().any(says_why));
}

#[test]
fn totals_from_another_address_are_not_compared_with_those_before() {
    let service = Service::start();
    service.answer("heap", [heap(5000, 0)]);
    let database = Database::sqlite();
    let mut server = Server::start(&database, &[]);
    add(&server, &service.url, &["heap"]);
    wait_for_target(&server, "a scrape", |target| target["scraping"] == true);
    assert!(server.stop(Signal::TERM).success());

    database.sql("UPDATE scrape_targets SET status = replace(status, '127.0.0.1', '127.0.0.2')");
    service.answer("heap", [heap(4000, 0), heap(4002, 0)]);
    let server = Server::start(&database, &[]);
    assert!(has_diagnostic(&wait_for_snapshot(&server, "alloc_space_total", 4002), "running_total_gap"));
    assert_eq!(total(&server, ALLOCATED), 2);
}

#[test]
fn a_profile_that_is_fetched_while_the_database_is_away_is_stored_when_it_is_back() {
    let service = Service::start();
    let cpu = |time_ns| Answer::profile(&Profile::new(("cpu", "nanoseconds"), 1, &[("main", time_ns)]));
    service.answer("profile", [cpu(0)]);
    let postgres = Postgres::start();
    let database = postgres.database();
    let proxy = Proxy::start(&[postgres.address()]);
    let server = Server::start(&database.at(&proxy.address), &[]);
    add(&server, &service.url, &["cpu"]);
    wait_for_target(&server, "a scrape", |target| target["scraping"] == true);

    service.answer("profile", [cpu(5), cpu(7), cpu(0)]);
    service.wait_for_more_requests(1);
    proxy.route_to(&[]);
    wait_for("the outage", || server.log().contains("the heartbeat failed").then_some(()));
    proxy.route_to(&[postgres.address()]);
    wait_for_snapshot(&server, "cpu", 12);
}

#[test]
fn one_server_scrapes_a_target_and_another_carries_on_its_totals() {
    let service = Service::start();
    service.answer("heap", [heap(100, 0), heap(101, 0)]);
    let database = Database::postgres();
    let mut first = Server::start(&database, &[]);
    let target = add(&first, &service.url, &["heap"]);
    wait_for_snapshot(&first, "alloc_space_total", 101);

    let second = Server::start(&database, &[]);
    service.wait_for_more_requests(3);
    let has_scraped = |server: &Server| !server.fetch("/metrics").text().contains(r#""heap",result="stored"} 0"#);
    assert_eq!([has_scraped(&first), has_scraped(&second)], [true, false]);

    assert!(first.stop(Signal::TERM).success());
    service.answer("heap", [heap(111, 0)]);
    wait_for_snapshot(&second, "alloc_space_total", 111);
    assert_eq!(total(&second, ALLOCATED), 11);
    assert_eq!(second.send("DELETE", &target, "").status, 204);
}
