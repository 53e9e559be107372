//! Nesting by parent id, for the spans on a [`TrackKind::Linked`](tracedock_model::TrackKind::Linked) track.
//!
//! Spans are sorted by trace, on disk if need be, and each trace is then linked in memory. A span whose parent is not
//! among them is a root. One with the trace, the id and the times of another was sent twice, and is left out.

use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracedock_model::{Event, SiteId, Span, TrackKind};
use tracedock_sort::{Sorter, Spill};

use crate::Recording;

const SORT_BYTES: usize = 24 << 20;
/// A larger trace is linked in parts. The spans that are still running carry over from one part to the next.
const MAX_TRACE_BYTES: usize = 32 << 20;
/// A span that would lie deeper starts again as a root.
const MAX_DEPTH: usize = 4096;

/// Takes a span that has its depth and self time, with its stack from the root down to itself.
type Visit<'a> = dyn FnMut(Span, &[SiteId]) -> io::Result<()> + 'a;

pub struct Linker {
    sorter: Sorter<SpanInTrace>,
    max_trace_bytes: usize,
}

pub struct Linked {
    /// How often a trace was too large or too deep to be linked in one piece.
    pub splits: u64,
    /// The completed spans that were left out as repeats.
    pub repeats: u64,
}

impl Default for Linker {
    fn default() -> Self {
        Self { sorter: Sorter::new(SORT_BYTES), max_trace_bytes: MAX_TRACE_BYTES }
    }
}

impl Linker {
    /// Takes the spans on a recording's linked tracks, each as `prepare` makes it. `None` if it has no such track.
    pub fn of(recording: &dyn Recording, prepare: impl Fn(Span) -> Span) -> io::Result<Option<Self>> {
        let catalog = recording.catalog();
        if catalog.tracks().all(|(_, track)| track.kind != TrackKind::Linked) {
            return Ok(None);
        }
        let mut linker = Self::default();
        let is_linked = |span: &Span| catalog.track(span.track).kind == TrackKind::Linked;
        recording.each(|span: Span| if is_linked(&span) { linker.push(prepare(span)) } else { Ok(()) })?;
        Ok(Some(linker))
    }

    /// Adds a span. If it has a self time already, that is kept.
    pub fn push(&mut self, span: Span) -> io::Result<()> {
        self.sorter.push(&SpanInTrace(trace_of(&span), span))
    }

    pub fn finish(self, visit: &mut Visit) -> io::Result<Linked> {
        let mut trace = Trace::default();
        let mut previous = None;
        let mut repeats = 0;
        for traced in self.sorter.finish()? {
            let traced = traced?;
            let key @ (id, _, _, span_id) = traced.key();
            let SpanInTrace(_, span) = traced;
            let before = previous.replace(key);
            // A span that a range has clipped is marked as open, and has a duration all the same.
            let is_running = span.open && span.duration_ns.is_none();
            // Only within a trace is an id known to be unique.
            if before == Some(key) && id != 0 && span_id.is_some() && !is_running {
                repeats += 1;
                continue;
            }
            if before.is_none_or(|(before, ..)| before != id) {
                trace.flush(None, visit)?;
            } else if trace.bytes >= self.max_trace_bytes {
                trace.splits += 1;
                trace.flush(span.start_ns, visit)?;
                if trace.bytes >= self.max_trace_bytes / 2 {
                    trace.flush(None, visit)?;
                }
            }
            trace.add(Node { span, children_ns: 0, covered_until_ns: i64::MIN, is_counted: false });
        }
        trace.flush(None, visit)?;
        Ok(Linked { splits: trace.splits, repeats })
    }
}

/// The id of the span's trace, or 0 if it names none.
pub fn trace_of(span: &Span) -> u128 {
    #[derive(Deserialize)]
    struct Named<'a> {
        trace_id: &'a str,
    }
    let named = span.detail.as_ref().and_then(|detail| serde_json::from_str(detail.attributes.as_json()).ok());
    named.and_then(|Named { trace_id }| u128::from_str_radix(trace_id, 16).ok()).unwrap_or(0)
}

#[derive(Default)]
struct Trace {
    /// In the order of their starts.
    nodes: Vec<Node>,
    bytes: usize,
    splits: u64,
}

