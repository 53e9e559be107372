//! Records the calls, kernels and copies of one run, each once however many of its files hold it.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use tracedock_model::{Attributes, DiagnosticCode, Dispatch, FlowEnd, Message, Site, SiteId, Span};

use super::kernels::{HeldKernels, Kernel};
use super::links::Links;
use super::processes::{ProcessId, Processes};
use super::record::{Kind, Link, Record, Times};
use super::totals::Totals;
use crate::{ReadError, Recorder};

/// How many different records with the very same start and end are told apart.
const MAX_WITH_SAME_TIMES: u8 = 64;

/// Identifies a record across files by its times, since the files name kernels and number queues differently.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: Kind,
    times: (i64, i64),
    ordinal: u8,
}

struct Seen {
    last_file: usize,
    process: ProcessId,
    tid: Option<i64>,
    place: FlowEnd,
}

pub struct Run {
    pub recorder: Recorder,
    pub processes: Processes,
    pub links: Links,
    pub totals: Totals,
    files: usize,
    /// The number of the current file, from 1.
    file: usize,
    pub file_name: String,
    seen: HashMap<Key, Seen>,
    held: HeldKernels,
    /// How many spans have been given a place, which is also the id of the last one.
    placed: u64,
}

impl Run {
    pub fn new(recorder: &Recorder, files: usize) -> Self {
        Self {
            recorder: recorder.clone(),
            processes: Processes::default(),
            links: Links::default(),
            totals: Totals::default(),
            files,
            file: 0,
            file_name: String::new(),
            seen: HashMap::default(),
            held: HeldKernels::default(),
            placed: 0,
        }
    }

    pub fn begin_file(&mut self, name: Option<&str>) {
        self.file += 1;
        self.file_name = name.unwrap_or("the file").to_owned();
        self.processes.begin_file(name.unwrap_or_default());
    }

    pub fn is_one_file(&self) -> bool {
        self.files == 1
    }

    /// Records the record unless an earlier file had it, and returns where its span is in either case.
    pub fn add(&mut self, mut record: Record) -> Option<FlowEnd> {
        if let Err(limit) = self.recorder.limits().check_name(&record.name) {
            self.recorder.stop(limit);
            return None;
        }
        record.tid = record.tid.filter(|&tid| tid != 0);
        let process = self.processes.identify(record.pid.filter(|&pid| pid != 0), record.tid, &self.recorder);
        let Record { kind, link, .. } = record;
        let place = if kind == Kind::Kernel {
            self.add_kernel(process, record)
        } else {
            let (place, is_new) = self.place(process, &record);
            if is_new && place.is_some() {
                self.record(process, record, place);
            }
            place
        }?;
        match (kind, link) {
            (Kind::Call, Some(link)) => self.links.add_call(process, link, place, &self.recorder),
            (Kind::Kernel | Kind::Barrier | Kind::Copy, Some(link)) => {
                self.links.add_work(process, link, place, &self.recorder)
            }
            _ => {}
        }
        Some(place)
    }

    fn add_kernel(&mut self, process: ProcessId, record: Record) -> Option<FlowEnd> {
        let site = self.site(&record);
        let held = self.held.find(process, site, &record, self.file);
        let (place, is_new) = match held.map(|index| self.held.kernels[index].place) {
            Some(place) if place.is_some() || record.times.valid().is_none() => (place, false),
            _ => self.place(process, &record),
        };
        match held.or_else(|| self.held.find_at(place?)) {
            Some(index) => self.held.merge(index, record, place, self.file),
            None if !is_new => {}
            None if !record.may_gain_counters() && place.is_some() => self.record(process, record, place),
            None => {
                // Recording kernels early costs at most a merge. Stopping at the memory limit would lose them all.
                if self.held.bytes > self.recorder.limits().max_reader_memory / 2 {
                    self.record_held();
                }
                self.held.hold(process, site, record, place, self.file);
            }
        }
        place
    }

