//! Projects' settings, their retention and their quotas.

mod bytes;
mod captures;
mod live_sessions;
mod retention;
mod settings;

use serde_json::{Value, json};

use crate::harness::{Api, Database, Reply, Server, column, wait_for};
use crate::retention::noisy_batch;

/// A server with the projects `a` and `b`. It answers as an admin of every project.
pub struct Teams {
    pub server: Server,
    pub root: Api,
    /// Each is an admin of its own project.
    pub a: Api,
    pub b: Api,
}

impl Teams {
    pub fn start(database: &Database, flags: &[&str]) -> Self {
        let secret = database.token("root", "admin");
        let server = Server::start(database, flags);
        let root = server.with_token(&secret);
        let [a, b] = ["a", "b"].map(|project| member(&root, &format!("team-{project}"), "admin", project));
        Self { server, root, a, b }
    }

    #[track_caller]
    pub fn set(&self, project: &str, settings: Value) -> Value {
        patch(&self.root, project, settings).expect(200)
    }

    /// Gives `a` a quota that one session fills, and returns that session.
    pub fn fill_a(&self) -> String {
        self.set("a", json!({"quota_bytes": 1 << 20}));
        record(&self.a, "filler", json!({}), 2 << 20)
    }
}

pub fn member(root: &Api, name: &str, scope: &str, project: &str) -> Api {
    let token = json!({"name": name, "scopes": [scope], "projects": [project]});
    root.with_token(root.send("POST", "tokens", token.to_string()).expect(201)["secret"].as_str().unwrap())
}

fn patch(api: &Api, project: &str, settings: Value) -> Reply {
    api.send("PATCH", &format!("projects/{project}"), settings.to_string())
}

/// A finished session that takes about three quarters of `bytes`.
fn record(api: &Api, name: &str, labels: Value, bytes: usize) -> String {
    api.record(json!({"name": name, "labels": labels}), noisy_batch(1, bytes))
}

fn stored_bytes(api: &Api, path: &str) -> u64 {
    api.get(path)["stored_bytes"].as_u64().unwrap()
}

fn delete(api: &Api, path: &str) {
    assert_eq!(api.send("DELETE", path, "").status, 204);
}

fn names(api: &Api) -> Value {
    column(&api.items("sessions"), "name")
}

#[track_caller]
fn wait_for_names(api: &Api, expected: Value) {
    wait_for(&format!("only {expected}"), || (names(api) == expected).then_some(()));
}
