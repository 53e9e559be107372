//! Whether a sampled function has become costlier, beyond what sampling and the machine's speed explain.

use std::collections::BTreeMap;

use itertools::Itertools;
use tracedock_analysis::statistics::robust::deviation;
use tracedock_client::api::{Cost, NameVerdict, Subject};
use tracedock_model::{Function, FunctionId, Metric, Stat};

use super::sampling::{Sampling, sample_weight};
use super::timing_rules::MAX_NOISY_MEDIAN_GROWTH;
use crate::error::Result;
use crate::query::across::choice::spans_come_first;
use crate::query::across::gate::cause::{Finding, with_whole};
use crate::query::across::gate::params::Rules;
use crate::query::across::gate::series::{DEVIATIONS, Judgement, Series};
use crate::query::engine::{Held, Reader, View, non_empty};
use crate::query::profile::{FunctionTable, StackFilter, find_metric, function_costs, profile_width};

const ALL_SAMPLES: &str = "(all samples)";
/// V8's name for the time in which nothing runs. More of it is no regression.
const IDLE: &str = "(idle)";
/// Go puts this on top of a function that it has just interrupted. Its cost is the function's, and grows with the load.
const PREEMPTED: &str = "runtime.asyncPreempt";
/// If less of the profile than this lies outside a function, that rest says too little about the machine's speed.
const MIN_REST_SHARE: f64 = 0.2;
/// The rest of a profile has itself got cheaper if it is below this fraction of what was expected.
const SHRUNK_REST_RATIO: f64 = 0.9;
/// A function with at least this share of the profile serves as a [`SpeedProbe`].
const MIN_PROBE_SHARE: f64 = 0.01;
/// Fewer baselines do not show how much the machine's speed varies.
const MIN_SPEED_BASELINES: usize = 3;
/// The deviations allowed after adjusting for the machine's speed. Sampling is then most of the noise, and has its own
/// bound.
const ADJUSTED_DEVIATIONS: f64 = 3.0;
/// The deviations allowed for a whole profile. A run is now and then slowed far more than a normal distribution
/// predicts.
const SPEED_DEVIATIONS: f64 = 6.0;

#[derive(Default)]
struct Costs {
    own: Series,
    total: Series,
}

/// The costs of every function, as the session and then its baselines are read.
pub struct Functions<'a> {
    reader: &'a Reader,
    rules: &'a Rules<'a>,
    pub metric: Metric,
    table: FunctionTable,
    /// A baseline that lacks a function has a cost of 0 for it.
    costs: BTreeMap<FunctionId, Costs>,
    wholes: Series,
    /// How much of the metric one sample of the session stands for, unless it has exact counts.
    sample_weight: Option<f64>,
    held: Held,
}

impl<'a> Functions<'a> {
    /// `None` unless the session is to be judged by its samples.
    pub fn of(reader: &'a Reader, view: &View, rules: &'a Rules) -> Result<Option<Self>> {
        let asked_for = rules.params.metric.as_deref();
        if view.session.counts().samples == 0 || (spans_come_first(&view.session) && asked_for.is_none()) {
            return asked_for.map(|name| find_metric(view, Some(name))).transpose().map(|_| None);
        }
        let metric = find_metric(view, asked_for)?;
        if !view.catalog().metrics().any(|(_, sampled)| sampled.name == metric.name) {
            return Ok(None);
        }
        let mut functions = Self {
            reader,
            rules,
            table: FunctionTable::new(&reader.memory)?,
            costs: BTreeMap::new(),
            wholes: Series::default(),
            sample_weight: sample_weight(view, &metric)?,
            metric,
            held: reader.memory.hold(0)?,
        };
        let (found, whole) = functions.read(view)?;
        functions.wholes.head = Some(whole);
        for (id, Cost { own, total }) in found {
            let costs = functions.entry(id)?;
            costs.own.head = Some(own as f64);
            costs.total.head = Some(total as f64);
        }
        Ok(Some(functions))
    }

    /// The cost of each function, and of the whole profile.
    fn read(&mut self, view: &View) -> Result<(BTreeMap<FunctionId, Cost>, f64)> {
        let ids = self.table.number_sites(view, Function::without_line)?;
        view.make_room(2 * size_of::<(FunctionId, Cost)>() * ids.len())?;
        let mut costs = function_costs(view, &StackFilter::default().in_metric(&self.metric.name), &ids)?;
        let name = |id: &FunctionId| self.table.get(*id).name;
        let idle: f64 = costs.iter().filter(|(id, _)| name(id) == IDLE).map(|(_, cost)| cost.own as f64).sum();
        costs.retain(|(id, _)| ![IDLE, PREEMPTED].contains(&name(id)));
        Ok((costs.into_iter().collect(), profile_width(view, &self.metric.name)? as f64 - idle))
    }

    fn entry(&mut self, id: FunctionId) -> Result<&mut Costs> {
        if !self.costs.contains_key(&id) {
            // A B-tree's nodes are about half full, and so may a list be.
            self.held.add(2 * size_of::<Costs>() + 4 * self.rules.last * size_of::<f64>())?;
        }
        Ok(self.costs.entry(id).or_default())
    }

