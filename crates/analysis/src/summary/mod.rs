//! Statistics of a session's events that are kept as they arrive, so that whole-session questions read no blocks.
//!
//! They are kept by id, since names may come later. The ids are the catalog's, which are dense.

pub mod contents;
pub mod histogram;
pub mod overview;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_model::{
    Allocation, Batch, CounterId, Event, IntervalKind, PlainSpan, SiteId, Span, TimeRange, Times, TrackId,
    for_each_kind,
};

use crate::nesting::recursion::may_recurse;
use crate::summary::overview::StoredOverview;
use crate::{Histogram, Overview};

/// Spans are added in chunks of this many, which stay in the first-level cache from one pass over them to the next.
const CHUNK_SPANS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// Completed spans, indexed by site id.
    pub sites: Vec<SiteStats>,
    /// Indexed by track id.
    pub tracks: Vec<TrackStats>,
    /// Ended intervals.
    pub intervals: BTreeMap<IntervalKind, BTreeMap<SiteId, Durations>>,
    /// Points and hardware counters.
    pub counters: BTreeMap<CounterId, CounterStats>,
    /// The summaries of storage version 1 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_bytes: Option<LiveBytes>,
    /// While any span awaits the nesting pass, no self time can be trusted.
    pub spans_awaiting_nesting: u64,
    /// The coarse timeline of every span but the running ones. The writer starts it at [`Overview::MIN_SPANS`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overview: Option<StoredOverview>,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            sites: Vec::new(),
            tracks: Vec::new(),
            intervals: BTreeMap::new(),
            counters: BTreeMap::new(),
            live_bytes: Some(LiveBytes::default()),
            spans_awaiting_nesting: 0,
            overview: None,
        }
    }
}

impl Summary {
    pub fn ended_intervals(&self) -> u64 {
        self.intervals.values().flat_map(BTreeMap::values).map(|durations| durations.count).sum()
    }

    pub fn overview(&self) -> Option<&Overview> {
        self.overview.as_ref().map(StoredOverview::get)
    }

    /// About how much memory it takes. A B-tree's nodes are about half full.
    pub fn weight(&self) -> usize {
        let sites = self.sites.iter().map(SiteStats::weight).sum::<usize>();
        let intervals = self.intervals.values().flat_map(BTreeMap::values);
        let intervals = intervals.map(|durations| 2 * size_of::<Durations>() + durations.histogram.heap_bytes());
        let counters = 2 * size_of::<CounterStats>() * self.counters.len();
        sites + intervals.sum::<usize>() + counters + size_of_val(&self.tracks[..])
    }

    pub fn add(&mut self, batch: &Batch) {
        self.add_spans(&batch.spans);
        for interval in &batch.intervals {
            let durations = self.intervals.entry(interval.kind).or_default().entry(interval.site).or_default();
            interval.duration_ns.into_iter().for_each(|duration_ns| durations.record(duration_ns));
        }
        for point in &batch.points {
            self.counters.entry(point.counter).or_default().record(point.value).builtin = point.builtin;
        }
        for &(counter, value) in batch.dispatches.iter().flat_map(|dispatch| &dispatch.counters) {
            self.counters.entry(counter).or_default().record(value).hardware = true;
        }
        if let Some(live_bytes) = &mut self.live_bytes {
            live_bytes.add(&batch.allocations);
        }
        for_each_kind!(E => if E::KIND != Span::KIND {
            for event in E::of(batch) {
                if let Some(track) = event.track_id() {
                    entry(&mut self.tracks, track.0).range.cover_event(event);
                }
            }
        });
    }

    pub fn add_spans(&mut self, spans: &[Span]) {
        for run in spans.chunks(CHUNK_SPANS).flat_map(|chunk| chunk.chunk_by(|a, b| a.track == b.track)) {
            self.add_run(run);
        }
    }

