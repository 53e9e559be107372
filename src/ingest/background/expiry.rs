//! Finds the sessions that a project's retention deletes. A dry run takes the same steps, and only counts them.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use tracedock_client::api::{DryRun, ExpiredSession, RuleTotal};
use tracedock_model::{Project, Session, SessionId};

use super::recording_size::{Limit, for_each_grouping};
use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::session::keeping::standing::Standing;
use crate::session::retention::{Policy, Retention, SIZE_RULE};
use crate::store::{Expiry, IdleCursor, PartGroup};

const MAX_LISTED_SESSIONS: usize = 100;
/// How many parts of one group and standing a dry run looks at.
const MAX_PRETENDED_PARTS: usize = 1 << 18;

pub struct Expirer<'a> {
    ingest: &'a Ingest,
    project: &'a Project,
    policy: &'a Policy,
    /// Set in a dry run.
    pretence: Option<Pretence>,
    pub deleted_sessions: u64,
    pub freed_bytes: u64,
}

struct Pretence {
    answer: DryRun,
    deleted: HashSet<SessionId>,
}

impl<'a> Expirer<'a> {
    pub fn new(ingest: &'a Ingest, project: &'a Project, policy: &'a Policy) -> Self {
        Self { ingest, project, policy, pretence: None, deleted_sessions: 0, freed_bytes: 0 }
    }

    /// Deletes those of a page of sessions that are too old. Gives the cursor of the next page, if there may be one.
    pub async fn delete_by_age(&mut self, after: IdleCursor) -> Result<Option<IdleCursor>> {
        let policy = self.policy;
        let now_ms = Timestamp::now().as_millisecond();
        let Some(cutoff_ms) = policy.latest_cutoff_ms(now_ms) else { return Ok(None) };
        let (sessions, next) =
            self.ingest.store.idle_sessions(self.project, after, cutoff_ms, &policy.label_names()).await?;
        for session in &sessions {
            let label = |name: &str| session.labels.get(name).map(String::as_str);
            let Some(rule) = policy.expired_by(label, session.since_ms, now_ms) else { continue };
            let still_applies = &|now: &Session| {
                policy
                    .expired_by(|name| now.label(name), session.since_ms, now_ms)
                    .is_some_and(|it| it.name == rule.name)
            };
            self.delete(Expiry { session, retention: &policy.stored, still_applies, rule: &rule.name }).await?;
        }
        Ok(next)
    }

    /// Frees `wanted_bytes` for a limit of `max_bytes` that is named `rule`: first from the recordings that hold too
    /// much of the limit, then from the oldest sessions. Says whether there may be more to delete.
    pub async fn shrink(&mut self, max_bytes: u64, wanted_bytes: u64, rule: &'static str) -> Result<bool> {
        if wanted_bytes == 0 {
            return Ok(false);
        }
        let left_bytes = self.trim_to_shares(max_bytes, wanted_bytes, rule).await?;
        let goal_bytes = self.freed_bytes + left_bytes;
        let mut next = self.delete_oldest(IdleCursor::START, goal_bytes, rule).await?;
        // A dry run has no next round.
        while let Some(after) = next.filter(|_| self.pretence.is_some()) {
            next = self.delete_oldest(after, goal_bytes, rule).await?;
        }
        Ok(next.is_some())
    }

    /// Returns how much is left for other sessions to make up.
    async fn trim_to_shares(&mut self, max_bytes: u64, wanted_bytes: u64, rule: &'static str) -> Result<u64> {
        let Self { ingest, project, .. } = *self;
        let mut excess_bytes = wanted_bytes;
        // What a recording holds over its share and cannot give up yet is never taken from others.
        let mut owed_bytes = 0;
        for (grouping, share_bytes) in for_each_grouping(max_bytes / 8) {
            let mut still_over_bytes = 0;
            for group in ingest.store.groups_above(Some(project), grouping, share_bytes).await? {
                let limit = Limit::RetentionShare(share_bytes, rule);
                let over_bytes = (group.bytes - share_bytes).saturating_sub(self.pretended_bytes(&group).await?);
                let freed_bytes = self.trim(&group, over_bytes.min(excess_bytes), limit, rule).await?;
                self.freed_bytes += freed_bytes;
                excess_bytes = excess_bytes.saturating_sub(freed_bytes);
                still_over_bytes += over_bytes.saturating_sub(freed_bytes);
            }
            owed_bytes = still_over_bytes.max(owed_bytes);
        }
        if excess_bytes > owed_bytes {
            // Parts may have left their windows since the excess was measured.
            excess_bytes = excess_bytes.min(ingest.store.stored_bytes_of(project).await?.saturating_sub(max_bytes));
        }
        Ok(excess_bytes.saturating_sub(owed_bytes))
    }

    /// How much of the group a dry run has counted as deleted.
    async fn pretended_bytes(&self, group: &PartGroup) -> Result<u64> {
        use Standing::{AwaitsNeighbour, Kept, Ordinary, Overdue, Unjudged};
        let Some(Pretence { deleted, .. }) = &self.pretence else { return Ok(0) };
        let mut bytes = 0;
        for standing in [Overdue, Ordinary, Kept, AwaitsNeighbour, Unjudged] {
            let name = (group.grouping, &*group.name);
            let parts = self.ingest.store.oldest_parts(name, standing, None, MAX_PRETENDED_PARTS).await?;
            bytes += parts.iter().filter(|part| deleted.contains(&part.id)).map(|part| part.stored_bytes).sum::<u64>();
        }
        Ok(bytes)
    }

