//! How a request chooses its project.

use serde_json::{Value, json};

use super::{Teams, one_span};
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both_databases};

fn push(api: &Api, query: &str, tenant: &str) -> Reply {
    let request = api.request("POST", &format!("/ingest?name=shop&{query}")).header("x-scope-orgid", tenant);
    Reply::from(request.body("main 1"))
}

fn projects(api: &Api, query: &str) -> Value {
    column(&api.items(&format!("sessions?{query}")), "project")
}

#[test]
fn a_token_sends_to_its_only_project_and_must_choose_among_several() {
    on_both_databases(|database| {
        let teams = Teams::start(database);
        let Teams { root, red, .. } = &teams;
        let both = teams.member("both", "admin", &["red", "blue"]);
        let create =
            |api: &Api, query: &str, body: Value| api.send("POST", &format!("sessions?{query}"), body.to_string());
        for (api, query, body, expected) in [
            (root, "", json!({}), "default"),
            (red, "project=", json!({}), "red"),
            (&both, "project=Blue", json!({}), "blue"),
            (&both, "", json!({"project": "red"}), "red"),
        ] {
            assert_eq!(create(api, query, body).expect(201)["project"], expected);
        }
        create(&both, "", json!({})).expect_problem(400, "invalid_request", "any of the projects blue,red");
        create(&both, "project=red", json!({"project": "blue"})).expect_problem(403, "forbidden", "no project blue");
        create(root, "project=green", json!({})).expect_problem(403, "forbidden", "an admin can make it");
        create(root, "project=a/b", json!({})).expect_problem(400, "invalid_request", "a project's name");

        assert_eq!(projects(root, ""), json!(["red", "blue", "red", "default"]));
        assert_eq!(projects(&both, ""), json!(["red", "blue", "red"]));
        assert_eq!(projects(root, "project=blue&project=default"), json!(["blue", "default"]));
        let by_project = "SELECT project, count(*) FROM sessions GROUP BY 1 ORDER BY 1";
        assert_eq!(both.sql(by_project), json!([["blue", 1], ["red", 2]]));
    });
}

#[test]
fn another_s_project_is_refused_like_one_that_does_not_exist() {
    let teams = Teams::start(&Database::sqlite());
    for (method, status) in [("GET", 404), ("POST", 403)] {
        let [foreign, missing] = ["blue", "green"].map(|project| {
            let reply = teams.red.send(method, &format!("sessions?project={project}"), "");
            reply.expect(status).to_string().replace(project, "")
        });
        assert_eq!(foreign, missing);
    }
}

#[test]
fn pyroscope_s_tenant_is_ignored_until_there_is_a_second_project() {
    on_both_databases(|database| {
        let server = Server::start(database, &[]);
        assert_eq!(push(&server, "from=1", "team (1)").status, 200);
        assert_eq!(projects(&server, ""), json!(["default"]));

        let api = server.with_token(&database.token("all", "admin"));
        api.get("access");
        database.token_in("ci", "read", &["red"]);
        database.token_in("ci", "read", &["blue"]);
        assert_eq!(push(&api, "from=2", "red").status, 200);
        assert_eq!(push(&api, "from=3&project=blue", "red").status, 200);
        assert_eq!(push(&api, "from=4", "anonymous").status, 200);
        assert_eq!(push(&api, "from=5", "green").status, 403);
        assert_has(&api.items("rejections")[0], json!({"status": 403, "name": "shop"}));

        let listed = Reply::from(api.request("GET", "sessions").header("x-scope-orgid", "red|default")).expect(200);
        assert_has(&listed["items"], json!([{"project": "red", "batches": 1}, {"project": "default", "batches": 2}]));
    });
}

#[test]
fn what_describes_the_whole_server_needs_every_project() {
    let database = Database::sqlite();
    let token = database.token_in("watcher", "read", &["default"]);
    let server = Server::start(&database, &["--admin-token", super::ADMIN]);
    let watcher = server.with_token(&token);
    assert_eq!(server.send("POST", "uploads", "").status, 401);
    assert_eq!((watcher.fetch("/metrics").status, watcher.items("rejections").len()), (200, 1));

    let lead = server.with_token(&database.token_in("lead", "admin", &["default"]));
    lead.fetch("people").expect_problem(403, "forbidden", "in every project");

    let root = server.with_token(super::ADMIN);
    root.send("POST", "tokens", json!({"name": "ci", "scopes": ["read"], "projects": ["red"]}).to_string()).expect(201);
    watcher.fetch("/metrics").expect_problem(403, "forbidden", "in every project");
    assert_eq!([&watcher, &root].map(|api| api.items("rejections").len()), [0, 1]);
}

#[test]
fn one_project_s_rejections_do_not_push_out_another_s() {
    let Teams { red, blue, server: _server, .. } = Teams::start(&Database::sqlite());
    let refuse =
        |api: &Api, name: usize| assert_eq!(api.send("POST", &format!("uploads?name={name}&x"), "").status, 400);
    refuse(&red, 0);
    (0..1100).for_each(|name| refuse(&blue, name));
    assert_eq!([&red, &blue].map(|team| team.items("rejections?limit=1000").len()), [1, 999]);
}

#[test]
fn an_editor_changes_sessions_and_nothing_else() {
    let teams = Teams::start(&Database::sqlite());
    let editor = teams.member("bot", "edit", &["red"]);
    let session = teams.red.record(json!({}), one_span(1));
    assert_eq!(editor.get("access")["scopes_everywhere"], json!([]));
    assert_has(&editor.get("access"), json!({"projects": [{"name": "red", "scopes": ["read", "edit"]}]}));
    assert_eq!(editor.send("PATCH", &session, r#"{"name": "kept", "pinned": true}"#).expect(200)["pinned"], true);
    editor.fetch("audit").expect_problem(403, "forbidden", "needs the admin scope");
    assert_eq!(editor.send("DELETE", &format!("{session}?force=true"), "").status, 204);
}

#[test]
fn a_rejection_is_listed_in_the_project_that_it_was_sent_to() {
    let teams = Teams::start(&Database::sqlite());
    assert_eq!(teams.root.send("POST", "uploads", "\0\0 no trace").status, 422);
    assert_eq!(teams.member("both", "read", &["red", "blue"]).send("POST", "uploads", "").status, 403);
    let reader = teams.member("reader", "read", &["default", "red"]);
    assert_has(&json!(reader.items("rejections")), json!([{"project": "default", "status": 422}]));
}

#[test]
fn one_project_cannot_take_every_place_for_a_target() {
    let database = Database::sqlite();
    let [red, blue] = ["red", "blue"].map(|project| database.token_in("ci", "admin", &[project]));
    let server = Server::start(&database, &["--scrape-max-targets", "2"]);
    let add = |token: &str, name: &str| {
        let target = json!({"url": format!("http://127.0.0.1:1/{name}")});
        server.with_token(token).send("POST", "scrape/targets", target.to_string())
    };
    add(&red, "first").expect(201);
    add(&red, "second").expect_problem(409, "conflict", "its share");
    add(&blue, "third").expect(201);
}

#[test]
fn a_server_that_has_grants_stays_closed_without_its_issuer() {
    on_both_databases(|database| {
        database.expect_success(&["grant", "add", "--group", "staff", "--role", "viewer"]);
        assert_eq!(Server::start(database, &[]).fetch("sessions").status, 401);
    });
}
