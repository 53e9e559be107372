//! Flame graphs, and the answers that span sessions: comparisons, trends and the regression gate.

use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{Budget, MAX_BUDGET_FILE_BYTES};
use tracedock_client::api::{Comparison, FlameDiff, FlameGraph, Gate, Trend};
use tracedock_model::SessionId;
use tracedock_model::limits::LimitExceeded;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Target;
use crate::api::request::{Id, Query, TimeOfDay, read_batch};
use crate::api::v1::sessions::{SessionParams, parse_selector};
use crate::api::{App, List, Routes};
use crate::error::{Code, Error, Result};
use crate::query::{
    self, CompareParams, Drawing, Figure, FlameParams, FlameQuery, GateParams, Paging, ProfileParams, Queries, Scope,
    Selection, SessionLimit, SpanParams, StackFilter, TrendParams, WholeList,
};
use crate::store::SessionFilter;

const DEFAULT_MERGED_SESSIONS: usize = 100;
const DEFAULT_SEARCHED_SESSIONS: usize = 10_000;
const DEFAULT_COMPARED_SESSIONS: usize = 20;
const DEFAULT_TREND_SESSIONS: usize = 1000;
/// The drawing's own script and style may run, and can load nothing. The sandbox gives it an origin of its own, away
/// from the page's token and sign-in. Its search asks for the text in a dialog.
const SVG_POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; sandbox allow-scripts allow-modals";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_flamegraph))
        .routes(routes!(merge_flamegraphs))
        .routes(routes!(compare_flamegraphs))
        .routes(routes!(compare_sessions))
        .routes(routes!(get_trend))
        .routes(routes!(check_session, check_session_with_budgets))
}

impl<T: Serialize> IntoResponse for Drawing<T> {
    fn into_response(self) -> Response {
        match self {
            Self::Json(graph) => Json(graph).into_response(),
            Self::Svg(svg) => {
                ([(CONTENT_TYPE, "image/svg+xml"), (CONTENT_SECURITY_POLICY, SVG_POLICY)], svg).into_response()
            }
        }
    }
}

impl<S: Sync> FromRequestParts<S> for FlameQuery {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let filter = StackFilter::from_request_parts(parts, state).await?;
        Ok(Self { filter, shape: Query::from_request_parts(parts, state).await?.0 })
    }
}

/// A session's flame graph, from its samples or its nested spans.
#[utoipa::path(get, path = "/sessions/{id}/flamegraph", tag = "analysis", params(Id, ProfileParams, FlameParams, Scope),
    responses((status = OK, content((FlameGraph = "application/json"), (String = "image/svg+xml")))))]
async fn get_flamegraph(Target { queries, audience, id }: Target, flame: FlameQuery) -> Result<Drawing<FlameGraph>> {
    queries.across_for(audience, move |reader| query::flamegraph(reader, &Selection::Ids(vec![id]), &flame)).await
}

/// The sum of the flame graphs of the sessions that match.
///
/// Of a rolling session, `from` and `to` take the events between them, whenever it was created.
///
/// With `span_id` or `trace_id` it has only the samples that were taken in that span or trace. `max_sessions` is then
/// the most sessions to search, 10,000 by default.
#[utoipa::path(get, path = "/flamegraph", tag = "analysis",
    params(SessionParams, SessionLimit, SpanParams, ProfileParams, FlameParams, Scope),
    responses((status = OK, content((FlameGraph = "application/json"), (String = "image/svg+xml")))))]
async fn merge_flamegraphs(
    queries: Queries,
    Query(sessions): Query<SessionParams>,
    Query(limit): Query<SessionLimit>,
    Query(span): Query<SpanParams>,
    flame: FlameQuery,
) -> Result<Drawing<FlameGraph>> {
    let filter = sessions.into_filter()?;
    if span.is_given() {
        let limit = limit.or(DEFAULT_SEARCHED_SESSIONS)?;
        return queries.across(move |reader| query::span_flamegraph(reader, &span, filter, limit, flame)).await;
    }
    let selection = Selection::During(filter.into(), limit.or(DEFAULT_MERGED_SESSIONS)?);
    queries.across(move |reader| query::flamegraph(reader, &selection, &flame)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sides {
    /// Before: a session's id, several with commas between them, or a selector. A selector leaves out the head's sessions, and unless it names `service_name`
    /// it takes those of the head's own service, if there are any.
    base: String,
    /// After, in the same forms.
    head: String,
    /// A base selector takes only sessions created before this: RFC 3339, milliseconds since 1970, or `now-6h`.
    #[param(value_type = Option<String>)]
    base_to: Option<TimeOfDay>,
    /// A selector takes only sessions in this state. The default is `complete`, since a session that lacks events
    /// would pass for a faster one.
    #[param(inline)]
    state: Option<tracedock_model::State>,
}

impl Sides {
    fn select(&self, limit: &SessionLimit) -> Result<[Selection; 2]> {
        let limit = limit.or(DEFAULT_COMPARED_SESSIONS)?;
        let side = |name: &str, text: &str, created_to: Option<Timestamp>| -> Result<Selection> {
            if let Ok(ids) = text.split(',').unique().map(str::parse).collect::<Result<Vec<_>, _>>() {
                let excess = format!("{name} has {} ids, and max_sessions is {limit}", ids.len());
                return if ids.len() <= limit {
                    Ok(Selection::Ids(ids))
                } else {
                    Err(Code::InvalidRequest.with(excess))
                };
            }
            let filter = selector_filter(name, text, "a session's id or a selector")?;
            let state = self.state.or(Some(tracedock_model::State::Complete));
            Ok(Selection::Newest(SessionFilter { state, created_to, ..filter }.into(), limit))
        };
        Ok([side("base", &self.base, self.base_to.map(|time| time.0))?, side("head", &self.head, None)?])
    }
}

/// Parses a parameter's selector. Blank text is refused: an unset shell variable gives it, and it would match every
/// session.
pub(super) fn selector_filter(parameter: &str, text: &str, expected: &str) -> Result<SessionFilter> {
    let invalid = |why: &str| Code::InvalidRequest.with(format!("{parameter} must be {expected}: {why}"));
    if text.trim().is_empty() {
        return Err(invalid("it is empty"));
    }
    let selector = parse_selector(text).map_err(|error| invalid(&error.detail))?;
    Ok(SessionFilter { selector, ..SessionFilter::default() })
}

/// A differential flame graph. The SVG has the widths of head, coloured by the change in each frame's own value.
#[utoipa::path(get, path = "/compare/flamegraph", tag = "analysis",
    params(Sides, SessionLimit, ProfileParams, FlameParams, Scope),
    responses((status = OK, content((FlameDiff = "application/json"), (String = "image/svg+xml")))))]
