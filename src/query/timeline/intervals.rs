//! Frames, lock waits, lock holds or sections merged to one column a pixel, without losing the longest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_client::api::{IntervalItem, Page};
use tracedock_model::{Event, Interval, IntervalKind, TrackId};
use utoipa::{IntoParams, ToSchema};

use super::{Viewport, Zoom};
use crate::error::Result;
use crate::query::engine::{Paging, View};
use crate::query::events::intervals::interval_item;
use crate::query::events::lock_holders::{LockHolders, time_of};

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct IntervalTileParams {
    #[param(inline)]
    pub kind: IntervalKind,
    /// Only the frame set, lock or section with exactly this name.
    pub name: Option<String>,
    /// A track's id or name. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub track: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct IntervalTile {
    #[serde(flatten)]
    pub viewport: Viewport,
    pub items: Vec<IntervalLane>,
    pub next_cursor: Option<String>,
}

/// One thread's waits or holds, or the frames or sections of one name.
#[derive(Serialize, ToSchema)]
pub struct IntervalLane {
    /// Null for frames and sections.
    pub track: Option<String>,
    /// Null for waits and holds.
    pub name: Option<String>,
    /// One for each pixel in which any start, in time order. What began before the range is in the first pixel.
    pub columns: Vec<IntervalColumn>,
}

/// An interval that has not ended counts with its time so far.
#[derive(Serialize, ToSchema)]
pub struct IntervalColumn {
    /// The earliest start.
    pub start_ns: i64,
    /// The latest end.
    pub end_ns: i64,
    pub count: u64,
    pub total_ns: i64,
    pub longest: IntervalItem,
}

type LaneKey<'a> = (Option<TrackId>, Option<&'a str>);

struct Pixel {
    start_ns: i64,
    end_ns: i64,
    count: u64,
    total_ns: i64,
    longest: Interval,
}

impl Pixel {
    fn empty(first: &Interval) -> Self {
        Self { start_ns: i64::MAX, end_ns: i64::MIN, count: 0, total_ns: 0, longest: first.clone() }
    }

    /// Returns the change in the memory that the pixel holds.
    fn add(&mut self, view: &View, interval: &Interval) -> isize {
        let length_ns = |interval| {
            let time = time_of(view, interval);
            time.end - time.start
        };
        let before = if self.count == 0 { 0 } else { self.weight() };
        self.start_ns = self.start_ns.min(interval.start_ns);
        self.end_ns = self.end_ns.max(time_of(view, interval).end);
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(length_ns(interval));
        if length_ns(interval) > length_ns(&self.longest) {
            self.longest.clone_from(interval);
        }
        self.weight() - before
    }

    /// A B-tree's nodes are about half full.
    fn weight(&self) -> isize {
        (2 * size_of::<Self>() + self.longest.heap_bytes()) as isize
    }
}

pub fn interval_tile(view: &View, zoom: &Zoom, params: IntervalTileParams, paging: &Paging) -> Result<IntervalTile> {
    let viewport = zoom.resolve(view)?;
    let is_by_track = matches!(params.kind, IntervalKind::LockWait | IntervalKind::LockHold);
    let mut lanes = BTreeMap::<LaneKey, BTreeMap<u64, Pixel>>::new();
    viewport.window(view, params.track)?.gather(view, |interval: &Interval| {
        let name = view.catalog().site(interval.site).name.as_str();
        if interval.kind != params.kind || params.name.as_ref().is_some_and(|wanted| wanted != name) {
            return 0;
        }
        let lane = lanes.entry(if is_by_track { (interval.track, None) } else { (None, Some(name)) }).or_default();
        lane.entry(viewport.pixel(interval.start_ns)).or_insert_with(|| Pixel::empty(interval)).add(view, interval)
    })?;
    // A wait keeps its holders as the view is panned across it, so they are looked for beyond the edges.
    let longest = lanes.values().flat_map(BTreeMap::values).map(|pixel| &pixel.longest);
    let holders = LockHolders::find(view, longest, (i64::MIN, i64::MAX))?;
    let column = |Pixel { start_ns, end_ns, count, total_ns, longest }| {
        Ok(IntervalColumn { start_ns, end_ns, count, total_ns, longest: interval_item(view, longest, &holders)? })
    };
    let Page { items, next_cursor } = paging.draft(lanes)?.try_fill(&view.memory, |((track, name), pixels)| {
        Ok(IntervalLane {
            track: track.map(|track| view.track_id(track).to_owned()),
            name: name.map(str::to_owned),
            columns: pixels.into_values().map(column).collect::<Result<_>>()?,
        })
    })?;
    Ok(IntervalTile { viewport, items, next_cursor })
}
