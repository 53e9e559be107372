//! Requests to one server.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, Url, redirect};
use serde::de::DeserializeOwned;
use tracedock_model::Project;

use crate::api::Page;
use crate::error::{Error, root_cause};
use crate::github_token::GithubToken;
use crate::session::Session;

/// Where `tracedock serve` listens unless it is told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:8470";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for an answer to begin, and then for each part of it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
/// The routes that start like this need no scope, and so refuse the parameter `project`.
const UNSCOPED_ROUTES: &[&str] = &["access", "login", "personal-tokens"];

/// A connection to a Tracedock server. Its calls block. Clones are cheap and share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
    project: Option<Project>,
    github_token: Option<Arc<GithubToken>>,
}

impl Client {
    /// `url` is where the server's web page is, with its path prefix if it has one. Nothing is sent yet.
    pub fn new(url: &str, token: Option<&str>) -> Result<Self, Error> {
        let url = parse_url(url)?;
        let mut headers = HeaderMap::new();
        if let Some(token) = token.map(str::trim).filter(|token| !token.is_empty()) {
            let mut value = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| Error::Invalid("the token holds a control character; copy it again".to_owned()))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let http = http_client(&url, headers)?;
        Ok(Self { http, url: Self::normal_url(url.as_str())?, project: None, github_token: None })
    }

    /// For a job in GitHub Actions. It presents the job's ID token for this audience, and gets a new one before that expires.
    pub fn for_github_job(url: &str, audience: &str) -> Result<Self, Error> {
        let token = GithubToken::from_env(audience, |url| http_client(url, HeaderMap::new()))?;
        Ok(Self { github_token: Some(Arc::new(token)), ..Self::new(url, None)? })
    }

    /// What [`Self::url`] gives for a client that was made with this URL.
    pub fn normal_url(url: &str) -> Result<String, Error> {
        Ok(parse_url(url)?.as_str().trim_end_matches('/').to_owned())
    }

    /// Reads `TRACEDOCK_URL` (by default `http://127.0.0.1:8470`), `TRACEDOCK_TOKEN` and `TRACEDOCK_PROJECT`.
    pub fn from_env() -> Result<Self, Error> {
        let variable = |name| std::env::var(name).ok();
        let url = variable("TRACEDOCK_URL");
        let project = variable("TRACEDOCK_PROJECT").filter(|name| !name.trim().is_empty());
        let invalid = |fault| Error::Invalid(format!("bad TRACEDOCK_PROJECT: {fault}"));
        let project = project.map(|name| name.parse().map_err(invalid)).transpose()?;
        Ok(Self::new(url.as_deref().unwrap_or(DEFAULT_URL), variable("TRACEDOCK_TOKEN").as_deref())?
            .in_project(project))
    }

    /// A client that sends to this project and reads only it. With `None` it sends to the token's own project, and
    /// reads all of the token's.
    #[must_use]
    pub fn in_project(&self, project: Option<Project>) -> Self {
        Self { project, ..self.clone() }
    }

    /// The project that was chosen.
    pub fn project(&self) -> Option<&Project> {
        self.project.as_ref()
    }

    /// The server's URL, without a slash at the end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The web page of the session with this id.
    pub fn page_url(&self, id: &str) -> String {
        format!("{}/sessions/{id}", self.url)
    }

    /// Asks any route that answers with JSON. `path` is what follows `/api/v1/`, such as `sessions/ID/stats`.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T, Error> {
        self.json(self.request(Method::GET, path).query(query))
    }

    /// The session with this id, or the only one whose id starts like this.
    pub fn session(&self, id: &str) -> Result<Session, Error> {
        self.get(&format!("sessions/{}", self.resolve(id)?), &[])
    }

    /// Deletes the session with this id, or the only one whose id starts like this.
    pub fn delete(&self, id: &str) -> Result<(), Error> {
        self.send(self.request(Method::DELETE, &format!("sessions/{}", self.resolve(id)?))).map(drop)
    }

    /// Tells a server that is busy with a long request from one that hangs.
    pub(crate) fn check_health(&self) -> Result<(), Error> {
        self.send(self.http.get(format!("{}/healthz", self.url)).timeout(Duration::from_secs(3))).map(drop)
    }

    /// The whole id of the only session whose id starts like this. The URL of a session's page is accepted too.
    pub fn resolve(&self, prefix: &str) -> Result<String, Error> {
        let prefix =
            prefix.rsplit_once("/sessions/").and_then(|(_, rest)| rest.split(['/', '?', '#']).next()).unwrap_or(prefix);
        if let Ok(id) = prefix.parse::<uuid::Uuid>() {
            return Ok(id.to_string());
        }
        let unknown = || Error::Invalid(format!("no session's id starts with {prefix:?}; `tracedock ls` lists them"));
        if prefix.is_empty() {
            return Err(unknown());
        }
        match &*self.get::<Page<Session>>("sessions", &[("id_prefix", prefix), ("limit", "3")])?.items {
            [] => Err(unknown()),
            [only] => Ok(only.id.clone()),
            several => {
                let ids = several.iter().map(|session| &session.id).join(", ");
                Err(Error::Invalid(format!("several ids start with {prefix:?}, among them {ids}; give more of the id")))
            }
        }
    }

    /// Starts a request to any route. `path` is what follows `/api/v1/`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/api/v1/{path}", self.url));
        let takes_project = !UNSCOPED_ROUTES.iter().any(|route| path.split(['/', '?']).next() == Some(route));
        match &self.project {
            Some(project) if takes_project => request.query(&[("project", project)]),
            _ => request,
        }
    }

    /// Sends a request once. Any status but success is an error.
    pub fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let token = self.github_token.as_deref().map(GithubToken::current).transpose()?;
        let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
        let response = request.send().map_err(|error| self.unreachable(&error))?;
        if response.status().is_success() { Ok(response) } else { Err(Error::from_response(response)) }
    }

    /// Sends a request once, and parses its answer.
    pub fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let body = self.send(request)?.bytes().map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).map_err(|error| {
            Error::Invalid(format!("{} does not answer like Tracedock ({error}); check TRACEDOCK_URL", self.url))
        })
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let cause = root_cause(error);
        // The text is matched because rustls's error is wrapped in ways that hide its type.
        if cause.contains("certificate") {
            return Error::Invalid(format!("cannot trust {}: {cause}; SSL_CERT_FILE names a private CA", self.url));
        }
        Error::Unreachable { url: self.url.clone(), cause }
    }
}

fn http_client(url: &Url, headers: HeaderMap) -> Result<reqwest::blocking::Client, Error> {
    crate::crypto::install_provider();
    let mut builder = reqwest::blocking::Client::builder()
        .user_agent(concat!("tracedock/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        // A redirect would turn an upload into a GET.
        .redirect(redirect::Policy::none())
        // HTTP/2 would hold an upload to one window in each round trip, and put all uploads on one connection.
        .http1_only()
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(ANSWER_TIMEOUT);
    if url.scheme() == "http" {
        // Loading the system's certificates takes time, and fails in a container that has none.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| Error::Invalid(format!("cannot set up HTTP: {}", root_cause(&error))))
}

fn parse_url(url: &str) -> Result<Url, Error> {
    // The URL is not repeated in errors, since it may hold a password.
    let invalid = |why: &str| Error::Invalid(format!("the server's URL {why}; it should look like {DEFAULT_URL}"));
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid("is not an http or https URL"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("holds a password, which belongs in TRACEDOCK_TOKEN"));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(invalid("has something after its path"));
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