async fn compare_flamegraphs(
    queries: Queries,
    Query(sides): Query<Sides>,
    Query(limit): Query<SessionLimit>,
    flame: FlameQuery,
) -> Result<Drawing<FlameDiff>> {
    let sides = sides.select(&limit)?;
    queries.across(move |reader| query::flame_diff(reader, &sides, &flame)).await
}

/// Compare the spans or functions of two sides, name by name.
#[utoipa::path(get, path = "/compare", tag = "analysis", params(Sides, SessionLimit, CompareParams, Scope, Paging),
    responses((status = OK, body = Comparison)))]
async fn compare_sessions(
    queries: Queries,
    Query(sides): Query<Sides>,
    Query(limit): Query<SessionLimit>,
    Query(params): Query<CompareParams>,
    Query(scope): Query<Scope>,
    paging: Paging,
) -> Result<List> {
    let sides = sides.select(&limit)?;
    let comparison = queries.across(move |reader| query::compare(reader, &sides, &params, &scope, &paging)).await?;
    Ok(List::new(comparison, |comparison| (&comparison.items, comparison.next_cursor.as_deref())))
}

/// One statistic of a name in each session that matches, and the sessions at which its level changed.
#[utoipa::path(get, path = "/trend", tag = "analysis", params(SessionParams, SessionLimit, Figure, TrendParams),
    responses((status = OK, body = Trend)))]
async fn get_trend(
    queries: Queries,
    Query(sessions): Query<SessionParams>,
    Query(limit): Query<SessionLimit>,
    Query(figure): Query<Figure>,
    Query(params): Query<TrendParams>,
    whole_list: Option<Extension<WholeList>>,
) -> Result<List> {
    // A CSV file cannot say that older sessions were left out, so by default it takes them all.
    let takes_all = whole_list.is_some() && limit.max_sessions.is_none();
    let limit = if takes_all { u32::MAX as usize } else { limit.or(DEFAULT_TREND_SESSIONS)? };
    let selection = Selection::Newest(sessions.into_filter()?.into(), limit);
    let trend = queries.across(move |reader| query::trend(reader, &selection, figure, &params)).await?;
    Ok(List::new(trend, |trend| (&trend.items, None)))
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

type CheckRequest = (Queries, Query<CheckTarget>, Query<GateParams>);

/// Judge whether a session is slower than recent baseline sessions, or breaks a budget.
#[utoipa::path(get, path = "/check", tag = "analysis", params(CheckTarget, GateParams),
    responses((status = OK, body = Gate)))]
async fn check_session(request: CheckRequest) -> Result<List> {
    check(request, None).await
}

/// The same, with a file of budgets as the body: one on each line, with comments after `#`.
#[utoipa::path(post, path = "/check", tag = "analysis", params(CheckTarget, GateParams),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = Gate)))]
async fn check_session_with_budgets(State(app): State<App>, request: CheckRequest, body: Body) -> Result<List> {
    let too_large = LimitExceeded::fixed("a file of budgets", format!("{MAX_BUDGET_FILE_BYTES} bytes"));
    let (file, _room) = read_batch(&app.ingest, body, MAX_BUDGET_FILE_BYTES, too_large).await?;
    check(request, Some(file)).await
}

async fn check((queries, Query(target), Query(params)): CheckRequest, file: Option<Bytes>) -> Result<List> {
    let baseline = target.baseline.map(|selector| selector_filter("baseline", &selector, "a selector")).transpose()?;
    let judge = move |reader: &query::Reader| {
        let budgets = file.as_deref().map_or(Ok(Vec::new()), Budget::read_all);
        let mut budgets =
            budgets.map_err(|error| Code::InvalidRequest.with(format!("bad file of budgets: {error}")))?;
        for budget in target.budget.iter().map(|text| Budget::parse(text)) {
            budgets.push(budget.map_err(|error| Code::InvalidRequest.with(format!("bad budget: {error}")))?);
        }
        query::gate(reader, target.session, baseline.clone(), &budgets, &params)
    };
    Ok(List::new(queries.across(judge).await?, |gate| (&gate.items, gate.next_cursor.as_deref())))
}
