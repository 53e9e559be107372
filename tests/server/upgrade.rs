//! Every storage version's database, from `scripts/storage-fixture`, opens whole in this release.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Api, Database, Server, assert_has, on_both_databases, path};

fn read(file: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn restore(folder: &Path, database: &Database) {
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
            let live = Api::path_of(&server.items("sessions?state=live")[0]);
            server.send("PUT", &format!("{live}/batches/0"), "{}").expect_problem(409, "conflict", "other bytes");
            server.put_batch(
                &live,
                1,
                json!({"spans": [{"name": "new", "start_ns": 0, "duration_ns": 1}]}).to_string(),
            );
            assert_has(&server.finish(&live, 2), json!({"state": "complete", "counts": {"spans": 3}}));
            database.expect_success(&["verify"]);
        });
    }
}
