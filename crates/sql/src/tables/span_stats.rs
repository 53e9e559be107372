//! The table `span_stats`.

use std::io;

use datafusion::arrow::datatypes::Field;
use tracedock_model::{Cell, Row, Session, Times};

use super::SESSION_ID;
use super::rows::{Output, fields_of};
use crate::source::{Source, SpanStats};

const INCLUSIVE_NS: &str = "inclusive_ns";

pub fn fields() -> Vec<Field> {
    let mut row = Row::default();
    fill(String::new(), SpanStats::default(), &mut row);
    fields_of(&row)
}

pub fn add(source: &dyn Source, sessions: &[Session], is_read_again: bool, out: &mut Output) -> io::Result<()> {
    let mut row = out.new_row();
    source.span_stats(sessions, out.reads(INCLUSIVE_NS), is_read_again, &mut |session, stats| {
        fill(session.id.to_string(), stats, &mut row);
        out.add(&mut row)
    })
}

fn fill(session_id: String, stats: SpanStats, row: &mut Row) {
    let Times { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns } = stats.times;
    row.text(SESSION_ID, session_id);
    row.text("name", stats.name);
    let figures = [
        ("count", Some(stats.count as i64)),
        ("self_ns", stats.self_ns),
        ("total_ns", total_ns),
        ("mean_ns", mean_ns),
        ("min_ns", min_ns),
        ("max_ns", max_ns),
        ("p50_ns", p50_ns),
        ("p90_ns", p90_ns),
        ("p99_ns", p99_ns),
        (INCLUSIVE_NS, stats.inclusive_ns),
    ];
    row.cells.extend(figures.map(|(column, value)| (column, Cell::Integer(value))));
}
