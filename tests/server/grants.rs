//! Grants, and the people who get their roles from them.

use serde_json::{Value, json};

use crate::harness::browser::{Browser, grant, person, serve};
use crate::harness::provider::Provider;
use crate::harness::{Api, Database, Server, assert_has, column, on_both_databases, wait_for};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn roles_add_up_and_follow_the_latest_sign_in() {
    on_both_databases(|database| {
        let provider = Provider::start();
        grant(database, "--group everyone --role viewer");
        grant(database, "--group web --role editor --project web");
        grant(database, "--email lead@example.com --role admin --project games");
        let server = serve(database, &provider.url, &[]);
        let lead = Browser::signed_in(&server, &provider, &person("lead", &["everyone", "web"]));
        let projects = json!([
            {"name": "default", "scopes": ["read"]},
            {"name": "games", "scopes": ["ingest", "read", "edit", "admin"]},
            {"name": "web", "scopes": ["ingest", "read", "edit"]},
        ]);
        assert_eq!(lead.access(&server)["projects"], projects);
        let session = Api::path_of(&lead.send(&server, "POST", "sessions?project=web", "{}").expect(201));
        lead.send(&server, "PATCH", &session, json!({"pinned": true})).expect(200);

        let viewer = Browser::signed_in(&server, &provider, &person("viewer", &["everyone"]));
        viewer.fetch(&server, &session).expect(200);
        viewer.send(&server, "DELETE", &session, "").expect_problem(403, "forbidden", "needs the edit scope");
        let stranger = Browser::signed_in(&server, &provider, &person("stranger", &["Everyone"]));
        assert_has(&stranger.access(&server), json!({"name": "stranger@example.com", "scopes": [], "projects": []}));
        stranger.fetch(&server, &session).expect_problem(403, "forbidden", "no role in any project");

        let link = lead.send(&server, "POST", &format!("{session}/shares"), "{}").expect(201);
        let guest = server.with_token(text(&link["secret"]));
        guest.get(&session);
        // The same person signs in elsewhere, having left both groups.
        Browser::signed_in(&server, &provider, &person("lead", &[]));
        assert_eq!(lead.access(&server)["projects"], json!([projects[1]]));
        assert_eq!([lead.fetch(&server, &session).status, guest.fetch(&session).status], [404, 401]);
    });
}

#[test]
fn an_admin_manages_the_grants_of_their_own_projects() {
    on_both_databases(|database| {
        let provider = Provider::start();
        let everywhere = grant(database, "--email root@example.com --role admin");
        let foreign = grant(database, "--group games --role viewer --project games");
        let own = grant(database, "--email lead@example.com --role admin --project web");
        let server = serve(database, &provider.url, &[]);
        let [root, lead, member] =
            ["root", "lead", "member"].map(|name| Browser::signed_in(&server, &provider, &person(name, &["all"])));
        let add = |admin: &Browser, body: Value| admin.send(&server, "POST", "grants", body);

        let made = add(&lead, json!({"email": "Member@example.com", "role": "editor"})).expect(201);
        assert_has(&made, json!({"email": "member@example.com", "role": "editor", "project": "web"}));
        assert_eq!(member.access(&server)["projects"], json!([{"name": "web", "scopes": ["ingest", "read", "edit"]}]));
        assert_eq!(add(&lead, json!({"email": "member@example.com", "role": "editor"})).expect(200), made);
        assert_eq!(add(&member, json!({"group": "all", "role": "admin"})).status, 403);
        for (admin, project) in [(&lead, "games"), (&lead, "missing"), (&root, "missing")] {
            let body = json!({"group": "all", "role": "admin", "project": project});
            add(admin, body).expect_problem(404, "not_found", "there is no project");
        }
        for (body, mention) in [
            (json!({"role": "viewer"}), "either a group or an email"),
            (json!({"role": "viewer", "group": "a", "email": "a@example.com"}), "either a group or an email"),
            (json!({"role": "viewer", "email": "*@example.com"}), "one whole address"),
            (json!({"role": "viewer", "group": "a\0"}), "no control character"),
            (json!({"role": "owner", "group": "a"}), "role"),
        ] {
            add(&lead, body).expect_problem(400, "invalid_request", mention);
        }

        let ids =
            |admin: &Browser| column(admin.fetch(&server, "grants").expect(200)["items"].as_array().unwrap(), "id");
        assert_eq!(ids(&lead), json!([own, made["id"]]));
        assert_eq!(ids(&root), json!([everywhere, foreign, own, made["id"]]));
        let remove = |id: &str| lead.send(&server, "DELETE", &format!("grants/{id}"), "").status;
        assert_eq!([&everywhere, &foreign, text(&made["id"])].map(remove), [404, 404, 204]);
        assert_eq!(member.access(&server)["scopes"], json!([]));
        let entry = |action| {
            let detail = json!({"email": "member@example.com", "role": "editor"});
            json!({"action": action, "project": "web", "actor": {"name": "lead@example.com"}, "detail": detail})
        };
        let audit = lead.fetch(&server, &format!("audit?subject={}", text(&made["id"]))).expect(200);
        assert_has(&audit["items"], json!([entry("grant_removed"), entry("grant_created")]));

        // With two projects, a grant that names none must not become one for all.
        add(&root, json!({"email": "lead@example.com", "role": "admin", "project": "games"})).expect(201);
        add(&lead, json!({"group": "all", "role": "admin"})).expect_problem(400, "invalid_request", "needs a project");
        assert_eq!(add(&root, json!({"group": "all", "role": "viewer"})).expect(201)["project"], Value::Null);
        assert_eq!(lead.fetch(&server, "people").status, 403);
    });
}

