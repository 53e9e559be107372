//! All sessions as a client of Pyroscope sees them: profile types, labels, series, flame graphs and pprof profiles.

mod labels;
mod levels;
mod line_profile;
mod profile_types;
mod running_totals;
mod series;
mod snapshots;
mod spelling;
mod stacks;

use std::sync::Arc;

pub use labels::{label_names, label_sets, label_values};
pub use levels::Levels;
pub use line_profile::{LineProfile, line_profile};
use profile_types::{ProfileType, Source, profile_types};
pub use profile_types::{divisor, stored_unit};
pub use series::{SeriesQuery, series};
pub use spelling::Spelling;
pub use stacks::{StackQuery, flame_diff, flame_graph};
use tracedock_model::{Attributes, Labels, Metric, SERVICE_NAME, Selector, Session};

use super::across::flamegraph::SampleIds;
use super::across::fleet::{look_back_ms, reaches_into, scraped_before};
use super::profile::StackFilter;
use crate::error::{Code, Result};
use crate::query::engine::{LabelTest, RECORD_COPIES, Reader, Scope, json_bytes};
use crate::store::SessionFilter;

/// Every session has this label here, so that a dashboard can pick one.
const SESSION_ID: &str = "session_id";
const SESSIONS_PER_PAGE: usize = 1000;
const MAX_SESSIONS: usize = 10_000;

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
        let exact = self.profile_type.label(name).or(self.session.label(name));
        let is_of_samples = || self.session.totals.samples.labels.contains_key(name);
        let respelt = || spelling::find(&self.session.labels, name).filter(|_| !is_of_samples());
        exact.or((name == SESSION_ID).then_some(&self.id)).or_else(respelt)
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

    fn stacks(&self, scope: Scope, ids: &SampleIds) -> StackFilter {
        let of_spans = if matches!(self.profile_type.source, Source::SpanCalls) { "calls" } else { "time" };
        let takes_all = self.samples.matchers.is_empty() && ids.is_empty();
        let selector = self.samples.clone();
        let ids = ids.clone();
        let test: LabelTest = Arc::new(move |labels: &Attributes| {
            let labels = labels.to_labels();
            ids.admit(&labels) && selector.matches(|name| spelling::find(&labels, name))
        });
        StackFilter {
            scope,
            metric: Some(self.profile_type.metric().map_or(of_spans, |metric| &metric.name).to_owned()),
            sample_selector: None,
            label_test: (!takes_all).then_some(test),
        }
    }
}

impl Target {
    /// The first and the last time of the sessions that have any profile type. `None` if there is no such session.
    pub fn profile_times_ms(&self, reader: &Reader) -> Result<Option<(i64, i64)>> {
        let mut times = None;
        let widen = |chosen: Match| {
            let (first_ms, last_ms) = chosen.session.wall_clock_ms();
            let (oldest_ms, newest_ms) = times.unwrap_or((first_ms, last_ms));
            times = Some((oldest_ms.min(first_ms), newest_ms.max(last_ms)));
            Ok(())
        };
        self.each(reader, |profile_type| !profile_type.is_alias, widen)?;
        Ok(times)
    }

    /// Calls `visit` with each session, newest first, once for each of its profile types that is wanted and matches.
    fn each(
        &self,
        reader: &Reader,
        is_wanted: impl Fn(&ProfileType) -> bool,
        visit: impl FnMut(Match) -> Result<()>,
    ) -> Result<()> {
        self.each_among(reader, &self.filter(), is_wanted, visit)
    }

    fn filter(&self) -> SessionFilter {
        // The database can filter only by service, since any other label may be on the samples and not on the session.
        let matchers = self.selector.matchers.iter().filter(|matcher| matcher.name == SERVICE_NAME).cloned().collect();
        let active_between_ms = Some((self.from_ms, self.to_ms));
        SessionFilter { selector: Selector { matchers }, active_between_ms, ..SessionFilter::default() }
    }

    fn each_among(
        &self,
        reader: &Reader,
        filter: &SessionFilter,
        is_wanted: impl Fn(&ProfileType) -> bool,
        mut visit: impl FnMut(Match) -> Result<()>,
    ) -> Result<()> {
        let mut before = None;
        loop {
            reader.deadline.check()?;
            let mut held = reader.memory.hold(0)?;
            let page = reader.list(filter, before, SESSIONS_PER_PAGE, |bytes| held.add(bytes))?;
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

    /// The sessions in the range, and for a gauge then those before it whose last scrape may still count.
    fn choose(&self, reader: &Reader, profile_type: &str) -> Result<Vec<Match>> {
        let parts: Vec<_> = profile_type.split(':').collect();
        // Pyroscope tolerates a sixth part.
        let (5 | 6, Some(parts)) = (parts.len(), parts.get(..5)) else {
            let detail = format!("the profile type {profile_type:?} is not name:type:unit:period_type:period_unit");
            return Err(Code::InvalidRequest.with(detail));
        };
        let id = parts.join(":");
        let mut all = Vec::new();
        let add = |all: &mut Vec<Match>, chosen: Match| {
            if all.len() == MAX_SESSIONS {
                let detail = format!("more than {MAX_SESSIONS} sessions match; narrow the time range or the selector");
                return Err(Code::LimitExceeded.with(detail));
            }
            reader.memory.keep(RECORD_COPIES * json_bytes(&chosen.session)?)?;
            all.push(chosen);
            Ok(())
        };
        self.each(reader, |profile_type| profile_type.id == id, |chosen| add(&mut all, chosen))?;
        if all.is_empty() || all.iter().any(|chosen| chosen.profile_type.is_gauge()) {
            let is_wanted = |profile_type: &ProfileType| profile_type.id == id && profile_type.is_gauge();
            self.each_among(reader, &scraped_before(self.from_ms, self.filter()), is_wanted, |chosen| {
                if reaches_into(&chosen.session, self.from_ms) { add(&mut all, chosen) } else { Ok(()) }
            })?;
        }
        Ok(all)
    }

    /// Like [`Self::scope`], but it begins earlier for a scraped gauge.
    fn scope_for(&self, session: &Session, profile_type: &ProfileType) -> Scope {
        let from_ms = self.from_ms.saturating_sub(if profile_type.is_gauge() { look_back_ms(session) } else { 0 });
        Self { from_ms, ..self.clone() }.scope(session)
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
