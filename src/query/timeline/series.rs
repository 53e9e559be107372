//! A counter downsampled to one item a pixel, without losing a peak.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_model::Point;
use utoipa::{IntoParams, ToSchema};

use super::{Viewport, Zoom};
use crate::error::Result;
use crate::query::engine::View;
use crate::query::events::counters::counters_named;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SeriesParams {
    /// The counter's exact name.
    pub name: String,
}

#[derive(Serialize, ToSchema)]
pub struct Series {
    pub name: String,
    pub unit: String,
    #[serde(flatten)]
    pub viewport: Viewport,
    /// The value of the last point before `from_ns`.
    pub before: Option<f64>,
    /// One for each pixel that has points, in time order.
    pub items: Vec<SeriesItem>,
}

#[derive(Serialize, ToSchema)]
pub struct SeriesItem {
    /// Of the pixel's first point.
    pub time_ns: i64,
    pub count: u64,
    pub min: f64,
    pub max: f64,
    /// The value of the pixel's last point.
    pub last: f64,
    #[serde(skip)]
    last_order: Order,
}

/// A point's time and block number. Of points with the same time, the one that arrived last gives the value.
type Order = (i64, i64);

pub fn series(view: &View, params: SeriesParams, zoom: &Zoom) -> Result<Series> {
    let viewport = zoom.resolve(view)?;
    let Viewport { from_ns, to_ns, .. } = viewport;
    let counters = counters_named(view, &params.name)?;

    // Latest first, so that the search for the point before the range can stop early.
    let mut blocks: Vec<_> = view.blocks::<Point>().filter(|block| block.first_position < to_ns).collect();
    blocks.sort_by_key(|block| Reverse(block.last_position));
    let mut pixels = BTreeMap::<u64, SeriesItem>::new();
    let mut before = None::<(Order, f64)>;
    let mut points = Vec::<Point>::new();
    for block in blocks {
        if before.is_some_and(|((time_ns, _), _)| block.last_position < time_ns) {
            break;
        }
        view.read(block, &mut points)?;
        for point in points.iter().filter(|point| counters.contains(&point.counter)) {
            let Some(time_ns) = point.time_ns.filter(|time_ns| *time_ns < to_ns) else { continue };
            let order = (time_ns, block.seq);
            let value = point.value;
            if time_ns >= from_ns {
                let empty = SeriesItem { time_ns, count: 0, min: value, max: value, last: value, last_order: order };
                pixels.entry(viewport.pixel(time_ns)).or_insert(empty).add(order, value);
            } else if before.is_none_or(|(latest, _)| order >= latest) {
                before = Some((order, value));
            }
        }
    }
    Ok(Series {
        name: params.name,
        unit: view.catalog().counter(counters[0]).unit.clone(),
        viewport,
        before: before.map(|(_, value)| value),
        items: pixels.into_values().collect(),
    })
}

impl SeriesItem {
    fn add(&mut self, order: Order, value: f64) {
        self.time_ns = self.time_ns.min(order.0);
        self.count += 1;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        if order >= self.last_order {
            self.last_order = order;
            self.last = value;
        }
    }
}
