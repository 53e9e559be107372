//! What the gate knows of each span name, in the session and in its baselines.

use std::collections::BTreeMap;

use super::GateParams;
use crate::error::Result;
use crate::model::{FunctionId, Span, SpanRow};
use crate::query::across::span_names::{SpanNames, span_names};
use crate::query::budget::Held;
use crate::query::open_spans::{extents, open_spans};
use crate::query::{Reader, View};

/// No interruption explains a span that takes twice its slowest baseline and this much longer, however few there are.
const GLARING_NS: i64 = 50_000_000;

/// What is known of one name.
#[derive(Default)]
pub struct Timings {
    pub count: u64,
    pub median: Statistic,
    pub fastest: Statistic,
    /// How long the oldest of its open spans in the session has lasted.
    open_ns: Option<i64>,
    slowest_baseline_ns: Option<i64>,
}

impl Timings {
    /// A capture often stops in the middle of a span that runs many times, so that alone says nothing.
    pub fn is_unfinished(&self, has_stopped_early: bool) -> bool {
        if has_stopped_early && self.open_ns.is_some() {
            return true;
        }
        let Some((open_ns, slowest_ns)) = self.open_ns.zip(self.slowest_baseline_ns) else { return false };
        self.count == 0 || is_glaring(slowest_ns, open_ns)
    }
}

pub fn is_glaring(slowest_ns: i64, head_ns: i64) -> bool {
    head_ns - slowest_ns > GLARING_NS.max(slowest_ns)
}

/// One statistic of a name, in the session and in each baseline that has the name.
#[derive(Default)]
pub struct Statistic {
    pub head_ns: Option<i64>,
    pub baselines_ns: Vec<i64>,
}

impl Statistic {
    /// `baselines` is how many there can be.
    fn add_baseline(&mut self, time_ns: Option<i64>, baselines: usize) {
        self.baselines_ns.reserve_exact(baselines - self.baselines_ns.len());
        self.baselines_ns.extend(time_ns);
    }

    pub fn base_ns(&self) -> Option<i64> {
        median(self.baselines_ns.iter().copied())
    }

    /// Both as fractions of the base. A base of zero, for which there is no `change`, counts as 1 ns and can be judged.
    pub fn growth_and_spread(&self, base_ns: i64, head_ns: i64) -> [f64; 2] {
        [head_ns - base_ns, spread(&self.baselines_ns)].map(|time_ns| time_ns as f64 / base_ns.max(1) as f64)
    }
}

/// The timings of every name, as the session and then its baselines are read.
pub struct Table<'a> {
    params: &'a GateParams,
    pub names: SpanNames,
    pub timings: BTreeMap<FunctionId, Timings>,
    /// How many baselines there can be.
    baselines: usize,
    pub held: Held,
}

impl<'a> Table<'a> {
    pub fn new(reader: &Reader, params: &'a GateParams, baselines: usize) -> Result<Self> {
        Ok(Self {
            params,
            names: SpanNames::new(reader)?,
            timings: BTreeMap::new(),
            baselines,
            held: reader.memory.hold(0)?,
        })
    }

    /// The names that are to be judged, of the session's ended spans and of those in `open`.
    fn number<'v>(&mut self, view: &'v View, open: &[Span]) -> Result<BTreeMap<&'v str, FunctionId>> {
        let names = span_names(view, open, |name| self.params.admits(name));
        let ids = self.names.number(&Vec::from_iter(names.iter().copied()))?;
        Ok(names.into_iter().zip(ids).collect())
    }

    fn entry(&mut self, id: FunctionId) -> Result<&mut Timings> {
        if !self.timings.contains_key(&id) {
            // A B-tree's nodes are about half full. Two lists have room for a value from each baseline.
            self.held.add(2 * size_of::<Timings>() + 2 * (self.baselines + 2) * size_of::<i64>())?;
        }
        Ok(self.timings.entry(id).or_default())
    }

    pub fn add_head(&mut self, view: &View) -> Result<()> {
        let open = open_spans(view)?;
        let ids = self.number(view, &open)?;
        for row in timed_rows(view) {
            let Some(&id) = ids.get(&*row.name) else { continue };
            let timings = self.entry(id)?;
            timings.count = row.count;
            timings.median.head_ns = row.p50_ns;
            timings.fastest.head_ns = row.min_ns;
        }
        let extents = extents(view, &open)?;
        for span in &open {
            let Some(&id) = ids.get(&*view.catalog().site(span.site).name) else { continue };
            let open_ns = &mut self.entry(id)?.open_ns;
            *open_ns = (*open_ns).max(extents.duration_ns(span).or(Some(0)));
        }
        Ok(())
    }

    /// What vanished is told from the newest baseline alone.
    pub fn add_baseline(&mut self, view: &View, is_newest: bool) -> Result<()> {
        let ids = self.number(view, &[])?;
        let baselines = self.baselines;
        for row in timed_rows(view) {
            let Some(&id) = ids.get(&*row.name).filter(|id| is_newest || self.timings.contains_key(id)) else {
                continue;
            };
            let timings = self.entry(id)?;
            timings.median.add_baseline(row.p50_ns, baselines);
            timings.fastest.add_baseline(row.min_ns, baselines);
            timings.slowest_baseline_ns = timings.slowest_baseline_ns.max(row.max_ns);
        }
        Ok(())
    }
}

fn timed_rows(view: &View) -> impl Iterator<Item = SpanRow> {
    SpanRow::all(&view.contents).filter(|row| row.p50_ns.is_some())
}

/// The median difference between two of the values (Shamos's estimator). With ten values the median absolute deviation
/// is so often too low by chance that it doubles the false alarms.
fn spread(values: &[i64]) -> i64 {
    let pairs = |count: usize| count * count.saturating_sub(1) / 2;
    let mut differences: Vec<_> =
        (0..values.len()).flat_map(|at| values[..at].iter().map(move |value| (value - values[at]).abs())).collect();
    differences.sort_unstable();
    // Of three values, the median pair would include a bad one.
    let rank = differences.len().div_ceil(2).min(pairs(values.len().saturating_sub(1)));
    differences.get(rank.saturating_sub(1)).copied().unwrap_or(0)
}

fn median(values: impl Iterator<Item = i64>) -> Option<i64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_baseline_does_not_widen_the_spread() {
        let values = [100, 9000, 103, 105, 110, 98];
        assert_eq!([0, 1, 3, 4, 5, 6].map(|count| spread(&values[..count])), [0, 0, 3, 5, 7, 7]);
        assert_eq!(spread(&[100, 104]), 4);
    }
}
