//! The kinds of event. Each has a file here with its struct and its [`Event`] impl, and a line in each list below.
//!
//! Times are integer nanoseconds, and `None` where the source has none. Every stack is leaf first.

mod allocation;
mod dispatch;
mod flow;
mod interval;
mod message;
mod point;
mod sample;
mod source;
mod span;
mod step;

pub use allocation::*;
pub use dispatch::*;
pub use flow::*;
pub use interval::*;
pub use message::*;
pub use point::*;
pub use sample::*;
pub use source::*;
pub use span::*;
pub use step::*;

use crate::Event;

/// Calls the macro `$then` with its own arguments and then every kind, as `field in Batch: Type,`. The field's name is
/// also the stored name of the kind's blocks.
#[doc(hidden)]
#[macro_export]
macro_rules! with_kinds {
    ($then:path $(, $($arguments:tt)+)?) => {
        $then! { $($($arguments)+)?
            spans: Span,
            intervals: Interval,
            messages: Message,
            points: Point,
            samples: Sample,
            flows: Flow,
            steps: Step,
            dispatches: Dispatch,
            allocations: Allocation,
            sources: Source,
        }
    };
}

// These names, in this order, are the keys of `counts` in stored sessions and in the API.
counts! {
    /// Completed CPU and GPU spans.
    spans: Span where |span| !span.open,
    open_spans: Span where |span| span.open,
    messages: Message,
    samples: Sample,
    /// Points of the program's own counters.
    counter_points: Point where |point| !point.builtin,
    flows: Flow,
    steps: Step,
    dispatches: Dispatch,
    frames: Interval where |interval| interval.kind == IntervalKind::Frame,
    lock_waits: Interval where |interval| interval.kind == IntervalKind::LockWait,
    lock_holds: Interval where |interval| interval.kind == IntervalKind::LockHold,
    sections: Interval where |interval| interval.kind == IntervalKind::Section,
    allocations: Allocation where |allocation| !allocation.is_free,
    sources: Source,
}

#[test]
fn every_kind_is_counted() {
    crate::for_each_kind!(E => {
        let mut batch = crate::Batch::default();
        E::of_mut(&mut batch).push(E::default());
        assert_eq!(batch.counts().of(E::KIND), 1, "{}", E::NAME);
    });
}
