//! Counters and their points.

use serde::{Deserialize, Serialize};
use tracedock_analysis::CounterStats;
use tracedock_client::api::Page;
use tracedock_model::{CounterId, Point};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Result};
use crate::query::engine::{ListScope, Order, Paging, View, page};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CounterFilter {
    /// Only the counter with exactly this name.
    pub name: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CounterItem {
    pub name: String,
    /// Empty where the source gives none.
    pub unit: String,
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub sum: f64,
    /// The profiler made it, not the program: CPU usage, or the size of a memory pool.
    pub builtin: bool,
    /// Its values belong to GPU dispatches, so it has no points.
    pub hardware: bool,
}

pub fn counters(view: &View, filter: &CounterFilter, paging: &Paging) -> Result<Page<CounterItem>> {
    view.make_room(view.summary().counters.len() * 2 * size_of::<CounterItem>())?;
    let mut by_name = view.contents.counters_by_name();
    by_name.retain(|name, _| filter.name.as_ref().is_none_or(|wanted| wanted == name));
    paging.draft(by_name)?.fill(&view.memory, |(name, (unit, stats))| CounterItem::new(name, unit, stats))
}

impl CounterItem {
    pub fn new(name: &str, unit: &str, CounterStats { count, min, max, sum, builtin, hardware }: CounterStats) -> Self {
        let mean = sum / count as f64;
        Self { name: name.to_owned(), unit: unit.to_owned(), count, min, max, mean, sum, builtin, hardware }
    }
}

#[derive(Serialize, ToSchema)]
pub struct PointItem {
    pub name: String,
    pub time_ns: Option<i64>,
    pub value: f64,
}

/// The ids of the counters with this name, of which there is at least one.
pub fn counters_named(view: &View, name: &str) -> Result<Vec<CounterId>> {
    let ids: Vec<_> = view.catalog().counters().filter(|(_, counter)| counter.name == name).map(|(id, _)| id).collect();
    if ids.is_empty() {
        return Err(Code::NotFound
            .with(format!("the session has no counter {name:?}"))
            .hint("GET /api/v1/sessions/{id}/counters lists them"));
    }
    Ok(ids)
}

pub fn points(view: &View, filter: &CounterFilter, scope: &ListScope, paging: &Paging) -> Result<Page<PointItem>> {
    let window = scope.resolve(view)?;
    let ids = filter.name.as_deref().map(|name| counters_named(view, name)).transpose()?;
    let keep = |point: &Point| window.admits(point) && ids.as_ref().is_none_or(|ids| ids.contains(&point.counter));
    let item = |Point { counter, time_ns, value, .. }| {
        Ok(PointItem { name: view.catalog().counter(counter).name.clone(), time_ns, value })
    };
    page(view, paging, Order::Time, |block| window.touches::<Point>(block), keep, item)
}
