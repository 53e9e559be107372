//! Which of the selected sessions go into a sum.

use std::collections::HashSet;

use tracedock_client::api::{Coverage, Side};
use tracedock_model::{Metric, MetricKind, State};

use crate::error::{Code, Error, Result};
use crate::query::across::{Selected, Selection, has_stacks};
use crate::query::engine::{Reader, View};

/// The sessions that [`Reader::gather`] used.
#[derive(Default)]
pub struct Gathered {
    /// `None` if no session matches.
    pub metric: Option<Metric>,
    pub side: Side,
}

impl Reader {
    /// Calls `add` with each session that has the metric, newest first.
    ///
    /// `find_metric` is given the metric's name, which is `wanted` or else that of the first session's default. A
    /// session for which it or `add` finds nothing is skipped, unless all are. Snapshots are never added over time, so
    /// a snapshot metric takes the latest session alone, and a running total takes the latest of each process.
    pub fn gather(
        &self,
        selected: &Selected,
        wanted: Option<&str>,
        find_metric: impl Fn(&View, Option<&str>) -> Result<Metric>,
        mut add: impl FnMut(&View, &Metric) -> Result<()>,
    ) -> Result<Gathered> {
        let is_by_id = matches!(selected.selection, Selection::One(_));
        let mut waiting: Vec<_> =
            selected.sessions.iter().rev().filter(|session| is_by_id || has_stacks(session)).collect();
        let skipped = selected.sessions.len() - waiting.len();
        let mut gathered = Gathered::default();
        gathered.side.coverage = Coverage { used: 0, skipped, truncated: selected.truncated };
        let mut first_not_found = None;
        let mut processes_seen = HashSet::new();
        while let Some(session) = waiting.pop() {
            if gathered.side.coverage.used == selected.limit {
                gathered.side.coverage.truncated = true;
                break;
            }
            if processes_seen.contains(&session.process()) {
                continue;
            }
            let mut read = || {
                let view = self.view(session.id)?;
                let metric = find_metric(&view, gathered.metric.as_ref().map(|chosen| &*chosen.name).or(wanted))?;
                let is_first = gathered.metric.is_none();
                if !gathered.metric.get_or_insert_with(|| metric.clone()).is_comparable_with(&metric) {
                    return Err(Code::NotFound.with(format!("its {:?} is of another unit or kind", metric.name)));
                }
                // Snapshots are ordered by when they were taken, which need not be the order of their uploads.
                if is_first && metric.kind == MetricKind::Snapshot && !waiting.is_empty() {
                    waiting.push(session);
                    waiting.sort_by_key(|session| session.wall_clock_ms().1);
                    return Ok(None);
                }
                add(&view, &metric).map(|()| Some(metric))
            };
            let metric = match read() {
                Ok(Some(metric)) => metric,
                Ok(None) => continue,
                Err(error @ Error { code: Code::NotFound, .. }) => {
                    gathered.side.coverage.skipped += 1;
                    first_not_found.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error.code.with(format!("session {}: {error}", session.id))),
            };
            gathered.side.coverage.used += 1;
            gathered.side.sessions.push(session.id.to_string());
            gathered.side.unfinished += usize::from(session.counts().open_spans > 0);
            gathered.side.incomplete += usize::from(session.state() != State::Complete);
            if metric.is_running_total() {
                processes_seen.insert(session.process());
            } else if metric.kind == MetricKind::Snapshot {
                gathered.side.coverage.truncated = false;
                break;
            }
        }
        first_not_found.filter(|_| gathered.side.coverage.used == 0).map_or(Ok(gathered), Err)
    }
}
