//! `tracedock login` and `logout`. The flow is that of RFC 8252: the server's page hands a code to a loopback port, and
//! only the command that holds the PKCE verifier can turn that code into a token.

mod callback;

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use callback::Callback;
use clap::Args;
use clap::builder::FalseyValueParser;
use openidconnect::{CsrfToken, PkceCodeChallenge};
use reqwest::{Method, Url};
use serde_json::{Value, json};
use tracedock_client::api::{self, CodeExchange};
use tracedock_client::{Client, Error, Project};

use super::print;
use super::remote::ServerFlag;
use super::saved_login::{self, SavedLogin};
use crate::access::{self, Scope};

const MAX_PASTED_BYTES: u64 = 1024;

#[derive(Args)]
pub struct Login {
    /// Open no browser, and paste the code from one on any machine
    #[arg(long)]
    no_browser: bool,

    /// Only this project; several may be given [default: all of yours]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    project: Vec<Project>,

    /// Only this scope; several may be given [default: all of yours but admin]
    #[arg(long, value_delimiter = ',')]
    scope: Vec<Scope>,

    /// How long the token works, up to 90d [default: 30d]
    #[arg(long, value_parser = parse_lifetime, value_name = "TIME")]
    expires_in: Option<Duration>,

    /// How long to wait for the code
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration, value_name = "TIME")]
    timeout: Duration,

    #[command(flatten)]
    server: ServerFlag,

    /// Print JSON
    #[arg(long, env = "TRACEDOCK_JSON", value_parser = FalseyValueParser::new(), display_order = 903)]
    json: bool,
}

fn parse_lifetime(text: &str) -> anyhow::Result<Duration> {
    Ok(access::personal_lifetime(Some(humantime::parse_duration(text)?.as_secs()))?)
}

impl Login {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.server.connect(None)?;
        let url = client.url();
        ensure!(
            client.get::<Value>("access", &[])?["sign_in_offered"] == true,
            "{url} has no sign-in, which `tracedock serve --oidc-issuer` sets up; if it needs a token, put one from \
             `tracedock token create` in TRACEDOCK_TOKEN"
        );
        // A token that could not be kept should not be asked for.
        saved_login::make_folder()?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let code = self.wait_for_code(self.page(&client, &challenge)?)?;
        let exchange = CodeExchange { code, verifier: verifier.into_secret() };
        let api::Login { secret, person, expires_at } =
            client.json(client.request(Method::POST, "login/token").json(&exchange))?;

        let id = access::token_id(&secret);
        // A damaged file is simply replaced.
        let earlier = SavedLogin::read(url).ok().flatten();
        SavedLogin { url: url.to_owned(), secret }.write()?;
        if let Some(Err(error)) = earlier.as_ref().map(revoke) {
            print::note(format!("the earlier token could not be revoked: {error}"));
        }
        if std::env::var("TRACEDOCK_TOKEN").is_ok_and(|token| !token.trim().is_empty()) {
            print::note("TRACEDOCK_TOKEN is set, and commands prefer it to this login");
        }
        if self.json {
            return Ok(print::json(&json!({"url": url, "person": person, "token_id": id, "expires_at": expires_at}))?);
        }
        Ok(print::line(format!("Logged in to {url} as {} until {expires_at:.0}", print::plain(&person)))?)
    }

    /// The page on which the person approves the token.
    fn page(&self, client: &Client, challenge: &PkceCodeChallenge) -> anyhow::Result<Url> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let mut query = vec![("challenge", challenge.as_str().to_owned()), ("name", format!("login on {host}"))];
        query.extend(self.project.iter().map(|project| ("project", project.to_string())));
        query.extend(self.scope.iter().map(|scope| ("scope", scope.to_string())));
        query.extend(self.expires_in.map(|lifetime| ("expires_in_seconds", lifetime.as_secs().to_string())));
        Ok(Url::parse_with_params(&format!("{}/login", client.url()), query)?)
    }

    fn wait_for_code(&self, mut page: Url) -> anyhow::Result<String> {
        let (sender, answers) = mpsc::sync_channel(1);
        let _callback = if self.no_browser {
            print::note(format!("open this page in any browser, and paste the code that it gives:\n{page}"));
            std::thread::spawn(move || sender.send(read_pasted_code()));
            None
        } else {
            let state = CsrfToken::new_random().into_secret();
            let callback = Callback::listen(state.clone(), sender).context("cannot listen on 127.0.0.1")?;
            page.query_pairs_mut().append_pair("port", &callback.port.to_string()).append_pair("state", &state);
            print::note(format!("approve the login in a browser on this machine, or else use --no-browser:\n{page}"));
            open_browser(page.as_str());
            Some(callback)
        };
        match answers.recv_timeout(self.timeout) {
            Ok(answer) => answer,
            Err(RecvTimeoutError::Timeout) => {
                bail!("no code came within {}; run `tracedock login` again", humantime::format_duration(self.timeout))
            }
            Err(RecvTimeoutError::Disconnected) => bail!("the port for the browser's answer closed"),
        }
    }
}

fn read_pasted_code() -> anyhow::Result<String> {
    let mut line = String::new();
    io::stdin().lock().take(MAX_PASTED_BYTES).read_line(&mut line).context("cannot read the code")?;
    ensure!(!line.trim().is_empty(), "no code was pasted");
    Ok(line.trim().to_owned())
}

/// `BROWSER` has programs with colons between. A failure is no error, since the URL has been printed.
fn open_browser(url: &str) {
    match std::env::var("BROWSER").ok().filter(|programs| !programs.is_empty()) {
        Some(programs) => programs.split(':').find_map(|program| open::with_detached(url, program).ok()),
        None => open::that_detached(url).ok(),
    };
}

fn revoke(saved: &SavedLogin) -> Result<(), Error> {
    let client = Client::new(&saved.url, Some(&saved.secret))?;
    let path = format!("personal-tokens/{}", access::token_id(&saved.secret));
    match client.send(client.request(Method::DELETE, &path)) {
        // It has ended already.
        Err(Error::Refused { code, .. }) if code == "unauthorized" || code == "not_found" => Ok(()),
        answer => answer.map(drop),
    }
}

#[derive(Args)]
pub struct Logout {
    #[command(flatten)]
    server: ServerFlag,

    /// Print JSON
    #[arg(long, env = "TRACEDOCK_JSON", value_parser = FalseyValueParser::new(), display_order = 903)]
    json: bool,
}

impl Logout {
    pub fn run(self) -> anyhow::Result<()> {
        let url = self.server.url()?;
        let saved = SavedLogin::read(&url).unwrap_or_else(|error| {
            print::note(format!("{error:#}"));
            None
        });
        saved.as_ref().map(revoke).transpose().context("the token is kept, since it could not be revoked")?;
        SavedLogin::remove(&url)?;
        if self.json {
            return Ok(print::json(&json!({"url": url, "was_logged_in": saved.is_some()}))?);
        }
        Ok(print::line(if saved.is_some() {
            format!("Logged out of {url}")
        } else {
            format!("Not logged in to {url}")
        })?)
    }
}
