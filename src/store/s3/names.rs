//! What other engines need beside the blocks: the session and the names of its ids, as a JSON object on each line.
//!
//! docs/storage.md documents the fields, so none may be renamed.

use serde_json::{Value, json};

use crate::error::Result;
use crate::store::{Purpose, Snapshot};

/// `sessions` is written last, so a session that is listed there has all its names.
pub const TABLES: [&str; 5] = ["sites", "tracks", "counters", "metrics", "sessions"];

/// In the order of [`TABLES`].
pub fn tables(snapshot: &Snapshot) -> Result<[String; 5]> {
    let session = &snapshot.session;
    let catalog = snapshot.decode_catalog(Purpose::Read)?;
    let sites = catalog.sites().map(|(id, site)| {
        json!({"site": id, "name": site.name, "function": site.function, "file": site.file, "line": site.line,
            "category": site.category, "inlined_into": site.inlined_into})
    });
    let tracks = catalog.tracks().map(|(id, track)| {
        json!({"track": id, "name": track.name, "kind": track.kind, "process": track.process, "pid": track.pid,
            "tid": track.tid})
    });
    let counters =
        catalog.counters().map(|(id, counter)| json!({"counter": id, "name": counter.name, "unit": counter.unit}));
    let metrics = catalog
        .metrics()
        .map(|(id, metric)| json!({"metric": id, "name": metric.name, "unit": metric.unit, "kind": metric.kind}));
    let record = json!({"name": session.name, "labels": session.effective_labels(), "format": session.format,
        "state": session.state(), "end_reason": session.end_reason(), "created_at": session.created_at,
        "started_at": session.started_at(), "duration_ns": session.duration_ns()});
    Ok([lines(sites), lines(tracks), lines(counters), lines(metrics), lines([record])])
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| row.to_string() + "\n").collect()
}
