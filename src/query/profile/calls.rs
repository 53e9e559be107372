//! The direct callers and callees of one function.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Deserialize;
use tracedock_analysis::CalleeCost;
use tracedock_client::api::{CallItem, Calls, Cost, Page, Relation};
use tracedock_model::{Function, Metric, SiteId};
use utoipa::IntoParams;

use super::costs::Costs;
use super::stacks::{Measured, StackFilter, measured_costs};
use crate::error::{Code, Result};
use crate::query::engine::{Paging, View, non_empty};

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CallsParams {
    /// The function, as `.../top` names it.
    pub name: String,
    /// Its file, where several have a function of that name. The default is the one in which it costs most.
    pub file: Option<String>,
}

pub fn calls(view: &View, filter: &StackFilter, params: CallsParams, paging: &Paging) -> Result<Calls> {
    let (file, other_files) = choose_file(view, filter, &params)?;
    let other_files = other_files.into_iter().map(|file| view.copy(file)).collect::<Result<_>>()?;
    let function = |site: SiteId| Function::at(view.catalog().site(site));
    let wanted = Function { name: &params.name, file };
    let is_named: Vec<bool> = view.catalog().sites().map(|(id, _)| function(id) == wanted).collect();
    // Every site may be a caller and a callee.
    let _edges = view.memory.hold(is_named.len() * 2 * size_of::<CallItem>())?;
    let is_target = |site: &SiteId| is_named[site.0 as usize];
    // Each sum comes with the number of the last stack that it was counted in, so that recursion counts once.
    let mut edges = BTreeMap::<(Relation, Function), (i64, u64)>::new();
    let mut cost = Cost::default();
    let mut stacks = 0;
    let metric = measured_costs(view, filter, &mut |measured| {
        stacks += 1;
        let mut add_edge = |relation: Relation, other: SiteId, value: i64| {
            let (sum, counted_in) = edges.entry((relation, function(other))).or_default();
            if std::mem::replace(counted_in, stacks) != stacks {
                *sum = sum.saturating_add(value);
            }
        };
        match measured {
            Measured::Stack(frames, value) if frames.iter().any(is_target) => {
                cost.total = cost.total.saturating_add(value);
                if frames.last().is_some_and(is_target) {
                    cost.own = cost.own.saturating_add(value);
                }
                for &[caller, callee] in frames.array_windows() {
                    if is_target(&callee) {
                        add_edge(Relation::Caller, caller, value);
                    }
                    if is_target(&caller) {
                        add_edge(Relation::Callee, callee, value);
                    }
                }
            }
            Measured::Stack(..) => {}
            Measured::Callees(CalleeCost { caller, callee, value }) => {
                if view.catalog().frames(&[caller]).any(|frame| is_target(&frame)) {
                    cost.total = cost.total.saturating_add(value);
                    callee.into_iter().for_each(|callee| add_edge(Relation::Callee, callee, value));
                }
                if callee.as_ref().is_some_and(is_target) {
                    add_edge(Relation::Caller, view.catalog().frames(&[caller]).last().unwrap_or(caller), value);
                }
            }
        }
    })?;

    let edges = edges.into_iter().sorted_by_key(|(_, (value, _))| Reverse(*value));
    let Page { items, next_cursor } = paging.draft(edges)?.fill(&view.memory, |((relation, other), (value, _))| {
        CallItem { relation, name: other.name.into(), file: non_empty(other.file), value }
    })?;
    let Metric { name: metric, unit, .. } = metric;
    Ok(Calls { metric, unit, name: params.name, file: non_empty(file), other_files, cost, items, next_cursor })
}

/// The file of the requested function, and the other files in which a function of that name has a cost.
fn choose_file<'a>(view: &'a View, filter: &StackFilter, params: &CallsParams) -> Result<(&'a str, Vec<&'a str>)> {
    let CallsParams { name, file } = params;
    let sites = view.catalog().sites().map(|(_, site)| site);
    let matches = sites.filter(|site| site.name == *name && file.as_ref().is_none_or(|file| *file == site.file));
    let files: BTreeSet<_> = matches.map(|site| site.file.as_str()).collect();
    let Some(&first) = files.first() else {
        let place = file.as_ref().map(|file| format!(" in {file:?}")).unwrap_or_default();
        return Err(Code::NotFound
            .with(format!("the session has no function {name:?}{place}"))
            .hint("GET /api/v1/sessions/{id}/top lists them"));
    };
    if files.len() == 1 {
        return Ok((first, Vec::new()));
    }
    let groups = Costs::by(view, filter, |_, site| Function::at(site))?.groups.into_iter();
    let costs = groups.map(|(id, cost)| (view.catalog().site(id), cost)).filter(|(site, _)| site.name == *name);
    let mut by_cost = costs.map(|(site, cost)| (Reverse(cost.total.unsigned_abs()), site.file.as_str())).sorted();
    Ok((by_cost.next().map_or(first, |(_, file)| file), by_cost.map(|(_, file)| file).collect()))
}
