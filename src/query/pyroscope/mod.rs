//! All sessions as Grafana's Pyroscope data source sees them: profile types, labels, series and flame graphs.

mod labels;
mod levels;
mod profile_types;
mod running_totals;
mod series;

use std::collections::HashSet;

pub use labels::{label_names, label_values};
pub use levels::Levels;
use profile_types::{ProfileType, Source, divisor, profile_types};
pub use series::{SeriesQuery, series};
use tracedock_model::{Labels, Metric, SERVICE_NAME, Selector, Session};

use super::across::flamegraph::{FlameParams, GraphBuilder, bars};
use super::across::has_spans;
use super::profile::StackFilter;
use crate::error::{Code, Result};
use crate::query::engine::{RECORD_COPIES, Reader, Scope, json_bytes};
use crate::store::SessionFilter;

/// Every session has this label here, so that a dashboard can pick one.
const SESSION_ID: &str = "session_id";
const SESSIONS_PER_PAGE: usize = 1000;
const MAX_SESSIONS: usize = 10_000;
/// A snapshot that is this much older than the newest is of a process that has gone. SDKs push at least once a minute.
const MAX_SNAPSHOT_AGE_MS: i64 = 120_000;

/// Selects sessions and samples by their labels and their times of day.
#[derive(Clone)]
pub struct Target {
    pub selector: Selector,
    /// Milliseconds since 1970, both included.
    pub from_ms: i64,
    pub to_ms: i64,
}

/// A session that a [`Target`] selects, seen as one of its profile types.
struct Match {
    session: Session,
    id: String,
    profile_type: ProfileType,
    /// The part of the selector that is left to each sample's own labels.
    samples: Selector,
}

impl Match {
    fn label(&self, name: &str) -> Option<&str> {
        self.profile_type.label(name).or(self.session.label(name)).or((name == SESSION_ID).then_some(&self.id))
    }

    /// Identifies the process that the session's snapshots are of. Uploaded heaps and the like all count as one
    /// process.
    fn process(&self) -> Labels {
        let goes_by_labels = self.session.series.is_some() || self.profile_type.is_running_total();
        if goes_by_labels { self.session.process() } else { Labels::new() }
    }

    fn has_labelled_samples(&self) -> bool {
        self.profile_type.metric().is_some() && self.session.totals.samples.has_labels
    }

    /// Applies the selector to the session's labels, and keeps its other matchers for the samples. `None` if it does
    /// not match.
    fn narrowed(mut self, selector: &Selector) -> Option<Self> {
        for matcher in &selector.matchers {
            match self.label(&matcher.name) {
                None if self.has_labelled_samples() => self.samples.matchers.push(matcher.clone()),
                value if matcher.accepts(value.unwrap_or_default()) => {}
                _ => return None,
            }
        }
        Some(self)
    }

    fn stacks(&self, scope: Scope) -> StackFilter {
        let of_spans = if matches!(self.profile_type.source, Source::SpanCalls) { "calls" } else { "time" };
        let matchers: Vec<_> = self.samples.matchers.iter().map(|matcher| &*matcher.text).collect();
        StackFilter {
            scope,
            metric: Some(self.profile_type.metric().map_or(of_spans, |metric| &metric.name).to_owned()),
            sample_selector: (!matchers.is_empty()).then(|| matchers.join(",")),
        }
    }
}

impl Target {
    /// Calls `visit` with each session, newest first, once for each of its profile types that is wanted and matches.
    fn each(
        &self,
        reader: &Reader,
        is_wanted: impl Fn(&ProfileType) -> bool,
        mut visit: impl FnMut(Match) -> Result<()>,
    ) -> Result<()> {
        // The database can filter only by service, since any other label may be on the samples and not on the session.
        let matchers = self.selector.matchers.iter().filter(|matcher| matcher.name == SERVICE_NAME).cloned().collect();
        let active_between_ms = Some((self.from_ms, self.to_ms));
        let filter = SessionFilter { selector: Selector { matchers }, active_between_ms, ..SessionFilter::default() };
        let mut before = None;
        loop {
            reader.deadline.check()?;
            let mut held = reader.memory.hold(0)?;
            let page = reader.list(&filter, before, SESSIONS_PER_PAGE, |bytes| held.add(bytes))?;
            for session in &page {
                let metrics = sample_metrics(reader, session)?;
                for profile_type in profile_types(session, &metrics).into_iter().filter(&is_wanted) {
                    let id = session.id.to_string();
                    let chosen = Match { session: session.clone(), id, profile_type, samples: Selector::default() };
                    chosen.narrowed(&self.selector).map_or(Ok(()), &mut visit)?;
                }
            }
            match page.last() {
                Some(last) if page.len() == SESSIONS_PER_PAGE => before = Some(last.key),
                _ => return Ok(()),
            }
        }
    }

