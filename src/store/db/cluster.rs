//! Which servers are alive. Leases name their holder, and are free once it has left the `servers` table.
//!
//! SQLite has one server, which a lock file enforces. On Postgres each server has a heartbeat, and holds an advisory
//! lock by which its successor can tell at once that it died.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tokio_util::sync::CancellationToken;

use crate::error::{Code, Result};
use crate::store::{Database, Store, create_private};

/// A server that has not been heard of for this long is taken for dead.
const DEAD_AFTER: Duration = Duration::from_secs(10);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

macro_rules! now_ms {
    () => {
        "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
    };
}

/// This server's registration among those that share the database.
pub struct Membership {
    pub id: i64,
    store: Store,
    /// Held for as long as the server runs.
    _lock_file: Option<File>,
    /// The connection that holds the advisory lock, and since when it has worked.
    link: Option<(PgConnection, Instant)>,
}

/// No server can start on the SQLite file while the result is held. `None` if one is running.
pub fn lock_out_servers(database: &Path) -> Result<Option<File>> {
    // Through any symbolic link, since SQLite follows it too.
    let file = create_private(&database.canonicalize()?.with_added_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

impl Store {
    pub async fn join(&self) -> Result<Membership> {
        let id = (uuid::Uuid::new_v4().as_u64_pair().0 >> 11) as i64;
        let mut member = Membership { id, store: self.clone(), _lock_file: None, link: None };
        match &self.database {
            Database::Sqlite(path) => {
                let busy =
                    format!("another server is using {}; stop it, or use Postgres to run several", self.database);
                member._lock_file = Some(lock_out_servers(path)?.ok_or_else(|| Code::Conflict.with(busy))?);
                execute!(self.writer, "DELETE FROM servers").await?;
                execute!(self.writer, "INSERT INTO servers VALUES ($1, 0)", id).await?;
            }
            Database::Postgres(options) => {
                let connection = member.beat(options).await?;
                // A server that held its lock since Postgres last started, and holds it no more, has died.
                let sql = "DELETE FROM servers WHERE CASE \
                           WHEN id <> $1 AND seen_ms > extract(epoch FROM pg_postmaster_start_time()) * 1000 \
                           THEN pg_try_advisory_xact_lock(id) ELSE false END";
                sqlx::query(sql).bind(id).execute(connection).await?;
            }
        }
        Ok(member)
    }

    /// Runs a round of background work, and gives it up if the heartbeat fails meanwhile. A query to a node that has
    /// vanished never ends, and would keep that work from ever reaching the node that took over.
    pub async fn unless_link_is_lost<T>(&self, round: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            result = round => result,
            () = self.link_lost.notified() => Err(Code::Unavailable.with("the link to the database was lost")),
        }
    }

    /// Takes or keeps the named lease for `server`, unless another live server has it.
    pub async fn hold_lease(&self, name: &str, server: i64) -> Result<bool> {
        let sql = "SELECT server FROM leases WHERE name = $1 AND server IN (SELECT id FROM servers)";
        let holder: Option<(i64,)> = fetch_optional!(self.reader, sql, name).await?;
        if let Some((holder,)) = holder {
            return Ok(holder == server);
        }
        let sql = "INSERT INTO leases VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET server = excluded.server \
                   WHERE leases.server NOT IN (SELECT id FROM servers)";
        Ok(execute!(self.writer, sql, name, server).await? > 0)
    }

    pub async fn drop_lease(&self, name: &str) -> Result<()> {
        execute!(self.writer, "DELETE FROM leases WHERE name = $1", name).await.map(drop)
    }
}

impl Membership {
    /// Gives the membership back once `stop` is cancelled, so that the caller can [`Self::leave`].
    pub async fn send_heartbeats(mut self, stop: CancellationToken) -> Self {
        while stop.run_until_cancelled(tokio::time::sleep(HEARTBEAT_INTERVAL)).await.is_some() {
            if let Some(Err(error)) = stop.run_until_cancelled(self.heartbeat()).await {
                tracing::warn!(%error, "the heartbeat failed");
            }
        }
        self
    }

    /// Records that this server is alive, and removes the servers that are not.
    async fn heartbeat(&mut self) -> Result<()> {
        let Database::Postgres(options) = self.store.database.clone() else { return Ok(()) };
        let beat = tokio::time::timeout(HEARTBEAT_TIMEOUT, async {
            // After an outage of the database every server looks dead, so none removes others until they have had time
            // to reconnect.
            let may_remove_others = self.link.as_ref().is_some_and(|(_, since)| since.elapsed() > DEAD_AFTER);
            let connection = self.beat(&options).await?;
            if may_remove_others {
                let remove = sqlx::query(concat!("DELETE FROM servers WHERE seen_ms < ", now_ms!(), " - $1"));
                remove.bind(DEAD_AFTER.as_millis() as i64).execute(connection).await?;
            }
            Ok(())
        });
        let result = beat.await.unwrap_or_else(|_| Err(Code::Unavailable.with("the database does not answer")));
        if result.is_err() {
            self.link = None;
            self.store.link_lost.notify_waiters();
        }
        result
    }

    async fn beat(&mut self, options: &PgConnectOptions) -> Result<&mut PgConnection> {
        let (connection, _) = match &mut self.link {
            Some(link) => link,
            unlinked => {
                let mut connection = options.connect().await?;
                sqlx::query("SELECT pg_try_advisory_lock($1)").bind(self.id).execute(&mut connection).await?;
                unlinked.insert((connection, Instant::now()))
            }
        };
        let sql = concat!(
            "INSERT INTO servers VALUES ($1, ",
            now_ms!(),
            ") ON CONFLICT (id) DO UPDATE SET seen_ms = excluded.seen_ms"
        );
        sqlx::query(sql).bind(self.id).execute(&mut *connection).await?;
        Ok(connection)
    }

    /// Frees this server's leases for the others at once.
    pub async fn leave(self) -> Result<()> {
        let sql = "DELETE FROM servers WHERE id = $1";
        execute!(self.store.writer, sql, self.id).await.map(drop)
    }
}
