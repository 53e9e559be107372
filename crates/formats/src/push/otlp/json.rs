//! Reads OTLP's JSON encoding into its protobuf messages.
//!
//! Ids are hexadecimal, enumerations are numbers or names, any number may be quoted or have an exponent, and a null is a missing
//! field.
//!
//! The serde support of `opentelemetry-proto` refuses valid JSON that senders write: a null id, the double `"NaN"` and
//! an empty list given as `{}`. It also copies a nested value once for each level, which multiplies a span's memory.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::profiles::v1development as profiles;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json_scalars::{Number, Text};
use super::profiles::ProfileHead;

/// A message that is filled in as its JSON is parsed. No tree is built, so a field that is not kept takes no memory.
pub trait FromJson: Default {
    fn read_field<'a, M: MapAccess<'a>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error>;
}

/// The JSON parser's limit on depth bounds the recursion into attribute values.
pub fn parse<T: FromJson>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes).map(|Object(message)| message)
}

pub fn parse_text(bytes: &[u8]) -> serde_json::Result<String> {
    serde_json::from_slice(bytes).map(|Text(text)| text)
}

/// The value of one key of an object, unparsed.
pub fn find<'a>(object: &'a [u8], key: &str) -> serde_json::Result<Option<&'a RawValue>> {
    let mut json = serde_json::Deserializer::from_slice(object);
    let value = json.deserialize_map(Find(key))?;
    json.end().map(|()| value)
}

/// The members of a list, unparsed and one at a time. `None` if it is no list.
pub fn members(list: &RawValue) -> Option<impl Iterator<Item = &RawValue>> {
    let mut rest = list.get().strip_prefix('[')?;
    // A raw value is valid JSON, so only the closing bracket fails to be a member.
    Some(std::iter::from_fn(move || {
        rest = rest.trim_start_matches([',', ' ', '\t', '\n', '\r']);
        let member = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?;
        rest = &rest[member.get().len()..];
        Some(member)
    }))
}

/// Lists the keys that are kept of each message, with the field and the function that reads its value.
macro_rules! kept_fields {
    ($($message:ty { $($key:literal => $field:ident: $read:ident),* $(,)? })*) => {$(
        impl FromJson for $message {
            fn read_field<'a, M: MapAccess<'a>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
                match key {
                    $($key => $read(map).map(|value| self.$field = value),)*
                    _ => map.next_value::<IgnoredAny>().map(drop),
                }
            }
        }
    )*};
}

kept_fields! {
    Resource { "attributes" => attributes: list }
    InstrumentationScope { "name" => name: text, "attributes" => attributes: list }
    Span {
        "traceId" => trace_id: id,
        "spanId" => span_id: id,
        "parentSpanId" => parent_span_id: id,
        "name" => name: text,
        "kind" => kind: span_kind,
        "startTimeUnixNano" => start_time_unix_nano: number,
        "endTimeUnixNano" => end_time_unix_nano: number,
        "attributes" => attributes: list,
        "events" => events: list,
        "links" => links: list,
        "status" => status: message,
    }
    Status { "message" => message: text, "code" => code: status_code }
    Event { "timeUnixNano" => time_unix_nano: number, "name" => name: text, "attributes" => attributes: list }
    Link { "traceId" => trace_id: id, "spanId" => span_id: id, "attributes" => attributes: list }
    KeyValue { "key" => key: text, "keyStrindex" => key_strindex: number, "value" => value: message }
    ArrayValue { "values" => values: list }
    KeyValueList { "values" => values: list }
    ProfileHead {
        "sampleType" => sample_type: message,
        "timeUnixNano" => time_unix_nano: number,
        "durationNano" => duration_nano: number,
        "periodType" => period_type: message,
        "period" => period: number,
    }
    profiles::ValueType { "typeStrindex" => type_strindex: number, "unitStrindex" => unit_strindex: number }
    profiles::Sample {
        "stackIndex" => stack_index: number,
        "attributeIndices" => attribute_indices: numbers,
        "linkIndex" => link_index: number,
        "values" => values: numbers,
        "timestampsUnixNano" => timestamps_unix_nano: numbers,
    }
    profiles::Stack { "locationIndices" => location_indices: numbers }
    profiles::Location { "mappingIndex" => mapping_index: number, "address" => address: number, "lines" => lines: list }
    profiles::Line { "functionIndex" => function_index: number, "line" => line: number }
    profiles::Function {
        "nameStrindex" => name_strindex: number,
        "systemNameStrindex" => system_name_strindex: number,
        "filenameStrindex" => filename_strindex: number,
    }
    profiles::Mapping { "filenameStrindex" => filename_strindex: number }
    profiles::Link { "traceId" => trace_id: id, "spanId" => span_id: id }
    profiles::KeyValueAndUnit { "keyStrindex" => key_strindex: number, "value" => value: message }
}

