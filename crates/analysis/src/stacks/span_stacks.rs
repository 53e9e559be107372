//! The stacks that nested spans imply, each with its number of calls and its self time.

use std::io;

use foldhash::HashMap;
use tracedock_model::{SiteId, Span, TrackId};

use crate::nesting::parents::encloses;
use crate::nesting::track_order::scan_lanes;
use crate::{Extents, Linker, Recording, Stack};

/// After this many new stacks, all that are held are handed over, which bounds memory.
const MAX_PATHS: usize = 1 << 18;

/// Shows `visit` each stack with its calls and self time, within [`Recording::extents`]. Where there are very many, one may
/// come again.
pub fn scan(
    recording: &dyn Recording,
    by_track: bool,
    mut visit: impl FnMut(&Stack, i64, i64) -> io::Result<()>,
) -> io::Result<()> {
    let extents = &recording.extents()?;
    let mut walk = Walk { extents, lanes: Vec::new(), paths: Paths { by_track, ..Paths::default() }, limit: MAX_PATHS };
    let is_wanted = |span: &Span| !extents.has_lost_its_end(span);
    scan_lanes(recording, is_wanted, |lane, span| {
        walk.enter(lane, span);
        if walk.paths.nodes.len() < walk.limit { Ok(()) } else { walk.flush(&mut visit) }
    })?;
    for enclosing in walk.lanes.iter().flatten() {
        walk.paths.add_ended(enclosing, extents);
    }
    walk.paths.drain(&mut visit)?;
    scan_linked(recording, extents, by_track, visit)
}

/// Linked spans need a pass of their own, since [`scan_lanes`] may drop the details that hold their ids.
fn scan_linked(
    recording: &dyn Recording,
    extents: &Extents,
    by_track: bool,
    mut visit: impl FnMut(&Stack, i64, i64) -> io::Result<()>,
) -> io::Result<()> {
    // The linker works out the self time of a clipped span. `open` is reused to mark the spans that do not count as calls.
    let clip = |span: Span| match extents.clip(&span).filter(|_| !extents.is_whole(&span)) {
        Some((start_ns, end_ns)) => {
            let duration_ns = Some(end_ns - start_ns);
            Span { start_ns: Some(start_ns), duration_ns, self_ns: None, open: !extents.is_call(&span), ..span }
        }
        None => span,
    };
    let Some(mut linker) = Linker::of(recording, clip)? else { return Ok(()) };
    // A span outside the range gives its descendants their stacks, and neither time nor a call.
    recording.scan_linked_outside(&mut |span| linker.push(Span { self_ns: Some(0), open: true, ..span }))?;
    let mut stack = Stack::default();
    let linked = linker.finish(&mut |span, frames| {
        let self_ns = span.self_ns.unwrap_or(0);
        if span.open && self_ns == 0 {
            return Ok(());
        }
        stack.track = by_track.then_some(span.track);
        frames.clone_into(&mut stack.frames);
        visit(&stack, i64::from(!span.open), self_ns)
    });
    linked.map(drop)
}

struct Walk<'a> {
    extents: &'a Extents,
    /// The spans that later ones may be part of, outermost first.
    lanes: Vec<Vec<Enclosing>>,
    paths: Paths,
    /// The number of paths at which they are next flushed.
    limit: usize,
}

impl Walk<'_> {
    #[inline]
    fn enter(&mut self, lane: usize, span: &Span) {
        if lane >= self.lanes.len() {
            self.lanes.resize_with(lane + 1, Vec::new);
        }
        let lane = &mut self.lanes[lane];
        while let Some(ended) = lane.pop_if(|outer| !encloses(&outer.span, span, self.extents)) {
            self.paths.add_ended(&ended, self.extents);
        }
        let parent = lane.last_mut().map(|parent| {
            parent.add_child(span, self.extents);
            parent.path
        });
        lane.push(Enclosing::new(span, self.paths.extend(parent, span), self.extents));
    }

    fn flush(&mut self, visit: &mut impl FnMut(&Stack, i64, i64) -> io::Result<()>) -> io::Result<()> {
        self.paths.drain(visit)?;
        for lane in &mut self.lanes {
            let mut parent = None;
            for enclosing in lane {
                enclosing.path = self.paths.extend(parent, &enclosing.span);
                parent = Some(enclosing.path);
            }
        }
        self.limit = 2 * self.paths.nodes.len() + MAX_PATHS;
        Ok(())
    }
}

/// Stacks as a trie, so that a span costs one look-up however deep it is.
#[derive(Default)]
struct Paths {
    by_track: bool,
    nodes: Vec<Path>,
    /// Each node by its parent and site. An outermost span has the bitwise complement of its track in place of a parent.
    index: HashMap<(u32, SiteId), u32>,
}

struct Path {
    parent: Option<u32>,
    depth: usize,
    track: Option<TrackId>,
    site: SiteId,
    calls: i64,
    self_ns: i64,
}

impl Paths {
    #[inline]
    fn extend(&mut self, parent: Option<u32>, span: &Span) -> u32 {
        let track = self.by_track.then_some(span.track);
        let site = span.site;
        *self.index.entry((parent.unwrap_or(!track.unwrap_or_default().0), site)).or_insert_with(|| {
            let depth = parent.map_or(0, |parent| self.nodes[parent as usize].depth + 1);
            self.nodes.push(Path { parent, depth, track, site, calls: 0, self_ns: 0 });
            self.nodes.len() as u32 - 1
        })
    }

