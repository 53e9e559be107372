//! Blocks of plain spans go from columns to columns, which is several times as fast as a row at a time.
//!
//! Only the numbers differ from span to span. Every other cell follows from the site or the track, so a row is made
//! for each of those that the block has, and its cells are copied.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use itertools::Itertools;
use tracedock_blocks::{PlainSpans, SpanColumns};
use tracedock_model::{SiteId, Span, TrackId};

use super::SpanReader;
use crate::tables::frames::FRAME;
use crate::tables::rows::{Columns, Output, batch};

const SITE_COLUMNS: [&str; 5] = ["name", "function", "file", "line", "category"];
const TRACK_COLUMNS: [&str; 4] = ["track", "process", "pid", "tid"];

pub fn wanted_columns(out: &Output) -> SpanColumns {
    SpanColumns {
        track: TRACK_COLUMNS.iter().any(|column| out.reads(column)),
        start_ns: out.reads("start_ns") || out.reads(FRAME),
        duration_ns: out.reads("duration_ns"),
        site: SITE_COLUMNS.iter().any(|column| out.reads(column)),
        depth: out.reads("depth"),
        self_ns: out.reads("self_ns"),
    }
}

pub fn add(reader: &SpanReader, spans: &PlainSpans, rows: usize, out: &mut Output) -> io::Result<()> {
    let wanted = wanted_columns(out);
    let at_site = |id| Span { site: SiteId(id), ..Span::default() };
    let on_track = |id| Span { track: TrackId(id), ..Span::default() };
    let sites = wanted.site.then(|| Dictionary::new(reader, &spans.site, at_site, out)).transpose()?;
    let tracks = wanted.track.then(|| Dictionary::new(reader, &spans.track, on_track, out)).transpose()?;
    let alike = Dictionary::new(reader, &vec![0; rows.min(out.batch_rows)], at_site, out)?;

    for first in (0..rows).step_by(out.batch_rows) {
        let range = first..rows.min(first + out.batch_rows);
        let numbers = |numbers: &[i64]| Arc::new(Int64Array::from(numbers[range.clone()].to_vec())) as ArrayRef;
        let column = |(index, name): (usize, &str)| match (name, &sites, &tracks, reader.frames) {
            ("start_ns", ..) => numbers(&spans.start_ns),
            ("duration_ns", ..) => numbers(&spans.duration_ns),
            ("self_ns", ..) => numbers(&spans.self_ns),
            ("depth", ..) => {
                Arc::new(Int64Array::from_iter_values(spans.depth[range.clone()].iter().map(|&it| it.into())))
            }
            (FRAME, _, _, Some(frames)) => {
                Arc::new(Int64Array::from_iter(spans.start_ns[range.clone()].iter().copied().map(frames.numbering())))
            }
            (name, Some(sites), ..) if SITE_COLUMNS.contains(&name) => sites.column(index, range.clone()),
            (name, _, Some(tracks), _) if TRACK_COLUMNS.contains(&name) => tracks.column(index, range.clone()),
            _ => alike.column(index, 0..range.len()),
        };
        let columns = out.schema.fields().iter().map(|field| field.name().as_str()).enumerate().map(column);
        out.add_batch(batch(&out.schema, columns.collect(), range.len()))?;
    }
    Ok(())
}

/// A row for each different id among some spans.
struct Dictionary {
    rows: RecordBatch,
    /// Each span's row.
    indexes: UInt32Array,
}

impl Dictionary {
    fn new(reader: &SpanReader, ids: &[i32], span_of: impl Fn(u32) -> Span, out: &mut Output) -> io::Result<Self> {
        // Ids are dense, so a table of those between the least and the greatest is no larger than the catalog.
        let (least, greatest) = ids.iter().copied().minmax().into_option().unwrap_or_default();
        let mut known = vec![None; greatest.abs_diff(least) as usize + 1];
        let mut spans = Vec::new();
        let indexes = ids.iter().map(|&id| {
            *known[id.abs_diff(least) as usize].get_or_insert_with(|| {
                spans.push(span_of(id as u32));
                spans.len() as u32 - 1
            })
        });
        let indexes = UInt32Array::from(Vec::from_iter(indexes));

        let mut columns = Columns::new(out.schema.clone(), out.positions);
        for span in &spans {
            let mut row = out.new_row();
            reader.fill(span, None, None, &mut row, out)?;
            columns.add(&row);
        }
        Ok(Self { rows: columns.take(), indexes })
    }

    fn column(&self, index: usize, spans: Range<usize>) -> ArrayRef {
        let indexes = self.indexes.slice(spans.start, spans.len());
        take(self.rows.column(index), &indexes, None).expect("each index is that of a row")
    }
}
