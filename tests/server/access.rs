//! Tokens, scopes and share links.

use std::process::Output;

use serde_json::{Value, json};

use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both_databases, path, wait_for};

const ADMIN: &str = "a-first-token-from-outside";
const NO_SESSION: &str = "00000000-0000-4000-8000-000000000000";

fn batch() -> Value {
    json!({"spans": [{"name": "a", "track": "main", "start_ns": 0, "duration_ns": 5}]})
}

fn token_command(database: &Database, arguments: &[&str]) -> Output {
    Server::command().arg("token").args(arguments).args(["--database", &database.url]).output().unwrap()
}

fn refusal_to_serve(database: &Database, flags: &[&str]) -> String {
    let output = Server::command().args(["serve", "--database", &database.url]).args(flags).output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

fn share(api: &Api, session: &str, body: Value) -> String {
    api.send("POST", &format!("{session}/shares"), body.to_string()).expect(201)["secret"].as_str().unwrap().to_owned()
}

/// Stated apart from the server's own table, so that a change to either shows.
fn needed_scope(method: &str, route: &str) -> Option<&'static str> {
    let is_page = ["/", "/sessions/{id}", "/compare", "/trend"].contains(&route) || route.starts_with("/assets/");
    let sends = [
        "/uploads",
        "/{filename}",
        "/sessions",
        "/{n}",
        "/finish",
        "/files",
        "/ingest",
        "/Push",
        "/traces",
        "/profiles",
    ];
    match method {
        "GET" if is_page || ["/healthz", "/readyz", "/api/v1/access"].contains(&route) => None,
        _ if route == "/login" || route == "/api/v1/login/token" => None,
        "GET" if route == "/api/v1/destination" => Some("ingest"),
        _ if ["/api/v1/tokens", "/api/v1/audit", "/api/v1/grants", "/api/v1/people"]
            .iter()
            .any(|start| route.starts_with(start)) =>
        {
            Some("admin")
        }
        "PATCH" | "DELETE" if route == "/api/v1/sessions/{id}" => Some("edit"),
        "POST" if route.ends_with("/keep") => Some("edit"),
        "DELETE" if route == "/api/v1/shares/{id}" => Some("read"),
        "GET" => Some("read"),
        "POST"
            if route.ends_with("/shares")
                || ["/api/v1/check", "/api/v1/sql"].contains(&route)
                || route.starts_with("/querier.")
                || route.starts_with("/settings.") =>
        {
            Some("read")
        }
        "POST" | "PUT" if sends.iter().any(|end| route.ends_with(end)) => Some("ingest"),
        _ => Some("admin"),
    }
}

#[test]
fn every_route_refuses_no_token_and_each_wrong_scope() {
    let database = Database::sqlite();
    let [ingest, read, edit, admin] = ["ingest", "read", "edit", "admin"].map(|scope| database.token(scope, scope));
    let server = Server::start(&database, &[]);
    let shared = server.with_token(&admin).record(json!({}), batch());
    let link = share(&server.with_token(&read), &shared, json!({}));

    let mut walked = 0;
    for (route, item) in server.get("/api/openapi.json")["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let method = method.to_uppercase();
            let path = route.replace("{id}", NO_SESSION).replace(['{', '}'], "");
            // Only the head is awaited, since a live tail does not end.
            let status = |api: &Api| api.request(&method, &path).send().unwrap().status().as_u16();
            if route == "/api/v1/login/codes" || route.starts_with("/api/v1/personal-tokens") {
                // These are about the caller, and need no scope.
                assert_eq!(operation["security"][0]["bearer"], json!([]), "{method} {route}");
                assert_eq!([status(&server), status(&server.with_token(&link))], [401, 403], "{method} {route}");
                continue;
            }
            let needed = needed_scope(&method, route);
            assert_eq!(operation["security"][0]["bearer"][0].as_str(), needed, "{method} {route}");
            walked += 1;
            let Some(needed) = needed else {
                assert!(![401, 403].contains(&status(&server)), "{method} {route}");
                continue;
            };
            assert_eq!([status(&server), status(&server.with_token("td_wrong"))], [401; 2], "{method} {route}");
            for (scope, token) in
                [("ingest", &ingest), ("read", &read), ("edit", &edit), ("admin", &admin), ("share", &link)]
            {
                let status = status(&server.with_token(token));
                let is_allowed = scope == needed || scope == "admin" || (scope, needed) == ("edit", "read");
                assert!(status != 401 && (status != 403) == is_allowed, "{method} {route} with {scope}: {status}");
            }
            if let Some(rest) = path.strip_prefix(&format!("/api/v1/sessions/{NO_SESSION}")) {
                let names = column(operation["parameters"].as_array().unwrap(), "name");
                let reads_others = ["baseline", "base", "selector"]
                    .iter()
                    .any(|name| names.as_array().unwrap().contains(&json!(name)));
                let answer = server.with_token(&link).request(&method, &format!("{shared}{rest}")).send().unwrap();
                assert_eq!(answer.status() != 403, method == "GET" && !reads_others, "{method} {route} with its link");
            }
        }
    }
    assert!(walked > 30, "{walked}");
    for (method, path) in [("PUT", "uploads"), ("POST", "uploads/"), ("HEAD", "sessions"), ("GET", "/nowhere")] {
        assert_eq!(Reply::from(server.request(method, path)).status, 401, "{method} {path}");
    }
}

