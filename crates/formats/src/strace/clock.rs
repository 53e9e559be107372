//! Turns the time prefixes of a run into one timeline.

use super::line::Stamp;

const HOUR_NS: i64 = 3_600_000_000_000;
const DAY_NS: i64 = 24 * HOUR_NS;
/// A time of day may step back this far (daylight saving, a sibling's file) without being on the next day.
const MAX_STEP_BACK_NS: i64 = 2 * HOUR_NS;
/// A first stamp below this is relative: `-r` starts at 0, or at a short gap in an excerpt. A board with no clock also
/// counts `-ttt` from 0, but has been up for longer.
const MAX_FIRST_GAP_NS: i64 = 10_000_000_000;
/// Stamps further apart than this are of different runs. Times from 1970 and times from 0 are decades apart.
const MAX_RUN_NS: u64 = 365 * DAY_NS as u64;

#[derive(Clone, Copy, PartialEq)]
pub enum StampKind {
    TimeOfDay,
    Unix,
    Relative,
}

#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// The kind of the first stamp, which all the others are read as.
    pub kind: Option<StampKind>,
    /// The time of the latest line.
    pub now_ns: Option<i64>,
    first_ns: Option<i64>,
}

impl Clock {
    pub fn advance(&mut self, stamp: Stamp) -> i64 {
        let kind = *self.kind.get_or_insert(match stamp {
            Stamp::TimeOfDay(_) => StampKind::TimeOfDay,
            Stamp::Seconds(ns) if ns < MAX_FIRST_GAP_NS => StampKind::Relative,
            Stamp::Seconds(_) => StampKind::Unix,
        });
        let now_ns = match (stamp, self.now_ns) {
            (Stamp::TimeOfDay(ns), Some(last_ns)) => {
                let earliest_ns = last_ns - MAX_STEP_BACK_NS;
                earliest_ns.saturating_add(ns.saturating_sub(earliest_ns).rem_euclid(DAY_NS))
            }
            (Stamp::Seconds(ns), Some(last_ns)) if kind == StampKind::Relative => last_ns.saturating_add(ns),
            (Stamp::TimeOfDay(ns) | Stamp::Seconds(ns), _) => ns,
        };
        self.first_ns.get_or_insert(now_ns);
        *self.now_ns.insert(now_ns)
    }

    /// Whether a stamp can be of the same run of strace as those so far.
    pub fn fits(&self, stamp: Stamp) -> bool {
        match (self.kind.zip(self.first_ns), stamp) {
            (None, _) => true,
            (Some((kind, _)), Stamp::TimeOfDay(_)) => kind == StampKind::TimeOfDay,
            (Some((StampKind::TimeOfDay, _)), Stamp::Seconds(_)) => false,
            (Some((_, first_ns)), Stamp::Seconds(ns)) => ns.abs_diff(first_ns) < MAX_RUN_NS,
        }
    }

    /// Goes back to the start of the run, for its next file.
    pub fn rewind(&mut self) {
        self.now_ns = self.first_ns;
    }
}
