//! Keeps a browser from running an answer as a page. Answers hold uploaded text, and a script on this origin could act
//! for whoever is signed in.

use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::Response;

const POLICY: &str = "default-src 'none'; form-action 'none'; frame-ancestors 'none'";

/// An answer that is meant to run has a policy of its own.
pub async fn make_inert(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(POLICY));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
