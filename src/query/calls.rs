//! The direct callers and callees of one function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::profile::{Cost, weighted_stacks};
use super::{Paging, ProfileParams, Scope, View};
use crate::error::{Code, Result};
use crate::model::{Metric, SiteId};

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CallsParams {
    /// The function, as `.../top` names it.
    pub name: String,
}

#[derive(Serialize, ToSchema)]
pub struct Calls {
    pub metric: String,
    pub unit: String,
    pub name: String,
    #[serde(flatten)]
    pub cost: Cost,
    /// Largest first.
    pub items: Vec<CallItem>,
    pub next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CallItem {
    pub relation: Relation,
    pub name: String,
    /// Of the stacks that hold this call, each counted once however often it recurses.
    pub value: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Caller,
    Callee,
}

pub fn calls(
    view: &View,
    profile: &ProfileParams,
    params: CallsParams,
    scope: &Scope,
    paging: &Paging,
) -> Result<Calls> {
    let name = params.name;
    let is_named: Vec<bool> = view.catalog().sites().map(|(_, site)| site.name == name).collect();
    if !is_named.contains(&true) {
        return Err(Code::NotFound.with(format!("the session has no function {name:?}; .../top lists them")));
    }
    // Every site may be a caller and a callee.
    let _edges = view.memory.hold(is_named.len() * 2 * size_of::<CallItem>())?;
    let is_it = |site: &SiteId| is_named[site.0 as usize];
    // With the number of the last stack that each was counted in.
    let mut edges = BTreeMap::<(Relation, &str), (i64, u64)>::new();
    let (mut cost, mut stacks) = (Cost::default(), 0);
    let metric = weighted_stacks(view, profile, scope, &mut |frames, value| {
        if !frames.iter().any(is_it) {
            return Ok(());
        }
        stacks += 1;
        cost.total = cost.total.saturating_add(value);
        if frames.last().is_some_and(is_it) {
            cost.own = cost.own.saturating_add(value);
        }
        for pair in frames.windows(2) {
            for (relation, it, other) in [(Relation::Caller, pair[1], pair[0]), (Relation::Callee, pair[0], pair[1])] {
                if is_it(&it) {
                    let (sum, counted_in) = edges.entry((relation, &view.catalog().site(other).name)).or_default();
                    if std::mem::replace(counted_in, stacks) != stacks {
                        *sum = sum.saturating_add(value);
                    }
                }
            }
        }
        Ok(())
    })?;

    let mut edges: Vec<_> = edges.into_iter().collect();
    edges.sort_by_key(|(_, (value, _))| Reverse(*value));
    let item = |((relation, name), (value, _)): ((_, &str), _)| CallItem { relation, name: name.into(), value };
    let page = paging.draft(edges)?.fill(&view.memory, item)?;
    let Metric { name: metric, unit, .. } = metric;
    Ok(Calls { metric, unit, name, cost, items: page.items, next_cursor: page.next_cursor })
}
