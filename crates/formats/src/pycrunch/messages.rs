//! The protobuf messages of a recording, from `message.proto` of pycrunch-trace 0.3.
//!
//! Decoding is strict, since it is also what tells a message from the bytes around a damaged record.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use tracedock_model::Attributes;

use crate::common::protobuf::{Value, fields, take_varint};

/// The plausible times. If a write stops inside a time, the next record's header completes it to a far smaller number.
/// A time of 0 is not written at all.
const TIMES_MS: RangeInclusive<f32> = 1e-9..=1e12;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Enter,
    Line,
    Exit,
}

pub struct Event {
    pub kind: Kind,
    pub file: i32,
    pub line: u32,
    pub function: String,
    /// Every enter and line gets the next id. An exit repeats the id of the line that made the call.
    pub frame: i32,
    /// For an enter or a line, the frame that made the call. It is stored apart from the event, and may be lost.
    pub caller: Option<i32>,
    pub time_ns: i64,
    pub variables: Attributes,
    /// Some of the event's text was not UTF-8, and has replacement characters.
    pub was_repaired: bool,
}

/// The events that the writer encoded at once, with the names of all files so far.
#[derive(Default)]
pub struct Chunk {
    pub offset: u64,
    pub events: Vec<Event>,
    pub files: Vec<(i32, String)>,
    /// About how much memory the chunk takes.
    pub bytes: usize,
    pub frames: usize,
}

impl Chunk {
    /// Adds the next field of a `TraceSession`, unless it breaks their order: events, a frame for each, then files.
    pub fn add(&mut self, number: u32, message: &[u8]) -> Option<()> {
        match number {
            1 if self.frames == 0 && self.files.is_empty() => {
                let event = event(message)?;
                // Time never runs back within a chunk, so this event starts another.
                if self.events.last().is_some_and(|last| event.time_ns < last.time_ns) {
                    return None;
                }
                self.bytes += size_of::<Event>() + event.function.len() + event.variables.as_json().len();
                self.events.push(event);
            }
            2 if self.files.is_empty() => {
                let event = self.events.get_mut(self.frames)?;
                event.caller = Some(caller(message, event)?);
                self.frames += 1;
            }
            3 if self.frames == self.events.len() => {
                let (id, name) = numbered_bytes(message)?;
                self.bytes += size_of::<(i32, String)>() + name.len();
                self.files.push((id, String::from_utf8_lossy(name).into_owned()));
            }
            _ => return None,
        }
        Some(())
    }

    /// Whether the chunk was read past its events, so that none of them can be missing.
    pub fn has_all_events(&self) -> bool {
        self.frames > 0 || !self.files.is_empty()
    }

    /// The first and the last frame id that the chunk's events introduce.
    pub fn ids(&self) -> Option<(i32, i32)> {
        let mut ids = self.events.iter().filter(|event| event.kind != Kind::Exit).map(|event| event.frame);
        let first = ids.next()?;
        Some((first, ids.next_back().unwrap_or(first)))
    }

    /// Works out the callers of the enters whose frames were not written.
    pub fn infer_callers(&mut self) {
        if self.frames == self.events.len() {
            return;
        }
        let mut entered = Vec::new();
        for index in 0..self.events.len() {
            let Event { kind, frame, .. } = self.events[index];
            if kind == Kind::Enter {
                // The previous event's frame is the caller unless excluded code ran in between. The exit corrects that.
                let before = index.checked_sub(1).map_or(frame.saturating_sub(1), |index| self.events[index].frame);
                self.events[index].caller.get_or_insert(before);
                entered.push(index);
            } else if kind == Kind::Exit
                && let Some(enter) = entered.pop()
            {
                self.events[enter].caller = Some(frame);
            }
        }
    }
}

/// Whether a chunk's first field, or any later event, starts here.
pub fn starts_event(bytes: &[u8]) -> bool {
    let starts: [&[u8]; 3] = [b"\x0a\x04line\x12", b"\x0a\x0cmethod_enter\x12", b"\x0a\x0bmethod_exit\x12"];
    inside_field(bytes, 0x0a).is_some_and(|message| starts.iter().any(|start| message.starts_with(start)))
}

