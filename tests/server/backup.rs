//! `tracedock backup` and `copy`.

use serde_json::{Value, json};

use crate::harness::{Api, Database, Random, Server, assert_has, on_both_databases};
use crate::load::Load;
use crate::uploads::trace;

fn back_up(database: &Database) -> Database {
    let backup = Database::sqlite();
    database.expect_success(&["backup", backup.sqlite_file().unwrap().to_str().unwrap()]);
    assert_eq!(std::fs::read_dir(backup.folder.path()).unwrap().count(), 1);
    backup
}

fn copy(database: &Database) -> Database {
    let target = Database::postgres();
    database.expect_success(&["copy", "--to", &target.url]);
    target
}

fn answers(api: &Api) -> Vec<Value> {
    let of = |session: &Value| {
        let path = Api::path_of(session);
        let lists = ["stats", "spans", "messages"].map(|list| api.items(&format!("{path}/{list}")));
        json!([api.get(&path), lists, api.fetch(&format!("{path}/download?format=original")).text()])
    };
    api.items("sessions").iter().map(of).collect()
}

#[test]
fn a_backup_and_its_copy_in_postgres_hold_everything_and_carry_on() {
    on_both_databases(|database| {
        let token = database.token("admin", "admin");
        let server = Server::start(database, &[]);
        let api = server.with_token(&token);
        api.upload(trace(50));
        let stream = api.create(json!({"labels": {"branch": "main"}}));
        let batch = json!({"messages": [{"text": "in the tail"}]}).to_string();
        api.put_batch(&stream, 0, batch.clone());
        let deleted = api.upload(trace(1));
        assert_eq!(api.send("DELETE", &deleted, "").status, 204);

        let backup = back_up(database);
        let copied = copy(&backup);
        for restored in [&backup, &copied] {
            restored.expect_success(&["verify"]);
            let server = Server::start(restored, &[]);
            assert_eq!(server.fetch("sessions").status, 401);
            let restored_api = server.with_token(&token);
            assert_eq!(answers(&restored_api), answers(&api));
            assert_eq!(restored_api.items(r#"sessions?selector={branch="main"}"#).len(), 1);
            restored_api.send("PUT", &format!("{stream}/batches/0"), batch.clone()).expect(200);
            assert_has(&restored_api.finish(&stream, 1), json!({"state": "complete", "counts": {"messages": 1}}));
            restored_api.upload(trace(1));
            assert_eq!(restored.sql("SELECT max(key) FROM sessions"), 4);
        }
    });
}

/// A copy takes its tables and columns from SQLite's schema.
#[test]
fn both_databases_have_the_same_columns_of_the_same_types() {
    let sqlite = Database::sqlite();
    drop(Server::start(&sqlite, &[]));
    let postgres = copy(&sqlite);
    let connection = rusqlite::Connection::open(sqlite.sqlite_file().unwrap()).unwrap();
    let sql = "SELECT count(*), group_concat(quote(t.name || '.' || c.name || ' ' || lower(c.type))) \
               FROM sqlite_master t, pragma_table_info(t.name) c \
               WHERE t.type = 'table' AND t.name NOT IN ('sqlite_sequence', '_sqlx_migrations')";
    let (count, columns): (i64, String) = connection.query_row(sql, [], |row| row.try_into()).unwrap();
    let columns =
        columns.replace(" integer'", " bigint'").replace(" blob'", " bytea'").replace(" real'", " double precision'");
    let all = "SELECT count(*) FROM information_schema.columns WHERE table_schema = 'public' AND table_name <> '_sqlx_migrations'";
    assert_eq!(postgres.sql(all), count);
    assert_eq!(
        postgres.sql(&format!("{all} AND table_name || '.' || column_name || ' ' || data_type IN ({columns})")),
        count
    );
}

#[test]
fn a_backup_under_load_is_one_sound_moment() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let mut backup = None;
        let notes = Load::during(&server, 6, |load| {
            load.wait_for_a_moment(&mut Random(6));
            let ended = server.items("sessions?state=complete");
            backup = Some((back_up(database), ended));
            database.expect_success(&["verify"]);
        });
        notes.audit(&server);
        let (backup, ended) = backup.unwrap();
        backup.expect_success(&["verify"]);
        let restored = Server::start(&backup, &[]);
        ended.iter().for_each(|session| assert_eq!(restored.get(&Api::path_of(session))["counts"], session["counts"]));
    });
}

#[test]
fn mistakes_are_refused_and_change_nothing() {
    on_both_databases(|database| database.expect_failure(&["verify"], "there is no Tracedock database"));
    let sqlite = Database::sqlite();
    let postgres = Database::postgres();
    let server = Server::start(&sqlite, &[]);
    server.upload(trace(1));
    sqlite.expect_failure(&["backup", sqlite.sqlite_file().unwrap().to_str().unwrap()], "a backup replaces nothing");
    sqlite.expect_failure(&["copy", "--to", &postgres.url], "a server is using");
    drop(server);
    sqlite.expect_failure(&["copy", "--to", &sqlite.url], "from SQLite to Postgres");
    sqlite.expect_success(&["copy", "--to", &postgres.url]);
    sqlite.expect_failure(&["copy", "--to", &postgres.url], "is not empty");
    assert_eq!(postgres.sql("SELECT count(*) FROM sessions"), 1);

    sqlite.expect_failure(&["serve", "--listen", "127.0.0.1:0", "--blob-store", "/tmp/blocks"], "must be s3://BUCKET");
    sqlite.sql("INSERT INTO blob_store VALUES (1, 's3://profiles/a', '', 0)");
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["verify"]] {
        sqlite.expect_failure(command, "give --blob-store s3://profiles/a");
    }
}
