//! Writes a session as track events on one sequence.
//!
//! A reader sorts events by time, keeping the file's order at a tie, and pairs them on each track. So a span's end can
//! be written right after its begin, and spans that overlap go on tracks of their own.

use std::io::{self, BufWriter, Write};
use std::iter::Peekable;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tracedock_analysis::Recording;
use tracedock_model::{Attributes, Catalog, CounterId, Flow, Message, Point, SiteId, Span, TrackId, TrackKind};
use tracedock_sort::{Sorted, Sorter, Spill};

use super::flows::{FlowStep, Role, SORT_BYTES};
use super::schema::*;
use super::tracks::DESCRIPTIONS;
use crate::chrome::extras::{self, BUILTIN_CATEGORY};
use crate::common::events::lanes::{Lanes, Place};
use crate::common::events::loss_note;
use crate::common::protobuf::Encoder;
use crate::{Export, ExportOptions, has_timeline};

pub const EXPORT: Export = Export {
    name: "perfetto",
    content_type: "application/octet-stream",
    extension: "pftrace",
    suits: has_timeline,
    write,
};

/// The name of the metadata that says how several sessions were placed on the file's time axis.
pub const AXIS_KEY: &str = "tracedockAxis";
const SEQUENCE_ID: u64 = 1;

fn write(recording: &dyn Recording, _: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let about = recording.about();
    let zero_ns = about.range.bounds().map_or(0, |(first_ns, _)| first_ns.min(0));
    let (flow_ends, tracks_with_flows) = sort_flow_ends(recording)?;
    let mut writer = Writer {
        out: BufWriter::with_capacity(64 << 10, out),
        buffer: Encoder::default(),
        catalog: recording.catalog(),
        zero_ns,
        last_uuid: 0,
        processes: HashMap::default(),
        threads: HashSet::default(),
        tracks: HashMap::default(),
        counters: HashMap::default(),
        interned: HashSet::default(),
        track: None,
        lanes: Lanes::new(zero_ns),
        lane_uuids: Vec::new(),
        flow_ends: flow_ends.peekable(),
        tracks_with_flows,
    };
    writer.write_clocks(about.started_at_unix_ns.saturating_add(zero_ns))?;
    if let Some(note) = loss_note::of(recording) {
        writer.write_metadata(loss_note::KEY, &note)?;
    }
    if let Some(axis) = &about.axis {
        writer.write_metadata(AXIS_KEY, &axis.to_string())?;
    }
    recording.scan_spans_in_order(&mut |span| writer.write_span(span))?;
    writer.write_flow_ends(None)?;
    recording.each(|message| writer.write_message(message))?;
    recording.each(|point: Point| writer.write_point(&point, recording.track_beside(point.counter)))?;
    writer.out.flush()
}

/// Sorts a flow's ends by track and time. An end binds to the slice around it, so it must go on that slice's lane.
#[derive(Serialize, Deserialize)]
struct ByPlace(FlowStep);

impl Spill for ByPlace {
    type Key = (TrackId, Option<i64>);

    fn key(&self) -> Self::Key {
        (TrackId(self.0.track), Some(self.0.time_ns))
    }
}

fn sort_flow_ends(recording: &dyn Recording) -> io::Result<(Sorted<ByPlace>, HashSet<TrackId>)> {
    let mut ends = Sorter::new(SORT_BYTES);
    let mut tracks = HashSet::default();
    let mut id = 0;
    recording.each(|Flow { name, from, to }| {
        id += 1;
        tracks.extend([from.track, to.track]);
        // Perfetto's flows cannot run backwards.
        let (from, to) = if from.time_ns <= to.time_ns { (from, to) } else { (to, from) };
        [(from, Role::Start), (to, Role::Effect)].into_iter().try_for_each(|(end, role)| {
            let step = FlowStep { scope: 0, id, time_ns: end.time_ns, track: end.track.0, role, name: name.clone() };
            ends.push(&ByPlace(step))
        })
    })?;
    Ok((ends.finish()?, tracks))
}

