//! The metrics that come from the database. A scrape is answered even while the database is slow or down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use crate::ingest::Ingest;

const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
/// A sum of the stored bytes that takes longer than this is cached, so that summing costs the database a thousandth of
/// its time.
const CHEAP_SUM: Duration = Duration::from_millis(20);
const MAX_SUM_AGE: Duration = Duration::from_secs(300);

impl Ingest {
    pub async fn measure_store(self: &Arc<Self>) {
        let Ok(Ok(live)) = timeout(QUERY_TIMEOUT, self.store.count_live_sessions()).await else {
            self.metrics.database_up.set(0);
            return;
        };
        self.metrics.database_up.set(1);
        self.metrics.live_sessions.set(live);

        let started = Instant::now();
        let due = self.next_sum.clone().try_lock_owned().ok();
        let Some(mut due) = due.filter(|due| due.is_none_or(|due| due <= started)) else { return };
        let ingest = self.clone();
        let sum = tokio::spawn(async move {
            // After a failure the last figure stays, and `database_up` shows the problem.
            if let Ok(bytes) = ingest.store.total_stored_bytes().await {
                ingest.metrics.stored_bytes.set(bytes);
            }
            let took = started.elapsed();
            *due = (took > CHEAP_SUM).then(|| Instant::now() + (took * 1000).min(MAX_SUM_AGE));
        });
        // A slow sum keeps running, and the next scrape gets its result.
        drop(timeout(QUERY_TIMEOUT, sum).await);
    }
}
