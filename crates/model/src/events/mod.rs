//! The events of a session. Times are integer nanoseconds, and `None` where the source has none.
//!
//! Every stack is leaf first.

pub mod attributes;
pub mod batch;
mod repair;
mod spill;

use serde::{Deserialize, Serialize};

use crate::{Attributes, CounterId, MetricId, SiteId, TrackId};

/// A stretch of work on a track.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    pub track: TrackId,
    pub site: SiteId,
    pub start_ns: Option<i64>,
    /// `None` while open, and for a span that ended at an unknown time.
    pub duration_ns: Option<i64>,
    /// The duration less the union of the direct children. A source that knows its nesting gives this and `depth`;
    /// otherwise the nesting pass fills both in when the session ends.
    pub self_ns: Option<i64>,
    pub depth: Option<u16>,
    /// It began and was not seen to end.
    pub open: bool,
    pub detail: Option<Box<SpanDetail>>,
}

/// What most spans lack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpanDetail {
    /// A name for this one span. Statistics still go by the site's name.
    pub name: Option<String>,
    pub attributes: Attributes,
    pub stack: Vec<SiteId>,
    pub id: Option<u64>,
    pub parent_id: Option<u64>,
}

impl SpanDetail {
    /// What goes in [`Span::detail`]: nothing, if this says nothing.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

impl Span {
    /// A finished span whose nesting is left to the nesting pass.
    pub fn new(track: TrackId, site: SiteId, start_ns: i64, duration_ns: i64) -> Self {
        Self { track, site, start_ns: Some(start_ns), duration_ns: Some(duration_ns), ..Self::default() }
    }

    pub fn open(track: TrackId, site: SiteId, start_ns: Option<i64>) -> Self {
        Self { track, site, start_ns, open: true, ..Self::default() }
    }

    pub fn nested(self, depth: u16, self_ns: i64) -> Self {
        Self { depth: Some(depth), self_ns: Some(self_ns), ..self }
    }

    /// For tracks where spans overlap without one being part of another, such as a GPU queue.
    pub fn flat(self) -> Self {
        Self { depth: Some(0), self_ns: self.duration_ns, ..self }
    }

    pub fn with_attributes(mut self, attributes: Attributes) -> Self {
        if !attributes.is_empty() {
            self.detail_mut().attributes = attributes;
        }
        self
    }

    pub fn detail_mut(&mut self) -> &mut SpanDetail {
        self.detail.get_or_insert_default()
    }

    #[inline]
    pub fn as_plain(&self) -> Option<PlainSpan> {
        let Self { site, start_ns, duration_ns, self_ns, depth, open: false, detail: None, .. } = *self else {
            return None;
        };
        Some(PlainSpan { start_ns: start_ns?, duration_ns: duration_ns?, self_ns: self_ns?, site, depth: depth? })
    }

    pub fn awaits_nesting(&self) -> bool {
        self.duration_ns.is_some() && self.self_ns.is_none()
    }

