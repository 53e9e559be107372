//! One round of retention: each project's ages, then its size, and then the size of all together.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracedock_model::Project;

use super::expiry::Expirer;
use super::retention::LEASE;
use crate::error::Result;
use crate::ingest::Ingest;
use crate::session::retention::{Policy, Retention, SIZE_RULE};
use crate::store::IdleCursor;

/// The sweeps of all projects together get about this long before the sizes are looked at again.
const SWEEP_TURN: Duration = Duration::from_secs(1);
/// A sweep has to pass over the old sessions that a rule keeps. The pauses hold that to about one part in this many of
/// the time, over all projects.
const SWEEP_PAUSE_FACTOR: u32 = 200;
const MAX_SWEEP_PAUSE: Duration = Duration::from_secs(3600);

/// What the rounds remember of each project.
#[derive(Default)]
pub struct Rounds(BTreeMap<Project, Known>);

struct Known {
    stored: Retention,
    /// `None` if the stored retention cannot be used. Nothing of the project is deleted then.
    policy: Option<Policy>,
    /// Where the sweep for sessions that are too old goes on, if one is under way.
    cursor: Option<IdleCursor>,
    /// How long the latest sweep took over pages that had nothing to delete.
    idle_work: Duration,
    due: Instant,
}

/// How a round went.
#[derive(Default)]
pub struct Round {
    pub has_more: bool,
    /// The time that every round takes, however little there is to delete.
    pub overhead: Duration,
}

impl Rounds {
    pub async fn run(&mut self, ingest: &Ingest) -> Result<Round> {
        self.read_settings(ingest);
        let policies = || self.0.values().filter_map(|known| known.policy.as_ref());
        let has_ages = policies().any(|policy| !policy.rules.is_empty());
        let has_sizes =
            ingest.options.retention.retention_size.is_some() || policies().any(|policy| policy.stored.bytes.is_some());
        if !(has_ages || has_sizes) || !ingest.store.hold_lease(LEASE, ingest.server).await? {
            return Ok(Round::default());
        }
        let mut round = Round::default();
        if has_ages {
            let started = Instant::now();
            self.start_due_sweeps(ingest).await?;
            round.overhead += started.elapsed();
            round.has_more = self.sweep(ingest).await?;
        }
        if has_sizes {
            let started = Instant::now();
            round.has_more |= self.hold_to_sizes(ingest).await?;
            round.overhead += started.elapsed();
        }
        Ok(round)
    }

    fn read_settings(&mut self, ingest: &Ingest) {
        for (project, settings) in ingest.quotas.settings().iter() {
            if self.0.get(project).is_some_and(|known| known.stored == settings.retention) {
                continue;
            }
            let stored = settings.retention.clone();
            let policy = Policy::new(stored.clone(), ingest.options.retention.retention_age)
                .inspect_err(|error| tracing::error!(%project, %error, "retention deletes nothing of this project"))
                .ok();
            let known = Known { stored, policy, cursor: None, idle_work: Duration::ZERO, due: Instant::now() };
            self.0.insert(project.clone(), known);
        }
    }

    async fn start_due_sweeps(&mut self, ingest: &Ingest) -> Result<()> {
        let now_ms = Timestamp::now().as_millisecond();
        for (project, oldest_ms) in ingest.store.oldest_idle_ms().await? {
            if let Some(known) = self.0.get_mut(&project)
                && known.cursor.is_none()
                && known.due <= Instant::now()
                && known.policy.as_ref().and_then(|policy| policy.latest_cutoff_ms(now_ms)) > Some(oldest_ms)
            {
                known.cursor = Some(IdleCursor::START);
                known.idle_work = Duration::ZERO;
            }
        }
        Ok(())
    }

    /// The projects take turns, a page at a time. Says whether a sweep is still under way.
    async fn sweep(&mut self, ingest: &Ingest) -> Result<bool> {
        let deadline = Instant::now() + SWEEP_TURN;
        let with_kept_sessions = self.0.values().filter(|known| known.stored.rules.is_some()).count() as u32;
        loop {
            for (project, known) in &mut self.0 {
                let (Some(after), Some(policy)) = (known.cursor, &known.policy) else { continue };
                let started = Instant::now();
                let mut expirer = Expirer::new(ingest, project, policy);
                known.cursor = expirer.delete_by_age(after).await?;
                if expirer.deleted_sessions == 0 {
                    known.idle_work += started.elapsed();
                }
                let pause = known.idle_work * SWEEP_PAUSE_FACTOR * with_kept_sessions;
                known.due = Instant::now() + pause.min(MAX_SWEEP_PAUSE);
            }
            let has_more = self.0.values().any(|known| known.cursor.is_some());
            if !has_more || Instant::now() >= deadline || ingest.stopping.is_cancelled() {
                return Ok(has_more);
            }
        }
    }

    /// The policy of a project that may lose sessions for a size now. What is too old goes first, and may be enough.
    fn ready_policy(&self, project: &Project) -> Option<&Policy> {
        self.0.get(project).filter(|known| known.cursor.is_none())?.policy.as_ref()
    }

    /// Says whether there may be more to delete.
    async fn hold_to_sizes(&self, ingest: &Ingest) -> Result<bool> {
        let mut sizes = ingest.project_sizes().await?;
        let mut has_more = false;
        let mut has_deleted = false;
        for (project, bytes) in sizes.largest_first() {
            let Some(policy) = self.ready_policy(&project) else { continue };
            let Some(max_bytes) = policy.stored.bytes else { continue };
            let mut expirer = Expirer::new(ingest, &project, policy);
            has_more |= expirer.shrink(max_bytes, bytes.saturating_sub(max_bytes), SIZE_RULE).await?;
            has_deleted |= expirer.freed_bytes > 0;
        }
        let Some(max_bytes) = ingest.options.retention.retention_size else { return Ok(has_more) };
        if has_deleted {
            sizes = ingest.project_sizes().await?;
        }

        // What a project holds over its share and cannot give up is never taken from the others.
        let share_bytes = sizes.fair_share(max_bytes);
        let mut excess_bytes = sizes.total().saturating_sub(max_bytes);
        for (project, bytes) in sizes.largest_first() {
            let wanted_bytes = excess_bytes.min(bytes.saturating_sub(share_bytes));
            let Some(policy) = self.ready_policy(&project).filter(|_| wanted_bytes > 0) else { continue };
            let mut expirer = Expirer::new(ingest, &project, policy);
            has_more |= expirer.shrink(share_bytes, wanted_bytes, "--retention-size").await?;
            excess_bytes = excess_bytes.saturating_sub(expirer.freed_bytes);
        }
        Ok(has_more)
    }
}
