//! The sessions that retention may delete: those that have ended and are not pinned.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::QueryBuilder;
use tracedock_model::{Labels, Project, Session, SessionId};

use super::{Condition, Deleter};
use crate::error::Result;
use crate::session::retention::Retention;
use crate::store::{Store, push_in};

pub struct IdleSession {
    pub id: SessionId,
    pub since_ms: i64,
    pub stored_bytes: u64,
    /// Only those that were asked for.
    pub labels: Labels,
}

/// Where a listing goes on: after this time and key.
#[derive(Clone, Copy)]
pub struct IdleCursor(i64, i64);

impl IdleCursor {
    pub const START: Self = Self(i64::MIN, 0);
}

/// A decision to delete a session, and all that it rests on.
pub struct Expiry<'a> {
    pub session: &'a IdleSession,
    pub retention: &'a Retention,
    /// Says whether the decision holds for the labels that the session has when it is deleted.
    pub still_applies: &'a (dyn Fn(&Session) -> bool + Sync),
    pub rule: &'a str,
}

impl Store {
    /// For each project that has an idle session, since when the oldest has been idle.
    pub async fn oldest_idle_ms(&self) -> Result<BTreeMap<Project, i64>> {
        let sql = "SELECT name, (SELECT min(idle_ms) FROM sessions WHERE project = name AND idle_ms IS NOT NULL) \
                   FROM (SELECT name FROM projects UNION SELECT 'default') AS names";
        let rows: Vec<(String, Option<i64>)> = fetch_all!(self.reader, sql).await?;
        Ok(rows.into_iter().filter_map(|(name, idle_ms)| Some((name.parse().ok()?, idle_ms?))).collect())
    }

    /// A page of those that have been idle since before `before_ms`, longest idle first, and the cursor for the next
    /// page if there may be one. It reads no record.
    pub async fn idle_sessions(
        &self,
        project: &Project,
        after: IdleCursor,
        before_ms: i64,
        label_names: &BTreeSet<&str>,
    ) -> Result<(Vec<IdleSession>, Option<IdleCursor>)> {
        const PAGE: usize = 256;
        let sql = "SELECT id, key, idle_ms, stored_bytes FROM sessions WHERE project = $1 AND idle_ms IS NOT NULL \
                   AND (idle_ms, key) > ($2, $3) AND idle_ms < $4 AND writer IS NULL ORDER BY idle_ms, key LIMIT $5";
        let rows: Vec<(String, i64, i64, i64)> =
            fetch_all!(self.reader, sql, project.as_str(), after.0, after.1, before_ms, PAGE as i64).await?;
        let next = rows.get(PAGE - 1).map(|&(_, key, since_ms, _)| IdleCursor(since_ms, key));
        let mut labels = self.labels_of(rows.iter().map(|row| row.1).collect(), label_names).await?;
        let idle = |(id, key, since_ms, bytes): (String, i64, i64, i64)| {
            let labels = labels.remove(&key).unwrap_or_default();
            Some(IdleSession { id: id.parse().ok()?, since_ms, stored_bytes: bytes as u64, labels })
        };
        Ok((rows.into_iter().filter_map(idle).collect(), next))
    }

    async fn labels_of(&self, keys: Vec<i64>, names: &BTreeSet<&str>) -> Result<BTreeMap<i64, Labels>> {
        let mut labels = BTreeMap::<i64, Labels>::new();
        if keys.is_empty() || names.is_empty() {
            return Ok(labels);
        }
        let rows: Vec<(i64, String, String)> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT session, name, value FROM labels WHERE session");
            push_in(&mut sql, keys.iter());
            // The `|| ''` keeps the planner from reading the labels of all sessions by their name.
            push_in(sql.push(" AND name || ''"), names.iter().map(ToString::to_string));
            sql.build_query_as().fetch_all(pool).await?
        });
        for (key, name, value) in rows {
            labels.entry(key).or_default().insert(name, value);
        }
        Ok(labels)
    }

    /// Deletes the session unless it was pinned, added to, leased or labelled for another rule since it was listed, or
    /// its project's retention has changed. Says whether it did.
    pub async fn expire(&self, expiry: &Expiry<'_>) -> Result<bool> {
        Ok(self.delete(expiry.session.id, Condition::Expired(expiry), Deleter::Rule(expiry.rule)).await?.is_some())
    }
}
