//! A backup is an SQLite database that needs nothing else, whichever database and blob store it was taken from.

use std::fs::File;
use std::path::Path;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Sqlite};

use super::unnamed_file;
use crate::error::{Code, Result};
use crate::store::db::connect::{migrate_sqlite, pool};
use crate::store::{Database, Pool, Store};

impl Store {
    /// Writes the database as it is at one moment, while servers keep running. The file appears only when it is
    /// complete.
    ///
    /// Gives the number of sessions in it.
    pub async fn back_up(&self, file: &Path) -> Result<u64> {
        let file = std::path::absolute(file)?;
        if file.symlink_metadata().is_ok() {
            return Err(Code::Conflict.with(format!("{} exists; a backup replaces nothing", file.display())));
        }
        let (backup, unfinished) = Self::open_unnamed(file.parent().unwrap_or(&file)).await?;
        // Blocks in a blob store are fetched long after the index is copied, so they must not expire meanwhile.
        let reading = self.has_bucket().then(|| self.keep_replaced_blocks(None));
        self.copy_into(&backup).await?;
        backup.drop_expiring_blocks().await?;
        self.fetch_objects_into(&backup).await?;
        if let Some(reading) = reading {
            reading.end().await;
        }
        let sessions = backup.count_sessions().await?;
        while backup.shrink(0).await? {}
        backup.close().await;
        unnamed_file::move_to(&unfinished, &file)?;
        Ok(sessions as u64)
    }

    /// An empty database in a file that has no name, and so vanishes however this process ends.
    async fn open_unnamed(folder: &Path) -> Result<(Self, File)> {
        // SQLite opens files only by name, so the file has one while it is still empty. That allows one connection and
        // no journal, which a database that is thrown away after any failure does not need.
        let (file, name) = tempfile::Builder::new().prefix(".tracedock-backup-").tempfile_in(folder)?.into_parts();
        let options = SqliteConnectOptions::new()
            .filename(&name)
            .journal_mode(SqliteJournalMode::Off)
            .synchronous(SqliteSynchronous::Off)
            .disable_statement_logging();
        let pool = pool::<Sqlite>(1).idle_timeout(None).max_lifetime(None).connect_with(options).await?;
        let database = Database::Sqlite(name.to_path_buf());
        name.close()?;
        migrate_sqlite(&mut *pool.acquire().await?).await?;
        let pool = Pool::Sqlite(pool);
        Ok((Self { reader: pool.clone(), writer: pool, database, bucket: None, link_lost: Default::default() }, file))
    }

    /// Staged, replaced and deleted blocks belong to no session, and a backup has no queries or writers that need them.
    async fn drop_expiring_blocks(&self) -> Result<()> {
        let sql = "DELETE FROM blobs WHERE (session, seq) IN (SELECT session, seq FROM blocks WHERE expires_ms IS NOT NULL); \
                   DELETE FROM blocks WHERE expires_ms IS NOT NULL";
        Ok(with_pool!(self.writer, |pool| sqlx::raw_sql(sql).execute(pool).await.map(drop))?)
    }

    async fn fetch_objects_into(&self, backup: &Self) -> Result<()> {
        let sql = "SELECT session, seq, id FROM blobs JOIN sessions ON key = session WHERE object IS NOT NULL";
        let moved: Vec<(i64, i64, String)> = fetch_all!(backup.reader, sql).await?;
        for (session, seq, id) in moved {
            match self.read_blob(session, seq).await {
                Ok(data) => {
                    let fill = "UPDATE blobs SET object = NULL, data = $1 WHERE session = $2 AND seq = $3";
                    execute!(backup.writer, fill, &data[..], session, seq).await?;
                }
                // The session was deleted during the backup, so the backup goes without it too.
                Err(error) if error.code == Code::NotFound => {
                    execute!(backup.writer, "DELETE FROM sessions WHERE key = $1", session).await?;
                    execute!(backup.writer, "UPDATE blocks SET expires_ms = 0 WHERE session = $1", session).await?;
                }
                Err(error) => return Err(error.code.with(format!("session {id}: {error}"))),
            }
        }
        backup.drop_expiring_blocks().await?;
        let unbind = "DELETE FROM blob_store; UPDATE sessions SET exported = 0 WHERE exported <> 0";
        Ok(with_pool!(backup.writer, |pool| sqlx::raw_sql(unbind).execute(pool).await.map(drop))?)
    }
}
