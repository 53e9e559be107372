//! Records when each token was last used, at the cost of one write a minute for a token in constant use.

use std::collections::{BTreeMap, HashMap};
use std::sync::Weak;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::Access;
use super::cache::REREAD_INTERVAL;
use crate::error::Result;
use crate::store::Store;

const WRITE_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// By the tokens' digests.
#[derive(Default)]
pub struct LastUses(Mutex<HashMap<String, Use>>);

#[derive(Default)]
struct Use {
    latest: Timestamp,
    written: Timestamp,
}

impl LastUses {
    pub fn note(&self, digest: String) {
        self.0.lock().entry(digest).or_default().latest = Timestamp::now();
    }

    /// Writes the new uses of the tokens for which the database's is older than `min_age`.
    pub async fn write(&self, store: &Store, min_age: SignedDuration) -> Result<()> {
        let now = Timestamp::now();
        let is_due = |it: &Use| it.latest > it.written && now.duration_since(it.written) >= min_age;
        let due: BTreeMap<_, _> =
            self.0.lock().iter().filter(|(_, it)| is_due(it)).map(|(digest, it)| (digest.clone(), it.latest)).collect();
        if !due.is_empty() {
            store.record_token_uses(&due).await?;
        }
        let mut uses = self.0.lock();
        for (digest, time) in due {
            uses.entry(digest).and_modify(|it| it.written = time);
        }
        uses.retain(|_, it| it.latest > it.written || now.duration_since(it.written) < WRITE_INTERVAL);
        Ok(())
    }
}

/// This has a task of its own, so that a write that waits cannot delay a revocation.
pub async fn keep_writing(access: Weak<Access>) {
    while let Some(access) = access.upgrade() {
        // A write that fails is made again in the next round.
        access.store.unless_link_is_lost(access.last_uses.write(&access.store, WRITE_INTERVAL)).await.ok();
        tokio::time::sleep(REREAD_INTERVAL).await;
    }
}
