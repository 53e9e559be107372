//! What a session knows about its time, and the evidence that two sessions read one clock.

use serde_json::Value;
use tracedock_model::{FileClock, RECORDING_OFFSET, RUN_ID, RunClock, Session, Timer};

const MICROSECOND_NS: i64 = 1000;
const MILLISECOND_NS: i64 = 1000 * MICROSECOND_NS;
const SECOND_NS: i64 = 1000 * MILLISECOND_NS;
/// Two programs that measure one timer's rate agree to within this fraction, even on a busy machine.
const MAX_RATE_DIFFERENCE: f64 = 0.01;
/// How far a timer is taken to drift from the wall clock, as a fraction of the time that passes.
const MAX_DRIFT: f64 = 1e-4;
/// Tracy drops the fraction of a second from its time of day, and reads that a little after its timer.
const MAX_EPOCH_DIFFERENCE_NS: f64 = 2e9;
/// A file whose clock reads less than this may well count from the start of its own program.
const MIN_UPTIME_NS: i64 = 60 * SECOND_NS;

#[derive(Clone)]
pub struct Clock {
    /// The program's own time at the session's offset 0, if the session says.
    pub part_offset_ns: Option<i64>,
    pub wall: Option<WallClock>,
    pub timer: Option<Timer>,
    /// The clock of the session's first file, if it seems to count from the start of the machine.
    pub uptime: Option<FileClock>,
    run: Option<String>,
    pub machine: Machine,
}

#[derive(Clone, Copy)]
pub struct WallClock {
    /// The time of day of the session's offset 0, in nanoseconds since 1970.
    pub unix_ns: i128,
    /// How far the session's times may be from what its machine's clock showed.
    pub error_ns: i64,
}

/// What a session says about the machine that it was recorded on.
#[derive(Clone)]
pub struct Machine {
    /// The name that the program saw, which in a container is the container's.
    own_name: Option<String>,
    /// The label `host`.
    label: Option<String>,
    cpu: Option<String>,
    kernel: Option<String>,
    memory: Option<String>,
}

/// How far the time 0 of one Tracy program lies after that of another.
pub struct TimerLead {
    /// In the other program's nanoseconds.
    pub lead_ns: i128,
    /// How many of the other's nanoseconds one of its own takes.
    pub rate: f64,
    /// How far the lead would be off if the timers were of two machines after all.
    pub worst_error_ns: i64,
}

impl Clock {
    /// Without its metadata a session has no timer, and no time of day from its run.
    pub fn of(session: &Session) -> Self {
        let part_offset_ns = session.metadata.get(RECORDING_OFFSET).and_then(Value::as_i64);
        let timer = Timer::from_metadata(&session.metadata);
        let mut wall = wall_clock(session, timer.is_some());
        if let Some(wall) = wall.as_mut().filter(|_| timer.is_some()) {
            let elapsed_ns = session.end_ns().saturating_add(part_offset_ns.unwrap_or(0)).max(0);
            wall.error_ns += (elapsed_ns as f64 * MAX_DRIFT) as i64;
        }
        let is_uptime = |clock: &&FileClock| clock.first_ns >= MIN_UPTIME_NS && clock.zero_unix_ns != Some(0);
        let uptime = session.file_clocks.first().filter(is_uptime).cloned();
        let run = session.label(RUN_ID).filter(|run| !run.is_empty()).map(str::to_owned);
        Self { part_offset_ns, wall, timer, uptime, run, machine: Machine::of(session) }
    }

    /// `None` unless both have a timer, and its readings agree with their times of day. A restart of the machine sets
    /// the timer back, and another machine's has run for another time, so neither passes.
    pub fn timer_lead_over(&self, other: &Self) -> Option<TimerLead> {
        let own_timer = self.timer?;
        let other_timer = other.timer?;
        let rate = other_timer.ns_per_tick / own_timer.ns_per_tick;
        let rate_difference = (rate - 1.0).abs();
        let lead_ticks = i128::from(own_timer.zero_ticks) - i128::from(other_timer.zero_ticks);
        let lead_ns = lead_ticks as f64 * other_timer.ns_per_tick;
        let lead_by_wall_clock_ns = (self.program_start_unix_ns()? - other.program_start_unix_ns()?) as f64;
        let tolerance_ns = MAX_EPOCH_DIFFERENCE_NS + lead_by_wall_clock_ns.abs() * (MAX_DRIFT + rate_difference);
        let difference_ns = (lead_ns - lead_by_wall_clock_ns).abs();
        let agrees = rate_difference <= MAX_RATE_DIFFERENCE && difference_ns <= tolerance_ns;
        let worst_error_ns = (difference_ns as i64).saturating_add(self.wall_error_against(other)?);
        (agrees && self.machine.cpu == other.machine.cpu).then_some(TimerLead {
            lead_ns: lead_ns.round() as i128,
            rate,
            worst_error_ns,
        })
    }

