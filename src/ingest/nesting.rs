//! Depth and self time from nothing but starts and durations.
//!
//! A span's parent is the latest span on its track that contains it. Spans may overlap without nesting: they are then
//! siblings, and their parent's self time loses their union.

use crate::model::Span;

pub struct Nester {
    /// The spans that may still get children, outermost first.
    stack: Vec<Parent>,
    max_depth: u16,
    too_deep: u64,
}

struct Parent {
    span: Span,
    end_ns: i64,
    /// Where the union of its children so far ends.
    covered_until_ns: i64,
}

impl Nester {
    pub fn new(max_depth: u16) -> Self {
        Self { stack: Vec::new(), max_depth, too_deep: 0 }
    }

    /// Takes spans in [`Span::order`], and puts each in `done` once it can get no more children.
    pub fn push(&mut self, mut span: Span, done: &mut Vec<Span>) {
        // An open span has no end to contain anything by.
        let (Some(start_ns), Some(duration_ns)) = (span.start_ns, span.duration_ns) else { return done.push(span) };
        let end_ns = start_ns.saturating_add(duration_ns);

        // A span that this one outlasts is finished: whatever later lies inside that lies inside this one too.
        let contains =
            |parent: &Parent| parent.span.track == span.track && start_ns < parent.end_ns && end_ns <= parent.end_ns;
        while let Some(finished) = self.stack.pop_if(|parent| !contains(parent)) {
            done.push(finished.span);
        }
        if let Some(Parent { span: Span { self_ns: Some(self_ns), .. }, covered_until_ns, .. }) = self.stack.last_mut()
        {
            *self_ns -= end_ns.saturating_sub(start_ns.max(*covered_until_ns)).max(0);
            *covered_until_ns = end_ns.max(*covered_until_ns);
        }

        span = span.nested(self.stack.len() as u16, duration_ns);
        if self.stack.len() < self.max_depth.into() {
            self.stack.push(Parent { span, end_ns, covered_until_ns: start_ns });
        } else {
            self.too_deep += 1;
            done.push(span);
        }
    }

    /// Gives the number of spans that were too deep to be parents.
    pub fn finish(self, done: &mut Vec<Span>) -> u64 {
        done.extend(self.stack.into_iter().rev().map(|parent| parent.span));
        self.too_deep
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{SiteId, TrackId};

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
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn self_time_is_duration_less_the_union_of_direct_children(
            shapes in prop::collection::vec((0..2u32, -10..30i64, 0..25i64), 0..25),
        ) {
            let mut spans: Vec<_> =
                shapes.into_iter().map(|(track, start, duration)| Span::new(TrackId(track), SiteId(0), start, duration)).collect();
            spans.sort_by_key(Span::order);
            (0..).zip(&mut spans).for_each(|(index, span)| span.site = SiteId(index));

            let (mut nester, mut done) = (Nester::new(100), Vec::new());
            spans.iter().for_each(|span| nester.push(span.clone(), &mut done));
            prop_assert_eq!(nester.finish(&mut done), 0);
            done.sort_by_key(|span| span.site);
            let got: Vec<_> = done.iter().map(|span| (span.depth.unwrap(), span.self_ns.unwrap())).collect();
            prop_assert_eq!(got, by_definition(&spans));
        }
    }

    #[test]
    fn spans_past_the_depth_limit_are_kept_and_counted() {
        let (mut nester, mut done) = (Nester::new(2), Vec::new());
        (0..5).for_each(|level| nester.push(Span::new(TrackId(0), SiteId(0), level, 100 - 2 * level), &mut done));
        assert_eq!(nester.finish(&mut done), 3);
        assert_eq!(done.iter().map(|span| span.depth.unwrap()).collect::<Vec<_>>(), [2, 2, 2, 1, 0]);
    }
}
