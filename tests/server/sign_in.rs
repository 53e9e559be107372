//! Signing in, and the cookie.

use reqwest::Url;
use serde_json::{Value, json};

use crate::harness::browser::{Browser, grant, person, serve};
use crate::harness::provider::{CLIENT_SECRET, Provider};
use crate::harness::{Database, Reply, Server, assert_has, on_both_databases, wait_for};

#[track_caller]
pub fn expect_text(reply: &Reply, status: u16, mention: &str) {
    assert!(reply.status == status && reply.text().contains(mention), "{} {}", reply.status, reply.text());
    assert_eq!(reply.headers["content-type"], "text/plain; charset=utf-8");
    assert!(!reply.headers.contains_key("set-cookie"));
}

fn parameter(url: &str, name: &str) -> String {
    Url::parse(url).unwrap().query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned()
}

fn cookie_line<'a>(reply: &'a Reply, name: &str) -> &'a str {
    let mut lines = reply.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap());
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.split_once("; ")).unwrap().1
}

#[test]
fn a_person_signs_in_comes_back_to_their_page_and_signs_out() {
    on_both_databases(|database| {
        let provider = Provider::start();
        grant(database, "--group perf --role editor");
        let server = serve(database, &provider.url, &["--log", "trace"]);
        assert_has(&server.get("access"), json!({"token_required": true, "sign_in_offered": true, "name": null}));
        assert_eq!(server.fetch("sessions").status, 401);
        assert!(provider.settings().requests.is_empty());

        let mut browser = Browser::default();
        let url = browser.begin(&server, "trend?name=a%20b#c");
        assert_eq!(parameter(&url, "redirect_uri"), format!("{}/auth/callback", server.url));
        assert_eq!(parameter(&url, "scope"), "openid email profile");
        assert_eq!(database.sql("SELECT (SELECT count(*) FROM sign_ins) + (SELECT count(*) FROM people)"), 0);
        let back = provider.approve(&url, |nonce| provider.id_token(&person("editor", &["perf"]), nonce), json!({}));
        let mut replaying = browser.clone();
        let reply = browser.come_back(&server, &back);
        assert_eq!(reply.headers["location"], format!("{}/trend?name=a%20b#c", server.url));
        assert_eq!(cookie_line(&reply, "tracedock"), "HttpOnly; SameSite=Strict; Path=/; Max-Age=43200");
        assert_eq!(Vec::from_iter(browser.cookies.keys()), ["tracedock"]);
        expect_text(&replaying.come_back(&server, &back), 401, "invalid_grant");

        let expected = json!({"name": "editor@example.com", "kind": "person", "scopes": ["ingest", "read", "edit"]});
        assert_has(&browser.access(&server), expected);
        assert_eq!(browser.send(&server, "POST", "sessions", "{}").expect(201)["sent_by"], "editor@example.com");
        assert_eq!(browser.fetch(&server, "sessions").headers["cache-control"], "no-store");
        let secret = browser.cookies["tracedock"].clone();
        assert_eq!(database.sql(&format!("SELECT count(*) FROM sign_ins WHERE digest LIKE '%{}%'", &secret[4..])), 0);
        assert!(!server.log().contains(&secret) && !server.log().contains(CLIENT_SECRET));

        let copy = browser.clone();
        let sign_out = browser.request(&server, "POST", "/auth/sign-out").header("origin", &server.url);
        assert_eq!(browser.visit(sign_out).status, 204);
        assert!(browser.cookies.is_empty());
        copy.fetch(&server, "sessions").expect_problem(401, "unauthorized", "sign in again");
    });
}

#[test]
fn a_sign_in_expires_and_its_row_goes() {
    on_both_databases(|database| {
        let provider = Provider::start();
        let server = serve(database, &provider.url, &[]);
        let browser = Browser::signed_in(&server, &provider, &person("viewer", &[]));
        let end: jiff::Timestamp = browser.access(&server)["expires_at"].as_str().unwrap().parse().unwrap();
        assert_eq!(end.duration_since(jiff::Timestamp::now()).as_hours(), 11);
        database.sql("UPDATE sign_ins SET expires_ms = expires_ms - 43200000");
        assert_eq!(browser.access(&server)["name"], Value::Null);
        Browser::signed_in(&server, &provider, &person("editor", &[]));
        assert_eq!(database.sql("SELECT count(*) FROM sign_ins"), 1);
    });
}

