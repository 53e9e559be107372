//! When a span name or a frame set has regressed: in its typical time, its total, its tail or its stalls, by being new,
//! or by never ending.

use tracedock_analysis::statistics::robust::deviation;
use tracedock_client::api::{GateItem, NameVerdict, Subject};
use tracedock_model::Stat;

use super::timings::{Detail, Timings};
use crate::query::across::fraction;
use crate::query::across::gate::cause::Finding;
use crate::query::across::gate::params::Rules;
use crate::query::across::gate::run::{MAX_INTERRUPTION_NS, MAX_INTERRUPTIONS, Runs, is_beyond_any_noise, stalled_ns};
use crate::query::across::gate::series::{DEVIATIONS, ENOUGH_BASELINES, Judgement, Series};

const ALL_SPANS: &str = "(all spans)";
/// The median of fewer spans than this is at the mercy of one interruption, and gets twice the deviations.
const FEW_SPANS: u64 = 10;
/// A tail is at least this share of the spans.
const MIN_TAIL_SHARE: f64 = 0.015;
/// A tail has regressed if it exceeds, by `TAIL_GROWTH`, a tail of the baselines that is `TAIL_RARITY` times smaller.
/// So neither somewhat more interruptions nor somewhat longer ones fail the gate.
const TAIL_RARITY: f64 = 4.0;
const TAIL_GROWTH: f64 = 0.5;
/// If the baselines' noise hides this much growth, in both the median and the fastest spans, the gate cannot tell.
const MAX_NOISY_GROWTH: f64 = 0.5;
/// If the baselines' noise hides this much growth in the median alone, the gate cannot tell.
pub const MAX_NOISY_MEDIAN_GROWTH: f64 = 2.0;

/// The figure that stands for a name, and what it adds to the run.
struct Growth {
    judgement: Judgement,
    added_ns: f64,
    /// The growth lies in the slowest spans, which the steady total caps.
    is_in_tail: bool,
}

/// How the session and its baselines ended.
#[derive(Clone, Copy)]
pub struct Endings {
    pub has_stopped_early: bool,
    /// The baselines never leave a span open.
    pub are_always_clean: bool,
}

pub struct TimingJudge<'a> {
    rules: &'a Rules<'a>,
    runs: &'a Runs,
    min_count: u64,
    endings: Endings,
    whole_ns: f64,
    /// The steady time in spans, in the session and in each baseline.
    work: Series,
    /// The session's growth over its baselines: in the frames or the run, in [`Self::work`], and in the remaining time
    /// in spans.
    whole_added_ns: f64,
    work_added_ns: f64,
    excess_added_ns: f64,
}

impl<'a> TimingJudge<'a> {
    pub fn new(rules: &'a Rules, runs: &'a Runs, min_count: u64, endings: Endings) -> Self {
        let work = runs.sums(|run| run.work_ns);
        Self {
            rules,
            runs,
            min_count,
            endings,
            whole_ns: runs.whole_ns(),
            whole_added_ns: runs.added_ns(),
            work_added_ns: work.added(),
            work,
            excess_added_ns: runs.sums(|run| run.excess_ns).added().max(0.0),
        }
    }

    pub fn judge(&self, name: &str, kind: Subject, timings: &Timings) -> Finding {
        let Timings { count, median, fastest, detail, .. } = timings;
        let item_of = |judgement: Judgement| GateItem {
            count: *count,
            baselines: median.baselines.len(),
            base_p50_ns: median.base().map(|time_ns| time_ns as i64),
            head_p50_ns: median.head.map(|time_ns| time_ns as i64),
            fastest_change: fastest.base().zip(fastest.head).and_then(|(base, head)| fraction(base, head)),
            ..judgement.into_item(name, kind, "ns")
        };
        if let Some(judgement) = self.unfinished(timings) {
            let open_ns = judgement.head.unwrap_or(0.0);
            // A capture that was cut off leaves spans open too.
            let is_inconclusive = judgement.base.is_none_or(|slowest_ns| !is_beyond_any_noise(slowest_ns, open_ns));
            let added = judgement.added();
            return Finding { item: item_of(judgement), added, own_added: added, size: open_ns, is_inconclusive };
        }
        let growth = self.growth(kind, timings);
        Finding {
            added: growth.added_ns,
            own_added: self.own_added_ns(kind, detail.as_deref(), &growth),
            size: detail.as_ref().map_or(0.0, |detail| detail.head.steady_ns),
            is_inconclusive: growth.judgement.verdict == NameVerdict::Noisy && self.may_hide_a_regression(timings),
            item: item_of(growth.judgement),
        }
    }

