//! Turns the running totals in a pushed profile into their growth since the profile before, which adds up over time.

use std::time::Duration;

use foldhash::HashMap;
use tracedock_model::{
    Attributes, Batch, Catalog, DiagnosticCode, Metric, MetricId, MetricKind, Sample, SiteId, SourceIds,
};

/// A profile that is older than its baseline by more than this arrived out of order. A smaller difference is put down to
/// coarse time stamps.
const SAME_TIME_NS: i64 = 1_000_000;

/// A metric of a pushed batch that counts from the start of a process.
#[derive(Clone, Debug)]
pub struct RunningTotal {
    /// The snapshot metric that keeps the values as they were sent, for the next profile to be compared with.
    total: MetricId,
    total_name: String,
    growth: MetricId,
}

impl RunningTotal {
    /// Moves the values of the chosen metrics to snapshots named `NAME_total`. The metrics themselves then have no
    /// values until [`record_growth`] gives them some.
    pub fn set_apart(batch: &mut Batch, is_running: impl Fn(&Metric) -> bool) -> Vec<Self> {
        let mut next_id = batch.metrics.iter().map(|(id, _)| id.0 + 1).max().unwrap_or(0);
        let mut totals = Vec::new();
        let mut snapshots = Vec::new();
        // The growth keeps the metric's place in the list, since the first metric is shown where none is the default.
        for (id, metric) in &mut batch.metrics {
            if metric.kind == MetricKind::Sum && is_running(metric) {
                let snapshot = Metric::snapshot(metric.total_name(), &metric.unit);
                let total = std::mem::replace(id, MetricId(next_id));
                totals.push(Self { total, total_name: snapshot.name.clone(), growth: *id });
                snapshots.push((total, snapshot));
                next_id += 1;
            }
        }
        batch.metrics.append(&mut snapshots);
        totals
    }

    pub fn is_kept_in(&self, metric: &Metric) -> bool {
        metric.name == self.total_name
    }
}

type LabelledStack = (Vec<SiteId>, Attributes);

/// The latest snapshot of running totals among the samples that were added to it.
pub struct Baseline {
    catalog: Catalog,
    totals: Vec<RunningTotal>,
    /// `None` until it has a snapshot.
    time_ns: Option<i64>,
    /// One value for each of `totals`.
    values: HashMap<LabelledStack, Vec<i64>>,
}

impl Baseline {
    pub fn new(catalog: Catalog, totals: &[RunningTotal]) -> Self {
        Self { catalog, totals: totals.to_vec(), time_ns: None, values: HashMap::default() }
    }

    pub fn time_ns(&self) -> Option<i64> {
        self.time_ns
    }

    /// Moves the baseline's time to another session's clock.
    pub fn shift(&mut self, by_ns: i64) {
        self.time_ns = self.time_ns.map(|time_ns| time_ns.saturating_add(by_ns));
    }

    /// The batch must be self-contained, as a push is.
    pub fn add_batch(&mut self, mut batch: Batch) {
        self.catalog.adopt(&mut batch, &mut SourceIds::default());
        self.add_samples(batch.samples);
    }

    /// The samples must have the ids of the baseline's catalog.
    pub fn add_samples(&mut self, samples: Vec<Sample>) {
        let column = |(_, metric)| self.totals.iter().position(|total| total.is_kept_in(metric));
        let columns: Vec<_> = self.catalog.metrics().map(column).collect();
        let column = |&(id, value): &(MetricId, i64)| Some(((*columns.get(id.0 as usize)?)?, value));
        for Sample { time_ns, stack, values, labels, .. } in samples {
            let mut values = values.iter().filter_map(column).peekable();
            if time_ns < self.time_ns || values.peek().is_none() {
                continue;
            }
            if time_ns > self.time_ns {
                self.time_ns = time_ns;
                self.values.clear();
            }
            let sums = self.values.entry((stack, labels)).or_insert_with(|| vec![0; self.totals.len()]);
            for (column, value) in values {
                sums[column] = sums[column].saturating_add(value);
            }
        }
    }

