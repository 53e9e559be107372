//! A profile's own and total costs, added up by function or by line.

use std::hash::Hash;

use foldhash::HashMap;
use tracedock_analysis::CalleeCost;
use tracedock_client::api::{Cost, Page, Profile};
use tracedock_model::{FunctionId, Metric, Site, SiteId};

use super::stacks::{Measured, StackFilter, measured_costs};
use crate::error::Result;
use crate::query::engine::{Draft, Paging, View};

/// The session's total in this metric, with negative values counted as positive. A share is a fraction of this.
pub fn profile_width(view: &View, metric: &str) -> Result<i64> {
    Ok(Costs::by(view, &StackFilter::default().in_metric(metric), |_, _| ())?.width)
}

/// Costs added up by some property of a frame's site.
pub struct Costs {
    metric: Metric,
    total: i64,
    width: i64,
    /// The groups that have a cost, each represented by its first site.
    pub groups: Vec<(SiteId, Cost)>,
}

impl Costs {
    pub fn by<'a, K: Eq + Hash>(
        view: &'a View,
        filter: &StackFilter,
        key: impl Fn(SiteId, &'a Site) -> K,
    ) -> Result<Self> {
        // A hash table has room for up to twice its entries, and half as many again while it grows.
        let _firsts = view.memory.hold(view.catalog().sites().len() * 3 * size_of::<(K, SiteId)>())?;
        let mut firsts = HashMap::default();
        let first_alike: Vec<_> =
            view.catalog().sites().map(|(id, site)| *firsts.entry(key(id, site)).or_insert(id)).collect();
        // Each cost comes with the number of the last stack that it was counted in, so that recursion counts once.
        let mut groups = vec![(Cost::default(), 0u64); first_alike.len()];
        let mut total = 0i64;
        let mut width = 0i64;
        let mut stacks = 0;
        let metric = measured_costs(view, filter, &mut |measured| {
            stacks += 1;
            let mut add = |frame: SiteId, value: i64, is_own: bool| {
                let (cost, counted_in) = &mut groups[first_alike[frame.0 as usize].0 as usize];
                if std::mem::replace(counted_in, stacks) != stacks {
                    cost.total = cost.total.saturating_add(value);
                }
                if is_own {
                    cost.own = cost.own.saturating_add(value);
                }
            };
            match measured {
                Measured::Stack(frames, value) => {
                    total = total.saturating_add(value);
                    width = width.saturating_add(value.saturating_abs());
                    frames.iter().rev().enumerate().for_each(|(height, &frame)| add(frame, value, height == 0));
                }
                Measured::Callees(CalleeCost { caller, value, .. }) => {
                    view.catalog().frames(&[caller]).for_each(|frame| add(frame, value, false));
                }
            }
        })?;
        let seen = (0..).map(SiteId).zip(groups).filter(|(_, (_, counted_in))| *counted_in > 0);
        Ok(Self { metric, total, width, groups: seen.map(|(site, (cost, _))| (site, cost)).collect() })
    }

    pub fn into_profile<T>(
        self,
        paging: &Paging,
        fill: impl FnOnce(Draft<(SiteId, Cost)>) -> Result<Page<T>>,
    ) -> Result<Profile<T>> {
        let Page { items, next_cursor } = fill(paging.draft(self.groups)?)?;
        let Metric { name: metric, unit, .. } = self.metric;
        Ok(Profile { metric, unit, total: self.total, width: self.width, items, next_cursor })
    }
}

/// The cost of each function that has one. `ids` gives the function of each site id.
pub fn function_costs(view: &View, filter: &StackFilter, ids: &[FunctionId]) -> Result<Vec<(FunctionId, Cost)>> {
    let function = |site: SiteId| ids[site.0 as usize];
    let costs = Costs::by(view, filter, |site, _| function(site))?;
    Ok(costs.groups.into_iter().map(|(site, cost)| (function(site), cost)).collect())
}
