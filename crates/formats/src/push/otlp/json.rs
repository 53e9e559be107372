//! Reads OTLP's JSON encoding into its protobuf messages.
//!
//! Ids are hexadecimal, enumerations are numbers, 64-bit numbers may be quoted, and a null is a missing field.
//!
//! The serde support of `opentelemetry-proto` refuses valid JSON that senders write: a null id, the double `"NaN"` and
//! an empty list given as `{}`. It also copies a nested value once for each level, which multiplies a span's memory.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A message that is filled in as its JSON is parsed. No tree is built, so a field that is not kept takes no memory.
pub trait FromJson: Default {
    fn read_field<'a, M: MapAccess<'a>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error>;
}

/// The JSON parser's limit on depth bounds the recursion into attribute values.
pub fn parse<T: FromJson>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes).map(|Object(message)| message)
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
    InstrumentationScope { "name" => name: text }
    Span {
        "traceId" => trace_id: id,
        "spanId" => span_id: id,
        "parentSpanId" => parent_span_id: id,
        "name" => name: text,
        "kind" => kind: number,
        "startTimeUnixNano" => start_time_unix_nano: number,
        "endTimeUnixNano" => end_time_unix_nano: number,
        "attributes" => attributes: list,
        "events" => events: list,
        "links" => links: list,
        "status" => status: message,
    }
    Status { "message" => message: text, "code" => code: number }
    Event { "timeUnixNano" => time_unix_nano: number, "name" => name: text, "attributes" => attributes: list }
    Link { "traceId" => trace_id: id, "spanId" => span_id: id, "attributes" => attributes: list }
    KeyValue { "key" => key: text, "value" => value: message }
    ArrayValue { "values" => values: list }
    KeyValueList { "values" => values: list }
}

impl FromJson for AnyValue {
    fn read_field<'a, M: MapAccess<'a>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        let decode = |text| STANDARD.decode(text).map_err(Error::custom);
        let value = match key {
            "stringValue" => map.next_value::<Option<_>>()?.map(Typed::StringValue),
            "boolValue" => map.next_value::<Option<_>>()?.map(Typed::BoolValue),
            "intValue" => optional_number(map)?.map(Typed::IntValue),
            "doubleValue" => optional_number(map)?.map(Typed::DoubleValue),
            "bytesValue" => map.next_value::<Option<String>>()?.map(decode).transpose()?.map(Typed::BytesValue),
            "arrayValue" => message(map)?.map(Typed::ArrayValue),
            "kvlistValue" => message(map)?.map(Typed::KvlistValue),
            _ => return map.next_value::<IgnoredAny>().map(drop),
        };
        self.value = self.value.take().or(value);
        Ok(())
    }
}

fn text<'a, M: MapAccess<'a>>(map: &mut M) -> Result<String, M::Error> {
    map.next_value().map(Option::unwrap_or_default)
}

fn number<'a, M: MapAccess<'a>, T: FromStr + Default>(map: &mut M) -> Result<T, M::Error> {
    optional_number(map).map(Option::unwrap_or_default)
}

fn optional_number<'a, M: MapAccess<'a>, T: FromStr>(map: &mut M) -> Result<Option<T>, M::Error> {
    let Some(text) = map.next_value::<Option<&RawValue>>()?.map(RawValue::get) else { return Ok(None) };
    let number = text.trim_matches('"').parse().map(Some);
    number.map_err(|_| Error::custom(format!("{text:.40} is not a number that its field can hold")))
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
