//! The readings of a machine's clocks around a run. They give a time of day to files that have only the uptime.

use serde_json::{Value, json};

use crate::{FileClock, Metadata};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunClock {
    /// The monotonic clock before the program started.
    pub monotonic_ns: i64,
    /// The wall clock at that moment, in nanoseconds since 1970.
    pub unix_ns: i64,
    /// How far the monotonic clock had gone on when the program had ended.
    pub length_ns: i64,
}

impl RunClock {
    /// Its key in a session's metadata.
    pub const KEY: &str = "run_clock";

    /// The readings are text, since a reader that takes every number as a float would round them.
    pub fn to_json(self) -> Value {
        let Self { monotonic_ns, unix_ns, length_ns } = self;
        json!({"monotonic_ns": monotonic_ns.to_string(), "unix_ns": unix_ns.to_string(), "length_ns": length_ns})
    }

    /// `None` if the metadata has no readings, or something else under their key.
    pub fn from_metadata(metadata: &Metadata) -> Option<Self> {
        let clock = metadata.get(Self::KEY)?;
        let reading = |name: &str| clock[name].as_str()?.parse().ok();
        let length_ns = clock["length_ns"].as_i64()?;
        Some(Self { monotonic_ns: reading("monotonic_ns")?, unix_ns: reading("unix_ns")?, length_ns })
    }

    /// How far the file's times could move and still lie within the run, which bounds the error if the file has another
    /// of the clocks that start with the machine. `None` unless they are readings of such a clock.
    pub fn slack_ns(self, file: &FileClock) -> Option<i64> {
        let before_ns = file.first_ns.checked_sub(self.monotonic_ns)?;
        let after_ns = self.monotonic_ns.checked_add(self.length_ns)?.checked_sub(file.last_ns)?;
        let may_count_from_own_start = file.first_ns <= self.length_ns;
        (before_ns >= 0 && after_ns >= 0 && !may_count_from_own_start).then_some(before_ns.max(after_ns))
    }

    /// The time of day of a reading of the monotonic clock.
    pub fn unix_ns_at(self, monotonic_ns: i64) -> i128 {
        i128::from(self.unix_ns) + i128::from(monotonic_ns) - i128::from(self.monotonic_ns)
    }
}
