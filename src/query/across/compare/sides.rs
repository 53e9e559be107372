//! The sessions and the metric of a comparison, chosen once for its table and its flame graph.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use tracedock_client::api::{Side, Subject};
use tracedock_model::{Metric, MetricKind, Projects, SERVICE_NAME, Session};

use crate::error::{Code, Error, Result};
use crate::query::across::choice::{Measure, TIME, UsualOpenSpans, baselines, has_spans, spans_come_first};
use crate::query::across::figure::NameLookup;
use crate::query::across::{Gathered, Selected, Selection, has_stacks};
use crate::query::engine::Reader;
use crate::query::profile::StackFilter;

pub struct Sides {
    base: Selected,
    head: Selected,
    pub measure: Measure,
    /// A session of the head stopped within the scope before it had done all its work, so doing less is no improvement.
    pub is_head_cut_short: bool,
    is_base_of_other_services: bool,
}

impl Sides {
    /// `name` is the span or function that the request is limited to, if any.
    pub fn choose(reader: &Reader, sides: &[Selection; 2], stacks: &StackFilter, name: Option<&str>) -> Result<Self> {
        let [base, head] = sides;
        let mut head = reader.select(head)?;
        if head.sessions.is_empty() {
            return Err(no_session_on("head"));
        }
        let projects = Projects::from_iter(head.sessions.iter().map(|session| session.project.clone()));
        if projects.only().is_none() {
            let detail = format!("head has sessions of the projects {projects}; choose one with project=");
            return Err(Code::InvalidRequest.with(detail));
        }
        let (mut base, is_base_of_other_services) = match base {
            Selection::Newest(filter, limit) => {
                let is_usable = |session: &Session| has_stacks(session) && !is_picked_by(&head.selection, session);
                let found = baselines(reader, &head.sessions, filter, *limit, is_usable)?;
                let base =
                    Selected { sessions: found.sessions, limit: *limit, truncated: false, selection: base.clone() };
                (base, found.are_of_other_services)
            }
            _ => (reader.select(base)?, false),
        };
        let measure = match &stacks.metric {
            Some(metric) => Measure::Functions(metric.to_owned()),
            None => choose_measure(reader, &base.sessions, &head.sessions, name)?,
        };
        if matches!(base.selection, Selection::Newest(..)) && !is_base_of_other_services {
            balance_services([&mut base, &mut head], &measure);
        }
        let usual = UsualOpenSpans::among(base.sessions.iter().take(base.limit));
        let stops_in_scope = |session: &Session| stacks.scope.to_ns.is_none_or(|to_ns| to_ns >= session.end_ns());
        let is_head_cut_short =
            head.sessions.iter().any(|session| usual.is_cut_short(session) && stops_in_scope(session));
        Ok(Self { base, head, measure, is_head_cut_short, is_base_of_other_services })
    }

    /// Calls `read` for the head (side 1) and then the base (side 0), with the name of the metric to read.
    ///
    /// The head comes first, so that what has moved is shown under its newer name.
    pub fn read(
        &self,
        mut read: impl FnMut(usize, &Selected, &str) -> Result<Gathered>,
    ) -> Result<(Metric, [Side; 2])> {
        let head = read(1, &self.head, self.measure.metric())?;
        let metric = head.metric.clone().ok_or_else(|| no_session_on("head"))?;
        let base = read(0, &self.base, &metric.name)?;
        let base_metric = base.metric.as_ref().ok_or_else(|| no_session_on("base, apart from those in head"))?;
        if !base_metric.is_comparable_with(&metric) {
            let [base, head] = [base_metric, &metric].map(|Metric { name, unit, kind, .. }| {
                format!("a {} of {name:?} in {unit:?}", if *kind == MetricKind::Sum { "sum" } else { "snapshot" })
            });
            return Err(Code::Unreadable.with(format!("base has {base} and head has {head}, which cannot be compared")));
        }
        Ok((metric, [Side { other_services: self.is_base_of_other_services, ..base.side }, head.side]))
    }
}

/// Whether the head's selector matches the session, even if the session is too old to be among the head's.
fn is_picked_by(head: &Selection, session: &Session) -> bool {
    matches!(head, Selection::Newest(filter, _) if filter.selector.matches(|label| session.label(label)))
}

/// Where the head is of several services, takes equally many sessions of each that both sides have. Otherwise a mean per
/// session would change with how often each service ran.
fn balance_services(sides: [&mut Selected; 2], measure: &Measure) {
    let service = |session: &Session| session.label(SERVICE_NAME).unwrap_or_default().to_owned();
    let is_measured = |session: &Session| Measure::all_of(session).iter().any(|own| own.metric() == measure.metric());
    let counts = sides.each_ref().map(|side| side.sessions.iter().filter(|run| is_measured(run)).counts_by(service));
    let shared: BTreeSet<_> = counts[1].keys().filter(|service| counts[0].contains_key(*service)).collect();
    if counts[1].len() < 2 || shared.is_empty() {
        return;
    }
    for (side, counts) in sides.into_iter().zip(&counts) {
        let each = shared.iter().map(|service| counts[*service]).fold((side.limit / shared.len()).max(1), usize::min);
        let mut room: BTreeMap<_, _> = shared.iter().map(|service| (*service, 0..each)).collect();
        let before = side.sessions.len();
        side.sessions.retain(|session| {
            is_measured(session) && room.get_mut(&service(session)).and_then(Iterator::next).is_some()
        });
        side.limit = side.sessions.len();
        side.truncated |= side.limit < before;
    }
}

fn choose_measure(reader: &Reader, base: &[Session], head: &[Session], name: Option<&str>) -> Result<Measure> {
    let mut candidates = name.map(|name| measures_of_name(reader, base, head, name)).transpose()?.unwrap_or_default();
    if candidates.is_empty() {
        candidates = head.iter().flat_map(Measure::all_of).collect();
        if head.iter().any(spans_come_first) {
            candidates.sort_by_key(|measure| *measure != Measure::Spans);
        }
    }
    let of_base: Vec<_> = base.iter().flat_map(Measure::all_of).collect();
    let shared = candidates.iter().find(|measure| of_base.contains(measure));
    // If the sides share no measure, reading the base fails with an error that lists its metrics.
    let unshared = || Measure::Functions(candidates.first().map_or(TIME, Measure::metric).to_owned());
    Ok(shared.cloned().unwrap_or_else(unshared))
}

fn measures_of_name(reader: &Reader, base: &[Session], head: &[Session], name: &str) -> Result<Vec<Measure>> {
    let both_have_spans = [base, head].iter().all(|side| side.iter().any(has_spans));
    let subjects = if both_have_spans { &[Subject::Span, Subject::Function][..] } else { &[Subject::Function] };
    // A name that the head lacks is looked for only in the newest baseline.
    for session in head.iter().chain(base.first()) {
        let rollups = reader.runtime.block_on(reader.store.rollups(&[session.key]))?;
        let measures = NameLookup { name, subjects }.look_up(reader, session, rollups.get(&session.key))?.measures();
        if !measures.is_empty() {
            return Ok(measures);
        }
    }
    Ok(Vec::new())
}

fn no_session_on(side: &str) -> Error {
    Code::NotFound
        .with(format!("no session with spans or samples matches {side}"))
        .hint("GET /api/v1/sessions?selector= tries a selector")
}
