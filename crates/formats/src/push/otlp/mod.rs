//! An `ExportTraceServiceRequest` of OTLP (<https://opentelemetry.io/docs/specs/otlp/>), as protobuf or JSON.

mod json;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tracedock_model::{
    Attributes, DiagnosticCode, InputError, Labels, Level, Message, SERVICE_NAME, Site, Span, SpanDetail, Track,
    TrackId, TrackKind,
};

use super::{Push, Pushes, digest_of, invalid, messages};
use crate::{ReadError, Recorder};

/// The limit on one encoded span or resource. Decoded, a message can take about a hundred times as much memory.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_LABELS: usize = 48;
const MAX_LABEL_NAME_BYTES: usize = 128;
const MAX_LABEL_VALUE_BYTES: usize = 256;
const KINDS: [&str; 5] = ["internal", "server", "client", "producer", "consumer"];

/// A message that is yet to be decoded.
#[derive(Clone, Copy)]
enum Raw<'a> {
    Protobuf(&'a [u8]),
    Json(&'a [u8]),
}

/// The JSON fields that lead from a request to its spans. One type serves for all three levels.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow)]
    scope: Option<&'a RawValue>,
    #[serde(borrow, alias = "resourceSpans", alias = "scopeSpans")]
    spans: Option<Vec<&'a RawValue>>,
}

type Members<'a> = Box<dyn Iterator<Item = Result<Raw<'a>, ReadError>> + 'a>;

impl<'a> Raw<'a> {
    fn bytes(self) -> &'a [u8] {
        let (Self::Protobuf(bytes) | Self::Json(bytes)) = self;
        bytes
    }

    fn decode<T: prost::Message + json::FromJson>(self) -> Result<T, String> {
        match self {
            _ if self.bytes().len() > MAX_MESSAGE_BYTES => {
                Err(format!("a message has {} bytes, and the limit is {MAX_MESSAGE_BYTES}", self.bytes().len()))
            }
            Self::Protobuf(bytes) => T::decode(bytes).map_err(|error| error.to_string()),
            Self::Json(bytes) => json::parse(bytes).map_err(|error| error.to_string()),
        }
    }

    /// Splits one level of a request into its `resource` or `scope`, and its members: the resources, scopes or spans.
    /// `number` is the members' field in protobuf.
    fn split(self, number: u32) -> Result<(Self, Members<'a>), ReadError> {
        Ok(match self {
            Self::Protobuf(bytes) => {
                let head = Self::Protobuf(messages(bytes, 1).next().transpose()?.unwrap_or_default());
                (head, Box::new(messages(bytes, number).map(|member| member.map(Self::Protobuf))))
            }
            Self::Json(bytes) => {
                let Envelope { resource, scope, spans } = serde_json::from_slice(bytes).map_err(invalid)?;
                let head = Self::Json(resource.or(scope).map_or("{}", RawValue::get).as_bytes());
                (head, Box::new(spans.into_iter().flatten().map(|member| Ok(Self::Json(member.get().as_bytes())))))
            }
        })
    }
}

pub fn read(pushes: &mut Pushes, body: &Bytes, is_json: bool) -> Result<(), InputError> {
    let body = pushes.inflate(body)?;
    let (_, resources) = if is_json { Raw::Json(&body) } else { Raw::Protobuf(&body) }.split(1)?;
    for resource_spans in resources {
        if let Some(push) = read_resource(pushes, resource_spans?).transpose() {
            pushes.add(push);
        }
    }
    Ok(())
}

/// Returns `None` for a resource that has no spans.
fn read_resource(pushes: &mut Pushes, resource_spans: Raw) -> Result<Option<Push>, InputError> {
    let (resource, scopes) = resource_spans.split(2)?;
    let resource = to_map(resource.decode::<Resource>().map_err(invalid)?.attributes);
    let mut batch = pushes.record(|recorder| {
        let track = recorder.track(&Track::new("traces", TrackKind::Linked));
        for scope_spans in scopes {
            let (scope, spans) = scope_spans?.split(2)?;
            let scope = scope.decode::<InstrumentationScope>().map_err(invalid)?;
            for span in spans.take_while(|_| recorder.stopped().is_none()) {
                match span?.decode() {
                    Ok(span) => record(recorder, track, &scope.name, span),
                    Err(reason) => recorder.report(DiagnosticCode::BadSpan.loss(format!("a span is lost: {reason}"))),
                }
            }
        }
        Ok(())
    })?;
    if batch.spans.is_empty() && batch.diagnostics.is_empty() {
        return Ok(None);
    }
    batch.repair();
    let name = resource.get("service.name").and_then(Value::as_str).unwrap_or("unknown_service").to_owned();
    let mut labels = labels(&resource);
    labels.insert(SERVICE_NAME.to_owned(), name.clone());
    batch.metadata.insert("resource".to_owned(), resource.into());
    let digest = digest_of([resource_spans.bytes()]);
    Ok(Some(Push { format: "otlp", name, labels, digest, batch, running_totals: Vec::new() }))
}

