//! Reading a flight recorder while its window moves on.

use reqwest::blocking::Response;
use serde_json::json;

use crate::flight_recorder::recording::{Recording, wait_until_judged};
use crate::harness::{Api, Database, Server, column, on_both_databases, wait_for};

const BATCHES: usize = 9;
const MESSAGES_PER_BATCH: usize = 100;

/// Parts 0 to 2 and a live one. The first is far larger than the sockets to a reader that has paused can hold.
fn full_window(server: &Api, database: &Database) -> Recording {
    let mut recording = Recording::new(server, json!({"keep_seconds": 3}));
    let batch = json!({"messages": vec![json!({"time_ns": 1, "text": "x".repeat(50_000)}); MESSAGES_PER_BATCH]});
    (1..=BATCHES).for_each(|number| server.put_batch(&recording.path(0), number, batch.to_string()));
    recording.add_frames(&[10; 3]);
    recording.assert_outline(database, "0 1 2 3");
    recording
}

fn start_download(server: &Api, path: &str) -> Response {
    server.request("GET", &format!("{path}format=csv&table=messages")).send().unwrap().error_for_status().unwrap()
}

fn count_rows(download: Response) -> usize {
    download.text().unwrap().lines().count() - 1
}

#[test]
fn parts_outlast_their_window_for_as_long_as_a_download_reads_them() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut recording = full_window(&server, database);
        let whole = start_download(&server, "download?selector={}&");
        let single = start_download(&server, &format!("{}/download?", recording.path(0)));
        recording.add_frames(&[10; 5]);
        recording.end(json!({"exit_status": 0}));
        recording.assert_outline(database, "0 1 2 3 6 7 8");
        assert_eq!(column(server.get("stats?selector={}")["sessions"].as_array().unwrap(), "part"), json!([6, 7, 8]));

        assert_eq!(count_rows(whole), BATCHES * MESSAGES_PER_BATCH + 3);
        recording.wait_for_outline("0 6 7 8");
        assert_eq!(count_rows(single), BATCHES * MESSAGES_PER_BATCH + 1);
        recording.wait_for_outline("6 7 8");
    });
}

#[test]
fn a_limit_on_size_deletes_a_part_that_is_being_read() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_seconds": 1}));
    recording.path(0);
    database.sql("INSERT INTO readers SELECT 'another server', key, 9000000000000000 FROM sessions");
    recording.add_frames(&[10; 4]);
    recording.assert_outline(&database, "0 3 4");
    drop(server);
    let server = Server::start(&database, &["--max-recording-size", "1B"]);
    recording.api = server.clone();
    recording.wait_for_outline("3 4");
}

#[test]
fn no_answer_fails_while_parts_come_and_go() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let mut recording = Recording::new(&server, json!({"keep_seconds": 3}));
    recording.add_frames(&[10; 4]);
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| {
            for _ in 0..20 {
                recording.add_frames(&[10]);
                wait_until_judged(&database);
            }
        });
        while !sending.is_finished() {
            for route in ["timeline", "stats", "download"] {
                server.fetch(&format!("{route}?selector={{}}")).expect(200);
            }
        }
    });
    recording.wait_for_outline("21 22 23 24");
    wait_for("the holds to go", || (database.sql("SELECT count(*) FROM readers") == 0).then_some(()));
}
