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
/// A deeper stack takes no more cycles, so that it still reaches a root.
const MAX_CYCLE_DEPTH: usize = 32;
/// About what a site or a call takes in all the tables.
const ENTRY_BYTES: usize = 160;

pub struct Estimator {
    /// For each site, the one that stands for its function.
    functions: Vec<SiteId>,
    /// The callers of each function, less those that close a cycle.
    callers: HashMap<SiteId, Vec<Caller>>,
    cycles: HashMap<SiteId, Cycle>,
    finest: u64,
}

/// A list of callers has the costliest first.
#[derive(Clone, Copy)]
struct Caller {
    /// `None` for the calls that came from outside the profile.
    line: Option<SiteId>,
    weight: u128,
    /// Its weight and that of the callers after it.
    weight_from_here: u128,
}

/// A function that is entered again by way of its callees, as a decorator's wrapper is. A stack goes round once.
struct Cycle {
    /// The callees that lead back to it. They are taken to be called from the outer entry.
    outer_callees: HashSet<SiteId>,
    /// Whom the rest of its work was done for.
    inner_callers: Vec<Caller>,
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

        let calls = sums.calls.into_iter().filter(|&((callee, line), cost)| cost > 0 && callee != function(line));
        let calls: Vec<_> = calls.sorted_by_key(|(_, cost)| Reverse(*cost)).collect();
        let order = callees_first(calls.iter().map(|&((callee, line), _)| (function(line).0, callee.0)), &totals);
        let rank = |site: SiteId| order[function(site).0 as usize];
        let mut callees = HashMap::<_, BTreeMap<_, _>>::default();
        for &((callee, line), cost) in &calls {
            callees.entry(function(line)).or_default().entry(rank(callee)).or_insert((callee, 0)).1 += cost;
        }

        let mut callers = HashMap::default();
        let mut cycles = HashMap::default();
        for (callee, calls) in calls.iter().map(|&((callee, line), cost)| (callee, (line, cost))).into_group_map() {
            let total = totals[callee.0 as usize];
            let from_outside = total - calls.iter().map(|(_, cost)| cost).sum::<i128>();
            let (entering, returning): (Vec<_>, Vec<_>) =
                calls.into_iter().partition(|(line, _)| rank(*line) > rank(callee));
            let mut entering: Vec<_> = entering.into_iter().map(|(line, cost)| (Some(line), cost)).collect();
            if from_outside > 0 || entering.is_empty() {
                entering.push((None, from_outside.max(1)));
            }
            if let Some(callees) = callees.get(&callee).filter(|_| !returning.is_empty()) {
                // The search finished a returning caller no later than the callee through which it reached it.
                let way_to = |(line, _): &(SiteId, i128)| Some(callees.range(rank(*line)..).next()?.1.0);
                let outer_callees: HashSet<_> = returning.iter().filter_map(way_to).collect();
                let inner_calls = callees.values().filter(|(callee, _)| !outer_callees.contains(callee));
                let inner_cost = inner_calls.map(|(_, cost)| cost).sum::<i128>().min(total);
                cycles.insert(callee, Cycle::new(outer_callees, &entering, &returning, inner_cost));
            }
            callers.insert(callee, Caller::list(entering));
        }
        let finest = (sums.width / FINEST_SHARE).max(1);
        Ok(Self { functions, callers, cycles, finest })
    }

    /// Divides a line's own cost among stacks, which are leaf first.
    pub fn divide(
        &self,
        leaf: SiteId,
        value: i64,
        random: &mut fastrand::Rng,
        mut visit: impl FnMut(&[SiteId], i64) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut stack = Vec::new();
        let mut pending = vec![(0, Some(leaf), value.unsigned_abs())];
        while let Some((depth, line, mut rest)) = pending.pop() {
            stack.truncate(depth);
            stack.extend(line);
            let Some(mut callers) = line.and_then(|_| self.callers_of(&stack)) else {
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
                    let lot = random.u128(..weight_from_here);
                    let drawn = callers.partition_point(|caller| caller.weight_from_here > lot) - 1;
                    (callers[drawn].line, rest.min(self.finest))
                };
                pending.push((depth + 1, line, share));
                rest -= share;
            }
        }
        Ok(())
    }

    /// The callers that may continue a stack. `None` if it ends here.
    fn callers_of(&self, stack: &[SiteId]) -> Option<&[Caller]> {
        let mut functions = stack.iter().rev().map(|line| self.functions[line.0 as usize]).peekable();
        let function = functions.next().filter(|_| stack.len() <= MAX_DEPTH)?;
        if let Some(cycle) = self.cycles.get(&function).filter(|_| stack.len() <= MAX_CYCLE_DEPTH)
            && functions.peek().is_some_and(|callee| !cycle.outer_callees.contains(callee))
            && !functions.contains(&function)
        {
            return Some(&cycle.inner_callers);
        }
        self.callers.get(&function).map(Vec::as_slice)
    }
}

impl Caller {
    fn list(costs: impl IntoIterator<Item = (Option<SiteId>, i128)>) -> Vec<Self> {
        let mut weight_from_here = 0;
        let caller = |(line, cost): (_, i128)| {
            let weight = cost.min(i64::MAX.into()) as u128;
            weight_from_here += weight;
            Self { line, weight, weight_from_here }
        };
        let cheapest_first = costs.into_iter().filter(|(_, cost)| *cost > 0).sorted_by_key(|(_, cost)| *cost);
        let mut callers: Vec<_> = cheapest_first.map(caller).collect();
        callers.reverse();
        callers
    }
}

impl Cycle {
    /// `inner_cost` is that of the calls to its other callees. The returning calls account for as much of it as they cost.
    fn new(
        outer_callees: HashSet<SiteId>,
        entering: &[(Option<SiteId>, i128)],
        returning: &[(SiteId, i128)],
        inner_cost: i128,
    ) -> Self {
        let not_returning = (inner_cost - returning.iter().map(|(_, cost)| cost).sum::<i128>()).max(0) as f64;
        let scale = not_returning / entering.iter().map(|(_, cost)| cost).sum::<i128>() as f64;
        let entering = entering.iter().map(|&(line, cost)| (line, (cost as f64 * scale) as i128));
        let returning = returning.iter().map(|&(line, cost)| (Some(line), cost));
        Self { outer_callees, inner_callers: Caller::list(entering.chain(returning)) }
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
