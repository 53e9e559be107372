//! The spans of one session added up by name or by place, with recursion counted once.

use std::borrow::Cow;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use tracedock_analysis::{Extents, SiteStats, recursive_ns};
use tracedock_blocks::BlockInfo;
use tracedock_model::{SiteId, Span};
use utoipa::ToSchema;

use crate::error::Result;
use crate::query::engine::{CachedStacks, Content, Scope, Slice, View, Window, extents, open_spans};

/// A live session is queried repeatedly and cannot be cached. If it has more spans than this, an inclusive time that
/// needs a pass over them is unknown until it ends.
const MAX_LIVE_SPANS: u64 = 1 << 21;
/// The most threads of one scan, each of which has a table of all the sites.
const MAX_THREADS: usize = 4;
/// A session whose table is larger than this is scanned by one thread.
const MAX_SHARED_TABLE_BYTES: usize = 16 << 20;
const MIN_BLOCKS_PER_THREAD: usize = 4;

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

pub struct SpanTable<'a> {
    view: &'a View,
    grouping: Grouping,
    sites: Cow<'a, [SiteStats]>,
    /// How many of each site's spans are open.
    open: HashMap<SiteId, u64>,
    /// The sites that are wanted and have spans, with those of one group side by side.
    ///
    /// Only ids are sorted. A map of the statistics themselves would be as large as the session's summary.
    ids: Vec<SiteId>,
    /// The time that each site spent inside another span of its group, by site id. Empty unless the spans were read for
    /// it.
    recursive_ns: Vec<i64>,
}

/// The spans of one group.
pub struct SpanSum<'a> {
    pub stats: Cow<'a, SiteStats>,
    /// How many of them are open.
    pub open: u64,
    /// The total, less the spans that lie inside another of the group.
    pub inclusive_ns: Option<i64>,
}

impl<'a> SpanTable<'a> {
    /// Counts every open span as if it ended now. Every time of a group that has one is then a lower bound.
    pub fn so_far(view: &'a View, scope: &Scope, grouping: Grouping, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        Self::new(view, scope, grouping, &open_spans(view)?, is_wanted)
    }

    /// Adds up the spans that start in the scope: those that have ended, and those in `open`.
    pub fn new(
        view: &'a View,
        scope: &Scope,
        grouping: Grouping,
        open: &[Span],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let window = scope.resolve(view)?;
        let sites = by_site(view, &window)?;
        let mut table =
            Self { view, grouping, sites, open: HashMap::default(), ids: Vec::new(), recursive_ns: Vec::new() };
        let extents = (!open.is_empty()).then(|| extents(view, open)).transpose()?;
        if let Some(extents) = &extents {
            table.add_open(open.iter().filter(|span| window.admits(*span)), extents)?;
        }
        table.ids = table.sorted_ids(is_wanted);
        let spans: u64 = table.sites.iter().map(|stats| stats.count).sum();
        let is_affordable = view.session.ending.is_some() || spans <= MAX_LIVE_SPANS;
        if is_affordable && table.groups().any(|group| table.may_recurse(&table.stats(group))) {
            table.recursive_ns = table.find_recursion(scope, &window, extents.as_ref())?;
        }
        Ok(table)
    }

