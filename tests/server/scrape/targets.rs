//! Adding, listing and deleting targets.

use serde_json::json;

use super::service::Service;
use super::{add, heap, post, wait_for_snapshot};
use crate::harness::{Database, Server, assert_has, column, on_both_databases, wait_for};

#[test]
fn a_url_and_the_profiles_may_be_spelt_in_the_usual_ways() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let cases = [
        ("http://HOST/", "/debug/pprof/heap"),
        ("HOST", "/debug/pprof/heap"),
        ("HTTP://HOST/debug/pprof/", "/debug/pprof/heap"),
        ("http://HOST/debug/pprof/profile", "/debug/pprof/heap"),
        ("http://HOST/shop", "/shop/debug/pprof/heap"),
        ("http://HOST/shop/debug/pprof", "/shop/debug/pprof/heap"),
        ("http://HOST/admin/pprof/", "/admin/pprof/heap"),
    ];
    for (url, asked) in cases {
        let service = Service::start();
        let url = url.replace("HOST", &service.address.to_string());
        let target = add(&server, &url, &["Allocs", "memory", " HEAP"]);
        assert_eq!(wait_for("a request", || service.paths().pop()), asked);
        assert_eq!(server.items("scrape/targets")[0]["profiles"], json!(["heap"]));
        assert_eq!(server.send("DELETE", &target, "").status, 204);
    }

    let service = Service::start();
    let defaults = json!({"url": service.url, "name": service.address.to_string(), "interval_seconds": 15,
        "profiles": ["cpu", "heap", "goroutine", "block", "mutex"], "scraping": false, "detail": null});
    assert_has(&post(&server, json!({"url": service.url})).expect(201), defaults);
    let one = post(&server, json!({"url": format!("{}/a/debug/pprof/profile", service.url)})).expect(201);
    assert_has(&one, json!({"profiles": ["cpu"], "instance": format!("{}/a/debug/pprof", service.address)}));
}

#[test]
fn a_bad_request_is_told_its_fault() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let service = Service::start();
    let url = &service.url;
    let cases = [
        (json!({"url": ""}), "the url cannot be read"),
        (json!({"url": "file:///profile"}), "neither http nor https"),
        (json!({"url": "http://127.0.0.1:70000"}), "invalid port"),
        (json!({"url": format!("{url}/{}", "a".repeat(1000))}), "1000 bytes"),
        (json!({"url": format!("{url}/debug/pprof/heap?debug=1")}), "after its path"),
        (json!({"url": format!("{url}/debug/pprof/trace")}), "\"trace\" is not one of cpu, heap"),
        (json!({"url": url, "profiles": ["cpu", "disk"]}), "in profiles, \"disk\""),
        (json!({"url": url, "profiles": []}), "profiles is empty"),
        (json!({"url": url, "interval_seconds": 0}), "interval_seconds must be"),
        (json!({"url": url, "interval_seconds": 1.5}), "whole number"),
        (json!({"url": url, "interval_seconds": 3601}), "from 1 to 3600"),
        (json!({"url": url, "labels": {"__name__": "x"}}), "reserved"),
        (json!({"url": url, "name": "a".repeat(2000)}), "the name has 2000 bytes"),
        (json!({"url": url, "interval": 5}), "interval"),
    ];
    for (request, fault) in cases {
        post(&server, request).expect_problem(400, "invalid_request", fault);
    }
    assert!(server.items("scrape/targets").is_empty());
}

#[test]
fn targets_are_distinct_and_limited_and_a_deleted_one_is_left_in_peace() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--scrape-max-targets", "2"]);
        let [deleted, kept] = [(); 2].map(|()| Service::start());
        deleted.answer("heap", [heap(1, 2)]);
        let target = add(&server, &deleted.url, &["heap"]);
        let again = json!({"url": format!("{}/debug/pprof/", deleted.url), "name": "other"});
        post(&server, again).expect_problem(409, "conflict", "has a target");
        let twin = json!({"url": kept.url, "name": "shop", "labels": {"instance": deleted.address.to_string()}});
        post(&server, twin).expect_problem(409, "conflict", "the same labels");
        add(&server, &kept.url, &["heap"]);
        post(&server, json!({"url": format!("{}/a", kept.url)})).expect_problem(
            409,
            "conflict",
            "--scrape-max-targets",
        );
        assert_eq!(column(&server.items("scrape/targets?limit=1"), "url"), json!([deleted.url, kept.url]));

        wait_for_snapshot(&server, "alloc_space_total", 3);
        assert_eq!(server.send("DELETE", &target, "").status, 204);
        server.send("DELETE", &target, "").expect_problem(404, "not_found", "no such target");
        wait_for("the scrapes to stop", || {
            let before = deleted.requests().len();
            kept.wait_for_more_requests(3);
            (deleted.requests().len() == before).then_some(())
        });
        assert_eq!(server.items("sessions").len(), 1);
    });
}

#[test]
fn another_name_for_a_targets_address_needs_a_name_or_a_label_of_its_own() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let [service, other] = [(); 2].map(|()| Service::start());
    let by_name = |service: &Service| format!("http://localhost:{}", service.address.port());
    add(&server, &service.url, &["heap"]);
    for labels in [json!({}), json!({"instance": "b"})] {
        let twin = json!({"url": by_name(&service), "name": "shop", "labels": labels});
        post(&server, twin).expect_problem(409, "conflict", &format!("same address as the target {}", service.address));
    }
    add(&server, &format!("{}/b", by_name(&service)), &["heap"]);
    add(&server, &by_name(&other), &["heap"]);
    post(&server, json!({"url": other.url, "name": "shop"})).expect_problem(409, "conflict", "same address");
    post(&server, json!({"url": other.url, "name": "cart"})).expect(201);
    post(&server, json!({"url": by_name(&service), "name": "shop", "labels": {"site": "b"}})).expect(201);
}

#[test]
fn a_backup_has_the_targets_and_verify_finds_a_damaged_one() {
    on_both_databases(|database| {
        let service = Service::start();
        let server = Server::start(database, &[]);
        let target = add(&server, &service.url, &["heap"]);
        let restored = Database::sqlite();
        database.expect_success(&["backup", restored.sqlite_file().unwrap().to_str().unwrap()]);
        assert_eq!(Server::start(&restored, &[]).items("scrape/targets")[0]["url"], service.url);

        database.sql("UPDATE scrape_targets SET record = '{'");
        database.expect_failure(&["verify"], &format!("is damaged; DELETE /api/v1/{target}"));
        assert_eq!(server.send("DELETE", &target, "").status, 204);
        database.expect_success(&["verify"]);
    });
}
