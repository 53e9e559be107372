//! All that is known of a session's events without reading a block.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_model::{Batch, Catalog, EarlierBlocks, Event, Interval, IntervalKind, SourceIds, Span};

use crate::{CounterStats, Durations, SiteStats, Summary};

/// A session's catalog and summary. A writer commits them with the blocks that they cover, and a query adds the tail.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// The catalog is stored apart, as a log of changes.
    #[serde(skip)]
    pub catalog: Catalog,
    pub summary: Summary,
    /// The latest snapshot of open spans, and the numbered batch that it is from.
    pub running: Vec<Span>,
    running_batch: u64,
    /// The open intervals of that snapshot. Where there are none, a release that lacks the field can still rewrite this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub running_intervals: Vec<Interval>,
    /// The memory that was live at the cut with which the session begins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_blocks: Vec<EarlierBlocks>,
    /// In a session of storage version 1, the time on the files' clock that is offset 0. Later sessions keep their files'
    /// clocks in their record.
    pub file_origin_ns: Option<i64>,
    pub originals: Vec<OriginalFile>,
    /// Where the messages came from, in the order that they are stored in.
    pub message_runs: Vec<MessageRun>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MessageRun {
    /// They came in numbered batches, not from a file or a capture.
    pub is_numbered: bool,
    pub count: u64,
}

/// An uploaded file's own bytes, kept in consecutive blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OriginalFile {
    pub name: Option<String>,
    pub bytes: u64,
    pub blocks: std::ops::Range<i64>,
}

impl Contents {
    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        let running = Span::weight(&self.running) + Interval::weight(&self.running_intervals);
        self.catalog.weight() + self.summary.weight() + running + EarlierBlocks::weight(&self.earlier_blocks)
    }

    /// Merges statistics that are indexed by site id, in order of name. Names with no spans are left out, and so are
    /// those that are not wanted.
    pub fn by_name<'a>(
        &'a self,
        sites: &'a [SiteStats],
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (&'a str, Cow<'a, SiteStats>)> {
        let named = self.catalog.sites().zip(sites).map(|((_, site), stats)| (site.name.as_str(), stats));
        let mut named: Vec<_> = named.filter(|(name, stats)| stats.count > 0 && is_wanted(name)).collect();
        named.sort_unstable_by_key(|(name, _)| *name);
        let mut named = named.into_iter().peekable();
        std::iter::from_fn(move || {
            let (name, first) = named.next()?;
            let mut sum = Cow::Borrowed(first);
            while let Some((_, stats)) = named.next_if(|(other, _)| *other == name) {
                sum.to_mut().merge(stats);
            }
            Some((name, sum))
        })
    }

    /// The ended intervals of one kind, for the names that are wanted.
    pub fn intervals_by_name(&self, kind: IntervalKind, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<&str, Durations> {
        let mut names = BTreeMap::<_, Durations>::new();
        for (&site, durations) in self.summary.intervals.get(&kind).into_iter().flatten() {
            let name = self.catalog.site(site).name.as_str();
            if is_wanted(name) {
                names.entry(name).or_default().merge(durations);
            }
        }
        names
    }

    /// The unit and merged statistics of the counters of each name.
    pub fn counters_by_name(&self) -> BTreeMap<&str, (&str, CounterStats)> {
        let mut names = BTreeMap::new();
        for (&id, stats) in &self.summary.counters {
            let counter = self.catalog.counter(id);
            names.entry(&*counter.name).or_insert((&*counter.unit, CounterStats::default())).1.merge(stats);
        }
        names
    }

    /// Takes in a file's or a capture's batch, and leaves its events under the catalog's ids.
    pub fn absorb(&mut self, batch: &mut Batch, ids: &mut SourceIds) {
        self.catalog.adopt(batch, ids);
        self.add(batch, None);
    }

    /// Like [`Self::absorb`], for a numbered batch of the session's stream.
    pub fn absorb_numbered(&mut self, batch: &mut Batch, number: u64) {
        self.catalog.adopt_numbered(batch, number);
        self.add(batch, Some(number));
    }

    fn add(&mut self, batch: &mut Batch, number: Option<u64>) {
        self.summary.add(batch);
        let is_latest = number.is_none_or(|number| number >= self.running_batch);
        if let Some(running) = batch.open_spans.take().filter(|_| is_latest) {
            self.running = running;
            self.running_batch = number.unwrap_or(self.running_batch);
            self.running_intervals = std::mem::take(&mut batch.open_intervals);
        }
        if !batch.earlier_blocks.is_empty() {
            self.earlier_blocks = std::mem::take(&mut batch.earlier_blocks);
        }
        let is_numbered = number.is_some();
        let count = batch.messages.len() as u64;
        match self.message_runs.last_mut() {
            Some(run) if run.is_numbered == is_numbered => run.count += count,
            _ if count > 0 => self.message_runs.push(MessageRun { is_numbered, count }),
            _ => {}
        }
    }
}

/// The frame set that stands for a run. Every set without gaps covers the whole run, so Tracy's default set, `Frame`, is
/// preferred to the longest.
pub fn main_frame_set<'a>(sets: impl IntoIterator<Item = (&'a str, Durations)>) -> Option<(&'a str, Durations)> {
    sets.into_iter().filter(|(_, set)| set.count > 0).max_by_key(|(name, set)| (*name == "Frame", set.total_ns))
}
