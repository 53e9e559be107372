//! The npm package `oidc-provider` on loopback. `web/provider.mjs` has its accounts.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};

use crate::harness::provider::{CLIENT_ID, CLIENT_SECRET};
use crate::harness::{path, tool};
use crate::programs::{Background, isolated};

pub struct OidcProvider {
    /// The issuer. A script that signs in needs it as the variable `ISSUER`.
    pub url: String,
    process: Background,
    printed: Lines<BufReader<ChildStdout>>,
}

impl OidcProvider {
    pub fn start() -> Self {
        let mut node = isolated("node");
        node.arg(path("tests/outside/web/provider.mjs")).args([CLIENT_ID, CLIENT_SECRET]);
        node.env("NODE_PATH", tool(&["node", "oidc"]).join("node_modules"));
        let mut process = Background(node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut printed = BufReader::new(process.0.stdout.take().unwrap()).lines();
        Self { url: printed.next().unwrap().unwrap(), process, printed }
    }

    /// Makes the server at this URL its client. It answers nothing before that.
    pub fn register(&mut self, server_url: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{server_url}/auth/callback").unwrap();
        assert_eq!(self.printed.next().unwrap().unwrap(), "ready");
    }
}
