//! The ID token of a job in GitHub Actions. One lasts for minutes, so a long capture needs several.

use std::fmt;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::blocking::Response;
use serde::Deserialize;

use crate::error::{Error, root_cause};

const URL_VARIABLE: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
const SECRET_VARIABLE: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct GithubToken {
    http: reqwest::blocking::Client,
    url: Url,
    secret: String,
    /// The latest token, and when half of its life is over.
    latest: Mutex<Option<(String, Instant)>>,
}

impl fmt::Debug for GithubToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GithubToken").finish_non_exhaustive()
    }
}

impl GithubToken {
    /// Nothing is sent yet. `connect` makes the HTTP client for a URL.
    pub fn from_env(
        audience: &str,
        connect: impl FnOnce(&Url) -> Result<reqwest::blocking::Client, Error>,
    ) -> Result<Self, Error> {
        let missing = |name| {
            Error::Invalid(format!("{name} is not set; the job needs `permissions: id-token: write` in GitHub Actions"))
        };
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| missing(name));
        let mut url = Url::parse(&variable(URL_VARIABLE)?)
            .map_err(|error| Error::Invalid(format!("bad {URL_VARIABLE}: {error}")))?;
        url.query_pairs_mut().append_pair("audience", audience);
        Ok(Self { http: connect(&url)?, url, secret: variable(SECRET_VARIABLE)?, latest: Mutex::default() })
    }

    /// A failure counts as an outage, so that what could not be sent is tried again and kept.
    pub fn current(&self) -> Result<String, Error> {
        let mut latest = self.latest.lock();
        if let Some((token, _)) = latest.as_ref().filter(|(_, renew_at)| Instant::now() < *renew_at) {
            return Ok(token.clone());
        }
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }
        let asked_at = Instant::now();
        let sent = self.http.get(self.url.clone()).bearer_auth(&self.secret).timeout(TIMEOUT).send();
        let Answer { value } = sent.and_then(Response::error_for_status).and_then(Response::json).map_err(|error| {
            let cause = format!("it gives no ID token: {}", root_cause(&error.without_url()));
            Error::Unreachable { url: self.url.origin().ascii_serialization(), cause }
        })?;
        *latest = lifetime(&value).map(|lifetime| (value.clone(), asked_at + lifetime / 2));
        Ok(value)
    }
}

/// By the issuer's own clock, which this machine's may differ from.
fn lifetime(jwt: &str) -> Option<Duration> {
    #[derive(Deserialize)]
    struct Times {
        iat: u32,
        exp: u32,
    }
    let payload = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let Times { iat, exp } = serde_json::from_slice(&payload).ok()?;
    Some(Duration::from_secs(exp.checked_sub(iat)?.into()))
}
