//! The JSON form of a batch, which has names where protobuf has ids. It becomes a self-contained batch.
//!
//! An unknown field is an error: a misspelt one would otherwise lose its data in silence.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Deserialize;

use super::unreadable;
use crate::*;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JsonBatch {
    spans: Vec<JsonSpan>,
    open_spans: Option<Vec<JsonSpan>>,
    messages: Vec<JsonMessage>,
    counters: Vec<JsonPoint>,
    samples: Vec<JsonSample>,
    flows: Vec<JsonFlow>,
    steps: Vec<JsonStep>,
    sources: Vec<Source>,
    diagnostics: Vec<Diagnostic>,
    metadata: Attributes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonSpan {
    name: String,
    track: Option<String>,
    start_ns: Option<i64>,
    duration_ns: Option<i64>,
    #[serde(default)]
    open: bool,
    #[serde(default)]
    function: String,
    #[serde(default)]
    file: String,
    #[serde(default)]
    line: u32,
    #[serde(default)]
    category: String,
    #[serde(default)]
    attributes: Attributes,
    depth: Option<u16>,
    self_ns: Option<i64>,
    id: Option<u64>,
    parent_id: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonMessage {
    text: String,
    time_ns: Option<i64>,
    track: Option<String>,
    level: Option<Level>,
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonPoint {
    name: String,
    #[serde(default)]
    unit: String,
    time_ns: Option<i64>,
    value: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonSample {
    /// Function names, leaf first.
    stack: Vec<String>,
    metric: Option<String>,
    unit: Option<String>,
    #[serde(default)]
    kind: MetricKind,
    value: Option<i64>,
    time_ns: Option<i64>,
    track: Option<String>,
    #[serde(default)]
    labels: Attributes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonFlow {
    #[serde(default)]
    name: String,
    from: JsonFlowEnd,
    to: JsonFlowEnd,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonFlowEnd {
    track: Option<String>,
    time_ns: i64,
    span_id: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonStep {
    index: i64,
    function: String,
    file: String,
    line: u32,
    time_ns: Option<i64>,
    track: Option<String>,
    #[serde(default)]
    depth: u16,
    #[serde(default)]
    variables: Attributes,
}

/// An upper bound on the number of records. Each is an object, and is at least as long as `{"name":""},`.
pub fn count_records(text: &[u8]) -> usize {
    memchr::memchr_iter(b'{', text).count().min(text.len() / 12).min(super::MAX_RECORDS)
}

pub fn decode(text: &[u8]) -> Result<Batch, InputError> {
    if text.trim_ascii_start().starts_with(b"[") {
        return Err(unreadable(r#"a JSON batch is an object, such as {"spans": [...]}"#));
    }
    let json: JsonBatch = serde_json::from_slice(text).map_err(unreadable)?;
    let mut names = Names::default();
    let metadata = json.metadata.to_map().into_iter().collect();
    let mut batch = Batch { self_contained: true, metadata, sources: json.sources, ..Batch::default() };
    batch.spans = json.spans.into_iter().map(|span| names.span(span)).collect();
    batch.open_spans = json.open_spans.map(|spans| spans.into_iter().map(|span| names.span(span)).collect());
    batch.diagnostics.extend(json.diagnostics);
    for JsonMessage { text, time_ns, track, level, attributes } in json.messages {
        let track = track.map(|name| names.track(Some(name)));
        batch.messages.push(Message { time_ns, track, text, level, attributes, ..Message::default() });
    }
    for JsonPoint { name, unit, time_ns, value } in json.counters {
        let counter = CounterId(number(&mut names.counters, Counter { name, unit }));
        batch.points.push(Point { counter, time_ns, value, builtin: false });
    }
    batch.samples = json.samples.into_iter().map(|sample| names.sample(sample)).collect();
    for JsonFlow { name, from, to } in json.flows {
        let mut end = |JsonFlowEnd { track, time_ns, span_id }| FlowEnd { track: names.track(track), time_ns, span_id };
        batch.flows.push(Flow { name, from: end(from), to: end(to) });
    }
    for JsonStep { index, function, file, line, time_ns, track, depth, variables } in json.steps {
        let site = SiteId(number(&mut names.sites, Site::at(function, file, line)));
        batch.steps.push(Step { index, time_ns, track: names.track(track), site, depth, variables });
    }
    batch.tracks = (0..).map(TrackId).zip(names.tracks).collect();
    batch.sites = (0..).map(SiteId).zip(names.sites).collect();
    batch.counters = (0..).map(CounterId).zip(names.counters).collect();
    batch.metrics = (0..).map(MetricId).zip(names.metrics).collect();
    Ok(batch)
}

/// Definitions in the order of first use, so that the catalog's ids come out the same each time the batch is read.
#[derive(Default)]
struct Names {
    tracks: IndexSet<Track, RandomState>,
    sites: IndexSet<Site, RandomState>,
    counters: IndexSet<Counter, RandomState>,
    metrics: IndexSet<Metric, RandomState>,
}

fn number<T: Eq + Hash>(known: &mut IndexSet<T, RandomState>, definition: T) -> u32 {
    known.insert_full(definition).0 as u32
}

impl Names {
    fn track(&mut self, name: Option<String>) -> TrackId {
        TrackId(number(&mut self.tracks, Track::new(name.unwrap_or_else(|| "main".to_owned()), TrackKind::Thread)))
    }

    fn span(&mut self, span: JsonSpan) -> Span {
        let JsonSpan { start_ns, duration_ns, self_ns, depth, open, attributes, id, parent_id, .. } = span;
        let site = Site::at(span.name, span.file, span.line);
        let site = SiteId(number(&mut self.sites, Site { function: span.function, category: span.category, ..site }));
        let detail = SpanDetail { attributes, id, parent_id, ..SpanDetail::default() }.boxed();
        Span { track: self.track(span.track), site, start_ns, duration_ns, self_ns, depth, open, detail }
    }

    fn sample(&mut self, sample: JsonSample) -> Sample {
        let metric =
            Metric::sum(sample.metric.as_deref().unwrap_or("samples"), sample.unit.as_deref().unwrap_or("count"));
        let metric = MetricId(number(&mut self.metrics, Metric { kind: sample.kind, ..metric }));
        Sample {
            time_ns: sample.time_ns,
            track: sample.track.map(|name| self.track(Some(name))),
            stack: sample.stack.into_iter().map(|name| SiteId(number(&mut self.sites, Site::named(name)))).collect(),
            values: vec![(metric, sample.value.unwrap_or(1))],
            labels: sample.labels,
        }
    }
}
