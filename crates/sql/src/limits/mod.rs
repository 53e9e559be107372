//! What keeps one statement from taking the server's stack, memory, disk or time.

mod memory_pool;
mod operators;
mod plan_size;
mod spill_files;
mod syntax_tree;
mod tokens;
mod watch;

pub use memory_pool::StatementPool;
pub use operators::{WatchOperators, stop_in_join_conditions};
pub use plan_size::{batch_rows, check_plan_size};
pub use spill_files::SpillFiles;
pub use syntax_tree::check_syntax_tree;
pub use tokens::{MAX_NESTING, check_tokens};
