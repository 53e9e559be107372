//! Damage in the database gives a named error or diagnostic and never a wrong number, and `verify` finds it.

use serde_json::json;

use crate::harness::{Database, Server, assert_has, column, on_both_databases};
use crate::uploads::trace;

const NEWEST: &str = "session = (SELECT max(key) FROM sessions)";

/// Changes the seventh byte, past the version and the checksum of a stored value.
pub fn corrupt(database: &Database, table: &str, column: &str, condition: &str) {
    let changed = match database.sqlite_file() {
        Some(_) => format!(
            "unhex(hex(substr({column}, 1, 6)) || iif(substr({column}, 7, 1) = x'00', '01', '00') || hex(substr({column}, 8)))"
        ),
        None => format!("set_byte({column}, 6, get_byte({column}, 6) # 1)"),
    };
    database.sql(&format!("UPDATE {table} SET {column} = {changed} WHERE {NEWEST} AND {condition}"));
}

pub fn of_kind(kind: &str) -> String {
    format!("seq IN (SELECT seq FROM blocks WHERE {NEWEST} AND kind = '{kind}')")
}

#[test]
fn a_damaged_or_missing_part_fails_only_the_queries_that_need_it() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let sound = server.upload(trace(30));
        let delete =
            |table, condition: &str| _ = database.sql(&format!("DELETE FROM {table} WHERE {NEWEST} AND {condition}"));
        let cases: [(&dyn Fn(), _, _, &[_]); 7] = [
            (
                &|| corrupt(database, "blobs", "data", &of_kind("spans")),
                "spans",
                "(spans) is damaged",
                &["stats", "download"],
            ),
            (
                &|| corrupt(database, "blobs", "data", &of_kind("original")),
                "download",
                "(original) is damaged",
                &["spans"],
            ),
            (&|| corrupt(database, "summaries", "data", "true"), "stats", "summary is damaged", &[]),
            (&|| corrupt(database, "catalogs", "data", "true"), "stats", "catalog is damaged", &[]),
            (&|| delete("blobs", &of_kind("spans")), "stats?from_ns=0", "is missing", &["stats"]),
            (&|| delete("summaries", "true"), "stats", "summary is damaged", &[]),
            (&|| delete("catalogs", "true"), "spans", "catalog is damaged", &[]),
        ];
        for (damage, query, mention, unharmed) in cases {
            let session = server.upload(trace(30));
            let answers =
                || unharmed.iter().map(|query| server.fetch(&format!("{session}/{query}")).text()).collect::<Vec<_>>();
            let before = answers();
            damage();
            server.fetch(&format!("{session}/{query}")).expect_problem(500, "damaged_data", mention);
            assert_eq!(answers(), before);
            let (is_sound, printed) = database.run(&["verify"]);
            assert!(
                !is_sound && printed.contains(mention) && printed.contains(&session.replace("s/", " ")),
                "{printed}"
            );
            assert_eq!(server.send("DELETE", &session, "").status, 204);
        }
        assert_eq!(server.items(&format!("{sound}/spans")).len(), 30);
        assert!(database.expect_success(&["verify"]).starts_with("Checked 1 sessions and 2 blocks"));
        corrupt(database, "summaries", "digest", "true");
        database.expect_failure(&["verify"], "digest is damaged");
    });
}

#[test]
fn a_damaged_tail_row_costs_its_own_events_and_the_session_says_so() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let session = server.create(json!({}));
        for (number, name) in ["a", "b", "c"].into_iter().enumerate() {
            let batch =
                json!({"spans": [{"name": name, "start_ns": number, "duration_ns": 1}], "messages": [{"text": name}]});
            server.put_batch(&session, number, batch.to_string());
        }
        corrupt(database, "tail", "body", "number = 1");
        server.fetch(&format!("{session}/stats")).expect_problem(500, "damaged_data", "batch 1");
        database.expect_failure(&["verify"], "batch 1 fails its checksum");

        let ended = json!({"state": "partial", "end_reason": "damaged_batch", "counts": {"spans": 2, "messages": 2}});
        assert_has(&server.finish(&session, 3), ended);
        assert_eq!(column(&server.items(&format!("{session}/spans")), "name"), json!(["a", "c"]));
        database.expect_success(&["verify"]);
    });
}

#[test]
fn verify_finds_what_has_a_good_checksum_and_is_wrong() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let spans = |duration_ns| json!({"spans": [{"name": "a", "start_ns": 0, "duration_ns": duration_ns}]});
        server.record(json!({}), spans(5));
        let others_summary = format!(
            "UPDATE summaries SET (digest, data) = (SELECT digest, data FROM summaries WHERE session = 1) WHERE {NEWEST}"
        );
        let same_size = "UPDATE sessions SET record = (SELECT replace(record, id, s.id) FROM sessions WHERE key = 1) \
                         FROM sessions s WHERE s.key = sessions.key AND s.key > 1";
        let others_digest =
            format!("UPDATE summaries SET digest = (SELECT digest FROM summaries WHERE session = 1) WHERE {NEWEST}");
        let cases: [(&[String], _); 6] = [
            (&[others_digest], "its digest does not match"),
            (&[others_summary, same_size.to_owned()], "its summary of spans does not match"),
            (
                &[r#"UPDATE sessions SET record = replace(record, '"spans":1', '"spans":2') WHERE key > 1"#.into()],
                "spans: 2",
            ),
            (&[format!("UPDATE blocks SET last_position = 9 WHERE {NEWEST}")], "the index does not describe"),
            (&[format!("DELETE FROM blocks WHERE {NEWEST}")], "bytes of blocks"),
            (&[format!("DELETE FROM batches WHERE {NEWEST}")], "received 1 batches, and 0 are listed"),
        ];
        for (statements, mention) in cases {
            let session = server.record(json!({}), spans(7));
            statements.iter().for_each(|statement| _ = database.sql(statement));
            database.expect_failure(&["verify"], mention);
            assert_eq!(server.send("DELETE", &session, "").status, 204);
        }
    });
}