#[test]
fn a_sign_in_begins_on_one_server_ends_on_another_and_works_on_both() {
    let database = Database::postgres();
    let provider = Provider::start();
    let id = grant(&database, "--group perf --role editor");
    let servers = [(); 2].map(|()| serve(&database, &provider.url, &["--public-url", "https://traces.example"]));
    let mut browser = Browser::default();
    let url = browser.begin(&servers[0], "");
    let back = provider.approve(&url, |nonce| provider.id_token(&person("editor", &["perf"]), nonce), json!({}));
    assert_eq!(browser.come_back(&servers[1], &back).headers["location"], "https://traces.example/");
    let session = browser.send(&servers[0], "POST", "sessions", "{}").expect(201);
    let events = format!("sessions/{}/events", session["id"].as_str().unwrap());
    let tails = servers.each_ref().map(|server| browser.request(server, "GET", &events).send().unwrap());

    database.expect_success(&["grant", "remove", &id]);
    for (server, tail) in servers.iter().zip(tails) {
        assert_eq!(tail.status(), 200);
        assert!(!tail.text().unwrap().contains("event: end"));
        browser.fetch(server, "sessions").expect_problem(403, "forbidden", "no role in any project");
    }
    assert_eq!(browser.send(&servers[0], "POST", "/auth/sign-out", "").status, 204);
    assert_eq!(browser.fetch(&servers[1], "sessions").status, 401);
}

#[test]
fn the_address_and_the_cookie_follow_the_proxy_and_the_prefix() {
    let provider = Provider::start();
    for (prefix, name) in [("", "__Host-tracedock"), ("/profiles", "tracedock")] {
        let database = Database::sqlite();
        let server = serve(&database, &provider.url, &["--path-prefix", &format!("{prefix}/")]);
        let headers = vec![("host", "traces.example:8443"), ("x-forwarded-proto", "https, http")];
        let mut browser = Browser { headers, ..Browser::default() };
        let root = format!("https://traces.example:8443{prefix}/");
        let outside =
            ["//other.example/", "/\\other.example", "https://other.example", "javascript:1", "\t//other.example"];
        for next in outside.into_iter().chain(["..", "%2e%2e/", "/", &"a".repeat(5000)]) {
            let url = browser.begin(&server, next);
            assert_eq!(parameter(&url, "redirect_uri"), format!("{root}auth/callback"));
            let back = provider.approve(&url, |nonce| provider.id_token(&person("viewer", &[]), nonce), json!({}));
            let reply = browser.come_back(&server, &back);
            assert_eq!(reply.headers["location"], root, "{next}");
            let attributes = format!("HttpOnly; SameSite=Strict; Secure; Path={prefix}/; Max-Age=43200");
            assert_eq!(cookie_line(&reply, name), attributes);
        }
        assert_eq!(browser.access(&server)["name"], "viewer@example.com");
    }
}

#[test]
fn a_callback_counts_only_in_the_browser_that_began_it() {
    let database = Database::sqlite();
    let provider = Provider::start();
    let server = serve(&database, &provider.url, &[]);
    let mut other = Browser::default();
    let token = |nonce: &str| provider.id_token(&person("other", &[]), nonce);
    let mut back = provider.approve(&other.begin(&server, ""), token, json!({}));

    let mut browser = Browser::default();
    expect_text(&browser.come_back(&server, &back), 400, "begin again at");
    let state = parameter(&browser.begin(&server, ""), "state");
    expect_text(&browser.come_back(&server, &back), 400, "begin again at");
    // The code of another attempt does not fit this one's PKCE verifier.
    let code = parameter(back.as_str(), "code");
    back.set_query(Some(&format!("state={state}&code={code}")));
    expect_text(&browser.come_back(&server, &back), 401, "invalid_grant");
    back.set_query(Some(&format!("state={state}&error=access_denied&error_description=<b>no</b>")));
    expect_text(&browser.come_back(&server, &back), 401, "access_denied: <b>no</b>");
    assert_eq!(database.sql("SELECT count(*) FROM people"), 0);
}

