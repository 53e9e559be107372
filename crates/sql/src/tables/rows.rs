//! Gathers rows into Arrow's columns.

use std::io;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanBuilder, Float64Builder, Int64Builder, RecordBatch, RecordBatchOptions, StringViewBuilder,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tracedock_model::{Cell, Row};

use crate::source::Memory;

/// A batch ends early once its text takes this much.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// A batch is being filled, is waiting to be taken, and is being worked on. Its buffers grow by doubling.
const BATCH_COPIES: usize = 6;

pub fn field(name: &str, cell: &Cell) -> Field {
    let kind = match cell {
        Cell::Integer(_) => DataType::Int64,
        Cell::Float(_) => DataType::Float64,
        Cell::Flag(_) => DataType::Boolean,
        Cell::Text(_) => DataType::Utf8View,
    };
    Field::new(name, kind, true)
}

pub fn fields_of(row: &Row) -> Vec<Field> {
    row.cells.iter().map(|(name, cell)| field(name, cell)).collect()
}

/// A batch may have no columns, as for `count(*)`.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> RecordBatch {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options).expect("the columns were made for the schema")
}

enum Column {
    Integer(Int64Builder),
    Float(Float64Builder),
    Flag(BooleanBuilder),
    Text(StringViewBuilder),
}

/// Some cells of each row that it is given.
pub struct Columns {
    schema: SchemaRef,
    /// Each with the position of its cell.
    columns: Vec<(usize, Column)>,
    rows: usize,
    text_bytes: usize,
}

impl Columns {
    /// `positions` says which cell each field of `schema` takes.
    pub fn new(schema: SchemaRef, positions: &[usize]) -> Self {
        let columns = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Int64 => Column::Integer(Int64Builder::with_capacity(0)),
            DataType::Float64 => Column::Float(Float64Builder::with_capacity(0)),
            DataType::Boolean => Column::Flag(BooleanBuilder::with_capacity(0)),
            _ => Column::Text(StringViewBuilder::with_capacity(0)),
        });
        Self { columns: positions.iter().copied().zip(columns).collect(), schema, rows: 0, text_bytes: 0 }
    }

    /// For all the cells of rows like this one.
    pub fn like(row: &Row) -> Self {
        Self::new(Arc::new(Schema::new(fields_of(row))), &Vec::from_iter(0..row.cells.len()))
    }

    pub fn add(&mut self, row: &Row) {
        for (position, column) in &mut self.columns {
            match (column, &row.cells[*position].1) {
                (Column::Integer(column), Cell::Integer(value)) => column.append_option(*value),
                (Column::Float(column), Cell::Float(value)) => column.append_value(*value),
                (Column::Flag(column), Cell::Flag(value)) => column.append_value(*value),
                (Column::Text(column), Cell::Text(text)) => {
                    self.text_bytes += text.as_ref().map_or(0, |text| text.len());
                    column.append_option(text.as_deref());
                }
                _ => unreachable!("every row of a table has cells of the same types"),
            }
        }
        self.rows += 1;
    }

    pub fn take(&mut self) -> RecordBatch {
        let columns = self.columns.iter_mut().map(|(_, column)| match column {
            Column::Integer(column) => Arc::new(column.finish()) as ArrayRef,
            Column::Float(column) => Arc::new(column.finish()),
            Column::Flag(column) => Arc::new(column.finish()),
            // A new builder starts again with small buffers.
            Column::Text(column) => Arc::new(std::mem::replace(column, StringViewBuilder::with_capacity(0)).finish()),
        });
        self.text_bytes = 0;
        batch(&self.schema, columns.collect(), std::mem::take(&mut self.rows))
    }
}

/// Where one thread of a scan puts its rows.
pub struct Output<'a> {
    /// The columns that the statement reads.
    pub schema: SchemaRef,
    /// The position of each of them in the table.
    pub positions: &'a [usize],
    pub batch_rows: usize,
    /// Whether one of them lists names, which can take far more memory than the event does.
    pub lists_names: bool,
    waiting: Columns,
    memory: Box<dyn Memory>,
    /// What `memory` covers: the largest batch so far, and the largest request of [`Self::make_room`].
    largest_batch_bytes: usize,
    room_bytes: usize,
    deliver: &'a mut dyn FnMut(RecordBatch) -> io::Result<()>,
}

impl<'a> Output<'a> {
    pub fn new(
        schema: SchemaRef,
        positions: &'a [usize],
        batch_rows: usize,
        memory: Box<dyn Memory>,
        deliver: &'a mut dyn FnMut(RecordBatch) -> io::Result<()>,
    ) -> Self {
        let waiting = Columns::new(schema.clone(), positions);
        let lists_names = ["stack", "counters"].iter().any(|name| schema.column_with_name(name).is_some());
        Self {
            schema,
            positions,
            batch_rows,
            lists_names,
            waiting,
            memory,
            largest_batch_bytes: 0,
            room_bytes: 0,
            deliver,
        }
    }

    pub fn reads(&self, column: &str) -> bool {
        self.schema.column_with_name(column).is_some()
    }

    /// An empty row that knows which of its cells are read.
    pub fn new_row<'r>(&self) -> Row<'r> {
        let read = self.positions.iter().fold(0, |read, position| read | 1 << position);
        Row { cells: Vec::new(), unread: !read }
    }

    /// Takes the row's cells.
    pub fn add(&mut self, row: &mut Row) -> io::Result<()> {
        self.waiting.add(row);
        row.cells.clear();
        let is_full = self.waiting.rows >= self.batch_rows || self.waiting.text_bytes >= MAX_TEXT_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.waiting.rows == 0 {
            return Ok(());
        }
        let batch = self.waiting.take();
        self.add_batch(batch)
    }

    pub fn add_batch(&mut self, batch: RecordBatch) -> io::Result<()> {
        let bytes = batch.get_array_memory_size();
        if bytes > self.largest_batch_bytes {
            self.largest_batch_bytes = bytes;
            self.charge()?;
        }
        (self.deliver)(batch)
    }

    /// Reserves working memory until the scan ends. Requests do not add up: the largest counts.
    pub fn make_room(&mut self, bytes: usize) -> io::Result<()> {
        if bytes <= self.room_bytes {
            return Ok(());
        }
        self.room_bytes = bytes;
        self.charge()
    }

    fn charge(&mut self) -> io::Result<()> {
        self.memory.resize(BATCH_COPIES * self.largest_batch_bytes + self.room_bytes)
    }
}
