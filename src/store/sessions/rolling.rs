//! The look-ups that pushes need.

use tracedock_model::Session;

use super::from_record;
use crate::error::Result;
use crate::store::Store;

pub const FIND_PUSH: &str = "SELECT session FROM pushes WHERE digest = $1";

impl Store {
    /// The series' live session, without its metadata. A unique index ensures that there is at most one.
    pub async fn live_session_of(&self, series: &str) -> Result<Option<Session>> {
        let sql = "SELECT key, record FROM sessions WHERE series = $1 AND state = 'live'";
        let row: Option<(i64, String)> = fetch_optional!(self.reader, sql, series).await?;
        row.map(|(key, record)| from_record(key, record)).transpose()
    }

    pub async fn has_push(&self, digest: &[u8]) -> Result<bool> {
        let session: Option<()> = fetch_optional!(self.reader, FIND_PUSH, digest).await?;
        Ok(session.is_some())
    }
}
