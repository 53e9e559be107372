//! Answers about sessions. Each is a plain function of a [`View`], run on a blocking thread.
//!
//! The parameter and answer types here are the API's own, and their doc comments go into the OpenAPI document.

mod across;
pub mod arrivals;
mod calls;
mod compare;
mod counters;
mod download;
mod events;
mod flamegraph;
mod gate;
mod intervals;
mod kernels;
mod memory;
mod page;
mod profile;
pub mod pyroscope;
mod scope;
mod slice;
mod sources;
mod spans;
mod stack_cache;
mod stats;
pub mod timeline;
mod trend;
mod view;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use across::{Reader, Selection, SessionLimit};
pub use calls::{Calls, CallsParams, calls};
use clap::Args;
pub use compare::{CompareParams, Comparison, compare};
pub use counters::{CounterFilter, CounterItem, PointItem, counters, points};
pub use download::{Download, DownloadParams};
pub use events::{FlowItem, MessageFilter, MessageItem, TrackItem, flows, messages, tracks};
pub use flamegraph::{Drawing, FlameDiff, FlameGraph, FlameParams, FlameQuery, flame_diff, flamegraph};
pub use gate::{Gate, GateParams, gate};
pub use intervals::{FrameSetItem, IntervalFilter, IntervalItem, LockItem, SlowestParams, frames, intervals, locks};
pub use kernels::{DispatchItem, KernelFilter, KernelItem, dispatches, kernels};
pub use memory::{MemoryParams, PoolItem, memory};
pub use page::{Page, Paging};
pub use profile::{
    FunctionItem, LineItem, LineParams, MetricItem, Profile, ProfileParams, TopParams, lines, metrics, top,
};
pub use scope::Scope;
pub use sources::{SourceItem, SourceParams, SourceText, StepFilter, StepItem, source, sources, steps};
pub use spans::{SpanFilter, SpanItem, spans};
pub use stats::{StatsItem, StatsParams, stats};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
pub use trend::{Trend, TrendParams, trend};
pub use view::View;

use crate::error::{Code, Result};
use crate::model::{Session, SessionId};
use crate::store::{SessionFilter, Store};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Queries")]
pub struct QueryOptions {
    /// Most queries that run at once, and most downloads; others wait their turn
    #[arg(long, env = "TRACEDOCK_MAX_SCANS", default_value_t = 16, value_name = "N")]
    pub max_scans: u16,

    /// A query that takes longer than this is stopped; downloads are exempt
    #[arg(long, env = "TRACEDOCK_QUERY_TIMEOUT", default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub query_timeout: Duration,

    /// Most streams of server-sent events that are open at once
    #[arg(long, env = "TRACEDOCK_MAX_FOLLOWERS", default_value_t = 256, value_name = "N")]
    pub max_followers: u16,
}

pub struct Queries {
    pub store: Store,
    timeout: Duration,
    scans: Arc<Semaphore>,
    /// Apart from `scans`, because a download goes only as fast as its reader.
    downloads: Arc<Semaphore>,
    followers: Arc<Semaphore>,
    stack_cache: Arc<stack_cache::StackCache>,
}

impl Queries {
    pub fn new(store: Store, options: &QueryOptions) -> Self {
        let slots = || Arc::new(Semaphore::new(options.max_scans.max(1).into()));
        let followers = Arc::new(Semaphore::new(options.max_followers.into()));
        Self {
            store,
            timeout: options.query_timeout,
            scans: slots(),
            downloads: slots(),
            followers,
            stack_cache: Arc::default(),
        }
    }

    /// Room for one stream of events, until the permit is dropped.
    pub fn follower_slot(&self) -> Result<OwnedSemaphorePermit> {
        let full = |_| Code::Overloaded.with("too many streams of events are open (--max-followers); try again later");
        self.followers.clone().try_acquire_owned().map_err(full)
    }

    /// Newest first, and without their metadata.
    pub async fn sessions(&self, filter: &SessionFilter, paging: &Paging) -> Result<Page<Session>> {
        let (limit, before) = (paging.limit()?, paging.after()?.map(|[key]| key));
        let mut items = self.store.sessions(filter, before, limit + 1).await?;
        let next_cursor = (items.len() > limit).then(|| page::cursor([items[limit - 1].key]));
        items.truncate(limit);
        Ok(Page { items, next_cursor })
    }

    /// Runs `query` on the session as it is now. It stops at its next block if the caller goes away or time runs out.
    pub async fn run<T: Send + 'static>(
        &self,
        id: SessionId,
        query: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.across(move |reader| query(&reader.view(id)?)).await
    }

    /// Like [`Self::run`], for a query that opens its own sessions.
    pub async fn across<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        let patience = view::Patience { deadline: Instant::now().checked_add(self.timeout), abandoned };
        self.spawn(&self.scans, patience, query).await?.await?
    }

    /// Starts work that streams its answer, and so ends when its reader does.
    pub async fn start_download(
        &self,
        id: SessionId,
        download: impl FnOnce(&View) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<Result<()>>> {
        self.spawn(&self.downloads, view::Patience::default(), move |reader| download(&reader.view(id)?)).await
    }

    async fn spawn<T: Send + 'static>(
        &self,
        slots: &Arc<Semaphore>,
        patience: view::Patience,
        work: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<JoinHandle<Result<T>>> {
        let slot = tokio::time::timeout(self.timeout, slots.clone().acquire_owned()).await;
        let busy = || Code::Overloaded.with("too many queries are running (--max-scans); try again shortly");
        let slot = slot.ok().and_then(Result::ok).ok_or_else(busy)?;
        let (store, stack_cache) = (self.store.clone(), self.stack_cache.clone());
        let reader = Reader { store, runtime: Handle::current(), patience, stack_cache };
        Ok(tokio::task::spawn_blocking(move || {
            let _slot = slot;
            work(&reader)
        }))
    }
}

/// The value of a parameter, if it is one of those allowed.
fn within<T: PartialOrd + Display>(name: &str, value: T, allowed: RangeInclusive<T>) -> Result<T> {
    if allowed.contains(&value) {
        return Ok(value);
    }
    let (least, most) = allowed.into_inner();
    Err(Code::InvalidRequest.with(format!("{name} is {value}, and must be from {least} to {most}")))
}
