//! Answers about sessions. Each is a plain function of a [`View`], run on a blocking thread.
//!
//! The parameter and answer types here are the API's own, and their doc comments go into the OpenAPI document.

mod across;
pub mod arrivals;
mod audience;
mod budget;
mod calls;
mod condition;
mod counters;
mod download;
mod engine;
mod events;
mod flamegraph;
mod function_table;
mod intervals;
mod kernels;
mod lifetimes;
mod memory;
mod name_table;
mod open_spans;
mod page;
mod profile;
pub mod pyroscope;
mod reply;
mod scope;
mod slice;
mod sources;
mod span_table;
mod spans;
mod stack_cache;
mod stats;
pub mod timeline;
mod view;
mod whole_list;

use std::fmt::Display;
use std::ops::RangeInclusive;

pub use across::{
    BudgetItem, BudgetVerdict, Cause, CompareParams, Comparison, Figure, Gate, GateItem, GateParams, NameVerdict,
    Reader, Selection, SessionLimit, Subject, Trend, TrendParams, Verdict, compare, gate, trend,
};
pub use audience::Audience;
pub use budget::{Account, Budget, Reservation};
pub use calls::{Calls, CallsParams, calls};
pub use counters::{CounterFilter, CounterItem, PointItem, counters, points};
pub use download::{Download, DownloadParams};
pub use engine::{Queries, QueryOptions};
pub use events::{FlowItem, MessageFilter, MessageItem, TrackItem, flows, messages, tracks};
pub use flamegraph::{Drawing, FlameDiff, FlameGraph, FlameParams, FlameQuery, flame_diff, flamegraph};
pub use intervals::{FrameSetItem, IntervalFilter, IntervalItem, LockItem, SlowestParams, frames, intervals, locks};
pub use kernels::{DispatchItem, KernelFilter, KernelItem, dispatches, kernels};
pub use memory::{MemoryParams, PoolItem, memory};
pub use page::{Limit, Page, Paging};
pub use profile::{
    FunctionItem, LineItem, LineParams, MetricItem, Profile, ProfileParams, TopParams, lines, metrics, top,
};
pub use scope::{ListScope, RangeParam, RangeRule, Scope};
pub use sources::{SourceItem, SourceParams, SourceText, StepFilter, StepItem, source, sources, steps};
pub use spans::{SpanFilter, SpanItem, spans};
pub use stats::{StatsItem, StatsParams, stats};
pub use view::View;
pub use whole_list::{ItemSink, Rank, WholeList};

use crate::error::{Code, Result};

/// The value of a parameter, if it is one of those allowed.
fn within<T: PartialOrd + Display>(name: &str, value: T, allowed: RangeInclusive<T>) -> Result<T> {
    if allowed.contains(&value) {
        return Ok(value);
    }
    let (least, most) = allowed.into_inner();
    Err(Code::InvalidRequest.with(format!("{name} is {value}, and must be from {least} to {most}")))
}
