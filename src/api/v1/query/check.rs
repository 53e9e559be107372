//! The regression gate.

use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;
use tracedock_analysis::{Budget, MAX_BUDGET_FILE_BYTES};
use tracedock_client::api::Gate;
use tracedock_model::SessionId;
use tracedock_model::limits::LimitExceeded;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::across::selector_filter;
use crate::api::middleware::rows::List;
use crate::api::request::body::read_batch;
use crate::api::request::extract::Query;
use crate::api::{App, Routes};
use crate::error::{Code, Result};
use crate::query;
use crate::query::GateParams;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(check_session, check_session_with_budgets))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CheckTarget {
    /// The id of the session to judge.
    #[param(value_type = String)]
    session: SessionId,
    /// A selector for the sessions to compare with. The session itself is never one of them. Unless it names
    /// `service_name`, it takes those of the session's own service, if there are any.
    baseline: Option<String>,
    /// A fixed bound, such as `p99(Frame) < 16ms`. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    budget: Vec<String>,
}

/// Judge whether a session is slower than recent baseline sessions, or breaks a budget.
#[utoipa::path(get, path = "/check", tag = "analysis", params(CheckTarget, GateParams),
    responses((status = OK, body = Gate)))]
async fn check_session(
    State(app): State<App>,
    Query(target): Query<CheckTarget>,
    Query(params): Query<GateParams>,
) -> Result<List> {
    check(&app, target, params, None).await
}

/// The same, with a file of budgets as the body: one on each line, with comments after `#`.
#[utoipa::path(post, path = "/check", tag = "analysis", params(CheckTarget, GateParams),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = Gate)))]
async fn check_session_with_budgets(
    State(app): State<App>,
    Query(target): Query<CheckTarget>,
    Query(params): Query<GateParams>,
    body: Body,
) -> Result<List> {
    let too_large = LimitExceeded::fixed("a file of budgets", format!("{MAX_BUDGET_FILE_BYTES} bytes"));
    let (file, _room) = read_batch(&app.ingest, body, MAX_BUDGET_FILE_BYTES, too_large).await?;
    check(&app, target, params, Some(file)).await
}

async fn check(app: &App, target: CheckTarget, params: GateParams, file: Option<bytes::Bytes>) -> Result<List> {
    let baseline = target.baseline.map(|selector| selector_filter("baseline", &selector, "a selector")).transpose()?;
    let judge = move |reader: &query::Reader| {
        let in_file = file.as_deref().map(Budget::read_all).transpose();
        let in_file = in_file.map_err(|error| Code::InvalidRequest.with(format!("bad file of budgets: {error}")))?;
        let mut budgets = in_file.unwrap_or_default();
        for text in &target.budget {
            budgets
                .push(Budget::parse(text).map_err(|error| Code::InvalidRequest.with(format!("bad budget: {error}")))?);
        }
        query::gate(reader, target.session, baseline.clone(), &budgets, &params)
    };
    Ok(List::new(app.queries.across(judge).await?, |gate| (&gate.items, gate.next_cursor.as_deref())))
}
