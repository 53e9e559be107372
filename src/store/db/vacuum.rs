//! Making SQLite's files smaller. Postgres does this for itself.

use sqlx::AssertSqlSafe;

use super::connect::ACQUIRE_TIMEOUT;
use crate::error::Result;
use crate::store::{Pool, Store};

impl Store {
    /// Takes up to 2 MiB of free pages off the end of the file, if more than `slack_bytes` are free. Says whether it did.
    ///
    /// The file system gets them at the next [`Self::checkpoint`].
    pub async fn shrink(&self, slack_bytes: u64) -> Result<bool> {
        let (Pool::Sqlite(reader), Pool::Sqlite(writer)) = (&self.reader, &self.writer) else { return Ok(false) };
        let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        if sqlx::query_scalar::<_, i64>(sql).fetch_one(reader).await? as u64 <= slack_bytes {
            return Ok(false);
        }
        // The pragma frees one page for each row that is fetched.
        Ok(!sqlx::query("PRAGMA incremental_vacuum(256)").fetch_all(writer).await?.is_empty())
    }

    /// Moves the write-ahead log into the database and gives its space back, as far as readers allow just now.
    pub async fn checkpoint(&self) -> Result<()> {
        let Pool::Sqlite(pool) = &self.writer else { return Ok(()) };
        let mut connection = pool.acquire().await?;
        // Truncating would wait for every reader, such as a backup, while it holds the write lock.
        sqlx::query("PRAGMA busy_timeout = 0").execute(&mut *connection).await?;
        let truncated = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *connection).await;
        let restore = format!("PRAGMA busy_timeout = {}", ACQUIRE_TIMEOUT.as_millis());
        sqlx::query(AssertSqlSafe(restore)).execute(&mut *connection).await?;
        Ok(truncated.map(drop)?)
    }
}
