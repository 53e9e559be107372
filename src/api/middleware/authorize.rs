//! Identifies the caller and checks it against the route's [`Need`]. Handlers find the [`Caller`] and the
//! [`Permit`] among the request's extensions.

use std::net::IpAddr;

use axum::Extension;
use axum::body::Body;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use tracedock_model::Project;

use super::policy::Need;
use super::project_choice::chosen_projects;
use super::site::SIGN_IN_COOKIE;
use crate::access::{Access, Caller, Permit, Scope, is_share, is_sign_in};
use crate::api::App;
use crate::api::request::Id;
use crate::error::{Code, Result};

/// The headers by which proxies pass on who asked, besides those that start with `x-forwarded`.
const PROXY_HEADERS: &[&str] = &[
    "cf-connecting-ip",
    "client-ip",
    "fastly-client-ip",
    "fly-client-ip",
    "forwarded",
    "forwarded-for",
    "true-client-ip",
    "via",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-envoy-external-address",
    "x-original-forwarded-for",
    "x-real-ip",
];

/// An extension of the answer to a request that could touch only this project.
#[derive(Clone)]
pub struct SentTo(pub Project);

pub async fn authorize(State(app): State<App>, request: Request, next: Next) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let route = parts.extensions.get::<MatchedPath>();
    let need = route.map_or(Need::Token, |route| Need::of(&parts.method, route.as_str()));
    let share_secret = if need == Need::ReadSession { take_share_parameter(&mut parts.uri) } else { None };
    let secret = share_secret.or_else(|| secret_in(&parts.headers));
    let cookie = if secret.is_none() { secret_in_cookie(&app, &parts, need)? } else { None };
    // A shared cache keeps no answer to a request that has `Authorization`, but would keep one that had only a cookie.
    let privacy = cookie.is_some().then_some([(CACHE_CONTROL, "no-store")]);
    let secret = secret.or(cookie);
    let access = app.access;
    let caller = match access.identify(secret.as_deref()).await {
        Err(error) if error.code == Code::Unauthorized && need == Need::Nothing => Caller::Unauthenticated,
        caller => caller?,
    };
    let permit = admit(&access, &caller, need, &mut parts).await;
    let sent_to = match &permit {
        // A new session's body may still choose its project.
        Ok(Some(permit)) if need == Need::Scope(Scope::Ingest) && parts.uri.path() != "/api/v1/sessions" => {
            permit.destination().ok()
        }
        Ok(Some(permit)) => permit.projects.only().cloned(),
        _ => caller.rights().member_of().only().cloned(),
    };
    let sent_to = sent_to.map(|project| Extension(SentTo(project)));
    match permit {
        Ok(Some(permit)) => drop(parts.extensions.insert(permit)),
        Ok(None) => {}
        Err(refusal) => return Ok((sent_to, privacy, refusal).into_response()),
    }
    parts.extensions.insert(caller.clone());

    let response = (sent_to, privacy, next.run(Request::from_parts(parts, body)).await).into_response();
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        // A live tail has no end of its own, and must not outlast its token.
        let revoked = access.until_invalid(secret, caller);
        return Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked))));
    }
    Ok(response)
}

/// `None` for a route that needs no scope, and so sees no project.
async fn admit(access: &Access, caller: &Caller, need: Need, parts: &mut Parts) -> Result<Option<Permit>> {
    check_caller(caller, need, parts).await?;
    let Some(scope) = need.scope() else { return Ok(None) };
    let permit = Permit::new(caller.clone(), scope);
    // To read about the whole server it is enough to have the projects that exist, but not to rule it.
    let has_all = || permit.projects.is_all() || (scope == Scope::Read && access.are_all(&permit.projects));
    if matches!(need, Need::Everywhere(_)) && !has_all() {
        return Err(caller.refusal(scope, " in every project"));
    }
    let permit = access.narrow(permit, chosen_projects(access, parts).await?).await?;
    if matches!(need, Need::SendToSession | Need::EditSession) {
        let Id(id) = Id::from_request_parts(parts, &()).await?;
        access.check_role(&permit, id).await?;
        if need == Need::SendToSession {
            let route = parts.extensions.get::<MatchedPath>();
            access.check_sender(&permit, id, route.is_some_and(|route| route.as_str().contains("/batches/"))).await?;
        }
    }
    Ok(Some(permit))
}

