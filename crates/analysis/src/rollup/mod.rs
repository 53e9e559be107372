//! A session's figures by name, small enough that a thousand can be read for one answer.
//!
//! It is derived from the summary and the samples, and it may leave out the smallest names. A caller that finds no row
//! in a list that is not whole must open the session itself.

pub mod function_costs;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;
use tracedock_model::{IntervalKind, Metric, MetricKind, Times};

use crate::nesting::recursion::may_recurse;
use crate::{Contents, CounterStats, Durations, FunctionCosts, LiveBytes, SiteStats};

/// A stored list keeps its largest rows, within both of these limits.
const MAX_ROWS: usize = 1000;
const MAX_LIST_BYTES: usize = 96 << 10;

#[derive(Clone, PartialEq, Message)]
pub struct Rollup {
    #[prost(message, required, tag = 1)]
    pub spans: List,
    /// The functions in samples. A row has one value for each of `metrics`.
    ///
    /// Storage version 1 had these two under the tags 2 and 4, with functions of one name merged. They are not read, so
    /// such a rollup seems to have been made without functions.
    #[prost(message, required, tag = 5)]
    pub functions: List,
    #[prost(message, required, tag = 3)]
    pub counters: List,
    /// The default metric is first.
    #[prost(message, repeated, tag = 6)]
    pub metrics: Vec<MetricRow>,
    /// Storage version 1 lacks this and all that follows.
    #[prost(message, required, tag = 7)]
    pub frames: List,
    #[prost(message, required, tag = 8)]
    pub lock_waits: List,
    /// The number of ended intervals of all kinds. If the session counts more, some are open, which the lists above omit.
    #[prost(uint64, tag = 9)]
    pub ended_intervals: u64,
    #[prost(message, required, tag = 10)]
    pub pools: List,
}

/// Rows stay encoded, since a reader wants only one of them.
#[derive(Clone, PartialEq, Message)]
pub struct List {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    rows: Vec<Bytes>,
    #[prost(bool, tag = 2)]
    pub is_whole: bool,
}

/// The statistics of the spans, frames or lock waits of one name.
#[derive(Clone, Message)]
pub struct SpanRow {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(uint64, tag = 2)]
    pub count: u64,
    #[prost(int64, optional, tag = 3)]
    pub total_ns: Option<i64>,
    #[prost(int64, optional, tag = 4)]
    pub self_ns: Option<i64>,
    #[prost(int64, optional, tag = 5)]
    pub mean_ns: Option<i64>,
    #[prost(int64, optional, tag = 6)]
    pub min_ns: Option<i64>,
    #[prost(int64, optional, tag = 7)]
    pub max_ns: Option<i64>,
    #[prost(int64, optional, tag = 8)]
    pub p50_ns: Option<i64>,
    #[prost(int64, optional, tag = 9)]
    pub p90_ns: Option<i64>,
    #[prost(int64, optional, tag = 10)]
    pub p99_ns: Option<i64>,
    #[prost(bool, tag = 11)]
    is_at_one_depth: bool,
}

#[derive(Clone, Message)]
pub struct FunctionRow {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int64, repeated, tag = 2)]
    pub own: Vec<i64>,
    #[prost(int64, repeated, tag = 3)]
    pub total: Vec<i64>,
    #[prost(string, tag = 4)]
    pub file: String,
}

#[derive(Clone, Message)]
pub struct CounterRow {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub unit: String,
    #[prost(uint64, tag = 3)]
    pub count: u64,
    #[prost(double, tag = 4)]
    pub min: f64,
    #[prost(double, tag = 5)]
    pub max: f64,
    #[prost(double, tag = 6)]
    pub sum: f64,
}

#[derive(Clone, Message)]
pub struct PoolRow {
    /// The name of the counter that follows the pool's size.
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int64, optional, tag = 2)]
    pub peak_bytes: Option<i64>,
    /// What was not freed.
    #[prost(int64, tag = 3)]
    pub live_bytes: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct MetricRow {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub unit: String,
    #[prost(string, tag = 3)]
    pub profile_type: String,
    #[prost(bool, tag = 4)]
    pub is_snapshot: bool,
}

impl From<&MetricRow> for Metric {
    fn from(row: &MetricRow) -> Self {
        let kind = if row.is_snapshot { MetricKind::Snapshot } else { MetricKind::Sum };
        Self { kind, profile_type: row.profile_type.clone(), ..Self::sum(&row.name, &row.unit) }
    }
}

impl List {
    /// `rows` is largest first. Rows of one name are next to one another.
    pub fn of(mut rows: impl Iterator<Item = impl Message>) -> Self {
        let mut list = Self::default();
        let mut bytes = 0;
        list.is_whole = rows.all(|row| {
            bytes += row.encoded_len();
            let fits = list.rows.len() < MAX_ROWS && bytes <= MAX_LIST_BYTES;
            list.rows.extend(fits.then(|| row.encode_to_vec().into()));
            fits
        });
        list
    }

    /// Every row, or `None` if the list lacks some.
    pub fn all<R: Message + Default>(&self) -> Option<Vec<R>> {
        self.is_whole.then(|| self.rows.iter().map(|row| R::decode(row.clone()).ok()).collect())?
    }

