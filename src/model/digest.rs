//! A session's figures by name, small enough that a thousand can be read for one answer.
//!
//! It is derived from the summary and the samples, and it may leave out the smallest names. Whoever misses a name in a
//! list that is not whole asks the session itself.

use std::borrow::Cow;
use std::cmp::Reverse;

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;

use super::{Catalog, Contents, Function, Metric, MetricKind, Sample, SiteId, SiteStats, Times};

/// A stored list keeps its largest rows, within both of these.
const MAX_ROWS: usize = 1000;
const MAX_LIST_BYTES: usize = 96 << 10;
/// A table of more functions times metrics than this is not built.
const MAX_COSTS: usize = 1 << 20;

#[derive(Clone, PartialEq, Message)]
pub struct Digest {
    #[prost(message, required, tag = 1)]
    pub spans: List,
    /// Of samples. A row has one value for each of `metrics`.
    ///
    /// Storage version 1 had these two under the tags 2 and 4, with functions of one name merged. They are not read, so
    /// such a digest seems to have been made without functions.
    #[prost(message, required, tag = 5)]
    pub functions: List,
    #[prost(message, required, tag = 3)]
    pub counters: List,
    /// The default one is first.
    #[prost(message, repeated, tag = 6)]
    pub metrics: Vec<MetricRow>,
}

/// Rows stay encoded, since a reader wants only one of them.
#[derive(Clone, PartialEq, Message)]
pub struct List {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    rows: Vec<Bytes>,
    #[prost(bool, tag = 2)]
    pub is_whole: bool,
}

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
    fn of(mut rows: impl Iterator<Item = impl Message>) -> Self {
        let (mut list, mut bytes) = (Self::default(), 0);
        list.is_whole = rows.all(|row| {
            bytes += row.encoded_len();
            let fits = list.rows.len() < MAX_ROWS && bytes <= MAX_LIST_BYTES;
            list.rows.extend(fits.then(|| row.encode_to_vec().into()));
            fits
        });
        list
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

/// Which names a digest is made of.
#[derive(Clone, Copy)]
pub enum Names<'a> {
    /// As many as fit.
    All,
    Only(&'a str),
}

impl Names<'_> {
    fn admits(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(only) => only == name,
        }
    }
}

impl Digest {
    /// Without `functions`, that list is empty and not whole.
    pub fn new(contents: &Contents, functions: Option<FunctionCosts>, names: Names) -> Self {
        let spans = SpanRow::largest(contents, names);
        let counters = contents.counters_by_name().into_iter().filter(|(name, _)| names.admits(name));
        let counters = counters.map(|(name, (unit, stats))| CounterRow {
            name: name.to_owned(),
            unit: unit.to_owned(),
            count: stats.count,
            min: stats.min,
            max: stats.max,
            sum: stats.sum,
        });
        let (functions, metrics) = functions.map(FunctionCosts::finish).unwrap_or_default();
        Self { spans: List::of(spans), functions, counters: List::of(counters), metrics }
    }

    /// Whether it was made with the costs of functions.
    pub fn has_functions(&self) -> bool {
        self.functions != List::default()
    }
}

impl SpanRow {
    /// In order of name.
    pub fn all(contents: &Contents) -> impl Iterator<Item = Self> {
        contents.by_name(&contents.summary.sites, |_| true).map(|(name, stats)| Self::new(contents, name, &stats))
    }

    /// Largest first, and at most one more than a list keeps, so that the list can tell that it is not whole.
    fn largest(contents: &Contents, names: Names) -> impl Iterator<Item = Self> {
        let cut = |largest: &mut Vec<(&str, Cow<SiteStats>)>| {
            largest.sort_by_key(|(_, stats)| Reverse((stats.durations.count > 0, stats.durations.total_ns)));
            largest.truncate(MAX_ROWS + 1);
        };
        let mut largest = Vec::new();
        for named in contents.by_name(&contents.summary.sites, move |name| names.admits(name)) {
            largest.push(named);
            if largest.len() > 4 * MAX_ROWS {
                cut(&mut largest);
            }
        }
        cut(&mut largest);
        largest.into_iter().map(|(name, stats)| Self::new(contents, name, &stats))
    }

    pub fn new(contents: &Contents, name: &str, stats: &SiteStats) -> Self {
        let knows_nesting = contents.summary.spans_awaiting_nesting == 0;
        let Times { total_ns, mean_ns, min_ns, max_ns, p50_ns, p90_ns, p99_ns } = Times::from(&stats.durations);
        let self_ns = (knows_nesting && stats.durations.count > 0).then_some(stats.self_ns);
        Self {
            name: name.to_owned(),
            count: stats.count,
            total_ns,
            self_ns,
            mean_ns,
            min_ns,
            max_ns,
            p50_ns,
            p90_ns,
            p99_ns,
            is_at_one_depth: knows_nesting && stats.is_at_one_depth(),
        }
    }

    /// The total, where no span can be inside another of the name.
    pub fn inclusive_ns(&self) -> Option<i64> {
        self.total_ns.filter(|_| self.count == 1 || self.is_at_one_depth || self.self_ns == self.total_ns)
    }
}

