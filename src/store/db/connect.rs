//! Opening a database and bringing its schema up to date.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlStr, SqliteConnection};

use super::{postgres_pool, private_files};
use crate::error::{Code, Error, Result};
use crate::store::{Pool, Store};

struct Version {
    description: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

/// A released version is never edited.
const VERSIONS: &[Version] = &[
    Version {
        description: "initial",
        sqlite: include_str!("../../../migrations/sqlite/0001_initial.sql"),
        postgres: include_str!("../../../migrations/postgres/0001_initial.sql"),
    },
    Version {
        description: "safe defaults",
        sqlite: include_str!("../../../migrations/sqlite/0002_safe_defaults.sql"),
        postgres: include_str!("../../../migrations/postgres/0002_safe_defaults.sql"),
    },
];

/// How long a request waits for a connection or a lock before it is told that the database is unavailable.
pub const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl FromStr for Database {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        if url.starts_with("postgres://") || url.starts_with("postgresql://") {
            let options = PgConnectOptions::from_str(url).map_err(|error| format!("bad Postgres URL: {error}"))?;
            return Ok(Self::Postgres(Box::new(options.application_name("tracedock").disable_statement_logging())));
        }
        let path = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:"));
        // Other programs need `?mode=rwc` to create the file, so people bring it along.
        match path.map(|path| path.trim_end_matches("?mode=rwc")) {
            Some("" | ":memory:") => Err("SQLite needs a file: sqlite://PATH".to_owned()),
            Some(path) => Ok(Self::Sqlite(path.into())),
            None => Err("the database must be sqlite://PATH or postgres://USER:PASSWORD@HOST/NAME".to_owned()),
        }
    }
}

/// Leaves out the password.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => {
                write!(f, "sqlite://{}", std::path::absolute(path).as_ref().unwrap_or(path).display())
            }
            Self::Postgres(options) => {
                let user = options.get_username();
                let name = options.get_database().unwrap_or(user);
                write!(f, "postgres://{user}@{}:{}/{name}", options.get_host(), options.get_port())
            }
        }
    }
}

impl Store {
    /// Creates or migrates the schema. A database from a newer release is refused before anything is written.
    pub async fn open(database: &Database) -> Result<Self> {
        let pools = match database {
            Database::Sqlite(path) => open_sqlite(path).await,
            Database::Postgres(options) => open_postgres(options).await,
        };
        let (reader, writer) = pools.map_err(|error| error.code.with(format!("cannot open {database}: {error}")))?;
        Ok(Self { reader, writer, database: database.clone(), bucket: None, link_lost: Default::default() })
    }

    /// For commands that would otherwise answer a mistyped name by reporting on a new, empty database.
    pub async fn open_existing(database: &Database) -> Result<Self> {
        let exists = match database {
            Database::Sqlite(path) => Ok(path.metadata().is_ok_and(|file| file.len() > 0)),
            Database::Postgres(options) => has_tables(options).await,
        };
        if !exists.map_err(|error| error.code.with(format!("cannot open {database}: {error}")))? {
            return Err(Code::NotFound.with(format!("there is no Tracedock database at {database}")));
        }
        Self::open(database).await
    }
}

async fn open_sqlite(path: &Path) -> Result<(Pool, Pool)> {
    private_files::create_database(path)?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(ACQUIRE_TIMEOUT)
        .synchronous(SqliteSynchronous::Full)
        .disable_statement_logging();

    // The file is still missing if the path is a symbolic link to nothing.
    let mut connection = options.clone().create_if_missing(true).connect().await?;
    let migrated = migrate_sqlite(&mut connection).await;
    connection.close().await?;
    migrated?;
    private_files::restrict_database(path)?;

    let writing = options.clone().journal_mode(SqliteJournalMode::Wal).pragma("journal_size_limit", "16777216");
    let writer = pool(1).test_before_acquire(false).connect_with(writing).await?;
    let reader = pool(4).test_before_acquire(false).connect_lazy_with(options.pragma("query_only", "true"));
    Ok((Pool::Sqlite(reader), Pool::Sqlite(writer)))
}

pub async fn migrate_sqlite(connection: &mut SqliteConnection) -> Result<()> {
    let tables: i64 = sqlx::query_scalar("SELECT count(*) FROM sqlite_master").fetch_one(&mut *connection).await?;
    if tables == 0 {
        // These hold only when they come before the first table.
        sqlx::query("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL").execute(&mut *connection).await?;
    }
    migrator(|version| version.sqlite).run_direct(None, connection, false).await.map_err(migration_failed)
}

async fn connect_postgres(options: &PgConnectOptions) -> Result<sqlx::PgConnection> {
    let connected = tokio::time::timeout(ACQUIRE_TIMEOUT, options.connect()).await;
    Ok(connected.map_err(|_| Code::Unavailable.with("it does not answer"))??)
}

async fn has_tables(options: &PgConnectOptions) -> Result<bool> {
    let mut connection = connect_postgres(options).await?;
    let found = sqlx::query_scalar("SELECT to_regclass('blocks') IS NOT NULL").fetch_one(&mut connection).await?;
    connection.close().await?;
    Ok(found)
}

async fn open_postgres(options: &PgConnectOptions) -> Result<(Pool, Pool)> {
    let mut connection = connect_postgres(options).await?;
    migrator(|version| version.postgres).run_direct(None, &mut connection, false).await.map_err(migration_failed)?;
    connection.close().await?;
    Ok((Pool::Postgres(postgres_pool::for_reading(options)), Pool::Postgres(postgres_pool::for_writing(options))))
}

pub fn pool<Db: sqlx::Database>(connections: u32) -> PoolOptions<Db> {
    PoolOptions::new().max_connections(connections).acquire_timeout(ACQUIRE_TIMEOUT)
}

fn migrator(sql: fn(&Version) -> &'static str) -> Migrator {
    let migration = |(number, version): (i64, &Version)| {
        let sql = SqlStr::from_static(sql(version));
        Migration::new(number, version.description.into(), MigrationType::Simple, sql, false)
    };
    Migrator::with_migrations((1..).zip(VERSIONS).map(migration).collect())
}

fn migration_failed(error: MigrateError) -> Error {
    Code::Internal.with(match error {
        MigrateError::VersionMissing(version) => format!(
            "it is from a newer release of Tracedock (schema {version}; this one knows up to {}) and was left untouched; \
             upgrade Tracedock",
            VERSIONS.len()
        ),
        MigrateError::VersionMismatch(_) => "its schema is not Tracedock's, so it was left untouched".to_owned(),
        other => format!("its migration failed: {other}"),
    })
}
