//! Which of the names that grew is the cause, and the order in which all are listed.
//!
//! A slower function makes every caller slower too, but only its own cost grows.

use tracedock_client::api::{Cause, GateItem, NameVerdict, Subject};
use tracedock_model::Stat;

use super::params::Rules;
use super::run::Run;
use super::series::{Judgement, Series};

/// A name explains a regression if it adds this share of it. The share is under a half, since there may be two causes.
const MIN_EXPLAINED_SHARE: f64 = 0.3;
/// Of the names that add this share of what the worst one adds, the deepest is taken.
const MIN_SHARE_OF_WORST: f64 = 0.5;

/// An item of the answer, with the amounts that rank it against the others. They are for the whole run, in the item's
/// unit.
pub struct Finding {
    pub item: GateItem,
    pub added: f64,
    /// The part of `added` that is not in the names nested within this one.
    pub own_added: f64,
    /// The name's whole cost. A name nested within another has the smaller size.
    pub size: f64,
    /// The verdict may be due to much noise or to a capture that was cut off, and not to the program.
    pub is_inconclusive: bool,
}

impl Finding {
    /// The regression of a sum over all names.
    pub fn of_whole(name: &str, unit: &str, totals: &Series, allowed: f64) -> Self {
        let judgement = Judgement::of(Stat::Total, totals, NameVerdict::Regressed, Some(allowed));
        let item = GateItem { baselines: totals.baselines.len(), ..judgement.into_item(name, Subject::Session, unit) };
        Self { item, added: totals.added(), own_added: 0.0, size: f64::INFINITY, is_inconclusive: false }
    }

    pub fn is_of_memory(&self) -> bool {
        matches!(self.item.stat, Stat::Peak | Stat::Leak)
    }

    /// A key that breaks ties, so that the same sessions always give the same order.
    fn identity(&self) -> impl Ord {
        (&self.item.name, self.item.kind, &self.item.file, self.item.stat == Stat::Leak)
    }
}

/// Adds the finding for the sum over all names, but only if no single name fails and the request chose no names.
pub fn with_whole(
    mut findings: Vec<Finding>,
    judge_whole: impl FnOnce() -> Option<Finding>,
    rules: &Rules,
) -> Vec<Finding> {
    if rules.params.name.is_empty() && !findings.iter().any(|finding| finding.item.verdict.fails()) {
        findings.extend(judge_whole());
    }
    findings
}

pub fn find_and_sort(findings: &mut [Finding], run: &Run) -> Option<Cause> {
    let change = |finding: &Finding| finding.item.change.map_or(f64::INFINITY, f64::abs);
    findings.sort_unstable_by(|left, right| {
        let by_change = change(right).total_cmp(&change(left));
        let by_name = || left.identity().cmp(&right.identity());
        left.item.verdict.cmp(&right.item.verdict).then(by_change).then_with(by_name)
    });
    let (index, is_own) = find(findings)?;
    findings[..=index].rotate_right(1);
    let finding = &findings[0];
    let is_per_frame = run.frames > 0 && finding.item.unit == "ns" && finding.item.verdict != NameVerdict::Unfinished;
    let added = if finding.item.verdict.fails() { finding.added } else { finding.own_added };
    let added = if is_per_frame { added / run.frames as f64 } else { added };
    Some(Cause { item: finding.item.clone(), added: added as i64, is_per_frame, is_own })
}

/// The cause's index, and whether its own cost grew. A hang comes before time, and time before memory.
fn find(findings: &[Finding]) -> Option<(usize, bool)> {
    let deepest = |is_candidate: &dyn Fn(&Finding) -> bool| {
        let candidates = findings.iter().enumerate().filter(|(_, finding)| is_candidate(finding));
        candidates.min_by(|(_, left), (_, right)| left.size.total_cmp(&right.size)).map(|(index, _)| index)
    };
    if let Some(index) = deepest(&|finding| finding.item.verdict == NameVerdict::Unfinished) {
        return Some((index, true));
    }
    let has_regressed = |finding: &Finding| finding.item.verdict == NameVerdict::Regressed;
    let regressed = findings.iter().filter(|finding| has_regressed(finding));
    let worst = regressed.clone().min_by_key(|finding| (finding.is_of_memory(), finding.item.unit != "ns"))?;
    let is_comparable =
        |finding: &Finding| finding.item.unit == worst.item.unit && finding.is_of_memory() == worst.is_of_memory();
    let least = MIN_EXPLAINED_SHARE
        * regressed.filter(|finding| is_comparable(finding)).map(|finding| finding.added).fold(0.0, f64::max);

    let explains = |is_suspect: &dyn Fn(&Finding) -> bool| {
        let is_suspect = |finding: &Finding| is_comparable(finding) && is_suspect(finding);
        let most =
            findings.iter().filter(|finding| is_suspect(finding)).map(|finding| finding.own_added).fold(0.0, f64::max);
        deepest(&|finding| is_suspect(finding) && finding.own_added >= least.max(MIN_SHARE_OF_WORST * most))
    };
    let is_frame = |finding: &Finding| finding.item.kind == Subject::Frame;
    // A name that is new, rare or noisy does not fail by itself, and may still be why its caller does.
    let has_changed = |finding: &Finding| finding.item.verdict != NameVerdict::Unchanged;
    let by_own_cost = explains(&|finding| has_regressed(finding) && !is_frame(finding))
        .or_else(|| explains(&|finding| has_regressed(finding) && is_frame(finding)))
        .or_else(|| explains(&|finding| has_changed(finding) && !is_frame(finding)));
    let enclosing = || deepest(&|finding| has_regressed(finding) && is_comparable(finding) && finding.added >= least);
    by_own_cost.map(|index| (index, true)).or_else(|| Some((enclosing()?, false)))
}
