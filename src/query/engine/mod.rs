//! Runs queries within the limits on concurrency, time and memory.

mod allocation_lifetimes;
mod audience;
mod flat_row;
mod memory_budget;
mod open_spans;
mod page;
mod queries;
mod reader;
mod reply;
mod scope;
mod slice;
mod stack_cache;
mod view;

use std::sync::Arc;
use std::time::Duration;

pub use audience::Audience;
use clap::Args;
pub use flat_row::{Cell, FlatRow, MAX_COLUMNS, MAX_DEPTH};
use memory_budget::Holder;
pub use memory_budget::{Account, Budget, Held, Reservation};
pub use open_spans::{extents, open_spans};
pub use page::{Order, Paging, cursor, page};
pub use queries::Queries;
pub use reader::{RECORD_COPIES, Reader};
pub use reply::{Draft, ItemSink, REPLY_COPIES, Rank, WholeList, json_bytes};
pub use scope::{ListScope, RangeParam, RangeRule, Scope, Window, within};
pub use slice::{LabelTest, Slice};
use stack_cache::StackCache;
pub use stack_cache::{CachedStacks, Content};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracedock_model::SessionId;
use tracedock_model::limits::parse_size;
pub use view::{View, non_empty, place};

use crate::error::{Code, Result};
use crate::session::keeping::standing::has_window;
use crate::store::{Hold, Store};

/// The most memory that a download reserves for its blocks at the start, so that it seldom has to wait later.
const DOWNLOAD_BYTES: usize = 48 << 20;
/// A download reserves this much for each event, up to [`DOWNLOAD_BYTES`].
const DOWNLOAD_EVENT_BYTES: usize = 1 << 10;
/// What a download needs for each name beside its text, since most formats have a table of strings.
const DOWNLOAD_NAME_BYTES: usize = 128;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Queries")]
pub struct QueryOptions {
    /// Most queries that run at once, most SQL statements, and most downloads; others wait their turn
    #[arg(long, env = "TRACEDOCK_MAX_SCANS", default_value_t = 16, value_name = "N")]
    pub max_scans: u16,

    /// Memory that all queries, downloads and unsent replies share; one query may have seven eighths of it
    #[arg(long, env = "TRACEDOCK_QUERY_MEMORY", default_value = "1GiB", value_parser = parse_size, value_name = "SIZE")]
    pub query_memory: u64,

    /// A page ends early at this size, and its cursor leads on; a larger item gets a page to itself
    #[arg(long, env = "TRACEDOCK_MAX_REPLY_SIZE", default_value = "16MiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_reply_size: u64,

    /// A query that takes longer than this is stopped; downloads are exempt
    #[arg(long, env = "TRACEDOCK_QUERY_TIMEOUT", default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub query_timeout: Duration,

    /// Most streams of server-sent events that are open at once
    #[arg(long, env = "TRACEDOCK_MAX_FOLLOWERS", default_value_t = 256, value_name = "N")]
    pub max_followers: u16,
}

/// What all queries share. [`Self::within`] gives the means to run one.
pub struct Engine {
    store: Store,
    pub budget: Arc<Budget>,
    timeout: Duration,
    scans: Arc<Semaphore>,
    /// Downloads and SQL statements have slots of their own, because one goes only as fast as its client reads.
    downloads: Arc<Semaphore>,
    statements: Arc<Semaphore>,
    followers: Arc<Semaphore>,
    stack_cache: Arc<StackCache>,
}

impl Engine {
    pub fn new(store: Store, options: &QueryOptions) -> Self {
        let slots = || Arc::new(Semaphore::new(options.max_scans.max(1).into()));
        Self {
            store,
            budget: Arc::new(Budget::new(options.query_memory, options.max_reply_size)),
            timeout: options.query_timeout,
            scans: slots(),
            downloads: slots(),
            statements: slots(),
            followers: Arc::new(Semaphore::new(options.max_followers.into())),
            stack_cache: Arc::default(),
        }
    }

    /// Takes a slot for one stream of server-sent events, until the permit is dropped.
    pub fn follower_slot(&self) -> Result<OwnedSemaphorePermit> {
        let full = |_| Code::Overloaded.with("too many streams of events are open (--max-followers); try again later");
        self.followers.clone().try_acquire_owned().map_err(full)
    }

    /// Repeats `attempt` until one run has had all the memory that it asked for. Between runs it holds no slot and no
    /// thread.
    async fn within_budget<T, F: Future<Output = Result<T>>>(
        &self,
        holder: Holder,
        mut attempt: impl FnMut(Arc<Account>) -> F,
    ) -> Result<T> {
        let mut reservation = self.budget.empty_reservation(holder);
        loop {
            let memory = Account::new(reservation);
            let outcome = attempt(memory.clone()).await;
            // Even a successful answer is dropped, since a query that ignored a refusal of memory may have left items
            // out.
            let Some(needed_bytes) = memory.shortfall() else { return outcome };
            drop((outcome, memory));
            reservation = self.budget.reserve(holder, needed_bytes, self.timeout).await?;
        }
    }

    async fn slot(&self, slots: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
        let slot = tokio::time::timeout(self.timeout, slots.clone().acquire_owned()).await;
        let busy = || Code::Overloaded.with("too many queries are running (--max-scans); try again shortly");
        slot.ok().and_then(Result::ok).ok_or_else(busy)
    }
}

/// Opens a session, reserves memory for its names and its blocks, and holds it if it is a flight recorder's part.
pub fn open_for_download(reader: &Reader, id: SessionId) -> Result<(View, Hold)> {
    let mut view = reader.view(id)?;
    view.held.add(view.catalog().name_bytes() + view.catalog().largest_table_len() * DOWNLOAD_NAME_BYTES)?;
    reserve_for_download(&view.memory, view.events())?;
    let keys = Vec::from_iter(has_window(&view.session).then_some(view.session.key));
    let hold = reader.runtime.block_on(reader.store.hold_parts(keys));
    if !hold.gone.is_empty() {
        return Err(Code::NotFound.with(format!("session {id} has just been deleted")));
    }
    Ok((view, hold))
}

/// Reserves memory for the blocks of this many events.
pub fn reserve_for_download(memory: &Arc<Account>, events: usize) -> Result<()> {
    let most_bytes = DOWNLOAD_BYTES.min(memory.budget().max_query_bytes() / 16);
    // Holding memory for a moment reserves it, since a reservation stays as large as the most that was held.
    memory.hold(events.saturating_mul(DOWNLOAD_EVENT_BYTES).min(most_bytes)).map(drop)
}
