//! Personal tokens, and the codes that they are exchanged for.

use std::io::Read;

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::harness::browser::{Browser, grant, person, serve};
use crate::harness::provider::{Provider, encode};
use crate::harness::{Api, Database, Reply, assert_has, column, on_both_databases, wait_for};

const VERIFIER: &str = "a-verifier-that-is-as-long-as-the-standard-asks";

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The body that asks for a code, with `changes` put over it.
fn asking(changes: Value) -> String {
    let mut body = json!({"challenge": encode(digest(&SHA256, VERIFIER.as_bytes())), "name": "laptop"});
    body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    body.to_string()
}

#[track_caller]
fn approve(server: &Api, browser: &Browser, changes: Value) -> Value {
    browser.send(server, "POST", "login/codes", asking(changes)).expect(201)["code"].take()
}

fn exchange(server: &Api, code: &Value, verifier: &str) -> Reply {
    server.send("POST", "login/token", json!({"code": code, "verifier": verifier}).to_string())
}

#[track_caller]
fn log_in(server: &Api, browser: &Browser, changes: Value) -> Api {
    server.with_token(text(&exchange(server, &approve(server, browser, changes), VERIFIER).expect(201)["secret"]))
}

#[test]
fn a_code_works_once_with_its_verifier_through_any_server() {
    on_both_databases(|database| {
        let provider = Provider::start();
        grant(database, "--group staff --role viewer --project a");
        let server = serve(database, &provider.url, &[]);
        let sibling = database.sqlite_file().is_none().then(|| serve(database, &provider.url, &[]));
        let other = sibling.as_ref().unwrap_or(&server);
        let viewer = Browser::signed_in(&server, &provider, &person("viewer", &["staff"]));
        let code = approve(&server, &viewer, json!({}));

        exchange(other, &code, "another").expect_problem(400, "invalid_request", "made for another login");
        exchange(other, &json!("tdl_\0"), VERIFIER).expect_problem(400, "invalid_request", "unknown");
        exchange(other, &code, &"a".repeat(2000)).expect_problem(400, "invalid_request", "1024 bytes");
        assert_eq!(server.with_token(text(&code)).fetch("sessions").status, 401);
        let counts = || ["login_codes", "tokens"].map(|table| database.sql(&format!("SELECT count(*) FROM {table}")));
        assert_eq!(counts(), [1, 0]);

        let mut replies = std::thread::scope(|scope| {
            let apis: [&Api; 4] = [&server, other, &server, other];
            apis.map(|api| scope.spawn(|| exchange(api, &code, VERIFIER))).map(|thread| thread.join().unwrap())
        });
        replies.sort_by_key(|reply| reply.status);
        assert_eq!((replies.each_ref().map(|reply| reply.status), counts()), ([201, 400, 400, 400], [0, 1]));
        let access = server.with_token(text(&replies[0].expect(201)["secret"])).get("access");
        assert_has(&access, json!({"name": "viewer@example.com", "kind": "person", "scopes": ["read"]}));
        assert_eq!(database.sql("SELECT expires_ms - created_ms FROM tokens"), 30 * 86_400_000);

        let late = Vec::from_iter((0..12).map(|_| approve(&server, &viewer, json!({})))).pop().unwrap();
        assert_eq!(counts(), [10, 1]);
        database.sql("UPDATE login_codes SET expires_ms = expires_ms - 300000");
        exchange(other, &late, VERIFIER).expect_problem(400, "invalid_request", "expired");
        approve(&server, &viewer, json!({}));
        assert_eq!(counts(), [1, 1]);
    });
}

#[test]
fn only_a_person_on_the_page_approves_and_only_what_they_have() {
    let database = Database::sqlite();
    let provider = Provider::start();
    let root = database.token("root", "admin");
    grant(&database, "--group staff --role viewer --project a");
    grant(&database, "--group staff --role editor --project b");
    grant(&database, "--group others --role admin --project c");
    let server = serve(&database, &provider.url, &[]);
    let member = Browser::signed_in(&server, &provider, &person("member", &["staff"]));
    let stranger = Browser::signed_in(&server, &provider, &person("stranger", &[]));

    assert_eq!(server.send("POST", "login/codes", asking(json!({}))).status, 401);
    for api in [server.with_token(&root), log_in(&server, &member, json!({}))] {
        api.send("POST", "login/codes", asking(json!({}))).expect_problem(403, "forbidden", "signed in on the page");
    }
    let from_elsewhere = member.request(&server, "POST", "login/codes").header("sec-fetch-site", "same-site");
    assert_eq!(Reply::from(from_elsewhere.body(asking(json!({})))).status, 403);
    stranger.send(&server, "POST", "login/codes", asking(json!({}))).expect_problem(403, "forbidden", "no role");
    for (changes, status, mention) in [
        (json!({"projects": ["c"]}), 403, "you have no project c; yours are a,b"),
        (json!({"projects": ["z"]}), 403, "you have no project z; yours are a,b"),
        (json!({"scopes": ["admin"]}), 403, "needs the admin scope"),
        (json!({"scopes": ["ingest"], "projects": ["a"]}), 403, "needs the ingest scope in a"),
        (json!({"expires_in_seconds": 0}), 400, "to 90 days"),
        (json!({"expires_in_seconds": 90 * 86_400 + 1}), 400, "to 90 days"),
        (json!({"challenge": "plain"}), 400, "SHA-256"),
        (json!({"name": "a\0"}), 400, "name"),
    ] {
        let problem = member.send(&server, "POST", "login/codes", asking(changes)).expect(status);
        assert!(text(&problem["detail"]).contains(mention), "{problem}");
    }

    assert_eq!(log_in(&server, &member, json!({})).get("access")["projects"], member.access(&server)["projects"]);
    let sender = log_in(&server, &member, json!({"scopes": ["ingest"], "expires_in_seconds": 90 * 86_400}));
    assert_eq!(sender.get("access")["projects"], json!([{"name": "b", "scopes": ["ingest"]}]));
}

