//! Rows to columns and back. A layout names each column once, for both directions.
//!
//! A column with no values is left out of the file, and one with no nulls is `required`.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::Result;

use crate::Stored;
use crate::file::{Column, File, Levels, PLAIN};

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

pub fn gather<E: Stored>(rows: &[E]) -> Vec<Column> {
    let mut gathered = Gathered { rows, columns: Vec::new() };
    E::layout(&mut gathered);
    gathered.columns
}

struct Gathered<'a, E> {
    rows: &'a [E],
    columns: Vec<Column>,
}

impl<E> Gathered<'_, E> {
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
        self.add::<V::Column>(name, encoding, values, levels);
    }

    fn text(&mut self, name: &str, get: impl Fn(&E) -> Option<&str>, _: impl Fn(&mut E, String)) {
        let texts = || self.rows.iter().filter_map(&get);
        let mut joined = Bytes::from(texts().collect::<String>());
        let values: Vec<_> = texts().map(|text| ByteArray::from(joined.split_to(text.len()))).collect();
        let levels = self.nulls(values.len(), |row| get(row).is_some());
        self.add::<ByteArrayType>(name, PLAIN, values, levels);
    }

    fn list<V: Value>(&mut self, name: &str, get: impl Fn(&E, &mut dyn FnMut(V)), _: impl Fn(&mut E, usize, V)) {
        let mut values = Vec::new();
        let mut levels = Levels::default();
        for row in self.rows {
            let before = values.len();
            get(row, &mut |value| values.push(value.store()));
            let length = values.len() - before;
            levels.defined.extend(std::iter::repeat_n(i16::from(length > 0), length.max(1)));
            levels.repeated.extend((0..length.max(1)).map(|index| i16::from(index > 0)));
        }
        self.add::<V::Column>(name, PLAIN, values, levels);
    }
}

pub fn scatter<E: Stored>(file: &File, rows: &mut Vec<E>) -> Result<()> {
    rows.resize_with(file.rows, E::default);
    let mut scattered = Scattered { file, rows, result: Ok(()) };
    E::layout(&mut scattered);
    scattered.result
}

struct Scattered<'a, E> {
    file: &'a File,
    rows: &'a mut [E],
    result: Result<()>,
}

impl<E> Scattered<'_, E> {
    /// Hands each value to `set`, with its row and its index in that row's list.
    fn scatter<T: DataType>(&mut self, name: &str, set: impl Fn(&mut E, usize, T::T)) {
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
