//! The stacks of any number of sessions as one tree of named calls.

use std::borrow::Cow;

use foldhash::HashSet;
use tracedock_analysis::{CallNode, CallTree, Frame, Widest};
use tracedock_model::{Function, FunctionId, Site, SiteId, shared_names};

use super::FlameParams;
use crate::error::Result;
use crate::query::across::{Gathered, Selected, mean};
use crate::query::engine::{Account, Held, REPLY_COPIES, Reader, View};
use crate::query::profile::{FunctionTable, StackFilter, find_metric, open_sites, weighted_stacks};

/// Longer names and files are cut, so that the number of nodes bounds a reply.
const MAX_TEXT_BYTES: usize = 1024;
/// What a call takes while the widest are chosen and walked.
const CALL_BYTES: usize = 600;
/// Negative values are drawn by their size, in a copy of the tree under a frame of this name.
const DECREASE: &str = "(decrease)";

/// A graph that sessions are being added to. A comparison has two sides.
pub struct GraphBuilder<'a, const SIDES: usize = 1> {
    reader: &'a Reader,
    shape: &'a FlameParams,
    /// Only the stacks that start with these frames are added.
    pub call_site: CallSite<'a>,
    functions: FunctionTable,
    tree: CallTree<SIDES>,
    /// In a comparison, the functions that have an open span.
    unfinished: HashSet<FunctionId>,
    is_estimated: bool,
    held: Held,
}

impl<'a, const SIDES: usize> GraphBuilder<'a, SIDES> {
    pub fn new(reader: &'a Reader, shape: &'a FlameParams) -> Result<Self> {
        let functions = FunctionTable::new(&reader.memory)?;
        let held = reader.memory.hold(0)?;
        Ok(Self {
            reader,
            shape,
            call_site: CallSite(&[]),
            functions,
            tree: CallTree::default(),
            unfinished: HashSet::default(),
            is_estimated: false,
            held,
        })
    }

    /// Adds the selected sessions to one side.
    pub fn add_all(&mut self, side: usize, selected: &Selected, filter: &StackFilter) -> Result<Gathered> {
        self.reader.gather(selected, &filter.scope, filter.metric.as_deref(), find_metric, |view, metric| {
            let scope = selected.narrow_for(filter.scope.clone(), &view.session, metric);
            self.add(side, view, &StackFilter { scope, ..filter.clone().in_metric(&metric.name) }).map(drop)
        })
    }

    /// Adds a session's stacks to one side, and returns whether it had any, at the call site or elsewhere.
    ///
    /// Each stack is focused and inverted before anything is folded, so the callers of a small function are exact too.
    pub fn add(&mut self, side: usize, view: &View, filter: &StackFilter) -> Result<bool> {
        let adjust = if SIDES > 1 { Function::without_line } else { std::convert::identity };
        let ids = self.functions.number_sites(view, adjust)?;
        let function = |site: &SiteId| ids[site.0 as usize];
        let focus = self.shape.focus.as_deref().map(|name| adjust(Function { name, file: "" }));
        let is_focus = |site: &SiteId| {
            let candidate = self.functions.get(function(site));
            focus.is_some_and(|focus| focus.covers(candidate))
                && self.shape.focus_file.as_ref().is_none_or(|file| file == candidate.file)
        };
        let is_inverted = self.shape.invert == Some(true);
        let mut has_stacks = false;
        weighted_stacks(view, filter, &mut |stack, value| {
            let frames = match focus {
                None => Some(stack),
                Some(_) if is_inverted => stack.iter().rposition(is_focus).map(|innermost| &stack[..=innermost]),
                Some(_) => stack.iter().position(is_focus).map(|outermost| &stack[outermost..]),
            };
            let Some(frames) = frames else { return Ok(()) };
            has_stacks = true;
            self.is_estimated |= stack.first().is_some_and(|&root| view.catalog().site(root).name == Site::ESTIMATED);
            if !self.call_site.starts(stack.iter().map(|site| self.functions.get(function(site)))) {
                return Ok(());
            }
            if is_inverted {
                self.tree.add_inverted(side, frames.iter().rev().map(function), value, frames.len() == stack.len())?;
            } else {
                self.tree.add(side, frames.iter().map(function), value)?;
            }
            self.held.raise_to(self.tree.weight())
        })?;
        if SIDES > 1 {
            self.unfinished.extend(open_sites(view, filter)?.iter().map(function));
        }
        Ok(has_stacks)
    }

    /// Each side's values become means over its entry in `sessions`.
    pub fn finish(mut self, max_nodes: usize, sessions: [usize; SIDES]) -> Result<Graph<'a, SIDES>> {
        self.held.add(self.tree.size().min(max_nodes) * SIDES * CALL_BYTES)?;
        let Self { reader, functions, tree, unfinished, is_estimated, held, .. } = self;
        let widest = tree.widest(max_nodes, sessions)?;
        Ok(Graph {
            functions,
            widest,
            unfinished,
            is_estimated,
            is_head_cut_short: false,
            sessions,
            memory: &reader.memory,
            _held: held,
        })
    }
}

