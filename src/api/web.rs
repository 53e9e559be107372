//! Serves the web page, whose files are built into the binary from `web/`.

use std::ffi::OsStr;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use include_dir::{Dir, DirEntry, include_dir};

use super::App;

/// The content security policy allows nothing inline and nothing from another host. It also allows no Trusted Types
/// policy, so no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Each page's route, and the relative URL of the root from there. Relative URLs work under any path prefix.
const PAGES: [(&str, &str); 9] = [
    ("/", "./"),
    ("/login", "./"),
    ("/compare", "./"),
    ("/trend", "./"),
    ("/check", "./"),
    ("/timeline", "./"),
    ("/sql", "./"),
    ("/settings", "./"),
    ("/sessions/{id}", "../"),
];

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

pub fn routes() -> Router<App> {
    let mut router = Router::new();
    for (route, root) in PAGES {
        let html = include_str!("../../web/index.html").replace("{root}", root);
        router = with_file(router, route, "text/html; charset=utf-8", html.into());
    }
    for file in FILES.find("**/*").expect("the pattern is valid").filter_map(DirEntry::as_file) {
        let content_type = match file.path().extension().and_then(OsStr::to_str) {
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            // The other files are the template of the pages and the inputs of the type checker.
            _ => continue,
        };
        let route = format!("/assets/{}", file.path().display());
        router = with_file(router, &route, content_type, file.contents().into());
    }
    router
}

fn with_file(router: Router<App>, route: &str, content_type: &'static str, body: Bytes) -> Router<App> {
    let tag = format!("\"{:08x}\"", crc32fast::hash(&body));
    router.route(route, get(async move |request: HeaderMap| respond(&request, content_type, &tag, body)))
}

/// `no-cache` makes a browser ask each time whether its copy is current, so it never mixes the modules of two versions.
fn respond(request: &HeaderMap, content_type: &str, tag: &str, body: Bytes) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
        (ETAG, tag),
    ];
    // A proxy that compresses puts `W/` before the tag.
    let cached_tags = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    if cached_tags.is_some_and(|tags| tags.contains(tag)) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, body).into_response()
}
