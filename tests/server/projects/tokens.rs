//! Tokens that belong to projects, expire, and show their last use.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Teams, one_span};
use crate::harness::sql_wire::SqlServer;
use crate::harness::{Database, Server, assert_has, column, on_both_databases, wait_for};

#[test]
fn a_project_s_admin_manages_only_the_tokens_within_it() {
    on_both_databases(|database| {
        let teams = Teams::start(database);
        let Teams { root, red, .. } = &teams;
        teams.member("both", "read", &["red", "blue"]);
        root.send("POST", "tokens", json!({"name": "all", "scopes": ["read"]}).to_string()).expect(201);
        let create = |projects: Value| {
            red.send("POST", "tokens", json!({"name": "own", "scopes": ["admin"], "projects": projects}).to_string())
        };
        assert_eq!(create(Value::Null).expect(201)["projects"], json!(["red"]));
        create(json!(["red", "blue"])).expect_problem(404, "not_found", "no project blue");
        create(json!(["green"])).expect_problem(404, "not_found", "no project green");
        create(json!([])).expect_problem(400, "invalid_request", "1 to 1000 projects");

        assert_eq!(column(&red.items("tokens"), "name"), json!(["ci", "own"]));
        assert_eq!(
            column(&root.items("tokens"), "projects"),
            json!([["red"], ["blue"], ["blue", "red"], null, ["red"]])
        );
        let revoke = |name| red.send("DELETE", &format!("tokens/{name}"), "").status;
        assert_eq!(["both", "all", "own", "ci"].map(revoke), [404, 404, 204, 204]);
        assert_eq!(teams.blue.fetch("sessions").status, 200);
    });
}

#[test]
fn an_expired_token_ends_with_its_tails_its_sql_connections_and_its_links() {
    on_both_databases(|database| {
        let lasting = database.token("lasting", "admin");
        let arguments = ["token", "create", "--name", "brief", "--scope", "read", "--expires-in", "1day"];
        let token = database.expect_success(&arguments).trim().to_owned();
        let server = SqlServer::start(database, &[]);
        let brief = server.http.with_token(&token);
        let session = server.http.with_token(&lasting).create(json!({}));

        let expires_at: Timestamp = brief.get("access")["expires_at"].as_str().unwrap().parse().unwrap();
        assert_eq!(expires_at.duration_since(Timestamp::now()).as_hours(), 23);
        let link = brief.send("POST", &format!("{session}/shares"), "").expect(201);
        assert_eq!(link["expires_at"], expires_at.to_string());
        let tail = brief.request("GET", &format!("{session}/events")).send().unwrap();
        let mut connection = server.log_in(&token);

        database.sql("UPDATE tokens SET expires_ms = 1000 WHERE name = 'brief'");
        assert!(!tail.text().unwrap().contains("event: end"));
        assert_eq!(connection.read_reply().state, "28000");
        brief.fetch("sessions").expect_problem(401, "unauthorized", r#""brief" expired at 1970-01-01T00:00:01Z"#);
        assert_eq!(server.http.with_token(link["secret"].as_str().unwrap()).fetch(&session).status, 401);
    });
}

#[test]
fn a_lifetime_that_makes_no_sense_is_refused() {
    let database = Database::sqlite();
    for (lifetime, cause) in [("0s", "after now"), ("90", "unit"), ("99999years", "year 10000")] {
        database
            .expect_failure(&["token", "create", "--name", "a", "--scope", "read", "--expires-in", lifetime], cause);
    }
}

#[test]
fn the_list_shows_when_a_token_was_last_used_on_any_server() {
    on_both_databases(|database| {
        let token = database.token_in("used", "ingest", &["red"]);
        database.token("unused", "read");
        let server = Server::start(database, &[]);
        let before = Timestamp::now().as_millisecond();
        server.with_token(&token).record(json!({}), one_span(1));

        let listed = wait_for("the use to be stored", || {
            let listed: Value = serde_json::from_str(&database.expect_success(&["token", "list", "--json"])).unwrap();
            listed[0]["last_used_at"].is_string().then_some(listed)
        });
        let used_at: Timestamp = listed[0]["last_used_at"].as_str().unwrap().parse().unwrap();
        assert!((before..=Timestamp::now().as_millisecond()).contains(&used_at.as_millisecond()));
        assert_has(
            &listed,
            json!([{"projects": ["red"]}, {"projects": null, "last_used_at": null, "expires_at": null}]),
        );
    });
}
