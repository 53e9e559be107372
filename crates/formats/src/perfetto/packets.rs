//! Applies packets, in the order of the file, to their sequences.

use std::collections::BTreeMap;
use std::io::{self, Read};

use foldhash::HashMap;
use itertools::Itertools;
use tracedock_model::DiagnosticCode;

use super::clocks::Clocks;
use super::event::Event;
use super::export::AXIS_KEY;
use super::fault::{Fault, MAX_PARTS, MAX_SETTINGS_BYTES};
use super::pending::PendingEvents;
use super::schema::{
    TRACE_PACKET, UNREAD_PAYLOADS, buffer_stats, chrome_events, clock_id, packet, sequence_flag, stats,
};
use super::sequence::Sequence;
use super::tracks::TrackKey;
use super::{flows, timeline};
use crate::common::events::loss_note;
use crate::common::protobuf::Value::{Bytes, Varint};
use crate::common::protobuf::{WireError, fields, varints};
use crate::{ReadError, Recorder};

/// Compressed packets are inflated this much at a time. Twice as much memory is reserved, to cover their events.
const INFLATE_BYTES: usize = 1 << 20;

/// The fields of a packet, which must be applied in another order than they are written in.
#[derive(Default)]
struct Packet<'a> {
    sequence: u64,
    timestamp: Option<u64>,
    clock: Option<u64>,
    flags: u64,
    follows_loss: bool,
    is_first: bool,
    defaults: Option<&'a [u8]>,
    interned: Vec<&'a [u8]>,
    snapshot: Option<&'a [u8]>,
    payloads: Vec<(u32, &'a [u8])>,
}

impl<'a> Packet<'a> {
    fn decode(message: &'a [u8]) -> Result<Self, Fault> {
        let mut decoded = Self::default();
        for field in fields(message) {
            match field? {
                (packet::SEQUENCE_ID, Varint(id)) => decoded.sequence = id,
                (packet::TIMESTAMP, Varint(timestamp)) => decoded.timestamp = Some(timestamp),
                (packet::CLOCK_ID, Varint(id)) => decoded.clock = Some(id),
                (packet::SEQUENCE_FLAGS, Varint(flags)) => decoded.flags |= flags,
                (packet::INCREMENTAL_STATE_CLEARED, Varint(1..)) => decoded.flags |= sequence_flag::STATE_CLEARED,
                (packet::PREVIOUS_PACKET_DROPPED, Varint(1..)) => decoded.follows_loss = true,
                (packet::FIRST_ON_SEQUENCE, Varint(1..)) => decoded.is_first = true,
                (packet::DEFAULTS | packet::CLOCK_SNAPSHOT, Bytes(settings)) if settings.len() > MAX_SETTINGS_BYTES => {
                    return Err(Fault::Implausible);
                }
                _ if decoded.interned.len() + decoded.payloads.len() > MAX_PARTS => return Err(Fault::Implausible),
                (packet::DEFAULTS, Bytes(defaults)) => decoded.defaults = Some(defaults),
                (packet::INTERNED_DATA, Bytes(interned)) => decoded.interned.push(interned),
                (packet::CLOCK_SNAPSHOT, Bytes(snapshot)) => decoded.snapshot = Some(snapshot),
                (number, Bytes(payload)) => decoded.payloads.push((number, payload)),
                _ => {}
            }
        }
        Ok(decoded)
    }
}

pub struct Packets<'a> {
    recorder: &'a Recorder,
    sequences: HashMap<u64, Sequence>,
    clocks: Clocks,
    events: PendingEvents<'a>,
    has_events: bool,
    /// The latest time so far, which an event without a time is given.
    latest_ns: i64,
    /// What compressed packets and interned strings have expanded to. Limiting this bounds the sorts' files.
    inflated_bytes: u64,
    /// How many chunks the tracing service says it lost. Each of its reports counts from the start.
    lost_chunks: u64,
    /// How many packets held each kind of data that is not read.
    unread: BTreeMap<&'static str, u64>,
    /// How often bytes of the file were skipped.
    gaps: u64,
}

