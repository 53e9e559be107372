//! Keeps web pages away from a server that has no token. Such a server listens on loopback, which a browser can reach.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;

use crate::error::{Code, Result};

/// A foreign `Host` is DNS rebinding, and a foreign `Origin` is another site's script or form.
pub async fn refuse_foreign_requests(request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header(HOST);
    if let Some(host) = host.filter(|host| !is_loopback(host)) {
        return Err(
            Code::Forbidden.with(format!("with no token the server answers only to localhost, not to {host:?}"))
        );
    }
    if let Some(origin) = header(ORIGIN).filter(|origin| origin.split_once("://").map(|(_, host)| host) != host) {
        return Err(Code::Forbidden.with(format!("with no token the server refuses requests from the page {origin:?}")));
    }
    Ok(next.run(request).await)
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