    /// What each of the batch's samples has gained, or `None` if anything has shrunk or vanished, which a running total
    /// does only when its process starts again.
    fn subtract_from(mut self, batch: &Batch) -> Option<Vec<Vec<i64>>> {
        let mut adopted = batch.clone();
        self.catalog.adopt(&mut adopted, &mut SourceIds::default());
        let mut gains = Vec::new();
        for (sample, Sample { stack, labels, .. }) in batch.samples.iter().zip(adopted.samples) {
            let mut values = values_of(sample, &self.totals);
            // Several samples may share a stack and labels, so each takes as much of the baseline as it covers.
            for (value, left) in values.iter_mut().zip(self.values.get_mut(&(stack, labels)).into_iter().flatten()) {
                let taken = (*value).min(*left).max(0);
                *value -= taken;
                *left -= taken;
            }
            gains.push(values);
        }
        self.values.values().flatten().all(|left| *left <= 0).then_some(gains)
    }
}

fn values_of(sample: &Sample, totals: &[RunningTotal]) -> Vec<i64> {
    let value = |total: &RunningTotal| sample.values.iter().find(|(id, _)| *id == total.total);
    totals.iter().map(|total| value(total).map_or(0, |(_, value)| *value)).collect()
}

/// Gives the samples of one profile their growth since `baseline`. Without one, or after a restart, all of a total is
/// growth.
pub fn record_growth(batch: &mut Batch, totals: &[RunningTotal], baseline: Option<Baseline>) {
    let Some(time_ns) = batch.samples.first().and_then(|sample| sample.time_ns) else { return };
    let mut gains = None;
    if let Some((baseline_ns, baseline)) = baseline.and_then(|baseline| Some((baseline.time_ns?, baseline))) {
        gains = baseline.subtract_from(batch);
        let is_stamped_earlier = time_ns < baseline_ns.saturating_sub(SAME_TIME_NS);
        let has_grown = gains.iter().flatten().flatten().any(|gain| *gain > 0);
        if is_stamped_earlier && has_grown {
            let message = "a profile has larger totals and an earlier time than the one before, so the sender's clock has \
                           gone back; its growth counts at the time of the one before";
            batch.diagnostics.push(DiagnosticCode::RunningTotalClock.warning(message));
        } else if is_stamped_earlier {
            // The later profile has counted this growth already, and must remain the baseline.
            for sample in &mut batch.samples {
                sample.values.retain(|(id, _)| totals.iter().all(|total| total.total != *id));
            }
            return;
        }
        // Two snapshots that shared a time would be read as one.
        let time_ns = time_ns.max(baseline_ns.saturating_add(1));
        batch.samples.iter_mut().for_each(|sample| sample.time_ns = Some(time_ns));
        if gains.is_none() {
            let message = "a running total fell, so its process is taken to have restarted and the profile counts in \
                           full; if processes share these labels, give each a label of its own";
            batch.diagnostics.push(DiagnosticCode::RunningTotalReset.warning(message));
        }
    } else {
        let message = "the first profile of running totals counts in full, though it covers all the time since its \
                       process started; if each profile covers only its own window, send the label __delta__=false";
        batch.diagnostics.push(DiagnosticCode::RunningTotalStart.warning(message));
    }
    let gains = gains.unwrap_or_else(|| batch.samples.iter().map(|sample| values_of(sample, totals)).collect());
    for (sample, gains) in batch.samples.iter_mut().zip(gains) {
        sample.values.extend(totals.iter().map(|total| total.growth).zip(gains));
    }
}

