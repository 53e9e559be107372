//! Finding where a stall begins.
//!
//! From outside, a program that hangs looks like one that waits for work. So every stall is kept at first, but only
//! a quota of them for good. A stall beyond the quota is kept until the next of its kind begins, and a hang has no next.

use tracedock_model::keeping::{History, StallHistory, StallSign};

/// The quota holds this many stalls of each sign, and gains one in each [`QUOTA_REFILL_MS`].
const QUOTA: i64 = 4;
const QUOTA_REFILL_MS: i64 = 3_600_000;

/// How far a program got in one part.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub ended_spans: u64,
    pub ended_frames: u64,
    pub has_lock_wait_throughout: bool,
    /// The latest start of a span that was running at its end, in nanoseconds since 1970.
    pub latest_running_start_ns: Option<i64>,
}

impl Progress {
    /// A span that has begun is progress too. Otherwise a hang that follows an idle time would pass for more of that.
    pub fn signs(self, earlier: &History) -> [(StallSign, bool); 3] {
        let has_begun_span = self.latest_running_start_ns > earlier.latest_running_start_ns;
        [
            (StallSign::NothingEnded, self.ended_spans == 0 && self.ended_frames == 0 && !has_begun_span),
            (StallSign::NoFrameEnded, self.ended_frames == 0),
            (StallSign::LockWaitThroughout, self.has_lock_wait_throughout),
        ]
    }
}

/// Records a stall that first shows in part `number`, at `now_ms`. Returns the part of the stall that it replaces.
pub fn begin(history: &mut StallHistory, number: u32, now_ms: i64) -> Option<u32> {
    let full_ms = history.quota_full_ms.map_or(now_ms, |full_ms| full_ms.max(now_ms));
    let is_within_quota = full_ms - now_ms <= (QUOTA - 1) * QUOTA_REFILL_MS;
    let replaced = history.provisional.take();
    if is_within_quota {
        history.quota_full_ms = Some(full_ms + QUOTA_REFILL_MS);
    } else {
        history.provisional = Some(number);
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stalls that are still kept after 100 of them.
    fn kept(interval_ms: i64) -> Vec<u32> {
        let mut history = StallHistory::default();
        let mut kept = Vec::new();
        for number in 0..100 {
            let replaced = begin(&mut history, number, i64::from(number) * interval_ms);
            kept.retain(|earlier| Some(*earlier) != replaced);
            kept.push(number);
        }
        kept
    }

    #[test]
    fn rare_stalls_are_all_kept_and_of_frequent_ones_a_few_and_the_latest() {
        assert_eq!(kept(QUOTA_REFILL_MS).len(), 100);
        assert_eq!(kept(1000), [0, 1, 2, 3, 99]);
        assert_eq!(kept(120_000), [0, 1, 2, 3, 30, 60, 90, 99]);
    }
}
