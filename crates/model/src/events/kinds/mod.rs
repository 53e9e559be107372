//! The kinds of event. Each has a file here with its struct and its [`Event`] impl, and an entry in both lists below.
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
    span: Span {
        /// Completed CPU and GPU spans.
        spans = !span.open,
        open_spans = span.open
    }
    _: Message { messages = true }
    _: Sample { samples = true }
    point: Point {
        /// Points of the program's own counters.
        counter_points = !point.builtin
    }
    _: Flow { flows = true }
    _: Step { steps = true }
    _: Dispatch { dispatches = true }
    interval: Interval {
        frames = interval.kind == IntervalKind::Frame,
        lock_waits = interval.kind == IntervalKind::LockWait,
        lock_holds = interval.kind == IntervalKind::LockHold,
        sections = interval.kind == IntervalKind::Section
    }
    allocation: Allocation { allocations = !allocation.is_free }
    _: Source { sources = true }
}
