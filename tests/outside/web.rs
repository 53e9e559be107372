//! The web page in headless browsers. The scripts in `web/` beside this file hold the steps and the assertions.

use std::process::Command;

use crate::harness::browser::{grant, serve};
use crate::harness::{Database, Server, path, tool, tracy};
use crate::oidc_provider::OidcProvider;

/// As `openssl rand -base64` may give it, and with a percent sign.
const FIRST_ADMIN_TOKEN: &str = "ab+cd/ef==gh%ij+kl/mn=";

pub fn browse(script: &str, url: &str, variables: &[(&str, &str)]) {
    tool(&["apt", "chromium", "fonts-dejavu-core"]);
    let modules = tool(&["node", "web"]).join("node_modules");
    let mut node = Command::new("node");
    node.arg("--test-reporter=spec").arg(path("tests/outside/web").join(script));
    node.env("NODE_PATH", modules).env("TRACEDOCK", env!("CARGO_BIN_EXE_tracedock"));
    let output = node.env("SERVER", url).envs(variables.iter().copied()).output().unwrap();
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
    let server = Server::start(&database, &["--path-prefix", "/profiles", "--admin-token", FIRST_ADMIN_TOKEN]);
    let tokens = [
        ("FIRST_ADMIN_TOKEN", FIRST_ADMIN_TOKEN),
        ("READ_TOKEN", &*reader),
        ("INGEST_TOKEN", &sender),
        ("ADMIN_TOKEN", &admin),
    ];
    browse(script, &format!("{}/profiles", server.url), &tokens);
}

#[test]
fn each_view_of_a_session_shows_a_real_capture() {
    browse_with_capture("views.mjs");
}

#[test]
fn sessions_are_listed_and_found() {
    browse_open_server("sessions.mjs");
}

#[test]
fn runs_and_recordings_are_grouped() {
    browse_open_server("groups.mjs");
}

#[test]
fn files_are_uploaded() {
    browse_open_server("uploads.mjs");
}

#[test]
fn sessions_are_renamed_labelled_pinned_and_deleted() {
    browse_open_server("editing.mjs");
}

#[test]
fn the_timeline_pans_zooms_and_follows() {
    browse_open_server("timeline.mjs");
}

#[test]
fn spans_are_selected_and_searched() {
    browse_open_server("timeline_spans.mjs");
}

#[test]
fn the_timeline_draws_frames_waits_and_samples() {
    browse_open_server("timeline_lanes.mjs");
}

#[test]
fn several_sessions_share_a_timeline() {
    browse_open_server("timeline_sessions.mjs");
}

#[test]
fn source_and_steps_are_read() {
    browse_open_server("source.mjs");
}

#[test]
fn frames_memory_and_kernels_lead_on() {
    browse_open_server("resources.mjs");
}

#[test]
fn sessions_are_compared() {
    browse_open_server("compare.mjs");
}

#[test]
fn a_trend_shows_commits_and_shifts() {
    browse_open_server("trend.mjs");
}

#[test]
fn the_report_of_a_check_agrees_with_the_command() {
    browse_open_server("check.mjs");
}

#[test]
fn compare_trend_and_check_keep_to_a_project() {
    browse_open_server("across_projects.mjs");
}

#[test]
fn sql_is_written_charted_and_followed() {
    browse_with_capture("sql.mjs");
}

#[test]
fn an_sql_answer_is_exact_or_says_that_it_is_not() {
    browse_open_server("sql_answers.mjs");
}

#[test]
fn targets_and_recordings_are_managed() {
    browse_open_server("targets.mjs");
}

#[test]
fn views_recover_from_an_outage() {
    browse_open_server("recovery.mjs");
}

#[test]
fn share_links_are_made_listed_and_withdrawn() {
    browse_with_tokens("shares.mjs");
}

#[test]
fn the_list_keeps_to_a_project() {
    browse_with_tokens("list_projects.mjs");
}

#[test]
fn a_name_leads_to_each_view_that_has_it() {
    browse_with_tokens("leads.mjs");
}

#[test]
fn the_header_switches_projects_and_fits_a_phone() {
    browse_with_tokens("header.mjs");
}

#[test]
fn admins_manage_tokens_grants_and_projects() {
    browse_with_tokens("settings.mjs");
}

#[test]
fn tokens_and_share_links_sign_in() {
    browse_with_tokens("access.mjs");
}

#[test]
fn every_page_works_in_firefox() {
    tool(&["apt", "firefox-esr"]);
    browse_with_capture("firefox.mjs");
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
    browse("login.mjs", &url, &[("ISSUER", &provider.url), ("COMMAND_HOME", home.path().to_str().unwrap())]);
}
