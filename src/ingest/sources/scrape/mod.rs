//! Scraping: the server fetches profiles from Go services, and stores them as it would an agent's pushes.

mod coverage;
mod endpoint;
mod fetch;
mod pace;
mod targets;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use ipnet::IpNet;
pub use pace::check_interval;
pub use targets::{NewTarget, check_label_names};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tracedock_model::Projects;

use super::allow_list::parse_network;
use super::leased_targets::{self, LeasedTargets};
use crate::error::Result;
use crate::ingest::Ingest;
use crate::store::ScrapeTarget;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Scraping")]
pub struct ScrapeOptions {
    /// The networks or addresses at which Go services may be scraped
    #[arg(long, env = "TRACEDOCK_SCRAPE_ALLOW", default_value = "127.0.0.0/8,::1", value_delimiter = ',', value_parser = parse_network, value_name = "CIDR")]
    pub scrape_allow: Vec<IpNet>,

    /// Most scrape targets in the database
    #[arg(long, env = "TRACEDOCK_SCRAPE_MAX_TARGETS", default_value_t = 256, value_name = "N")]
    pub scrape_max_targets: u16,

    /// How long a service may take to give a profile, beyond the time that a CPU profile covers
    #[arg(long, env = "TRACEDOCK_SCRAPE_TIMEOUT", default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub scrape_timeout: Duration,
}

pub struct Scraper {
    ingest: Arc<Ingest>,
    fetcher: Arc<fetch::Fetcher>,
    max_targets: u16,
    targets_changed: Notify,
}

impl Scraper {
    /// Starts the background task, which ends when `ingest` stops.
    pub fn start(ingest: Arc<Ingest>, options: ScrapeOptions) -> Arc<Self> {
        let fetcher = Arc::new(fetch::Fetcher::new(ingest.clone(), options.scrape_allow, options.scrape_timeout));
        let max_targets = options.scrape_max_targets;
        let scraper = Arc::new(Self { ingest, fetcher, max_targets, targets_changed: Notify::new() });
        scraper.ingest.tasks.spawn(scraper.clone().watch_targets());
        scraper
    }

    async fn watch_targets(self: Arc<Self>) {
        leased_targets::watch(&self.ingest, &*self, &self.targets_changed).await;
    }
}

impl LeasedTargets for Scraper {
    type Target = ScrapeTarget;
    const NAME: &str = "scrape targets";

    async fn list(&self) -> Result<Vec<ScrapeTarget>> {
        self.targets(&Projects::all()).await
    }

    fn lease(target: &ScrapeTarget) -> String {
        targets::lease(&target.id)
    }

    fn start(&self, target: ScrapeTarget, cancel: CancellationToken) {
        let watcher = watcher::Watcher::new(self.ingest.clone(), self.fetcher.clone(), target, cancel);
        self.ingest.tasks.spawn(watcher.run());
    }
}
