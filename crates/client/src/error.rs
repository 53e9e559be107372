//! Why a call failed, and whether trying again can help.

use std::io;
use std::time::Duration;

use reqwest::blocking::Response;
use reqwest::header::{LOCATION, RETRY_AFTER};
use serde::Deserialize;

/// The server says this of a personal token that no longer works.
const LOGIN_AGAIN: &str = "`tracedock login` again";
/// A server of the first release says this when a project is chosen.
const NO_PROJECTS: &str = "unknown query parameter \"project\"";

/// Why a call failed. The message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request got no answer, or only part of one.
    #[error("cannot reach {url}: {cause}; start `tracedock serve`, or set TRACEDOCK_URL to your server")]
    #[non_exhaustive]
    Unreachable {
        /// The server's URL.
        url: String,
        /// What the network said.
        cause: String,
    },
    /// The server, or a proxy before it, answered with an error.
    #[error("{detail}")]
    #[non_exhaustive]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The problem document's code, such as `not_found`. Empty if something other than Tracedock answered.
        code: String,
        /// The cause and the remedy.
        detail: String,
        /// How long the server asked us to wait before trying again.
        retry_after: Option<Duration>,
        /// The fault is in the token or the project, and not in what was sent.
        is_curable: bool,
    },
    /// An argument or an answer makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// A local file could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether the same request may succeed shortly. A project's quota is not expected to free up that soon.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { status: 408 | 429 | 500 | 502..=504 | 507, .. })
            && !self.has_code(&["quota_exceeded"])
    }

    /// Whether what was refused is worth keeping for a flush: the server is away, the project is full, or the fault is in
    /// the token or the project.
    pub(crate) fn is_curable(&self) -> bool {
        self.is_transient()
            || self.has_code(&["quota_exceeded"])
            || matches!(self, Self::Refused { is_curable: true, .. })
    }

    pub(crate) fn is_quota_of_live_sessions(&self) -> bool {
        self.has_code(&["quota_exceeded"]) && matches!(self, Self::Refused { status: 429, .. })
    }

    /// Whether Tracedock itself refused, with one of these codes.
    pub(crate) fn has_code(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Refused { code, .. } if codes.contains(&code.as_str()))
    }

    /// Whether the server refused an upload for what it holds, so that keeping it for later is of no use.
    pub(crate) fn is_bad_upload(&self) -> bool {
        self.has_code(&["unreadable", "invalid_request"]) && !self.is_curable()
    }

    pub(crate) fn from_response(response: Response) -> Self {
        #[derive(Deserialize)]
        struct Problem {
            code: String,
            detail: String,
            #[serde(default)]
            curable: bool,
        }
        const MAX_PROBLEM_BYTES: u64 = 1 << 20;

        let status = response.status();
        let url = response.url().clone();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let retry_after = header(RETRY_AFTER).and_then(parse_retry_after);
        let redirect = header(LOCATION).map(|target| format!(" and points to {target}")).unwrap_or_default();
        let Problem { code, mut detail, curable } =
            serde_json::from_reader(io::Read::take(response, MAX_PROBLEM_BYTES)).unwrap_or_else(|_| Problem {
                code: String::new(),
                detail: format!("{url} answers {status}{redirect}; check TRACEDOCK_URL and any proxy on the way"),
                curable: false,
            });
        if status == 401 && !detail.contains("TRACEDOCK_TOKEN") && !detail.contains(LOGIN_AGAIN) {
            detail += " (set TRACEDOCK_TOKEN)";
        }
        let is_curable = curable || detail.starts_with(NO_PROJECTS);
        Self::Refused { status: status.as_u16(), code, detail, retry_after, is_curable }
    }
}

/// The header holds seconds or a date (RFC 9110, section 10.2.3).
fn parse_retry_after(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
