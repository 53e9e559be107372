//! Whether memory has grown: each pool's peak, and what it never freed.

use std::collections::BTreeMap;

use tracedock_analysis::statistics::robust::median;
use tracedock_client::api::{GateItem, NameVerdict, Subject};
use tracedock_model::Stat;

use crate::error::Result;
use crate::query::across::gate::cause::Finding;
use crate::query::across::gate::params::Rules;
use crate::query::across::gate::series::{DEVIATIONS, Series};
use crate::query::engine::View;
use crate::query::events::memory::pool_sizes;

/// A counter of bytes whose name starts with this follows memory in use, as Scalene's `memory_footprint` does.
const MEMORY: &str = "memory";
/// Growth of fewer bytes than this is ignored.
const MIN_BYTES: f64 = 1024.0;
/// More frames may explain more memory, but growth beyond both of these bounds makes the gate unable to tell.
const MAX_UNEXPLAINED_GROWTH: f64 = 0.5;
const MAX_UNEXPLAINED_BYTES: f64 = 1024.0 * 1024.0;

#[derive(Default)]
struct Pool {
    peak: Series,
    /// This series is empty for a counter with no allocations.
    leak: Series,
    /// What each baseline would also have leaked in as many frames as the session has, if it leaks in every frame.
    further_leaks: Vec<f64>,
}

pub struct Pools<'a> {
    rules: &'a Rules<'a>,
    pools: BTreeMap<String, Pool>,
    /// The sum of the peaks in each session.
    all_peaks: Series,
}

/// The size of one pool, or of one counter of memory, in one session.
struct Size {
    peak: Option<f64>,
    leak: Option<f64>,
}

fn sizes(view: &View, rules: &Rules) -> Result<BTreeMap<String, Size>> {
    let counters = view.contents.counters_by_name().into_iter();
    let counters = counters.filter(|(name, (unit, _))| name.starts_with(MEMORY) && *unit == "bytes");
    let counters = counters.map(|(name, (_, stats))| (name.to_owned(), Size { peak: Some(stats.max), leak: None }));
    let pools = pool_sizes(view)?.into_iter().map(|pool| {
        (pool.name, Size { peak: pool.peak_bytes.map(|bytes| bytes as f64), leak: Some(pool.live_bytes as f64) })
    });
    Ok(counters.chain(pools).filter(|(name, _)| rules.admits(name)).collect())
}

fn sum_of_peaks(sizes: &BTreeMap<String, Size>) -> f64 {
    sizes.values().filter_map(|size| size.peak).sum()
}

impl<'a> Pools<'a> {
    pub fn of(view: &View, rules: &'a Rules) -> Result<Self> {
        let sizes = sizes(view, rules)?;
        let all_peaks = Series::new(sum_of_peaks(&sizes), []);
        let mut pools = BTreeMap::<_, Pool>::new();
        for (name, Size { peak, leak }) in sizes {
            let bytes = size_of::<Finding>() + size_of::<Pool>() + 3 * (name.len() + rules.last * size_of::<f64>());
            view.memory.keep(2 * bytes)?;
            let pool = pools.entry(name).or_default();
            pool.peak.head = peak;
            pool.leak.head = leak;
        }
        Ok(Self { rules, pools, all_peaks })
    }

    pub fn add_baseline(&mut self, view: &View, scale: f64) -> Result<()> {
        if self.pools.is_empty() {
            return Ok(());
        }
        let sizes = sizes(view, self.rules)?;
        self.all_peaks.baselines.push(sum_of_peaks(&sizes));
        for (name, Size { peak, leak }) in sizes {
            let Some(pool) = self.pools.get_mut(&name) else { continue };
            pool.peak.baselines.extend(peak);
            pool.leak.baselines.extend(leak);
            pool.further_leaks.extend(leak.map(|leak| leak * (scale - 1.0)));
        }
        Ok(())
    }

    pub fn judge(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (name, pool) in &self.pools {
            for (stat, series) in [(Stat::Peak, &pool.peak), (Stat::Leak, &pool.leak)] {
                findings.extend(series.head.map(|_| self.judge_figure(name, pool, stat, series)));
            }
        }
        findings
    }

    fn judge_figure(&self, name: &str, pool: &Pool, stat: Stat, series: &Series) -> Finding {
        let rules = self.rules;
        // Memory grows in steps, so a size that a few baselines reach says more than their deviation.
        let reached = series.fraction(series.ceiling() - series.base().unwrap_or(0.0));
        let noise = series.allowed(rules, DEVIATIONS).max(reached + rules.max_regression);
        let by_more_frames = series.fraction(median(pool.further_leaks.iter().copied()).unwrap_or(0.0));
        // A leak grows for as long as the program runs, so it is not weighed against the peak.
        let whole = if stat == Stat::Peak { self.all_peaks.base().unwrap_or(0.0) } else { 0.0 };
        let negligible_bytes = if rules.min_share > 0.0 { MIN_BYTES.max(rules.min_share * whole) } else { 0.0 };
        let mut judgement =
            series.judge(stat, rules, noise + by_more_frames * (1.0 + noise), series.fraction(negligible_bytes));
        let added = series.added();
        if judgement.verdict == NameVerdict::Appeared && stat == Stat::Peak && self.is_new_memory(added) {
            judgement.verdict = NameVerdict::Regressed;
        }
        let is_inconclusive = judgement.verdict == NameVerdict::Noisy
            && series.growth() > noise.max(MAX_UNEXPLAINED_GROWTH)
            && added > MAX_UNEXPLAINED_BYTES;

        let kind = if pool.leak.head.is_some() { Subject::Pool } else { Subject::Counter };
        let item = GateItem { baselines: series.baselines.len(), ..judgement.into_item(name, kind, "bytes") };
        Finding { item, added, own_added: added, size: series.head.unwrap_or(0.0), is_inconclusive }
    }

    /// Whether a new pool adds to the sum of all peaks. It may instead be an old one renamed, or the first that the
    /// program reports.
    fn is_new_memory(&self, peak: f64) -> bool {
        let all_peaks = &self.all_peaks;
        let added = peak.min(all_peaks.added());
        let is_large = added > MIN_BYTES && all_peaks.fraction(added) > all_peaks.allowed(self.rules, DEVIATIONS);
        is_large && all_peaks.base().is_some_and(|base| base > 0.0)
    }
}
