//! The columns that the OpenAPI document gives a list, for a table that has no item to take them from.

use serde_json::Value;

use crate::query::MAX_DEPTH;

/// `None` if an answer with this schema has no `items`. A field whose keys vary, such as `labels`, gives no column.
pub fn of_answer(document: &Value, answer: &Value) -> Option<Vec<String>> {
    let (_, items) = fields(document, answer).into_iter().find(|(name, _)| *name == "items")?;
    let mut columns = Vec::new();
    add_columns(document, &items["items"], "", 1, &mut columns);
    Some(columns)
}

fn add_columns(document: &Value, object: &Value, prefix: &str, depth: usize, columns: &mut Vec<String>) {
    for (name, schema) in fields(document, object) {
        let column = format!("{prefix}{name}");
        if depth < MAX_DEPTH && parts(document, schema).iter().any(|part| part["type"] == "object") {
            add_columns(document, schema, &(column + "."), depth + 1, columns);
        } else if !columns.contains(&column) {
            columns.push(column);
        }
    }
}

fn fields<'a>(document: &'a Value, schema: &'a Value) -> Vec<(&'a String, &'a Value)> {
    parts(document, schema).into_iter().filter_map(|part| part["properties"].as_object()).flatten().collect()
}

/// The schema, and all those that it refers to or is put together from.
fn parts<'a>(document: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|name| document.pointer(name.trim_start_matches('#')));
    let combined = ["allOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let inner = referred.into_iter().chain(combined).flat_map(|part| parts(document, part));
    std::iter::once(schema).chain(inner).collect()
}
