//! Rows to Parquet and back, through the column API. A layout names each column once, for both directions.
//!
//! A column with no values is left out of the file, and one with no nulls is `required`.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::Stored;

/// For values that mostly rise or repeat.
pub const DELTA: Encoding = Encoding::DELTA_BINARY_PACKED;
/// For values that jump about: zstd then models each byte of them apart.
pub const SPLIT: Encoding = Encoding::BYTE_STREAM_SPLIT;
pub const PLAIN: Encoding = Encoding::PLAIN;

/// A type of the model, and the Parquet type that holds it.
pub trait Value: Sized {
    type Column: DataType;

    fn store(self) -> <Self::Column as DataType>::T;
    fn load(stored: <Self::Column as DataType>::T) -> Self;
}

macro_rules! numbers {
    ($($model:ty: $column:ty),*) => {$(
        impl Value for $model {
            type Column = $column;

            #[inline]
            fn store(self) -> <$column as DataType>::T {
                self as _
            }

            #[inline]
            fn load(stored: <$column as DataType>::T) -> Self {
                stored as _
            }
        }
    )*};
}
numbers!(i64: Int64Type, u64: Int64Type, u32: Int32Type, u16: Int32Type, f64: DoubleType, bool: BoolType);

pub trait Columns<E> {
    /// Whether a layout must go on to columns that only the rows that pass `has_any` would fill.
    fn wants(&self, has_any: impl Fn(&E) -> bool) -> bool;

    fn value<V: Value>(
        &mut self,
        name: &str,
        encoding: Encoding,
        get: impl Fn(&E) -> Option<V>,
        set: impl Fn(&mut E, V),
    );

    fn text(&mut self, name: &str, get: impl Fn(&E) -> Option<&str>, set: impl Fn(&mut E, String));

    /// `add` gets each element of a row's list with its index.
    fn list<V: Value>(&mut self, name: &str, get: impl Fn(&E, &mut dyn FnMut(V)), add: impl Fn(&mut E, usize, V));
}

pub fn write<E: Stored>(rows: &[E]) -> Result<Vec<u8>> {
    let mut gathered = Gathered { rows, columns: Vec::new() };
    E::layout(&mut gathered);
    write_file(E::NAME, gathered.columns)
}

fn write_file(name: &str, columns: Vec<Column>) -> Result<Vec<u8>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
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
    let mut group = file.next_row_group()?;
    for column in columns {
        let mut writer = group.next_column()?.expect("the schema was made from these columns");
        (column.write)(&mut writer)?;
        writer.close()?;
    }
    group.close()?;
    file.into_inner()
}

struct Gathered<'a, E> {
    rows: &'a [E],
    columns: Vec<Column>,
}

type WriteColumn = Box<dyn FnOnce(&mut SerializedColumnWriter) -> Result<usize>>;

struct Column {
    name: String,
    physical: Physical,
    repetition: Repetition,
    encoding: Encoding,
    write: WriteColumn,
}

/// Definition and repetition levels. Each is empty where the column does without.
#[derive(Default)]
struct Levels {
    defined: Vec<i16>,
    repeated: Vec<i16>,
}

impl Column {
    fn new<T: DataType>(name: &str, encoding: Encoding, values: Vec<T::T>, levels: Levels) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        let repetition = match (levels.defined.is_empty(), levels.repeated.is_empty()) {
            (true, _) => Repetition::REQUIRED,
            (false, true) => Repetition::OPTIONAL,
            (false, false) => Repetition::REPEATED,
        };
        let write = Box::new(move |writer: &mut SerializedColumnWriter| {
            let defined = (repetition != Repetition::REQUIRED).then_some(&levels.defined[..]);
            let repeated = (repetition == Repetition::REPEATED).then_some(&levels.repeated[..]);
            writer.typed::<T>().write_batch(&values, defined, repeated)
        });
        Some(Self { name: name.to_owned(), physical: T::get_physical_type(), repetition, encoding, write })
    }
}

impl<E> Gathered<'_, E> {
    fn nulls(&self, values: usize, is_defined: impl Fn(&E) -> bool) -> Levels {
        if values == 0 || values == self.rows.len() {
            return Levels::default();
        }
        Levels { defined: self.rows.iter().map(|row| is_defined(row).into()).collect(), ..Levels::default() }
    }
}