#[test]
fn the_command_closes_a_running_server_and_revoking_the_last_token_leaves_it_closed() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--log", "trace"]);
        assert_has(&server.get("access"), json!({"token_required": false, "scopes": ["ingest", "read", "admin"]}));
        assert_eq!(server.with_token("left over from elsewhere").fetch("sessions").status, 200);

        let token = database.token("ci", "read,ingest");
        let ci = server.with_token(&token);
        assert_eq!(ci.get("access")["scopes_everywhere"], json!(["ingest", "read"]));
        assert_has(&ci.get("access"), json!({"token_required": true, "name": "ci", "scopes": ["ingest", "read"]}));
        server.fetch("sessions").expect_problem(401, "unauthorized", "tracedock token create");
        assert_eq!(server.fetch("sessions").headers["www-authenticate"], r#"Bearer realm="tracedock""#);
        Reply::from(server.request("GET", "sessions").basic_auth("anyone", Some(&token))).expect(200);
        Reply::from(ci.request("GET", "sessions").header("host", "traces.example")).expect(200);
        ci.fetch("tokens").expect_problem(403, "forbidden", "needs the admin scope");

        let listed: Value = serde_json::from_slice(&token_command(database, &["list", "--json"]).stdout).unwrap();
        assert_has(&listed, json!([{"name": "ci", "scopes": ["ingest", "read"]}]));
        let table = String::from_utf8(token_command(database, &["list"]).stdout).unwrap();
        assert!(table.contains(listed[0]["id"].as_str().unwrap()) && !table.contains(&token), "{table}");
        let stored = format!("SELECT count(*) FROM tokens WHERE digest || name || scopes LIKE '%{}%'", &token[3..]);
        assert_eq!(database.sql(&stored), 0);

        let pasted = token_command(database, &["revoke", &token]);
        assert!(!pasted.status.success() && !String::from_utf8_lossy(&pasted.stderr).contains(&token));
        assert!(token_command(database, &["revoke", "ci"]).status.success());
        wait_for("the token to stop", || (ci.fetch("sessions").status == 401).then_some(()));
        assert_eq!(server.fetch("sessions").status, 401);
        assert!(!server.log().contains(&token));
        drop(server);
        assert_eq!(Server::start(database, &[]).fetch("sessions").status, 401);
    });
}

