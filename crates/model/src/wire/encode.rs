//! The model to protobuf.

use prost::Message as _;

use super::decode::SEVERITIES;
use super::proto;
use crate::*;

pub fn encode(batch: &Batch) -> Vec<u8> {
    let (spans, span_rows) = spans(&batch.spans);
    let wire = proto::Batch {
        self_contained: batch.self_contained,
        tracks: rows(&batch.tracks, track),
        sites: rows(&batch.sites, site),
        counters: rows(&batch.counters, counter),
        metrics: rows(&batch.metrics, metric),
        spans: (!spans.track.is_empty()).then_some(spans),
        span_rows,
        points: (!batch.points.is_empty()).then(|| points(&batch.points)),
        messages: rows(&batch.messages, message),
        samples: rows(&batch.samples, sample),
        intervals: rows(&batch.intervals, interval),
        allocations: rows(&batch.allocations, allocation),
        flows: rows(&batch.flows, flow),
        steps: rows(&batch.steps, step),
        dispatches: rows(&batch.dispatches, dispatch),
        sources: rows(&batch.sources, |Source { file, text }| proto::Source { file: file.clone(), text: text.clone() }),
        replaces_open_spans: batch.open_spans.is_some(),
        open_spans: rows(batch.open_spans.as_deref().unwrap_or_default(), span),
        open_intervals: rows(&batch.open_intervals, interval),
        earlier_blocks: rows(&batch.earlier_blocks, earlier_blocks),
        diagnostics: rows(&batch.diagnostics, diagnostic),
        metadata_json: json(&batch.metadata.iter().fold(Attributes::new(), |all, (key, value)| all.with(key, value))),
        metadata_is_content: batch.metadata_is_content,
        started_at_unix_ns: batch.started_at_unix_ns,
        duration_ns: batch.duration_ns,
    };
    wire.encode_to_vec()
}

fn rows<M, W>(rows: &[M], convert: impl Fn(&M) -> W) -> Vec<W> {
    rows.iter().map(convert).collect()
}

fn json(attributes: &Attributes) -> String {
    attributes.as_json().to_owned()
}

fn stack(sites: &[SiteId]) -> Vec<u32> {
    rows(sites, |site| site.0)
}

fn spans(spans: &[Span]) -> (proto::SpanColumns, Vec<proto::Span>) {
    let mut columns = proto::SpanColumns::default();
    let mut others = Vec::new();
    let mut previous_ns = 0i64;
    // The nesting columns are filled for every span or for none, and the first span decides.
    let is_nested = spans.iter().find(|span| !span.open).is_some_and(|span| span.self_ns.is_some());
    for row in spans {
        let fits = row.detail.is_none() && row.depth.is_some() == is_nested && row.self_ns.is_some() == is_nested;
        let (Some(start_ns), Some(duration_ns), true) = (row.start_ns, row.duration_ns, fits) else {
            others.push(span(row));
            continue;
        };
        columns.track.push(row.track.0);
        columns.site.push(row.site.0);
        columns.start_delta_ns.push(start_ns.wrapping_sub(previous_ns));
        columns.duration_ns.push(duration_ns);
        columns.depth.extend(row.depth.map(u32::from));
        columns.self_ns.extend(row.self_ns);
        previous_ns = start_ns;
    }
    (columns, others)
}

fn points(points: &[Point]) -> proto::PointColumns {
    let flags = |flag: fn(&Point) -> bool| if points.iter().any(flag) { rows(points, flag) } else { Vec::new() };
    let mut previous_ns = 0i64;
    let delta = |point: &Point| {
        let time_ns = point.time_ns.unwrap_or(previous_ns);
        time_ns.wrapping_sub(std::mem::replace(&mut previous_ns, time_ns))
    };
    proto::PointColumns {
        counter: rows(points, |point| point.counter.0),
        time_delta_ns: points.iter().map(delta).collect(),
        value: rows(points, |point| point.value),
        builtin: flags(|point| point.builtin),
        untimed: flags(|point| point.time_ns.is_none()),
    }
}

fn track((id, track): &(TrackId, Track)) -> proto::Track {
    let Track { name, kind, process, pid, tid } = track.clone();
    proto::Track { id: id.0, name, kind: kind as i32, process, pid, tid }
}

