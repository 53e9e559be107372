//! A merged profile whose frames keep their files and lines, as pprof has them.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use tracedock_analysis::{CallNode, CallTree, Frame};
use tracedock_model::{Function, FunctionId, SiteId};

use super::StackQuery;
use crate::error::Result;
use crate::query::across::flamegraph::CallSite;
use crate::query::engine::{REPLY_COPIES, Reader, View};
use crate::query::profile::{FunctionTable, StackFilter, weighted_stacks};

/// As many as a [`CallTree`] holds in memory.
const MAX_NODES: usize = 1 << 18;
/// What a node takes while the widest are chosen and walked.
const NODE_BYTES: usize = 600;
/// About what a place, a function or a stack takes in a table or in the reply, beside its text or its frames.
const ENTRY_BYTES: usize = 160;

#[derive(Default)]
pub struct LineProfile {
    /// Each function's name and file.
    pub functions: Vec<(String, String)>,
    /// Each place's index in `functions`, and its line, which is 0 if not known.
    pub places: Vec<(usize, u32)>,
    /// Each stack's indexes in `places`, leaf first, and its value in the stored unit.
    pub stacks: Vec<(Vec<usize>, i64)>,
}

/// Beyond `max_nodes` the smallest calls fold into a function named `other`. Those of the call site never do, so the
/// figures of its lines are exact.
pub fn line_profile(reader: &Reader, query: &StackQuery) -> Result<LineProfile> {
    let mut sums = Sums {
        reader,
        call_site: &query.call_site,
        functions: FunctionTable::new(&reader.memory)?,
        places: IndexSet::default(),
        heads: IndexMap::default(),
        tree: CallTree::default(),
    };
    let mut held = reader.memory.hold(0)?;
    query.each_session(reader, |view, filter| sums.add(view, filter, |bytes| held.raise_to(bytes)))?;
    // The root and the heads of the stacks are nodes too.
    let max_nodes = query.max_nodes.unwrap_or(MAX_NODES).saturating_add(1 + sums.heads.len()).min(MAX_NODES);
    held.add(sums.tree.size().min(max_nodes) * NODE_BYTES)?;
    let nodes = std::mem::take(&mut sums.tree).widest(max_nodes, [1])?.walk(max_nodes, |id| id);
    sums.into_profile(&nodes)
}

/// An index in [`Sums::places`].
type Place = u32;

/// The costs of the stacks that start with the same places.
#[derive(Default)]
struct Head {
    own: i64,
    total: i64,
}

struct Sums<'a> {
    reader: &'a Reader,
    call_site: &'a [String],
    functions: FunctionTable,
    places: IndexSet<(FunctionId, u32), RandomState>,
    /// The ways through the call site's functions, which differ in their lines. With no call site there is one, the empty.
    heads: IndexMap<Vec<Place>, Head, RandomState>,
    /// Its first level has indexes in `heads`, and the others have places.
    tree: CallTree,
}

/// A frame of the answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shown {
    At(Place),
    Other,
}

