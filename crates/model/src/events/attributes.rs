//! Free-form key-value pairs on an event.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::limits::check_json_tree;

/// A JSON object kept as text: one allocation per event, and numbers keep every digit.
///
/// The text is either empty or a valid, non-empty JSON object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes(String);

impl Attributes {
    pub fn new() -> Self {
        Self::default()
    }

    /// Reserves `bytes` for the JSON text.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    /// Checks that `text` is a JSON object. Empty text and `null` mean no attributes.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let text = text.trim_ascii();
        if text.is_empty() || text == "null" {
            return Ok(Self::new());
        }
        serde_json::from_str::<&RawValue>(text).map_err(|error| format!("attributes are not JSON: {error}"))?;
        check_json_tree(text).map_err(|limit| limit.to_string())?;
        match text.strip_prefix('{') {
            None => Err("attributes must be a JSON object".to_owned()),
            Some(rest) if rest.trim_ascii_start() == "}" => Ok(Self::new()),
            Some(_) => Ok(Self(text.to_owned())),
        }
    }

    /// The text that a block stores, which is null where there are no attributes.
    #[inline]
    pub(crate) fn to_stored(&self) -> Option<&str> {
        Some(self.as_json()).filter(|json| !json.is_empty())
    }

    /// Wraps text that came from [`Self::as_json`], without checking it again.
    pub fn from_stored(text: String) -> Self {
        Self(text)
    }

    /// The object's text, or `""` when there are no attributes.
    pub fn as_json(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends a pair. A value with no JSON form, such as NaN, becomes `null`.
    pub fn push(&mut self, key: &str, value: impl Serialize) {
        let value = serde_json::to_string(&value).unwrap_or_else(|_| "null".to_owned());
        self.reopen();
        self.0.push_str(&Value::from(key).to_string());
        self.0.push(':');
        self.0.push_str(&value);
        self.0.push('}');
    }

    /// Appends a pair of strings. It makes no temporary string unless one of them needs escapes.
    pub fn push_text(&mut self, key: &str, value: &str) {
        self.reopen();
        for (text, after) in [(key, ':'), (value, '}')] {
            if text.bytes().fold(true, |is_plain, byte| is_plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\')) {
                self.0.push('"');
                self.0.push_str(text);
                self.0.push('"');
            } else {
                self.0.push_str(&serde_json::to_string(text).expect("every string has a JSON form"));
            }
            self.0.push(after);
        }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.push(key, value);
        self
    }

    /// Appends every pair of `other`. Where a key repeats, the last one counts.
    pub fn extend(&mut self, other: &Self) {
        if let Some(pairs) = other.0.strip_prefix('{') {
            self.reopen();
            self.0.push_str(pairs);
        }
    }

    /// The pairs, parsed. An object that is too deep for a [`Value`] comes back as text under `json`.
    pub fn to_map(&self) -> Map<String, Value> {
        if self.is_empty() {
            return Map::new();
        }
        serde_json::from_str(&self.0).unwrap_or_else(|_| Map::from_iter([("json".to_owned(), self.0.as_str().into())]))
    }

    /// The pairs with every value as text, so that a selector can match them.
    pub fn to_labels(&self) -> crate::Labels {
        let text = |value| if let Value::String(text) = value { text } else { value.to_string() };
        self.to_map().into_iter().map(|(key, value)| (key, text(value))).collect()
    }

    fn reopen(&mut self) {
        let separator = if self.0.pop().is_some() { ',' } else { '{' };
        self.0.push(separator);
    }
}

/// In JSON, attributes are an object. A binary format, such as that of a sort on disk, takes their text as it is.
impl Serialize for Attributes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let text = if self.is_empty() { "{}" } else { &self.0 };
        serde_json::from_str::<&RawValue>(text).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return String::deserialize(deserializer).map(Self);
        }
        Self::from_json(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_appended_as_valid_json() {
        let mut attributes = Attributes::from_json(r#" {"id": 18446744073709551615 } "#).unwrap();
        attributes.extend(&Attributes::new().with("a\"b", "x").with("nan", f64::NAN));
        assert_eq!(attributes.as_json(), r#"{"id": 18446744073709551615 ,"a\"b":"x","nan":null}"#);
        assert_eq!(attributes.to_map()["id"], u64::MAX);
    }

    #[test]
    fn text_pairs_are_escaped_like_any_other() {
        let mut attributes = Attributes::new();
        attributes.push_text("café", "plain");
        attributes.push_text("a\"b", "c\\d\n");
        assert_eq!(attributes, Attributes::new().with("café", "plain").with("a\"b", "c\\d\n"));
    }

    #[test]
    fn only_objects_are_accepted() {
        assert!(Attributes::from_json("{ }").unwrap().is_empty());
        assert!(Attributes::from_json("[1]").is_err());
        assert!(Attributes::from_json("{\"a\":").is_err());
    }
}
