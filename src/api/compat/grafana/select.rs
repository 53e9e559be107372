//! The calls that read profiles: series, flame graphs, pprof profiles and differences.

use axum::response::Response;
use utoipa_axum::routes;

use super::{dot, label_pairs, pprof, refuse_if, target};
use crate::api::Routes;
use crate::api::compat::connect::{Call, Codec};
use crate::api::compat::schema::{
    DiffRequest, DiffResponse, FlameGraph, Level, Point, ProfileFormat, ProfileRequest, Series, SeriesRequest,
    SeriesResponse, SpanProfileRequest, StackTraceSelector, StacktracesRequest, StacktracesResponse, WrappedProfile,
};
use crate::error::{Code, Result};
use crate::query::pyroscope::{self, Levels, SeriesQuery, StackQuery};
use crate::query::{Queries, Reader, SampleIds};

const MAX_GROUP_BY: usize = 16;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(select_series))
        .routes(routes!(select_merge_stacktraces))
        .routes(routes!(select_merge_span_profile))
        .routes(routes!(select_merge_profile))
        .routes(routes!(diff))
}

fn call_site(selector: Option<StackTraceSelector>) -> Vec<String> {
    selector.unwrap_or_default().call_site.into_iter().map(|frame| frame.name).collect()
}

/// A request's `max_nodes`. It is 0 if none was given, and negative for all nodes.
pub fn node_limit(max_nodes: i64) -> Option<usize> {
    (max_nodes != 0).then(|| max_nodes.try_into().unwrap_or(usize::MAX))
}

fn stack_query(request: StacktracesRequest) -> Result<StackQuery> {
    refuse_if(!request.profile_id_selector.is_empty(), "the profile id selector; select by the label session_id")?;
    Ok(StackQuery {
        target: target(&[request.label_selector], request.start, request.end)?,
        profile_type: request.profile_type_id,
        ids: SampleIds::parse(&request.span_selector, &request.trace_id_selector)?,
        call_site: call_site(request.stack_trace_selector),
        max_nodes: node_limit(request.max_nodes),
    })
}

impl<const SIDES: usize> From<Levels<SIDES>> for FlameGraph {
    fn from(Levels { names, levels, totals, max_self }: Levels<SIDES>) -> Self {
        let levels = levels.into_iter().map(|values| Level { values }).collect();
        let [left_ticks, right_ticks] = <[i64; 2]>::try_from(&totals[..]).unwrap_or_default();
        Self { names, levels, total: totals.iter().sum(), max_self, left_ticks, right_ticks }
    }
}

/// A profile type's values over time.
#[utoipa::path(post, path = "/querier.v1.QuerierService/SelectSeries", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn select_series(queries: Queries, Call(codec, request): Call<SeriesRequest>) -> Result<Response> {
    let SeriesRequest { profile_type_id, label_selector, start, end, group_by, step, .. } = request;
    refuse_if(!call_site(request.stack_trace_selector).is_empty(), "the call site selector in a series")?;
    refuse_if(request.aggregation != 0, "any aggregation but the sum")?;
    refuse_if(group_by.len() > MAX_GROUP_BY, &format!("grouping by more than {MAX_GROUP_BY} labels"))?;
    refuse_if(!(0.001..1e12).contains(&step), &format!("a step of {step} s; the least is 0.001"))?;
    let target = target(&[label_selector], start, end)?;
    let step_ms = (step * 1000.0).round() as i64;
    let limit = usize::try_from(request.limit).ok().filter(|limit| *limit > 0);
    let query = SeriesQuery { profile_type: profile_type_id, group_by, step_ms, limit };
    let query = move |reader: &Reader| {
        let series = pyroscope::series(reader, target, &query)?.into_iter().map(|(labels, points)| Series {
            labels: label_pairs(labels),
            points: points.into_iter().map(|(timestamp, value)| Point { value, timestamp }).collect(),
        });
        Ok(SeriesResponse { series: series.collect() })
    };
    codec.answer(&queries, query).await
}

