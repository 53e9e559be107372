//! The server as a browser sees it: its address, its cookies, and whether a request comes from its own page.

use axum::http::header::{AsHeaderName, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Method};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use openidconnect::url::Url;

use super::prefix::PathPrefix;
use crate::access::SIGN_IN_LIFETIME;
use crate::error::{Code, Result};

pub struct Site {
    public_url: Option<Url>,
    prefix: PathPrefix,
    has_tls: bool,
}

pub struct CookieKind {
    name: &'static str,
    same_site: SameSite,
    lifetime: Duration,
}

/// A link from another site still opens a page, since only the page's own requests need the cookie.
pub const SIGN_IN_COOKIE: CookieKind = CookieKind {
    name: "tracedock",
    same_site: SameSite::Strict,
    lifetime: Duration::seconds(SIGN_IN_LIFETIME.as_secs()),
};
/// It must come along when the provider's site sends the browser back.
pub const ATTEMPT_COOKIE: CookieKind =
    CookieKind { name: "tracedock_attempt", same_site: SameSite::Lax, lifetime: Duration::minutes(15) };

impl Site {
    pub fn new(public_url: Option<Url>, prefix: PathPrefix, has_tls: bool) -> Result<Self> {
        if let Some(url) = &public_url {
            let root = format!("{}{prefix}", url.origin().ascii_serialization());
            if !matches!(url.scheme(), "http" | "https") || url.as_str().trim_end_matches('/') != root {
                let detail = format!("--public-url must be like https://HOST{prefix}, whose path is --path-prefix");
                return Err(Code::InvalidRequest.with(detail));
            }
        }
        Ok(Self { public_url, prefix, has_tls })
    }

    /// The page's address, with a slash at its end. Whoever lies in these headers misleads only their own request.
    pub fn root(&self, headers: &HeaderMap) -> Result<Url> {
        let origin = self.public_url.as_ref().map(|url| url.origin().ascii_serialization()).or_else(|| {
            let host = header(headers, HOST).filter(|host| !host.contains('@'))?.parse::<Authority>().ok()?;
            Some(format!("{}://{host}", if self.is_https(headers) { "https" } else { "http" }))
        });
        let root = origin.and_then(|origin| Url::parse(&format!("{origin}{}/", self.prefix)).ok());
        root.ok_or_else(|| Code::InvalidRequest.with("the request has no valid Host header"))
    }

    fn is_https(&self, headers: &HeaderMap) -> bool {
        if let Some(url) = &self.public_url {
            return url.scheme() == "https";
        }
        // In a chain of proxies the first one faces the browser.
        let forwarded = header(headers, "x-forwarded-proto").and_then(|schemes| schemes.split(',').next());
        self.has_tls || forwarded.is_some_and(|scheme| scheme.trim().eq_ignore_ascii_case("https"))
    }

    /// Refuses a request that another site, or another port or subdomain of this one, may have caused. `SameSite` keeps
    /// out only the first. Reads are refused too, since some are costly and their timing tells about the data.
    pub fn check_is_own(&self, method: &Method, headers: &HeaderMap) -> Result<()> {
        let is_read = matches!(*method, Method::GET | Method::HEAD);
        let is_own = match (header(headers, "sec-fetch-site"), header(headers, ORIGIN)) {
            // `none` is an address that the person typed, or a bookmark.
            (Some(site), _) => site == "same-origin" || (site == "none" && is_read),
            // Over plain http browsers send only `Origin`, and not with reads.
            (None, Some(origin)) => origin == self.root(headers)?.origin().ascii_serialization(),
            (None, None) => is_read,
        };
        let detail = "a sign-in counts only for requests from the server's own page; other programs send a token";
        if is_own { Ok(()) } else { Err(Code::Forbidden.with(detail)) }
    }

    /// Of several with one name, browsers send the one with the longest path first.
    pub fn cookie(&self, kind: &CookieKind, headers: &HeaderMap) -> Option<String> {
        let name = self.cookie_name(kind, headers);
        // Other programs on the host may have cookies that are not ASCII.
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.flat_map(Cookie::split_parse).flatten().find(|it| it.name() == name).map(|it| it.value().to_owned())
    }

    /// The header that sets the cookie, or removes it if there is no value.
    pub fn set_cookie(&self, kind: &CookieKind, value: Option<&str>, headers: &HeaderMap) -> (HeaderName, String) {
        let cookie = Cookie::build((self.cookie_name(kind, headers), value.unwrap_or_default()))
            .path(format!("{}/", self.prefix))
            .http_only(true)
            .secure(self.is_https(headers))
            .same_site(kind.same_site)
            .max_age(if value.is_some() { kind.lifetime } else { Duration::ZERO });
        (SET_COOKIE, cookie.to_string())
    }

    /// No other subdomain can set a cookie whose name starts with `__Host-`. Browsers take one only for the whole host.
    fn cookie_name(&self, kind: &CookieKind, headers: &HeaderMap) -> String {
        let has_whole_host = self.is_https(headers) && self.prefix.to_string().is_empty();
        format!("{}{}", if has_whole_host { "__Host-" } else { "" }, kind.name)
    }
}

fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}
