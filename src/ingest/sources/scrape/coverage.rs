//! How much time lies between one CPU profile and the next.

use std::time::Duration;

use super::fetch::Fetched;
use crate::store::CpuCoverage;

/// Ending a profile and asking for the next takes a moment. A pause counts only if it is longer than the profile divided
/// by this, or than [`MAX_USUAL_PAUSE`].
const USUAL_PAUSES_PER_WINDOW: u32 = 20;
const MAX_USUAL_PAUSE: Duration = Duration::from_secs(1);

/// The coverage once this profile is stored, and the whole seconds to report as not covered. The rest of a second is
/// kept for the next, so that short pauses add up.
pub fn extend(before: Option<CpuCoverage>, fetched: &Fetched) -> (CpuCoverage, u64) {
    let usual_pause = (fetched.window / USUAL_PAUSES_PER_WINDOW).min(MAX_USUAL_PAUSE);
    let pause = before.and_then(|before| Duration::try_from(fetched.asked_at.duration_since(before.until)).ok());
    let pause_ms = pause.filter(|pause| *pause > usual_pause).map_or(0, |pause| pause.as_millis() as u64);
    let uncovered_ms = before.map_or(0, |before| before.unreported_ms) + pause_ms;
    (CpuCoverage { until: fetched.asked_at + fetched.window, unreported_ms: uncovered_ms % 1000 }, uncovered_ms / 1000)
}
