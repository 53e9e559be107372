//! The status of a Tracy or scrape target, which the server that holds its lease writes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::Store;
use super::sessions::newer_fields;
use crate::error::Result;

impl Store {
    pub(super) async fn write_target_status(
        &self,
        table: &'static str,
        id: &str,
        status: &(impl Serialize + DeserializeOwned),
    ) -> Result<()> {
        // Only the holder of the target's lease writes its status, so nothing changes between the two statements.
        let select = format!("SELECT status FROM {table} WHERE id = $1");
        let stored: Option<(String,)> = fetch_optional!(self.writer, AssertSqlSafe(&*select), id).await?;
        let status = newer_fields::rewrite(&stored.unwrap_or_default().0, status);
        let update = format!("UPDATE {table} SET status = $1 WHERE id = $2");
        execute!(self.writer, AssertSqlSafe(&*update), status, id).await.map(drop)
    }
}