#[test]
fn removing_a_person_ends_their_sign_ins_and_links_for_good() {
    on_both_databases(|database| {
        let provider = Provider::start();
        grant(database, "--group perf --role editor");
        let token = database.token("admin", "admin");
        let server = serve(database, &provider.url, &[]);
        let admin = server.with_token(&token);
        let session = admin.create(json!({}));
        let [leaver, stayer] =
            ["leaver", "stayer"].map(|name| Browser::signed_in(&server, &provider, &person(name, &["perf"])));
        let link = leaver.send(&server, "POST", &format!("{session}/shares"), "{}").expect(201);
        let guest = server.with_token(text(&link["secret"]));
        let people = admin.items("people");
        assert_eq!(column(&people, "email"), json!(["stayer@example.com", "leaver@example.com"]));
        assert_has(&people[1], json!({"issuer": provider.url, "subject": "leaver", "groups": ["perf"]}));

        let path = format!("people/{}", text(&people[1]["id"]));
        assert_eq!([(); 2].map(|()| admin.send("DELETE", &path, "").status), [204, 404]);
        assert_eq!(admin.items("people").len(), 1);
        assert_eq!(admin.items("audit?action=person_removed")[0]["detail"]["name"], "leaver@example.com");
        let back = Browser::signed_in(&server, &provider, &person("leaver", &["perf"]));
        assert_ne!(admin.items("people")[0]["id"], people[1]["id"]);
        assert_eq!([&leaver, &stayer, &back].map(|it| it.fetch(&server, &session).status), [401, 200, 200]);
        assert_eq!(guest.fetch(&session).status, 401);
    });
}

#[test]
fn no_server_misses_one_of_many_sign_ins_at_once() {
    let database = Database::postgres();
    let provider = Provider::start();
    grant(&database, "--group perf --role viewer");
    let servers = [(); 2].map(|()| serve(&database, &provider.url, &["--public-url", "http://traces.example"]));
    std::thread::scope(|scope| {
        for n in 0..20 {
            let (servers, provider) = (&servers, &provider);
            scope.spawn(move || {
                for (groups, scopes) in [(&["perf"][..], json!(["read"])), (&[], json!([]))] {
                    let browser = Browser::signed_in(&servers[n % 2], provider, &person(&format!("p{n}"), groups));
                    assert_eq!(browser.access(&servers[1 - n % 2])["scopes"], scopes);
                }
            });
        }
    });
}

#[test]
fn the_command_adds_lists_and_removes_grants_beside_a_running_server() {
    on_both_databases(|database| {
        let provider = Provider::start();
        let server = serve(database, &provider.url, &[]);
        let browser = Browser::signed_in(&server, &provider, &person("first", &[]));
        let id = grant(database, "--email first@example.com --role admin");
        wait_for("the role", || (browser.fetch(&server, "people").status == 200).then_some(()));

        let output = Server::command().args(["grant", "list", "--json", "--database", &database.url]).output().unwrap();
        let expected = json!([{"id": id, "email": "first@example.com", "role": "admin", "project": null}]);
        assert_has(&serde_json::from_slice(&output.stdout).unwrap(), expected);
        let table = database.expect_success(&["grant", "list"]);
        assert!(table.contains(&id) && table.contains("email first@example.com"), "{table}");
        database.expect_failure(&["grant", "add", "--role", "admin"], "--group");
        database.expect_success(&["grant", "remove", &id]);
        database.expect_failure(&["grant", "remove", &id], "no grant has this id");
        wait_for("the role to end", || (browser.fetch(&server, "people").status == 403).then_some(()));
    });
}
