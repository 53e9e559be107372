//! Several sessions as one [`Recording`], so that the writers of downloads need not know that there are several.

mod missing_parts;

use std::cell::RefCell;
use std::io;

use foldhash::HashMap;
use serde_json::json;
use tracedock_analysis::{About, Origin, Recording};
use tracedock_blocks::span_sorter;
use tracedock_model::{Batch, Catalog, CounterId, Diagnostic, Kind, Span, State, Track, TrackId, TrackKind};

use super::names::{Names, SystemIds};
use super::open_work::OpenWork;
use super::translation::Translation;
use crate::error::{Code, Result};
use crate::query::combined::alignment::Placement;
use crate::query::combined::continued::Continued;
use crate::query::combined::members::{Member, Members, scope_within};
use crate::query::combined::tracks::Tracks;
use crate::query::engine::{Held, ListScope, RangeRule, Reader, Scope, Slice, View};

/// What kind of file is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Table,
    /// For a viewer of several processes.
    Timeline,
    Tracy,
}

/// The names of all the sessions are gathered first. Each scan then opens the sessions again, one at a time.
pub struct Merged {
    reader: Reader,
    pub members: Members,
    /// The range on the axis.
    scope: Scope,
    rule: RangeRule,
    about: About,
    catalog: Catalog,
    tracks: Tracks,
    names: RefCell<Names>,
    /// What each session's open work is checked against, by its position. A session that is left out has no entry.
    continued: HashMap<usize, Continued>,
    /// A live session stays open, since it would have more events and names each time.
    live: HashMap<usize, View>,
    /// For each process, the track beside which a viewer shows its counters.
    first_tracks: Vec<Option<TrackId>>,
    /// For each process, the track on which a viewer shows the messages that have none.
    message_tracks: Vec<Option<TrackId>>,
    /// The spans that stand for the parts which are missing before a session, by its position.
    missing: HashMap<usize, Vec<Span>>,
    form: Form,
    room: RefCell<Held>,
}

/// Events that have no times need no place.
pub fn placement_in_download(member: &Member) -> Option<Placement> {
    let has_no_times = member.range.bounds().is_none() && member.state != State::Live;
    member.placement.or(has_no_times.then_some(Placement::UNMOVED))
}

impl Merged {
    pub fn new(reader: &Reader, members: Members, scope: &ListScope, form: Form) -> Result<Self> {
        let (from_ns, to_ns) = members.narrow(scope.scope.from_ns, scope.scope.to_ns)?;
        let mut merged = Self {
            reader: reader.clone(),
            scope: Scope { from_ns, to_ns, ..Scope::default() },
            rule: scope.rule.unwrap_or_default(),
            about: about(&members),
            catalog: Catalog::default(),
            tracks: Tracks::default(),
            names: RefCell::default(),
            continued: HashMap::default(),
            live: HashMap::default(),
            first_tracks: vec![None; members.processes.len()],
            message_tracks: vec![None; members.processes.len()],
            missing: HashMap::default(),
            form,
            room: RefCell::new(reader.memory.hold_nothing()),
            members,
        };
        (0..merged.members.sessions.len()).try_for_each(|position| merged.gather_names(position))?;
        merged.tracks.choose(&merged.members, &scope.scope.track)?;
        let mut tracks = match form {
            Form::Timeline => merged.tracks_for_viewer(),
            Form::Table | Form::Tracy => merged.tracks.iter().map(|(_, combined)| combined.track.clone()).collect(),
        };
        if form != Form::Table {
            let is_wanted: Vec<_> = merged.tracks.iter().map(|(_, combined)| combined.is_wanted).collect();
            merged.missing.values_mut().for_each(|spans| spans.retain(|span| is_wanted[span.track.0 as usize]));
            merged.mark_gaps(&mut tracks);
        }
        merged.catalog = merged.names.get_mut().catalog(tracks);
        Ok(merged)
    }

    /// A Tracy file also describes its one program, which the last part knows most about.
    pub fn prepare_for_tracy(&mut self) -> Result<()> {
        let Some(last) = self.members.sessions.last() else { return Ok(()) };
        self.about.metadata = std::mem::take(&mut last.open(&self.reader)?.session.metadata);
        if let Some(time) = self.about.metadata.get_mut("crash").and_then(|crash| crash.get_mut("time_ns")) {
            *time = json!(time.as_i64().zip(last.placement).map(|(time_ns, placement)| placement.on_axis(time_ns)));
        }
        Ok(())
    }

    /// Whether a range takes what overlaps it, in a recording of which several parts are selected.
    pub fn takes_overlaps_across_parts(&self) -> bool {
        let has_range = self.scope.from_ns.or(self.scope.to_ns).is_some();
        has_range && self.rule == RangeRule::Overlaps && self.members.processes.iter().any(|it| it.sessions.len() > 1)
    }

    fn gather_names(&mut self, position: usize) -> Result<()> {
        let member = &self.members.sessions[position];
        let Some(placement) = placement_in_download(member) else { return Ok(()) };
        self.continued.insert(position, Continued::find(&self.reader, &self.members, position)?);
        let view = member.open(&self.reader)?;
        self.tracks.add(&self.members, member, &view)?;
        self.names.get_mut().ids(member.process, &view)?;
        self.about.range.merge(placement.range_on_axis(view.session.totals.range));
        // The session's range and counts leave out the running work that other parts hold, but the file may have it.
        for start_ns in view.contents.running.iter().filter_map(|span| span.start_ns) {
            self.about.range.cover(placement.on_axis(start_ns), placement.on_axis(start_ns));
        }
        if view.session.is_cut() {
            self.about.counts.open_spans += view.contents.running.len() as u64;
        }
        self.about.end_ns = self.about.end_ns.max(placement.on_axis(view.end_ns()));
        if self.form != Form::Table {
            self.fill_missing_children(position, &view, placement)?;
        }
        if view.session.ending.is_none() {
            self.live.insert(position, view);
        }
        Ok(())
    }

