//! A recording as weighted call stacks: its samples, or else the self time of its spans by nesting.

pub mod call_tree;
pub mod callee_costs;
mod estimate;
pub mod moved_files;
mod span_stacks;

use std::io;

use callee_costs::{CalleeCost, callee_metrics};
use estimate::Estimator;
use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, Catalog, Metric, MetricId, MetricKind, Sample, Site, SiteId, TrackId};

use crate::Recording;

/// The memory for distinct stacks. When it is full, they are handed over as one chunk.
const CHUNK_BYTES: usize = 32 << 20;
/// Each frame may stand for a chain of inlined ones, so `--max-depth` alone does not bound a stack that is spelt out.
const MAX_FRAMES: usize = 1 << 18;
/// The most metrics that the error for an unknown metric lists.
const MAX_LISTED_METRICS: usize = 32;

pub struct Stacks<'a> {
    recording: &'a dyn Recording,
    metrics: Vec<Metric>,
    chosen: usize,
    from_spans: bool,
    is_only_measured: bool,
}

/// What stacks must share in order to be added up.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Frames,
    Tracks,
    TracksAndLabels,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    pub track: Option<TrackId>,
    /// Root first, with inlined frames expanded. May be empty.
    pub frames: Vec<SiteId>,
    pub labels: Attributes,
}

/// A stack with a value for each of [`Stacks::metrics`].
pub type WeightedStack = (Stack, Vec<i64>);

#[derive(Debug, thiserror::Error)]
#[error("the session has no metric named {name:?}; it has {}", .known.join(", "))]
pub struct UnknownMetric {
    name: String,
    known: Vec<String>,
}

impl From<UnknownMetric> for io::Error {
    fn from(error: UnknownMetric) -> Self {
        Self::new(io::ErrorKind::InvalidInput, error)
    }
}

impl<'a> Stacks<'a> {
    pub fn exist_in(recording: &dyn Recording) -> bool {
        let counts = recording.about().counts;
        counts.samples + counts.all_spans() > 0
    }

    /// Chooses `metric`, or else the default one. Spans give `calls` and `time`, unless samples have those names.
    pub fn new(recording: &'a dyn Recording, metric: Option<&str>) -> Result<Self, UnknownMetric> {
        let counts = recording.about().counts;
        let of_samples = (counts.samples > 0).then(|| sample_metrics(recording.catalog()));
        let of_spans = (counts.all_spans() > 0 || of_samples.is_none())
            .then(|| vec![Metric::sum("calls", "count"), Metric::sum("time", "ns").shown_by_default()]);
        let mut known = Vec::new();
        for (metrics, from_spans) in [(of_samples, false), (of_spans, true)] {
            let metrics = metrics.unwrap_or_default();
            let chosen = match metric {
                Some(name) => Metric::find(&metrics, name),
                None => metrics.iter().position(|metric| metric.is_default).or(metrics.first().map(|_| 0)),
            };
            match chosen {
                Some(chosen) => return Ok(Self { recording, metrics, chosen, from_spans, is_only_measured: false }),
                None => known.extend(metrics.into_iter().map(|metric| metric.name)),
            }
        }
        if known.len() > MAX_LISTED_METRICS {
            let more = known.drain(MAX_LISTED_METRICS..).len();
            known.push(format!("and {more} more"));
        }
        Err(UnknownMetric { name: metric.unwrap_or_default().to_owned(), known })
    }

    /// Leaves out every metric but the chosen one.
    pub fn only_chosen(mut self) -> Self {
        Self { metrics: vec![self.metrics.swap_remove(self.chosen)], chosen: 0, ..self }
    }

    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    pub fn chosen(&self) -> &Metric {
        &self.metrics[self.chosen]
    }

    pub fn are_of_spans(&self) -> bool {
        self.from_spans
    }

    /// Whether the chosen metric has callers and not stacks. [`Self::scan`] then estimates stacks, and puts them under a
    /// root that says so.
    pub fn are_estimated(&self) -> bool {
        self.estimates(self.chosen())
    }

    fn estimates(&self, metric: &Metric) -> bool {
        !self.is_only_measured && !self.from_spans && !callee_metrics(self.recording.catalog(), metric).is_empty()
    }

    /// Estimates nothing. Where callers alone are known, a stack is then one line with its own cost, and
    /// [`Self::scan_callee_costs`] has the rest of each total.
    pub fn only_measured(self) -> Self {
        Self { is_only_measured: true, ..self }
    }

    pub fn scan_callee_costs(&self, mut visit: impl FnMut(CalleeCost) -> io::Result<()>) -> io::Result<()> {
        let metrics = callee_metrics(self.recording.catalog(), self.chosen());
        self.recording.each(|sample: Sample| CalleeCost::of(&sample, &metrics).map_or(Ok(()), &mut visit))
    }

    /// Hands over the stacks in chunks, each sorted by track and frames and with equal stacks added up. A stack comes
    /// again only in another chunk, and only a session with very many distinct stacks has more than one.
    ///
    /// Of a snapshot metric only the latest snapshot counts.
    pub fn scan(&self, grouping: Grouping, visit: impl FnMut(&[WeightedStack]) -> io::Result<()>) -> io::Result<()> {
        let mut sums = Sums { sums: HashMap::default(), bytes: 0, visit };
        let mut reserved_bytes = 0;
        let mut add = |stack: &Stack, values: &[i64]| {
            if sums.bytes > reserved_bytes {
                reserved_bytes = (2 * sums.bytes).min(CHUNK_BYTES);
                self.recording.make_room(reserved_bytes)?;
            }
            sums.add(stack, values)
        };
        if self.from_spans {
            self.scan_spans(grouping, &mut add)?;
        } else {
            let is_estimated: Vec<_> = self.metrics.iter().map(|metric| self.estimates(metric)).collect();
            self.scan_samples(grouping, &is_estimated, &mut add)?;
            for column in is_estimated.into_iter().positions(|is_estimated| is_estimated) {
                self.scan_estimates(grouping, column, &mut add)?;
            }
        }
        sums.flush()
    }