struct Writer<'a> {
    out: BufWriter<&'a mut dyn Write>,
    buffer: Encoder,
    catalog: &'a Catalog,
    /// The session's time at which timestamps, which are unsigned, start.
    zero_ns: i64,
    last_uuid: u64,
    /// The uuid of each process's track, by pid and name.
    processes: HashMap<(Option<i64>, &'a str), u64>,
    /// Perfetto merges tracks that claim the same pid and tid, so each pair is used once.
    threads: HashSet<(i64, i64)>,
    /// The uuid of each track. The key `None` is for messages that have no track.
    tracks: HashMap<Option<TrackId>, u64>,
    /// The uuid of each counter's track, by counter and whether its points are built in.
    counters: HashMap<(CounterId, bool), u64>,
    interned: HashSet<SiteId>,
    /// The track whose spans are being written.
    track: Option<TrackId>,
    lanes: Lanes,
    lane_uuids: Vec<u64>,
    flow_ends: Peekable<Sorted<ByPlace>>,
    tracks_with_flows: HashSet<TrackId>,
}

impl<'a> Writer<'a> {
    fn write_clocks(&mut self, zero_unix_ns: i64) -> io::Result<()> {
        let readings = [(clock_id::BOOTTIME, 0), (clock_id::REALTIME, zero_unix_ns.max(0))];
        self.write_packet(|out| {
            out.uint(packet::SEQUENCE_FLAGS, sequence_flag::STATE_CLEARED).message(packet::CLOCK_SNAPSHOT, |out| {
                readings.into_iter().fold(out, |out, (id, time_ns)| {
                    out.message(snapshot::CLOCKS, |out| out.uint(clock::ID, id).int(clock::TIMESTAMP, time_ns))
                })
            })
        })
    }

    fn write_metadata(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.write_packet(|out| {
            out.message(packet::CHROME_EVENTS, |out| {
                out.message(chrome_events::METADATA, |out| {
                    out.bytes(chrome_events::NAME, name).bytes(chrome_events::STRING_VALUE, text)
                })
            })
        })
    }

    fn write_span(&mut self, span: Span) -> io::Result<()> {
        self.write_flow_ends(Some((span.track, span.start_ns)))?;
        self.switch_track(span.track)?;
        let Place { lane, start_ns, end_ns } = self.lanes.place(&span);
        let uuid = self.lane_uuid(span.track, lane)?;
        self.intern(span.site)?;

        let mut attributes = Attributes::new();
        extras::add_for_span(&span, &mut attributes);
        let site = self.catalog.site(span.site);
        let iid = iid(span.site);
        self.write_event(start_ns, uuid, |out| {
            out.uint(track_event::TYPE, event_type::BEGIN).uint(track_event::NAME_IID, iid);
            if !site.category.is_empty() {
                out.uint(track_event::CATEGORY_IIDS, iid);
            }
            if !site.file.is_empty() || !site.function.is_empty() {
                out.uint(track_event::SOURCE_LOCATION_IID, iid);
            }
            write_entries(out, track_event::DEBUG_ANNOTATIONS, &attributes.to_map())
        })?;
        if span.open {
            return Ok(());
        }
        self.write_event(end_ns, uuid, |out| out.uint(track_event::TYPE, event_type::END))
    }

    /// Writes the flow ends that lie before a track and time, or all that are left if `before` is `None`.
    ///
    /// The ends are legacy events, because a flow id can only mark a whole slice and would lose the flow's own times.
    fn write_flow_ends(&mut self, before: Option<(TrackId, Option<i64>)>) -> io::Result<()> {
        let is_due = |end: &io::Result<ByPlace>| end.as_ref().ok().zip(before).is_none_or(|(end, at)| end.key() < at);
        while let Some(end) = self.flow_ends.next_if(is_due) {
            let FlowStep { id, time_ns, track, role, name, .. } = end?.0;
            self.switch_track(TrackId(track))?;
            let lane = self.lanes.enclosing(time_ns, time_ns).unwrap_or(0);
            let phase = if role == Role::Start { b's' } else { b'f' };
            self.write_event(time_ns, self.lane_uuids[lane], |out| {
                out.bytes(track_event::NAME, name).message(track_event::LEGACY_EVENT, |out| {
                    out.uint(legacy::PHASE, phase.into())
                        .uint(legacy::UNSCOPED_ID, id)
                        .uint(legacy::BIND_TO_ENCLOSING, 1)
                })
            })?;
        }
        Ok(())
    }

