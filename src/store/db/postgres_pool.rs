//! Pools of Postgres connections that find their way to the new primary after a failover.
//!
//! A connection stays with the node that it was made to, also when that has become a standby or has vanished and the
//! database's address leads elsewhere. So each is checked before it is used, and one that fails is replaced.

use std::io;
use std::time::Duration;

use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgPool, Postgres};

use super::connect::pool;

/// False on a standby, and on a primary that was fenced with `default_transaction_read_only`.
pub const TAKES_WRITES: &str = "SELECT current_setting('transaction_read_only') = 'off'";
/// A connection that is silent for this long is given up. Replacing one that was only slow costs little.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Readers leave a standby too, since its answers may lack what was acknowledged, or accept a revoked token.
pub fn for_reading(options: &PgConnectOptions) -> PgPool {
    // No query here gains from being compiled, and a search that only looks costly would wait for the compiler.
    checked_pool(8)
        .after_connect(|connection, _| {
            Box::pin(async move { sqlx::query("SET jit = off").execute(connection).await.map(drop) })
        })
        .connect_lazy_with(options.clone())
}

pub fn for_writing(options: &PgConnectOptions) -> PgPool {
    // An acknowledgement means durable even on a server that is set to commit asynchronously.
    let durable =
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
    checked_pool(6)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::query(durable).execute(connection).await.map(drop) })
        })
        .connect_lazy_with(options.clone())
}

/// The check takes the place of the pool's own ping, so it adds no round trip to a request. A new connection is not
/// checked: while there is only a standby, reads go on and writes fail at once with the cause.
fn checked_pool(connections: u32) -> PoolOptions<Postgres> {
    pool::<Postgres>(connections)
        .test_before_acquire(false)
        .before_acquire(|connection, _| Box::pin(with_timeout(sqlx::query_scalar(TAKES_WRITES).fetch_one(connection))))
        // The pool's own ping at this point has no deadline, so a connection to a vanished node would keep its place.
        .after_release(|connection, _| Box::pin(async move { with_timeout(connection.ping()).await.map(|()| true) }))
}

async fn with_timeout<T>(check: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(CHECK_TIMEOUT, check).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
}
