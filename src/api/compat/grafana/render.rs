//! Pyroscope's two plain HTTP queries, which answer in its "flamebearer" JSON.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use tracedock_formats::push::pyroscope::parse_time;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::select::node_limit;
use super::{dot, parts_of, refuse_if, split_query, target};
use crate::api::Routes;
use crate::api::compat::connect::json_reply;
use crate::api::request::Query;
use crate::error::{Code, Result};
use crate::query::pyroscope::{self, Levels, SeriesQuery, StackQuery};
use crate::query::{Queries, Reader};

/// A timeline has about this many steps at most, and none shorter than Pyroscope's least.
const MAX_STEPS: i64 = 1500;
const MIN_STEP_SECONDS: i64 = 15;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(render)).routes(routes!(render_diff))
}

/// Milliseconds since 1970, spelt as for `/ingest`.
#[derive(Clone, Copy)]
struct Time(i64);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let expected =
            || format!("{text:.200} is not a time before the year 2262, like 1769860800, 20260131 or now-1h");
        let time_ns = parse_time(&text, Timestamp::now()).ok_or_else(|| serde::de::Error::custom(expected()))?;
        Ok(Self(time_ns.div_euclid(1_000_000)))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct RenderParams {
    /// A profile type and a selector: `process_cpu:cpu:nanoseconds:cpu:nanoseconds{service_name="shop"}`.
    query: String,
    /// Seconds, milliseconds, microseconds or nanoseconds since 1970, or `now-1h`.
    #[param(value_type = String)]
    from: Time,
    /// Now, if not given.
    #[param(value_type = Option<String>)]
    until: Option<Time>,
    /// `json`, which is the default, or `dot`.
    format: Option<String>,
    /// It may also be spelt `max-nodes`.
    #[serde(alias = "max-nodes")]
    max_nodes: Option<i64>,
    /// A label, for each of whose values `groups` has a timeline.
    group_by: Option<String>,
    /// Only `sum`.
    aggregation: Option<String>,
}

/// Each side is given as `/pyroscope/render` takes it.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct DiffParams {
    left_query: String,
    #[param(value_type = String)]
    left_from: Time,
    #[param(value_type = Option<String>)]
    left_until: Option<Time>,
    right_query: String,
    #[param(value_type = String)]
    right_from: Time,
    #[param(value_type = Option<String>)]
    right_until: Option<Time>,
    /// Only `json`.
    format: Option<String>,
    #[serde(alias = "max-nodes")]
    max_nodes: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rendered<'a> {
    version: u8,
    flamebearer: Flamebearer,
    metadata: Metadata<'a>,
    timeline: Option<Timeline>,
    groups: Option<BTreeMap<String, Timeline>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_ticks: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    right_ticks: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Flamebearer {
    names: Vec<String>,
    levels: Vec<Vec<i64>>,
    num_ticks: i64,
    max_self: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    format: &'a str,
    spy_name: &'a str,
    sample_rate: u32,
    units: &'a str,
    name: &'a str,
}

/// The value at index `k` is of the step that ends at `start_time + k * duration_delta`, in seconds since 1970.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeline {
    start_time: i64,
    samples: Vec<i64>,
    duration_delta: i64,
}

impl<'a> Rendered<'a> {
    fn new<const SIDES: usize>(profile_type: &'a str, graph: Levels<SIDES>) -> Self {
        let Levels { names, levels, totals, max_self } = graph;
        let [_, name, ..] = parts_of(profile_type);
        // Pyroscope gives CPU time as samples that were taken a billion times a second, and these counts as objects.
        let (units, sample_rate) = match (name, pyroscope::stored_unit(profile_type)) {
            ("cpu", "nanoseconds") => ("samples", 1_000_000_000),
            ("inuse_objects" | "alloc_objects" | "goroutine" | "samples", _) => ("objects", 100),
            (_, unit) => (unit, 100),
        };
        let format = if SIDES == 1 { "single" } else { "double" };
        let side_total = |side: usize| (SIDES > 1).then(|| totals[side]);
        Self {
            version: 1,
            flamebearer: Flamebearer { names, levels, num_ticks: totals.iter().sum(), max_self },
            metadata: Metadata { format, spy_name: "", sample_rate, units, name },
            timeline: None,
            groups: None,
            left_ticks: side_total(0),
            right_ticks: side_total(1),
        }
    }
}

