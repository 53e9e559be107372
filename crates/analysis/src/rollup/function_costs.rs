//! The functions of a rollup, added up from the samples.

use std::cmp::Reverse;
use std::mem::replace;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use tracedock_model::{Catalog, Function, Metric, MetricKind, Sample, SiteId};

use super::{List, MetricRow};
use crate::{FunctionRow, Names};

/// A table of more functions times metrics than this is not built.
const MAX_COSTS: usize = 1 << 20;

/// The cost of each function in every metric, from one pass over the samples. Lines in the names of frames are left out.
pub struct FunctionCosts<'a> {
    catalog: &'a Catalog,
    /// Each site's index in `functions`.
    function_of: Vec<Option<usize>>,
    /// Each function with the number of the last sample that it was counted in, so that recursion counts once.
    functions: Vec<(Function<'a>, u64)>,
    /// Each metric's index in `columns`. What callees cost goes to the column whose totals it adds to.
    column_of: Vec<Option<usize>>,
    columns: Vec<Column<'a>>,
    samples: u64,
}

struct Column<'a> {
    metric: &'a Metric,
    /// For a snapshot metric, the time of the latest snapshot so far.
    snapshot_ns: Option<i64>,
    /// One cell for each function.
    cells: Vec<Cell>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    own: i64,
    total: i64,
    /// The snapshot that the values belong to. They count for nothing once the column has a later one.
    snapshot_ns: Option<i64>,
}

impl Column<'_> {
    fn cell(&self, function: usize) -> Cell {
        let empty = Cell { snapshot_ns: self.snapshot_ns, ..Cell::default() };
        if self.cells[function].snapshot_ns == self.snapshot_ns { self.cells[function] } else { empty }
    }
}

impl<'a> FunctionCosts<'a> {
    /// `None` if the table would be too large, which it never is for one name.
    pub fn new(catalog: &'a Catalog, names: Names) -> Option<Self> {
        let mut functions = IndexMap::<_, _, RandomState>::default();
        let of_sites = catalog.sites().map(|(_, site)| Function::at(site).without_line());
        let number = |function: Function<'a>| names.admits(function.name).then(|| functions.insert_full(function, 0).0);
        let function_of = of_sites.map(number).collect();
        let functions = Vec::from_iter(functions);
        if matches!(names, Names::All) && functions.len().saturating_mul(catalog.metrics().len()) > MAX_COSTS {
            return None;
        }

        let mut columns = Vec::new();
        let mut numbers = HashMap::default();
        for (_, metric) in catalog.profile_metrics() {
            if !numbers.contains_key(&(metric.name.clone(), true)) {
                numbers.insert((metric.name.clone(), true), columns.len());
                numbers.insert((metric.of_callees().name, false), columns.len());
                columns.push(Column { metric, snapshot_ns: None, cells: vec![Cell::default(); functions.len()] });
            }
        }
        let column = |metric: &Metric| numbers.get(&(metric.name.clone(), metric.is_profile())).copied();
        let column_of = catalog.metrics().map(|(_, metric)| column(metric)).collect();
        Some(Self { catalog, function_of, functions, column_of, columns, samples: 0 })
    }

    /// Whether no site has a wanted name, so that the samples need not be read.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn add(&mut self, samples: &[Sample]) {
        let mut on_stack = Vec::new();
        for sample in samples {
            self.samples += 1;
            let function = |site: SiteId| *self.function_of.get(site.0 as usize)?;
            // A sample has the costs of callees or others, and never both.
            let is_of_callees = sample.values.first().is_some_and(|(id, _)| !self.catalog.metric(*id).is_profile());
            let stack =
                if is_of_callees { &sample.stack[sample.stack.len().saturating_sub(1)..] } else { &sample.stack };
            let leaf = self.catalog.frames(stack).next().and_then(function).filter(|_| !is_of_callees);
            on_stack.clear();
            let frames = self.catalog.frames(stack).filter_map(function);
            on_stack.extend(frames.filter(|&at| replace(&mut self.functions[at].1, self.samples) != self.samples));
            for &(metric, value) in &sample.values {
                let Some(&Some(column)) = self.column_of.get(metric.0 as usize) else { continue };
                let column = &mut self.columns[column];
                if column.metric.kind == MetricKind::Snapshot {
                    column.snapshot_ns = column.snapshot_ns.max(sample.time_ns);
                    if sample.time_ns < column.snapshot_ns {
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

    /// Lists the functions by name, largest first. A name ranks by the largest share that it has of any metric.
    pub fn finish(mut self) -> (List, Vec<MetricRow>) {
        let defaults = self.catalog.metrics().filter(|(_, metric)| metric.is_default);
        if let Some(default) = defaults.filter_map(|(id, _)| self.column_of[id.0 as usize]).min() {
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
