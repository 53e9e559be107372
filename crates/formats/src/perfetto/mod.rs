//! Perfetto's protobuf traces (<https://perfetto.dev/docs/reference/trace-packet-proto>), as far as they hold track
//! events.
//!
//! Names and clocks depend on the order of the file, and pairing depends on the order of time. So packets are decoded
//! as they come, their events are sorted on disk, and the timeline is built from those.

mod annotations;
mod clocks;
mod event;
mod export;
mod fault;
mod flows;
mod packets;
mod pending;
mod schema;
mod sequence;
#[cfg(test)]
mod tests;
mod timeline;
mod tracks;

pub use export::EXPORT;
use packets::Packets;
use schema::{TRACE_PACKET, packet};
use tracedock_model::{DiagnosticCode, FileClock};

use crate::common::protobuf::Value::{Bytes, Varint};
use crate::common::protobuf::{MAX_HEADER_BYTES, WireError, field_size, fields};
use crate::common::upload::dry_run::{self, Extent};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

/// The tracing service ends a packet with these bytes now and then, so that a reader can find its place again.
const SYNCHRONIZATION_MARKER: &[u8] = b"\x82\x47\x7a\x76\xb2\x8d\x42\xba\x81\xdc\x33\x32\x6d\x57\xa0\x79";
const PACKETS_TO_RECOGNISE: usize = 16;

pub struct Perfetto;

impl Format for Perfetto {
    fn name(&self) -> &'static str {
        "perfetto"
    }

    /// The first byte proves nothing: it is also a line feed, and the start of some pprof files.
    fn recognises(&self, head: &Head) -> bool {
        let packets = fields(head.bytes).take(PACKETS_TO_RECOGNISE).map_while(|field| match field {
            Ok((TRACE_PACKET, Bytes(packet))) => fields(packet).collect::<Result<Vec<_>, _>>().ok(),
            _ => None,
        });
        // Text can pass for protobuf, so only fields whose encoding needs bytes that text lacks count as evidence.
        packets.flatten().any(|field| {
            matches!(
                field,
                (packet::TRACK_DESCRIPTOR | packet::TRACE_CONFIG | packet::SYNCHRONIZATION_MARKER, Bytes(_))
                    | (packet::COMPRESSED_PACKETS | packet::ZSTD_COMPRESSED_PACKETS, Bytes(_))
                    | (packet::SEQUENCE_ID, Varint(1..=8))
            ) || matches!(field, (packet::TRACK_EVENT | packet::CLOCK_SNAPSHOT | packet::FTRACE_EVENTS, Bytes(message))
                if message.iter().any(|&byte| byte < b'\t') && fields(message).all(|field| field.is_ok()))
        })
    }

    fn foresee_clock(&self, file: &UploadedFile, recorder: &Recorder) -> std::io::Result<Option<FileClock>> {
        dry_run::clock(file, recorder, Extent::FirstEvents, |input, scratch| self.read(input, scratch))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut packets = Packets::new(recorder);
        while !input.peek(MAX_HEADER_BYTES).is_empty() && recorder.stopped().is_none() {
            let offset = input.offset();
            let damage = match next_field_size(input) {
                Ok(size) => {
                    if let Some(Ok((TRACE_PACKET, Bytes(packet)))) = fields(input.buffered()).next() {
                        packets.read(packet, offset, false)?;
                    }
                    input.consume(size);
                    continue;
                }
                Err(damage) => damage,
            };
            let found_marker = skip_to_marker(input);
            let code = if damage == Damage::Wire(WireError::Truncated) && !found_marker {
                DiagnosticCode::Truncated
            } else {
                DiagnosticCode::UnreadableData
            };
            let message = format!("bytes {offset} to {} of the trace are lost: {damage}", input.offset());
            recorder.report(code.loss(&message));
            if offset == 0 && !found_marker {
                return Err(ReadError::Unreadable(message));
            }
            packets.note_gap();
        }
        packets.finish()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Damage {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("what starts there is not a packet")]
    NotAPacket,
    #[error("a packet of {0} bytes exceeds the limit; raise it with --max-record-size")]
    TooLarge(u64),
}

/// Buffers the next packet. A size beyond the limit is treated as damage, which it most often is: stopping the
/// recording would lose every event that still waits to be sorted.
fn next_field_size(input: &mut Input) -> Result<usize, Damage> {
    const PACKET_TAG: u8 = (TRACE_PACKET as u8) << 3 | 2;
    if input.buffered().first() != Some(&PACKET_TAG) {
        return Err(Damage::NotAPacket);
    }
    let size = field_size(input.buffered())?;
    if size > input.recorder().limits().max_record_size {
        return Err(Damage::TooLarge(size));
    }
    let size = size as usize;
    if input.peek(size).len() < size { Err(WireError::Truncated.into()) } else { Ok(size) }
}

/// Moves past the next synchronization marker, or else to the end of the input. Returns whether it found one.
fn skip_to_marker(input: &mut Input) -> bool {
    loop {
        let bytes = input.peek(SYNCHRONIZATION_MARKER.len());
        let found = memchr::memmem::find(bytes, SYNCHRONIZATION_MARKER);
        let searched = bytes.len();
        match found {
            Some(index) => input.consume(index + SYNCHRONIZATION_MARKER.len()),
            None if searched < SYNCHRONIZATION_MARKER.len() => input.consume(searched),
            None => {
                input.consume(searched + 1 - SYNCHRONIZATION_MARKER.len());
                continue;
            }
        }
        return found.is_some();
    }
}