    /// Returns the bytes freed.
    async fn trim(&mut self, group: &PartGroup, wanted_bytes: u64, limit: Limit, rule: &str) -> Result<u64> {
        let Self { ingest, project, .. } = *self;
        let Some(pretence) = &mut self.pretence else { return ingest.trim(group, wanted_bytes, limit).await };
        let spared = ingest.spared_chain(group).await?;
        let name = (group.grouping, &*group.name);
        let mut freed_bytes = 0;
        for &standing in limit.standings() {
            for part in ingest.store.oldest_parts(name, standing, spared.as_deref(), MAX_PRETENDED_PARTS).await? {
                if freed_bytes < wanted_bytes && pretence.deleted.insert(part.id) {
                    pretence.count(ingest, project, (part.id, part.end_ms, part.stored_bytes), rule).await?;
                    freed_bytes += part.stored_bytes;
                }
            }
        }
        Ok(freed_bytes)
    }

    /// Deletes from a page of the oldest sessions until `freed_bytes` reaches `wanted_bytes`. Gives the cursor of the
    /// next page, if that is needed.
    async fn delete_oldest(&mut self, after: IdleCursor, wanted_bytes: u64, rule: &str) -> Result<Option<IdleCursor>> {
        if self.freed_bytes >= wanted_bytes {
            return Ok(None);
        }
        let (sessions, next) = self.ingest.store.idle_sessions(self.project, after, i64::MAX, &BTreeSet::new()).await?;
        for session in &sessions {
            let expiry = Expiry { session, retention: &self.policy.stored, still_applies: &|_| true, rule };
            // If the session has changed since it was listed, the excess may be out of date too.
            if !self.delete(expiry).await? || self.freed_bytes >= wanted_bytes {
                return Ok(None);
            }
        }
        Ok(next)
    }

    /// Says whether the session is gone.
    async fn delete(&mut self, expiry: Expiry<'_>) -> Result<bool> {
        let Self { ingest, project, .. } = *self;
        let Expiry { session, rule, .. } = expiry;
        let bytes = session.stored_bytes;
        if let Some(pretence) = &mut self.pretence {
            if !pretence.deleted.insert(session.id) {
                return Ok(true);
            }
            pretence.count(ingest, project, (session.id, session.since_ms, bytes), rule).await?;
        } else if !ingest.stopping.is_cancelled() && ingest.store.expire(&expiry).await? {
            ingest.has_deleted.store(true, Ordering::Relaxed);
            ingest.quotas.count_deletion(project, bytes);
            tracing::info!(session = %session.id, %project, bytes, limit = rule, "session deleted by retention");
        } else {
            return Ok(false);
        }
        self.deleted_sessions += 1;
        self.freed_bytes += bytes;
        Ok(true)
    }
}

impl Pretence {
    async fn count(
        &mut self,
        ingest: &Ingest,
        project: &Project,
        (id, since_ms, stored_bytes): (SessionId, i64, u64),
        rule: &str,
    ) -> Result<()> {
        let DryRun { rules, first_sessions, .. } = &mut self.answer;
        if let Some(total) = rules.iter_mut().find(|total| total.rule == rule) {
            total.sessions += 1;
            total.stored_bytes += stored_bytes;
        }
        if first_sessions.len() < MAX_LISTED_SESSIONS {
            let Session { name, labels, .. } = match ingest.store.session(&project.clone().into(), id).await {
                Err(error) if matches!(error.code, Code::NotFound | Code::DamagedData) => Session::default(),
                found => found?,
            };
            first_sessions.push(ExpiredSession {
                id: id.to_string(),
                name,
                labels,
                idle_since: Timestamp::from_millisecond(since_ms).unwrap_or_default(),
                stored_bytes,
                rule: rule.to_owned(),
            });
        }
        Ok(())
    }
}

impl Ingest {
    /// What this retention would delete now. It leaves out `--retention-size`, which depends on the other projects.
    pub async fn try_retention(&self, project: &Project, retention: Retention) -> Result<DryRun> {
        let policy = Policy::new(retention, self.options.retention.retention_age)?;
        let max_bytes = policy.stored.bytes;
        let names = policy.rules.iter().map(|rule| rule.name.as_str()).chain(max_bytes.map(|_| SIZE_RULE));
        let rules = names.map(|name| RuleTotal { rule: name.to_owned(), sessions: 0, stored_bytes: 0 }).collect();
        let pretence = Some(Pretence { answer: DryRun { rules, ..DryRun::default() }, deleted: HashSet::new() });
        let mut expirer = Expirer { pretence, ..Expirer::new(self, project, &policy) };

        let held_bytes = self.store.stored_bytes_of(project).await?;
        let mut after = IdleCursor::START;
        while let Some(next) = expirer.delete_by_age(after).await? {
            after = next;
        }
        if let Some(max_bytes) = max_bytes {
            let excess_bytes = held_bytes.saturating_sub(expirer.freed_bytes).saturating_sub(max_bytes);
            expirer.shrink(max_bytes, excess_bytes, SIZE_RULE).await?;
        }
        let Pretence { answer, deleted } = expirer.pretence.expect("it was set above");
        Ok(DryRun { sessions: deleted.len() as u64, stored_bytes: expirer.freed_bytes, ..answer })
    }
}
