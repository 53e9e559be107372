//! Decodes one `TrackEvent` against its sequence's state.

use std::hash::BuildHasher;
use std::io;

use serde_json::Value as Json;
use tracedock_model::{Attributes, Diagnostic, DiagnosticCode, Level, Site};
use tracedock_sort::Sorter;

use super::SORT_BYTES;
use super::annotations::Annotations;
use super::flows::{FlowStep, Role};
use super::packets::Fault;
use super::schema::{event_type, flow_direction, interned, legacy, log_message, source_location, track_event};
use super::sequence::{ENTRY_BYTES, Sequence, State};
use super::timeline::{Slice, Timed, What, Work};
use super::tracks::{TrackIndex, TrackKey, Tracks};
use crate::Recorder;
use crate::common::events::begin_end::{Position, UNNAMED, hash_name};
use crate::common::protobuf::Value::{Bytes, Fixed64, Varint};
use crate::common::protobuf::{fields, varints};

/// The scopes of flow ids. An id of the oldest style has a hash of its name as its scope.
const PLAIN_IDS: u64 = 0;
const BIND_IDS: u64 = 1;
/// How much of an event's name is repeated for each of its flows or counters, of which it may have any number.
const MAX_REPEATED_NAME_BYTES: usize = 1024;

/// A scope, an id and the event's role.
type Flow = (u64, u64, Role);

#[derive(Default)]
pub struct Event {
    /// About how much the event comes to with its interned strings spelt out.
    pub expanded_bytes: u64,
    pub absolute_us: Option<i64>,
    pub delta_us: Option<i64>,
    event_type: u64,
    track: Option<u64>,
    site: Site,
    annotations: Vec<(String, Json)>,
    log: Option<(String, Option<Level>)>,
    value: f64,
    /// The tracks and values of the extra counters: integers first, then doubles.
    extra_counters: [(Vec<u64>, Vec<f64>); 2],
    flows: Vec<Flow>,
    legacy: Legacy,
}

#[derive(Default)]
struct Legacy {
    phase: u8,
    duration_us: Option<i64>,
    id: u64,
    is_global: bool,
    scope: String,
    pid: Option<i64>,
    tid: Option<i64>,
}

