//! Answers about sessions. Each is a plain function of a [`View`], run on a blocking thread.
//!
//! The parameter and answer types here are the API's own, and their doc comments go into the OpenAPI document. The
//! answers that the commands also read are in [`tracedock_client::api`].

mod across;
mod download;
mod engine;
pub mod events;
mod profile;
pub mod pyroscope;
pub mod timeline;

use std::fmt::Display;
use std::ops::RangeInclusive;

pub use across::flamegraph::{Drawing, FlameParams, FlameQuery, flame_diff, flamegraph};
pub use across::{CompareParams, Figure, GateParams, Selection, SessionLimit, TrendParams, compare, gate, trend};
pub use download::{Download, DownloadParams};
pub use engine::audience::Audience;
pub use engine::flat_row::{Cell, FlatRow, MAX_DEPTH};
pub use engine::memory_budget::{Account, Budget, Reservation};
pub use engine::page::{Limit, Paging};
pub use engine::reader::Reader;
pub use engine::reply::json_bytes;
pub use engine::scope::{ListScope, RangeParam, RangeRule, Scope};
pub use engine::view::View;
pub use engine::whole_list::{ItemSink, Rank, WholeList};
pub use engine::{Queries, QueryOptions};
pub use events::counters::{CounterFilter, CounterItem, PointItem, counters, points};
pub use events::intervals::{IntervalFilter, SlowestParams, frames, intervals, locks};
pub use events::kernels::{DispatchItem, KernelFilter, KernelItem, dispatches, kernels};
pub use events::lists::{FlowItem, MessageFilter, TrackItem, flows, messages, tracks};
pub use events::memory::{MemoryParams, PoolItem, memory};
pub use events::sources::{SourceItem, SourceParams, SourceText, StepFilter, StepItem, source, sources, steps};
pub use events::spans::stats::{StatsParams, stats};
pub use events::spans::{SpanFilter, SpanItem, spans};
pub use profile::calls::{CallsParams, calls};
pub use profile::{LineItem, LineParams, MetricItem, ProfileParams, TopParams, lines, metrics, top};

use crate::error::{Code, Result};

/// Refuses a parameter whose value is outside `allowed`.
fn within<T: PartialOrd + Display>(name: &str, value: T, allowed: RangeInclusive<T>) -> Result<T> {
    if allowed.contains(&value) {
        return Ok(value);
    }
    let (least, most) = allowed.into_inner();
    Err(Code::InvalidRequest.with(format!("{name} is {value}, and must be from {least} to {most}")))
}
