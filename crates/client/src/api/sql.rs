//! The answer to an SQL query.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SqlAnswer {
    pub columns: Vec<SqlColumn>,
    /// The rows, each with a value for every column.
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<Map<String, Value>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SqlColumn {
    /// A name that repeats gets `_2`, `_3` and so on.
    pub name: String,
    /// Arrow's name for the type, such as `Utf8`, `Int64` or `Float64`.
    #[serde(rename = "type")]
    pub kind: String,
}
