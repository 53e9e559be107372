//! What an answer across sessions measures when the request names no metric.
//!
//! The rule is one for tables, flame graphs and trends: the time of spans, then the default metric of the samples, then
//! their other metrics. Of these it takes the first that both sides have, or in which the name that was asked for has a cost.
//! Spans that only accompany a sampling profiler's samples come last.

use tracedock_model::Session;

/// The metric of spans.
pub const TIME: &str = "time";
/// The formats whose spans are side events, such as the pauses of a garbage collector, and not the program's work.
const SAMPLED_FORMATS: [&str; 2] = ["jfr", "firefox"];

#[derive(Clone, PartialEq)]
pub enum Measure {
    Spans,
    /// Functions, in the metric of this name.
    Functions(String),
}

impl Measure {
    /// The measures that a session has, the preferred one first.
    pub fn all_of(session: &Session) -> Vec<Self> {
        let mut metrics: Vec<_> =
            session.totals.samples.metrics.iter().filter(|_| session.counts().samples > 0).collect();
        metrics.sort_by_key(|metric| !metric.is_default);
        // A sampled metric named `time` hides the spans, since a flame graph would show the samples and a table must
        // agree.
        let is_hidden = metrics.iter().any(|metric| metric.name == TIME);
        let spans = (has_spans(session) && !is_hidden).then_some(Self::Spans);
        let functions = metrics.into_iter().map(|metric| Self::Functions(metric.name.clone()));
        if spans_come_first(session) {
            spans.into_iter().chain(functions).collect()
        } else {
            functions.chain(spans).collect()
        }
    }

    pub fn metric(&self) -> &str {
        match self {
            Self::Spans => TIME,
            Self::Functions(metric) => metric,
        }
    }
}

/// Whether a session is measured by its spans unless a request says otherwise.
pub fn spans_come_first(session: &Session) -> bool {
    has_spans(session) && !(session.counts().samples > 0 && SAMPLED_FORMATS.contains(&&*session.format))
}

/// Open spans count too.
pub fn has_spans(session: &Session) -> bool {
    session.counts().all_spans() > 0
}
