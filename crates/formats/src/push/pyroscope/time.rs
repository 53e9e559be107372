//! Times as Pyroscope's `from` and `until` spell them.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

const SECOND_NS: i64 = 1_000_000_000;
const DAY_NS: i64 = 86_400 * SECOND_NS;
/// A unit is known by how it begins, as in `s`, `sec` and `seconds`. The first that fits counts.
const UNITS: [(&str, i64); 9] = [
    ("s", SECOND_NS),
    ("ms", SECOND_NS / 1000),
    ("mon", 30 * DAY_NS),
    ("M", 30 * DAY_NS),
    ("m", 60 * SECOND_NS),
    ("h", 3600 * SECOND_NS),
    ("d", DAY_NS),
    ("w", 7 * DAY_NS),
    ("y", 365 * DAY_NS),
];

/// Nanoseconds since 1970, of a number, a date such as `20260131`, or `now` with or without an offset such as `-1h30m`.
/// `None` for any other text, which Pyroscope would take for the present, and for a time after the year 2262.
pub fn parse_time(text: &str, now: Timestamp) -> Option<i64> {
    let text = text.replace(['_', ','], "");
    let text = text.trim();
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return date_ns(text).or_else(|| number_ns(text));
    }
    let offset = text.strip_prefix("now").unwrap_or(text).replace(' ', "");
    // An offset with no sign had a `+`, which is a space in a query string.
    let offset_ns = match offset.strip_prefix('-') {
        Some(length) => -length_ns(length)?,
        None if text.starts_with(['n', '+']) => length_ns(offset.strip_prefix('+').unwrap_or(&offset))?,
        None => return None,
    };
    i64::try_from(now.as_nanosecond()).ok()?.checked_add(offset_ns)
}

fn date_ns(digits: &str) -> Option<i64> {
    let date = Date::strptime("%Y%m%d", digits).ok().filter(|date| digits.len() == 8 && date.year() > 1900)?;
    TimeZone::UTC.to_timestamp(date.into()).ok()?.as_nanosecond().try_into().ok()
}

/// The unit, from seconds to nanoseconds, shows in the number of digits.
fn number_ns(digits: &str) -> Option<i64> {
    let unit_ns = match digits.len() {
        19 => 1,
        16 => 1000,
        13 => 1_000_000,
        _ => SECOND_NS,
    };
    digits.parse::<i64>().ok()?.checked_mul(unit_ns)
}

fn length_ns(mut text: &str) -> Option<i64> {
    let mut total_ns = 0_i64;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
        let (_, unit_ns) = UNITS.iter().find(|(start, _)| rest.starts_with(start))?;
        total_ns = total_ns.checked_add(number.parse::<i64>().ok()?.checked_mul(*unit_ns)?)?;
        text = rest.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
    }
    Some(total_ns)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: i64 = 1_769_860_800;

    fn seconds(text: &str) -> Option<i64> {
        parse_time(text, Timestamp::from_second(NOON).unwrap()).map(|time_ns| time_ns / SECOND_NS)
    }

    #[test]
    fn numbers_and_dates_are_told_by_their_digits() {
        for text in ["1769860800", "1769860800000", "1769860800000000", "1769860800000000000", " 1_769,860_800 "] {
            assert_eq!(seconds(text), Some(NOON), "{text}");
        }
        assert_eq!(seconds("20260131"), Some(NOON - 12 * 3600));
        assert_eq!(seconds("20261331"), Some(20_261_331));
    }

    #[test]
    fn offsets_count_from_now() {
        let offsets = [
            ("now", 0),
            ("now-10s", -10),
            ("-5min", -300),
            ("now - 1h30m", -5400),
            ("now+2days", 2 * 86_400),
            ("now 1w", 7 * 86_400),
            ("now-1M", -30 * 86_400),
            ("now-2months", -60 * 86_400),
            ("now-3000ms", -3),
        ];
        for (text, offset) in offsets {
            assert_eq!(seconds(text), Some(NOON + offset), "{text}");
        }
    }

    #[test]
    fn what_names_no_time_is_refused() {
        for text in ["", "yesterday", "nowadays", "now-10", "now-1x", "10s", "1769860800.5", "now+999y", "99999999999"]
        {
            assert_eq!(seconds(text), None, "{text}");
        }
    }
}
