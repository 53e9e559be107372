//! `--blob-store` against a real SeaweedFS, and its blocks read by DuckDB with the SQL in docs/storage.md.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Database, Server, assert_has, on_both_databases, path, tool, wait_for};
use crate::seaweed::{BUCKET, KEY, Seaweed, wait_for_export};

/// Runs the example in the docs, and gives the rows of its last statement.
fn fleet_query(seaweed: &Seaweed, prefix: &str) -> Value {
    let docs = std::fs::read_to_string(path("docs/storage.md")).unwrap();
    let example = docs.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let mut command = Command::new(tool(&["python", "duckdb-s3"]).join("bin/python"));
    command.arg(path("tests/outside/duckdb_s3.py")).arg(format!("http://{}", seaweed.address)).arg(KEY);
    command.env_clear().env("HOME", seaweed.folder.path()).env("AWS_EC2_METADATA_DISABLED", "true");
    let mut duckdb = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let example = example.replace("s3://profiles/tracedock", &format!("s3://{BUCKET}/{prefix}"));
    write!(duckdb.stdin.take().unwrap(), "{example}").unwrap();
    serde_json::from_slice(&duckdb.wait_with_output().unwrap().stdout).unwrap()
}

fn draw(duration_ns: i64) -> Value {
    json!({"spans": [{"name": "draw", "track": "main", "start_ns": 0, "duration_ns": duration_ns}]})
}

/// One test, because SeaweedFS takes long to start.
#[test]
fn blocks_live_in_s3() {
    let seaweed = Seaweed::start();
    on_both_databases(|database| {
        let prefix = if database.sqlite_file().is_some() { "team/sqlite" } else { "team/postgres" };
        moves_reads_and_deletes(&seaweed, database, prefix);
    });
    survives_an_outage_and_notices_damage(&seaweed);
    collects_orphans_while_another_server_writes(&seaweed);
    belongs_to_one_database(&seaweed);
    keeps_replaced_blocks_for_a_download(&seaweed);
}

