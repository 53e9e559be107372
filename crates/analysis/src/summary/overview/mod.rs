//! A coarse timeline in bounded memory: the spans that are shorter than a time bucket are merged into bars.
//!
//! A large session keeps one in its summary, and a timeline tile is one whose buckets are pixels.

mod stored;

use std::cmp::Reverse;

pub use stored::StoredOverview;
use tracedock_model::{PlainSpan, SiteId, Span, TrackId};

/// The end of a bar that holds an open span.
pub const NEVER: i64 = i64::MAX;
/// The most long spans of one track, depth and bucket that keep bars of their own.
const MAX_UNMERGED: usize = 32;
const RECENT_ROWS: usize = 512;

/// One span, or several of one track and depth.
#[derive(Clone, Debug, PartialEq)]
pub struct Bar {
    pub track: TrackId,
    /// 0 where it is not known.
    pub depth: u16,
    pub start_ns: i64,
    pub end_ns: i64,
    pub count: u64,
    /// The sum of the known durations.
    pub busy_ns: i64,
    /// The longest duration, or -1 if none is known.
    pub longest_ns: i64,
    /// The site of the longest span.
    pub site: SiteId,
    /// The first span's own name, which only tiles keep.
    pub name: Option<Box<str>>,
}

impl Bar {
    /// A span with no start has no place on a timeline.
    #[inline(always)]
    pub fn of(span: &Span) -> Option<Self> {
        let start_ns = span.start_ns?;
        let busy_ns = span.duration_ns.unwrap_or(0);
        Some(Self {
            track: span.track,
            depth: span.depth.unwrap_or(0),
            start_ns,
            end_ns: if span.open { NEVER } else { start_ns.saturating_add(busy_ns).min(NEVER - 1) },
            count: 1,
            busy_ns,
            longest_ns: span.duration_ns.unwrap_or(-1),
            site: span.site,
            name: None,
        })
    }

    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        self.start_ns = self.start_ns.min(other.start_ns);
        self.end_ns = self.end_ns.max(other.end_ns);
        self.count += other.count;
        self.busy_ns = self.busy_ns.saturating_add(other.busy_ns);
        if other.longest_ns > self.longest_ns {
            self.longest_ns = other.longest_ns;
            self.site = other.site;
        }
    }

    /// Whether it is one span that is at least a bucket long.
    #[inline]
    pub fn stands_apart(&self, bucket_ns: i64) -> bool {
        self.count == 1 && (self.longest_ns >= bucket_ns || self.end_ns == NEVER)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    /// The width of a bucket. Buckets start at its multiples, and it doubles whenever the bars would be too many.
    bucket_ns: i64,
    max_bars: usize,
    bars: Vec<Bar>,
    /// The overview is unusable because it cannot cover every span, as when there are more tracks and depths than bars.
    gave_up: bool,
    /// For each hash of a track and depth, the bar that short spans last went to. Spans mostly come in time order, so
    /// this is where the next one goes too.
    recent: Vec<Recent>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Recent {
    bar: usize,
    bucket_start_ns: i64,
}

const NO_RECENT: Recent = Recent { bar: usize::MAX, bucket_start_ns: 0 };

impl Overview {
    /// A session with fewer spans has no overview, since reading them all takes a few milliseconds.
    pub const MIN_SPANS: u64 = 1 << 18;

    /// An overview of the size that a session's summary keeps. A bar takes about 16 bytes there.
    pub fn for_session() -> Self {
        Self::new(1, 1 << 14)
    }

    pub fn new(bucket_ns: i64, max_bars: usize) -> Self {
        let recent = vec![NO_RECENT; RECENT_ROWS];
        Self { bucket_ns: bucket_ns.max(1), max_bars, bars: Vec::new(), gave_up: false, recent }
    }

    pub fn bucket_ns(&self) -> i64 {
        self.bucket_ns
    }

    /// The bars in no particular order, or `None` if the overview has given up.
    pub fn bars(&self) -> Option<&[Bar]> {
        (!self.gave_up).then_some(&self.bars)
    }

    pub fn add_spans(&mut self, spans: &[Span]) {
        if !self.gave_up {
            spans.iter().filter_map(Bar::of).for_each(|bar| self.add(bar));
        }
    }

    /// Like [`Self::add_spans`], but faster: the short spans of a bucket are merged by depth before their bars are
    /// looked up.
    pub fn add_plain(&mut self, track: TrackId, mut spans: &[PlainSpan]) {
        let bar_of = |span: &PlainSpan| Bar::of(&span.on(track)).expect("a plain span has a start");
        let mut by_depth = Vec::<Option<Bar>>::new();
        while let Some(first) = spans.first().filter(|_| !self.gave_up) {
            let bucket_ns = self.bucket_ns;
            let offset_ns = first.start_ns.rem_euclid(bucket_ns);
            let bucket =
                first.start_ns.saturating_sub(offset_ns)..=first.start_ns.saturating_add(bucket_ns - 1 - offset_ns);
            while let Some((span, rest)) = spans.split_first().filter(|(span, _)| bucket.contains(&span.start_ns)) {
                let depth = usize::from(span.depth);
                match by_depth.get_mut(depth) {
                    _ if span.duration_ns >= bucket_ns => self.add(bar_of(span)),
                    Some(Some(merged)) => merged.merge(&bar_of(span)),
                    _ => {
                        by_depth.resize(by_depth.len().max(depth + 1), None);
                        by_depth[depth] = Some(bar_of(span));
                    }
                }
                spans = rest;
            }
            by_depth.drain(..).flatten().for_each(|bar| self.add(bar));
        }
    }

    /// Left to itself the compiler makes this a call, and building its argument then costs more than the work.
    #[inline(always)]
    pub fn add(&mut self, bar: Bar) {
        let slot = (bar.track.0 as usize * 37 + usize::from(bar.depth)) % RECENT_ROWS;
        let recent = self.recent[slot];
        if let Some(merged) = self.bars.get_mut(recent.bar)
            && (merged.track, merged.depth) == (bar.track, bar.depth)
            && (bar.start_ns.wrapping_sub(recent.bucket_start_ns) as u64) < self.bucket_ns as u64
            && !bar.stands_apart(self.bucket_ns)
        {
            merged.merge(&bar);
        } else {
            // Rebuilt field by field, which lets the common case keep the bar in registers.
            self.push(slot, Bar { ..bar });
        }
    }

    #[cold]
    fn push(&mut self, slot: usize, bar: Bar) {
        if self.gave_up {
            return;
        }
        if !bar.stands_apart(self.bucket_ns)
            && let Some(bucket_start_ns) = bar.start_ns.checked_sub(bar.start_ns.rem_euclid(self.bucket_ns))
            && bucket_start_ns.checked_add(self.bucket_ns).is_some()
        {
            self.recent[slot] = Recent { bar: self.bars.len(), bucket_start_ns };
        }
        self.bars.push(bar);
        if self.bars.len() >= self.max_bars {
            self.compact();
        }
    }

    /// Merges the short bars of each bucket, and widens the buckets until a quarter of `max_bars` is free.
    pub fn compact(&mut self) {
        self.recent.fill(NO_RECENT);
        self.bars.sort_by_key(|bar| (bar.track, bar.depth, bar.start_ns, Reverse(bar.end_ns)));
        self.merge_buckets();
        while self.bars.len() > self.max_bars / 4 * 3 {
            let Some(wider_ns) = self.bucket_ns.checked_mul(2) else { return self.give_up() };
            self.bucket_ns = wider_ns;
            self.merge_buckets();
        }
    }

    pub fn give_up(&mut self) {
        self.bars = Vec::new();
        self.gave_up = true;
    }

    /// The bars must be sorted, and stay so.
    fn merge_buckets(&mut self) {
        let mut kept = Vec::<Bar>::with_capacity(self.bars.len());
        let mut bucket = None;
        let mut unmerged = 0;
        let mut merged = None::<usize>;
        for bar in self.bars.drain(..) {
            let this_bucket = Some((bar.track, bar.depth, bar.start_ns.div_euclid(self.bucket_ns)));
            if this_bucket != bucket {
                bucket = this_bucket;
                unmerged = 0;
                merged = None;
            }
            if bar.stands_apart(self.bucket_ns) && unmerged < MAX_UNMERGED {
                unmerged += 1;
            } else if let Some(index) = merged {
                kept[index].merge(&bar);
                continue;
            } else {
                merged = Some(kept.len());
            }
            kept.push(bar);
        }
        self.bars.append(&mut kept);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(100))]

        #[test]
        fn bars_are_bounded_cover_every_span_and_survive_storage(
            shapes in prop::collection::vec((0..2u32, any::<i64>(), 0..64u32, 0..i64::MAX, 0..64u32), 1..400),
        ) {
            let span = |(track, start, start_shift, duration, shift): (u32, i64, u32, i64, u32)| match shift {
                0 => Span::open(TrackId(track), SiteId(shift), Some(start >> start_shift)),
                _ => Span::new(TrackId(track), SiteId(shift), start >> start_shift, duration >> shift),
            };
            let spans: Vec<_> = shapes.into_iter().map(span).collect();
            let mut overview = Overview::new(1, 200);
            overview.add_spans(&spans);

            let bars = overview.bars().unwrap();
            prop_assert!(bars.len() < 200);
            prop_assert_eq!(bars.iter().map(|bar| bar.count).sum::<u64>(), spans.len() as u64);
            for span in spans.iter().filter_map(Bar::of) {
                let covers = |bar: &Bar| bar.track == span.track && bar.start_ns <= span.start_ns && span.end_ns <= bar.end_ns;
                prop_assert!(bars.iter().any(covers));
            }
            let json = serde_json::to_string(&StoredOverview::from(overview.clone())).unwrap();
            let stored: StoredOverview = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(serde_json::to_string(&stored).unwrap(), json);
            prop_assert_eq!((stored.get().bars(), stored.get().bucket_ns()), (Some(bars), overview.bucket_ns()));
        }

        #[test]
        fn plain_spans_give_the_bars_that_full_ones_do(
            shapes in prop::collection::vec((-2..9i64, 0..50i64, 0..4u16), 1..300),
            mut start_ns in prop::sample::select(vec![i64::MIN + 600, -500, i64::MAX - 2400]),
        ) {
            // The site follows from the duration, so that it does not matter which of two equal spans is the longest.
            let span = |(step_ns, duration_ns, depth)| {
                start_ns += step_ns;
                PlainSpan { start_ns, duration_ns, self_ns: 0, site: SiteId(duration_ns as u32), depth }
            };
            let spans: Vec<_> = shapes.into_iter().map(span).collect();
            let mut plain = Overview::new(40, 1000);
            let mut full = Overview::new(40, 1000);
            plain.add_plain(TrackId(1), &spans);
            full.add_spans(&spans.iter().map(|span| span.on(TrackId(1))).collect::<Vec<_>>());
            let [plain, full] = [plain, full].map(|mut overview| {
                overview.compact();
                overview.bars.sort_by_key(|bar| (bar.depth, bar.start_ns, bar.longest_ns));
                overview.bars
            });
            prop_assert_eq!(plain, full);
        }
    }

    #[test]
    fn more_tracks_than_bars_leave_no_overview_instead_of_a_wrong_one() {
        let mut overview = Overview::new(1, 16);
        overview.add_spans(&Vec::from_iter((0..40).map(|track| Span::new(TrackId(track), SiteId(0), 0, 1))));
        assert_eq!(overview.bars(), None);
    }
}
