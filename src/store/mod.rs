//! All SQL, the migrations and the blob store. Driver errors are converted here and go no further.

#[macro_use]
mod macros;

mod admin;
mod audit;
mod blocks;
mod db;
mod grants;
mod logins;
mod people;
mod projects;
mod s3;
mod scrape;
mod sessions;
mod shares;
mod target_status;
mod tokens;
mod tracy;

use std::sync::Arc;

pub use audit::{Action, Actor, ActorKind, AuditEntry, AuditFilter};
pub use blocks::readers::Reading;
pub use db::cluster::Membership;
pub use db::connect::Database;
pub use db::private_files::create_private;
pub use grants::GrantRow;
use jiff::Timestamp;
pub use logins::{Exchange, LoginCode};
pub use people::{Identity, Person, PersonChange};
pub use projects::{AllSettings, ProjectSettings};
pub use s3::bucket::BucketUrl;
pub use scrape::{CpuCoverage, ProfileStatus, ScrapeStatus, ScrapeTarget};
pub use sessions::Deleter;
pub use sessions::commit::{Change, Committed, NewBatch, Writes};
pub use sessions::encoding::encode_json;
pub use sessions::holds::Hold;
pub use sessions::idle::{Expiry, IdleCursor};
pub use sessions::live_quota::live_quota_refusal;
pub use sessions::newer_fields::Purpose;
pub use sessions::parts::{Grouping, ListedPart, PartCursor, PartGroup, Readers};
pub use sessions::rollups::StoredRollup;
pub use sessions::search::SessionFilter;
pub use sessions::snapshot::{Snapshot, TailBatch};
pub use shares::{Share, ShareFilter};
use sqlx::{Encode, PgPool, QueryBuilder, SqlitePool, Type};
pub use tokens::TokenRow;
use tokio::sync::Notify;
use tracedock_model::{Projects, SessionId};
pub use tracy::{LeftAlone, NoteEdit, Target, TargetStatus};

use crate::error::{Code, Error, Result};

/// A handle on the database. Reads and writes have a pool each, so that heavy queries cannot hold up an acknowledgement.
#[derive(Clone)]
pub struct Store {
    reader: Pool,
    writer: Pool,
    pub database: Database,
    bucket: Option<s3::bucket::Bucket>,
    /// Notified each time that the heartbeat fails.
    link_lost: Arc<Notify>,
}

#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// The little SQL that differs between the databases.
trait Dialect {
    /// On SQLite the write lock is taken at once: a reader that upgrades would fail instead of waiting.
    const BEGIN_WRITE: &'static str;
    const BEGIN_SNAPSHOT: &'static str;
    const LOCK_ROWS: &'static str;
    /// Keeps the projects' settings as they are until the transaction ends. A lock on a row would miss `default`.
    const HOLD_SETTINGS: Option<&'static str>;
    /// The two sides of the lock that `sessions::new_sessions` describes. SQLite has one writer, and needs no lock.
    const MARK_CREATING: Option<&'static str>;
    const NONE_IS_CREATING: &'static str;
    /// Keeps out other writers, and no reader.
    const LOCK_PEOPLE: Option<&'static str>;
}

impl Dialect for sqlx::Sqlite {
    const BEGIN_WRITE: &'static str = "BEGIN IMMEDIATE";
    const BEGIN_SNAPSHOT: &'static str = "BEGIN";
    const LOCK_ROWS: &'static str = "";
    const HOLD_SETTINGS: Option<&'static str> = None;
    const MARK_CREATING: Option<&'static str> = None;
    const NONE_IS_CREATING: &'static str = "SELECT TRUE";
    const LOCK_PEOPLE: Option<&'static str> = None;
}

