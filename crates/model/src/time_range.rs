//! The range of time that some events cover.

use serde::{Deserialize, Serialize};

use crate::Event;

/// The smallest range that holds some times, both ends included. The default range is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    first_ns: i64,
    last_ns: i64,
}

impl Default for TimeRange {
    fn default() -> Self {
        Self { first_ns: i64::MAX, last_ns: i64::MIN }
    }
}

impl TimeRange {
    /// The first and the last time.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        (self.first_ns <= self.last_ns).then_some((self.first_ns, self.last_ns))
    }

    #[inline]
    pub fn cover(&mut self, first_ns: i64, last_ns: i64) {
        self.first_ns = self.first_ns.min(first_ns);
        self.last_ns = self.last_ns.max(last_ns);
    }

    #[inline]
    pub fn cover_event(&mut self, event: &impl Event) {
        if let Some(time_ns) = event.time_ns() {
            self.cover(time_ns, time_ns.saturating_add(event.length_ns().unwrap_or(0)));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.cover(other.first_ns, other.last_ns);
    }
}