    /// Finds the record among those of earlier files, or else gives it a track and an id. Says whether it is new.
    fn place(&mut self, process: ProcessId, record: &Record) -> (Option<FlowEnd>, bool) {
        let Some(times) = record.times.valid() else {
            self.report_times(record);
            return (None, true);
        };
        let kind = match record.kind {
            Kind::Call | Kind::Marker => Kind::Call,
            Kind::Kernel | Kind::Barrier | Kind::Copy => Kind::Kernel,
            Kind::Memory => Kind::Memory,
        };
        let agree = |a: Option<i64>, b: Option<i64>| a.zip(b).is_none_or(|(a, b)| a == b);
        let mut vacant = None;
        for ordinal in 0..MAX_WITH_SAME_TIMES {
            let seen = match self.seen.entry(Key { kind, times, ordinal }) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    vacant = Some(entry.into_key());
                    break;
                }
            };
            if seen.last_file != self.file
                && agree(self.processes.pid(seen.process), self.processes.pid(process))
                && agree(seen.tid, record.tid)
            {
                seen.last_file = self.file;
                return (Some(seen.place), false);
            }
        }
        self.placed += 1;
        self.totals.count_traced(&record.name);
        let track = self.processes.track(process, record, &self.recorder);
        let place = FlowEnd { track, time_ns: times.0, span_id: Some(self.placed) };
        if let Some(key) = vacant.filter(|_| self.file < self.files)
            && self.recorder.retain(size_of::<(Key, Seen)>())
        {
            self.seen.insert(key, Seen { last_file: self.file, process, tid: record.tid, place });
        }
        (Some(place), true)
    }

    fn report_times(&self, record: &Record) {
        let file = &self.file_name;
        let name = record.name.chars().take(80).collect::<String>();
        self.recorder.report(match &record.times {
            Times::Absent | Times::Between(0, 0) if record.kind == Kind::Kernel => return,
            Times::Absent => DiagnosticCode::BadTimes.loss(format!("{file} has no times for {name}")),
            Times::Between(start_ns, end_ns) => DiagnosticCode::ImpossibleTimes
                .warning(format!("{file} says that {name} ran from {start_ns} to {end_ns}, so it has no span")),
            Times::Unreadable(text) => DiagnosticCode::BadTimes.loss(format!(
                "{file} has {text:?} for a time of {name}, which does not give it to the nanosecond; if a \
                 spreadsheet rounded it, upload the file as the profiler wrote it"
            )),
        });
    }

    fn site(&self, record: &Record) -> SiteId {
        let category = match record.kind {
            Kind::Call => record.domain.split(['_', ' ']).next().unwrap_or_default().to_ascii_uppercase(),
            kind => <&str>::from(kind).to_owned(),
        };
        self.recorder.site(&Site { category, ..Site::named(&record.name) })
    }

    fn record(&mut self, process: ProcessId, record: Record, place: Option<FlowEnd>) {
        let track = place.map_or_else(|| self.processes.track(process, &record, &self.recorder), |place| place.track);
        let (start_ns, duration_ns) =
            record.times.valid().map(|(start_ns, end_ns)| (start_ns, end_ns - start_ns)).unzip();
        if record.kind == Kind::Marker && duration_ns == Some(0) {
            let message = Message { time_ns: start_ns, track: Some(track), text: record.name, ..Message::default() };
            return self.recorder.push(message);
        }

        let site = self.site(&record);
        let mut attributes = Attributes::new();
        if let Some(Link::Correlation(id) | Link::HsaCorrelation(id)) = record.link {
            attributes.push("correlation_id", id);
        }
        for (key, value) in [("dispatch_id", record.dispatch_id), ("thread_id", record.tid)] {
            if value.is_some() && !record.kind.is_on_host() {
                attributes.push(key, value);
            }
        }
        record.attributes.iter().for_each(|(key, value)| attributes.push(key, value));

        if let Some(place) = place {
            let mut span = Span { track, site, start_ns, duration_ns, ..Span::default() };
            let detail = span.detail_mut();
            detail.id = place.span_id;
            detail.attributes = attributes.clone();
            for (key, shape) in [("grid", &record.grid), ("workgroup", &record.workgroup)] {
                if !shape.is_empty() {
                    detail.attributes.push(key, shape);
                }
            }
            let may_nest = record.kind == Kind::Call || (record.kind == Kind::Marker && record.tid.is_some());
            self.recorder.push(if may_nest { span } else { span.flat() });
        }
        if record.kind == Kind::Kernel {
            let counters = record.counters.iter().map(|(counter, value)| (counter.id, *value)).collect();
            let Record { grid, workgroup, .. } = record;
            let track = Some(track);
            self.recorder.push(Dispatch { site, track, start_ns, duration_ns, grid, workgroup, counters, attributes });
        }
    }

    fn record_held(&mut self) {
        for kernel in std::mem::take(&mut self.held).kernels {
            let Kernel { process, place, .. } = kernel;
            self.record(process, kernel.into_record(), place);
        }
    }

    /// Records the held kernels and forgets the calls, since the files that follow are of another execution.
    pub fn end_clock(&mut self) {
        self.record_held();
        std::mem::take(&mut self.links).finish(&self.recorder);
    }

    /// Records all that was held back, and returns `result`.
    pub fn finish(&mut self, result: Result<(), ReadError>) -> Result<(), ReadError> {
        self.end_clock();
        self.totals.finish(self.placed > 0, &self.recorder);
        self.processes.finish(&self.recorder);
        if result.is_ok() && !self.recorder.has_content() {
            self.recorder.report(DiagnosticCode::NoEvents.warning(
                "rocprofiler recorded no call, kernel or copy; check that a trace option or a counter was given, and \
                 that the program ran a kernel that the filter lets through",
            ));
        }
        result
    }
}
