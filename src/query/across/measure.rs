//! What an answer across sessions measures when the request names no metric.
//!
//! The rule is one for tables, flame graphs and trends: the time of spans, then the default metric of the samples, then
//! their other metrics. Of these it takes the first that both sides have, or in which the name that was asked for has a cost.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reader;
use crate::error::Result;
use crate::model::{CounterRow, Digest, Function, FunctionCosts, FunctionRow, Metric, Names, Sample, Session, SpanRow};
use crate::query::open_spans::open_spans;
use crate::store::SealedDigest;

/// The metric of spans.
pub const TIME: &str = "time";

/// What a name is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Span,
    Function,
    Counter,
}

#[derive(Clone, PartialEq)]
pub enum Measure {
    Spans,
    /// By this metric.
    Functions(String),
}

impl Measure {
    /// Those that a session has, the preferred one first.
    pub fn all_of(session: &Session) -> Vec<Self> {
        let mut metrics: Vec<_> =
            session.totals.samples.metrics.iter().filter(|_| session.counts().samples > 0).collect();
        metrics.sort_by_key(|metric| !metric.is_default);
        // A flame graph of `time` would show the samples, and a table beside it must agree.
        let is_hidden = metrics.iter().any(|metric| metric.name == TIME);
        let spans = (has_spans(session) && !is_hidden).then_some(Self::Spans);
        spans.into_iter().chain(metrics.into_iter().map(|metric| Self::Functions(metric.name.clone()))).collect()
    }

    pub fn metric(&self) -> &str {
        match self {
            Self::Spans => TIME,
            Self::Functions(metric) => metric,
        }
    }
}

/// Ended or not.
pub fn has_spans(session: &Session) -> bool {
    let counts = session.counts();
    counts.spans + counts.open_spans > 0
}

/// What one session has under a name.
pub enum Found {
    /// There is no row if the name's only spans are open.
    Span(Option<SpanRow>),
    /// One for each file. Each has a value for each of the metrics, of which the default one is first.
    Functions(Vec<FunctionRow>, Vec<Metric>),
    Counter(CounterRow),
    Nothing,
}

impl Found {
    pub fn measure(&self) -> Option<Measure> {
        match self {
            Self::Span(_) => Some(Measure::Spans),
            Self::Functions(rows, metrics) => {
                let has_cost = |column: &usize| rows.iter().any(|row| row.total[*column] != 0);
                (0..metrics.len()).find(has_cost).map(|column| Measure::Functions(metrics[column].name.clone()))
            }
            Self::Counter(_) | Self::Nothing => None,
        }
    }
}

/// A name, and what it may be the name of, in order of preference.
pub struct Wanted<'a> {
    pub name: &'a str,
    pub subjects: &'a [Subject],
}

impl Wanted<'_> {
    /// The name as a function's. It has a file only if the text holds one, as a py-spy frame does.
    pub fn function(&self) -> Function<'_> {
        Function { name: self.name, file: "" }.without_line()
    }

    /// Opens the session only if its stored digest cannot say.
    pub fn look_up(&self, reader: &Reader, session: &Session, stored: Option<&SealedDigest>) -> Result<Found> {
        // A digest covers neither late batches nor open spans. If it is damaged, the session itself still has the answer.
        let is_covered = session.stream.tail.batches == 0 && session.counts().open_spans == 0;
        let stored = stored.filter(|_| is_covered).and_then(|sealed| sealed.open().ok());
        if let Some(found) = stored.and_then(|digest| self.find(&digest)) {
            return Ok(found);
        }
        let Some(view) = reader.view_listed(session)? else { return Ok(Found::Nothing) };
        let from_summary = Digest::new(&view.contents, None, Names::Only(self.name));
        if self.subjects.contains(&Subject::Span) && from_summary.spans.find::<SpanRow>(self.name).is_empty() {
            let open = open_spans(&view)?;
            if open.iter().any(|span| view.catalog().site(span.site).name == self.name) {
                return Ok(Found::Span(None));
            }
        }
        if let Some(found) = self.find(&from_summary) {
            return Ok(found);
        }
        let mut costs = FunctionCosts::new(view.catalog(), Names::Only(self.function().name));
        if let Some(costs) = costs.as_mut().filter(|costs| !costs.is_empty()) {
            let add = |samples: &mut Vec<Sample>| {
                costs.add(samples);
                Ok(())
            };
            view.scan(|_| true, add)?;
        }
        Ok(self.find(&Digest::new(&view.contents, costs, Names::Only(self.name))).unwrap_or(Found::Nothing))
    }

    /// `None` if the digest leaves out names that it might be among.
    fn find(&self, digest: &Digest) -> Option<Found> {
        for subject in self.subjects {
            let (found, list) = match subject {
                Subject::Span => (digest.spans.find(self.name).pop().map(|row| Found::Span(Some(row))), &digest.spans),
                Subject::Function => {
                    let rows = digest.functions.find(self.function().name);
                    let metrics = digest.metrics.iter().map(Metric::from);
                    ((!rows.is_empty()).then(|| Found::Functions(rows, metrics.collect())), &digest.functions)
                }
                Subject::Counter => (digest.counters.find(self.name).pop().map(Found::Counter), &digest.counters),
            };
            if found.is_some() || !list.is_whole {
                return found;
            }
        }
        Some(Found::Nothing)
    }
}
