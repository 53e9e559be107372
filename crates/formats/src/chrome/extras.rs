//! How a download carries the facts for which neither Chrome's format nor Perfetto's has a field.

use tracedock_model::{Attributes, Message, Span};

/// The category of counter points that the profiler made, as opposed to the program.
pub const BUILTIN_CATEGORY: &str = "tracedock.builtin";

/// Adds which of the span's times are unknown, its run-time name and its own attributes.
pub fn add_for_span(span: &Span, attributes: &mut Attributes) {
    if span.start_ns.is_none() {
        attributes.push("start_unknown", true);
    }
    if span.duration_ns.is_none() && !span.open {
        attributes.push("duration_unknown", true);
    }
    if let Some(detail) = &span.detail {
        detail.name.iter().for_each(|name| attributes.push("name", name));
        attributes.extend(&detail.attributes);
    }
}

pub fn add_to_message(message: &mut Message) {
    message.level.iter().for_each(|level| message.attributes.push("level", level));
    if message.time_ns.is_none() {
        message.attributes.push("time_unknown", true);
    }
}
