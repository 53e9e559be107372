//! The web page in headless Chromium. The scripts in `web/` beside this file hold the steps and the assertions.

use std::process::Command;

use crate::harness::browser::{grant, serve};
use crate::harness::{Database, Server, path, tool, tracy};
use crate::oidc_provider::OidcProvider;

pub fn browse(script: &str, url: &str, variables: &[(&str, &str)]) {
    tool(&["apt", "chromium", "fonts-dejavu-core"]);
    let modules = tool(&["node", "web"]).join("node_modules");
    let mut node = Command::new("node");
    node.arg("--test-reporter=spec").arg(path("tests/outside/web").join(script));
    let output = node.env("NODE_PATH", modules).env("SERVER", url).envs(variables.iter().copied()).output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{out}{errors}");
}

/// Runs a script against an empty server that needs no token.
fn browse_open_server(script: &str) {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    browse(script, &server.url, &[]);
}

/// Runs a script against a server that has captured a real Tracy program.
fn browse_with_capture(script: &str) {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let capture = server.capture(&tracy::build("0.15.0", "features", &[]), &[]);
    browse(script, &server.url, &[("TRACY_SESSION", &capture)]);
}

/// Runs a script against an empty server that needs tokens and is under a path prefix.
fn browse_with_tokens(script: &str) {
    let database = Database::sqlite();
    let reader = database.token("reader", "read");
    let sender = database.token("sender", "ingest");
    let admin = database.token("admin", "admin");
    let server = Server::start(&database, &["--path-prefix", "/profiles"]);
    let tokens = [("READ_TOKEN", &*reader), ("INGEST_TOKEN", &sender), ("ADMIN_TOKEN", &admin)];
    browse(script, &format!("{}/profiles", server.url), &tokens);
}

#[test]
fn each_view_of_a_session_shows_a_real_capture() {
    browse_with_capture("views.mjs");
}

#[test]
fn the_timeline_is_explored() {
    browse_with_capture("timeline.mjs");
}

#[test]
fn sessions_are_uploaded_found_and_managed() {
    browse_open_server("sessions.mjs");
}

#[test]
fn sessions_are_compared_and_followed_in_a_trend() {
    browse_open_server("across.mjs");
}

#[test]
fn tokens_work_under_a_path_prefix() {
    browse_with_tokens("access.mjs");
}

#[test]
fn share_links_work_under_a_path_prefix() {
    browse_with_tokens("shares.mjs");
}

#[test]
fn people_sign_in_with_a_real_provider() {
    let database = Database::sqlite();
    let admin = database.token("admin", "admin");
    grant(&database, "--group web --role editor --project web");
    grant(&database, "--group web --role editor --project tools");
    grant(&database, "--group web --role viewer --project games");
    grant(&database, "--email viewer@example.com --role viewer --project web");
    let mut provider = OidcProvider::start();
    let server = serve(&database, &provider.url, &["--path-prefix", "/profiles"]);
    let url = format!("{}/profiles", server.url);
    provider.register(&url);
    browse("sign_in.mjs", &url, &[("ISSUER", &provider.url), ("INGEST_TOKEN", &admin)]);
}

#[test]
fn the_command_logs_in_through_a_real_provider() {
    let database = Database::sqlite();
    grant(&database, "--group web --role editor --project web");
    grant(&database, "--group web --role viewer --project games");
    let mut provider = OidcProvider::start();
    let server = serve(&database, &provider.url, &["--path-prefix", "/profiles"]);
    let url = format!("{}/profiles", server.url);
    provider.register(&url);
    let home = tempfile::TempDir::new().unwrap();
    let command = [("TRACEDOCK", env!("CARGO_BIN_EXE_tracedock")), ("COMMAND_HOME", home.path().to_str().unwrap())];
    browse("login.mjs", &url, &[&[("ISSUER", &*provider.url)], &command[..]].concat());
}
