//! The time that a sum of durations counts more than once, because spans lie inside others of their kind.

use std::io;

use foldhash::HashMap;
use tracedock_model::{SiteId, Span, TrackId};

use super::track_order::scan_lanes;
use crate::{Linker, Recording};

/// The memory of an entry in the table of outermost spans, including the hash table's spare room.
const ENTRY_BYTES: usize = 3 * size_of::<((TrackId, SiteId), Outermost)>();

#[derive(Clone, Copy)]
struct Outermost {
    end_ns: i64,
    depth: Option<u16>,
}

/// Whether one of some spans may lie inside another, as far as their sums tell. If none can, their inclusive time is
/// their total. While their nesting is unknown, `self_ns` is `None` and `is_at_one_depth` is false.
pub fn may_recurse(spans: u64, total_ns: i64, self_ns: Option<i64>, is_at_one_depth: bool) -> bool {
    spans > 1 && !is_at_one_depth && self_ns != Some(total_ns)
}

/// For each site, the sum of the durations of its spans that lie inside another span of their group.
///
/// `groups` is indexed by site id, and names each group by one of its sites. Sites with no group are passed over.
/// So is a span for which `duration_ns` gives nothing.
pub fn recursive_ns(
    recording: &dyn Recording,
    groups: &[Option<SiteId>],
    duration_ns: impl Fn(&Span) -> Option<i64>,
) -> io::Result<Vec<i64>> {
    let mut sums = vec![0i64; groups.len()];
    let mut add = |span: &Span, duration_ns: i64| {
        let sum = &mut sums[span.site.0 as usize];
        *sum = sum.saturating_add(duration_ns);
    };
    let group_of = |site: SiteId| groups[site.0 as usize];

    let mut outermost = HashMap::<(TrackId, SiteId), Outermost>::default();
    let is_wanted = |span: &Span| group_of(span.site).is_some();
    scan_lanes(recording, is_wanted, |_, span| {
        let (Some(start_ns), Some(duration_ns), Some(group)) = (span.start_ns, duration_ns(span), group_of(span.site))
        else {
            return Ok(());
        };
        let inner = Outermost { end_ns: start_ns.saturating_add(duration_ns), depth: span.depth };
        match outermost.get_mut(&(span.track, group)) {
            Some(outer) if outer.encloses(inner) => add(span, duration_ns),
            Some(outer) => *outer = inner,
            None => {
                outermost.insert((span.track, group), inner);
                recording.make_room(outermost.len().next_power_of_two() * ENTRY_BYTES)?;
            }
        }
        Ok(())
    })?;

    // Distributed traces overlap without nesting, so there a span must be a descendant as well as lie within the other.
    let mut times = Vec::new();
    let visit = &mut |span: Span, stack: &[SiteId]| {
        let callers = &stack[..stack.len() - 1];
        let own =
            span.start_ns.zip(span.duration_ns).map(|(start_ns, time_ns)| (start_ns, start_ns.saturating_add(time_ns)));
        times.resize(callers.len(), None);
        let is_within = |outer: &Option<(i64, i64)>| {
            outer.zip(own).is_some_and(|(outer, own)| outer.0 <= own.0 && own.1 <= outer.1)
        };
        if let Some(group) = group_of(span.site)
            && callers.iter().zip(&times).any(|(&caller, outer)| group_of(caller) == Some(group) && is_within(outer))
        {
            add(&span, span.duration_ns.unwrap_or(0));
        }
        times.push(own);
        Ok(())
    };
    if let Some(linker) = Linker::of(recording, |span| span)? {
        linker.finish(visit)?;
    }
    Ok(sums)
}

impl Outermost {
    /// `inner` must start no earlier. Two spans at one depth, as on a GPU queue, overlap without nesting.
    fn encloses(self, inner: Self) -> bool {
        inner.end_ns <= self.end_ns && self.depth.zip(inner.depth).is_none_or(|(outer, inner)| outer < inner)
    }
}
