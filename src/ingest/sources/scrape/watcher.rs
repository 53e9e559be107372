//! The task of one target, on the server that holds its lease. Each profile has a loop of its own, so one that is slow
//! or fails holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracedock_formats::push::ScrapeTiming;
use tracedock_formats::push::pyroscope::scrape::{FORMAT, Scrape, read_scrape};
use tracedock_model::{Labels, SERVICE_NAME, ScrapedProfile};

use super::coverage;
use super::fetch::{FetchError, Fetched, Fetcher};
use super::pace::Pace;
use crate::error::Result;
use crate::ingest::sources::push::series_of;
use crate::ingest::{Ingest, Sender};
use crate::store::{ProfileStatus, ScrapeStatus, ScrapeTarget};

pub const INSTANCE: &str = "instance";
/// How long a profile waits for a database that is away.
const STORE_TIMEOUT: Duration = Duration::from_secs(60);
/// So many CPU profiles may wait to be stored before the next is put off. Any other profile makes up for a late one.
const MAX_WAITING_WINDOWS: usize = 8;
/// The pause after each write of the status, which lets the profiles of one moment share the next.
const REPORT_PAUSE: Duration = Duration::from_millis(500);

type Statuses = BTreeMap<ScrapedProfile, ProfileStatus>;

pub fn session_labels(target: &ScrapeTarget) -> Labels {
    let mut labels = target.labels.clone();
    labels.entry(SERVICE_NAME.to_owned()).or_insert_with(|| target.name.clone());
    labels.insert(INSTANCE.to_owned(), target.instance.clone());
    labels
}

/// The series that the target's sessions belong to.
pub fn series(target: &ScrapeTarget) -> String {
    hex::encode(series_of(&target.project, FORMAT, &session_labels(target)))
}

pub struct Watcher {
    ingest: Arc<Ingest>,
    fetcher: Arc<Fetcher>,
    target: ScrapeTarget,
    statuses: watch::Sender<Statuses>,
    /// The profiles are stored in turn. A push of totals starts again whenever another enters its session, so the small
    /// profiles could otherwise keep a large one from ever being stored.
    turn_to_store: Mutex<()>,
    cancel: CancellationToken,
}

impl Watcher {
    pub fn new(ingest: Arc<Ingest>, fetcher: Arc<Fetcher>, target: ScrapeTarget, cancel: CancellationToken) -> Self {
        let statuses = watch::Sender::new(target.status.profiles.clone());
        Self { ingest, fetcher, target, statuses, turn_to_store: Mutex::new(()), cancel }
    }

    pub async fn run(self) {
        let reports = self.report_changes(self.statuses.subscribe());
        let scrapes = join_all(self.target.profiles.iter().map(|profile| self.keep_scraping(*profile)));
        tokio::join!(self.cancel.run_until_cancelled(reports), scrapes);
    }

    /// Profiles are stored while the next are fetched, so that storing leaves no gap between CPU profiles. Those that
    /// have arrived are stored even if the task is cancelled.
    async fn keep_scraping(&self, profile: ScrapedProfile) {
        let (queue, mut waiting) = mpsc::channel(if profile == ScrapedProfile::Cpu { MAX_WAITING_WINDOWS } else { 1 });
        let fetch = async move {
            let mut pace = Pace::new(&self.target, profile);
            let mut due = Instant::now();
            while let Ok(place) = queue.reserve().await {
                place.send(self.fetch_when_due(profile, &mut pace, &mut due).await);
            }
        };
        let record = async {
            while let Some(fetched) = waiting.recv().await {
                self.record(profile, fetched).await;
            }
        };
        tokio::join!(self.cancel.run_until_cancelled(fetch), record);
    }

    /// Also moves `due` on to the next scrape.
    async fn fetch_when_due(
        &self,
        profile: ScrapedProfile,
        pace: &mut Pace,
        due: &mut Instant,
    ) -> Result<Fetched, String> {
        sleep_until(*due).await;
        if let Err(full) = self.ingest.check_room(&self.target.project, None) {
            *due = pace.next(Instant::now(), false);
            return Err(full.detail);
        }
        loop {
            let started = Instant::now();
            let fetched = self.fetcher.fetch(&self.target, profile, pace.window()).await;
            if matches!(fetched, Err(FetchError::WindowTooLong)) && pace.shorten_window() {
                continue;
            }
            *due = pace.next(started, fetched.is_ok());
            return fetched.map_err(|error| error.to_string());
        }
    }

