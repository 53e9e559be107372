//! When a capture is cut, and how long the earlier part then waits for its names.

use std::time::{Duration, Instant};

use tracedock_model::{Parts, Stopped};

use crate::decoder::Decoder;

/// The first stack frame makes a program load its debug information, which can take many seconds.
const NAMES_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait when the next part is already full.
const HURRIED_NAMES_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Rotation {
    period: Option<Duration>,
    /// When the latest part was meant to begin. Counting from here keeps late cuts from adding up.
    began_at: Instant,
    /// Set while the earlier part is open.
    cut_at: Option<Instant>,
}

impl Rotation {
    pub fn new(period: Option<Duration>) -> Self {
        Self { period, began_at: Instant::now(), cut_at: None }
    }

    /// Does what is due, without waiting for the store. `now_ns` is a time that the program's clock has reached.
    pub fn step(&mut self, now_ns: i64, decoder: &mut Decoder, parts: &mut dyn Parts) -> Result<(), Stopped> {
        let is_crowded = decoder.is_crowded();
        let is_full = is_crowded || parts.is_full();
        if let Some(cut_at) = self.cut_at {
            let timeout = if is_full { HURRIED_NAMES_TIMEOUT } else { NAMES_TIMEOUT };
            if !decoder.can_end_earlier_part() && !is_crowded && cut_at.elapsed() < timeout {
                return Ok(());
            }
            decoder.end_earlier_part(parts);
            self.cut_at = None;
        }
        let overdue = self.period.and_then(|period| self.began_at.elapsed().checked_sub(period));
        if !(is_full || overdue.is_some()) || !decoder.can_cut() || !parts.is_ready() {
            return Ok(());
        }
        let now = Instant::now();
        let slight_delay = overdue.filter(|overdue| self.period.is_some_and(|period| *overdue < period / 2));
        self.began_at = now - slight_delay.unwrap_or_default();
        self.cut_at = Some(now);
        decoder.cut(now_ns, parts)
    }
}
