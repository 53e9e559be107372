//! Gives each target in the database to one server, by a lease, and keeps a task running for it there.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracedock_model::Project;

use crate::error::{Code, Result};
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

/// Refuses a new target of `project` if the server, or that project, has as many as it may. `others` has the project of
/// each target that exists.
pub fn check_room<'a>(
    ingest: &Ingest,
    project: &Project,
    others: impl ExactSizeIterator<Item = &'a Project>,
    (limit, flag): (u32, &str),
) -> Result<()> {
    if others.len() >= limit as usize {
        return Err(Code::Conflict.with(format!("there are {limit} targets ({flag}); delete one first")));
    }
    let own = others.filter(|other| *other == project).count();
    if ingest.share_of_one_project(limit).is_some_and(|share| own >= share as usize) {
        let detail = format!("the project {project} has {own} targets, which is its share of {flag}; delete one first");
        return Err(Code::Conflict.with(detail));
    }
    Ok(())
}
