//! What an answer across sessions measures when the request names no metric.
//!
//! The rule is one for tables, flame graphs and trends: the time of spans, then the default metric of the samples, then
//! their other metrics. Of these it takes the first that both sides have, or in which the name that was asked for has a cost.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reader;
use super::span_names::{SpanNames, may_match, span_names};
use crate::error::Result;
use crate::model::{CounterRow, Digest, Function, FunctionCosts, FunctionRow, Metric, Names, Sample, Session, SpanRow};
use crate::query::View;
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
    session.counts().all_spans() > 0
}

/// What one session has under a name.
pub enum Found {
    /// The name as the session spells it. There is no row if its only spans are open.
    Span(String, Option<SpanRow>),
    /// One for each file. Each has a value for each of the metrics, of which the default one is first.
    Functions(Vec<FunctionRow>, Vec<Metric>),
    Counter(CounterRow),
    Nothing,
}

impl Found {
    /// Those in which the name has a cost, the preferred one first.
    pub fn measures(&self) -> Vec<Measure> {
        match self {
            Self::Span(..) => vec![Measure::Spans],
            Self::Functions(rows, metrics) => {
                let has_cost = |column: &usize| rows.iter().any(|row| row.total[*column] != 0);
                let columns = (0..metrics.len()).filter(has_cost);
                columns.map(|column| Measure::Functions(metrics[column].name.clone())).collect()
            }
            Self::Counter(_) | Self::Nothing => Vec::new(),
        }
    }
}

/// A name, and what it may be the name of, in order of preference.
pub struct Wanted<'a> {
    pub name: &'a str,
    pub subjects: &'a [Subject],
}

impl Wanted<'_> {
    /// Opens the session only if its stored digest cannot say.
    pub fn look_up(&self, reader: &Reader, session: &Session, stored: Option<&SealedDigest>) -> Result<Found> {
        // A digest covers neither late batches nor open spans. If it is damaged, the session itself still has the answer.
        let is_covered = session.stream.tail.batches == 0 && session.counts().open_spans == 0;
        let stored = stored.filter(|_| is_covered).and_then(|sealed| sealed.open().ok());
        // A span whose name holds a line may have had another line in this session.
        let function = Function::named(self.name);
        let may_have_moved = self.subjects.contains(&Subject::Span) && function.name != self.name;
        let is_final = |found: &Found| !(may_have_moved && matches!(found, Found::Nothing));
        if let Some(found) = stored.and_then(|digest| self.find(&digest)).filter(is_final) {
            return Ok(found);
        }
        let Some(view) = reader.view_listed(session)? else { return Ok(Found::Nothing) };
        if self.subjects.contains(&Subject::Span)
            && let Some(name) = self.span_name_in(reader, &view)?
        {
            let row = Digest::new(&view.contents, None, Names::Only(name)).spans.find(name).pop();
            return Ok(Found::Span(name.to_owned(), row));
        }
        if let Some(found) = self.find(&Digest::new(&view.contents, None, Names::Only(self.name))) {
            return Ok(found);
        }
        let mut costs = FunctionCosts::new(view.catalog(), Names::Only(function.name));
        if let Some(costs) = costs.as_mut().filter(|costs| !costs.is_empty()) {
            let add = |samples: &mut Vec<Sample>| {
                costs.add(samples);
                Ok(())
            };
            view.scan(|_| true, add)?;
        }
        Ok(self.find(&Digest::new(&view.contents, costs, Names::Only(self.name))).unwrap_or(Found::Nothing))
    }

    /// How the session spells the name, if it has such spans.
    fn span_name_in<'v>(&self, reader: &Reader, view: &'v View) -> Result<Option<&'v str>> {
        let names = Vec::from_iter(span_names(view, &open_spans(view)?, |name| may_match(name, self.name)));
        let mut numbers = SpanNames::new(reader)?;
        let wanted = numbers.number(&[self.name])?[0];
        Ok(numbers.number(&names)?.iter().position(|id| *id == wanted).map(|index| names[index]))
    }

    /// `None` if the digest leaves out names that it might be among.
    fn find(&self, digest: &Digest) -> Option<Found> {
        for subject in self.subjects {
            let (found, list) = match subject {
                Subject::Span => (
                    digest.spans.find(self.name).pop().map(|row| Found::Span(self.name.to_owned(), Some(row))),
                    &digest.spans,
                ),
                Subject::Function => {
                    let rows = digest.functions.find(Function::named(self.name).name);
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
