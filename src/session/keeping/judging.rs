//! Which parts are kept because of one part that has ended, and which have left its window.

use tracedock_model::keeping::{History, KeepReason, Mark, StallSign, Verdict};
use tracedock_model::{DiagnosticCode, Ending, FINISHED, Session};

use super::stalls;
pub use super::stalls::Progress;

/// A stall keeps the first part without progress, the one in which the progress stopped, and the one before that.
pub const STALL_REASONS: [KeepReason; 3] = [KeepReason::Stall, KeepReason::Stall, KeepReason::BeforeStall];

/// What a part's events say.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// One for each condition of `keep_if`, in order.
    pub outcomes: Vec<Outcome>,
    /// `None` if the part cannot be read.
    pub progress: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Met,
    NotMet,
    /// The part lacks the name.
    Missing {
        condition: String,
        nearest: Option<String>,
    },
    /// The condition cannot be judged, for this reason.
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The stalls that are no longer kept, each by the part that showed it.
    pub replaced_stalls: Vec<(StallSign, u32)>,
    number: u32,
    /// Parts that ended at or before this wall-clock time are outside the judged part's window.
    window_start_ms: Option<i64>,
    /// `KeepIf` or `KeepIfFailed`.
    condition_reason: Option<KeepReason>,
    new_stalls: Vec<StallSign>,
}

impl Judgement {
    /// `previous` is the history of the part before, if that exists.
    pub fn new(part: &Session, previous: Option<&History>, findings: &Findings) -> Self {
        let mut judgement = Self { number: number(part), window_start_ms: window_start_ms(part), ..Self::default() };
        // A part that is judged again may have outlasted the part before it.
        let own = part.keeping.verdict.as_ref().map(|verdict| &verdict.history);
        judgement.verdict.history = previous.or(own).cloned().unwrap_or_default();
        judgement.verdict.has_crashed = part.ending.as_ref().is_some_and(is_crash);
        judgement.weigh_conditions(&findings.outcomes);
        // A recording's last part may be too short to show any progress.
        if let Some(progress) = findings.progress.filter(|_| part.is_cut()) {
            judgement.find_stalls(progress, previous.is_some(), end_ms(part));
        }
        judgement
    }

    fn weigh_conditions(&mut self, outcomes: &[Outcome]) {
        let Verdict { warnings, history, .. } = &mut self.verdict;
        for (position, outcome) in outcomes.iter().enumerate() {
            match outcome {
                Outcome::Met | Outcome::NotMet => {
                    history.seen_conditions.insert(position);
                }
                Outcome::Missing { .. } if history.seen_conditions.contains(&position) => {}
                Outcome::Missing { condition, nearest } => {
                    let hint = nearest.as_ref().map(|name| format!("; the nearest name is {name:?}"));
                    warnings.push(DiagnosticCode::KeepIfNameUnseen.warning(format!(
                        "the name in keep_if {condition:?} has not occurred in the recording so far{}",
                        hint.unwrap_or_default()
                    )));
                }
                Outcome::Failed(why) => {
                    self.condition_reason = Some(KeepReason::KeepIfFailed);
                    let message = format!("the part is kept, since keep_if cannot be judged: {why}");
                    warnings.push(DiagnosticCode::KeepIfFailed.warning(message));
                }
            }
        }
        if outcomes.contains(&Outcome::Met) {
            self.condition_reason = Some(KeepReason::KeepIf);
        }
    }

    fn find_stalls(&mut self, progress: Progress, has_previous: bool, now_ms: i64) {
        let signs = progress.signs(&self.verdict.history);
        let latest_start_ns = &mut self.verdict.history.latest_running_start_ns;
        *latest_start_ns = progress.latest_running_start_ns.max(*latest_start_ns);
        for (sign, is_present) in signs {
            let stalls = &mut self.verdict.history.stalls;
            let was_absent = has_previous && stalls.get(&sign).is_some_and(|history| !history.is_present);
            let history = stalls.entry(sign).or_default();
            history.is_present = is_present;
            if is_present && was_absent {
                self.new_stalls.push(sign);
                self.replaced_stalls.extend(stalls::begin(history, self.number, now_ms).map(|part| (sign, part)));
            }
        }
    }

    /// The marks for the judged part itself, or for an earlier one.
    pub fn marks_for(&self, part: &Session) -> Vec<Mark> {
        let distance = self.distance_to(part);
        let mark = |reason, sign| Mark { reason, set_by: self.number, sign };
        let mut marks = Vec::new();
        match (self.condition_reason, distance) {
            (Some(reason), 0) => marks.push(mark(reason, None)),
            (Some(_), 1) => marks.push(mark(KeepReason::BeforeKeepIf, None)),
            _ => {}
        }
        if let Some(reason) = STALL_REASONS.get(distance) {
            marks.extend(self.new_stalls.iter().map(|sign| mark(*reason, Some(*sign))));
        }
        if self.verdict.has_crashed && self.is_among_last(part) {
            marks.push(mark(KeepReason::Crash, None));
        }
        marks
    }

    /// Whether a crash in the judged part keeps `part`: it is in the window, or else the part just before.
    pub fn is_among_last(&self, part: &Session) -> bool {
        self.distance_to(part) <= 1 || self.window_start_ms.is_some_and(|start_ms| end_ms(part) > start_ms)
    }

    pub fn distance_to(&self, earlier: &Session) -> usize {
        self.number.saturating_sub(number(earlier)) as usize
    }
}

pub fn number(part: &Session) -> u32 {
    part.part.as_ref().map_or(0, |part| part.number)
}

