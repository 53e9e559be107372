//! An `ExportTraceServiceRequest`. Each resource becomes one push.

use bytes::Bytes;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use serde_json::{Value, json};
use tracedock_model::{DiagnosticCode, InputError, Level, Message, Site, Span, SpanDetail, Track, TrackId, TrackKind};

use super::parts::check_parts;
use super::raw::{Field, RESOURCE, Raw, SCOPE};
use super::values::{hex, labels, time_ns, to_attributes, to_map};
use super::{FORMAT, UNKNOWN_SERVICE};
use crate::Recorder;
use crate::push::counts::Failures;
use crate::push::{Push, Pushes, digest_of, invalid};

const RESOURCE_SPANS: Field = (1, "resourceSpans");
const SCOPE_SPANS: Field = (2, "scopeSpans");
const SPANS: Field = (2, "spans");
const KINDS: [&str; 5] = ["internal", "server", "client", "producer", "consumer"];

pub fn read(pushes: &mut Pushes, body: &Bytes, is_json: bool) -> Result<(), InputError> {
    let body = pushes.inflate(body)?;
    let request = Raw::new(&body, is_json);
    check_parts(request, &[RESOURCE_SPANS, SCOPE_SPANS, SPANS], &pushes.limits)?;
    let mut failures = Failures::default();
    for resource_spans in request.list(RESOURCE_SPANS)? {
        let resource_spans = resource_spans?;
        match read_resource(pushes, resource_spans, &mut failures) {
            Ok(Some(push)) => pushes.add(Ok(push)),
            Ok(None) => {}
            Err(error) => pushes.refuse(error, resource_spans.count(&[SCOPE_SPANS, SPANS])),
        }
    }
    Ok(())
}

/// Returns `None` for a resource that has no spans.
fn read_resource(
    pushes: &mut Pushes,
    resource_spans: Raw,
    failures: &mut Failures,
) -> Result<Option<Push>, InputError> {
    let resource = to_map(resource_spans.message(RESOURCE)?.decode::<Resource>().map_err(invalid)?.attributes);
    let mut batch = pushes.record(|recorder| {
        let track = recorder.track(&Track::new("traces", TrackKind::Linked));
        for scope_spans in resource_spans.list(SCOPE_SPANS)? {
            let scope_spans = scope_spans?;
            let scope = scope_spans.message(SCOPE)?.decode::<InstrumentationScope>().map_err(invalid)?;
            for span in scope_spans.list(SPANS)?.take_while(|_| recorder.stopped().is_none()) {
                match decode_span(recorder, span?) {
                    Ok(span) => record(recorder, track, &scope.name, span),
                    Err(reason) => {
                        failures.report(recorder, DiagnosticCode::BadSpan.loss(format!("a span is lost: {reason}")))
                    }
                }
            }
        }
        Ok(())
    })?;
    if batch.spans.is_empty() && batch.diagnostics.is_empty() {
        return Ok(None);
    }
    batch.repair();
    let name = resource.get("service.name").and_then(Value::as_str).unwrap_or(UNKNOWN_SERVICE).to_owned();
    let labels = labels(&name, &resource);
    batch.metadata.insert("resource".to_owned(), resource.into());
    let digest = digest_of([resource_spans.bytes()]);
    let items = batch.spans.len().max(1) as u64;
    Ok(Some(Push { format: FORMAT, name, labels, digest, batch, running_totals: Vec::new(), timing: None, items }))
}

/// The name is checked here, since the recorder would stop at it and lose the spans beside it.
fn decode_span(recorder: &Recorder, span: Raw) -> Result<trace::Span, String> {
    let span: trace::Span = span.decode()?;
    recorder.limits().check_name(&span.name).map_err(|limit| limit.to_string())?;
    Ok(span)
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

    fn read_attribute(value: &str) -> String {
        let span = format!(r#"{{"attributes": [{{"key": "a", "value": {value}}}], "startTimeUnixNano": 1.7e18}}"#);
        let request = format!(r#"{{"resourceSpans": [{{"resource": null, "scopeSpans": [{{"spans": [{span}]}}]}}]}}"#);
        let mut pushes = Pushes::new(Default::default());
        read(&mut pushes, &request.into(), true).unwrap();
        let Some(span) = pushes.read[0].batch.spans.first() else { return "lost".to_owned() };
        assert_eq!(span.start_ns, Some(1_700_000_000_000_000_000));
        serde_json::from_str::<Value>(span.detail.as_ref().unwrap().attributes.as_json()).unwrap()["a"].to_string()
    }

    #[test]
    fn json_values_are_read_in_every_spelling_and_keep_every_digit() {
        for (value, expected) in [
            (r#"{"intValue": 1e3}"#, "1000"),
            (r#"{"intValue": "-1.50E+1"}"#, "-15"),
            (r#"{"intValue": 9.007199254740993e15}"#, "9007199254740993"),
            (r#"{"intValue": 1200e-2}"#, "12"),
            (r#"{"intValue": -0.0}"#, "0"),
            (r#"{"intValue": "\u0037"}"#, "7"),
            (r#"{"intValue": 1e+21}"#, "1e+21"),
            (r#"{"intValue": 1.5}"#, "1.5"),
            (r#"{"intValue": "seven"}"#, "lost"),
            (r#"{"intValue": ""}"#, "lost"),
            (r#"{"intValue": null}"#, "null"),
            (r#"{"doubleValue": "2.5e-1"}"#, "0.25"),
            (r#"{"bytesValue": "-_8"}"#, r#""+/8=""#),
            (r#"{"stringValue": "cut \ud83d"}"#, "\"cut \u{fffd}\u{fffd}\u{fffd}\""),
            (r#"{"kvlistValue": {"values": null}}"#, "{}"),
            ("null", "null"),
        ] {
            assert_eq!(read_attribute(value), expected, "{value}");
        }
    }

    #[test]
    fn an_enumeration_may_be_given_by_its_name() {
        let spans = json!([
            {"kind": "SPAN_KIND_SERVER", "status": {"code": "STATUS_CODE_ERROR"}},
            {"kind": "3", "status": {"code": 1}},
            {"kind": "SPAN_KIND_NEW"},
        ]);
        let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
        let mut pushes = Pushes::new(Default::default());
        read(&mut pushes, &format!("{request:#}").into(), true).unwrap();
        let attributes = |span: &Span| span.detail.as_ref().unwrap().attributes.as_json().parse::<Value>().unwrap();
        let expected = json!([
            {"otel.status_code": "ERROR", "span.kind": "server", "trace_id": ""},
            {"otel.status_code": "OK", "span.kind": "client", "trace_id": ""},
            {"trace_id": ""},
        ]);
        assert_eq!(pushes.read[0].batch.spans.iter().map(attributes).collect::<Value>(), expected);
    }

    #[test]
    fn a_resource_that_is_refused_leaves_the_others_and_its_spans_are_counted() {
        let spans = json!([{"name": "a"}, {"name": "b"}]);
        let request = json!({"resourceSpans": [
            {"resource": {"attributes": 7}, "scopeSpans": [{"spans": spans}, {"spans": spans}]},
            {"scopeSpans": [{"scope": {"name": "x".repeat(70_000)}, "spans": spans}]},
            {"scopeSpans": [{"spans": [{"name": "x".repeat(70_000)}, {"name": "kept"}]}]},
        ]});
        let mut pushes = Pushes::new(Default::default());
        read(&mut pushes, &request.to_string().into(), true).unwrap();
        assert_eq!((pushes.refused, pushes.read.len(), pushes.read[0].batch.spans.len()), (6, 1, 1));
    }
}
