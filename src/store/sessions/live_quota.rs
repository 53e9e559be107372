//! A project's quota of live sessions. It is checked in the transaction that creates a session, under a lock on the
//! project's row, so it is exact across servers.

use tracedock_model::{Project, SessionId};

use crate::error::{Code, Error, Result};
use crate::store::Store;

/// The live sessions of the project `$1`, those of the chain `$2`, and whether the id `$3` or the series `$4` is taken.
pub(super) const COUNT_LIVE: &str = "SELECT \
    (SELECT count(*) FROM sessions WHERE project = $1 AND idle_ms IS NULL AND state = 'live'), \
    (SELECT count(*) FROM sessions WHERE chain = $2 AND standing = 'live'), \
    EXISTS (SELECT 1 FROM sessions WHERE id = $3) \
    OR EXISTS (SELECT 1 FROM sessions WHERE series = $4 AND state = 'live')";

pub fn live_quota_refusal(project: &Project, live: u64, quota: u64) -> Error {
    Code::QuotaOfSessions.with(format!(
        "the live sessions of the project {project} number {live}, and its quota is {quota} (quota_live_sessions); \
         finish or delete one, or have an admin of every project raise the quota"
    ))
}

/// Refuses the new sessions for which their projects have no room. Gives the refusals by the sessions' ids.
macro_rules! refuse_over_live_quota {
    ($transaction:ident, $changes:expr) => {{
        use $crate::store::sessions::live_quota::{COUNT_LIVE, live_quota_refusal};
        let limited = $changes.iter().filter_map(|change| Some((change.new.as_deref()?, change.live_quota?)));
        let mut limited: Vec<(&Session, u64)> = limited.collect();
        // Projects are locked in the order of their names, so that two servers cannot deadlock.
        limited.sort_by_key(|(session, _)| &session.project);
        let mut admitted = Vec::<&Session>::new();
        let mut refusals = BTreeMap::new();
        for (session, quota) in limited {
            let project = session.project.as_str();
            let mut lock = QueryBuilder::<Db>::new("SELECT 1 FROM projects WHERE name = ");
            lock.push_bind(project).push(Db::LOCK_ROWS).build().execute(&mut *$transaction).await?;
            let chain = $crate::session::keeping::standing::chain(session);
            let count = sqlx::query_as(COUNT_LIVE).bind(project).bind(&chain).bind(session.id.to_string());
            let (live, live_parts, exists): (i64, i64, bool) =
                count.bind(&session.series).fetch_one(&mut *$transaction).await?;
            let is_same =
                |other: &&Session| other.id == session.id || (other.series.is_some() && other.series == session.series);
            if exists || admitted.iter().any(is_same) {
                continue;
            }
            let live = live as u64 + admitted.iter().filter(|other| other.project == session.project).count() as u64;
            // A recording begins its next part before it ends the last.
            let is_next_part = live_parts == 1
                && !admitted.iter().any(|other| $crate::session::keeping::standing::chain(other) == chain);
            if live < quota || is_next_part {
                admitted.push(session);
            } else {
                refusals.insert(session.id, live_quota_refusal(&session.project, live, quota));
            }
        }
        refusals
    }};
}
pub(super) use refuse_over_live_quota;

impl Store {
    /// How many of the project's sessions are live. `None` if the session `id` or a live one of `series` exists.
    pub async fn live_sessions_in(
        &self,
        project: &Project,
        id: Option<SessionId>,
        series: Option<&str>,
    ) -> Result<Option<u64>> {
        let id = id.map(|id| id.to_string());
        let chain = None::<&str>;
        let row: Option<(i64, i64, bool)> =
            fetch_optional!(self.reader, COUNT_LIVE, project.as_str(), chain, id, series).await?;
        Ok(row.filter(|(_, _, exists)| !exists).map(|(live, ..)| live as u64))
    }
}