/// The cost of each function in every metric, from one pass over the samples. Lines in the names of frames are left out.
pub struct FunctionCosts<'a> {
    catalog: &'a Catalog,
    /// By site id.
    function_of: Vec<Option<usize>>,
    /// With the number of the last sample that each was counted in, so that recursion counts once.
    functions: Vec<(Function<'a>, u64)>,
    /// By metric id.
    column_of: Vec<usize>,
    columns: Vec<Column<'a>>,
    samples: u64,
}

struct Column<'a> {
    metric: &'a Metric,
    /// Of a snapshot metric, the time of the latest picture so far.
    picture_ns: Option<i64>,
    /// By function.
    cells: Vec<Cell>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    own: i64,
    total: i64,
    /// The picture that the values belong to. They count for nothing once the column has a later one.
    picture_ns: Option<i64>,
}

impl Column<'_> {
    fn cell(&self, function: usize) -> Cell {
        let cell = self.cells[function];
        if cell.picture_ns == self.picture_ns { cell } else { Cell { picture_ns: self.picture_ns, ..Cell::default() } }
    }
}

impl<'a> FunctionCosts<'a> {
    /// `None` if the table would be too large, which it never is for one name.
    pub fn new(catalog: &'a Catalog, names: Names) -> Option<Self> {
        let (mut functions, mut numbers) = (Vec::new(), HashMap::default());
        let mut function_of = Vec::new();
        for (_, site) in catalog.sites() {
            let function = Function::at(site).without_line();
            function_of.push(names.admits(function.name).then(|| {
                *numbers.entry(function).or_insert_with(|| {
                    functions.push((function, 0));
                    functions.len() - 1
                })
            }));
        }
        if matches!(names, Names::All) && functions.len().saturating_mul(catalog.metrics().len()) > MAX_COSTS {
            return None;
        }

        let (mut columns, mut numbers) = (Vec::new(), HashMap::default());
        let mut column_of = Vec::new();
        for (_, metric) in catalog.metrics() {
            column_of.push(*numbers.entry(&metric.name).or_insert_with(|| {
                columns.push(Column { metric, picture_ns: None, cells: vec![Cell::default(); functions.len()] });
                columns.len() - 1
            }));
        }
        Some(Self { catalog, function_of, functions, column_of, columns, samples: 0 })
    }

    /// Whether no site has one of its names, so that samples cannot change it.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn add(&mut self, samples: &[Sample]) {
        let mut on_stack = Vec::new();
        for sample in samples {
            self.samples += 1;
            let function = |site: SiteId| *self.function_of.get(site.0 as usize)?;
            let leaf = self.catalog.frames(&sample.stack).next().and_then(function);
            on_stack.clear();
            on_stack.extend(
                self.catalog.frames(&sample.stack).filter_map(function).filter(|&function| {
                    std::mem::replace(&mut self.functions[function].1, self.samples) != self.samples
                }),
            );
            for &(metric, value) in &sample.values {
                let Some(&column) = self.column_of.get(metric.0 as usize) else { continue };
                let column = &mut self.columns[column];
                if column.metric.kind == MetricKind::Snapshot {
                    column.picture_ns = column.picture_ns.max(sample.time_ns);
                    if sample.time_ns < column.picture_ns {
                        continue;
                    }
                }
                for &function in &on_stack {
                    let mut cell = column.cell(function);
                    cell.total = cell.total.saturating_add(value);
                    if leaf == Some(function) {
                        cell.own = cell.own.saturating_add(value);
                    }
                    column.cells[function] = cell;
                }
            }
        }
    }

    /// A name's size is the largest share that a function of that name has of any metric.
    fn finish(mut self) -> (List, Vec<MetricRow>) {
        let defaults = self.catalog.metrics().filter(|(_, metric)| metric.is_default);
        if let Some(default) = defaults.map(|(id, _)| self.column_of[id.0 as usize]).min() {
            self.columns[..=default].rotate_right(1);
        }
        let name = |function: usize| self.functions[function].0.name;
        let mut sampled: Vec<_> =
            (0..self.functions.len()).filter(|&function| self.functions[function].1 > 0).collect();
        let mut sizes = HashMap::<&str, f64>::default();
        for column in &self.columns {
            let total = |function: usize| column.cell(function).total.unsigned_abs();
            let largest = sampled.iter().map(|&function| total(function)).max().unwrap_or(0).max(1) as f64;
            for &function in &sampled {
                let size = sizes.entry(name(function)).or_default();
                *size = size.max(total(function) as f64 / largest);
            }
        }
        // The bits of numbers that are not negative sort as the numbers do.
        sampled.sort_by_cached_key(|&function| {
            (Reverse(sizes.get(name(function)).map(|size| size.to_bits())), name(function))
        });

        let rows = sampled.into_iter().map(|function| {
            let cells = self.columns.iter().map(|column| column.cell(function));
            let (own, total) = cells.map(|cell| (cell.own, cell.total)).unzip();
            let Function { name, file } = self.functions[function].0;
            FunctionRow { name: name.to_owned(), own, total, file: file.to_owned() }
        });
        let describe = |column: &Column| {
            let Metric { name, unit, kind, profile_type, .. } = column.metric.clone();
            MetricRow { name, unit, profile_type, is_snapshot: kind == MetricKind::Snapshot }
        };
        (List::of(rows), self.columns.iter().map(describe).collect())
    }
}