    /// Sorts by track, then time, with a parent ahead of a child that starts with it.
    pub fn order(&self) -> (TrackId, Option<i64>, i64, Option<u16>) {
        // Spans with no start keep the order that they came in.
        let Some(start_ns) = self.start_ns else { return (self.track, None, 0, None) };
        (self.track, Some(start_ns), self.duration_ns.map_or(i64::MIN, |duration_ns| !duration_ns), self.depth)
    }
}

/// A finished span with no detail, whose source knows its nesting. A fast capture has little else, and this is less than
/// half the size of a [`Span`].
#[derive(Clone, Copy, Debug, Default)]
pub struct PlainSpan {
    pub start_ns: i64,
    pub duration_ns: i64,
    /// From 0 to the duration.
    pub self_ns: i64,
    pub site: SiteId,
    pub depth: u16,
}

impl PlainSpan {
    /// Code for spans that this is inlined into pays only for the fields that it looks at.
    #[inline(always)]
    pub fn on(&self, track: TrackId) -> Span {
        Span::new(track, self.site, self.start_ns, self.duration_ns).nested(self.depth, self.self_ns)
    }
}

/// A stretch of time that is not work, and so stays out of span statistics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interval {
    pub kind: IntervalKind,
    /// Names the frame set, the lock or the section.
    pub site: SiteId,
    /// The thread that waited for or held a lock.
    pub track: Option<TrackId>,
    pub start_ns: i64,
    /// `None` if it was not seen to end.
    pub duration_ns: Option<i64>,
    pub attributes: Attributes,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum IntervalKind {
    #[default]
    Frame,
    LockWait,
    LockHold,
    Section,
}

impl IntervalKind {
    /// In the order of their numbers on the wire and on disk.
    pub const ALL: [Self; 4] = [Self::Frame, Self::LockWait, Self::LockHold, Self::Section];
}

/// A log line or an instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub time_ns: Option<i64>,
    pub track: Option<TrackId>,
    pub text: String,
    pub level: Option<Level>,
    /// The program printed it, as opposed to the profiler recording it. Output alone leaves a session `empty`.
    pub is_output: bool,
    pub attributes: Attributes,
    pub stack: Vec<SiteId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Fatal,
}

impl Level {
    /// In the order of their numbers on the wire and on disk.
    pub const ALL: [Self; 6] = [Self::Trace, Self::Debug, Self::Info, Self::Warning, Self::Error, Self::Fatal];
}

/// One value of a counter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    pub counter: CounterId,
    pub time_ns: Option<i64>,
    pub value: f64,
    /// The profiler made it (CPU usage, a memory pool's size), so it is not counted as one of the program's events.
    pub builtin: bool,
}

impl Point {
    pub fn new(counter: CounterId, time_ns: i64, value: f64) -> Self {
        Self { counter, time_ns: Some(time_ns), value, builtin: false }
    }
}

/// A call stack with a value for each of some metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub time_ns: Option<i64>,
    pub track: Option<TrackId>,
    /// May be empty: the values then count in the total and in no function.
    pub stack: Vec<SiteId>,
    pub values: Vec<(MetricId, i64)>,
    pub labels: Attributes,
}

/// One link from a cause to an effect. A cause with many effects is many links.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    pub name: String,
    pub from: FlowEnd,
    pub to: FlowEnd,
}

/// A moment on a track. It belongs to the span with `span_id`, or else to the innermost span there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlowEnd {
    pub track: TrackId,
    pub time_ns: i64,
    pub span_id: Option<u64>,
}

impl FlowEnd {
    pub fn at(track: TrackId, time_ns: i64) -> Self {
        Self { track, time_ns, span_id: None }
    }
}

/// One line of a program that is about to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// Its position in the run, from 0. Steps are ordered by this, since their times may tie.
    pub index: i64,
    pub time_ns: Option<i64>,
    pub track: TrackId,
    /// Gives the function's name, the file and the line.
    pub site: SiteId,
    /// How many calls enclose it.
    pub depth: u16,
    pub variables: Attributes,
}

/// One launch of a GPU kernel. Where it has times, the source records a span for it as well.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dispatch {
    /// Names the kernel.
    pub site: SiteId,
    pub track: Option<TrackId>,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    /// Work items in each dimension, or their product alone where the source gives no more. Empty if unknown.
    pub grid: Vec<i64>,
    pub workgroup: Vec<i64>,
    /// Hardware counters.
    pub counters: Vec<(CounterId, f64)>,
    pub attributes: Attributes,
}

/// A block of memory being allocated or freed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// The counter that follows the pool's size. Its name is the pool's.
    pub pool: CounterId,
    pub time_ns: i64,
    pub track: Option<TrackId>,
    pub address: u64,
    pub bytes: i64,
    pub is_free: bool,
    /// Where the block was allocated, for a free too: what was never freed is then a sum by stack.
    pub stack: Vec<SiteId>,
}

/// The text of a source file. Lines that the profiler did not keep are blank.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub file: String,
    pub text: String,
}