    fn write_message(&mut self, mut message: Message) -> io::Result<()> {
        extras::add_to_message(&mut message);
        let uuid = self.track_uuid(message.track)?;
        self.write_event(message.time_ns.unwrap_or(self.zero_ns), uuid, |out| {
            out.uint(track_event::TYPE, event_type::INSTANT).bytes(track_event::NAME, &message.text);
            write_entries(out, track_event::DEBUG_ANNOTATIONS, &message.attributes.to_map())
        })
    }

    fn write_point(&mut self, point: &Point, beside: Option<TrackId>) -> io::Result<()> {
        let uuid = self.counter_uuid(point, beside)?;
        self.write_event(point.time_ns.unwrap_or(self.zero_ns), uuid, |out| {
            out.uint(track_event::TYPE, event_type::COUNTER).double(track_event::DOUBLE_COUNTER_VALUE, point.value)
        })
    }

    fn counter_uuid(&mut self, point: &Point, beside: Option<TrackId>) -> io::Result<u64> {
        if let Some(&uuid) = self.counters.get(&(point.counter, point.builtin)) {
            return Ok(uuid);
        }
        let series = self.catalog.counter(point.counter);
        let parent = match beside.map(|track| self.catalog.track(track)) {
            Some(track) => self.process_uuid(track.pid.filter(is_system_id), &track.process)?,
            None => None,
        };
        let uuid = self.write_descriptor(parent, |out| {
            out.bytes(descriptor::NAME, &series.name).message(descriptor::COUNTER, |out| {
                if point.builtin {
                    out.bytes(counter::CATEGORIES, BUILTIN_CATEGORY);
                }
                match UNITS.iter().find(|(_, name)| *name == series.unit) {
                    Some(&(unit, _)) => out.uint(counter::UNIT, unit),
                    None if series.unit.is_empty() => out,
                    None => out.bytes(counter::UNIT_NAME, &series.unit),
                }
            })
        })?;
        self.counters.insert((point.counter, point.builtin), uuid);
        Ok(uuid)
    }

    fn switch_track(&mut self, track: TrackId) -> io::Result<()> {
        if self.track.replace(track) != Some(track) {
            self.lane_uuids = vec![self.track_uuid(Some(track))?];
            self.lanes = Lanes::new(self.zero_ns);
        }
        Ok(())
    }

    fn lane_uuid(&mut self, track: TrackId, lane: Option<usize>) -> io::Result<u64> {
        if let Some(&uuid) = lane.and_then(|lane| self.lane_uuids.get(lane)) {
            return Ok(uuid);
        }
        let uuid = self.describe_track(track)?;
        self.lane_uuids.extend(lane.map(|_| uuid));
        Ok(uuid)
    }

    fn track_uuid(&mut self, track: Option<TrackId>) -> io::Result<u64> {
        if let Some(&uuid) = self.tracks.get(&track) {
            return Ok(uuid);
        }
        let uuid = match track {
            Some(track) => self.describe_track(track)?,
            None => self.write_descriptor(None, |out| out.bytes(descriptor::NAME, "Messages"))?,
        };
        self.tracks.insert(track, uuid);
        Ok(uuid)
    }

    fn describe_track(&mut self, id: TrackId) -> io::Result<u64> {
        let track = self.catalog.track(id);
        let has_flows = self.tracks_with_flows.contains(&id);
        let pid = track.pid.filter(is_system_id);
        let tid = track.tid.filter(is_system_id);
        let parent = self.process_uuid(pid, &track.process)?;
        let ids = pid.zip(tid).filter(|&ids| track.kind == TrackKind::Thread && self.threads.insert(ids));
        self.write_descriptor(parent, |out| match ids {
            Some((pid, tid)) => out.message(descriptor::THREAD, |out| {
                out.int(thread::PID, pid).int(thread::TID, tid).bytes(thread::NAME, &track.name)
            }),
            None => {
                // Perfetto merges sibling tracks that share a name, and then drops their legacy flows.
                if has_flows {
                    out.uint(descriptor::SIBLING_MERGE_BEHAVIOR, merge_behavior::NONE);
                }
                let description = DESCRIPTIONS.iter().find(|(kind, _)| *kind == track.kind).map_or("", |known| known.1);
                out.bytes(descriptor::NAME, &track.name).bytes(descriptor::DESCRIPTION, description)
            }
        })
    }