#[test]
fn a_token_with_its_links_and_tails_loses_what_its_owner_loses() {
    on_both_databases(|database| {
        let provider = Provider::start();
        let root = database.token("root", "admin");
        let editor_of_a = grant(database, "--group staff --role editor --project a");
        grant(database, "--group staff --role editor --project b");
        let server = serve(database, &provider.url, &[]);
        let root = server.with_token(&root);
        let browser = Browser::signed_in(&server, &provider, &person("editor", &["staff"]));
        let token = log_in(&server, &browser, json!({"expires_in_seconds": 3600}));
        let unused_code = approve(&server, &browser, json!({}));
        let [(in_a, guest_of_a), (in_b, guest_of_b)] = ["a", "b"].map(|project| {
            let session = token.create(json!({"project": project}));
            let link = token.send("POST", &format!("{session}/shares"), "{}").expect(201);
            assert_eq!(link["expires_at"], token.get("access")["expires_at"]);
            (session, server.with_token(text(&link["secret"])))
        });
        assert_eq!(guest_of_a.get(&in_a)["id"], token.get(&in_a)["id"]);
        assert_eq!(token.get(&in_a)["sent_by"], "editor@example.com");
        let colleague = Browser::signed_in(&server, &provider, &person("colleague", &["staff"]));
        log_in(&server, &colleague, json!({"name": "other"}));
        let links = |browser: &Browser| browser.fetch(&server, "shares").expect(200)["items"].as_array().unwrap().len();
        assert_eq!([links(&browser), links(&colleague)], [2, 0]);
        let shared = root.items("audit?action=share_created");
        assert_has(&shared[0]["actor"], json!({"kind": "person", "name": "editor@example.com"}));
        let tail = |api: &Api, session: &str| {
            api.request("GET", &format!("{session}/events")).send().unwrap().error_for_status().unwrap()
        };

        let tails = [tail(&token, &in_a), tail(&guest_of_a, &in_a)];
        database.expect_success(&["grant", "remove", &editor_of_a]);
        for mut tail in tails {
            tail.read_to_end(&mut Vec::new()).unwrap();
        }
        assert_eq!([token.fetch(&in_a).status, guest_of_a.fetch(&in_a).status], [404, 401]);
        assert_eq!([token.fetch(&in_b).status, guest_of_b.fetch(&in_b).status], [200, 200]);

        grant(database, "--group staff --role admin");
        wait_for("the new grant", || (token.fetch(&in_a).status == 200).then_some(()));
        assert_eq!(token.get("access")["scopes"], json!(["ingest", "read", "edit"]));

        let mut last_tail = tail(&token, &in_b);
        let id = root.items("people")[1]["id"].take();
        assert_eq!(root.send("DELETE", &format!("people/{}", text(&id)), "").status, 204);
        last_tail.read_to_end(&mut Vec::new()).unwrap();
        Browser::signed_in(&server, &provider, &person("editor", &["staff"]));
        token.fetch(&in_b).expect_problem(401, "unauthorized", "`tracedock login` again");
        assert_eq!([guest_of_b.fetch(&in_b).status, exchange(&server, &unused_code, VERIFIER).status], [401, 400]);
        assert_eq!(column(&root.items("tokens"), "name"), json!(["root", "other"]));
    });
}

