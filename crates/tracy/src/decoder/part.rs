//! One session of a capture. A later one counts time from its cut, and is given the names that its own events use.

use tracedock_model::{Batch, CounterId, Definition, MetricId, PlainSpan, Sink, SiteId, Stopped, TrackId, Visitor};

use super::definitions::{Definitions, Table, size};

/// The ids of one kind that a part uses.
#[derive(Default)]
struct Ids {
    is_used: Vec<bool>,
    /// Used ids whose latest definition the part lacks.
    due: Vec<u32>,
}

impl Ids {
    fn all_below(count: u32) -> Self {
        Self { is_used: vec![true; count as usize], due: Vec::new() }
    }

    #[inline]
    fn uses(&self, id: u32) -> bool {
        self.is_used.get(id as usize) == Some(&true)
    }

    #[inline]
    fn add(&mut self, id: u32) {
        if !self.uses(id) {
            self.add_new(id);
        }
    }

    #[cold]
    fn add_new(&mut self, id: u32) {
        self.is_used.resize(self.is_used.len().max(id as usize + 1), false);
        self.is_used[id as usize] = true;
        self.due.push(id);
    }

    fn note_changes(&mut self, ids: impl Iterator<Item = u32>) {
        for id in ids {
            if self.uses(id) {
                self.due.push(id);
            }
        }
    }

    /// Takes due definitions, oldest first, until `room` is used up. An id without one is due again when it gets one.
    fn take_due<T: Definition>(&mut self, table: &Table<T>, room: &mut usize) -> Vec<(u32, T)> {
        let mut taken = Vec::new();
        let mut count = 0;
        while let Some(&id) = self.due.get(count).filter(|_| *room > 0) {
            count += 1;
            if let Some(definition) = table.get(id) {
                *room = room.saturating_sub(size(definition));
                taken.push((id, definition.clone()));
            }
        }
        self.due.drain(..count);
        taken
    }
}

/// The ids that a part uses.
#[derive(Default)]
pub struct Used {
    tracks: Ids,
    sites: Ids,
    counters: Ids,
    metrics: Ids,
}

impl Used {
    /// For the first part, which is given every definition.
    fn everything(all: &Definitions) -> Self {
        Self {
            tracks: Ids::all_below(all.tracks.len()),
            sites: Ids::all_below(all.sites.len()),
            counters: Ids::all_below(all.counters.len()),
            metrics: Ids::all_below(all.metrics.len()),
        }
    }

    pub fn has_track(&self, track: TrackId) -> bool {
        self.tracks.uses(track.0)
    }

    /// Notes which of the batch's definitions concern the part.
    pub fn note_changes(&mut self, batch: &Batch) {
        self.tracks.note_changes(batch.tracks.iter().map(|(id, _)| id.0));
        self.sites.note_changes(batch.sites.iter().map(|(id, _)| id.0));
        self.counters.note_changes(batch.counters.iter().map(|(id, _)| id.0));
        self.metrics.note_changes(batch.metrics.iter().map(|(id, _)| id.0));
    }

    pub fn lacks_definitions(&self) -> bool {
        [&self.tracks, &self.sites, &self.counters, &self.metrics].iter().any(|ids| !ids.due.is_empty())
    }

    /// Replaces the batch's definitions with about `max_bytes` of those that the part lacks.
    pub fn define(&mut self, all: &Definitions, batch: &mut Batch, max_bytes: usize) {
        fn typed<Id, T>(definitions: Vec<(u32, T)>, id: fn(u32) -> Id) -> Vec<(Id, T)> {
            definitions.into_iter().map(|(number, definition)| (id(number), definition)).collect()
        }
        let room = &mut max_bytes.max(1);
        batch.tracks = typed(self.tracks.take_due(&all.tracks, room), TrackId);
        batch.counters = typed(self.counters.take_due(&all.counters, room), CounterId);
        batch.metrics = typed(self.metrics.take_due(&all.metrics, room), MetricId);
        batch.sites = typed(self.sites.take_due(&all.sites, room), SiteId);
        batch.sites.iter().filter_map(|(_, site)| site.inlined_into).for_each(|caller| self.sites.add(caller.0));
    }
}

/// The part that events go to.
#[derive(Default)]
pub struct Part {
    /// The program's time at the part's offset 0.
    pub offset_ns: i64,
    /// `None` for the first part, whose batches pass as they are.
    used: Option<Used>,
}

impl Part {
    /// Becomes the part that begins at `offset_ns`, and gives what the one before has used.
    pub fn begin_next(&mut self, offset_ns: i64, all: &Definitions) -> Used {
        self.offset_ns = offset_ns;
        self.used.replace(Used::default()).unwrap_or_else(|| Used::everything(all))
    }

    /// [`Sink::take_plain`] for this part. Spans that the sink does not take are left as they were.
    pub fn offer_plain(
        &mut self,
        track: TrackId,
        spans: &mut [PlainSpan],
        sink: &mut dyn Sink,
    ) -> Result<bool, Stopped> {
        let Some(used) = self.used.as_mut().filter(|_| !spans.is_empty()) else { return sink.take_plain(track, spans) };
        used.tracks.add(track.0);
        for span in &mut *spans {
            span.start_ns = span.start_ns.wrapping_sub(self.offset_ns);
            used.sites.add(span.site.0);
        }
        let taken = sink.take_plain(track, spans);
        if !matches!(taken, Ok(true)) {
            spans.iter_mut().for_each(|span| span.start_ns = span.start_ns.wrapping_add(self.offset_ns));
        }
        taken
    }

    /// [`Sink::write`] for this part.
    pub fn write(&mut self, batch: &mut Batch, all: &Definitions, sink: &mut dyn Sink) -> Result<(), Stopped> {
        let Some(used) = &mut self.used else { return sink.write(batch) };
        used.note_changes(batch);
        batch.visit_events(&mut Adoption { used, offset_ns: self.offset_ns });
        batch.duration_ns = batch.duration_ns.map(|end_ns| end_ns.saturating_sub(self.offset_ns).max(0));
        loop {
            used.define(all, batch, sink.batch_bytes());
            sink.write(batch)?;
            if !used.lacks_definitions() {
                return Ok(());
            }
        }
    }
}

/// Moves events to a part's time, and notes their ids.
struct Adoption<'a> {
    used: &'a mut Used,
    offset_ns: i64,
}

impl Visitor for Adoption<'_> {
    #[inline]
    fn track(&mut self, id: &mut TrackId) {
        self.used.tracks.add(id.0);
    }

    #[inline]
    fn site(&mut self, id: &mut SiteId) {
        self.used.sites.add(id.0);
    }

    fn counter(&mut self, id: &mut CounterId) {
        self.used.counters.add(id.0);
    }

    fn metric(&mut self, id: &mut MetricId) {
        self.used.metrics.add(id.0);
    }

    #[inline]
    fn time(&mut self, time_ns: &mut i64) {
        *time_ns = time_ns.saturating_sub(self.offset_ns);
    }
}
