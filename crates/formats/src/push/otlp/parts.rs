//! Counts the parts of a request in one pass, which ends at the first limit.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use tracedock_model::InputError;
use tracedock_model::limits::{LimitExceeded, Limits};

use super::raw::{Field, Raw};
use crate::push::counts::Parts;
use crate::push::{invalid, messages};

/// `path` has the repeated fields that lead to the spans or samples. A bad part is left for the reader to report.
pub fn check_parts(request: Raw, path: &[Field], limits: &Limits) -> Result<(), InputError> {
    let parts = &mut Parts::new(limits);
    match request {
        Raw::Protobuf(message) => Ok(count_protobuf(message, path, parts)?),
        Raw::Json(object) => {
            let mut limit = None;
            let count = CountJson { path, parts, limit: &mut limit };
            let outcome = count.deserialize(&mut serde_json::Deserializer::from_slice(object));
            outcome.map_err(|error| limit.map_or_else(|| invalid(error).into(), InputError::from))
        }
    }
}

/// Counts a member of a list, from which `rest` leads on.
fn add(parts: &mut Parts, rest: &[Field]) -> Result<(), LimitExceeded> {
    if rest.is_empty() { parts.add_item() } else { parts.add_group() }
}

fn count_protobuf(message: &[u8], path: &[Field], parts: &mut Parts) -> Result<(), LimitExceeded> {
    let Some(((number, _), rest)) = path.split_first() else { return Ok(()) };
    for member in messages(message, *number) {
        add(parts, rest)?;
        count_protobuf(member.unwrap_or_default(), rest, parts)?;
    }
    Ok(())
}

/// Visits a message or one of its lists. Any other value has no parts.
struct CountJson<'a> {
    path: &'a [Field],
    parts: &'a mut Parts,
    /// The limit that was met, which the parser's error cannot carry.
    limit: &'a mut Option<LimitExceeded>,
}

impl CountJson<'_> {
    fn without_fields(&mut self, count: usize) -> CountJson<'_> {
        CountJson { path: &self.path[count..], parts: self.parts, limit: self.limit }
    }
}

impl<'de> DeserializeSeed<'de> for CountJson<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            json.deserialize_ignored_any(IgnoredAny).map(drop)
        } else {
            json.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for CountJson<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut message: M) -> Result<(), M::Error> {
        while let Some(key) = message.next_key::<String>()? {
            if key == self.path[0].1 {
                message.next_value_seed(self.without_fields(0))?;
            } else {
                message.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<(), S::Error> {
        while list.next_element_seed(self.without_fields(1))?.is_some() {
            add(self.parts, &self.path[1..]).map_err(|limit| Error::custom(self.limit.insert(limit)))?;
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}
