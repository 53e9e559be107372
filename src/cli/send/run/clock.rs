//! Reads the machine's clocks around a run.

use jiff::Timestamp;
use nix::time::ClockId;
use tracedock_model::RunClock;

/// The readings now, for a run that has no length yet.
pub fn start() -> Option<RunClock> {
    let monotonic_ns = monotonic_ns()?;
    Some(RunClock { monotonic_ns, unix_ns: Timestamp::now().as_nanosecond().try_into().ok()?, length_ns: 0 })
}

/// The same readings, for a run that has just ended.
pub fn end(start: RunClock) -> Option<RunClock> {
    Some(RunClock { length_ns: monotonic_ns()? - start.monotonic_ns, ..start })
}

fn monotonic_ns() -> Option<i64> {
    std::time::Duration::from(ClockId::CLOCK_MONOTONIC.now().ok()?).as_nanos().try_into().ok()
}
