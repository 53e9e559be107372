//! Flame graphs: of one session, merged over many, and of the difference between two sides.

mod svg;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::across::{Coverage, Reader, Selection, check_comparable, no_session_on};
use super::budget::Held;
use super::profile::weighted_stacks;
use super::reply::REPLY_COPIES;
use super::{ProfileParams, Scope, View, within};
use crate::error::Result;
use crate::model::{CallNode, CallTree, Metric, MetricKind, SiteId, Weight};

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
    /// Only the function with this name and what it calls.
    pub focus: Option<String>,
    /// Leaves first, each above its callers. With `focus`, the callers of that function.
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
    pub profile: ProfileParams,
    pub scope: Scope,
    pub shape: FlameParams,
}

pub enum Drawing<T> {
    Json(T),
    Svg(Vec<u8>),
}

#[derive(Serialize, ToSchema)]
pub struct FlameGraph {
    /// Empty, as is `unit`, if no session matches.
    pub metric: String,
    pub unit: String,
    /// A `snapshot` shows the latest picture of the newest session alone.
    pub kind: MetricKind,
    pub total: i64,
    pub sessions: Coverage,
    pub items: Vec<FlameItem>,
}

/// A place in the tree. The list is depth first and starts with the root; siblings go by name.
#[derive(Serialize, ToSchema)]
pub struct Position {
    pub depth: usize,
    /// An index into the list.
    pub parent: Option<usize>,
    pub name: String,
    /// It is `other`: the calls that were too small to keep.
    pub folded: bool,
}

impl<W> From<&CallNode<'_, W>> for Position {
    fn from(node: &CallNode<W>) -> Self {
        Self { depth: node.depth, parent: node.parent, name: node.name.to_owned(), folded: node.is_folded }
    }
}

#[derive(Serialize, ToSchema)]
pub struct FlameItem {
    #[serde(flatten)]
    pub position: Position,
    #[serde(rename = "self")]
    pub own: i64,
    pub total: i64,
}

#[derive(Serialize, ToSchema)]
pub struct FlameDiff {
    pub metric: String,
    pub unit: String,
    pub kind: MetricKind,
    pub base: Coverage,
    pub head: Coverage,
    pub items: Vec<FlameDiffItem>,
}

/// Its values are means per session.
#[derive(Serialize, ToSchema)]
pub struct FlameDiffItem {
    #[serde(flatten)]
    pub position: Position,
    pub base_self: i64,
    pub base_total: i64,
    pub head_self: i64,
    pub head_total: i64,
}

pub fn call_tree(view: &View, profile: &ProfileParams, scope: &Scope) -> Result<(Metric, CallTree)> {
    shaped_tree(view, profile, scope, &FlameParams::default())
}

/// Each stack is cut and turned before anything is folded, so the callers of a small function are exact too.
fn shaped_tree(view: &View, profile: &ProfileParams, scope: &Scope, shape: &FlameParams) -> Result<(Metric, CallTree)> {
    let name = |site: &SiteId| view.catalog().site(*site).name.as_str();
    let is_inverted = shape.invert == Some(true);
    let (mut tree, mut previous) = (CallTree::default(), Vec::new());
    let mut held = view.memory.hold(0)?;
    let metric = weighted_stacks(view, profile, scope, &mut |frames, value| {
        let is_focus = |site: &SiteId| shape.focus.as_deref() == Some(name(site));
        let frames = match shape.focus {
            None => Some(frames),
            Some(_) if is_inverted => frames.iter().rposition(is_focus).map(|innermost| &frames[..=innermost]),
            Some(_) => frames.iter().position(is_focus).map(|outermost| &frames[outermost..]),
        };
        match frames {
            Some(frames) if is_inverted => tree.add(frames.iter().rev().map(name), value),
            Some(frames) => {
                let shared = frames.iter().zip(&previous).take_while(|(frame, before)| frame == before).count();
                tree.add_sharing(shared, frames.iter().map(name), value);
                frames.clone_into(&mut previous);
            }
            None => {}
        }
        held.raise_to(tree.weight())
    })?;
    Ok((metric, tree))
}

/// Adds a tree to a sum of trees, whose memory `held` stands for.
pub fn add_tree(sum: &mut CallTree, tree: &CallTree, held: &mut Held) -> Result<()> {
    held.resize(sum.weight() + 2 * tree.weight())?;
    sum.merge(tree, |value| value);
    held.resize(sum.weight())
}

