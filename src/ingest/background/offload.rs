//! Keeps moving blocks to the blob store. A lease gives this job to one server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::ingest::Ingest;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const OFFLOAD_LIVE_EVERY: Duration = Duration::from_secs(30);
const COLLECT_ORPHANS_EVERY: Duration = Duration::from_secs(6 * 3600);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub async fn run(ingest: Arc<Ingest>) {
    let store = &ingest.store;
    if !store.has_bucket() {
        return;
    }
    let mut live_due = Instant::now();
    let mut orphans_due = Instant::now();
    let mut round = async || -> Result<()> {
        if !store.hold_lease("blob store", ingest.server).await? {
            return Ok(());
        }
        let with_live = Instant::now() >= live_due;
        if with_live {
            live_due = Instant::now() + OFFLOAD_LIVE_EVERY;
        }
        store.offload(with_live).await?;
        if Instant::now() >= orphans_due {
            let objects = store.collect_orphans().await?;
            tracing::info!(objects, "orphans collected from the blob store");
            orphans_due = Instant::now() + COLLECT_ORPHANS_EVERY;
        }
        Ok(())
    };
    // Cancelling a round is safe, since every step of it has to survive a crash anyway.
    while let Some(result) = ingest.stopping.run_until_cancelled(store.unless_link_is_lost(round())).await {
        let result = result.inspect_err(|error| tracing::error!(%error, "blocks stay in the database for now"));
        let pause = if result.is_ok() { POLL_INTERVAL } else { RETRY_AFTER };
        ingest.stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
}