fn stack_query(text: &str, from: Time, until: Option<Time>, max_nodes: Option<i64>) -> Result<StackQuery> {
    let (profile_type, selector) = if text.contains(['{', '=']) { split_query(text) } else { (text.trim(), "") };
    if profile_type.is_empty() {
        return Err(Code::InvalidRequest.with(r#"a query starts with a profile type: TYPE{service_name="shop"}"#));
    }
    // An end of 0 would mean none.
    let until_ms = until.map_or_else(|| Timestamp::now().as_millisecond(), |until| until.0.max(1));
    Ok(StackQuery {
        target: target(&[selector.to_owned()], from.0, until_ms)?,
        profile_type: profile_type.to_owned(),
        ids: Default::default(),
        call_site: Vec::new(),
        max_nodes: max_nodes.and_then(node_limit),
    })
}

/// A flame graph with its timeline, or a call graph in DOT.
#[utoipa::path(get, path = "/pyroscope/render", tag = "grafana", params(RenderParams),
    responses((status = OK, content(("application/json"), ("text/plain")))))]
async fn render(queries: Queries, Query(params): Query<RenderParams>) -> Result<Response> {
    let format = params.format.as_deref().unwrap_or("json");
    refuse_if(!["json", "dot"].contains(&format), "any format but json and dot")?;
    refuse_if(params.aggregation.is_some_and(|aggregation| aggregation != "sum"), "any aggregation but the sum")?;
    let query = stack_query(&params.query, params.from, params.until, params.max_nodes)?;
    if format == "dot" {
        return Ok(queries.across(move |reader| dot::call_graph(reader, query)).await?.into_response());
    }
    let answer = move |reader: &Reader| {
        let mut rendered = Rendered::new(&query.profile_type, pyroscope::flame_graph(reader, &query)?);
        rendered.timeline = timelines(reader, &query, None)?.into_values().next();
        rendered.groups = params.group_by.map(|label| timelines(reader, &query, Some(label))).transpose()?;
        json_reply(reader, &rendered)
    };
    queries.across(answer).await
}

/// A timeline for each value of the label, in the unit of the flame graph. What has no value is under `*`.
fn timelines(reader: &Reader, query: &StackQuery, label: Option<String>) -> Result<BTreeMap<String, Timeline>> {
    let mut target = query.target.clone();
    let start_time = target.from_ms.div_euclid(1000);
    target.from_ms = start_time * 1000;
    let step_seconds = ((target.to_ms - target.from_ms) / 1000 / MAX_STEPS).max(MIN_STEP_SECONDS);
    let step_ms = step_seconds * 1000;
    let index_of = |time_ms: i64| ((time_ms - start_time * 1000).max(0) as usize).div_ceil(step_ms as usize);
    let last = index_of(target.to_ms);

    let profile_type = query.profile_type.clone();
    let series = SeriesQuery { profile_type, group_by: label.iter().cloned().collect(), step_ms, limit: None };
    let mut series = pyroscope::series(reader, target, &series)?;
    if label.is_none() {
        series.entry(Default::default()).or_default();
    }
    reader.memory.keep(series.len() * (last + 1) * size_of::<i64>())?;
    let scale = pyroscope::divisor(&query.profile_type) as f64;
    let mut timelines = BTreeMap::new();
    for (labels, points) in series {
        let mut samples = vec![0i64; last + 1];
        for (time_ms, value) in points {
            let sample = &mut samples[index_of(time_ms).min(last)];
            *sample = sample.saturating_add((value * scale).round() as i64);
        }
        let group = labels.into_values().next().unwrap_or_else(|| "*".to_owned());
        timelines.insert(group, Timeline { start_time, samples, duration_delta: step_seconds });
    }
    Ok(timelines)
}

/// One flame graph with the sums of two sides.
#[utoipa::path(get, path = "/pyroscope/render-diff", tag = "grafana", params(DiffParams),
    responses((status = OK, content_type = "application/json")))]
async fn render_diff(queries: Queries, Query(params): Query<DiffParams>) -> Result<Response> {
    refuse_if(params.format.is_some_and(|format| format != "json"), "any format but json for a difference")?;
    let sides = [
        stack_query(&params.left_query, params.left_from, params.left_until, params.max_nodes)?,
        stack_query(&params.right_query, params.right_from, params.right_until, params.max_nodes)?,
    ];
    let answer = move |reader: &Reader| {
        json_reply(reader, &Rendered::new(&sides[0].profile_type, pyroscope::flame_diff(reader, &sides)?))
    };
    queries.across(answer).await
}
