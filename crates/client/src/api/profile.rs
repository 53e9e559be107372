//! The cost of functions, and the calls between them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Profile<T> {
    pub metric: String,
    pub unit: String,
    /// The cost of the whole profile. A sample with no stack counts here and in no item.
    pub total: i64,
    /// The total with negative values counted as positive. A share is a fraction of this.
    pub width: i64,
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    /// The cost of the stacks in which it is the leaf.
    #[serde(rename = "self")]
    pub own: i64,
    /// The cost of the stacks that hold it, each counted once however often it recurses.
    pub total: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FunctionItem {
    pub name: String,
    /// Functions of one name in different files are different items.
    pub file: Option<String>,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Calls {
    pub metric: String,
    pub unit: String,
    pub name: String,
    pub file: Option<String>,
    /// With no `file` in the request, the other files in which a function of that name has a cost.
    pub other_files: Vec<String>,
    #[serde(flatten)]
    pub cost: Cost,
    /// Largest first.
    pub items: Vec<CallItem>,
    pub next_cursor: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CallItem {
    pub relation: Relation,
    pub name: String,
    pub file: Option<String>,
    /// The cost of the stacks that hold this call, each counted once however often it recurses.
    pub value: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Caller,
    Callee,
}
