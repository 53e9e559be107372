//! One thread of a profile.

use tracedock_model::{Track, TrackKind};

use super::frames::{Context, Stacks, Tables};
use super::markers::Markers;
use super::samples::{self, Allocator};
use super::table::Table;
use super::trouble::Fault;
use crate::Recorder;
use crate::common::json::{self, Json, Retained};

pub struct Thread {
    name: String,
    process: String,
    pub pid: String,
    tid: String,
    pub tables: Tables,
    samples: Table,
    markers: Table,
    js_allocations: Table,
    native_allocations: Table,
    retained: Retained,
}

impl Thread {
    pub fn new(recorder: &Recorder) -> Self {
        let mut retained = Retained::new(recorder);
        retained.add(size_of::<Self>());
        Self {
            name: String::new(),
            process: String::new(),
            pid: String::new(),
            tid: String::new(),
            tables: Tables::new(recorder),
            samples: Table::new(recorder),
            markers: Table::new(recorder),
            js_allocations: Table::new(recorder),
            native_allocations: Table::new(recorder),
            retained,
        }
    }

    pub fn parse(&mut self, json: &mut Json) -> json::Result<()> {
        json.each_member(|json, key| {
            let text = match key {
                "name" => &mut self.name,
                "processName" => &mut self.process,
                "pid" => &mut self.pid,
                "tid" => &mut self.tid,
                "samples" => return self.samples.parse(json),
                "markers" => return self.markers.parse(json),
                "jsAllocations" => return self.js_allocations.parse(json),
                "nativeAllocations" => return self.native_allocations.parse(json),
                _ => return self.tables.parse_member(json, key),
            };
            *text = self.retained.copy(json.scalar()?.unwrap_or_default());
            Ok(())
        })
    }

    pub fn record(&self, stacks: &Stacks, context: &Context) {
        let events = [&self.samples, &self.markers, &self.js_allocations, &self.native_allocations];
        if events.iter().all(|table| table.rows == 0) {
            return;
        }
        let name = if self.name.is_empty() { format!("thread {}", self.tid) } else { self.name.clone() };
        let process = self.process.clone();
        let thread = Track { name, kind: TrackKind::Thread, process, pid: id(&self.pid), tid: id(&self.tid) };
        let track = context.recorder.track(&thread);
        // With `--per-cpu-threads` samply writes each sample twice more: for its CPU, and for all CPUs.
        if thread.process == "CPU" && thread.pid == Some(0) {
            (0..self.samples.rows).for_each(|_| context.trouble.note(Fault::RepeatedSample));
        } else {
            samples::record(&self.samples, track, stacks, context);
        }
        samples::record_allocations(&self.js_allocations, Allocator::JavaScript, track, stacks, context);
        samples::record_allocations(&self.native_allocations, Allocator::Native, track, stacks, context);
        Markers { table: &self.markers, tables: &self.tables, thread: &thread, track, stacks, context }.record();
    }
}

/// samply writes an id that is used again as `ID.1`.
fn id(text: &str) -> Option<i64> {
    text.split('.').next()?.parse().ok()
}
