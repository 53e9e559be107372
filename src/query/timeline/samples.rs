//! The samples that have a time, merged to one column a pixel for each thread.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_client::api::Page;
use tracedock_model::{Sample, TrackId};
use utoipa::{IntoParams, ToSchema};

use super::{Viewport, Zoom};
use crate::error::Result;
use crate::query::engine::{Paging, View};
use crate::query::profile::find_metric;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SampleTileParams {
    /// One of `.../metrics`. The session's default if not given.
    pub metric: Option<String>,
    /// A track's id or name. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub track: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SampleTile {
    #[serde(flatten)]
    pub viewport: Viewport,
    pub metric: String,
    pub unit: String,
    pub items: Vec<SampleLane>,
    pub next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SampleLane {
    /// Null for the samples that name no thread.
    pub track: Option<String>,
    /// One for each pixel that has samples with a value in the metric, in time order.
    pub columns: Vec<SampleColumn>,
}

#[derive(Serialize, ToSchema)]
pub struct SampleColumn {
    /// The time of the first sample.
    pub start_ns: i64,
    /// The time of the last sample.
    pub end_ns: i64,
    pub count: u64,
    /// Their sum in the metric.
    pub value: i64,
    /// The function that was running in the largest part of that sum. Null if that part has no stack.
    pub name: Option<String>,
}

struct Pixel<'a> {
    start_ns: i64,
    end_ns: i64,
    count: u64,
    values_by_leaf: BTreeMap<Option<&'a str>, i64>,
}

impl<'a> Pixel<'a> {
    /// The memory for a pixel with its first leaves, which is one node of a B-tree.
    const BYTES: isize = 512;
    const LEAF_BYTES: isize = 48;

    fn empty() -> Self {
        Self { start_ns: i64::MAX, end_ns: i64::MIN, count: 0, values_by_leaf: BTreeMap::new() }
    }

    /// Returns the memory that this takes.
    fn add(&mut self, time_ns: i64, leaf: Option<&'a str>, value: i64) -> isize {
        let mut bytes = if self.count == 0 { Self::BYTES } else { 0 };
        self.start_ns = self.start_ns.min(time_ns);
        self.end_ns = self.end_ns.max(time_ns);
        self.count += 1;
        let sum = self.values_by_leaf.entry(leaf).or_insert_with(|| {
            bytes += Self::LEAF_BYTES;
            0
        });
        *sum = sum.saturating_add(value);
        bytes
    }

    fn into_column(self, view: &View) -> Result<SampleColumn> {
        let Self { start_ns, end_ns, count, values_by_leaf } = self;
        let value = values_by_leaf.values().copied().fold(0, i64::saturating_add);
        let leaf = values_by_leaf.into_iter().max_by_key(|(_, value)| *value).and_then(|(leaf, _)| leaf);
        Ok(SampleColumn { start_ns, end_ns, count, value, name: leaf.map(|name| view.copy(name)).transpose()? })
    }
}

pub fn sample_tile(view: &View, zoom: &Zoom, params: SampleTileParams, paging: &Paging) -> Result<SampleTile> {
    let viewport = zoom.resolve(view)?;
    let metric = find_metric(view, params.metric.as_deref())?;
    let catalog = view.catalog();
    let is_chosen: Vec<bool> =
        catalog.metrics().map(|(_, each)| each.is_profile() && each.name == metric.name).collect();
    let mut lanes = BTreeMap::<Option<TrackId>, BTreeMap<u64, Pixel>>::new();
    viewport.window(view, params.track)?.gather(view, |sample: &Sample| {
        let values = sample.values.iter().filter(|(id, _)| is_chosen.get(id.0 as usize) == Some(&true));
        let value = values.map(|(_, value)| *value).fold(0, i64::saturating_add);
        let Some(time_ns) = sample.time_ns.filter(|_| value != 0) else { return 0 };
        let leaf = catalog.frames(&sample.stack).next().map(|site| catalog.site(site).name.as_str());
        let lane = lanes.entry(sample.track).or_default();
        lane.entry(viewport.pixel(time_ns)).or_insert_with(Pixel::empty).add(time_ns, leaf, value)
    })?;
    let Page { items, next_cursor } = paging.draft(lanes)?.try_fill(&view.memory, |(track, pixels)| {
        Ok(SampleLane {
            track: track.map(|track| view.track_id(track).to_owned()),
            columns: pixels.into_values().map(|pixel| pixel.into_column(view)).collect::<Result<_>>()?,
        })
    })?;
    Ok(SampleTile { viewport, metric: metric.name, unit: metric.unit, items, next_cursor })
}
