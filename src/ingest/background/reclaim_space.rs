//! Frees disk space: purges expired blocks and shrinks SQLite's files.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;

use crate::error::Result;
use crate::ingest::Ingest;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// This much free space stays in SQLite's file until something is deleted, since new tails use those pages again.
const SLACK_BYTES: u64 = 64 << 20;

pub async fn run(ingest: Arc<Ingest>) {
    let mut was_full = false;
    while ingest.stopping.run_until_cancelled(sleep(POLL_INTERVAL)).await.is_some() {
        ingest.space.adjust_reserve();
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
        let mut frees_all = self.has_deleted.swap(false, Ordering::Relaxed) || is_full;
        // The pages of a deleted part stay in the file while a recording goes on, which fills them again at once.
        // Giving them back would move as many other pages, between the commits of the capture.
        let mut reused_bytes = self.deleted_part_bytes.load(Ordering::Relaxed);
        if reused_bytes > 0 && !self.store.has_live_part().await? {
            self.deleted_part_bytes.store(0, Ordering::Relaxed);
            reused_bytes = 0;
            frees_all = true;
        }
        frees_all |= self.is_disk_low();
        self.store.expire_abandoned_blocks().await?;
        while !self.stopping.is_cancelled() && self.store.purge_blocks().await? {
            frees_all |= reused_bytes == 0;
        }
        let slack_bytes = if frees_all { 0 } else { SLACK_BYTES + 2 * reused_bytes };
        // The write-ahead log is emptied first and after every step, since the disk may have no room for it to grow.
        if frees_all || self.leases.len() == 0 {
            self.store.checkpoint().await?;
        }
        while !self.stopping.is_cancelled() && self.store.shrink(slack_bytes).await? {
            self.store.checkpoint().await?;
        }
        Ok(())
    }
}
