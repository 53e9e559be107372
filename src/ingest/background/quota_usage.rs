//! Keeps up to date what this server knows of the usage of the projects that have a quota.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracedock_model::Projects;

use crate::ingest::Ingest;

const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// The pause is this many times as long as a measurement took.
const PAUSE_FACTOR: u32 = 20;
/// How often the projects that send nothing to this server are measured too.
const QUIET_INTERVAL: Duration = Duration::from_secs(10);

pub async fn run(ingest: Arc<Ingest>) {
    let mut all_due = Instant::now() + QUIET_INTERVAL;
    let mut pause = MIN_PAUSE;
    while ingest.stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
        let started = Instant::now();
        let projects = if started >= all_due {
            all_due = started + QUIET_INTERVAL;
            Projects::all()
        } else {
            ingest.quotas.urgent_projects()
        };
        if let Some(Err(error)) = ingest.stopping.run_until_cancelled(ingest.measure_for_quotas(&projects)).await {
            tracing::warn!(%error, "quotas go by the last usage that could be read");
        }
        pause = (started.elapsed() * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
    }
}
