//! Times of day in query parameters, in the forms that people and Grafana write.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use tracedock_model::Session;
use utoipa::IntoParams;

use crate::query::Scope;

/// RFC 3339, a date, milliseconds since 1970, `now` or `now-6h`.
#[derive(Clone, Copy, Debug)]
pub struct TimeOfDay(pub Timestamp);

impl<'de> Deserialize<'de> for TimeOfDay {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let expected =
            || format!("{text:?} is not a time; write 2026-01-31T12:00:00Z, milliseconds since 1970, or now-6h");
        parse(&text, Timestamp::now()).map(Self).ok_or_else(|| serde::de::Error::custom(expected()))
    }
}

/// A range within one session, for callers that do not know the offsets from its start.
#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TimesOfDay {
    /// Like `from_ns`, as a time of day: RFC 3339, milliseconds since 1970, or `now-6h`.
    #[param(value_type = Option<String>)]
    from: Option<TimeOfDay>,
    /// Like `to_ns`, as a time of day.
    #[param(value_type = Option<String>)]
    to: Option<TimeOfDay>,
}

impl TimesOfDay {
    pub fn narrow(&self, scope: Scope, session: &Session) -> Scope {
        scope.between(session, self.from.map(|time| time.0), self.to.map(|time| time.0))
    }
}

fn parse(text: &str, now: Timestamp) -> Option<Timestamp> {
    if let Ok(milliseconds) = text.parse() {
        return Timestamp::from_millisecond(milliseconds).ok();
    }
    // An unescaped `+` in a query arrives as a space.
    let unspaced = text.replace(' ', "+");
    match unspaced.strip_prefix("now").map(|offset| offset.split_at_checked(1)) {
        Some(None) => (text == "now").then_some(now),
        Some(Some(("-", length))) => now.checked_sub(humantime::parse_duration(length).ok()?).ok(),
        Some(Some(("+", length))) => now.checked_add(humantime::parse_duration(length).ok()?).ok(),
        Some(_) => None,
        None => [text, &unspaced, &format!("{text}T00:00:00Z")].into_iter().find_map(|text| text.parse().ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_one_time_is_the_same() {
        let now = "2026-01-31T06:00:00Z".parse().unwrap();
        for text in ["2026-01-31T00:00:00Z", "2026-01-31T01:00:00 01:00", "2026-01-31", "1769817600000", "now-6h"] {
            assert_eq!(parse(text, now).unwrap().to_string(), "2026-01-31T00:00:00Z", "{text}");
        }
        assert_eq!(parse("now", now), Some(now));
        assert_eq!(parse("now/d", now), None);
    }
}