/// Like [`record_growth`], for a process that was running before anyone looked. Its totals may be those of months, so
/// without a baseline from the last `max_gap` the profile has no growth, and is only the baseline of the next.
pub fn record_recent_growth(batch: &mut Batch, totals: &[RunningTotal], baseline: Option<Baseline>, max_gap: Duration) {
    let Some(time_ns) = batch.samples.first().and_then(|sample| sample.time_ns) else { return };
    let Some(baseline_ns) = baseline.as_ref().and_then(Baseline::time_ns) else {
        let message = "growth counts from the first scrape; what came before it is only in the metrics NAME_total";
        batch.diagnostics.push(DiagnosticCode::RunningTotalStart.info(message));
        return;
    };
    if i128::from(time_ns) - i128::from(baseline_ns) <= max_gap.as_nanos() as i128 {
        return record_growth(batch, totals, baseline);
    }
    let message = "the scrape before was long ago or reached another address, so the growth since then is left out; \
                   the metrics NAME_total have the totals";
    batch.diagnostics.push(DiagnosticCode::RunningTotalGap.warning(message));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use tracedock_model::Site;

    use super::*;

    /// Each sample defines its own site, so no two profiles agree on ids.
    fn profile(time_ns: i64, samples: &[(&str, i64)]) -> (Batch, Vec<RunningTotal>) {
        let metrics = vec![(MetricId(0), Metric::sum("alloc_space", "bytes"))];
        let mut batch = Batch { self_contained: true, metrics, ..Batch::default() };
        for (site, (function, value)) in (0..).map(SiteId).zip(samples) {
            batch.sites.push((site, Site::named(*function)));
            let values = vec![(MetricId(0), *value)];
            batch.samples.push(Sample { time_ns: Some(time_ns), stack: vec![site], values, ..Sample::default() });
        }
        let totals = RunningTotal::set_apart(&mut batch, |_| true);
        (batch, totals)
    }

    /// Pushes the profiles in turn, and adds up each function's growth.
    fn growth<'a>(profiles: &[(i64, Vec<(&'a str, i64)>)]) -> BTreeMap<&'a str, i64> {
        let mut stored = Vec::<Batch>::new();
        let mut sums = BTreeMap::new();
        for (time_ns, samples) in profiles {
            let (mut batch, totals) = profile(*time_ns, samples);
            let mut baseline = Baseline::new(Catalog::default(), &totals);
            stored.iter().for_each(|earlier| baseline.add_batch(earlier.clone()));
            record_growth(&mut batch, &totals, Some(baseline));
            for (sample, (function, _)) in batch.samples.iter().zip(samples) {
                let gains = sample.values.iter().filter(|(id, _)| *id == totals[0].growth);
                *sums.entry(*function).or_default() += gains.map(|(_, gain)| gain).sum::<i64>();
            }
            stored.push(batch);
        }
        sums
    }

    #[test]
    fn a_restart_shows_in_one_stack_even_if_the_sum_has_grown() {
        let fell = [(0, vec![("a", 10), ("b", 5)]), (1, vec![("a", 90), ("b", 4)])];
        assert_eq!(growth(&fell), [("a", 100), ("b", 9)].into());
        let vanished = [(0, vec![("a", 10), ("b", 5)]), (1, vec![("a", 90)])];
        assert_eq!(growth(&vanished), [("a", 100), ("b", 5)].into());
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(200))]

        #[test]
        fn growth_adds_up_to_the_last_total_whatever_the_order_of_arrival(
            steps in prop::collection::vec((prop::sample::select(&["a", "b", "c"][..]), 0..9i64), 1..12),
            order in Just((1..12usize).collect::<Vec<_>>()).prop_shuffle(),
            is_clock_stuck: bool,
        ) {
            let mut counts: Vec<_> = order.into_iter().filter(|count| *count <= steps.len()).collect();
            if is_clock_stuck {
                counts.sort_unstable();
            }
            let time_ns = |count: usize| if is_clock_stuck { 0 } else { count as i64 * 1_000_000_000 };
            let profiles: Vec<_> = counts.into_iter().map(|count| (time_ns(count), steps[..count].to_vec())).collect();
            let mut expected = BTreeMap::new();
            steps.iter().for_each(|(function, value)| *expected.entry(*function).or_default() += value);
            prop_assert_eq!(growth(&profiles), expected);
        }
    }
}
