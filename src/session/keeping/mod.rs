//! Which parts of a recording stay. `judging` and `stalls` decide, and this file applies their marks to a record.

pub mod judging;
mod rules;
mod stalls;
pub mod standing;

pub use rules::{check_keep_rules, check_options, parse_conditions};
use tracedock_model::Session;
use tracedock_model::keeping::{KEPT, Mark};

/// Takes away the marks that `is_outdated`, and adds `new` ones. Says whether that changed anything.
pub fn replace_marks(session: &mut Session, is_outdated: impl Fn(&Mark) -> bool, new: &[Mark]) -> bool {
    let remaining = session.keeping.marks.iter().filter(|mark| !is_outdated(mark));
    let mut marks: Vec<Mark> = remaining.chain(new).copied().collect();
    marks.sort_unstable();
    marks.dedup();
    if marks == session.keeping.marks {
        return false;
    }
    session.keeping.marks = marks;
    update_label(session);
    true
}

/// Pins the session for a request to keep its recording. Says whether that changed anything.
pub fn keep_on_request(session: &mut Session) -> bool {
    let is_kept_already = session.pinned && session.keeping.is_requested;
    session.pinned = true;
    session.keeping.is_requested = true;
    update_label(session);
    !is_kept_already
}

/// Unpinning a part undoes the request that kept it.
pub fn forget_request_if_unpinned(session: &mut Session) {
    if session.keeping.is_requested && !session.pinned {
        session.keeping.is_requested = false;
        update_label(session);
    }
}

/// Makes the label `kept` say why the session is kept, or removes it.
pub fn update_label(session: &mut Session) {
    match session.keeping.reasons().first() {
        Some(reason) => session.labels.insert(KEPT.to_owned(), reason.to_string()),
        None => session.labels.remove(KEPT),
    };
}