impl<E> Columns<E> for Gathered<'_, E> {
    fn wants(&self, has_any: impl Fn(&E) -> bool) -> bool {
        self.rows.iter().any(has_any)
    }

    fn value<V: Value>(
        &mut self,
        name: &str,
        encoding: Encoding,
        get: impl Fn(&E) -> Option<V>,
        _: impl Fn(&mut E, V),
    ) {
        let mut values = Vec::with_capacity(self.rows.len());
        values.extend(self.rows.iter().filter_map(&get).map(V::store));
        let levels = self.nulls(values.len(), |row| get(row).is_some());
        self.columns.extend(Column::new::<V::Column>(name, encoding, values, levels));
    }

    fn text(&mut self, name: &str, get: impl Fn(&E) -> Option<&str>, _: impl Fn(&mut E, String)) {
        let texts = || self.rows.iter().filter_map(&get);
        let mut joined = Bytes::from(texts().collect::<String>());
        let values: Vec<_> = texts().map(|text| ByteArray::from(joined.split_to(text.len()))).collect();
        let levels = self.nulls(values.len(), |row| get(row).is_some());
        self.columns.extend(Column::new::<ByteArrayType>(name, PLAIN, values, levels));
    }

    fn list<V: Value>(&mut self, name: &str, get: impl Fn(&E, &mut dyn FnMut(V)), _: impl Fn(&mut E, usize, V)) {
        let (mut values, mut levels) = (Vec::new(), Levels::default());
        for row in self.rows {
            let before = values.len();
            get(row, &mut |value| values.push(value.store()));
            let length = values.len() - before;
            levels.defined.extend(std::iter::repeat_n(i16::from(length > 0), length.max(1)));
            levels.repeated.extend((0..length.max(1)).map(|index| i16::from(index > 0)));
        }
        self.columns.extend(Column::new::<V::Column>(name, PLAIN, values, levels));
    }
}

pub fn read<E: Stored>(data: Bytes, expected_rows: usize, rows: &mut Vec<E>) -> Result<()> {
    let file = SerializedFileReader::new(data)?;
    let group = file.get_row_group(0)?;
    if group.metadata().num_rows() != expected_rows as i64 {
        return Err(ParquetError::General("its number of rows is not the one in the index".to_owned()));
    }
    rows.clear();
    rows.resize_with(expected_rows, E::default);
    let mut scattered = Scattered { group: &*group, rows, result: Ok(()) };
    E::layout(&mut scattered);
    scattered.result
}

struct Scattered<'a, E> {
    group: &'a dyn RowGroupReader,
    rows: &'a mut [E],
    result: Result<()>,
}

impl<E> Scattered<'_, E> {
    /// Hands each value to `set`, with its row and its index in that row's list.
    fn scatter<T: DataType>(&mut self, name: &str, set: impl Fn(&mut E, usize, T::T)) {
        let (values, levels) = match read_column::<T>(self.group, name, self.rows.len()) {
            Ok(column) => column,
            Err(error) => return self.result = Err(error),
        };
        if levels.defined.is_empty() {
            return self.rows.iter_mut().zip(values).for_each(|(row, value)| set(row, 0, value));
        }
        let (mut values, mut rows) = (values.into_iter(), self.rows.iter_mut());
        let (mut row, mut index) = (None, 0);
        for (level, &defined) in levels.defined.iter().enumerate() {
            if levels.repeated.get(level).is_none_or(|&repeated| repeated == 0) {
                (row, index) = (rows.next(), 0);
            }
            if let (1, Some(row)) = (defined, &mut row) {
                set(row, index, values.next().unwrap_or_default());
                index += 1;
            }
        }
    }
}

fn read_column<T: DataType>(group: &dyn RowGroupReader, name: &str, rows: usize) -> Result<(Vec<T::T>, Levels)> {
    let (mut values, mut levels) = (Vec::new(), Levels::default());
    let columns = group.metadata().columns();
    let Some(index) = columns.iter().position(|column| column.column_descr().name() == name) else {
        return Ok((values, levels));
    };
    if columns[index].column_type() == T::get_physical_type() {
        let mut reader = get_typed_column_reader::<T>(group.get_column_reader(index)?);
        values.reserve(rows);
        if reader.read_records(rows, Some(&mut levels.defined), Some(&mut levels.repeated), &mut values)?.0 == rows {
            return Ok((values, levels));
        }
    }
    Err(ParquetError::General(format!("its column {name} has the wrong type or length")))
}

impl<E> Columns<E> for Scattered<'_, E> {
    fn wants(&self, _: impl Fn(&E) -> bool) -> bool {
        true
    }

    fn value<V: Value>(&mut self, name: &str, _: Encoding, _: impl Fn(&E) -> Option<V>, set: impl Fn(&mut E, V)) {
        self.scatter::<V::Column>(name, |row, _, value| set(row, V::load(value)));
    }

    fn text(&mut self, name: &str, _: impl Fn(&E) -> Option<&str>, set: impl Fn(&mut E, String)) {
        self.scatter::<ByteArrayType>(name, |row, _, text| set(row, String::from_utf8_lossy(text.data()).into_owned()));
    }

    fn list<V: Value>(&mut self, name: &str, _: impl Fn(&E, &mut dyn FnMut(V)), add: impl Fn(&mut E, usize, V)) {
        self.scatter::<V::Column>(name, |row, index, value| add(row, index, V::load(value)));
    }
}
