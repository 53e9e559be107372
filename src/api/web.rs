//! The web page. Its files are in `web/` and are built into the binary; it reads everything else from the API.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;

use super::App;

/// Nothing inline and nothing from another host. With no Trusted Types policy, no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Each page's route, and the way from there to the root. Relative URLs work under any path prefix.
const PAGES: [(&str, &str); 4] = [("/", "./"), ("/compare", "./"), ("/trend", "./"), ("/sessions/{id}", "../")];

macro_rules! assets {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../web/", $path)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "data.css",
    "icon.svg",
    "lib/api.js",
    "lib/canvas.js",
    "lib/columns.js",
    "lib/dom.js",
    "lib/flame.js",
    "lib/format.js",
    "lib/table.js",
    "lib/tasks.js",
    "lib/url.js",
    "lib/widgets.js",
    "main.js",
    "pages/compare.js",
    "pages/session.js",
    "pages/sessions.js",
    "pages/sign-in.js",
    "pages/trend.js",
    "pages/uploads.js",
    "session/actions.js",
    "session/messages.js",
    "session/overview.js",
    "session/profile.js",
    "session/resources.js",
    "session/source.js",
    "session/stats.js",
    "style.css",
    "timeline/details.js",
    "timeline/draw.js",
    "timeline/lanes.js",
    "timeline/pointer.js",
    "timeline/scene.js",
    "timeline/view.js",
];

pub fn routes() -> Router<App> {
    let mut router = Router::new();
    for (route, root) in PAGES {
        let html = include_str!("../../web/index.html").replace("{root}", root);
        router = with_file(router, route, "text/html; charset=utf-8", html.into());
    }
    for &(path, text) in ASSETS {
        let content_type = match path.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        router = with_file(router, &format!("/assets/{path}"), content_type, text.into());
    }
    router
}

fn with_file(router: Router<App>, route: &str, content_type: &'static str, body: Bytes) -> Router<App> {
    let tag = format!("\"{:08x}\"", crc32fast::hash(&body));
    router.route(route, get(async move |request: HeaderMap| respond(&request, content_type, &tag, body)))
}

/// A browser asks each time whether its copy is current, so it never mixes the modules of two versions.
fn respond(request: &HeaderMap, content_type: &str, tag: &str, body: Bytes) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
        (ETAG, tag),
    ];
    // A proxy that compresses puts `W/` before the tag.
    let held = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
    if held.is_some_and(|tags| tags.contains(tag)) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, body).into_response()
}