impl FromJson for AnyValue {
    fn read_field<'a, M: MapAccess<'a>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        let value = match key {
            "stringValue" => map.next_value::<Option<_>>()?.map(|Text(text)| Typed::StringValue(text)),
            "stringValueStrindex" => optional(map, Number::integer)?.map(Typed::StringValueStrindex),
            "boolValue" => map.next_value::<Option<_>>()?.map(Typed::BoolValue),
            // JavaScript's SDK calls any whole number an integer, also one that needs more than 64 bits.
            "intValue" => optional(map, |number| {
                number.integer().map(Typed::IntValue).or_else(|| number.double().map(Typed::DoubleValue))
            })?,
            "doubleValue" => optional(map, Number::double)?.map(Typed::DoubleValue),
            "bytesValue" => bytes(map)?.map(Typed::BytesValue),
            "arrayValue" => message(map)?.map(Typed::ArrayValue),
            "kvlistValue" => message(map)?.map(Typed::KvlistValue),
            _ => return map.next_value::<IgnoredAny>().map(drop),
        };
        self.value = self.value.take().or(value);
        Ok(())
    }
}

fn text<'a, M: MapAccess<'a>>(map: &mut M) -> Result<String, M::Error> {
    Ok(map.next_value::<Option<_>>()?.map(|Text(text)| text).unwrap_or_default())
}

/// Base64 may have either alphabet, and need not be padded.
fn bytes<'a, M: MapAccess<'a>>(map: &mut M) -> Result<Option<Vec<u8>>, M::Error> {
    let Some(text) = map.next_value::<Option<String>>()? else { return Ok(None) };
    let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
    STANDARD_NO_PAD.decode(standard).map(Some).map_err(Error::custom)
}

fn number<'a, M: MapAccess<'a>, T: TryFrom<i128> + Default>(map: &mut M) -> Result<T, M::Error> {
    optional(map, Number::integer).map(Option::unwrap_or_default)
}

fn span_kind<'a, M: MapAccess<'a>>(map: &mut M) -> Result<i32, M::Error> {
    enumeration(map, SpanKind::from_str_name)
}

fn status_code<'a, M: MapAccess<'a>>(map: &mut M) -> Result<i32, M::Error> {
    enumeration(map, StatusCode::from_str_name)
}

/// OTLP asks for numbers, but protobuf's JSON libraries write names unless they are told not to. A name that is not
/// known counts as unset, as in those libraries when they pass over unknown fields.
fn enumeration<'a, M: MapAccess<'a>, T: Into<i32>>(map: &mut M, named: fn(&str) -> Option<T>) -> Result<i32, M::Error> {
    let value = map.next_value::<Option<Number>>()?;
    Ok(value.and_then(|value| value.integer().or_else(|| named(value.text()).map(T::into))).unwrap_or(0))
}

fn numbers<'a, M: MapAccess<'a>, T: TryFrom<i128>>(map: &mut M) -> Result<Vec<T>, M::Error> {
    let numbers = map.next_value::<Option<Vec<Number>>>()?.unwrap_or_default();
    numbers.iter().map(|number| number.integer().ok_or_else(|| number.refusal())).collect()
}

fn optional<'a, M: MapAccess<'a>, T>(
    map: &mut M,
    read: impl FnOnce(&Number<'a>) -> Option<T>,
) -> Result<Option<T>, M::Error> {
    let number = map.next_value::<Option<Number>>()?;
    number.map(|number| read(&number).ok_or_else(|| number.refusal())).transpose()
}

fn id<'a, M: MapAccess<'a>>(map: &mut M) -> Result<Vec<u8>, M::Error> {
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
    let bytes: Option<_> = text(map)?.as_bytes().chunks(2).map(byte).collect();
    bytes.ok_or_else(|| Error::custom("an id is not hexadecimal"))
}

fn message<'a, M: MapAccess<'a>, T: FromJson>(map: &mut M) -> Result<Option<T>, M::Error> {
    Ok(map.next_value::<Option<_>>()?.map(|Object(message)| message))
}

fn list<'a, M: MapAccess<'a>, T: FromJson>(map: &mut M) -> Result<Vec<T>, M::Error> {
    Ok(map.next_value::<Option<Vec<_>>>()?.unwrap_or_default().into_iter().map(|Object(message)| message).collect())
}

struct Object<T>(T);

/// Serde borrows a `Cow` only if it is a field.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, T: FromJson> Deserialize<'a> for Object<T> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(T::default()))
    }
}

impl<'a, T: FromJson> Visitor<'a> for Object<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(Key(key)) = map.next_key()? {
            self.0.read_field(&key, &mut map)?;
        }
        Ok(self)
    }
}

struct Find<'k>(&'k str);

impl<'a> Visitor<'a> for Find<'_> {
    type Value = Option<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut found = None;
        while let Some((Key(key), value)) = map.next_entry()? {
            if key == self.0 {
                found = value;
            }
        }
        Ok(found)
    }
}
