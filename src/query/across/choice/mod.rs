//! What every answer across sessions must decide: which sessions, which metric, and which names match.

mod baseline;
mod cut_short;
pub mod fleet;
mod gather;
mod measure;
mod span_names;

pub use baseline::baselines;
pub use cut_short::UsualOpenSpans;
pub use gather::Gathered;
pub use measure::{Measure, TIME, has_spans, spans_come_first};
pub use span_names::{SpanNames, is_same_but_for_line, may_match, span_names};
