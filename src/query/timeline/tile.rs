//! A tile: the spans that overlap a range, merged down to its pixels and laid out in rows.

use std::cmp::Reverse;
use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{Bar, NEVER, Overview};
use tracedock_blocks::BlockInfo;
use tracedock_client::api::Page;
use tracedock_model::{SiteId, Span, TrackId};
use utoipa::{IntoParams, ToSchema};

use super::{Viewport, Zoom};
use crate::error::{Code, Result};
use crate::query::TrackItem;
use crate::query::engine::{Account, Paging, Scope, View, within};
use crate::query::events::lists::tracks_in_order;

/// A tile with more bars than this is made coarser.
pub const MAX_BARS: usize = 1 << 18;
/// About what a bar takes: in its row, as an item, and as JSON.
const BAR_BYTES: usize = 400;
/// No bar is wide enough to show more of a name.
const MAX_NAME_BYTES: usize = 200;
/// Reading this many spans takes a few tens of milliseconds. To avoid reading more, a tile uses an overview whose
/// buckets are up to [`MAX_BLUR_PIXELS`] wide.
const MAX_QUICK_SPANS: u64 = 1 << 20;
const MAX_BLUR_PIXELS: i64 = 4;
/// Reading more spans than this would stall a viewer, so a tile then uses any overview with [`MIN_BUCKETS`] across it.
const MAX_READ_SPANS: u64 = 5 << 20;
const MIN_BUCKETS: u64 = 8;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TileParams {
    /// A track's id or name. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub track: Vec<String>,
    /// The most rows that a track gets. What lies deeper is merged into the last.
    #[param(default = 32, minimum = 1, maximum = 256)]
    pub rows: Option<u16>,
}

impl TileParams {
    pub fn max_rows(&self) -> Result<u16> {
        within("rows", self.rows.unwrap_or(32), 1..=256)
    }
}

#[derive(Serialize, ToSchema)]
pub struct Tile {
    #[serde(flatten)]
    pub viewport: Viewport,
    /// What the bars' `name` is an index into.
    pub names: Vec<String>,
    pub items: Vec<TileTrack>,
    /// Leads to more tracks. Null on the last page.
    pub next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct TileTrack {
    #[serde(flatten)]
    pub track: TrackItem,
    /// From the top. A span is in the row of its depth, or else the first free one below. A row's bars are in time
    /// order and never overlap.
    pub rows: Vec<Vec<TileBar>>,
}

/// One span, or several that are merged. It is not clipped.
#[derive(Serialize, ToSchema)]
pub struct TileBar {
    pub start_ns: i64,
    /// Null if it is open, or one span of unknown length.
    pub duration_ns: Option<i64>,
    /// The index in `names` of the longest span's name.
    pub name: usize,
    pub count: u64,
    /// The sum of its spans' durations.
    pub busy_ns: i64,
    /// It holds a span that has not ended.
    pub open: bool,
    /// Only on an axis of several sessions: it holds a span that was still running where its part ends, and that is drawn
    /// only up to there. Left out if false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub cut_off: bool,
}

pub fn tile(view: &View, zoom: &Zoom, params: TileParams, paging: &Paging) -> Result<Tile> {
    let viewport = zoom.resolve(view)?;
    let max_rows = params.max_rows()?;
    let window = Scope { track: params.track, ..Scope::default() }.resolve(view)?;
    let tracks = paging.draft(tracks_in_order(view).filter(|(id, _)| window.admits_track(Some(*id))))?;
    let tracks = tracks.fill(&view.memory, |(id, track)| (id, TrackItem::new(view, id, track)))?;

    let mut is_wanted = vec![false; view.catalog().tracks().len()];
    tracks.items.iter().for_each(|(id, _)| is_wanted[id.0 as usize] = true);
    let merged = BarFilter { viewport, tracks: is_wanted, last_row: max_rows - 1 }.gather(view)?;
    draw(&view.memory, viewport, &merged, max_rows, tracks, |site| &view.catalog().site(site).name)
}

/// Lays out the bars on a page of tracks. `merged` must be compacted.
pub fn draw<'a>(
    memory: &Account,
    viewport: Viewport,
    merged: &Overview,
    max_rows: u16,
    tracks: Page<(TrackId, TrackItem)>,
    name_of: impl Fn(SiteId) -> &'a str,
) -> Result<Tile> {
    let too_many = || Code::LimitExceeded.with(format!("the tile has over {MAX_BARS} bars; lower limit or rows"));
    let bars = merged.bars().ok_or_else(too_many)?;
    memory.keep(bars.len() * BAR_BYTES)?;
    let by_track: HashMap<TrackId, &[Bar]> =
        bars.chunk_by(|a, b| a.track == b.track).map(|bars| (bars[0].track, bars)).collect();

    let mut names = IndexSet::default();
    let page = tracks.map(|(id, track)| {
        let rows = lay_out(by_track.get(&id).copied().unwrap_or_default(), max_rows.into(), merged.bucket_ns());
        let mut item = |bar: &Bar| TileBar::new(bar, name_of(bar.site), &mut names);
        let rows = rows.iter().map(|row| row.iter().map(&mut item).collect());
        TileTrack { track, rows: rows.collect() }
    });
    let viewport = Viewport { resolution_ns: merged.bucket_ns(), ..viewport };
    Ok(Tile { viewport, names: Vec::from_iter(names), items: page.items, next_cursor: page.next_cursor })
}

