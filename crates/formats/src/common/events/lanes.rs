//! Spreads a track's spans over lanes in which they nest, for exports whose viewers cannot show partial overlaps.

use tracedock_model::Span;

/// The most lanes for one track. An export has to find another place for a span that fits in none.
const MAX_LANES: usize = 32;
/// The least room that a span with no start takes when such spans are laid end to end.
pub const MIN_UNTIMED_NS: i64 = 1000;

/// The lanes of one track. Its spans must be placed in [`Span::order`].
pub struct Lanes {
    /// For each lane, the start and end of the spans that are still open there, outermost first.
    stacks: Vec<Vec<(i64, i64)>>,
    /// Spans with no start are laid end to end, and this is where the next one goes.
    untimed_ns: i64,
}

pub struct Place {
    /// Lanes come into use in order, from 0. `None` if all are taken.
    pub lane: Option<usize>,
    pub start_ns: i64,
    /// `i64::MAX` for an open span.
    pub end_ns: i64,
}

impl Lanes {
    /// Spans with no start are placed from `first_ns` on.
    pub fn new(first_ns: i64) -> Self {
        Self { stacks: Vec::new(), untimed_ns: first_ns }
    }

    /// Puts the span in the lane where it nests most tightly, or else in a free one.
    pub fn place(&mut self, span: &Span) -> Place {
        let duration_ns = span.duration_ns.unwrap_or(0);
        let start_ns = span.start_ns.unwrap_or(self.untimed_ns);
        if span.start_ns.is_none() {
            self.untimed_ns = start_ns.saturating_add(duration_ns.max(MIN_UNTIMED_NS));
        }
        let end_ns = if span.open { i64::MAX } else { start_ns.saturating_add(duration_ns) };

        // A span at depth 0 is part of no other, even of one that covers it.
        let enclosing = self.enclosing(start_ns, end_ns).filter(|_| span.depth != Some(0));
        let lane = enclosing.or_else(|| self.stacks.iter().position(Vec::is_empty)).unwrap_or(self.stacks.len());
        if lane == MAX_LANES {
            return Place { lane: None, start_ns, end_ns };
        }
        self.stacks.resize_with(self.stacks.len().max(lane + 1), Vec::new);
        self.stacks[lane].push((start_ns, end_ns));
        Place { lane: Some(lane), start_ns, end_ns }
    }

    /// The lane whose innermost span covers this time range and began last. No later call may give an earlier start.
    pub fn enclosing(&mut self, start_ns: i64, end_ns: i64) -> Option<usize> {
        let mut tightest = None;
        for (lane, stack) in self.stacks.iter_mut().enumerate() {
            while stack.pop_if(|&mut (_, to_ns)| to_ns <= start_ns).is_some() {}
            let covering = stack.last().filter(|&&(from_ns, to_ns)| from_ns <= start_ns && end_ns <= to_ns);
            tightest = tightest.max(covering.map(|&(from_ns, _)| (from_ns, lane)));
        }
        tightest.map(|(_, lane)| lane)
    }
}
