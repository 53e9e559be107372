//! How much of a span's time counts, when it is still open or reaches outside a range.

use foldhash::HashSet;
use tracedock_model::{Span, TrackId};

/// The default counts every ended span whole, and gives an open one no time.
pub struct Extents {
    /// Time before this does not count.
    pub from_ns: i64,
    /// Time from this on does not count.
    pub to_ns: i64,
    /// The time until which open spans are known to have lasted.
    pub open_until_ns: i64,
    /// Before this time a span's children are in an earlier part of the recording, so its self time cannot be worked out.
    pub children_from_ns: i64,
    /// Open spans go on in the next part of the recording, and so does the range.
    pub are_continued: bool,
    /// The tracks that the nesting pass has worked on. It leaves open spans out, so their children have a depth of 0.
    pub inferred_tracks: HashSet<TrackId>,
    /// The tracks and starts of open spans that began inside a span that ended. They have ended too, at an unknown time.
    pub lost_ends: HashSet<(TrackId, i64)>,
}

impl Default for Extents {
    fn default() -> Self {
        Self {
            from_ns: i64::MIN,
            to_ns: i64::MAX,
            open_until_ns: i64::MIN,
            children_from_ns: i64::MIN,
            are_continued: false,
            inferred_tracks: HashSet::default(),
            lost_ends: HashSet::default(),
        }
    }
}

impl Extents {
    pub(crate) fn has_lost_its_end(&self, span: &Span) -> bool {
        span.open && span.start_ns.is_some_and(|start_ns| self.lost_ends.contains(&(span.track, start_ns)))
    }

    /// The span's whole duration, or that so far of one that is under way.
    #[inline]
    pub fn duration_ns(&self, span: &Span) -> Option<i64> {
        if !span.open {
            return span.duration_ns;
        }
        let start_ns = span.start_ns.filter(|_| !self.has_lost_its_end(span))?;
        Some(self.open_until_ns.saturating_sub(start_ns).max(0))
    }

    /// The start and the end of the part of the span that lies in the range.
    #[inline]
    pub fn clip(&self, span: &Span) -> Option<(i64, i64)> {
        let start_ns = span.start_ns?;
        let end_ns = start_ns.saturating_add(self.duration_ns(span)?);
        let start_ns = start_ns.max(self.from_ns);
        Some((start_ns, end_ns.min(self.to_ns).max(start_ns)))
    }

    /// Whether the span has ended and lies wholly in the range, so that its stored self time holds.
    #[inline]
    pub fn is_whole(&self, span: &Span) -> bool {
        let end_ns = span.start_ns.unwrap_or(i64::MIN).saturating_add(span.duration_ns.unwrap_or(0));
        self.is_call(span) && end_ns <= self.to_ns
    }

    /// Whether a later part counts the span's self time, as it does for one that lies wholly in the range.
    #[inline]
    pub(crate) fn is_counted_later(&self, span: &Span) -> bool {
        span.open && self.are_continued && span.start_ns >= Some(self.from_ns)
    }

    /// Calls are counted as statistics count them: those that began in the range and have ended.
    #[inline]
    pub(crate) fn is_call(&self, span: &Span) -> bool {
        !span.open && span.start_ns.is_none_or(|start_ns| start_ns >= self.from_ns)
    }
}
