//! Puts the files of one session on one time axis.
//!
//! Every file has a clock of its own: the wall clock, the time since its machine started, or the time since its program
//! did. A file is placed once, when its first events are written, against the files that came before it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Diagnostic, TimeRange};

const MILLISECOND_NS: i64 = 1_000_000;
const SECOND_NS: i64 = 1000 * MILLISECOND_NS;
const MINUTE_NS: i64 = 60 * SECOND_NS;
const HOUR_NS: i64 = 60 * MINUTE_NS;
const DAY_NS: i64 = 24 * HOUR_NS;
/// Times in this range, the years 2001 to 2096, are taken to count from 1970.
const UNIX_TIMES_NS: std::ops::Range<i64> = 1_000_000_000_000_000_000..4_000_000_000_000_000_000;
/// The first files and the latest one are enough to place the next by.
const MAX_CLOCKS: usize = 16;

/// What a reader has said so far about the clock of the file that it is reading.
#[derive(Default)]
pub struct ClockFacts {
    pub format: &'static str,
    pub file: Option<String>,
    /// Where the file starts, if not at its earliest event.
    pub start_ns: Option<i64>,
    /// The wall-clock time at which the clock read 0.
    pub zero_unix_ns: Option<i64>,
    /// `zero_unix_ns` is known only to the second.
    pub is_coarse: bool,
}

/// The clock of a file that has been placed. Its times are readings of that clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileClock {
    format: String,
    /// The reading that is the session's offset 0.
    origin_ns: i64,
    first_ns: i64,
    last_ns: i64,
    zero_unix_ns: Option<i64>,
    is_coarse: bool,
}

impl FileClock {
    /// For a session that records only the origin of its files. `offsets` is the range of its events.
    pub fn from_origin(format: &str, origin_ns: i64, offsets: TimeRange) -> Self {
        let (_, length_ns) = offsets.bounds().unwrap_or_default();
        let last_ns = origin_ns.saturating_add(length_ns);
        let mut clock = Self { format: format.to_owned(), origin_ns, first_ns: origin_ns, last_ns, ..Self::default() };
        clock.learn(&ClockFacts::default());
        clock
    }

    pub fn origin_ns(&self) -> i64 {
        self.origin_ns
    }

    /// The session's offset at which the file starts.
    pub fn start_offset_ns(&self) -> i64 {
        self.first_ns.saturating_sub(self.origin_ns)
    }

    /// Takes in the times of a later file on the same clock.
    pub fn extend_to(&mut self, later: &Self) {
        self.last_ns = self.last_ns.max(later.last_ns);
    }

    fn learn(&mut self, facts: &ClockFacts) {
        self.zero_unix_ns = if UNIX_TIMES_NS.contains(&self.first_ns) { Some(0) } else { facts.zero_unix_ns };
        self.is_coarse = facts.is_coarse;
    }

    /// A board with no battery starts in 1970.
    fn knows_date(&self) -> bool {
        self.zero_unix_ns.is_some_and(|zero| UNIX_TIMES_NS.contains(&zero.saturating_add(self.first_ns)))
    }

    /// Whether it may count from the start of the machine, and so be the clock of other programs and tools too.
    fn may_be_uptime(&self) -> bool {
        self.first_ns >= SECOND_NS
    }

    /// The time between the two files' events, if this clock reads `lead_ns` more than the other.
    fn gap_ns(&self, other: &Self, lead_ns: i64) -> i64 {
        let after = self.first_ns.saturating_sub(lead_ns).saturating_sub(other.last_ns);
        let before = other.first_ns.saturating_sub(self.last_ns.saturating_sub(lead_ns));
        after.max(before).max(0)
    }

    /// How much more this clock reads than the other, going by the wall clock.
    fn lead_by_wall_clock_ns(&self, other: &Self) -> Option<i64> {
        let mut lead_ns = other.zero_unix_ns?.checked_sub(self.zero_unix_ns?)?;
        // Each tool measures the wall-clock time of the machine's start for itself, with an error of its own.
        if lead_ns.saturating_abs() < MILLISECOND_NS && self.may_be_uptime() && other.may_be_uptime() {
            lead_ns = 0;
        }
        // One tool's files may be a series that spans weeks. Those of several tools are then not of one run.
        let is_series = lead_ns == 0 || self.format == other.format && !self.is_coarse;
        (is_series && self.knows_date() == other.knows_date() || self.gap_ns(other, lead_ns) <= DAY_NS)
            .then_some(lead_ns)
    }

    /// Whether the readings are so close that the clocks are likely one. No format says which machine's uptime it uses.
    fn seems_shared_with(&self, other: &Self) -> bool {
        let is_settled_by_wall_clock = self.zero_unix_ns.is_some() && other.zero_unix_ns.is_some();
        let both_start_at_zero = self.first_ns <= 0 && other.first_ns <= 0;
        !is_settled_by_wall_clock && !both_start_at_zero && self.reads_like(other)
    }

