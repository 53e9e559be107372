//! The regression gate: a session's medians against those of recent baseline sessions.
//!
//! On a shared machine a few spans are interrupted, which moves a mean a long way and a median hardly at all. Whole
//! runs are disturbed too, so the baseline is the median of the sessions' medians, and their spread is the median of
//! their differences from one another. One bad baseline then neither hides a regression nor causes one.
//!
//! Neighbours that share a cache can slow most of a run, and so its median. They seldom slow all of it, as slower code
//! does, so a name's fastest span is the second witness.

mod timings;

use serde::{Deserialize, Serialize};
use timings::{Table, Timings, is_glaring};
use utoipa::{IntoParams, ToSchema};

use super::Reader;
use super::baseline::{Baselines, baselines};
use super::compare::change;
use super::cut_short::UsualOpenSpans;
use super::span_names::is_same_but_for_line;
use crate::error::{Code, Result};
use crate::model::{FunctionId, Session, SessionId, State};
use crate::query::{Page, Paging, within};
use crate::store::SessionFilter;

const DEFAULT_BASELINES: usize = 10;
const MAX_BASELINES: usize = 100;
const DEFAULT_MAX_REGRESSION: f64 = 0.1;
/// A change must exceed this many spreads. For normal noise that is four standard deviations, which when estimated from
/// ten baselines are passed about as seldom as three known ones.
const SPREADS: f64 = 4.0 * 1.048;
/// The median of fewer spans than this is at the mercy of one interruption, and gets twice the spreads.
const FEW_SPANS: u64 = 10;
/// With fewer, an interruption that no baseline happened to suffer would pass for a regression.
const DEFAULT_MIN_COUNT: u64 = 5;
/// Baselines that vary enough to hide this much growth, in the median and the fastest span alike, vouch for nothing.
const MAX_NOISY_GROWTH: f64 = 0.5;
/// The same, in the median alone.
const MAX_NOISY_MEDIAN_GROWTH: f64 = 2.0;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GateParams {
    /// How many of the newest complete baseline sessions to take.
    #[param(default = 10, minimum = 1, maximum = 100)]
    pub last: Option<usize>,
    /// The fraction by which a median may grow. Where the baselines spread more widely, more is allowed.
    #[param(default = 0.1, minimum = 0)]
    pub max_regression: Option<f64>,
    /// Judge only these span names, and cannot tell unless every one can be judged. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub name: Vec<String>,
    /// Leave out this span name. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub ignore: Vec<String>,
    /// Do not judge a name that has fewer spans in the session. The default is 5, or 1 if `name` is given or no name
    /// in common has 5.
    pub min_count: Option<u64>,
    /// Do not judge a name whose medians are both shorter.
    pub min_duration_ns: Option<i64>,
    /// The `next_cursor` of the answer before.
    pub cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Gate {
    pub verdict: Verdict,
    /// The verdict's grounds, in a sentence.
    pub reason: String,
    pub session: String,
    /// Their ids, newest first.
    pub baselines: Vec<String>,
    /// In the order that the verdicts are listed in, and then by the size of the change.
    pub items: Vec<GateItem>,
    /// Null unless the items are too many for one reply. The verdict always rests on all of them.
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Regression,
    CannotTell,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NameVerdict {
    Regressed,
    /// A span of it is open, and the program seems to have hung in it.
    Unfinished,
    /// It grew by more than `max_regression`, and by no more than the baselines' spread allows.
    Noisy,
    Improved,
    Appeared,
    Vanished,
    Unchanged,
    /// It is below `min_count` or `min_duration_ns`.
    Unjudged,
}

#[derive(Serialize, ToSchema)]
pub struct GateItem {
    pub name: String,
    pub verdict: NameVerdict,
    /// Its spans in the session.
    pub count: u64,
    /// How many baselines have it.
    pub baselines: usize,
    pub base_p50_ns: Option<i64>,
    pub head_p50_ns: Option<i64>,
    /// A fraction of the base, as is `allowed`.
    pub change: Option<f64>,
    pub allowed: Option<f64>,
    /// The change of its fastest span, from the median of the baselines' fastest.
    pub fastest_change: Option<f64>,
}

impl GateItem {
    /// Whether it passes only because its baselines vary too much to show even a large growth.
    fn may_hide_a_regression(&self) -> bool {
        let both_grew = self.change > Some(MAX_NOISY_GROWTH) && self.fastest_change > Some(MAX_NOISY_GROWTH);
        self.verdict == NameVerdict::Noisy && (both_grew || self.change > Some(MAX_NOISY_MEDIAN_GROWTH))
    }
}

pub fn gate(reader: &Reader, id: SessionId, baseline: SessionFilter, params: &GateParams) -> Result<Gate> {
    let (last, max_regression) = params.limits()?;
    // Only one session is open at a time, since each may take most of the query's memory.
    let view = reader.view(id)?;
    // A profile of samples has no medians, and must not take a baseline's place.
    let has_medians = |session: &Session| session.counts().spans > 0;
    let complete = SessionFilter { state: Some(State::Complete), ..baseline };
    let Baselines { sessions: candidates, are_of_other_services } =
        baselines(reader, std::slice::from_ref(&view.session), &complete, last, has_medians)?;
    let mut table = Table::new(reader, params, last.min(candidates.len()))?;
    table.add_head(&view)?;
    let session = view.session.clone();
    drop(view);

    let mut baselines = Vec::new();
    for candidate in candidates.iter().take(last) {
        let Some(view) = reader.view_listed(candidate)? else { continue };
        table.add_baseline(&view, baselines.is_empty())?;
        baselines.push(candidate.id.to_string());
    }

    let Table { names, timings, held: _held, .. } = table;
    let is_frequent = |timings: &Timings| timings.count >= DEFAULT_MIN_COUNT && !timings.median.baselines_ns.is_empty();
    let can_choose = params.name.is_empty() && timings.values().any(is_frequent);
    let min_count = params.min_count.unwrap_or(if can_choose { DEFAULT_MIN_COUNT } else { 1 });
    // A capture that is stopped by the clock also leaves spans open, but has done about as much as the others.
    let used = || candidates.iter().take(last);
    let has_done_little = used().all(|baseline| baseline.counts().spans > 2 * session.counts().spans);
    let lacks_a_name = timings.values().any(|timings| timings.count == 0 && !timings.median.baselines_ns.is_empty());
    let has_stopped_early = UsualOpenSpans::among(used()).is_cut_short(&session) && (has_done_little || lacks_a_name);
    let judge = |(id, timings): (FunctionId, Timings)| {
        reader.memory.keep(size_of::<GateItem>() + names.name(id).len())?;
        let item = params.judge(names.name(id).to_owned(), &timings, max_regression, min_count);
        let is_unfinished = timings.is_unfinished(has_stopped_early) && item.verdict != NameVerdict::Regressed;
        Ok(if is_unfinished { GateItem { verdict: NameVerdict::Unfinished, allowed: None, ..item } } else { item })
    };
    let mut items = timings.into_iter().map(judge).collect::<Result<Vec<_>>>()?;
    let size = |item: &GateItem| item.change.map_or(f64::INFINITY, f64::abs);
    items.sort_unstable_by(|left, right| {
        let by_size = size(right).total_cmp(&size(left));
        left.verdict.cmp(&right.verdict).then(by_size).then_with(|| left.name.cmp(&right.name))
    });
    let (verdict, mut reason) = params.conclude(&session, baselines.len(), &items);
    if are_of_other_services {
        reason += "; no baseline has the session's service_name";
    }
    let paging = Paging { limit: None, cursor: params.cursor.clone() };
    let Page { items, next_cursor } = paging.draft_up_to(items, usize::MAX)?.fill(&reader.memory, |item| item)?;
    Ok(Gate { verdict, reason, session: id.to_string(), baselines, items, next_cursor })
}

impl GateParams {
    fn limits(&self) -> Result<(usize, f64)> {
        let last = within("last", self.last.unwrap_or(DEFAULT_BASELINES), 1..=MAX_BASELINES)?;
        let fraction = self.max_regression.unwrap_or(DEFAULT_MAX_REGRESSION);
        if !(0.0..f64::INFINITY).contains(&fraction) {
            let detail = format!("max_regression is {fraction}, and must be a fraction such as 0.1");
            return Err(Code::InvalidRequest.with(detail));
        }
        Ok((last, fraction))
    }

    fn admits(&self, name: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|listed| is_same_but_for_line(listed, name));
        (self.name.is_empty() || is_among(&self.name)) && !is_among(&self.ignore)
    }

    fn judge(&self, name: String, timings: &Timings, max_regression: f64, min_count: u64) -> GateItem {
        let &Timings { count, ref median, ref fastest, .. } = timings;
        let (base_ns, head_ns, baselines_ns) = (median.base_ns(), median.head_ns, &median.baselines_ns);
        let fastest_base_ns = fastest.base_ns();
        let is_glaring = |(slowest_ns, head_ns): (&i64, i64)| is_glaring(*slowest_ns, head_ns);
        let is_glaring = self.min_count.is_none() && baselines_ns.iter().max().zip(head_ns).is_some_and(is_glaring);
        let (verdict, allowed) = match (base_ns, head_ns) {
            (None, _) => (NameVerdict::Appeared, None),
            (_, None) => (NameVerdict::Vanished, None),
            (Some(base_ns), Some(head_ns))
                if (count < min_count && !is_glaring) || base_ns.max(head_ns) < self.min_duration_ns.unwrap_or(0) =>
            {
                (NameVerdict::Unjudged, None)
            }
            (Some(base_ns), Some(head_ns)) => {
                let allowance = |spreads: f64, spread: f64| max_regression.max(spreads * spread);
                let [growth, spread] = median.growth_and_spread(base_ns, head_ns);
                let fastest_agrees = fastest_base_ns.zip(fastest.head_ns).is_some_and(|(base_ns, head_ns)| {
                    let [its_growth, its_spread] = fastest.growth_and_spread(base_ns, head_ns);
                    its_growth * growth.signum() > allowance(SPREADS, its_spread)
                });
                let spreads = if count >= FEW_SPANS && fastest_agrees { SPREADS } else { 2.0 * SPREADS };
                let allowed = allowance(spreads, spread);
                let verdict = match growth {
                    growth if growth > allowed => NameVerdict::Regressed,
                    growth if growth > max_regression => NameVerdict::Noisy,
                    growth if growth < -allowed => NameVerdict::Improved,
                    _ => NameVerdict::Unchanged,
                };
                (verdict, Some(allowed))
            }
        };
        GateItem {
            name,
            verdict,
            count,
            baselines: baselines_ns.len(),
            base_p50_ns: base_ns,
            head_p50_ns: head_ns,
            change: change(base_ns, head_ns),
            allowed,
            fastest_change: change(fastest_base_ns, fastest.head_ns),
        }
    }

    fn conclude(&self, session: &Session, baselines: usize, items: &[GateItem]) -> (Verdict, String) {
        let cannot_tell = |why: String| (Verdict::CannotTell, why);
        let is_judged = |item: &&GateItem| item.allowed.is_some();
        let judged = items.iter().filter(is_judged).count();
        let with = |verdict| items.iter().filter(|item| item.verdict == verdict).count();
        let against = format!("against {baselines} baseline{}", if baselines == 1 { "" } else { "s" });
        let of_all = format!("of {judged} span name{}", if judged == 1 { "" } else { "s" });

        if session.state() != State::Complete {
            let why = session.end_reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
            return cannot_tell(format!("the session is {}{why}, not complete", session.state().as_str()));
        }
        if baselines == 0 {
            return cannot_tell("no other complete session with spans matches the baseline selector".to_owned());
        }
        if let regressed @ 1.. = with(NameVerdict::Regressed) {
            return (Verdict::Regression, format!("{regressed} {of_all} regressed {against}"));
        }
        if let Some(GateItem { name, .. }) = items.iter().find(|item| item.verdict == NameVerdict::Unfinished) {
            return cannot_tell(format!("a span named {name:?} never ended, so the program may have hung in it"));
        }
        if let Some(name) = self
            .name
            .iter()
            .find(|name| !items.iter().filter(is_judged).any(|item| is_same_but_for_line(&item.name, name)))
        {
            return cannot_tell(format!("the span name {name:?} is missing from one side, or is not judged"));
        }
        if let Some(GateItem { name, .. }) = items.iter().find(|item| item.may_hide_a_regression()) {
            return cannot_tell(format!(
                "{name:?} grew by more than half, and its baselines vary too much to judge it"
            ));
        }
        match (judged, with(NameVerdict::Unjudged), with(NameVerdict::Noisy)) {
            (0, 0, _) => cannot_tell("the session and its baselines have no timed span name in common".to_owned()),
            (0, _, _) => cannot_tell("every span name in common is below the least count or duration".to_owned()),
            (_, unjudged, noisy) => {
                let remark =
                    |names: usize, what: &str| if names > 0 { format!("; {names} {what}") } else { String::new() };
                let noisy = remark(noisy, "grew within the baselines' spread");
                let unjudged = remark(unjudged, "had too few or too short spans to judge");
                (Verdict::Pass, format!("none {of_all} regressed {against}{noisy}{unjudged}"))
            }
        }
    }
}
