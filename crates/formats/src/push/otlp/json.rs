//! Reads OTLP's JSON encoding into its protobuf messages.
//!
//! Ids are hexadecimal, enumerations are numbers, 64-bit numbers may be quoted, and a null is a missing field.
//!
//! The serde support of `opentelemetry-proto` refuses valid JSON that senders write: a null id, the double `"NaN"` and
//! an empty list given as `{}`. It also copies a nested value once for each level, which multiplies a span's memory.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde::de::Error as _;
use serde_json::{Error, Map, Result, Value, from_value};

/// Fills in the fields of a message that Tracedock keeps.
pub type Reader<T> = fn(&mut Object) -> Result<T>;

pub struct Object(Map<String, Value>);

/// The JSON parser's limit on depth bounds the recursion into attribute values.
pub fn parse<T>(bytes: &[u8], read: Reader<T>) -> Result<T> {
    message(serde_json::from_slice(bytes)?, read)
}

fn message<T>(value: Value, read: Reader<T>) -> Result<T> {
    let Value::Object(fields) = value else { return Err(Error::custom("a message is not a JSON object")) };
    read(&mut Object(fields))
}

pub fn resource(object: &mut Object) -> Result<Resource> {
    Ok(Resource { attributes: object.list("attributes", key_value)?, ..Resource::default() })
}

pub fn scope(object: &mut Object) -> Result<InstrumentationScope> {
    Ok(InstrumentationScope { name: object.text("name")?, ..InstrumentationScope::default() })
}

pub fn span(object: &mut Object) -> Result<Span> {
    Ok(Span {
        trace_id: object.id("traceId")?,
        span_id: object.id("spanId")?,
        parent_span_id: object.id("parentSpanId")?,
        name: object.text("name")?,
        kind: object.number("kind")?,
        start_time_unix_nano: object.number("startTimeUnixNano")?,
        end_time_unix_nano: object.number("endTimeUnixNano")?,
        attributes: object.list("attributes", key_value)?,
        events: object.list("events", event)?,
        links: object.list("links", link)?,
        status: object.message("status", |status| {
            Ok(Status { message: status.text("message")?, code: status.number("code")? })
        })?,
        ..Span::default()
    })
}

fn event(object: &mut Object) -> Result<Event> {
    let time_unix_nano = object.number("timeUnixNano")?;
    let attributes = object.list("attributes", key_value)?;
    Ok(Event { time_unix_nano, name: object.text("name")?, attributes, ..Event::default() })
}

fn link(object: &mut Object) -> Result<Link> {
    let attributes = object.list("attributes", key_value)?;
    Ok(Link { trace_id: object.id("traceId")?, span_id: object.id("spanId")?, attributes, ..Link::default() })
}

fn key_value(object: &mut Object) -> Result<KeyValue> {
    Ok(KeyValue { key: object.text("key")?, value: object.message("value", any_value)?, ..KeyValue::default() })
}

fn any_value(object: &mut Object) -> Result<AnyValue> {
    for (key, value) in std::mem::take(&mut object.0).into_iter().filter(|(_, value)| !value.is_null()) {
        let typed = match key.as_str() {
            "stringValue" => Typed::StringValue(from_value(value)?),
            "boolValue" => Typed::BoolValue(from_value(value)?),
            "intValue" => Typed::IntValue(number(value)?),
            "doubleValue" => Typed::DoubleValue(number(value)?),
            "bytesValue" => Typed::BytesValue(STANDARD.decode(from_value::<String>(value)?).map_err(Error::custom)?),
            "arrayValue" => {
                Typed::ArrayValue(ArrayValue { values: message(value, |array| array.list("values", any_value))? })
            }
            "kvlistValue" => {
                Typed::KvlistValue(KeyValueList { values: message(value, |map| map.list("values", key_value))? })
            }
            _ => continue,
        };
        return Ok(AnyValue { value: Some(typed) });
    }
    Ok(AnyValue::default())
}

fn number<T: FromStr>(value: Value) -> Result<T> {
    let text = if let Value::String(text) = value { text } else { value.to_string() };
    text.parse().map_err(|_| Error::custom(format!("{text:.40} is not a number that its field can hold")))
}

impl Object {
    fn take(&mut self, key: &str) -> Option<Value> {
        self.0.remove(key).filter(|value| !value.is_null())
    }

    fn text(&mut self, key: &str) -> Result<String> {
        self.take(key).map_or(Ok(String::new()), from_value)
    }

    fn number<T: FromStr + Default>(&mut self, key: &str) -> Result<T> {
        self.take(key).map_or(Ok(T::default()), number)
    }

    fn id(&mut self, key: &str) -> Result<Vec<u8>> {
        let digit = |digit: &u8| char::from(*digit).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair.first()?)? << 4 | digit(pair.get(1)?)?) as u8);
        let bytes: Option<_> = self.text(key)?.as_bytes().chunks(2).map(byte).collect();
        bytes.ok_or_else(|| Error::custom("an id is not hexadecimal"))
    }

    fn message<T>(&mut self, key: &str, read: Reader<T>) -> Result<Option<T>> {
        self.take(key).map(|value| message(value, read)).transpose()
    }

    fn list<T>(&mut self, key: &str, read: Reader<T>) -> Result<Vec<T>> {
        match self.take(key) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => items.into_iter().map(|item| message(item, read)).collect(),
            Some(_) => Err(Error::custom(format!("{key} is not a list"))),
        }
    }
}
