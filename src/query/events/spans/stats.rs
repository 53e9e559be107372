//! Statistics of spans: from the summary for a whole session, from the blocks for a part of one.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::Deserialize;
use tracedock_analysis::SiteStats;
use tracedock_blocks::BlockInfo;
use tracedock_client::api::{Page, Place, StatsItem};
use tracedock_model::{Span, Times};
use utoipa::{IntoParams, ToSchema};

use super::totals::{SpanSum, SpanTable};
use crate::error::Result;
use crate::query::engine::scope::Window;
use crate::query::engine::view::{known, place};
use crate::query::{Paging, Scope, View};

/// Each thread of a scan has a table of all the sites.
const MAX_THREADS: usize = 4;
/// A session whose table is larger than this is scanned by one thread.
const MAX_SHARED_TABLE_BYTES: usize = 16 << 20;
const MIN_BLOCKS_PER_THREAD: usize = 4;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Name,
    /// By name and file.
    Function,
    /// By name, function, file and line.
    Site,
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

/// The completed spans in the window, indexed by site id.
pub fn by_site<'a>(view: &'a View, window: &Window) -> Result<Cow<'a, [SiteStats]>> {
    if window.is_everything() {
        return Ok(Cow::Borrowed(&view.summary().sites));
    }
    let blocks: Vec<_> = view.blocks::<Span>().filter(|block| window.touches::<Span>(block)).collect();
    let gather = |blocks: &[&BlockInfo]| {
        let mut sites = vec![SiteStats::default(); view.catalog().sites().len()];
        for block in blocks {
            view.each_span(
                block,
                #[inline(always)]
                |span| {
                    if let Some(site) =
                        sites.get_mut(span.site.0 as usize).filter(|_| !span.open && window.admits(&span))
                    {
                        site.record(&span);
                    }
                },
            )?;
        }
        Result::<_>::Ok(sites)
    };
    // No table outgrows that of the whole session.
    let table_bytes = view.summary().weight().max(view.catalog().sites().len() * size_of::<SiteStats>());
    let max_threads = if table_bytes > MAX_SHARED_TABLE_BYTES { 1 } else { MAX_THREADS };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(max_threads);
    let mut shares = blocks.chunks(blocks.len().div_ceil(threads).max(MIN_BLOCKS_PER_THREAD));
    let threads = shares.len().max(1);
    view.share_among(threads);
    view.make_room(threads * table_bytes)?;
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares.map(|share| scope.spawn(move || gather(share))).collect();
        let mut sites = gather(own)?;
        for other in others {
            let other = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            sites.iter_mut().zip(&other).for_each(|(site, other)| site.merge(other));
        }
        Ok(Cow::Owned(sites))
    })
}

pub fn stats(view: &View, params: &StatsParams, scope: &Scope, paging: &Paging) -> Result<Page<StatsItem>> {
    let grouping = params.by.unwrap_or_default();
    let table =
        SpanTable::ended(view, scope, grouping, |name| params.name.as_ref().is_none_or(|wanted| wanted == name))?;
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
    let knows_nesting = view.summary().spans_awaiting_nesting == 0;
    paging.draft(groups)?.fill(&view.memory, |group| {
        let site = view.catalog().site(group[0]);
        let SpanSum { stats, inclusive_ns, .. } = table.sum(group);
        StatsItem {
            name: site.name.clone(),
            place: match grouping {
                Grouping::Name => None,
                Grouping::Function => Some(Place { function: None, file: known(&site.file), line: None }),
                Grouping::Site => Some(place(site)),
            },
            count: stats.count,
            self_ns: (knows_nesting && stats.durations.count > 0).then_some(stats.self_ns),
            times: Times::from(&stats.durations),
            inclusive_ns,
        }
    })
}
