//! How the durations of one name's spans are spread.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{Durations, Histogram};
use tracedock_model::Times;
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Result};
use crate::query::engine::{Scope, View, within};
use crate::query::events::spans::totals::by_site;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistogramParams {
    /// The spans' exact name, as statistics give it.
    pub name: String,
    /// The most buckets to return.
    #[param(default = 50, minimum = 1, maximum = 1000)]
    pub buckets: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct DurationHistogram {
    pub name: String,
    /// Completed spans with a known duration.
    pub count: u64,
    #[serde(flatten)]
    pub times: Times,
    /// Adjoining buckets on a logarithmic scale, empty ones included.
    pub items: Vec<DurationBucket>,
}

/// The exact number of spans that took at least `from_ns` and less than `to_ns`.
#[derive(Serialize, ToSchema)]
pub struct DurationBucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

pub fn histogram(view: &View, params: HistogramParams, scope: &Scope) -> Result<DurationHistogram> {
    let HistogramParams { name, buckets } = params;
    let buckets = within("buckets", buckets.unwrap_or(50), 1..=1000)?;
    if !view.catalog().sites().any(|(_, site)| site.name == name) {
        return Err(Code::NotFound
            .with(format!("the session has no span named {name:?}"))
            .hint("GET /api/v1/sessions/{id}/stats lists them"));
    }
    let sites = by_site(view, &scope.resolve(view)?)?;
    let mut durations = Durations::default();
    for (_, stats) in view.catalog().sites().zip(sites.iter()).filter(|((_, site), _)| site.name == name) {
        durations.merge(&stats.durations);
    }
    let items = spread(&durations, buckets);
    Ok(DurationHistogram { name, count: durations.count, times: Times::from(&durations), items })
}

fn spread(durations: &Durations, buckets: u16) -> Vec<DurationBucket> {
    let Some((min_ns, max_ns)) = durations.min_ns().zip(durations.max_ns()) else { return Vec::new() };
    let min_ns = min_ns as u64;
    let max_ns = max_ns as u64;
    // Each edge is estimated as a float and then moved to an edge of the stored histogram, which keeps the counts
    // exact.
    let low = min_ns.max(1) as f64;
    let high = max_ns as f64 + 1.0;
    let edge = |index| Histogram::bucket_start((low * (high / low).powf(f64::from(index) / f64::from(buckets))) as u64);
    let inner = (1..buckets).map(edge).filter(|edge_ns| (min_ns + 1..=max_ns).contains(edge_ns));
    let edges = [min_ns].into_iter().chain(inner).chain([max_ns + 1]).dedup();

    let mut items: Vec<_> =
        edges.tuple_windows().map(|(from_ns, to_ns)| DurationBucket { from_ns, to_ns, count: 0 }).collect();
    for (value, count) in durations.histogram.values() {
        let index = items.partition_point(|item| item.to_ns <= value.min(max_ns));
        items[index].count += count;
    }
    items
}