#[test]
fn an_admin_manages_tokens_through_the_api() {
    on_both_databases(|database| {
        let file = database.folder.path().join("token");
        std::fs::write(&file, format!("{ADMIN}\n")).unwrap();
        let server = Server::start(database, &["--admin-token-file", file.to_str().unwrap()]);
        let admin = server.with_token(ADMIN);
        let create = |body: Value| admin.send("POST", "tokens", body.to_string());
        create(json!({"name": "", "scopes": ["read"]})).expect_problem(400, "invalid_request", "name");
        create(json!({"name": "x", "scopes": []})).expect_problem(400, "invalid_request", "needs a scope");

        let [old, new] = [(); 2].map(|()| create(json!({"name": "grafana", "scopes": ["read"]})).expect(201));
        let status = |token: &Value| server.with_token(token["secret"].as_str().unwrap()).fetch("sessions").status;
        assert_eq!([status(&old), status(&new)], [200, 200]);
        admin.send("DELETE", "tokens/grafana", "").expect_problem(409, "conflict", "2 tokens");
        assert_eq!(admin.send("DELETE", &format!("tokens/{}", old["id"].as_str().unwrap()), "").status, 204);
        assert_eq!([status(&old), status(&new)], [401, 200]);
        let listed = admin.items("tokens");
        assert_eq!((column(&listed, "id"), column(&listed, "secret")), (json!([new["id"]]), json!([null])));
    });
}