struct Node {
    span: Span,
    /// The time within the span that its children so far cover, and where that cover ends.
    children_ns: i64,
    covered_until_ns: i64,
    /// The span has been added to its parent's `children_ns`, in this part of the trace or an earlier one.
    is_counted: bool,
}

impl Node {
    fn extent(&self) -> Option<(i64, i64)> {
        let start_ns = self.span.start_ns?;
        Some((start_ns, start_ns.saturating_add(self.span.duration_ns?)))
    }

    fn cover(&mut self, (start_ns, end_ns): (i64, i64)) {
        let Some((own_start_ns, own_end_ns)) = self.extent() else { return };
        let start_ns = start_ns.max(own_start_ns).max(self.covered_until_ns);
        let end_ns = end_ns.min(own_end_ns);
        if start_ns < end_ns {
            self.children_ns += end_ns - start_ns;
            self.covered_until_ns = end_ns;
        }
    }
}

impl Trace {
    fn add(&mut self, node: Node) {
        self.bytes += size_of::<Node>() + node.span.heap_bytes();
        self.nodes.push(node);
    }

    /// Finds each span's parent, and adds the span to the time that the parent's children cover.
    fn link(&mut self) -> Vec<Option<usize>> {
        let ids =
            self.nodes.iter().enumerate().filter_map(|(index, node)| Some((node.span.detail.as_ref()?.id?, index)));
        let by_id: HashMap<u64, usize> = ids.collect();
        let mut parents = Vec::with_capacity(self.nodes.len());
        for index in 0..self.nodes.len() {
            let child = &mut self.nodes[index];
            let parent = child.span.detail.as_ref().and_then(|detail| by_id.get(&detail.parent_id?).copied());
            let parent = parent.filter(|parent| *parent != index);
            if let (Some(parent), Some(extent)) = (parent, child.extent())
                && !std::mem::replace(&mut child.is_counted, true)
            {
                self.nodes[parent].cover(extent);
            }
            parents.push(parent);
        }
        parents
    }