impl Event {
    pub fn decode(message: &[u8], state: &State, recorder: &Recorder) -> Result<Self, Fault> {
        use track_event::*;
        /// Each byte of these may become an item of a list.
        const PACKED_FIELDS: [u32; 9] = [
            CATEGORY_IIDS,
            EXTRA_COUNTER_TRACKS,
            EXTRA_COUNTER_VALUES,
            EXTRA_DOUBLE_COUNTER_TRACKS,
            EXTRA_DOUBLE_COUNTER_VALUES,
            FLOW_IDS_OLD,
            FLOW_IDS,
            TERMINATING_FLOW_IDS_OLD,
            TERMINATING_FLOW_IDS,
        ];
        let mut event = Self::default();
        let mut strings = Annotations::new(state, recorder);
        let mut categories = Vec::new();
        let mut category_iids = Vec::new();
        for field in fields(message) {
            let [(tracks, values), (double_tracks, double_values)] = &mut event.extra_counters;
            let flows = &mut event.flows;
            let field = field?;
            if let (number, Bytes(packed)) = field
                && PACKED_FIELDS.contains(&number)
            {
                strings.spend(packed.len().saturating_mul(size_of::<Flow>()))?;
            }
            match field {
                (TYPE, Varint(event_type)) => event.event_type = event_type,
                (TRACK_UUID, Varint(uuid)) => event.track = Some(uuid),
                (NAME, Bytes(name)) => event.site.name = strings.text(name)?,
                (NAME_IID, Varint(iid @ 1..)) => event.site.name = strings.interned(interned::EVENT_NAMES, iid)?,
                (CATEGORIES, Bytes(category)) => categories.push(strings.text(category)?),
                (CATEGORY_IIDS, iids) => iids.each_varint(|iid| category_iids.push(iid))?,
                (DEBUG_ANNOTATIONS, Bytes(annotation)) => event.annotations.push(strings.read(annotation)?),
                (COUNTER_VALUE, Varint(value)) => event.value = value as i64 as f64,
                (DOUBLE_COUNTER_VALUE, Fixed64(bits)) => event.value = f64::from_bits(bits),
                (EXTRA_COUNTER_TRACKS, uuids) => uuids.each_varint(|uuid| tracks.push(uuid))?,
                (EXTRA_COUNTER_VALUES, numbers) => numbers.each_varint(|value| values.push(value as i64 as f64))?,
                (EXTRA_DOUBLE_COUNTER_TRACKS, uuids) => uuids.each_varint(|uuid| double_tracks.push(uuid))?,
                (EXTRA_DOUBLE_COUNTER_VALUES, bits) => {
                    bits.each_fixed64(|bits| double_values.push(f64::from_bits(bits)))?
                }
                (FLOW_IDS_OLD, ids) => ids.each_varint(|id| flows.push((PLAIN_IDS, id, Role::Step)))?,
                (FLOW_IDS, ids) => ids.each_fixed64(|id| flows.push((PLAIN_IDS, id, Role::Step)))?,
                (TERMINATING_FLOW_IDS_OLD, ids) => ids.each_varint(|id| flows.push((PLAIN_IDS, id, Role::End)))?,
                (TERMINATING_FLOW_IDS, ids) => ids.each_fixed64(|id| flows.push((PLAIN_IDS, id, Role::End)))?,
                (SOURCE_LOCATION, Bytes(location)) => event.read_location(location, &mut strings)?,
                (SOURCE_LOCATION_IID, Varint(iid)) => {
                    let location = state.interned(interned::SOURCE_LOCATIONS, iid, recorder);
                    event.read_location(location.unwrap_or_default(), &mut strings)?;
                }
                (LOG_MESSAGE, Bytes(log)) => {
                    let [body, priority] = varints(log, [log_message::BODY_IID, log_message::PRIORITY])?;
                    // Priorities run from verbose, which is 2, to fatal.
                    let level = priority.checked_sub(2).and_then(|index| Level::ALL.get(index as usize));
                    event.log = Some((strings.interned(interned::LOG_MESSAGE_BODIES, body)?, level.copied()));
                }
                (LEGACY_EVENT, Bytes(legacy)) => event.read_legacy(legacy, &mut strings)?,
                (TIMESTAMP_ABSOLUTE_US, Varint(time_us)) => event.absolute_us = Some(time_us as i64),
                (TIMESTAMP_DELTA_US, Varint(time_us)) => event.delta_us = Some(time_us as i64),
                _ => {}
            }
        }
        for iid in category_iids {
            categories.push(strings.interned(interned::CATEGORIES, iid)?);
        }
        event.site.category = if categories.len() == 1 { categories.remove(0) } else { categories.join(",") };
        let repeats = event.flows.len() * event.site.name.len().min(MAX_REPEATED_NAME_BYTES);
        event.expanded_bytes = strings.spent_bytes() + repeats as u64;
        Ok(event)
    }

