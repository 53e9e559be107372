//! Which of the selected sessions go into a sum.

use std::collections::HashSet;

use tracedock_client::api::{Coverage, Side};
use tracedock_model::{Metric, MetricKind, Session, State};

use super::fleet::{Fleet, MAX_LIFETIME_MS, is_gauge, latest_snapshot_ms, reaches_into, scraped_before};
use crate::error::{Code, Error, Result};
use crate::query::across::{MAX_SESSIONS, Selected, Selection, has_stacks};
use crate::query::engine::{Reader, Scope, View};
use crate::store::SessionFilter;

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
    /// session for which it or `add` finds nothing is skipped, unless all are. Snapshots are never added over time. A
    /// running total takes the latest of each process. Any other takes the latest session alone, or if that is a rolling
    /// one the latest of each process that ran at the time.
    pub fn gather(
        &self,
        selected: &Selected,
        scope: &Scope,
        wanted: Option<&str>,
        find_metric: impl Fn(&View, Option<&str>) -> Result<Metric>,
        mut add: impl FnMut(&View, &Metric) -> Result<()>,
    ) -> Result<Gathered> {
        let is_by_id = matches!(selected.selection, Selection::Ids(_));
        let mut waiting: Vec<_> =
            selected.sessions.iter().rev().filter(|session| is_by_id || has_stacks(session)).collect();
        let skipped = selected.sessions.len() - waiting.len();
        let mut tally = Tally::default();
        tally.gathered.side.coverage = Coverage { used: 0, skipped, truncated: selected.truncated };
        let mut processes_seen = HashSet::new();
        let mut is_of_fleet = false;
        while !is_of_fleet && let Some(session) = waiting.pop() {
            if tally.gathered.side.coverage.used == selected.limit {
                tally.gathered.side.coverage.truncated = true;
                break;
            }
            if processes_seen.contains(&session.process()) {
                continue;
            }
            let mut read = || {
                let view = self.view(session.id)?;
                let is_first = tally.gathered.metric.is_none();
                let metric = tally.metric_in(&view, wanted, &find_metric)?;
                // Snapshots are ordered by when they were taken, which need not be the order of their uploads.
                if is_first && metric.kind == MetricKind::Snapshot && !waiting.is_empty() {
                    waiting.push(session);
                    waiting.sort_by_key(|session| session.wall_clock_ms().1);
                    return Ok(None);
                }
                if is_gauge(&metric) && session.series.is_some() && !is_by_id {
                    waiting.push(session);
                    is_of_fleet = true;
                    return Ok(None);
                }
                add(&view, &metric).map(|()| Some(metric))
            };
            let outcome = read();
            let Some(metric) = tally.unless_skipped(session, outcome)?.flatten() else { continue };
            tally.count(session);
            if metric.is_running_total() {
                processes_seen.insert(session.process());
            } else if metric.kind == MetricKind::Snapshot {
                tally.gathered.side.coverage.truncated = false;
                break;
            }
        }
        let mut has_searched = false;
        if is_of_fleet || tally.gathered.metric.is_none() {
            let name = tally.gathered.metric.as_ref().map(|metric| &*metric.name).or(wanted);
            let earlier = self.scraped_earlier(selected, name)?;
            let rolling: Vec<_> = waiting.into_iter().filter(|it| it.series.is_some()).chain(&earlier).collect();
            let fleet = Fleet::find(self, &rolling, selected.range_ms(), |_, view| {
                let latest_ms = tally.metric_in(view, wanted, &find_metric).and_then(|metric| {
                    latest_snapshot_ms(view, &metric, &selected.narrow_for(scope.clone(), &view.session, &metric))
                });
                has_searched |= latest_ms.is_ok();
                Ok(tally.unless_skipped(&view.session, latest_ms)?.flatten())
            })?;
            let standing = fleet.standing();
            for session in standing.iter().take(selected.limit).map(|index| rolling[*index]) {
                let added = self.view(session.id).and_then(|view| {
                    let metric = tally.metric_in(&view, wanted, &find_metric)?;
                    add(&view, &metric)
                });
                if tally.unless_skipped(session, added)?.is_some() {
                    tally.count(session);
                }
            }
            if !standing.is_empty() {
                tally.gathered.side.coverage.truncated =
                    standing.len() > selected.limit || self.is_process_left_out(selected, &fleet)?;
            }
        }
        let Tally { gathered, first_not_found } = tally;
        first_not_found.filter(|_| gathered.side.coverage.used == 0 && !has_searched).map_or(Ok(gathered), Err)
    }

    /// The sessions that ended before the selection's range, and whose last scrape of a gauge may count in it.
    fn scraped_earlier(&self, selected: &Selected, metric: Option<&str>) -> Result<Vec<Session>> {
        let (Selection::During(filter, _), Some(name)) = (&selected.selection, metric) else { return Ok(Vec::new()) };
        let Some(from_ms) = filter.created_from.map(|from| from.as_millisecond()) else { return Ok(Vec::new()) };
        let filter = scraped_before(from_ms, (**filter).clone());
        let mut sessions = self.list(&filter, None, MAX_SESSIONS, |bytes| self.memory.keep(bytes))?;
        sessions.retain(|session| {
            let metrics = &session.totals.samples.metrics;
            reaches_into(session, from_ms) && Metric::find(metrics, name).is_some_and(|index| is_gauge(&metrics[index]))
        });
        Ok(sessions)
    }

    /// Whether the limit on sessions may have cost the fleet a process. Most often it costs only outdated snapshots.
    fn is_process_left_out(&self, selected: &Selected, fleet: &Fleet) -> Result<bool> {
        let (Selection::Newest(filter, _) | Selection::During(filter, _)) = &selected.selection else {
            return Ok(false);
        };
        if !selected.truncated {
            return Ok(false);
        }
        let active_between_ms = Some((fleet.moment_ms.saturating_sub(MAX_LIFETIME_MS), selected.range_ms().1));
        let mut recent = SessionFilter { is_rolling: Some(true), active_between_ms, ..(**filter).clone() };
        if matches!(selected.selection, Selection::During(..)) {
            recent.created_from = None;
            recent.created_to = None;
        }
        let searched: HashSet<_> = selected.sessions.iter().map(|session| session.key).collect();
        let sessions = self.list(&recent, None, MAX_SESSIONS, |bytes| self.memory.keep(bytes))?;
        Ok(sessions.iter().any(|session| !searched.contains(&session.key) && fleet.may_lack(session)))
    }
}

