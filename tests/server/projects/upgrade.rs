//! What storage version 1 holds goes to the project `default`, and its tokens and links go on working.

use ring::digest::{SHA256, digest};
use serde_json::json;

use crate::harness::{Api, Reply, Server, assert_has, column, on_both_databases, path};
use crate::upgrade::restore;
use crate::uploads::trace;

const TOKEN: &str = "td_000000000000000000000000000000000000000000000001";
const REVOKED: &str = "td_000000000000000000000000000000000000000000000002";
const LINK: &str = "tds_000000000000000000000000000000000000000000000003";
const TARGET: &str = r#"{"id":"00000000-0000-4000-8000-000000000004","address":"127.0.0.1:1","name":null,"labels":{},"created_at":"2026-01-01T00:00:00Z"}"#;

#[test]
fn a_released_database_opens_with_its_tokens_links_and_targets() {
    on_both_databases(|database| {
        restore(&path("tests/fixtures/storage/1"), database);
        let [token, revoked, link] =
            [TOKEN, REVOKED, LINK].map(|secret| hex::encode(digest(&SHA256, secret.as_bytes())));
        for statement in [
            format!(
                "INSERT INTO tokens VALUES ('{token}', 'ci', 'admin', 1, NULL), ('{revoked}', 'old', 'read', 2, 3)"
            ),
            format!("INSERT INTO shares SELECT '{link}', id, '{token}', 9000000000000 FROM sessions WHERE key = 1"),
            format!(
                "INSERT INTO tracy_targets VALUES ('00000000-0000-4000-8000-000000000004', '127.0.0.1:1', '{TARGET}', '{{}}')"
            ),
        ] {
            database.sql(&statement);
        }

        let server = Server::start(database, &[]);
        let ci = server.with_token(TOKEN);
        let sessions = ci.items("sessions?project=default");
        assert_eq!(column(&sessions, "project"), json!(vec!["default"; 6]));
        assert_eq!(server.with_token(LINK).get(&Api::path_of(&sessions[5]))["id"], sessions[5]["id"]);
        assert_eq!(server.with_token(REVOKED).fetch("sessions").status, 401);
        assert_has(&json!(ci.items("tokens")), json!([{"name": "ci", "projects": null, "expires_at": null}]));
        assert_has(&json!(ci.items("shares")), json!([{"project": "default", "session": sessions[5]["id"]}]));
        assert_has(&json!(ci.items("tracy/targets")), json!([{"project": "default"}]));

        // A retry that spans the upgrade must find the session that version 1 gave its key.
        let retry = Reply::from(ci.request("POST", "uploads").header("idempotency-key", "nightly").body(trace(1)));
        assert_eq!(retry.expect(201)["id"], "1b391253-2bb8-84f2-b8a0-05a653010d83");

        let red = server.with_token(&database.token_in("ci", "admin", &["red"]));
        assert_eq!(["sessions", "shares", "tracy/targets"].map(|list| red.items(list).len()), [0; 3]);
        red.create(json!({}));
        assert_eq!(ci.items("sessions").len(), 8);
    });
}
