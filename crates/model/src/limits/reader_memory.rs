//! The memory that concurrent readers share, so that `--max-reader-memory` is not multiplied by their number.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::LimitExceeded;

/// A reader may hold this fraction of the limit outside the pool, so that an ordinary one never waits for others.
const UNSHARED_DIVISOR: u64 = 64;
/// A share changes in steps of this fraction of the limit, which keeps the lock out of a reader's inner loop.
const STEP_DIVISOR: u64 = 1024;
/// All uploads but the largest hold at most this fraction of the limit together.
const OTHER_UPLOADS_DIVISOR: u64 = 4;

/// The bytes that each reader holds beyond its unshared allowance.
#[derive(Debug, Default)]
pub struct ReaderPool {
    shares: Mutex<HashMap<u64, u64>>,
    next_id: AtomicU64,
    freed: Condvar,
}

/// One reader's part of a pool, which goes back when this is dropped.
pub struct ReaderShare {
    pool: Arc<ReaderPool>,
    id: u64,
    limit: u64,
    bytes: u64,
}

impl ReaderShare {
    /// `limit` is `--max-reader-memory`.
    pub fn new(pool: &Arc<ReaderPool>, limit: u64) -> Self {
        Self { pool: pool.clone(), id: pool.next_id.fetch_add(1, Ordering::Relaxed), limit, bytes: 0 }
    }

    /// Resizes the share of an upload that holds `held_bytes`, and waits for other uploads to free memory if it must.
    ///
    /// The largest upload is left out of the sum. It therefore never waits, and uploads cannot deadlock.
    pub fn wait_to_cover(&mut self, held_bytes: u64, max_wait: impl FnOnce() -> Duration) -> Result<(), LimitExceeded> {
        let Some(wanted) = self.share_for(held_bytes) else { return Ok(()) };
        let most = self.limit / OTHER_UPLOADS_DIVISOR;
        let must_wait = |shares: &mut HashMap<u64, u64>| {
            let all = self.others(shares).chain([wanted]);
            all.clone().sum::<u64>() - all.max().unwrap_or(0) > most
        };
        let mut shares = self.pool.shares.lock();
        if self.pool.freed.wait_while_for(&mut shares, must_wait, max_wait()).timed_out() {
            let what = "the memory of the uploads beside the largest";
            return Err(LimitExceeded::shared(what, most, "max-reader-memory"));
        }
        self.bytes = self.record(&mut shares, wanted);
        Ok(())
    }

    /// Resizes the share of a capture that holds `held_bytes`. It fails at once, since the program must not wait.
    pub fn try_to_cover(&mut self, held_bytes: u64) -> Result<(), LimitExceeded> {
        let Some(wanted) = self.share_for(held_bytes) else { return Ok(()) };
        let mut shares = self.pool.shares.lock();
        if wanted > self.bytes && self.others(&shares).sum::<u64>() + wanted > self.limit {
            return Err(LimitExceeded::shared("the memory of concurrent captures", self.limit, "max-reader-memory"));
        }
        self.bytes = self.record(&mut shares, wanted);
        Ok(())
    }

    /// The share that covers `held_bytes`, or `None` if the present one does and is not much too large.
    #[inline]
    fn share_for(&self, held_bytes: u64) -> Option<u64> {
        let needed = held_bytes.saturating_sub(self.limit / UNSHARED_DIVISOR);
        let step = (self.limit / STEP_DIVISOR).max(1);
        let is_covered = needed <= self.bytes && self.bytes - needed <= 2 * step;
        (!is_covered).then(|| needed.next_multiple_of(step))
    }

    fn others<'a>(&'a self, shares: &'a HashMap<u64, u64>) -> impl Iterator<Item = u64> + Clone {
        shares.iter().filter(|(id, _)| **id != self.id).map(|(_, bytes)| *bytes)
    }

    fn record(&self, shares: &mut HashMap<u64, u64>, bytes: u64) -> u64 {
        if bytes == 0 {
            shares.remove(&self.id);
        } else {
            shares.insert(self.id, bytes);
        }
        if bytes < self.bytes {
            self.pool.freed.notify_all();
        }
        bytes
    }
}

impl Drop for ReaderShare {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.record(&mut self.pool.shares.lock(), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: u64 = 1024;
    const OWN: u64 = LIMIT / UNSHARED_DIVISOR;

    #[test]
    fn the_largest_upload_never_waits_and_the_others_share_a_quarter() {
        let pool = Arc::default();
        let [mut first, mut second, mut third] = [(); 3].map(|()| ReaderShare::new(&pool, LIMIT));
        let at_once = || Duration::ZERO;
        first.wait_to_cover(OWN + 300, at_once).unwrap();
        second.wait_to_cover(OWN + 256, at_once).unwrap();
        third.wait_to_cover(OWN, at_once).unwrap();
        assert!(third.wait_to_cover(OWN + 1, at_once).unwrap_err().is_shared());
        first.wait_to_cover(LIMIT, at_once).unwrap();

        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| second.wait_to_cover(LIMIT, || Duration::from_secs(90)));
            drop(first);
            waiting.join().unwrap().unwrap();
        });
    }

    #[test]
    fn captures_share_the_limit_and_give_back_what_they_free() {
        let pool = Arc::default();
        let [mut first, mut second] = [(); 2].map(|()| ReaderShare::new(&pool, LIMIT));
        first.try_to_cover(OWN + 1000).unwrap();
        second.try_to_cover(OWN + 24).unwrap();
        assert!(second.try_to_cover(OWN + 25).unwrap_err().to_string().contains("--max-reader-memory"));
        first.try_to_cover(0).unwrap();
        second.try_to_cover(LIMIT).unwrap();
    }
}
