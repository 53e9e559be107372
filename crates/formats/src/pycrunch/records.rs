//! Finds the records of a file, also where their framing is broken.
//!
//! A record is a big-endian tag, a length and a payload, appended in three writes with no lock and no rollback. A full
//! disk leaves a header with part of a payload or none, and two writer threads part headers from their payloads. So
//! payloads are recognised and delimited by their content, and a length only saves waiting for what follows.

use std::ops::Range;

use serde::Deserialize;
use tracedock_model::DiagnosticCode;

use super::messages::{self, Chunk};
use crate::common::protobuf::{self, Value};
use crate::{Input, ReadError, Recorder};

const HEADER_BYTES: usize = 8;
/// The size of a record's header and of enough of its payload to recognise that.
pub const LOOK_AHEAD_BYTES: usize = HEADER_BYTES + 20;
/// Up to this many skipped bytes can be just the headers of interleaved records, and are too few for an event.
const MAX_STRAY_HEADER_BYTES: u64 = 4 * HEADER_BYTES as u64;
const MAX_METADATA_BYTES: usize = 16 << 20;
/// Bounds the work on damage: failed decoding may cover this many bytes, plus a multiple of the bytes read so far.
const FALSE_START_BYTES: u64 = 256 << 20;

pub enum Record {
    Events(Chunk),
    /// Contents by file id.
    Sources(Vec<(i32, Vec<u8>)>),
    Metadata(Metadata),
}

#[derive(Deserialize)]
pub struct Metadata {
    /// The tracer counts events before it encodes them, so this includes those that never reached the file.
    pub events_in_session: u64,
    pub name: Option<String>,
    pub start_time: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Events = 2,
    Sources = 3,
    Metadata = 4,
}

pub struct Records<'a> {
    pub input: &'a mut Input,
    recorder: &'a Recorder,
    false_start_bytes: u64,
}

impl<'a> Records<'a> {
    pub fn new(input: &'a mut Input, recorder: &'a Recorder) -> Self {
        Self { input, recorder, false_start_bytes: 0 }
    }

    /// Returns the next record. The memory of its chunk or sources is retained, and the caller must release it.
    pub fn next(&mut self) -> Result<Option<Record>, ReadError> {
        let due_at = self.input.offset();
        loop {
            let record_at = self.input.offset();
            let bytes = self.input.peek(LOOK_AHEAD_BYTES);
            if bytes.is_empty() {
                self.report_skipped(due_at..record_at);
                return Ok(None);
            }
            let Some((tag, length)) = record_start(bytes) else {
                self.input.consume(1);
                continue;
            };
            self.input.consume(length.map_or(0, |_| HEADER_BYTES));
            let payload_at = self.input.offset();
            let end = length.map(|length| payload_at + u64::from(length));
            let record = match tag {
                Tag::Events => Some(Record::Events(self.chunk(record_at, end))),
                Tag::Sources => Some(Record::Sources(self.sources(end))),
                Tag::Metadata => self.metadata(length).map(Record::Metadata),
            };
            if self.input.offset() > payload_at {
                self.report_skipped(due_at..record_at);
                self.report_length(record_at, end, record.as_ref());
                return Ok(record);
            }
            if self.false_start_bytes > FALSE_START_BYTES.saturating_add(payload_at.saturating_mul(16)) {
                return Err(ReadError::unreadable(format!("no record could be found after byte {due_at}")));
            }
            self.input.consume(1);
        }
    }

    fn chunk(&mut self, offset: u64, end: Option<u64>) -> Chunk {
        let mut chunk = Chunk { offset, ..Chunk::default() };
        let recorder = self.recorder;
        while chunk.files.is_empty() || Some(self.input.offset()) != end {
            let bytes_before = chunk.bytes;
            let taken = self.field(end, |number, message| chunk.add(number, message));
            if taken.is_none() || !recorder.retain(chunk.bytes - bytes_before) {
                break;
            }
        }
        chunk.infer_callers();
        chunk
    }

    fn sources(&mut self, end: Option<u64>) -> Vec<(i32, Vec<u8>)> {
        let mut sources = Vec::new();
        let recorder = self.recorder;
        let mut add = |number, message: &[u8]| {
            let (id, content) = messages::numbered_bytes(message)?;
            let is_next = number == 1 && usize::try_from(id) == Ok(sources.len() + 1);
            (is_next && recorder.retain(source_bytes(content))).then(|| sources.push((id, content.to_vec())))
        };
        while self.field(end, &mut add).is_some() && Some(self.input.offset()) != end {}
        sources
    }

