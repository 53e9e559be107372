//! Estimates stacks from callers.
//!
//! A function's own cost is shared among its callers in proportion to what their calls to it cost, and so on up to a
//! root. Own costs and their sum stay exact. The rest is right only if a function does the same work for every caller.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use tracedock_model::{Catalog, Function, Metric, Sample, SiteId};

use super::callee_costs::{CalleeCost, callee_metrics};
use crate::Recording;

/// A cost is divided into shares of about this fraction of the profile at the finest, which bounds the number of stacks.
const FINEST_SHARE: u64 = 16_384;
/// An estimated stack loses its outermost frames beyond this many calls.
const MAX_DEPTH: usize = 512;
/// About what a site or a call takes in all the tables.
const ENTRY_BYTES: usize = 160;

pub struct Estimator {
    /// For each site, the one that stands for its function in `callers`.
    functions: Vec<SiteId>,
    /// The callers of each function, the costliest first. They form no cycle.
    callers: HashMap<SiteId, Vec<Caller>>,
    finest: u64,
    random: fastrand::Rng,
}

#[derive(Clone, Copy)]
struct Caller {
    /// `None` for the calls that came from outside the profile.
    line: Option<SiteId>,
    weight: u128,
    /// Its weight and that of the callers after it.
    weight_from_here: u128,
}

/// What the samples of one metric add up to.
#[derive(Default)]
struct Sums {
    /// By callee and caller.
    calls: BTreeMap<(SiteId, SiteId), i128>,
    /// Each site's own cost with that of its callees.
    totals: HashMap<SiteId, i128>,
    width: u64,
}

impl Estimator {
    pub fn new(recording: &dyn Recording, metric: &Metric) -> io::Result<Self> {
        let sums = Sums::read(recording, metric)?;
        let functions = functions(recording.catalog(), sums.calls.keys().map(|(callee, _)| *callee).collect());
        let function = |site: SiteId| functions[site.0 as usize];
        let mut totals = vec![0i128; functions.len()];
        sums.totals.iter().for_each(|(site, total)| totals[function(*site).0 as usize] += total);

        let calls = sums.calls.into_iter().filter(|&((callee, caller), cost)| cost > 0 && callee != function(caller));
        let calls: Vec<_> = calls.sorted_by_key(|(_, cost)| Reverse(*cost)).collect();
        let order = callees_first(calls.iter().map(|&((callee, caller), _)| (function(caller).0, callee.0)), &totals);
        let mut callers = HashMap::<_, Vec<_>>::default();
        for &((callee, caller), cost) in &calls {
            totals[callee.0 as usize] -= cost;
            if order[callee.0 as usize] < order[function(caller).0 as usize] {
                callers.entry(callee).or_default().push(Caller::new(Some(caller), cost));
            }
        }
        for (callee, callers) in &mut callers {
            let from_outside = totals[callee.0 as usize];
            callers.extend((from_outside > 0).then(|| Caller::new(None, from_outside)));
            callers.sort_by_key(|caller| Reverse(caller.weight));
            callers.iter_mut().rev().fold(0, |later, caller| {
                caller.weight_from_here += later;
                caller.weight_from_here
            });
        }
        Ok(Self { functions, callers, finest: (sums.width / FINEST_SHARE).max(1), random: fastrand::Rng::with_seed(0) })
    }

