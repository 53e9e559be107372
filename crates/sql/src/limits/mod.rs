//! What keeps one statement from taking the server's stack, memory or disk.

mod memory_pool;
mod plan_size;
mod spill_files;
mod syntax_tree;
mod tokens;

pub use memory_pool::StatementPool;
pub use plan_size::{batch_rows, check_plan_size};
pub use spill_files::SpillFiles;
pub use syntax_tree::check_syntax_tree;
pub use tokens::{MAX_NESTING, check_tokens};
