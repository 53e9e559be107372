//! Statistics of the spans of several sessions. Durations stay as each session measured them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use tracedock_analysis::SiteStats;
use tracedock_blocks::BlockInfo;
use tracedock_client::api::CombinedStats;
use tracedock_model::{Site, SiteId, Span, State, TrackId};

use super::alignment::Placement;
use super::choice::Choice;
use super::members::{Member, Members, scope_within};
use super::tracks::Tracks;
use crate::error::Result;
use crate::query::engine::{Paging, Reader, Scope, View};
use crate::query::events::spans::stats::{StatsParams, stats_item};
use crate::query::events::spans::totals::{Grouping, SpanTable};

/// About what a group takes beside its names and its histogram: in the map, and in the sorted list.
const GROUP_BYTES: usize = 256;

/// The fields of a site that the grouping goes by, in the order that groups are listed in. The others are empty.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    name: String,
    file: String,
    function: String,
    line: u32,
}

struct Sum {
    stats: SiteStats,
    knows_self_time: bool,
    inclusive_ns: Option<i64>,
}

/// Open spans never count, so work that crosses a cut counts once, in the part where it ends.
pub fn stats(
    reader: &Reader,
    choice: &Choice,
    params: &StatsParams,
    scope: &Scope,
    paging: &Paging,
) -> Result<CombinedStats> {
    let members = Members::choose(reader, choice)?;
    let (from_ns, to_ns) = members.narrow(scope.from_ns, scope.to_ns)?;
    let on_axis = Scope { from_ns, to_ns, ..Scope::default() };
    if from_ns.or(to_ns).is_some() {
        members.require_places(|member| member.counts.spans > 0 && member.range.bounds().is_some())?;
    }
    let mut tracks = Tracks::default();
    if !scope.track.is_empty() {
        members.sessions.iter().try_for_each(|member| tracks.add(&members, member, &member.open(reader)?))?;
        tracks.choose(&members, &scope.track)?;
    }

    let grouping = params.by.unwrap_or_default();
    let mut sums = BTreeMap::new();
    for (position, member) in members.sessions.iter().enumerate() {
        if !may_start_in(member, &on_axis) {
            continue;
        }
        let view = member.open(reader)?;
        let Some(track) = tracks.wanted_in(member, &view) else { continue };
        let scope = scope_within(member.placement.unwrap_or(Placement::UNMOVED), &on_axis, track);
        let table = SpanTable::new(&view, &scope, grouping, &[], |name| params.takes(name))?;
        add(&mut sums, &view, &table, grouping, members.sequel(position).is_some())?;
    }

    let mut groups: Vec<_> = sums.into_iter().collect();
    groups.sort_by_cached_key(|(_, sum)| params.sort.unwrap_or_default().key(&sum.stats, sum.inclusive_ns));
    let page = paging.draft(groups)?.fill(&reader.memory, |(Group { name, file, function, line }, sum)| {
        let site = Site { function, ..Site::at(name, file, line) };
        stats_item(&site, grouping, &sum.stats, sum.knows_self_time, sum.inclusive_ns)
    })?;
    Ok(CombinedStats { axis: members.describe(), items: page.items, next_cursor: page.next_cursor })
}

/// Whether a span of the session may start in the range. If not, the session need not be opened.
fn may_start_in(member: &Member, range: &Scope) -> bool {
    let meets = |(first_ns, last_ns): (i64, i64)| {
        range.to_ns.is_none_or(|to_ns| first_ns < to_ns) && range.from_ns.is_none_or(|from_ns| last_ns >= from_ns)
    };
    range.from_ns.or(range.to_ns).is_none()
        || member.state == State::Live
        || member.placement.unwrap_or(Placement::UNMOVED).range_on_axis(member.range).bounds().is_some_and(meets)
}

fn add(
    sums: &mut BTreeMap<Group, Sum>,
    view: &View,
    table: &SpanTable,
    grouping: Grouping,
    has_sequel: bool,
) -> Result<()> {
    let recursing = if has_sequel { names_that_recurse_across_the_cut(view, table)? } else { HashSet::default() };
    for sites in table.groups() {
        let own = table.sum(sites);
        let group = Group::of(view.catalog().site(sites[0]), grouping);
        let recurses = recursing.contains(group.name.as_str());
        let bytes_before = sums.get(&group).map(|sum| sum.stats.weight());
        if bytes_before.is_none() {
            view.memory.keep(GROUP_BYTES + group.name.len() + group.file.len() + group.function.len())?;
        }
        let empty = || Sum { stats: SiteStats::default(), knows_self_time: true, inclusive_ns: Some(0) };
        let sum = sums.entry(group).or_insert_with(empty);
        sum.stats.merge(&own.stats);
        view.memory.keep(sum.stats.weight().saturating_sub(bytes_before.unwrap_or(0)))?;
        if own.stats.durations.count > 0 {
            let own_ns = own.inclusive_ns.filter(|_| !recurses);
            sum.knows_self_time &= view.knows_nesting();
            sum.inclusive_ns = sum.inclusive_ns.zip(own_ns).map(|(sum_ns, own_ns)| sum_ns.saturating_add(own_ns));
        }
    }
    Ok(())
}

/// The names of which a completed span lies inside an open one. A later part counts the outer span whole, so the sum of
/// the parts' inclusive times would have the inner one twice.
fn names_that_recurse_across_the_cut<'a>(view: &'a View, table: &SpanTable) -> Result<HashSet<&'a str>> {
    let name_of = |site: SiteId| view.catalog().site(site).name.as_str();
    let completed: HashSet<_> = table.groups().map(|sites| name_of(sites[0])).collect();
    let mut open_since = HashMap::<(TrackId, &str), i64>::default();
    for block in view.blocks::<Span>().filter(|block| block.end_ns == i64::MAX) {
        view.each_span(block, |span| {
            if let Some(start_ns) = span.start_ns.filter(|_| span.open && completed.contains(name_of(span.site))) {
                let since_ns = open_since.entry((span.track, name_of(span.site))).or_insert(start_ns);
                *since_ns = start_ns.min(*since_ns);
            }
        })?;
    }
    let may_lie_inside = |block: &&BlockInfo| {
        open_since.iter().any(|((track, _), since_ns)| {
            block.last_position >= *since_ns && (block.first_track..=block.last_track).contains(&track.0.into())
        })
    };
    let mut recursing = HashSet::default();
    for block in view.blocks::<Span>().filter(may_lie_inside) {
        view.each_span(block, |span| {
            let since_ns = open_since.get(&(span.track, name_of(span.site)));
            if !span.open && since_ns.is_some_and(|since_ns| span.start_ns >= Some(*since_ns)) {
                recursing.insert(name_of(span.site));
            }
        })?;
    }
    Ok(recursing)
}

impl Group {
    fn of(site: &Site, grouping: Grouping) -> Self {
        let has_file = grouping != Grouping::Name;
        let has_line = grouping == Grouping::Site;
        Self {
            name: site.name.clone(),
            file: if has_file { site.file.clone() } else { String::new() },
            function: if has_line { site.function.clone() } else { String::new() },
            line: if has_line { site.line } else { 0 },
        }
    }
}
