//! Lets each query be written once for both databases.
//!
//! A lone statement is run as `fetch_all!(self.reader, sql, first, second).await?`, with the values of its parameters
//! in order. Transactions and built queries use `with_pool!` directly.

/// Expands one block for both databases, so that each query is written once and checked against each driver.
///
/// `$pool` is the pool to read from or to write to, and `Db` names the driver.
macro_rules! with_pool {
    ($pools:expr, |$pool:ident| $body:expr) => {
        match &$pools {
            $crate::store::Pool::Sqlite($pool) => {
                #[allow(dead_code, reason = "only some queries name their driver")]
                type Db = sqlx::Sqlite;
                $body
            }
            $crate::store::Pool::Postgres($pool) => {
                #[allow(dead_code, reason = "only some queries name their driver")]
                type Db = sqlx::Postgres;
                $body
            }
        }
    };
}

/// Runs a statement as part of a transaction, inside `with_pool!`.
macro_rules! execute_in {
    ($transaction:expr, $sql:expr $(, $value:expr)*) => {
        sqlx::query($sql)$(.bind($value))*.execute(&mut *$transaction)
    };
}

/// Gives the number of rows that the statement changed.
macro_rules! execute {
    ($pool:expr, $sql:expr $(, $value:expr)*) => {
        async {
            let n = with_pool!($pool, |pool| sqlx::query($sql)$(.bind($value))*.execute(pool).await?.rows_affected());
            Ok::<_, $crate::error::Error>(n)
        }
    };
}

/// Gives the rows as tuples.
macro_rules! fetch_all {
    ($pool:expr, $sql:expr $(, $value:expr)*) => {
        async { with_pool!($pool, |pool| sqlx::query_as($sql)$(.bind($value))*.fetch_all(pool).await) }
    };
}

/// Gives the first row as a tuple, if there is one.
macro_rules! fetch_optional {
    ($pool:expr, $sql:expr $(, $value:expr)*) => {
        async { with_pool!($pool, |pool| sqlx::query_as($sql)$(.bind($value))*.fetch_optional(pool).await) }
    };
}

/// Gives the one column of the one row.
macro_rules! fetch_value {
    ($pool:expr, $sql:expr $(, $value:expr)*) => {
        async { with_pool!($pool, |pool| sqlx::query_scalar($sql)$(.bind($value))*.fetch_one(pool).await) }
    };
}

/// Adds an entry to the audit list as part of a transaction, inside `with_pool!`.
macro_rules! audit_in {
    ($transaction:expr, $entry:expr) => {{
        let entry: &$crate::store::audit::NewEntry = &$entry;
        let record = &entry.record;
        let json = serde_json::to_string(record).expect("an entry is plain data");
        let sql =
            "INSERT INTO audit (project, action, actor, subject, time_ms, record) VALUES ($1, $2, $3, $4, $5, $6)";
        let time_ms = record.time.as_millisecond();
        for project in entry.row_projects() {
            let action = <&str>::from(record.action);
            execute_in!($transaction, sql, project, action, &record.actor.name, &record.subject, time_ms, &json)
                .await?;
        }
    }};
}

/// Runs a statement, and adds an entry to the audit list if it changed a row. Says whether it did.
macro_rules! execute_audited {
    ($pool:expr, $entry:expr, $sql:expr $(, $value:expr)*) => {
        async {
            with_pool!($pool, |pool| {
                let mut transaction = pool.begin_with(<Db as $crate::store::Dialect>::BEGIN_WRITE).await?;
                let has_changed = execute_in!(transaction, $sql $(, $value)*).await?.rows_affected() > 0;
                if has_changed {
                    audit_in!(transaction, $entry);
                }
                transaction.commit().await?;
                Ok::<_, $crate::error::Error>(has_changed)
            })
        }
    };
}