#[derive(Default)]
struct Tally {
    gathered: Gathered,
    first_not_found: Option<Error>,
}

impl Tally {
    /// The first session that is asked decides the metric.
    fn metric_in(
        &mut self,
        view: &View,
        wanted: Option<&str>,
        find_metric: impl Fn(&View, Option<&str>) -> Result<Metric>,
    ) -> Result<Metric> {
        let chosen = &mut self.gathered.metric;
        let metric = find_metric(view, chosen.as_ref().map(|chosen| &*chosen.name).or(wanted))?;
        if !chosen.get_or_insert_with(|| metric.clone()).is_comparable_with(&metric) {
            return Err(Code::NotFound.with(format!("its {:?} is of another unit or kind", metric.name)));
        }
        Ok(metric)
    }

    /// `None` if the session lacks what was asked for.
    fn unless_skipped<T>(&mut self, session: &Session, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error @ Error { code: Code::NotFound, .. }) => {
                self.gathered.side.coverage.skipped += 1;
                self.first_not_found.get_or_insert(error);
                Ok(None)
            }
            Err(error) => Err(error.code.with(format!("session {}: {error}", session.id))),
        }
    }

    fn count(&mut self, session: &Session) {
        let side = &mut self.gathered.side;
        side.coverage.used += 1;
        side.sessions.push(session.id.to_string());
        side.unfinished += usize::from(session.counts().open_spans > 0);
        side.incomplete += usize::from(session.state() != State::Complete);
    }
}
