//! What other engines need beside the blocks: the session and the names of its ids, as a JSON object on each line.
//!
//! docs/storage.md documents the fields, so none may be renamed.

use serde_json::{Value, json};
use tracedock_analysis::Contents;
use tracedock_model::{Event, Interval, Span};

use crate::error::Result;
use crate::store::Snapshot;

/// `sessions` is written last, so a session that is listed there has all its names.
pub const TABLES: [&str; 5] = ["sites", "tracks", "counters", "metrics", "sessions"];

/// In the order of [`TABLES`].
pub fn tables(snapshot: &Snapshot) -> Result<[String; 5]> {
    let session = &snapshot.session;
    let Contents { catalog, summary, mut running, mut running_intervals, .. } = snapshot.contents()?;
    if session.is_cut() {
        // The next part of the recording has this work.
        running.clear();
        running_intervals.clear();
    }
    let sites = catalog.sites().map(|(id, site)| {
        json!({"site": id, "name": site.name, "function": site.function, "file": site.file, "line": site.line,
            "category": site.category, "inlined_into": site.inlined_into})
    });
    let tracks = catalog.tracks().map(|(id, track)| {
        let nesting_is_inferred = summary.tracks.get(id.0 as usize).is_some_and(|stats| stats.nesting_is_inferred);
        json!({"track": id, "name": track.name, "kind": track.kind, "process": track.process, "pid": track.pid,
            "tid": track.tid, "nesting_is_inferred": nesting_is_inferred})
    });
    let counters =
        catalog.counters().map(|(id, counter)| json!({"counter": id, "name": counter.name, "unit": counter.unit}));
    let metrics = catalog
        .metrics()
        .map(|(id, metric)| json!({"metric": id, "name": metric.name, "unit": metric.unit, "kind": metric.kind}));
    let is_settled = snapshot.tail.is_empty() && summary.spans_awaiting_nesting == 0;
    let open_spans: Vec<_> = running.iter().map(open_span).collect();
    let open_intervals: Vec<_> = running_intervals.iter().map(open_interval).collect();
    let record = json!({"name": session.name, "labels": session.effective_labels(), "format": session.format,
        "state": session.state(), "end_reason": session.end_reason(), "created_at": session.created_at,
        "started_at": session.started_at(), "duration_ns": session.duration_ns(), "is_settled": is_settled,
        "open_spans": open_spans, "open_intervals": open_intervals, "project": session.project, "sent_by": session.owner});
    Ok([lines(sites), lines(tracks), lines(counters), lines(metrics), lines([record])])
}

/// A running span is in no block, so it is given here, with the columns that a block would have.
fn open_span(span: &Span) -> Value {
    let detail = span.detail.as_deref();
    json!({"track": span.track, "site": span.site, "start_ns": span.start_ns, "depth": span.depth, "open": true,
        "name": detail.and_then(|detail| detail.name.as_deref()),
        "attributes": detail.map(|detail| detail.attributes.as_json()).filter(|json| !json.is_empty()),
        "stack": span.stack(), "id": detail.and_then(|detail| detail.id).map(u64::cast_signed),
        "parent_id": detail.and_then(|detail| detail.parent_id).map(u64::cast_signed)})
}

fn open_interval(interval: &Interval) -> Value {
    json!({"kind": interval.kind as u32, "site": interval.site, "track": interval.track, "start_ns": interval.start_ns,
        "attributes": Some(interval.attributes.as_json()).filter(|json| !json.is_empty())})
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| row.to_string() + "\n").collect()
}
