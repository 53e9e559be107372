//! Checking every checksum, and everything that is derived from the events against the events.

use std::collections::BTreeMap;

use tracedock_analysis::{Bar, Durations, FunctionCosts, Names, Rollup, Summary};
use tracedock_blocks::ORIGINAL;
use tracedock_model::{Counts, Projects, TrackId};

use crate::error::{Code, Result};
use crate::store::{Pool, Store};

#[derive(Default)]
pub struct Verified {
    pub sessions: u64,
    pub blocks: u64,
    pub bytes: u64,
    pub faults: u64,
}

impl Store {
    /// Reports each fault and continues. Servers may be running meanwhile. Blocks are decoded on the calling thread.
    pub async fn verify(&self, mut report: impl FnMut(&str)) -> Result<Verified> {
        let mut verified = Verified::default();
        if let Pool::Sqlite(pool) = &self.reader {
            let faults: Vec<String> = sqlx::query_scalar("PRAGMA integrity_check").fetch_all(pool).await?;
            for fault in faults.iter().filter(|fault| *fault != "ok") {
                verified.faults += 1;
                report(&format!("the database file: {fault}"));
            }
        }
        let mut faults = Vec::new();
        note_damage(self.targets(&Projects::all()).await, &mut faults)?;
        note_damage(self.scrape_targets(&Projects::all()).await, &mut faults)?;
        verified.faults += faults.len() as u64;
        faults.iter().for_each(|fault| report(fault));

        let sessions: Vec<(i64, String)> = fetch_all!(self.reader, "SELECT key, id FROM sessions ORDER BY key").await?;
        let reading = self.keep_replaced_blocks(None);
        for (key, id) in sessions {
            let mut faults = Vec::new();
            let checked = self.verify_session(&id, &mut verified, &mut faults).await;
            note_damage(checked, &mut faults)
                .or_else(|error| if error.code == Code::NotFound { Ok(None) } else { Err(error) })?;
            // A session that was deleted meanwhile is expected to lack its parts.
            if self.has_session(key).await? {
                verified.sessions += 1;
                verified.faults += faults.len() as u64;
                faults.iter().for_each(|fault| report(&format!("session {id}: {fault}")));
            }
        }
        reading.end().await;
        Ok(verified)
    }

    async fn verify_session(&self, id: &str, verified: &mut Verified, faults: &mut Vec<String>) -> Result<()> {
        let id = id.parse().map_err(|_| Code::DamagedData.with("its id is not a UUID"))?;
        let snapshot = self.snapshot(&Projects::all(), id).await?;
        let session = &snapshot.session;
        let contents = note_damage(snapshot.contents(), faults)?;
        let mut summary = Summary::default();
        let mut counts = Counts::default();
        let mut block_bytes = 0;
        let overview = contents.as_ref().and_then(|contents| contents.summary.overview()?.bars());
        let mut timeline = overview.map(|_| TimelineRows::default());
        let mut costs = contents.as_ref().and_then(|contents| FunctionCosts::new(&contents.catalog, Names::All));
        for info in &snapshot.blocks {
            let batch = self.read_block(session.key, info).await.and_then(|block| Ok(block.decode_any()?));
            if let Some(batch) = note_damage(batch, faults)? {
                summary.add(&batch);
                counts += batch.counts();
                timeline.iter_mut().for_each(|rows| rows.add(batch.spans.iter().filter_map(Bar::of)));
                costs.iter_mut().for_each(|costs| costs.add(&batch.samples));
            }
            verified.blocks += 1;
            block_bytes += info.bytes as u64;
        }
        for stored in &snapshot.tail {
            counts += note_damage(stored.decode(), faults)?.map(|batch| batch.counts()).unwrap_or_default();
        }
        let rollup = self.rollups(&[session.key]).await?.remove(&session.key);
        let rollup = note_damage(rollup.map(|rollup| rollup.open()).transpose(), faults)?.flatten();
        let Some(contents) = &contents else { return Ok(()) };
        for original in &contents.originals {
            let mut plain_bytes = 0;
            for info in self.blocks_in(session.key, original.blocks.clone()).await? {
                let decoded = self.read_block(session.key, &info).await.and_then(|block| Ok(block.decode_original()?));
                note_damage(decoded, faults)?;
                verified.blocks += 1;
                block_bytes += info.bytes as u64;
                plain_bytes += info.rows as u64;
            }
            if plain_bytes != original.bytes {
                faults.push(format!("its {ORIGINAL} has {plain_bytes} bytes and not {}", original.bytes));
            }
        }

        verified.bytes += session.stored_bytes();
        // If a part could not be read, the comparisons below would only report the same fault again.
        if !faults.is_empty() {
            return Ok(());
        }
        if counts != session.totals.counts {
            faults.push(format!("its record has {:?}, and its events are {counts:?}", session.totals.counts));
        }
        let recorded_bytes = session.storage.block_bytes;
        if block_bytes != recorded_bytes {
            faults.push(format!("its record has {recorded_bytes} bytes of blocks, and there are {block_bytes}"));
        }
        let differs = differences(&contents.summary, &summary);
        faults.extend(differs.map(|part| format!("its summary of {part} does not match its blocks")));
        if timeline != overview.map(TimelineRows::of) {
            faults.push("its timeline's overview does not match its blocks".to_owned());
        }
        // A rollup that was read after a later commit belongs to another summary.
        if let Some(rollup) = rollup
            && !rollup.agrees_with(Rollup::new(contents, costs.filter(|_| rollup.has_functions()), Names::All))
            && self.session(&Projects::all(), session.id).await?.storage.revision == session.storage.revision
        {
            faults.push("its digest does not match its summary and samples".to_owned());
        }
        // A batch whose digest is gone would be stored twice if it were sent again. Extra digests are no fault, since
        // batches may have arrived after the snapshot.
        let sql = "SELECT count(*) FROM batches WHERE session = $1";
        let digests: i64 = fetch_value!(self.reader, sql, session.key).await?;
        if (digests as u64) < session.stream.received {
            faults.push(format!("it has received {} batches, and {digests} are listed", session.stream.received));
        }
        Ok(())
    }
}

