//! When a span name or a frame set has regressed: in its typical time, its total, its tail, or by being new.

use super::NameVerdict;
use super::answer::Judgement;
use super::cause::Finding;
use super::params::Rules;
use super::run::{INTERRUPTIONS, Runs};
use super::series::{DEVIATIONS, ENOUGH_BASELINES, Series};
use super::timings::{Detail, Timings};
use crate::model::Stat;
use crate::query::across::compare::fraction;
use crate::query::across::subject::Subject;

/// The median of fewer spans than this is at the mercy of one interruption, and gets twice the deviations.
const FEW_SPANS: u64 = 10;
/// No single interruption lasts this long.
const LONG_NS: f64 = 50e6;
/// A tail is at least this share of the spans.
const MIN_TAIL_SHARE: f64 = 0.015;
/// A tail's spans are slower than a part of the baselines' spans that is so many times smaller, and by this fraction. So
/// neither somewhat more interruptions nor somewhat longer ones make a tail.
const TAIL_RARITY: f64 = 4.0;
const TAIL_GROWTH: f64 = 0.5;
/// Baselines that vary enough to hide this much growth, in the median and the fastest span alike, vouch for nothing.
const MAX_NOISY_GROWTH: f64 = 0.5;
/// The same, in the median alone.
pub const MAX_NOISY_MEDIAN_GROWTH: f64 = 2.0;

/// What says whether an open span is a hang. A capture that is stopped by the clock often ends in the middle of one.
#[derive(Clone, Copy)]
pub struct Endings {
    pub has_stopped_early: bool,
    /// The baselines never leave a span open.
    pub are_always_clean: bool,
}

pub struct Judge<'a> {
    rules: &'a Rules<'a>,
    min_count: u64,
    endings: Endings,
    whole_ns: f64,
    /// How much more the session has than its baselines: of the frames or the run, of steady time in spans, and of the rest of
    /// the time in spans.
    whole_added_ns: f64,
    work_added_ns: f64,
    excess_added_ns: f64,
}

impl<'a> Judge<'a> {
    pub fn new(rules: &'a Rules, runs: &Runs, min_count: u64, endings: Endings) -> Self {
        Self {
            rules,
            min_count,
            endings,
            whole_ns: runs.head.whole_ns(),
            whole_added_ns: runs.added_ns(),
            work_added_ns: runs.sums(|run| run.work_ns).added(),
            excess_added_ns: runs.sums(|run| run.excess_ns).added().max(0.0),
        }
    }

    pub fn judge(&self, name: &str, kind: Subject, timings: &Timings) -> Finding {
        let Timings { count, median, fastest, detail, .. } = timings;
        let typical = self.typical(timings);
        // A loaded machine delays a longer span more, and the fastest one shows the growth without that.
        let undelayed = Some(fastest.growth()).filter(|growth| *growth > self.rules.max_regression);
        let undelayed_ns =
            undelayed.zip(median.base()).map_or(f64::INFINITY, |(growth, base_ns)| growth * base_ns.max(1.0));
        let typical_added = typical.added().min(undelayed_ns) * *count as f64;
        let worse = match (typical.verdict, detail) {
            (NameVerdict::Regressed | NameVerdict::Unjudged, _) | (_, None) => None,
            (NameVerdict::Appeared, Some(detail)) => self.new_work(kind, detail),
            _ if *count < self.min_count => None,
            (_, Some(detail)) => {
                self.more_spans(kind, detail).or_else(|| self.tail(detail)).or_else(|| self.total(kind, detail))
            }
        };
        let (mut judgement, mut added) = worse.unwrap_or((typical, typical_added));
        let is_tail = matches!(judgement.stat, Stat::Percentile(percent) if percent > 50.0);
        let own_added = match detail {
            _ if kind == Subject::Frame => {
                added - self.work_added_ns - if is_tail { self.excess_added_ns } else { 0.0 }
            }
            Some(detail) if is_tail => detail.sums(|run| run.own_share * run.durations.total_ns as f64).added(),
            Some(detail) => detail.sums(|run| run.own_share * run.steady_ns).added(),
            None => 0.0,
        };
        let mut size = detail.as_ref().map_or(0.0, |detail| detail.head.steady_ns);
        if let Some(open_ns) = timings.open_ns.filter(|_| self.is_unfinished(timings)) {
            let base = timings.slowest_baseline_ns.map(|slowest_ns| slowest_ns as f64);
            judgement = Judgement {
                verdict: NameVerdict::Unfinished,
                stat: Stat::Max,
                base,
                head: Some(open_ns as f64),
                allowed: None,
            };
            added = judgement.added();
            size = open_ns as f64;
        }

        let is_inconclusive = match judgement.verdict {
            NameVerdict::Noisy => self.may_hide_a_regression(timings),
            // A capture that was cut off leaves spans open too.
            NameVerdict::Unfinished => judgement.base.is_none_or(|slowest_ns| !is_glaring(slowest_ns, size)),
            _ => false,
        };
        let mut item = judgement.into_item(name, kind, "ns");
        item.count = *count;
        item.baselines = median.baselines.len();
        item.base_p50_ns = median.base().map(|time_ns| time_ns as i64);
        item.head_p50_ns = median.head.map(|time_ns| time_ns as i64);
        item.fastest_change = fastest.base().zip(fastest.head).and_then(|(base, head)| fraction(base, head));
        Finding { item, added, own_added, size, is_inconclusive }
    }

