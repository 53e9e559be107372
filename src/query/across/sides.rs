//! The sessions and the metric of a comparison, chosen once for its table and its flame graph.

use serde::Serialize;
use utoipa::ToSchema;

use super::baseline::baselines;
use super::measure::{Measure, Subject, TIME, Wanted, has_spans};
use super::{Coverage, Gathered, Reader, Selected, Selection, has_stacks};
use crate::error::{Code, Error, Result};
use crate::model::{Metric, Session};

pub struct Sides {
    pub base: Selected,
    pub head: Selected,
    pub measure: Measure,
    is_base_of_other_services: bool,
}

/// What one side of a comparison rests on.
#[derive(Serialize, ToSchema)]
pub struct Side {
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The ids of those used, newest first.
    pub sessions: Vec<String>,
    /// How many of them have spans that have not ended. Those count with their time so far.
    pub unfinished: usize,
    /// A base selector matched no session of the head's service, and so took those of others.
    pub other_services: bool,
}

impl Sides {
    /// `name` is the one span or function that is asked about.
    pub fn choose(
        reader: &Reader,
        [base, head]: &[Selection; 2],
        metric: Option<&str>,
        name: Option<&str>,
    ) -> Result<Self> {
        let head = reader.select(head)?;
        if head.sessions.is_empty() {
            return Err(no_session_on("head"));
        }
        let (base, is_base_of_other_services) = match base {
            Selection::Newest(filter, limit) => {
                let found = baselines(reader, &head.sessions, filter, *limit, has_stacks)?;
                let base =
                    Selected { sessions: found.sessions, limit: *limit, truncated: false, selection: base.clone() };
                (base, found.are_of_other_services)
            }
            _ => (reader.select(base)?, false),
        };
        let measure = match metric {
            Some(metric) => Measure::Functions(metric.to_owned()),
            None => choose_measure(reader, &base.sessions, &head.sessions, name)?,
        };
        Ok(Self { base, head, measure, is_base_of_other_services })
    }

    /// Checks that both sides had sessions, in one unit.
    pub fn describe(&self, base: Gathered, head: Gathered) -> Result<(Metric, [Side; 2])> {
        let metric = head.metric.clone().ok_or_else(|| no_session_on("head"))?;
        let base_metric = base.metric.as_ref().ok_or_else(|| no_session_on("base, apart from those in head"))?;
        if (&base_metric.name, &base_metric.unit) != (&metric.name, &metric.unit) {
            let [base, head] = [base_metric, &metric].map(|metric| format!("{:?} in {:?}", metric.name, metric.unit));
            return Err(Code::Unreadable.with(format!("base has {base} and head has {head}, which cannot be compared")));
        }
        let side = |gathered: Gathered, other_services| Side {
            coverage: gathered.coverage,
            sessions: gathered.ids.iter().map(ToString::to_string).collect(),
            unfinished: gathered.unfinished,
            other_services,
        };
        Ok((metric, [side(base, self.is_base_of_other_services), side(head, false)]))
    }
}

fn choose_measure(reader: &Reader, base: &[Session], head: &[Session], name: Option<&str>) -> Result<Measure> {
    if let Some(name) = name {
        let both_have_spans = [base, head].iter().all(|side| side.iter().any(has_spans));
        let subjects = if both_have_spans { &[Subject::Span, Subject::Function][..] } else { &[Subject::Function] };
        // A name that has vanished is in the newest baseline, if it was anywhere lately.
        for session in head.iter().chain(base.first()) {
            let digests = reader.runtime.block_on(reader.store.digests(&[session.key]))?;
            let found = Wanted { name, subjects }.look_up(reader, session, digests.get(&session.key))?;
            if let Some(measure) = found.measure() {
                return Ok(measure);
            }
        }
    }
    let mut of_head: Vec<_> = head.iter().flat_map(Measure::all_of).collect();
    of_head.sort_by_key(|measure| *measure != Measure::Spans);
    let of_base: Vec<_> = base.iter().flat_map(Measure::all_of).collect();
    let shared = of_head.iter().find(|measure| of_base.contains(measure));
    // With none in common, reading the base fails and names the metrics that it has.
    let unshared = || Measure::Functions(of_head.first().map_or(TIME, Measure::metric).to_owned());
    Ok(shared.cloned().unwrap_or_else(unshared))
}

fn no_session_on(side: &str) -> Error {
    Code::NotFound.with(format!(
        "no session with spans or samples matches {side}; GET /api/v1/sessions?selector= tries a selector"
    ))
}
