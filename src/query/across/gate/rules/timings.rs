//! What the gate knows of each span name and frame set, in the session and in its baselines.

use std::collections::BTreeMap;

use tracedock_analysis::Durations;
use tracedock_client::api::Subject;
use tracedock_model::{FunctionId, IntervalKind, Span};

use super::timing_rules::{Endings, TimingJudge};
use crate::error::Result;
use crate::query::across::choice::{SpanNames, span_names};
use crate::query::across::gate::cause::{Finding, with_whole};
use crate::query::across::gate::params::Rules;
use crate::query::across::gate::run::{MIN_COUNT, Run, Runs, own_share, steady_total_ns};
use crate::query::across::gate::series::Series;
use crate::query::engine::{Held, Reader, View, extents, open_spans};

/// The quantile that stands for a name's fastest spans. Where its work varies, the very fastest is a matter of luck.
const FASTEST_SHARE: f64 = 0.02;

/// What is known of one name.
#[derive(Default)]
pub struct Timings {
    pub count: u64,
    pub median: Series,
    pub fastest: Series,
    /// The name's steady self time in the session.
    pub own_ns: f64,
    /// How long the oldest of its open spans in the session has lasted.
    pub open_ns: Option<i64>,
    pub slowest_baseline_ns: Option<i64>,
    /// Kept only for a name that is large enough to fail the gate, since there may be a million others.
    pub detail: Option<Box<Detail>>,
}

pub struct Detail {
    pub head: Distribution,
    pub baselines: Vec<Distribution>,
    /// The share of the name's total that is certainly not the same time counted again by recursion.
    pub sure_share: f64,
}

/// A name's durations in one session.
pub struct Distribution {
    pub durations: Durations,
    pub steady_ns: f64,
    pub own_share: f64,
    /// The factor from [`Run::scale_to`].
    pub scale: f64,
}

impl Distribution {
    fn new(durations: &Durations, own_share: f64, scale: f64) -> Self {
        Self { durations: durations.clone(), steady_ns: steady_total_ns(durations), own_share, scale }
    }

    fn weight(&self) -> usize {
        2 * size_of::<Self>() + self.durations.histogram.heap_bytes()
    }
}

impl Detail {
    pub fn sums(&self, of: impl Fn(&Distribution) -> f64) -> Series {
        Series::new(of(&self.head), self.baselines.iter().map(|baseline| of(baseline) * baseline.scale))
    }

    pub fn percentiles(&self, percent: f64) -> Series {
        let of = |run: &Distribution| run.durations.quantiles_ns([percent / 100.0])[0].unwrap_or(0) as f64;
        Series::new(of(&self.head), self.baselines.iter().map(of))
    }
}

/// The durations of one name in the session that is being read.
struct Row<'a> {
    key: (Subject, FunctionId),
    durations: &'a Durations,
    own_share: f64,
    may_recurse: bool,
}

/// The timings of every name, as the session and then its baselines are read.
pub struct TimingTable<'a> {
    reader: &'a Reader,
    rules: &'a Rules<'a>,
    names: SpanNames,
    timings: BTreeMap<(Subject, FunctionId), Timings>,
    baselines: usize,
    held: Held,
}

impl<'a> TimingTable<'a> {
    pub fn of(reader: &'a Reader, view: &View, run: &Run, rules: &'a Rules) -> Result<Self> {
        let names = SpanNames::new(reader)?;
        let mut table =
            Self { reader, rules, names, timings: BTreeMap::new(), baselines: 0, held: reader.memory.hold(0)? };
        let open = open_spans(view)?;
        let ids = table.each_row(view, &open, |table, Row { key, durations, own_share, may_recurse }| {
            // A median times the count is at most twice the total.
            let can_fail = 2.0 * durations.total_ns as f64 >= rules.min_share * run.whole_ns();
            let head = can_fail.then(|| Distribution::new(durations, own_share, 1.0));
            let steady_ns = head.as_ref().map_or_else(|| steady_total_ns(durations), |head| head.steady_ns);
            table.held.add(head.as_ref().map_or(0, Distribution::weight))?;
            let sure_share = if may_recurse { own_share } else { 1.0 };
            let timings = table.entry(key)?;
            timings.count = durations.count;
            timings.own_ns = own_share * steady_ns;
            [timings.median.head, timings.fastest.head] = median_and_fastest(durations);
            timings.detail = head.map(|head| Detail { head, baselines: Vec::new(), sure_share }.into());
            Ok(())
        })?;
        let extents = extents(view, &open)?;
        for span in &open {
            let Some(&id) = ids.get(&*view.catalog().site(span.site).name) else { continue };
            let open_ns = &mut table.entry((Subject::Span, id))?.open_ns;
            *open_ns = (*open_ns).max(extents.duration_ns(span).or(Some(0)));
        }
        Ok(table)
    }

