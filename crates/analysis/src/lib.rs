//! What is computed from events: summaries, nesting, stacks and statistics.
//!
//! It reads no database and no socket. A large sort may use temporary files.

mod budget;
mod nesting;
mod recording;
mod rollup;
mod running_totals;
mod stacks;
pub mod statistics;
mod summary;
#[cfg(any(test, feature = "testing"))]
pub mod testing;

pub use budget::{Budget, MAX_BUDGET_FILE_BYTES, Quantity, Unit};
pub use nesting::by_parent_id::{Linked, Linker};
pub use nesting::by_time::{MAX_PARENT_BYTES, Nester};
pub use nesting::extents::Extents;
pub use nesting::parents::{LinkedParents, OrderedParents};
pub use nesting::recursion::recursive_ns;
pub use recording::{About, Origin, Recording};
pub use rollup::function_costs::FunctionCosts;
pub use rollup::{CounterRow, FunctionRow, Names, PoolRow, Rollup, SpanRow};
pub use running_totals::growth::{Baseline, RunningTotal, record_growth, record_recent_growth};
pub use running_totals::mixed_pushes::MixedPush;
pub use stacks::call_tree::{CallNode, CallTree, Frame, Widest};
pub use stacks::callee_costs::CalleeCost;
pub use stacks::moved_files::pair_moved_files;
pub use stacks::{Grouping, Stack, Stacks, WeightedStack};
pub use statistics::shifts::find_shifts;
pub use summary::contents::{Contents, MessageRun, OriginalFile, main_frame_set};
pub use summary::histogram::Histogram;
pub use summary::overview::{Bar, NEVER, Overview};
pub use summary::{CounterStats, Durations, LiveBytes, SiteStats, Summary};
