//! Flows from a call to the device work that it caused, whichever of the two is read first.

use foldhash::{HashMap, HashSet};
use tracedock_model::{Diagnostic, DiagnosticCode, Flow, FlowEnd};

use super::processes::ProcessId;
use super::record::Link;
use crate::Recorder;

/// An entry of either table, with the room that a hash map leaves free.
const ENTRY_BYTES: u64 = 112;

pub struct Links {
    recorder: Recorder,
    calls: HashMap<(ProcessId, Link), FlowEnd>,
    waiting_work: HashMap<(ProcessId, Link), Vec<FlowEnd>>,
    /// The spans that have a flow into them. Two files may say so in different ways.
    linked: HashSet<Option<u64>>,
    entries: u64,
    has_calls: bool,
    has_work: bool,
    has_overflowed: bool,
}

impl Links {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            recorder: recorder.clone(),
            calls: HashMap::default(),
            waiting_work: HashMap::default(),
            linked: HashSet::default(),
            entries: 0,
            has_calls: false,
            has_work: false,
            has_overflowed: false,
        }
    }

    pub fn add_call(&mut self, process: ProcessId, link: Link, call: FlowEnd) {
        self.has_calls = true;
        for work in self.waiting_work.remove(&(process, link)).unwrap_or_default() {
            self.connect(call, work);
        }
        self.make_room();
        self.calls.entry((process, link)).or_insert(call);
    }

    pub fn add_work(&mut self, process: ProcessId, link: Link, work: FlowEnd) {
        self.has_work = true;
        if let Some(&call) = self.calls.get(&(process, link)) {
            return self.connect(call, work);
        }
        self.make_room();
        let waiting = self.waiting_work.entry((process, link)).or_insert_with(|| Vec::with_capacity(1));
        waiting.push(work);
    }

    pub fn connect(&mut self, from: FlowEnd, to: FlowEnd) {
        if self.linked.insert(to.span_id) && self.recorder.retain(2 * size_of::<Option<u64>>()) {
            self.recorder.push(Flow { name: "launch".to_owned(), from, to });
        }
    }

    /// Flows are not worth the rest of a trace, so full tables start afresh in place of stopping the recording.
    fn make_room(&mut self) {
        self.entries += 1;
        if self.entries * ENTRY_BYTES > self.recorder.limits().max_reader_memory / 2 {
            self.calls.clear();
            self.waiting_work.clear();
            self.entries = 0;
            self.has_overflowed = true;
        }
    }

    pub fn finish(&self) {
        if self.has_overflowed && self.has_calls && self.has_work {
            let message = "the run has too many calls to match them all with their kernels and copies, so some flows \
                           are missing; raise --max-reader-memory";
            self.recorder.report(Diagnostic::loss(DiagnosticCode::FlowsDropped, message));
        }
    }
}
