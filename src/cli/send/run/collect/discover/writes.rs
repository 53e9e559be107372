//! How many bytes the run's processes had written at each moment.

use std::ops::{Range, RangeInclusive};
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

    /// What was written between the nearest readings around `time`, and the file times of the writes that it is sure to count.
    pub fn around(&self, time: Range<SystemTime>) -> Option<(RangeInclusive<SystemTime>, Written)> {
        let first = self.readings.iter().rfind(|reading| reading.time.end < time.start).or(self.readings.first())?;
        let (last, end) = match self.readings.iter().find(|reading| reading.time.start > time.end + CLOCK_SLACK) {
            Some(last) => (last, last.time.start - CLOCK_SLACK),
            None => (self.readings.last().filter(|reading| reading.time.start >= time.end)?, time.end),
        };
        Some((first.time.end..=end, last.total.since(first.total)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_holds_no_write_that_the_count_lacks() {
        let at = |ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms);
        // A byte is written each millisecond, and counted 20 ms after its file's time.
        let mut writes = Writes::starting_at(at(1000));
        (1..10).for_each(|n| writes.add(at(1000 + 40 * n)..at(1002 + 40 * n), Written::of_file(40 * n - 20)));
        for ms in 1000..1300 {
            let (period, written) = writes.around(at(ms)..at(ms)).unwrap();
            let within = (1000..1400).filter(|ms| period.contains(&at(*ms))).count() as u64;
            assert!(period.contains(&at(ms)) && written.covers(Written::of_file(within), "absent".as_ref()), "{ms}");
        }
    }
}
