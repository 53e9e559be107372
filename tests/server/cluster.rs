//! Several servers on one Postgres, behind a round-robin proxy.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::faults::address_of;
use crate::harness::{Api, Database, Proxy, Random, Server, assert_has, wait_for};
use crate::load::Load;
use crate::uploads::{Pipe, events, wait_for_spans};

#[test]
fn two_servers_share_every_session_and_one_carries_on_when_the_other_dies() {
    let database = Database::postgres();
    let mut servers = [(); 2].map(|()| Server::start(&database, &[]));
    let proxy = Proxy::start(&servers.each_ref().map(|server| address_of(server)));
    let api = Api::new(&format!("http://{}", proxy.address));
    let notes = Load::during(&api, 5, |load| {
        (0..3).for_each(|round| load.wait_for_a_moment(&mut Random(round)));
        wait_for("each server to end a session", || {
            servers.iter().all(|server| server.log().contains("session ended")).then_some(())
        });
        proxy.route_to(&[address_of(&servers[1])]);
        servers[0].stop(Signal::KILL);
    });
    notes.audit(&api);
    database.expect_success(&["verify"]);
}

#[test]
fn the_survivor_takes_over_the_sessions_and_the_work_of_a_dead_server() {
    let database = Database::postgres();
    let mut first = Server::start(&database, &["--retention-size", "1TiB"]);
    wait_for("the lease", || (database.sql("SELECT count(*) FROM leases WHERE name = 'retention'") == 1).then_some(()));
    let second = Server::start(&database, &["--retention-size", "1B"]);
    let old = first.record(json!({}), json!({"messages": [{"text": "old"}]}));
    let mut pipe = Pipe::open(&first, "");
    pipe.send(&format!("[{}", events(0..4)));
    let upload = wait_for_spans(&second, 4);
    second.send("PATCH", &upload, r#"{"pinned": true}"#).expect(200);
    // The first server holds the lease of retention, so the limit of the second does not apply yet.
    second.get(&old);

    first.stop(Signal::KILL);
    let ended = json!({"state": "partial", "end_reason": "server_stopped", "counts": {"spans": 4}});
    assert_has(&second.wait_until_ended(&upload), ended);
    wait_for("the nesting pass", || second.items(&format!("{upload}/stats"))[0]["self_ns"].as_i64());
    wait_for("retention", || (second.fetch(&old).status == 404).then_some(()));
}

#[test]
fn a_live_tail_on_one_server_follows_batches_that_another_takes() {
    let database = Database::postgres();
    let servers = [(); 2].map(|()| Server::start(&database, &[]));
    let session = servers[0].create(json!({}));
    let tail = servers[1].request("GET", &format!("{session}/events")).send().unwrap().error_for_status().unwrap();
    let mut texts = BufReader::new(tail).lines().filter_map(|line| {
        let data: Value = serde_json::from_str(line.unwrap().strip_prefix("data:")?).unwrap();
        data["text"].as_str().map(str::to_owned)
    });
    for number in 0..3 {
        let batch = json!({"messages": [{"text": number.to_string()}]});
        servers[number % 2].put_batch(&session, number, batch.to_string());
        assert_eq!(texts.next(), Some(number.to_string()));
    }
    servers[0].finish(&session, 3);
    assert_eq!(texts.next(), None);
}
