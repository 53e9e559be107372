//! Finds the stored running totals that a push follows. They are read from the database each time, so they survive a
//! restart and are the same for every server. [`Baseline`] decides which are the latest.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use tokio::runtime::Handle;
use tracedock_analysis::{Baseline, RunningTotal};
use tracedock_formats::push::pyroscope::scrape;
use tracedock_model::{Matcher, Sample, Selector, Session, SessionId};

use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::store::{Purpose, SessionFilter, Snapshot, Store};

/// A session that lists a metric lacks its totals only if all its pushes arrived out of order, so a few sessions are
/// enough.
const MAX_EARLIER_SESSIONS: usize = 4;
/// The search by labels also finds the sessions that have more labels than the series, so it needs a limit of its own.
const MAX_SEARCHED_SESSIONS: usize = 10_000;

impl Ingest {
    /// The latest values of these totals in a live rolling session or in those before it, timed on the live one's
    /// clock.
    pub async fn baseline(&self, live: &Session, totals: &[RunningTotal]) -> Result<Option<Baseline>> {
        if let Some(baseline) = self.baseline_in(live.id, live, totals).await? {
            return Ok(Some(baseline));
        }
        for id in self.earlier_sessions(live, totals).await? {
            if let Some(baseline) = self.baseline_in(id, live, totals).await? {
                return Ok(Some(baseline));
            }
        }
        Ok(None)
    }

    /// The earlier sessions of the same series that have these totals, newest first.
    async fn earlier_sessions(&self, live: &Session, totals: &[RunningTotal]) -> Result<Vec<SessionId>> {
        let matchers = live.labels.iter().map(|(name, value)| Matcher::equals(name, value)).collect();
        let filter = SessionFilter { selector: Selector { matchers }, ..SessionFilter::default() };
        let mut found = Vec::new();
        let visit = |session: Session, _| {
            let is_total = |metric| totals.iter().any(|total| total.is_kept_in(metric));
            if session.series == live.series && session.totals.samples.metrics.iter().any(is_total) {
                found.push(session.id);
            }
            Ok(if found.len() < MAX_EARLIER_SESSIONS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        self.store
            .each_session(&live.project.clone().into(), &filter, Some(live.key), MAX_SEARCHED_SESSIONS, visit)
            .await?;
        Ok(found)
    }

    async fn baseline_in(&self, id: SessionId, live: &Session, totals: &[RunningTotal]) -> Result<Option<Baseline>> {
        let snapshot = self.store.snapshot(&live.project.clone().into(), id).await?;
        let shift_ns = (snapshot.session.started_at().as_nanosecond() - live.started_at().as_nanosecond()) as i64;
        let _room = self.budget.room_to_open(snapshot.weight()).await?;
        let store = self.store.clone();
        let totals = totals.to_vec();
        let mut baseline = match tokio::task::spawn_blocking(move || latest_totals(&store, &snapshot, &totals)).await? {
            // Damage to an old profile must not refuse every new one. The push then says that it had no baseline.
            Err(error) if error.code == Code::DamagedData => return Ok(None),
            baseline => baseline?,
        };
        baseline.shift(shift_ns);
        Ok(baseline.time_ns().is_some().then_some(baseline))
    }
}

/// Must run on a blocking thread of the runtime.
fn latest_totals(store: &Store, snapshot: &Snapshot, totals: &[RunningTotal]) -> Result<Baseline> {
    let mut baseline = Baseline::new(snapshot.decode_catalog(Purpose::Read)?, totals);
    for stored in snapshot.tail.iter().rev() {
        baseline.add_batch(stored.decode()?);
        // The scrapes of a profile are stored in order, so the last that has these totals has the latest.
        if snapshot.session.format == scrape::FORMAT && baseline.time_ns().is_some() {
            return Ok(baseline);
        }
    }
    let mut blocks: Vec<_> = snapshot.blocks.iter().filter(|info| info.holds::<Sample>()).collect();
    blocks.sort_by_key(|info| Reverse(info.last_position));
    for info in blocks {
        if Some(info.last_position) < baseline.time_ns() {
            break;
        }
        let mut samples = Vec::new();
        Handle::current().block_on(store.read_block(snapshot.session.key, info))?.decode(&mut samples)?;
        baseline.add_samples(samples);
    }
    Ok(baseline)
}