    /// Consumes the next top-level field, if `take` accepts it.
    fn field(&mut self, end: Option<u64>, take: impl FnOnce(u32, &[u8]) -> Option<()>) -> Option<()> {
        if !matches!(self.input.peek(1).first(), Some(0x0a | 0x12 | 0x1a)) {
            return None;
        }
        let size = protobuf::field_size(self.input.buffered())
            .or_else(|_| protobuf::field_size(self.input.peek(protobuf::MAX_HEADER_BYTES)))
            .ok()?;
        if size > self.recorder.limits().max_record_size {
            // If the record's length agrees, the size is real and the limit ends the reading. Otherwise it is damage.
            if end.is_some_and(|end| self.input.offset().saturating_add(size) <= end) {
                self.input.admits_record(size);
            }
            return None;
        }
        let size = usize::try_from(size).ok()?;
        let (number, Value::Bytes(message)) = protobuf::fields(self.input.peek(size)).next()?.ok()? else {
            return None;
        };
        let taken = take(number, message);
        match taken {
            Some(()) => self.input.consume(size),
            None => self.false_start_bytes += size as u64,
        }
        taken
    }

    fn metadata(&mut self, length: Option<u32>) -> Option<Metadata> {
        let mut wanted = length.map_or(0, |length| length as usize).min(MAX_METADATA_BYTES);
        loop {
            let bytes = self.input.peek(wanted);
            let bytes = &bytes[..bytes.len().min(MAX_METADATA_BYTES)];
            let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
            let value = values.next()?;
            let used = values.byte_offset();
            let available = bytes.len();
            match value {
                Ok(metadata) => {
                    self.input.consume(used);
                    return Some(metadata);
                }
                Err(error) if error.is_eof() && available >= wanted => wanted = available * 2,
                Err(_) => {
                    self.false_start_bytes += available as u64;
                    return None;
                }
            }
        }
    }

    fn report_skipped(&self, Range { start, end }: Range<u64>) {
        let bytes = end - start;
        if bytes > MAX_STRAY_HEADER_BYTES {
            let message = format!("the {bytes} bytes at byte {start} belong to no readable record and were skipped");
            self.recorder.report(DiagnosticCode::UnreadableData.loss(message));
        } else if bytes > 0 {
            let message = format!(
                "the {bytes} bytes at byte {start} belong to no whole record and were skipped; a failed write or a \
                 second writer thread leaves such bytes"
            );
            self.recorder.report(DiagnosticCode::BrokenFraming.warning(message));
        }
    }

    fn report_length(&self, record_at: u64, end: Option<u64>, record: Option<&Record>) {
        let offset = self.input.offset();
        let diagnostic = match (record, end) {
            (Some(Record::Events(chunk)), _) if !chunk.has_all_events() => {
                let kept = chunk.events.len();
                let message =
                    format!("the record at byte {record_at} breaks off at byte {offset}, after {kept} events");
                DiagnosticCode::TornRecord.loss(message)
            }
            (_, Some(end)) if end != offset => {
                let message = format!("the record at byte {record_at} should end at byte {end} and ends at {offset}");
                DiagnosticCode::BrokenFraming.warning(message)
            }
            _ => return,
        };
        self.recorder.report(diagnostic);
    }
}

/// The memory that is retained for a source.
pub fn source_bytes(content: &[u8]) -> usize {
    size_of::<(i32, Vec<u8>)>() + content.len()
}

/// The kind of the record that starts here, and its length if it has its header.
fn record_start(bytes: &[u8]) -> Option<(Tag, Option<u32>)> {
    match bytes {
        [0, 0, 0, tag, a, b, c, d, payload @ ..] => {
            let found = if payload.starts_with(b"{") { Tag::Metadata } else { payload_start(payload)? };
            (found as u8 == *tag).then_some((found, Some(u32::from_be_bytes([*a, *b, *c, *d]))))
        }
        _ => Some((payload_start(bytes)?, None)),
    }
}

fn payload_start(bytes: &[u8]) -> Option<Tag> {
    // The last chunk may have no events, and then starts with its file table.
    if messages::starts_event(bytes) || messages::starts_first_file(bytes, 0x1a) {
        return Some(Tag::Events);
    }
    if messages::starts_first_file(bytes, 0x0a) {
        return Some(Tag::Sources);
    }
    bytes.starts_with(b"{\"files_in_session\"").then_some(Tag::Metadata)
}
