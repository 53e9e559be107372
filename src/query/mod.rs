//! Answers about sessions. Each is a plain function of a [`View`], run on a blocking thread.
//!
//! The parameter and answer types here are the API's own, and their doc comments go into the OpenAPI document. The
//! answers that the commands also read are in [`tracedock_client::api`].

#![deny(clippy::disallowed_methods)]

mod across;
pub mod combined;
mod download;
mod engine;
pub mod events;
mod profile;
pub mod pyroscope;
pub mod sql;
pub mod timeline;

pub use across::flamegraph::{
    Drawing, FlameParams, FlameQuery, SampleIds, SpanParams, flame_diff, flamegraph, span_flamegraph,
};
pub use across::{
    CompareParams, Figure, GateParams, Selection, SessionLimit, TrendParams, compare, gate, keep_if_outcomes, progress,
    trend,
};
pub use download::{Download, DownloadParams, FileItem, files};
pub use engine::{
    Audience, Budget, Cell, Engine, FlatRow, ItemSink, ListScope, MAX_COLUMNS, MAX_DEPTH, Paging, Queries,
    QueryOptions, RangeParam, Rank, Reader, Reservation, Scope, View, WholeList, cursor, json_bytes, open_for_download,
};
pub use events::counters::{CounterFilter, CounterItem, PointItem, counters, points};
pub use events::intervals::{IntervalFilter, SlowestParams, frames, intervals, locks};
pub use events::kernels::{DispatchItem, KernelFilter, KernelItem, dispatches, kernels};
pub use events::lists::{FlowItem, MessageFilter, TrackItem, flows, messages, tracks};
pub use events::memory::{MemoryParams, PoolItem, memory};
pub use events::sources::{SourceItem, SourceParams, SourceText, StepFilter, StepItem, source, sources, steps};
pub use events::spans::stats::{StatsParams, stats};
pub use events::spans::{SpanFilter, SpanItem, spans};
pub use profile::calls::{CallsParams, calls};
pub use profile::{LineItem, LineParams, MetricItem, ProfileParams, StackFilter, TopParams, lines, metrics, top};
