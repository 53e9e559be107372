//! Gives each decoded event its track, and sorts its slice, counter values and flow steps on disk.

use std::hash::BuildHasher;
use std::io;

use serde_json::Value as Json;
use tracedock_model::{Attributes, DiagnosticCode};
use tracedock_sort::Sorter;

use super::event::{Event, Legacy, MAX_REPEATED_NAME_BYTES};
use super::flows::{FlowStep, Role, SORT_BYTES};
use super::schema::event_type;
use super::sequence::{Sequence, State};
use super::timeline::{Action, Slice, TimedEvent, Work};
use super::tracks::{ENTRY_BYTES, TrackIndex, TrackKey, Tracks};
use crate::Recorder;
use crate::common::events::begin_end::{Position, UNNAMED, hash_name};

pub struct PendingEvents<'a> {
    recorder: &'a Recorder,
    pub tracks: Tracks<'a>,
    pub timeline: Sorter<TimedEvent>,
    /// How many begins, ends and instants have been added. The count stands for an event's position in the file.
    count: u64,
    pub flows: Sorter<FlowStep>,
}

impl<'a> PendingEvents<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        let tracks = Tracks::new(recorder);
        Self { recorder, tracks, timeline: Sorter::new(SORT_BYTES), count: 0, flows: Sorter::new(SORT_BYTES) }
    }

    pub fn add(&mut self, mut event: Event, time_ns: i64, sequence: &mut Sequence) -> io::Result<()> {
        let track = self.track(&event, sequence);
        self.add_counters(&event, track, time_ns, &mut sequence.state)?;
        let mut attributes = Attributes::new();
        event.annotations.iter().for_each(|(name, value)| attributes.push(name, value));
        // Only a legacy end event is paired by its name.
        let name = if event.event_type == event_type::END { UNNAMED } else { hash_name(event.site.name.as_bytes()) };
        let action = match (event.event_type, event.legacy.phase) {
            (event_type::BEGIN, _) | (0, b'B' | b'b' | b'S') => Some(Action::Begin(event.slice(self.recorder))),
            (event_type::END, _) | (0, b'E' | b'e' | b'F') => Some(Action::End),
            (0, b'X') => {
                let duration_us = event.legacy.duration_us.filter(|duration_us| *duration_us >= 0);
                let duration_ns = duration_us.and_then(|duration_us| duration_us.checked_mul(1000));
                Some(Action::Whole(Slice { duration_ns, ..event.slice(self.recorder) }))
            }
            (event_type::INSTANT, _) | (0, b'i' | b'I' | b'n' | b'R' | b'T' | b'p') => {
                if !event.site.category.is_empty() {
                    attributes.push("category", &event.site.category);
                }
                let (text, level) = event.log.take().unwrap_or_else(|| (event.site.name.clone(), None));
                Some(Action::Instant { text, level })
            }
            (0, phase @ (b's' | b't' | b'f')) => {
                let name = (&event.site.name, &event.site.category, &event.legacy.scope);
                let role = match phase {
                    b's' => Role::Start,
                    b't' => Role::Step,
                    _ => Role::Effect,
                };
                let scope = foldhash::quality::FixedState::default().hash_one(name);
                event.flows.push((scope, event.legacy.id, role));
                None
            }
            (event_type::COUNTER, _) | (0, b'C' | b'M') => None,
            (event_type, phase) => {
                let message = format!("events of type {event_type} and phase '{}' are not read", phase.escape_ascii());
                self.recorder.report(DiagnosticCode::SkippedEvent.warning(message));
                None
            }
        };
        if let Some(action) = action {
            if matches!(action, Action::Begin(Slice { work: Work::Kernel | Work::Copy, .. })) {
                self.tracks.mark_as_gpu(track);
            }
            if let Some((body, _)) = &event.log {
                attributes.push("message", body);
            }
            self.count += 1;
            let at = Position { time_ns, offset: self.count };
            self.timeline.push(&TimedEvent { at, track, name, action, attributes })?;
        }
        event.site.name.truncate(event.site.name.floor_char_boundary(MAX_REPEATED_NAME_BYTES));
        event.flows.into_iter().try_for_each(|(scope, id, role)| {
            self.flows.push(&FlowStep { scope, id, time_ns, track, role, name: event.site.name.clone() })
        })
    }

    fn track(&mut self, event: &Event, sequence: &Sequence) -> TrackIndex {
        let implied = match (event.track.or(sequence.state.defaults.track), sequence.thread) {
            (None, Some((pid, tid))) => TrackKey::Thread { pid, tid },
            (uuid, _) => TrackKey::Uuid(uuid.unwrap_or(0)),
        };
        let track = self.tracks.index(implied);
        let Legacy { phase, id, is_global, ref scope, pid, tid, .. } = event.legacy;
        if phase == 0 || event.track.is_some_and(|uuid| uuid != 0) {
            return track;
        }
        let pid = pid.or_else(|| self.tracks.lineage(track).find_map(|track| track.pid));
        match (phase, tid) {
            (b'b' | b'e' | b'n' | b'S' | b'T' | b'p' | b'F', _) => {
                let category = &event.site.category;
                let scope = if scope.is_empty() { category.clone() } else { format!("{category}:{scope}") };
                self.tracks.index(TrackKey::Async { pid: pid.filter(|_| !is_global), scope, id })
            }
            (_, Some(tid)) => self.tracks.index(TrackKey::Thread { pid: pid.unwrap_or(0), tid }),
            _ => track,
        }
    }

    fn add_counters(&mut self, event: &Event, thread: TrackIndex, time_ns: i64, state: &mut State) -> io::Result<()> {
        let defaults = &state.defaults;
        let mut readings = Vec::new();
        for ((tracks, values), default_tracks) in event.extra_counters.iter().zip(&defaults.counter_tracks) {
            let tracks = if tracks.is_empty() { default_tracks } else { tracks };
            readings.extend(tracks.iter().zip(values).map(|(&uuid, &value)| (TrackKey::Uuid(uuid), value)));
        }
        match (event.event_type, event.legacy.phase) {
            (event_type::COUNTER, _) => {
                readings.push((TrackKey::Uuid(event.track.or(defaults.track).unwrap_or(0)), event.value));
            }
            (0, b'C') => {
                let name = &event.site.name[..event.site.name.floor_char_boundary(MAX_REPEATED_NAME_BYTES)];
                let instance = if event.legacy.id == 0 { String::new() } else { format!("[{:#x}]", event.legacy.id) };
                let pid = event.legacy.pid.or_else(|| self.tracks.lineage(thread).find_map(|track| track.pid));
                let reading = |(key, value): &(String, Json)| {
                    Some((TrackKey::Counter { pid, name: format!("{name}{instance}.{key}") }, value.as_f64()?))
                };
                readings.extend(event.annotations.iter().filter_map(reading));
            }
            _ => {}
        }
        for (key, mut value) in readings {
            let track = self.tracks.index(key);
            let counter = &self.tracks.get(track).counter;
            if self.recorder.stopped().is_some() || (counter.is_thread_clock && event.event_type != event_type::COUNTER)
            {
                continue;
            }
            if counter.is_incremental {
                value += state.counter_sums.get(&track).unwrap_or(&0.0);
                if state.counter_sums.insert(track, value).is_none() {
                    state.retain(ENTRY_BYTES, self.recorder);
                }
            }
            let at = Position { time_ns, offset: self.count };
            let action = Action::Value(value);
            self.timeline.push(&TimedEvent { at, track, name: UNNAMED, action, attributes: Attributes::new() })?;
        }
        Ok(())
    }
}