    pub fn add_plain(&mut self, track: TrackId, spans: &[PlainSpan]) {
        if let Some(overview) = &mut self.overview {
            overview.get_mut().add_plain(track, spans);
        }
        let track = entry(&mut self.tracks, track.0);
        let TrackStats { mut range, mut max_depth, .. } = *track;
        for &PlainSpan { start_ns, duration_ns, self_ns, site, depth } in spans {
            range.cover(start_ns, start_ns.saturating_add(duration_ns));
            max_depth = max_depth.max(depth);
            entry(&mut self.sites, site.0).record_times(self_ns, Some(duration_ns), Depths::of(Some(depth)));
        }
        track.range = range;
        track.max_depth = max_depth;
        track.spans += spans.len() as u64;
    }

    /// Adds spans that are all on one track.
    fn add_run(&mut self, run: &[Span]) {
        if let Some(overview) = &mut self.overview {
            overview.get_mut().add_spans(run);
        }
        let track = entry(&mut self.tracks, run[0].track.0);
        let TrackStats { mut range, mut max_depth, .. } = *track;
        let mut open = 0;
        let mut awaiting = 0;
        for span in run {
            range.cover_event(span);
            max_depth = max_depth.max(span.depth.unwrap_or(0));
            open += u64::from(span.open);
            awaiting += u64::from(span.awaits_nesting());
        }
        track.range = range;
        track.max_depth = max_depth;
        track.spans += run.len() as u64 - open;
        track.nesting_is_inferred |= awaiting > 0;
        self.spans_awaiting_nesting += awaiting;
        // A short loop of its own lets the processor wait for many histograms' cache misses at once.
        for span in run.iter().filter(|span| !span.open) {
            entry(&mut self.sites, span.site.0).record(span);
        }
    }

    /// A copy with the spans taken out, so that the nesting pass can add them again.
    pub fn without_spans(&self) -> Self {
        Self {
            sites: Vec::new(),
            tracks: self.tracks.iter().map(|track| TrackStats { spans: 0, max_depth: 0, ..*track }).collect(),
            intervals: self.intervals.clone(),
            counters: self.counters.clone(),
            live_bytes: self.live_bytes.clone(),
            spans_awaiting_nesting: 0,
            overview: self.overview.as_ref().map(|_| Overview::for_session().into()),
        }
    }
}

