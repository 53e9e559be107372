//! What each route needs of its caller. This is the only place that decides it, and what it does not name needs admin.

use axum::http::Method;
use utoipa::openapi::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};

use crate::access::Scope;

/// The routes under a session that a share link opens. One that also reads other sessions must stay out.
#[rustfmt::skip]
const SHARED_PARTS: &[&str] = &[
    "calls", "counters", "dispatches", "download", "events", "flamegraph", "flows", "frames", "histogram", "intervals",
    "kernels", "lines", "locks", "memory", "messages", "metrics", "source", "sources", "spans", "stats", "steps",
    "timeline", "top", "tracks",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// Any token will do to be told that there is no such route.
    Token,
    Scope(Scope),
    /// The read scope, or a share link to the session `{id}`.
    ReadSession,
    /// The ingest scope, and the right to send to the session `{id}`.
    SendToSession,
}

impl Need {
    /// `route` is the pattern that the request matched.
    pub fn of(method: &Method, route: &str) -> Self {
        let segments: Vec<_> = route.split('/').skip(1).collect();
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        match (method, &*segments) {
            ("GET", ["" | "compare" | "trend" | "favicon.ico"] | ["sessions", _] | ["assets", ..]) => Self::Nothing,
            ("GET", ["healthz" | "readyz"] | ["api", "openapi.json"] | ["api", "v1", "access"]) => Self::Nothing,

            (_, ["api", "v1", "tokens", ..]) => Self::Scope(Scope::Admin),

            ("GET", ["api", "v1", "sessions", "{id}"]) => Self::ReadSession,
            ("GET", ["api", "v1", "sessions", "{id}", part, ..]) if SHARED_PARTS.contains(part) => Self::ReadSession,
            ("GET", ["api", "v1", ..] | ["metrics"])
            | ("POST", ["api", "v1", "sessions", "{id}", "shares"] | ["querier.v1.QuerierService", _]) => {
                Self::Scope(Scope::Read)
            }

            ("PUT", ["api", "v1", "sessions", "{id}", "batches" | "files", ..])
            | ("POST", ["api", "v1", "sessions", "{id}", "finish" | "files"]) => Self::SendToSession,
            ("POST" | "PUT", ["api", "v1", "uploads", ..])
            | ("POST", ["api", "v1", "sessions"] | ["ingest"] | ["pyroscope", "ingest"] | ["v1", "traces"])
            | ("POST", ["push.v1.PusherService", "Push"]) => Self::Scope(Scope::Ingest),

            _ => Self::Scope(Scope::Admin),
        }
    }

    pub fn scope(self) -> Option<Scope> {
        match self {
            Self::Nothing | Self::Token => None,
            Self::Scope(scope) => Some(scope),
            Self::ReadSession => Some(Scope::Read),
            Self::SendToSession => Some(Scope::Ingest),
        }
    }
}

/// Gives each operation the scope that it needs.
pub fn document_scopes(document: &mut OpenApi) {
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme("basic", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    for (route, item) in &mut document.paths.paths {
        let operations = [
            (Method::GET, &mut item.get),
            (Method::PUT, &mut item.put),
            (Method::POST, &mut item.post),
            (Method::PATCH, &mut item.patch),
            (Method::DELETE, &mut item.delete),
        ];
        for (method, operation) in operations {
            if let (Some(operation), Some(scope)) = (operation, Need::of(&method, route).scope()) {
                let schemes = ["bearer", "basic"].map(|scheme| SecurityRequirement::new(scheme, [scope.as_str()]));
                operation.security = Some(schemes.into());
            }
        }
    }
}
