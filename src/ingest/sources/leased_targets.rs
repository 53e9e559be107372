//! Gives each target in the database to one server, by a lease, and keeps a task running for it there.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::Result;
use crate::ingest::Ingest;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The targets of one kind.
pub trait LeasedTargets {
    type Target;
    /// What the log calls them.
    const NAME: &str;

    async fn list(&self) -> Result<Vec<Self::Target>>;

    fn lease(target: &Self::Target) -> String;

    /// Starts the target's task. `cancel` is cancelled when the target is deleted, its lease is lost or the server stops.
    fn start(&self, target: Self::Target, cancel: CancellationToken);
}

/// Runs until the server stops. `changed` makes a change through this server take effect before the next poll.
pub async fn watch<T: LeasedTargets>(ingest: &Ingest, targets: &T, changed: &Notify) {
    let mut running = HashMap::new();
    let poll = async {
        loop {
            if let Err(error) = ingest.store.unless_link_is_lost(assign(ingest, targets, &mut running)).await {
                tracing::warn!(%error, "the {} could not be read", T::NAME);
            }
            // A timeout here is normal, and begins the next poll.
            drop(tokio::time::timeout(POLL_INTERVAL, changed.notified()).await);
        }
    };
    ingest.stopping.run_until_cancelled(poll).await;
}

async fn assign<T: LeasedTargets>(
    ingest: &Ingest,
    targets: &T,
    running: &mut HashMap<String, DropGuard>,
) -> Result<()> {
    let mut held = HashMap::new();
    for target in targets.list().await? {
        let lease = T::lease(&target);
        if ingest.store.hold_lease(&lease, ingest.server).await? {
            held.insert(lease, target);
        }
    }
    running.retain(|lease, _| held.contains_key(lease));
    for (lease, target) in held {
        running.entry(lease).or_insert_with(|| {
            let cancel = ingest.stopping.child_token();
            targets.start(target, cancel.clone());
            cancel.drop_guard()
        });
    }
    Ok(())
}
