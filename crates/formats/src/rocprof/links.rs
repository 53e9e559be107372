//! Flows from a call to the device work that it caused, whichever of the two is read first.

use foldhash::{HashMap, HashSet};
use tracedock_model::{DiagnosticCode, Flow, FlowEnd};

use super::processes::ProcessId;
use super::record::Link;
use crate::Recorder;

/// An entry of either table, with the room that a hash map leaves free.
const ENTRY_BYTES: u64 = 112;

#[derive(Default)]
pub struct Links {
    calls: HashMap<(ProcessId, Link), FlowEnd>,
    waiting_work: HashMap<(ProcessId, Link), Vec<FlowEnd>>,
    /// The ids of the spans that have a flow into them, since two files may give one flow in different ways.
    linked: HashSet<Option<u64>>,
    entries: u64,
    has_calls: bool,
    has_work: bool,
    has_overflowed: bool,
}

impl Links {
    pub fn add_call(&mut self, process: ProcessId, link: Link, call: FlowEnd, recorder: &Recorder) {
        self.has_calls = true;
        for work in self.waiting_work.remove(&(process, link)).unwrap_or_default() {
            self.connect(call, work, recorder);
        }
        self.make_room(recorder);
        self.calls.entry((process, link)).or_insert(call);
    }

    pub fn add_work(&mut self, process: ProcessId, link: Link, work: FlowEnd, recorder: &Recorder) {
        self.has_work = true;
        if let Some(&call) = self.calls.get(&(process, link)) {
            return self.connect(call, work, recorder);
        }
        self.make_room(recorder);
        let waiting = self.waiting_work.entry((process, link)).or_insert_with(|| Vec::with_capacity(1));
        waiting.push(work);
    }

    pub fn connect(&mut self, from: FlowEnd, to: FlowEnd, recorder: &Recorder) {
        if self.linked.insert(to.span_id) && recorder.retain(2 * size_of::<Option<u64>>()) {
            recorder.push(Flow { name: "launch".to_owned(), from, to });
        }
    }

    /// Empties the tables when they are full. Losing some flows is better than stopping at the memory limit and losing
    /// the rest of the trace.
    fn make_room(&mut self, recorder: &Recorder) {
        self.entries += 1;
        if self.entries * ENTRY_BYTES > recorder.limits().max_reader_memory / 2 {
            self.calls.clear();
            self.waiting_work.clear();
            self.entries = 0;
            self.has_overflowed = true;
        }
    }

    pub fn finish(&self, recorder: &Recorder) {
        if self.has_overflowed && self.has_calls && self.has_work {
            let message = "the run has too many calls to match them all with their kernels and copies, so some flows \
                           are missing; raise --max-reader-memory";
            recorder.report(DiagnosticCode::FlowsDropped.loss(message));
        }
    }
}
