//! Protobuf to the model.

use prost::Message as _;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::{check_records, proto, unreadable};
use crate::{
    Allocation, Attributes, Batch, Counter, CounterId, Diagnostic, Dispatch, Flow, FlowEnd, InputError, Interval,
    IntervalKind, Level, Message, Metric, MetricId, MetricKind, Point, Sample, Severity, Site, SiteId, Source, Span,
    SpanDetail, Step, Track, TrackId, TrackKind,
};

/// In the order of their numbers in the schema.
pub const TRACK_KINDS: [TrackKind; 5] =
    [TrackKind::Thread, TrackKind::Fiber, TrackKind::Gpu, TrackKind::Async, TrackKind::Linked];
pub const SEVERITIES: [Severity; 3] = [Severity::Warning, Severity::Info, Severity::Error];

/// Counts a batch's records without building them, since two bytes on the wire can become a whole record in memory.
pub fn count_records(mut bytes: &[u8]) -> Result<usize, InputError> {
    let mut records = 0;
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes).map_err(not_protobuf)?;
        skip_field(wire_type, tag, &mut bytes, DecodeContext::default()).map_err(not_protobuf)?;
        records += 1;
    }
    Ok(records)
}

fn not_protobuf(error: prost::DecodeError) -> InputError {
    unreadable(format!("it is neither a JSON object nor a tracedock.v1.Batch ({error})"))
}

pub fn decode(bytes: &[u8]) -> Result<Batch, InputError> {
    let wire = proto::Batch::decode(bytes).map_err(not_protobuf)?;
    if !wire.replaces_open_spans && !wire.open_spans.is_empty() {
        return Err(unreadable("open_spans needs replaces_open_spans"));
    }
    if !wire.replaces_open_spans && !wire.open_intervals.is_empty() {
        return Err(unreadable("open_intervals needs replaces_open_spans"));
    }
    let mut batch = Batch {
        self_contained: wire.self_contained,
        tracks: rows(wire.tracks, track)?,
        sites: rows(wire.sites, site)?,
        counters: rows(wire.counters, |row| Ok((CounterId(row.id), Counter::new(row.name, row.unit))))?,
        metrics: rows(wire.metrics, metric)?,
        spans: span_columns(wire.spans.unwrap_or_default())?,
        intervals: rows(wire.intervals, interval)?,
        messages: rows(wire.messages, message)?,
        points: point_columns(wire.points.unwrap_or_default())?,
        samples: rows(wire.samples, sample)?,
        flows: rows(wire.flows, flow)?,
        steps: rows(wire.steps, step)?,
        dispatches: rows(wire.dispatches, dispatch)?,
        allocations: rows(wire.allocations, allocation)?,
        sources: rows(wire.sources, |row| Ok(Source { file: row.file, text: row.text }))?,
        open_spans: wire.replaces_open_spans.then(|| rows(wire.open_spans, span)).transpose()?,
        open_intervals: rows(wire.open_intervals, interval)?,
        diagnostics: Default::default(),
        metadata: attributes(&wire.metadata_json)?.to_map().into_iter().collect(),
        metadata_is_content: wire.metadata_is_content,
        started_at_unix_ns: wire.started_at_unix_ns,
        duration_ns: wire.duration_ns,
    };
    batch.spans.append(&mut rows(wire.span_rows, span)?);
    batch.diagnostics.extend(rows(wire.diagnostics, diagnostic)?);
    Ok(batch)
}

fn rows<W, M>(rows: Vec<W>, convert: impl Fn(W) -> Result<M, InputError>) -> Result<Vec<M>, InputError> {
    rows.into_iter().map(convert).collect()
}

fn attributes(json: &str) -> Result<Attributes, InputError> {
    Attributes::from_json(json).map_err(unreadable)
}

fn stack(ids: Vec<u32>) -> Vec<SiteId> {
    ids.into_iter().map(SiteId).collect()
}

fn depth(depth: u32) -> Result<u16, InputError> {
    depth.try_into().map_err(|_| unreadable(format!("a depth of {depth} is more than {}", u16::MAX)))
}

fn variant<T: Copy>(field: &str, all: &[T], number: i32) -> Result<T, InputError> {
    let known = usize::try_from(number).ok().and_then(|index| all.get(index));
    known.copied().ok_or_else(|| unreadable(format!("{field} has the unknown value {number}")))
}

fn check_lengths(
    message: &str,
    rows: usize,
    required: &[(&str, usize)],
    optional: &[(&str, usize)],
) -> Result<(), InputError> {
    check_records(rows)?;
    let given = optional.iter().filter(|(_, length)| *length > 0);
    match required.iter().chain(given).find(|(_, length)| *length != rows) {
        Some((column, length)) => Err(unreadable(format!("{message}.{column} has {length} entries, not {rows}"))),
        None => Ok(()),
    }
}

fn span_columns(columns: proto::SpanColumns) -> Result<Vec<Span>, InputError> {
    let proto::SpanColumns { track, site, start_delta_ns, duration_ns, depth: depths, self_ns } = columns;
    let required = [("site", site.len()), ("start_delta_ns", start_delta_ns.len()), ("duration_ns", duration_ns.len())];
    check_lengths("spans", track.len(), &required, &[("depth", depths.len()), ("self_ns", self_ns.len())])?;
    let mut spans = Vec::with_capacity(track.len());
    let mut start_ns = 0i64;
    for row in 0..track.len() {
        start_ns = start_ns.wrapping_add(start_delta_ns[row]);
        spans.push(Span {
            depth: depths.get(row).copied().map(depth).transpose()?,
            self_ns: self_ns.get(row).copied(),
            ..Span::new(TrackId(track[row]), SiteId(site[row]), start_ns, duration_ns[row])
        });
    }
    Ok(spans)
}