/// Records damage as a fault. Any other error is passed on, since it says nothing about the data.
fn note_damage<T>(result: Result<T>, faults: &mut Vec<String>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == Code::DamagedData => {
            faults.push(error.detail);
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// The start, end, count and busy time of each track and depth, which no way of merging bars changes.
#[derive(Default, PartialEq)]
struct TimelineRows(BTreeMap<(TrackId, u16), (i64, i64, u64, i64)>);

impl TimelineRows {
    fn of(bars: &[Bar]) -> Self {
        let mut rows = Self::default();
        rows.add(bars.iter().cloned());
        rows
    }

    fn add(&mut self, bars: impl Iterator<Item = Bar>) {
        for bar in bars {
            let row = self.0.entry((bar.track, bar.depth)).or_insert((bar.start_ns, bar.end_ns, 0, 0));
            *row =
                (row.0.min(bar.start_ns), row.1.max(bar.end_ns), row.2 + bar.count, row.3.saturating_add(bar.busy_ns));
        }
    }
}

/// Names the parts in which two summaries differ. Sums of floats are left out, since they depend on the order of
/// adding.
fn differences(stored: &Summary, rebuilt: &Summary) -> impl Iterator<Item = &'static str> + use<> {
    let shape = |of: &Durations| (of.count, of.total_ns, of.min_ns(), of.max_ns(), of.histogram.values());
    let sites = |summary: &Summary| -> Vec<_> {
        summary.sites.iter().map(|site| (site.count, site.self_ns, shape(&site.durations))).collect()
    };
    let tracks = |summary: &Summary| -> Vec<_> {
        summary.tracks.iter().map(|track| (track.spans, track.max_depth, track.range)).collect()
    };
    let intervals = |summary: &Summary| -> Vec<_> {
        let kinds = summary.intervals.iter();
        kinds.flat_map(|(&kind, sites)| sites.iter().map(move |(&site, of)| (kind, site, shape(of)))).collect()
    };
    let counters = |summary: &Summary| -> Vec<_> {
        summary.counters.iter().map(|(&id, stats)| (id, stats.count, stats.min, stats.max)).collect()
    };
    let parts = [
        ("spans", sites(stored) == sites(rebuilt)),
        ("nesting", stored.spans_awaiting_nesting == rebuilt.spans_awaiting_nesting),
        ("tracks", tracks(stored) == tracks(rebuilt)),
        ("intervals", intervals(stored) == intervals(rebuilt)),
        ("counters", counters(stored) == counters(rebuilt)),
        ("memory pools", stored.live_bytes.is_none() || stored.live_bytes == rebuilt.live_bytes),
    ];
    parts.into_iter().filter(|(_, is_same)| !is_same).map(|(part, _)| part)
}

#[cfg(test)]
mod tests {
    use tracedock_analysis::Overview;
    use tracedock_model::{SiteId, Span};

    use super::*;

    #[test]
    fn an_overview_has_the_rows_of_its_spans_and_of_no_others() {
        let span = |at: i64| Span::new(TrackId(at as u32 % 3), SiteId(0), at * 10, at % 7).nested(at as u16 % 2, 0);
        let mut spans: Vec<_> = (0..1000).map(span).collect();
        let mut overview = Overview::new(1, 64);
        overview.add_spans(&spans);
        let rows = |spans: &[Span]| TimelineRows::of(&spans.iter().filter_map(Bar::of).collect::<Vec<_>>());
        assert!(TimelineRows::of(overview.bars().unwrap()) == rows(&spans));
        spans[500].duration_ns = Some(9);
        assert!(TimelineRows::of(overview.bars().unwrap()) != rows(&spans));
    }
}
