//! How many bytes the run's processes had written at each moment.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use crate::cli::send::run::system::files::Written;

/// A file's times come from a clock that lags by up to a tick of the kernel's, and are set before its bytes are counted.
const CLOCK_SLACK: Duration = Duration::from_millis(25);
/// Beyond this, every other reading is dropped.
const MAX_READINGS: usize = 100_000;

pub struct Writes {
    readings: Vec<Reading>,
}

struct Reading {
    /// When it was being taken.
    time: Range<SystemTime>,
    total: Written,
}

impl Writes {
    pub fn starting_at(time: SystemTime) -> Self {
        Self { readings: vec![Reading { time: time..time, total: Written::default() }] }
    }

    pub fn add(&mut self, time: Range<SystemTime>, total: Written) {
        if self.readings.len() == MAX_READINGS {
            self.readings = std::mem::take(&mut self.readings).into_iter().step_by(2).collect();
        }
        self.readings.push(Reading { time, total });
    }

    /// The last reading stands for all later times.
    pub fn finish(&mut self, total: Option<Written>) {
        let now = SystemTime::now();
        total.into_iter().for_each(|total| self.add(now..now, total));
    }

    /// The shortest period between two readings that covers `time`, and what was written in it.
    pub fn around(&self, time: Range<SystemTime>) -> Option<(Range<SystemTime>, Written)> {
        let first = self.readings.iter().rfind(|reading| reading.time.end < time.start).or(self.readings.first())?;
        let last = self.readings.iter().find(|reading| reading.time.start > time.end + CLOCK_SLACK);
        let last = last.or(self.readings.last().filter(|reading| reading.time.start >= time.end))?;
        Some((first.time.start - CLOCK_SLACK..last.time.end, last.total.since(first.total)))
    }
}