#[test]
fn the_cookie_counts_only_for_the_servers_own_page() {
    let database = Database::sqlite();
    let provider = Provider::start();
    grant(&database, "--group perf --role admin");
    let reader = database.token("reader", "read");
    let server = serve(&database, &provider.url, &[]);
    let mut browser = Browser::signed_in(&server, &provider, &person("admin", &["perf"]));
    browser.cookies.insert("another".into(), "café".into());
    let own = server.url.as_str();
    let secure = own.replace("http", "https");
    let cases: [(&[_], [u16; 2]); 9] = [
        (&[("sec-fetch-site", "same-origin")], [200, 201]),
        (&[("origin", own)], [200, 201]),
        (&[], [200, 403]),
        (&[("sec-fetch-site", "none")], [200, 403]),
        (&[("sec-fetch-site", "same-site"), ("origin", own)], [403, 403]),
        (&[("sec-fetch-site", "cross-site")], [403, 403]),
        (&[("origin", "http://127.0.0.1:1")], [403, 403]),
        (&[("origin", &secure)], [403, 403]),
        (&[("origin", "null")], [403, 403]),
    ];
    for (headers, statuses) in cases {
        let status = |method, path| {
            let request = browser.request(&server, method, path).body("{}");
            Reply::from(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).status
        };
        assert_eq!([status("GET", "sessions"), status("POST", "sessions")], statuses, "{headers:?}");
        assert_eq!(status("GET", "/trend"), 200);
        if statuses[1] == 403 {
            assert_eq!(status("POST", "/auth/sign-out"), 403);
        }
    }
    assert_eq!(server.with_token(&reader).items("sessions").len(), 2);

    assert_eq!(browser.access(&server.with_token(&reader))["name"], "reader");
    assert_eq!(browser.fetch(&server.with_token("td_wrong"), "sessions").status, 401);
    let [shared, other] = [0, 1].map(|at| server.with_token(&reader).items("sessions")[at]["id"].take());
    let shares = format!("sessions/{}/shares", shared.as_str().unwrap());
    let link = browser.send(&server, "POST", &shares, "{}").expect(201)["secret"].take();
    let path = format!("sessions/{}?share={}", other.as_str().unwrap(), link.as_str().unwrap());
    browser.fetch(&server, &path).expect_problem(403, "forbidden", "only reads session");
    browser.cookies.insert("tracedock".into(), reader);
    assert_eq!(browser.fetch(&server, "sessions").status, 401);
}

#[test]
fn no_answer_with_uploaded_text_can_run_on_the_servers_origin() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = server.upload("main;<script>alert(1)</script> 5\n");
    for route in ["", "/top?format=csv", "/download?format=original", "/flamegraph?format=svg", "/nowhere"] {
        let reply = server.fetch(&format!("{session}{route}"));
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("allow-same-origin"), "{policy}");
        assert_eq!(policy.contains("script-src"), policy.contains("; sandbox "), "{policy}");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    }
}

#[test]
fn an_address_counts_only_if_the_same_answer_verifies_it() {
    let database = Database::sqlite();
    let provider = Provider::start();
    grant(&database, "--email Kit@Example.com --role viewer");
    let server = serve(&database, &provider.url, &[]);
    let email = "KIT@example.COM";
    let cases = [
        (json!({"email": email, "email_verified": true}), json!({}), true),
        (json!({"email": email, "email_verified": "true"}), json!({}), true),
        (json!({"email": email, "xms_edov": true}), json!({}), true),
        (json!({"email": email}), json!({"email": email, "email_verified": true}), true),
        (json!({"email": email}), json!({"email": email}), false),
        (json!({"email": email, "email_verified": "false"}), json!({}), false),
        (json!({"email": email, "email_verified": false, "xms_edov": true}), json!({}), false),
        (json!({"email": email}), json!({"email": "other@example.com", "email_verified": true}), false),
        (json!({"email": "\u{212a}it@example.com", "email_verified": true}), json!({}), false),
        (json!({"preferred_username": "kit@example.com"}), json!({}), false),
    ];
    for (claims, mut userinfo, counts) in cases {
        userinfo["sub"] = "subject".into();
        let mut browser = Browser::default();
        assert_eq!(browser.try_sign_in(&server, &provider, &claims, userinfo).status, 303, "{claims}");
        let access = browser.access(&server);
        assert_eq!(access["scopes"], if counts { json!(["read"]) } else { json!([]) }, "{claims}");
        assert_eq!(access["name"] == "kit@example.com", counts, "{access}");
    }
}