    /// Stores what was fetched, and notes in the status how the scrape went.
    async fn record(&self, profile: ScrapedProfile, fetched: Result<Fetched, String>) {
        let before = self.statuses.borrow().get(&profile).cloned().unwrap_or_default();
        let stored = match fetched {
            Ok(fetched) => self.store(profile, fetched, &before).await.map_err(|error| error.detail),
            Err(cause) => Err(cause),
        };
        self.ingest.metrics.scrapes_of(profile, if stored.is_ok() { "stored" } else { "failed" }).inc();
        let url = &self.target.url;
        match (&stored, &before.failure) {
            (Err(cause), None) => tracing::warn!(url, profile = profile.name(), cause, "a scrape failed"),
            (Ok(_), Some(_)) => tracing::info!(url, profile = profile.name(), "scrapes succeed again"),
            _ => {}
        }
        let after = stored.unwrap_or_else(|cause| ProfileStatus { failure: Some(cause), ..before });
        self.statuses.send_modify(|statuses| drop(statuses.insert(profile, after)));
    }

    async fn store(&self, profile: ScrapedProfile, fetched: Fetched, before: &ProfileStatus) -> Result<ProfileStatus> {
        let ingest = &self.ingest;
        let extended = (profile == ScrapedProfile::Cpu).then(|| coverage::extend(before.coverage, &fetched));
        let (coverage, uncovered_seconds) = extended.unzip();
        let scrape = self.describe(profile, &fetched, before, uncovered_seconds.unwrap_or(0));
        ingest.retry(STORE_TIMEOUT, || self.push(scrape.clone())).await?;
        Ok(ProfileStatus {
            last_success_at: Some(Timestamp::now()),
            last_address: fetched.address,
            failure: None,
            coverage,
        })
    }

    async fn push(&self, scrape: Scrape) -> Result<()> {
        let _turn = self.turn_to_store.lock().await;
        let sender = Sender { project: self.target.project.clone(), name: self.target.owner.clone() };
        let stored = self.ingest.push(sender, move |pushes| Ok(read_scrape(pushes, scrape)?));
        self.ingest.store.unless_link_is_lost(stored).await
    }

    fn describe(
        &self,
        profile: ScrapedProfile,
        fetched: &Fetched,
        before: &ProfileStatus,
        uncovered_seconds: u64,
    ) -> Scrape {
        let interval_seconds = self.target.interval_seconds;
        let interval = Duration::from_secs(interval_seconds.into());
        // Another address may be another process, whose totals have nothing to do with those before.
        let has_moved = before.last_address.is_some_and(|address| Some(address) != fetched.address);
        let max_gap = self.ingest.options.push_session_silence.saturating_add(2 * interval);
        let longest_pause = self.fetcher.timeout.saturating_add(interval);
        let is_late = |last: Timestamp| {
            Duration::try_from(fetched.asked_at.duration_since(last)).is_ok_and(|pause| pause > longest_pause)
        };
        Scrape {
            name: self.target.name.clone(),
            labels: session_labels(&self.target),
            profile,
            body: fetched.body.clone(),
            time_ns: fetched.asked_at.as_nanosecond() as i64,
            timing: ScrapeTiming { interval_seconds, max_gap: if has_moved { Duration::ZERO } else { max_gap } },
            follows_missed: before.last_success_at.is_some_and(|last| before.failure.is_some() || is_late(last)),
            uncovered_seconds,
        }
    }

    /// Keeps the status in the database up to date. It runs beside the scrapes, so that they never wait for it.
    async fn report_changes(&self, mut changes: watch::Receiver<Statuses>) {
        let mut reported = self.target.status.clone();
        while changes.changed().await.is_ok() {
            reported.profiles = changes.borrow().clone();
            if let Err(error) = self.ingest.store.unless_link_is_lost(self.report(&mut reported)).await {
                tracing::debug!(%error, "the status of a scrape target could not be written");
                changes.mark_changed();
            }
            sleep(REPORT_PAUSE).await;
        }
    }

    async fn report(&self, status: &mut ScrapeStatus) -> Result<()> {
        let store = &self.ingest.store;
        let live = store.live_session_of(&series(&self.target)).await?;
        status.last_session = live.map(|session| session.id).or(status.last_session);
        store.set_scrape_status(&self.target.id, status).await
    }
}
