//! The server as a whole, and sessions as records.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both, on_both_databases, wait_for};

#[test]
fn with_no_database_given_it_uses_the_data_directory_and_says_so() {
    let home = tempfile::tempdir().unwrap();
    let mut command = Server::command();
    command.args(["serve", "--listen", "127.0.0.1:0"]).env("HOME", home.path()).env("XDG_DATA_HOME", home.path());
    let (mut server, printed) = Server::spawn(&mut command);
    let file = printed.split_once("sqlite://").unwrap().1;
    assert!(file.starts_with(home.path().to_str().unwrap()) && std::fs::exists(file).unwrap(), "{printed}");
    assert_eq!((server.fetch("/healthz").status, server.fetch("/readyz").status), (200, 200));
    assert!(server.stop(Signal::INT).success());
}

#[test]
fn a_database_from_a_newer_release_is_refused_untouched() {
    on_both_databases(|database| {
        assert!(Server::start(database, &[]).stop(Signal::TERM).success());
        database.sql(
            "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
             SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations LIMIT 1",
        );
        let bytes = || database.sqlite_file().map(|file| std::fs::read(file).unwrap());
        let before = bytes();
        let output =
            Server::command().args(["serve", "--listen", "127.0.0.1:0", "--database", &database.url]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("from a newer release"), "{output:?}");
        assert!(bytes() == before);
        assert_eq!(database.sql("SELECT count(*) FROM servers"), 0);
    });
}

#[test]
fn a_second_server_on_one_sqlite_file_is_refused() {
    let database = Database::sqlite();
    let _first = Server::start(&database, &[]);
    let output =
        Server::command().args(["serve", "--listen", "127.0.0.1:0", "--database", &database.url]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("another server is using"), "{output:?}");
}

