//! Decodes an event or a constant by the fields of its type.

use strum::EnumCount;

use super::cursor::{Cursor, Fault, Result};
use super::types::{Encoding, Field, Key, Types};

/// The JDK nests values one or two deep. A type that holds itself would never end.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Value {
    #[default]
    Absent,
    Number(i64),
    /// A reference into the constant pools.
    Constant {
        type_index: u32,
        id: u64,
    },
    /// A string, which is decoded only when it is asked for.
    Text {
        position: u64,
    },
    Array {
        type_index: u32,
        position: u64,
    },
}

impl Value {
    /// Whether it refers to no constant. That is written as the id 0, which is then left undefined.
    pub fn is_null(self) -> bool {
        matches!(self, Self::Absent | Self::Constant { id: 0, .. })
    }
}

/// The fields of one event or constant that have a [`Key`].
pub struct Record([Value; Key::COUNT]);

impl Record {
    pub fn read(cursor: &mut Cursor, types: &Types, type_index: usize) -> Result<Self> {
        let mut record = Self([Value::Absent; Key::COUNT]);
        for field in &types.all[type_index].fields {
            let value = read_field(cursor, types, field, 0)?;
            if let Some(key) = field.key {
                record.0[key as usize] = value;
            }
        }
        Ok(record)
    }

    pub fn get(&self, key: Key) -> Value {
        self.0[key as usize]
    }

    pub fn number(&self, key: Key) -> Option<i64> {
        if let Value::Number(number) = self.get(key) { Some(number) } else { None }
    }

    pub fn is_set(&self, key: Key) -> bool {
        self.number(key).is_some_and(|number| number != 0)
    }
}

pub fn skip_value(cursor: &mut Cursor, types: &Types, type_index: usize) -> Result<()> {
    read_value(cursor, types, type_index, 0).map(drop)
}

fn read_field(cursor: &mut Cursor, types: &Types, field: &Field, depth: usize) -> Result<Value> {
    let type_index = field.type_index as u32;
    let read_one = |cursor: &mut Cursor| match field.is_pooled {
        true => Ok(Value::Constant { type_index, id: cursor.varint()? }),
        false => read_value(cursor, types, field.type_index, depth),
    };
    if !field.is_array {
        return read_one(cursor);
    }
    let position = cursor.position();
    for _ in 0..cursor.count()? {
        read_one(cursor)?;
    }
    Ok(Value::Array { type_index, position })
}

/// Every value takes a byte or more, so the work is in proportion to the bytes.
fn read_value(cursor: &mut Cursor, types: &Types, type_index: usize, depth: usize) -> Result<Value> {
    let position = cursor.position();
    let own_type = &types.all[type_index];
    match own_type.encoding {
        Encoding::Byte => Ok(Value::Number(cursor.byte()?.into())),
        Encoding::Int => Ok(Value::Number((cursor.varint()? as i32).into())),
        Encoding::Long => Ok(Value::Number(cursor.varint()? as i64)),
        Encoding::Float => cursor.skip(4).map(|()| Value::Absent),
        Encoding::Double => cursor.skip(8).map(|()| Value::Absent),
        Encoding::Text => cursor.text(0).map(|_| Value::Text { position }),
        Encoding::Fields if own_type.fields.is_empty() => Err(Fault::Invalid("a value is of a type with no fields")),
        Encoding::Fields if depth == MAX_DEPTH => Err(Fault::Invalid("values are nested too deeply")),
        Encoding::Fields => {
            for field in &own_type.fields {
                read_field(cursor, types, field, depth + 1)?;
            }
            Ok(Value::Absent)
        }
    }
}