    fn add_open<'s>(&mut self, spans: impl Iterator<Item = &'s Span>, extents: &Extents) -> Result<()> {
        self.view.make_room(self.view.summary().weight())?;
        let sites = self.sites.to_mut();
        sites.resize_with(self.view.catalog().sites().len(), SiteStats::default);
        for span in spans {
            sites[span.site.0 as usize].record(&Span { duration_ns: extents.duration_ns(span), ..span.clone() });
            *self.open.entry(span.site).or_default() += 1;
        }
        Ok(())
    }

    fn key(&self, id: SiteId) -> impl Ord {
        let site = self.view.catalog().site(id);
        let file = (self.grouping != Grouping::Name).then_some(&site.file);
        (&site.name, file, (self.grouping == Grouping::Site).then_some((&site.function, site.line)))
    }

    fn sorted_ids(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<SiteId> {
        let sites = self.view.catalog().sites().zip(self.sites.iter());
        let wanted = sites.filter(|((_, site), stats)| stats.count > 0 && is_wanted(&site.name));
        wanted.map(|((id, _), _)| id).sorted_unstable_by_key(|id| self.key(*id)).collect()
    }

    fn grouped<'s>(&'s self, ids: &'s [SiteId]) -> impl Iterator<Item = &'s [SiteId]> {
        ids.chunk_by(|left, right| self.key(*left) == self.key(*right))
    }

    /// The sites of each group, in order of name.
    pub fn groups(&self) -> impl Iterator<Item = &[SiteId]> {
        self.grouped(&self.ids)
    }

    pub fn sum(&self, group: &[SiteId]) -> SpanSum<'_> {
        let stats = self.stats(group);
        let open = group.iter().filter_map(|id| self.open.get(id)).sum();
        let total_ns = (stats.durations.count > 0).then_some(stats.durations.total_ns);
        let less_recursion = |total_ns: i64, id: &SiteId| Some(total_ns - self.recursive_ns.get(id.0 as usize)?);
        let recursive = if self.may_recurse(&stats) { group } else { &[] };
        let inclusive_ns = total_ns.and_then(|total_ns| recursive.iter().try_fold(total_ns, less_recursion));
        SpanSum { stats, open, inclusive_ns }
    }

    fn stats(&self, group: &[SiteId]) -> Cow<'_, SiteStats> {
        let mut sum = Cow::Borrowed(&self.sites[group[0].0 as usize]);
        group[1..].iter().for_each(|id| sum.to_mut().merge(&self.sites[id.0 as usize]));
        sum
    }

    fn may_recurse(&self, stats: &SiteStats) -> bool {
        stats.may_recurse(self.view.knows_nesting())
    }

    /// Returns the recursive time of each site. It covers all groups and not just the wanted ones, so that it can be
    /// cached.
    fn find_recursion(&self, scope: &Scope, window: &Window, extents: Option<&Extents>) -> Result<Vec<i64>> {
        let view = self.view;
        let site_count = view.catalog().sites().len();
        let content = Content::Recursion { grouping: self.grouping as u8, counts_open_spans: extents.is_some() };
        let can_remember = window.is_everything() && view.session.ending.is_some();
        if let Some(entry) = can_remember.then(|| view.reader.stack_cache.get(&view.session, &content)).flatten() {
            let mut sums = vec![0; site_count];
            entry.stacks().for_each(|(sites, time_ns)| sums[sites[0].0 as usize] = time_ns);
            return Ok(sums);
        }

        let mut groups = vec![None; site_count];
        for group in self.grouped(&self.sorted_ids(|_| true)).filter(|group| self.may_recurse(&self.stats(group))) {
            group.iter().for_each(|id| groups[id.0 as usize] = Some(group[0]));
        }
        let duration_ns = |span: &Span| extents.map_or(span.duration_ns, |extents| extents.duration_ns(span));
        let sums = recursive_ns(&Slice::new(view, scope)?, &groups, duration_ns)?;

        let mut found = (0..).map(SiteId).zip(&sums).filter(|(_, time_ns)| **time_ns > 0);
        let entry = found.try_fold(CachedStacks::default(), |entry, (site, time_ns)| entry.with(&[site], *time_ns));
        if let Some(entry) = entry.filter(|_| can_remember) {
            view.reader.stack_cache.insert(&view.session, content, entry);
        }
        Ok(sums)
    }
}

/// The statistics of the completed spans in the window, indexed by site id.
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
                    let site = sites.get_mut(span.site.0 as usize);
                    if let Some(site) = site.filter(|_| !span.open && window.admits(&span)) {
                        site.record(&span);
                    }
                },
            )?;
        }
        Result::<_>::Ok(sites)
    };
    // No thread's table outgrows the summary of the whole session.
    let table_bytes = view.summary().weight().max(view.catalog().sites().len() * size_of::<SiteStats>());
    let max_threads = if table_bytes > MAX_SHARED_TABLE_BYTES { 1 } else { MAX_THREADS };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(max_threads);
    let mut shares = blocks.chunks(blocks.len().div_ceil(threads).max(MIN_BLOCKS_PER_THREAD));
    let threads = shares.len().max(1);
    view.set_reading_threads(threads);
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
