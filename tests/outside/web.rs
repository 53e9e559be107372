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

#[test]
fn each_view_of_a_session_shows_a_real_capture() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let capture = server.capture(&tracy::build("0.15.0", "features", &[]), &[]);
    browse("views.mjs", &server.url, &[("TRACY_SESSION", &capture)]);
}

#[test]
fn sessions_are_uploaded_found_followed_and_compared() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    browse("pages.mjs", &server.url, &[]);
}

#[test]
fn tokens_and_share_links_work_under_a_path_prefix() {
    let database = Database::sqlite();
    let reader = database.token("reader", "read");
    let sender = database.token("sender", "ingest");
    let server = Server::start(&database, &["--path-prefix", "/profiles"]);
    browse("access.mjs", &format!("{}/profiles", server.url), &[("READ_TOKEN", &reader), ("INGEST_TOKEN", &sender)]);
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
