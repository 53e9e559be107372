//! An exact percentile, for when a histogram's error of 1% would decide a budget. That is common: frames that wait for
//! the display all lie within 1% of 16.7 ms.

use std::collections::BTreeMap;

use tracedock_analysis::Histogram;
use tracedock_blocks::Stored;
use tracedock_model::Event;

use crate::error::Result;
use crate::query::engine::View;

/// A histogram's percentile is within this fraction of the true one.
pub const MAX_HISTOGRAM_ERROR: f64 = 0.01;
/// A B-tree's nodes are about half full.
const ENTRY_BYTES: usize = 2 * size_of::<(i64, u64)>();

/// The percentile of the events that pass `keep`. `rough_ns` is their histogram's estimate. An open event counts with
/// its time so far.
pub fn exact_percentile_ns<E: Stored + Event>(
    view: &View,
    keep: impl Fn(&E) -> bool,
    percent: f64,
    rough_ns: f64,
) -> Result<Option<i64>> {
    let near = (rough_ns * (1.0 - MAX_HISTOGRAM_ERROR)) as i64..=(rough_ns * (1.0 + MAX_HISTOGRAM_ERROR)).ceil() as i64;
    let mut all = 0;
    let mut shorter = 0;
    let mut counts = BTreeMap::<i64, u64>::new();
    let add = |events: &mut Vec<E>| {
        events.retain(&keep);
        for duration_ns in events.iter().filter_map(|event| view.elapsed_ns(event).or(event.length_ns())) {
            all += 1;
            shorter += u64::from(duration_ns < *near.start());
            if near.contains(&duration_ns) {
                *counts.entry(duration_ns).or_default() += 1;
            }
        }
        view.make_room(ENTRY_BYTES * counts.len())
    };
    view.scan(|block| block.seq != view.continued_seq(), add)?;
    let rank = Histogram::rank(percent / 100.0, all);
    let reaches_rank = |(_, count): &(i64, u64)| {
        shorter += count;
        shorter >= rank
    };
    Ok(counts.into_iter().find(reaches_rank).map(|(duration_ns, _)| duration_ns))
}
