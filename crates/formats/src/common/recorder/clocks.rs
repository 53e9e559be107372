//! Puts the files of one session on one time axis.
//!
//! Every file has a clock of its own: the wall clock, the time since its machine started, or the time since its program
//! did. A file is placed once, when its first events are written, against the files that came before it.

use std::time::Duration;

use tracedock_model::{Diagnostic, DiagnosticCode, FileClock, TimeRange};

const MILLISECOND_NS: i64 = 1_000_000;
const SECOND_NS: i64 = 1000 * MILLISECOND_NS;
const MINUTE_NS: i64 = 60 * SECOND_NS;
const DAY_NS: i64 = 24 * 60 * MINUTE_NS;
/// How many clocks are kept: those of the first files and that of the latest, which are enough to place the next.
const MAX_CLOCKS: usize = 16;

/// What a reader has said so far about the clock of the file that it is reading.
#[derive(Default)]
pub struct CurrentFile {
    pub format: &'static str,
    pub file: Option<String>,
    /// Where the file starts, if not at its earliest event.
    pub start_ns: Option<i64>,
    /// The wall-clock time at which the clock read 0.
    pub zero_unix_ns: Option<i64>,
    /// `zero_unix_ns` is known only to the second.
    pub is_coarse: bool,
}

/// The clocks of a session's files, and of the one that is being read.
#[derive(Default)]
pub struct Clocks {
    pub placed: Vec<FileClock>,
    pub current: CurrentFile,
    /// The clocks that relate an uptime to the time of day, from any of the upload's files, read or not.
    references: Vec<FileClock>,
    /// The current file's clock is the last of `placed`.
    is_placed: bool,
}

impl Clocks {
    pub fn begin(&mut self, format: &'static str, file: Option<String>) {
        self.current = CurrentFile { format, file, ..CurrentFile::default() };
        self.is_placed = false;
    }

    /// Notes the clock of a file that is yet to be read, so that the order of the files does not decide their places.
    pub fn foresee(&mut self, clock: FileClock) {
        if clock.may_be_uptime() && clock.knows_date() && self.references.len() < MAX_CLOCKS {
            self.references.push(clock);
        }
    }

    /// Places the current file, if its start is known by now. `times` are those of its first events. The diagnostic
    /// says what is in doubt about its place.
    pub fn place(&mut self, times: TimeRange) -> Option<Diagnostic> {
        let bounds = times.bounds();
        let first_ns = self.current.start_ns.or(bounds.map(|(first_ns, _)| first_ns)).filter(|_| !self.is_placed)?;
        let last_ns = bounds.map_or(first_ns, |(_, last_ns)| last_ns);
        let format = self.current.format.to_owned();
        let mut clock = FileClock { format, origin_ns: first_ns, first_ns, last_ns, ..FileClock::default() };
        clock.set_wall_clock(self.current.zero_unix_ns, self.current.is_coarse);
        let references = self.references.iter().filter(|reference| seems_shared_with(&clock, reference));
        if let Some(reference) = references.min_by_key(|reference| clock.gap_ns(reference, 0)) {
            self.current.zero_unix_ns = reference.zero_unix_ns;
            clock.set_wall_clock(self.current.zero_unix_ns, self.current.is_coarse);
        }
        let doubt = if self.placed.is_empty() { None } else { align_with(&mut clock, &self.placed) };
        self.placed.truncate(MAX_CLOCKS - 1);
        self.placed.push(clock);
        self.is_placed = true;
        doubt.map(|doubt| doubt.in_file(self.current.file.as_deref()))
    }

    /// Brings the current file's clock up to date with more of its times and facts. `None` until it is placed.
    pub fn advance(&mut self, times: TimeRange) -> Option<&FileClock> {
        let clock = self.placed.last_mut().filter(|_| self.is_placed)?;
        clock.last_ns = times.bounds().map_or(clock.last_ns, |(_, last_ns)| last_ns.max(clock.last_ns));
        clock.set_wall_clock(self.current.zero_unix_ns, self.current.is_coarse);
        Some(clock)
    }

    /// The wall-clock time of offset 0, by the first file that knows it.
    pub fn started_at_unix_ns(&self) -> Option<i64> {
        self.placed.iter().find_map(|clock| Some(clock.zero_unix_ns?.saturating_add(clock.origin_ns)))
    }
}

/// How much more `clock` reads than `other`, going by the wall clock.
fn lead_by_wall_clock_ns(clock: &FileClock, other: &FileClock) -> Option<i64> {
    let mut lead_ns = other.zero_unix_ns?.checked_sub(clock.zero_unix_ns?)?;
    // Each tool measures the wall-clock time of the machine's start for itself, with an error of its own.
    if lead_ns.saturating_abs() < MILLISECOND_NS && clock.may_be_uptime() && other.may_be_uptime() {
        lead_ns = 0;
    }
    // One tool's files may be a series that spans weeks. Those of different tools must be within a day.
    let is_series = lead_ns == 0 || clock.format == other.format && !clock.is_coarse;
    (is_series && clock.knows_date() == other.knows_date() || clock.gap_ns(other, lead_ns) <= DAY_NS).then_some(lead_ns)
}

/// Whether two files' readings are so close that they likely share a clock. No format says whose uptime it uses.
fn seems_shared_with(clock: &FileClock, other: &FileClock) -> bool {
    let both_have_wall_clock = clock.zero_unix_ns.is_some() && other.zero_unix_ns.is_some();
    let both_start_at_zero = clock.first_ns <= 0 && other.first_ns <= 0;
    !both_have_wall_clock && !both_start_at_zero && clock.reads_like(other)
}

/// Sets the origin of `clock` from the files that were placed before it. The diagnostic says what is in doubt.
fn align_with(clock: &mut FileClock, earlier: &[FileClock]) -> Option<Diagnostic> {
    let by_wall_clock = earlier.iter().find_map(|other| Some((other, lead_by_wall_clock_ns(clock, other)?)));
    let shared = earlier.iter().filter(|other| seems_shared_with(clock, other));
    let nearest = shared.min_by_key(|other| clock.gap_ns(other, 0));
    let Some((other, lead_ns)) = by_wall_clock.or(nearest.map(|other| (other, 0))) else {
        let has_wall_clock = |clock: &FileClock| clock.zero_unix_ns.is_some();
        let reason = if has_wall_clock(clock) && earlier.iter().any(has_wall_clock) {
            "its clock is more than a day from those of the other files"
        } else {
            "nothing relates its clock to those of the other files"
        };
        let message = format!("{reason}, so it starts at 0; its durations are right, its place among them is not");
        return Some(DiagnosticCode::UnalignedClock.warning(message));
    };
    clock.origin_ns = other.origin_ns.saturating_add(lead_ns);

    if by_wall_clock.is_some() && (clock.is_coarse || other.is_coarse) {
        let message = "it is placed among the other files by a time of day that is known only to the second";
        return Some(DiagnosticCode::CoarseClock.info(message));
    }
    let gap_ns = clock.gap_ns(other, lead_ns);
    (gap_ns > if by_wall_clock.is_some() { DAY_NS } else { MINUTE_NS }).then(|| {
        let gap = humantime::format_duration(Duration::from_secs((gap_ns / SECOND_NS) as u64));
        let message = format!("it is taken to share the clock of a file that is {gap} from it");
        DiagnosticCode::DistantFile.info(message)
    })
}
