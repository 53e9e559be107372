//! Figures over all sessions.

use tracedock_model::SessionId;

use crate::error::Result;
use crate::store::Store;

impl Store {
    pub async fn count_sessions(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT count(*) FROM sessions").await?)
    }

    pub async fn count_live_sessions(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT count(*) FROM sessions WHERE state = 'live'").await?)
    }

    /// How many sessions are live, or `None` if the session `id` exists already.
    pub async fn live_sessions_besides(&self, id: Option<SessionId>) -> Result<Option<i64>> {
        let sql = "SELECT (SELECT count(*) FROM sessions WHERE state = 'live') \
                   WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = $1)";
        Ok(fetch_optional!(self.reader, sql, id.map(|id| id.to_string())).await?.map(|(live,)| live))
    }

    /// This is slow on a large database, since it reads every session's row.
    pub async fn total_stored_bytes(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT CAST(coalesce(sum(stored_bytes), 0) AS BIGINT) FROM sessions").await?)
    }
}
