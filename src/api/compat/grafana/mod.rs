//! The calls of Pyroscope's `querier.v1.QuerierService` that Grafana's data source makes.

mod schema;

use axum::extract::State;
use schema::{
    FlameGraph, LabelNamesRequest, LabelValuesRequest, Level, Names, Point, ProfileType, ProfileTypes, Series,
    SeriesRequest, SeriesResponse, StacktracesRequest, StacktracesResponse,
};
use tracedock_formats::push::pyroscope::LabelPair;
use tracedock_model::{Matcher, Selector};
use utoipa_axum::routes;

use super::connect::Proto;
use crate::api::v1::sessions::parse_selector;
use crate::api::{App, Routes};
use crate::error::{Code, Result};
use crate::query::pyroscope::{self, Levels, SeriesQuery, Target};

const DEFAULT_MAX_NODES: usize = 8192;
const MAX_SELECTORS: usize = 16;
const MAX_GROUP_BY: usize = 16;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(profile_types))
        .routes(routes!(label_names))
        .routes(routes!(label_values))
        .routes(routes!(select_series))
        .routes(routes!(select_merge_stacktraces))
}

/// The sessions and the time range that a request selects. An `end` of 0 means that the request gave none.
fn target(selectors: &[String], start: i64, end: i64) -> Result<Target> {
    refuse_if(selectors.len() > MAX_SELECTORS, &format!("more than {MAX_SELECTORS} selectors"))?;
    let mut selector = Selector::default();
    for text in selectors {
        // For a dashboard's variables, some versions of Grafana put the profile type where a metric's name would be.
        let (profile_type, labels) = text.split_at(text.find('{').filter(|at| !text[..*at].contains('=')).unwrap_or(0));
        if !profile_type.trim().is_empty() {
            selector.matchers.push(Matcher::equals("__profile_type__", profile_type.trim()));
        }
        selector.matchers.append(&mut parse_selector(labels)?.matchers);
        refuse_if(selector.is_too_large(), "selectors whose regular expressions are this large together")?;
    }
    let to_ms = if end == 0 { i64::MAX } else { end };
    if start > to_ms {
        return Err(Code::InvalidRequest.with(format!("start ({start}) is after end ({end})")));
    }
    Ok(Target { selector, from_ms: start, to_ms })
}

/// Refuses an option that is not supported. Ignoring it would show wrong data that looks right.
fn refuse_if(is_given: bool, what: &str) -> Result<()> {
    if is_given { Err(Code::InvalidRequest.with(format!("Tracedock does not support {what}"))) } else { Ok(()) }
}

/// The profile types of all sessions. The range is ignored, since Grafana often asks about the last hour alone.
#[utoipa::path(post, path = "/querier.v1.QuerierService/ProfileTypes", tag = "grafana",
    request_body(content(("application/proto"))), responses((status = OK, content_type = "application/proto")))]
async fn profile_types(State(app): State<App>, _: Proto<()>) -> Result<Proto<ProfileTypes>> {
    let everything = target(&[], i64::MIN, i64::MAX)?;
    let ids = app.queries.across(move |reader| pyroscope::label_values(reader, &everything, "__profile_type__"));
    let describe = |id: String| {
        let mut parts = id.split(':');
        let [name, sample_type, sample_unit, period_type, period_unit] =
            std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned());
        ProfileType { id, name, sample_type, sample_unit, period_type, period_unit }
    };
    Ok(Proto(ProfileTypes { types: ids.await?.into_iter().map(describe).collect() }))
}

/// The names of the labels of sessions and of their samples.
#[utoipa::path(post, path = "/querier.v1.QuerierService/LabelNames", tag = "grafana",
    request_body(content(("application/proto"))), responses((status = OK, content_type = "application/proto")))]
async fn label_names(State(app): State<App>, Proto(request): Proto<LabelNamesRequest>) -> Result<Proto<Names>> {
    let target = target(&request.matchers, request.start, request.end)?;
    Ok(Proto(Names { names: app.queries.across(move |reader| pyroscope::label_names(reader, &target)).await? }))
}

