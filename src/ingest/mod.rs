//! Takes events in. `sources` receive them, a `writer` turns them into blocks, and `background` does the work that no
//! request waits for. Every change to a session goes through `group_commit`.

mod background;
mod disk_space;
mod group_commit;
mod memory_budget;
mod quotas;
mod recordings;
mod sessions;
pub mod sources;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use clap::Args;
pub use disk_space::DiskSpace;
use jiff::Timestamp;
use quotas::{Quotas, SettingsSource};
use sources::upload::UploadSlots;
pub use sources::upload::{Destination, Upload, UploadBody};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracedock_model::Projects;
use tracedock_model::limits::{Limits, parse_size};

use crate::error::{Code, Result};
use crate::metrics::Metrics;
pub use crate::session::lifecycle::Finish;
pub use crate::session::naming::{NewSession, Sender, SessionPatch};
use crate::session::schedule::Schedule;
use crate::store::{Membership, Store};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Ingest")]
pub struct IngestOptions {
    /// A stream that sends no batch for this long ends as partial; it can still resume
    #[arg(long, env = "TRACEDOCK_STREAM_TIMEOUT", default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub stream_timeout: Duration,

    /// A rolling session of agents' pushes ends at this age, and the next push begins another
    #[arg(long, env = "TRACEDOCK_PUSH_SESSION_AGE", default_value = "1h", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub push_session_age: Duration,

    /// A rolling session ends when it has had no push for this long
    #[arg(long, env = "TRACEDOCK_PUSH_SESSION_SILENCE", default_value = "5m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub push_session_silence: Duration,

    /// Memory that all sessions share for events on their way to the database
    #[arg(long, env = "TRACEDOCK_BUFFER_SIZE", default_value = "256MiB", value_parser = parse_size, value_name = "SIZE")]
    pub buffer_size: u64,

    /// Most uploads that are read at once; others wait their turn
    #[arg(long, env = "TRACEDOCK_MAX_UPLOADS", default_value_t = 32, value_name = "N")]
    pub max_uploads: u16,

    /// A new stream is refused while the database has this many live sessions
    #[arg(long, env = "TRACEDOCK_MAX_STREAMS", default_value_t = 10_000, value_name = "N")]
    pub max_streams: u32,

    /// New data is refused while SQLite's disk has less free space than this, and uploads while the temporary folder
    /// has [default: 256MiB, or a tenth of a smaller disk]
    #[arg(long, env = "TRACEDOCK_MIN_FREE_SPACE", value_parser = parse_size, value_name = "SIZE")]
    pub min_free_space: Option<u64>,

    #[command(flatten)]
    pub retention: background::retention::RetentionOptions,
}

pub struct Ingest {
    store: Store,
    pub limits: Limits,
    pub metrics: Arc<Metrics>,
    /// This server's id, by which leases name their holder.
    pub server: i64,
    /// Cancelled when the server begins to stop. Every source then commits what it has and ends.
    pub stopping: CancellationToken,
    /// The work that a stopping server waits for.
    pub tasks: TaskTracker,
    pub space: DiskSpace,
    pub quotas: Arc<Quotas>,
    options: IngestOptions,
    schedule: Schedule,
    committer: group_commit::Committer,
    budget: memory_budget::Budget,
    upload_slots: UploadSlots,
    leases: background::lease::LocalLeases,
    /// Pushes of running totals to one series take turns, so that they do not keep invalidating each other's baselines.
    /// All series share a few locks, which also bounds how many baselines are in memory.
    series_locks: [Mutex<()>; 8],
    /// Wakes the background compaction before its next poll.
    work_is_due: Notify,
    /// A session was deleted, and its space has yet to go back to the file system.
    has_deleted: AtomicBool,
    /// The size of the largest part that a recording has lost, whose space the next parts will use again.
    deleted_part_bytes: AtomicU64,
    /// The earliest time at which to sum the stored bytes again. The lock is held while a sum runs.
    next_sum: Arc<Mutex<Option<Instant>>>,
}

/// The background work of a running [`Ingest`].
pub struct Running {
    ingest: Arc<Ingest>,
    stop_heartbeat: CancellationToken,
    heartbeat: JoinHandle<Membership>,
}

