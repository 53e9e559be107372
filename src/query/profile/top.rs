//! The cost of each function.

use std::cmp::Reverse;

use serde::Deserialize;
use tracedock_client::api::{Cost, FunctionItem, Profile};
use tracedock_model::{Function, SiteId};
use utoipa::{IntoParams, ToSchema};

use super::costs::Costs;
use super::stacks::StackFilter;
use crate::error::Result;
use crate::query::engine::{Paging, View, non_empty};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TopParams {
    /// Only the functions with exactly this name.
    pub name: Option<String>,
    #[param(inline)]
    pub sort: Option<CostOrder>,
}

/// Largest first.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostOrder {
    #[default]
    #[serde(rename = "self")]
    Own,
    Total,
}

pub fn top(view: &View, filter: &StackFilter, params: &TopParams, paging: &Paging) -> Result<Profile<FunctionItem>> {
    let site = |id: SiteId| view.catalog().site(id);
    let mut costs = Costs::by(view, filter, |_, site| Function::at(site))?;
    costs.groups.retain(|(id, _)| params.name.as_ref().is_none_or(|name| *name == site(*id).name));
    costs.groups.sort_by_key(|&(id, Cost { own, total })| match params.sort.unwrap_or_default() {
        CostOrder::Own => (Reverse((own, total)), Function::at(site(id))),
        CostOrder::Total => (Reverse((total, own)), Function::at(site(id))),
    });
    let item = |(id, cost)| FunctionItem { name: site(id).name.clone(), file: non_empty(&site(id).file), cost };
    costs.into_profile(paging, |draft| draft.fill(&view.memory, item))
}
