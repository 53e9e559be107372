//! Judges each part of a recording when it ends, marks the parts to keep, and deletes those that leave the window.
//!
//! The work is found in the database, and a lease gives it to one server. `session::keeping` has the rules.

mod examine;
mod judge;
mod window;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tracedock_model::Session;

use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::query::Engine;
use crate::store::Store;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How often overdue parts are looked for while there are some, and else, since another server may have left some.
const SWEEP_SOON: Duration = Duration::from_secs(1);
const SWEEP_SELDOM: Duration = Duration::from_secs(60);
const RECORDINGS_PER_ROUND: usize = 256;
const RECORDINGS_AT_ONCE: usize = 4;
/// A recording whose parts arrive all at once gives way to the others after this many.
const PARTS_PER_TURN: usize = 32;

pub struct FlightRecorder {
    ingest: Arc<Ingest>,
    store: Store,
    engine: Arc<Engine>,
    /// Some part may have left its window while it was being read.
    has_overdue: AtomicBool,
}

impl FlightRecorder {
    /// It runs until `ingest` stops.
    pub fn start(ingest: &Arc<Ingest>, store: Store, engine: Arc<Engine>) {
        ingest.tasks.spawn(Self { ingest: ingest.clone(), store, engine, has_overdue: AtomicBool::new(true) }.run());
    }

    async fn run(self) {
        let store = &self.store;
        let stopping = &self.ingest.stopping;
        let mut swept_at = Instant::now();
        // Cancelling a round is safe, since a part counts as judged only after all that follows from it is stored.
        while let Some(result) =
            stopping.run_until_cancelled(store.unless_link_is_lost(self.round(&mut swept_at))).await
        {
            let pause = match result {
                Ok(true) => continue,
                Ok(false) => POLL_INTERVAL,
                Err(error) => {
                    tracing::warn!(%error, "parts of recordings wait to be judged");
                    RETRY_AFTER
                }
            };
            stopping.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }

    /// Says whether a recording has more parts to judge. One that fails does not hold up the others.
    async fn round(&self, swept_at: &mut Instant) -> Result<bool> {
        let interval = if self.has_overdue.load(Ordering::Relaxed) { SWEEP_SOON } else { SWEEP_SELDOM };
        if swept_at.elapsed() >= interval {
            *swept_at = Instant::now();
            if let Err(error) = self.delete_overdue().await {
                tracing::warn!(%error, "parts that have left their windows wait to be deleted");
            }
        }
        let store = &self.store;
        let parts = store.parts_to_judge(RECORDINGS_PER_ROUND).await?;
        if parts.is_empty() || !store.hold_lease("flight recorder", self.ingest.server).await? {
            return Ok(false);
        }
        let turns = futures_util::stream::iter(parts).map(|part| self.judge_from(part));
        let results: Vec<Result<bool>> = turns.buffer_unordered(RECORDINGS_AT_ONCE).collect().await;
        if results.iter().any(|result| matches!(result, Ok(true))) {
            return Ok(true);
        }
        results.into_iter().find(Result::is_err).unwrap_or(Ok(false))
    }

    /// Judges a part and those that wait behind it. Says whether more of them wait.
    async fn judge_from(&self, mut part: Session) -> Result<bool> {
        for _ in 0..PARTS_PER_TURN {
            match self.judge(&part).await {
                Ok(Some(next)) => part = next,
                Ok(None) => return Ok(false),
                // Somebody deleted the part meanwhile.
                Err(error) if error.code == Code::NotFound => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}
