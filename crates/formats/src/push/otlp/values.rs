//! The values that traces and profiles share: attributes, ids and times.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use serde_json::{Map, Value};
use tracedock_model::{Attributes, Labels, SERVICE_NAME};

const MAX_LABELS: usize = 48;
const MAX_LABEL_NAME_BYTES: usize = 128;
const MAX_LABEL_VALUE_BYTES: usize = 256;

/// Makes labels of a resource's short scalar attributes. The `service.` ones come first, so that they always fit.
pub fn labels(service: &str, resource: &Map<String, Value>) -> Labels {
    let mut labels: Vec<_> = resource
        .iter()
        .filter(|(name, _)| !name.is_empty() && !name.starts_with("telemetry.") && *name != "service.name")
        .filter_map(|(name, value)| match value {
            Value::String(text) => Some((name.clone(), text.clone())),
            Value::Number(_) | Value::Bool(_) => Some((name.clone(), value.to_string())),
            _ => None,
        })
        .filter(|(name, value)| {
            name.len() <= MAX_LABEL_NAME_BYTES && (1..=MAX_LABEL_VALUE_BYTES).contains(&value.len())
        })
        .filter(|(name, value)| !name.contains('\0') && !value.contains('\0'))
        .collect();
    labels.sort_by_key(|(name, _)| !name.starts_with("service."));
    labels.into_iter().take(MAX_LABELS).chain([(SERVICE_NAME.to_owned(), service.to_owned())]).collect()
}

/// OTLP writes 0 for a time that was not set.
pub fn time_ns(unix_ns: u64) -> Option<i64> {
    i64::try_from(unix_ns).ok().filter(|unix_ns| *unix_ns > 0)
}

/// Both decoders bound the depth of this recursion.
pub fn to_map(pairs: Vec<KeyValue>) -> Map<String, Value> {
    pairs.into_iter().map(|pair| (pair.key, pair.value.map_or(Value::Null, to_json))).collect()
}

fn to_json(any: AnyValue) -> Value {
    match any.value {
        Some(Typed::StringValue(text)) => text.into(),
        Some(Typed::BoolValue(flag)) => flag.into(),
        Some(Typed::IntValue(number)) => number.into(),
        Some(Typed::DoubleValue(number)) if number.is_finite() => number.into(),
        Some(Typed::DoubleValue(number)) => number.to_string().into(),
        Some(Typed::ArrayValue(array)) => array.values.into_iter().map(to_json).collect(),
        Some(Typed::KvlistValue(list)) => to_map(list.values).into(),
        Some(Typed::BytesValue(bytes)) => STANDARD.encode(bytes).into(),
        // Only profiles have a table of strings, and their reader has looked the index up.
        Some(Typed::StringValueStrindex(_)) | None => Value::Null,
    }
}

pub fn to_attributes(pairs: Map<String, Value>) -> Attributes {
    Attributes::from_stored(if pairs.is_empty() { String::new() } else { Value::Object(pairs).to_string() })
}

/// An id has at most 16 bytes. A longer one is cut, since every event of its span repeats it.
pub fn hex(id: &[u8]) -> String {
    let digits = id.iter().take(16).flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
