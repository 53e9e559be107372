//! What a viewer draws at some zoom: tiles of spans, intervals and samples, downsampled counters and histograms of durations.

mod histogram;
mod intervals;
mod samples;
mod series;
pub(super) mod tile;

pub use histogram::{DurationHistogram, HistogramParams, histogram};
pub use intervals::{IntervalTile, IntervalTileParams, interval_tile};
pub use samples::{SampleTile, SampleTileParams, sample_tile};
use serde::{Deserialize, Serialize};
pub use series::{Series, SeriesParams, series};
pub use tile::{Tile, TileParams, tile};
use tracedock_model::Session;
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Result};
use crate::query::engine::{RangeRule, Scope, View, Window, within};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Zoom {
    /// The left edge. It defaults to the start of the session's first event.
    pub from_ns: Option<i64>,
    /// The right edge, which is not included. It defaults to just after the end of the session's last event.
    pub to_ns: Option<i64>,
    /// In pixels.
    #[param(default = 1000, minimum = 1, maximum = 8192)]
    pub width: Option<u16>,
}

/// A [`Zoom`] with its defaults filled in.
#[derive(Clone, Copy, Serialize, ToSchema)]
pub struct Viewport {
    pub from_ns: i64,
    pub to_ns: i64,
    /// What is closer together than this is merged. It is one pixel, or more in a tile of a very large session.
    pub resolution_ns: i64,
}

impl Zoom {
    fn resolve(&self, view: &View) -> Result<Viewport> {
        self.resolve_within(default_range(&view.session))
    }

    /// The two times are the first and the last to show by default.
    pub(super) fn resolve_within(&self, (first_ns, last_ns): (i64, i64)) -> Result<Viewport> {
        let width = within("width", self.width.unwrap_or(1000), 1..=8192)?;
        let from_ns = self.from_ns.unwrap_or(first_ns.min(self.to_ns.unwrap_or(i64::MAX)));
        let to_ns = self.to_ns.unwrap_or(last_ns.max(from_ns).saturating_add(1));
        if from_ns > to_ns {
            return Err(Code::InvalidRequest.with(format!("from_ns ({from_ns}) is after to_ns ({to_ns})")));
        }
        let resolution_ns = to_ns.abs_diff(from_ns).div_ceil(width.into()).clamp(1, i64::MAX as u64) as i64;
        Ok(Viewport { from_ns, to_ns, resolution_ns })
    }
}

/// The first and the last time of a session's events. A part of a recording also shows the time up to its cuts, and of a
/// span that began long before it, no more than the part's own length.
pub(super) fn default_range(session: &Session) -> (i64, i64) {
    let (first_ns, last_ns) = session.totals.range.bounds().unwrap_or_default();
    let last_ns = if session.is_cut() { session.end_ns() } else { last_ns };
    let first_ns =
        if session.follows_cut() { first_ns.min(0).max(session.end_ns().saturating_neg()) } else { first_ns };
    (first_ns, last_ns)
}

impl Viewport {
    /// The events on some tracks that overlap the viewport.
    fn window(&self, view: &View, track: Vec<String>) -> Result<Window> {
        Scope { track, from_ns: Some(self.from_ns), to_ns: Some(self.to_ns) }.resolve_by(view, RangeRule::Overlaps)
    }

    /// The number of the pixel that a time is in. A time before the viewport is in the first.
    fn pixel(&self, time_ns: i64) -> u64 {
        time_ns.max(self.from_ns).abs_diff(self.from_ns) / self.resolution_ns as u64
    }

    /// An event of no length overlaps the viewport if it starts in it.
    #[inline]
    fn overlaps(&self, start_ns: i64, end_ns: i64) -> bool {
        start_ns < self.to_ns && (end_ns > self.from_ns || start_ns >= self.from_ns)
    }
}