    fn tracks_for_viewer(&mut self) -> Vec<Track> {
        let mut system_ids = SystemIds::default();
        let mut tracks = Vec::new();
        for (id, combined) in self.tracks.iter() {
            let pid = combined.track.pid.map(|pid| system_ids.of(combined.process, pid));
            let tid = combined.track.tid.map(|tid| system_ids.of(combined.process, tid));
            tracks.push(Track { pid, tid, ..combined.track.clone() });
            self.first_tracks[combined.process].get_or_insert(id);
        }
        for (index, process) in self.members.processes.iter().enumerate() {
            let sessions = &self.members.sessions[process.sessions.clone()];
            let first = self.first_tracks[index].map(|id| &tracks[id.0 as usize]);
            let needs_track = |it: &Member| it.counts.messages > 0 || (first.is_none() && it.counts.counter_points > 0);
            if sessions.iter().any(needs_track) {
                let id = TrackId(tracks.len() as u32);
                let pid = first.and_then(|first| first.pid);
                let process = first.map_or(&process.name, |first| &first.process).clone();
                tracks.push(Track { process, pid, ..Track::new("Messages", TrackKind::Thread) });
                self.first_tracks[index].get_or_insert(id);
                self.message_tracks[index] = Some(id);
            }
        }
        tracks
    }

    fn scan_session(&self, position: usize, kind: Kind, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> Result<()> {
        let member = &self.members.sessions[position];
        let Some((placement, continued)) = placement_in_download(member).zip(self.continued.get(&position)) else {
            return Ok(());
        };
        if let Some(spans) = self.missing.get(&position).filter(|_| kind == Kind::Span) {
            visit(Batch { spans: spans.clone(), ..Batch::default() })?;
        }
        let reopened;
        let view = match self.live.get(&position) {
            Some(view) => view,
            None => {
                reopened = member.open(&self.reader)?;
                &reopened
            }
        };
        let Some(track) = self.tracks.wanted_in(member, view) else { return Ok(()) };
        let translation = self.translation(member, view, placement)?;
        let scope = scope_within(placement, &self.scope, track);
        let mut slice = Slice::by(view, &scope, self.rule)?;
        slice.completes_waits = self.form == Form::Tracy;
        let is_for_viewer = self.form != Form::Table;
        let open_work = OpenWork { continued, catalog: view.catalog(), is_for_viewer, from_ns: scope.from_ns };
        slice.scan(kind, &mut |mut batch| {
            open_work.settle(&mut batch);
            translation.apply(&mut batch);
            visit(batch)
        })?;
        view.pause_reading();
        Ok(())
    }

    fn translation(&self, member: &Member, view: &View, placement: Placement) -> Result<Translation> {
        let names = &mut *self.names.borrow_mut();
        let count_before = names.count();
        let ids = names.ids(member.process, view)?;
        let tracks = self.tracks.ids(member, view).into_iter().collect::<Option<_>>();
        let changed = || Code::Conflict.with(format!("session {} got new names meanwhile; ask again", member.id));
        let tracks = tracks.filter(|_| names.count() == count_before).ok_or_else(changed)?;
        Ok(Translation { placement, tracks, ids, message_track: self.message_tracks[member.process] })
    }
}

/// Its times are filled in as the sessions are opened.
fn about(members: &Members) -> About {
    let name = match &members.processes[..] {
        [only] => only.name.clone(),
        processes => format!("{}-processes", processes.len()),
    };
    let loss = members.sessions.iter().find_map(|member| {
        let loss = member.loss.clone()?;
        Some(Diagnostic { message: format!("session {}: {}", member.id, loss.message), ..loss })
    });
    let started_at_unix_ns = members.started_at_unix_ns().and_then(|unix_ns| unix_ns.try_into().ok()).unwrap_or(0);
    let mut about = About { name, started_at_unix_ns, loss, axis: Some(json!(members.describe())), ..About::default() };
    members.sessions.iter().for_each(|member| about.counts += member.counts);
    about
}

impl Recording for Merged {
    fn about(&self) -> &About {
        &self.about
    }

    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn scan(&self, kind: Kind, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        self.scan_with_origins(kind, &mut |_, batch| visit(batch))
    }

    fn scan_with_origins(
        &self,
        kind: Kind,
        visit: &mut dyn FnMut(Option<&Origin>, Batch) -> io::Result<()>,
    ) -> io::Result<()> {
        for (position, member) in self.members.sessions.iter().enumerate() {
            let process_id = self.members.processes[member.process].id.to_string();
            let origin = Origin { session_id: member.id.to_string(), process_id };
            self.scan_session(position, kind, &mut |batch| visit(Some(&origin), batch))?;
        }
        Ok(())
    }

    /// Tracks are numbered process by process, so each process is sorted by itself.
    fn scan_spans_in_order(&self, visit: &mut dyn FnMut(Span) -> io::Result<()>) -> io::Result<()> {
        for process in &self.members.processes {
            let mut sorter = span_sorter();
            for position in process.sessions.clone() {
                let mut add = |batch: Batch| batch.spans.iter().try_for_each(|span| sorter.push(span));
                self.scan_session(position, Kind::Span, &mut add)?;
            }
            sorter.finish()?.try_for_each(|span| visit(span?))?;
        }
        Ok(())
    }

    fn track_beside(&self, counter: CounterId) -> Option<TrackId> {
        self.first_tracks[self.names.borrow().process_of(counter)?]
    }

    fn make_room(&self, bytes: usize) -> io::Result<()> {
        Ok(self.room.borrow_mut().raise_to(bytes)?)
    }
}
