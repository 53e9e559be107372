//! Which sessions something is measured against. Comparisons and the gate both choose here.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tracedock_model::{Matcher, SERVICE_NAME, Session};

use super::cut_short::UsualOpenSpans;
use crate::error::Result;
use crate::query::across::Selection;
use crate::query::engine::Reader;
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
    // Another team's run is no baseline, even for a caller who may read it.
    let reader = reader.beside(head);
    let head_keys: BTreeSet<_> = head.iter().map(|session| session.key).collect();
    // A part of a recording is no measure for a whole run.
    let takes_fragments = head.iter().any(Session::is_fragment);
    let is_usable = |session: &Session| (takes_fragments || !session.is_fragment()) && is_usable(session);
    let mut leave_no_span_open = true;
    let mut find = |filter: SessionFilter| {
        let limit = MIN_CANDIDATES.max(wanted + 1) + head.len();
        let mut sessions = reader.select(&Selection::Newest(filter.into(), limit))?.sessions;
        sessions.retain(|session| !head_keys.contains(&session.key) && is_usable(session));
        // A run that hung has done less, and would make every later one look slow.
        let peers = sessions.iter().take(wanted.max(MIN_PEERS));
        leave_no_span_open &= peers.clone().all(|session| session.counts().open_spans == 0);
        let usual = UsualOpenSpans::among(peers);
        sessions.retain(|session| !usual.is_exceeded_by(session));
        Result::<_>::Ok(sessions)
    };
    let names_service = filter.selector.matchers.iter().any(|matcher| matcher.name == SERVICE_NAME);
    let services = head.iter().filter(|_| !names_service).filter_map(|session| session.label(SERVICE_NAME));
    let mut sessions = Vec::new();
    for service in services.collect::<BTreeSet<_>>() {
        let mut narrower = filter.clone();
        narrower.selector.matchers.push(Matcher::equals(SERVICE_NAME, service));
        sessions.append(&mut find(narrower)?);
    }
    sessions.sort_by_key(|session| Reverse(session.key));
    let mut are_of_other_services = false;
    if sessions.is_empty() {
        sessions = find(filter.clone())?;
        are_of_other_services = !names_service && !sessions.is_empty();
    }
    Ok(Baselines { sessions, are_of_other_services, leave_no_span_open })
}
