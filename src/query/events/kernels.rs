//! GPU kernels and their dispatches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{CounterStats, Durations};
use tracedock_client::api::Page;
use tracedock_model::{Attributes, Dispatch, Times};
use utoipa::{IntoParams, ToSchema};

use super::counters::CounterItem;
use crate::error::Result;
use crate::query::engine::{ListScope, Order, Paging, View, page};

/// A kernel that is launched in more shapes than this has only its first ones listed.
const MAX_SHAPES: usize = 32;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct KernelFilter {
    /// Only the kernel with exactly this name.
    pub name: Option<String>,
}

impl KernelFilter {
    fn admits(&self, view: &View, dispatch: &Dispatch) -> bool {
        self.name.as_ref().is_none_or(|name| *name == view.catalog().site(dispatch.site).name)
    }
}

#[derive(Serialize, ToSchema)]
pub struct KernelItem {
    pub name: String,
    /// Dispatches, with or without times.
    pub calls: u64,
    #[serde(flatten)]
    pub times: Times,
    /// Most used first, and at most 32.
    pub shapes: Vec<LaunchShape>,
    /// Hardware counters. The `sum` of a percentage means nothing.
    pub counters: Vec<CounterItem>,
    /// Of its first dispatch: registers, LDS and the like.
    #[schema(value_type = Object)]
    pub attributes: Attributes,
}

/// Work items in each dimension, or their product alone where the source gives no more. Empty if unknown.
#[derive(Serialize, ToSchema)]
pub struct LaunchShape {
    pub grid: Vec<i64>,
    pub workgroup: Vec<i64>,
    pub calls: u64,
}

#[derive(Default)]
struct Kernel<'a> {
    calls: u64,
    durations: Durations,
    shapes: Vec<LaunchShape>,
    counters: BTreeMap<(&'a str, &'a str), CounterStats>,
    attributes: Attributes,
}

impl<'a> Kernel<'a> {
    /// About how much memory the kernel takes. It and its counters count three times, since they are in half-full
    /// B-trees and are then copied to lists.
    fn weight(&self) -> usize {
        let shape =
            |shape: &LaunchShape| size_of_val(shape) + size_of_val(&*shape.grid) + size_of_val(&*shape.workgroup);
        let parts = size_of::<Self>() + self.counters.len() * size_of::<CounterItem>();
        let texts = self.durations.histogram.heap_bytes() + self.attributes.as_json().len();
        3 * parts + self.shapes.iter().map(shape).sum::<usize>() + texts
    }

    fn add(&mut self, view: &'a View, dispatch: &Dispatch) {
        let Dispatch { grid, workgroup, attributes, .. } = dispatch;
        self.calls += 1;
        dispatch.duration_ns.into_iter().for_each(|duration_ns| self.durations.record(duration_ns));
        if self.attributes.is_empty() {
            self.attributes.clone_from(attributes);
        }
        match self.shapes.iter().position(|shape| shape.grid == *grid && shape.workgroup == *workgroup) {
            Some(index) => self.shapes[index].calls += 1,
            None if self.shapes.len() == MAX_SHAPES => {}
            None => self.shapes.push(LaunchShape { grid: grid.clone(), workgroup: workgroup.clone(), calls: 1 }),
        }
        for &(counter, value) in &dispatch.counters {
            let counter = view.catalog().counter(counter);
            self.counters.entry((&counter.name, &counter.unit)).or_default().record(value).hardware = true;
        }
    }
}

pub fn kernels(view: &View, filter: &KernelFilter, scope: &ListScope, paging: &Paging) -> Result<Page<KernelItem>> {
    let mut kernels = BTreeMap::<&str, Kernel>::new();
    scope.resolve_for_statistics(view)?.gather(view, |dispatch: &Dispatch| {
        if !filter.admits(view, dispatch) {
            return 0;
        }
        let kernel = kernels.entry(&view.catalog().site(dispatch.site).name).or_default();
        let before = if kernel.calls == 0 { 0 } else { kernel.weight() };
        kernel.add(view, dispatch);
        kernel.weight() as isize - before as isize
    })?;
    let kernels = kernels.into_iter().sorted_by_key(|(_, kernel)| Reverse((kernel.durations.total_ns, kernel.calls)));
    paging.draft(kernels)?.fill(&view.memory, |(name, kernel)| {
        let Kernel { calls, durations, mut shapes, counters, attributes } = kernel;
        shapes.sort_by_key(|shape| Reverse(shape.calls));
        let counters = counters.into_iter().map(|((name, unit), stats)| CounterItem::new(name, unit, stats)).collect();
        KernelItem { name: name.to_owned(), calls, times: Times::from(&durations), shapes, counters, attributes }
    })
}

#[derive(Serialize, ToSchema)]
pub struct DispatchItem {
    /// The kernel's.
    pub name: String,
    pub track: Option<String>,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub grid: Vec<i64>,
    pub workgroup: Vec<i64>,
    pub counters: BTreeMap<String, f64>,
    #[schema(value_type = Object)]
    pub attributes: Attributes,
}

pub fn dispatches(
    view: &View,
    filter: &KernelFilter,
    scope: &ListScope,
    paging: &Paging,
) -> Result<Page<DispatchItem>> {
    let window = scope.resolve(view)?;
    let keep = |dispatch: &Dispatch| window.admits(dispatch) && filter.admits(view, dispatch);
    let item = |Dispatch { site, track, start_ns, duration_ns, grid, workgroup, counters, attributes }| {
        let named = |(counter, value)| Ok((view.copy(&view.catalog().counter(counter).name)?, value));
        Ok(DispatchItem {
            name: view.catalog().site(site).name.clone(),
            track: track.map(|track| view.track_id(track).to_owned()),
            start_ns,
            duration_ns,
            grid,
            workgroup,
            counters: counters.into_iter().map(named).collect::<Result<_>>()?,
            attributes,
        })
    };
    page(view, paging, Order::Time, |block| window.touches::<Dispatch>(block), keep, item)
}
