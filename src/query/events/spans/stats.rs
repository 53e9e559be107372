//! Statistics of spans: from the summary for a whole session, from the blocks for a part of one.

use std::cmp::Reverse;

use serde::Deserialize;
use tracedock_analysis::SiteStats;
use tracedock_client::api::{Page, Place, StatsItem};
use tracedock_model::{Site, Times};
use utoipa::{IntoParams, ToSchema};

use super::totals::{Grouping, SpanSum, SpanTable};
use crate::error::Result;
use crate::query::engine::{Paging, Scope, View, non_empty, place};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StatsParams {
    /// Only spans with exactly this name.
    pub name: Option<String>,
    #[param(inline)]
    pub by: Option<Grouping>,
    /// Largest first, but for `name`.
    #[param(inline)]
    pub sort: Option<StatsOrder>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatsOrder {
    #[default]
    Total,
    Inclusive,
    #[serde(rename = "self")]
    Own,
    Count,
    Max,
    Name,
}

impl StatsParams {
    pub fn takes(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|wanted| wanted == name)
    }
}

impl StatsOrder {
    /// The key of a stable sort of groups that are in order of name.
    pub fn key(self, stats: &SiteStats, inclusive_ns: Option<i64>) -> Reverse<(i64, u64)> {
        Reverse(match self {
            Self::Total => (stats.durations.total_ns, stats.count),
            Self::Inclusive => (inclusive_ns.unwrap_or(stats.durations.total_ns), stats.count),
            Self::Own => (stats.self_ns, stats.count),
            Self::Count => (0, stats.count),
            Self::Max => (stats.durations.max_ns().unwrap_or(-1), stats.count),
            Self::Name => (0, 0),
        })
    }
}

pub fn stats(view: &View, params: &StatsParams, scope: &Scope, paging: &Paging) -> Result<Page<StatsItem>> {
    let grouping = params.by.unwrap_or_default();
    let table = SpanTable::new(view, scope, grouping, &[], |name| params.takes(name))?;
    let mut groups: Vec<_> = table.groups().collect();
    groups.sort_by_cached_key(|group| {
        let SpanSum { stats, inclusive_ns, .. } = table.sum(group);
        params.sort.unwrap_or_default().key(&stats, inclusive_ns)
    });
    paging.draft(groups)?.fill(&view.memory, |group| {
        let SpanSum { stats, inclusive_ns, .. } = table.sum(group);
        stats_item(view.catalog().site(group[0]), grouping, &stats, view.knows_nesting(), inclusive_ns)
    })
}

/// `site` is any of the group's.
pub fn stats_item(
    site: &Site,
    grouping: Grouping,
    stats: &SiteStats,
    knows_nesting: bool,
    inclusive_ns: Option<i64>,
) -> StatsItem {
    let has_durations = stats.durations.count > 0;
    StatsItem {
        name: site.name.clone(),
        place: match grouping {
            Grouping::Name => None,
            Grouping::Function => Some(Place { function: None, file: non_empty(&site.file), line: None }),
            Grouping::Site => Some(place(site)),
        },
        count: stats.count,
        self_ns: (knows_nesting && has_durations).then_some(stats.self_ns),
        times: Times::from(&stats.durations),
        inclusive_ns: inclusive_ns.filter(|_| has_durations),
    }
}
