//! Debug annotations, which are an event's attributes.

use serde_json::{Map, Value as Json};
use tracedock_model::DiagnosticCode;

use super::fault::Fault;
use super::schema::{annotation, interned, nested};
use super::sequence::State;
use crate::Recorder;
use crate::common::input::text::lossy;
use crate::common::protobuf::Value::{Bytes, Fixed64, Varint};
use crate::common::protobuf::fields;

const MAX_NESTING: usize = 48;

/// Reads the annotations of one event.
pub struct Annotations<'a> {
    state: &'a State,
    recorder: &'a Recorder,
    /// What the event may still expand to. Interned strings let a small packet stand for any amount of text.
    bytes_left: u64,
}

impl<'a> Annotations<'a> {
    pub fn new(state: &'a State, recorder: &'a Recorder) -> Self {
        Self { state, recorder, bytes_left: recorder.limits().max_record_size }
    }

    /// Returns the name and value of an annotation that lies inside `depth` others.
    pub fn read(&mut self, message: &[u8], depth: usize) -> Result<(String, Json), Fault> {
        self.spend(size_of::<(String, Json)>())?;
        let mut name = String::new();
        let mut value = Json::Null;
        let mut entries = Map::new();
        let mut items = Vec::new();
        for field in fields(message) {
            match field? {
                (annotation::NAME, Bytes(text)) => name = self.text(text)?,
                (annotation::NAME_IID, Varint(iid)) => name = self.interned(interned::ANNOTATION_NAMES, iid)?,
                (annotation::BOOL, Varint(number)) => value = (number != 0).into(),
                (annotation::UINT, Varint(number)) => value = number.into(),
                (annotation::INT, Varint(number)) => value = (number as i64).into(),
                (annotation::DOUBLE, Fixed64(bits)) => value = f64::from_bits(bits).into(),
                (annotation::POINTER, Varint(address)) => value = format!("{address:#x}").into(),
                (annotation::STRING, Bytes(text)) => value = self.text(text)?.into(),
                (annotation::STRING_IID, Varint(iid)) => {
                    value = self.interned(interned::ANNOTATION_STRINGS, iid)?.into()
                }
                (annotation::JSON, Bytes(text)) => {
                    self.spend(text.len().saturating_mul(size_of::<Json>() / 2))?;
                    let text = self.text(text)?;
                    value = serde_json::from_str(&text).unwrap_or_else(|_| text.into());
                }
                (annotation::NESTED, Bytes(inner)) => value = self.read_nested(inner, depth)?,
                (annotation::DICT_ENTRIES, Bytes(inner)) if self.may_descend(depth) => {
                    entries.extend([self.read(inner, depth + 1)?]);
                }
                (annotation::ARRAY_VALUES, Bytes(inner)) if self.may_descend(depth) => {
                    items.push(self.read(inner, depth + 1)?.1);
                }
                _ => {}
            }
        }
        Ok((name, collection_or(entries, items, value)))
    }

    /// Reads a `NestedValue`, which is the older form of a dictionary or an array.
    fn read_nested(&mut self, message: &[u8], depth: usize) -> Result<Json, Fault> {
        self.spend(size_of::<Json>())?;
        let mut value = Json::Null;
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let mut items = Vec::new();
        for field in fields(message) {
            match field? {
                (nested::INT, Varint(number)) => value = (number as i64).into(),
                (nested::DOUBLE, Fixed64(bits)) => value = f64::from_bits(bits).into(),
                (nested::BOOL, Varint(number)) => value = (number != 0).into(),
                (nested::STRING, Bytes(text)) => value = self.text(text)?.into(),
                (nested::DICT_KEYS, Bytes(text)) => keys.push(self.text(text)?),
                (nested::DICT_VALUES, Bytes(inner)) if self.may_descend(depth) => {
                    values.push(self.read_nested(inner, depth + 1)?);
                }
                (nested::ARRAY_VALUES, Bytes(inner)) if self.may_descend(depth) => {
                    items.push(self.read_nested(inner, depth + 1)?);
                }
                _ => {}
            }
        }
        Ok(collection_or(keys.into_iter().zip(values).collect(), items, value))
    }

    fn may_descend(&self, depth: usize) -> bool {
        if depth == MAX_NESTING {
            let message = format!("what lies more than {MAX_NESTING} levels deep in an annotation was left out");
            self.recorder.report(DiagnosticCode::DeepAnnotation.warning(message));
        }
        depth < MAX_NESTING
    }

    pub fn interned(&mut self, table: u32, iid: u64) -> Result<String, Fault> {
        self.text(self.state.interned(table, iid, self.recorder).unwrap_or(b"(unknown)"))
    }

    pub fn text(&mut self, bytes: &[u8]) -> Result<String, Fault> {
        self.spend(size_of::<String>() + bytes.len())?;
        Ok(lossy(bytes, self.recorder).into_owned())
    }

    pub fn spent_bytes(&self) -> u64 {
        self.recorder.limits().max_record_size - self.bytes_left
    }

    /// Counts memory against the limit on one event, and fails beyond that.
    pub fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes_left = self.bytes_left.checked_sub(bytes as u64).ok_or(Fault::TooLarge)?;
        Ok(())
    }
}

fn collection_or(entries: Map<String, Json>, items: Vec<Json>, scalar: Json) -> Json {
    match (entries.is_empty(), items.is_empty()) {
        (false, _) => entries.into(),
        (true, false) => items.into(),
        (true, true) => scalar,
    }
}