    /// Baselines must be added newest first. Only a function of the newest can count as vanished.
    pub fn add_baseline(&mut self, view: &View, scale: f64) -> Result<()> {
        let (found, whole) = self.read(view)?;
        if self.wholes.baselines.is_empty() {
            found.keys().try_for_each(|id| self.entry(*id).map(drop))?;
        }
        for (id, costs) in &mut self.costs {
            let Cost { own, total } = found.get(id).copied().unwrap_or_default();
            costs.own.baselines.push(own as f64 * scale);
            costs.total.baselines.push(total as f64 * scale);
        }
        self.wholes.baselines.push(whole * scale);
        Ok(())
    }

    /// Judges each function, except those that are too small on both sides to fail the gate.
    pub fn judge(&self) -> Result<Vec<Finding>> {
        let rules = self.rules;
        let wholes = &self.wholes;
        let negligible = rules.min_share * wholes.head.into_iter().chain(wholes.base()).fold(f64::INFINITY, f64::min);
        let is_listed = |(id, Costs { total, .. }): &(&FunctionId, &Costs)| {
            let is_large = total.head.into_iter().chain(total.base()).any(|cost| cost > negligible);
            is_large && rules.admits(self.table.get(**id).name)
        };
        let listed: Vec<_> = self.costs.iter().filter(is_listed).collect();
        let own_costs = self.costs.values().map(|costs| &costs.own);
        let sampling = self.sample_weight.map(|weight| Sampling::new(weight, listed.len(), wholes, own_costs));
        let judge = FunctionJudge { functions: self, sampling, negligible, probes: self.probes() };
        let find = |(id, costs): (&FunctionId, &Costs)| {
            let function = self.table.get(*id);
            self.reader.deadline.check()?;
            self.reader.memory.keep(size_of::<Finding>() + function.name.len() + function.file.len())?;
            Ok(judge.judge(*id, function, costs))
        };
        Ok(with_whole(listed.into_iter().map(find).collect::<Result<_>>()?, || judge.judge_all(), rules))
    }

    /// The probes, sorted by rising `multiple`.
    fn probes(&self) -> Vec<SpeedProbe> {
        let least = MIN_PROBE_SHARE * self.wholes.base().unwrap_or(0.0);
        let probe = |(id, Costs { own, .. }): (&FunctionId, &Costs)| {
            let base = own.base().filter(|base| *base > least)?;
            Some(SpeedProbe { id: *id, base, multiple: own.head.unwrap_or(0.0) / base })
        };
        self.costs.iter().filter_map(probe).sorted_by(|left, right| left.multiple.total_cmp(&right.multiple)).collect()
    }
}

/// A large function, the change in whose self cost indicates the machine's speed.
struct SpeedProbe {
    id: FunctionId,
    base: f64,
    /// The session's cost over the base.
    multiple: f64,
}

struct FunctionJudge<'a> {
    functions: &'a Functions<'a>,
    sampling: Option<Sampling>,
    /// The growth that adds too little to matter.
    negligible: f64,
    probes: Vec<SpeedProbe>,
}

