//! The gate's verdict, from its findings and its budgets.

use tracedock_client::api::{BudgetItem, BudgetVerdict, NameVerdict, Verdict};
use tracedock_model::{Session, State};

use super::BaselineComparison;
use super::cause::Finding;
use super::params::{Rules, refers_to};

pub fn conclude(
    session: &Session,
    comparison: Option<&BaselineComparison>,
    budgets: &[BudgetItem],
    rules: &Rules,
) -> (Verdict, String) {
    if let Some(part) = session.part.as_ref().filter(|_| session.is_fragment()) {
        let reason = format!("the session is part {} of recording {}, not a whole run", part.number, part.recording_id);
        return (Verdict::CannotTell, reason);
    }
    let findings = comparison.map_or(&[][..], |comparison| &comparison.findings);
    let mut unfinished = findings.iter().filter(|finding| finding.item.verdict == NameVerdict::Unfinished);
    // A program that hangs is killed, which may leave its session partial.
    let has_hung = session.state() == State::Partial && unfinished.any(|finding| !finding.is_inconclusive);
    if session.state() != State::Complete && !has_hung {
        let why = session.end_reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
        return (Verdict::CannotTell, format!("the session is {}{why}, not complete", session.state().as_str()));
    }
    let of_baselines = comparison.map(|comparison| {
        let (verdict, reason) = against_baselines(comparison, rules);
        let remark = if comparison.are_of_other_services { "; no baseline has the session's service_name" } else { "" };
        (verdict, reason + remark)
    });
    let mut parts: Vec<_> = of_baselines.into_iter().chain(against_budgets(budgets)).collect();
    parts.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
    let (verdicts, reasons): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    (verdicts.first().copied().unwrap_or(Verdict::CannotTell), reasons.join("; "))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn against_budgets(budgets: &[BudgetItem]) -> Option<(Verdict, String)> {
    let with = |verdict| budgets.iter().filter(move |budget| budget.verdict == verdict);
    let of_all = format!("of {}", counted(budgets.len(), "budget"));
    if let broken @ 1.. = with(BudgetVerdict::Broken).count() {
        let verb = if broken == 1 { "is" } else { "are" };
        return Some((Verdict::Regression, format!("{broken} {of_all} {verb} broken")));
    }
    if let Some(BudgetItem { budget, reason: Some(reason), .. }) =
        budgets.iter().find(|budget| budget.verdict != BudgetVerdict::Met)
    {
        return Some((Verdict::CannotTell, format!("the budget {budget:?} cannot be judged: {reason}")));
    }
    (!budgets.is_empty()).then(|| (Verdict::Pass, format!("none {of_all} is broken")))
}

fn against_baselines(comparison: &BaselineComparison, rules: &Rules) -> (Verdict, String) {
    let BaselineComparison { baselines, requirement, findings, has_unjudged_samples, .. } = comparison;
    let cannot_tell = |why: String| (Verdict::CannotTell, why);
    let with = |verdict| findings.iter().filter(move |finding| finding.item.verdict == verdict);
    let judged = || findings.iter().filter(|finding| finding.item.verdict.is_judged());
    let of_all = format!("of {}", counted(judged().count(), "figure"));
    let against = format!("against {}", counted(baselines.len(), "baseline"));

    if baselines.is_empty() {
        return cannot_tell(format!("no other complete session{requirement} matches the baseline selector"));
    }
    if let Some(Finding { item, .. }) = with(NameVerdict::Unfinished).next() {
        let reason = format!("a span named {:?} never ended, so the program may have hung in it", item.name);
        return (Verdict::Regression, reason);
    }
    if let regressed @ 1.. = with(NameVerdict::Regressed).count() {
        return (Verdict::Regression, format!("{regressed} {of_all} regressed {against}"));
    }
    if let Some(name) =
        rules.params.name.iter().find(|name| !judged().any(|finding| refers_to(name, &finding.item.name)))
    {
        return cannot_tell(format!("the name {name:?} is missing from one side, or is not judged"));
    }
    if let Some(finding) = findings.iter().find(|finding| finding.is_inconclusive) {
        let flaw = if finding.is_of_memory() { "have too few frames" } else { "vary too much" };
        let name = &finding.item.name;
        return cannot_tell(format!("{name:?} grew by more than half, and its baselines {flaw} to judge it"));
    }
    match (judged().count(), with(NameVerdict::Unjudged).count()) {
        (0, 0) => cannot_tell("the session and its baselines have no measured name in common".to_owned()),
        (0, _) => cannot_tell("every name in common is below the least count or duration".to_owned()),
        (_, unjudged) => {
            let remark = |count: usize, what: &str| if count > 0 { format!("; {count} {what}") } else { String::new() };
            let noisy = remark(with(NameVerdict::Noisy).count(), "grew within the noise");
            let unjudged = remark(unjudged, "had too few or too short spans to judge");
            let samples = if *has_unjudged_samples { "; samples are judged only if a metric is named" } else { "" };
            (Verdict::Pass, format!("none {of_all} regressed {against}{noisy}{unjudged}{samples}"))
        }
    }
}
