//! A Parquet file of one row group, written and read a whole column at a time.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding as ParquetEncoding, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::column::page::Page;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{ColumnDescPtr, Type};
use tracedock_model::Encoding;
use zstd::bulk::Compressor;

use crate::integer_pages::{self, Integer, Search};

const ZSTD_LEVEL: i32 = 1;

type Group<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;
type WriteColumn = Box<dyn FnOnce(&mut Group, ColumnDescPtr, &mut Compressor) -> Result<()>>;

pub struct Column {
    name: String,
    physical: Physical,
    repetition: Repetition,
    encoding: ParquetEncoding,
    write: WriteColumn,
}

/// Parquet's definition and repetition levels. `defined` is empty for a required column, and `repeated` unless it is a
/// list.
#[derive(Default)]
pub struct Levels {
    pub defined: Vec<i16>,
    pub repeated: Vec<i16>,
}

impl Column {
    pub fn new<T: DataType>(name: &str, encoding: Encoding, values: Vec<T::T>, levels: Levels) -> Self {
        let repetition = match (levels.defined.is_empty(), levels.repeated.is_empty()) {
            (true, _) => Repetition::REQUIRED,
            (false, true) => Repetition::OPTIONAL,
            (false, false) => Repetition::REPEATED,
        };
        let write: WriteColumn = Box::new(move |group, _, _| {
            let defined = (repetition != Repetition::REQUIRED).then_some(&levels.defined[..]);
            let repeated = (repetition == Repetition::REPEATED).then_some(&levels.repeated[..]);
            let mut writer = group.next_column()?.expect("the schema was made from these columns");
            writer.typed::<T>().write_batch(&values, defined, repeated)?;
            writer.close()
        });
        let encoding = match encoding {
            Encoding::Delta => ParquetEncoding::DELTA_BINARY_PACKED,
            Encoding::Split => ParquetEncoding::BYTE_STREAM_SPLIT,
            Encoding::Plain => ParquetEncoding::PLAIN,
        };
        Self { name: name.to_owned(), physical: T::get_physical_type(), repetition, encoding, write }
    }

    /// A column with no nulls, written by [`integer_pages`]. The encoding is `Delta` or `Split`.
    pub fn integers<T: DataType<T: Integer>>(
        name: &str,
        encoding: Encoding,
        search: Search,
        values: Vec<T::T>,
    ) -> Self {
        let column = Self::new::<T>(name, encoding, Vec::new(), Levels::default());
        let write: WriteColumn = Box::new(move |group, description, zstd| {
            let (chunk, closed) = integer_pages::write(&values, column.encoding, search, description, zstd)?;
            group.append_column(&chunk, closed)
        });
        Self { write, ..column }
    }
}

pub fn write(name: &str, columns: Vec<Column>) -> Result<Vec<u8>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(usize::MAX)
        .set_write_batch_size(8192)
        .set_created_by("tracedock".to_owned());
    let mut fields = Vec::new();
    for column in &columns {
        properties = properties.set_column_encoding(column.name.as_str().into(), column.encoding);
        let logical = (column.physical == Physical::BYTE_ARRAY).then_some(LogicalType::String);
        let field = Type::primitive_type_builder(&column.name, column.physical).with_logical_type(logical);
        fields.push(Arc::new(field.with_repetition(column.repetition).build()?));
    }
    let schema = Type::group_type_builder(name).with_fields(fields).build()?;

    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?;
    let descriptions = file.schema_descr().columns().to_vec();
    let mut zstd = Compressor::new(ZSTD_LEVEL)?;
    let mut group = file.next_row_group()?;
    for (column, description) in columns.into_iter().zip(descriptions) {
        (column.write)(&mut group, description, &mut zstd)?;
    }
    group.close()?;
    file.into_inner()
}

pub struct File {
    reader: SerializedFileReader<Bytes>,
    pub rows: usize,
}

impl File {
    pub fn open(data: Bytes, rows: usize) -> Result<Self> {
        let reader = SerializedFileReader::new(data)?;
        match reader.metadata().row_groups() {
            [group] if group.num_rows() == rows as i64 => Ok(Self { reader, rows }),
            _ => Err(ParquetError::General("its number of rows is not the one in the index".to_owned())),
        }
    }

    fn columns(&self) -> &[ColumnChunkMetaData] {
        self.reader.metadata().row_group(0).columns()
    }

    /// About how much memory the file's values take while they are read: as pages, as a column with levels, and in rows.
    pub fn weight(&self) -> usize {
        let column = |column: &ColumnChunkMetaData| {
            let listed = if column.column_descr().max_rep_level() > 0 { column.num_values() } else { 0 };
            3 * column.uncompressed_size() as usize + 2 * size_of::<i16>() * listed as usize
        };
        self.columns().iter().map(column).sum()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns().iter().position(|column| column.column_descr().name() == name)
    }

    pub fn has_only_required(&self, names: &[&str]) -> bool {
        let columns = self.columns().iter().map(ColumnChunkMetaData::column_descr);
        columns.map(|column| (column.name(), column.max_def_level())).eq(names.iter().map(|name| (*name, 0)))
    }

    /// A column's values and levels, which are empty if the file lacks the column.
    pub fn column<T: DataType>(&self, name: &str) -> Result<(Vec<T::T>, Levels)> {
        let mut values = Vec::new();
        let mut levels = Levels::default();
        let Some(index) = self.position(name) else { return Ok((values, levels)) };
        if self.columns()[index].column_type() == T::get_physical_type() {
            let mut reader = get_typed_column_reader::<T>(self.reader.get_row_group(0)?.get_column_reader(index)?);
            values.reserve(self.rows);
            let read =
                reader.read_records(self.rows, Some(&mut levels.defined), Some(&mut levels.repeated), &mut values)?;
            if read.0 == self.rows {
                return Ok((values, levels));
            }
        }
        Err(ParquetError::General(format!("its column {name} has the wrong type or length")))
    }

    /// The values of a column that has no nulls.
    pub fn integers<T: DataType<T: Integer>>(&self, name: &str) -> Result<Vec<T::T>> {
        if let Some(index) = self.position(name)
            && self.columns()[index].encodings().any(|encoding| encoding == ParquetEncoding::BYTE_STREAM_SPLIT)
            && let Some(Page::DataPage { buf, encoding: ParquetEncoding::BYTE_STREAM_SPLIT, .. }) =
                self.reader.get_row_group(0)?.get_column_page_reader(index)?.get_next_page()?
            && let Some(values) = integer_pages::join(&buf, self.rows)
        {
            return Ok(values);
        }
        Ok(self.column::<T>(name)?.0)
    }
}