/// The values of one label.
#[utoipa::path(post, path = "/querier.v1.QuerierService/LabelValues", tag = "grafana",
    request_body(content(("application/proto"))), responses((status = OK, content_type = "application/proto")))]
async fn label_values(State(app): State<App>, Proto(request): Proto<LabelValuesRequest>) -> Result<Proto<Names>> {
    let target = target(&request.matchers, request.start, request.end)?;
    let name = request.name;
    let names = app.queries.across(move |reader| pyroscope::label_values(reader, &target, &name)).await?;
    Ok(Proto(Names { names }))
}

/// A profile type's values over time.
#[utoipa::path(post, path = "/querier.v1.QuerierService/SelectSeries", tag = "grafana",
    request_body(content(("application/proto"))), responses((status = OK, content_type = "application/proto")))]
async fn select_series(State(app): State<App>, Proto(request): Proto<SeriesRequest>) -> Result<Proto<SeriesResponse>> {
    let SeriesRequest { profile_type, label_selector, start, end, group_by, step_seconds, .. } = request;
    refuse_if(!request.stack_trace_selector.is_empty(), "the call site selector")?;
    refuse_if(request.aggregation != 0, "any aggregation but the sum")?;
    refuse_if(group_by.len() > MAX_GROUP_BY, &format!("grouping by more than {MAX_GROUP_BY} labels"))?;
    refuse_if(!(0.001..1e12).contains(&step_seconds), &format!("a step of {step_seconds} s; the least is 0.001"))?;
    let target = target(&[label_selector], start, end)?;
    let step_ms = (step_seconds * 1000.0).round() as i64;
    let limit = usize::try_from(request.limit).ok().filter(|limit| *limit > 0);
    let query = SeriesQuery { profile_type, group_by, step_ms, limit };
    let series = app.queries.across(move |reader| pyroscope::series(reader, target, &query)).await?;
    let series = series.into_iter().map(|(labels, points)| Series {
        labels: labels.into_iter().map(|(name, value)| LabelPair { name, value }).collect(),
        points: points.into_iter().map(|(timestamp, value)| Point { value, timestamp }).collect(),
    });
    Ok(Proto(SeriesResponse { series: series.collect() }))
}

/// The merged flame graph of all that matches.
#[utoipa::path(post, path = "/querier.v1.QuerierService/SelectMergeStacktraces", tag = "grafana",
    request_body(content(("application/proto"))), responses((status = OK, content_type = "application/proto")))]
async fn select_merge_stacktraces(
    State(app): State<App>,
    Proto(request): Proto<StacktracesRequest>,
) -> Result<Proto<StacktracesResponse>> {
    refuse_if(!request.stack_trace_selector.is_empty(), "the call site selector")?;
    refuse_if(!request.profile_id_selector.is_empty(), "the profile id selector; select by the label session_id")?;
    refuse_if(!request.trace_id_selector.is_empty(), "the trace id selector")?;
    refuse_if(!request.span_selector.is_empty(), "the span selector; select by the label span_id")?;
    refuse_if(!matches!(request.format, 0 | 1), "any format but the flame graph")?;
    let StacktracesRequest { profile_type, label_selector, start, end, max_nodes, .. } = request;
    let target = target(&[label_selector], start, end)?;
    let max_nodes = if max_nodes == 0 { DEFAULT_MAX_NODES } else { max_nodes.try_into().unwrap_or(usize::MAX) };
    let levels = app.queries.across(move |reader| pyroscope::flame_graph(reader, &target, &profile_type, max_nodes));
    let flame_graph = levels.await?.map(|Levels { names, levels, total, max_self }| {
        let levels = levels.into_iter().map(|values| Level { values }).collect();
        FlameGraph { names, levels, total, max_self }
    });
    Ok(Proto(StacktracesResponse { flame_graph }))
}
