//! Reads the value of a parameter. A binary value is first put as text, so that each type has one parser.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, IntervalMonthDayNanoArray, ListArray, StringArray};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;

use super::{numeric, strict_cast, time};
use crate::postgres::types::{Scalar, Type};

/// `None` stands for a null.
type Texts = Vec<Option<String>>;

/// `None` if the bytes are no value of the type, or one that the engine cannot hold.
pub fn read(kind: Type, is_binary: bool, bytes: Option<&[u8]>) -> Option<ScalarValue> {
    let texts = match (bytes, kind.is_array, is_binary) {
        (None, ..) => vec![None],
        (Some(bytes), false, false) => vec![Some(str::from_utf8(bytes).ok()?.to_owned())],
        (Some(bytes), false, true) => vec![Some(text_of_binary(kind.scalar, bytes)?)],
        (Some(bytes), true, false) => items_of_text(str::from_utf8(bytes).ok()?)?,
        (Some(bytes), true, true) => items_of_binary(kind.scalar, bytes)?,
    };
    let values = parse(kind.scalar, texts)?;
    if !kind.is_array {
        return ScalarValue::try_from_array(&values, 0).ok();
    }
    let list: ListArray = SingleRowListArrayBuilder::new(values).build_list_array();
    let list = ScalarValue::List(Arc::new(list));
    if bytes.is_some() { Some(list) } else { ScalarValue::try_new_null(&list.data_type()).ok() }
}

fn parse(scalar: Scalar, mut texts: Texts) -> Option<ArrayRef> {
    fn each<T, A: FromIterator<Option<T>>>(texts: &Texts, parse: fn(&str) -> Option<T>) -> Option<A> {
        texts.iter().map(|text| text.as_deref().map_or(Some(None), |text| parse(text).map(Some))).collect()
    }
    let kind = match scalar {
        Scalar::Interval => return Some(Arc::new(each::<_, IntervalMonthDayNanoArray>(&texts, time::read_interval)?)),
        Scalar::Bytea => return Some(Arc::new(each::<_, BinaryArray>(&texts, read_hexadecimal)?)),
        Scalar::Numeric => {
            let places = each::<_, Vec<_>>(&texts, numeric::places)?.into_iter().flatten().max().unwrap_or(0);
            (places <= DECIMAL128_MAX_PRECISION as i8)
                .then_some(DataType::Decimal128(DECIMAL128_MAX_PRECISION, places))?
        }
        Scalar::Date | Scalar::Timestamp => {
            texts.iter_mut().for_each(|text| *text = text.take().map(time::without_offset));
            scalar.held_as()
        }
        scalar => scalar.held_as(),
    };
    strict_cast(&StringArray::from(texts), &kind).ok()
}

fn read_hexadecimal(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("\\x")?).ok()
}

fn text_of_binary(scalar: Scalar, mut bytes: &[u8]) -> Option<String> {
    let int4 = || bytes.try_into().ok().map(i32::from_be_bytes);
    let int8 = || bytes.try_into().ok().map(i64::from_be_bytes);
    Some(match scalar {
        Scalar::Bool => (u8::from_be_bytes(bytes.try_into().ok()?) != 0).to_string(),
        Scalar::Int2 => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        Scalar::Int4 => int4()?.to_string(),
        Scalar::Int8 => int8()?.to_string(),
        Scalar::Float4 => format!("{:e}", f32::from_be_bytes(bytes.try_into().ok()?)),
        Scalar::Float8 => format!("{:e}", f64::from_be_bytes(bytes.try_into().ok()?)),
        Scalar::Numeric => numeric::read_binary(bytes)?,
        Scalar::Text | Scalar::Json => str::from_utf8(bytes).ok()?.to_owned(),
        Scalar::Bytea => format!("\\x{}", hex::encode(bytes)),
        Scalar::Date => time::date_text(i64::from(int4()?) + i64::from(time::EPOCH_DAYS)).ok()?,
        Scalar::Time => time::clock_text(int8()?),
        Scalar::Timestamp | Scalar::Timestamptz => time::timestamp_text(int8()?.checked_add(time::EPOCH_US)?).ok()?,
        Scalar::Interval => {
            let time_us = i64::from_be_bytes(bytes.split_off(..size_of::<i64>())?.try_into().ok()?);
            let days = take_int4(&mut bytes)?;
            time::interval_text(i32::from_be_bytes(bytes.try_into().ok()?), days, time_us)
        }
    })
}

fn take_int4(bytes: &mut &[u8]) -> Option<i32> {
    bytes.split_off(..size_of::<i32>())?.try_into().ok().map(i32::from_be_bytes)
}

fn items_of_binary(scalar: Scalar, mut bytes: &[u8]) -> Option<Texts> {
    let dimensions = take_int4(&mut bytes)?;
    let _has_null = take_int4(&mut bytes)?;
    if Type::with_oid(take_int4(&mut bytes)? as u32)? != scalar.single() {
        return None;
    }
    let (count, first_index) = match dimensions {
        0 => (0, 1),
        1 => (take_int4(&mut bytes)?, take_int4(&mut bytes)?),
        _ => return None,
    };
    let mut items = Vec::new();
    for _ in 0..count {
        items.push(match usize::try_from(take_int4(&mut bytes)?) {
            Ok(length) => Some(text_of_binary(scalar, bytes.split_off(..length)?)?),
            Err(_) => None,
        });
    }
    (bytes.is_empty() && first_index == 1).then_some(items)
}

/// Reads an array such as `{a,"b c",NULL}`.
fn items_of_text(text: &str) -> Option<Texts> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    while !rest.is_empty() {
        if !items.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
        let (item, after) = match rest.strip_prefix('"') {
            Some(quoted) => unquote(quoted).map(|(item, after)| (Some(item), after))?,
            None => {
                let (item, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
                let item =
                    Some(item.trim()).filter(|item| !item.is_empty() && !item.contains(['{', '}', '"', '\\']))?;
                ((!item.eq_ignore_ascii_case("null")).then(|| item.to_owned()), after)
            }
        };
        items.push(item);
        rest = after.trim_start();
    }
    Some(items)
}

/// The text before the closing quote, and what follows that quote.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut item = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((item, characters.as_str())),
            '\\' => item.push(characters.next()?),
            character => item.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_bytes_cause_a_panic() {
        let texts =
            ["{\"a\\\"\",NULL, é}", "-1 days 99999999999999999999:1:1.5", "1e-128", "9e127", "\\xé0", "{1.5e3,.}"];
        let extremes = [[0x7f; 24], [0x80; 24], [0xff; 24], [0; 24]];
        let inputs = texts.iter().map(|text| text.as_bytes()).chain(extremes.iter().map(|bytes| &bytes[..]));
        for (bytes, kind) in inputs.cartesian_product(Vec::from_iter(Type::all())) {
            for (end, is_binary) in (0..=bytes.len()).cartesian_product([false, true]) {
                read(kind, is_binary, Some(&bytes[..end]));
            }
        }
    }
}
