//! What each route needs of its caller. This is the only place that decides it, and every route is named here.

use axum::http::Method;
use utoipa::IntoParams;
use utoipa::openapi::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};

use super::project_choice::ProjectParam;
use crate::access::Scope;
use crate::api::openapi::operations;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// Any valid token or sign-in. This also applies to a request that matches no route, which is only told so.
    Token,
    /// The scope in some project. The request sees only those in which it holds.
    Scope(Scope),
    /// The scope in every project.
    Everywhere(Scope),
    /// The edit scope in the project of the session `{id}`.
    EditSession,
    /// The read scope, or a share link to the session `{id}`.
    ReadSession,
    /// The ingest scope, and the right to send to the session `{id}`.
    SendToSession,
}

/// Each need, with the method and pattern of its routes.
const ROUTES: &[(Need, &[(&str, &str)])] = &[
    (
        Need::Nothing,
        &[
            ("GET", "/"),
            ("GET", "/check"),
            ("GET", "/compare"),
            ("GET", "/login"),
            ("POST", "/api/v1/login/token"),
            ("GET", "/settings"),
            ("GET", "/sql"),
            ("GET", "/timeline"),
            ("GET", "/trend"),
            ("GET", "/sessions/{id}"),
            ("GET", "/auth/sign-in"),
            ("GET", "/auth/callback"),
            ("POST", "/auth/sign-out"),
            ("GET", "/healthz"),
            ("GET", "/readyz"),
            ("GET", "/api/openapi.json"),
            ("GET", "/api/v1/access"),
        ],
    ),
    // A share link opens these routes. So each must respect the caller's `Audience`, and none may read another
    // session.
    (
        Need::ReadSession,
        &[
            ("GET", "/api/v1/sessions/{id}"),
            ("GET", "/api/v1/sessions/{id}/calls"),
            ("GET", "/api/v1/sessions/{id}/counters"),
            ("GET", "/api/v1/sessions/{id}/counters/points"),
            ("GET", "/api/v1/sessions/{id}/counters/series"),
            ("GET", "/api/v1/sessions/{id}/dispatches"),
            ("GET", "/api/v1/sessions/{id}/download"),
            ("GET", "/api/v1/sessions/{id}/events"),
            ("GET", "/api/v1/sessions/{id}/files"),
            ("GET", "/api/v1/sessions/{id}/flamegraph"),
            ("GET", "/api/v1/sessions/{id}/flows"),
            ("GET", "/api/v1/sessions/{id}/frames"),
            ("GET", "/api/v1/sessions/{id}/histogram"),
            ("GET", "/api/v1/sessions/{id}/intervals"),
            ("GET", "/api/v1/sessions/{id}/kernels"),
            ("GET", "/api/v1/sessions/{id}/lines"),
            ("GET", "/api/v1/sessions/{id}/locks"),
            ("GET", "/api/v1/sessions/{id}/memory"),
            ("GET", "/api/v1/sessions/{id}/messages"),
            ("GET", "/api/v1/sessions/{id}/metrics"),
            ("GET", "/api/v1/sessions/{id}/source"),
            ("GET", "/api/v1/sessions/{id}/sources"),
            ("GET", "/api/v1/sessions/{id}/spans"),
            ("GET", "/api/v1/sessions/{id}/stats"),
            ("GET", "/api/v1/sessions/{id}/steps"),
            ("GET", "/api/v1/sessions/{id}/timeline"),
            ("GET", "/api/v1/sessions/{id}/timeline/intervals"),
            ("GET", "/api/v1/sessions/{id}/timeline/samples"),
            ("GET", "/api/v1/sessions/{id}/top"),
            ("GET", "/api/v1/sessions/{id}/tracks"),
        ],
    ),
    (
        Need::Scope(Scope::Read),
        &[
            ("GET", "/api/v1/check"),
            ("GET", "/api/v1/compare"),
            ("GET", "/api/v1/compare/flamegraph"),
            ("GET", "/api/v1/download"),
            ("GET", "/api/v1/events"),
            ("GET", "/api/v1/flamegraph"),
            ("GET", "/api/v1/projects"),
            ("GET", "/api/v1/projects/{name}"),
            ("GET", "/api/v1/projects/{name}/usage"),
            ("GET", "/api/v1/rejections"),
            ("GET", "/api/v1/scrape/targets"),
            ("GET", "/api/v1/sessions"),
            ("GET", "/api/v1/shares"),
            ("GET", "/api/v1/sql"),
            ("GET", "/api/v1/stats"),
            ("GET", "/api/v1/timeline"),
            ("GET", "/api/v1/tracy/clients"),
            ("GET", "/api/v1/tracy/targets"),
            ("GET", "/api/v1/trend"),
            ("GET", "/pyroscope/render"),
            ("GET", "/pyroscope/render-diff"),
            ("POST", "/api/v1/check"),
            ("POST", "/api/v1/sessions/{id}/shares"),
            ("POST", "/api/v1/sql"),
            ("POST", "/querier.v1.QuerierService/Diff"),
            ("POST", "/querier.v1.QuerierService/GetProfileStats"),
            ("POST", "/querier.v1.QuerierService/LabelNames"),
            ("POST", "/querier.v1.QuerierService/LabelValues"),
            ("POST", "/querier.v1.QuerierService/ProfileTypes"),
            ("POST", "/querier.v1.QuerierService/SelectMergeProfile"),
            ("POST", "/querier.v1.QuerierService/SelectMergeSpanProfile"),
            ("POST", "/querier.v1.QuerierService/SelectMergeStacktraces"),
            ("POST", "/querier.v1.QuerierService/SelectSeries"),
            ("POST", "/querier.v1.QuerierService/Series"),
            ("POST", "/settings.v1.SettingsService/Get"),
            ("POST", "/settings.v1.SettingsService/Set"),
            ("DELETE", "/api/v1/shares/{id}"),
        ],
    ),
    (
        Need::Token,
        &[
            ("POST", "/api/v1/login/codes"),
            ("GET", "/api/v1/personal-tokens"),
            ("DELETE", "/api/v1/personal-tokens/{id}"),
        ],
    ),
    (Need::Everywhere(Scope::Read), &[("GET", "/metrics")]),
    (Need::Everywhere(Scope::Admin), &[("GET", "/api/v1/people"), ("DELETE", "/api/v1/people/{id}")]),
    (
        Need::SendToSession,
        &[
            ("PUT", "/api/v1/sessions/{id}/batches/{n}"),
            ("POST", "/api/v1/sessions/{id}/files"),
            ("PUT", "/api/v1/sessions/{id}/files"),
            ("PUT", "/api/v1/sessions/{id}/files/{filename}"),
            ("POST", "/api/v1/sessions/{id}/finish"),
        ],
    ),
    (
        Need::Scope(Scope::Ingest),
        &[
            ("GET", "/api/v1/destination"),
            ("POST", "/api/v1/sessions"),
            ("POST", "/api/v1/uploads"),
            ("PUT", "/api/v1/uploads"),
            ("POST", "/api/v1/uploads/"),
            ("PUT", "/api/v1/uploads/"),
            ("PUT", "/api/v1/uploads/{filename}"),
            ("POST", "/ingest"),
            ("POST", "/pyroscope/ingest"),
            ("POST", "/push.v1.PusherService/Push"),
            ("POST", "/v1/logs"),
            ("POST", "/v1/metrics"),
            ("POST", "/v1/traces"),
            ("POST", "/v1development/profiles"),
            ("POST", "/opentelemetry.proto.collector.logs.v1.LogsService/Export"),
            ("POST", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"),
            ("POST", "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"),
            ("POST", "/opentelemetry.proto.collector.trace.v1.TraceService/Export"),
        ],
    ),
    (Need::EditSession, &[("PATCH", "/api/v1/sessions/{id}"), ("DELETE", "/api/v1/sessions/{id}")]),
    // It pins, and a sender that could pin would escape every limit on what is stored.
    (Need::Scope(Scope::Edit), &[("POST", "/api/v1/recordings/{recording_id}/keep")]),
    (
        Need::Scope(Scope::Admin),
        &[
            ("GET", "/api/v1/audit"),
            ("GET", "/api/v1/grants"),
            ("POST", "/api/v1/grants"),
            ("DELETE", "/api/v1/grants/{id}"),
            ("DELETE", "/api/v1/sessions/{id}/shares"),
            ("POST", "/api/v1/projects"),
            ("PATCH", "/api/v1/projects/{name}"),
            ("POST", "/api/v1/scrape/targets"),
            ("DELETE", "/api/v1/scrape/targets/{id}"),
            ("GET", "/api/v1/tokens"),
            ("POST", "/api/v1/tokens"),
            ("DELETE", "/api/v1/tokens/{id}"),
            ("POST", "/api/v1/tracy/captures"),
            ("POST", "/api/v1/tracy/captures/{id}/stop"),
            ("POST", "/api/v1/tracy/targets"),
            ("DELETE", "/api/v1/tracy/targets/{id}"),
        ],
    ),
];

impl Need {
    /// `route` is the pattern that the request matched. A route that was left out of [`ROUTES`] needs admin in
    /// every project.
    pub fn of(method: &Method, route: &str) -> Self {
        Self::named(method, route).unwrap_or(Self::Everywhere(Scope::Admin))
    }

    fn named(method: &Method, route: &str) -> Option<Self> {
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        if method == "GET" && route.starts_with("/assets/") {
            return Some(Self::Nothing);
        }
        ROUTES.iter().find(|(_, routes)| routes.contains(&(method, route))).map(|(need, _)| *need)
    }

    pub fn scope(self) -> Option<Scope> {
        match self {
            Self::Nothing | Self::Token => None,
            Self::Scope(scope) | Self::Everywhere(scope) => Some(scope),
            Self::EditSession => Some(Scope::Edit),
            Self::ReadSession => Some(Scope::Read),
            Self::SendToSession => Some(Scope::Ingest),
        }
    }
}

/// Records in the OpenAPI document which scope each operation needs, and that it takes `project`.
pub fn document_scopes(document: &mut OpenApi) {
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme("basic", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    for (method, route, operation) in operations(document) {
        if let Some(scope) = Need::of(&method, route).scope() {
            let schemes = ["bearer", "basic"].map(|scheme| SecurityRequirement::new(scheme, [scope.to_string()]));
            operation.security = Some(schemes.into());
            let project = ProjectParam::into_params(|| None).into_iter().map(Into::into);
            operation.parameters.get_or_insert_default().extend(project);
        } else if Need::of(&method, route) == Need::Token {
            operation.security =
                Some(["bearer", "basic"].map(|scheme| SecurityRequirement::new(scheme, [""; 0])).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_names_its_scope() {
        let mut document = crate::api::documented_routes().into_openapi();
        assert!(document.paths.paths.len() > 50);
        for (method, route, _) in operations(&mut document) {
            assert!(Need::named(&method, route).is_some(), "add {method} {route} to ROUTES");
        }
    }

    #[test]
    fn no_route_is_named_twice() {
        let mut seen = std::collections::HashSet::new();
        for route in ROUTES.iter().flat_map(|(_, routes)| *routes) {
            assert!(seen.insert(route), "{route:?}");
        }
    }

    #[test]
    fn a_route_that_is_not_named_needs_admin() {
        for route in ["/api/v1/new", "/api/v1/sessions/{id}/new", "/api/v1/sessions/{id}/spans/new"] {
            assert_eq!(Need::of(&Method::GET, route), Need::Everywhere(Scope::Admin), "{route}");
        }
    }
}
