//! The parameter that places a session by hand.

use serde::{Deserialize, Deserializer};
use tracedock_model::SessionId;

/// Written `SESSION_ID:DURATION`.
#[derive(Clone, Copy, Debug)]
pub struct ManualOffset {
    pub session: SessionId,
    /// Where the session's offset 0 goes on the axis.
    pub axis_ns: i64,
}

impl<'de> Deserialize<'de> for ManualOffset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let expected = || format!("{text:?} is not a session's id, a colon and a duration such as 1.5s or -250ms");
        parse(&text).ok_or_else(|| serde::de::Error::custom(expected()))
    }
}

fn parse(text: &str) -> Option<ManualOffset> {
    let (session, duration) = text.split_once(':')?;
    let (sign, length) = match duration.strip_prefix('-') {
        Some(length) => (-1, length),
        // An unescaped `+` in a query arrives as a space.
        None => (1, duration.trim_start_matches(['+', ' '])),
    };
    let length_ns = i64::try_from(humantime::parse_duration(length).ok()?.as_nanos()).ok()?;
    Some(ManualOffset { session: session.parse().ok()?, axis_ns: sign * length_ns })
}
