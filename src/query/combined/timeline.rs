//! A timeline tile of several sessions, with its tracks grouped by process.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;
use tracedock_analysis::{Bar, NEVER, Overview};
use tracedock_client::api::Axis;
use tracedock_model::{SiteId, State, TimeRange, TrackId};
use utoipa::ToSchema;

use super::alignment::Placement;
use super::continued::Continued;
use super::members::{Choice, Members};
use super::tracks::{CombinedTrack, Tracks};
use crate::error::Result;
use crate::query::TrackItem;
use crate::query::engine::{Paging, Reader, View, non_empty};
use crate::query::timeline::tile::{BarFilter, MAX_BARS, TileTrack, draw, shortened};
use crate::query::timeline::{TileParams, Viewport, Zoom, default_range};

/// About what a name takes in a set, beside its text.
const NAME_BYTES: usize = 64;

#[derive(Serialize, ToSchema)]
pub struct CombinedTile {
    #[serde(flatten)]
    pub axis: Axis,
    #[serde(flatten)]
    pub viewport: Viewport,
    /// What the bars' `name` is an index into.
    pub names: Vec<String>,
    /// By process. The sessions in `unaligned` have none here.
    pub items: Vec<ProcessTrack>,
    /// Leads to more tracks. Null on the last page.
    pub next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ProcessTrack {
    /// The id of its recording, or else of its session. The track's `id` starts with it and a slash.
    pub process_id: String,
    #[serde(flatten)]
    pub track: TileTrack,
}

pub fn tile(
    reader: &Reader,
    choice: &Choice,
    zoom: &Zoom,
    params: &TileParams,
    paging: &Paging,
) -> Result<CombinedTile> {
    let max_rows = params.max_rows()?;
    let members = Members::choose(reader, choice)?;
    let mut tracks = Tracks::default();
    let mut range = TimeRange::default();
    for member in &members.sessions {
        let Some(placement) = member.placement else { continue };
        let view = member.open(reader)?;
        tracks.add(&members, member, &view)?;
        if view.session.totals.range.bounds().is_some() {
            let (first_ns, last_ns) = default_range(&view.session);
            range.cover(placement.on_axis(first_ns), placement.on_axis(last_ns));
        }
    }
    tracks.choose(&members, &params.track)?;
    let (from_ns, to_ns) = members.narrow(zoom.from_ns, zoom.to_ns)?;
    let viewport = Zoom { from_ns, to_ns, ..zoom.clone() }.resolve_within(range.bounds().unwrap_or_default())?;

    let wanted = tracks.iter().filter(|(_, it)| it.is_wanted);
    let wanted = wanted.sorted_by_key(|(_, it)| (it.process, it.track.pid, it.track.kind as u8, it.track.tid));
    let page = paging.draft(wanted)?.fill(&reader.memory, |(id, track)| (id, track.process, item(track)))?;
    let processes: Vec<_> = page.items.iter().map(|(_, process, _)| *process).collect();
    let mut canvas = Canvas {
        viewport,
        max_rows,
        tracks: page.items.iter().map(|(id, ..)| *id).collect(),
        bars: Overview::new(viewport.resolution_ns, MAX_BARS),
        names: IndexSet::default(),
        coarsest_ns: 0,
    };
    for (position, member) in members.sessions.iter().enumerate() {
        let Some(placement) = member.placement.filter(|_| processes.contains(&member.process)) else { continue };
        if !may_reach(&members, position, placement, viewport) {
            continue;
        }
        let continued = Continued::find(reader, &members, position)?;
        let view = member.open(reader)?;
        canvas.add(&view, placement, &tracks.ids(member, &view), &continued)?;
    }

    let Canvas { mut bars, names, coarsest_ns, .. } = canvas;
    bars.compact();
    let page = page.map(|(id, _, item)| (id, item));
    let tile = draw(&reader.memory, viewport, &bars, max_rows, page, |site| &names[site.0 as usize])?;
    let with_process = |(track, process): (TileTrack, usize)| ProcessTrack {
        process_id: members.processes[process].id.to_string(),
        track,
    };
    Ok(CombinedTile {
        axis: members.describe(),
        viewport: Viewport { resolution_ns: tile.viewport.resolution_ns.max(coarsest_ns), ..viewport },
        names: tile.names,
        items: tile.items.into_iter().zip(processes).map(with_process).collect(),
        next_cursor: tile.next_cursor,
    })
}

/// Whether a session may have spans in the viewport. Most parts of a long recording have none, and need not be opened.
fn may_reach(members: &Members, position: usize, placement: Placement, viewport: Viewport) -> bool {
    let member = &members.sessions[position];
    // Running work may have begun long before the session's range, and has no end.
    let may_show_open_spans = (member.may_continue || member.counts.open_spans > 0) && !members.has_next_part(position);
    let meets = |(first_ns, last_ns)| first_ns < viewport.to_ns && last_ns >= viewport.from_ns;
    member.state == State::Live
        || may_show_open_spans
        || placement.range_on_axis(member.range).bounds().is_some_and(meets)
}

fn item(CombinedTrack { track, id, spans, max_depth, range, .. }: &CombinedTrack) -> TrackItem {
    let (first_ns, last_ns) = range.bounds().unzip();
    TrackItem {
        id: id.clone(),
        name: track.name.clone(),
        kind: track.kind,
        process: non_empty(&track.process),
        pid: track.pid,
        tid: track.tid,
        spans: *spans,
        max_depth: *max_depth,
        first_ns,
        last_ns,
    }
}

/// The bars of the sessions so far, on the axis.
struct Canvas {
    viewport: Viewport,
    max_rows: u16,
    /// The tracks on the page.
    tracks: HashSet<TrackId>,
    bars: Overview,
    /// What the bars' sites are indexes into.
    names: IndexSet<String, RandomState>,
    /// The widest bucket that any session's bars were merged by.
    coarsest_ns: i64,
}

impl Canvas {
    /// `ids` has the combined id of each of the session's tracks.
    fn add(&mut self, view: &View, placement: Placement, ids: &[Option<TrackId>], continued: &Continued) -> Result<()> {
        let from_ns = placement.offset_at(self.viewport.from_ns);
        let to_ns = placement.offset_at(self.viewport.to_ns);
        let viewport = Viewport { from_ns, to_ns, ..self.viewport };
        let tracks = ids.iter().map(|id| id.is_some_and(|id| self.tracks.contains(&id))).collect();
        let own_bars = BarFilter { viewport, tracks, last_row: self.max_rows - 1 }.gather(view)?;
        self.coarsest_ns = self.coarsest_ns.max(own_bars.bucket_ns());
        let Some(own_bars) = own_bars.bars() else {
            self.bars.give_up();
            return Ok(());
        };
        for bar in own_bars {
            let is_open = bar.end_ns == NEVER;
            let is_continued =
                is_open && bar.count == 1 && continued.covers(view.catalog(), Some(bar.start_ns), bar.site);
            let Some(track) = ids[bar.track.0 as usize].filter(|_| !is_continued) else { continue };
            let bar = Bar {
                track,
                site: self.name_index(view, bar.site)?,
                start_ns: placement.on_axis(bar.start_ns),
                end_ns: if is_open { NEVER } else { placement.on_axis(bar.end_ns).min(NEVER - 1) },
                busy_ns: placement.length_on_axis(bar.start_ns, bar.busy_ns),
                ..bar.clone()
            };
            self.bars.add(bar);
        }
        Ok(())
    }

    fn name_index(&mut self, view: &View, site: SiteId) -> Result<SiteId> {
        let name = shortened(&view.catalog().site(site).name);
        if let Some(index) = self.names.get_index_of(name) {
            return Ok(SiteId(index as u32));
        }
        view.memory.keep(NAME_BYTES + name.len())?;
        Ok(SiteId(self.names.insert_full(name.to_owned()).0 as u32))
    }
}