fn moves_reads_and_deletes(seaweed: &Seaweed, database: &Database, prefix: &str) {
    let file = std::fs::read(path("tests/fixtures/chrome-json/viztracer.json")).unwrap();
    let server = Server::start(database, &[]);
    let upload = server.upload(file.clone());
    let spans = server.items(&format!("{upload}/spans"));
    drop(server);

    let server = seaweed.serve(database, prefix);
    let [late, relabelled] =
        [5, 7].map(|duration_ns| server.record(json!({"labels": {"branch": "main"}}), draw(duration_ns)));
    wait_for_export(database);
    // The nesting pass replaces a block, which other engines must not count twice.
    server.put_batch(&late, 1, draw(100).to_string());
    server.send("PATCH", &relabelled, r#"{"labels": {"branch": "fix"}}"#).expect(200);
    wait_for_export(database);
    assert!(!seaweed.keys(&format!("{prefix}/retired")).is_empty());
    assert_eq!(fleet_query(seaweed, prefix), json!([["fix", "main", "draw", 1, 7], ["main", "main", "draw", 2, 105]]));
    assert_eq!(server.items(&format!("{upload}/spans")), spans);
    assert!(server.fetch(&format!("{upload}/download")).body == file);
    seaweed.expect(database, prefix, &["verify"], (true, "3 sessions"));
    database.expect_failure(&["verify"], &format!("give --blob-store s3://{BUCKET}/{prefix}"));

    let backup = Database::sqlite();
    seaweed.expect(
        database,
        prefix,
        &["backup", backup.sqlite_file().unwrap().to_str().unwrap()],
        (true, "3 sessions"),
    );
    for session in [&upload, &late, &relabelled] {
        assert_eq!(server.send("DELETE", session, "").status, 204);
    }
    wait_for("the purge", || (database.sql("SELECT count(*) FROM blobs") == 0).then_some(()));
    assert_eq!(seaweed.keys(prefix), [format!("{prefix}/owner")]);
    backup.expect_success(&["verify"]);
    assert!(Server::start(&backup, &[]).fetch(&format!("{upload}/download")).body == file);
}

fn survives_an_outage_and_notices_damage(seaweed: &Seaweed) {
    let database = Database::sqlite();
    let server = seaweed.serve(&database, "outage");
    let before = server.record(json!({}), draw(1));
    wait_for_export(&database);
    seaweed.proxy.route_to(&[]);
    let during = server.record(json!({}), draw(2));
    assert_has(&server.items(&format!("{during}/spans")).into(), json!([{"duration_ns": 2}]));
    assert_has(&server.items(&format!("{before}/stats")).into(), json!([{"total_ns": 1}]));
    server.fetch(&format!("{before}/spans")).expect_problem(503, "unavailable", "the blob store");
    seaweed.proxy.route_to(std::slice::from_ref(&seaweed.address));
    wait_for_export(&database);
    seaweed.expect(&database, "outage", &["verify"], (true, "2 blocks"));

    seaweed.keys("outage/spans").iter().for_each(|key| seaweed.put(key));
    server.fetch(&format!("{before}/spans")).expect_problem(500, "damaged_data", "checksum");
    seaweed.expect(&database, "outage", &["verify"], (false, "2 faults"));
}

fn collects_orphans_while_another_server_writes(seaweed: &Seaweed) {
    let database = Database::postgres();
    let mut collector = seaweed.serve(&database, "orphans");
    wait_for("a collection", || collector.log().contains("orphans collected").then_some(()));
    let writer = seaweed.serve(&database, "orphans");
    let id = uuid::Uuid::new_v4();
    let orphans = [format!("orphans/spans/session={id}/900-0.parquet"), format!("orphans/sites/session={id}/900.json")];
    let foreign = ["orphans/notes.txt".to_owned(), format!("orphans/inner/spans/session={id}/900-0.parquet")];
    orphans.iter().chain(&foreign).for_each(|key| seaweed.put(key));

    // The server that takes over the lease begins with a collection.
    let mut sessions = (0..5).map(|_| writer.record(json!({}), draw(1))).count();
    collector.stop(rustix::process::Signal::TERM);
    wait_for("another collection", || {
        writer.record(json!({}), draw(1));
        sessions += 1;
        writer.log().contains("orphans collected").then_some(())
    });
    wait_for_export(&database);
    let keys = seaweed.keys("orphans");
    assert!(foreign.iter().all(|key| keys.contains(key)) && !orphans.iter().any(|key| keys.contains(key)), "{keys:?}");
    seaweed.expect(&database, "orphans", &["verify"], (true, &format!("{sessions} sessions and {sessions} blocks")));
}

fn belongs_to_one_database(seaweed: &Seaweed) {
    let original = Database::sqlite();
    let copy = Database::postgres();
    let session = {
        let server = seaweed.serve(&original, "owned");
        let session = server.record(json!({}), draw(1));
        wait_for_export(&original);
        session
    };
    seaweed.expect(&Database::sqlite(), "owned", &["serve"], (false, "belongs to another database"));
    seaweed.expect(&original, "elsewhere", &["serve"], (false, "keeps its blocks in s3://profiles/owned"));
    seaweed.expect(&original, "owned", &["copy", "--to", &copy.url], (true, "blocks stay in s3://profiles/owned"));

    let server = seaweed.serve(&copy, "owned");
    assert_eq!(server.items(&format!("{session}/spans")).len(), 1);
    server.record(json!({}), draw(2));
    wait_for_export(&copy);
    seaweed.expect(&original, "owned", &["serve"], (false, "a newer copy of this database"));
}

fn keeps_replaced_blocks_for_a_download(seaweed: &Seaweed) {
    let database = Database::sqlite();
    let server = seaweed.serve(&database, "download");
    // The download is far more than the sockets can hold for a reader that has paused.
    let session = server.create(json!({}));
    let padding = "x".repeat(50_000);
    for number in 0..30 {
        let span = |at| json!({"name": "a", "start_ns": at * 10, "duration_ns": 5, "attributes": {"text": padding}});
        let spans: Vec<_> = (number * 20..(number + 1) * 20).map(span).collect();
        server.put_batch(&session, number, json!({"spans": spans}).to_string());
    }
    server.finish(&session, 30);
    wait_for_export(&database);
    let path = format!("{session}/download?format=csv");
    let download = server.request("GET", &path).send().unwrap();
    let whole = server.fetch(&path).body;

    server.put_batch(&session, 30, draw(1).to_string());
    wait_for("the nesting pass", || (database.sql("SELECT count(due_ms) FROM sessions") == 0).then_some(()));
    wait_for_export(&database);
    database.sql("UPDATE blocks SET expires_ms = 1 WHERE expires_ms IS NOT NULL");
    // A round of the export begins with a purge, so one has been past the blocks when another session is exported.
    for _ in 0..2 {
        server.record(json!({}), draw(1));
        wait_for_export(&database);
    }
    assert!(!seaweed.keys("download/retired").is_empty());
    assert!(download.bytes().unwrap() == whole);
    wait_for("the purge", || seaweed.keys("download/retired").is_empty().then_some(()));
}
