//! Projects keep teams apart.

mod audit;
mod choosing;
mod every_route;
mod lists;
mod look_alikes;
mod share_links;
mod tokens;
mod upgrade;

use serde_json::{Value, json};

use crate::harness::{Api, Database, Server};

const ADMIN: &str = "an-admin-of-every-project";

/// A server with the projects `red` and `blue`, and an admin of each. The two tokens have one name.
struct Teams {
    server: Server,
    root: Api,
    red: Api,
    blue: Api,
}

impl Teams {
    fn start(database: &Database) -> Self {
        let tokens = ["red", "blue"].map(|project| database.token_in("ci", "admin", &[project]));
        let server = Server::start(database, &["--admin-token", ADMIN]);
        let [red, blue] = tokens.map(|token| server.with_token(&token));
        Self { root: server.with_token(ADMIN), server, red, blue }
    }

    /// Makes a token through the API, and gives a client that has it.
    fn member(&self, name: &str, scope: &str, projects: &[&str]) -> Api {
        let request = json!({"name": name, "scopes": [scope], "projects": projects});
        let token = self.root.send("POST", "tokens", request.to_string()).expect(201);
        self.server.with_token(token["secret"].as_str().unwrap())
    }
}

fn one_span(duration_ns: i64) -> Value {
    json!({"spans": [{"name": "draw", "track": "main", "start_ns": 0, "duration_ns": duration_ns}]})
}

fn id_of(session: &str) -> &str {
    session.strip_prefix("sessions/").unwrap()
}
