//! Which stacks make up a merged profile, and their flame graphs.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{Levels, Match, Target, levels, running_totals};
use crate::error::{Code, Result};
use crate::query::across::flamegraph::{CallSite, FlameParams, GraphBuilder, SampleIds, bars};
use crate::query::across::fleet::{Fleet, latest_snapshot_ms, lifetime_ms};
use crate::query::across::has_spans;
use crate::query::engine::{Reader, View};
use crate::query::profile::StackFilter;

const DEFAULT_NODES: usize = 8192;

#[derive(Clone)]
pub struct StackQuery {
    pub target: Target,
    pub profile_type: String,
    pub ids: SampleIds,
    /// Only the stacks that start with these frames, named as a flame graph names them.
    pub call_site: Vec<String>,
    pub max_nodes: Option<usize>,
}

impl StackQuery {
    /// Calls `add` with each session that counts and its part of the query. `add` returns whether it found any stack,
    /// at the call site or elsewhere.
    ///
    /// Of a snapshot metric only the latest snapshot of each process counts, and of a heap or the like only those of
    /// processes that ran at the same time.
    pub(super) fn each_session(
        &self,
        reader: &Reader,
        mut add: impl FnMut(&View, &StackFilter) -> Result<bool>,
    ) -> Result<()> {
        let mut all = self.target.choose(reader, &self.profile_type)?;
        running_totals::keep_one_kind(&mut all);
        all.retain(|chosen| self.ids.is_empty() || chosen.has_labelled_samples());
        let is_of_fleet = |chosen: &Match| chosen.profile_type.is_gauge() && chosen.session.series.is_some();
        let (rolling, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_of_fleet);
        let scope = |chosen: &Match, view: &View| self.target.scope_for(&view.session, &chosen.profile_type);
        let sessions: Vec<_> = rolling.iter().map(|chosen| &chosen.session).collect();
        let mut fleet = Fleet::find(reader, &sessions, (self.target.from_ms, self.target.to_ms), |index, view| {
            let chosen = &rolling[index];
            let latest_ms = |metric| latest_snapshot_ms(view, metric, &scope(chosen, view));
            chosen.profile_type.metric().map_or(Ok(None), latest_ms)
        })?;

        let last_ms = |chosen: &Match| chosen.session.wall_clock_ms().1.min(self.target.to_ms);
        others.sort_by_key(|chosen| Reverse(last_ms(chosen)));
        let mut processes_seen = HashSet::new();
        for chosen in &others {
            let process = chosen.process();
            let has_gone =
                chosen.profile_type.is_gauge() && last_ms(chosen) + lifetime_ms(&chosen.session) < fleet.moment_ms;
            let is_outdated = chosen.profile_type.is_snapshot() && (has_gone || processes_seen.contains(&process));
            let has_stacks = chosen.profile_type.metric().is_some() || has_spans(&chosen.session);
            if is_outdated || !has_stacks {
                continue;
            }
            let Some(view) = reader.view_listed(&chosen.session)? else { continue };
            let filter = chosen.stacks(scope(chosen, &view), &self.ids);
            let is_any_in_range = add(&view, &filter)?;
            // The range may cover a part of the session that has no snapshot, and an older session must then stand in.
            if chosen.profile_type.is_snapshot() && (filter.scope.from_ns.is_none() || is_any_in_range) {
                processes_seen.insert(process);
                fleet.moment_ms = fleet.moment_ms.max(last_ms(chosen));
            }
        }
        for chosen in fleet.standing().into_iter().map(|index| &rolling[index]) {
            let Some(view) = reader.view_listed(&chosen.session)? else { continue };
            add(&view, &chosen.stacks(scope(chosen, &view), &self.ids))?;
        }
        Ok(())
    }
}

/// The sum of the stacks, in their stored unit.
pub fn flame_graph(reader: &Reader, query: &StackQuery) -> Result<Levels> {
    draw(reader, std::array::from_ref(query))
}

/// Like [`flame_graph`] for two sides, whose functions match as they do in the REST API's comparison.
pub fn flame_diff(reader: &Reader, sides: &[StackQuery; 2]) -> Result<Levels<2>> {
    let [left, right] = sides.each_ref().map(|side| &side.profile_type);
    if left != right {
        return Err(Code::InvalidRequest.with(format!("the sides have different profile types: {left} and {right}")));
    }
    draw(reader, sides)
}

fn draw<const SIDES: usize>(reader: &Reader, sides: &[StackQuery; SIDES]) -> Result<Levels<SIDES>> {
    let shape = FlameParams::default();
    let mut graph = GraphBuilder::new(reader, &shape)?;
    for (side, query) in sides.iter().enumerate() {
        graph.call_site = CallSite(&query.call_site);
        query.each_session(reader, |view, filter| graph.add(side, view, filter))?;
    }
    let max_nodes = sides.iter().filter_map(|side| side.max_nodes).max().unwrap_or(DEFAULT_NODES);
    let max_nodes = max_nodes.clamp(2, levels::MAX_NODES);
    let mut nodes = graph.finish(max_nodes, [1; SIDES])?.nodes(max_nodes)?;
    // Grafana shows each side's figures, so none is adjusted for the sake of its colour.
    nodes.iter_mut().for_each(|node| node.is_unfinished = false);
    Ok(Levels::of(&bars(&nodes)))
}