#[test]
fn an_admins_token_has_the_admin_scope_only_if_that_was_asked_for() {
    let database = Database::sqlite();
    let provider = Provider::start();
    grant(&database, "--email admin@example.com --role admin --project a");
    let server = serve(&database, &provider.url, &[]);
    let admin = Browser::signed_in(&server, &provider, &person("admin", &[]));
    let token = log_in(&server, &admin, json!({}));
    let powerful = log_in(&server, &admin, json!({"scopes": ["admin"]}));
    assert_eq!(token.get("access")["scopes"], json!(["ingest", "read", "edit"]));
    let new_token = json!({"name": "ci", "scopes": ["admin"]});
    for (path, body) in [("tokens", new_token), ("grants", json!({"group": "all", "role": "admin"}))] {
        token.send("POST", path, body.to_string()).expect_problem(403, "forbidden", "needs the admin scope");
        let made = powerful.send("POST", path, body.to_string()).expect(201);
        assert_eq!(powerful.send("DELETE", &format!("{path}/{}", text(&made["id"])), "").status, 204);
    }
    assert_eq!(powerful.fetch("people").status, 403);
}

#[test]
fn tokens_are_seen_by_their_owner_and_by_admins_of_every_project() {
    on_both_databases(|database| {
        let provider = Provider::start();
        let root = database.token("root", "admin");
        grant(database, "--group staff --role viewer --project a");
        grant(database, "--group staff --role viewer --project b");
        grant(database, "--email lead@example.com --role admin --project a");
        let server = serve(database, &provider.url, &[]);
        let root = server.with_token(&root);
        let viewer = Browser::signed_in(&server, &provider, &person("viewer", &["staff"]));
        let lead = Browser::signed_in(&server, &provider, &person("lead", &[]));
        let wide = log_in(&server, &viewer, json!({"name": "wide"}));
        let narrow = log_in(&server, &viewer, json!({"name": "narrow", "projects": ["a"]}));
        log_in(&server, &viewer, json!({"name": "spare"}));

        let own = wide.items("personal-tokens");
        let expected =
            json!({"name": "wide", "person": "viewer@example.com", "projects": ["a", "b"], "scopes": ["read"]});
        assert_has(&own[0], expected);
        let ids = Vec::from_iter(own.iter().map(|token| text(&token["id"])));
        assert_eq!(column(&root.items("tokens"), "name"), json!(["root", "wide", "narrow", "spare"]));
        assert_eq!(column(&narrow.items("personal-tokens"), "name"), json!(["narrow"]));
        assert_eq!(narrow.send("DELETE", &format!("personal-tokens/{}", ids[0]), "").status, 404);
        assert!(root.items("personal-tokens").is_empty());
        for path in ["tokens", "personal-tokens"] {
            assert_eq!(lead.fetch(&server, path).expect(200)["items"], json!([]));
            assert_eq!(lead.send(&server, "DELETE", &format!("{path}/{}", ids[1]), "").status, 404);
        }
        let entries = format!("audit?subject={}", ids[0]);
        assert_eq!(column(&root.items(&entries), "project"), json!(["b", "a"]));
        let entry = json!({"project": "a", "action": "token_created", "actor": {"name": "viewer@example.com"}});
        assert_has(&lead.fetch(&server, &entries).expect(200)["items"], json!([entry]));

        assert!(database.expect_success(&["token", "list"]).contains("spare (of viewer@example.com)"));
        database.expect_success(&["token", "revoke", ids[2]]);
        assert_eq!(root.send("DELETE", &format!("tokens/{}", ids[1]), "").status, 204);
        assert_eq!(narrow.fetch("sessions").status, 401);
        let without_role = Browser::signed_in(&server, &provider, &person("viewer", &[]));
        assert_has(&without_role.fetch(&server, "personal-tokens").expect(200)["items"], json!([{"name": "wide"}]));
        assert_eq!(without_role.send(&server, "DELETE", &format!("personal-tokens/{}", ids[0]), "").status, 204);
        assert_eq!(wide.fetch("personal-tokens").status, 401);
    });
}

#[test]
fn a_person_has_a_bounded_number_and_ended_ones_go() {
    on_both_databases(|database| {
        let provider = Provider::start();
        grant(database, "--group staff --role viewer");
        let server = serve(database, &provider.url, &[]);
        let [first, second] =
            ["first", "second"].map(|name| Browser::signed_in(&server, &provider, &person(name, &["staff"])));
        let early_code = approve(&server, &first, json!({}));
        (0..50).for_each(|_| drop(log_in(&server, &first, json!({}))));
        first.send(&server, "POST", "login/codes", asking(json!({}))).expect_problem(409, "conflict", "50 personal");
        exchange(&server, &early_code, VERIFIER).expect_problem(409, "conflict", "50 personal");

        database.sql("UPDATE tokens SET expires_ms = created_ms");
        assert_eq!(log_in(&server, &first, json!({})).items("personal-tokens").len(), 1);
        assert_eq!(database.sql("SELECT count(*) FROM tokens"), 11);
        database.sql("UPDATE tokens SET expires_ms = created_ms - 8 * 86400000");
        log_in(&server, &second, json!({}));
        assert_eq!(database.sql("SELECT count(*) FROM tokens"), 1);
    });
}