impl Ingest {
    /// Registers this server in the database. The captures that a dead server left behind are ended before any request
    /// can see them.
    pub async fn start(
        store: Store,
        options: IngestOptions,
        limits: Limits,
        metrics: Arc<Metrics>,
        settings: SettingsSource,
    ) -> Result<(Arc<Self>, Running)> {
        let space = DiskSpace::new(&store.database, options.min_free_space);
        space.adjust_reserve();
        let membership = store.join().await?;
        store.adopt_bucket().await?;
        let quotas = Arc::new(Quotas::new(settings));
        let ingest = Arc::new(Self {
            server: membership.id,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            schedule: Schedule {
                stream_timeout: options.stream_timeout,
                push_session_age: options.push_session_age,
                push_session_silence: options.push_session_silence,
                max_sites: limits.max_sites.into(),
                max_session_names: limits.max_session_names,
                block_weight: memory_budget::BLOCK_WEIGHT as u64,
                listening_since: Timestamp::now(),
            },
            committer: group_commit::Committer::start(store.clone(), metrics.clone(), quotas.clone()),
            budget: memory_budget::Budget::new(options.buffer_size),
            series_locks: Default::default(),
            upload_slots: UploadSlots::new(options.max_uploads),
            leases: background::lease::LocalLeases::default(),
            work_is_due: Notify::new(),
            // The previous server may have deleted a session just before it stopped.
            has_deleted: AtomicBool::new(true),
            deleted_part_bytes: AtomicU64::new(0),
            space,
            quotas,
            next_sum: Arc::default(),
            store,
            limits,
            metrics,
            options,
        });
        ingest.free_abandoned_leases().await?;
        ingest.measure_for_quotas(&Projects::all()).await?;
        let stop_heartbeat = CancellationToken::new();
        let heartbeat = tokio::spawn(membership.send_heartbeats(stop_heartbeat.clone()));
        ingest.tasks.spawn(background::compaction::run(ingest.clone()));
        ingest.tasks.spawn(background::reclaim_space::run(ingest.clone()));
        ingest.tasks.spawn(background::offload::run(ingest.clone()));
        ingest.tasks.spawn(background::quota_usage::run(ingest.clone()));
        ingest.tasks.spawn(background::retention::run(ingest.clone()));
        Ok((ingest.clone(), Running { ingest, stop_heartbeat, heartbeat }))
    }

    /// Runs blocking work to its end, also if the caller goes away or the server is told to stop.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.tasks.spawn_blocking(work).await?
    }

    pub fn check_running(&self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(Code::Unavailable.with("the server is stopping; try again shortly"));
        }
        Ok(())
    }

    /// Fails if the server is stopping, or the database takes no writes.
    pub async fn check_ready(&self) -> Result<()> {
        self.check_running()?;
        self.store.ping().await
    }

    /// Tries again while the database is unavailable, for up to `limit` or until the server stops.
    async fn retry<T, F: Future<Output = Result<T>>>(&self, limit: Duration, attempt: impl Fn() -> F) -> Result<T> {
        let started = Instant::now();
        loop {
            match attempt().await {
                Err(error) if error.code == Code::Unavailable && started.elapsed() < limit => {
                    self.check_running()?;
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
                result => return result,
            }
        }
    }

    /// How many of the server's `places` one project may take, so that some are left for the others. `None` if there
    /// are no others.
    fn share_of_one_project(&self, places: u32) -> Option<u32> {
        (self.quotas.settings().len() > 1).then(|| (places - places.div_ceil(4)).max(1))
    }

    /// How many bytes each writer may gather just now. It falls as writers multiply.
    fn writer_share(&self) -> usize {
        self.budget.share(self.leases.len())
    }
}

impl Running {
    /// Waits for every source to commit, and then unregisters this server. The caller sets the deadline.
    pub async fn stop(self) -> Result<()> {
        self.ingest.stopping.cancel();
        self.ingest.tasks.close();
        self.ingest.tasks.wait().await;
        self.stop_heartbeat.cancel();
        self.heartbeat.await?.leave().await?;
        self.ingest.store.close().await;
        Ok(())
    }
}