impl FunctionJudge<'_> {
    /// Judges growth that is spread over so many functions that none fails by itself. `None` unless it is a regression.
    fn judge_all(&self) -> Option<Finding> {
        let Functions { rules, metric, wholes, costs, table, .. } = self.functions;
        let ignored = costs.iter().filter(|(id, _)| rules.ignores(table.get(**id).name));
        let ignored_growth: f64 = ignored.map(|(_, costs)| wholes.fraction(costs.total.added().max(0.0))).sum();
        let allowed = self.against(Stat::Total, wholes, 1.0, wholes.noise(SPEED_DEVIATIONS)).allowed?;
        (wholes.growth() - ignored_growth > allowed)
            .then(|| Finding::of_whole(ALL_SAMPLES, &metric.unit, wholes, allowed))
    }

    fn judge(&self, id: FunctionId, function: Function, Costs { own, total }: &Costs) -> Finding {
        let Functions { rules, metric, wholes, sample_weight, .. } = self.functions;
        let baselines = total.baselines.iter().filter(|cost| **cost != 0.0).count();
        let of_total = self.figure(id, Stat::Total, total);
        let of_own = self.figure(id, Stat::Own, own);
        let mut own_added = of_own.added();
        // Where callees are most of the total, they hide the function's own growth. The total must grow too, or else a
        // callee was merely inlined.
        let is_hidden_in_total = own.base() < total.base().map(|base| base / 2.0) && of_total.added() > own_added / 2.0;
        let judgement = if baselines == 0 {
            own_added = own.added();
            // A new name may be an old function renamed, or a part of one.
            let is_large = own_added > rules.max_regression * wholes.base().unwrap_or(0.0) && of_own.has_regressed();
            let is_added = wholes.added() > own_added / 2.0 && wholes.growth() > wholes.noise(SPEED_DEVIATIONS);
            let verdict = if is_large && is_added { NameVerdict::Regressed } else { NameVerdict::Appeared };
            Judgement { verdict, stat: Stat::Total, base: None, head: total.head, allowed: None }
        } else if !of_total.has_regressed() && of_own.has_regressed() && is_hidden_in_total {
            of_own
        } else {
            of_total
        };
        let added = judgement.added();
        let is_large = added > rules.max_regression * wholes.head.unwrap_or(0.0);
        let is_inconclusive =
            judgement.verdict == NameVerdict::Noisy && is_large && total.growth() > MAX_NOISY_MEDIAN_GROWTH;
        let size = total.head.unwrap_or(0.0);
        let mut item = judgement.into_item(function.name, Subject::Function, &metric.unit);
        item.file = non_empty(function.file);
        item.count = (size / sample_weight.unwrap_or(1.0)).round() as u64;
        item.baselines = baselines;
        Finding { item, added, own_added, size, is_inconclusive }
    }

    fn figure(&self, id: FunctionId, stat: Stat, costs: &Series) -> Judgement {
        let noise = costs.noise(DEVIATIONS).max(self.functions.wholes.noise(SPEED_DEVIATIONS));
        let plain = self.against(stat, costs, 1.0, noise);
        if let Some(costs) = self.for_the_same_work(id, costs).filter(|_| plain.has_regressed()) {
            return self.against(stat, &costs, 1.0, noise);
        }
        let adjusted = self
            .at_the_same_speed(id, costs)
            .map(|(costs, rest)| self.against(stat, &costs, rest, costs.noise(ADJUSTED_DEVIATIONS)));
        adjusted.filter(|adjusted| !plain.has_regressed() && adjusted.allowed < plain.allowed).unwrap_or(plain)
    }

    /// `rest` is the share of the profile that the costs were measured against, or 1 if they stand alone.
    fn against(&self, stat: Stat, costs: &Series, rest: f64, noise: f64) -> Judgement {
        let rules = self.functions.rules;
        let error = self.sampling.as_ref().map_or(0.0, |sampling| sampling.error(costs.base().unwrap_or(0.0)));
        let chance = costs.fraction(error / rest.sqrt());
        costs.judge(stat, rules, rules.max_regression.max(noise).max(chance), costs.fraction(self.negligible))
    }

    /// In a profile of fixed length, a function that gets faster leaves more samples to all the others. If the profile has not
    /// grown with this function and most others have, this gives the costs for as much work as the session did.
    fn for_the_same_work(&self, id: FunctionId, costs: &Series) -> Option<Series> {
        let is_of_fixed_length = self.functions.wholes.added() < costs.added() / 2.0;
        let multiple =
            is_of_fixed_length.then(|| self.median_multiple_without(id))?.filter(|multiple| *multiple > 1.0)?;
        Some(Series::new(costs.head?, costs.baselines.iter().map(|cost| cost * multiple)))
    }

    /// The costs as they would be had every baseline's machine been as fast as the session's, and the share of the
    /// profile that this rests on. A loaded machine stretches all of a profile alike, so the rest of the profile shows
    /// its speed.
    fn at_the_same_speed(&self, id: FunctionId, costs: &Series) -> Option<(Series, f64)> {
        let Functions { metric, wholes, .. } = self.functions;
        let baseline_rests = wholes.baselines.iter().zip(&costs.baselines).map(|(whole, cost)| whole - cost);
        let rests = Series::new(wholes.head? - costs.head?, baseline_rests);
        let usual_rest = rests.base()?;
        let share = usual_rest / wholes.base()?;
        let is_telling = share >= MIN_REST_SHARE && rests.baselines.len() >= MIN_SPEED_BASELINES;
        if !is_telling || metric.unit == "bytes" || rests.baselines.iter().any(|rest| *rest <= 0.0) {
            return None;
        }
        // The rest also shrinks when a part of it was optimised, which leaves its median function as it was. Only the
        // unchanged part, which is at least half of it, then shows the machine's speed.
        let by_median = usual_rest * self.median_multiple_without(id).unwrap_or(0.0);
        let (rest, share) =
            if rests.head? < SHRUNK_REST_RATIO * by_median { (by_median, share / 2.0) } else { (rests.head?, share) };
        // Load can only slow a machine. A rest outside these bounds has itself changed, and is no measure of speed.
        let least = SHRUNK_REST_RATIO * rests.baselines.iter().copied().fold(f64::INFINITY, f64::min);
        let most = usual_rest + SPEED_DEVIATIONS * deviation(&rests.baselines);
        let baselines = costs.baselines.iter().zip(&rests.baselines).map(|(cost, its_rest)| cost * rest / its_rest);
        (least..=most).contains(&rest).then(|| (Series { head: costs.head, baselines: baselines.collect() }, share))
    }

    /// The median `multiple` of the probes other than this function, each weighted by its base.
    fn median_multiple_without(&self, id: FunctionId) -> Option<f64> {
        let others = || self.probes.iter().filter(|probe| probe.id != id);
        let mut to_middle = others().map(|probe| probe.base).sum::<f64>() / 2.0;
        let is_past_middle = |probe: &&SpeedProbe| {
            to_middle -= probe.base;
            to_middle < 0.0
        };
        others().find(is_past_middle).map(|probe| probe.multiple)
    }
}
