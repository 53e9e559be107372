//! Every storage version's database, from `scripts/storage-fixture`, opens whole in this release.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Server, assert_has, on_both_databases, path, wait_for};
use crate::uploads::trace;

fn read(file: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn restore(folder: &Path, database: &Database) {
    if let Some(file) = database.sqlite_file() {
        return std::fs::write(file, read(&folder.join("sqlite.db.gz"))).unwrap();
    }
    let mut command = Command::new("psql");
    command.args(["--no-psqlrc", "--set", "ON_ERROR_STOP=1", &database.url]);
    let mut psql = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    psql.stdin.take().unwrap().write_all(&read(&folder.join("postgres.sql.gz"))).unwrap();
    assert!(psql.wait().unwrap().success());
}

#[test]
fn the_database_of_every_storage_version_gives_the_answers_that_it_gave() {
    for version in 1..=std::fs::read_dir(path("migrations/sqlite")).unwrap().count() {
        let folder = path(&format!("tests/fixtures/storage/{version}"));
        on_both_databases(|database| {
            restore(&folder, database);
            // Ten kinds of event, and originals.
            assert_eq!(database.sql("SELECT count(DISTINCT kind) FROM blocks"), 11);
            assert_eq!(database.sql("SELECT count(*) FROM tail"), 1);
            let (is_sound, printed) = database.run(&["verify"]);
            assert!(is_sound, "{printed}if version {version} is not released yet, run scripts/storage-fixture");

            let server = Server::start(database, &[]);
            for line in String::from_utf8(read(&folder.join("answers.tsv.gz"))).unwrap().lines() {
                let (query, answer) = line.split_once('\t').unwrap();
                let mut answer: Value = serde_json::from_str(answer).unwrap();
                // Compacting the tail changes it.
                answer.as_object_mut().unwrap().remove("stored_bytes");
                assert_has(&server.get(query), answer);
            }
            figures_that_no_old_rollup_holds_are_read_from_the_session(&server);
            let live = Api::path_of(&server.items("sessions?state=live")[0]);
            server.send("PUT", &format!("{live}/batches/0"), "{}").expect_problem(409, "conflict", "other bytes");
            server.put_batch(
                &live,
                1,
                json!({"spans": [{"name": "new", "start_ns": 0, "duration_ns": 1}]}).to_string(),
            );
            assert_has(&server.finish(&live, 2), json!({"state": "complete", "counts": {"spans": 3}}));
            // This one has a summary and a catalog of that version, which a late batch makes the server rewrite.
            let finished = Api::path_of(&server.items("sessions?search=finished")[0]);
            server.put_batch(&finished, 1, json!({"messages": [{"text": "late"}]}).to_string());
            wait_for("its compaction", || (database.sql("SELECT count(*) FROM tail") == 0).then_some(()));
            database.expect_success(&["verify"]);
        });
    }
}

fn figures_that_no_old_rollup_holds_are_read_from_the_session(server: &Api) {
    for (list, name, stat, field) in [("memory", "counter", "leak", "live_bytes"), ("frames", "name", "max", "max_ns")]
    {
        let first_item = |session: Value| {
            let item = server.items(&format!("{}/{list}", Api::path_of(&session))).into_iter().next()?;
            Some((session, item))
        };
        let (session, item) = server.items("sessions").into_iter().find_map(first_item).unwrap();
        let trend = server.items(&format!("trend?name={}&stat={stat}", item[name].as_str().unwrap()));
        assert_eq!(trend.iter().find(|point| point["session"] == session["id"]).unwrap()["value"], item[field]);
    }
}

#[test]
fn the_fields_that_a_newer_server_wrote_outlast_every_change_to_the_record() {
    let additions = [
        (r#"{"id":"#, r#"{"newer_top":{"n":18446744073709551615},"id":"#),
        (r#""storage":{"#, r#""storage":{"newer_nested":[1,2],"#),
        (r#""counts":{"#, r#""counts":{"newer_deep":7,"#),
        (r#""diagnostics":[{"#, r#""diagnostics":[{"newer_in_list":"x","#),
    ];
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let session = server.create(json!({"labels": {"old": "1"}}));
        let batch = json!({"spans": [{"name": "a", "start_ns": 0, "duration_ns": 5}],
            "diagnostics": [{"code": "note", "message": "again"}]});
        server.put_batch(&session, 0, batch.to_string());
        for (old, new) in additions {
            database.sql(&format!("UPDATE sessions SET record = replace(record, '{old}', '{new}')"));
        }

        server.send("PATCH", &session, r#"{"labels": {"old": null, "new": "2"}}"#).expect(200);
        server.put_batch(&session, 1, batch.to_string());
        let finished = server.finish(&session, 2);
        assert_has(&finished, json!({"state": "complete", "counts": {"spans": 2}, "diagnostics": [{"count": 2}]}));
        assert_eq!(finished["labels"], json!({"new": "2"}));
        let kept = [
            ("newer_top,n", "18446744073709551615"),
            ("storage,newer_nested,1", "2"),
            ("totals,counts,newer_deep", "7"),
            ("totals,diagnostics,0,newer_in_list", r#""x""#),
        ];
        for (steps, value) in kept {
            let step =
                |step: &str| if step.parse::<u8>().is_ok() { format!(" -> {step}") } else { format!(" -> '{step}'") };
            let record = if database.sqlite_file().is_some() { "record" } else { "CAST(record AS json)" };
            let field = format!("{record}{}", steps.split(',').map(step).collect::<String>());
            assert_eq!(
                database.sql(&format!("SELECT count(*) FROM sessions WHERE CAST({field} AS TEXT) = '{value}'")),
                1,
                "{steps}"
            );
        }
    });
}

#[test]
fn so_do_those_in_the_status_of_a_target() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let port = Port::reserve();
        server.send("POST", "tracy/targets", json!({"address": port.address()}).to_string()).expect(201);
        wait_for("a status", || server.items("tracy/targets")[0]["detail"].as_str().map(drop));
        database.sql(r#"UPDATE tracy_targets SET status = '{"newer":1}'"#);
        assert!(port.run(&build("0.15.0", "endings", &[]), &["return"]).wait().success());
        wait_for("the next status", || server.items("tracy/targets")[0]["session"].as_str().map(drop));
        assert_eq!(database.sql(r#"SELECT count(*) FROM tracy_targets WHERE status LIKE '%"newer":1%'"#), 1);
    });
}

/// Adds a field to the compressed JSON in a column, as `docs/storage.md` describes that, and corrects the record's count.
fn add_compressed_field(database: &Database, table: &str, size_field: &str, after: &str) {
    let connection = rusqlite::Connection::open(database.sqlite_file().unwrap()).unwrap();
    let old: Vec<u8> = connection.query_row(&format!("SELECT data FROM {table}"), [], |row| row.get(0)).unwrap();
    let text = String::from_utf8(zstd::decode_all(&old[5..]).unwrap()).unwrap();
    assert!(text.contains(after), "{text}");
    let packed = zstd::bulk::compress(text.replacen(after, &format!(r#"{after}"newer":1,"#), 1).as_bytes(), 1).unwrap();
    let new = [&[1][..], &crc32fast::hash(&packed).to_le_bytes(), &packed].concat();
    let size = format!("'$.storage.{size_field}'");
    let growth = new.len() as i64 - old.len() as i64;
    database.sql(&format!("UPDATE sessions SET record = json_set(record, {size}, (record ->> {size}) + {growth})"));
    connection.execute(&format!("UPDATE {table} SET data = ?1"), [new]).unwrap();
}

/// Such a field may be derived from the events, so it would be wrong if it were kept while events are added.
#[test]
fn a_summary_or_catalog_with_newer_fields_is_read_and_not_rewritten() {
    let places = [("summaries", "summary_bytes", r#""sites":[{"#), ("catalogs", "catalog_bytes", r#""sites":[[0,{"#)];
    for (table, size_field, after) in places {
        let database = Database::sqlite();
        let server = Server::start(&database, &[]);
        let session = server.create(json!({}));
        server.send("POST", &format!("{session}/files"), trace(3)).expect(201);
        add_compressed_field(&database, table, size_field, after);
        let revision = || database.sql("SELECT record ->> '$.storage.revision' FROM sessions");
        let before = revision();

        server.send("POST", &format!("{session}/files"), trace(3)).expect_problem(
            503,
            "unavailable",
            "a newer release",
        );
        server.send("PATCH", &session, r#"{"pinned": true}"#).expect(200);
        assert_eq!(server.items(&format!("{session}/spans")).len(), 3);
        assert_has(&server.get(&session), json!({"state": "live", "diagnostics": []}));
        assert_eq!(revision(), before);
    }
}