async fn check_caller(caller: &Caller, need: Need, parts: &mut Parts) -> Result<()> {
    match (caller, need) {
        (Caller::Local, _) => {
            refuse_proxied_request(&parts.headers).and_then(|()| refuse_foreign_request(&parts.headers))
        }
        (_, Need::Nothing) => Ok(()),
        (Caller::Unauthenticated, _) => Err(Code::Unauthorized.with(
            "this needs a token, as `Authorization: Bearer TOKEN` or the Basic password; \
             `tracedock token create` makes one, or `tracedock login` where people sign in",
        )),
        (Caller::Guest(share), _) => {
            if need == Need::ReadSession && Id::from_request_parts(parts, &()).await?.0 == share.session {
                return Ok(());
            }
            Err(Code::Forbidden.with(format!("this share link only reads session {}", share.session)))
        }
        (Caller::Member(_), _) => match need.scope() {
            Some(scope) if !caller.has(scope) => Err(caller.refusal(scope, "")),
            _ => Ok(()),
        },
    }
}

fn secret_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
        return Some(pair.split_once(':')?.1.to_owned());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().to_owned())
}

/// The page's files are the same for everyone, and must load without the database, so their cookie is not read.
fn secret_in_cookie(app: &App, parts: &Parts, need: Need) -> Result<Option<String>> {
    let Parts { method, headers, uri, .. } = parts;
    let is_wanted = need != Need::Nothing || uri.path().starts_with("/api/v1/");
    if !is_wanted || app.access.provider.is_none() || headers.contains_key(AUTHORIZATION) {
        return Ok(None);
    }
    let secret = app.site.cookie(&SIGN_IN_COOKIE, headers).filter(|secret| is_sign_in(secret));
    secret.map(|secret| app.site.check_is_own(method, headers).map(|()| secret)).transpose()
}

/// Removes `share=SECRET` from the query and returns the secret. The parameter exists because a link in a page cannot
/// send a header. A token is never accepted there, since proxies log URLs.
fn take_share_parameter(uri: &mut Uri) -> Option<String> {
    let secret_of = |pair: &str| pair.strip_prefix("share=").filter(|secret| is_share(secret)).map(str::to_owned);
    let pairs = uri.query()?.split('&');
    let secret = pairs.clone().find_map(secret_of)?;
    let others: Vec<_> = pairs.filter(|pair| secret_of(pair).is_none()).collect();
    *uri = format!("{}?{}", uri.path(), others.join("&")).parse().ok()?;
    Some(secret)
}

/// A proxy on the same machine makes anyone's request come from loopback, and may rewrite its `Host` too.
fn refuse_proxied_request(headers: &HeaderMap) -> Result<()> {
    let is_from_proxy = |name: &&str| name.starts_with("x-forwarded") || PROXY_HEADERS.contains(name);
    let Some(name) = headers.keys().map(|name| name.as_str()).find(is_from_proxy) else { return Ok(()) };
    Err(Code::Forbidden.with(format!(
        "with no token the server refuses requests that came through a proxy, as the header {name} shows; on the \
         server's machine, run `tracedock token create --name admin --scope admin`, and then send that token"
    )))
}

/// A server that has no token listens on loopback, which a browser can reach. A foreign `Host` is DNS rebinding, and a
/// foreign `Origin` is another site's script or form. A server with tokens needs neither check, since no browser
/// sends a token unasked.
fn refuse_foreign_request(headers: &HeaderMap) -> Result<()> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header(HOST);
    if let Some(host) = host.filter(|host| !is_loopback(host)) {
        let detail = format!("with no token the server answers only to localhost, not to {host:?}");
        return Err(Code::Forbidden.with(detail));
    }
    if let Some(origin) = header(ORIGIN).filter(|origin| origin.split_once("://").map(|(_, host)| host) != host) {
        return Err(Code::Forbidden.with(format!("with no token the server refuses requests from the page {origin:?}")));
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