pub struct Graph<'a, const SIDES: usize = 1> {
    functions: FunctionTable,
    widest: Widest<SIDES>,
    unfinished: HashSet<FunctionId>,
    /// Some of its stacks were estimated from callers.
    pub is_estimated: bool,
    /// The head stopped before it had done all its work, so a lower cost there is no improvement.
    pub is_head_cut_short: bool,
    sessions: [usize; SIDES],
    pub memory: &'a Account,
    _held: Held,
}

pub struct Node<const SIDES: usize = 1> {
    pub name: String,
    pub file: Option<String>,
    /// The graph has a function of this name in another file too.
    pub is_name_shared: bool,
    /// In a comparison, its costs are only lower bounds.
    pub is_unfinished: bool,
    pub call: CallNode<SIDES>,
}

impl<const SIDES: usize> Node<SIDES> {
    /// The node's name in a drawing, with its file if that is needed to tell functions apart.
    pub fn label(&self) -> String {
        let file = self.file.as_deref().filter(|_| self.is_name_shared).unwrap_or_default();
        Function { name: &self.name, file }.label()
    }
}

impl<const SIDES: usize> Graph<'_, SIDES> {
    /// At most `max_nodes` nodes, depth first from the root. Siblings are sorted by name and file, with `other` last.
    pub fn nodes(&self, max_nodes: usize) -> Result<Vec<Node<SIDES>>> {
        let calls = self.widest.walk(max_nodes, |id| self.functions.get(id));
        let function = |call: &CallNode<SIDES>| match call.frame {
            Frame::Root => Function { name: "all", file: "" },
            Frame::Function(id) => self.functions.get(id),
            Frame::Other => Function { name: "other", file: "" },
        };
        let text_bytes = |Function { name, file }| name.len().min(MAX_TEXT_BYTES) + file.len().min(MAX_TEXT_BYTES);
        self.memory.keep(REPLY_COPIES * calls.iter().map(function).map(text_bytes).sum::<usize>())?;

        let is_shared = shared_names(calls.iter().map(function));
        let means = |sums: [i64; SIDES]| std::array::from_fn(|side| mean(sums[side], self.sessions[side]));
        let node = |call: &CallNode<SIDES>| {
            let Function { name, file } = function(call);
            let [own, total, rest, width] = [call.own, call.total, call.rest, call.width].map(means);
            let has_open_span = match call.frame {
                Frame::Root => !self.unfinished.is_empty(),
                Frame::Function(id) => self.unfinished.contains(&id),
                Frame::Other => false,
            };
            Node {
                name: shortened(name).into(),
                file: (!file.is_empty()).then(|| shortened(file).into()),
                is_name_shared: is_shared(name),
                is_unfinished: has_open_span || (self.is_head_cut_short && total[SIDES - 1] < total[0]),
                call: CallNode { own, total, rest, width, ..*call },
            }
        };
        Ok(calls.iter().map(node).collect())
    }
}

/// A path from the root of a drawing, as the labels of its frames.
#[derive(Clone, Copy)]
pub struct CallSite<'a>(pub &'a [String]);

impl CallSite<'_> {
    /// Whether the stack, which is root first, starts with this path.
    pub fn starts<'f>(self, mut stack: impl Iterator<Item = Function<'f>>) -> bool {
        self.0.iter().all(|label| stack.next().is_some_and(|function| may_be_labelled(function, label)))
    }
}

/// Whether the text is the function's name, or a [`Node::label`] that it can have.
fn may_be_labelled(function: Function, text: &str) -> bool {
    let name = shortened(function.name);
    let with_file = || Function { name: &name, file: &shortened(function.file) }.label();
    text == function.name || text == name || (text.starts_with(&*name) && text == with_file())
}

fn shortened(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_TEXT_BYTES {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT_BYTES - '…'.len_utf8())]).into()
}

/// One frame of a drawing. A list of bars is depth first, and starts with the root.
pub struct Bar<const SIDES: usize = 1> {
    pub label: String,
    pub depth: usize,
    /// The part of its width that none of its children covers. It is never negative.
    pub rest: [i64; SIDES],
}

/// The nodes for the drawings that cannot show a negative width: the SVG and Grafana's.
pub fn bars<const SIDES: usize>(nodes: &[Node<SIDES>]) -> Vec<Bar<SIDES>> {
    let bar = |node: &Node<SIDES>, sign: i64, depth: usize| {
        let mut rest = node.call.rest.map(|value| value.saturating_mul(sign).max(0));
        // An unfinished call must not be coloured as if it had shrunk.
        if node.is_unfinished {
            rest[0] = rest[0].min(rest[SIDES - 1]);
        }
        Bar { label: node.label(), depth, rest }
    };
    let mut bars: Vec<_> = nodes.iter().map(|node| bar(node, 1, node.call.depth)).collect();
    if nodes.iter().flat_map(|node| node.call.rest).any(i64::is_negative) {
        bars.extend(nodes.iter().map(|node| bar(node, -1, node.call.depth + 1)));
        bars[nodes.len()].label = DECREASE.to_owned();
    }
    bars
}
