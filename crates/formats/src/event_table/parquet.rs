//! Writes a table as Parquet, holding one row group at a time.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use tracedock_analysis::Recording;
use tracedock_model::{Cell, Row};

use super::{choose, columns, each_row, suits};
use crate::{Export, ExportOptions};

pub const EXPORT: Export =
    Export { name: "parquet", content_type: "application/vnd.apache.parquet", extension: "parquet", suits, write };

/// A row group ends when it reaches either of these.
const MAX_GROUP_ROWS: usize = 1 << 16;
const MAX_GROUP_TEXT_BYTES: usize = 16 << 20;

fn write(recording: &dyn Recording, options: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let (kind, table) = choose(recording, options)?;
    let fields = columns(kind, recording, |name, cell| field(name, cell).map(Arc::new));
    let columns = fields.iter().map(|_| Column::default()).collect();
    let schema =
        Type::group_type_builder(table.name).with_fields(fields.into_iter().collect::<Result<_>>()?).build()?;
    let about = recording.about();
    let mut facts = vec![
        KeyValue::new("tracedock.session_name".to_owned(), about.name.clone()),
        KeyValue::new("tracedock.started_at_unix_ns".to_owned(), about.started_at_unix_ns.to_string()),
    ];
    facts.extend(about.axis.iter().map(|axis| KeyValue::new("tracedock.axis".to_owned(), axis.to_string())));
    // Indexes of pages would stay in memory until the footer.
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(facts))
        .set_created_by("tracedock".to_owned());
    let file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;

    let mut writer = Parquet { out, file, columns, rows: 0, text_bytes: 0 };
    each_row(kind, recording, &mut |row| writer.add(row))?;
    if writer.rows > 0 {
        writer.end_group()?;
    }
    writer.out.write_all(&writer.file.into_inner()?)
}

struct Parquet<'a> {
    out: &'a mut dyn Write,
    /// The library wants a writer that is `Send`, so it gets a buffer that is emptied after each row group.
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<Column>,
    rows: usize,
    text_bytes: usize,
}

impl Parquet<'_> {
    fn add(&mut self, row: &Row) -> io::Result<()> {
        for (column, (_, cell)) in self.columns.iter_mut().zip(&row.cells) {
            column.defined.push((!matches!(cell, Cell::Integer(None) | Cell::Text(None))).into());
            match cell {
                Cell::Integer(value) => column.integers.extend(value),
                Cell::Float(value) => column.floats.push(*value),
                Cell::Flag(value) => column.flags.push(*value),
                Cell::Text(None) => {}
                Cell::Text(Some(text)) => {
                    column.text.extend_from_slice(text.as_bytes());
                    column.text_lengths.push(text.len());
                    self.text_bytes += text.len();
                }
            }
        }
        self.rows += 1;
        if self.rows >= MAX_GROUP_ROWS || self.text_bytes >= MAX_GROUP_TEXT_BYTES { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> io::Result<()> {
        self.rows = 0;
        self.text_bytes = 0;
        let mut group = self.file.next_row_group()?;
        for column in &mut self.columns {
            let mut writer = group.next_column()?.expect("the schema was made from these columns");
            std::mem::take(column).write(&mut writer)?;
            writer.close()?;
        }
        group.close()?;
        self.out.write_all(&std::mem::take(self.file.inner_mut()))
    }
}

fn field(name: &str, cell: &Cell) -> Result<Type> {
    let (physical, logical) = match cell {
        Cell::Integer(_) => (Physical::INT64, None),
        Cell::Float(_) => (Physical::DOUBLE, None),
        Cell::Flag(_) => (Physical::BOOLEAN, None),
        Cell::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    field.with_repetition(Repetition::OPTIONAL).build()
}

/// One column of a row group. Only the values of its own type are in use.
#[derive(Default)]
struct Column {
    /// 0 for each null and 1 for each value.
    defined: Vec<i16>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    flags: Vec<bool>,
    text: Vec<u8>,
    text_lengths: Vec<usize>,
}

impl Column {
    fn write(self, writer: &mut SerializedColumnWriter) -> Result<usize> {
        use parquet::column::writer::ColumnWriter::{BoolColumnWriter, DoubleColumnWriter, Int64ColumnWriter};
        let defined = Some(&self.defined[..]);
        match writer.untyped() {
            Int64ColumnWriter(writer) => writer.write_batch(&self.integers, defined, None),
            DoubleColumnWriter(writer) => writer.write_batch(&self.floats, defined, None),
            BoolColumnWriter(writer) => writer.write_batch(&self.flags, defined, None),
            _ => {
                let mut text = Bytes::from(self.text);
                let values: Vec<ByteArray> =
                    self.text_lengths.iter().map(|&bytes| text.split_to(bytes).into()).collect();
                writer.typed::<ByteArrayType>().write_batch(&values, defined, None)
            }
        }
    }
}
