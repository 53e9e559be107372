//! The uploads and pushes that this server refused lately. Agents drop such answers silently.
//!
//! The list is in memory, because a database that is full or away is one of the causes that it must show.

use std::collections::VecDeque;
use std::net::SocketAddr;

use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::Method;
use axum::http::header::USER_AGENT;
use axum::middleware::Next;
use axum::response::Response;
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use tracedock_client::api::Page;
use tracedock_model::Project;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::{Permit, Scope};
use crate::api::compat::agents::otlp::Signal;
use crate::api::middleware::authorize::SentTo;
use crate::api::middleware::policy::Need;
use crate::api::request::Query;
use crate::api::{App, List, Routes};
use crate::error::{Error, Result};
use crate::query::Paging;

const MAX_REJECTIONS: usize = 1000;
const MAX_TEXT_BYTES: usize = 512;
/// The methods by which OTLP, Pyroscope and Jaeger send data.
const SENDING_METHODS: [&str; 3] = ["Export", "Push", "PostSpans"];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_rejections))
}

/// An extension of an answer that reports success although a part of the request was refused.
#[derive(Clone)]
pub struct PartlyRefused(pub Error);

/// Newest first.
#[derive(Default)]
pub struct Rejections(Mutex<VecDeque<Rejection>>);

#[derive(Clone, Serialize, ToSchema)]
struct Rejection {
    /// The time of the latest such refusal.
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    first_time: Timestamp,
    count: u64,
    #[serde(flatten)]
    case: Case,
}

/// Refusals that agree in all these fields are counted as one item, so that one sender cannot push the others out.
#[derive(Clone, PartialEq, Serialize, ToSchema)]
struct Case {
    /// Null unless the request could touch only one. Such an item is listed only for those who read every project.
    project: Option<Project>,
    /// The IP address that the request came from.
    sender: Option<String>,
    user_agent: Option<String>,
    /// The request's `name` parameter.
    name: Option<String>,
    /// Empty if the connection failed before any request.
    path: String,
    /// 200 if only a part was refused. For gRPC it is the HTTP status that the call's outcome stands for.
    status: u16,
    code: &'static str,
    detail: String,
}

impl Rejections {
    /// Lists a connection that fails before any request.
    pub fn add_connection(&self, peer: SocketAddr, error: &Error) {
        let (code, status) = error.code.describe();
        let sender = Some(peer.ip().to_canonical().to_string());
        let detail = error.detail.clone();
        self.add(Case {
            project: None,
            sender,
            user_agent: None,
            name: None,
            path: String::new(),
            status,
            code,
            detail,
        });
    }

    fn add(&self, case: Case) {
        let time = Timestamp::now();
        let mut list = self.0.lock();
        let earlier = list.iter().position(|known| known.case == case).and_then(|index| list.remove(index));
        let (first_time, count) = earlier.map_or((time, 0), |earlier| (earlier.first_time, earlier.count));
        list.push_front(Rejection { time, first_time, count: count + 1, case });
        if list.len() > MAX_REJECTIONS {
            // The project with the most items loses one, so that no project can push out another's.
            let counts = list.iter().counts_by(|known| &known.case.project);
            let oldest = list.iter().position_max_by_key(|known| counts[&known.case.project]);
            list.remove(oldest.expect("the list is full"));
        }
    }
}

pub async fn record(State(app): State<App>, request: Request, next: Next) -> Response {
    let is_sending = match request.extensions().get::<MatchedPath>() {
        Some(route) => Need::of(request.method(), route.as_str()).scope() == Some(Scope::Ingest),
        // A POST or PUT to no route is probably from an agent with a wrong URL.
        None => matches!(*request.method(), Method::POST | Method::PUT),
    };
    if !is_sending {
        return next.run(request).await;
    }
    let uri = request.uri().clone();
    let user_agent = request.headers().get(USER_AGENT).cloned();
    let sender = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|address| address.ip().to_canonical());
    let response = next.run(request).await;
    let partly_refused = response.extensions().get().map(|PartlyRefused(error)| error);
    if let Some(error) = response.extensions().get::<Error>().or(partly_refused) {
        let truncated = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        let query: Vec<(String, String)> =
            serde_html_form::from_str(uri.query().unwrap_or_default()).unwrap_or_default();
        if is_for_data(uri.path()) {
            app.ingest.metrics.rejections.inc();
        }
        app.rejections.add(Case {
            project: response.extensions().get().map(|SentTo(project)| project.clone()),
            sender: sender.map(|address| address.to_string()),
            user_agent: user_agent.map(|agent| truncated(&String::from_utf8_lossy(agent.as_bytes()))),
            name: query.iter().find(|(key, _)| key == "name").map(|(_, name)| truncated(name)),
            path: truncated(uri.path()),
            status: response.status().as_u16(),
            code: error.code.describe().0,
            detail: truncated(&error.detail),
        });
    }
    response
}

/// Whether a refusal loses data that the server exists to keep. An alert watches the count of those.
fn is_for_data(path: &str) -> bool {
    if let Some(signal) = Signal::of(path) {
        return !signal.is_unwanted();
    }
    // Every call of gRPC or Connect is a POST, also a query or a health check. Its path ends in `/package.Service/Method`.
    let (service, method) = path.rsplit_once('/').unwrap_or_default();
    let is_call = service.contains('.') && method.starts_with(char::is_uppercase);
    !is_call || SENDING_METHODS.contains(&method)
}

/// List the uploads, batches and pushes that this server has refused since it started: the latest 1000, newest first.
#[utoipa::path(get, path = "/rejections", tag = "agents", params(Paging), responses((status = OK, body = Page<Rejection>)))]
async fn list_rejections(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    let sees_all = app.access.are_all(&permit.projects);
    let is_visible =
        |known: &&Rejection| sees_all || known.case.project.as_ref().is_some_and(|it| permit.projects.contains(it));
    Ok(List::page(paging.slice(app.rejections.0.lock().iter().filter(is_visible))?.map(Rejection::clone)))
}
