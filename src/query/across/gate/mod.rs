//! The regression gate: a session against recent baseline sessions, and against fixed budgets.
//!
//! On a shared machine single spans are interrupted and whole runs are disturbed. So every figure is one that a few
//! interruptions do not move, the base is the median of the baselines, and a change counts only if it stands clear of
//! their noise and adds something to the frame or the run.

mod budgets;
mod cause;
mod conclusion;
mod keep_if;
mod params;
mod rules;
mod run;
mod series;

use cause::Finding;
pub use keep_if::{keep_if_outcomes, progress};
pub use params::GateParams;
use params::Rules;
use rules::functions::Functions;
use rules::pools::Pools;
use rules::timing_rules::Endings;
use rules::timings::TimingTable;
use run::{Run, Runs};
use tracedock_analysis::Budget;
use tracedock_client::api::{Cause, Gate, Page, Verdict};
use tracedock_model::{Metric, Session, SessionId, State};

use super::choice::{UsualOpenSpans, baselines, has_spans, spans_come_first};
use crate::error::{Code, Result};
use crate::query::engine::{Paging, Reader};
use crate::store::SessionFilter;

/// What the comparison with baselines found.
#[derive(Default)]
struct BaselineComparison {
    baselines: Vec<SessionId>,
    are_of_other_services: bool,
    /// What a session needed in order to be a baseline, as a phrase for the verdict's reason.
    requirement: String,
    /// The session has samples, but was judged by its spans.
    has_unjudged_samples: bool,
    findings: Vec<Finding>,
    cause: Option<Cause>,
}

pub fn gate(
    reader: &Reader,
    id: SessionId,
    baseline: Option<SessionFilter>,
    budgets: &[Budget],
    params: &GateParams,
) -> Result<Gate> {
    let rules = Rules::new(params)?;
    if baseline.is_none() && budgets.is_empty() {
        return Err(Code::InvalidRequest.with("there is nothing to check against; give a baseline, a budget or both"));
    }
    let session = reader.session(id)?;
    let budgets = budgets::judge(reader, &session, budgets)?;
    let comparison = baseline.map(|filter| compare(reader, &session, filter, &rules)).transpose()?;
    let (verdict, reason) = conclusion::conclude(&session, comparison.as_ref(), &budgets, &rules);

    let BaselineComparison { baselines, findings, cause, .. } = comparison.unwrap_or_default();
    let paging = Paging { cursor: params.cursor.clone(), ..Paging::default() };
    let Page { items, next_cursor } =
        paging.draft_up_to(findings, usize::MAX)?.fill(&reader.memory, |finding| finding.item)?;
    Ok(Gate {
        verdict,
        reason,
        cause: cause.filter(|_| verdict == Verdict::Regression),
        session: id.to_string(),
        baselines: baselines.iter().map(ToString::to_string).collect(),
        budgets,
        items,
        next_cursor,
    })
}

fn compare(reader: &Reader, session: &Session, filter: SessionFilter, rules: &Rules) -> Result<BaselineComparison> {
    // Only one session is open at a time, since each may take most of the query's memory.
    let view = reader.view(session.id)?;
    let mut functions = Functions::of(reader, &view, rules)?;
    let metric = functions.as_ref().map(|functions| functions.metric.clone());
    let mut runs = Runs { head: Run::of(&view, rules), baselines: Vec::new() };
    let mut timings = TimingTable::of(reader, &view, &runs.head, rules)?;
    let mut pools = Pools::of(&view, rules)?;
    drop(view);

    let (requirement, is_alike) = baseline_requirement(session, metric.as_ref());
    let complete = SessionFilter { state: Some(State::Complete), ..filter };
    let candidates = baselines(reader, std::slice::from_ref(session), &complete, rules.last, is_alike)?;
    let mut used = Vec::new();
    for candidate in candidates.sessions.iter().take(rules.last) {
        let Some(view) = reader.view_listed(candidate)? else { continue };
        let run = Run::of(&view, rules);
        let scale = run.scale_to(&runs.head);
        timings.add_baseline(&view, scale)?;
        pools.add_baseline(&view, scale)?;
        if let Some(functions) = &mut functions {
            functions.add_baseline(&view, scale)?;
        }
        runs.baselines.push(run);
        used.push(candidate);
    }

    // A capture that is stopped by the clock also leaves spans open, but has done about as much as the others.
    let has_done_little = used.iter().all(|baseline| baseline.counts().spans > 2 * session.counts().spans);
    let is_cut_short = UsualOpenSpans::among(used.iter().copied()).is_cut_short(session);
    let endings = Endings {
        has_stopped_early: is_cut_short && (has_done_little || timings.lacks_a_name()),
        are_always_clean: candidates.leave_no_span_open,
    };
    // Side events would be weighed against one another, so a pause of a millisecond could fail the gate.
    let are_side_events = has_spans(session) && !spans_come_first(session) && rules.params.name.is_empty();
    let mut findings = if are_side_events { Vec::new() } else { timings.judge(&runs, endings)? };
    findings.extend(functions.map(|functions| functions.judge()).transpose()?.unwrap_or_default());
    findings.extend(pools.judge());
    let cause = cause::find_and_sort(&mut findings, &runs.head);
    Ok(BaselineComparison {
        baselines: used.iter().map(|baseline| baseline.id).collect(),
        are_of_other_services: candidates.are_of_other_services,
        requirement,
        has_unjudged_samples: metric.is_none() && session.counts().samples > 0,
        findings,
        cause,
    })
}

/// What a baseline must have, as a phrase and as a test. A session that lacks it would waste one of the `last` places.
fn baseline_requirement(session: &Session, metric: Option<&Metric>) -> (String, impl Fn(&Session) -> bool) {
    let needs_spans = has_spans(session);
    let needs_frames = session.counts().frames > 0;
    let requirement = match metric {
        Some(metric) => format!(" with samples of {:?}", metric.name),
        None if needs_spans => " with spans".to_owned(),
        None if needs_frames => " with frames".to_owned(),
        None => String::new(),
    };
    let is_alike = move |other: &Session| match metric {
        Some(metric) => {
            other.counts().samples > 0 && other.totals.samples.metrics.iter().any(|own| own.is_comparable_with(metric))
        }
        None if needs_spans => other.counts().spans > 0,
        None => !needs_frames || other.counts().frames > 0,
    };
    (requirement, is_alike)
}
