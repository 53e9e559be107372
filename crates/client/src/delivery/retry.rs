//! When to try again.

use std::time::{Duration, Instant};

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The pause after one more failure: never less than the server asked for.
    pub fn pause(&mut self, error: &Error) -> Duration {
        let doubled = (FIRST_PAUSE * (1 << self.failures.min(16))).min(MAX_PAUSE);
        self.failures = self.failures.saturating_add(1);
        // Jitter keeps the clients of a restarted server from all coming back at once.
        let pause = doubled / 2 + doubled * u32::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512;
        match error {
            Error::Refused { retry_after: Some(asked), .. } => pause.max(*asked),
            _ => pause,
        }
    }
}

/// Repeats `attempt` while its error is transient, for at most `max_wait` after its first failure.
pub fn retry<T>(max_wait: Duration, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let mut backoff = Backoff::default();
    let mut failing_since = None;
    loop {
        let error = match attempt() {
            Err(error) if error.is_transient() => error,
            outcome => return outcome,
        };
        let pause = backoff.pause(&error);
        if failing_since.get_or_insert_with(Instant::now).elapsed().saturating_add(pause) > max_wait {
            return Err(error);
        }
        std::thread::sleep(pause);
    }
}