impl Sums<'_> {
    /// Returns whether the session had any stack. `charge` is told the memory of the tree as it grows.
    fn add(&mut self, view: &View, filter: &StackFilter, mut charge: impl FnMut(usize) -> Result<()>) -> Result<bool> {
        let functions = self.functions.number_sites(view, std::convert::identity)?;
        let known_places = self.places.len();
        let place_of = |(function, line)| self.places.insert_full((function, line)).0 as Place;
        let lines = view.catalog().sites().map(|(_, site)| site.line);
        let places: Vec<_> = functions.iter().copied().zip(lines).map(place_of).collect();
        self.reader.memory.keep((self.places.len() - known_places) * ENTRY_BYTES)?;
        let place = |site: &SiteId| places[site.0 as usize];

        let mut has_stacks = false;
        weighted_stacks(view, filter, &mut |stack, value| {
            has_stacks = true;
            if !CallSite(self.call_site).starts(stack.iter().map(|site| self.functions.get(functions[site.0 as usize])))
            {
                return Ok(());
            }
            let (head, rest) = stack.split_at(self.call_site.len());
            let known_heads = self.heads.len();
            let entry = self.heads.entry(head.iter().map(place).collect());
            let index = entry.index();
            if index == known_heads {
                self.reader.memory.keep(ENTRY_BYTES + size_of_val(head))?;
            }
            let costs = entry.or_default();
            costs.total = costs.total.saturating_add(value);
            if rest.is_empty() {
                costs.own = costs.own.saturating_add(value);
            }
            self.tree.add(0, [index as u32].into_iter().chain(rest.iter().map(place)).map(FunctionId), value)?;
            charge(self.tree.weight())
        })?;
        Ok(has_stacks)
    }

    fn into_profile(self, nodes: &[CallNode]) -> Result<LineProfile> {
        let mut writer = Writer {
            sums: &self,
            profile: LineProfile::default(),
            places: BTreeMap::new(),
            functions: BTreeMap::new(),
        };
        let head_of =
            |index: usize| self.heads.get_index(index).into_iter().flat_map(|(head, _)| head).map(|it| Shown::At(*it));
        let mut is_in_tree = vec![false; self.heads.len()];
        let mut stack = Vec::new();
        for node in nodes {
            match (node.depth, node.frame) {
                (1, Frame::Function(FunctionId(index))) => {
                    is_in_tree[index as usize] = true;
                    stack = head_of(index as usize).collect();
                }
                (0 | 1, _) => continue,
                (depth, frame) => {
                    stack.truncate(self.call_site.len() + depth - 2);
                    stack.push(if let Frame::Function(place) = frame { Shown::At(place.0) } else { Shown::Other });
                }
            }
            writer.add(&stack, node.rest[0])?;
        }
        for (index, costs) in self.heads.values().enumerate().filter(|(index, _)| !is_in_tree[*index]) {
            stack = head_of(index).collect();
            writer.add(&stack, costs.own)?;
            stack.push(Shown::Other);
            writer.add(&stack, costs.total.saturating_sub(costs.own))?;
        }
        Ok(writer.profile)
    }
}

/// Lists only the functions and places that the answer's stacks have.
struct Writer<'a> {
    sums: &'a Sums<'a>,
    profile: LineProfile,
    places: BTreeMap<Shown, usize>,
    functions: BTreeMap<Function<'a>, usize>,
}

impl Writer<'_> {
    /// `stack` is root first.
    fn add(&mut self, stack: &[Shown], value: i64) -> Result<()> {
        if value != 0 {
            self.sums.reader.memory.keep(ENTRY_BYTES + stack.len() * size_of::<usize>())?;
            let mut places = Vec::with_capacity(stack.len());
            for (depth, frame) in stack.iter().enumerate() {
                places.push(self.place(*frame, depth)?);
            }
            places.reverse();
            self.profile.stacks.push((places, value));
        }
        Ok(())
    }

    fn place(&mut self, frame: Shown, depth: usize) -> Result<usize> {
        if let Some(index) = self.places.get(&frame) {
            return Ok(*index);
        }
        let (function, line) = match frame {
            Shown::At(place) => {
                let (function, line) = self.sums.places[place as usize];
                (self.sums.functions.get(function), line)
            }
            Shown::Other => (Function { name: "other", file: "" }, 0),
        };
        let index = *self.functions.entry(function).or_insert(self.profile.functions.len());
        if index == self.profile.functions.len() {
            // Drilldown looks a function of the call site up by the name that it gave, which may include the file.
            let name = self.sums.call_site.get(depth).map_or(function.name, String::as_str);
            self.sums.reader.memory.keep(ENTRY_BYTES + REPLY_COPIES * (name.len() + function.file.len()))?;
            self.profile.functions.push((name.to_owned(), function.file.to_owned()));
        }
        self.sums.reader.memory.keep(ENTRY_BYTES)?;
        self.places.insert(frame, self.profile.places.len());
        self.profile.places.push((index, line));
        Ok(self.profile.places.len() - 1)
    }
}
