//! What a client says about itself: its UDP announcement, and its welcome after the handshake.

use serde_json::Value;
use tracedock_model::{Metadata, Timer};

use super::{Fields, Protocol};
use crate::naming::host_facts;

/// A client that waits for a server sends this every 3 s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcement {
    pub port: u16,
    pub protocol: u32,
    /// Version 2 of the announcement has no pid.
    pub pid: Option<u64>,
    pub program: String,
    /// How long the program has run. `None` withdraws the announcement: it is exiting, or has accepted a connection.
    pub age_seconds: Option<u32>,
}

impl Announcement {
    const MAX_PROGRAM_BYTES: usize = 64;

    /// Reads versions 2 and 3, so that a client too old to capture can still be listed.
    pub fn parse(datagram: &[u8]) -> Option<Self> {
        let mut rest = Fields(datagram);
        let mut head = Fields(rest.bytes(8)?);
        let pid = match head.u16() {
            2 => None,
            3 => Some(Fields(rest.bytes(8)?).u64()),
            _ => return None,
        };
        let age_seconds = Fields(rest.bytes(4)?).i32().try_into().ok();
        let program = Fields(&rest.0[..rest.0.len().min(Self::MAX_PROGRAM_BYTES)]).c_string();
        Some(Self { port: head.u16(), protocol: head.u32(), pid, program, age_seconds })
    }
}

#[derive(Clone, Debug)]
pub struct Welcome {
    pub protocol: Protocol,
    pub program: String,
    pub pid: u64,
    /// The client records only while connected, and can be captured more than once.
    pub on_demand: bool,
    pub clock: Clock,
    /// Where the first frame of the default set starts, in ticks.
    pub first_frame_ticks: i64,
    pub started_at_unix_ns: Option<i64>,
    pub sampling_period_ns: i64,
    /// A sample's kernel and user stacks come as two samples with one time.
    pub splits_samples: bool,
    /// The stacks of waiting threads come as samples, and only the context switches tell them apart.
    pub mixes_waits_with_samples: bool,
    /// Frees of unknown blocks are to be expected.
    pub misses_allocations: bool,
    host_info: String,
}

impl Welcome {
    /// An on-demand client sends this many bytes more, for [`Self::connected_on_demand`].
    pub const ON_DEMAND_BYTES: usize = 16;

    pub fn size(protocol: Protocol) -> usize {
        if protocol.number() < 76 { 1178 } else { 1170 }
    }

    /// Returns `None` if the bytes cannot be a Tracy client's welcome.
    pub fn parse(protocol: Protocol, bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let clock = Clock { ns_per_tick: fields.f64(), zero_ticks: fields.i64() };
        let first_frame_ticks = fields.i64();
        // The timer's resolution, and before protocol 76 its delay.
        fields.bytes(if protocol.number() < 76 { 16 } else { 8 })?;
        let epoch_seconds = fields.i64();
        let _executable_time = fields.u64();
        let pid = fields.u64();
        let sampling_period_ns = fields.i64();
        let flags = fields.u8();
        // The CPU's architecture, vendor and id, which the host info repeats.
        fields.bytes(17)?;
        (clock.ns_per_tick.is_finite() && clock.ns_per_tick > 0.0).then_some(Self {
            protocol,
            program: Fields(fields.bytes(64)?).c_string(),
            host_info: Fields(fields.bytes(1024)?).c_string(),
            pid,
            on_demand: flags & 1 != 0,
            misses_allocations: flags & 3 != 0,
            splits_samples: flags & 8 != 0,
            mixes_waits_with_samples: flags & 16 != 0,
            clock,
            first_frame_ticks,
            started_at_unix_ns: epoch_seconds.checked_mul(1_000_000_000),
            sampling_period_ns,
        })
    }

    pub fn connected_on_demand(&mut self, bytes: &[u8]) {
        let mut fields = Fields(bytes);
        let _frames_so_far = fields.u64();
        self.first_frame_ticks = fields.i64();
    }

    /// Whether a second connection could wedge the client for good. An on-demand 0.13 client built with
    /// `TRACY_NO_CALLSTACK` waits for a symbol thread that it lacks, and its welcome does not reveal that build.
    pub fn may_hang_on_reconnect(&self) -> bool {
        self.on_demand && self.protocol.may_hang_on_reconnect()
    }

    pub fn metadata(&self) -> Metadata {
        let Clock { ns_per_tick, zero_ticks } = self.clock;
        let pairs = [
            ("program", Value::from(self.program.as_str())),
            ("pid", self.pid.into()),
            ("host", host_facts(&self.host_info).into()),
            ("tracy_protocol", self.protocol.number().into()),
            (Timer::KEY, Timer { zero_ticks, ns_per_tick }.to_json()),
        ];
        pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

/// The client's timer.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    ns_per_tick: f64,
    zero_ticks: i64,
}

impl Clock {
    /// The protocol defines the rate as a float. This is Tracy's own arithmetic, so both give the same nanosecond.
    #[inline]
    pub fn ns(self, ticks: i64) -> i64 {
        (ticks.wrapping_sub(self.zero_ticks) as f64 * self.ns_per_tick) as i64
    }

    /// Moves a reference time by a delta and gives the result.
    #[inline]
    pub fn advance(self, reference_ticks: &mut i64, delta: i64) -> i64 {
        *reference_ticks = reference_ticks.wrapping_add(delta);
        self.ns(*reference_ticks)
    }
}
