//! Downloads that go on while their blocks are replaced, or their session is deleted.

use std::io::Read;

use reqwest::blocking::Response;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

use crate::harness::{Api, Database, Reply, Server, on_both_databases, wait_for};

const SPANS: usize = 600;
/// Far more in all than the sockets between a server and a reader that has paused can hold.
const PADDING_BYTES: usize = 80_000;

/// A session with its spans in many blocks, and its CSV.
fn large_session(api: &Api) -> (String, Vec<u8>) {
    let session = api.create(json!({}));
    let padding = "x".repeat(PADDING_BYTES);
    for number in 0..SPANS / 20 {
        let span = |at| json!({"name": "a", "start_ns": at * 10, "duration_ns": 5, "attributes": {"text": padding}});
        let spans: Vec<_> = (number * 20..(number + 1) * 20).map(span).collect();
        api.put_batch(&session, number, json!({"spans": spans}).to_string());
    }
    api.finish(&session, SPANS / 20);
    let csv = api.fetch(&format!("{session}/download?format=csv")).body;
    assert!(csv.len() > SPANS * PADDING_BYTES);
    (session, csv)
}

fn start_download(api: &Api, path: &str) -> Response {
    api.request("GET", path).send().unwrap().error_for_status().unwrap()
}

/// Has a late span replace every block, and brings their time forward. Returns once a purge has been past them.
fn replace_and_expire(api: &Api, database: &Database, session: &str) {
    api.put_batch(
        session,
        SPANS / 20,
        json!({"spans": [{"name": "late", "start_ns": 1, "duration_ns": 1}]}).to_string(),
    );
    let is_settled = "SELECT count(*) FROM sessions WHERE due_ms IS NULL AND writer IS NULL";
    wait_for("the nesting pass", || (database.sql(is_settled) == 1).then_some(()));
    database.sql("UPDATE blocks SET expires_ms = 1 WHERE expires_ms IS NOT NULL");
    // Blocks are purged in the order that they expire, so this one of no session goes last.
    database.sql("INSERT INTO blocks VALUES (99, 0, 'spans', 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2)");
    wait_for("a purge", || (database.sql("SELECT count(*) FROM blocks WHERE session = 99") == 0).then_some(()));
}

fn wait_for_readers(database: &Database, count: i64) {
    wait_for("the readers", || (database.sql("SELECT count(*) FROM readers") == count).then_some(()));
}

fn assert_breaks_off(server: &Server, mut download: Response, cause: &str) {
    assert!(download.read_to_end(&mut Vec::new()).is_err());
    wait_for(cause, || server.log().contains(cause).then_some(()));
    assert!(!server.log().contains("missing"), "{}", server.log());
}

#[test]
fn a_download_that_outlasts_its_replaced_blocks_is_whole() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let (session, csv) = large_session(&server);
        wait_for_readers(database, 0);
        let download = start_download(&server, &format!("{session}/download?format=csv"));
        wait_for_readers(database, 1);
        replace_and_expire(&server, database, &session);
        assert!(download.bytes().unwrap() == csv);

        let replaced = "SELECT count(*) FROM blocks WHERE expires_ms IS NOT NULL";
        wait_for("the blocks to go", || (database.sql(replaced) == 0).then_some(()));
    });
}

#[test]
fn a_download_that_could_not_keep_its_blocks_does_not_call_them_damaged() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let (session, _) = large_session(&server);
    wait_for_readers(&database, 0);
    let download = start_download(&server, &format!("{session}/download?format=csv"));
    wait_for_readers(&database, 1);
    database.sql("UPDATE readers SET expires_ms = 1");
    replace_and_expire(&server, &database, &session);
    assert_breaks_off(&server, download, "was replaced and purged; try again");
}

#[test]
fn a_session_that_is_deleted_under_a_download_is_not_called_damaged() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let (session, _) = large_session(&server);
        let download = start_download(&server, &format!("{session}/download?format=csv"));
        assert_eq!(server.send("DELETE", &session, "").status, 204);
        wait_for("the purge", || (database.sql("SELECT count(*) FROM blobs") == 0).then_some(()));
        assert_breaks_off(&server, download, "deleted while it was being read");
    });
}

/// The blocks of each file in an archive are listed only when its turn comes.
#[test]
fn nor_is_one_that_is_deleted_between_the_files_of_its_original() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let event = r#"{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1}"#;
    // Each file is one block, so whichever the download has reached, the next is the first of a file.
    let file = |number| Part::text(format!("[{event}{}]", " ".repeat(900_000))).file_name(format!("{number}.json"));
    let form = (0..30).fold(Form::new(), |form, number| form.part("file", file(number)));
    let session = Api::path_of(&Reply::from(server.request("POST", "uploads").multipart(form)).expect(201));
    let download = start_download(&server, &format!("{session}/download"));
    assert_eq!(server.send("DELETE", &session, "").status, 204);
    assert_breaks_off(&server, download, "deleted while it was being read");
}
