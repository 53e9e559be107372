//! Brings every clock's timestamps onto the trace's primary clock (<https://perfetto.dev/docs/concepts/clock-sync>).

use std::ops::Range;

use foldhash::HashMap;

use super::schema::{clock, clock_id, snapshot};
use crate::common::protobuf::Value::{Bytes, Varint};
use crate::common::protobuf::{WireError, fields, varints};

/// Clocks with these ids mean something only within one sequence.
const SEQUENCE_CLOCKS: Range<u64> = 64..128;

/// The clocks of the trace, or of one sequence, by id.
pub type ClockTable = HashMap<u64, Clock>;

#[derive(Default)]
pub struct Clock {
    unit_ns: u64,
    /// The last reading of a clock whose timestamps are deltas.
    running_ns: Option<i64>,
    /// Pairs of this clock's reading and the primary clock's at the same moment, in ascending order.
    anchors: Vec<(i64, i64)>,
}

impl Clock {
    fn to_primary(&self, time_ns: i64) -> i64 {
        let last_before = self.anchors.partition_point(|&(own_ns, _)| own_ns <= time_ns).saturating_sub(1);
        let (own_ns, primary_ns) = self.anchors.get(last_before).copied().unwrap_or_default();
        time_ns.saturating_sub(own_ns).saturating_add(primary_ns)
    }
}

#[derive(Default)]
pub struct Clocks {
    /// The id of the primary clock, which only the first snapshot may set.
    primary: Option<u64>,
    global: ClockTable,
    uses_related_clock: bool,
    /// Clocks that were used with no snapshot to relate them to the primary one. The warning needs at most two.
    unrelated: Vec<u64>,
}

impl Clocks {
    fn primary(&self) -> u64 {
        self.primary.unwrap_or(clock_id::BOOTTIME)
    }

    /// Returns how many bytes the tables grew by.
    pub fn read_snapshot(&mut self, message: &[u8], sequence: &mut ClockTable) -> Result<usize, WireError> {
        let mut readings = Vec::new();
        for field in fields(message) {
            match field? {
                (snapshot::CLOCKS, Bytes(reading)) => {
                    let wanted = [clock::ID, clock::TIMESTAMP, clock::IS_INCREMENTAL, clock::MULTIPLIER_NS];
                    let [id, timestamp, is_incremental, unit_ns] = varints(reading, wanted)?;
                    let unit_ns = unit_ns.max(1);
                    readings.push((id, nanoseconds(timestamp, unit_ns), is_incremental != 0, unit_ns));
                }
                (snapshot::PRIMARY_CLOCK, Varint(id @ 1..)) if self.primary.is_none() && self.global.is_empty() => {
                    self.primary = Some(id);
                }
                _ => {}
            }
        }
        let primary = self.primary();
        let direct = readings.iter().find(|reading| reading.0 == primary).map(|reading| reading.1);
        let related = || readings.iter().find_map(|&(id, time_ns, ..)| Some(self.global.get(&id)?.to_primary(time_ns)));
        let any =
            || readings.iter().min_by_key(|reading| SEQUENCE_CLOCKS.contains(&reading.0)).map(|reading| reading.1);
        let Some(primary_ns) = direct.or_else(related).or_else(any) else { return Ok(0) };

        let mut grown_bytes = 0;
        for (id, time_ns, is_incremental, unit_ns) in readings {
            let is_scoped = SEQUENCE_CLOCKS.contains(&id);
            let clock = if is_scoped { &mut *sequence } else { &mut self.global }.entry(id).or_insert_with(|| {
                grown_bytes += 4 * size_of::<Clock>();
                Clock::default()
            });
            clock.unit_ns = unit_ns;
            clock.running_ns = is_incremental.then_some(time_ns);
            if is_scoped {
                clock.anchors.clear();
            }
            let shifts_clock =
                |&(last_ns, _): &(i64, i64)| last_ns < time_ns && clock.to_primary(time_ns) != primary_ns;
            if clock.anchors.last().is_none_or(shifts_clock) {
                clock.anchors.push((time_ns, primary_ns));
                grown_bytes += if is_scoped { 0 } else { 2 * size_of::<(i64, i64)>() };
            }
        }
        Ok(grown_bytes)
    }

    /// The time on the primary clock, or `None` on a sequence's clock that was never defined. It advances an
    /// incremental clock, so every timestamp must pass through here once.
    pub fn resolve(&mut self, id: Option<u64>, timestamp: u64, sequence: &mut ClockTable) -> Option<i64> {
        let id = id.filter(|&id| id != 0).unwrap_or(self.primary());
        let clock = if SEQUENCE_CLOCKS.contains(&id) { Some(sequence.get_mut(&id)?) } else { self.global.get_mut(&id) };
        let Some(clock) = clock else {
            if self.unrelated.len() < 2 && !self.unrelated.contains(&id) {
                self.unrelated.push(id);
            }
            return Some(nanoseconds(timestamp, 1));
        };
        self.uses_related_clock = true;
        let mut time_ns = nanoseconds(timestamp, clock.unit_ns);
        if let Some(running_ns) = &mut clock.running_ns {
            time_ns = running_ns.saturating_add(time_ns);
            *running_ns = time_ns;
        }
        Some(clock.to_primary(time_ns))
    }

    /// Returns a clock whose times could not be converted to the primary clock, if the trace also uses another one.
    pub fn unrelated_clock(&self) -> Option<u64> {
        let is_mixed = self.unrelated.len() + usize::from(self.uses_related_clock) > 1;
        self.unrelated.iter().copied().find(|&id| is_mixed && id != self.primary())
    }

    /// The wall-clock time at which the primary clock read 0.
    pub fn zero_unix_ns(&self) -> Option<i64> {
        if self.primary() == clock_id::REALTIME {
            return Some(0);
        }
        let &(unix_ns, primary_ns) = self.global.get(&clock_id::REALTIME)?.anchors.first()?;
        Some(unix_ns.saturating_sub(primary_ns))
    }
}

fn nanoseconds(timestamp: u64, unit_ns: u64) -> i64 {
    timestamp.saturating_mul(unit_ns).try_into().unwrap_or(i64::MAX)
}
