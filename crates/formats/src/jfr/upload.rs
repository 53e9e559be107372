//! Makes a session of an uploaded recording.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;
use tracedock_model::DiagnosticCode;

use super::allocations::Allocations;
use super::chunk::Chunk;
use super::cursor::Result;
use super::kinds::Kind;
use super::pauses::Pauses;
use super::samples::record_samples;
use super::types::Key;
use crate::Recorder;

/// The JDK has about 200 types of event, and programs may add their own.
const MAX_UNREAD_TYPES: usize = 4096;
const MAX_LISTED_TYPES: usize = 8;

#[derive(Default)]
pub struct Upload {
    allocations: Allocations,
    pauses: Pauses,
    pid: Option<i64>,
    lists_tlabs: bool,
    start_unix_ns: Option<i64>,
    duration_ns: i64,
    unread: BTreeMap<Rc<str>, u64>,
}

impl Upload {
    pub fn add_chunk(&mut self, chunk: &mut Chunk, recorder: &Recorder) -> Result<()> {
        let start_unix_ns = *self.start_unix_ns.get_or_insert(chunk.clock.start_unix_ns);
        self.duration_ns = self.duration_ns.max(chunk.clock.end_unix_ns().saturating_sub(start_unix_ns));
        recorder.set_clock_zero(0);
        recorder.set_origin(start_unix_ns);
        if let Some(event) = &chunk.settings.event {
            recorder.set_metadata("event", &**event);
        }
        // The arguments in this event, like the environment and the properties in others, may hold secrets.
        chunk.each_event(
            |kind| kind == Kind::JvmInformation,
            |chunk, _, event| {
                self.pid = event.number(Key::Pid);
                chunk.text(event.get(Key::JvmVersion))?.inspect(|version| recorder.set_metadata("jvm", &**version));
                Ok(())
            },
        )?;
        for (name, count) in chunk.unread_types() {
            if self.unread.len() < MAX_UNREAD_TYPES || self.unread.contains_key(name) {
                *self.unread.entry(name.clone()).or_default() += count;
            }
        }
        self.lists_tlabs |= chunk.has(Kind::AllocationInNewTlab) && chunk.has(Kind::AllocationOutsideTlab);
        record_samples(chunk, recorder, self.pid, self.lists_tlabs, &mut self.allocations)?;
        self.pauses.record(chunk, recorder, self.pid)
    }

    pub fn finish(self, recorder: &Recorder) {
        self.allocations.finish(recorder);
        if self.duration_ns > 0 {
            recorder.set_duration(self.duration_ns);
        }
        let most_common = self.unread.iter().sorted_by_key(|(_, count)| Reverse(**count)).take(MAX_LISTED_TYPES);
        let listed = most_common.map(|(name, count)| format!("{name} ({count})")).join(", ");
        let types = self.unread.len();
        let message = format!("events of {types} other types are only in the original; the most common are {listed}");
        recorder.report(DiagnosticCode::NotStored.info(message).times(self.unread.values().sum()));
        if !recorder.has_content() {
            let message = "the recording has no samples and no GC pauses; record for longer, or with settings=profile";
            recorder.report(DiagnosticCode::NoSamples.warning(message));
        }
    }
}
