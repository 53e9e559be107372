//! Flame graphs: of one session, merged over many, of one span's samples, and of the difference between two sides.

mod graph;
mod sample_ids;
mod span;
mod svg;

use graph::Node;
pub use graph::{Bar, CallSite, GraphBuilder, bars};
pub use sample_ids::SampleIds;
use serde::Deserialize;
pub use span::{SpanParams, span_flamegraph};
use tracedock_analysis::Frame;
use tracedock_client::api::{Coverage, FlameDiff, FlameDiffItem, FlameGraph, FlameItem, Position};
use tracedock_model::Metric;
use utoipa::{IntoParams, ToSchema};

use crate::error::Result;
use crate::query::across::{Selected, Selection, Sides};
use crate::query::engine::{Reader, within};
use crate::query::profile::StackFilter;

const DEFAULT_NODES: usize = 2048;
const MAX_NODES: usize = 50_000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FlameParams {
    #[param(inline)]
    pub format: Option<FlameFormat>,
    /// The smallest calls fold into `other` until so many nodes are left.
    #[param(default = 2048, minimum = 2, maximum = 50000)]
    pub max_nodes: Option<usize>,
    /// Only the functions with this name and what they call.
    pub focus: Option<String>,
    /// With `focus`, only the function in this file.
    pub focus_file: Option<String>,
    /// Leaves first, each above its callers. With `focus`, the callers of that function. Only the first level then has a
    /// `self`.
    pub invert: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FlameFormat {
    #[default]
    Json,
    Svg,
}

impl FlameParams {
    fn max_nodes(&self) -> Result<usize> {
        within("max_nodes", self.max_nodes.unwrap_or(DEFAULT_NODES), 2..=MAX_NODES)
    }
}

/// Everything that chooses and shapes a flame graph's stacks.
#[derive(Clone)]
pub struct FlameQuery {
    pub filter: StackFilter,
    pub shape: FlameParams,
}

pub enum Drawing<T> {
    Json(T),
    Svg(Vec<u8>),
}

fn position<const SIDES: usize>(Node { name, file, call, .. }: Node<SIDES>) -> Position {
    let width = call.width.into_iter().fold(0, i64::saturating_add);
    Position { depth: call.depth, parent: call.parent, name, file, folded: call.frame == Frame::Other, width }
}

pub fn flamegraph(reader: &Reader, selection: &Selection, query: &FlameQuery) -> Result<Drawing<FlameGraph>> {
    merge(reader, &reader.select(selection)?, query)
}

fn merge(reader: &Reader, selected: &Selected, query: &FlameQuery) -> Result<Drawing<FlameGraph>> {
    let max_nodes = query.shape.max_nodes()?;
    let mut graph = GraphBuilder::<1>::new(reader, &query.shape)?;
    let gathered = graph.add_all(0, selected, &query.filter)?;
    let graph = graph.finish(max_nodes, [1])?;
    let metric = gathered.metric.unwrap_or_default();
    let sessions = gathered.side.coverage;
    if query.shape.format == Some(FlameFormat::Svg) {
        let subtitle = (sessions.used > 1).then(|| format!("The sum of {}", describe(sessions)));
        return svg::draw(&graph, max_nodes, &metric, subtitle).map(Drawing::Svg);
    }
    let item = |node: Node| FlameItem { own: node.call.own[0], total: node.call.total[0], position: position(node) };
    let items: Vec<_> = graph.nodes(max_nodes)?.into_iter().map(item).collect();
    let Metric { name, unit, kind, .. } = metric;
    Ok(Drawing::Json(FlameGraph {
        metric: name,
        unit,
        kind,
        total: items[0].total,
        estimated: graph.is_estimated,
        sessions,
        items,
    }))
}

pub fn flame_diff(reader: &Reader, selections: &[Selection; 2], query: &FlameQuery) -> Result<Drawing<FlameDiff>> {
    let max_nodes = query.shape.max_nodes()?;
    let sides = Sides::choose(reader, selections, &query.filter, query.shape.focus.as_deref())?;
    let mut graph = GraphBuilder::<2>::new(reader, &query.shape)?;
    let (metric, [base, head]) =
        sides.read(|side, selected, metric| graph.add_all(side, selected, &query.filter.clone().in_metric(metric)))?;
    let mut graph = graph.finish(max_nodes, [base.coverage.used, head.coverage.used])?;
    graph.is_head_cut_short = sides.is_head_cut_short;

    if query.shape.format == Some(FlameFormat::Svg) {
        let [base, head] =
            [base, head].map(|side| describe(side.coverage) + if side.unfinished > 0 { ", unfinished" } else { "" });
        let subtitle = format!("Red grew and blue shrank. Base: {base}. Head: {head}");
        return svg::draw(&graph, max_nodes, &metric, Some(subtitle)).map(Drawing::Svg);
    }
    let item = |node: Node<2>| {
        let [base_self, head_self] = node.call.own;
        let [base_total, head_total] = node.call.total;
        let unfinished = node.is_unfinished;
        FlameDiffItem { position: position(node), base_self, base_total, head_self, head_total, unfinished }
    };
    let items = graph.nodes(max_nodes)?.into_iter().map(item).collect();
    let Metric { name, unit, kind, .. } = metric;
    Ok(Drawing::Json(FlameDiff { metric: name, unit, kind, estimated: graph.is_estimated, base, head, items }))
}

fn describe(Coverage { used, truncated, .. }: Coverage) -> String {
    format!("{}{used} session{}", if truncated { "the newest " } else { "" }, if used == 1 { "" } else { "s" })
}
