//! The unit that every source hands to ingest, and what all kinds of event have in common.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Allocation, Counter, CounterId, Definition, Diagnostics, Dispatch, Flow, Interval, IntervalKind, Message, Metric,
    MetricId, Point, Sample, Site, SiteId, Source, Span, Step, TimeRange, Track, TrackId,
};

/// Facts about a run that are not events: the program, the host, a device.
pub type Metadata = BTreeMap<String, serde_json::Value>;

/// Some definitions and events, in any order. Times are offsets from the session's start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    /// The ids mean nothing outside this batch, and equal definitions in different batches are the same thing.
    /// Otherwise the ids hold for the whole source.
    pub self_contained: bool,
    pub tracks: Vec<(TrackId, Track)>,
    pub sites: Vec<(SiteId, Site)>,
    pub counters: Vec<(CounterId, Counter)>,
    pub metrics: Vec<(MetricId, Metric)>,

    pub spans: Vec<Span>,
    pub intervals: Vec<Interval>,
    pub messages: Vec<Message>,
    pub points: Vec<Point>,
    pub samples: Vec<Sample>,
    pub flows: Vec<Flow>,
    pub steps: Vec<Step>,
    pub dispatches: Vec<Dispatch>,
    pub allocations: Vec<Allocation>,
    pub sources: Vec<Source>,

    /// The spans that are running now. It replaces the source's earlier snapshot; `None` leaves that as it is.
    pub open_spans: Option<Vec<Span>>,
    /// The frames, lock waits, lock holds and sections that are under way. They are part of that snapshot.
    pub open_intervals: Vec<Interval>,
    pub diagnostics: Diagnostics,
    /// Replaces earlier values of the same keys.
    pub metadata: Metadata,
    /// The metadata is what the source set out to record (a list of devices), so the session is not `empty`.
    pub metadata_is_content: bool,
    /// The wall-clock time of offset 0, in nanoseconds since 1970.
    pub started_at_unix_ns: Option<i64>,
    /// How long the run lasted, where the source knows more than its events show.
    pub duration_ns: Option<i64>,
}

/// Runs a block once for each type of event, with `$E` naming the type.
#[macro_export]
macro_rules! for_each_kind {
    ($E:ident => $body:expr) => {
        $crate::for_each_kind!(@each $E, $body,
            Span Interval Message Point Sample Flow Step Dispatch Allocation Source)
    };
    (@each $E:ident, $body:expr, $($name:ident)*) => {{
        $({
            type $E = $crate::$name;
            $body;
        })*
    }};
}

impl Batch {
    /// How many events it holds.
    pub fn len(&self) -> usize {
        let mut events = 0;
        for_each_kind!(E => events += E::of(self).len());
        events
    }

    /// About how much memory its events take.
    pub fn weight(&self) -> usize {
        let mut bytes = 0;
        for_each_kind!(E => bytes += E::weight(E::of(self)));
        bytes
    }

    /// The bytes of all the names that it defines.
    pub fn name_bytes(&self) -> usize {
        fn sum<Id>(definitions: &[(Id, impl Definition)]) -> usize {
            definitions.iter().map(|(_, definition)| definition.name_bytes()).sum()
        }
        sum(&self.tracks) + sum(&self.sites) + sum(&self.counters) + sum(&self.metrics)
    }

    /// The number of frames in its deepest stack.
    pub fn deepest_stack(&self) -> usize {
        let mut deepest = self.open_spans.iter().flatten().map(|span| span.stack().len()).max();
        for_each_kind!(E => deepest = deepest.max(E::of(self).iter().map(|event| event.stack().len()).max()));
        deepest.unwrap_or(0)
    }

