//! The HTTP API. A handler extracts, calls one function of ingest or query, and responds.
//!
//! Each module's `routes` lists its handlers, whose attributes make the OpenAPI document.

mod agents;
mod analysis;
mod body;
mod check;
mod code;
mod download;
mod extract;
mod grafana;
mod guard;
mod live;
mod observe;
mod operations;
mod parameters;
mod policy;
mod prefix;
mod problem;
mod queries;
mod read_ahead;
mod rejections;
mod replies;
mod resources;
mod rows;
mod rpc;
mod sessions;
mod streams;
mod time;
mod timeline;
mod tokens;
mod tracy;
mod uploads;
mod web;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, Uri};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::IntoResponse;
use axum::{Router, routing};
pub use prefix::PathPrefix;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::access::Access;
use crate::error::{Code, Error};
use crate::ingest::Ingest;
use crate::ingest::tracy::Tracy;
use crate::query::Queries;

/// What every handler can reach.
#[derive(Clone)]
pub struct App {
    pub access: Arc<Access>,
    pub ingest: Arc<Ingest>,
    pub queries: Arc<Queries>,
    pub tracy: Arc<Tracy>,
    pub rejections: Arc<rejections::Rejections>,
}

type Routes = OpenApiRouter<App>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Tracedock",
        description = "A profiling capture server. Times named `*_ns` are offsets from a session's start."
    ),
    components(schemas(problem::Problem))
)]
struct Document;

fn documented_routes() -> Routes {
    let version_1 = Routes::new()
        .merge(analysis::routes())
        .merge(check::routes())
        .merge(code::routes())
        .merge(download::routes())
        .merge(live::routes())
        .merge(queries::routes())
        .merge(rejections::routes())
        .merge(resources::routes())
        .merge(sessions::routes())
        .merge(streams::routes())
        .merge(tokens::routes())
        .merge(tracy::routes())
        .merge(timeline::routes())
        .merge(uploads::routes());
    Routes::with_openapi(Document::openapi())
        .nest("/api/v1", version_1)
        .merge(agents::routes())
        .merge(grafana::routes())
        .merge(operations::routes())
}

pub fn router(app: App) -> Router {
    let (router, mut document) = documented_routes().split_for_parts();
    problem::document_errors(&mut document);
    policy::document_scopes(&mut document);
    let lists = Arc::new(rows::ListRoutes::find(&mut document));
    let parameters = Arc::new(parameters::KnownParameters::of(&document));
    let document = axum::body::Bytes::from(document.to_json().expect("the document is plain data"));

    router
        .route_layer(from_fn_with_state((lists, app.clone()), rows::flatten_lists))
        .route_layer(from_fn_with_state(parameters, parameters::refuse_unknown_parameters))
        .route("/api/openapi.json", routing::get(async move || ([("content-type", "application/json")], document)))
        .merge(web::routes())
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(from_fn_with_state(app.queries.budget.clone(), replies::count_until_sent))
        // Each route that takes a body has its own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(app.access.clone(), guard::authorize))
        .layer(CatchPanicLayer::custom(|_| Code::Internal.with("the server failed; its log says why").into_response()))
        .layer(from_fn(rpc::reshape_errors))
        .layer(from_fn_with_state(app.clone(), rejections::record))
        .layer(from_fn(body::drain_unread_body))
        .layer(from_fn_with_state(app.ingest.metrics.clone(), observe::observe))
        .with_state(app)
}

/// Answers every request with this error.
pub fn refusing(app: &App, error: Error) -> Router {
    Router::new()
        .fallback(async move || error)
        .layer(from_fn(rpc::reshape_errors))
        .layer(from_fn_with_state(app.clone(), rejections::record))
        .layer(from_fn(body::drain_unread_body))
        .layer(from_fn_with_state(app.ingest.metrics.clone(), observe::observe))
}

async fn no_such_route(uri: Uri) -> Error {
    Code::NotFound.with(format!("there is no route {}; /api/openapi.json lists them", uri.path()))
}

async fn no_such_method(method: Method, uri: Uri) -> Error {
    Code::MethodNotAllowed.with(format!("{} does not take {method}; /api/openapi.json lists what does", uri.path()))
}
