//! An answer as the protocol's `DataRow` messages.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use itertools::Itertools;

use super::types::Type;
use super::values::{Values, with_length};
use crate::error::{Error, Result};
use crate::output::Encoder;

/// A column with no alias is named after its expression, which may be of any length.
const MAX_NAME_CHARS: usize = 255;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: Type,
}

/// Whether values are binary. As in the protocol, no entry means that all are text, and one entry holds for all.
#[derive(Clone, Default)]
pub struct Formats(pub Vec<bool>);

impl Formats {
    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()).is_some_and(|is_binary| *is_binary)
    }
}

pub struct Rows {
    pub columns: Arc<[Column]>,
    /// A whole message for each row.
    pub messages: Vec<u8>,
}

pub struct RowEncoder {
    columns: Arc<[Column]>,
    formats: Formats,
    messages: Vec<u8>,
}

impl RowEncoder {
    pub fn new(schema: &Schema, formats: Formats) -> Result<Self> {
        if i16::try_from(schema.fields().len()).is_err() {
            return Err(Error::invalid(format!("the statement has more than {} columns", i16::MAX)));
        }
        let columns = schema.fields().iter().map(|field| Column {
            name: field.name().chars().take(MAX_NAME_CHARS).collect(),
            kind: Type::of(field.data_type()),
        });
        Ok(Self { columns: columns.collect(), formats, messages: Vec::new() })
    }
}

impl Encoder for RowEncoder {
    type Chunk = Rows;

    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let columns: Vec<_> = rows.columns().iter().map(Values::new).try_collect()?;
        for row in 0..rows.num_rows() {
            self.messages.push(b'D');
            // The length of a message includes its own four bytes.
            with_length(&mut self.messages, size_of::<i32>(), |out| {
                out.extend((columns.len() as i16).to_be_bytes());
                let mut columns = columns.iter().enumerate();
                columns.try_for_each(|(index, column)| column.write(row, self.formats.is_binary(index), out))
            })?;
        }
        Ok(())
    }

    fn take(&mut self) -> Result<Rows> {
        Ok(Rows { columns: self.columns.clone(), messages: std::mem::take(&mut self.messages) })
    }

    fn finish(mut self) -> Result<Rows> {
        self.take()
    }
}
