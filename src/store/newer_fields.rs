//! Keeps the fields that a newer release put into a JSON record when this one rewrites it.
//!
//! Servers of two releases share a database while they are upgraded one by one, and a field is no reason for a migration.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The JSON of `value`, with the fields of the record that it replaces which `T` does not have, at any depth.
pub(super) fn rewrite<T: Serialize + DeserializeOwned>(stored: &str, value: &T) -> String {
    let json = |value: &T| serde_json::to_string(value).expect("a record is plain data");
    let tree = |value: &T| serde_json::to_value(value).expect("a record is plain data");
    // A damaged record has nothing to keep, and one that this release would write alike has nothing new.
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
