//! The HTTP API. A handler extracts, calls one function of ingest or query, and responds.
//!
//! Each module's `routes` lists its handlers, whose attributes make the OpenAPI document.

#![deny(clippy::disallowed_methods)]

mod compat;
mod middleware;
mod monitoring;
mod openapi;
mod problem;
mod request;
mod sign_in;
mod v1;
mod web;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, Uri};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::IntoResponse;
use axum::{Router, routing};
use compat::agents::otlp::Signal;
pub use compat::postgres;
pub use middleware::prefix::PathPrefix;
use middleware::rows::List;
pub use middleware::site::Site;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
pub use v1::ingest::rejections::Rejections;

use crate::access::Access;
use crate::error::{Code, Error};
use crate::ingest::Ingest;
use crate::ingest::sources::scrape::Scraper;
use crate::ingest::sources::tracy::Tracy;
use crate::query::Engine;
use crate::query::sql::Sql;

/// What every handler can reach. It has no store: sessions are read through the extractor `Queries`, and changed by
/// calls that take the projects of the request's `Permit`.
#[derive(Clone)]
pub struct App {
    pub access: Arc<Access>,
    pub site: Arc<Site>,
    pub ingest: Arc<Ingest>,
    pub engine: Arc<Engine>,
    pub sql: Arc<Sql>,
    pub tracy: Arc<Tracy>,
    pub scraper: Arc<Scraper>,
    pub rejections: Arc<Rejections>,
}

type Routes = OpenApiRouter<App>;

fn documented_routes() -> Routes {
    let version_1 = Routes::new()
        .merge(v1::access::routes())
        .merge(v1::audit::routes())
        .merge(v1::grants::routes())
        .merge(v1::people::routes())
        .merge(v1::query::across::routes())
        .merge(v1::query::combined::routes())
        .merge(v1::query::profile::routes())
        .merge(v1::download::routes())
        .merge(v1::live::routes())
        .merge(v1::login::routes())
        .merge(v1::query::events::routes())
        .merge(v1::projects::routes())
        .merge(v1::ingest::rejections::routes())
        .merge(v1::recordings::routes())
        .merge(v1::ingest::scrape::routes())
        .merge(v1::sessions::routes())
        .merge(v1::shares::routes())
        .merge(v1::sql::routes())
        .merge(v1::ingest::streams::routes())
        .merge(v1::tokens::routes())
        .merge(v1::ingest::tracy::routes())
        .merge(v1::query::timeline::routes())
        .merge(v1::ingest::uploads::routes());
    Routes::with_openapi(openapi::Document::openapi())
        .nest("/api/v1", version_1)
        .merge(compat::agents::routes())
        .merge(compat::grafana::routes())
        .merge(monitoring::routes())
}

pub fn router(app: App) -> Router {
    let (router, mut document) = documented_routes().split_for_parts();
    openapi::document_errors(&mut document);
    middleware::policy::document_scopes(&mut document);
    let lists = Arc::new(middleware::rows::ListRoutes::find(&mut document));
    let parameters = Arc::new(middleware::parameters::KnownParameters::of(&document));
    let document = axum::body::Bytes::from(document.to_json().expect("the document is plain data"));

    let router = router
        .route_layer(from_fn_with_state((lists, app.clone()), middleware::rows::write_lists))
        .route_layer(from_fn_with_state(parameters, middleware::parameters::refuse_unknown_parameters))
        .route("/api/openapi.json", routing::get(async move || ([("content-type", "application/json")], document)))
        .merge(web::routes())
        .merge(sign_in::routes())
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(from_fn_with_state(app.engine.budget.clone(), middleware::replies::count_until_sent))
        // Each route that takes a body has its own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(app.clone(), middleware::authorize::authorize))
        .layer(CatchPanicLayer::custom(|_| Code::Internal.with("the server failed; its log says why").into_response()));
    with_outer_layers(router, &app).with_state(app)
}

/// A router that answers every request with `error`.
pub fn refusal_router(app: App, error: Error) -> Router {
    with_outer_layers(Router::new().fallback(async move || error), &app).with_state(app)
}

/// Adds the layers that must see every response, including a refusal that no handler was asked about.
fn with_outer_layers(router: Router<App>, app: &App) -> Router<App> {
    router
        .layer(from_fn(compat::grpc::unwrap_request))
        .layer(from_fn(compat::errors::translate_errors))
        .layer(from_fn_with_state(app.clone(), v1::ingest::rejections::record))
        .layer(from_fn(middleware::drain::drain_unread_body))
        .layer(from_fn_with_state(app.ingest.metrics.clone(), middleware::observe::observe))
        .layer(from_fn(compat::grpc::wrap_response))
        .layer(map_response(middleware::inert::make_inert))
}

async fn no_such_route(uri: Uri) -> Error {
    let refusal = Signal::of(uri.path()).and_then(|signal| signal.version_refusal());
    refusal.unwrap_or_else(|| {
        Code::NotFound.with(format!("there is no route {}; /api/openapi.json lists them", uri.path()))
    })
}

async fn no_such_method(method: Method, uri: Uri) -> Error {
    Code::MethodNotAllowed.with(format!("{} does not take {method}; /api/openapi.json lists what does", uri.path()))
}
