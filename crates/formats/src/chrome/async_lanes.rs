//! Tracks for async operations. There are too many ids for a track each, so a track is reused once its operation ends.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tracedock_model::{SiteId, TrackId};

/// Operations of one name that run at once get a track each, up to this many. The rest share one more.
const MAX_LANES: usize = 64;

/// A process, and the site that its operations start with.
type PoolKey = (u32, SiteId);

#[derive(Default)]
pub struct AsyncLanes(HashMap<PoolKey, Pool>);

#[derive(Clone, Copy)]
pub struct Lane {
    pool: PoolKey,
    pub track: TrackId,
    /// The lane is the overflow one, whose spans belong to several operations and do not nest.
    pub is_shared: bool,
}

#[derive(Default)]
struct Pool {
    lanes: usize,
    free: BTreeSet<TrackId>,
    shared: Option<TrackId>,
}

impl AsyncLanes {
    pub fn take(&mut self, key: PoolKey, new_track: impl FnOnce() -> TrackId) -> Lane {
        let pool = self.0.entry(key).or_default();
        let (track, is_shared) = match pool.free.pop_first() {
            Some(track) => (track, false),
            None if pool.lanes == MAX_LANES => (*pool.shared.get_or_insert_with(new_track), true),
            None => {
                pool.lanes += 1;
                (new_track(), false)
            }
        };
        Lane { pool: key, track, is_shared }
    }

    pub fn give_back(&mut self, lane: Lane) {
        if !lane.is_shared {
            self.0.entry(lane.pool).or_default().free.insert(lane.track);
        }
    }
}