    /// The growth of a figure that adds too little to matter, if the figure counts so many times.
    fn slight(&self, series: &Series, times: f64) -> f64 {
        series.fraction(self.rules.min_share * self.whole_ns / times.max(f64::EPSILON))
    }

    /// Neighbours can slow most of a run, and so its median. They seldom slow all of it, as slower code does, so the fastest
    /// span is the second witness.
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
        let (verdict, allowed) = median.verdict(rules, noise, self.slight(median, *count as f64 * sure_share));
        let longer_ns = median.base().into_iter().chain(median.head).fold(0.0, f64::max);
        let is_too_short = longer_ns < rules.params.min_duration_ns.unwrap_or(0) as f64;
        let is_too_rare = *count < self.min_count && !self.is_judged_although_rare(timings, verdict);
        if allowed.is_some() && (is_too_short || is_too_rare) {
            return Judgement::of(Stat::MEDIAN, median, NameVerdict::Unjudged, None);
        }
        Judgement::of(Stat::MEDIAN, median, verdict, allowed)
    }

    /// A span that encloses the run grows by every interruption of the spans within it, which is no fault of its own.
    fn is_judged_although_rare(&self, Timings { count, median, .. }: &Timings, verdict: NameVerdict) -> bool {
        let head_ns = median.head.unwrap_or(0.0) - self.excess_added_ns / (*count).max(1) as f64;
        let steady = Series { head: Some(head_ns), ..median.clone() };
        let is_clear = verdict == NameVerdict::Regressed
            && median.baselines.len() >= ENOUGH_BASELINES
            && steady.added() > LONG_NS
            && steady.has_grown(self.rules, 2.0 * DEVIATIONS);
        let slowest_ns = median.baselines.iter().copied().fold(0.0, f64::max);
        self.rules.params.min_count.is_none() && (is_clear || is_glaring(slowest_ns, head_ns))
    }

    fn may_hide_a_regression(&self, Timings { median, fastest, detail, .. }: &Timings) -> bool {
        let delays = detail.as_ref().map_or(0.0, |detail| upper_quartile_growth(median, detail));
        median.growth().min(fastest.growth()) > MAX_NOISY_GROWTH || median.growth() > MAX_NOISY_MEDIAN_GROWTH + delays
    }

    fn more_spans(&self, kind: Subject, detail: &Detail) -> Option<(Judgement, f64)> {
        let counts = detail.sums(|run| run.durations.count as f64);
        counts.has_grown(self.rules, DEVIATIONS).then(|| self.steady_total(kind, detail, DEVIATIONS))?
    }

    /// For spans of which some have become slower, though not most of them and not by much.
    fn total(&self, kind: Subject, detail: &Detail) -> Option<(Judgement, f64)> {
        let true_totals = detail.sums(|run| run.durations.total_ns as f64);
        true_totals
            .has_grown(self.rules, 2.0 * DEVIATIONS)
            .then(|| self.steady_total(kind, detail, 2.0 * DEVIATIONS))?
    }

    /// More frames are no regression.
    fn steady_total(&self, kind: Subject, detail: &Detail, deviations: f64) -> Option<(Judgement, f64)> {
        let totals = detail.sums(|run| run.steady_ns);
        let (verdict, allowed) =
            totals.verdict(self.rules, totals.allowed(self.rules, deviations), self.slight(&totals, detail.sure_share));
        let judgement = Judgement::of(Stat::Total, &totals, verdict, allowed);
        (kind == Subject::Span && judgement.has_regressed()).then(|| (judgement, totals.added()))
    }

    /// Of tails that double in size, takes the one that adds most.
    fn tail(&self, detail: &Detail) -> Option<(Judgement, f64)> {
        let count = detail.head.durations.count;
        let smallest = (INTERRUPTIONS + 1).max((MIN_TAIL_SHARE * count as f64).ceil() as u64);
        let sizes = std::iter::successors(Some(smallest), |size| Some(2 * size)).take_while(|size| 2 * size < count);
        let judge = |size: u64| {
            let percent = (1000 * (count - size + 1) / count) as f64 / 10.0;
            let series = detail.percentiles(percent);
            let rarer_ns = detail.percentiles(100.0 - (100.0 - percent) / TAIL_RARITY).ceiling();
            let limit_ns = rarer_ns * (1.0 + TAIL_GROWTH.max(self.rules.max_regression));
            let noise = series.fraction(limit_ns - series.base()?);
            let (verdict, allowed) =
                series.verdict(self.rules, noise, self.slight(&series, size as f64 * detail.sure_share));
            let judgement = Judgement::of(Stat::Percentile(percent), &series, verdict, allowed);
            judgement.has_regressed().then(|| (judgement, series.added() * size as f64))
        };
        sizes.filter_map(judge).max_by(|(_, left), (_, right)| left.total_cmp(right))
    }

    /// A new name may be an old one renamed, or a zone around work that was always done. Then the spans or the frames take no
    /// longer than before.
    fn new_work(&self, kind: Subject, Detail { head, .. }: &Detail) -> Option<(Judgement, f64)> {
        let own_ns = head.own_share * head.steady_ns;
        let is_large = own_ns > self.rules.max_regression.max(self.rules.min_share) * (self.whole_ns - own_ns);
        let is_steady = head.durations.count >= self.min_count || own_ns > LONG_NS;
        let is_added = self.work_added_ns.min(self.whole_added_ns) > own_ns / 2.0;
        let judgement = Judgement {
            verdict: NameVerdict::Regressed,
            stat: Stat::Total,
            base: None,
            head: Some(head.steady_ns),
            allowed: None,
        };
        (kind == Subject::Span && is_large && is_steady && is_added).then_some((judgement, own_ns))
    }

    fn is_unfinished(&self, timings: &Timings) -> bool {
        let Endings { has_stopped_early, are_always_clean } = self.endings;
        let has_outlasted = |slowest_ns: i64| is_glaring(slowest_ns as f64, timings.open_ns.unwrap_or(0) as f64);
        let should_have_ended = |slowest_ns| are_always_clean || timings.count == 0 || has_outlasted(slowest_ns);
        has_stopped_early || timings.slowest_baseline_ns.is_some_and(should_have_ended)
    }
}

/// How far above the baselines' median their upper quartile lies, as a fraction of it.
fn upper_quartile_growth(median: &Series, detail: &Detail) -> f64 {
    median.fraction(detail.percentiles(75.0).base().unwrap_or(0.0) - median.base().unwrap_or(0.0))
}

/// No noise explains a span that takes twice its slowest baseline and a long time more, however few there are.
fn is_glaring(slowest_ns: f64, head_ns: f64) -> bool {
    head_ns - slowest_ns > LONG_NS.max(slowest_ns)
}
