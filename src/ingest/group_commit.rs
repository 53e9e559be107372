//! The group commit: whatever queued up during one transaction goes into the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::quotas::Quotas;
use crate::error::{Code, Result};
use crate::metrics::Metrics;
use crate::store::{Change, Committed, Store};

const QUEUE_LENGTH: usize = 4096;
const MAX_GROUP_CHANGES: usize = 256;
const MAX_GROUP_BYTES: usize = 16 << 20;
/// While senders overlap, transactions start at least this far apart. Many small ones would spend the CPU that is needed
/// to catch up after the disk stalls. A lone sender never waits.
const BUSY_INTERVAL: Duration = Duration::from_millis(5);
/// A transaction that takes longer than this is reported as unavailable, although it may still commit.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(60);

type Reply = oneshot::Sender<Result<Committed>>;

pub struct Committer {
    queue: mpsc::Sender<(Arc<Change>, Reply)>,
}

impl Committer {
    pub fn start(store: Store, metrics: Arc<Metrics>, quotas: Arc<Quotas>) -> Self {
        let (queue, waiting) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(Worker { store, metrics, quotas }.run(waiting));
        Self { queue }
    }

    /// Returns when the change is durable. After [`Code::Unavailable`] it may be durable all the same.
    pub async fn commit(&self, change: impl Into<Arc<Change>>) -> Result<Committed> {
        let stopped = || Code::Internal.with("the committer has stopped");
        let (reply, result) = oneshot::channel();
        self.queue.send((change.into(), reply)).await.map_err(|_| stopped())?;
        result.await.map_err(|_| stopped())?
    }
}

#[derive(Clone)]
struct Worker {
    store: Store,
    metrics: Arc<Metrics>,
    quotas: Arc<Quotas>,
}

impl Worker {
    async fn run(self, mut waiting: mpsc::Receiver<(Arc<Change>, Reply)>) {
        while let Some(first) = waiting.recv().await {
            let mut bytes = first.0.bytes();
            let mut group = vec![first];
            while group.len() < MAX_GROUP_CHANGES
                && bytes < MAX_GROUP_BYTES
                && let Ok(next) = waiting.try_recv()
            {
                bytes += next.0.bytes();
                group.push(next);
            }
            self.metrics.commit_queue_depth.set((waiting.len() + group.len()) as i64);
            let started = tokio::time::Instant::now();
            let is_busy = (2..MAX_GROUP_CHANGES).contains(&group.len());
            // Each group has a task of its own, so that a panic fails that group and not every later one.
            if let Err(error) = tokio::spawn(self.clone().commit_group(group)).await {
                tracing::error!(%error, "a group commit failed");
            }
            self.metrics.commit_queue_depth.set(waiting.len() as i64);
            if is_busy {
                tokio::time::sleep_until(started + BUSY_INTERVAL).await;
            }
        }
    }

    async fn commit_group(self, group: Vec<(Arc<Change>, Reply)>) {
        let (changes, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let _committing = self.quotas.committing.lock().await;
        let results = match self.commit(&changes).await {
            Ok(results) => results,
            Err(error) if changes.len() == 1 || error.code == Code::Unavailable => {
                changes.iter().map(|_| Err(error.clone())).collect()
            }
            // One bad change may have failed the whole transaction, so each is tried alone.
            Err(_) => {
                let mut results = Vec::new();
                for change in changes.chunks(1) {
                    results.extend(self.commit(change).await.unwrap_or_else(|error| vec![Err(error)]));
                }
                results
            }
        };
        for (result, reply) in results.into_iter().zip(replies) {
            if let Ok(Committed { session, added_bytes, .. }) = &result {
                self.quotas.count_commit(&session.project, *added_bytes);
            }
            if let Ok(Committed { session, has_just_ended: true, .. }) = &result {
                let state = session.state().as_str();
                self.metrics.sessions_ended.get_or_create(&[("state", state.to_owned())]).inc();
                tracing::info!(session = %session.id, state, reason = session.end_reason(), "session ended");
            }
            // The sender may have hung up. Its retry will find the change made.
            drop(reply.send(result));
        }
    }

    async fn commit(&self, changes: &[Arc<Change>]) -> Result<Vec<Result<Committed>>> {
        let started = Instant::now();
        let results = tokio::time::timeout(COMMIT_TIMEOUT, self.store.commit(changes)).await;
        self.metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        results.unwrap_or_else(|_| Err(Code::Unavailable.with("the database does not answer; try again shortly")))
    }
}
