//! Signs in over plain HTTP requests, as a browser would, with the harness's own provider.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Url, redirect};
use serde_json::{Value, json};

use super::provider::{CLIENT_ID, CLIENT_SECRET, Provider};
use super::{Api, Database, Reply, Server};

/// A server at which people sign in with this issuer.
pub fn serve(database: &Database, issuer: &str, flags: &[&str]) -> Server {
    let mut command = Server::command();
    command.args(["serve", "--database", &database.url, "--oidc-issuer", issuer, "--oidc-client-id", CLIENT_ID]);
    command.args(flags).env("TRACEDOCK_LISTEN", "127.0.0.1:0").env("TRACEDOCK_OIDC_CLIENT_SECRET", CLIENT_SECRET);
    Server::spawn(&mut command).0
}

/// Runs `tracedock grant add`, and gives the grant's id. A server that is running learns of it within a second.
pub fn grant(database: &Database, flags: &str) -> String {
    let mut command = Server::command();
    let output = command.args(["grant", "add", "--database", &database.url]).args(flags.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The claims of someone whose verified address is `NAME@example.com`.
pub fn person(name: &str, groups: &[&str]) -> Value {
    json!({"sub": name, "email": format!("{name}@example.com"), "email_verified": true, "groups": groups})
}

/// It follows no redirect by itself.
#[derive(Clone, Default)]
pub struct Browser {
    pub cookies: BTreeMap<String, String>,
    /// What a proxy adds to each request.
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Browser {
    #[track_caller]
    pub fn signed_in(server: &Api, provider: &Provider, claims: &Value) -> Self {
        let mut browser = Self::default();
        let reply = browser.try_sign_in(server, provider, claims, claims.clone());
        assert_eq!(reply.status, 303, "{}", reply.text());
        browser
    }

    /// Gives the callback's answer. `claims` go into the ID token.
    #[track_caller]
    pub fn try_sign_in(&mut self, server: &Api, provider: &Provider, claims: &Value, userinfo: Value) -> Reply {
        let back = provider.approve(&self.begin(server, ""), |nonce| provider.id_token(claims, nonce), userinfo);
        self.come_back(server, &back)
    }

    /// Gives the provider's URL, to which the server sends the browser.
    #[track_caller]
    pub fn begin(&mut self, server: &Api, next: &str) -> String {
        let reply = self.visit(self.request(server, "GET", "/auth/sign-in").query(&[("next", next)]));
        assert_eq!(reply.status, 303, "{}", reply.text());
        reply.headers["location"].to_str().unwrap().to_owned()
    }

    /// Takes the path and the query of `url` to `server`, whichever host it names.
    pub fn come_back(&mut self, server: &Api, url: &Url) -> Reply {
        self.visit(self.request(server, "GET", &format!("{}?{}", url.path(), url.query().unwrap())))
    }

    /// With the cookies, and nothing that tells which page it comes from.
    pub fn request(&self, server: &Api, method: &str, path: &str) -> RequestBuilder {
        static CLIENT: LazyLock<Client> = LazyLock::new(|| {
            Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .redirect(redirect::Policy::none())
                .timeout(Duration::from_secs(120))
                .build()
                .unwrap()
        });
        let request = server.request(method, path).build().unwrap();
        let cookies = Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
        let request = RequestBuilder::from_parts(CLIENT.clone(), request).header("cookie", cookies.into_bytes());
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))
    }

    /// Sends the request, and keeps the answer's cookies.
    pub fn visit(&mut self, request: RequestBuilder) -> Reply {
        let reply = Reply::from(request);
        for line in reply.headers.get_all("set-cookie") {
            let cookie = cookie::Cookie::parse(line.to_str().unwrap()).unwrap();
            match cookie.max_age().unwrap().is_zero() {
                true => self.cookies.remove(cookie.name()),
                false => self.cookies.insert(cookie.name().to_owned(), cookie.value().to_owned()),
            };
        }
        reply
    }

    /// A request of the server's own page.
    #[track_caller]
    pub fn send(&self, server: &Api, method: &str, path: &str, body: impl ToString) -> Reply {
        Reply::from(self.request(server, method, path).header("sec-fetch-site", "same-origin").body(body.to_string()))
    }

    #[track_caller]
    pub fn fetch(&self, server: &Api, path: &str) -> Reply {
        self.send(server, "GET", path, "")
    }

    #[track_caller]
    pub fn access(&self, server: &Api) -> Value {
        self.fetch(server, "access").expect(200)
    }
}