impl Dialect for sqlx::Postgres {
    const BEGIN_WRITE: &'static str = "BEGIN ISOLATION LEVEL READ COMMITTED";
    const BEGIN_SNAPSHOT: &'static str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
    const LOCK_ROWS: &'static str = " FOR UPDATE";
    const HOLD_SETTINGS: Option<&'static str> = Some("LOCK TABLE projects IN SHARE MODE");
    // Locks named by two numbers never clash with the servers' own, which are named by one.
    const MARK_CREATING: Option<&'static str> = Some("SELECT pg_advisory_xact_lock_shared(8470, 1)");
    const NONE_IS_CREATING: &'static str = "SELECT pg_try_advisory_xact_lock(8470, 1)";
    const LOCK_PEOPLE: Option<&'static str> = Some("LOCK TABLE people IN EXCLUSIVE MODE");
}

impl Store {
    /// Fails unless the database answers and takes writes.
    pub async fn ping(&self) -> Result<()> {
        execute!(self.reader, "SELECT 1 FROM servers LIMIT 1").await?;
        if let Pool::Postgres(pool) = &self.reader
            && !sqlx::query_scalar::<_, bool>(db::postgres_pool::TAKES_WRITES).fetch_one(pool).await?
        {
            return Err(Code::Unavailable.with("the database is read-only; its address must lead to the primary"));
        }
        Ok(())
    }

    pub async fn close(&self) {
        with_pool!(self.reader, |pool| pool.close().await);
        with_pool!(self.writer, |pool| pool.close().await);
    }
}

/// Adds `IN (...)` with a parameter for each value. There must be at least one.
fn push_in<'a, Db: sqlx::Database>(sql: &mut QueryBuilder<Db>, values: impl Iterator<Item: Encode<'a, Db> + Type<Db>>) {
    let mut list = sql.push(" IN (").separated(", ");
    for value in values {
        list.push_bind(value);
    }
    sql.push(")");
}

/// Adds a condition that `column` names one of the projects, unless they are all.
fn push_projects<Db: sqlx::Database>(sql: &mut QueryBuilder<Db>, column: &str, projects: &Projects)
where
    String: for<'a> Encode<'a, Db> + Type<Db>,
{
    if projects.is_empty() {
        sql.push(" AND FALSE");
    } else if let Some(names) = projects.names() {
        push_in(sql.push(" AND ").push(column), names.iter().map(ToString::to_string));
    }
}

fn from_ms(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or_default()
}

/// The id by which lists show a token or a share link: the start of its secret's digest.
pub fn short_id(digest: &str) -> &str {
    digest.get(..12).unwrap_or(digest)
}

fn no_such_session(id: SessionId) -> Error {
    Code::NotFound
        .with(format!("there is no session {id}; it may have been deleted"))
        .hint("GET /api/v1/sessions lists them")
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let unavailable =
            || Code::Unavailable.with(format!("the database is unavailable ({error}); try again shortly"));
        let full = || Code::StorageFull.with("the database's disk is full; delete sessions or add space");
        let damaged = || Code::DamagedData.with(format!("the database is damaged: {error}"));
        let failed = || Code::Internal.with(format!("the database failed: {error}"));
        let sqlx::Error::Database(cause) = &error else {
            use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
            let is_transient =
                matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed);
            return if is_transient { unavailable() } else { failed() };
        };
        let code = cause.code().unwrap_or_default();
        if cause.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() {
            // The low byte of an extended result code is the primary one: BUSY, LOCKED, IOERR, FULL, CORRUPT.
            return match code.parse::<u32>().map(|code| code & 0xff) {
                Ok(5 | 6 | 10) => unavailable(),
                Ok(13) => full(),
                Ok(11) => damaged(),
                _ => failed(),
            };
        }
        // SQLSTATE classes: connection, rollback, resources, operator intervention; 25006 is a demoted primary.
        match code.as_bytes() {
            b"53100" => full(),
            b"XX001" | b"XX002" => damaged(),
            b"25006" | [b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'3' | b'7', ..] => unavailable(),
            _ => failed(),
        }
    }
}
