//! The fields that a newer release put into stored JSON, which this one must not erase.
//!
//! Servers of two releases share a database while they are upgraded one by one. A record keeps such fields when it is
//! rewritten. In a summary or a catalog they describe the events, and would be wrong once more were added, so there the
//! older server refuses to write.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::encoding::decode_json;
use crate::error::{Code, Result};

/// The JSON of `value`, plus every field of `stored`, at any depth, that `T` does not know.
pub fn rewrite<T: Serialize + DeserializeOwned>(stored: &str, value: &T) -> String {
    let json = |value: &T| serde_json::to_string(value).expect("a record is plain data");
    let tree = |value: &T| serde_json::to_value(value).expect("a record is plain data");
    // A damaged record has nothing to keep, and one that this release would write identically has no unknown fields.
    let known = serde_json::from_str::<T>(stored).ok().filter(|known| json(known) != stored);
    let Some((known, stored)) = known.zip(serde_json::from_str::<Value>(stored).ok()) else { return json(value) };
    let mut rewritten = tree(value);
    carry_over(&stored, &tree(&known), &mut rewritten);
    rewritten.to_string()
}

/// Adds to `rewritten` what `stored` has and `known` lacks. The fields of an object that was removed go with it.
fn carry_over(stored: &Value, known: &Value, rewritten: &mut Value) {
    match (stored, known, rewritten) {
        (Value::Object(stored), Value::Object(known), Value::Object(rewritten)) => {
            for (name, field) in stored {
                match (known.get(name), rewritten.get_mut(name)) {
                    (Some(known), Some(rewritten)) => carry_over(field, known, rewritten),
                    (None, None) => drop(rewritten.insert(name.clone(), field.clone())),
                    _ => {}
                }
            }
        }
        // The lists of objects in a record only grow at their ends, so an item keeps its index.
        (Value::Array(stored), Value::Array(known), Value::Array(rewritten)) => {
            for ((stored, known), rewritten) in stored.iter().zip(known).zip(rewritten) {
                carry_over(stored, known, rewritten);
            }
        }
        _ => {}
    }
}

/// Why a summary or a catalog is decoded.
#[derive(Clone, Copy)]
pub enum Purpose {
    Read,
    /// An unknown field is an error. So a field that was ever released stays in the code, or else nothing could be
    /// added to the sessions that have it.
    Rewrite,
}

impl Purpose {
    /// `what` names the value in an error.
    pub fn decode_json<T: DeserializeOwned>(self, encoded: &[u8], what: &str) -> Result<T> {
        if let Self::Read = self {
            return decode_json(encoded, what);
        }
        let Checked { value, unknown_field } = decode_json(encoded, what)?;
        let Some(field) = unknown_field else { return Ok(value) };
        Err(Code::Unavailable.with(format!(
            "the session's {what} has the field {field} from a newer release, so this server cannot add to it; \
             send to a newer server, or upgrade this one"
        )))
    }
}

/// A value, and the path of the first field in its JSON that `T` does not have.
struct Checked<T> {
    value: T,
    unknown_field: Option<String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Checked<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown_field = None;
        let value = serde_ignored::deserialize(deserializer, |path| {
            unknown_field.get_or_insert_with(|| path.to_string());
        })?;
        Ok(Self { value, unknown_field })
    }
}
