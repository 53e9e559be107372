//! Where the server connects, and what it gives away.

use serde_json::json;

use super::service::{Answer, Service};
use super::{add, heap, post, wait_for_failure, wait_for_target};
use crate::connections::make_certificate;
use crate::harness::commands::User;
use crate::harness::{Database, Server, tool};

fn start_with_variables(database: &Database, variables: &[(&str, &str)]) -> Server {
    let mut command = Server::command();
    command.args(["serve", "--database", &database.url, "--listen", "127.0.0.1:0"]);
    for name in ["NO_PROXY", "no_proxy", "SSL_CERT_DIR"] {
        command.env_remove(name);
    }
    Server::spawn(command.envs(variables.iter().copied())).0
}

#[test]
fn an_address_outside_the_allow_list_is_refused_in_every_spelling() {
    let outside = Service::start_on("127.0.0.2");
    let database = Database::sqlite();
    let server = Server::start(&database, &["--scrape-allow", "127.0.0.1"]);
    for host in ["127.0.0.2", "[::ffff:127.0.0.2]", "0x7f.2", "2130706434", "127.0.0.1@127.0.0.2", "[::1]"] {
        let url = format!("http://{host}:{}", outside.address.port());
        post(&server, json!({"url": url})).expect_problem(403, "forbidden", "--scrape-allow");
    }
    assert!(outside.requests().is_empty() && server.items("scrape/targets").is_empty());
}

#[test]
fn the_allow_list_is_checked_at_every_scrape_and_after_resolving_a_name() {
    let service = Service::start();
    service.answer("heap", [heap(1, 1)]);
    let urls = ["localhost", "127.0.0.1"].map(|host| format!("http://{host}:{}", service.address.port()));
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for url in &urls {
        post(&server, json!({"url": url, "interval_seconds": 1, "profiles": ["heap"]})).expect(201);
        wait_for_target(&server, url, |target| target["url"] == *url && target["scraping"] == true);
    }
    drop(server);

    let server = start_with_variables(&database, &[("TRACEDOCK_SCRAPE_ALLOW", "127.0.0.2")]);
    for url in &urls {
        let is_refused = |detail: &str| detail.ends_with("add it to --scrape-allow");
        wait_for_target(&server, url, |it| it["url"] == *url && it["detail"].as_str().is_some_and(is_refused));
    }
    post(&server, json!({"url": format!("{}/other", urls[0])})).expect_problem(403, "forbidden", "--scrape-allow");
}

#[test]
fn neither_a_redirect_nor_a_proxy_leads_elsewhere() {
    let elsewhere = Service::start();
    elsewhere.answer("heap", [heap(1, 1)]);
    let service = Service::start();
    let redirect = format!("HTTP/1.1 302 Found\r\nLocation: {}/debug/pprof/heap\r\n\r\n", elsewhere.url);
    service.answer("heap", [Answer::raw(redirect)]);
    let database = Database::sqlite();
    let server =
        start_with_variables(&database, &["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|it| (it, &*elsewhere.url)));
    add(&server, &service.url, &["heap"]);
    wait_for_failure(&server, "heap", "302 Found, and redirects are not followed");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_password_is_sent_to_the_service_and_shown_nowhere() {
    let service = Service::start();
    service.answer("heap", [heap(1, 1)]);
    let database = Database::sqlite();
    let server = start_with_variables(&database, &[("TRACEDOCK_LOG", "debug")]);
    let url = format!("http://ops:hunter2%2F@{}", service.address);
    let mut shown = post(&server, json!({"url": url, "profiles": ["heap", "block"]})).expect(201).to_string();
    wait_for_failure(&server, "block", "404");
    wait_for_target(&server, "a scrape", |target| target["scraping"] == true);
    let encoded = "b3BzOmh1bnRlcjIv";
    assert!(service.requests()[0].contains(&format!("authorization: Basic {encoded}\r\n")));

    for refused in [&url, "http://ops:hunter2/x@localhost", "http://localhost:1/hunter2@x", "http://localhost?hunter2"]
    {
        let reply = post(&server, json!({"url": refused}));
        assert!(matches!(reply.status, 400 | 409), "{}", reply.text());
        shown += &reply.text();
    }
    shown += &User::new(&server.url).run(1, &["targets", "remove", &url]).stderr;
    shown += &(server.fetch("scrape/targets").text() + &server.fetch("sessions").text() + &server.log());
    assert!(!shown.contains("hunter2") && !shown.contains(encoded), "{shown}");
}

/// Another server stands in for a service with TLS. Its 404 shows that the handshake succeeded.
#[test]
fn https_needs_a_certificate_that_the_server_trusts() {
    tool(&["apt", "openssl"]);
    let other_database = Database::sqlite();
    let folder = other_database.folder.path();
    let [stranger, root] =
        ["stranger.pem", "root.pem"].map(|name| make_certificate(folder, name).display().to_string());
    let key = folder.join("key.pem");
    let service = Server::start(&other_database, &["--tls-cert", &root, "--tls-key", key.to_str().unwrap()]);
    for (trusted, cause) in [(&stranger, "SSL_CERT_FILE"), (&root, "answers 404")] {
        let database = Database::sqlite();
        let server = start_with_variables(&database, &[("SSL_CERT_FILE", trusted)]);
        add(&server, &service.url, &["heap"]);
        wait_for_failure(&server, "heap", cause);
    }
}
