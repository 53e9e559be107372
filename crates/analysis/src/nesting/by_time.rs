//! Depth and self time from nothing but starts and durations.
//!
//! A span's parent is the latest span on its track that contains it. Spans may overlap without nesting: they are then
//! siblings, and their parent's self time loses their union.

use tracedock_model::{Event, Span, TrackId};

/// A span is held until its last child has come. One that would take the held spans' attributes and stacks past this
/// size is treated as too deep.
pub const MAX_PARENT_BYTES: usize = 128 << 20;

pub struct Nester {
    /// The spans in the order that they came, which is the order that a block needs.
    rows: Vec<Span>,
    /// The rows that may still get children, outermost first.
    stack: Vec<Parent>,
    max_depth: u16,
    too_deep: u64,
}

struct Parent {
    row: usize,
    track: TrackId,
    end_ns: i64,
    /// Where the union of its children so far ends.
    covered_until_ns: i64,
    /// The heap memory of the span and its ancestors together.
    heap_bytes: usize,
}

impl Nester {
    pub fn new(max_depth: u16) -> Self {
        Self { rows: Vec::new(), stack: Vec::new(), max_depth, too_deep: 0 }
    }

    /// Takes spans in [`Span::order`].
    pub fn push(&mut self, span: Span) {
        // An open span has no end to contain anything by.
        let (Some(start_ns), Some(duration_ns)) = (span.start_ns, span.duration_ns) else { return self.pass(span) };
        let end_ns = start_ns.saturating_add(duration_ns);

        // A parent that ends before this span does gets no more children, since this span would contain them too.
        let contains =
            |parent: &Parent| parent.track == span.track && start_ns < parent.end_ns && end_ns <= parent.end_ns;
        while self.stack.pop_if(|parent| !contains(parent)).is_some() {}
        if let Some(Parent { row, covered_until_ns, .. }) = self.stack.last_mut()
            && let Some(self_ns) = &mut self.rows[*row].self_ns
        {
            *self_ns -= end_ns.saturating_sub(start_ns.max(*covered_until_ns)).max(0);
            *covered_until_ns = end_ns.max(*covered_until_ns);
        }

        let depth = self.stack.len() as u16;
        let heap_bytes = self.stack.last().map_or(0, |parent| parent.heap_bytes) + span.heap_bytes();
        if depth < self.max_depth && heap_bytes <= MAX_PARENT_BYTES {
            let row = self.rows.len();
            self.stack.push(Parent { row, track: span.track, end_ns, covered_until_ns: start_ns, heap_bytes });
        } else {
            self.too_deep += 1;
        }
        self.rows.push(span.nested(depth, duration_ns));
    }

    /// Takes a span whose depth and self time must not change.
    pub fn pass(&mut self, span: Span) {
        self.rows.push(span);
    }

    /// Replaces the contents of `done` with the spans that can get no more children.
    pub fn drain(&mut self, done: &mut Vec<Span>) {
        std::mem::swap(&mut self.rows, done);
        self.rows.clear();
        let mut rows = 0..;
        let mut parents = self.stack.iter().peekable();
        let is_parent = |_: &mut Span| rows.next().is_some_and(|row| parents.next_if(|it| it.row == row).is_some());
        self.rows.extend(done.extract_if(.., is_parent));
        self.stack.iter_mut().enumerate().for_each(|(row, parent)| parent.row = row);
    }

    /// The spans that are left, and how many of all were too deep to be parents.
    pub fn finish(self) -> (Vec<Span>, u64) {
        (self.rows, self.too_deep)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tracedock_model::SiteId;

    use super::*;

    /// Each span's depth and self time straight from the definition, a nanosecond at a time.
    fn by_definition(spans: &[Span]) -> Vec<(u16, i64)> {
        let range = |span: &Span| span.start_ns.unwrap()..span.start_ns.unwrap() + span.duration_ns.unwrap();
        let parent_of = |child: usize| {
            let inner = range(&spans[child]);
            (0..child).rfind(|&other| {
                let outer = range(&spans[other]);
                spans[other].track == spans[child].track && inner.start < outer.end && inner.end <= outer.end
            })
        };
        let nesting = |index: usize| {
            let depth = std::iter::successors(parent_of(index), |&parent| parent_of(parent)).count();
            let children: Vec<_> = (0..spans.len()).filter(|&child| parent_of(child) == Some(index)).collect();
            let uncovered =
                range(&spans[index]).filter(|ns| !children.iter().any(|&child| range(&spans[child]).contains(ns)));
            (depth as u16, uncovered.count() as i64)
        };
        (0..spans.len()).map(nesting).collect()
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(300))]

        #[test]
        fn self_time_is_duration_less_the_union_of_direct_children(
            shapes in prop::collection::vec((0..2u32, -10..30i64, 0..25i64), 0..25),
            drain_every in 1..30usize,
        ) {
            let mut spans: Vec<_> =
                shapes.into_iter().map(|(track, start, duration)| Span::new(TrackId(track), SiteId(0), start, duration)).collect();
            spans.sort_by_key(Span::order);
            (0..).zip(&mut spans).for_each(|(index, span)| span.site = SiteId(index));

            let mut nester = Nester::new(100);
            let mut done = Vec::new();
            let mut drained = Vec::new();
            for some in spans.chunks(drain_every) {
                some.iter().for_each(|span| nester.push(span.clone()));
                nester.drain(&mut drained);
                prop_assert!(drained.is_sorted_by_key(Span::order));
                done.extend(drained.iter().cloned());
            }
            let (rest, too_deep) = nester.finish();
            prop_assert_eq!(too_deep, 0);
            done.extend(rest);
            done.sort_by_key(|span| span.site);
            let got: Vec<_> = done.iter().map(|span| (span.depth.unwrap(), span.self_ns.unwrap())).collect();
            prop_assert_eq!(got, by_definition(&spans));
        }
    }

    #[test]
    fn spans_that_are_too_deep_or_too_large_to_be_parents_are_kept_and_counted() {
        for (max_depth, name_bytes) in [(2, 0), (100, MAX_PARENT_BYTES * 2 / 5)] {
            let mut nester = Nester::new(max_depth);
            for level in 0..5 {
                let mut span = Span::new(TrackId(0), SiteId(0), level, 100 - 2 * level);
                span.detail_mut().name = Some("x".repeat(name_bytes));
                nester.push(span);
            }
            let (done, too_deep) = nester.finish();
            assert_eq!(too_deep, 3);
            assert_eq!(done.iter().map(|span| span.depth.unwrap()).collect::<Vec<_>>(), [0, 1, 2, 2, 2]);
        }
    }
}
