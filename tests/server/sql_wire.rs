//! SQL over the Postgres protocol: psql, and the messages that it never sends.

use crate::harness::commands::{Printed, Running};
use crate::harness::sql_wire::{SqlServer, record_runs};
use crate::harness::{Database, on_both_databases};

#[track_caller]
fn psql(server: &SqlServer, status: i32, command: &str) -> Printed {
    Running::start(server.psql("", "").args(["-c", command])).expect(status)
}

#[test]
fn psql_runs_queries_and_lists_tables_and_columns() {
    on_both_databases(|database| {
        let server = SqlServer::start(database, &[]);
        record_runs(&server.http);
        let printed = |command: &str| psql(&server, 0, command).stdout;
        let by_commit = "SELECT s.labels['commit'], name, count(*), sum(duration_ns), min(started_at)
                         FROM spans JOIN sessions s ON s.id = session_id GROUP BY 1, 2 ORDER BY 1";
        let expected = "aaa|draw|2|2000000|2026-01-01 10:00:07.25+00\nbbb|draw|4|10000000|2026-01-02 10:00:00+00\n";
        assert_eq!(printed(by_commit), expected);
        assert_eq!(printed("BEGIN; SELECT ';' /* ; */; SELECT 2; COMMIT"), "BEGIN\n;\n2\nCOMMIT\n");

        assert_eq!(printed(r"\dt span*"), "public|span_stats|table|tracedock\npublic|spans|table|tracedock\n");
        assert!(printed(r"\dt").contains("|sessions|") && printed(r"\d").contains("|frames|"));
        assert!(printed(r"\l").starts_with("tracedock|tracedock|UTF8|"));
        assert!(printed(r"\d sessions").contains("labels|json|||\n"));
        let described = printed(r"\d spans");
        assert!(described.starts_with("session_id|text|||\nname|text|||\nstart_ns|bigint|||\n"), "{described}");
        assert_eq!(described.lines().count(), server.log_in("").query("SELECT * FROM spans").columns.len());
    });
}

#[test]
fn psql_points_at_an_error_and_runs_nothing_after_it() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    let printed = psql(&server, 1, "SELECT 'é';\nSELECT 'é'; SELECT nmae FROM spans; SELECT 3");
    assert_eq!(printed.stdout, "é\né\n");
    assert!(printed.stderr.contains("42703: there is no column nmae; the nearest is name"), "{}", printed.stderr);
    assert!(printed.stderr.contains(&format!("\n{}^\n", " ".repeat("LINE 2: SELECT 'e'; SELECT ".len()))));
}

#[test]
fn what_would_change_an_answer_or_the_server_is_refused_with_its_state() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    let mut client = server.log_in("");
    let harmless =
        "SET application_name = 'a b'; SET extra_float_digits TO 3; SET DateStyle = ISO, MDY; SET TIME ZONE 'UTC';
        SET search_path = \"$user\", public; BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY; SAVEPOINT a; RELEASE a;
        ROLLBACK; RESET ALL; DEALLOCATE ALL; DISCARD ALL; SHOW timezone";
    assert_eq!(client.rows(harmless), ["UTC"]);

    let nested = format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000));
    let chained = format!("SELECT 1{}", " + 1".repeat(20_000));
    let long = format!("SELECT '{}'", "x".repeat(1 << 20));
    let doubled = format!("SELECT {}'\"'{}", "quote_ident(".repeat(40), ")".repeat(40));
    for (statement, state) in [
        ("SET TIME ZONE 'Europe/Paris'", "0A000"),
        ("SET DateStyle = German", "0A000"),
        ("SET extra_float_digits = -3", "0A000"),
        ("SET statement_timeout = 5", "0A000"),
        ("SET standard_conforming_strings = off", "0A000"),
        ("BEGIN ISOLATION LEVEL REPEATABLE READ", "0A000"),
        ("SET datafusion.execution.batch_size = 1", "42704"),
        ("COPY spans TO STDOUT", "0A000"),
        ("CREATE TABLE a (b int)", "25006"),
        ("SELECT 1 INTO a", "25006"),
        ("DROP TABLE spans", "25006"),
        ("SELECT * FROM nothing", "42P01"),
        ("SELECT count(*) FROM pg_policy", "42P01"),
        ("SELECT nothing()", "42883"),
        ("SELECT (1", "42601"),
        ("SELECT $99999999999", "42P02"),
        (&nested, "54001"),
        (&chained, "54001"),
        (&long, "54000"),
        (&doubled, "54000"),
    ] {
        let reply = client.query(statement);
        assert_eq!([&*reply.tags, &reply.state], ["EZ", state], "{statement:.50}: {:.200}", reply.message);
    }
    client.send(b'Q', b"SELECT '\xff'\0");
    assert_eq!(client.read_reply().state, "22021");

    for settings in ["TimeZone\0Asia/Tokyo\0", "options\0-c DateStyle=SQL\0", "client_encoding\0LATIN1\0"] {
        let mut client = server.connect();
        client.start(settings);
        assert_eq!(client.read_reply().state, "0A000");
    }
}

#[test]
fn an_error_after_some_rows_never_completes_the_command() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    let mut client = server.log_in("");
    let statement = "SELECT repeat('x', 100) || value, 1 / (100000 - value) FROM generate_series(1, 100000)";
    let reply = client.query(statement);
    assert_eq!([&*reply.tags, &reply.state], ["TEZ", "22012"]);
    assert!(!reply.rows.is_empty());

    client.rows("BEGIN");
    client.parse("", statement);
    client.bind("portal", "");
    client.execute("portal", 0);
    client.parse("skipped", "SELECT 1");
    assert_eq!(client.sync().tags, "12EZ");
    client.execute("portal", 0);
    assert_eq!(client.sync().tags, "EZ");
}

#[test]
fn a_statement_is_described_without_running_and_a_portal_is_read_in_parts() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    let mut client = server.log_in("");
    client.parse("a", "SELECT 1 / 0 AS n, $3 AS t FROM sessions WHERE started_at > $1 AND name = ANY($2) LIMIT $4");
    client.send(b'D', "Sa\0");
    let reply = client.sync();
    assert_eq!(reply.parameter_types, [1184, 1009, 25, 20], "{reply:?}");
    assert_eq!(reply.columns, [("n".to_owned(), 20), ("t".to_owned(), 25)]);

    client.parse("", "SELECT value FROM generate_series(1, 5)");
    client.bind("", "");
    (0..4).for_each(|_| client.execute("", 2));
    let reply = client.sync();
    assert_eq!([reply.tags, reply.rows.concat()], ["12ssCCZ", "12345"]);
    client.execute("", 2);
    assert_eq!(client.sync().state, "34000");
    client.parse("", "SELECT 1; SELECT 2");
    assert_eq!(client.sync().state, "42601");
}
