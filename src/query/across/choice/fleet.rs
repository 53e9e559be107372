//! Which snapshots of a gauge, such as a heap, make up the picture of several processes at one moment. The REST API and
//! Grafana's both go by these rules.

use std::cmp::Reverse;
use std::collections::HashMap;

use tracedock_formats::push::pyroscope::scrape::{FORMAT, MAX_INTERVAL_SECONDS};
use tracedock_model::{Labels, Metric, MetricKind, Sample, Session};

use crate::error::Result;
use crate::query::engine::{Reader, Scope, View};
use crate::store::SessionFilter;

/// SDKs push at least once a minute.
const PUSHED_LIFETIME_MS: i64 = 120_000;
/// The time that the next scrape is given to be fetched and stored.
const SCRAPE_MARGIN_MS: i64 = 30_000;
pub const MAX_LIFETIME_MS: i64 = MAX_INTERVAL_SECONDS as i64 * 1000 + SCRAPE_MARGIN_MS;

/// Whether the metric says how much there is at a moment, so that it means nothing once its process has gone.
pub fn is_gauge(metric: &Metric) -> bool {
    metric.kind == MetricKind::Snapshot && !metric.is_running_total()
}

/// How long one of the session's snapshots stands for its process. If no other follows by then, the process has gone.
pub fn lifetime_ms(session: &Session) -> i64 {
    let of_scrape = |seconds| i64::from(seconds) * 1000 + SCRAPE_MARGIN_MS;
    session.scrape_interval_seconds.map_or(PUSHED_LIFETIME_MS, of_scrape)
}

/// How long before a range a snapshot may have been taken and still count in it. Only a scrape is known to hold until
/// the next.
pub fn look_back_ms(session: &Session) -> i64 {
    if session.scrape_interval_seconds.is_some() { lifetime_ms(session) } else { 0 }
}

/// Narrows a filter to the sessions for which [`reaches_into`] may hold.
pub fn scraped_before(from_ms: i64, filter: SessionFilter) -> SessionFilter {
    let active_between_ms = Some((from_ms.saturating_sub(MAX_LIFETIME_MS), from_ms));
    SessionFilter { format: Some(FORMAT.to_owned()), active_between_ms, created_from: None, created_to: None, ..filter }
}

/// Whether the session ended before a range that begins at `from_ms`, and may have a snapshot that counts in it.
pub fn reaches_into(session: &Session, from_ms: i64) -> bool {
    (from_ms.saturating_sub(look_back_ms(session))..from_ms).contains(&session.wall_clock_ms().1)
}

/// When the latest snapshot of a metric within the scope was taken, in milliseconds since 1970.
pub fn latest_snapshot_ms(view: &View, metric: &Metric, scope: &Scope) -> Result<Option<i64>> {
    let is_wanted: Vec<bool> = view.catalog().metrics().map(|(_, known)| known.name == metric.name).collect();
    let has_metric = |sample: &&Sample| sample.values.iter().any(|(id, _)| is_wanted.get(id.0 as usize) == Some(&true));
    let window = scope.resolve(view)?;
    let mut blocks: Vec<_> = view.blocks::<Sample>().filter(|block| window.touches::<Sample>(block)).collect();
    blocks.sort_by_key(|block| Reverse(block.last_position));
    let mut latest_ns = None;
    let mut samples = Vec::<Sample>::new();
    for block in blocks {
        if Some(block.last_position) <= latest_ns {
            break;
        }
        view.read(block, &mut samples)?;
        let wanted = samples.iter().filter(has_metric).filter(|sample| window.admits(*sample));
        latest_ns = latest_ns.max(wanted.filter_map(|sample| sample.time_ns).max());
    }
    let started_ns = view.session.started_at().as_nanosecond();
    Ok(latest_ns.map(|offset_ns| (started_ns + i128::from(offset_ns)).div_euclid(1_000_000) as i64))
}

/// The latest snapshot of each process among some rolling sessions.
pub struct Fleet {
    latest: HashMap<Labels, Snapshot>,
    /// The time of the newest snapshot, or the start of the range if that is later.
    pub moment_ms: i64,
}

struct Snapshot {
    /// The position of its session.
    index: usize,
    taken_ms: i64,
    expires_ms: i64,
}

impl Fleet {
    /// `latest_ms` is given a session's position and its view, and returns its [`latest_snapshot_ms`]. A session that is
    /// too old to matter is not opened.
    pub fn find(
        reader: &Reader,
        sessions: &[&Session],
        (from_ms, to_ms): (i64, i64),
        mut latest_ms: impl FnMut(usize, &View) -> Result<Option<i64>>,
    ) -> Result<Self> {
        let last_ms = |session: &Session| session.wall_clock_ms().1.min(to_ms);
        let mut newest_first: Vec<_> = sessions.iter().enumerate().collect();
        newest_first.sort_by_key(|(_, session)| Reverse(last_ms(session)));
        let mut fleet = Self { latest: HashMap::new(), moment_ms: from_ms };
        for (index, session) in newest_first {
            let process = session.process();
            let known_ms = fleet.latest.get(&process).map(|known| known.taken_ms);
            if known_ms >= Some(last_ms(session)) || last_ms(session) + lifetime_ms(session) < fleet.moment_ms {
                continue;
            }
            let Some(view) = reader.view_listed(session)? else { continue };
            if let Some(taken_ms) = latest_ms(index, &view)?.filter(|taken_ms| Some(*taken_ms) > known_ms) {
                fleet.latest.insert(process, Snapshot { index, taken_ms, expires_ms: taken_ms + lifetime_ms(session) });
                fleet.moment_ms = fleet.moment_ms.max(taken_ms);
            }
        }
        Ok(fleet)
    }

    /// The positions of the sessions whose snapshots stand at the moment, newest first.
    pub fn standing(&self) -> Vec<usize> {
        let mut standing: Vec<_> = self.latest.values().filter(|it| it.expires_ms >= self.moment_ms).collect();
        standing.sort_by_key(|snapshot| (Reverse(snapshot.taken_ms), snapshot.index));
        standing.into_iter().map(|snapshot| snapshot.index).collect()
    }

    /// Whether a session that was not searched may have added a process.
    pub fn may_lack(&self, session: &Session) -> bool {
        !self.latest.contains_key(&session.process())
            && session.wall_clock_ms().1 + lifetime_ms(session) >= self.moment_ms
    }
}