    /// The other's offset at this session's offset 0 and its error, if both are files on one machine's uptime. No format
    /// says whose uptime it has, so they must be of one run and one host.
    pub fn uptime_lead_over(&self, other: &Self) -> Option<(i64, Option<i64>)> {
        let own_file = self.uptime.as_ref()?;
        let other_file = other.uptime.as_ref()?;
        let is_same_run = self.run.is_some() && self.run == other.run;
        let readings_agree = match own_file.zero_unix_ns.zip(other_file.zero_unix_ns) {
            Some((own_ns, other_ns)) => own_ns.abs_diff(other_ns) < MILLISECOND_NS as u64,
            None => own_file.reads_like(other_file),
        };
        // Linux has several clocks that start with the machine, and two tools need not choose the same.
        let error_ns = (own_file.format == other_file.format).then_some(MICROSECOND_NS);
        let is_shared = is_same_run && readings_agree && self.machine.is_named_like(&other.machine);
        is_shared.then(|| (own_file.origin_ns.saturating_sub(other_file.origin_ns), error_ns))
    }

    pub fn wall_error_against(&self, other: &Self) -> Option<i64> {
        Some(self.wall?.error_ns.saturating_add(other.wall?.error_ns))
    }

    fn program_start_unix_ns(&self) -> Option<i128> {
        Some(self.wall?.unix_ns - i128::from(self.part_offset_ns.unwrap_or(0)))
    }
}

/// [`Session::started_at`] will not do, since it falls back on the time of creation. And a stream that holds only files
/// was given the time at which they were sent.
fn wall_clock(session: &Session, has_timer: bool) -> Option<WallClock> {
    let error_ns = |is_coarse: bool| if is_coarse { SECOND_NS } else { MILLISECOND_NS };
    let goes_by_files = session.stream.received == 0 && (session.is_stream || !session.file_clocks.is_empty());
    if goes_by_files {
        let Some(file) = session.file_clocks.iter().find(|file| file.knows_date()) else {
            return wall_clock_of_run(session);
        };
        let unix_ns = i128::from(file.zero_unix_ns?) + i128::from(file.origin_ns);
        return Some(WallClock { unix_ns, error_ns: error_ns(file.is_coarse) });
    }
    let is_coarse = has_timer || session.format.starts_with("tracy");
    Some(WallClock { unix_ns: session.totals.started_at_unix_ns?.into(), error_ns: error_ns(is_coarse) })
}

/// The time of day of a file whose times lie within its run on the machine's monotonic clock.
fn wall_clock_of_run(session: &Session) -> Option<WallClock> {
    let run = RunClock::from_metadata(&session.metadata)?;
    let file = session.file_clocks.first()?;
    let error_ns = run.slack_ns(file)?.saturating_add(MILLISECOND_NS);
    Some(WallClock { unix_ns: run.unix_ns_at(file.origin_ns), error_ns })
}

impl Machine {
    /// The metadata `host` is a name, or the facts that a Tracy program gives.
    fn of(session: &Session) -> Self {
        const MAX_FACT_BYTES: usize = 1024;
        let known = |text: Option<&str>| text.filter(|text| (1..=MAX_FACT_BYTES).contains(&text.len())).map(Into::into);
        let host = session.metadata.get("host").unwrap_or(&Value::Null);
        // It is `login@host`, to which Tracy 0.14 and later add ` (Full Name)`.
        let login = host["User"].as_str().and_then(|user| user.split(" (").next());
        let after_user = login.and_then(|login| login.rsplit_once('@')).map(|(_, name)| name);
        Self {
            own_name: known(host.as_str().or(after_user)),
            label: known(session.label("host")),
            cpu: known(host["CPU"].as_str()),
            kernel: known(host["OS"].as_str()),
            memory: known(host["RAM"].as_str()),
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.label.as_deref().or(self.own_name.as_deref())
    }

    pub fn is_named_like(&self, other: &Self) -> bool {
        let mut names = [&self.own_name, &self.label].into_iter().filter(|name| name.is_some());
        names.any(|name| *name == other.own_name || *name == other.label)
    }

    /// The count of cores plays no part, since a program may see only those that it is pinned to.
    pub fn is_built_like(&self, other: &Self) -> bool {
        let pairs = [(&self.cpu, &other.cpu), (&self.kernel, &other.kernel), (&self.memory, &other.memory)];
        pairs.into_iter().all(|(own, other)| own.is_some() && own == other)
    }
}
