//! How a session's times become times on the axis.

use tracedock_model::TimeRange;

/// A rate is a fixed-point number with this many bits of fraction, so that no time passes through a float.
const FRACTION_BITS: u32 = 48;
const ONE: i128 = 1 << FRACTION_BITS;

/// Maps a session's offsets to the axis, and never changes their order.
///
/// It goes through the program's own time, so that the parts of a recording round one moment the same way.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// Where the program's time 0 lies on the axis.
    zero_ns: i128,
    /// The program's time at the session's offset 0.
    part_offset_ns: i64,
    rate: i128,
}

impl Placement {
    /// Leaves every time as it is.
    pub const UNMOVED: Self = Self { zero_ns: 0, part_offset_ns: 0, rate: ONE };

    /// Puts the program's time 0 at `zero_ns`, and gives each of its nanoseconds `rate` of the axis's.
    pub fn of_program(zero_ns: i128, rate: f64) -> Self {
        Self { zero_ns, part_offset_ns: 0, rate: ((rate * ONE as f64).round() as i128).max(1) }
    }

    /// The placement of the same program's part that begins at this time of the program.
    pub fn of_part(self, part_offset_ns: i64) -> Self {
        Self { part_offset_ns, ..self }
    }

    /// Moves the program so that the session's offset 0 lies at `axis_ns`.
    pub fn moved_to(self, axis_ns: i128) -> Self {
        Self { zero_ns: axis_ns - self.scaled(self.part_offset_ns.into()), ..self }
    }

    pub fn rate(self) -> f64 {
        self.rate as f64 / ONE as f64
    }

    /// Where a time of the program, and not of this part, lies on the axis.
    pub fn program_time_on_axis(self, program_ns: i128) -> i128 {
        self.zero_ns + self.scaled(program_ns)
    }

    #[inline]
    pub fn on_axis(self, offset_ns: i64) -> i64 {
        clamped(self.program_time_on_axis(i128::from(offset_ns) + i128::from(self.part_offset_ns)))
    }

    /// The length on the axis of an event. It is the distance between its two ends, so that nested events stay nested.
    #[inline]
    pub fn length_on_axis(self, start_ns: i64, length_ns: i64) -> i64 {
        if self.rate == ONE {
            return length_ns;
        }
        self.on_axis(start_ns.saturating_add(length_ns)).saturating_sub(self.on_axis(start_ns))
    }

    pub fn range_on_axis(self, offsets: TimeRange) -> TimeRange {
        let mut range = TimeRange::default();
        if let Some((first_ns, last_ns)) = offsets.bounds() {
            range.cover(self.on_axis(first_ns), self.on_axis(last_ns));
        }
        range
    }

    /// The session's first offset that lies at or after this time on the axis.
    pub fn offset_at(self, axis_ns: i64) -> i64 {
        let distance = (i128::from(axis_ns) - self.zero_ns).saturating_mul(ONE);
        let is_rounded = distance.rem_euclid(self.rate) != 0;
        let program_ns = distance.div_euclid(self.rate) + i128::from(is_rounded);
        clamped(program_ns.saturating_sub(self.part_offset_ns.into()))
    }

    #[inline]
    fn scaled(self, time_ns: i128) -> i128 {
        time_ns.saturating_mul(self.rate) >> FRACTION_BITS
    }
}

fn clamped(time_ns: i128) -> i64 {
    time_ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
