//! A session, or a part of it, as the [`Recording`] that stacks and exports are made from.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use tracedock_analysis::{About, Extents, Recording};
use tracedock_blocks::{BlockInfo, Stored, span_sorter};
use tracedock_model::{
    Attributes, Batch, Catalog, Event, Interval, IntervalKind, Kind, Selector, Source, Span, TrackId, TrackKind,
    for_each_kind,
};

use super::open_spans::{extents, open_spans};
use super::scope::Window;
use super::{RangeRule, Scope, View, allocation_lifetimes};
use crate::error::Result;

/// A condition on a sample's labels that a selector cannot express.
pub type LabelTest = Arc<dyn Fn(&Attributes) -> bool + Send + Sync>;

/// The part of a session that a scope admits.
pub struct Slice<'a> {
    view: &'a View,
    pub window: Window,
    /// Only the samples whose labels match are kept. Other events have no labels, so they match as an empty set does.
    pub samples: Selector,
    /// They must pass this too.
    pub label_test: Option<LabelTest>,
    about: About,
    /// It also takes the hold that ends each of its lock waits, for a format in which nothing else can end one.
    pub completes_waits: bool,
}

impl<'a> Slice<'a> {
    /// A slice of the events that start in the scope's range.
    pub fn new(view: &'a View, scope: &Scope) -> Result<Self> {
        Self::by(view, scope, RangeRule::Starts)
    }

    pub fn by(view: &'a View, scope: &Scope, rule: RangeRule) -> Result<Self> {
        let session = &view.session;
        let mut window = scope.resolve_by(view, rule)?;
        let mut counts = session.counts();
        if rule == RangeRule::Overlaps && session.is_cut() {
            window.show_continued();
            counts.open_spans += view.contents.running.len() as u64;
        }
        // Work that began in an earlier part is outside the session's own range.
        let mut range = session.totals.range;
        view.contents.running.iter().for_each(|span| range.cover_event(span));
        view.contents.running_intervals.iter().for_each(|interval| range.cover_event(interval));
        let about = About {
            name: session.name.clone(),
            started_at_unix_ns: session.started_at().as_nanosecond() as i64,
            counts,
            range,
            end_ns: view.end_ns(),
            clip: window.takes_overlaps().then(|| window.bounds()),
            metadata: session.metadata.clone(),
            loss: session.loss(),
            axis: None,
        };
        Ok(Self { view, window, samples: Selector::default(), label_test: None, about, completes_waits: false })
    }

    fn takes_labels(&self, labels: &Attributes) -> bool {
        let matches_selector = || {
            let labels = labels.to_labels();
            self.samples.matches(|name| labels.get(name).map(String::as_str))
        };
        self.label_test.as_ref().is_none_or(|test| test(labels))
            && (self.samples.matchers.is_empty() || matches_selector())
    }

    fn keep_matching_samples(&self, batch: &mut Batch) {
        if self.samples.matchers.is_empty() && self.label_test.is_none() {
            return;
        }
        // Labels repeat from one sample to the next.
        let mut last = (Attributes::new(), self.takes_labels(&Attributes::new()));
        if !last.1 {
            batch.spans.clear();
            batch.steps.clear();
        }
        batch.samples.retain(|sample| {
            if sample.labels != last.0 {
                last = (sample.labels.clone(), self.takes_labels(&sample.labels));
            }
            last.1
        });
    }

