//! Keeps the parts of a flight recorder from being deleted by their window while they are read.
//!
//! A hold is a row in `readers` for each part, which every server sees. The rows of a server that died expire.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::QueryBuilder;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::commit::RETIRED_FOR;
use crate::error::Result;
use crate::store::blocks::readers::RENEW_EVERY;
use crate::store::{Dialect, Store, push_in};

/// A read goes on without its hold after this long, since it must not depend on a database that takes writes.
const MAX_WAIT: Duration = Duration::from_secs(10);

/// The parts may be deleted again once this is dropped.
#[derive(Default)]
pub struct Hold {
    /// The keys of the parts that were deleted before they could be held.
    pub gone: Vec<i64>,
    _stop: Option<DropGuard>,
}

impl Store {
    /// Holds the parts with these keys. Limits on size, retention and a request can still delete them.
    pub async fn hold_parts(&self, keys: Vec<i64>) -> Hold {
        if keys.is_empty() {
            return Hold::default();
        }
        let stop = CancellationToken::new();
        let (sender, gone) = oneshot::channel();
        tokio::spawn(self.clone().hold_until(stop.clone(), keys, sender));
        let stop = stop.drop_guard();
        let gone = tokio::time::timeout(MAX_WAIT, gone).await.ok().and_then(|gone| gone.ok());
        Hold { gone: gone.unwrap_or_default(), _stop: Some(stop) }
    }

    async fn hold_until(self, stop: CancellationToken, mut keys: Vec<i64>, gone: oneshot::Sender<Vec<i64>>) {
        let prefix = format!("{}/", uuid::Uuid::new_v4());
        match self.add_holds(&prefix, &keys).await {
            Ok(held) => keys.retain(|key| !held.contains(key)),
            Err(error) => {
                tracing::debug!(%error, "cannot hold parts for a reader");
                keys.clear();
            }
        }
        // The reader may have stopped waiting.
        gone.send(keys).ok();

        let ids = format!("{prefix}%");
        while stop.run_until_cancelled(tokio::time::sleep(RENEW_EVERY)).await.is_some() {
            let renew = "UPDATE readers SET expires_ms = $2 WHERE id LIKE $1";
            if let Err(error) = execute!(self.writer, renew, &ids, expiry_ms()).await {
                tracing::debug!(%error, "cannot go on holding parts for a reader");
            }
        }
        let remove = "DELETE FROM readers WHERE id LIKE $1 OR expires_ms <= $2";
        if let Err(error) = execute!(self.writer, remove, &ids, Timestamp::now().as_millisecond()).await {
            tracing::debug!(%error, "a reader's holds are left to expire");
        }
    }

    /// Returns the keys that still exist. It locks their rows, so a deletion either sees the hold or comes before it.
    async fn add_holds(&self, prefix: &str, keys: &[i64]) -> Result<Vec<i64>> {
        with_pool!(self.writer, |pool| {
            let mut sql = QueryBuilder::<Db>::new("INSERT INTO readers SELECT ");
            sql.push_bind(prefix).push(" || CAST(key AS TEXT), key, ").push_bind(expiry_ms());
            sql.push(" FROM sessions WHERE key");
            push_in(&mut sql, keys.iter().copied());
            sql.push(" ORDER BY key").push(Db::LOCK_ROWS).push(" RETURNING session");
            Ok(sql.build_query_scalar::<i64>().fetch_all(pool).await?)
        })
    }
}

fn expiry_ms() -> i64 {
    (Timestamp::now() + RETIRED_FOR).as_millisecond()
}
