//! What a capture is, whichever way it arrived: definitions, events, batches, summaries and sessions.

#[cfg(test)]
pub mod arbitrary;
mod attributes;
mod batch;
mod budget;
mod call_tree;
mod catalog;
mod clocks;
mod contents;
mod counter_owners;
mod definitions;
mod diagnostics;
mod digest;
mod events;
mod extents;
mod frame_text;
mod function;
mod function_costs;
mod go_profiles;
mod growth;
mod histogram;
mod links;
mod mixed_pushes;
mod moved_files;
mod overview;
mod recorder;
mod recording;
mod recursion;
mod repair;
pub mod robust;
mod sample_index;
mod selector;
mod session;
mod shifts;
mod span_stacks;
mod spilling;
mod stacks;
mod stat;
mod summary;
mod times;
mod track_order;

pub use attributes::Attributes;
pub(crate) use batch::for_each_kind;
pub use batch::{Batch, Counts, Event, Kind, Metadata, Visitor};
pub use budget::{Budget, MAX_BUDGET_FILE_BYTES, Quantity, Unit};
pub use call_tree::{CallNode, CallTree, Frame, Widest};
pub use catalog::{Catalog, SourceIds};
pub use clocks::FileClock;
pub use contents::{Contents, MessageRun, OriginalFile};
pub use definitions::{
    Counter, CounterId, Definition, Metric, MetricId, MetricKind, Site, SiteId, Track, TrackId, TrackKind,
};
pub use diagnostics::{Diagnostic, Diagnostics, Severity};
pub use digest::{CounterRow, Digest, FunctionRow, Names, PoolRow, SpanRow};
pub use events::{
    Allocation, Dispatch, Flow, FlowEnd, Interval, IntervalKind, Level, Message, PlainSpan, Point, Sample, Source,
    Span, SpanDetail, Step,
};
pub use extents::Extents;
pub use frame_text::FrameText;
pub use function::{Function, FunctionId, shared_names};
pub use function_costs::FunctionCosts;
pub use go_profiles::{Contention, DIFFERENCE_PROFILE};
pub use growth::{Baseline, RunningTotal, record_growth};
pub use histogram::Histogram;
pub use links::{Linked, Linker};
pub use mixed_pushes::MixedPush;
pub use moved_files::pair_moved_files;
pub use overview::{Bar, NEVER, Overview, StoredOverview};
pub use recorder::{Recorder, Sink, Stopped};
pub use recording::{About, Recording};
pub use recursion::recursive_ns;
pub use sample_index::SampleIndex;
pub use selector::{Matcher, Selector};
pub use session::{
    Ending, FINISHED, Labels, Lease, SERVER_STOPPED, SERVICE_NAME, STORAGE_FAILED, STREAM_TIMED_OUT, Session,
    SessionId, State, Tail, Totals,
};
pub use shifts::find_shifts;
pub use stacks::{Grouping, Stack, Stacks, WeightedStack};
pub use stat::Stat;
pub use summary::{CounterStats, Durations, LiveBytes, SiteStats, Summary, TimeRange};
pub use times::Times;
