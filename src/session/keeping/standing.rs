//! What the database indexes of a part, so that background work finds the parts that it needs without reading others.

use tracedock_model::keeping::Stamp;
use tracedock_model::{SERVICE_NAME, Session};

/// How far a part has come, and what may delete it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Live,
    Unjudged,
    Pinned,
    /// The part after it has not been judged, or the part before it has not arrived.
    AwaitsNeighbour,
    /// Only a limit on size deletes it.
    Kept,
    /// It is deleted when it leaves the window.
    Ordinary,
    /// It has left the window, and is deleted when nobody reads it.
    Overdue,
}

impl Standing {
    pub fn of(session: &Session) -> Self {
        let keeping = &session.keeping;
        let is_first = session.part.as_ref().is_none_or(|part| part.number == 0);
        match &session.ending {
            None => Self::Live,
            Some(_) if keeping.judged != stamp(session) => Self::Unjudged,
            Some(_) if session.pinned => Self::Pinned,
            Some(ending) if ending.is_cut && !keeping.is_successor_judged => Self::AwaitsNeighbour,
            Some(_) if !is_first && !keeping.is_predecessor_judged => Self::AwaitsNeighbour,
            Some(_) if !keeping.marks.is_empty() => Self::Kept,
            Some(_) if keeping.has_left_window => Self::Overdue,
            Some(_) => Self::Ordinary,
        }
    }

    /// The value of the column `standing`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Unjudged => "unjudged",
            Self::Pinned => "pinned",
            Self::AwaitsNeighbour => "awaits_neighbour",
            Self::Kept => "kept",
            Self::Ordinary => "ordinary",
            Self::Overdue => "overdue",
        }
    }
}

/// Whether the session is a part that a flight recorder deletes when it gets old.
pub fn has_window(session: &Session) -> bool {
    session.part.as_ref().is_some_and(|part| part.window_seconds().is_some())
}

/// Changes whenever an ended part has more to be judged by. `None` while it is live.
pub fn stamp(session: &Session) -> Option<Stamp> {
    session.ending.as_ref().map(|ending| Stamp { batches: session.stream.received, ended_at: ending.at })
}

/// Shared by the parts of one recording. It includes the project and the owner, so that nobody can add parts to
/// another's recording.
pub fn chain(session: &Session) -> Option<String> {
    let owner = session.owner.as_deref().unwrap_or_default();
    session.part.as_ref().map(|part| format!("{}/{}/{owner}", part.recording_id, session.project))
}

/// Shared by the parts of all recordings that have one project, owner and service name, as a program's restarts do.
pub fn program(session: &Session) -> Option<String> {
    let owner = session.owner.as_deref().unwrap_or_default();
    let service = session.label(SERVICE_NAME).unwrap_or_default();
    // The length tells where the owner ends, whatever characters the two hold.
    session.part.as_ref().map(|_| format!("{}/{}/{owner}/{service}", session.project, owner.len()))
}

#[cfg(test)]
mod tests {
    use tracedock_model::{Ending, FINISHED, Part};

    use super::*;

    #[test]
    fn a_part_may_go_only_once_it_and_its_neighbours_are_judged() {
        let mut session = Session { part: Some(Part { number: 1, ..Part::default() }), ..Session::default() };
        assert_eq!(Standing::of(&session), Standing::Live);
        session.ending = Some(Ending { is_cut: true, ..Ending::now(FINISHED) });
        assert_eq!(Standing::of(&session), Standing::Unjudged);
        session.keeping.judged = stamp(&session);
        assert_eq!(Standing::of(&session), Standing::AwaitsNeighbour);
        session.keeping.is_successor_judged = true;
        assert_eq!(Standing::of(&session), Standing::AwaitsNeighbour);
        session.keeping.is_predecessor_judged = true;
        assert_eq!(Standing::of(&session), Standing::Ordinary);
        session.pinned = true;
        assert_eq!(Standing::of(&session), Standing::Pinned);
        session.stream.received += 1;
        assert_eq!(Standing::of(&session), Standing::Unjudged);
    }
}