/// Parts that ended at or before this wall-clock time have left the window that ends with `newest`. `None` if the
/// recording keeps everything.
pub fn window_start_ms(newest: &Session) -> Option<i64> {
    let window_ms = (newest.part.as_ref()?.window_seconds()? * 1000.0).round() as i64;
    Some(end_ms(newest).saturating_sub(window_ms))
}

fn end_ms(part: &Session) -> i64 {
    part.wall_clock_ms().1
}

/// Any end of a recording but a clean finish or a requested stop.
fn is_crash(ending: &Ending) -> bool {
    if ending.is_cut || ending.reason == DiagnosticCode::StoppedByRequest.as_str() {
        return false;
    }
    ending.reason != FINISHED || ending.exit_signal.is_some() || ending.exit_status.is_some_and(|status| status != 0)
}

#[cfg(test)]
mod tests {
    use KeepReason::*;
    use tracedock_model::Part;

    use super::*;

    const BUSY: Progress =
        Progress { ended_spans: 9, ended_frames: 3, has_lock_wait_throughout: false, latest_running_start_ns: None };

    /// A part of one second, in a window of three.
    fn part(number: u32) -> Session {
        let mut session = Session::default();
        session.totals.started_at_unix_ns = Some(i64::from(number) * 1_000_000_000);
        session.totals.duration_ns = Some(1_000_000_000);
        session.part = Some(Part { number, keep_seconds: Some(3.0), ..Part::default() });
        session.ending = Some(Ending { is_cut: true, ..Ending::now(FINISHED) });
        session
    }

    /// The first reason of the judged part, and of each of the three before it.
    fn reasons(judgement: &Judgement) -> [Option<KeepReason>; 4] {
        [0, 1, 2, 3].map(|distance| Some(judgement.marks_for(&part(judgement.number - distance)).first()?.reason))
    }

    fn judge_after(previous: &Judgement, outcomes: &[Outcome], progress: Progress) -> Judgement {
        let findings = Findings { outcomes: outcomes.to_vec(), progress: Some(progress) };
        Judgement::new(&part(previous.number + 1), Some(&previous.verdict.history), &findings)
    }

    fn busy() -> Judgement {
        Judgement::new(&part(9), None, &Findings { outcomes: Vec::new(), progress: Some(BUSY) })
    }

    #[test]
    fn a_condition_that_is_met_or_cannot_be_judged_keeps_the_part_and_the_one_before() {
        let failed = Outcome::Failed("damage".to_owned());
        for (outcomes, expected) in [
            ([Outcome::NotMet, Outcome::NotMet], [None; 4]),
            ([Outcome::NotMet, failed.clone()], [Some(KeepIfFailed), Some(BeforeKeepIf), None, None]),
            ([Outcome::Met, failed], [Some(KeepIf), Some(BeforeKeepIf), None, None]),
        ] {
            assert_eq!(reasons(&judge_after(&busy(), &outcomes, BUSY)), expected);
        }
    }

    #[test]
    fn a_missing_name_is_a_warning_only_until_it_has_occurred() {
        let missing = [Outcome::Missing { condition: "max(a) > 1s".to_owned(), nearest: None }];
        let unseen = judge_after(&busy(), &missing, BUSY);
        assert_eq!((unseen.verdict.warnings.len(), reasons(&unseen)), (1, [None; 4]));
        let seen = judge_after(&unseen, &[Outcome::NotMet], BUSY);
        assert_eq!(judge_after(&seen, &missing, BUSY).verdict.warnings, []);
    }

    #[test]
    fn each_sign_of_a_stall_keeps_its_onset_once() {
        let without_frames = Progress { ended_frames: 0, ..BUSY };
        for progress in [Progress::default(), without_frames, Progress { has_lock_wait_throughout: true, ..BUSY }] {
            let onset = judge_after(&busy(), &[], progress);
            assert_eq!(reasons(&onset), [Some(Stall), Some(Stall), Some(BeforeStall), None]);
            assert_eq!(reasons(&judge_after(&onset, &[], progress)), [None; 4]);
        }
    }

    #[test]
    fn a_hang_that_follows_an_idle_time_is_a_stall_of_its_own() {
        let running_since = |start_ns| Progress { latest_running_start_ns: Some(start_ns), ..Progress::default() };
        let idle =
            [1, 1, 1].into_iter().fold(busy(), |last, start_ns| judge_after(&last, &[], running_since(start_ns)));
        let last_request = judge_after(&idle, &[], running_since(2));
        assert_eq!([&idle, &last_request].map(reasons), [[None; 4]; 2]);
        let hang = judge_after(&last_request, &[], running_since(2));
        assert_eq!(reasons(&hang), [Some(Stall), Some(Stall), Some(BeforeStall), None]);
    }

    #[test]
    fn every_end_but_a_clean_one_keeps_the_window() {
        for (ending, is_kept) in [
            (Ending::now(FINISHED), false),
            (Ending { exit_status: Some(0), ..Ending::now(FINISHED) }, false),
            (Ending::now("stopped_by_request"), false),
            (Ending { exit_status: Some(3), ..Ending::now(FINISHED) }, true),
            (Ending { exit_signal: Some(9), ..Ending::now(FINISHED) }, true),
            (Ending::now("client_vanished"), true),
            (Ending::now("server_stopped"), true),
        ] {
            let last = Session { ending: Some(ending), ..part(10) };
            let findings = Findings { outcomes: Vec::new(), progress: Some(Progress::default()) };
            let judgement = Judgement::new(&last, Some(&busy().verdict.history), &findings);
            let reason = is_kept.then_some(Crash);
            assert_eq!(reasons(&judgement), [reason, reason, reason, None]);
        }
    }
}