    /// Whether the readings alone allow the clocks to be one.
    pub fn reads_like(&self, other: &Self) -> bool {
        let min_tolerance_ns = match self.format == other.format {
            true => HOUR_NS,
            false if self.may_be_uptime() && other.may_be_uptime() => MINUTE_NS,
            false => return false,
        };
        // The longer a clock has run, the less likely another is to come near it by chance.
        self.gap_ns(other, 0) <= self.first_ns.min(other.first_ns).clamp(min_tolerance_ns, DAY_NS)
    }

    /// Sets the origin from the files before this one, and says what is in doubt.
    fn align_with(&mut self, earlier: &[Self]) -> Option<Diagnostic> {
        let by_wall_clock = earlier.iter().find_map(|other| Some((other, self.lead_by_wall_clock_ns(other)?)));
        let shared = earlier.iter().filter(|other| self.seems_shared_with(other));
        let nearest = shared.min_by_key(|other| self.gap_ns(other, 0));
        let Some((other, lead_ns)) = by_wall_clock.or(nearest.map(|other| (other, 0))) else {
            let has_wall_clock = |clock: &Self| clock.zero_unix_ns.is_some();
            let reason = if has_wall_clock(self) && earlier.iter().any(has_wall_clock) {
                "its clock is more than a day from those of the other files"
            } else {
                "nothing relates its clock to those of the other files"
            };
            let message = format!("{reason}, so it starts at 0; its durations are right, its place among them is not");
            return Some(Diagnostic::warning("unaligned_clock", message));
        };
        self.origin_ns = other.origin_ns.saturating_add(lead_ns);

        if by_wall_clock.is_some() && (self.is_coarse || other.is_coarse) {
            let message = "it is placed among the other files by a time of day that is known only to the second";
            return Some(Diagnostic::info("coarse_clock", message));
        }
        let gap_ns = self.gap_ns(other, lead_ns);
        (gap_ns > if by_wall_clock.is_some() { DAY_NS } else { MINUTE_NS }).then(|| {
            let gap = humantime::format_duration(Duration::from_secs((gap_ns / SECOND_NS) as u64));
            Diagnostic::info("distant_file", format!("it is taken to share the clock of a file that is {gap} from it"))
        })
    }
}

/// The clocks of a session's files, and of the one that is being read.
#[derive(Default)]
pub struct Clocks {
    pub placed: Vec<FileClock>,
    pub current: ClockFacts,
    /// Those of the upload's files, read or not, that relate an uptime to the time of day.
    bridges: Vec<FileClock>,
    /// The current file's clock is the last of `placed`.
    is_placed: bool,
}

impl Clocks {
    pub fn begin(&mut self, format: &'static str, file: Option<String>) {
        self.current = ClockFacts { format, file, ..ClockFacts::default() };
        self.is_placed = false;
    }

    /// Notes the clock of a file that is yet to be read, so that the order of the files does not decide their places.
    pub fn foresee(&mut self, clock: FileClock) {
        if clock.may_be_uptime() && clock.knows_date() && self.bridges.len() < MAX_CLOCKS {
            self.bridges.push(clock);
        }
    }

    /// Places the current file, if it has a start by now. `times` are those of its first events.
    pub fn place(&mut self, times: TimeRange) -> Option<Diagnostic> {
        let bounds = times.bounds();
        let first_ns = self.current.start_ns.or(bounds.map(|(first_ns, _)| first_ns)).filter(|_| !self.is_placed)?;
        let last_ns = bounds.map_or(first_ns, |(_, last_ns)| last_ns);
        let format = self.current.format.to_owned();
        let mut clock = FileClock { format, origin_ns: first_ns, first_ns, last_ns, ..FileClock::default() };
        clock.learn(&self.current);
        let bridges = self.bridges.iter().filter(|bridge| clock.seems_shared_with(bridge));
        if let Some(bridge) = bridges.min_by_key(|bridge| clock.gap_ns(bridge, 0)) {
            self.current.zero_unix_ns = bridge.zero_unix_ns;
            clock.learn(&self.current);
        }
        let doubt = if self.placed.is_empty() { None } else { clock.align_with(&self.placed) };
        self.placed.truncate(MAX_CLOCKS - 1);
        self.placed.push(clock);
        self.is_placed = true;
        doubt.map(|doubt| doubt.in_file(self.current.file.as_deref()))
    }

    /// Brings the current file's clock up to date with more of its times and facts. `None` until it is placed.
    pub fn advance(&mut self, times: TimeRange) -> Option<&FileClock> {
        let clock = self.placed.last_mut().filter(|_| self.is_placed)?;
        clock.last_ns = times.bounds().map_or(clock.last_ns, |(_, last_ns)| last_ns.max(clock.last_ns));
        clock.learn(&self.current);
        Some(clock)
    }

    /// The wall-clock time of offset 0, by the first file that knows it.
    pub fn started_at_unix_ns(&self) -> Option<i64> {
        self.placed.iter().find_map(|clock| Some(clock.zero_unix_ns?.saturating_add(clock.origin_ns)))
    }
}
