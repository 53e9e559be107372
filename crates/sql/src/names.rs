//! Names in a statement's syntax tree, as they are compared.

use datafusion::sql::sqlparser::ast::{Function, Ident, ObjectName};

/// The name as the planner takes it: in lower case, unless it is quoted.
pub fn normal(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

/// The name without its schema, in lower case even if it is quoted.
pub fn last_part(name: &ObjectName) -> Option<String> {
    Some(name.0.last()?.as_ident()?.value.to_lowercase())
}

pub fn is_call_of(call: &Function, functions: &[&str]) -> bool {
    last_part(&call.name).is_some_and(|name| functions.contains(&&*name))
}
