//! Whether a span that never ended is a hang. A capture that is stopped by the clock often ends in the middle of one.

use tracedock_client::api::NameVerdict;
use tracedock_model::Stat;

use super::timings::Timings;
use crate::query::across::gate::judgement::Judgement;
use crate::query::across::gate::run::is_beyond_any_noise;

/// How the session and its baselines ended.
#[derive(Clone, Copy)]
pub struct Endings {
    pub has_stopped_early: bool,
    /// The baselines never leave a span open.
    pub are_always_clean: bool,
    pub longest_baseline_ns: f64,
}

impl Endings {
    /// `None` unless the name has an open span that should have ended.
    pub fn judge(self, timings: &Timings) -> Option<Judgement> {
        let open_ns = timings.open_ns? as f64;
        let slowest_ns = timings.slowest_baseline_ns.map(|slowest_ns| slowest_ns as f64);
        let should_have_ended = match slowest_ns {
            Some(slowest_ns) => self.are_always_clean || timings.count == 0 || is_beyond_any_noise(slowest_ns, open_ns),
            None => self.are_always_clean && is_beyond_any_noise(self.longest_baseline_ns, open_ns),
        };
        let verdict = NameVerdict::Unfinished;
        let judgement = Judgement { verdict, stat: Stat::Max, base: slowest_ns, head: Some(open_ns), allowed: None };
        (self.has_stopped_early || should_have_ended).then_some(judgement)
    }
}
