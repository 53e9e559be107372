//! Tells the stacks of waiting threads from samples of CPU time, for Windows clients, which send both as samples.
//!
//! Windows walks a thread's stack whenever it switches to the thread, and stamps the stack with the time of the switch.
//! That time is the only sign of a wait (`Worker::ProcessCallstackSampleImpl` in Tracy's `server/TracyWorker.cpp`).

use std::collections::VecDeque;

use foldhash::HashMap;
use tracedock_model::Sample;

use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Output};

/// A stack may arrive ahead of its switch, so it is held until the switches have passed it by this much.
const MAX_DELAY_NS: i64 = 1_000_000_000;
const MAX_HELD_SAMPLES: usize = 1 << 15;
/// Switches cover the whole machine, so only the latest are remembered. These are seconds' worth on a busy one.
const MAX_SWITCHES: usize = 1 << 17;

/// A thread and a time.
type Place = (u32, i64);

#[derive(Default)]
pub struct WaitFilter {
    /// The switches to a thread, and whether a wait has been counted for each. A stack may come in two halves.
    switches: HashMap<Place, bool>,
    switch_order: VecDeque<Place>,
    latest_switch_ns: i64,
    held: VecDeque<(Place, Sample)>,
}

impl WaitFilter {
    pub fn note_switch(&mut self, new_thread: u32, time_ns: i64, out: &mut Output) {
        self.latest_switch_ns = self.latest_switch_ns.max(time_ns);
        // Thread 0 is an idle CPU.
        if new_thread == 0 || self.switches.insert((new_thread, time_ns), false).is_some() {
            return;
        }
        self.switch_order.push_back((new_thread, time_ns));
        if self.switch_order.len() <= MAX_SWITCHES {
            out.retain(ENTRY_BYTES);
        } else if let Some(oldest) = self.switch_order.pop_front() {
            self.switches.remove(&oldest);
        }
    }

    /// Drops a sample that is a wait, and holds one that may yet prove to be.
    pub fn add(&mut self, place: Place, sample: Sample, out: &mut Output) {
        if !self.count_if_wait(place, out) {
            out.retain(held_bytes(&sample));
            self.held.push_back((place, sample));
        }
    }

    /// The next sample that is known to be CPU time. At the end of a capture no more switches can come.
    pub fn next_sample(&mut self, is_end: bool, out: &mut Output) -> Option<Sample> {
        loop {
            let is_forced = is_end || self.held.len() > MAX_HELD_SAMPLES;
            let certain_until_ns = self.latest_switch_ns.saturating_sub(MAX_DELAY_NS);
            let (place, sample) =
                self.held.pop_front_if(|((_, time_ns), _)| is_forced || *time_ns < certain_until_ns)?;
            out.release(held_bytes(&sample));
            if !self.count_if_wait(place, out) {
                return Some(sample);
            }
        }
    }

    fn count_if_wait(&mut self, place: Place, out: &mut Output) -> bool {
        let Some(is_counted) = self.switches.get_mut(&place) else { return false };
        if !std::mem::replace(is_counted, true) {
            out.count(Notice::WaitSample);
        }
        true
    }
}

fn held_bytes(sample: &Sample) -> usize {
    size_of::<(Place, Sample)>() + size_of_val(&*sample.stack)
}
