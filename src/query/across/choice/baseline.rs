//! Which sessions something is measured against. Comparisons and the gate both choose here.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use tracedock_model::{Matcher, SERVICE_NAME, Session};

use super::cut_short::UsualOpenSpans;
use crate::error::Result;
use crate::query::across::{Reader, Selection};
use crate::store::SessionFilter;

/// Baselines are looked for among at least this many of the newest sessions that match.
const MIN_CANDIDATES: usize = 1000;
/// The usual number of open spans is taken from at least this many of the newest sessions.
const MIN_PEERS: usize = 5;

pub struct Baselines {
    /// Newest first.
    pub sessions: Vec<Session>,
    /// No baseline is of one of the head's services, although the selector named no service.
    pub are_of_other_services: bool,
    /// None of the newest matching sessions has an open span, including those that were rejected for having some.
    pub leave_no_span_open: bool,
}

/// The usable sessions that match, except the head's own and those that seem to have hung. It may return more than
/// `wanted`.
///
/// Programs share names such as `frame`, so a selector that does not name the service gives the head's own where it can.
pub fn baselines(
    reader: &Reader,
    head: &[Session],
    filter: &SessionFilter,
    wanted: usize,
    is_usable: impl Fn(&Session) -> bool,
) -> Result<Baselines> {
    let head_keys: BTreeSet<_> = head.iter().map(|session| session.key).collect();
    let leave_no_span_open = Cell::new(true);
    let find = |filter: SessionFilter| {
        let limit = MIN_CANDIDATES.max(wanted + 1) + head.len();
        let mut sessions = reader.select(&Selection::Newest(filter.into(), limit))?.sessions;
        sessions.retain(|session| !head_keys.contains(&session.key) && is_usable(session));
        // A run that hung has done less, and would make every later one look slow.
        let peers = sessions.iter().take(wanted.max(MIN_PEERS));
        leave_no_span_open.update(|so_far| so_far && peers.clone().all(|session| session.counts().open_spans == 0));
        let usual = UsualOpenSpans::among(peers);
        sessions.retain(|session| !usual.is_exceeded_by(session));
        Result::<_>::Ok(sessions)
    };
    let found = |sessions, are_of_other_services| Baselines {
        sessions,
        are_of_other_services,
        leave_no_span_open: leave_no_span_open.get(),
    };
    if filter.selector.matchers.iter().any(|matcher| matcher.name == SERVICE_NAME) {
        return Ok(found(find(filter.clone())?, false));
    }
    let mut sessions = Vec::new();
    for service in head.iter().filter_map(|session| session.label(SERVICE_NAME)).collect::<BTreeSet<_>>() {
        let mut narrower = filter.clone();
        narrower.selector.matchers.push(Matcher::equals(SERVICE_NAME, service));
        sessions.append(&mut find(narrower)?);
    }
    if sessions.is_empty() {
        let sessions = find(filter.clone())?;
        let are_of_other_services = !sessions.is_empty();
        return Ok(found(sessions, are_of_other_services));
    }
    sessions.sort_by_key(|session| Reverse(session.key));
    Ok(found(sessions, false))
}
