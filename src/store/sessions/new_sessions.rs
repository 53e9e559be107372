//! Lists sessions in the order of their keys, for a reader that must not miss one.
//!
//! Postgres gives out keys before it commits, so a gap among them is either a deleted session or one that is about to
//! appear. A transaction that creates a session holds a shared lock until it commits, so a reader that can take that
//! lock exclusively knows that no session is about to appear.

use tracedock_model::{Projects, Session};

use super::from_record;
use crate::error::Result;
use crate::store::{Dialect, Store};

impl Store {
    /// 0 if there is no session.
    pub async fn newest_key(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT coalesce(max(key), 0) FROM sessions").await?)
    }

    /// Up to `limit` keys above `after`, each with its session if that is in `projects`, without the metadata. No other
    /// session will ever appear between them.
    pub async fn sessions_after(
        &self,
        projects: &Projects,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(i64, Option<Session>)>> {
        let mut rows = self.records_between(after, i64::MAX, limit).await?;
        let unbroken = (1..).zip(&rows).take_while(|(step, (key, ..))| key.abs_diff(after) == *step).count();
        if let Some(&(last, ..)) = rows[unbroken..].last() {
            let is_quiet = fetch_value!(self.reader, Db::NONE_IS_CREATING).await?;
            if is_quiet {
                rows = self.records_between(after, last, limit).await?;
            } else {
                rows.truncate(unbroken);
            }
        }
        let read = |(key, project, record): (i64, String, String)| {
            let is_visible = project.parse().is_ok_and(|project| projects.contains(&project));
            Ok((key, is_visible.then(|| from_record(key, record)).transpose()?))
        };
        rows.into_iter().map(read).collect()
    }

    async fn records_between(&self, after: i64, last: i64, limit: usize) -> Result<Vec<(i64, String, String)>> {
        let sql = "SELECT key, project, record FROM sessions WHERE key > $1 AND key <= $2 ORDER BY key LIMIT $3";
        Ok(fetch_all!(self.reader, sql, after, last, limit as i64).await?)
    }
}
