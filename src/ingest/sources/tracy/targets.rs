//! Standing targets. They are kept in the database, and a lease gives each to one server.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tracedock_model::Projects;
use tracedock_tracy::DialError;
use uuid::Uuid;

use super::attempt::Attempt;
use super::let_go::Unwanted;
use super::reconnect::WATCH_PAUSE;
use super::{Plan, Tracy, addresses};
use crate::error::{Code, Result};
use crate::ingest::Sender;
use crate::ingest::sources::leased_targets::{self, LeasedTargets};
use crate::store::{Actor, Target, TargetStatus};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The pause between attempts doubles from the first of these to the second.
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// How long a handshake waits behind another profiler.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(600);

/// Names a target's lease, and its note in the list of programs to leave alone.
fn key(id: &str) -> String {
    format!("tracy-target:{id}")
}

impl Tracy {
    pub async fn add_target(&self, address: &str, plan: Plan, actor: &Actor) -> Result<Target> {
        let address = addresses::normalize(address)?;
        plan.check(&address)?;
        // A name that does not resolve yet may do so later, and is checked before every attempt.
        let addresses = match self.resolve(&address).await {
            Err(refusal) if refusal.code == Code::Forbidden => return Err(refusal),
            resolved => resolved.unwrap_or_default(),
        };
        self.refuse_foreign_target(&plan.sender.project, &addresses).await?;
        let others = self.targets(&Projects::all()).await?;
        let limit = (self.options.tracy_max_captures.into(), "--tracy-max-captures");
        leased_targets::check_room(&self.ingest, &plan.sender.project, others.iter().map(|it| &it.project), limit)?;
        let Plan { sender: Sender { project, name: owner }, name, labels, recording } = plan;
        let id = Uuid::new_v4().to_string();
        let status = TargetStatus::default();
        let target =
            Target { id, project, owner, address, name, labels, recording, created_at: Timestamp::now(), status };
        if !self.ingest.store.add_target(&target, actor).await? {
            return Err(Code::Conflict.with(format!("{} has a target; delete that one first", target.address)));
        }
        self.targets_changed.notify_one();
        Ok(target)
    }

    pub async fn targets(&self, projects: &Projects) -> Result<Vec<Target>> {
        self.ingest.store.targets(projects).await
    }

    /// Also stops the target's capture, if it is making one.
    pub async fn delete_target(&self, projects: &Projects, id: &str, actor: &Actor) -> Result<()> {
        let store = &self.ingest.store;
        if id.parse::<Uuid>().is_err() || !store.delete_target(projects, id, actor).await? {
            return Err(Code::NotFound.with("there is no such target").hint("GET /api/v1/tracy/targets lists them"));
        }
        self.targets_changed.notify_one();
        store.drop_lease(&key(id)).await
    }

    /// Keeps one task running for each target whose lease this server holds.
    pub(super) async fn watch_targets(self: Arc<Self>) {
        leased_targets::watch(&self.ingest, &self, &self.targets_changed).await;
    }
}

impl LeasedTargets for Arc<Tracy> {
    type Target = Target;
    const NAME: &str = "Tracy targets";

    async fn list(&self) -> Result<Vec<Target>> {
        self.targets(&Projects::all()).await
    }

    fn lease(target: &Target) -> String {
        key(&target.id)
    }

    fn start(&self, target: Target, cancel: CancellationToken) {
        let reported = target.status.clone();
        self.ingest.tasks.spawn(Watcher { tracy: self.clone(), target, reported, let_go: None, cancel }.run());
    }
}

struct Watcher {
    tracy: Arc<Tracy>,
    target: Target,
    /// The status that the database has.
    reported: TargetStatus,
    /// Why a run was let go. It stays in the status until the next capture.
    let_go: Option<String>,
    cancel: CancellationToken,
}

enum Outcome {
    /// The program was captured or let go.
    Released,
    LeftAlone,
    Failed(String),
}