    fn read_location(&mut self, message: &[u8], strings: &mut Annotations) -> Result<(), Fault> {
        for field in fields(message) {
            match field? {
                (source_location::FILE, Bytes(file)) => self.site.file = strings.text(file)?,
                (source_location::FUNCTION, Bytes(function)) => self.site.function = strings.text(function)?,
                (source_location::LINE, Varint(line)) => self.site.line = line.try_into().unwrap_or(0),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_legacy(&mut self, message: &[u8], strings: &mut Annotations) -> Result<(), Fault> {
        for field in fields(message) {
            match field? {
                (legacy::NAME_IID, Varint(iid @ 1..)) => {
                    self.site.name = strings.interned(interned::EVENT_NAMES, iid)?
                }
                (legacy::PHASE, Varint(phase)) => self.legacy.phase = phase.try_into().unwrap_or(0),
                (legacy::DURATION_US, Varint(duration_us)) => self.legacy.duration_us = Some(duration_us as i64),
                (legacy::UNSCOPED_ID | legacy::LOCAL_ID, Varint(id)) => self.legacy.id = id,
                (legacy::GLOBAL_ID, Varint(id)) => (self.legacy.id, self.legacy.is_global) = (id, true),
                (legacy::ID_SCOPE, Bytes(scope)) => self.legacy.scope = strings.text(scope)?,
                (legacy::PID_OVERRIDE, Varint(pid)) => self.legacy.pid = Some(pid as i64),
                (legacy::TID_OVERRIDE, Varint(tid)) => self.legacy.tid = Some(tid as i64),
                _ => {}
            }
        }
        let [id, direction] = varints(message, [legacy::BIND_ID, legacy::FLOW_DIRECTION])?;
        self.flows.extend(match direction {
            flow_direction::OUT => Some((BIND_IDS, id, Role::Start)),
            flow_direction::IN_AND_OUT => Some((BIND_IDS, id, Role::Step)),
            flow_direction::IN => Some((BIND_IDS, id, Role::Effect)),
            _ => None,
        });
        Ok(())
    }

    fn slice(&self, recorder: &Recorder) -> Slice {
        // rocprofv3 writes a begin and an end for work that may overlap on one track, where pairing them would swap
        // the ends. Its annotations have the true times.
        let number = |name| self.annotations.iter().find(|(key, _)| key == name).and_then(|(_, value)| value.as_i64());
        let duration_ns = number("delta_ns").filter(|&delta_ns| {
            delta_ns >= 0
                && number("begin_ns").is_some_and(|begin_ns| begin_ns.checked_add(delta_ns) == number("end_ns"))
        });
        let work = match (duration_ns, self.site.category.as_str()) {
            (Some(_), "kernel_dispatch") => Work::Kernel,
            (Some(_), "memory_copy") => Work::Copy,
            _ => Work::Host,
        };
        Slice { site: recorder.site(&self.site), duration_ns, work }
    }

    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new();
        self.annotations.iter().for_each(|(name, value)| attributes.push(name, value));
        attributes
    }
}

/// Where decoded events wait to be sorted.
pub struct Events<'a> {
    recorder: &'a Recorder,
    pub tracks: Tracks<'a>,
    pub timeline: Sorter<Timed>,
    /// How many slices' events and instants have come, which gives each its place in the file.
    timed: u64,
    pub flows: Sorter<FlowStep>,
}

impl<'a> Events<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        let timeline = Sorter::new(SORT_BYTES);
        let flows = Sorter::new(SORT_BYTES);
        Self { recorder, tracks: Tracks::new(recorder), timeline, timed: 0, flows }
    }

    pub fn add(&mut self, mut event: Event, time_ns: i64, sequence: &mut Sequence) -> io::Result<()> {
        let track = self.track(&event, sequence);
        self.add_counters(&event, track, time_ns, &mut sequence.state)?;
        let mut attributes = event.attributes();
        // Only an end of the old style is paired by its name.
        let name = if event.event_type == event_type::END { UNNAMED } else { hash_name(event.site.name.as_bytes()) };
        let what = match (event.event_type, event.legacy.phase) {
            (event_type::BEGIN, _) | (0, b'B' | b'b' | b'S') => Some(What::Begin(event.slice(self.recorder))),
            (event_type::END, _) | (0, b'E' | b'e' | b'F') => Some(What::End),
            (0, b'X') => {
                let duration_us = event.legacy.duration_us.filter(|duration_us| *duration_us >= 0);
                let duration_ns = duration_us.and_then(|duration_us| duration_us.checked_mul(1000));
                Some(What::Whole(Slice { duration_ns, ..event.slice(self.recorder) }))
            }
            (event_type::INSTANT, _) | (0, b'i' | b'I' | b'n' | b'R' | b'T' | b'p') => {
                if !event.site.category.is_empty() {
                    attributes.push("category", &event.site.category);
                }
                let (text, level) = event.log.take().unwrap_or_else(|| (event.site.name.clone(), None));
                Some(What::Instant { text, level })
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
                self.recorder.report(Diagnostic::warning(DiagnosticCode::SkippedEvent, message));
                None
            }
        };
        if let Some(what) = what {
            if matches!(what, What::Begin(Slice { work: Work::Kernel | Work::Copy, .. })) {
                self.tracks.mark_as_gpu(track);
            }
            if let Some((body, _)) = &event.log {
                attributes.push("message", body);
            }
            self.timed += 1;
            let at = Position { time_ns, offset: self.timed };
            self.timeline.push(&Timed { at, track, name, what, attributes })?;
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
                let scope = if scope.is_empty() {
                    event.site.category.clone()
                } else {
                    format!("{}:{scope}", event.site.category)
                };
                self.tracks.index(TrackKey::Async { pid: pid.filter(|_| !is_global), scope, id })
            }
            (_, Some(tid)) => self.tracks.index(TrackKey::Thread { pid: pid.unwrap_or(0), tid }),
            _ => track,
        }
    }

    fn add_counters(&mut self, event: &Event, thread: TrackIndex, time_ns: i64, state: &mut State) -> io::Result<()> {
        let defaults = &state.defaults;
        let mut readings = Vec::new();
        let default_tracks = [&defaults.counter_tracks, &defaults.double_counter_tracks];
        for ((tracks, values), default_tracks) in event.extra_counters.iter().zip(default_tracks) {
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
            let at = Position { time_ns, offset: self.timed };
            self.timeline.push(&Timed {
                at,
                track,
                name: UNNAMED,
                what: What::Value(value),
                attributes: Attributes::new(),
            })?;
        }
        Ok(())
    }
}
