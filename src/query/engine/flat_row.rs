//! An item of a list as a flat row of named cells, for `format=csv` and `format=rows`.

use std::{fmt, io};

use indexmap::IndexMap;
use serde::ser::{Impossible, SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;

/// How many levels of objects become columns, counting the item itself. A deeper object is JSON text in one cell.
pub const MAX_DEPTH: usize = 2;
/// Items with attributes of their own could otherwise make a table of any width.
pub const MAX_COLUMNS: usize = 1000;

#[derive(Debug, PartialEq)]
pub enum Cell {
    Text(String),
    /// Any value as JSON text.
    Json(String),
}

/// An item's cells in the order of its fields, each with its column. The field `branch` of `labels` is in the column
/// `labels.branch`.
pub struct FlatRow(pub Vec<(String, Cell)>);

impl FlatRow {
    pub fn of(item: &impl Serialize) -> io::Result<Self> {
        let mut row = Self(Vec::new());
        row.add(String::new(), 0, item)?;
        Ok(row)
    }

    /// The length of all its columns' names and its cells.
    pub fn text_bytes(&self) -> usize {
        self.0.iter().map(|(column, Cell::Text(text) | Cell::Json(text))| column.len() + text.len()).sum()
    }

    fn add<T: Serialize + ?Sized>(&mut self, column: String, depth: usize, value: &T) -> serde_json::Result<()> {
        match value.serialize(Flattener { row: self, column: &column, depth, key: String::new() }) {
            Ok(Some(text)) => self.0.push((column, Cell::Text(text))),
            Ok(None) => {}
            Err(NeedsJson) => self.add_json(column, depth, serde_json::to_string(value)?),
        }
        Ok(())
    }

    /// An event's attributes are stored as the JSON text that its source gave, so their fields must be parsed out.
    fn add_json(&mut self, column: String, depth: usize, json: String) {
        if depth < MAX_DEPTH
            && json.starts_with('{')
            && let Ok(fields) = serde_json::from_str::<IndexMap<String, &RawValue>>(&json)
        {
            // One field too many makes the table refuse the row, and a million would take memory that nobody counts.
            for (name, value) in fields.into_iter().take(MAX_COLUMNS + 1) {
                self.add_json(inner_column(&column, &name), depth + 1, value.get().to_owned());
            }
        } else {
            self.0.push((column, Cell::Json(json)));
        }
    }
}

fn inner_column(outer: &str, name: &str) -> String {
    if outer.is_empty() { name.to_owned() } else { [outer, name].join(".") }
}

/// Adds an object's fields to the row, and returns a string's text. It leaves any other value to `serde_json`.
struct Flattener<'a> {
    row: &'a mut FlatRow,
    column: &'a str,
    depth: usize,
    /// The key of the map entry whose value comes next.
    key: String,
}

/// A value that cannot be serialized at all gives this too, and `serde_json` then reports the cause.
#[derive(Debug, thiserror::Error)]
#[error("the value is neither text nor an object with columns")]
struct NeedsJson;

impl ser::Error for NeedsJson {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

macro_rules! needs_json {
    ($output:ty: $($method:ident($($argument:ty),*)),*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<$output, NeedsJson> { Err(NeedsJson) })*
    };
}

type Name = &'static str;
type Flattened = Result<Option<String>, NeedsJson>;

impl Serializer for Flattener<'_> {
    type Ok = Option<String>;
    type Error = NeedsJson;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeSeq = Impossible<Self::Ok, NeedsJson>;
    type SerializeTuple = Self::SerializeSeq;
    type SerializeTupleStruct = Self::SerializeSeq;
    type SerializeTupleVariant = Self::SerializeSeq;
    type SerializeStructVariant = Self::SerializeSeq;

    needs_json!(Self::Ok: serialize_bool(bool), serialize_char(char), serialize_f32(f32), serialize_f64(f64));
    needs_json!(Self::Ok: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    needs_json!(Self::Ok: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64));
    needs_json!(Self::Ok: serialize_none(), serialize_unit(), serialize_unit_struct(Name), serialize_bytes(&[u8]));
    needs_json!(Self::SerializeSeq: serialize_seq(Option<usize>), serialize_tuple(usize));
    needs_json!(Self::SerializeSeq: serialize_tuple_struct(Name, usize), serialize_tuple_variant(Name, u32, Name, usize));
    needs_json!(Self::SerializeSeq: serialize_struct_variant(Name, u32, Name, usize));

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: Name, _: u32, _: Name, _: &T) -> Flattened {
        Err(NeedsJson)
    }

    fn serialize_str(self, text: &str) -> Flattened {
        Ok(Some(text.to_owned()))
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Flattened {
        self.serialize_str(variant)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Flattened {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Flattened {
        value.serialize(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, NeedsJson> {
        if self.depth < MAX_DEPTH { Ok(self) } else { Err(NeedsJson) }
    }

    fn serialize_struct(self, name: Name, _: usize) -> Result<Self, NeedsJson> {
        // `RawValue` passes its text as a struct with such a name, which only `serde_json` can read.
        if name.starts_with("$serde_json") { Err(NeedsJson) } else { self.serialize_map(None) }
    }
}

impl Flattener<'_> {
    fn add_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), NeedsJson> {
        self.row.add(inner_column(self.column, name), self.depth + 1, value).map_err(|_| NeedsJson)
    }
}

impl SerializeStruct for Flattener<'_> {
    type Ok = Option<String>;
    type Error = NeedsJson;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), NeedsJson> {
        self.add_field(name, value)
    }

    fn end(self) -> Flattened {
        Ok(None)
    }
}

impl SerializeMap for Flattener<'_> {
    type Ok = Option<String>;
    type Error = NeedsJson;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), NeedsJson> {
        let Ok(Value::String(key)) = serde_json::to_value(key) else { return Err(NeedsJson) };
        self.key = key;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), NeedsJson> {
        let key = std::mem::take(&mut self.key);
        self.add_field(&key, value)
    }

    fn end(self) -> Flattened {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use tracedock_model::Attributes;

    use super::*;

    #[test]
    fn two_levels_of_fields_become_columns_and_attributes_keep_every_digit() {
        #[derive(Serialize)]
        struct Item {
            labels: Value,
            attributes: Attributes,
            end_ns: Option<i64>,
        }
        let labels = serde_json::json!({"branch": "main", "deep": {"a": 1}});
        let attributes = Attributes::from_json(r#"{"z": 1.50, "a": [2]}"#).unwrap();
        let json = |column: &str, json: &str| (column.to_owned(), Cell::Json(json.to_owned()));
        let expected = [
            ("labels.branch".to_owned(), Cell::Text("main".to_owned())),
            json("labels.deep", r#"{"a":1}"#),
            json("attributes.z", "1.50"),
            json("attributes.a", "[2]"),
            json("end_ns", "null"),
        ];
        assert_eq!(FlatRow::of(&Item { labels, attributes, end_ns: None }).unwrap().0, expected);
    }

    #[test]
    fn a_row_grows_no_wider_than_it_takes_to_refuse_it() {
        let attributes = (0..5000).fold(Attributes::new(), |all, key| all.with(&key.to_string(), 0));
        assert_eq!(FlatRow::of(&IndexMap::from([("attributes", attributes)])).unwrap().0.len(), MAX_COLUMNS + 1);
    }
}
