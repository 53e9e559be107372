//! Choosing samples by the span or the trace that they were taken in.

use foldhash::HashSet;
use tracedock_model::{Labels, SampleIndex};

use crate::error::{Code, Result};

const SPAN_DIGITS: usize = 16;
const TRACE_DIGITS: usize = 32;

/// An empty set stands for any span, or any trace.
#[derive(Clone, Default)]
pub struct SampleIds {
    pub(super) spans: HashSet<u128>,
    pub(super) traces: HashSet<u128>,
}

impl SampleIds {
    pub fn parse(spans: &[String], traces: &[String]) -> Result<Self> {
        let parse_all = |ids: &[String], what: &str, digits: usize| -> Result<HashSet<u128>> {
            let invalid = |id: &str| {
                Code::InvalidRequest.with(format!("the {what} id \"{id:.64}\" is not {digits} hexadecimal digits"))
            };
            ids.iter().map(|id| parse_id(id, digits).ok_or_else(|| invalid(id))).collect()
        };
        Ok(Self { spans: parse_all(spans, "span", SPAN_DIGITS)?, traces: parse_all(traces, "trace", TRACE_DIGITS)? })
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.traces.is_empty()
    }

    pub fn admit(&self, labels: &Labels) -> bool {
        let has = |name: &str, ids: &HashSet<u128>, digits: usize| {
            labels.get(name).and_then(|id| parse_id(id, digits)).is_some_and(|id| ids.contains(&id))
        };
        (self.spans.is_empty() || SampleIndex::SPAN_LABELS.iter().any(|name| has(name, &self.spans, SPAN_DIGITS)))
            && (self.traces.is_empty() || has(SampleIndex::TRACE_LABEL, &self.traces, TRACE_DIGITS))
    }
}

fn parse_id(text: &str, digits: usize) -> Option<u128> {
    let is_id = text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    u128::from_str_radix(text, 16).ok().filter(|_| is_id)
}
