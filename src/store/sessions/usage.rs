//! What each project holds. The idle sessions, which are nearly all, are added up from an index alone.

use std::collections::BTreeMap;

use sqlx::QueryBuilder;
use tracedock_client::api::Usage;
use tracedock_model::{Project, Projects};

use crate::error::Result;
use crate::store::{Store, push_projects};

impl Store {
    /// A project with no session has no entry. `pinned_bytes` leaves out the sessions that are live.
    pub async fn usage(&self, projects: &Projects) -> Result<BTreeMap<Project, Usage>> {
        // It is one statement, so that a session that ends meanwhile is counted once.
        let rows: Vec<(String, String, i64, i64)> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new(
                "SELECT project, 'idle', count(*), CAST(sum(stored_bytes) AS BIGINT) FROM sessions \
                 WHERE idle_ms IS NOT NULL",
            );
            push_projects(&mut sql, "project", projects);
            sql.push(
                " GROUP BY project UNION ALL \
                 SELECT project, state, count(*), CAST(sum(stored_bytes) AS BIGINT) FROM sessions \
                 WHERE idle_ms IS NULL",
            );
            push_projects(&mut sql, "project", projects);
            sql.push(" GROUP BY project, state").build_query_as().fetch_all(pool).await?
        });
        let mut all = BTreeMap::<Project, Usage>::new();
        for (project, state, sessions, bytes) in rows {
            let Ok(project) = project.parse() else { continue };
            let usage = all.entry(project).or_default();
            usage.sessions += sessions as u64;
            usage.stored_bytes += bytes as u64;
            match state.as_str() {
                "idle" => {}
                "live" => usage.live_sessions += sessions as u64,
                _ => usage.pinned_bytes += bytes as u64,
            }
        }
        Ok(all)
    }

    /// Like [`Self::usage`], with the live sessions that are pinned. That reads the record of each live one.
    pub async fn whole_usage(&self, projects: &Projects) -> Result<BTreeMap<Project, Usage>> {
        let mut all = self.usage(projects).await?;
        // Within a string of JSON the quotes would be escaped, and a label's value is always a string.
        let pinned = r#"%"pinned":true%"#;
        let rows: Vec<(String, i64)> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT project, stored_bytes FROM sessions WHERE idle_ms IS NULL");
            push_projects(&mut sql, "project", projects);
            sql.push(" AND state = 'live' AND record LIKE ").push_bind(pinned).build_query_as().fetch_all(pool).await?
        });
        for (project, bytes) in rows {
            if let Some(usage) = project.parse().ok().and_then(|project: Project| all.get_mut(&project)) {
                usage.pinned_bytes += bytes as u64;
            }
        }
        Ok(all)
    }

    pub async fn stored_bytes_of(&self, project: &Project) -> Result<u64> {
        Ok(self.usage(&project.clone().into()).await?.get(project).map_or(0, |usage| usage.stored_bytes))
    }
}
