//! Services that answer badly or not at all.

use serde_json::json;

use super::service::{Answer, Service, gzip};
use super::{ALLOCATED, add, has_diagnostic, heap, post, total, wait_for_failure, wait_for_snapshot, wait_for_target};
use crate::harness::pprof::{ALLOCATIONS, Profile};
use crate::harness::tracy::Port;
use crate::harness::{Database, Server, assert_has, wait_for};

fn cpu() -> Answer {
    Answer::profile(&Profile::new(("cpu", "nanoseconds"), 1, &[("main", 10)]))
}

#[test]
fn a_full_project_is_not_scraped_until_it_has_room() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let filler = server.record(json!({}), crate::retention::noisy_batch(0, 2 << 20));
    server.send("PATCH", "projects/default", json!({"quota_bytes": 1 << 20}).to_string()).expect(200);
    let service = Service::start();
    service.answer("heap", [heap(1, 2)]);
    add(&server, &service.url, &["heap"]);
    wait_for_failure(&server, "heap", "quota_bytes");
    assert!(service.requests().is_empty());
    assert_eq!(server.send("DELETE", &filler, "").status, 204);
    wait_for_target(&server, "a scrape", |target| target["last_success_at"].is_string());
}

#[test]
fn a_bad_answer_is_explained_without_its_words_and_nothing_of_it_is_stored() {
    let whole = Profile::new(ALLOCATIONS, 1, &[("main;secret", 5)]).encode();
    let packed = gzip(&whole);
    let cases = [
        (Answer::with_status(500, "secret"), "answers 500 Internal Server Error"),
        (Answer::with_status(401, "secret"), "a user and a password"),
        (Answer::with_status(404, "secret"), "net/http/pprof"),
        (Answer::raw("secret\r\n\r\n"), "no HTTP answer"),
        (Answer::raw(""), "no HTTP answer"),
        (Answer::raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nsecret"), "broke off"),
        (Answer::with_status(200, "<html>secret</html>"), "not a pprof profile"),
        (Answer::with_status(200, ""), "not a pprof profile"),
        (Answer::with_status(200, &packed[..packed.len() - 9]), "not a pprof profile"),
        (Answer::with_status(200, &whole[..whole.len() - 2]), "a damaged profile"),
        (Answer::profile(&Profile::new(("secret", "count"), 1, &[("main", 1)])), "another kind"),
        (heap(-1, 0), "negative values"),
        (Answer::raw("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n").then_hang(), "--max-batch-size"),
        (Answer::raw([b"HTTP/1.1 200 OK\r\n\r\n", &[0; 2 << 20][..]].concat()).then_hang(), "--max-batch-size"),
        (Answer::with_status(200, gzip(&[0; 2 << 20])), "inflated"),
    ];
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-batch-size", "1MiB"]);
    let services = cases.map(|(answer, cause)| {
        let service = Service::start();
        service.answer("heap", [answer]);
        add(&server, &service.url, &["heap"]);
        (service, cause)
    });
    for (service, cause) in &services {
        let target = wait_for_target(&server, cause, |target| {
            target["url"] == service.url && target["detail"].as_str().is_some_and(|detail| detail.contains(cause))
        });
        assert_has(&target, json!({"scraping": false, "last_success_at": null, "session": null}));
    }
    let shown = server.fetch("scrape/targets").text() + &server.log();
    assert!(!shown.to_lowercase().contains("secret"), "{shown}");
    assert!(server.items("sessions").is_empty());
}

#[test]
fn a_slow_or_absent_service_fails_in_time() {
    let service = Service::start();
    service.answer("heap", [Answer::raw("").then_hang()]);
    service.answer("block", [Answer::raw("HTTP/1.1 200 OK\r\n\r\nthe start").then_hang()]);
    service.answer("profile", [Answer::raw("HTTP/1.1 500 Oops\r\n\r\nthe start").then_hang()]);
    let database = Database::sqlite();
    let server = Server::start(&database, &["--scrape-timeout", "1s"]);
    add(&server, &service.url, &["heap", "block", "cpu"]);
    let port = Port::reserve();
    add(&server, &format!("http://{}", port.address()), &["mutex"]);
    for profile in ["heap", "block", "cpu"] {
        wait_for_failure(&server, profile, "more than 1s (--scrape-timeout)");
    }
    wait_for_failure(&server, "mutex", "cannot connect: Connection refused");
}

#[test]
fn a_profile_that_fails_or_hangs_stops_no_other_and_recovers() {
    let service = Service::start();
    let busy = Answer::with_status(500, "Could not enable CPU profiling: cpu profiling already in use\n");
    service.answer("profile", [cpu(), busy]);
    service.answer("block", [Answer::raw("").then_hang()]);
    service.answer("heap", [heap(1, 0), heap(2, 0), heap(4, 0)]);
    let database = Database::sqlite();
    let mut server = Server::start(&database, &["--scrape-timeout", "1h"]);
    add(&server, &service.url, &["cpu", "block", "heap"]);
    wait_for_snapshot(&server, "alloc_space_total", 4);
    assert_eq!(total(&server, ALLOCATED), 3);
    let target = wait_for_failure(&server, "cpu", "another CPU profile is running");
    assert!(target["detail"].as_str().unwrap().starts_with("cpu: the service answers 500"), "{target}");
    assert!(target["profile_status"]["cpu"]["last_success_at"].is_string());
    assert!(!server.fetch("/metrics").text().contains(r#""cpu",result="failed"} 0"#));

    service.answer("profile", [cpu()]);
    let target = wait_for_target(&server, "the recovery", |target| target["detail"].is_null());
    assert_has(&target, json!({"scraping": true, "profile_status": {"block": {"last_success_at": null}}}));
    assert!(has_diagnostic(&server.items("sessions")[0], "scrape_missed"));
    // A request that hangs does not hold up the server's stop.
    assert!(server.stop(rustix::process::Signal::TERM).success());
}

#[test]
fn a_cpu_profile_is_shortened_until_it_fits_the_write_timeout() {
    let service = Service::start();
    let too_long = Answer::with_status(400, "profile duration exceeds server's WriteTimeout\n");
    service.answer("profile", [too_long.clone(), too_long, cpu()]);
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    post(&server, json!({"url": service.url, "profiles": ["cpu"], "interval_seconds": 600})).expect(201);
    wait_for("a session", || server.items("sessions").pop());
    assert_eq!(service.paths()[..3], [60, 30, 15].map(|seconds| format!("/debug/pprof/profile?seconds={seconds}")));
}
