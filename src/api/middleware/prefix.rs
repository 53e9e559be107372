//! Serving under a path prefix, whether the proxy strips it or passes it on.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Redirect, Response};
use tower::ServiceExt;

/// Empty, or a path with a slash at its start and none at its end.
#[derive(Clone, Debug)]
pub struct PathPrefix(Arc<str>);

impl FromStr for PathPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = text.trim_end_matches('/');
        let is_plain = |segment: &str| {
            !matches!(segment, "" | "." | "..")
                && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
        };
        if path.is_empty() || path.strip_prefix('/').is_some_and(|path| path.split('/').all(is_plain)) {
            return Ok(Self(path.into()));
        }
        Err("it must be a path such as /tracedock, of letters, digits and -._~")
    }
}

impl fmt::Display for PathPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl PathPrefix {
    /// Strips the prefix from a request that has it, and adds it to the answer's `Location`.
    pub async fn route(self, router: Router, mut request: Request) -> Response {
        let Self(prefix) = self;
        let target = request.uri().path_and_query().map(|target| target.as_str());
        if let Some(rest) = target.filter(|_| !prefix.is_empty()).and_then(|target| target.strip_prefix(&*prefix)) {
            if rest.is_empty() || rest.starts_with('?') {
                // The web page's relative URLs resolve correctly only if the prefix ends with a slash.
                return Redirect::temporary(&format!("{prefix}/{rest}")).into_response();
            }
            if let Some(uri) = rest.parse().ok().filter(|_| rest.starts_with('/')) {
                *request.uri_mut() = uri;
            }
        }
        let Ok(mut response) = router.oneshot(request).await;
        if let Some(location) = response.headers_mut().get_mut(LOCATION)
            && let Some(path) = location.to_str().ok().filter(|path| path.starts_with('/'))
            && let Ok(prefixed) = format!("{prefix}{path}").try_into()
        {
            *location = prefixed;
        }
        response
    }
}
