//! `tracedock targets`.

use serde_json::json;

use super::service::Service;
use super::{heap, wait_for_target};
use crate::harness::assert_has;
use crate::harness::commands::with_user;
use crate::harness::tracy::Port;

#[test]
fn both_kinds_of_target_are_added_listed_and_removed() {
    with_user(|server, user| {
        user.run(0, &["targets", "list"]).says("there are no targets");
        let service = Service::start();
        service.answer("heap", [heap(1, 1)]);
        let flags = ["--name", "shop", "--label", "env=ci", "--interval", "1m", "--profile", "Memory,block"];
        let id = user.run(0, &[&["targets", "add", &service.url][..], &flags].concat()).stdout;
        let port = Port::reserve();
        let tracy = user.run(0, &["targets", "add", &port.address(), "--json"]).json();
        assert_has(&tracy, json!({"kind": "tracy", "address": port.address()}));

        wait_for_target(server, "both profiles", |target| target["scraping"] == true && target["detail"].is_string());
        let scrape = json!({"kind": "scrape", "id": id.trim(), "name": "shop", "labels": {"env": "ci"},
            "interval_seconds": 60, "profiles": ["heap", "block"]});
        let listed = user.run(0, &["targets", "list", "--json"]).json();
        assert_has(&listed, json!({"items": [{"id": tracy["id"]}, scrape], "next_cursor": null}));
        let table = user.run(0, &["targets", "ls"]).stdout;
        for text in [&id[..8], &port.address(), "env=ci", "heap,block every 1m", "block: the service answers 404"] {
            assert!(table.contains(text), "{table}");
        }

        user.run(1, &["targets", "remove", &id[..8], "nothing"]).says("no target has the id or address \"nothing\"");
        user.run(1, &["targets", "remove", ""]).says("several");
        let removed = user.run(0, &["targets", "remove", &id[..8], &port.address(), &service.url, "--json"]).json();
        assert_eq!(removed, json!({"deleted": [id.trim(), tracy["id"]]}));
        assert!(server.items("scrape/targets").is_empty() && server.items("tracy/targets").is_empty());
    });
}

#[test]
fn a_bad_or_misplaced_flag_is_named() {
    with_user(|server, user| {
        let service = Service::start();
        let address = service.address.to_string();
        let bad = [
            ("--interval", "0s"),
            ("--interval", "1500ms"),
            ("--interval", "soon"),
            ("--profile", "disk"),
            ("--label", "x"),
        ];
        for (flag, value) in bad {
            user.run(2, &["targets", "add", &service.url, flag, value]).says(flag);
        }
        let long = "a".repeat(2000);
        let long_label = format!("a={long}");
        for target in [&service.url, &address] {
            for (flag, value) in [("--label", "=b"), ("--label", &long_label), ("--name", &long)] {
                user.run(1, &["targets", "add", target, flag, value]).says(&format!("{flag}: "));
            }
        }
        user.run(1, &["targets", "add", &service.url, "--label", "__a=b"]).says("--label: labels whose names begin");
        for (flag, value) in [("--rotate", "1m"), ("--keep", "1h"), ("--keep-if", "max(Frame) > 50ms")] {
            user.run(1, &["targets", "add", &service.url, flag, value]).says(&format!("{flag} is for Tracy targets"));
        }
        for (flag, value) in [("--interval", "5s"), ("--profile", "cpu")] {
            user.run(1, &["targets", "add", &address, flag, value]).says(&format!("{flag} is for scrape targets"));
        }
        assert!(server.items("scrape/targets").is_empty() && server.items("tracy/targets").is_empty());
    });
}
