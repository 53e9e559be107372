//! Messages, and the call stacks that events carry.

use serde::{Deserialize, Serialize};
use tracedock_model::{Attributes, Level};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MessageItem {
    pub text: String,
    pub time_ns: Option<i64>,
    pub track: Option<String>,
    pub level: Option<Level>,
    /// The program printed it, as opposed to the profiler recording it.
    pub is_output: bool,
    #[schema(value_type = Object)]
    pub attributes: Attributes,
    /// Leaf first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<StackFrame>,
}

/// One frame of a stack.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct StackFrame {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}