    /// A device, or a process with no pid, is a plain track that groups others.
    fn process_uuid(&mut self, pid: Option<i64>, name: &'a str) -> io::Result<Option<u64>> {
        if let known @ Some(_) = self.processes.get(&(pid, name)) {
            return Ok(known.copied());
        }
        let uuid = match pid {
            Some(pid) => self.write_descriptor(None, |out| {
                out.message(descriptor::PROCESS, |out| out.int(process::PID, pid).bytes(process::NAME, name))
            })?,
            None if name.is_empty() => return Ok(None),
            None => self.write_descriptor(None, |out| out.bytes(descriptor::NAME, name))?,
        };
        self.processes.insert((pid, name), uuid);
        Ok(Some(uuid))
    }

    fn intern(&mut self, id: SiteId) -> io::Result<()> {
        if !self.interned.insert(id) {
            return Ok(());
        }
        let site = self.catalog.site(id);
        self.write_packet(|out| {
            out.message(packet::INTERNED_DATA, |out| {
                for (table, text) in [(interned::EVENT_NAMES, &site.name), (interned::CATEGORIES, &site.category)] {
                    out.message(table, |out| out.uint(entry::IID, iid(id)).bytes(entry::TEXT, text));
                }
                out.message(interned::SOURCE_LOCATIONS, |out| {
                    out.uint(entry::IID, iid(id)).bytes(source_location::FILE, &site.file);
                    out.bytes(source_location::FUNCTION, &site.function).uint(source_location::LINE, site.line.into())
                })
            })
        })
    }

    fn write_descriptor(
        &mut self,
        parent: Option<u64>,
        fill: impl FnOnce(&mut Encoder) -> &mut Encoder,
    ) -> io::Result<u64> {
        self.last_uuid += 1;
        let uuid = self.last_uuid;
        self.write_packet(|out| {
            out.message(packet::TRACK_DESCRIPTOR, |out| {
                if let Some(parent) = parent {
                    out.uint(descriptor::PARENT_UUID, parent);
                }
                fill(out.uint(descriptor::UUID, uuid))
            })
        })?;
        Ok(uuid)
    }

    fn write_event(
        &mut self,
        time_ns: i64,
        uuid: u64,
        fill: impl FnOnce(&mut Encoder) -> &mut Encoder,
    ) -> io::Result<()> {
        let timestamp = time_ns.saturating_sub(self.zero_ns).max(0);
        self.write_packet(|out| {
            out.int(packet::TIMESTAMP, timestamp).uint(packet::SEQUENCE_FLAGS, sequence_flag::NEEDS_STATE);
            out.message(packet::TRACK_EVENT, |out| fill(out.uint(track_event::TRACK_UUID, uuid)))
        })
    }

    fn write_packet(&mut self, fill: impl FnOnce(&mut Encoder) -> &mut Encoder) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.message(TRACE_PACKET, |out| fill(out.uint(packet::SEQUENCE_ID, SEQUENCE_ID)));
        self.out.write_all(self.buffer.as_bytes())
    }
}

fn iid(site: SiteId) -> u64 {
    u64::from(site.0) + 1
}

/// Whether Perfetto accepts the id as a pid or tid. It reserves 0 for the idle task.
fn is_system_id(id: &i64) -> bool {
    (1..=i32::MAX.into()).contains(id)
}

fn write_entries<'a>(out: &'a mut Encoder, number: u32, entries: &Map<String, Json>) -> &'a mut Encoder {
    entries.iter().fold(out, |out, (name, value)| {
        out.message(number, |out| write_value(out.bytes(annotation::NAME, name), value))
    })
}

/// Version 52 of the trace processor crashes on a nested object that is given as JSON text.
fn write_value<'a>(out: &'a mut Encoder, value: &Json) -> &'a mut Encoder {
    match (value, value.as_i64(), value.as_u64(), value.as_f64()) {
        (Json::Bool(flag), ..) => out.uint(annotation::BOOL, (*flag).into()),
        (Json::String(text), ..) => out.bytes(annotation::STRING, text),
        (Json::Object(entries), ..) => write_entries(out, annotation::DICT_ENTRIES, entries),
        (Json::Array(items), ..) => {
            items.iter().fold(out, |out, item| out.message(annotation::ARRAY_VALUES, |out| write_value(out, item)))
        }
        (_, Some(number), ..) => out.int(annotation::INT, number),
        (_, _, Some(number), _) => out.uint(annotation::UINT, number),
        (.., Some(number)) => out.double(annotation::DOUBLE, number),
        _ => out,
    }
}
