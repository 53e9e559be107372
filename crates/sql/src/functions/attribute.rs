//! `attribute(json, key)`, which reads one value of a JSON object as text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Attribute(Signature);

impl Attribute {
    pub fn new() -> Self {
        Self(Signature::exact(vec![DataType::Utf8View; 2], Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Attribute {
    fn name(&self) -> &str {
        "attribute"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let objects = call.args[0].to_array(call.number_rows)?;
        let keys = call.args[1].to_array(call.number_rows)?;
        let pairs = objects.as_string_view().iter().zip(keys.as_string_view());
        let values: StringViewArray = pairs.map(|(object, key)| value_of(object?, key?)).collect();
        Ok(ColumnarValue::Array(Arc::new(values)))
    }
}

/// JSON text that is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A string loses its quotes, and any other value stays as it was written, so a number keeps every digit. Where a key
/// repeats, the last one counts.
fn value_of<'a>(object: &'a str, key: &str) -> Option<Cow<'a, str>> {
    let pairs: HashMap<Text, &RawValue, foldhash::fast::RandomState> = serde_json::from_str(object).ok()?;
    let (_, value) = pairs.into_iter().find(|(name, _)| name.0 == key)?;
    match value.get() {
        "null" => None,
        json => Some(serde_json::from_str(json).map_or(json.into(), |Text(text)| text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_as_text() {
        let object =
            r#"{"a.b": "x\ny", "n": 18446744073709551617, "k\u00e9": [1, 2], "none": null, "r": 1, "r": true}"#;
        let values = ["a.b", "n", "ké", "none", "r", "missing"].map(|key| value_of(object, key));
        let expected = [Some("x\ny"), Some("18446744073709551617"), Some("[1, 2]"), None, Some("true"), None];
        assert_eq!(values.each_ref().map(Option::as_deref), expected);
        assert_eq!(value_of("[1]", "0"), None);
    }
}