    /// Every kind of row starts with its name, so a row is found by the encoding of that alone.
    ///
    /// A list that is not whole may lack some rows of its last name, and so gives none of them.
    pub fn find<R: Message + Default>(&self, name: &str) -> Vec<R> {
        let start = SpanRow { name: name.to_owned(), ..SpanRow::default() }.encode_to_vec();
        // An empty name is left out of the encoding.
        let has_name =
            |row: &&Bytes| if name.is_empty() { row.first() != Some(&0x0a) } else { row.starts_with(&start) };
        if !self.is_whole && self.rows.last().is_some_and(|row| has_name(&row)) {
            return Vec::new();
        }
        self.rows.iter().filter(has_name).filter_map(|row| R::decode(row.clone()).ok()).collect()
    }
}

/// Which names a rollup is made of.
#[derive(Clone, Copy)]
pub enum Names<'a> {
    /// As many as fit.
    All,
    Only(&'a str),
}

impl Names<'_> {
    pub fn admits(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(only) => only == name,
        }
    }
}

impl Rollup {
    /// If `functions` is `None`, the list of functions is empty and not whole.
    pub fn new(contents: &Contents, functions: Option<FunctionCosts>, names: Names) -> Self {
        let counters = contents.counters_by_name().into_iter().filter(|(name, _)| names.admits(name));
        let counters = counters.map(|(name, (unit, CounterStats { count, min, max, sum, .. }))| {
            let name = name.to_owned();
            CounterRow { name, unit: unit.to_owned(), count, min, max, sum }
        });
        let (functions, metrics) = functions.map(FunctionCosts::finish).unwrap_or_default();
        let intervals = |kind| {
            let by_name = contents.intervals_by_name(kind, |name| names.admits(name));
            List::of(by_name.iter().map(|(name, durations)| SpanRow::of_durations(name, durations)))
        };
        let pools = contents.summary.live_bytes.as_ref().map(|live| PoolRow::all(contents, live));
        let pools = pools.map(|pools| List::of(pools.into_iter().filter(|pool| names.admits(&pool.name))));
        Self {
            spans: List::of(SpanRow::largest(contents, names)),
            functions,
            counters: List::of(counters),
            metrics,
            frames: intervals(IntervalKind::Frame),
            lock_waits: intervals(IntervalKind::LockWait),
            ended_intervals: contents.summary.ended_intervals(),
            pools: pools.unwrap_or_default(),
        }
    }

    /// Whether this stored rollup equals a fresh one, in the fields that its storage version has.
    pub fn agrees_with(&self, made_now: Self) -> bool {
        if self.frames != List::default() {
            return *self == made_now;
        }
        // Storage version 1 has only these fields.
        let Self { spans, functions, counters, metrics, .. } = made_now;
        *self == Self { spans, functions, counters, metrics, ..Self::default() }
    }

    /// Whether it was made with the costs of functions.
    pub fn has_functions(&self) -> bool {
        self.functions != List::default()
    }
}

impl SpanRow {
    /// Largest first, and at most one more than a list keeps, so that the list can tell that it is not whole.
    fn largest(contents: &Contents, names: Names) -> impl Iterator<Item = Self> {
        let named = contents.by_name(&contents.summary.sites, move |name| names.admits(name));
        let largest = named.k_smallest_relaxed_by_key(MAX_ROWS + 1, |(name, stats)| {
            (Reverse((stats.durations.count > 0, stats.durations.total_ns)), *name)
        });
        largest.map(|(name, stats)| Self::new(contents, name, &stats))
    }

    pub fn new(contents: &Contents, name: &str, stats: &SiteStats) -> Self {
        let knows_nesting = contents.summary.spans_awaiting_nesting == 0;
        Self {
            count: stats.count,
            self_ns: (knows_nesting && stats.durations.count > 0).then_some(stats.self_ns),
            is_at_one_depth: knows_nesting && stats.is_at_one_depth(),
            ..Self::of_durations(name, &stats.durations)
        }
    }

    /// The row of durations that do not nest, such as frames.
    pub fn of_durations(name: &str, durations: &Durations) -> Self {
        let Times { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns } = Times::from(durations);
        let times = Self { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns, ..Self::default() };
        Self { name: name.to_owned(), count: durations.count, is_at_one_depth: true, ..times }
    }

    pub fn times(&self) -> Times {
        let Self { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns, .. } = *self;
        Times { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns }
    }

    /// The total, if no span can be inside another of the name. Otherwise the spans must be read.
    pub fn inclusive_ns(&self) -> Option<i64> {
        self.total_ns.filter(|&total_ns| !may_recurse(self.count, total_ns, self.self_ns, self.is_at_one_depth))
    }
}

impl PoolRow {
    /// A row for each pool, in order of name.
    pub fn all(contents: &Contents, live: &LiveBytes) -> Vec<Self> {
        let mut pools = BTreeMap::<_, i64>::new();
        let earlier = contents.earlier_blocks.iter().map(|blocks| (blocks.pool, blocks.bytes));
        for (pool, bytes) in live.iter().chain(earlier) {
            let sum = pools.entry(&*contents.catalog.counter(pool).name).or_default();
            *sum = sum.saturating_add(bytes);
        }
        let counters = if pools.is_empty() { BTreeMap::new() } else { contents.counters_by_name() };
        let row = |(name, live_bytes): (&str, i64)| {
            let peak_bytes = counters.get(name).map(|(_, stats)| stats.max as i64);
            Self { name: name.to_owned(), peak_bytes, live_bytes }
        };
        pools.into_iter().map(row).collect()
    }
}
