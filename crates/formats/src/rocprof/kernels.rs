//! Dispatches that are held back because later rows or files may add counters, times or a launch shape to them.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use tracedock_model::{FlowEnd, SiteId};

use super::processes::ProcessId;
use super::record::{HardwareCounter, Link, Record};

/// About how much memory a held dispatch takes, with its attributes and its index entries.
const KERNEL_BYTES: u64 = 1536;
const READING_BYTES: u64 = 48;

pub struct Kernel {
    pub process: ProcessId,
    pub site: SiteId,
    pub record: Record,
    /// Where the kernel's span is, once it has times.
    pub place: Option<FlowEnd>,
    file: usize,
    readings: BTreeMap<HardwareCounter, Reading>,
}

struct Reading {
    sum: f64,
    parts: u32,
    file: usize,
}

impl Kernel {
    pub fn into_record(self) -> Record {
        let value = |(counter, reading): (HardwareCounter, Reading)| {
            (counter, if counter.is_percentage { reading.sum / f64::from(reading.parts) } else { reading.sum })
        };
        Record { counters: self.readings.into_iter().map(value).collect(), ..self.record }
    }

    /// Within a file, readings of one counter are of the parts of a device. In another file they are a copy.
    fn add_readings(&mut self, counters: Vec<(HardwareCounter, f64)>, file: usize) {
        for (counter, value) in counters {
            let reading = self.readings.entry(counter).or_insert(Reading { sum: 0.0, parts: 0, file });
            if reading.file == file {
                reading.sum += value;
                reading.parts = reading.parts.saturating_add(1);
            }
        }
    }
}

#[derive(Default)]
pub struct HeldKernels {
    pub kernels: Vec<Kernel>,
    by_dispatch: HashMap<(ProcessId, i64), usize>,
    by_span: HashMap<Option<u64>, usize>,
    /// The dispatches that have no times yet, by correlation id. In ROCm 6.2 the counter table has no times, and the
    /// kernel table has no dispatch ids.
    untimed: HashMap<(ProcessId, Link, SiteId), VecDeque<usize>>,
    pub bytes: u64,
}

impl HeldKernels {
    /// The dispatch that has this record's ids, unless the times show that it is of another execution.
    pub fn find(&mut self, process: ProcessId, site: SiteId, record: &Record, file: usize) -> Option<usize> {
        let Some(id) = record.dispatch_id else {
            record.times.valid()?;
            return self.untimed.get_mut(&(process, record.link?, site))?.pop_front();
        };
        let index = *self.by_dispatch.get(&(process, id))?;
        let kernel = &self.kernels[index];
        let is_same = match (kernel.record.times.valid(), record.times.valid()) {
            (Some(held), Some(new)) => held.0 <= new.1 && new.0 <= held.1,
            _ => kernel.site == site,
        };
        let is_another_row = kernel.file == file && !record.is_part && record.may_gain_counters();
        (is_same && !is_another_row).then_some(index)
    }

    pub fn find_at(&self, place: FlowEnd) -> Option<usize> {
        self.by_span.get(&place.span_id).copied()
    }

    pub fn hold(&mut self, process: ProcessId, site: SiteId, mut record: Record, place: Option<FlowEnd>, file: usize) {
        let index = self.kernels.len();
        self.by_dispatch.extend(record.dispatch_id.map(|id| ((process, id), index)));
        self.by_span.extend(place.map(|place| (place.span_id, index)));
        if let (None, Some(link)) = (place, record.link) {
            self.untimed.entry((process, link, site)).or_default().push_back(index);
        }
        let counters = std::mem::take(&mut record.counters);
        let text_bytes = record.attributes.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len));
        self.bytes += KERNEL_BYTES + (record.name.len() + text_bytes.sum::<usize>()) as u64;
        self.bytes += READING_BYTES * counters.len() as u64;
        let mut kernel = Kernel { process, site, record, place, file, readings: BTreeMap::new() };
        kernel.add_readings(counters, file);
        self.kernels.push(kernel);
    }

    pub fn merge(&mut self, index: usize, new: Record, place: Option<FlowEnd>, file: usize) {
        let kernel = &mut self.kernels[index];
        let readings = kernel.readings.len();
        kernel.add_readings(new.counters, file);
        self.bytes += READING_BYTES * (kernel.readings.len() - readings) as u64;
        let held = &mut kernel.record;
        if let (None, Some(place)) = (kernel.place, place) {
            kernel.place = Some(place);
            held.times = new.times;
            self.by_span.insert(place.span_id, index);
        }
        if new.grid.len() > held.grid.len() {
            held.grid = new.grid;
            held.workgroup = new.workgroup;
        }
        if !new.is_part {
            for (key, value) in new.attributes {
                if held.attributes.len() < 64 && held.attributes.iter().all(|(known, _)| *known != key) {
                    held.attributes.push((key, value));
                }
            }
        }
    }
}
