//! A session as a whole, which is what a change is weighed against.

use tracedock_analysis::{Durations, SiteStats, main_frame_set};
use tracedock_model::IntervalKind;

use super::params::Rules;
use super::series::Series;
use crate::query::engine::View;

/// This many interrupted spans of one name never fail the gate.
pub const MAX_INTERRUPTIONS: u64 = 5;
/// No single interruption lasts this long.
pub const MAX_INTERRUPTION_NS: f64 = 50e6;
/// A frame set that covers less of the session than this is not its main loop.
const MIN_FRAME_COVER: f64 = 0.05;
/// With fewer spans or frames, an interruption that no baseline happened to suffer would pass for a regression.
pub const MIN_COUNT: u64 = 5;

#[derive(Clone, Copy)]
pub struct Run {
    /// The number of frames in the main frame set, or 0 if there is none.
    pub frames: u64,
    /// The first quartile of the frames' durations, which stays put while a loaded machine delays most of them.
    frame_ns: f64,
    frames_total_ns: f64,
    pub duration_ns: f64,
    /// The self time of all spans, with the slowest capped as in [`steady_total_ns`].
    pub work_ns: f64,
    /// The self time that the cap removed from `work_ns`, which is where interruptions go.
    pub excess_ns: f64,
}

pub struct Runs {
    pub head: Run,
    pub baselines: Vec<Run>,
}

/// The total, with the slowest tenth of the spans (at least five, at most half) capped at the longest of the rest.
pub fn steady_total_ns(durations: &Durations) -> f64 {
    let count = durations.count;
    let capped = (count / 10).max(MAX_INTERRUPTIONS).min(count / 2);
    let [ceiling_ns] = durations.quantiles_ns([(count - capped) as f64 / count as f64]);
    ceiling_ns.map_or(0.0, |ceiling_ns| durations.capped_total_ns(ceiling_ns))
}

/// The time in spans that are longer than `stall_ns`. It is 0 for five or fewer, and the slowest five count as the sixth.
pub fn stalled_ns(durations: &Durations, stall_ns: f64) -> f64 {
    let stalls = durations.count_over(stall_ns as i64);
    if stalls <= MAX_INTERRUPTIONS {
        return 0.0;
    }
    let [sixth_ns] = durations.quantiles_ns([(durations.count - MAX_INTERRUPTIONS) as f64 / durations.count as f64]);
    let beyond_ns = durations.capped_total_ns(sixth_ns.unwrap_or(0)) - durations.capped_total_ns(stall_ns as i64);
    stalls as f64 * stall_ns + beyond_ns
}

/// Whether a span exceeds its slowest baseline by more than both that baseline and any interruption. No noise explains
/// that, however few spans there are.
pub fn is_beyond_any_noise(slowest_ns: f64, head_ns: f64) -> bool {
    head_ns - slowest_ns > MAX_INTERRUPTION_NS.max(slowest_ns)
}

/// The spans' self time as a share of their total. It is 1 while the nesting is unknown.
pub fn own_share(view: &View, stats: &SiteStats) -> f64 {
    let is_known = view.knows_nesting() && stats.durations.total_ns > 0;
    if is_known { stats.self_ns as f64 / stats.durations.total_ns as f64 } else { 1.0 }
}

impl Run {
    pub fn of(view: &View, rules: &Rules) -> Self {
        let duration_ns = view.session.duration_ns().unwrap_or(0) as f64;
        let sets = view.contents.intervals_by_name(IntervalKind::Frame, |name| !rules.ignores(name));
        let can_be_main =
            |set: &Durations| set.count >= MIN_COUNT && set.total_ns as f64 >= MIN_FRAME_COVER * duration_ns;
        let (_, main) = main_frame_set(sets.into_iter().filter(|(_, set)| can_be_main(set))).unwrap_or_default();
        let frame_ns = main.quantiles_ns([0.25])[0].unwrap_or(0) as f64;

        let frames_total_ns = main.total_ns as f64;
        let mut run = Self { frames: main.count, frame_ns, frames_total_ns, duration_ns, work_ns: 0.0, excess_ns: 0.0 };
        for (_, stats) in view.contents.by_name(&view.summary().sites, |name| !rules.ignores(name)) {
            let steady_ns = steady_total_ns(&stats.durations);
            run.work_ns += own_share(view, &stats) * steady_ns;
            run.excess_ns += own_share(view, &stats) * (stats.durations.total_ns as f64 - steady_ns);
        }
        run
    }

    /// The time of the run's frames, or else of its spans. A server that mostly waits for requests is thus weighed by
    /// its work and not by the wait.
    pub fn whole_ns(&self) -> f64 {
        match self.frames {
            0 if self.duration_ns > 0.0 => self.work_ns.min(self.duration_ns),
            0 => self.work_ns,
            frames => frames as f64 * self.frame_ns,
        }
    }

    /// The factor for this baseline's sums. It is never below 1: a run of more frames does more of most things, but a
    /// run of fewer frames still loads once.
    pub fn scale_to(&self, head: &Self) -> f64 {
        if self.frames == 0 { 1.0 } else { (head.frames as f64 / self.frames as f64).max(1.0) }
    }
}

impl Runs {
    pub fn sums(&self, of: impl Fn(&Run) -> f64) -> Series {
        Series::new(of(&self.head), self.baselines.iter().map(|run| of(run) * run.scale_to(&self.head)))
    }

    /// The time that a change is weighed against. It is the lower of head and base, so that a regression cannot raise
    /// it.
    pub fn whole_ns(&self) -> f64 {
        let head_ns = self.head.whole_ns();
        self.sums(Run::whole_ns).base().filter(|base_ns| *base_ns > 0.0).map_or(head_ns, |base_ns| base_ns.min(head_ns))
    }

    /// How much longer the frames take in all, or else the session.
    pub fn added_ns(&self) -> f64 {
        if self.head.frames == 0 || self.baselines.iter().any(|run| run.frames == 0) {
            return self.sums(|run| run.duration_ns).added();
        }
        let frame_ns = Series::new(self.head.frame_ns, self.baselines.iter().map(|run| run.frame_ns));
        let in_most_frames_ns = frame_ns.added() * self.head.frames as f64;
        let totals = self.sums(|run| run.frames_total_ns);
        in_most_frames_ns.max(totals.head.unwrap_or(0.0) - totals.ceiling())
    }
}