fn site((id, site): &(SiteId, Site)) -> proto::Site {
    let Site { name, function, file, line, category, inlined_into, attributes } = site.clone();
    let inlined_into = inlined_into.map(|caller| caller.0);
    proto::Site { id: id.0, name, function, file, line, category, inlined_into, attributes_json: json(&attributes) }
}

fn counter((id, counter): &(CounterId, Counter)) -> proto::Counter {
    proto::Counter { id: id.0, name: counter.name.clone(), unit: counter.unit.clone() }
}

fn metric((id, metric): &(MetricId, Metric)) -> proto::Metric {
    let Metric { name, unit, kind, is_default, profile_type } = metric.clone();
    proto::Metric { id: id.0, name, unit, is_snapshot: kind == MetricKind::Snapshot, is_default, profile_type }
}

fn span(span: &Span) -> proto::Span {
    let SpanDetail { name, attributes, stack: sites, id, parent_id } =
        span.detail.as_deref().cloned().unwrap_or_default();
    proto::Span {
        track: span.track.0,
        site: span.site.0,
        start_ns: span.start_ns,
        duration_ns: span.duration_ns,
        depth: span.depth.map(u32::from),
        self_ns: span.self_ns,
        open: span.open,
        name,
        attributes_json: json(&attributes),
        stack: stack(&sites),
        id,
        parent_id,
    }
}

fn interval(interval: &Interval) -> proto::Interval {
    let Interval { kind, site, track, start_ns, duration_ns, ref attributes } = *interval;
    let track = track.map(|track| track.0);
    proto::Interval { kind: kind as i32, site: site.0, track, start_ns, duration_ns, attributes_json: json(attributes) }
}

fn message(message: &Message) -> proto::Message {
    let Message { time_ns, track, ref text, level, is_output, ref attributes, stack: ref sites } = *message;
    let track = track.map(|track| track.0);
    let level = level.map(|level| level as i32);
    let attributes_json = json(attributes);
    proto::Message { time_ns, track, text: text.clone(), level, is_output, attributes_json, stack: stack(sites) }
}

fn sample(sample: &Sample) -> proto::Sample {
    let Sample { time_ns, track, stack: ref sites, ref values, ref labels } = *sample;
    let track = track.map(|track| track.0);
    let (metrics, values) = values.iter().map(|&(metric, value)| (metric.0, value)).unzip();
    proto::Sample { time_ns, track, stack: stack(sites), metrics, values, labels_json: json(labels) }
}

fn flow(flow: &Flow) -> proto::Flow {
    let end = |FlowEnd { track, time_ns, span_id }| Some(proto::flow::End { track: track.0, time_ns, span_id });
    proto::Flow { name: flow.name.clone(), from: end(flow.from), to: end(flow.to) }
}

fn step(step: &Step) -> proto::Step {
    let Step { index, time_ns, track, site, depth, ref variables } = *step;
    proto::Step { index, time_ns, track: track.0, site: site.0, depth: depth.into(), variables_json: json(variables) }
}

fn dispatch(dispatch: &Dispatch) -> proto::Dispatch {
    let Dispatch { site, track, start_ns, duration_ns, grid, workgroup, counters, attributes } = dispatch.clone();
    let track = track.map(|track| track.0);
    let (counters, values) = counters.into_iter().map(|(counter, value)| (counter.0, value)).unzip();
    let attributes_json = json(&attributes);
    proto::Dispatch { site: site.0, track, start_ns, duration_ns, grid, workgroup, counters, values, attributes_json }
}

fn allocation(allocation: &Allocation) -> proto::Allocation {
    let Allocation { pool, time_ns, track, address, bytes, is_free, stack: ref sites } = *allocation;
    let track = track.map(|track| track.0);
    proto::Allocation { pool: pool.0, time_ns, track, address, bytes, is_free, stack: stack(sites) }
}

fn earlier_blocks(earlier: &EarlierBlocks) -> proto::EarlierBlocks {
    let EarlierBlocks { pool, stack: ref sites, blocks, bytes } = *earlier;
    proto::EarlierBlocks { pool: pool.0, stack: stack(sites), blocks, bytes }
}

fn diagnostic(diagnostic: &Diagnostic) -> proto::Diagnostic {
    let Diagnostic { severity, code, message, count, data_lost, file: _ } = diagnostic.clone();
    let severity = SEVERITIES.iter().position(|known| *known == severity).expect("the list holds every severity");
    proto::Diagnostic { severity: severity as i32, code: code.into(), message, count, data_lost }
}