    /// Whether it says nothing at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && *self == Self { self_contained: self.self_contained, ..Self::default() }
    }

    /// Empties it and keeps the room that its spans took.
    pub fn clear(&mut self) {
        self.spans.clear();
        *self = Self { spans: std::mem::take(&mut self.spans), ..Self::default() };
    }

    /// Shows every id and time in the events to `visitor`, which may change them.
    pub fn visit_events(&mut self, visitor: &mut impl Visitor) {
        for_each_kind!(E => E::of_mut(self).iter_mut().for_each(|event| event.visit(visitor)));
        self.open_spans.iter_mut().flatten().for_each(|span| span.visit(visitor));
        self.open_intervals.iter_mut().for_each(|interval| interval.visit(visitor));
    }

    /// From the first event's start to the last one's end.
    pub fn time_range(&self) -> TimeRange {
        let mut range = TimeRange::default();
        for_each_kind!(E => E::of(self).iter().for_each(|event| range.cover_event(event)));
        self.open_spans.iter().flatten().for_each(|span| range.cover_event(span));
        self.open_intervals.iter().for_each(|interval| range.cover_event(interval));
        range
    }

    /// The snapshot of open spans is left out, since it does not add up over batches.
    pub fn counts(&self) -> Counts {
        fn count<E>(events: &[E], test: impl Fn(&E) -> bool) -> u64 {
            events.iter().filter(|event| test(event)).count() as u64
        }
        let intervals = |kind| count(&self.intervals, |interval| interval.kind == kind);
        let open_spans = count(&self.spans, |span| span.open);
        Counts {
            spans: self.spans.len() as u64 - open_spans,
            open_spans,
            messages: self.messages.len() as u64,
            samples: self.samples.len() as u64,
            counter_points: count(&self.points, |point| !point.builtin),
            flows: self.flows.len() as u64,
            steps: self.steps.len() as u64,
            dispatches: self.dispatches.len() as u64,
            frames: intervals(IntervalKind::Frame),
            lock_waits: intervals(IntervalKind::LockWait),
            lock_holds: intervals(IntervalKind::LockHold),
            sections: intervals(IntervalKind::Section),
            allocations: count(&self.allocations, |allocation| !allocation.is_free),
            sources: self.sources.len() as u64,
        }
    }

    /// Whether it holds something that keeps a session from being `empty`.
    pub fn has_content(&self) -> bool {
        let idle = self.sources.len()
            + self.points.iter().filter(|point| point.builtin).count()
            + self.messages.iter().filter(|message| message.is_output).count();
        self.len() > idle || self.metadata_is_content || self.has_open_work()
    }

    /// Whether its snapshot holds anything.
    pub fn has_open_work(&self) -> bool {
        self.open_spans.as_ref().is_some_and(|open| !open.is_empty()) || !self.open_intervals.is_empty()
    }
}

/// How many events of each kind a session holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Counts {
    /// Completed CPU and GPU spans.
    pub spans: u64,
    pub open_spans: u64,
    pub messages: u64,
    pub samples: u64,
    /// Points of the program's own counters.
    pub counter_points: u64,
    pub flows: u64,
    pub steps: u64,
    pub dispatches: u64,
    pub frames: u64,
    pub lock_waits: u64,
    pub lock_holds: u64,
    pub sections: u64,
    pub allocations: u64,
    pub sources: u64,
}

impl Counts {
    /// Ended or not.
    pub fn all_spans(&self) -> u64 {
        self.spans + self.open_spans
    }

    pub fn intervals(&self) -> u64 {
        self.frames + self.lock_waits + self.lock_holds + self.sections
    }

    /// Applies `combine` to each pair of counts.
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        macro_rules! each {
            ($($field:ident)*) => { Self { $($field: combine(self.$field, other.$field)),* } };
        }
        each!(spans open_spans messages samples counter_points flows steps dispatches frames lock_waits lock_holds
            sections allocations sources)
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, |ours, theirs| ours + theirs);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Span,
    Interval,
    Message,
    Point,
    Sample,
    Flow,
    Step,
    Dispatch,
    Allocation,
    Source,
}

/// Sees the ids and times of an event.
pub trait Visitor {
    fn track(&mut self, _id: &mut TrackId) {}
    fn site(&mut self, _id: &mut SiteId) {}
    fn counter(&mut self, _id: &mut CounterId) {}
    fn metric(&mut self, _id: &mut MetricId) {}
    fn time(&mut self, _time_ns: &mut i64) {}
}

pub trait Event: Clone + Default + Send + 'static {
    const KIND: Kind;

    fn of(batch: &Batch) -> &Vec<Self>;
    fn of_mut(batch: &mut Batch) -> &mut Vec<Self>;
    fn visit(&mut self, visitor: &mut impl Visitor);

    /// When it happened or began.
    fn time_ns(&self) -> Option<i64> {
        None
    }

    fn length_ns(&self) -> Option<i64> {
        None
    }

    /// Whether it began and was not seen to end.
    fn is_open(&self) -> bool {
        false
    }

    fn track_id(&self) -> Option<TrackId> {
        None
    }

    /// Leaf first. It is empty for an event that has none.
    fn stack(&self) -> &[SiteId] {
        &[]
    }

    /// About how much memory it holds beyond its own size.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// About how much memory these events take.
    fn weight(events: &[Self]) -> usize {
        size_of_val(events) + events.iter().map(Self::heap_bytes).sum::<usize>()
    }
}

macro_rules! kept_in {
    ($kind:ident, $field:ident) => {
        const KIND: Kind = Kind::$kind;

        fn of(batch: &Batch) -> &Vec<Self> {
            &batch.$field
        }

        fn of_mut(batch: &mut Batch) -> &mut Vec<Self> {
            &mut batch.$field
        }
    };
}

/// Defines the accessors of [`Event`] as expressions over `$event`.
macro_rules! accessors {
    ($event:ident: $($name:ident -> $type:ty = $value:expr;)*) => {$(
        #[inline]
        fn $name(&self) -> $type {
            let $event = self;
            $value
        }
    )*};
}

#[inline]
fn visit_place(visitor: &mut impl Visitor, track: Option<&mut TrackId>, time_ns: Option<&mut i64>) {
    track.into_iter().for_each(|track| visitor.track(track));
    time_ns.into_iter().for_each(|time_ns| visitor.time(time_ns));
}