    fn scan_kind<E: Stored>(&self, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> Result<()> {
        // Sources have neither time nor track, and belong to every slice.
        let everything = Window::default();
        let window = if E::KIND == Source::KIND { &everything } else { &self.window };
        let hand_over = |events: &mut Vec<E>| {
            let mut batch = Batch::default();
            events.retain(|event| window.admits(event));
            std::mem::swap(E::of_mut(&mut batch), events);
            self.keep_matching_samples(&mut batch);
            self.view.forget_provisional_nesting(&mut batch.spans);
            Ok(visit(batch)?)
        };
        self.view.scan(window.may_hold::<E>(self.view)?, hand_over)
    }

    /// Visits the lock holds that begin after the range, at the moment when a wait of the slice ends.
    fn scan_later_holds(&self, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> Result<()> {
        let (_, to_ns) = self.window.bounds();
        let mut obtains = HashSet::default();
        self.window.gather(self.view, |wait: &Interval| {
            let obtain = (wait.site, wait.track, wait.end_ns());
            let is_new = wait.kind == IntervalKind::LockWait && wait.end_ns() >= to_ns && obtains.insert(obtain);
            if is_new { 2 * size_of_val(&obtain) as isize } else { 0 }
        })?;
        let Some(last_ns) = obtains.iter().map(|(_, _, time_ns)| *time_ns).max() else { return Ok(()) };
        let hand_over = |intervals: &mut Vec<Interval>| {
            intervals.retain(|hold| {
                hold.kind == IntervalKind::LockHold && obtains.contains(&(hold.site, hold.track, hold.start_ns))
            });
            Ok(visit(Batch { intervals: std::mem::take(intervals), ..Batch::default() })?)
        };
        self.view.scan(|block| block.first_position <= last_ns && block.last_position >= to_ns, hand_over)
    }
}

impl Recording for Slice<'_> {
    fn about(&self) -> &About {
        &self.about
    }

    fn catalog(&self) -> &Catalog {
        self.view.catalog()
    }

    fn scan(&self, kind: Kind, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        if kind == Kind::Allocation && self.window.takes_overlaps() {
            let hand_over = |allocations| Ok(visit(Batch { allocations, ..Batch::default() })?);
            return Ok(allocation_lifetimes::scan(self.view, &self.window, hand_over)?);
        }
        for_each_kind!(E => if E::KIND == kind { self.scan_kind::<E>(visit)? });
        if kind == Kind::Interval && self.completes_waits && !self.window.is_everything() {
            self.scan_later_holds(visit)?;
        }
        Ok(())
    }

    fn scan_linked_outside(&self, visit: &mut dyn FnMut(Span) -> io::Result<()>) -> io::Result<()> {
        if self.window.bounds() == (i64::MIN, i64::MAX) {
            return Ok(());
        }
        let is_wanted = |track: TrackId| {
            self.catalog().track(track).kind == TrackKind::Linked && self.window.admits_track(Some(track))
        };
        let tracks: Vec<_> = self.catalog().tracks().map(|(id, _)| id).filter(|id| is_wanted(*id)).collect();
        let may_hold = |block: &BlockInfo| {
            tracks.iter().any(|track| (block.first_track..=block.last_track).contains(&track.0.into()))
        };
        let hand_over = |spans: &mut Vec<Span>| {
            let mut outside = spans.drain(..).filter(|span| is_wanted(span.track) && !self.window.admits(span));
            Ok(outside.try_for_each(&mut *visit)?)
        };
        Ok(self.view.scan(may_hold, hand_over)?)
    }

    fn extents(&self) -> io::Result<Extents> {
        let (from_ns, to_ns) = self.about.clip.unwrap_or((i64::MIN, i64::MAX));
        // An open span is clipped to the range, since the slice lacks its later children.
        let open_until_ns = self.about.end_ns.min(self.window.bounds().1);
        let are_continued = self.view.session.is_cut() && open_until_ns == self.about.end_ns;
        Ok(Extents { from_ns, to_ns, open_until_ns, are_continued, ..extents(self.view, &open_spans(self.view)?)? })
    }

    fn make_room(&self, bytes: usize) -> io::Result<()> {
        Ok(self.view.make_room(bytes)?)
    }

    fn scan_spans_in_order(&self, visit: &mut dyn FnMut(Span) -> io::Result<()>) -> io::Result<()> {
        let mut sorter = span_sorter();
        self.scan(Kind::Span, &mut |batch| batch.spans.iter().try_for_each(|span| sorter.push(span)))?;
        sorter.finish()?.try_for_each(|span| visit(span?))
    }
}
