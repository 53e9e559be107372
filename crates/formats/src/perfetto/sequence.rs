//! What one writer has established for its later packets: interned strings, defaults and clocks.

use foldhash::HashMap;
use tracedock_model::DiagnosticCode;

use super::clocks::ClockTable;
use super::schema::{entry, interned, packet, thread, track_event};
use super::tracks::{ENTRY_BYTES, TrackIndex};
use crate::Recorder;
use crate::common::protobuf::Value::{Bytes, Varint};
use crate::common::protobuf::{WireError, fields, varints};

#[derive(Default)]
pub struct Sequence {
    pub state: State,
    pub clocks: ClockTable,
    /// Packets were lost, so those that rely on the state are unreadable until it is cleared.
    pub is_broken: bool,
    /// How many gaps the file had at the sequence's last packet.
    pub gaps_seen: u64,
    /// The pid and tid that a legacy thread descriptor gave the whole sequence.
    pub thread: Option<(i64, i64)>,
    /// The time of the last legacy event, to which the next one's delta is added.
    pub legacy_time_us: i64,
}

/// A sequence's incremental state, which its writer clears now and then so that a ring buffer stays readable.
#[derive(Default)]
pub struct State {
    /// Interned data by table and iid. A string's entry is its text, and any other entry is its whole message.
    interned: HashMap<(u32, u64), Box<[u8]>>,
    pub defaults: Defaults,
    /// The running sum of each incremental counter, by track.
    pub counter_sums: HashMap<TrackIndex, f64>,
    retained_bytes: usize,
}

#[derive(Default)]
pub struct Defaults {
    pub clock: Option<u64>,
    pub track: Option<u64>,
    /// The tracks of the extra counters: integers first, then doubles.
    pub counter_tracks: [Vec<u64>; 2],
}

impl Sequence {
    pub fn clear_state(&mut self, recorder: &Recorder) {
        recorder.release(self.state.retained_bytes);
        self.state = State::default();
        self.is_broken = false;
    }

    pub fn read_thread(&mut self, message: &[u8]) -> Result<(i64, i64), WireError> {
        let [pid, tid, time_us] = varints(message, [thread::PID, thread::TID, thread::REFERENCE_TIMESTAMP_US])?;
        self.legacy_time_us = time_us as i64;
        Ok(*self.thread.insert((pid as i64, tid as i64)))
    }
}

impl State {
    pub fn retain(&mut self, bytes: usize, recorder: &Recorder) -> bool {
        self.retained_bytes += bytes;
        recorder.retain(bytes)
    }

    pub fn read_defaults(&mut self, message: &[u8], recorder: &Recorder) -> Result<(), WireError> {
        let mut defaults = Defaults::default();
        for field in fields(message) {
            match field? {
                (packet::CLOCK_ID, Varint(id)) => defaults.clock = Some(id),
                (packet::TRACK_EVENT, Bytes(event)) => defaults.read_event_defaults(event)?,
                _ => {}
            }
        }
        self.retain(defaults.heap_bytes().saturating_sub(self.defaults.heap_bytes()), recorder);
        self.defaults = defaults;
        Ok(())
    }

    pub fn read_interned(&mut self, message: &[u8], recorder: &Recorder) -> Result<(), WireError> {
        use interned::*;
        for field in fields(message) {
            let (table, Bytes(message)) = field? else { continue };
            let value = match table {
                SOURCE_LOCATIONS => message,
                CATEGORIES | EVENT_NAMES | ANNOTATION_NAMES | LOG_MESSAGE_BODIES | ANNOTATION_STRINGS => text(message),
                _ => continue,
            };
            let [iid] = varints(message, [entry::IID])?;
            let replaced = self.interned.insert((table, iid), value.into());
            let replaced_bytes = replaced.map_or(0, |replaced| replaced.len() + ENTRY_BYTES);
            if !self.retain((value.len() + ENTRY_BYTES).saturating_sub(replaced_bytes), recorder) {
                break;
            }
        }
        Ok(())
    }

    /// Looks up interned data, and reports a warning if the entry was never defined.
    pub fn interned(&self, table: u32, iid: u64, recorder: &Recorder) -> Option<&[u8]> {
        let value = self.interned.get(&(table, iid));
        if value.is_none() {
            let message = "an event refers to an interned name that the trace does not define";
            recorder.report(DiagnosticCode::UnknownName.warning(message));
        }
        value.map(|value| &**value)
    }
}

impl Defaults {
    fn read_event_defaults(&mut self, message: &[u8]) -> Result<(), WireError> {
        let [tracks, double_tracks] = &mut self.counter_tracks;
        for field in fields(message) {
            match field? {
                (track_event::TRACK_UUID, Varint(uuid)) => self.track = Some(uuid),
                (track_event::EXTRA_COUNTER_TRACKS, uuids) => uuids.each_varint(|id| tracks.push(id))?,
                (track_event::EXTRA_DOUBLE_COUNTER_TRACKS, uuids) => uuids.each_varint(|id| double_tracks.push(id))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn heap_bytes(&self) -> usize {
        self.counter_tracks.iter().map(|tracks| size_of_val(&**tracks)).sum()
    }
}

fn text(message: &[u8]) -> &[u8] {
    let text = fields(message).find_map(|field| match field {
        Ok((entry::TEXT, Bytes(text))) => Some(text),
        _ => None,
    });
    text.unwrap_or_default()
}