/// The nodes of a tree that is about to become a reply, in which each spells out its name.
fn walk_for_reply<'a, W: Weight>(reader: &Reader, tree: &'a CallTree<W>) -> Result<Vec<CallNode<'a, W>>> {
    let nodes = tree.walk();
    let bytes = nodes.iter().map(|node| size_of::<FlameDiffItem>() + node.name.len()).sum::<usize>();
    reader.memory.keep(REPLY_COPIES * bytes).map(|()| nodes)
}

impl FlameQuery {
    fn merge(
        &self,
        reader: &Reader,
        selection: &Selection,
        metric: Option<&str>,
    ) -> Result<(Option<Metric>, Coverage, CallTree)> {
        let read = |view: &View, metric: Option<&str>| {
            let profile = ProfileParams { metric: metric.map(str::to_owned), ..self.profile.clone() };
            shaped_tree(view, &profile, &selection.narrow(self.scope.clone(), &view.session), &self.shape)
        };
        let mut merged = CallTree::default();
        let mut held = reader.memory.hold(0)?;
        let add = |_: &View, tree| add_tree(&mut merged, &tree, &mut held);
        let (metric, coverage) = reader.gather(selection, metric, read, add)?;
        drop(held);
        reader.memory.keep(merged.weight())?;
        Ok((metric, coverage, merged))
    }
}

pub fn flamegraph(reader: &Reader, selection: &Selection, query: &FlameQuery) -> Result<Drawing<FlameGraph>> {
    let max_nodes = query.shape.max_nodes()?;
    let (metric, sessions, mut tree) = query.merge(reader, selection, query.profile.metric.as_deref())?;
    let metric = metric.unwrap_or_default();
    tree.fold(max_nodes);
    if query.shape.format == Some(FlameFormat::Svg) {
        let subtitle = (sessions.used > 1).then(|| format!("The sum of {}", describe(sessions)));
        return svg::draw(&reader.memory, tree, &metric, subtitle).map(Drawing::Svg);
    }
    let item = |node: &CallNode| FlameItem { position: node.into(), own: node.own, total: node.total };
    let (Metric { name, unit, kind, .. }, items) = (metric, walk_for_reply(reader, &tree)?.iter().map(item).collect());
    Ok(Drawing::Json(FlameGraph { metric: name, unit, kind, total: tree.total(), sessions, items }))
}

pub fn flame_diff(
    reader: &Reader,
    base: &Selection,
    head: &Selection,
    query: &FlameQuery,
) -> Result<Drawing<FlameDiff>> {
    let max_nodes = query.shape.max_nodes()?;
    let (metric, head, head_tree) = query.merge(reader, head, query.profile.metric.as_deref())?;
    let metric = metric.ok_or_else(|| no_session_on("head"))?;
    let (base_metric, base, base_tree) = query.merge(reader, base, Some(&metric.name))?;
    check_comparable(&base_metric.ok_or_else(|| no_session_on("base"))?, &metric)?;

    reader.memory.keep(base_tree.weight() + head_tree.weight())?;
    let mut sums = CallTree::default();
    sums.merge(&base_tree, |value| [value, 0]);
    sums.merge(&head_tree, |value| [0, value]);
    sums.fold(max_nodes);
    // After folding, so that many small values do not each round to nothing.
    let mut tree = CallTree::default();
    tree.merge(&sums, |[base_sum, head_sum]| [base.mean(base_sum), head.mean(head_sum)]);

    if query.shape.format == Some(FlameFormat::Svg) {
        let subtitle = format!("Red grew and blue shrank. Base: {}. Head: {}", describe(base), describe(head));
        return svg::draw(&reader.memory, tree, &metric, Some(subtitle)).map(Drawing::Svg);
    }
    let item = |node: &CallNode<[i64; 2]>| {
        let ([base_self, head_self], [base_total, head_total]) = (node.own, node.total);
        FlameDiffItem { position: node.into(), base_self, base_total, head_self, head_total }
    };
    let (Metric { name, unit, kind, .. }, items) = (metric, walk_for_reply(reader, &tree)?.iter().map(item).collect());
    Ok(Drawing::Json(FlameDiff { metric: name, unit, kind, base, head, items }))
}

fn describe(Coverage { used, truncated, .. }: Coverage) -> String {
    format!("{}{used} session{}", if truncated { "the newest " } else { "" }, if used == 1 { "" } else { "s" })
}