    /// Divides a line's own cost among stacks, which are leaf first.
    pub fn divide(
        &mut self,
        leaf: SiteId,
        value: i64,
        mut visit: impl FnMut(&[SiteId], i64) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut stack = Vec::new();
        let mut pending = vec![(0, Some(leaf), value.unsigned_abs())];
        while let Some((depth, line, mut rest)) = pending.pop() {
            stack.truncate(depth);
            stack.extend(line);
            let callers = line.and_then(|line| self.callers.get(&self.functions[line.0 as usize]));
            let Some(mut callers) = callers.map(Vec::as_slice).filter(|_| depth < MAX_DEPTH) else {
                visit(&stack, (i128::from(rest) * i128::from(value.signum())) as i64)?;
                continue;
            };
            while rest > 0 {
                let Caller { line, weight, weight_from_here } = callers[0];
                let share = (u128::from(rest) * weight / weight_from_here) as u64;
                let (line, share) = if share >= self.finest || callers.len() == 1 {
                    callers = &callers[1..];
                    (line, share)
                } else {
                    // Shares that are too fine are drawn by lot, so that many small callers still get theirs in sum.
                    let lot = self.random.u128(..weight_from_here);
                    let drawn = callers.partition_point(|caller| caller.weight_from_here > lot) - 1;
                    (callers[drawn].line, rest.min(self.finest))
                };
                pending.push((depth + 1, line, share));
                rest -= share;
            }
        }
        Ok(())
    }
}

impl Caller {
    fn new(line: Option<SiteId>, cost: i128) -> Self {
        let weight = cost.min(i64::MAX.into()) as u128;
        Self { line, weight, weight_from_here: weight }
    }
}

impl Sums {
    fn read(recording: &dyn Recording, metric: &Metric) -> io::Result<Self> {
        let catalog = recording.catalog();
        let of_callees = callee_metrics(catalog, metric);
        let mut sums = Self::default();
        recording.each(|sample: Sample| {
            let own = sample.values.iter().find(|(id, _)| catalog.metric(*id).name == metric.name);
            if let Some(CalleeCost { caller, callee, value }) = CalleeCost::of(&sample, &of_callees) {
                *sums.totals.entry(caller).or_default() += i128::from(value);
                if let Some(callee) = callee {
                    *sums.calls.entry((callee, caller)).or_default() += i128::from(value);
                }
            } else if let (&[leaf], Some(&(_, value))) = (&sample.stack[..], own) {
                *sums.totals.entry(leaf).or_default() += i128::from(value);
                sums.width = sums.width.saturating_add(value.unsigned_abs());
            }
            recording.make_room((sums.calls.len().next_multiple_of(1024) + catalog.sites().len()) * ENTRY_BYTES)
        })?;
        Ok(sums)
    }
}

/// Callgrind's calls go to a function as a whole, which then stands for all its lines. Those of pstats go to a
/// function's first line, which tells it from others of its name.
fn functions(catalog: &Catalog, callees: HashSet<SiteId>) -> Vec<SiteId> {
    let wholes = callees.iter().filter(|&&callee| catalog.site(callee).line == 0);
    let wholes: HashMap<_, _> = wholes.map(|&callee| (Function::at(catalog.site(callee)), callee)).collect();
    let function = |site: SiteId| {
        let outermost = catalog.site(catalog.frames(&[site]).last()?);
        wholes.get(&Function::at(outermost)).copied().filter(|_| !callees.contains(&site))
    };
    catalog.sites().map(|(site, _)| function(site).unwrap_or(site)).collect()
}

/// Ranks the functions so that a callee is before its caller, except for the calls that close a cycle. The search
/// follows `calls` in their order, and begins with the functions that have no caller and then with the costliest.
fn callees_first(calls: impl Iterator<Item = (u32, u32)>, totals: &[i128]) -> Vec<usize> {
    let graph = DiGraph::<(), ()>::from_edges(calls);
    let has_callers = |node: NodeIndex| graph.neighbors_directed(node, petgraph::Incoming).next().is_some();
    let mut order = vec![0; totals.len()];
    let mut rank = 0;
    let mut search = DfsPostOrder::empty(&graph);
    for root in graph.node_indices().sorted_by_key(|&node| (has_callers(node), Reverse(totals[node.index()]))) {
        search.move_to(root);
        while let Some(node) = search.next(&graph) {
            rank += 1;
            order[node.index()] = rank;
        }
    }
    order
}
