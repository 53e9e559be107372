//! Statistics of spans: from the summary for a whole session, from the blocks for a part of one.

use std::cmp::Reverse;

use serde::Deserialize;
use tracedock_client::api::{Page, Place, StatsItem};
use tracedock_model::Times;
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

pub fn stats(view: &View, params: &StatsParams, scope: &Scope, paging: &Paging) -> Result<Page<StatsItem>> {
    let grouping = params.by.unwrap_or_default();
    let is_wanted = |name: &str| params.name.as_ref().is_none_or(|wanted| wanted == name);
    let table = SpanTable::new(view, scope, grouping, &[], is_wanted)?;
    let mut groups: Vec<_> = table.groups().collect();
    groups.sort_by_cached_key(|group| {
        let SpanSum { stats, inclusive_ns, .. } = table.sum(group);
        Reverse(match params.sort.unwrap_or_default() {
            StatsOrder::Total => (stats.durations.total_ns, stats.count),
            StatsOrder::Inclusive => (inclusive_ns.unwrap_or(stats.durations.total_ns), stats.count),
            StatsOrder::Own => (stats.self_ns, stats.count),
            StatsOrder::Count => (0, stats.count),
            StatsOrder::Max => (stats.durations.max_ns().unwrap_or(-1), stats.count),
            StatsOrder::Name => (0, 0),
        })
    });
    paging.draft(groups)?.fill(&view.memory, |group| {
        let site = view.catalog().site(group[0]);
        let SpanSum { stats, inclusive_ns, .. } = table.sum(group);
        StatsItem {
            name: site.name.clone(),
            place: match grouping {
                Grouping::Name => None,
                Grouping::Function => Some(Place { function: None, file: non_empty(&site.file), line: None }),
                Grouping::Site => Some(place(site)),
            },
            count: stats.count,
            self_ns: (view.knows_nesting() && stats.durations.count > 0).then_some(stats.self_ns),
            times: Times::from(&stats.durations),
            inclusive_ns,
        }
    })
}
