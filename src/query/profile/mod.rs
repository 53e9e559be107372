//! A session as a profile: the cost of each function and of each source line, from samples or from nested spans.

pub mod calls;
mod costs;
mod function_table;
mod lines;
mod stacks;
mod top;

pub use costs::{function_costs, profile_width};
pub use function_table::{FunctionTable, NameTable};
pub use lines::{LineItem, LineParams, lines};
pub use stacks::{MetricItem, ProfileParams, StackFilter, find_metric, metrics, open_sites, weighted_stacks};
pub use top::{TopParams, top};