    /// Judges growth that is spread over so many names that none fails by itself. `None` unless it is a regression.
    pub fn judge_all<'t>(&self, spans: impl Iterator<Item = &'t Timings>) -> Option<Finding> {
        let mut rare_added_ns = 0.0;
        let mut new_ns = 0.0;
        for timings @ Timings { count, median, own_ns, .. } in spans.filter(|timings| timings.count > 0) {
            if *count < self.min_count || self.is_too_short(timings) {
                rare_added_ns += own_ns * (median.added() / median.head.unwrap_or(0.0).max(1.0)).max(0.0);
            } else if median.baselines.is_empty() {
                new_ns += own_ns;
            }
        }
        // New names count only if the frames or the run have grown too, since they may be zones around old work.
        let is_added = self.whole_added_ns > (self.work_added_ns - rare_added_ns) / 2.0;
        let doubtful_ns = rare_added_ns + if is_added { 0.0 } else { new_ns };
        let totals = &self.work;
        let allowed = totals.allowed(self.rules, 2.0 * DEVIATIONS).max(self.negligible(totals, 1.0));
        let true_totals = self.runs.sums(|run| run.work_ns + run.excess_ns);
        let has_regressed = totals.fraction(totals.added() - doubtful_ns) > allowed
            && true_totals.has_grown(self.rules, 2.0 * DEVIATIONS);
        has_regressed.then(|| Finding::of_whole(ALL_SPANS, "ns", totals, allowed))
    }

    /// `None` unless the name has an open span that should have ended. A capture that is stopped by the clock often
    /// ends in the middle of one.
    fn unfinished(&self, timings: &Timings) -> Option<Judgement> {
        let Endings { has_stopped_early, are_always_clean } = self.endings;
        let open_ns = timings.open_ns? as f64;
        let slowest_ns = timings.slowest_baseline_ns.map(|slowest_ns| slowest_ns as f64);
        let longest_run_ns = self.runs.baselines.iter().map(|run| run.duration_ns).fold(0.0, f64::max);
        let should_have_ended = match slowest_ns {
            Some(slowest_ns) => are_always_clean || timings.count == 0 || is_beyond_any_noise(slowest_ns, open_ns),
            None => are_always_clean && is_beyond_any_noise(longest_run_ns, open_ns),
        };
        let verdict = NameVerdict::Unfinished;
        let judgement = Judgement { verdict, stat: Stat::Max, base: slowest_ns, head: Some(open_ns), allowed: None };
        (has_stopped_early || should_have_ended).then_some(judgement)
    }

    /// The first figure that has regressed, or else the median.
    fn growth(&self, kind: Subject, timings: &Timings) -> Growth {
        let Timings { count, median, fastest, detail, .. } = timings;
        let typical = self.typical(timings);
        let worse = match (typical.verdict, detail) {
            (NameVerdict::Regressed | NameVerdict::Unjudged, _) | (_, None) => None,
            (NameVerdict::Appeared, Some(detail)) => self.new_work(kind, detail),
            _ if *count < self.min_count => None,
            (_, Some(detail)) => (self.more_spans(kind, detail))
                .or_else(|| self.tail(detail))
                .or_else(|| self.total(kind, detail))
                .or_else(|| self.stalls(detail)),
        };
        worse.unwrap_or_else(|| {
            // A loaded machine delays a longer span more, and the fastest ones show the growth without that.
            let undelayed = Some(fastest.growth()).filter(|growth| *growth > self.rules.max_regression);
            let undelayed_ns =
                undelayed.zip(median.base()).map_or(f64::INFINITY, |(growth, base_ns)| growth * base_ns.max(1.0));
            let added_ns = typical.added().min(undelayed_ns) * *count as f64;
            Growth { judgement: typical, added_ns, is_in_tail: false }
        })
    }

    /// A frame's own time is what lies outside every span.
    fn own_added_ns(&self, kind: Subject, detail: Option<&Detail>, growth: &Growth) -> f64 {
        match (kind, detail) {
            (Subject::Frame, _) if growth.is_in_tail => growth.added_ns - self.work_added_ns - self.excess_added_ns,
            (Subject::Frame, _) => growth.added_ns - self.work_added_ns,
            (_, Some(detail)) if growth.is_in_tail => {
                detail.sums(|run| run.own_share * run.durations.total_ns as f64).added()
            }
            (_, Some(detail)) => detail.sums(|run| run.own_share * run.steady_ns).added(),
            (_, None) => 0.0,
        }
    }

    /// The largest growth that adds too little to matter, for a figure that occurs `times` times in the run.
    fn negligible(&self, series: &Series, times: f64) -> f64 {
        series.fraction(self.rules.min_share * self.whole_ns / times.max(f64::EPSILON))
    }

    /// Judges the median. Other programs on the machine can slow most of a run, and so its median. They seldom slow all
    /// of it, as slower code does, so the fastest spans serve as a second check.
    fn typical(&self, timings: &Timings) -> Judgement {
        let Timings { count, median, fastest, detail, .. } = timings;
        let rules = self.rules;
        let growth = median.growth();
        let fastest_agrees = fastest.growth() * growth.signum() > fastest.allowed(rules, DEVIATIONS);
        let mut noise = median.allowed(rules, if *count < FEW_SPANS { 2.0 * DEVIATIONS } else { DEVIATIONS });
        if growth.abs() > noise && !fastest_agrees {
            noise = median.allowed(rules, 2.0 * DEVIATIONS);
            // Where a quarter of the baselines' spans are delayed, a little more load delays half of them.
            if let Some(detail) = detail.as_ref().filter(|_| growth > 0.0 && *count >= FEW_SPANS) {
                noise = noise.max(upper_quartile_growth(median, detail) + rules.max_regression);
            }
        }
        let sure_share = detail.as_ref().map_or(1.0, |detail| detail.sure_share);
        let judgement = median.judge(Stat::MEDIAN, rules, noise, self.negligible(median, *count as f64 * sure_share));
        let is_too_rare = *count < self.min_count && !self.is_judged_although_rare(timings, judgement.verdict);
        if judgement.allowed.is_some() && (self.is_too_short(timings) || is_too_rare) {
            return Judgement::of(Stat::MEDIAN, median, NameVerdict::Unjudged, None);
        }
        judgement
    }

    fn is_too_short(&self, Timings { median, .. }: &Timings) -> bool {
        let longer_ns = median.base().into_iter().chain(median.head).fold(0.0, f64::max);
        longer_ns < self.rules.params.min_duration_ns.unwrap_or(0) as f64
    }

    /// Whether a name below `min_count` has grown so clearly that it is judged anyway. A span that encloses the run
    /// grows by every interruption of the spans within it, so that time is taken off first.
    fn is_judged_although_rare(&self, Timings { count, median, .. }: &Timings, verdict: NameVerdict) -> bool {
        let head_ns = median.head.unwrap_or(0.0) - self.excess_added_ns / (*count).max(1) as f64;
        let steady = Series { head: Some(head_ns), ..median.clone() };
        let is_clear = verdict == NameVerdict::Regressed
            && median.baselines.len() >= ENOUGH_BASELINES
            && steady.added() > MAX_INTERRUPTION_NS
            && steady.has_grown(self.rules, 2.0 * DEVIATIONS);
        let slowest_ns = median.baselines.iter().copied().fold(0.0, f64::max);
        self.rules.params.min_count.is_none() && (is_clear || is_beyond_any_noise(slowest_ns, head_ns))
    }

    fn may_hide_a_regression(&self, Timings { median, fastest, detail, .. }: &Timings) -> bool {
        let delays = detail.as_ref().map_or(0.0, |detail| upper_quartile_growth(median, detail));
        median.growth().min(fastest.growth()) > MAX_NOISY_GROWTH || median.growth() > MAX_NOISY_MEDIAN_GROWTH + delays
    }

    fn more_spans(&self, kind: Subject, detail: &Detail) -> Option<Growth> {
        let counts = detail.sums(|run| run.durations.count as f64);
        counts.has_grown(self.rules, DEVIATIONS).then(|| self.steady_total(kind, detail, DEVIATIONS))?
    }

    /// Judges the total, which catches a name of whose spans only some have become a little slower.
    fn total(&self, kind: Subject, detail: &Detail) -> Option<Growth> {
        let has_grown = detail.sums(|run| run.durations.total_ns as f64).has_grown(self.rules, 2.0 * DEVIATIONS);
        has_grown.then(|| self.steady_total(kind, detail, 2.0 * DEVIATIONS))?
    }

    /// Only a span's total can regress, since more frames are no regression.
    fn steady_total(&self, kind: Subject, detail: &Detail, deviations: f64) -> Option<Growth> {
        let totals = detail.sums(|run| run.steady_ns);
        let noise = totals.allowed(self.rules, deviations);
        let judgement = totals.judge(Stat::Total, self.rules, noise, self.negligible(&totals, detail.sure_share));
        let has_regressed = kind == Subject::Span && judgement.has_regressed();
        has_regressed.then(|| Growth { judgement, added_ns: totals.added(), is_in_tail: false })
    }

    /// Tries tails of doubling size, and returns the regressed one that adds most.
    fn tail(&self, detail: &Detail) -> Option<Growth> {
        let count = detail.head.durations.count;
        let smallest = (MAX_INTERRUPTIONS + 1).max((MIN_TAIL_SHARE * count as f64).ceil() as u64);
        let sizes = std::iter::successors(Some(smallest), |size| Some(2 * size)).take_while(|size| 2 * size < count);
        let judge = |size: u64| {
            let percent = (1000 * (count - size + 1) / count) as f64 / 10.0;
            let series = detail.percentiles(percent);
            let rarer_ns = detail.percentiles(100.0 - (100.0 - percent) / TAIL_RARITY).ceiling();
            let limit_ns = rarer_ns * (1.0 + TAIL_GROWTH.max(self.rules.max_regression));
            let noise = series.fraction(limit_ns - series.base()?);
            let negligible = self.negligible(&series, size as f64 * detail.sure_share);
            let judgement = series.judge(Stat::Percentile(percent), self.rules, noise, negligible);
            let added_ns = series.added() * size as f64;
            judgement.has_regressed().then_some(Growth { judgement, added_ns, is_in_tail: true })
        };
        sizes.filter_map(judge).max_by(|left, right| left.added_ns.total_cmp(&right.added_ns))
    }

    /// Judges hitches too long for an interruption. They count however rare they are, even if the baselines have some.
    fn stalls(&self, detail: &Detail) -> Option<Growth> {
        let stall_ns = MAX_INTERRUPTION_NS.max(2.0 * detail.percentiles(50.0).head?);
        let stalls = detail.sums(|run| stalled_ns(&run.durations, stall_ns));
        let noise_ns = (2.0 * DEVIATIONS * deviation(&stalls.baselines))
            .max(stalls.ceiling() * (1.0 + TAIL_GROWTH) - stalls.base()?);
        let totals = detail.sums(|run| run.durations.total_ns as f64);
        let allowed =
            (totals.fraction(noise_ns)).max(self.rules.max_regression).max(self.negligible(&totals, detail.sure_share));
        let added_ns = stalls.added().min(totals.added());
        let judgement = Judgement::of(Stat::Total, &totals, NameVerdict::Regressed, Some(allowed));
        (totals.fraction(added_ns) > allowed).then_some(Growth { judgement, added_ns, is_in_tail: true })
    }

    /// Judges a name that the baselines lack. It passes if the spans or the frames take no longer than before, since it
    /// may be an old name renamed, or a zone around work that was always done.
    fn new_work(&self, kind: Subject, Detail { head, .. }: &Detail) -> Option<Growth> {
        let own_ns = head.own_share * head.steady_ns;
        let rest_ns = self.runs.head.whole_ns() - own_ns;
        let is_large = own_ns > self.rules.max_regression.max(self.rules.min_share) * rest_ns;
        let is_steady = head.durations.count >= self.min_count || own_ns > MAX_INTERRUPTION_NS;
        let is_added = self.work_added_ns.min(self.whole_added_ns) > own_ns / 2.0;
        let verdict = NameVerdict::Regressed;
        let judgement = Judgement { verdict, stat: Stat::Total, base: None, head: Some(head.steady_ns), allowed: None };
        let growth = Growth { judgement, added_ns: own_ns, is_in_tail: false };
        (kind == Subject::Span && is_large && is_steady && is_added).then_some(growth)
    }
}

/// How far above the baselines' median their upper quartile lies, as a fraction of it.
fn upper_quartile_growth(median: &Series, detail: &Detail) -> f64 {
    median.fraction(detail.percentiles(75.0).base().unwrap_or(0.0) - median.base().unwrap_or(0.0))
}