fn visit_stack(visitor: &mut impl Visitor, stack: &mut [SiteId]) {
    stack.iter_mut().for_each(|site| visitor.site(site));
}

impl Event for Span {
    kept_in!(Span, spans);
    accessors! { span:
        time_ns -> Option<i64> = span.start_ns;
        length_ns -> Option<i64> = span.duration_ns;
        is_open -> bool = span.open;
        track_id -> Option<TrackId> = Some(span.track);
        stack -> &[SiteId] = span.detail.as_deref().map_or(&[], |detail| &detail.stack);
        heap_bytes -> usize = span.detail.as_deref().map_or(0, |detail| {
            let name_bytes = detail.name.as_ref().map_or(0, String::len);
            size_of_val(detail) + name_bytes + detail.attributes.as_json().len() + size_of_val(&*detail.stack)
        });
    }

    #[inline]
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, Some(&mut self.track), self.start_ns.as_mut());
        visitor.site(&mut self.site);
        if let Some(detail) = &mut self.detail {
            visit_stack(visitor, &mut detail.stack);
        }
    }
}

impl Event for Interval {
    kept_in!(Interval, intervals);
    accessors! { interval:
        time_ns -> Option<i64> = Some(interval.start_ns);
        length_ns -> Option<i64> = interval.duration_ns;
        is_open -> bool = interval.duration_ns.is_none();
        track_id -> Option<TrackId> = interval.track;
        heap_bytes -> usize = interval.attributes.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, self.track.as_mut(), Some(&mut self.start_ns));
        visitor.site(&mut self.site);
    }
}

impl Event for Message {
    kept_in!(Message, messages);
    accessors! { message:
        time_ns -> Option<i64> = message.time_ns;
        track_id -> Option<TrackId> = message.track;
        stack -> &[SiteId] = &message.stack;
        heap_bytes -> usize = message.text.len() + message.attributes.as_json().len() + size_of_val(&*message.stack);
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, self.track.as_mut(), self.time_ns.as_mut());
        visit_stack(visitor, &mut self.stack);
    }
}

impl Event for Point {
    kept_in!(Point, points);
    accessors! { point:
        time_ns -> Option<i64> = point.time_ns;
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, None, self.time_ns.as_mut());
        visitor.counter(&mut self.counter);
    }
}

impl Event for Sample {
    kept_in!(Sample, samples);
    accessors! { sample:
        time_ns -> Option<i64> = sample.time_ns;
        track_id -> Option<TrackId> = sample.track;
        stack -> &[SiteId] = &sample.stack;
        heap_bytes -> usize = size_of_val(&*sample.stack) + size_of_val(&*sample.values) + sample.labels.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, self.track.as_mut(), self.time_ns.as_mut());
        visit_stack(visitor, &mut self.stack);
        self.values.iter_mut().for_each(|(metric, _)| visitor.metric(metric));
    }
}

impl Event for Flow {
    kept_in!(Flow, flows);
    accessors! { flow:
        time_ns -> Option<i64> = Some(flow.from.time_ns.min(flow.to.time_ns));
        length_ns -> Option<i64> = Some(flow.to.time_ns.saturating_sub(flow.from.time_ns).saturating_abs());
        heap_bytes -> usize = flow.name.len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        for end in [&mut self.from, &mut self.to] {
            visit_place(visitor, Some(&mut end.track), Some(&mut end.time_ns));
        }
    }
}

impl Event for Step {
    kept_in!(Step, steps);
    accessors! { step:
        time_ns -> Option<i64> = step.time_ns;
        track_id -> Option<TrackId> = Some(step.track);
        heap_bytes -> usize = step.variables.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, Some(&mut self.track), self.time_ns.as_mut());
        visitor.site(&mut self.site);
    }
}

impl Event for Dispatch {
    kept_in!(Dispatch, dispatches);
    accessors! { dispatch:
        time_ns -> Option<i64> = dispatch.start_ns;
        length_ns -> Option<i64> = dispatch.duration_ns;
        track_id -> Option<TrackId> = dispatch.track;
        heap_bytes -> usize = size_of_val(&*dispatch.counters) + dispatch.attributes.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, self.track.as_mut(), self.start_ns.as_mut());
        visitor.site(&mut self.site);
        self.counters.iter_mut().for_each(|(counter, _)| visitor.counter(counter));
    }
}

impl Event for Allocation {
    kept_in!(Allocation, allocations);
    accessors! { allocation:
        time_ns -> Option<i64> = Some(allocation.time_ns);
        track_id -> Option<TrackId> = allocation.track;
        stack -> &[SiteId] = &allocation.stack;
        heap_bytes -> usize = size_of_val(&*allocation.stack);
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visit_place(visitor, self.track.as_mut(), Some(&mut self.time_ns));
        visitor.counter(&mut self.pool);
        visit_stack(visitor, &mut self.stack);
    }
}

impl Event for Source {
    kept_in!(Source, sources);
    accessors! { source:
        heap_bytes -> usize = source.file.len() + source.text.len();
    }

    fn visit(&mut self, _visitor: &mut impl Visitor) {}
}