    #[inline]
    fn add_ended(&mut self, ended: &Enclosing, extents: &Extents) {
        let path = &mut self.nodes[ended.path as usize];
        path.calls += i64::from(extents.is_call(&ended.span));
        path.self_ns = path.self_ns.saturating_add(ended.self_ns(extents));
    }

    fn drain(&mut self, visit: &mut impl FnMut(&Stack, i64, i64) -> io::Result<()>) -> io::Result<()> {
        // `shown` has the node of each frame of the previous stack, so that only the frames that differ are looked up.
        let mut stack = Stack::default();
        let mut shown = Vec::new();
        for (leaf, path) in (0..).zip(&self.nodes).filter(|(_, path)| path.calls > 0 || path.self_ns > 0) {
            stack.track = path.track;
            stack.frames.resize(path.depth + 1, path.site);
            shown.resize(path.depth + 1, None);
            let mut next = Some(leaf);
            while let Some(node) = next.map(|index| &self.nodes[index as usize])
                && shown[node.depth] != next
            {
                shown[node.depth] = next;
                stack.frames[node.depth] = node.site;
                next = node.parent;
            }
            visit(&stack, path.calls, path.self_ns)?;
        }
        self.nodes.clear();
        self.index.clear();
        Ok(())
    }
}

/// A span that later ones may be part of. Until the nesting pass has run, depth and self time come from the times.
struct Enclosing {
    span: Span,
    path: u32,
    children_ns: i64,
    children_end_ns: i64,
}

impl Enclosing {
    fn new(span: &Span, path: u32, extents: &Extents) -> Self {
        Self { span: Span { detail: None, ..*span }, path, children_ns: 0, children_end_ns: extents.children_from_ns }
    }

    fn add_child(&mut self, child: &Span, extents: &Extents) {
        let Some((start_ns, end_ns)) = extents.clip(child) else { return };
        let uncovered_ns = end_ns.saturating_sub(start_ns.max(self.children_end_ns)).max(0);
        self.children_ns = self.children_ns.saturating_add(uncovered_ns);
        self.children_end_ns = self.children_end_ns.max(end_ns);
    }

    fn self_ns(&self, extents: &Extents) -> i64 {
        if extents.is_counted_later(&self.span) {
            return 0;
        }
        self.span.self_ns.filter(|_| extents.is_whole(&self.span)).unwrap_or_else(|| {
            let known_ns =
                |(start_ns, end_ns): (i64, i64)| end_ns.saturating_sub(start_ns.max(extents.children_from_ns));
            let clipped_ns = extents.clip(&self.span).map(known_ns);
            clipped_ns.or(self.span.duration_ns).unwrap_or(0).saturating_sub(self.children_ns).max(0)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use tracedock_model::{Batch, Catalog, SourceIds, Track};

    use super::*;
    use crate::testing::Loaded;

    /// Spans in the order given. Their site ids are never looked up.
    fn recording(tracks: u32, spans: Vec<Span>) -> Loaded {
        let tracks = (0..tracks).map(|id| (TrackId(id), Track { name: id.to_string(), ..Track::default() })).collect();
        let mut catalog = Catalog::default();
        catalog.adopt(&mut Batch { tracks, ..Batch::default() }, &mut SourceIds::default());
        Loaded { catalog, events: Batch { spans, ..Batch::default() }, ..Loaded::default() }
    }

    fn sums(recording: &Loaded) -> BTreeMap<(Option<TrackId>, Vec<SiteId>), (i64, i64)> {
        let mut sums = BTreeMap::new();
        let add = |stack: &Stack, calls: i64, self_ns: i64| {
            let sum = sums.entry((stack.track, stack.frames.clone())).or_insert((0, 0));
            *sum = (sum.0 + calls, sum.1 + self_ns);
            Ok(())
        };
        scan(recording, true, add).unwrap();
        sums
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(60))]

        #[test]
        fn merging_stragglers_gives_the_stacks_that_sorting_does(
            shapes in prop::collection::vec((0..3u32, 0..3u32, 0..30i64, 0..25i64), 0..40),
        ) {
            let span = |(track, site, start, duration)| Span::new(TrackId(track), SiteId(site), start, duration);
            let spans: Vec<_> = shapes.into_iter().map(span).collect();
            // With 4,097 tracks the spans are sorted instead.
            prop_assert_eq!(sums(&recording(3, spans.clone())), sums(&recording(4097, spans)));
        }
    }

    #[test]
    fn a_span_keeps_its_children_when_stacks_are_handed_over_within_it() {
        let children = MAX_PATHS as u32 + 10;
        let mut spans: Vec<_> = (1..=children).map(|n| Span::new(TrackId(0), SiteId(n), n.into(), 1)).collect();
        spans.push(Span::new(TrackId(0), SiteId(0), 0, i64::from(children) + 5));
        let mut by_depth = [(0, 0); 2];
        let add = |stack: &Stack, calls: i64, self_ns: i64| {
            assert_eq!(stack.frames[0], SiteId(0));
            let sum = &mut by_depth[stack.frames.len() - 1];
            *sum = (sum.0 + calls, sum.1 + self_ns);
            Ok(())
        };
        scan(&recording(1, spans), false, add).unwrap();
        assert_eq!(by_depth, [(1, 5), (children.into(), children.into())]);
    }
}