/// The sum of all that matches, as a flame graph, a pprof profile or a call graph in DOT.
#[utoipa::path(post, path = "/querier.v1.QuerierService/SelectMergeStacktraces", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn select_merge_stacktraces(
    queries: Queries,
    Call(codec, request): Call<StacktracesRequest>,
) -> Result<Response> {
    merge_stacktraces(&queries, codec, request).await
}

/// The flame graph of the samples that were taken in some spans.
#[utoipa::path(post, path = "/querier.v1.QuerierService/SelectMergeSpanProfile", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn select_merge_span_profile(
    queries: Queries,
    Call(codec, request): Call<SpanProfileRequest>,
) -> Result<Response> {
    let SpanProfileRequest { profile_type_id, label_selector, span_selector, start, end, max_nodes, format } = request;
    refuse_if(!matches!(format, 0 | 1), "any format but the flame graph in this call")?;
    refuse_if(span_selector.is_empty(), "a span profile of no span; give span_selector")?;
    let request = StacktracesRequest {
        profile_type_id,
        label_selector,
        span_selector,
        start,
        end,
        max_nodes,
        ..Default::default()
    };
    merge_stacktraces(&queries, codec, request).await
}

async fn merge_stacktraces(queries: &Queries, codec: Codec, request: StacktracesRequest) -> Result<Response> {
    let format = ProfileFormat::try_from(request.format).ok().filter(|format| *format != ProfileFormat::Tree);
    refuse_if(format.is_none(), "any format but the flame graph, pprof and DOT")?;
    let query = stack_query(request)?;
    let merge = move |reader: &Reader| {
        let mut response = StacktracesResponse::default();
        match format {
            Some(ProfileFormat::Dot) => response.dot = dot::call_graph(reader, query)?,
            Some(ProfileFormat::Pprof) => {
                response.pprof = Some(WrappedProfile { profile: Some(pprof::profile(reader, &query)?) });
            }
            _ => {
                let levels = pyroscope::flame_graph(reader, &query)?;
                response.flamegraph = levels.in_unit_of(&query.profile_type).map(FlameGraph::from);
            }
        }
        Ok(response)
    };
    codec.answer(queries, merge).await
}

/// The sum of all that matches, as a pprof profile with files and lines.
#[utoipa::path(post, path = "/querier.v1.QuerierService/SelectMergeProfile", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn select_merge_profile(queries: Queries, Call(codec, request): Call<ProfileRequest>) -> Result<Response> {
    let query = stack_query(StacktracesRequest {
        profile_type_id: request.profile_type_id,
        label_selector: request.label_selector,
        start: request.start,
        end: request.end,
        max_nodes: request.max_nodes,
        stack_trace_selector: request.stack_trace_selector,
        profile_id_selector: request.profile_id_selector,
        trace_id_selector: request.trace_id_selector,
        ..Default::default()
    })?;
    codec.answer(&queries, move |reader| pprof::profile(reader, &query)).await
}

/// One flame graph with the sums of two sides. Time is in nanoseconds, whatever the unit of the profile type.
#[utoipa::path(post, path = "/querier.v1.QuerierService/Diff", tag = "grafana",
    request_body(content(("application/proto"), ("application/json"))),
    responses((status = OK, content(("application/proto"), ("application/json")))))]
async fn diff(queries: Queries, Call(codec, request): Call<DiffRequest>) -> Result<Response> {
    let (Some(left), Some(right)) = (request.left, request.right) else {
        return Err(Code::InvalidRequest.with("a difference needs both left and right"));
    };
    let sides = [stack_query(left)?, stack_query(right)?];
    let query =
        move |reader: &Reader| Ok(DiffResponse { flamegraph: Some(pyroscope::flame_diff(reader, &sides)?.into()) });
    codec.answer(&queries, query).await
}