pub struct BarFilter {
    pub viewport: Viewport,
    /// Whether each track is wanted, by track id.
    pub tracks: Vec<bool>,
    pub last_row: u16,
}

impl BarFilter {
    /// Merges the admitted spans into bars, which are sorted by track.
    pub fn gather(&self, view: &View) -> Result<Overview> {
        let spans_to_read = view.blocks::<Span>().filter(|block| self.touches(block)).map(|block| block.rows as u64);
        let spans_to_read = spans_to_read.sum();
        let overview = view.summary().overview().filter(|overview| self.is_fine_enough(overview, spans_to_read));
        let mut tile =
            Overview::new(self.viewport.resolution_ns.max(overview.map_or(0, Overview::bucket_ns)), MAX_BARS);
        if let Some(bars) = overview.and_then(Overview::bars) {
            bars.iter().filter_map(|bar| self.admit(bar.clone())).for_each(|bar| tile.add(bar));
            view.contents.running.iter().for_each(|span| self.add_span(span, &mut tile));
        } else {
            for block in view.blocks::<Span>().filter(|block| self.touches(block)) {
                view.each_span(
                    block,
                    #[inline(always)]
                    |span| self.add_span(&span, &mut tile),
                )?;
            }
        }
        tile.compact();
        Ok(tile)
    }

    /// Whether to answer from the session's overview instead of reading that many spans.
    fn is_fine_enough(&self, overview: &Overview, spans: u64) -> bool {
        let Viewport { from_ns, to_ns, resolution_ns } = self.viewport;
        let widest_ns = if spans < Overview::MIN_SPANS {
            0
        } else if spans <= MAX_QUICK_SPANS {
            resolution_ns
        } else if spans <= MAX_READ_SPANS {
            resolution_ns.saturating_mul(MAX_BLUR_PIXELS)
        } else {
            resolution_ns.max((to_ns.abs_diff(from_ns) / MIN_BUCKETS) as i64)
        };
        overview.bars().is_some() && overview.bucket_ns() <= widest_ns
    }

    fn touches(&self, block: &BlockInfo) -> bool {
        let mut tracks = self.tracks.iter().take(block.last_track as usize + 1).skip(block.first_track as usize);
        block.first_position < self.viewport.to_ns && block.end_ns >= self.viewport.from_ns && tracks.any(|is| *is)
    }

    #[inline]
    fn admit(&self, mut bar: Bar) -> Option<Bar> {
        bar.depth = bar.depth.min(self.last_row);
        let is_on_track = self.tracks.get(bar.track.0 as usize) == Some(&true);
        (is_on_track && self.viewport.overlaps(bar.start_ns, bar.end_ns)).then_some(bar)
    }

    #[inline]
    fn add_span(&self, span: &Span, tile: &mut Overview) {
        let Some(mut bar) = Bar::of(span).and_then(|bar| self.admit(bar)) else { return };
        if let Some(name) = span.detail.as_ref().and_then(|detail| detail.name.as_deref()) {
            bar.name = Some(shortened(name).into());
        }
        tile.add(bar);
    }
}

/// Puts each of one track's bars in the first free row from its depth down. While depths are unknown this finds the
/// true depth, since the spans that enclose a bar take the rows above it.
fn lay_out(bars: &[Bar], max_rows: usize, bucket_ns: i64) -> Vec<Vec<Bar>> {
    let mut bars: Vec<_> = bars.iter().collect();
    bars.sort_by_key(|bar| (bar.start_ns, Reverse(bar.end_ns), bar.depth));
    let mut rows = Vec::<Vec<Bar>>::new();
    for bar in bars {
        let overlaps = |last: &Bar| last.end_ns > bar.start_ns;
        let is_free = |row: &usize| !rows.get(*row).and_then(|row| row.last()).is_some_and(overlaps);
        let row = (bar.depth.into()..max_rows).find(is_free).unwrap_or(max_rows - 1);
        rows.resize_with(rows.len().max(row + 1), Vec::new);
        let shares_bucket = |last: &Bar| {
            last.start_ns.div_euclid(bucket_ns) == bar.start_ns.div_euclid(bucket_ns) && !bar.stands_apart(bucket_ns)
        };
        match rows[row].last_mut() {
            Some(last) if overlaps(last) || shares_bucket(last) => last.merge(bar),
            _ => rows[row].push(bar.clone()),
        }
    }
    rows
}

pub fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

impl TileBar {
    fn new(bar: &Bar, site_name: &str, names: &mut IndexSet<String, RandomState>) -> Self {
        let own_name = bar.name.as_deref().filter(|_| bar.count == 1);
        let name = own_name.unwrap_or_else(|| shortened(site_name));
        let open = bar.end_ns == NEVER;
        let has_length = !open && (bar.count > 1 || bar.longest_ns >= 0);
        Self {
            start_ns: bar.start_ns,
            duration_ns: has_length.then(|| bar.end_ns.saturating_sub(bar.start_ns)),
            name: names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.to_owned()).0),
            count: bar.count,
            busy_ns: bar.busy_ns,
            open,
            cut_off: false,
        }
    }
}
