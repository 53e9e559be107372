//! Figures over all sessions.

use crate::error::Result;
use crate::store::Store;

impl Store {
    pub async fn count_live_sessions(&self) -> Result<i64> {
        let sql = "SELECT count(*) FROM sessions WHERE state = 'live'";
        Ok(with_pool!(self.reader, |pool| sqlx::query_scalar(sql).fetch_one(pool).await?))
    }

    /// It reads every session's row.
    pub async fn sum_stored_bytes(&self) -> Result<i64> {
        let sql = "SELECT CAST(coalesce(sum(stored_bytes), 0) AS BIGINT) FROM sessions";
        Ok(with_pool!(self.reader, |pool| sqlx::query_scalar(sql).fetch_one(pool).await?))
    }
}