impl<'a> Packets<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            sequences: HashMap::default(),
            clocks: Clocks::default(),
            events: PendingEvents::new(recorder),
            has_events: false,
            latest_ns: 0,
            inflated_bytes: 0,
            lost_chunks: 0,
            unread: BTreeMap::new(),
            gaps: 0,
        }
    }

    /// Invalidates every sequence's state, since skipped bytes may have held its names or deltas of its clock.
    pub fn note_gap(&mut self) {
        self.gaps += 1;
    }

    /// Reports an unreadable packet as a loss, and fails only if a temporary file does. `is_inflated` says that the
    /// packet came out of the compressed one at `offset`.
    pub fn read(&mut self, message: &[u8], offset: u64, is_inflated: bool) -> io::Result<()> {
        match self.apply(message, offset, is_inflated) {
            Ok(()) => {}
            Err(Fault::Scratch(error)) => return Err(error),
            Err(fault) => {
                let place = if is_inflated { "a packet inside the one" } else { "the packet" };
                let message = format!("{place} at byte {offset} is lost: {fault}");
                self.recorder.report(DiagnosticCode::UnreadableData.loss(message));
            }
        }
        Ok(())
    }

    fn apply(&mut self, message: &[u8], offset: u64, is_inflated: bool) -> Result<(), Fault> {
        if self.inflated_bytes > self.recorder.limits().max_inflated_size {
            return Err(Fault::TooMuchInflated);
        }
        let packet = Packet::decode(message)?;
        let time_ns = self.update_sequence(&packet)?;
        for &(number, payload) in &packet.payloads {
            match number {
                packet::TRACK_EVENT => self.read_event(payload, &packet, time_ns)?,
                packet::TRACK_DESCRIPTOR => self.events.tracks.read_descriptor(payload)?,
                packet::THREAD_DESCRIPTOR => {
                    let (pid, tid) = self.sequences.entry(packet.sequence).or_default().read_thread(payload)?;
                    let track = self.events.tracks.index(TrackKey::Thread { pid, tid });
                    self.events.tracks.read_thread(track, payload)?;
                }
                packet::CHROME_EVENTS if read_own_note(payload, self.recorder) => {}
                packet::TRACE_STATS => self.lost_chunks = lost_chunks(payload)?,
                packet::COMPRESSED_PACKETS | packet::ZSTD_COMPRESSED_PACKETS if is_inflated => {
                    return Err(Fault::CompressedTwice);
                }
                packet::COMPRESSED_PACKETS => {
                    self.read_compressed(flate2::bufread::ZlibDecoder::new(payload), offset)?
                }
                packet::ZSTD_COMPRESSED_PACKETS => {
                    self.read_compressed(zstd::Decoder::with_buffer(payload)?, offset)?
                }
                _ => {
                    if let Some((_, kind)) = UNREAD_PAYLOADS.iter().find(|(unread, _)| *unread == number) {
                        *self.unread.entry(kind).or_default() += 1;
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns the packet's time, if it has one on a known clock.
    fn update_sequence(&mut self, packet: &Packet) -> Result<Option<i64>, WireError> {
        let recorder = self.recorder;
        let mut is_first = packet.is_first;
        let sequence = self.sequences.entry(packet.sequence).or_insert_with(|| {
            is_first = true;
            recorder.retain(2 * size_of::<Sequence>());
            Sequence { gaps_seen: self.gaps, ..Sequence::default() }
        });
        // The service sets the flag on the first packet that it passes on, whether or not any came before.
        if packet.follows_loss && !is_first {
            let message = "the producer dropped packets while recording, as it does when its buffer is full";
            recorder.report(DiagnosticCode::ProducerLostData.loss(message));
        }
        sequence.is_broken |= (packet.follows_loss && !packet.is_first) || sequence.gaps_seen != self.gaps;
        sequence.gaps_seen = self.gaps;
        if packet.flags & sequence_flag::STATE_CLEARED != 0 {
            sequence.clear_state(recorder);
        }
        if let Some(defaults) = packet.defaults {
            sequence.state.read_defaults(defaults, recorder)?;
        }
        for interned in &packet.interned {
            sequence.state.read_interned(interned, recorder)?;
        }
        if let Some(snapshot) = packet.snapshot {
            recorder.retain(self.clocks.read_snapshot(snapshot, &mut sequence.clocks)?);
        }
        let clock = packet.clock.or(sequence.state.defaults.clock);
        Ok(packet.timestamp.and_then(|timestamp| self.clocks.resolve(clock, timestamp, &mut sequence.clocks)))
    }

    fn read_event(&mut self, message: &[u8], packet: &Packet, time_ns: Option<i64>) -> Result<(), Fault> {
        let sequence = self.sequences.entry(packet.sequence).or_default();
        if sequence.is_broken && packet.flags & sequence_flag::NEEDS_STATE != 0 {
            let message = "an event was skipped, because the names or the time that it builds on were lost";
            self.recorder.report(DiagnosticCode::SkippedEvent.warning(message));
            return Ok(());
        }
        let event = Event::decode(message, &sequence.state, self.recorder)?;
        self.inflated_bytes += event.expanded_bytes;
        if let Some(delta_us) = event.delta_us {
            sequence.legacy_time_us = sequence.legacy_time_us.saturating_add(delta_us);
        }
        let time_ns = match (event.delta_us.map(|_| sequence.legacy_time_us).or(event.absolute_us), packet.timestamp) {
            (Some(time_us), _) => {
                let time_ns = u64::try_from(time_us.saturating_mul(1000)).unwrap_or(0);
                self.clocks.resolve(Some(clock_id::MONOTONIC), time_ns, &mut sequence.clocks)
            }
            (None, Some(_)) => time_ns,
            (None, None) => Some(self.latest_ns),
        };
        let time_ns = time_ns.ok_or(Fault::UnknownClock)?;
        self.latest_ns = self.latest_ns.max(time_ns);
        self.has_events = true;
        Ok(self.events.add(event, time_ns, sequence)?)
    }

    fn read_compressed(&mut self, decoder: impl Read, offset: u64) -> Result<(), Fault> {
        let limits = self.recorder.limits();
        let mut inflated = Vec::new();
        let mut decoder = decoder.take(limits.max_record_size.saturating_add(1));
        let mut occupied_bytes = 0;
        let inflation = loop {
            occupied_bytes += 2 * INFLATE_BYTES;
            if !self.recorder.occupy(2 * INFLATE_BYTES) {
                break Ok(0);
            }
            match decoder.by_ref().take(INFLATE_BYTES as u64).read_to_end(&mut inflated) {
                Ok(INFLATE_BYTES) => {}
                end => break end,
            }
        };
        self.inflated_bytes += inflated.len() as u64;
        let mut ending = Ok(());
        for field in fields(&inflated).take_while(|_| self.recorder.stopped().is_none()) {
            match field {
                Ok((TRACE_PACKET, Bytes(packet))) => self.read(packet, offset, true)?,
                Ok(_) => {}
                Err(error) => ending = Err(error.into()),
            }
        }
        self.recorder.vacate(occupied_bytes);
        if inflated.len() as u64 > limits.max_record_size {
            ending = Err(Fault::TooLarge);
        }
        inflation.map_err(Fault::Compression).and(ending).inspect_err(|_| self.note_gap())
    }

    pub fn finish(self) -> Result<(), ReadError> {
        let Self { recorder, clocks, events: PendingEvents { mut tracks, timeline, flows, .. }, .. } = self;
        let unread = self.unread.iter().map(|(kind, packets)| format!("{kind} ({packets} packets)")).join(", ");
        if !unread.is_empty() && !self.has_events {
            return Err(ReadError::Unreadable(format!(
                "only track events are read, and this Perfetto trace holds none, but {unread}; Perfetto's \
                 `traceconv json` and `traceconv profile` convert it"
            )));
        } else if !unread.is_empty() {
            recorder
                .report(DiagnosticCode::UnreadData.warning(format!("only track events are read, and not {unread}")));
        } else if !self.has_events {
            recorder.report(DiagnosticCode::NoEvents.warning("the trace holds no track events"));
        }
        if self.lost_chunks > 0 {
            let message =
                format!("the tracing service lost {} chunks of events for lack of buffer space", self.lost_chunks);
            recorder.report(DiagnosticCode::ProducerLostData.loss(message));
        }
        if let Some(clock) = clocks.unrelated_clock() {
            let message =
                format!("no snapshot relates clock {clock} to the trace's, so its events may be out of place");
            recorder.report(DiagnosticCode::UnknownClock.warning(message));
        }
        if let Some(unix_ns) = clocks.zero_unix_ns() {
            recorder.set_clock_zero(unix_ns);
        }
        timeline::record(timeline, &mut tracks, recorder)?;
        Ok(flows::link(flows, &mut tracks, recorder)?)
    }
}

/// Reads what a Tracedock download keeps in a Chrome event bundle: the [`loss_note`], or the description of its axis,
/// which holds no events. Returns whether one was there.
fn read_own_note(bundle: &[u8], recorder: &Recorder) -> bool {
    let Some(Ok((chrome_events::METADATA, Bytes(metadata)))) = fields(bundle).next() else { return false };
    if matches!(fields(metadata).next(), Some(Ok((chrome_events::NAME, Bytes(name)))) if name == AXIS_KEY.as_bytes()) {
        return true;
    }
    let Some(Ok((chrome_events::STRING_VALUE, Bytes(text)))) = fields(metadata).nth(1) else { return false };
    str::from_utf8(text).is_ok_and(|text| loss_note::read(text, recorder))
}

fn lost_chunks(message: &[u8]) -> Result<u64, WireError> {
    use buffer_stats::*;
    let mut lost = 0;
    for field in fields(message) {
        if let (stats::BUFFERS, Bytes(buffer)) = field? {
            let counts = varints(buffer, [CHUNKS_OVERWRITTEN, CHUNKS_DISCARDED, WRITER_PACKET_LOSS])?;
            lost = counts.into_iter().fold(lost, u64::saturating_add);
        }
    }
    Ok(lost)
}
