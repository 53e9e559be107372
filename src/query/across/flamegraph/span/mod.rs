//! The flame graph of the samples that were taken in one span or trace, from whichever sessions have them.

mod lookup;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use lookup::FoundSpan;
use serde::Deserialize;
use tracedock_client::api::FlameGraph;
use tracedock_model::{Attributes, Metric, SERVICE_NAME, Sample, Session, SessionId};
use utoipa::IntoParams;

use super::{Drawing, FlameQuery, SampleIds, merge};
use crate::error::{Code, Result};
use crate::query::across::{Selected, Selection};
use crate::query::engine::{LabelTest, Reader, Scope};
use crate::store::SessionFilter;

/// A pushed sample has the time at which its profile began, and SDKs push at least once a minute.
const MARGIN_BEFORE: SignedDuration = SignedDuration::from_secs(120);
/// The profiler's clock may not be the tracer's.
const MARGIN_AFTER: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SpanParams {
    /// Only the samples that were taken in this span: 16 hexadecimal digits.
    pub span_id: Option<String>,
    /// The id of the session that has the span. The search then keeps to the span's time unless `from` or `to` is given,
    /// and the samples of the spans below it count too.
    #[param(value_type = Option<String>)]
    pub span_session: Option<SessionId>,
    /// Only the samples that were taken in this trace: 32 hexadecimal digits.
    pub trace_id: Option<String>,
}

impl SpanParams {
    pub fn is_given(&self) -> bool {
        self.span_id.is_some() || self.span_session.is_some() || self.trace_id.is_some()
    }
}

/// Searches up to `limit` sessions. It is an error if none has such a sample, since that rarely means that no time was spent.
pub fn span_flamegraph(
    reader: &Reader,
    params: &SpanParams,
    filter: SessionFilter,
    limit: usize,
    mut query: FlameQuery,
) -> Result<Drawing<FlameGraph>> {
    let mut ids = SampleIds::parse(params.span_id.as_slice(), params.trace_id.as_slice())?;
    let span = match (params.span_session, ids.spans.iter().next()) {
        (Some(session), Some(id)) => Some(FoundSpan::in_session(&reader.view(session)?, *id as u64)?),
        (Some(_), None) => return Err(Code::InvalidRequest.with("span_session needs span_id")),
        (None, _) => None,
    };
    ids.spans.extend(span.iter().flat_map(|span| &span.descendants).map(|id| u128::from(*id)));
    let test: LabelTest = Arc::new(move |labels| ids.admit(&labels.to_labels()));

    let mut selected = match span.as_ref().and_then(|span| span.times) {
        Some(times) if filter.created_from.or(filter.created_to).is_none() => around(reader, filter, limit, times)?,
        _ => reader.select(&Selection::During(filter.into(), limit))?,
    };
    // A span's samples are of one process. Its profiles nearly always have its service's name, and the rest are then
    // not read.
    let service = span.as_ref().map(|span| &*span.service);
    let labelled = std::mem::take(&mut selected.sessions).into_iter().filter(|it| it.totals.samples.has_labels);
    let (own, others): (Vec<_>, Vec<_>) = labelled.partition(|session| session.label(SERVICE_NAME) == service);
    let searched = own.len() + others.len();
    let mut metrics = Vec::new();
    for sessions in [own, others] {
        for session in sessions {
            let found = sampled_metrics(reader, &session, selected.narrow(Scope::default(), &session), &test)?;
            selected.sessions.extend((!found.is_empty()).then_some(session));
            // Time is what a slow span is asked about.
            metrics.extend(found.into_iter().min_by_key(|metric| (metric.unit != "ns", !metric.is_default)));
        }
        if !metrics.is_empty() {
            break;
        }
    }
    let Some(metric) = metrics.into_iter().min_by_key(|metric| metric.unit != "ns") else {
        return Err(Code::NotFound.with(explain_absence(span.as_ref(), searched, selected.truncated)));
    };
    query.filter.metric.get_or_insert(metric.name);
    query.filter.label_test = Some(test);
    merge(reader, &selected, &query)
}

/// The sessions that may have samples from between these times.
fn around(
    reader: &Reader,
    filter: SessionFilter,
    limit: usize,
    (start, end): (Timestamp, Timestamp),
) -> Result<Selected> {
    let from = start.checked_sub(MARGIN_BEFORE).unwrap_or(start);
    let to = end.checked_add(MARGIN_AFTER).unwrap_or(end);
    // An upload is created after its samples were taken, so it too is found by the times of its events.
    let times = SessionFilter { created_from: Some(from), created_to: Some(to), ..filter.clone() };
    let active = SessionFilter { active_between_ms: Some((from.as_millisecond(), to.as_millisecond())), ..filter };
    let selected = reader.select(&Selection::Newest(active.into(), limit))?;
    Ok(Selected { selection: Selection::During(times.into(), limit), ..selected })
}

/// The metrics in which the samples that pass the test have a value.
fn sampled_metrics(reader: &Reader, session: &Session, scope: Scope, test: &LabelTest) -> Result<Vec<Metric>> {
    let Some(view) = reader.view_listed(session)? else { return Ok(Vec::new()) };
    let window = scope.resolve(&view)?;
    let mut has_value = vec![false; view.catalog().metrics().count()];
    // Labels repeat from one sample to the next.
    let mut last = (Attributes::new(), false);
    let visit = |samples: &mut Vec<Sample>| {
        for sample in samples.drain(..).filter(|sample| window.admits(sample)) {
            if sample.labels != last.0 {
                let passes = test(&sample.labels);
                last = (sample.labels, passes);
            }
            for (metric, _) in sample.values.iter().filter(|(_, value)| last.1 && *value != 0) {
                has_value.get_mut(metric.0 as usize).into_iter().for_each(|has_value| *has_value = true);
            }
        }
        Ok(())
    };
    view.scan(|block| window.touches::<Sample>(block), visit)?;
    let metrics = view.catalog().metrics().zip(has_value).filter(|(_, has_value)| *has_value);
    Ok(metrics.map(|((_, metric), _)| metric.clone()).collect())
}

fn explain_absence(span: Option<&FoundSpan>, searched: usize, is_truncated: bool) -> String {
    let cause = match span.and_then(|span| span.profiled_ancestor) {
        Some(ancestor) => format!("its samples carry the id of the span above it, so ask for span_id={ancestor:016x}"),
        None if is_truncated => "older sessions were not searched, so narrow from, to or selector".to_owned(),
        None => "the profile may not have been pushed yet, no sample may have fallen in it, or the profiler may not \
                 label samples with spans"
            .to_owned(),
    };
    format!(
        "no sample has that id in {searched} session{} with labelled samples; {cause}",
        if searched == 1 { "" } else { "s" }
    )
}
