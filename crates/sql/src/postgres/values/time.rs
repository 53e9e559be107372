//! Dates, times and intervals as the text of Postgres's default styles.

use datafusion::arrow::compute::kernels::cast_utils::parse_interval_month_day_nano;
use datafusion::arrow::datatypes::IntervalMonthDayNano;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use crate::error::{Error, Result};

const DAY_US: i64 = 86_400_000_000;
/// The binary forms count from the start of 2000, which is this many days after that of 1970.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_US: i64 = EPOCH_DAYS as i64 * DAY_US;

pub fn out_of_range() -> Error {
    Error::invalid("a date is out of range: it must be within the years 1 to 9999")
}

fn civil(since_1970: SignedDuration) -> Result<DateTime> {
    let time = date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since_1970);
    time.ok().filter(|time| time.year() >= 1).ok_or_else(out_of_range)
}

pub fn date_text(days_since_1970: i64) -> Result<String> {
    Ok(civil(SignedDuration::from_hours(days_since_1970 * 24))?.date().to_string())
}

pub fn timestamp_text(us_since_1970: i64) -> Result<String> {
    let time = civil(SignedDuration::from_micros(us_since_1970))?;
    Ok(format!("{} {}", time.date(), time.time()))
}

/// Hours, minutes and seconds. The hours may be more than a day's.
pub fn clock_text(time_us: i64) -> String {
    let sign = if time_us < 0 { "-" } else { "" };
    let seconds = time_us.unsigned_abs() / 1_000_000;
    let fraction = format!(".{:06}", time_us.unsigned_abs() % 1_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub fn interval_text(months: i32, days: i32, time_us: i64) -> String {
    let counts = [(months / 12, "year"), (months % 12, "mon"), (days, "day")];
    let counts = counts.into_iter().filter(|(count, _)| *count != 0);
    let mut parts: Vec<_> =
        counts.map(|(count, unit)| format!("{count} {unit}{}", if count == 1 { "" } else { "s" })).collect();
    if time_us != 0 || parts.is_empty() {
        parts.push(clock_text(time_us));
    }
    parts.join(" ")
}

/// Reads counts with their units, a clock, or both, as in `1 day 02:03:04`.
pub fn read_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let text = text.trim();
    let (counts, clock) = text.rsplit_once(' ').unwrap_or(("0 days", text));
    if !clock.contains(':') {
        return read_counts(text);
    }
    let sign = if clock.starts_with('-') { "-" } else { "" };
    let parts: Vec<_> = clock.trim_start_matches(['-', '+']).splitn(3, ':').collect();
    let [hours, minutes, seconds] = [0, 1, 2].map(|index| parts.get(index).unwrap_or(&"0"));
    let clock = format!("{sign}{hours} hours {sign}{minutes} minutes {sign}{seconds} seconds");
    read_counts(counts)?.checked_add(read_counts(&clock)?)
}

/// Arrow takes a count with no unit for months, and Postgres for days or seconds, so that is refused.
fn read_counts(text: &str) -> Option<IntervalMonthDayNano> {
    let has_unit = text.ends_with(|last: char| last.is_ascii_alphabetic());
    parse_interval_month_day_nano(text).ok().filter(|_| has_unit)
}

/// For a date or a timestamp with no zone, Postgres ignores an offset, where Arrow would move the time by it.
pub fn without_offset(text: String) -> String {
    text.parse::<DateTime>().map_or(text, |time| time.to_string())
}
