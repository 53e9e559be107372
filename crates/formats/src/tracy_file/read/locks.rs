//! Turns each lock's waits, obtains and releases into intervals.

use tracedock_model::{Attributes, Interval, IntervalKind, SiteId, TrackId};

use super::payload::{Fault, Result};
use super::state::Reader;
use crate::tracy_file::layout::{LOCK_OBTAIN, LOCK_RELEASE, LOCK_SHARED, LOCK_WAIT};

/// A program may have a lock in each of millions of objects. After this many, locks that are alike share a site.
const MAX_SEPARATE_LOCKS: u64 = 10_000;
/// Tracy counts a lock's holds in a byte, so more than this at once means that releases are missing.
const MAX_OPEN: usize = 255;

#[derive(Clone, Copy)]
struct OpenInterval {
    track: TrackId,
    is_shared: bool,
    start_ns: i64,
}

impl Reader<'_> {
    pub(super) fn read_locks(&mut self) -> Result {
        let mut used_locks = 0;
        for _ in 0..self.payload.u64()? {
            let _id = self.payload.u32()?;
            let name = self.payload.u24()?;
            let location = self.payload.i16()?;
            let [_is_shareable, _is_valid] = self.payload.array()?;
            let announced_ns = self.payload.i64()?;
            let _ended_ns = self.payload.i64()?;
            let tids = self.read_ids()?;
            let events = self.payload.u64()?;
            if events == 0 {
                continue;
            }
            let name = self.text_by_index(name)?;
            let description = self.describe_location(location, name)?;
            used_locks += 1;
            let site = if used_locks <= MAX_SEPARATE_LOCKS {
                let site = self.recorder.new_site();
                self.recorder.define_site(site, description);
                site
            } else {
                self.recorder.site(&description)
            };
            self.read_lock_events(site, &tids, announced_ns, events)?;
        }
        Ok(())
    }

    fn read_lock_events(&mut self, site: SiteId, tids: &[u64], mut time_ns: i64, events: u64) -> Result {
        let recorder = self.recorder;
        let record = |kind, OpenInterval { track, is_shared, start_ns }, end_ns: Option<i64>| {
            let duration_ns = end_ns.map(|end_ns| end_ns.saturating_sub(start_ns).max(0));
            let attributes = if is_shared { Attributes::new().with("shared", true) } else { Attributes::new() };
            recorder.push(Interval { kind, site, track: Some(track), start_ns, duration_ns, attributes });
        };
        let mut waits = Vec::<OpenInterval>::new();
        let mut holds = Vec::<OpenInterval>::new();
        for _ in 0..events {
            let now_ns = self.payload.time(&mut time_ns)?;
            let _mark = self.payload.i16()?;
            let [thread, step] = self.payload.array()?;
            let Some(&tid) = tids.get(usize::from(thread)).filter(|_| step <= LOCK_RELEASE + LOCK_SHARED) else {
                return Err(Fault::Damaged(format!("a lock event has type {step} and thread {thread}")));
            };
            let now = OpenInterval { track: self.track(tid)?, is_shared: step >= LOCK_SHARED, start_ns: now_ns };
            let take = |list: &mut Vec<OpenInterval>, track| {
                let index = list.iter().rposition(|begun| begun.track == track && begun.is_shared == now.is_shared);
                index.map(|index| list.remove(index))
            };
            match step % LOCK_SHARED {
                LOCK_WAIT => waits.push(now),
                LOCK_OBTAIN => {
                    if let Some(wait) = take(&mut waits, now.track) {
                        record(IntervalKind::LockWait, wait, Some(now_ns));
                    }
                    holds.push(now);
                }
                _ => {
                    // A program reports a release after it has let go, so the next holder's obtain may come first. The
                    // file then names that thread, but the hold that ended is the earlier one.
                    let earliest = holds.iter().find(|hold| !now.is_shared && !hold.is_shared).unwrap_or(&now).track;
                    match take(&mut holds, earliest) {
                        Some(hold) => record(IntervalKind::LockHold, hold, Some(now_ns)),
                        None => self.warnings.unmatched_releases += 1,
                    }
                }
            }
            for (kind, list) in [(IntervalKind::LockWait, &mut waits), (IntervalKind::LockHold, &mut holds)] {
                if list.len() > MAX_OPEN {
                    record(kind, list.remove(0), None);
                }
            }
        }
        waits.into_iter().for_each(|wait| record(IntervalKind::LockWait, wait, None));
        holds.into_iter().for_each(|hold| record(IntervalKind::LockHold, hold, None));
        Ok(())
    }
}
