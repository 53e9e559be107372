//! Reading many sessions for one answer.

mod choice;
mod compare;
mod figure;
pub mod flamegraph;
mod gate;
mod trend;

use std::cmp::Reverse;

use choice::Gathered;
use choice::fleet::{is_gauge, look_back_ms};
pub use choice::{fleet, has_spans};
use compare::sides::Sides;
pub use compare::{CompareParams, compare};
pub use figure::Figure;
pub use gate::{GateParams, gate, keep_if_outcomes, progress};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tracedock_model::{Metric, Session, SessionId};
pub use trend::{TrendParams, trend};
use utoipa::IntoParams;

use crate::error::Result;
use crate::query::engine::{Reader, Scope, within};
use crate::store::SessionFilter;

const MAX_SESSIONS: usize = 10_000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionLimit {
    /// The most sessions to take for a selector, newest first. The default is 100 for a merged flame graph, 20 for a
    /// comparison and 1000 for a trend.
    #[param(minimum = 1, maximum = 10000)]
    pub max_sessions: Option<usize>,
}

impl SessionLimit {
    pub fn or(&self, default: usize) -> Result<usize> {
        within("max_sessions", self.max_sessions.unwrap_or(default), 1..=MAX_SESSIONS)
    }
}

/// Which sessions an answer is about.
#[derive(Clone)]
pub enum Selection {
    /// Each is given once.
    Ids(Vec<SessionId>),
    /// The newest sessions that match, up to the given number.
    Newest(Box<SessionFilter>, usize),
    /// Like `Newest`, but for a rolling session the filter's times apply to its events and not to its creation, since
    /// it goes on for long after that.
    During(Box<SessionFilter>, usize),
}

/// The sessions that a selection gave.
pub struct Selected {
    /// Newest first.
    pub sessions: Vec<Session>,
    /// The most sessions to use.
    limit: usize,
    /// Whether older sessions match too.
    truncated: bool,
    selection: Selection,
}

impl Selected {
    /// Narrows `scope` to the part of one of the sessions that the selection takes.
    fn narrow(&self, scope: Scope, session: &Session) -> Scope {
        self.narrow_looking_back(scope, session, 0)
    }

    /// Like [`Self::narrow`], but it begins earlier for a scraped gauge.
    fn narrow_for(&self, scope: Scope, session: &Session, metric: &Metric) -> Scope {
        self.narrow_looking_back(scope, session, if is_gauge(metric) { look_back_ms(session) } else { 0 })
    }

    fn narrow_looking_back(&self, scope: Scope, session: &Session, back_ms: i64) -> Scope {
        match &self.selection {
            Selection::During(filter, _) if session.series.is_some() => {
                let from =
                    filter.created_from.and_then(|from| from.checked_sub(SignedDuration::from_millis(back_ms)).ok());
                scope.between(session, from, filter.created_to)
            }
            _ => scope,
        }
    }

    /// The times between which it takes the events of rolling sessions, in milliseconds since 1970.
    fn range_ms(&self) -> (i64, i64) {
        let Selection::During(filter, _) = &self.selection else { return (i64::MIN, i64::MAX) };
        let from_ms = filter.created_from.map_or(i64::MIN, Timestamp::as_millisecond);
        (from_ms, filter.created_to.map_or(i64::MAX, Timestamp::as_millisecond))
    }
}

/// A sum over some sessions as a mean per session, to the nearest whole number.
fn mean(sum: i64, sessions: usize) -> i64 {
    let sessions = sessions.max(1) as i128;
    (2 * i128::from(sum) + sessions).div_euclid(2 * sessions) as i64
}

/// The change as a fraction of `base`. Growth from nothing has none.
fn fraction(base: f64, head: f64) -> Option<f64> {
    if base == 0.0 { (head == 0.0).then_some(0.0) } else { Some((head - base) / base.abs()) }
}

fn has_stacks(session: &Session) -> bool {
    let counts = session.counts();
    has_spans(session) || counts.samples + counts.steps > 0
}

impl Reader {
    fn select(&self, selection: &Selection) -> Result<Selected> {
        let list =
            |filter: &SessionFilter, limit: usize| self.list(filter, None, limit + 1, |bytes| self.memory.keep(bytes));
        let (mut sessions, limit) = match selection {
            Selection::Ids(ids) => {
                let mut sessions = ids.iter().map(|id| self.session(*id)).collect::<Result<Vec<_>>>()?;
                sessions.sort_by_key(|session| Reverse(session.key));
                (sessions, ids.len())
            }
            Selection::During(filter, limit) if filter.created_from.or(filter.created_to).is_some() => {
                let runs = SessionFilter { is_rolling: Some(false), ..(**filter).clone() };
                let mut rolling = SessionFilter { is_rolling: Some(true), ..(**filter).clone() };
                let from_ms = rolling.created_from.take().map_or(i64::MIN, |from| from.as_millisecond());
                let to_ms = rolling.created_to.take().map_or(i64::MAX, |to| to.as_millisecond());
                rolling.active_between_ms = Some((from_ms, to_ms));
                let mut sessions = list(&runs, *limit)?;
                sessions.append(&mut list(&rolling, *limit)?);
                sessions.sort_by_key(|session| Reverse(session.key));
                (sessions, *limit)
            }
            Selection::Newest(filter, limit) | Selection::During(filter, limit) => (list(filter, *limit)?, *limit),
        };
        let truncated = sessions.len() > limit;
        sessions.truncate(limit);
        Ok(Selected { sessions, limit, truncated, selection: selection.clone() })
    }
}
