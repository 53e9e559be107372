//! The labels that tie a sample to a span of a trace.

use tracedock_model::Attributes;

pub const SPAN_ID: &str = "span_id";
/// What older SDKs call the span's id.
pub const PROFILE_ID: &str = "profile_id";

/// Gives a sample that has only the older label the newer one too.
pub fn add_span_id(labels: &mut Attributes) {
    if labels.as_json().contains(PROFILE_ID) {
        let pairs = labels.to_map();
        if let Some(id) = pairs.get(PROFILE_ID).filter(|_| !pairs.contains_key(SPAN_ID)) {
            labels.push(SPAN_ID, id);
        }
    }
}