#[test]
fn sessions_are_listed_by_selector_state_and_time() {
    on_both(|server| {
        for number in 0..7 {
            let labels =
                json!({"branch": if number % 2 == 0 { "main" } else { "dev" }, "host": format!("ci-{number}")});
            let session = server.create(json!({"name": format!("run {number}"), "labels": labels}));
            if number < 2 {
                server.finish(&session, 0);
            }
        }
        let numbers = |query: &str| {
            let sessions = server.items(&format!("sessions?limit=2&{query}"));
            sessions.iter().map(|session| &session["name"].as_str().unwrap()[4..]).collect::<String>()
        };
        assert_eq!(numbers(""), "6543210");
        assert_eq!(numbers(r#"selector={branch="main"}"#), "6420");
        assert_eq!(numbers(r#"selector={branch="main",host="ci-2"}"#), "2");
        assert_eq!(numbers(r#"selector={branch!="main",host=~"ci-[0-3]",absent=""}"#), "31");
        assert_eq!(numbers(r#"selector={service_name="run 5"}"#), "5");
        assert_eq!(numbers(r#"selector={branch="MAIN"}"#), "");
        assert_eq!(numbers(r#"selector={branch="\x00"}"#), "");
        assert_eq!(numbers("state=empty"), "10");
        assert_eq!(numbers("search=CI-3"), "3");
        assert_eq!(numbers("search=Branch=MAIN"), "6420");
        assert_eq!(numbers("search=branch=mai"), "");
        assert_eq!(numbers("search=ci-3 stream run"), "3");
        assert_eq!(numbers("search=ci-3 main"), "");
        assert_eq!(numbers(r#"search=service_name="run 5""#), "5");
        assert_eq!(numbers(r#"search="5 run""#), "");
        assert_eq!(numbers("from=now-1h&state=live"), "65432");
        assert_eq!(numbers("to=now-1h"), "");

        let newest = &server.items("sessions")[0];
        assert_eq!(numbers(&format!("id_prefix={}", &newest["id"].as_str().unwrap()[..13])), "6");
        assert_eq!(numbers(&format!("search={}", &newest["id"].as_str().unwrap()[..8])), "6");
        server
            .send("PATCH", &Api::path_of(newest), json!({"labels": {"commit": "9f2c41d0aa"}}).to_string())
            .expect(200);
        assert_eq!(numbers("search=commit=9f2c41d"), "6");
        server.fetch("sessions?selector={branch=main}").expect_problem(
            400,
            "invalid_request",
            "a quoted value at byte 8",
        );
    });
}

#[test]
fn relabelling_merges_and_selectors_follow() {
    on_both(|server| {
        let session = server.create(json!({"name": "old", "labels": {"keep": "1", "drop": "2"}}));
        let patch = json!({"name": "new", "labels": {"drop": null, "add": "3"}, "pinned": true});
        let updated = server.send("PATCH", &session, patch.to_string()).expect(200);
        assert_eq!(updated["labels"], json!({"keep": "1", "add": "3"}));
        assert_eq!(server.get(&session), updated);
        assert_eq!(column(&server.items(r#"sessions?selector={service_name="new",add="3"}"#), "pinned"), json!([true]));
        assert!(server.items(r#"sessions?selector={drop="2"}"#).is_empty());
        server.send("PATCH", &session, r#"{"name": "a\u0000"}"#).expect_problem(400, "invalid_request", "NUL");
    });
}

#[test]
fn deleting_removes_the_session_and_all_its_data() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        let session = server.upload(std::fs::read(crate::harness::path("examples/trace.json")).unwrap());
        assert!(database.sql("SELECT count(*) FROM blobs") > 0);
        assert_eq!(server.send("DELETE", &session, "").status, 204);
        server.fetch(&format!("{session}/stats")).expect_problem(404, "not_found", "there is no session");
        server.send("DELETE", &session, "").expect_problem(404, "not_found", "there is no session");
        for table in ["blobs", "blocks", "summaries", "catalogs", "labels"] {
            wait_for(table, || (database.sql(&format!("SELECT count(*) FROM {table}")) == 0).then_some(()));
        }
    });
}

#[test]
fn every_mistake_gets_a_problem_document_that_names_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.create(json!({}));
    server.fetch("nothing").expect_problem(404, "not_found", "no route /api/v1/nothing");
    server.fetch("sessions/12").expect_problem(404, "not_found", "an id is a UUID");
    server.send("PUT", "sessions", "").expect_problem(405, "method_not_allowed", "does not take PUT");
    server.fetch(&format!("{session}/stats?nmae=a")).expect_problem(
        400,
        "invalid_request",
        r#""nmae"; this route takes name"#,
    );
    server.fetch("access?x=1").expect_problem(400, "invalid_request", "takes none");
    server.fetch(&format!("{session}/spans?from_ns=soon")).expect_problem(400, "invalid_request", "from_ns");
    server.fetch("sessions?limit=10001").expect_problem(400, "invalid_request", "from 1 to 10000");
    server.fetch("sessions?cursor=x").expect_problem(400, "invalid_request", "cursor");
    server.send("POST", "sessions", r#"{"labels": {"a": 1}}"#).expect_problem(400, "invalid_request", "labels.a");
    server.send("PUT", &format!("{session}/batches/-1"), "{}").expect_problem(400, "invalid_request", "-1");
}

#[test]
fn with_no_token_foreign_hosts_and_pages_are_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let with = |name: &str, value: &str| Reply::from(server.request("GET", "sessions").header(name, value));
    with("host", "rebound.example:8470").expect_problem(403, "forbidden", "rebound.example");
    with("origin", "https://other.example").expect_problem(403, "forbidden", "other.example");
    assert_eq!((with("host", "localhost:1").status, with("origin", &server.url).status), (200, 200));
}

#[test]
fn a_request_through_a_proxy_needs_a_token() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let headers = [
        ("Forwarded", "for=127.0.0.1"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("X-Forwarded-For", ""),
        ("X-Forwarded-Proto", "https"),
        ("X-Real-IP", "127.0.0.1"),
        ("Via", "1.1 proxy"),
    ];
    let create_token = |api: &Api, (name, value)| {
        let body = json!({"name": "new", "scopes": ["admin"]}).to_string();
        Reply::from(api.request("POST", "tokens").header(name, value).body(body))
    };
    for header in headers {
        create_token(&server, header).expect_problem(403, "forbidden", "tracedock token create");
    }
    assert_eq!(database.sql("SELECT count(*) FROM tokens"), 0);

    let admin = server.with_token(&database.token("admin", "admin"));
    for header in headers {
        create_token(&admin, header).expect(201);
    }
}

#[test]
fn a_pinned_session_is_deleted_only_by_force() {
    on_both(|server| {
        let session = server.record(json!({}), json!({"messages": [{"text": "kept"}]}));
        server.send("PATCH", &session, r#"{"pinned": true}"#).expect(200);
        for query in ["", "?force=false"] {
            server.send("DELETE", &format!("{session}{query}"), "").expect_problem(409, "conflict", "force=true");
        }
        assert_eq!(server.items(&format!("{session}/messages"))[0]["text"], "kept");
        assert_eq!(server.send("DELETE", &format!("{session}?force=true"), "").status, 204);
        assert_eq!(server.fetch(&session).status, 404);
    });
}

/// SQLite has one writer at a time, so only on Postgres can the two overlap.
#[test]
fn a_deletion_sees_a_pin_that_is_committed_while_it_waits() {
    let database = Database::postgres();
    let server = Server::start(&database, &[]);
    let session = server.record(json!({}), json!({"messages": [{"text": "kept"}]}));
    // The lock on `labels` holds up the edit after it has taken the session's row.
    std::thread::scope(|scope| {
        let (pinning, deleting) = database.holding("BEGIN; LOCK TABLE labels IN EXCLUSIVE MODE", || {
            let pinning = scope.spawn(|| server.send("PATCH", &session, r#"{"pinned": true, "name": "new"}"#));
            database.wait_for_backend("wait_event = 'relation'");
            let deleting = scope.spawn(|| server.send("DELETE", &session, ""));
            database.wait_for_backend("wait_event = 'transactionid'");
            (pinning, deleting)
        });
        pinning.join().unwrap().expect(200);
        deleting.join().unwrap().expect_problem(409, "conflict", "pinned");
    });
}

#[test]
fn metrics_and_logs_tell_what_happened() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--log-format", "json"]);
    server.record(json!({}), json!({"spans": [{"name": "a", "start_ns": 0, "duration_ns": 5}]}));
    server.fetch("sessions/unknown");
    let metrics = server.fetch("/metrics").text();
    for line in [
        "tracedock_ingested_events_total 1\n",
        "tracedock_sessions_ended_total{state=\"complete\"} 1\n",
        "tracedock_refusals_total{code=\"not_found\"} 1\n",
        "route=\"/api/v1/sessions/{id}/batches/{n}\",status=\"201\"} 1\n",
    ] {
        assert!(metrics.contains(line), "{line} is not in\n{metrics}");
    }
    let line =
        wait_for("the log", || server.log().lines().find(|line| line.contains("session ended")).map(str::to_owned));
    assert_has(&line.parse().unwrap(), json!({"level": "INFO", "state": "complete", "reason": "finished"}));
}

#[test]
fn the_openapi_document_refers_only_to_schemas_that_it_has() {
    let database = Database::sqlite();
    let document = Server::start(&database, &[]).get("/api/openapi.json");
    assert!(document["paths"]["/api/v1/sessions/{id}/stats"]["get"]["responses"]["200"].is_object());
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is missing");
    }
}
