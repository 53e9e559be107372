//! Numbers and strings as protobuf's JSON mapping spells them.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The text of a number, which may have been quoted.
pub struct Number<'a>(Cow<'a, str>);

impl<'a> Deserialize<'a> for Number<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        if text.contains('\\') {
            return serde_json::from_str(text).map(Self).map_err(Error::custom);
        }
        Ok(Self(text.trim_matches('"').into()))
    }
}

impl Number<'_> {
    pub fn text(&self) -> &str {
        &self.0
    }

    /// `None` unless it is whole and fits. It never passes through a float, which would lose a time's last digits.
    pub fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        self.0.parse().ok().or_else(|| self.scaled())?.try_into().ok()
    }

    fn scaled(&self) -> Option<i128> {
        let (mantissa, exponent) = self.0.split_once(['e', 'E']).unwrap_or((&self.0, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent: i32 = exponent.parse().ok()?;
        let digits = [whole, fraction].concat();
        let significant = digits.trim_end_matches('0');
        let trailing_zeros = digits.len() - significant.len();
        if trailing_zeros > 0 && matches!(significant, "" | "-") {
            return Some(0);
        }
        let zeros = i64::from(exponent) + trailing_zeros as i64 - fraction.len() as i64;
        significant.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(zeros.try_into().ok()?)?)
    }

    /// This also reads `NaN`, `Infinity` and `-Infinity`.
    pub fn double(&self) -> Option<f64> {
        self.0.parse().ok()
    }

    pub fn refusal<E: Error>(&self) -> E {
        E::custom(format!("{:.40} is not a number that its field can hold", self.0))
    }
}

/// A string that may hold half of a surrogate pair, as one does that JavaScript has cut to a length.
pub struct Text(pub String);

impl<'a> Deserialize<'a> for Text {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned()))
    }
}
