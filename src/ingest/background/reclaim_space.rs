//! Background work on the store as a whole: giving space back, and moving blocks to the blob store.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::error::Result;
use crate::ingest::Ingest;

const ROUND: Duration = Duration::from_millis(500);
/// Tails come and go all the time and use the same pages again, so this much stays in SQLite's file until a deletion.
const SLACK_BYTES: u64 = 64 << 20;
const EXPORT_LIVE_EVERY: Duration = Duration::from_secs(30);
const COLLECT_ORPHANS_EVERY: Duration = Duration::from_secs(6 * 3600);
const EXPORT_RETRY_AFTER: Duration = Duration::from_secs(5);

pub async fn give_space_back(ingest: Arc<Ingest>) {
    let mut was_full = false;
    while ingest.stopping.run_until_cancelled(sleep(ROUND)).await.is_some() {
        ingest.space.tend_reserve();
        let room = ingest.space.check_for_files();
        match &room {
            Err(error) if !was_full => tracing::error!(%error, "new data is refused"),
            Ok(()) if was_full => tracing::info!("there is room for new data again"),
            _ => {}
        }
        was_full = room.is_err();
        if let Err(error) = ingest.store.unless_link_is_lost(ingest.purge_and_shrink(was_full)).await {
            ingest.has_deleted.store(true, Ordering::Relaxed);
            tracing::warn!(%error, "cannot give space back");
        }
    }
}

impl Ingest {
    /// Each step is a short transaction, and commits that wait get their turn in between.
    async fn purge_and_shrink(&self, is_full: bool) -> Result<()> {
        let mut is_owed = self.has_deleted.swap(false, Ordering::Relaxed) || is_full;
        self.store.expire_abandoned_blocks().await?;
        while !self.stopping.is_cancelled() && self.store.purge_blocks().await? {
            is_owed = true;
        }
        // The log is emptied first and at every step, since the disk may have no room for it to grow.
        if is_owed || self.leases.len() == 0 {
            self.store.checkpoint().await?;
        }
        while !self.stopping.is_cancelled() && self.store.shrink(if is_owed { 0 } else { SLACK_BYTES }).await? {
            self.store.checkpoint().await?;
        }
        Ok(())
    }
}

pub async fn fill_blob_store(ingest: Arc<Ingest>) {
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
            live_due = Instant::now() + EXPORT_LIVE_EVERY;
        }
        store.export(with_live).await?;
        if Instant::now() >= orphans_due {
            let objects = store.collect_orphans().await?;
            tracing::info!(objects, "orphans collected from the blob store");
            orphans_due = Instant::now() + COLLECT_ORPHANS_EVERY;
        }
        Ok(())
    };
    // Any step may be cut off, as it would be by a crash.
    while let Some(result) = ingest.stopping.run_until_cancelled(store.unless_link_is_lost(round())).await {
        let pause = result.map_or_else(
            |error| {
                tracing::error!(%error, "blocks stay in the database for now");
                EXPORT_RETRY_AFTER
            },
            |()| ROUND,
        );
        ingest.stopping.run_until_cancelled(sleep(pause)).await;
    }
}
