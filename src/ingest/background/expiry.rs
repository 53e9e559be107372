//! Finds the sessions that a project's retention deletes. A dry run takes the same steps, and only counts them.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use tracedock_client::api::{DryRun, ExpiredSession, RuleTotal};
use tracedock_model::{Project, Session};

use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::session::retention::{Policy, Retention, SIZE_RULE};
use crate::store::{Expiry, IdleCursor};

const MAX_LISTED_SESSIONS: usize = 100;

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
    deleted_keys: HashSet<i64>,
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

    /// Deletes from a page of the oldest sessions until `freed_bytes` reaches `wanted_bytes`. Gives the cursor of the
    /// next page, if that is needed.
    pub async fn delete_oldest(
        &mut self,
        after: IdleCursor,
        wanted_bytes: u64,
        rule: &str,
    ) -> Result<Option<IdleCursor>> {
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
            if !pretence.deleted_keys.insert(session.key) {
                return Ok(true);
            }
            pretence.count(ingest, project, &expiry).await?;
        } else if !ingest.stopping.is_cancelled() && ingest.store.expire(&expiry).await? {
            ingest.has_deleted.store(true, Ordering::Relaxed);
            ingest.quotas.add(project, -bytes.cast_signed());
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
    async fn count(&mut self, ingest: &Ingest, project: &Project, expiry: &Expiry<'_>) -> Result<()> {
        let Expiry { session, rule, .. } = *expiry;
        let DryRun { rules, first_sessions, .. } = &mut self.answer;
        if let Some(total) = rules.iter_mut().find(|total| total.rule == rule) {
            total.sessions += 1;
            total.stored_bytes += session.stored_bytes;
        }
        if first_sessions.len() < MAX_LISTED_SESSIONS {
            let Session { name, labels, .. } = match ingest.store.session(&project.clone().into(), session.id).await {
                Err(error) if matches!(error.code, Code::NotFound | Code::DamagedData) => Session::default(),
                found => found?,
            };
            first_sessions.push(ExpiredSession {
                id: session.id.to_string(),
                name,
                labels,
                idle_since: Timestamp::from_millisecond(session.since_ms).unwrap_or_default(),
                stored_bytes: session.stored_bytes,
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
        let pretence = Some(Pretence { answer: DryRun { rules, ..DryRun::default() }, deleted_keys: HashSet::new() });
        let mut expirer = Expirer { pretence, ..Expirer::new(self, project, &policy) };

        let excess_bytes = self.store.stored_bytes_of(project).await?.saturating_sub(max_bytes.unwrap_or(u64::MAX));
        let mut after = IdleCursor::START;
        while let Some(next) = expirer.delete_by_age(after).await? {
            after = next;
        }
        after = IdleCursor::START;
        while let Some(next) = expirer.delete_oldest(after, excess_bytes, SIZE_RULE).await? {
            after = next;
        }
        let Expirer { pretence, deleted_sessions: sessions, freed_bytes: stored_bytes, .. } = expirer;
        Ok(DryRun { sessions, stored_bytes, ..pretence.expect("it was set above").answer })
    }
}