    /// Leaves out the values that [`Self::scan_estimates`] hands over.
    fn scan_samples(&self, grouping: Grouping, is_estimated: &[bool], add: &mut Add) -> io::Result<()> {
        let catalog = self.recording.catalog();
        let by_name: HashMap<_, _> =
            self.metrics.iter().enumerate().map(|(index, metric)| (&metric.name, index)).collect();
        let column_of = |metric: &Metric| by_name.get(&metric.name).copied().filter(|_| metric.is_profile());
        let columns: Vec<_> = catalog.metrics().map(|(_, metric)| column_of(metric)).collect();
        let column = |&(metric, value): &(MetricId, i64)| Some(((*columns.get(metric.0 as usize)?)?, value));
        let is_snapshot = |column: usize| self.metrics[column].kind == MetricKind::Snapshot;

        let mut latest_ns = vec![None; self.metrics.len()];
        if (0..self.metrics.len()).any(is_snapshot) {
            self.recording.each(|sample: Sample| {
                for (column, _) in sample.values.iter().filter_map(column) {
                    latest_ns[column] = latest_ns[column].max(sample.time_ns);
                }
                Ok(())
            })?;
        }

        let mut stack = Stack::default();
        let mut values = vec![0i64; self.metrics.len()];
        self.recording.each(|sample: Sample| {
            values.fill(0);
            for (column, value) in sample.values.iter().filter_map(column) {
                let is_measured = !is_estimated[column] || sample.stack.len() != 1;
                if is_measured && (!is_snapshot(column) || sample.time_ns == latest_ns[column]) {
                    values[column] = values[column].saturating_add(value);
                }
            }
            if values.iter().all(|&value| value == 0) {
                return Ok(());
            }
            stack.frames.clear();
            stack.frames.extend(catalog.frames(&sample.stack).take(MAX_FRAMES + 1));
            if stack.frames.len() > MAX_FRAMES {
                let limit = LimitExceeded::fixed("the depth of a stack with its inlined calls", MAX_FRAMES);
                return Err(io::Error::other(limit));
            }
            stack.frames.reverse();
            stack.track = sample.track.filter(|_| grouping != Grouping::Frames);
            if grouping == Grouping::TracksAndLabels {
                stack.labels = sample.labels;
            }
            add(&stack, &values)
        })
    }

    fn scan_estimates(&self, grouping: Grouping, column: usize, add: &mut Add) -> io::Result<()> {
        let catalog = self.recording.catalog();
        let metric = &self.metrics[column];
        let root = catalog.sites().find(|(_, site)| site.name == Site::ESTIMATED).map(|(id, _)| id);
        let estimator = Estimator::new(self.recording, metric)?;
        let mut random = fastrand::Rng::with_seed(0);
        let mut stack = Stack::default();
        let mut values = vec![0; self.metrics.len()];
        self.recording.each(|sample: Sample| {
            let &[leaf] = &sample.stack[..] else { return Ok(()) };
            stack.track = sample.track.filter(|_| grouping != Grouping::Frames);
            let is_own = |own: &Metric| own.is_profile() && own.name == metric.name;
            for &(_, value) in sample.values.iter().filter(|(id, value)| *value != 0 && is_own(catalog.metric(*id))) {
                estimator.divide(leaf, value, &mut random, |sites, share| {
                    stack.frames.clear();
                    stack.frames.extend(catalog.frames(sites).chain(root));
                    stack.frames.reverse();
                    values[column] = share;
                    add(&stack, &values)
                })?;
            }
            Ok(())
        })
    }

    fn scan_spans(&self, grouping: Grouping, add: &mut Add) -> io::Result<()> {
        span_stacks::scan(self.recording, grouping != Grouping::Frames, |stack, calls, self_ns| {
            let values = self.metrics.iter().map(|metric| if metric.unit == "ns" { self_ns } else { calls });
            add(stack, &values.collect::<Vec<_>>())
        })
    }
}

type Add<'a> = dyn FnMut(&Stack, &[i64]) -> io::Result<()> + 'a;

/// The catalog's metrics, with those of one name merged.
fn sample_metrics(catalog: &Catalog) -> Vec<Metric> {
    let mut merged = IndexMap::new();
    for (_, metric) in catalog.profile_metrics() {
        merged.entry(&metric.name).or_insert_with(|| metric.clone()).is_default |= metric.is_default;
    }
    merged.into_values().collect()
}

struct Sums<F> {
    sums: HashMap<Stack, Vec<i64>>,
    bytes: usize,
    visit: F,
}

impl<F: FnMut(&[WeightedStack]) -> io::Result<()>> Sums<F> {
    fn add(&mut self, stack: &Stack, values: &[i64]) -> io::Result<()> {
        if let Some(sums) = self.sums.get_mut(stack) {
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum = sum.saturating_add(*value));
            return Ok(());
        }
        self.sums.insert(stack.clone(), values.to_vec());
        self.bytes += 3 * size_of::<WeightedStack>();
        self.bytes += size_of_val(&*stack.frames) + stack.labels.as_json().len() + size_of_val(values);
        if self.bytes >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        fn order((stack, _): &WeightedStack) -> impl Ord {
            (stack.track, &stack.frames, stack.labels.as_json())
        }
        let mut chunk: Vec<_> = self.sums.drain().collect();
        chunk.sort_unstable_by(|left, right| order(left).cmp(&order(right)));
        self.bytes = 0;
        (self.visit)(&chunk)
    }
}