impl Watcher {
    async fn run(mut self) {
        let mut backoff = MIN_PAUSE;
        // The server that had the target before may have just left a note.
        self.tracy.try_sync_notes().await;
        self.report(false, None).await;
        while let Some(addresses) = self.cancel.run_until_cancelled(self.tracy.resolve(&self.target.address)).await {
            // The attempt is kept through the pause too, which keeps discovery away from this address.
            let attempt =
                addresses.and_then(|addresses| Ok(Attempt::new(&self.tracy, addresses, &self.cancel, self.slot()?)));
            let outcome = match &attempt {
                Ok(attempt) => self.attempt(attempt).await,
                Err(error) => Err(error.clone()),
            };
            let (pause, detail) = match outcome.unwrap_or_else(|error| Outcome::Failed(error.detail)) {
                Outcome::Released => (MIN_PAUSE, None),
                Outcome::LeftAlone => {
                    (WATCH_PAUSE, Some("this run is left alone; the next will be captured".to_owned()))
                }
                Outcome::Failed(cause) => ((backoff * 2).min(MAX_PAUSE), Some(cause)),
            };
            backoff = pause;
            self.report(false, detail.filter(|_| !self.cancel.is_cancelled())).await;
            if self.cancel.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                break;
            }
        }
    }

    fn slot(&self) -> Result<OwnedSemaphorePermit> {
        let full = |_| Code::Overloaded.with("too many captures wait for the database (--tracy-max-captures)");
        self.tracy.target_slots.clone().try_acquire_owned().map_err(full)
    }

    async fn attempt(&mut self, attempt: &Attempt) -> Result<Outcome> {
        let key = key(&self.target.id);
        let Target { project, owner, name, labels, recording, .. } = self.target.clone();
        let plan = Plan { sender: Sender { project, name: owner }, name, labels, recording };
        if let Some(note) = self.tracy.notes.get(&key) {
            if !attempt.is_closed().await? {
                return Ok(Outcome::LeftAlone);
            }
            self.tracy.notes.remove(&key, &note);
        }
        match attempt.probe(None, HANDSHAKE_TIMEOUT).await? {
            Ok(connected) => {
                let connected = match self.tracy.admit_found(connected, &plan).await {
                    Ok(connected) => connected,
                    Err(unwanted) => return self.let_go(attempt, *unwanted, &plan).await,
                };
                self.let_go = None;
                // A status that could not be written is tried again for as long as the capture lasts.
                let keep_reporting = async {
                    loop {
                        self.target.status.last_session = Some(attempt.latest_session());
                        self.report(true, None).await;
                        tokio::time::sleep(POLL_INTERVAL).await;
                    }
                };
                let recorded = tokio::select! {
                    recorded = attempt.record_in_new_session(connected, &plan, &key) => recorded,
                    () = keep_reporting => Ok(None),
                };
                self.target.status.last_session = Some(attempt.latest_session());
                match recorded? {
                    Some(unwanted) => self.let_go(attempt, unwanted, &plan).await,
                    None => Ok(Outcome::Released),
                }
            }
            Err(DialError::MayHang) => Ok(Outcome::LeftAlone),
            Err(DialError::UnknownProtocol) => {
                self.tracy.notes.add(&key, None);
                attempt.report_unknown_protocol(plan.session(&self.target.address), None).await?;
                self.target.status.last_session = Some(attempt.id);
                Ok(Outcome::LeftAlone)
            }
            Err(error) => Ok(Outcome::Failed(error.to_string())),
        }
    }

    async fn let_go(&mut self, attempt: &Attempt, unwanted: Unwanted, plan: &Plan) -> Result<Outcome> {
        self.let_go = Some(unwanted.detail.clone());
        let tracy = self.tracy.clone();
        let (released, ()) = tokio::join!(tracy.let_go(attempt, unwanted, plan), self.report(false, None));
        released.map(|()| Outcome::Released)
    }

    async fn report(&mut self, is_capturing: bool, detail: Option<String>) {
        let detail =
            self.let_go.clone().into_iter().chain(detail).reduce(|earlier, now| format!("{earlier}; now {now}"));
        let status = TargetStatus { is_capturing, detail, ..self.target.status };
        let store = &self.tracy.ingest.store;
        // If the write fails, the status still differs at the next report.
        if status != self.reported
            && self.tracy.try_database(store.set_target_status(&self.target.id, &status)).await.is_some()
        {
            self.reported = status;
        }
    }
}
