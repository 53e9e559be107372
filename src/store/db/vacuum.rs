//! Making SQLite's files smaller. Postgres does this for itself.

use sqlx::AssertSqlSafe;

use super::connect::ACQUIRE_TIMEOUT;
use crate::error::Result;
use crate::store::{Database, Pool, Store};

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

    /// How much of SQLite's files holds nothing that is still needed: deleted blocks, free pages and the log.
    pub async fn reclaimable_bytes(&self) -> Result<u64> {
        let (Pool::Sqlite(reader), Database::Sqlite(path)) = (&self.reader, &self.database) else { return Ok(0) };
        let sql = "SELECT (page_count - freelist_count) * page_size \
                   - (SELECT coalesce(sum(bytes), 0) FROM blocks WHERE expires_ms = 0) \
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let needed_bytes = sqlx::query_scalar::<_, i64>(sql).fetch_one(reader).await?;
        let file = path.canonicalize()?;
        let mut log = file.clone().into_os_string();
        log.push("-wal");
        let file_bytes = file.metadata()?.len() + std::fs::metadata(log).map_or(0, |log| log.len());
        Ok(file_bytes.saturating_sub(needed_bytes.max(0) as u64))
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
