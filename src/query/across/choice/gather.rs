//! Which of the selected sessions go into a sum.

use std::collections::HashSet;

use tracedock_client::api::Coverage;
use tracedock_model::{Metric, MetricKind, Session, SessionId, State};

use crate::error::{Code, Error, Result};
use crate::query::View;
use crate::query::across::{Reader, Selected, Selection, has_stacks};

/// The sessions that [`Reader::gather`] used.
#[derive(Default)]
pub struct Gathered {
    /// `None` if no session matches.
    pub metric: Option<Metric>,
    pub coverage: Coverage,
    pub ids: Vec<SessionId>,
    /// How many of them have open spans.
    pub unfinished: usize,
    /// How many of them are not `complete`.
    pub incomplete: usize,
}

impl Gathered {
    fn count(&mut self, session: &Session) {
        self.coverage.used += 1;
        self.ids.push(session.id);
        self.unfinished += usize::from(session.counts().open_spans > 0);
        self.incomplete += usize::from(session.state() != State::Complete);
    }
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
        let mut gathered = Gathered::default();
        gathered.coverage.skipped = selected.sessions.len() - waiting.len();
        gathered.coverage.truncated = selected.truncated;
        let mut first_not_found = None;
        let mut processes_seen = HashSet::new();
        while let Some(session) = waiting.pop() {
            if gathered.coverage.used == selected.limit {
                gathered.coverage.truncated = true;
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
                // Snapshots are ordered by when they were taken, which need not be the order that they were uploaded
                // in.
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
                    gathered.coverage.skipped += 1;
                    first_not_found.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error.code.with(format!("session {}: {error}", session.id))),
            };
            gathered.count(session);
            if metric.is_running_total() {
                processes_seen.insert(session.process());
            } else if metric.kind == MetricKind::Snapshot {
                gathered.coverage.truncated = false;
                break;
            }
        }
        first_not_found.filter(|_| gathered.coverage.used == 0).map_or(Ok(gathered), Err)
    }
}
