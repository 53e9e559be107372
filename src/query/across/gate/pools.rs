//! Whether memory has grown: each pool's peak, and what it never freed.

use std::collections::BTreeMap;

use super::answer::Judgement;
use super::cause::Finding;
use super::params::Rules;
use super::series::{DEVIATIONS, Series};
use crate::error::Result;
use crate::model::Stat;
use crate::query::View;
use crate::query::across::subject::Subject;
use crate::query::memory::pool_sizes;

/// A counter of bytes whose name starts with this follows memory in use, as Scalene's `memory_footprint` does.
const MEMORY: &str = "memory";
/// Less growth matters to nobody.
const MIN_BYTES: f64 = 1024.0;

#[derive(Default)]
struct Pool {
    peak: Series,
    /// It is empty for a counter with no allocations.
    leak: Series,
}

pub struct Pools<'a> {
    rules: &'a Rules<'a>,
    pools: BTreeMap<String, Pool>,
}

/// The peak and the leak of each pool or counter of memory.
fn sizes(view: &View) -> Result<BTreeMap<String, [Option<f64>; 2]>> {
    let counters = view.contents.counters_by_name().into_iter();
    let counters = counters.filter(|(name, (unit, _))| name.starts_with(MEMORY) && *unit == "bytes");
    let counters = counters.map(|(name, (_, stats))| (name.to_owned(), [Some(stats.max), None]));
    let pools = pool_sizes(view)?.into_iter();
    let pools =
        pools.map(|pool| (pool.name, [pool.peak_bytes, Some(pool.live_bytes)].map(|bytes| Some(bytes? as f64))));
    Ok(counters.chain(pools).collect())
}

impl<'a> Pools<'a> {
    pub fn of(view: &View, rules: &'a Rules) -> Result<Self> {
        let mut pools = BTreeMap::<_, Pool>::new();
        for (name, sizes) in sizes(view)?.into_iter().filter(|(name, _)| rules.admits(name)) {
            view.memory.keep(
                2 * (size_of::<Finding>() + size_of::<Pool>() + 2 * (name.len() + rules.last * size_of::<f64>())),
            )?;
            let pool = pools.entry(name).or_default();
            [pool.peak.head, pool.leak.head] = sizes;
        }
        Ok(Self { rules, pools })
    }

    /// More frames leak more, which also raises the peak.
    pub fn add_baseline(&mut self, view: &View, scale: f64) -> Result<()> {
        if self.pools.is_empty() {
            return Ok(());
        }
        for (name, [peak, leak]) in sizes(view)? {
            let Some(pool) = self.pools.get_mut(&name) else { continue };
            let further_leak = leak.unwrap_or(0.0) * (scale - 1.0);
            pool.peak.baselines.extend(peak.map(|peak| peak + further_leak));
            pool.leak.baselines.extend(leak.map(|leak| leak + further_leak));
        }
        Ok(())
    }

    pub fn judge(&self) -> Vec<Finding> {
        let all_peaks: f64 = self.pools.values().filter_map(|pool| pool.peak.head).sum();
        let mut findings = Vec::new();
        for (name, Pool { peak, leak }) in &self.pools {
            let kind = if leak.head.is_some() { Subject::Pool } else { Subject::Counter };
            // A leak grows for as long as the program runs, so it is not weighed against the peak.
            for (stat, series, whole) in [(Stat::Peak, peak, all_peaks), (Stat::Leak, leak, 0.0)] {
                findings.extend(series.head.map(|_| self.judge_figure(name, kind, stat, series, whole)));
            }
        }
        findings
    }

    fn judge_figure(&self, name: &str, kind: Subject, stat: Stat, series: &Series, whole: f64) -> Finding {
        let rules = self.rules;
        // Memory grows in steps, so a size that a few baselines reach says more than their deviation.
        let reached = series.fraction(series.ceiling() - series.base().unwrap_or(0.0));
        let noise = series.allowed(rules, DEVIATIONS).max(reached + rules.max_regression);
        let slight_bytes = if rules.min_share > 0.0 { MIN_BYTES.max(rules.min_share * whole) } else { 0.0 };
        let (verdict, allowed) = series.verdict(rules, noise, series.fraction(slight_bytes));
        let mut item = Judgement::of(stat, series, verdict, allowed).into_item(name, kind, "bytes");
        item.baselines = series.baselines.len();
        let added = series.added();
        Finding { item, added, own_added: added, size: series.head.unwrap_or(0.0), is_inconclusive: false }
    }
}
