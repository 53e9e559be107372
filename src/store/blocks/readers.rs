//! Keeps replaced blocks from expiring during long reads: downloads, backups and `verify`.
//!
//! A reader has a row that it renews while it runs, and no server purges the blocks that such a row covers. Blocks stay
//! for [`RETIRED_FOR`] in any case, so a read does not wait for its row, and goes on if that cannot be written.

use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::store::Store;
use crate::store::sessions::commit::RETIRED_FOR;

pub const RENEW_EVERY: Duration = Duration::from_secs(60);

/// A condition on a row of `blocks`, with the time in `$1`. The blocks of a deleted session are kept for nobody.
macro_rules! has_no_reader {
    () => {
        "NOT EXISTS (SELECT 1 FROM readers JOIN sessions AS owners ON owners.key = blocks.session \
         WHERE readers.expires_ms > $1 AND (readers.session IS NULL OR readers.session = blocks.session))"
    };
}
pub(crate) use has_no_reader;

/// The blocks may expire again once this is dropped.
pub struct Reading {
    stop: DropGuard,
    renewing: JoinHandle<()>,
}

impl Reading {
    /// Waits until the row is removed. A process that is about to exit must call this.
    pub async fn end(self) {
        drop(self.stop);
        // A row that stays behind expires.
        self.renewing.await.ok();
    }
}

impl Store {
    /// Keeps the blocks of the session with this key, or with `None` of all sessions. It must be called within the
    /// runtime.
    pub fn keep_replaced_blocks(&self, session: Option<i64>) -> Reading {
        let stop = CancellationToken::new();
        let renewing = tokio::spawn(self.clone().renew_until(stop.clone(), session));
        Reading { stop: stop.drop_guard(), renewing }
    }

    async fn renew_until(self, stop: CancellationToken, session: Option<i64>) {
        let id = uuid::Uuid::new_v4().to_string();
        let renew =
            "INSERT INTO readers VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET expires_ms = excluded.expires_ms";
        while !stop.is_cancelled() {
            let expires_ms = (Timestamp::now() + RETIRED_FOR).as_millisecond();
            if let Err(error) = execute!(self.writer, renew, &id, session, expires_ms).await {
                tracing::debug!(%error, "cannot keep replaced blocks for a reader");
            }
            stop.run_until_cancelled(tokio::time::sleep(RENEW_EVERY)).await;
        }
        // This also removes the rows of readers that died.
        let remove = "DELETE FROM readers WHERE id = $1 OR expires_ms <= $2";
        if let Err(error) = execute!(self.writer, remove, &id, Timestamp::now().as_millisecond()).await {
            tracing::debug!(%error, "a reader's row is left to expire");
        }
    }
}
