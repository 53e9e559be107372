//! Decodes one `TrackEvent` against its sequence's state.

use serde_json::Value as Json;
use tracedock_model::{Level, Site};

use super::annotations::Annotations;
use super::fault::Fault;
use super::flows::Role;
use super::schema::{flow_direction, interned, legacy, log_message, source_location, track_event};
use super::sequence::State;
use super::timeline::{Slice, Work};
use crate::Recorder;
use crate::common::protobuf::Value::{Bytes, Fixed64, Varint};
use crate::common::protobuf::{fields, varints};

/// Scopes keep the kinds of flow id apart. A legacy `s`, `t` or `f` event has a hash of its name as its scope.
const PLAIN_IDS: u64 = 0;
const BIND_IDS: u64 = 1;
/// How much of an event's name is repeated for each of its flows or counters, of which it may have any number.
pub const MAX_REPEATED_NAME_BYTES: usize = 1024;

/// A scope, an id and the event's role.
type Flow = (u64, u64, Role);

#[derive(Default)]
pub struct Event {
    /// About how many bytes the event takes once its interned strings are expanded.
    pub expanded_bytes: u64,
    pub absolute_us: Option<i64>,
    pub delta_us: Option<i64>,
    pub event_type: u64,
    pub track: Option<u64>,
    pub site: Site,
    pub annotations: Vec<(String, Json)>,
    pub log: Option<(String, Option<Level>)>,
    pub value: f64,
    /// The tracks and values of the extra counters: integers first, then doubles.
    pub extra_counters: [(Vec<u64>, Vec<f64>); 2],
    pub flows: Vec<Flow>,
    pub legacy: Legacy,
}

#[derive(Default)]
pub struct Legacy {
    pub phase: u8,
    pub duration_us: Option<i64>,
    pub id: u64,
    pub is_global: bool,
    pub scope: String,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
}

impl Event {
    pub fn decode(message: &[u8], state: &State, recorder: &Recorder) -> Result<Self, Fault> {
        use track_event::*;
        /// Each byte of these packed fields may become a list item, so they are counted before they are read.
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
                (DEBUG_ANNOTATIONS, Bytes(annotation)) => event.annotations.push(strings.read(annotation, 0)?),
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
                (legacy::GLOBAL_ID, Varint(id)) => {
                    self.legacy.id = id;
                    self.legacy.is_global = true;
                }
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

    pub fn slice(&self, recorder: &Recorder) -> Slice {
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
}
