//! Cuts a batch into pieces of bounded size, with the types and names that every client can read.
//!
//! Within a statement, rows share their text, so a small batch can stand for gigabytes.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::error::Result;

const PIECE_BYTES: usize = 1 << 20;

/// The pieces that are left of a batch, with the next one last.
#[derive(Default)]
pub struct Pieces(Vec<RecordBatch>);

impl Pieces {
    pub fn of(batch: RecordBatch) -> Self {
        Self(vec![batch])
    }

    pub fn next(&mut self, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
        while let Some(batch) = self.0.pop() {
            let rows = batch.num_rows();
            if rows > 1 && batch.columns().iter().map(written_bytes).sum::<usize>() > PIECE_BYTES {
                self.0.extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]);
            } else if rows > 0 {
                let columns = batch.columns().iter().zip(schema.fields());
                let columns =
                    columns.map(|(column, field)| cast(column, field.data_type())).collect::<Result<_, _>>()?;
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                return Ok(Some(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?));
            }
        }
        Ok(None)
    }
}

/// About how large the values are when each is written out.
pub fn written_bytes(values: &ArrayRef) -> usize {
    let items = |items: &ArrayRef, offsets: &[i32]| {
        let [first, end] = [offsets[0], offsets[values.len()]].map(|offset| offset as usize);
        values.len() + written_bytes(&items.slice(first, end - first))
    };
    match values.data_type() {
        DataType::Utf8View => values.as_string_view().lengths().map(|length| length as usize + 1).sum(),
        DataType::BinaryView => values.as_binary_view().lengths().map(|length| length as usize + 1).sum(),
        DataType::Utf8 => {
            let offsets = values.as_string::<i32>().offsets();
            values.len() + (offsets[values.len()] - offsets[0]) as usize
        }
        DataType::List(_) => items(values.as_list::<i32>().values(), values.as_list::<i32>().offsets()),
        DataType::Map(..) => items(&(Arc::new(values.as_map().entries().clone()) as _), values.as_map().offsets()),
        DataType::Struct(_) => values.as_struct().columns().iter().map(written_bytes).sum(),
        _ => values.to_data().get_slice_memory_size().unwrap_or_else(|_| values.get_array_memory_size()),
    }
}

/// Text is `Utf8`, and a name that repeats gets a number, since an object can have it only once.
pub fn plain_schema(schema: &Schema) -> SchemaRef {
    let mut names = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let numbered = (2..).map(|number| format!("{}_{number}", field.name()));
        let unused = numbered.filter(|name| schema.column_with_name(name).is_none());
        let name = std::iter::once(field.name().clone()).chain(unused).find(|name| names.insert(name.clone()));
        Field::new(name.expect("the numbers never end"), plain_type(field.data_type()), true)
    });
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

fn plain_type(kind: &DataType) -> DataType {
    let plain = |field: &FieldRef| Arc::new((**field).clone().with_data_type(plain_type(field.data_type())));
    match kind {
        DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::List(item) => DataType::List(plain(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(plain(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    }
}