    fn choose(&self, reader: &Reader, profile_type: &str) -> Result<Vec<Match>> {
        let parts: Vec<_> = profile_type.split(':').collect();
        // Pyroscope tolerates a sixth part.
        let (5 | 6, Some(parts)) = (parts.len(), parts.get(..5)) else {
            let detail = format!("the profile type {profile_type:?} is not name:type:unit:period_type:period_unit");
            return Err(Code::InvalidRequest.with(detail));
        };
        let id = parts.join(":");
        let mut all = Vec::new();
        let add = |chosen: Match| {
            if all.len() == MAX_SESSIONS {
                let detail = format!("more than {MAX_SESSIONS} sessions match; narrow the time range or the selector");
                return Err(Code::LimitExceeded.with(detail));
            }
            reader.memory.keep(RECORD_COPIES * json_bytes(&chosen.session)?)?;
            all.push(chosen);
            Ok(())
        };
        self.each(reader, |profile_type| profile_type.id == id, add)?;
        Ok(all)
    }

    /// The target's range as offsets in a session. Events with no time count as happening at the session's start.
    fn scope(&self, session: &Session) -> Scope {
        let (first_ms, last_ms) = session.wall_clock_ms();
        if session.totals.range.bounds().is_none() || (self.from_ms <= first_ms && last_ms <= self.to_ms) {
            return Scope::default();
        }
        let offset_ns = |time_ms: i64| Some(session.offset_ns(i128::from(time_ms) * 1_000_000));
        Scope { from_ns: offset_ns(self.from_ms), to_ns: offset_ns(self.to_ms.saturating_add(1)), track: Vec::new() }
    }
}

fn sample_metrics(reader: &Reader, session: &Session) -> Result<Vec<Metric>> {
    if session.counts().samples == 0 {
        return Ok(Vec::new());
    }
    if let Some(metrics) = session.listed_metrics() {
        return Ok(metrics);
    }
    let Some(view) = reader.view_listed(session)? else { return Ok(Vec::new()) };
    Ok(view.catalog().metrics().map(|(_, metric)| metric.clone()).collect())
}

/// The sum of the stacks in the range. Of a snapshot metric it adds only the latest snapshot of each process, and of a
/// heap or the like only those of processes that ran at the same time.
pub fn flame_graph(reader: &Reader, target: &Target, profile_type: &str, max_nodes: usize) -> Result<Option<Levels>> {
    let mut all = target.choose(reader, profile_type)?;
    running_totals::keep_one_kind(&mut all);
    let last_ms = |chosen: &Match| chosen.session.wall_clock_ms().1.min(target.to_ms);
    all.sort_by_key(|chosen| std::cmp::Reverse(last_ms(chosen)));
    let shape = FlameParams::default();
    let mut graph = GraphBuilder::new(reader, &shape)?;
    let mut processes_seen = HashSet::new();
    let mut newest_ms = None::<i64>;
    for chosen in &all {
        let process = chosen.process();
        let has_gone = !chosen.profile_type.is_running_total()
            && newest_ms.is_some_and(|newest_ms| last_ms(chosen) < newest_ms - MAX_SNAPSHOT_AGE_MS);
        let is_outdated = chosen.profile_type.is_snapshot() && (has_gone || processes_seen.contains(&process));
        let has_stacks = chosen.profile_type.metric().is_some() || has_spans(&chosen.session);
        if is_outdated || !has_stacks {
            continue;
        }
        let Some(view) = reader.view_listed(&chosen.session)? else { continue };
        let filter = chosen.stacks(target.scope(&view.session));
        let is_any_in_range = graph.add(0, &view, &filter)?;
        // The range may cover a part of the session that has no snapshot, and an older session must then stand in.
        if chosen.profile_type.is_snapshot() && (filter.scope.from_ns.is_none() || is_any_in_range) {
            processes_seen.insert(process);
            newest_ms.get_or_insert(last_ms(chosen));
        }
    }
    let max_nodes = max_nodes.clamp(2, levels::MAX_NODES);
    let nodes = graph.finish(max_nodes, [1])?.nodes(max_nodes)?;
    Ok(Levels::of(&bars(&nodes)).and_then(|levels| levels.divided(divisor(profile_type))))
}
