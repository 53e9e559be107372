//! A timeline tile of several sessions, with its tracks grouped by process.

mod canvas;

use canvas::{Canvas, holds};
use foldhash::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;
use tracedock_analysis::Overview;
use tracedock_client::api::Axis;
use tracedock_model::{State, TimeRange};
use utoipa::ToSchema;

use super::choice::Choice;
use super::continued::Continued;
use super::members::{Members, Process};
use super::tracks::{CombinedTrack, Tracks};
use crate::error::Result;
use crate::query::TrackItem;
use crate::query::engine::{Paging, Reader, non_empty};
use crate::query::timeline::tile::{MAX_BARS, TileTrack, draw};
use crate::query::timeline::{TileParams, Viewport, Zoom, default_range};

#[derive(Serialize, ToSchema)]
pub struct CombinedTile {
    #[serde(flatten)]
    pub axis: Axis,
    #[serde(flatten)]
    pub viewport: Viewport,
    /// What the bars' `name` is an index into.
    pub names: Vec<String>,
    /// By process. The sessions in `unaligned` have none here. Nor has a process that lies outside the range, unless
    /// `track` is given.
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
    let (from_ns, to_ns) = members.narrow(zoom.from_ns, zoom.to_ns)?;
    let asked = (from_ns.unwrap_or(i64::MIN), to_ns.unwrap_or(i64::MAX));
    // A track that is named must be found wherever it is.
    let lists_all = from_ns.or(to_ns).is_none() || !params.track.is_empty();
    let is_listed = |process: &Process| lists_all || is_in_range(&members, process, asked);
    let is_listed: Vec<_> = members.processes.iter().map(is_listed).collect();
    let mut tracks = Tracks::default();
    let mut range = TimeRange::default();
    for member in &members.sessions {
        let Some(placement) = member.placement else { continue };
        let mut shown = member.shown;
        if is_listed[member.process] {
            let view = member.open(reader)?;
            tracks.add(&members, member, &view)?;
            shown = view.session.totals.range.bounds().map(|_| default_range(&view.session));
        }
        if let Some((first_ns, last_ns)) = shown {
            range.cover(placement.on_axis(first_ns), placement.on_axis(last_ns));
        }
    }
    tracks.choose(&members, &params.track)?;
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
        cut_off: HashMap::default(),
    };
    for (position, member) in members.sessions.iter().enumerate() {
        let Some(placement) = member.placement.filter(|_| processes.contains(&member.process)) else { continue };
        if !may_reach(&members, position, (viewport.from_ns, viewport.to_ns)) {
            continue;
        }
        let continued = Continued::find(reader, &members, position)?;
        let view = member.open(reader)?;
        canvas.add(&view, placement, &tracks.ids(member, &view), &continued)?;
    }

    let Canvas { mut bars, names, coarsest_ns, cut_off, .. } = canvas;
    bars.compact();
    let page = page.map(|(id, _, item)| (id, item));
    let ids: Vec<_> = page.items.iter().map(|(id, _)| *id).collect();
    let mut tile = draw(&reader.memory, viewport, &bars, max_rows, page, |site| &names[site.0 as usize])?;
    for (track, id) in tile.items.iter_mut().zip(ids) {
        let Some(spans) = cut_off.get(&id) else { continue };
        track.rows.iter_mut().flatten().for_each(|bar| bar.cut_off = spans.iter().any(|span| holds(bar, *span)));
    }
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

/// Whether a process may have spans in a range, or runs through it. If not, none of its sessions need be opened.
fn is_in_range(members: &Members, process: &Process, (from_ns, to_ns): (i64, i64)) -> bool {
    let sessions = &members.sessions[process.sessions.clone()];
    let began_before = sessions[0].placement.is_some_and(|placement| placement.on_axis(0) < to_ns);
    let ends_after = sessions.iter().any(|member| member.end_on_axis() >= Some(from_ns));
    (began_before && ends_after) || process.sessions.clone().any(|it| may_reach(members, it, (from_ns, to_ns)))
}

/// Whether a session may have spans in a range. Most parts of a long recording have none, and need not be opened.
fn may_reach(members: &Members, position: usize, (from_ns, to_ns): (i64, i64)) -> bool {
    let member = &members.sessions[position];
    let Some(placement) = member.placement else { return false };
    // Running work may have begun long before the session's range, and has no end.
    let may_show_open_spans = (member.may_continue || member.counts.open_spans > 0) && !members.has_next_part(position);
    let meets = |(first_ns, last_ns)| first_ns < to_ns && last_ns >= from_ns;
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
