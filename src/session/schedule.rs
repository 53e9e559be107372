//! When a session is next due for background work: the compaction of its tail, a nesting pass or a timeout.

use std::time::Duration;

use jiff::Timestamp;
use tracedock_model::Session;

/// A tail is compacted when it would fill a block, has this many batches, or is between once and twice this old.
const COMPACT_BATCHES: u64 = 256;
const COMPACT_AGE: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub stream_timeout: Duration,
    pub push_session_age: Duration,
    pub push_session_silence: Duration,
    pub max_sites: u64,
    pub max_session_names: u64,
    /// The weight of a tail that would fill a block.
    pub block_weight: u64,
    /// When this server started. Silence counts only from then, since a sender may have had no server to send to.
    pub listening_since: Timestamp,
}

impl Schedule {
    pub fn next_due(&self, session: &Session) -> Option<Timestamp> {
        self.compacts_at(session).into_iter().chain(self.times_out_at(session)).min()
    }

    pub fn is_due(&self, session: &Session) -> bool {
        self.next_due(session).is_some_and(|due| due <= Timestamp::now())
    }

    fn compacts_at(&self, session: &Session) -> Option<Timestamp> {
        let tail = &session.stream.tail;
        if session.ending.is_some() {
            return tail.since.or(session.storage.awaits_nesting.then(Timestamp::now));
        }
        if tail.weight >= self.block_weight || tail.batches >= COMPACT_BATCHES {
            return tail.since;
        }
        // The id adds a spread, so that streams which began together do not all come due together.
        let spread = COMPACT_AGE * u32::from(session.id.0.as_bytes()[15]) / 256;
        Some(tail.since? + COMPACT_AGE + spread)
    }

    fn times_out_at(&self, session: &Session) -> Option<Timestamp> {
        let quiet_since = session.stream.last_heard.max(self.listening_since);
        if session.ending.is_some() {
            return None;
        }
        if session.series.is_none() {
            return quiet_since.checked_add(self.stream_timeout).ok().filter(|_| session.is_stream);
        }
        // A rolling session ends once its catalog is half full, well before it would have to refuse a push for its
        // names.
        let storage = &session.storage;
        let is_half_full = storage.definitions > self.max_sites / 2 || storage.name_bytes > self.max_session_names / 2;
        let age = if is_half_full { Duration::ZERO } else { self.push_session_age };
        let ends = [session.created_at.checked_add(age), quiet_since.checked_add(self.push_session_silence)];
        ends.into_iter().flatten().min()
    }

    pub fn has_timed_out(&self, session: &Session) -> bool {
        self.times_out_at(session).is_some_and(|time| time <= Timestamp::now())
    }
}
