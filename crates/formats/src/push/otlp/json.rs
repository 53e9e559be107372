//! The parts of `opentelemetry.proto.trace.v1` that are read, in both of OTLP's encodings.
//!
//! Its JSON has ids in hexadecimal, enumerations as numbers, and 64-bit integers as either strings or numbers.

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Scope {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Span {
    #[prost(bytes, tag = "1")]
    #[serde(deserialize_with = "from_hex")]
    pub trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    #[serde(deserialize_with = "from_hex")]
    pub span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    #[serde(deserialize_with = "from_hex")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    #[serde(deserialize_with = "number")]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    #[serde(deserialize_with = "number")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<KeyValue>,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
    #[prost(message, repeated, tag = "13")]
    pub links: Vec<Link>,
    #[prost(message, optional, tag = "15")]
    pub status: Option<Status>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    #[prost(fixed64, tag = "1")]
    #[serde(deserialize_with = "number")]
    pub time_unix_nano: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "3")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Link {
    #[prost(bytes, tag = "1")]
    #[serde(deserialize_with = "from_hex")]
    pub trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    #[serde(deserialize_with = "from_hex")]
    pub span_id: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Status {
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, tag = "3")]
    pub code: i32,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

/// At most one of these is set.
#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    string_value: Option<String>,
    #[prost(bool, optional, tag = "2")]
    bool_value: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    #[serde(deserialize_with = "some_number")]
    int_value: Option<i64>,
    #[prost(double, optional, tag = "4")]
    #[serde(deserialize_with = "some_number")]
    double_value: Option<f64>,
    #[prost(message, optional, tag = "5")]
    array_value: Option<ArrayValue>,
    #[prost(message, optional, tag = "6")]
    kvlist_value: Option<KeyValueList>,
    #[prost(bytes, optional, tag = "7")]
    #[serde(deserialize_with = "from_base64")]
    bytes_value: Option<Vec<u8>>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct ArrayValue {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct KeyValueList {
    #[prost(message, repeated, tag = "1")]
    values: Vec<KeyValue>,
}

/// Both decoders bound the depth of this recursion.
pub fn to_map(pairs: Vec<KeyValue>) -> serde_json::Map<String, Value> {
    pairs.into_iter().map(|KeyValue { key, value }| (key, value.map_or(Value::Null, to_json))).collect()
}

fn to_json(value: AnyValue) -> Value {
    match value {
        AnyValue { string_value: Some(text), .. } => text.into(),
        AnyValue { bool_value: Some(flag), .. } => flag.into(),
        AnyValue { int_value: Some(number), .. } => number.into(),
        AnyValue { double_value: Some(number), .. } if number.is_finite() => number.into(),
        AnyValue { double_value: Some(number), .. } => number.to_string().into(),
        AnyValue { array_value: Some(array), .. } => array.values.into_iter().map(to_json).collect(),
        AnyValue { kvlist_value: Some(list), .. } => to_map(list.values).into(),
        AnyValue { bytes_value: Some(bytes), .. } => STANDARD.encode(bytes).into(),
        _ => Value::Null,
    }
}

fn number<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<T, D::Error> {
    <&RawValue>::deserialize(deserializer)?.get().trim_matches('"').parse().map_err(D::Error::custom)
}

fn some_number<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let text = Option::<&RawValue>::deserialize(deserializer)?;
    text.map(|text| text.get().trim_matches('"').parse().map_err(D::Error::custom)).transpose()
}

fn from_hex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
    let bytes: Option<_> = text.as_bytes().chunks(2).map(byte).collect();
    bytes.ok_or_else(|| D::Error::custom("an id is not hexadecimal"))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map(|text| STANDARD.decode(text).map_err(D::Error::custom)).transpose()
}
