//! rocprofv3's Perfetto trace, when it comes with other files that may hold the same records.
//!
//! The Perfetto reader decodes it, into a sink that turns each slice back into the record that it was written from.

use std::cell::RefCell;
use std::rc::Rc;

use memchr::memmem;
use serde_json::Value;
use tracedock_model::{Batch, Catalog, Point, Sink, SourceIds, Span, Stopped, TrackId};

use super::record::{Kind, Link, Record, Times, agent_name, copy_device};
use super::run::Run;
use crate::perfetto::Perfetto;
use crate::{Format, Head, Input, ReadError, Recorder};

/// Annotations that are kept, with the attribute that each becomes.
const ATTRIBUTES: &[(&str, &str)] = &[
    ("copy_bytes", "bytes"),
    ("group_segment_size", "lds_bytes"),
    ("private_segment_size", "scratch_bytes"),
    ("stream_ID", "stream"),
];

pub fn is_pftrace(head: &Head) -> bool {
    let holds = |annotation: &[u8]| memmem::find(head.bytes, annotation).is_some();
    // In protobuf each name follows a byte with its length, which no text format would write.
    holds(b"\x07corr_id") && holds(b"\x08begin_ns") && Perfetto.recognises(head)
}

pub fn read(input: &mut Input, run: &Rc<RefCell<Run>>) -> Result<(), ReadError> {
    let recorder = run.borrow().recorder.clone();
    if run.borrow().is_one_file() {
        return Perfetto.read(input, &recorder);
    }
    let slices = Slices { run: run.clone(), catalog: Catalog::default(), ids: SourceIds::default() };
    let decoder = Recorder::new(Box::new(slices), recorder.limits().clone());
    decoder.set_origin(0);
    let result = Perfetto.read(input, &decoder);
    decoder.flush();
    if let Some(Stopped::Limit(limit)) = decoder.stopped() {
        recorder.stop(limit);
    }
    result
}

struct Slices {
    run: Rc<RefCell<Run>>,
    catalog: Catalog,
    ids: SourceIds,
}

impl Sink for Slices {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.catalog.adopt(batch, &mut self.ids);
        let run = &mut *self.run.borrow_mut();
        for span in &batch.spans {
            run.add(self.record(span));
        }
        for message in batch.messages.drain(..) {
            let (pid, tid) = message.track.map_or((None, None), |track| self.owner(track));
            let times = Times::new(message.time_ns, message.time_ns);
            run.add(Record { kind: Kind::Marker, name: message.text, pid, tid, times, ..Record::default() });
        }
        for point in batch.points.drain(..) {
            run.recorder.push(Point { counter: run.recorder.counter(self.catalog.counter(point.counter)), ..point });
        }
        batch.diagnostics.iter().for_each(|diagnostic| run.recorder.report(diagnostic.clone()));
        if let Some(unix_ns) = batch.started_at_unix_ns {
            run.recorder.set_clock_zero(unix_ns);
        }
        batch.clear();
        run.recorder.stopped().map_or(Ok(()), Err)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}

impl Slices {
    fn owner(&self, track: TrackId) -> (Option<i64>, Option<i64>) {
        let track = self.catalog.track(track);
        (track.pid, track.tid)
    }

    fn record(&self, span: &Span) -> Record {
        let site = self.catalog.site(span.site);
        let annotations = span.detail.as_ref().map(|detail| detail.attributes.to_map()).unwrap_or_default();
        let number = |key: &str| annotations.get(key).and_then(Value::as_i64);
        let agent = |key: &str| match annotations.get(key) {
            Some(Value::String(name)) => name.chars().take(40).collect(),
            _ => number(key).map(agent_name).unwrap_or_default(),
        };
        let end_ns =
            span.start_ns.zip(span.duration_ns).and_then(|(start_ns, length_ns)| start_ns.checked_add(length_ns));
        let (kind, device) = match site.category.as_str() {
            "kernel_dispatch" => (Kind::Kernel, agent("agent")),
            "memory_copy" => (Kind::Copy, copy_device(&site.name, &agent("src_agent"), &agent("dst_agent"))),
            "memory_allocation" | "scratch_memory" => (Kind::Memory, agent("agent")),
            "marker_api" => (Kind::Marker, String::new()),
            _ => (Kind::Call, String::new()),
        };
        let mut record = Record {
            kind,
            name: site.name.clone(),
            domain: site.category.clone(),
            pid: self.owner(span.track).0,
            tid: number("tid"),
            times: Times::new(number("begin_ns").or(span.start_ns), number("end_ns").or(end_ns)),
            link: Link::correlation(number("corr_id")),
            device,
            queue: number("queue").map(|queue| queue.to_string()).unwrap_or_default(),
            grid: Vec::from_iter(number("grid_size")),
            workgroup: Vec::from_iter(number("workgroup_size")),
            ..Record::default()
        };
        ATTRIBUTES.iter().for_each(|(annotation, key)| record.set(key, number(annotation)));
        record
    }
}
