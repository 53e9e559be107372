//! Writes the values of an answer.

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StringBuilder, make_array};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Field, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimestampMicrosecondType,
};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};

use super::{numeric, strict_cast, time};
use crate::error::{Error, Result};
use crate::postgres::types::{Scalar, Type};
use crate::tables::UTC;

const NULL_LENGTH: i32 = -1;

/// One column of some rows.
pub struct Values {
    scalar: Scalar,
    /// As [`Scalar::held_as`] says. For a column of arrays, these are the items of them all.
    scalars: ArrayRef,
    arrays: Option<ListArray>,
}

/// Puts the length of what `write` adds, plus `extra_bytes`, in front of it.
pub fn with_length(
    out: &mut Vec<u8>,
    extra_bytes: usize,
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.extend(0i32.to_be_bytes());
    let start = out.len();
    write(out)?;
    let length = i32::try_from(out.len() - start + extra_bytes);
    let length = length.map_err(|_| Error::invalid("a row is longer than the limit of 2 GiB"))?;
    out[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

impl Values {
    pub fn new(column: &ArrayRef) -> Result<Self> {
        let Type { scalar, is_array } = Type::of(column.data_type());
        let arrays = is_array.then(|| column.as_list::<i32>().clone());
        // A piece of a batch still has the items of the whole batch.
        let scalars = match &arrays {
            Some(arrays) => {
                let first = arrays.offsets()[0] as usize;
                arrays.values().slice(first, arrays.offsets()[arrays.len()] as usize - first)
            }
            None => column.clone(),
        };
        let scalars = match scalars.data_type() {
            _ if scalar == Scalar::Json => json_texts(&scalars)?,
            // Only the instant is sent, so a zone that Arrow cannot look up does no harm.
            DataType::Timestamp(unit, Some(_)) => {
                let in_utc = scalars.to_data().into_builder().data_type(DataType::Timestamp(*unit, Some(UTC.into())));
                strict_cast(&make_array(in_utc.build()?), &scalar.held_as())?
            }
            _ => strict_cast(&scalars, &scalar.held_as())?,
        };
        Ok(Self { scalar, scalars, arrays })
    }

    /// Writes the length of a row's value, and the value.
    pub fn write(&self, row: usize, is_binary: bool, out: &mut Vec<u8>) -> Result<()> {
        let Some(arrays) = &self.arrays else { return self.write_scalar(row, is_binary, out) };
        if arrays.is_null(row) {
            out.extend(NULL_LENGTH.to_be_bytes());
            return Ok(());
        }
        let [start, end] = [row, row + 1].map(|row| (arrays.offsets()[row] - arrays.offsets()[0]) as usize);
        let write = if is_binary { Self::write_binary_array } else { Self::write_text_array };
        with_length(out, 0, |out| write(self, start..end, out))
    }

    fn write_scalar(&self, index: usize, is_binary: bool, out: &mut Vec<u8>) -> Result<()> {
        if self.scalars.is_null(index) {
            out.extend(NULL_LENGTH.to_be_bytes());
            return Ok(());
        }
        with_length(out, 0, |out| if is_binary { self.write_binary(index, out) } else { self.write_text(index, out) })
    }

    fn write_binary_array(&self, mut items: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
        let dimensions = u32::from(!items.is_empty());
        let has_null = items.clone().any(|index| self.scalars.is_null(index));
        out.extend([dimensions, has_null.into(), self.scalar.single().oid()].map(u32::to_be_bytes).as_flattened());
        if !items.is_empty() {
            let first_index = 1;
            out.extend([items.len() as u32, first_index].map(u32::to_be_bytes).as_flattened());
        }
        items.try_for_each(|index| self.write_scalar(index, true, out))
    }

    fn write_text_array(&self, items: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
        let mut item = Vec::new();
        out.push(b'{');
        for index in items.clone() {
            if index > items.start {
                out.push(b',');
            }
            if self.scalars.is_null(index) {
                out.extend(b"NULL");
                continue;
            }
            item.clear();
            self.write_text(index, &mut item)?;
            let is_special = |byte: &u8| *byte <= b' ' || b"{},\"\\".contains(byte);
            let needs_quotes = item.is_empty() || item.eq_ignore_ascii_case(b"null") || item.iter().any(is_special);
            out.extend(needs_quotes.then_some(b'"'));
            for byte in &item {
                out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                out.push(*byte);
            }
            out.extend(needs_quotes.then_some(b'"'));
        }
        out.push(b'}');
        Ok(())
    }

    fn write_text(&self, index: usize, out: &mut Vec<u8>) -> Result<()> {
        let values = &self.scalars;
        match self.scalar {
            Scalar::Bool => out.push(if values.as_boolean().value(index) { b't' } else { b'f' }),
            Scalar::Int2 => write!(out, "{}", values.as_primitive::<Int16Type>().value(index))?,
            Scalar::Int4 => write!(out, "{}", values.as_primitive::<Int32Type>().value(index))?,
            Scalar::Int8 => write!(out, "{}", values.as_primitive::<Int64Type>().value(index))?,
            Scalar::Float4 => write_float(values.as_primitive::<Float32Type>().value(index), out)?,
            Scalar::Float8 => write_float(values.as_primitive::<Float64Type>().value(index), out)?,
            Scalar::Numeric | Scalar::Text | Scalar::Json => match values.as_string::<i32>().value(index) {
                // Postgres's text never has a zero byte, so clients would drop what follows one.
                text if text.contains('\0') => out.extend(text.replace('\0', "\u{fffd}").as_bytes()),
                text => out.extend(text.as_bytes()),
            },
            Scalar::Bytea => write!(out, "\\x{}", hex::encode(values.as_binary::<i32>().value(index)))?,
            Scalar::Date => {
                out.extend(time::date_text(values.as_primitive::<Date32Type>().value(index).into())?.bytes())
            }
            Scalar::Time => {
                out.extend(time::clock_text(values.as_primitive::<Time64MicrosecondType>().value(index)).bytes());
            }
            Scalar::Timestamp | Scalar::Timestamptz => {
                let text = time::timestamp_text(values.as_primitive::<TimestampMicrosecondType>().value(index))?;
                write!(out, "{text}{}", if self.scalar == Scalar::Timestamptz { "+00" } else { "" })?;
            }
            Scalar::Interval => {
                let interval = values.as_primitive::<IntervalMonthDayNanoType>().value(index);
                out.extend(time::interval_text(interval.months, interval.days, interval.nanoseconds / 1000).bytes());
            }
        }
        Ok(())
    }

    fn write_binary(&self, index: usize, out: &mut Vec<u8>) -> Result<()> {
        let values = &self.scalars;
        match self.scalar {
            Scalar::Bool => out.push(values.as_boolean().value(index).into()),
            Scalar::Int2 => out.extend(values.as_primitive::<Int16Type>().value(index).to_be_bytes()),
            Scalar::Int4 => out.extend(values.as_primitive::<Int32Type>().value(index).to_be_bytes()),
            Scalar::Int8 => out.extend(values.as_primitive::<Int64Type>().value(index).to_be_bytes()),
            Scalar::Float4 => out.extend(values.as_primitive::<Float32Type>().value(index).to_be_bytes()),
            Scalar::Float8 => out.extend(values.as_primitive::<Float64Type>().value(index).to_be_bytes()),
            Scalar::Numeric => numeric::write_binary(values.as_string::<i32>().value(index), out),
            Scalar::Text | Scalar::Json => self.write_text(index, out)?,
            Scalar::Bytea => out.extend(values.as_binary::<i32>().value(index)),
            Scalar::Date => {
                let days = values.as_primitive::<Date32Type>().value(index).checked_sub(time::EPOCH_DAYS);
                out.extend(days.ok_or_else(time::out_of_range)?.to_be_bytes());
            }
            Scalar::Time => out.extend(values.as_primitive::<Time64MicrosecondType>().value(index).to_be_bytes()),
            Scalar::Timestamp | Scalar::Timestamptz => {
                let time_us =
                    values.as_primitive::<TimestampMicrosecondType>().value(index).checked_sub(time::EPOCH_US);
                out.extend(time_us.ok_or_else(time::out_of_range)?.to_be_bytes());
            }
            Scalar::Interval => {
                let interval = values.as_primitive::<IntervalMonthDayNanoType>().value(index);
                out.extend((interval.nanoseconds / 1000).to_be_bytes());
                out.extend([interval.days, interval.months].map(i32::to_be_bytes).as_flattened());
            }
        }
        Ok(())
    }
}

/// Writes the fewest digits that read back as the same number.
fn write_float(value: impl Into<f64> + Copy + Display + LowerExp, out: &mut Vec<u8>) -> std::io::Result<()> {
    match value.into() {
        f64::INFINITY => write!(out, "Infinity"),
        f64::NEG_INFINITY => write!(out, "-Infinity"),
        wide if wide == 0.0 || (1e-4..1e15).contains(&wide.abs()) => write!(out, "{value}"),
        _ => write!(out, "{value:e}"),
    }
}

fn json_texts(values: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, values, &options)?;
    let mut texts = StringBuilder::new();
    let mut json = Vec::new();
    for index in 0..values.len() {
        if encoder.is_null(index) {
            texts.append_null();
            continue;
        }
        json.clear();
        encoder.encode(index, &mut json);
        texts.append_value(String::from_utf8_lossy(&json));
    }
    Ok(Arc::new(texts.finish()))
}
