//! The routes that a browser visits to sign in and out.

use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::map_response;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::url::Url;
use serde::Deserialize;

use super::App;
use super::middleware::site::{ATTEMPT_COOKIE, SIGN_IN_COOKIE};
use super::request::Query;
use crate::access::oidc::{Attempt, Provider};
use crate::error::{Code, Error, Result};

/// It is kept in a cookie, which holds 4 KiB.
const MAX_NEXT_BYTES: usize = 2500;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/auth/sign-in", get(begin))
        .route("/auth/callback", get(finish))
        .route_layer(map_response(as_text))
        .route("/auth/sign-out", post(sign_out))
}

#[derive(Deserialize)]
struct Start {
    /// The page to come back to, relative to the root.
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
struct Callback {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

async fn begin(State(app): State<App>, headers: HeaderMap, Query(Start { next }): Query<Start>) -> Result<Response> {
    let attempt = Attempt::new(callback_url(app.site.root(&headers)?))?;
    let url = provider(&app)?.authorization_url(&attempt).await?;
    let next = if next.len() <= MAX_NEXT_BYTES { BASE64_URL_SAFE_NO_PAD.encode(next) } else { String::new() };
    let cookie = app.site.set_cookie(&ATTEMPT_COOKIE, Some(&format!("{}.{next}", attempt.secret)), &headers);
    Ok(([cookie], Redirect::to(url.as_str())).into_response())
}

async fn finish(State(app): State<App>, headers: HeaderMap, Query(callback): Query<Callback>) -> Result<Response> {
    let provider = provider(&app)?;
    let root = app.site.root(&headers)?;
    let cookie = app.site.cookie(&ATTEMPT_COOKIE, &headers).unwrap_or_default();
    let (secret, next) = cookie.split_once('.').unwrap_or_default();
    let attempt = Attempt { secret: secret.to_owned(), callback: callback_url(root.clone()) };
    // This comes first, so that a stranger's link can neither sign someone in nor put words on this page.
    if secret.is_empty() || callback.state != Some(attempt.state()) {
        let detail = format!("this is not the browser's latest attempt, or it took too long; begin again at {root}");
        return Err(Code::InvalidRequest.with(detail));
    }
    let Some(code) = callback.code else {
        let words = Vec::from_iter(callback.error.into_iter().chain(callback.error_description)).join(": ");
        return Err(
            Code::Unauthorized.with(format!("the provider sent no code, and says {:?}", format!("{words:.300}")))
        );
    };
    let secret = app.access.sign_in(provider.identity(&attempt, code).await?).await?;
    let cookies = [
        app.site.set_cookie(&SIGN_IN_COOKIE, Some(&secret), &headers),
        app.site.set_cookie(&ATTEMPT_COOKIE, None, &headers),
    ];
    Ok((AppendHeaders(cookies), Redirect::to(page_within(&root, next).unwrap_or(root).as_str())).into_response())
}

async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Result<Response> {
    app.site.check_is_own(&Method::POST, &headers)?;
    if let Some(secret) = app.site.cookie(&SIGN_IN_COOKIE, &headers) {
        app.access.sign_out(&secret).await?;
    }
    Ok((StatusCode::NO_CONTENT, [app.site.set_cookie(&SIGN_IN_COOKIE, None, &headers)]).into_response())
}

fn provider(app: &App) -> Result<&Provider> {
    app.access.provider.as_ref().ok_or_else(|| Code::NotFound.with("this server has no --oidc-issuer"))
}

fn callback_url(root: Url) -> Url {
    root.join("auth/callback").expect("an http URL takes a relative path")
}

/// Anyone can make a link that names `next`, so it is resolved as a browser would and must stay below the root.
fn page_within(root: &Url, encoded_next: &str) -> Option<Url> {
    let next = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded_next).ok()?).ok()?;
    root.join(&next).ok().filter(|page| page.as_str().starts_with(root.as_str()))
}

/// A person reads these errors, in place of a page.
async fn as_text(response: Response) -> Response {
    let response = match response.extensions().get::<Error>().cloned() {
        Some(error) => {
            let text = format!("Signing in failed: {error}.\n\nGo back to try again.\n");
            (response.status(), Extension(error), text).into_response()
        }
        None => response,
    };
    ([(CACHE_CONTROL, "no-store")], response).into_response()
}