#[inline]
fn entry<T: Default>(table: &mut Vec<T>, id: u32) -> &mut T {
    let index = id as usize;
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteStats {
    /// Completed spans, with or without a duration.
    pub count: u64,
    pub self_ns: i64,
    pub durations: Durations,
    /// The summaries of storage version 1 lack them.
    #[serde(default = "Depths::unknown")]
    depths: Depths,
}

/// The least and the greatest depth of some spans.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Depths(u16, u16);

impl Default for Depths {
    fn default() -> Self {
        Self(u16::MAX, 0)
    }
}

impl Depths {
    fn unknown() -> Self {
        Self(0, u16::MAX)
    }

    #[inline(always)]
    fn of(depth: Option<u16>) -> Self {
        depth.map_or(Self::unknown(), |depth| Self(depth, depth))
    }

    #[inline(always)]
    fn cover(&mut self, other: Self) {
        *self = Self(self.0.min(other.0), self.1.max(other.1));
    }
}

impl SiteStats {
    /// Whether all the spans lie at one depth, so that none is inside another.
    pub(crate) fn is_at_one_depth(&self) -> bool {
        self.depths.0 >= self.depths.1
    }

    /// Whether only the spans themselves can say if one is inside another. `knows_nesting` is whether self times hold.
    pub fn may_recurse(&self, knows_nesting: bool) -> bool {
        let Durations { count, total_ns, .. } = self.durations;
        may_recurse(count, total_ns, knows_nesting.then_some(self.self_ns), knows_nesting && self.is_at_one_depth())
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.durations.histogram.heap_bytes()
    }

    #[inline(always)]
    pub fn record(&mut self, span: &Span) {
        self.record_times(span.self_ns.unwrap_or(0), span.duration_ns, Depths::of(span.depth));
    }

    #[inline(always)]
    fn record_times(&mut self, self_ns: i64, duration_ns: Option<i64>, depths: Depths) {
        self.count += 1;
        self.depths.cover(depths);
        self.self_ns = self.self_ns.saturating_add(self_ns);
        if let Some(duration_ns) = duration_ns {
            self.durations.record(duration_ns);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        self.durations.merge(&other.durations);
        self.depths.cover(other.depths);
    }
}

/// The distribution of some durations, none of them negative.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    pub count: u64,
    pub total_ns: i64,
    min_ns: i64,
    max_ns: i64,
    pub histogram: Histogram,
}

impl Default for Durations {
    fn default() -> Self {
        Self { count: 0, total_ns: 0, min_ns: i64::MAX, max_ns: 0, histogram: Histogram::default() }
    }
}

impl Durations {
    #[inline(always)]
    pub fn record(&mut self, duration_ns: i64) {
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(duration_ns);
        self.min_ns = self.min_ns.min(duration_ns);
        self.max_ns = self.max_ns.max(duration_ns);
        self.histogram.record(duration_ns as u64);
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.histogram.merge(&other.histogram);
    }

    pub fn min_ns(&self) -> Option<i64> {
        (self.count > 0).then_some(self.min_ns)
    }

    pub fn max_ns(&self) -> Option<i64> {
        (self.count > 0).then_some(self.max_ns)
    }

    pub fn quantiles_ns<const N: usize>(&self, fractions: [f64; N]) -> [Option<i64>; N] {
        self.histogram.quantiles(fractions).map(|value| value.map(|value| self.within_extremes(value)))
    }

    /// The total with each duration capped at `ceiling_ns`.
    pub fn capped_total_ns(&self, ceiling_ns: i64) -> f64 {
        if self.max_ns <= ceiling_ns {
            return self.total_ns as f64;
        }
        let capped = |(value, count)| self.within_extremes(value).min(ceiling_ns) as f64 * count as f64;
        self.histogram.values().into_iter().map(capped).sum()
    }

    pub fn count_over(&self, limit_ns: i64) -> u64 {
        let over = self.histogram.values().into_iter().filter(|(value, _)| self.within_extremes(*value) > limit_ns);
        over.map(|(_, count)| count).sum()
    }

    /// Clamps a bucket's middle, which may lie beyond every recorded duration.
    fn within_extremes(&self, value: u64) -> i64 {
        (value.min(self.max_ns as u64) as i64).max(self.min_ns)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrackStats {
    /// Completed spans.
    pub spans: u64,
    pub max_depth: u16,
    /// The time range of the track's events of every kind.
    pub range: TimeRange,
    /// Its depths and self times come from the nesting pass.
    pub nesting_is_inferred: bool,
}

/// What each memory pool has allocated and not freed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LiveBytes(BTreeMap<CounterId, i64>);

impl LiveBytes {
    pub fn add(&mut self, events: &[Allocation]) {
        for event in events {
            // A sum that wraps is the same in any order, as `verify` needs.
            let live = self.0.entry(event.pool).or_default();
            *live = if event.is_free { live.wrapping_sub(event.bytes) } else { live.wrapping_add(event.bytes) };
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (CounterId, i64)> {
        self.0.iter().map(|(pool, bytes)| (*pool, *bytes))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CounterStats {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub sum: f64,
    pub builtin: bool,
    pub hardware: bool,
}

impl CounterStats {
    pub fn record(&mut self, value: f64) -> &mut Self {
        self.merge(&Self { count: 1, min: value, max: value, sum: value, ..Self::default() });
        self
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            self.count += other.count;
            self.min = self.min.min(other.min);
            self.max = self.max.max(other.max);
            // JSON has no infinity to store.
            self.sum = (self.sum + other.sum).clamp(f64::MIN, f64::MAX);
            self.builtin &= other.builtin;
            self.hardware |= other.hardware;
        }
    }
}

impl From<&Durations> for Times {
    fn from(durations: &Durations) -> Self {
        let [p50_ns, p90_ns, p99_ns] = durations.quantiles_ns([0.5, 0.9, 0.99]);
        Self {
            total_ns: (durations.count > 0).then_some(durations.total_ns),
            mean_ns: durations.total_ns.checked_div(durations.count as i64),
            min_ns: durations.min_ns(),
            max_ns: durations.max_ns(),
            p50_ns,
            p90_ns,
            p99_ns,
        }
    }
}
