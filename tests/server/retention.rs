//! Deleting by age and size, giving the space back, and merging small blocks.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::faults::address_of;
use crate::harness::{Api, Database, Random, Server, assert_has, column, on_both_databases, wait_for};
use crate::uploads::{Pipe, events, trace, wait_for_spans};

/// Text that compresses to no less than about three quarters.
pub fn noise(seed: u64, bytes: usize) -> String {
    let mut random = Random(seed);
    (0..bytes).map(|_| char::from(b'#' + random.below(57) as u8)).collect()
}

pub fn noisy_batch(seed: u64, bytes: usize) -> Value {
    json!({"messages": [{"text": noise(seed, bytes)}]})
}

fn wait_for_names(api: &Api, names: Value) {
    wait_for(&format!("only {names}"), || (column(&api.items("sessions"), "name") == names).then_some(()));
}

fn pin(api: &Api, session: &str, pinned: bool) {
    api.send("PATCH", session, json!({"pinned": pinned}).to_string()).expect(200);
}

#[test]
fn age_counts_from_the_end_and_spares_pinned_and_live_sessions() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--retention-age", "1h"]);
        let [_, pinned, aged] = ["recorded long ago", "pinned", "aged"]
            .map(|name| server.record(json!({"name": name, "started_at": "2001-01-01T00:00:00Z"}), noisy_batch(0, 9)));
        server.create(json!({"name": "live"}));
        pin(&server, &pinned, true);
        database.sql("UPDATE sessions SET created_ms = 0");
        database.sql(&format!("UPDATE sessions SET idle_ms = idle_ms - 3600000 WHERE 'sessions/' || id = '{aged}'"));
        wait_for_names(&server, json!(["live", "pinned", "recorded long ago"]));

        drop(server);
        let server = Server::start(database, &["--retention-age", "1ms"]);
        wait_for_names(&server, json!(["live", "pinned"]));
        pin(&server, &pinned, false);
        wait_for_names(&server, json!(["live"]));
        wait_for("the purge", || (database.sql("SELECT count(*) FROM blobs") == 0).then_some(()));
    });
}

#[test]
fn size_deletes_the_oldest_and_no_more_than_it_must() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let live = server.create(json!({"name": "live"}));
        server.put_batch(&live, 0, noisy_batch(0, 9).to_string());
        let sessions =
            ["pinned", "a", "b", "c", "d"].map(|name| server.record(json!({"name": name}), noisy_batch(1, 50_000)));
        pin(&server, &sessions[0], true);
        let limit = server.get(&sessions[1])["stored_bytes"].as_u64().unwrap() * 7 / 2;
        drop(server);

        let server = Server::start(database, &["--retention-size", &format!("{limit}B")]);
        wait_for_names(&server, json!(["d", "c", "pinned", "live"]));
        server.record(json!({"name": "e"}), noisy_batch(1, 50_000));
        wait_for_names(&server, json!(["e", "d", "pinned", "live"]));
    });
}

#[test]
fn a_limit_that_would_delete_everything_by_mistake_is_refused() {
    let database = Database::sqlite();
    database.expect_failure(&["serve", "--retention-age", "0s"], "0 would delete every session");
    database.expect_failure(&["serve", "--retention-size", "0"], "0 would delete every session");
    database.expect_failure(&["serve", "--retention-size", "100"], "give a unit");
}

#[test]
fn deleting_gives_blocks_tails_and_catalogs_back_to_the_file_system_while_a_writer_is_at_work() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let file = database.sqlite_file().unwrap();
    let size =
        || [file.clone(), file.with_extension("db-wal")].iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let mut pipe = Pipe::open(&server, "");
    pipe.send(&format!("[{}", events(0..4)));
    wait_for_spans(&server, 4);

    let long_names: Vec<_> = (0..50).map(|seed| json!({"name": noise(seed, 60_000), "duration_ns": 1})).collect();
    for (batch, is_finished) in
        [(noisy_batch(1, 3 << 20), true), (noisy_batch(2, 3 << 20), false), (json!({"spans": long_names}), true)]
    {
        let session = server.create(json!({}));
        server.put_batch(&session, 0, batch.to_string());
        if is_finished {
            server.finish(&session, 1);
        }
        assert!(size() > 2 << 20);
        assert_eq!(server.send("DELETE", &session, "").status, 204);
        wait_for("the space", || (size() < 1 << 20).then_some(()));
    }
}

#[test]
fn the_blocks_that_a_failed_upload_staged_are_purged() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--buffer-size", "1MiB"]);
        let session = server.create(json!({}));
        let mut socket = TcpStream::connect(address_of(&server)).unwrap();
        let headers = "Host: localhost\r\nIdempotency-Key: k\r\nContent-Length: 999999999";
        write!(socket, "POST /api/v1/{session}/files HTTP/1.1\r\n{headers}\r\n\r\n[").unwrap();
        let mut time = 0;
        wait_for("staged blocks", || {
            time += 1;
            let args = json!({"a": noise(time, 200_000)});
            let event = format!(r#"{{"ph":"X","name":"a","pid":1,"tid":1,"ts":{time},"dur":1,"args":{args}}},"#);
            socket.write_all(event.as_bytes()).unwrap();
            (database.sql("SELECT count(*) FROM blobs") > 0).then_some(())
        });
        drop(socket);
        wait_for("the purge", || (database.sql("SELECT count(*) FROM blobs") == 0).then_some(()));
        assert_has(&server.finish(&session, 0), json!({"state": "empty"}));
    });
}

#[test]
fn the_small_blocks_of_a_slow_source_are_merged_with_every_event_in_order() {
    const COMMITS: usize = 40;
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let session = server.create(json!({}));
        for number in 0..COMMITS {
            let span = |name, duration_ns| json!({"name": name, "start_ns": number * 100, "duration_ns": duration_ns});
            let batch = json!({"spans": [span("outer", 50), span("inner", 20)], "messages": [{"text": number.to_string()}],
                "counters": [{"name": "n", "time_ns": number, "value": number}]});
            server.put_batch(&session, number, batch.to_string());
            // Adding a file commits the tail as blocks, as each second of a capture does.
            server.send("POST", &format!("{session}/files"), trace(1)).expect(201);
        }
        let blocks =
            |kind| database.sql(&format!("SELECT count(*) FROM blocks WHERE kind = '{kind}' AND expires_ms IS NULL"));
        assert!(["spans", "messages", "points"].map(blocks).iter().all(|blocks| (1..=16).contains(blocks)));
        database.expect_success(&["verify"]);

        let counts = json!({"spans": 3 * COMMITS, "messages": COMMITS, "counter_points": COMMITS});
        assert_has(&server.finish(&session, COMMITS), json!({"state": "complete", "counts": counts}));
        let texts: Value = (0..COMMITS).map(|number| number.to_string()).collect();
        assert_eq!(column(&server.items(&format!("{session}/messages")), "text"), texts);
        let outer = json!([{"count": COMMITS, "total_ns": 50 * COMMITS, "self_ns": 30 * COMMITS}]);
        assert_has(&server.items(&format!("{session}/stats?name=outer&from_ns=0")).into(), outer);
        database.expect_success(&["verify"]);
    });
}
