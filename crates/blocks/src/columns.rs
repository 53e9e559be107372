//! Events to Parquet columns and back, as their [`Event::block_columns`] declares.
//!
//! A column with no values is left out of the file, and one with no nulls is `required`.

use bytes::Bytes;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::Result;
use tracedock_model::{Columns, Encoding, Event, Number, NumberColumns, TextColumns};

use crate::file::{Column, File, Levels};

/// A type that numbers are stored as, and Parquet's name for it.
trait Physical {
    type Parquet: DataType<T = Self>;
}

macro_rules! physical {
    ($($stored:ty: $parquet:ty),*) => {
        $(impl Physical for $stored { type Parquet = $parquet; })*
    };
}
physical!(i32: Int32Type, i64: Int64Type, f64: DoubleType, bool: BoolType);

pub fn gather<E: Event>(rows: &[E]) -> Vec<Column> {
    let mut writer = Writer { rows, columns: Vec::new() };
    E::block_columns(&mut writer);
    writer.columns
}

struct Writer<'a, E> {
    rows: &'a [E],
    columns: Vec<Column>,
}

impl<E> Writer<'_, E> {
    fn add<T: DataType>(&mut self, name: &str, encoding: Encoding, values: Vec<T::T>, levels: Levels) {
        if !values.is_empty() {
            self.columns.push(Column::new::<T>(name, encoding, values, levels));
        }
    }

    fn nulls(&self, values: usize, is_defined: impl Fn(&E) -> bool) -> Levels {
        if values == 0 || values == self.rows.len() {
            return Levels::default();
        }
        Levels { defined: self.rows.iter().map(|row| is_defined(row).into()).collect(), ..Levels::default() }
    }
}

impl<E> Columns<E> for Writer<'_, E> {
    fn is_needed(&self, test: impl Fn(&E) -> bool) -> bool {
        self.rows.iter().any(test)
    }
}

impl<E> TextColumns for Writer<'_, E> {
    type Event = E;

    fn text(&mut self, name: &str, get: impl Fn(&E) -> Option<&str>, _: impl Fn(&mut E, String)) {
        let texts = || self.rows.iter().filter_map(&get);
        let mut joined = Bytes::from(texts().collect::<String>());
        let values: Vec<_> = texts().map(|text| ByteArray::from(joined.split_to(text.len()))).collect();
        let levels = self.nulls(values.len(), |row| get(row).is_some());
        self.add::<ByteArrayType>(name, Encoding::Plain, values, levels);
    }
}

impl<E, N: Physical> NumberColumns<N> for Writer<'_, E> {
    fn value<V: Number<Stored = N>>(
        &mut self,
        name: &str,
        encoding: Encoding,
        get: impl Fn(&E) -> Option<V>,
        _: impl Fn(&mut E, V),
    ) {
        let mut values = Vec::with_capacity(self.rows.len());
        values.extend(self.rows.iter().filter_map(&get).map(V::store));
        let levels = self.nulls(values.len(), |row| get(row).is_some());
        self.add::<N::Parquet>(name, encoding, values, levels);
    }

    fn list<T, V: Number<Stored = N>>(
        &mut self,
        name: &str,
        items: impl Fn(&E) -> &[T],
        value: impl Fn(&T) -> V,
        _: impl Fn(&mut E, usize, V),
    ) {
        let mut values = Vec::new();
        let mut levels = Levels::default();
        for items in self.rows.iter().map(items) {
            values.extend(items.iter().map(&value).map(V::store));
            // An empty list still takes one entry of levels.
            levels.defined.extend(std::iter::repeat_n(i16::from(!items.is_empty()), items.len().max(1)));
            levels.repeated.extend((0..items.len().max(1)).map(|index| i16::from(index > 0)));
        }
        self.add::<N::Parquet>(name, Encoding::Plain, values, levels);
    }
}

pub fn scatter<E: Event>(file: &File, rows: &mut Vec<E>) -> Result<()> {
    rows.resize_with(file.rows, E::default);
    let mut reader = Reader { file, rows, result: Ok(()) };
    E::block_columns(&mut reader);
    reader.result
}

struct Reader<'a, E> {
    file: &'a File,
    rows: &'a mut [E],
    result: Result<()>,
}

impl<E> Reader<'_, E> {
    /// Hands each value to `set`, with its row and its index in that row's list.
    fn read<T: DataType>(&mut self, name: &str, set: impl Fn(&mut E, usize, T::T)) {
        let (values, levels) = match self.file.column::<T>(name) {
            Ok(column) => column,
            Err(error) => return self.result = Err(error),
        };
        if levels.defined.is_empty() {
            return self.rows.iter_mut().zip(values).for_each(|(row, value)| set(row, 0, value));
        }
        let mut values = values.into_iter();
        let mut rows = self.rows.iter_mut();
        let mut row = None;
        let mut index = 0;
        for (level, &defined) in levels.defined.iter().enumerate() {
            if levels.repeated.get(level).is_none_or(|&repeated| repeated == 0) {
                row = rows.next();
                index = 0;
            }
            if let (1, Some(row)) = (defined, &mut row) {
                set(row, index, values.next().unwrap_or_default());
                index += 1;
            }
        }
    }
}

impl<E> Columns<E> for Reader<'_, E> {
    fn is_needed(&self, _: impl Fn(&E) -> bool) -> bool {
        true
    }
}

impl<E> TextColumns for Reader<'_, E> {
    type Event = E;

    fn text(&mut self, name: &str, _: impl Fn(&E) -> Option<&str>, set: impl Fn(&mut E, String)) {
        self.read::<ByteArrayType>(name, |row, _, text| set(row, String::from_utf8_lossy(text.data()).into_owned()));
    }
}

impl<E, N: Physical> NumberColumns<N> for Reader<'_, E> {
    fn value<V: Number<Stored = N>>(
        &mut self,
        name: &str,
        _: Encoding,
        _: impl Fn(&E) -> Option<V>,
        set: impl Fn(&mut E, V),
    ) {
        self.read::<N::Parquet>(name, |row, _, value| set(row, V::load(value)));
    }

    fn list<T, V: Number<Stored = N>>(
        &mut self,
        name: &str,
        _: impl Fn(&E) -> &[T],
        _: impl Fn(&T) -> V,
        add: impl Fn(&mut E, usize, V),
    ) {
        self.read::<N::Parquet>(name, |row, index, value| add(row, index, V::load(value)));
    }
}
