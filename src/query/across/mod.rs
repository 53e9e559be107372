//! Reading many sessions for one answer.

mod choice;
mod compare;
mod figure;
mod gate;
mod trend;

use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::sync::Arc;

pub use choice::gather::Gathered;
pub use choice::measure::has_spans;
pub use compare::sides::{Side, Sides};
pub use compare::{CompareParams, Comparison, compare};
pub use figure::Figure;
pub use figure::subject::Subject;
pub use gate::{BudgetItem, BudgetVerdict, Cause, Gate, GateItem, GateParams, NameVerdict, Verdict, gate};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tracedock_model::{Session, SessionId};
pub use trend::{Trend, TrendParams, trend};
use utoipa::{IntoParams, ToSchema};

use super::engine::memory_budget::Account;
use super::engine::stack_cache::StackCache;
use super::engine::view::Deadline;
use super::{Audience, Scope, View, within};
use crate::error::{Code, Result};
use crate::store::{SessionFilter, Store};

const MAX_SESSIONS: usize = 10_000;
/// A session takes about this many times the length of its record, as itself and as a part of an answer.
pub(super) const RECORD_COPIES: usize = 3;

/// Opens sessions one after another, all under one deadline. Its methods block.
pub struct Reader {
    pub(super) audience: Audience,
    pub(super) store: Store,
    pub(super) runtime: Handle,
    pub(super) deadline: Deadline,
    pub(super) stack_cache: Arc<StackCache>,
    pub memory: Arc<Account>,
}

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
    One(SessionId),
    /// The newest so many that match.
    Newest(Box<SessionFilter>, usize),
    /// The same, but that the filter's times of creation apply to the events of a rolling session, which goes on for
    /// long after it is created.
    During(Box<SessionFilter>, usize),
}

/// The sessions that a selection gave.
pub struct Selected {
    /// Newest first.
    pub sessions: Vec<Session>,
    /// The most of them to use.
    limit: usize,
    /// Older ones match too.
    truncated: bool,
    selection: Selection,
}

impl Selected {
    /// The part of `scope` that it takes of one of its sessions.
    pub(super) fn narrow(&self, scope: Scope, session: &Session) -> Scope {
        match &self.selection {
            Selection::During(filter, _) if session.series.is_some() => {
                scope.between(session, filter.created_from, filter.created_to)
            }
            _ => scope,
        }
    }
}

/// How many sessions went into an answer.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Coverage {
    pub used: usize,
    /// They match, and lack the name, metric or track that was asked for.
    pub skipped: usize,
    /// More than `max_sessions` match, and the older ones are left out.
    pub truncated: bool,
}

/// A sum over some sessions as a mean per session, to the nearest whole number.
pub(super) fn mean(sum: i64, sessions: usize) -> i64 {
    let sessions = sessions.max(1) as i128;
    (2 * i128::from(sum) + sessions).div_euclid(2 * sessions) as i64
}

fn has_stacks(session: &Session) -> bool {
    let counts = session.counts();
    has_spans(session) || counts.samples + counts.steps > 0
}

impl Reader {
    pub(super) fn view(&self, id: SessionId) -> Result<View> {
        self.deadline.check()?;
        Ok(View::open(self, id)?.seen_by(self.audience))
    }

    /// Up to `limit` sessions with keys below `before`, newest first. `take` is told the memory that each needs.
    pub(super) fn list(
        &self,
        filter: &SessionFilter,
        before: Option<i64>,
        limit: usize,
        mut take: impl FnMut(usize) -> Result<()>,
    ) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        let add = |session, record_bytes| {
            take(RECORD_COPIES * record_bytes)?;
            sessions.push(session);
            Ok(ControlFlow::Continue(()))
        };
        self.runtime.block_on(self.store.each_session(filter, before, limit, add))?;
        Ok(sessions)
    }

    /// `None` if it has been deleted since it was listed.
    pub(super) fn view_listed(&self, session: &Session) -> Result<Option<View>> {
        match self.view(session.id) {
            Err(error) if error.code == Code::NotFound => Ok(None),
            view => view.map(Some),
        }
    }

    pub(super) fn select(&self, selection: &Selection) -> Result<Selected> {
        let list =
            |filter: &SessionFilter, limit: usize| self.list(filter, None, limit + 1, |bytes| self.memory.keep(bytes));
        let (mut sessions, limit) = match selection {
            Selection::One(id) => (vec![self.runtime.block_on(self.store.session(*id))?], 1),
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