    /// Baselines must be added newest first. Only a name of the newest can count as vanished.
    pub fn add_baseline(&mut self, view: &View, scale: f64) -> Result<()> {
        self.baselines += 1;
        self.each_row(view, &[], |table, Row { key, durations, own_share, .. }| {
            if table.baselines > 1 && !table.timings.contains_key(&key) {
                return Ok(());
            }
            let timings = table.entry(key)?;
            let [median_ns, fastest_ns] = median_and_fastest(durations);
            for (series, value) in [(&mut timings.median, median_ns), (&mut timings.fastest, fastest_ns)] {
                series.baselines.reserve_exact(1);
                series.baselines.extend(value);
            }
            timings.slowest_baseline_ns = timings.slowest_baseline_ns.max(durations.max_ns());
            let mut bytes = 2 * size_of::<f64>();
            if let Some(detail) = &mut timings.detail {
                let distribution = Distribution::new(durations, own_share, scale);
                bytes += distribution.weight();
                detail.baselines.push(distribution);
            }
            table.held.add(bytes)
        })?;
        Ok(())
    }

    /// Visits the names that are to be judged and have durations. Returns the ids of the span names, including those in
    /// `open`.
    fn each_row<'v>(
        &mut self,
        view: &'v View,
        open: &[Span],
        mut visit: impl FnMut(&mut Self, Row) -> Result<()>,
    ) -> Result<BTreeMap<&'v str, FunctionId>> {
        let rules = self.rules;
        let names = span_names(view, open, |name| rules.admits(name));
        let ids = self.names.number(&names)?;
        let ids: BTreeMap<_, _> = names.into_iter().zip(ids).collect();
        for (name, stats) in view.contents.by_name(&view.summary().sites, |_| true) {
            let Some(&id) = ids.get(name).filter(|_| stats.durations.count > 0) else { continue };
            let own_share = own_share(view, &stats);
            let may_recurse = stats.may_recurse(view.knows_nesting());
            visit(self, Row { key: (Subject::Span, id), durations: &stats.durations, own_share, may_recurse })?;
        }
        let mut sets = view.contents.intervals_by_name(IntervalKind::Frame, |name| rules.admits(name));
        sets.retain(|_, durations| durations.count > 0);
        for (id, durations) in self.names.number(&Vec::from_iter(sets.keys().copied()))?.into_iter().zip(sets.values())
        {
            visit(self, Row { key: (Subject::Frame, id), durations, own_share: 1.0, may_recurse: false })?;
        }
        Ok(ids)
    }

    fn entry(&mut self, key: (Subject, FunctionId)) -> Result<&mut Timings> {
        if !self.timings.contains_key(&key) {
            // A B-tree's nodes are about half full.
            self.held.add(2 * size_of::<Timings>())?;
        }
        Ok(self.timings.entry(key).or_default())
    }

    /// Whether the baselines have a name of which no span ended in the session.
    pub fn lacks_a_name(&self) -> bool {
        self.timings.values().any(|timings| timings.count == 0 && !timings.median.baselines.is_empty())
    }

    pub fn judge(self, runs: &Runs, endings: Endings) -> Result<Vec<Finding>> {
        let params = self.rules.params;
        let is_frequent = |timings: &Timings| timings.count >= MIN_COUNT && !timings.median.baselines.is_empty();
        let can_choose = params.name.is_empty() && self.timings.values().any(is_frequent);
        let min_count = params.min_count.unwrap_or(if can_choose { MIN_COUNT } else { 1 });
        let judge = TimingJudge::new(self.rules, runs, min_count, endings);
        let find = |(&(kind, id), timings)| {
            let name = self.names.name(id);
            self.reader.deadline.check()?;
            self.reader.memory.keep(size_of::<Finding>() + name.len())?;
            Ok(judge.judge(name, kind, timings))
        };
        let findings = self.timings.iter().map(find).collect::<Result<_>>()?;
        let spans = self.timings.iter().filter(|((kind, _), _)| *kind == Subject::Span).map(|(_, timings)| timings);
        Ok(with_whole(findings, || judge.judge_all(spans), self.rules))
    }
}

fn median_and_fastest(durations: &Durations) -> [Option<f64>; 2] {
    let [median_ns, fastest_ns] = durations.quantiles_ns([0.5, FASTEST_SHARE]);
    let fastest_ns = if durations.count as f64 * FASTEST_SHARE > 1.0 { fastest_ns } else { durations.min_ns() };
    [median_ns, fastest_ns].map(|time_ns| time_ns.map(|time_ns| time_ns as f64))
}
