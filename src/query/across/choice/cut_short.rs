//! Whether a run stopped before it had done all its work, as one that hangs does.
//!
//! Open spans alone do not show it, since some programs always leave a few. A file that a hung program wrote is whole,
//! so neither does the state.

use tracedock_model::{Session, State};

/// How many spans the runs of a program leave open when nothing is wrong.
#[derive(Clone, Copy)]
pub struct UsualOpenSpans(u64);

impl UsualOpenSpans {
    /// Takes the lower median, so that of two runs the one with fewer open spans counts as normal.
    pub fn among<'a>(sessions: impl IntoIterator<Item = &'a Session>) -> Self {
        let mut counts: Vec<_> = sessions.into_iter().map(|session| session.counts().open_spans).collect();
        counts.sort_unstable();
        Self(counts.get(counts.len().saturating_sub(1) / 2).copied().unwrap_or(0))
    }

    pub fn is_exceeded_by(self, session: &Session) -> bool {
        session.counts().open_spans > self.0
    }

    pub fn is_cut_short(self, session: &Session) -> bool {
        self.is_exceeded_by(session) || (session.counts().open_spans > 0 && session.state() != State::Complete)
    }
}