    /// Hands over every span but those that are running at `now_ns`, and their ancestors.
    fn flush(&mut self, now_ns: Option<i64>, visit: &mut Visit) -> io::Result<()> {
        let parents = self.link();
        let mut children = vec![Vec::new(); parents.len()];
        let mut stays = vec![false; parents.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            parents[index].into_iter().for_each(|parent| children[parent].push(index));
            let is_running = now_ns.zip(node.extent()).is_some_and(|(now_ns, (_, end_ns))| end_ns > now_ns);
            let mut next = is_running.then_some(index);
            while let Some(index) = next.filter(|index| !stays[*index]) {
                stays[index] = true;
                next = parents[index];
            }
        }

        let mut is_seen = vec![false; parents.len()];
        let mut stack = Vec::new();
        let mut waiting = Vec::new();
        // A span that no root leads to lies too deep or in a loop of parents, and becomes a root in the second round.
        for root in (0..parents.len()).filter(|index| parents[*index].is_none()).chain(0..parents.len()) {
            waiting.push((root, 0));
            while let Some((index, depth)) = waiting.pop() {
                if std::mem::replace(&mut is_seen[index], true) {
                    continue;
                }
                let Node { span, children_ns, .. } = &mut self.nodes[index];
                stack.truncate(depth);
                stack.push(span.site);
                if depth + 1 < MAX_DEPTH {
                    waiting.extend(children[index].iter().map(|&child| (child, depth + 1)));
                } else {
                    self.splits += children[index].len() as u64;
                }
                if !stays[index] {
                    let self_ns = span.self_ns.or(span.duration_ns.map(|duration_ns| duration_ns - *children_ns));
                    visit(Span { self_ns, depth: Some(depth as u16), ..std::mem::take(span) }, &stack)?;
                }
            }
        }

        self.bytes = 0;
        let nodes = std::mem::take(&mut self.nodes).into_iter().zip(stays);
        nodes.filter(|(_, stays)| *stays).for_each(|(node, _)| self.add(node));
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct SpanInTrace(u128, Span);

impl Spill for SpanInTrace {
    type Key = (u128, Option<i64>, i64, Option<u64>);

    fn key(&self) -> Self::Key {
        let (_, start_ns, longest_first, _) = self.1.order();
        (self.0, start_ns, longest_first, self.1.detail.as_ref().and_then(|detail| detail.id))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tracedock_model::{Attributes, TrackId};

    use super::*;

    fn span(trace: u8, id: usize, parent: Option<usize>, start_ns: i64, duration_ns: i64) -> Span {
        let mut span = Span::new(TrackId(0), SiteId(id as u32), start_ns, duration_ns)
            .with_attributes(Attributes::new().with("trace_id", format!("{trace:032x}")));
        span.detail_mut().id = Some(id as u64);
        span.detail_mut().parent_id = parent.map(|parent| parent as u64);
        span
    }

    /// Each span's stack and self time, in the order of their ids.
    fn link(spans: impl IntoIterator<Item = Span>, max_trace_bytes: usize) -> (Vec<(Vec<u32>, i64)>, u64) {
        let mut linker = Linker { max_trace_bytes, ..Linker::default() };
        let mut linked = Vec::new();
        spans.into_iter().for_each(|span| linker.push(span).unwrap());
        let outcome = linker.finish(&mut |span, stack| {
            assert_eq!(span.depth, Some(stack.len() as u16 - 1));
            linked.push((stack.iter().map(|site| site.0).collect::<Vec<_>>(), span.self_ns.unwrap()));
            Ok(())
        });
        linked.sort_by_key(|(stack, _)| stack.last().copied());
        (linked, outcome.unwrap().splits)
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(200))]

        #[test]
        fn self_time_is_duration_less_the_union_of_the_children_in_the_same_trace(
            shapes in prop::collection::vec((0..2u8, 0..20usize, -10..30i64, 0..25i64), 0..20),
        ) {
            let named = |id: usize| Some(shapes[id].1).filter(|parent| *parent < id);
            let parent = |id: usize| named(id).filter(|parent| shapes[*parent].0 == shapes[id].0);
            let times = |id: usize| shapes[id].2..shapes[id].2 + shapes[id].3;
            let expected = (0..shapes.len()).map(|id| {
                let mut stack: Vec<_> = std::iter::successors(Some(id), |id| parent(*id)).map(|id| id as u32).collect();
                stack.reverse();
                let is_covered = |ns: &i64| (0..shapes.len()).any(|child| parent(child) == Some(id) && times(child).contains(ns));
                (stack, times(id).filter(|ns| !is_covered(ns)).count() as i64)
            });
            let spans = (0..shapes.len()).map(|id| span(shapes[id].0, id, named(id), shapes[id].2, shapes[id].3));
            prop_assert_eq!(link(spans, MAX_TRACE_BYTES), (expected.collect(), 0));
        }
    }

    #[test]
    fn a_trace_that_outgrows_memory_keeps_its_running_ancestors() {
        let outer = [span(1, 0, None, 0, 10_000), span(1, 1, Some(0), 1, 5000)];
        let leaves = (2..502).map(|id| span(1, id, Some(1), id as i64 * 5, 3));
        let (linked, splits) = link(outer.into_iter().chain(leaves), 4000);
        assert!(splits > 10);
        assert_eq!(linked[..2], [(vec![0], 5000), (vec![0, 1], 3500)]);
        assert_eq!(linked[2..], (2..502).map(|id| (vec![0, 1, id], 3)).collect::<Vec<_>>());
    }

    #[test]
    fn a_span_is_a_repeat_only_within_a_trace() {
        let kept = |trace| link([span(trace, 0, None, 0, 5), span(trace, 0, None, 0, 5)], MAX_TRACE_BYTES).0.len();
        assert_eq!([kept(1), kept(0)], [1, 2]);
    }

    #[test]
    fn a_loop_of_parents_loses_no_span() {
        let spans = [span(1, 0, Some(1), 0, 5), span(1, 1, Some(0), 10, 5), span(1, 2, Some(2), 0, 5)];
        assert_eq!(link(spans, MAX_TRACE_BYTES).0, [(vec![0], 5), (vec![0, 1], 5), (vec![2], 5)]);
    }
}
