//! Which sessions a request asks for.

use std::ops::ControlFlow;

use itertools::Itertools;
use jiff::Timestamp;
use tracedock_model::{Session, SessionId};

use super::alignment::{Clock, ManualOffset};
use crate::error::{Code, Result};
use crate::query::engine::Reader;
use crate::session::keeping::standing::{Standing, has_window};
use crate::store::{Hold, SessionFilter};

const MAX_SESSIONS: usize = 1000;
/// A session's own idea of the time of day may be off, so a range of such times also takes those that are this near.
const NEAR_NS: i128 = 60_000_000_000;

#[derive(Clone)]
pub struct Choice {
    /// Only its selector and its state are set.
    pub filter: SessionFilter,
    /// If there are any, only these.
    pub ids: Vec<SessionId>,
    pub offsets: Vec<ManualOffset>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl Choice {
    /// What `keep` makes of each session, oldest first, and the hold that lets a flight recorder's parts be read.
    ///
    /// A list has no metadata, which holds the clocks, so each session is then read by itself.
    pub(super) fn read<T>(&self, reader: &Reader, keep: impl Fn(Session) -> Result<T>) -> Result<(Vec<T>, Hold)> {
        if let Some((from, to)) = self.from.zip(self.to).filter(|(from, to)| from > to) {
            return Err(Code::InvalidRequest.with(format!("from ({from}) is after to ({to})")));
        }
        let is_listed = self.ids.is_empty();
        let ids = if is_listed { self.list(reader)? } else { self.ids.iter().copied().unique().collect() };
        if ids.len() > MAX_SESSIONS {
            return Err(Code::LimitExceeded.with(format!(
                "more than {MAX_SESSIONS} sessions match, the most on one axis; narrow the selector, or give from and to"
            )));
        }
        let mut kept = Vec::new();
        let mut to_hold = Vec::new();
        for id in ids {
            reader.deadline.check()?;
            let session = match reader.session(id) {
                // It was deleted since it was listed.
                Err(error) if error.code == Code::NotFound && is_listed => continue,
                session => session?,
            };
            let is_in_state = self.filter.state.is_none_or(|state| state == session.state());
            let is_near = !is_listed || self.may_be_near(&session);
            if is_in_state && is_near && self.filter.selector.matches(|name| session.label(name)) {
                to_hold.extend(has_window(&session).then_some(session.key));
                kept.push((session.key, keep(session)?));
            }
        }
        let hold = reader.runtime.block_on(reader.store.hold_parts(to_hold));
        kept.retain(|(key, _)| !is_listed || !hold.gone.contains(key));
        kept.sort_by_key(|(key, _)| *key);
        Ok((kept.into_iter().map(|(_, kept)| kept).collect(), hold))
    }

    /// The database's index of times will not do, since it has the time of creation for a session with no clock.
    fn list(&self, reader: &Reader) -> Result<Vec<SessionId>> {
        let mut ids = Vec::new();
        let add = |session: Session, _| {
            reader.deadline.check()?;
            // Reads that overlap would otherwise hand such a part on to each other for ever.
            let is_overdue = Standing::of(&session) == Standing::Overdue;
            if !is_overdue && self.may_be_near(&session) {
                ids.push(session.id);
            }
            Ok(if ids.len() > MAX_SESSIONS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        reader.runtime.block_on(reader.store.each_session(&reader.projects, &self.filter, None, usize::MAX, add))?;
        Ok(ids)
    }

    /// False only if the session's own clock puts it away from the times of day that were asked for.
    fn may_be_near(&self, session: &Session) -> bool {
        let Some(wall) = self.from.or(self.to).and_then(|_| Clock::of(session).wall) else { return true };
        let (first_ns, _) = session.totals.range.bounds().unwrap_or_default();
        let first_unix_ns = wall.unix_ns + i128::from(first_ns.min(0));
        let last_unix_ns = wall.unix_ns + i128::from(session.end_ns().max(0));
        self.from.is_none_or(|from| last_unix_ns >= from.as_nanosecond() - NEAR_NS)
            && self.to.is_none_or(|to| first_unix_ns <= to.as_nanosecond() + NEAR_NS)
    }
}