/// Whether a field with this key starts here and describes file 1. Both a file table and the sources start so.
pub fn starts_first_file(bytes: &[u8], key: u8) -> bool {
    inside_field(bytes, key).is_some_and(|message| message.starts_with(b"\x08\x01\x12") || message == b"\x08\x01")
}

fn inside_field(bytes: &[u8], key: u8) -> Option<&[u8]> {
    let mut rest = bytes.strip_prefix(&[key])?;
    let length = usize::try_from(take_varint(&mut rest).ok()?).ok()?;
    Some(&rest[..length.min(rest.len())])
}

/// Decodes a `File` or a `FileContent` into its id and its bytes.
pub fn numbered_bytes(message: &[u8]) -> Option<(i32, &[u8])> {
    let mut id = None;
    let mut content = &[][..];
    for field in fields(message) {
        match field.ok()? {
            (1, Value::Varint(value)) => id = Some(value as i32),
            (2, Value::Bytes(bytes)) => content = bytes,
            _ => return None,
        }
    }
    Some((id?, content))
}

fn event(message: &[u8]) -> Option<Event> {
    let mut kind = None;
    let mut cursor = None;
    let mut variables = &[][..];
    let mut frame = 0;
    let mut time_ms = 0.0;
    for field in fields(message) {
        match field.ok()? {
            (1, Value::Bytes(b"line")) => kind = Some(Kind::Line),
            (1, Value::Bytes(b"method_enter")) => kind = Some(Kind::Enter),
            (1, Value::Bytes(b"method_exit")) => kind = Some(Kind::Exit),
            (2, Value::Bytes(bytes)) => cursor = Some(bytes),
            (3, Value::Varint(id)) => frame = id as i32,
            (4..=6, Value::Bytes(bytes)) => variables = bytes,
            (7, Value::Fixed32(bits)) if TIMES_MS.contains(&f32::from_bits(bits)) => time_ms = f32::from_bits(bits),
            _ => return None,
        }
    }
    let mut event = Event {
        kind: kind?,
        file: 0,
        line: 0,
        function: String::new(),
        frame,
        caller: None,
        // The file holds an `f32`, which an `f64` scales exactly.
        time_ns: (f64::from(time_ms) * 1e6).round() as i64,
        variables: Attributes::with_capacity(variables.len() + variables.len().min(2)),
        was_repaired: false,
    };
    for field in fields(cursor?) {
        match field.ok()? {
            (1, Value::Varint(id)) => event.file = id as i32,
            (2, Value::Varint(line)) => event.line = u32::try_from(line).unwrap_or(0),
            (3, Value::Bytes(name)) => event.function = text(name, &mut event.was_repaired).into_owned(),
            _ => return None,
        }
    }
    for field in fields(variables) {
        let (1, Value::Bytes(variable)) = field.ok()? else { return None };
        let mut name = &[][..];
        let mut value = &[][..];
        for field in fields(variable) {
            match field.ok()? {
                (1, Value::Bytes(bytes)) => name = bytes,
                (2, Value::Bytes(bytes)) => value = bytes,
                _ => return None,
            }
        }
        let name = text(name, &mut event.was_repaired);
        event.variables.push_text(&name, &text(value, &mut event.was_repaired));
    }
    Some(event)
}

/// The `parent_id` of a `StackFrame`, if it is the frame of `event`.
fn caller(message: &[u8], event: &Event) -> Option<i32> {
    let mut id = 0;
    let mut parent = 0;
    for field in fields(message) {
        match field.ok()? {
            (1, Value::Varint(value)) => id = value as i32,
            (4, Value::Varint(value)) => parent = value as i32,
            (2 | 3, Value::Varint(_)) | (5, Value::Bytes(_)) => {}
            _ => return None,
        }
    }
    // The exit of the outermost call has frame -1, and an empty message for it.
    (id == event.frame.max(0)).then_some(parent)
}

fn text<'a>(bytes: &'a [u8], was_repaired: &mut bool) -> Cow<'a, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        *was_repaired = true;
        String::from_utf8_lossy(bytes)
    })
}