#[test]
fn the_server_does_not_start_beyond_loopback_with_no_token_or_with_a_weak_one() {
    let database = Database::sqlite();
    let refusal = refusal_to_serve(&database, &["--listen", "0.0.0.0:0"]);
    assert!(refusal.contains(&format!("tracedock token create --database {} ", database.url)), "{refusal}");
    let refusal = refusal_to_serve(&database, &["--listen", "127.0.0.1:0", "--admin-token", "hunter2"]);
    assert!(refusal.contains("at least 16") && !refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn the_database_s_password_is_in_no_output() {
    let database = Database::postgres();
    let database = Database { url: database.url.replace("postgres@", &format!("postgres:{ADMIN}@")), ..database };
    let mut command = Server::command();
    command.args(["serve", "--listen", "127.0.0.1:0", "--log", "trace", "--database", &database.url]);
    let (server, printed) = Server::spawn(&mut command);
    server.record(json!({}), batch());
    assert!(!(printed + &server.log()).contains(ADMIN));

    let no_token = refusal_to_serve(&database, &["--listen", "0.0.0.0:0"]);
    let missing = Database { url: format!("{}_missing", database.url), ..database };
    let no_database = refusal_to_serve(&missing, &["--listen", "127.0.0.1:0"]);
    assert!(no_token.contains("token create") && no_database.contains("does not exist"), "{no_token}{no_database}");
    assert!(!(no_token + &no_database).contains(ADMIN));
}

#[test]
fn help_shows_no_secret_from_the_environment() {
    for arguments in [&["serve"][..], &["token", "create"]] {
        let mut command = Server::command();
        command
            .env("TRACEDOCK_ADMIN_TOKEN", ADMIN)
            .env("TRACEDOCK_DATABASE", format!("postgres://u:{ADMIN}@localhost"));
        let help = String::from_utf8(command.args(arguments).arg("--help").output().unwrap().stdout).unwrap();
        assert!(help.contains("TRACEDOCK_DATABASE") && !help.contains(ADMIN), "{help}");
    }
}

#[test]
fn an_ingest_token_learns_only_of_the_sessions_that_its_name_created() {
    on_both_databases(|database| {
        let tokens = ["ci", "ci", "other"].map(|name| database.token(name, "ingest"));
        let server = Server::start(database, &[]);
        let [ci, successor, other] = tokens.map(|token| server.with_token(&token));
        let session = ci.create(json!({"id": NO_SESSION, "name": "confidential"}));
        ci.put_batch(&session, 0, batch().to_string());

        let trace = std::fs::read(path("examples/trace.json")).unwrap();
        for reply in [
            other.send("POST", "sessions", json!({"id": NO_SESSION}).to_string()),
            other.send("PUT", &format!("{session}/batches/1"), batch().to_string()),
            other.send("POST", &format!("{session}/files"), trace.clone()),
            other.send("PUT", &format!("{session}/files"), trace.clone()),
            other.send("PUT", &format!("{session}/files/a.json"), trace.clone()),
            other.send("POST", &format!("{session}/finish"), ""),
        ] {
            reply.expect_problem(409, "conflict", "not created by a token of this name");
            assert!(!reply.text().contains("confidential"));
        }
        assert_eq!(successor.create(json!({"id": NO_SESSION})), session);
        assert_has(&successor.finish(&session, 1), json!({"state": "complete", "counts": {"spans": 1}}));

        let upload = |api: &Api| {
            let request = api.request("POST", "uploads").header("idempotency-key", "nightly").body(trace.clone());
            Reply::from(request).expect(201)["id"].clone()
        };
        assert_eq!(upload(&ci), upload(&successor));
        assert_ne!(upload(&ci), upload(&other));
    });
}

#[test]
fn a_share_link_reads_one_session_until_it_expires_or_is_ended() {
    on_both_databases(|database| {
        let alice = database.token("alice", "read");
        let server = Server::start(database, &["--admin-token", ADMIN, "--log", "debug"]);
        let admin = server.with_token(ADMIN);
        let alice = server.with_token(&alice);
        let [session, another] = [(); 2].map(|()| admin.record(json!({}), batch()));
        let status = |secret: &str, session: &str| server.with_token(secret).fetch(session).status;

        let secret = share(&alice, &session, json!({}));
        let guest = server.with_token(&secret);
        assert_has(&guest.get("access"), json!({"scopes": [], "session": session.strip_prefix("sessions/")}));
        assert_eq!(guest.items(&format!("{session}/stats"))[0]["name"], "a");
        assert_eq!(server.fetch(&format!("{session}/download?share={secret}&format=chrome-json")).status, 200);
        assert_eq!(server.fetch(&format!("{session}?share={secret}")).status, 200);
        assert_eq!(server.fetch(&format!("{session}?share={ADMIN}")).status, 401);
        assert_eq!([status(&secret, &another), status(&secret, "sessions")], [403; 2]);
        for (method, tail) in [("DELETE", ""), ("PATCH", ""), ("POST", "/shares"), ("POST", "/finish")] {
            guest.send(method, &format!("{session}{tail}"), "").expect_problem(403, "forbidden", "only reads");
        }
        let for_ever = json!({"expires_in_seconds": u64::MAX}).to_string();
        alice.send("POST", &format!("{session}/shares"), for_ever).expect_problem(400, "invalid_request", "7776000");

        let brief = share(&admin, &session, json!({"expires_in_seconds": 1}));
        wait_for("the link to expire", || (status(&brief, &session) == 401).then_some(()));
        server.fetch(&format!("{session}?share={brief}")).expect_problem(401, "unauthorized", "expired");
        let [first, second] = [&session, &another].map(|session| share(&admin, session, json!({})));
        assert_eq!(admin.send("DELETE", "tokens/alice", "").status, 204);
        assert_eq!([status(&secret, &session), status(&first, &session)], [401, 200]);
        assert_eq!(admin.send("DELETE", &format!("{session}/shares"), "").status, 204);
        assert_eq!([status(&first, &session), status(&second, &another)], [401, 200]);
        assert_eq!(admin.send("DELETE", &another, "").status, 204);
        assert_eq!(status(&second, &another), 401);
        assert!(!server.log().contains(&secret) && !server.log().contains(ADMIN));
    });
}

#[test]
fn a_live_tail_ends_when_its_token_is_revoked() {
    let database = Database::sqlite();
    let viewer = database.token("viewer", "read");
    let server = Server::start(&database, &["--admin-token", ADMIN]);
    let admin = server.with_token(ADMIN);
    let session = admin.create(json!({}));
    let tail = server.with_token(&viewer).request("GET", &format!("{session}/events")).send().unwrap();
    assert_eq!(tail.status(), 200);
    assert_eq!(admin.send("DELETE", "tokens/viewer", "").status, 204);
    assert!(!tail.text().unwrap().contains("event: end"));
    assert_eq!(admin.get(&session)["state"], "live");
}
