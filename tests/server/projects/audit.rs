//! The audit list.

use serde_json::json;

use super::{Teams, id_of, one_span};
use crate::harness::{assert_has, column, on_both_databases};

#[test]
fn it_says_who_deleted_shared_and_granted_what_in_the_caller_s_projects() {
    on_both_databases(|database| {
        let teams = Teams::start(database);
        let Teams { root, red, blue, .. } = &teams;
        let editor = teams.member("bot", "edit", &["red", "blue"]);
        let session = red.record(json!({"name": "nightly", "labels": {"branch": "main"}}), one_span(1));
        let link = editor.send("POST", &format!("{session}/shares"), "").expect(201);
        assert_eq!(red.send("DELETE", &format!("{session}/shares"), "").status, 204);
        editor.send("PATCH", &session, r#"{"pinned": true}"#).expect(200);
        assert_eq!(
            ["", "?force=true"].map(|query| editor.send("DELETE", &format!("{session}{query}"), "").status),
            [409, 204]
        );
        assert_eq!(root.send("DELETE", "tokens/bot", "").status, 204);

        let entries = red.items("audit?limit=2");
        assert_has(
            &json!(entries),
            json!([
                {"action": "token_revoked", "actor": {"kind": "token", "name": "admin"}, "detail": {"name": "bot"}},
                {"action": "session_deleted", "actor": {"name": "bot"}, "subject": id_of(&session), "project": "red",
                    "detail": {"name": "nightly", "labels": {"branch": "main"}, "pinned": true}},
                {"action": "share_withdrawn", "actor": {"name": "ci"}, "detail": {"share": link["id"]}},
                {"action": "share_created", "actor": {"name": "bot"}, "subject": id_of(&session)},
                {"action": "token_created", "actor": {"name": "admin"}, "detail": {"name": "bot", "scopes": "edit"}},
                {"action": "token_created", "actor": {"kind": "local"}, "detail": {"name": "ci"}},
                {"action": "project_created", "subject": "red"},
            ]),
        );
        let text = json!(entries).to_string();
        assert!(!text.contains("blue") && !text.contains(link["secret"].as_str().unwrap()), "{text}");
        assert_eq!(blue.items("audit").len(), 4);
        assert_eq!(column(&root.items("audit?actor=bot"), "action"), json!(["session_deleted", "share_created"]));
        assert_eq!(root.items(&format!("audit?subject={}&action=share_withdrawn", id_of(&session))).len(), 1);
    });
}
