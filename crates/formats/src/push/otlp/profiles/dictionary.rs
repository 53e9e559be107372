//! The tables that all the profiles of a request share. An entry is decoded when it is looked up.

use std::cell::Cell;

use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development::{KeyValueAndUnit, Sample};
use serde_json::{Map, Value};
use tracedock_model::InputError;
use tracedock_model::limits::{LimitExceeded, Limits};

use super::SERVICE;
use crate::push::otlp::json::FromJson;
use crate::push::otlp::raw::{Field, MAX_MESSAGE_BYTES, Raw};
use crate::push::otlp::values::to_map;

/// The limit on the entries of all tables together.
const MAX_ENTRIES: usize = 1 << 21;
/// An index of one byte can stand for a large entry. So all that a request looks up is limited, to this many times the
/// largest batch's size.
const MAX_EXPANSION: u64 = 16;
/// What a look-up is charged beside the size of its entry.
const LOOKUP_BYTES: usize = 16;

pub struct Table<'a> {
    key: &'static str,
    pub entries: Vec<Raw<'a>>,
}

/// Its errors are `TooLarge` if the profile must be given up, and `Unreadable` if only the entry is at fault.
pub struct Dictionary<'a> {
    pub mappings: Table<'a>,
    pub locations: Table<'a>,
    pub functions: Table<'a>,
    pub links: Table<'a>,
    pub strings: Table<'a>,
    attributes: Table<'a>,
    pub stacks: Table<'a>,
    max_bytes: u64,
    charged_bytes: Cell<u64>,
}

impl<'a> Dictionary<'a> {
    pub fn index(dictionary: Raw<'a>, limits: &Limits) -> Result<Self, InputError> {
        let mut room = MAX_ENTRIES;
        let mut table = |field: Field| -> Result<Table<'a>, InputError> {
            let entries: Vec<_> = dictionary.list(field)?.take(room + 1).collect::<Result<_, _>>()?;
            let too_many = || LimitExceeded::fixed("the number of entries in the dictionary", MAX_ENTRIES);
            room = room.checked_sub(entries.len()).ok_or_else(too_many)?;
            Ok(Table { key: field.1, entries })
        };
        Ok(Self {
            mappings: table((1, "mappingTable"))?,
            locations: table((2, "locationTable"))?,
            functions: table((3, "functionTable"))?,
            links: table((4, "linkTable"))?,
            strings: table((5, "stringTable"))?,
            attributes: table((6, "attributeTable"))?,
            stacks: table((7, "stackTable"))?,
            max_bytes: limits.max_batch_size.saturating_mul(MAX_EXPANSION),
            charged_bytes: Cell::new(0),
        })
    }

    pub fn charge(&self, bytes: usize) -> Result<(), InputError> {
        self.charged_bytes.update(|charged| charged + (bytes + LOOKUP_BYTES) as u64);
        if self.charged_bytes.get() > self.max_bytes {
            let what = "the request with its dictionary's entries filled in";
            return Err(LimitExceeded::bytes(what, self.max_bytes, "max-batch-size").into());
        }
        Ok(())
    }

    pub fn decode<T: prost::Message + FromJson>(&self, message: Raw) -> Result<T, InputError> {
        self.charge(message.bytes().len())?;
        message.decode().map_err(InputError::Unreadable)
    }

    /// Index 0 stands for no entry, in every table.
    pub fn get<T: prost::Message + FromJson>(&self, table: &Table, index: i32) -> Result<T, InputError> {
        self.decode(if index == 0 { Raw::Protobuf(&[]) } else { table.entry(index)? })
    }

    pub fn string(&self, index: i32) -> Result<String, InputError> {
        if index == 0 {
            return Ok(String::new());
        }
        let string = self.strings.entry(index)?;
        self.charge(string.bytes().len())?;
        string.decode_text().map_err(InputError::Unreadable)
    }

    /// The attributes at these places in the table.
    pub fn attributes(&self, indices: &[i32]) -> Result<Map<String, Value>, InputError> {
        let mut room = MAX_MESSAGE_BYTES;
        let mut pairs = Vec::new();
        for &index in indices.iter().filter(|index| **index != 0) {
            let entry = self.attributes.entry(index)?;
            take_room(&mut room, entry.bytes().len() + LOOKUP_BYTES)?;
            let KeyValueAndUnit { key_strindex, value, .. } = self.decode(entry)?;
            pairs.push(KeyValue { key: String::new(), key_strindex, value });
        }
        self.fill_pairs(&mut pairs, &mut room)?;
        Ok(to_map(pairs))
    }

    /// The service that a sample's own attributes name, as older eBPF profilers have it.
    pub fn service_of(&self, sample: &Sample) -> Result<Option<String>, InputError> {
        let attributes = self.attributes(&sample.attribute_indices)?;
        Ok(attributes.get(SERVICE).and_then(Value::as_str).filter(|name| !name.is_empty()).map(str::to_owned))
    }

    /// Looks up the keys and values that are given as indices of strings.
    pub fn resolve(&self, mut pairs: Vec<KeyValue>) -> Result<Map<String, Value>, InputError> {
        self.fill_pairs(&mut pairs, &mut { MAX_MESSAGE_BYTES })?;
        Ok(to_map(pairs))
    }

    /// Both decoders bound the depth of this recursion.
    fn fill_pairs(&self, pairs: &mut [KeyValue], room: &mut usize) -> Result<(), InputError> {
        for pair in pairs {
            // Even an empty pair takes as long as a look-up.
            self.charge(0)?;
            if pair.key_strindex != 0 {
                pair.key = self.string(pair.key_strindex)?;
                take_room(room, pair.key.len())?;
            }
            pair.value.iter_mut().try_for_each(|value| self.fill_value(value, room))?;
        }
        Ok(())
    }

    fn fill_value(&self, any: &mut AnyValue, room: &mut usize) -> Result<(), InputError> {
        match &mut any.value {
            Some(Typed::StringValueStrindex(index)) => {
                let text = self.string(*index)?;
                take_room(room, text.len())?;
                any.value = Some(Typed::StringValue(text));
                Ok(())
            }
            Some(Typed::ArrayValue(array)) => {
                self.charge(size_of_val(&*array.values))?;
                array.values.iter_mut().try_for_each(|value| self.fill_value(value, room))
            }
            Some(Typed::KvlistValue(list)) => self.fill_pairs(&mut list.values, room),
            _ => Ok(()),
        }
    }
}

impl<'a> Table<'a> {
    fn entry(&self, index: i32) -> Result<Raw<'a>, InputError> {
        let entry = usize::try_from(index).ok().and_then(|index| self.entries.get(index));
        entry.copied().ok_or_else(|| InputError::Unreadable(format!("the {} has no entry {index}", self.key)))
    }
}

fn take_room(room: &mut usize, bytes: usize) -> Result<(), InputError> {
    let too_large = || InputError::Unreadable(format!("its attributes have more than {MAX_MESSAGE_BYTES} bytes"));
    *room = room.checked_sub(bytes).ok_or_else(too_large)?;
    Ok(())
}
