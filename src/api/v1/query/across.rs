//! Flame graphs, and the answers that span sessions: comparisons and trends.

use axum::extract::{FromRequestParts, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tracedock_client::api::{Calls, Comparison, FlameDiff, FlameGraph, Trend};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Target;
use crate::api::middleware::rows::List;
use crate::api::request::extract::{Id, Query};
use crate::api::v1::sessions::{SessionParams, parse_selector};
use crate::api::{App, Routes};
use crate::error::{Code, Error, Result};
use crate::query;
use crate::query::{
    Audience, CallsParams, CompareParams, Drawing, Figure, FlameParams, FlameQuery, Paging, ProfileParams, Scope,
    Selection, SessionLimit, TrendParams, WholeList,
};
use crate::store::SessionFilter;

const DEFAULT_MERGED_SESSIONS: usize = 100;
const DEFAULT_COMPARED_SESSIONS: usize = 20;
const DEFAULT_TREND_SESSIONS: usize = 1000;
/// The drawing's own script and style may run, and can load nothing.
const SVG_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_flamegraph))
        .routes(routes!(merge_flamegraphs))
        .routes(routes!(compare_flamegraphs))
        .routes(routes!(get_calls))
        .routes(routes!(compare_sessions))
        .routes(routes!(get_trend))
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
        Ok(Self {
            profile: Query::from_request_parts(parts, state).await?.0,
            scope: Query::from_request_parts(parts, state).await?.0,
            shape: Query::from_request_parts(parts, state).await?.0,
        })
    }
}

/// A session's flame graph, from its samples or its nested spans.
#[utoipa::path(get, path = "/sessions/{id}/flamegraph", tag = "analysis", params(Id, ProfileParams, FlameParams, Scope),
    responses((status = OK, content((FlameGraph = "application/json"), (String = "image/svg+xml")))))]
async fn get_flamegraph(
    State(app): State<App>,
    Id(id): Id,
    audience: Audience,
    flame: FlameQuery,
) -> Result<Drawing<FlameGraph>> {
    app.queries.across_for(audience, move |reader| query::flamegraph(reader, &Selection::One(id), &flame)).await
}

/// The sum of the flame graphs of the sessions that match.
///
/// Of a rolling session, `from` and `to` take the events between them, whenever it was created.
#[utoipa::path(get, path = "/flamegraph", tag = "analysis",
    params(SessionParams, SessionLimit, ProfileParams, FlameParams, Scope),
    responses((status = OK, content((FlameGraph = "application/json"), (String = "image/svg+xml")))))]
async fn merge_flamegraphs(
    State(app): State<App>,
    Query(sessions): Query<SessionParams>,
    Query(limit): Query<SessionLimit>,
    flame: FlameQuery,
) -> Result<Drawing<FlameGraph>> {
    let selection = Selection::During(sessions.into_filter()?.into(), limit.or(DEFAULT_MERGED_SESSIONS)?);
    app.queries.across(move |reader| query::flamegraph(reader, &selection, &flame)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sides {
    /// Before: a session's id, or a selector. A selector leaves out the head's sessions, and unless it names `service_name`
    /// it takes those of the head's own service, if there are any.
    base: String,
    /// After: a session's id, or a selector.
    head: String,
    /// A selector takes only sessions in this state. The default is `complete`, since a session that lacks events
    /// would pass for a faster one.
    #[param(inline)]
    state: Option<tracedock_model::State>,
}

impl Sides {
    fn select(&self, limit: &SessionLimit) -> Result<[Selection; 2]> {
        let limit = limit.or(DEFAULT_COMPARED_SESSIONS)?;
        let side = |name: &str, text: &str| -> Result<Selection> {
            if let Ok(id) = text.parse() {
                return Ok(Selection::One(id));
            }
            let filter = selector_filter(name, text, "a session's id or a selector")?;
            Ok(Selection::Newest(
                SessionFilter { state: self.state.or(Some(tracedock_model::State::Complete)), ..filter }.into(),
                limit,
            ))
        };
        Ok([side("base", &self.base)?, side("head", &self.head)?])
    }
}

/// Parses a parameter's selector. Blank text is refused: an unset shell variable gives it, and it would match every
/// session.
pub fn selector_filter(parameter: &str, text: &str, expected: &str) -> Result<SessionFilter> {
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
    State(app): State<App>,
    Query(sides): Query<Sides>,
    Query(limit): Query<SessionLimit>,
    flame: FlameQuery,
) -> Result<Drawing<FlameDiff>> {
    let sides = sides.select(&limit)?;
    app.queries.across(move |reader| query::flame_diff(reader, &sides, &flame)).await
}

/// The direct callers and callees of one function.
#[utoipa::path(get, path = "/sessions/{id}/calls", tag = "analysis", params(Id, CallsParams, ProfileParams, Scope, Paging),
    responses((status = OK, body = Calls)))]
async fn get_calls(
    target: Target,
    Query(params): Query<CallsParams>,
    Query(profile): Query<ProfileParams>,
    Query(scope): Query<Scope>,
    paging: Paging,
) -> Result<List> {
    let calls = target.run(move |view| query::calls(view, &profile, params, &scope, &paging)).await?;
    Ok(List::new(calls, |calls| (&calls.items, calls.next_cursor.as_deref())))
}

/// Compare the spans or functions of two sides, name by name.
#[utoipa::path(get, path = "/compare", tag = "analysis", params(Sides, SessionLimit, CompareParams, Scope, Paging),
    responses((status = OK, body = Comparison)))]
async fn compare_sessions(
    State(app): State<App>,
    Query(sides): Query<Sides>,
    Query(limit): Query<SessionLimit>,
    Query(params): Query<CompareParams>,
    Query(scope): Query<Scope>,
    paging: Paging,
) -> Result<List> {
    let sides = sides.select(&limit)?;
    let comparison = app.queries.across(move |reader| query::compare(reader, &sides, &params, &scope, &paging)).await?;
    Ok(List::new(comparison, |comparison| (&comparison.items, comparison.next_cursor.as_deref())))
}

/// One statistic of a name in each session that matches, and the sessions at which its level changed.
#[utoipa::path(get, path = "/trend", tag = "analysis", params(SessionParams, SessionLimit, Figure, TrendParams),
    responses((status = OK, body = Trend)))]
async fn get_trend(
    State(app): State<App>,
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
    let trend = app.queries.across(move |reader| query::trend(reader, &selection, figure, &params)).await?;
    Ok(List::new(trend, |trend| (&trend.items, None)))
}
