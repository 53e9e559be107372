//! Protobuf to the model.

use prost::Message as _;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use strum::VariantArray;

use super::{check_records, proto, unreadable};
use crate::*;

type Result<T> = std::result::Result<T, InputError>;

/// In the order of their numbers in the schema.
pub const SEVERITIES: [Severity; 3] = [Severity::Warning, Severity::Info, Severity::Error];

/// Counts a batch's records without building them, since two bytes on the wire can become a whole record in memory.
pub fn count_records(mut bytes: &[u8]) -> Result<usize> {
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

pub fn decode(bytes: &[u8]) -> Result<Batch> {
    let wire = proto::Batch::decode(bytes).map_err(not_protobuf)?;
    if !wire.replaces_open_spans && !wire.open_spans.is_empty() {
        return Err(unreadable("open_spans needs replaces_open_spans"));
    }
    if !wire.replaces_open_spans && !wire.open_intervals.is_empty() {
        return Err(unreadable("open_intervals needs replaces_open_spans"));
    }
    if wire.earlier_blocks.len() > EarlierBlocks::MAX {
        return Err(unreadable(format!("earlier_blocks has more than {} rows", EarlierBlocks::MAX)));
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
        earlier_blocks: rows(wire.earlier_blocks, earlier_blocks)?,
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

fn rows<W, M>(rows: Vec<W>, convert: impl Fn(W) -> Result<M>) -> Result<Vec<M>> {
    rows.into_iter().map(convert).collect()
}

fn attributes(json: &str) -> Result<Attributes> {
    Attributes::from_json(json).map_err(unreadable)
}

fn stack(ids: Vec<u32>) -> Vec<SiteId> {
    ids.into_iter().map(SiteId).collect()
}

fn depth(depth: u32) -> Result<u16> {
    depth.try_into().map_err(|_| unreadable(format!("a depth of {depth} is more than {}", u16::MAX)))
}

fn variant<T: Copy>(field: &str, all: &[T], number: i32) -> Result<T> {
    let known = usize::try_from(number).ok().and_then(|index| all.get(index));
    known.copied().ok_or_else(|| unreadable(format!("{field} has the unknown value {number}")))
}

fn check_lengths(message: &str, rows: usize, required: &[(&str, usize)], optional: &[(&str, usize)]) -> Result<()> {
    check_records(rows)?;
    let given = optional.iter().filter(|(_, length)| *length > 0);
    match required.iter().chain(given).find(|(_, length)| *length != rows) {
        Some((column, length)) => Err(unreadable(format!("{message}.{column} has {length} entries, not {rows}"))),
        None => Ok(()),
    }
}

fn span_columns(columns: proto::SpanColumns) -> Result<Vec<Span>> {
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

fn point_columns(columns: proto::PointColumns) -> Result<Vec<Point>> {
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

fn track(row: proto::Track) -> Result<(TrackId, Track)> {
    let kind = variant("Track.kind", TrackKind::VARIANTS, row.kind)?;
    Ok((TrackId(row.id), Track { name: row.name, kind, process: row.process, pid: row.pid, tid: row.tid }))
}

fn site(row: proto::Site) -> Result<(SiteId, Site)> {
    let proto::Site { id, name, function, file, line, category, inlined_into, attributes_json } = row;
    let inlined_into = inlined_into.map(SiteId);
    let attributes = attributes(&attributes_json)?;
    Ok((SiteId(id), Site { name, function, file, line, category, inlined_into, attributes }))
}

fn metric(row: proto::Metric) -> Result<(MetricId, Metric)> {
    let proto::Metric { id, name, unit, is_snapshot, is_default, profile_type } = row;
    let kind = if is_snapshot { MetricKind::Snapshot } else { MetricKind::Sum };
    Ok((MetricId(id), Metric { name, unit, kind, is_default, profile_type }))
}

fn span(row: proto::Span) -> Result<Span> {
    let proto::Span { track, site, start_ns, duration_ns, self_ns, open, name, id, parent_id, .. } = row;
    let attributes = attributes(&row.attributes_json)?;
    let detail = SpanDetail { name, attributes, stack: stack(row.stack), id, parent_id }.boxed();
    let depth = row.depth.map(depth).transpose()?;
    Ok(Span { track: TrackId(track), site: SiteId(site), start_ns, duration_ns, self_ns, depth, open, detail })
}

fn interval(row: proto::Interval) -> Result<Interval> {
    let proto::Interval { kind, site, track, start_ns, duration_ns, attributes_json } = row;
    let kind = variant("Interval.kind", IntervalKind::VARIANTS, kind)?;
    let attributes = attributes(&attributes_json)?;
    Ok(Interval { kind, site: SiteId(site), track: track.map(TrackId), start_ns, duration_ns, attributes })
}

fn message(row: proto::Message) -> Result<Message> {
    let proto::Message { time_ns, track, text, level, is_output, attributes_json, stack: sites } = row;
    let level = level.map(|level| variant("Message.level", &Level::ALL, level)).transpose()?;
    let attributes = attributes(&attributes_json)?;
    Ok(Message { time_ns, track: track.map(TrackId), text, level, is_output, attributes, stack: stack(sites) })
}

fn sample(row: proto::Sample) -> Result<Sample> {
    let proto::Sample { time_ns, track, stack: sites, metrics, values, labels_json } = row;
    check_lengths("Sample", metrics.len(), &[("values", values.len())], &[])?;
    let values = metrics.into_iter().map(MetricId).zip(values).collect();
    Ok(Sample { time_ns, track: track.map(TrackId), stack: stack(sites), values, labels: attributes(&labels_json)? })
}

fn flow(row: proto::Flow) -> Result<Flow> {
    let end = |end: Option<proto::flow::End>| {
        let end = end.ok_or_else(|| unreadable("a flow needs both from and to"))?;
        Result::Ok(FlowEnd { track: TrackId(end.track), time_ns: end.time_ns, span_id: end.span_id })
    };
    Ok(Flow { name: row.name, from: end(row.from)?, to: end(row.to)? })
}

fn step(row: proto::Step) -> Result<Step> {
    let proto::Step { index, time_ns, track, site, depth: levels, variables_json } = row;
    let depth = depth(levels)?;
    let variables = attributes(&variables_json)?;
    Ok(Step { index, time_ns, track: TrackId(track), site: SiteId(site), depth, variables })
}

fn dispatch(row: proto::Dispatch) -> Result<Dispatch> {
    let proto::Dispatch { site, track, start_ns, duration_ns, grid, workgroup, counters, values, .. } = row;
    check_lengths("Dispatch", counters.len(), &[("values", values.len())], &[])?;
    let track = track.map(TrackId);
    let counters = counters.into_iter().map(CounterId).zip(values).collect();
    let attributes = attributes(&row.attributes_json)?;
    Ok(Dispatch { site: SiteId(site), track, start_ns, duration_ns, grid, workgroup, counters, attributes })
}

fn allocation(row: proto::Allocation) -> Result<Allocation> {
    let proto::Allocation { pool, time_ns, track, address, bytes, is_free, stack: sites } = row;
    let track = track.map(TrackId);
    Ok(Allocation { pool: CounterId(pool), time_ns, track, address, bytes, is_free, stack: stack(sites) })
}

fn earlier_blocks(row: proto::EarlierBlocks) -> Result<EarlierBlocks> {
    let proto::EarlierBlocks { pool, stack: sites, blocks, bytes } = row;
    Ok(EarlierBlocks { pool: CounterId(pool), stack: stack(sites), blocks, bytes })
}

fn diagnostic(row: proto::Diagnostic) -> Result<Diagnostic> {
    let proto::Diagnostic { severity, code, message, count, data_lost } = row;
    let severity = variant("Diagnostic.severity", &SEVERITIES, severity)?;
    Ok(Diagnostic { severity, code: code.into(), message, count: count.max(1), data_lost, file: None })
}