/// Makes labels of a resource's short scalar attributes. The `service.` ones come first, so that they always fit.
fn labels(resource: &Map<String, Value>) -> Labels {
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
    labels.into_iter().take(MAX_LABELS).collect()
}

fn record(recorder: &Recorder, track: TrackId, scope: &str, span: trace::Span) {
    let trace_id = hex(&span.trace_id);
    let span_id = hex(&span.span_id);
    for event in span.events {
        let mut attributes = to_map(event.attributes);
        attributes.insert("trace_id".to_owned(), trace_id.as_str().into());
        attributes.insert("span_id".to_owned(), span_id.as_str().into());
        recorder.push(Message {
            time_ns: time_ns(event.time_unix_nano),
            track: Some(track),
            level: (event.name == "exception").then_some(Level::Error),
            text: event.name,
            attributes: to_attributes(attributes),
            ..Message::default()
        });
    }

    // OpenTelemetry prescribes these attribute names for formats that have no fields for such facts.
    let mut attributes = to_map(span.attributes);
    let mut add = |name: &str, value: Value| attributes.insert(name.to_owned(), value);
    add("trace_id", trace_id.into());
    if let Some(kind) = (span.kind as usize).checked_sub(1).and_then(|index| KINDS.get(index)) {
        add("span.kind", (*kind).into());
    }
    if let Some(trace::Status { code: code @ (1 | 2), message }) = span.status {
        add("otel.status_code", if code == 1 { "OK" } else { "ERROR" }.into());
        if !message.is_empty() {
            add("otel.status_description", message.into());
        }
    }
    if !span.links.is_empty() {
        let link = |trace::span::Link { trace_id, span_id, attributes, .. }| {
            let attributes = to_map(attributes);
            json!({"trace_id": hex(&trace_id), "span_id": hex(&span_id), "attributes": attributes})
        };
        add("otel.links", span.links.into_iter().map(link).collect());
    }

    let start_ns = time_ns(span.start_time_unix_nano);
    let id = |bytes: Vec<u8>| bytes.try_into().ok().map(u64::from_be_bytes).filter(|id| *id != 0);
    let parent_id = id(span.parent_span_id);
    let id = id(span.span_id);
    let attributes = to_attributes(attributes);
    recorder.push(Span {
        track,
        site: recorder.site(&Site { category: scope.to_owned(), ..Site::named(span.name) }),
        start_ns,
        duration_ns: start_ns.zip(time_ns(span.end_time_unix_nano)).map(|(start_ns, end_ns)| end_ns - start_ns),
        detail: SpanDetail { id, parent_id, attributes, ..SpanDetail::default() }.boxed(),
        ..Span::default()
    });
}

/// OTLP writes 0 for a time that was not set.
fn time_ns(unix_ns: u64) -> Option<i64> {
    i64::try_from(unix_ns).ok().filter(|unix_ns| *unix_ns > 0)
}

/// Both decoders bound the depth of this recursion.
fn to_map(pairs: Vec<KeyValue>) -> Map<String, Value> {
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
        // Only OTLP's profiles have a table of strings to index.
        Some(Typed::StringValueStrindex(_)) | None => Value::Null,
    }
}

fn to_attributes(pairs: Map<String, Value>) -> Attributes {
    Attributes::from_stored(if pairs.is_empty() { String::new() } else { Value::Object(pairs).to_string() })
}

/// An id has at most 16 bytes. A longer one is cut, since every event of its span repeats it.
fn hex(id: &[u8]) -> String {
    let digits = id.iter().take(16).flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_may_have_nulls_and_unknown_fields_and_a_span_that_nests_too_deep_is_lost_alone() {
        let nested = (0..50).fold(json!({}), |inner, _| json!({"arrayValue": {"values": [inner]}}));
        let good = json!({"traceId": "aB", "parentSpanId": null, "new": nested, "attributes": [
            {"key": "list", "value": {"arrayValue": {}}},
            {"key": "ratio", "value": {"doubleValue": "-Infinity", "boolValue": null}},
        ]});
        let deep = json!({"attributes": [{"value": nested}]});
        let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [deep, good]}]}]});
        let mut pushes = Pushes::new(Default::default());
        read(&mut pushes, &request.to_string().into(), true).unwrap();

        let batch = &pushes.read[0].batch;
        assert_eq!((batch.spans.len(), batch.diagnostics[0].code.as_str()), (1, "bad_span"));
        let attributes = &batch.spans[0].detail.as_ref().unwrap().attributes;
        assert_eq!(attributes.as_json(), r#"{"list":[],"ratio":"-inf","trace_id":"ab"}"#);
    }
}
