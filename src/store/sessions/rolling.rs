//! Finding where a push belongs.

use tracedock_model::Session;

use super::from_row;
use crate::error::Result;
use crate::store::Store;

pub const FIND_PUSH: &str = "SELECT session FROM pushes WHERE digest = $1";

impl Store {
    /// Without its metadata. A unique index sees to it that there is only one.
    pub async fn live_session_of(&self, series: &str) -> Result<Option<Session>> {
        let sql = "SELECT key, record FROM sessions WHERE series = $1 AND state = 'live'";
        let row: Option<(i64, String)> =
            with_pool!(self.reader, |pool| sqlx::query_as(sql).bind(series).fetch_optional(pool).await?);
        row.map(|(key, record)| from_row((key, record, "{}".to_owned()))).transpose()
    }

    pub async fn has_push(&self, digest: &[u8]) -> Result<bool> {
        let session: Option<i64> =
            with_pool!(self.reader, |pool| sqlx::query_scalar(FIND_PUSH).bind(digest).fetch_optional(pool).await?);
        Ok(session.is_some())
    }
}
