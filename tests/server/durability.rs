//! What survives a killed or stopped server.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use prost::Message;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::tracy::Port;
use crate::harness::{Api, Random, Reply, Server, assert_has, on_both_databases, proto, wait_for};
use crate::uploads::{Pipe, events, wait_for_spans};

const CLIENTS: usize = 50;
const BATCHES: usize = 12;
const SPANS: usize = 20;

/// Each batch has a name of its own and durations that tell its client, so a lost, doubled or stray one shows.
fn batch(client: usize, number: usize) -> Vec<u8> {
    let name = format!("batch {number:02}");
    let duration_ns = client as i64 + 1;
    let starts = (0..SPANS).map(|span| ((number * SPANS + span) * 100) as i64);
    if client.is_multiple_of(2) {
        let span = |start_ns| json!({"name": name, "start_ns": start_ns, "duration_ns": duration_ns});
        return json!({"spans": starts.map(span).collect::<Vec<_>>()}).to_string().into();
    }
    let site = number as u32;
    let span =
        |start_ns| proto::Span { site, start_ns: Some(start_ns), duration_ns: Some(duration_ns), ..Default::default() };
    let sites = vec![proto::Site { id: site, name, ..Default::default() }];
    proto::Batch { sites, span_rows: starts.map(span).collect(), ..Default::default() }.encode_to_vec()
}

/// Sends until some server answers with success, as a real client does.
fn insist(api: &Api, method: &str, path: &str, body: Vec<u8>) -> Value {
    wait_for(path, || {
        let request = api.request(method, path).body(body.clone());
        let reply = Reply::try_from(request).ok().filter(|reply| ![429, 503].contains(&reply.status))?;
        assert!(reply.status < 300, "{}", reply.text());
        Some(reply.expect(reply.status))
    })
}

#[test]
fn fifty_clients_with_shuffled_and_repeated_batches_lose_nothing_to_kill_9() {
    on_both_databases(|database| {
        let port = Port::reserve();
        let start = || Server::start(database, &["--listen", &port.address()]);
        let mut server = start();
        let api = Api::clone(&server);
        let acknowledged = AtomicUsize::new(0);
        let was_killed = AtomicBool::new(false);
        let client = |client: usize| {
            let create = json!({"id": uuid::Uuid::new_v4()}).to_string();
            let session = Api::path_of(&insist(&api, "POST", "sessions", create.into()));
            let mut random = Random(client as u64);
            let mut numbers: Vec<_> = (0..BATCHES).chain((0..BATCHES / 2).map(|_| random.below(BATCHES))).collect();
            random.shuffle(&mut numbers);
            for (sent, number) in numbers.into_iter().enumerate() {
                // However late the kill comes, every client has more to send after it.
                wait_for("the kill", || (sent < BATCHES || was_killed.load(Ordering::Relaxed)).then_some(()));
                insist(&api, "PUT", &format!("{session}/batches/{number}"), batch(client, number));
                acknowledged.fetch_add(1, Ordering::Relaxed);
            }
            insist(&api, "POST", &format!("{session}/finish"), json!({"batches": BATCHES}).to_string().into());
            session
        };
        let sessions = std::thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || client(number))).collect();
            wait_for("a third of the batches", || {
                (acknowledged.load(Ordering::Relaxed) > CLIENTS * BATCHES / 2).then_some(())
            });
            server.stop(Signal::KILL);
            was_killed.store(true, Ordering::Relaxed);
            server = start();
            clients.into_iter().map(|client| client.join().unwrap()).collect::<Vec<_>>()
        });

        assert_eq!(server.items("sessions").len(), CLIENTS);
        for (client, session) in sessions.iter().enumerate() {
            assert_has(&server.get(session), json!({"state": "complete", "counts": {"spans": BATCHES * SPANS}}));
            let total_ns = SPANS * (client + 1);
            let row = |number| json!({"name": format!("batch {number:02}"), "count": SPANS, "total_ns": total_ns, "self_ns": total_ns});
            // From the summary, and from the blocks.
            for query in ["", "&from_ns=0"] {
                assert_has(
                    &json!(server.items(&format!("{session}/stats?sort=name{query}"))),
                    (0..BATCHES).map(row).collect(),
                );
            }
        }
    });
}

#[test]
fn a_stopped_or_killed_server_keeps_an_upload_as_partial_and_a_stream_live() {
    for signal in [Signal::TERM, Signal::KILL] {
        on_both_databases(|database| {
            let mut server = Server::start(database, &[]);
            let stream = server.create(json!({}));
            server.put_batch(&stream, 0, batch(0, 0));
            let mut pipe = Pipe::open(&server, "");
            pipe.send(&format!("[{}", events(0..4)));
            let upload = wait_for_spans(&server, 4);
            assert_eq!(server.stop(signal).success(), signal == Signal::TERM, "{}", server.log());

            let server = Server::start(database, &[]);
            assert_has(
                &server.get(&upload),
                json!({"state": "partial", "end_reason": "server_stopped", "counts": {"spans": 4}}),
            );
            wait_for("the nesting pass", || server.items(&format!("{upload}/stats"))[0]["self_ns"].as_i64());
            assert_has(&server.get(&stream), json!({"state": "live", "counts": {"spans": SPANS}}));
            server.put_batch(&stream, 1, batch(0, 1));
            assert_has(&server.finish(&stream, 2), json!({"state": "complete", "counts": {"spans": 2 * SPANS}}));
        });
    }
}
