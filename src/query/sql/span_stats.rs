//! The rows of `span_stats`: from the stored rollups where those have them, and otherwise from each session's summary.

use std::collections::HashMap;
use std::io;

use tracedock_analysis::SpanRow;
use tracedock_model::Session;
use tracedock_sql::SpanStats;

use super::source::{StatementSource, is_changing};
use crate::error::Result;
use crate::query::engine::{Scope, View};
use crate::query::events::spans::totals::{Grouping, SpanTable};
use crate::store::StoredRollup;

pub fn read(
    source: &StatementSource,
    sessions: &[Session],
    needs_inclusive: bool,
    is_read_again: bool,
    visit: &mut dyn FnMut(&Session, SpanStats) -> io::Result<()>,
) -> Result<()> {
    let reader = &source.reader;
    let sessions = || sessions.iter().filter(|session| session.counts().spans > 0);
    let is_settled = |session: &&Session| !is_changing(session) && !source.is_pinned(session);
    let keys: Vec<_> = sessions().filter(is_settled).map(|session| session.key).collect();
    let rollups =
        if keys.is_empty() { HashMap::new() } else { reader.runtime.block_on(reader.store.rollups(&keys))? };
    let _rollups = reader.memory.hold(rollups.values().map(StoredRollup::bytes).sum())?;

    let suffices = |row: &SpanRow| !needs_inclusive || row.inclusive_ns() == row.total_ns;
    for session in sessions() {
        // If a rollup is damaged, the session itself still has the answer.
        let rows = rollups.get(&session.key).and_then(|stored| stored.open().ok()?.spans.all::<SpanRow>());
        if let Some(rows) = rows.filter(|rows| rows.iter().all(suffices)) {
            rows.into_iter().try_for_each(|row| visit(session, stats_of(row)))?;
        } else if let Some(view) = source.view(session, is_read_again)? {
            each_name(&view, needs_inclusive, |stats| visit(session, stats))?;
        }
    }
    Ok(())
}

fn each_name(view: &View, needs_inclusive: bool, mut visit: impl FnMut(SpanStats) -> io::Result<()>) -> Result<()> {
    let contents = &view.contents;
    if !needs_inclusive {
        let names = contents.by_name(&contents.summary.sites, |_| true);
        let mut rows = names.map(|(name, stats)| SpanRow::new(contents, name, &stats));
        return Ok(rows.try_for_each(|row| visit(stats_of(row)))?);
    }
    let table = SpanTable::new(view, &Scope::default(), Grouping::Name, &[], |_| true)?;
    view.pause_reading();
    for group in table.groups() {
        let sum = table.sum(group);
        let row = SpanRow::new(contents, &view.catalog().site(group[0]).name, &sum.stats);
        visit(SpanStats { inclusive_ns: sum.inclusive_ns, ..stats_of(row) })?;
    }
    Ok(())
}

fn stats_of(row: SpanRow) -> SpanStats {
    let times = row.times();
    SpanStats { count: row.count, self_ns: row.self_ns, times, inclusive_ns: row.inclusive_ns(), name: row.name }
}