#[test]
fn claims_come_from_userinfo_too_and_are_bounded() {
    on_both_databases(|database| {
        let provider = Provider::start();
        provider.settings().discovery["token_endpoint_auth_methods_supported"] = json!(["client_secret_post"]);
        grant(database, "--group perf --role viewer");
        let server = serve(database, &provider.url, &["--oidc-groups-claim", "roles", "--oidc-scopes", "email,roles"]);
        let mut browser = Browser::default();
        assert_eq!(parameter(&browser.begin(&server, ""), "scope"), "openid email roles");
        let mut answer = |userinfo| browser.try_sign_in(&server, &provider, &json!({}), userinfo);
        expect_text(&answer(json!({"sub": "other", "roles": ["perf"]})), 401, "about someone else");
        let many = Vec::from_iter((0..1001).map(|n| n.to_string()));
        expect_text(&answer(json!({"sub": "subject", "roles": many})), 401, "1001 groups");
        expect_text(&answer(json!({"sub": "subject", "name": "n".repeat(2 << 20)})), 503, "length limit");
        let name = format!("a\0\n\u{1b}{}", "é".repeat(500));
        assert_eq!(answer(json!({"sub": "subject", "roles": "perf", "name": name})).status, 303);

        let access = browser.access(&server);
        assert_eq!(access["scopes"], json!(["read"]));
        assert!(access["name"].as_str().unwrap().starts_with(&format!("a{} (", "é".repeat(63))), "{access}");
        expect_text(&browser.try_sign_in(&server, &provider, &json!({"sub": "\0"}), json!({})), 401, "its subject");
    });
}

#[test]
fn a_crowd_of_strangers_keeps_out_nobody_who_has_a_role() {
    let database = Database::sqlite();
    let provider = Provider::start();
    let admin = database.token("admin", "admin");
    grant(&database, "--group perf --role viewer");
    let server = serve(&database, &provider.url, &[]);
    Browser::signed_in(&server, &provider, &person("known", &[]));
    database.sql(
        "WITH RECURSIVE crowd (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM crowd WHERE n < 10000) \
         INSERT INTO people SELECT n, issuer, n, record, version + n FROM crowd, people",
    );
    wait_for("the crowd", || server.with_token(&admin).get("people?limit=1")["next_cursor"].as_str().map(drop));
    let reply = Browser::default().try_sign_in(&server, &provider, &person("stranger", &[]), json!({}));
    expect_text(&reply, 403, "no role");
    Browser::signed_in(&server, &provider, &person("known", &[]));
    let viewer = Browser::signed_in(&server, &provider, &person("viewer", &["perf"]));
    assert_eq!(viewer.access(&server)["scopes"], json!(["read"]));
}

#[test]
fn settings_that_cannot_work_stop_the_start() {
    let database = Database::sqlite();
    let with_issuer = |url| ["serve", "--oidc-issuer", url, "--oidc-client-id", "a", "--oidc-client-secret", "b"];
    database.expect_failure(&with_issuer("http://login.example"), "must begin with https");
    database.expect_failure(&with_issuer("https://login.example/?tenant=1"), "no user, query or fragment");
    database.expect_failure(&with_issuer("https://login.example")[..5], "--oidc-client-secret");
    database.expect_failure(&["serve", "--public-url", "https://traces.example/profiles"], "--path-prefix");

    let server = Server::start(&database, &[]);
    assert_eq!(server.get("access")["sign_in_offered"], false);
    expect_text(&server.fetch("/auth/sign-in"), 404, "--oidc-issuer");
}