fn point_columns(columns: proto::PointColumns) -> Result<Vec<Point>, InputError> {
    let proto::PointColumns { counter, time_delta_ns, value, builtin, untimed } = columns;
    let required = [("time_delta_ns", time_delta_ns.len()), ("value", value.len())];
    check_lengths("points", counter.len(), &required, &[("builtin", builtin.len()), ("untimed", untimed.len())])?;
    let mut time_ns = 0i64;
    let point = |row: usize| {
        time_ns = time_ns.wrapping_add(time_delta_ns[row]);
        Point {
            counter: CounterId(counter[row]),
            time_ns: (untimed.get(row) != Some(&true)).then_some(time_ns),
            value: value[row],
            builtin: builtin.get(row) == Some(&true),
        }
    };
    Ok((0..counter.len()).map(point).collect())
}

fn track(row: proto::Track) -> Result<(TrackId, Track), InputError> {
    let kind = variant("Track.kind", &TRACK_KINDS, row.kind)?;
    Ok((TrackId(row.id), Track { name: row.name, kind, process: row.process, pid: row.pid, tid: row.tid }))
}

fn site(row: proto::Site) -> Result<(SiteId, Site), InputError> {
    let site = Site {
        function: row.function,
        category: row.category,
        inlined_into: row.inlined_into.map(SiteId),
        attributes: attributes(&row.attributes_json)?,
        ..Site::at(row.name, row.file, row.line)
    };
    Ok((SiteId(row.id), site))
}

fn metric(row: proto::Metric) -> Result<(MetricId, Metric), InputError> {
    let proto::Metric { id, name, unit, is_snapshot, is_default, profile_type } = row;
    let kind = if is_snapshot { MetricKind::Snapshot } else { MetricKind::Sum };
    Ok((MetricId(id), Metric { name, unit, kind, is_default, profile_type }))
}

fn span(row: proto::Span) -> Result<Span, InputError> {
    let detail = SpanDetail {
        name: row.name,
        attributes: attributes(&row.attributes_json)?,
        stack: stack(row.stack),
        id: row.id,
        parent_id: row.parent_id,
    };
    Ok(Span {
        track: TrackId(row.track),
        site: SiteId(row.site),
        start_ns: row.start_ns,
        duration_ns: row.duration_ns,
        self_ns: row.self_ns,
        depth: row.depth.map(depth).transpose()?,
        open: row.open,
        detail: detail.boxed(),
    })
}

fn interval(row: proto::Interval) -> Result<Interval, InputError> {
    Ok(Interval {
        kind: variant("Interval.kind", &IntervalKind::ALL, row.kind)?,
        site: SiteId(row.site),
        track: row.track.map(TrackId),
        start_ns: row.start_ns,
        duration_ns: row.duration_ns,
        attributes: attributes(&row.attributes_json)?,
    })
}

fn message(row: proto::Message) -> Result<Message, InputError> {
    Ok(Message {
        time_ns: row.time_ns,
        track: row.track.map(TrackId),
        text: row.text,
        level: row.level.map(|level| variant("Message.level", &Level::ALL, level)).transpose()?,
        is_output: row.is_output,
        attributes: attributes(&row.attributes_json)?,
        stack: stack(row.stack),
    })
}

fn sample(row: proto::Sample) -> Result<Sample, InputError> {
    check_lengths("Sample", row.metrics.len(), &[("values", row.values.len())], &[])?;
    Ok(Sample {
        time_ns: row.time_ns,
        track: row.track.map(TrackId),
        stack: stack(row.stack),
        values: row.metrics.into_iter().map(MetricId).zip(row.values).collect(),
        labels: attributes(&row.labels_json)?,
    })
}

fn flow(row: proto::Flow) -> Result<Flow, InputError> {
    let end = |end: Option<proto::flow::End>| {
        let end = end.ok_or_else(|| unreadable("a flow needs both from and to"))?;
        Ok::<_, InputError>(FlowEnd { track: TrackId(end.track), time_ns: end.time_ns, span_id: end.span_id })
    };
    Ok(Flow { name: row.name, from: end(row.from)?, to: end(row.to)? })
}

fn step(row: proto::Step) -> Result<Step, InputError> {
    Ok(Step {
        index: row.index,
        time_ns: row.time_ns,
        track: TrackId(row.track),
        site: SiteId(row.site),
        depth: depth(row.depth)?,
        variables: attributes(&row.variables_json)?,
    })
}

fn dispatch(row: proto::Dispatch) -> Result<Dispatch, InputError> {
    check_lengths("Dispatch", row.counters.len(), &[("values", row.values.len())], &[])?;
    Ok(Dispatch {
        site: SiteId(row.site),
        track: row.track.map(TrackId),
        start_ns: row.start_ns,
        duration_ns: row.duration_ns,
        grid: row.grid,
        workgroup: row.workgroup,
        counters: row.counters.into_iter().map(CounterId).zip(row.values).collect(),
        attributes: attributes(&row.attributes_json)?,
    })
}

fn allocation(row: proto::Allocation) -> Result<Allocation, InputError> {
    Ok(Allocation {
        pool: CounterId(row.pool),
        time_ns: row.time_ns,
        track: row.track.map(TrackId),
        address: row.address,
        bytes: row.bytes,
        is_free: row.is_free,
        stack: stack(row.stack),
    })
}

fn diagnostic(row: proto::Diagnostic) -> Result<Diagnostic, InputError> {
    Ok(Diagnostic {
        severity: variant("Diagnostic.severity", &SEVERITIES, row.severity)?,
        code: row.code.into(),
        message: row.message,
        count: row.count.max(1),
        data_lost: row.data_lost,
        file: None,
    })
}
