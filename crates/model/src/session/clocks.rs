//! The clock of an uploaded file. A session keeps those of its files, so that a later file can be placed among them.

use serde::{Deserialize, Serialize};

use crate::TimeRange;

const SECOND_NS: i64 = 1_000_000_000;
const MINUTE_NS: i64 = 60 * SECOND_NS;
const HOUR_NS: i64 = 60 * MINUTE_NS;
const DAY_NS: i64 = 24 * HOUR_NS;
/// Times in this range, the years 2001 to 2096, are taken to count from 1970.
const UNIX_TIMES_NS: std::ops::Range<i64> = 1_000_000_000_000_000_000..4_000_000_000_000_000_000;

/// The clock of a file that has been placed on a session's timeline. The times here are readings of that clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileClock {
    pub format: String,
    /// The reading that is the session's offset 0.
    pub origin_ns: i64,
    pub first_ns: i64,
    pub last_ns: i64,
    pub zero_unix_ns: Option<i64>,
    pub is_coarse: bool,
}

impl FileClock {
    /// Rebuilds the clock of a session that stored only its files' origin. `offsets` is the range of the session's events.
    pub fn from_origin(format: &str, origin_ns: i64, offsets: TimeRange) -> Self {
        let (_, length_ns) = offsets.bounds().unwrap_or_default();
        let last_ns = origin_ns.saturating_add(length_ns);
        let mut clock = Self { format: format.to_owned(), origin_ns, first_ns: origin_ns, last_ns, ..Self::default() };
        clock.set_wall_clock(None, false);
        clock
    }

    /// The session's offset at which the file starts.
    pub fn start_offset_ns(&self) -> i64 {
        self.first_ns.saturating_sub(self.origin_ns)
    }

    /// Extends the range of readings to the end of a later file on the same clock.
    pub fn extend_to(&mut self, later: &Self) {
        self.last_ns = self.last_ns.max(later.last_ns);
    }

    /// `zero_unix_ns` is when the clock read 0, if the file says. It is ignored for a clock that counts from 1970.
    pub fn set_wall_clock(&mut self, zero_unix_ns: Option<i64>, is_coarse: bool) {
        self.zero_unix_ns = if UNIX_TIMES_NS.contains(&self.first_ns) { Some(0) } else { zero_unix_ns };
        self.is_coarse = is_coarse;
    }

    /// Whether the machine's wall clock was set. On a board with no battery it starts in 1970.
    pub fn knows_date(&self) -> bool {
        self.zero_unix_ns.is_some_and(|zero| UNIX_TIMES_NS.contains(&zero.saturating_add(self.first_ns)))
    }

    /// Whether the clock may count from the start of the machine, and so be the clock of other programs and tools too.
    pub fn may_be_uptime(&self) -> bool {
        self.first_ns >= SECOND_NS
    }

    /// The time between the two files' events, if this clock reads `lead_ns` more than the other.
    pub fn gap_ns(&self, other: &Self, lead_ns: i64) -> i64 {
        let after = self.first_ns.saturating_sub(lead_ns).saturating_sub(other.last_ns);
        let before = other.first_ns.saturating_sub(self.last_ns.saturating_sub(lead_ns));
        after.max(before).max(0)
    }

    /// Whether the two files' readings are close enough to come from one clock.
    pub fn reads_like(&self, other: &Self) -> bool {
        let min_tolerance_ns = match self.format == other.format {
            true => HOUR_NS,
            false if self.may_be_uptime() && other.may_be_uptime() => MINUTE_NS,
            false => return false,
        };
        // The longer a clock has run, the less likely another is to come near it by chance.
        self.gap_ns(other, 0) <= self.first_ns.min(other.first_ns).clamp(min_tolerance_ns, DAY_NS)
    }
}
