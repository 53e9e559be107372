//! When each profile of a target is asked for.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracedock_formats::push::pyroscope::scrape::MAX_INTERVAL_SECONDS;
use tracedock_model::ScrapedProfile;

use crate::store::ScrapeTarget;

pub const DEFAULT_INTERVAL_SECONDS: u32 = 15;
/// A CPU profile is lost if its connection ends early, so a longer interval is covered by several.
const MAX_WINDOW: Duration = Duration::from_secs(60);
/// Targets are spread over this much of their interval.
const MAX_SPREAD_MS: u32 = 60_000;
/// The pause after a failed CPU profile doubles from this to the length of the window.
const MIN_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Go takes the length of a CPU profile in whole seconds.
pub fn check_interval(seconds: f64) -> Result<u32, String> {
    if seconds.fract() == 0.0 && (1.0..=MAX_INTERVAL_SECONDS.into()).contains(&seconds) {
        return Ok(seconds as u32);
    }
    Err(format!("must be a whole number of seconds from 1 to {MAX_INTERVAL_SECONDS}"))
}

pub enum Pace {
    /// CPU profiles, of which each begins as the one before ends.
    Continuous { window: Duration, retry_pause: Duration },
    /// The other profiles, which are pictures of a moment. The moments are fixed on the wall clock, so they stay the
    /// same when the target moves to another server.
    Periodic { interval_ms: i64, offset_ms: i64 },
}

impl Pace {
    pub fn new(target: &ScrapeTarget, profile: ScrapedProfile) -> Self {
        if profile == ScrapedProfile::Cpu {
            let window = Duration::from_secs(target.interval_seconds.into()).min(MAX_WINDOW);
            return Self::Continuous { window, retry_pause: MIN_RETRY_PAUSE };
        }
        let offset_ms = crc32fast::hash(target.id.as_bytes()) % MAX_SPREAD_MS;
        Self::Periodic { interval_ms: i64::from(target.interval_seconds) * 1000, offset_ms: offset_ms.into() }
    }

    /// The time that the next profile is to cover.
    pub fn window(&self) -> Duration {
        match self {
            Self::Continuous { window, .. } => *window,
            Self::Periodic { .. } => Duration::ZERO,
        }
    }

    /// Halves the window, and says whether it could.
    pub fn shorten_window(&mut self) -> bool {
        match self {
            Self::Continuous { window, .. } if window.as_secs() > 1 => {
                *window = Duration::from_secs(window.as_secs() / 2);
                true
            }
            _ => false,
        }
    }

    /// When to ask again, now that the request which began at `started` has ended.
    pub fn next(&mut self, started: Instant, has_succeeded: bool) -> Instant {
        match self {
            // That moment has passed, unless the service answered early.
            Self::Continuous { window, retry_pause } if has_succeeded => {
                *retry_pause = MIN_RETRY_PAUSE;
                started + *window
            }
            Self::Continuous { window, retry_pause } => {
                let next = Instant::now() + *retry_pause;
                *retry_pause = (*retry_pause * 2).min(*window);
                next
            }
            Self::Periodic { interval_ms, offset_ms } => {
                let since_last_ms = (Timestamp::now().as_millisecond() - *offset_ms).rem_euclid(*interval_ms);
                Instant::now() + Duration::from_millis((*interval_ms - since_last_ms) as u64)
            }
        }
    }
}
